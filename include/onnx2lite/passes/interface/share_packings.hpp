// Lets graphs that were quantized apart share their 4-bit weights. The writer sees to all others.
#pragma once

#include "onnx2lite/ir/equal_constants.hpp"

ONNX2LITE_DETAIL_BEGIN

/// For two packed constants of one size.
inline bool have_same_nibbles(Value x, Value y) {
  constexpr int64_t kStep = 512;
  const Packing& a = x->packing->original ? *x->packing->original : *x->packing;
  const Packing& b = y->packing->original ? *y->packing->original : *y->packing;
  const int64_t bytes = (x.size().number() + 1) / 2;
  for (int64_t done = 0; done < bytes && &a != &b; done += kStep) {
    uint8_t left[kStep];
    uint8_t right[kStep];
    const auto count = static_cast<int>(std::min(kStep, bytes - done));
    a.fill(a, 2 * done, {left, count});
    b.fill(b, 2 * done, {right, count});
    if (!std::equal(left, left + count, right)) return false;
  }
  return true;
}

/// For finished graphs.
inline void share_packings(Arena& arena, Span<const Signature> signatures) {
  HashSet<Tensor> known(signatures[0].graph->scratch);
  const auto share = [&](Value x) {
    const uint32_t hash = sampled_hash(*x->constant, x.type());
    const Tensor* twin = known.find(hash, [&](Tensor& other) {
      return Value(&other).size() == x.size() && have_same_nibbles(Value(&other), x);
    });
    if (!twin) known.insert(hash, &*x);
    if (!twin || twin == &*x) return;
    Packing& own = *arena.make(*x->packing);
    own.original = twin->packing->original ? twin->packing->original : twin->packing;
    x->packing = &own;
  };
  for (const Signature& signature : signatures) {
    for_each_node(signature.graph->main, [&](const Node& node) {
      for (const Value x : node.inputs) {
        if (x && x->packing) share(x);
      }
    });
  }
}

ONNX2LITE_DETAIL_END

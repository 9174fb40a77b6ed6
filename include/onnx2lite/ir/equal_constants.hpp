// Whether two constants hold the same elements, touching as few of them as may be.
#pragma once

#include "onnx2lite/ir/tiles.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Reads a few elements only, so that weights are not touched before they are written.
inline uint32_t sampled_hash(const Constant& constant, Type type) {
  constexpr int64_t kSamples = 4;
  const int64_t size = constant.size();
  Hasher hasher;
  for (int64_t i = 0; i < size; i += size <= kSmallConstant ? 1 : size / kSamples + 1) {
    uint64_t element = 0;
    read(constant, i, Array(type, 1, reinterpret_cast<const uint8_t*>(&element)));
    hasher.add(element);
  }
  return hasher.add_signed(size).finish();
}

/// The constants have one size.
inline bool have_same_elements(const Constant& a, const Constant& b, Type type) {
  constexpr int64_t kStep = 32;
  const bool is_copy = kStreamsWeights && a.walk.data() == b.walk.data() && a.stored == b.stored &&
                       a.scales == b.scales && a.zero_points == b.zero_points;
  if (a.bytes == b.bytes && (&a == &b || is_copy || (a.lies_as(type) && b.lies_as(type))))
    return true;
  for (int64_t i = 0, size = a.size(); i < size; i += kStep) {
    uint8_t left[kStep * 8];
    uint8_t right[kStep * 8];
    const int64_t count = std::min(kStep, size - i);
    read(a, i, Array(type, count, left));
    read(b, i, Array(type, count, right));
    if (std::memcmp(left, right, static_cast<std::size_t>(count * size_of(type))) != 0)
      return false;
  }
  return true;
}

/// Makes equal weights one tensor. No pass then changes one copy of them, so the file holds them
/// once.
class EqualWeights {
 public:
  explicit EqualWeights(Graph& graph) : known_(graph.arena) {}

  /// An equal constant that has been added, or null.
  Value find(Value x) const {
    if (!is_large(x)) return {};
    return Value(known_.find(hash_of(x), [&](const Tensor& other) {
      return same_info(other, *x) &&
             (are_same_view(*other.constant, *x->constant) || has_elements(x, *other.constant));
    }));
  }

  /// The first of its kind.
  Value add(Value x) {
    if (const Value known = find(x)) return known;
    if (is_large(x)) known_.insert(hash_of(x), &*x);
    return x;
  }

 private:
  static bool is_large(Value x) {
    return x && x.is_constant() && x.size().number() > kSmallConstant;
  }

  static uint32_t hash_of(Value x) {
    const uint32_t hash = sampled_hash(*x->constant, x.type());
    let_go(x.graph().conversion, *x->constant);
    return hash;
  }

  /// A head may be a transposed copy of an embedding, and the largest matrix of its model.
  static bool has_elements(Value x, const Constant& other) {
    if (!kStreamsWeights || x.type() != Type::Float32 || x.rank() != 2)
      return have_same_elements(other, *x->constant, x.type());
    const TiledMatrix own(x);
    return own.equals(TiledMatrix(x.graph().conversion, other, own.rows()), x.graph().scratch);
  }

  /// This spares decoding the weights.
  static bool are_same_view(const Constant& a, const Constant& b) {
    const auto same_loop = [](const Stride& p, const Stride& q) {
      return p.length == q.length && p.step == q.step && p.scale_step == q.scale_step &&
             p.scale_step >= 0;
    };
    const bool has_same_storage = a.bytes == b.bytes && a.stored == b.stored && a.bits == b.bits &&
                                  a.first_bit == b.first_bit;
    if (!has_same_storage) return false;
    if (!std::equal(a.walk.begin(), a.walk.end(), b.walk.begin(), b.walk.end(), same_loop))
      return false;
    int64_t count = 1;
    for (const Stride& loop : a.walk) count += (loop.length - 1) * loop.scale_step;
    const auto same_list = [&](const auto* p, const auto* q) {
      return p == q || (p && q && std::equal(p, p + count, q));
    };
    return same_list(a.scales, b.scales) && same_list(a.zero_points, b.zero_points);
  }

  HashSet<Tensor> known_;
};

ONNX2LITE_DETAIL_END

// Makes equal weights one tensor. No pass then changes one copy of them, so the file holds them
// once.
#pragma once

#include "onnx2lite/ir/equal_constants.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN

class EqualWeights {
 public:
  explicit EqualWeights(Graph& graph) : known_(graph.arena) {}

  /// An equal constant that has been added, or null.
  Value find(Value x) const {
    if (!is_large(x)) return {};
    return Value(known_.find(hash_of(x), [&](const Tensor& other) {
      return other.type == x.type() && other.shape == x.shape() &&
             same_quantization(other.quantization, x->quantization) &&
             (are_same_view(*other.constant, *x->constant) ||
              have_same_elements(*other.constant, *x->constant, x.type()));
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
  static uint32_t hash_of(Value x) { return sampled_hash(*x->constant, x.type()); }

  /// This spares decoding the weights.
  static bool are_same_view(const Constant& a, const Constant& b) {
    const auto same_loop = [](const Stride& p, const Stride& q) {
      return p.length == q.length && p.step == q.step && p.scale_step == q.scale_step &&
             p.scale_step >= 0;
    };
    if (a.bytes != b.bytes || a.stored != b.stored || a.bits != b.bits ||
        a.first_bit != b.first_bit ||
        !std::equal(a.walk.begin(), a.walk.end(), b.walk.begin(), b.walk.end(), same_loop))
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

// Finds a node that computes what a new one would.
#pragma once

#include "onnx2lite/ir/node.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Every sweep looks up every node, and in a large graph each look into a hash table misses the
/// cache. But twins read the same tensors, and most tensors have few readers. So the first few are
/// listed by the tensor's id, and only further ones are hashed.
class SharedNodes {
 public:
  explicit SharedNodes(Arena& arena) : lists_(arena), readers_(arena), others_(arena) {}

  /// Null if `node` has no twin that is in reach. It may then become the twin of later ones.
  const Node* find_or_add(Node& node, bool (*is_in_reach)(const Node&)) {
    if (node.is_kept || !node.bodies.empty() || node.has(Trait::kImpure)) return nullptr;
    int newest = 0;
    Hasher hasher;
    for (const Value x : node.inputs) {
      if (x && !x->constant) newest = std::max(newest, x->id);
      hasher.add_signed(x ? x->id : -1);
    }
    const uint32_t hash = hasher.add(static_cast<uint64_t>(node.builtin())).finish();
    const auto is_twin = [&](const Node& other) {
      return is_in_reach(other) && are_twins(node, other);
    };
    while (lists_.size() <= newest) lists_.push_back_unshared(-1);
    int listed = 0;
    for (int i = lists_[newest]; i >= 0; i = readers_[i].next, ++listed) {
      if (readers_[i].hash == hash && is_twin(*readers_[i].node)) return readers_[i].node;
    }
    if (listed < kMostListed) {
      readers_.push_back_unshared({&node, hash, std::exchange(lists_[newest], readers_.size())});
      return nullptr;
    }
    const Node* twin = others_.find(hash, is_twin);
    if (!twin) others_.insert(hash, &node);
    return twin;
  }

  void clear() {
    lists_.clear();
    readers_.clear();
    others_.clear();
  }

 private:
  struct Reader {
    const Node* node;
    uint32_t hash;
    int next;
  };

  static constexpr int kMostListed = 8;

  static bool are_twins(const Node& a, const Node& b) {
    const auto are_alike = [](Value x, Value y) { return same_info(*x, *y); };
    return a.primitive == b.primitive && same_elements(a.inputs, b.inputs) &&
           same_elements(a.options, b.options) && a.is_saturating == b.is_saturating &&
           std::equal(a.outputs.begin(), a.outputs.end(), b.outputs.begin(), b.outputs.end(),
                      are_alike);
  }

  Vector<int> lists_;  ///< Where each begins, by the id of a node's newest computed operand.
  Vector<Reader> readers_;
  HashSet<Node> others_;
};

ONNX2LITE_DETAIL_END

// The memory of a graph with strips: a tensor gives back its end once only slices of its start are
// left to read it, and the placement gets advice.
#pragma once

#include "onnx2lite/backends/micro/arena/lifetimes.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The bytes of an operand up to the last row that a node reads.
inline int64_t bytes_to_last_row(const Node& node, Value x) {
  const bool cuts_rows = node.is(Builtin::Slice) && x == node.data() && x.rank() == 4 &&
                         x.dim(0) == 1 && x.size() != 0 && node.starts().is_constant();
  if (!cuts_rows) return micro_kernels::bytes_of(x);
  const int64_t rows = elements(node.starts()).integer(1) + node.output().dim(1).number();
  return micro_kernels::aligned(rows * product(x.shape().from(2)).number() * size_of(x.type()));
}

/// Shrinks each buffer to what the later nodes of the main block read, which run in `order`.
inline void release_unread_ends(Graph& graph, Span<Node* const> order, Lifetimes& lifetimes) {
  const Span<int64_t> loads = graph.scratch.copy(lifetimes.loads);
  // A node reads until the next one begins, since it may have bodies.
  int time = lifetimes.liveness.end - 1;
  for (int i = order.size(); i-- > 0; time = lifetimes.liveness.of(order[i]->output()).first - 1) {
    for (const Value x : order[i]->inputs) {
      Lifetime* buffer = lifetimes.of(x);
      if (!buffer) continue;
      const int64_t bytes = bytes_to_last_row(*order[i], x);
      // What outlives its last reader is an output or a state, which the caller needs whole.
      if (buffer->last == time && bytes < buffer->bytes && buffer->last_sizes.empty())
        buffer->last_sizes = graph.scratch.array<int64_t>(buffer->last - buffer->first + 1);
      if (buffer->last_sizes.empty()) continue;
      int64_t& size = buffer->last_sizes[buffer->last - time];
      size = std::max(size, bytes);
    }
  }
  for (const Lifetime* buffer : lifetimes.all) {
    const Span<int64_t> sizes = buffer->last_sizes;
    for (int i = 0; i < sizes.size(); ++i) {
      // It is written whole, and keeps whatever is still to be read.
      if (i > 0) sizes[i] = std::max(sizes[i], sizes[i - 1]);
      if (i + 1 == sizes.size()) sizes[i] = buffer->bytes;
      loads[buffer->last - i] -= buffer->bytes - sizes[i];
    }
  }
  lifetimes.loads = graph.scratch.copy(loads);
  for (const Lifetime* buffer : lifetimes.all) {
    if (buffer->scratch) loads[buffer->first] -= buffer->bytes;
  }
  lifetimes.peak_of_tensors = *std::max_element(loads.begin(), loads.end());
}

/// Keeps the free memory in one piece: an image shrinks at the bottom, finished strips pile up
/// from the top, and between them each result goes to the side that its operand is not on.
inline void advise_placement(Graph& graph, Span<Node* const> order, Lifetimes& lifetimes) {
  const Span<bool> joins_at = graph.scratch.array<bool>(lifetimes.liveness.end + 1);
  for (const Node* node : order) {
    if (node->is(Builtin::Concatenation) && node->option(option::kAxis) == 1)
      joins_at[lifetimes.liveness.of(node->output()).first] = true;
  }
  const auto rank_of = [&](const Lifetime* buffer) {
    if (!buffer->last_sizes.empty()) return 0;
    return joins_at[buffer->last] ? 1 : 2;
  };
  for (int i = order.size(); i-- > 0;) {
    const Lifetime* result = lifetimes.of(order[i]->output());
    for (const Value x : order[i]->inputs) {
      Lifetime* operand = lifetimes.of(x);
      if (!operand || operand == result || !operand->last_sizes.empty()) continue;
      operand->prefers_top = joins_at[operand->last] || !result->prefers_top;
    }
  }
  const Span<Lifetime*> advised = graph.scratch.copy(lifetimes.all);
  stable_sort(graph.scratch, advised,
              [&](const Lifetime* a, const Lifetime* b) { return rank_of(a) < rank_of(b); });
  lifetimes.advised_order = advised;
}

inline void refine_for_strips(Graph& graph, Span<Node* const> order, Lifetimes& lifetimes) {
  release_unread_ends(graph, order, lifetimes);
  advise_placement(graph, order, lifetimes);
  lifetimes.advised_top = micro_kernels::aligned(graph.conversion.strips->peak);
}

ONNX2LITE_DETAIL_END

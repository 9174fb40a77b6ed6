// What must hold of a decoder's graph before its past can become a cache of fixed size.
#pragma once

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/language/decoder_ports.hpp"
#include "onnx2lite/language/growth.hpp"
#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A cache fills in chunks of any length, with padding after the last. That gives the model's
/// results only if no token attends to a later one. So this refuses attention over the past that no
/// mask tells apart by query. `data` are the inputs that a mask does not depend on.
inline void require_masked_attention(Graph& graph, const Growth& growth, Span<const Value> data,
                                     const char* consequence) {
  enum class Kind : uint8_t { Positional, Data, Masked };
  TensorMap<Kind> kinds(graph);
  kinds.set(data, Kind::Data);
  for_each_node(graph.main, [&](const Node& node) {
    const Value y = node.output();
    Kind kind = Kind::Positional;
    bool has_mask = false;
    for (const Value x : node.inputs) {
      if (!x) continue;
      kind = std::max(kind, kinds[x]);
      has_mask |= kinds[x] == Kind::Positional && x.rank() >= 2 && x.dim(-2) != 1 &&
                  growth.grows(x.dim(-1));
    }
    if (kind == Kind::Data && has_mask) kind = Kind::Masked;
    if (node.is(Builtin::Softmax) && growth.grows(y.dim(-1)) && kind != Kind::Masked) {
      graph.builder.work_for(node);
      unsupported(graph, {"its tokens attend to later ones, so ", consequence});
    }
    const bool mixes = weighted(node) || node.is(Builtin::BatchMatMul);
    kinds.set(node.outputs, mixes ? std::min(kind, Kind::Data) : kind);
  });
}

/// Refuses a table of learned positions or of rotations that ends before the cache does.
inline void require_enough_positions(Graph& graph, const Growth& growth) {
  for_each_node(graph.main, [&](const Node& node) {
    const bool reads_table = node.is(Builtin::Gather) && node.data().is_constant();
    if (!reads_table || !node.indices().is_symbolic()) return;
    const Dim rows = node.data().dim(node.option(option::kAxis).integer());
    for (const Dim row : dims_in(node.indices())) {
      if (!growth.grows(row) || !surely_at_most(rows, growth.full(row))) continue;
      graph.builder.work_for(node);
      require_option(graph, false,
                     {"its table has ", rows, " positions, and the cache would be longer"});
    }
  });
}

/// The number of past tokens that `count`, a list of one, gives in the call. That fails unless it
/// is from 0 to `most`, since GATHER does on a position outside its tensor (kernels/gather.cc).
inline Dim checked_past(Value count, Dim most) {
  Graph& graph = count.graph();
  const Value excess = maximum(count - dim_scalar(graph, most), -count);
  const Value checked = count + gather(dim_list(graph, {0}), maximum(excess, 0), 0);
  const Dim past = open_element(checked, 0, {0, bounds_of(most).high});
  as_atom(past)->name = "past";
  return past;
}

/// A state must keep its shape, and a cache must grow by the new tokens to `length`.
inline void require_next_shape(const Past& past, Value present, Dim length) {
  const bool is_state = past.kind == Past::Kind::State;
  const Shape wanted = past.shape_for(length);
  if (present.shape() == wanted && present.type() == Type::Float32) return;
  unsupported(
      present.graph(),
      {"the output ", Quoted{past.present}, " is ", present.shape(), ", which is not ",
       is_state ? "the shape of its state, " : "a past with the new tokens after it, ", wanted});
}

/// A cache must come back as itself with more written into it, since an input and its output may
/// be one buffer. This also tells a present that belongs to another past.
inline void require_update(const Past& past, Value cache, Value updated) {
  if (past.kind != Past::Kind::Cache) return;
  Value x = updated;
  while (x->producer && is_any_of(*x->producer, {Builtin::DynamicUpdateSlice, Builtin::Cast,
                                                 Builtin::Pad, Builtin::Slice}))
    x = x->producer->data();
  if (x == cache && updated.shape() == x.shape()) return;
  unsupported(cache.graph(),
              {"the output ", Quoted{past.present}, " is not ", Quoted{past.input->name},
               " with the new tokens after it, so it cannot be updated in place"});
}

ONNX2LITE_DETAIL_END

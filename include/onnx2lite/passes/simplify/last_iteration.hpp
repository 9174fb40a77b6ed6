// A loop of whose stacked results only the last is read need not keep the others.
#pragma once

#include "onnx2lite/primitives/control_flow.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace last_iteration {
using namespace pattern;

/// Whether the loop's first variable counts from 0 up to `rounds`, and nothing else ends it.
inline bool counts_to(const Node& loop, int64_t rounds) {
  static constexpr Pattern kTest = op(Builtin::Less, {X, Y}).allowing(kAnyNode);
  static constexpr Pattern kStep = (X + exactly(1)).allowing(kAnyNode);
  const Match test = match(kTest, loop.bodies[0]->outputs[0]);
  const Match step = match(kStep, loop.bodies[1]->outputs[0]);
  const bool stops_there =
      test && test[X] == loop.bodies[0]->inputs[0] && is_all(test[Y], static_cast<double>(rounds));
  const bool counts_up = step && step[X] == loop.bodies[1]->inputs[0];
  return is_all(loop.inputs[0], 0) && counts_up && stops_there;
}

/// What each iteration writes to its own row of a variable, if the body does nothing else with
/// that.
inline Value row_of(const Node& loop, int variable) {
  const Block& body = *loop.bodies[1];
  const Value rows = body.inputs[variable];
  static constexpr Pattern kUpdate =
      op(Builtin::DynamicUpdateSlice, {X, Y, op(Builtin::Concatenation, {Z}).if_any()})
          .allowing(kAnyNode);
  const Match m = match(kUpdate, body.outputs[variable]);
  if (!m || m[X] != rows || !all_known(rows.shape()) || m[Y].shape() != rows.shape().with(0, 1))
    return {};
  const bool is_private =
      m.result()->uses == 1 && rows->uses == 1 && loop.bodies[0]->inputs[variable]->uses == 0;
  const bool counts_rows =
      counts_to(loop, rows.dim(0).number()) && before_rearrangements(m[Z]) == body.inputs[0];
  return is_private && counts_rows ? m[Y] : Value();
}

/// The slice that alone reads `x`, after reshapes, if it takes the last `count` elements.
inline Node* reader_of_tail(Value x, Dim count) {
  while (x->uses == 1 && x->reader && x->reader->is(Builtin::Reshape)) x = x->reader->output();
  Node* part = x->uses == 1 ? x->reader : nullptr;
  if (!part || !part->is(Builtin::Slice) || part->output().size() != count ||
      !part->starts().is_constant())
    return nullptr;
  Dim skipped = 0;
  for (int axis = 0; axis < x.rank(); ++axis)
    skipped = skipped * x.dim(axis) + dims_in(part->starts())[axis];
  return skipped + count == x.size() ? part : nullptr;
}

/// Makes that slice one of the whole of `last`, which goes when the sweep comes to it.
inline void take_tail_from(Node& part, Value last) {
  part.data() = reshape(last, part.output().shape());
  part.starts() = dim_list(part.graph(), zeros(part.output().rank()));
}

/// The same for a loop that is unrolled.
inline Value keep_last_part(Node& join) {
  const Value last = join.inputs.back();
  const int axis = join.option(option::kAxis).integer();
  const bool is_tail = product(last.shape().first(axis)) == 1 && all_known(join.output().shape());
  Node* part = is_tail ? reader_of_tail(join.output(), last.size()) : nullptr;
  if (!part || part->data() == join.output() || last.dim(axis) != 1) return {};
  take_tail_from(*part, last);
  return broadcast_to(last, join.output().shape());
}

/// Makes such a variable one row long, and also one that nothing reads.
inline Value shorten_variable(Node& loop) {
  Graph& graph = loop.graph();
  for (int i = 0; i < loop.outputs.size(); ++i) {
    const Value row = row_of(loop, i);
    Node* part = row ? reader_of_tail(loop.outputs[i], row.size()) : nullptr;
    if (!row || (!part && loop.outputs[i]->uses > 0)) continue;
    const Span<TensorInfo> infos = graph.arena.array<TensorInfo>(loop.outputs.size());
    for (int k = 0; k < infos.size(); ++k) infos[k] = k == i ? *row : *loop.outputs[k];
    if (any_of(infos, [](const TensorInfo& info) { return !all_known(info.shape); })) break;
    Node& fresh = new_node(graph, kWhile, loop.inputs, infos);
    fresh.bodies = loop.bodies;
    fresh.inputs[i] = full(graph, row.type(), row.shape(), 0);
    for (Block* body : loop.bodies) body->inputs[i] = new_tensor(graph, *row);
    loop.bodies[1]->outputs[i] = row;
    const Span<Value> results = graph.arena.copy(emit(fresh));
    if (part) take_tail_from(*part, results[i]);
    results[i] = broadcast_to(results[i], loop.outputs[i].shape());
    replace(loop, results);
    break;
  }
  return {};
}

}  // namespace last_iteration

ONNX2LITE_DETAIL_END

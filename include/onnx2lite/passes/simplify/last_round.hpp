// A loop of whose stacked results only the last is read need not keep the others.
#pragma once

#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace last_round {

/// Whether the loop's first variable counts from 0 up to `rounds`, and nothing else ends it.
inline bool counts_to(const Node& loop, int64_t rounds) {
  const Block& condition = *loop.bodies[0];
  const Block& body = *loop.bodies[1];
  const Node* test = condition.outputs[0].made_by(Builtin::Less);
  const Node* step = body.outputs[0].made_by(Builtin::Add);
  return is_all(loop.inputs[0], 0) && test && test->inputs[0] == condition.inputs[0] &&
         is_all(test->inputs[1], static_cast<double>(rounds)) && step &&
         step->inputs[0] == body.inputs[0] && is_all(step->inputs[1], 1);
}

/// What each round writes to its own row of a variable, if the body does nothing else with that.
inline Value row_of(const Node& loop, int variable) {
  const Block& body = *loop.bodies[1];
  const Value rows = body.inputs[variable];
  const Node* update = only_from(body.outputs[variable], Builtin::DynamicUpdateSlice);
  if (!update || update->inputs[0] != rows || rows->uses != 1 || !all_known(rows.shape()) ||
      loop.bodies[0]->inputs[variable]->uses != 0 ||
      update->inputs[1].shape() != rows.shape().with(0, 1) ||
      !counts_to(loop, rows.dim(0).number()))
    return {};
  const Node* corner = update->inputs[2].made_by(Builtin::Concatenation);
  const Value position = before_rearrangements(corner ? corner->inputs[0] : update->inputs[2]);
  return position == body.inputs[0] ? update->inputs[1] : Value();
}

/// The slice that alone reads `x`, behind reshapes, if it takes the last `count` elements.
inline Node* reader_of_tail(Value x, Dim count) {
  while (x->uses == 1 && x->reader && x->reader->is(Builtin::Reshape)) x = x->reader->output();
  Node* part = x->uses == 1 ? x->reader : nullptr;
  if (!part || !part->is(Builtin::Slice) || part->output().size() != count ||
      !part->inputs[1].is_constant())
    return nullptr;
  Dim skipped = 0;
  for (int axis = 0; axis < x.rank(); ++axis)
    skipped = skipped * x.dim(axis) + dims_in(part->inputs[1])[axis];
  return skipped + count == x.size() ? part : nullptr;
}

/// Makes that slice one of the whole of `last`, which goes when the sweep comes to it.
inline void take_tail_from(Node& part, Value last) {
  part.inputs[0] = reshape(last, part.output().shape());
  part.inputs[1] = dim_list(part.graph(), zeros(part.output().rank()));
}

/// The same for a loop that is unrolled.
inline Value keep_last_part(Node& join) {
  const Value last = join.inputs.back();
  const bool is_tail = product(last.shape().first(join.option(option::kAxis).integer())) == 1 &&
                       all_known(join.output().shape());
  Node* part = is_tail ? reader_of_tail(join.output(), last.size()) : nullptr;
  if (!part || part->inputs[0] == join.output() ||
      last.dim(join.option(option::kAxis).integer()) != 1)
    return {};
  take_tail_from(*part, last);
  return broadcast_to(last, join.output().shape());
}

/// Makes such a variable one row long.
inline void shorten_variable(Node& loop) {
  Graph& graph = loop.graph();
  for (int i = 0; i < loop.outputs.size(); ++i) {
    const Value row = row_of(loop, i);
    Node* part = row ? reader_of_tail(loop.outputs[i], row.size()) : nullptr;
    if (!part) continue;
    const Span<TensorInfo> infos = graph.arena.array<TensorInfo>(loop.outputs.size());
    for (int k = 0; k < infos.size(); ++k) infos[k] = k == i ? *row : *loop.outputs[k];
    if (any_of(infos, [](const TensorInfo& info) { return !all_known(info.shape); })) return;
    Node& fresh = new_node(graph, kWhile, loop.inputs, infos);
    fresh.bodies = loop.bodies;
    fresh.inputs[i] = full(graph, row.type(), row.shape(), 0);
    for (Block* body : loop.bodies) body->inputs[i] = new_tensor(graph, *row);
    loop.bodies[1]->outputs[i] = row;
    const Span<Value> results = graph.arena.copy(emit(fresh));
    take_tail_from(*part, results[i]);
    results[i] = broadcast_to(results[i], loop.outputs[i].shape());
    return replace(loop, results);
  }
}

inline Value keep_last_round(Node& node) {
  if (node.is(Builtin::While)) shorten_variable(node);
  if (node.is(Builtin::Concatenation)) return keep_last_part(node);
  const bool is_whole = node.is(Builtin::Slice) && all_known(node.output().shape()) &&
                        node.output().shape() == node.inputs[0].shape();
  return is_whole ? node.inputs[0] : Value();
}

}  // namespace last_round

ONNX2LITE_DETAIL_END

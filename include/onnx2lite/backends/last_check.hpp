// The last word before a file is written. It knows every limit and every fault of the runtime, so a
// slip or a missing pass gives a refusal and not a bad file.
#pragma once

#include "onnx2lite/backends/faults.hpp"
#include "onnx2lite/ir/versions.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace last_check {

inline void check_tensor(Graph& graph, Value x) {
  if (!x) return;
  // Both refuse with the flag that pins the size.
  if (x.is_symbolic()) elements(x);
  if (!graph.backend().has_open_sizes()) fixed(x.size());
}

/// A type of the node for which the target has no kernel, or Undefined.
inline Type missing_type(const Node& node) {
  const KernelLimits kernel(node);
  const Value x = data_of(node);
  const Type to = node.output().type();
  if (!kernel.takes(x)) return x.type();
  if (node.is(Builtin::Cast)) {
    if (x.type() == Type::Uint64 || to == Type::Uint64) return Type::Uint64;  // kernels/cast.cc
    if (!kernel.takes(node.output())) return to;
  }
  for (const Caveat& caveat : node.graph().backend().caveats) {
    const bool is_missing = caveat.flaw == Flaw::Missing && node.is(caveat.builtin);
    if (is_missing && is_case_of(node, caveat.form)) return to;
  }
  return Type::Undefined;
}

/// Whether an operand that the result's shape follows from is not a constant.
inline bool computes_its_shape(const Node& node) {
  const AxisRule rule = node.primitive->axes;
  const bool has_shape_operands = rule == AxisRule::Reshape || rule == AxisRule::Tables;
  for (int i = 1; has_shape_operands && i < node.inputs.size(); ++i) {
    if (!carries_data(node, i) && !node.inputs[i].is_constant()) return true;
  }
  const auto is_new = [&](Dim size) {
    return !size.is_known() &&
           !any_of(node.inputs, [&](Value x) { return x && !all_known(x.shape()); });
  };
  const bool is_open_search = node.is(Builtin::TopK) && !all_known(node.data().shape());
  return node.kernel().has(Quirk::kSizesLate) ||
         is_any_of(node, {Builtin::Where, Builtin::Unique}) || is_open_search ||
         any_of(node.output().shape(), is_new);
}

inline void check_node(Graph& graph, const Node& node) {
  const Backend& backend = graph.backend();
  const KernelLimits kernel(node);
  const char* runtime = backend.runtime;
  if (!kernel.exists()) unsupported(graph, {runtime, " has no ", node.name()});
  if (node.is(Builtin::While) && backend.has(Flaw::Missing, Builtin::While))
    unsupported(graph, {runtime,
                        " runs loops wrongly; pin the number of rounds, or end before "
                        "this with --outputs"});
  if (backend.shapes == Shapes::Resizable && computes_its_shape(node))
    unsupported(graph, {runtime,
                        " takes no computed shape; pin it with --shape, or that of detections with "
                        "--fixed-nms, or end before this with --outputs"});
  for (const Value x : node.inputs) check_tensor(graph, x);
  for (const Block* body : node.bodies) {
    for (const Value y : body->outputs) check_tensor(graph, y);
  }
  for (const Value y : node.outputs) {
    check_tensor(graph, y);
    if (y.size() == 0 && !backend.has_empty_results)
      unsupported(graph, {runtime, " cannot run a ", node.name(), " with an empty result"});
  }
  if (const Type type = missing_type(node); type != Type::Undefined)
    unsupported(graph, {runtime, " has no ", node.name(), " for ", type});
  require_at_most(node, highest_rank(node), kernel.rank(), " axes");
  if (node.primitive->axes == AxisRule::Join)
    require_at_most(node, node.inputs.size(), backend.most_joined_tensors, " inputs");
  if (is_too_new(node)) {
    unsupported(graph, {"its ", node.name(), " needs runtime version 2.", version_of(node).release,
                        ", not 2.", graph.conversion.oldest_release});
  }
  backend.check(node);
}

}  // namespace last_check

/// Adds an error for each node that the target cannot load or run.
inline void check_against_target(Graph& graph) {
  for (const Value x : graph.main.inputs) last_check::check_tensor(graph, x);
  for_each_node(graph.main, [&](const Node& node) {
    graph.builder.work_for(node);
    collect_errors(graph, [&] { last_check::check_node(graph, node); });
  });
  graph.builder.work_for_no_node();
}

ONNX2LITE_DETAIL_END

// The last word before a file is written. It runs behind every lowering and knows every limit, so a
// fault or a missing pass gives a refusal and not a bad file.
#pragma once

#include "onnx2lite/backends/litert/empty_axes.hpp"
#include "onnx2lite/backends/micro/faults.hpp"
#include "onnx2lite/ir/versions.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace last_check {

inline void check_tensor(Graph& graph, Value x) {
  if (!x) return;
  // Both refuse with the flag that pins the size.
  if (x.is_symbolic()) elements(x);
  if (!graph.backend().has_open_sizes) fixed(x.size());
}

/// A type of the node for which the target has no kernel, or Undefined.
inline Type missing_type(const Node& node) {
  const Backend& profile = node.graph().backend();
  const KernelLimits kernel(node);
  const Value x = data_of(node);
  const Type to = node.output().type();
  if (!kernel.takes(x)) return x.type();
  if (node.is(Builtin::Cast)) {
    if (x.type() == Type::Uint64 || to == Type::Uint64) return Type::Uint64;  // kernels/cast.cc
    if (!kernel.takes(node.output()) || (to == Type::Bool && !profile.casts_to_bool)) return to;
  }
  if (node.is(Builtin::Bitcast)) {
    if (size_of(to) < 4 && !profile.has_short_integers) return to;
  }
  if (node.is(Builtin::Quantize) && !profile.quantizes_to_uint8) {
    const bool has_int8 = x.type() == Type::Int8 || to == Type::Int8;
    if (!has_int8 && (x.type() == Type::Uint8 || to == Type::Uint8)) return Type::Uint8;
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
  return node.kernel().has(Quirk::kSizesLate) || any_of(node.output().shape(), is_new);
}

inline void check_node(Graph& graph, const Node& node) {
  const Backend& profile = graph.backend();
  const KernelLimits kernel(node);
  const char* runtime = profile.runtime;
  if (!kernel.exists()) unsupported(graph, {runtime, " has no ", node.name()});
  if (!profile.has_loops && node.is(Builtin::While))
    unsupported(
        graph,
        {runtime,
         " runs loops wrongly; pin the number of rounds, or end before this with --outputs"});
  if (!profile.has_computed_shapes && computes_its_shape(node))
    unsupported(graph, {runtime,
                        " takes no computed shape; pin it with --shape or --fixed-nms, or end "
                        "before this with --outputs"});
  for (const Value x : node.inputs) {
    check_tensor(graph, x);
    if (x && !profile.has_empty_operands && !x->constant && x.size() == 0)
      unsupported(graph, {runtime, " cannot run a ", node.name(), " on an empty tensor"});
  }
  for (const Value y : node.outputs) {
    check_tensor(graph, y);
    if (y.size() == 0 && !profile.has_empty_results)
      unsupported(graph, {runtime, " cannot run a ", node.name(), " with an empty result"});
  }
  if (const Type type = missing_type(node); type != Type::Undefined)
    unsupported(graph, {runtime, " has no ", node.name(), " for ", type});
  const auto require_at_most = [&](int64_t count, int64_t most, const char* what) {
    if (count <= most) return;
    unsupported(graph,
                {runtime, "'s ", node.name(), " takes at most ", most, what, ", not ", count});
  };
  require_at_most(highest_rank(node), kernel.rank(), " axes");
  if (node.primitive->axes == AxisRule::Join)
    require_at_most(node.inputs.size(), profile.most_joined_tensors, " inputs");
  if (const Value y = node.output();
      profile.most_workgroups > 0 && y.rank() > 0 && all_known(y.shape())) {
    require_at_most(y.dim(-1).number(), int64_t{4} * profile.most_workgroups, " channels");
    if (node.is(Builtin::TopK))
      require_at_most(product(y.shape().without(y.rank() - 1)).number(), profile.most_workgroups,
                      " lanes");
  }
  if (has_too_many_channels(node))
    require_at_most(node.output().dim(3).number(), kMostDepthwiseChannels, " channels");
  refuse_micro_fault(graph, node);
  if (is_too_new(node)) {
    unsupported(graph, {"its ", node.name(), " needs runtime version 2.", version_of(node).release,
                        ", not 2.", graph.conversion.oldest_release});
  }
  const auto refuse_as_empty = [&](Value x) {
    unsupported(graph, {"its ", node.name(), " fails if ", x.shape(),
                        " is empty; pin the size, or add passes::GuardEmptyTensors"});
  };
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (!endangered_axes(node, i).empty()) refuse_as_empty(node.inputs[i]);
  }
  if (may_broadcast_to_nothing(node)) refuse_as_empty(node.output());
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

// Forms that CMSIS-NN runs, in place of those that stay with TFLite Micro's reference kernels.
#pragma once

#include "onnx2lite/backends/micro/recent_builtins.hpp"
#include "onnx2lite/backends/micro/reductions.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

/// ADD and MUL run in CMSIS-NN only on operands of one shape (cmsis_nn/add.cc, mul.cc). A constant
/// is written out to that shape if it has at most so many elements, since it takes flash.
inline constexpr int64_t kLargestRepeatedConstant = 512;

inline bool is_small_and_quantized(Value y) {
  return is_quantized(y) && y.size().is_known() && y.size().number() <= kLargestRepeatedConstant;
}

inline Value with_repeated_constant(Node& node) {
  const Value y = node.output();
  const int index = node.lhs().is_constant() ? 0 : 1;
  const Value repeated = node.inputs[index];
  const bool only_constant_broadcasts = repeated.is_constant() && repeated.size() != y.size() &&
                                        node.inputs[1 - index].shape() == y.shape();
  if (!only_constant_broadcasts) return {};
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  inputs[index] = broadcast_to(repeated, y.shape());
  return emit_like(node, inputs, *y);
}

/// CMSIS-NN has no SUB, and with Helium its MUL and ADD together are quicker. The mirror image of a
/// range needs a zero point, which int16 lacks.
inline Value subtracted_by_adding(Node& node) {
  const Value y = node.output();
  if (!may_have_helium(node.graph().options().cpu)) return {};
  const bool broadcasts = node.lhs().shape() != y.shape() || node.rhs().shape() != y.shape();
  if (y.type() != Type::Int8 || broadcasts || node.rhs().is_constant()) return {};
  return emit(kAdd, {node.lhs(), negated(node.rhs(), y.shape())}, *y,
              {{option::kActivation, node.activation()}});
}

constexpr Pattern on_integers(Builtin builtin, bool (*condition)(Value) = is_quantized) {
  return pattern::op(builtin).where(condition).allowing(pattern::kAnyLayer);
}

// clang-format off
inline constexpr Rule kTuning[] = {
    {"micro_reduce_by_window", "Makes a pool or a layer of ones of a quantized mean, sum or maximum",
     on_integers(Builtin::Mean), reduced_by_window},
    {"micro_reduce_by_window", "", on_integers(Builtin::Sum), reduced_by_window},
    {"micro_reduce_by_window", "", on_integers(Builtin::ReduceMax), reduced_by_window},
    {"micro_pool_scratch", "Spares a large average pool with two scales CMSIS-NN's scratch",
     on_integers(Builtin::DepthwiseConv2D), pool_without_scratch},
    {"micro_repeat_constant", "Writes out the constant that a small quantized ADD or MUL broadcasts",
     on_integers(Builtin::Add, is_small_and_quantized), with_repeated_constant},
    {"micro_repeat_constant", "",
     on_integers(Builtin::Mul, is_small_and_quantized), with_repeated_constant},
    {"micro_subtract_by_adding", "Makes a MUL and an ADD of a small int8 SUB",
     on_integers(Builtin::Sub, is_small_and_quantized), subtracted_by_adding},
};
// clang-format on

}  // namespace micro

namespace passes {

/// It writes none of the forms that AvoidMicroFaults has just replaced.
struct TuneForMicro : Pass {
  static constexpr std::string_view name = "TuneForMicro";
  static constexpr Slot slot = Slot::LateCures;
  static constexpr Rules rules[] = {micro::kTuning};

  static void run(Graph& graph) { apply_rules(graph, micro::kTuning); }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

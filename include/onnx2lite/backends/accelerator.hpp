// What a device takes over from the CPU, and where a file changes between the two.
#pragma once

#include "onnx2lite/ir/versions.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What holds for every target but LiteRT on a CPU.
constexpr Backend on_device(Backend backend) {
  backend.preferred_rank = 4;
  backend.computes_in_int64 = false;
  backend.add(Flaw::Slow, Builtin::Rfft2D);
  backend.add(Flaw::Slow, Builtin::TransposeConv, When::Activated);  // That takes version 4.
  backend.add(Flaw::Slow, Builtin::FullyConnected, When::Blockwise);
  return backend;
}

/// All accelerators want shapes of up to 4 axes.
struct Accelerator {
  /// Of the types, only kFloat, kInt32 for all plain integers, and kQuantInt16 are looked at.
  const Column& builtins;
  /// Why it leaves a node to the CPU although it has the builtin for that type, or null.
  const char* (*own_objection)(const Node&);
  const Accelerator* older = nullptr;  ///< An earlier one that is still in use.
  const char* name = "";               ///< Of an earlier one.
  bool takes_open_shapes = false;      ///< It compiles anew when the inputs are resized.

  bool has_layers_for(int types) const { return (builtins.types(Builtin::Conv2D) & types) != 0; }

  /// Null if it takes the node.
  const char* objection_to(const Node& node) const {
    const auto lacks = [&](int types) { return (builtins.types(node.builtin()) & types) == 0; };
    const Value x = data_of(node);
    if (lacks(type_set::kAll)) return "the accelerator has no such operator";
    if (highest_rank(node) > builtins.rank(node.builtin())) return "it has more than 4 axes";
    if (!takes_open_shapes && !all_known(node.output().shape()))
      return "its shape is open; pin it with --shape";
    if (lacks(type_set::kFloat) && (!is_quantized(x) || node.output().type() == Type::Float32))
      return "it has a tensor that is not quantized";
    if (lacks(type_set::kInt32) && !is_float(x.type()) && !is_quantized(x))
      return "it computes with plain integers";
    if (lacks(type_set::kQuantInt16) && x.type() == Type::Int16) return "it computes in int16";
    return own_objection(node);
  }
};

ONNX2LITE_DETAIL_END

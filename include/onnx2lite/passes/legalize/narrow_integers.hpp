// No device computes in int64, so there it becomes int32, at the interface too.
#pragma once

#include "onnx2lite/passes/legalize/types.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace passes {

struct NarrowIntegers : Pass {
  static constexpr std::string_view name = "NarrowIntegers";
  static constexpr Stage stage = Stage::Integers;

  static void run(Graph& graph) {
    if (graph.profile.computes_in_int64) return;
    const auto narrow_ports = [&](Span<const Value> values, Span<const Port> ports) {
      for (int i = 0; i < values.size(); ++i) {
        if (values[i].type() != Type::Int64) continue;
        warn(graph, WarningCode::InterfaceChanged,
             {Quoted{ports[i].name}, " is int32, not int64, on this target"});
        count_pattern(graph);
      }
    };
    narrow_ports(graph.main.inputs, graph.input_ports);
    narrow_ports(graph.main.outputs, graph.output_ports);
    for (const Value x : graph.main.inputs) narrow(x);
    bool has_warned = false;
    rewrite(graph, [&](Node& node) {
      for (Value& x : node.inputs) x = narrow(x);
      for (Block* body : node.bodies) narrow_block(*body);
      if (node.is(Builtin::Where)) return keep_wide(node);  // Its type is no choice.
      if (node.output().type() == Type::Int64 && !node.has(Trait::kMovesData) &&
          !node.is(Builtin::Cast) && !std::exchange(has_warned, true)) {
        warn(graph, WarningCode::PrecisionLost,
             {"from here on int64 is computed in int32 on this target"});
      }
      for (const Value y : node.outputs) narrow(y);
      if (node.is(Builtin::Cast) && !is_quantized(node.output()))
        replace(node, cast(node.inputs[0], node.output().type()));
    });
    narrow_block(graph.main);
  }

 private:
  static Value narrow(Value x) {
    // A quantized one is the bias of a 16-bit kernel.
    if (!x || x.type() != Type::Int64 || is_quantized(x) || x.made_by(Builtin::Where)) return x;
    // Exporters write the ends of int64 for "no limit".
    if (x.is_constant() && x.size() == 1 && std::fabs(elements(x).real(0)) >= 0x1p63)
      return full(x.graph(), Type::Int32, x.shape(),
                  elements(x).real(0) > 0 ? INT32_MAX : INT32_MIN);
    if (x->constant) {
      legalize_types::is_narrow(x, Type::Int32);  // It refuses one that is not.
      return cast(x, Type::Int32);
    }
    x->type = Type::Int32;
    return x;
  }

  static void narrow_block(Block& block) {
    for (const Value x : block.inputs) narrow(x);
    for (Value& x : block.outputs) x = narrow(x);
  }

  static void keep_wide(Node& node) {
    Node& fresh = copy_of(node, node.inputs, *node.output());
    as_atom(fresh.output().dim(0))->source = &*fresh.output();
    replace(node, cast(emit_kept(fresh), Type::Int32));
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

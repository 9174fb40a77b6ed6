// Unknown operators as TFLite custom operators, for users who bring a kernel.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/custom.hpp"
#include "onnx2lite/support/flex_map.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace ops {

/// Takes, with Options::allow_custom, every operator that no other does.
struct Custom {
  static constexpr OpInfo info{kAnyOperator};
  static void build(Call& call) {
    Arena& arena = call.graph.arena;
    const Span<Value> inputs = arena.array<Value>(call.input_count());
    for (int i = 0; i < inputs.size(); ++i) inputs[i] = call.optional_input(i);
    const Span<TensorInfo> infos = arena.array<TensorInfo>(call.output_count());
    for (int i = 0; i < infos.size(); ++i) infos[i] = declared_output(call, i);
    Node& node = new_node(call.graph, kCustom, inputs, infos);
    node.custom_name = call.node.op_type;
    node.custom_options = attributes_of(call);
    for (int i = 0; i < infos.size(); ++i) {
      const onnx::ValueInfo* declared =
          onnx::declaration_of(arena, call.owner, call.node.outputs[i]);
      for (int axis = 0; axis < declared->shape.size(); ++axis) {
        if (declared->shape[axis].size < 0) open_axis(node.outputs[i], axis);
      }
    }
    // An empty result is a constant, which takes the node's place.
    const Span<Value> results = emit(node);
    for (int i = 0; i < results.size(); ++i) call.set_typed_output(i, results[i]);
    warn(call.graph, WarningCode::CustomOperator,
         {"written as a custom operator; register a kernel named ", Quoted{node.custom_name}});
  }

 private:
  static TensorInfo declared_output(const Call& call, int index) {
    const onnx::ValueInfo* declared =
        onnx::declaration_of(call.graph.arena, call.owner, call.node.outputs[index]);
    if (!declared || !declared->has_shape)
      call.unsupported({"a custom operator needs the type and shape of ",
                        Quoted{call.node.outputs[index]}, " in the model's value_info"});
    TensorInfo output{element_type(call.graph, declared->element_type), {}};
    for (const onnx::Dimension& dim : declared->shape)
      output.shape.push_back(dim.size < 0 ? 1 : dim.size);
    return output;
  }

  static Bytes attributes_of(const Call& call) {
    FlexMap map(call.graph.arena);
    for (const onnx::Attribute* attribute : call.attributes()) {
      const std::string_view name = attribute->name;
      switch (attribute->kind) {
        case Call::Kind::Int:
          map.add(name, call.integer(name));
          break;
        case Call::Kind::Float:
          map.add(name, double{call.real(name, 0)});
          break;
        case Call::Kind::String:
          map.add(name, call.text(name));
          break;
        case Call::Kind::Ints:
          map.add(name, call.integers(name));
          break;
        case Call::Kind::Floats:
          map.add(name, call.reals(name));
          break;
        default:
          call.unsupported({"a custom operator cannot hold the attribute ", Quoted{name}});
      }
    }
    return map.finish();
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

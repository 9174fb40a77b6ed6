// Unknown operators as TFLite custom operators, for users who bring a kernel.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/support/flex_map.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kCustom = describe(Builtin::Custom).with_traits(Trait::kImpure);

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
    for (const onnx::Attribute* attribute : call.attributes())
      add_attribute(map, call, attribute->name, attribute->kind);
    return map.finish();
  }

  static void add_attribute(FlexMap& map, const Call& call, std::string_view name,
                            Call::Kind kind) {
    if (kind == Call::Kind::Int) return map.add(name, call.integer(name));
    if (kind == Call::Kind::Float) return map.add(name, double{call.real(name, 0)});
    if (kind == Call::Kind::String) return map.add(name, call.text(name));
    if (kind == Call::Kind::Ints) return map.add(name, call.integers(name));
    if (kind == Call::Kind::Floats) return map.add(name, call.reals(name));
    call.unsupported({"a custom operator cannot hold the attribute ", Quoted{name}});
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

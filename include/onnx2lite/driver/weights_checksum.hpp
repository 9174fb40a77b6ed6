// Tells a model from one that has the same names and was trained otherwise.
#pragma once

#include "onnx2lite/import/model.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Visits each TensorProto of a model, also those in attributes, bodies and functions.
inline void for_each_stored_tensor(Arena& arena, Bytes file, FunctionRef<void(Bytes)> visit) {
  constexpr int kTensorField = 5;
  const onnx::Model model = onnx::read_model(arena, file);
  Vector<const onnx::Graph*> pending(arena);
  pending.push_back(&model.graph);
  for (const onnx::Function& function : model.functions) pending.push_back(&function.body);
  while (!pending.empty()) {
    const onnx::Graph& graph = *pending.back();
    pending.pop_back();
    for (const onnx::Initializer& initializer : graph.initializers) {
      if (!initializer.is_sparse) visit(initializer.message);
    }
    for (const onnx::Node& node : graph.nodes) {
      for (onnx::Attribute& attribute : node.attributes) {
        if (attribute.kind == onnx::Attribute::Kind::Tensor)
          visit(onnx::message_field(arena, attribute.message, kTensorField));
        if (attribute.kind == onnx::Attribute::Kind::Graph)
          pending.push_back(&onnx::graph_of(arena, attribute));
      }
    }
  }
}

/// Of the floats in the ONNX model. No option changes it, nor do their order and where they are
/// stored. Integers and tensors of zeros are left out, as an export for another batch has others.
inline uint32_t weights_checksum(const Graph& graph) {
  uint32_t sum = 0;
  Arena arena(nullptr);
  // What cannot be read is left out: the conversion has done without it.
  arena.attempt([&] {
    Conversion conversion{arena, graph.options(), graph.backend()};
    Graph scratch(conversion);
    for_each_stored_tensor(arena, graph.conversion.source->bytes, [&](Bytes message) {
      arena.attempt([&] {
        const Value x = load_tensor(scratch, message);
        if (!is_float(x.type()) || (x.size() != 1 && is_all(x, 0))) return;
        const auto size = static_cast<std::size_t>(x.size().number() * size_of(x.type()));
        sum += Hasher().add_bytes(x->constant->bytes, size).finish();
      });
    });
  });
  return sum;
}

ONNX2LITE_DETAIL_END

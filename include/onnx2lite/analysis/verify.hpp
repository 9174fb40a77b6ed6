// Holds a graph against the rules of the IR. Tests run this after each pass, so that a fault is
// found in the pass that made it.
#pragma once

#include "onnx2lite/analysis/shape_check.hpp"
#include "onnx2lite/ir/kinds.hpp"

ONNX2LITE_DETAIL_BEGIN

class Verifier {
 public:
  explicit Verifier(Graph& graph) : graph_(graph) {}

  void run() {
    expect(graph_.main.inputs.size() == graph_.input_ports.size(), "an input has no port");
    expect(graph_.main.outputs.size() == graph_.output_ports.size(), "an output has no port");
    verify_block(graph_.main);
  }

 private:
  void expect(bool condition, const char* fault) const {
    if (condition) return;
    refuse(graph_.arena, ErrorCode::Unsupported,
           {"internal fault after ",
            graph_.conversion.passes.empty() ? "import" : graph_.conversion.passes.back().name,
            ", in ", node_ ? node_->name() : "a block", ": ", fault});
  }

  void verify_tensor(Value x) const {
    expect(x->graph == &graph_, "a tensor belongs to another graph");
    expect(!x->replacement, "a tensor has been replaced");
    if (x->constant) expect(x.size() == x->constant->size(), "a constant does not fill its shape");
    const Quantization* quantization = x->quantization;
    if (!quantization) return;
    expect(is_integer(x.type()), "floats are quantized");
    expect(quantization->scales.size() == quantization->zero_points.size(),
           "a scale has no zero point");
    expect(!quantization->is_per_axis() || x.dim(quantization->axis) == quantization->scales.size(),
           "the scales do not fit their axis");
  }

  void define(Value x) {
    verify_tensor(x);
    expect(!x->constant && !std::exchange(is_in_reach_[x], true), "a tensor is defined twice");
  }

  void use(Value x) const {
    verify_tensor(x);
    expect(x->constant || is_in_reach_.get(x),
           "a tensor is read before it is made, or outside its block");
  }

  void verify_shapes(const Node& node) const {
    const auto may_be_at_most = [](Dim a, Dim b) {
      return !a.is_known() || !b.is_known() || a.number() <= b.number();
    };
    expect(ShapeCheck(may_be_at_most).passes(node), "an operand has another shape than it must");
  }

  void verify_types(const Node& node) const {
    if (weighted(node) || node.kernel().is_internal() || node.is(Builtin::Custom)) return;
    const Value y = node.output();
    for_each_data(node, [&](Value x) {
      expect(x.type() == data_of(node).type(), "its operands differ in type");
      if (!node.has(Trait::kMovesData)) return;
      expect(x.type() == y.type(), "it moves data into another type");
      expect(same_quantization(x->quantization, y->quantization),
             "it moves data onto another scale");
    });
  }

  void verify_block(const Block& block) {
    for (const Value x : block.inputs) define(x);
    for (const Node* node : block.nodes) {
      for (const Block* body : node->bodies) verify_block(*body);
      node_ = node;
      graph_.builder.work_for(*node);
      expect(!node->is_replaced && node->block == &block, "it is in another block, or in none");
      for (const Value x : node->inputs) {
        if (x) use(x);
      }
      for (const Value y : node->outputs) {
        expect(y->producer == node, "a result has another producer");
        define(y);
      }
      verify_shapes(*node);
      verify_types(*node);
    }
    node_ = nullptr;
    graph_.builder.work_for_no_node();
    for (const Value y : block.outputs) use(y);
    is_in_reach_.set(block.inputs, false);
    for (const Node* node : block.nodes) is_in_reach_.set(node->outputs, false);
  }

  Graph& graph_;
  TensorMap<bool> is_in_reach_{graph_};
  const Node* node_ = nullptr;
};

/// Refuses a graph that is not sound.
inline void verify(Graph& graph) { Verifier(graph).run(); }

ONNX2LITE_DETAIL_END

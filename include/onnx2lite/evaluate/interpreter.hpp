// Runs a whole graph on constants, with the sizes that its formulas give.
#pragma once

#include "onnx2lite/evaluate/frame.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// What all runs share and none changes.
class Program {
 public:
  Program(const Graph& source, Arena& arena)
      : graph(source),
        flow(source, arena),
        packed(arena.array<Span<const Panels>>(source.tensor_count)),
        reals(arena.array<Value>(source.tensor_count)),
        last_readers(arena.array<const Node*>(source.tensor_count)) {
    for_each_node(graph.main, [&](const Node& node) {
      for (const Value x : node.inputs) decode(arena, x);
      const Value y = node.output();
      const bool gives_reals = is_float(y.type()) || is_quantized(y);
      if (has_panels(node) && gives_reals && node.weights().is_constant())
        packed[y->id] = pack_weights(
            arena, node, floats_in(arena, *decode(arena, node.weights())->constant).data());
    });
    for (const Node* node : graph.main.nodes) {
      for (const Value x : flow.reads_of(*node)) last_readers[x->id] = node;
    }
    for (const Value y : flow.last_reads()) last_readers[y->id] = nullptr;
  }

  const Graph& graph;
  const Dataflow flow;
  Span<Span<const Panels>> packed;  ///< By the id of the node's result.
  Span<Value> reals;                ///< Of each quantized constant, by its id.
  Span<const Node*> last_readers;   ///< In the main block, by tensor id. Null for an output.

 private:
  Value decode(Arena& arena, Value x) {
    if (!needs_decoding(x)) return x;
    if (!reals[x->id]) reals[x->id] = decoded(arena, x);
    return reals[x->id];
  }
};

/// One run. It allocates from its own arena alone, so runs may go on side by side. A value is null
/// after a node that has no evaluator.
class Interpreter final : private Machine {
 public:
  using Watch = FunctionRef<void(Arena& scratch, const Node* reader, Value tensor, Value value)>;

  /// `watch` sees each tensor as it is made, and the input of each node with weights. A value and
  /// the scratch arena last until that call returns.
  Interpreter(const Program& program, Arena& arena, Watch watch)
      : program_(program), watch_(watch), workspace_(arena) {}

  /// The outputs, which live as long as the arena.
  Span<Value> run(Span<const Value> inputs) {
    const Block& main = program_.graph.main;
    frame_.bind(main.inputs, inputs);
    for (const Node* node : main.nodes) {
      frame_.run(*node);
      for (const Value x : program_.flow.reads_of(*node)) {
        if (program_.last_readers[x->id] == node) frame_.release(x);
      }
    }
    const Span<Value> outputs = frame_.values_of(main.outputs);
    for (Value& y : outputs) y = decoded(scratch(), y);
    return outputs;
  }

 private:
  Arena& scratch() const { return workspace_.scratch(); }

  void see(Value tensor, Value value) override {
    if (value) watch_(scratch(), nullptr, tensor, value);
  }

  Span<Value> compute(Frame& frame, const Node& node, Span<Value> operands) override {
    const Span<Shape> shapes = scratch().array<Shape>(node.outputs.size());
    for (int i = 0; i < shapes.size(); ++i) {
      // A size that the node itself decides has no number yet.
      const std::optional<Shape> shape = frame.shape_of(node.outputs[i]);
      if (!shape) return frame.nothing_for(node);
      shapes[i] = *shape;
    }
    for (Value& x : operands) x = needs_decoding(x) ? program_.reals[x->id] : x;
    const NodeEvaluator evaluator(scratch(), node, operands, shapes);
    if (!evaluator.has_valid_shapes())
      refuse(workspace_.arena(), ErrorCode::InvalidOption,
             {"its shape does not suit the node ", Quoted{node.origin ? node.origin->name : ""}});
    if (const std::optional<Weighted> at = weighted(node))
      watch_(scratch(), &node, node.inputs[at->data], operands[at->data]);
    return evaluator.results(program_.packed[node.output()->id]);
  }

  const Program& program_;
  Watch watch_;
  Workspace workspace_;
  Frame frame_{program_.flow, workspace_, *this};
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END

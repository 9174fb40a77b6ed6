// Runs both graphs on one set of inputs, from anchor to anchor. Where they agree, the written graph
// goes on from the imported one's value, so no error piles up. Where they do not, it goes on from
// its own, since the difference may be one that nothing reads, as between two kinds of masks.
#pragma once

#include "onnx2lite/self_check/inputs.hpp"
#include "onnx2lite/self_check/judge.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// What all runs share.
struct Pairing {
  Pairing(Graph& imported_graph, Graph& written_graph, Arena& arena)
      : imported(imported_graph, arena),
        written(written_graph, arena),
        anchors(anchors_of(imported_graph, written_graph, arena)),
        imported_last_uses(last_uses(
            imported, arena.map(anchors, [](const Anchor& one) { return one.imported; }), arena)),
        written_last_uses(last_uses(
            written, arena.map(anchors, [](const Anchor& one) { return one.written; }), arena)),
        is_checked(arena.array<bool>(written_graph.tensor_count)) {}

  const interpreter::Dataflow imported;
  const interpreter::Dataflow written;
  Span<const Anchor> anchors;
  Span<Vector<Value>> imported_last_uses;  ///< By anchor.
  Span<Vector<Value>> written_last_uses;
  Span<bool> is_checked;  ///< By the id of a written node's first result: in some run.
};

class PairedRun {
 public:
  PairedRun(Pairing& pairing, Arena& arena)
      : pairing_(pairing),
        arena_(arena),
        workspace_(arena, Budget::bytes_for(pairing.written.graph.conversion)),
        traces_(arena.array<Trace>(pairing.written.graph.tensor_count)) {}

  /// A difference that reaches an output, or null.
  const Difference* run(const InputSet& inputs) {
    if (!feed_inputs(inputs)) return nullptr;
    for (int step = 0; step < pairing_.anchors.size(); ++step) {
      const Anchor& anchor = pairing_.anchors[step];
      check(anchor);
      if (imported_.failure().node) return nullptr;
      const Trace& trace = traces_[anchor.written->id];
      if (trace.difference && (anchor.port || trace.layers >= kMostLayers)) {
        // Only samples show what values the model is meant for.
        if (!trace.difference->is_beyond_half || inputs.kind == InputSet::Kind::Sample)
          return trace.difference;
        leave_open(anchor);
      }
      for (const Value x : pairing_.imported_last_uses[step]) imported_.release(x);
      for (const Value x : pairing_.written_last_uses[step]) written_.release(x);
      workspace_.clear_scratch();
    }
    return nullptr;
  }

  const Budget& budget() const { return budget_; }
  bool suits_model() { return !imported_.failure().node; }

 private:
  /// A difference that has come through so many layers with weights will not go away, and a large
  /// model is not run to its end.
  static constexpr int kMostLayers = 3;

  /// What a tensor of the written graph has come from.
  struct Trace {
    const Difference* difference = nullptr;
    int layers = 0;
    bool has_failed = false;  ///< Else a tensor without a value was only too costly to compute.
  };

  Arena& scratch() const { return workspace_.scratch(); }

  /// The model's integers as reals, for a file that takes those or has another width.
  Value as_file_takes(Value x, Value value, Value input) {
    const Node* reader = x->reader;
    const bool has_scale = reader && reader->is(Builtin::Relabel) && is_quantized(reader->output());
    const bool has_same_width = is_quantized(input) && size_of(input.type()) == size_of(x.type());
    if (is_float(x.type()) || has_same_width || (!is_quantized(input) && !is_float(input.type())))
      return value;
    if (!has_scale || value.size() == 0) return {};
    return interpreter::held_from_integers(scratch(), reader->output(), value.shape(),
                                           *value->constant);
  }

  bool feed_inputs(const InputSet& inputs) {
    const Graph& written = pairing_.written.graph;
    for (int i = 0; i < written.main.inputs.size(); ++i) {
      const Anchor anchor{pairing_.imported.graph.main.inputs[i], written.main.inputs[i], nullptr,
                          &written.input_ports[i]};
      if (!budget_.spend(saturating_multiply(product(inputs.shapes[i]).number(), 16))) return false;
      const Value value = input_value(scratch(), inputs, i, anchor.imported, *anchor.port);
      imported_.feed(anchor.imported, value);
      feed(anchor, Translation(scratch(), anchor, written_.frame({}))(
                       as_file_takes(anchor.imported, value, anchor.written)));
      workspace_.clear_scratch();
    }
    return true;
  }

  void feed(const Anchor& anchor, Value value, std::optional<Shape> shape = {}) {
    const Value x = anchor.written;
    // A constant converts to the tensor's type as it is read.
    if (value)
      value = interpreter::held_as(scratch(), x, shape.value_or(value.shape()), value->constant);
    written_.feed(x, value);
    traces_[x->id] = {};
  }

  /// Hands on to the results of a node that has just run what its operands have come from.
  void trace(const Node& node) {
    if (!node.bodies.empty()) written_.plain_machine().worked.push_back(&node);
    const NodeFailure failure = std::exchange(written_.failure(), {});
    Trace deepest;
    bool has_failed = failure.node != nullptr;
    for (const Value x : pairing_.written.reads_of(node)) {
      const Trace& other = traces_[x->id];
      has_failed |= other.has_failed;
      if (other.difference && (!deepest.difference || other.layers > deepest.layers))
        deepest = other;
    }
    if (deepest.difference && weighted(node)) ++deepest.layers;
    deepest.has_failed = has_failed;
    if (failure.node && !deepest.difference)
      deepest.difference = arena_.make(
          Difference{failure.node->origin, format(arena_, {"the file fails: ", failure.cause})});
    for (const Value y : node.outputs) traces_[y->id] = deepest;
  }

  void check(const Anchor& anchor) {
    imported_.compute(anchor.imported, {});
    if (!imported_.value_of(anchor.imported)) return leave_open(anchor);
    written_.compute(anchor.written, {}, [&](const Node& node) { trace(node); });
    Trace& trace = traces_[anchor.written->id];
    if (!written_.value_of(anchor.written) && !trace.has_failed) return leave_open(anchor);
    const Outcome outcome = judge_.judge(anchor);
    if (outcome == Outcome::Open) return leave_open(anchor);
    if (outcome == Outcome::Differs) {
      if (!trace.difference) trace.difference = judge_.describe(anchor);
      return;
    }
    for (const Node* node : written_.plain_machine().worked)
      pairing_.is_checked[node->output()->id] = true;
    settle(anchor, written_.value_of(anchor.written).shape());
  }

  /// The written graph goes on from the imported one's value, in that shape.
  void settle(const Anchor& anchor, std::optional<Shape> shape) {
    const Value value = judge_.translated(anchor);
    feed(anchor, value && shape && product(*shape) == value.size() ? value : Value(), shape);
    imported_.settle(anchor.imported);
    written_.plain_machine().forget_work();
  }

  /// Later stretches can still be checked, from the imported graph's value.
  void leave_open(const Anchor& anchor) {
    settle(anchor, written_.frame({}).shape_of(anchor.written));
  }

  Pairing& pairing_;
  Arena& arena_;
  interpreter::Workspace workspace_;
  Budget budget_;
  Side imported_{pairing_.imported, workspace_, budget_};
  Side written_{pairing_.written, workspace_, budget_};
  Judge judge_{imported_, written_, workspace_, budget_};
  Span<Trace> traces_;  ///< By the id of a written tensor.
};

}  // namespace self_check
ONNX2LITE_DETAIL_END

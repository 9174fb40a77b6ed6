// Runs both graphs on one set of inputs, from anchor to anchor. Where they agree, the written graph
// goes on from the imported one's value, so no error piles up. Where they do not, it goes on from
// its own, since the difference may be one that nothing reads, as between two kinds of masks.
#pragma once

#include "onnx2lite/self_check/comparison.hpp"
#include "onnx2lite/self_check/inputs.hpp"
#include "onnx2lite/self_check/side.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// What all runs share.
struct Pairing {
  Pairing(Graph& imported_graph, Graph& written_graph, Arena& arena)
      : imported(imported_graph, arena),
        written(written_graph, arena),
        anchors(anchors_of(imported_graph, written_graph, arena)),
        imported_ends(last_uses(
            imported, arena.map(anchors, [](const Anchor& one) { return one.imported; }), arena)),
        written_ends(last_uses(
            written, arena.map(anchors, [](const Anchor& one) { return one.written; }), arena)),
        is_checked(arena.array<bool>(written_graph.tensor_count)) {}

  const interpreter::Dataflow imported;
  const interpreter::Dataflow written;
  Span<const Anchor> anchors;
  Span<Vector<Value>> imported_ends;
  Span<Vector<Value>> written_ends;
  Span<bool> is_checked;  ///< By the id of a written node's first result: in some run.
};

/// Where the graphs first part.
struct Difference {
  Origin* origin;
  std::string_view what;
};

class PairedRun {
 public:
  PairedRun(Pairing& pairing, Arena& arena)
      : pairing_(pairing),
        arena_(arena),
        workspace_(arena, Budget::kBytes),
        traces_(arena.array<Trace>(pairing.written.graph.tensor_count)),
        stretch_(arena),
        is_walked_(arena.array<int>(pairing.imported.graph.tensor_count, -1)) {}

  /// A difference that reaches an output, or null.
  const Difference* run(const InputSet& inputs) {
    if (!feed_inputs(inputs)) return nullptr;
    for (step_ = 0; step_ < pairing_.anchors.size(); ++step_) {
      const Anchor& anchor = pairing_.anchors[step_];
      check(anchor);
      if (imported_.failure().node) return nullptr;
      const Trace& trace = traces_[anchor.written->id];
      if (trace.difference && (anchor.port || trace.layers >= kMostLayers)) return trace.difference;
      for (const Value x : pairing_.imported_ends[step_]) imported_.release(x);
      for (const Value x : pairing_.written_ends[step_]) written_.release(x);
      workspace_.clear_scratch();
    }
    return nullptr;
  }

  bool is_over_budget() const { return budget_.has_denied(); }
  /// Whether the model took the inputs, and every stretch could be judged on them.
  bool is_conclusive() { return !has_open_stretch_ && !imported_.failure().node; }

 private:
  /// A difference that has come through so many layers with weights will not go away, and a large
  /// model is not run to its end.
  static constexpr int kMostLayers = 3;

  /// What a tensor of the written graph has come from.
  struct Trace {
    const Difference* difference = nullptr;
    int layers = 0;
  };

  enum class Outcome { Agrees, Differs, Open };

  Arena& scratch() const { return workspace_.scratch(); }

  Value translated(const Anchor& anchor, Lane lane = {}) {
    return Translation(scratch(), anchor,
                       written_.frame({}))(imported_.value_of(anchor.imported, lane));
  }

  /// The model's integers as reals, for a file that takes those or has another width.
  Value as_file_takes(Value x, Value value, Value input) {
    const Node* reader = x->reader;
    const bool has_scale = reader && reader->is(Builtin::Relabel) && is_quantized(reader->output());
    const bool has_same_width = is_quantized(input) && size_of(input.type()) == size_of(x.type());
    if (is_float(x.type()) || has_same_width || (!is_quantized(input) && !is_float(input.type())))
      return value;
    if (!has_scale || value.size() == 0) return {};
    return interpreter::held_as(
        scratch(), reader->output(), value.shape(),
        interpreter::reals_of(scratch(), *value->constant, value.shape(), reader->output()));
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
    if (value) {
      // The view of a run's constant converts as it is read.
      value = interpreter::held_as(scratch(), x, shape.value_or(value.shape()), value->constant);
    }
    written_.feed(x, value);
    traces_[x->id] = {};
  }

  void trace(const Node& node) {
    stretch_.push_back(&node);
    Trace deepest;
    for (const Value x : pairing_.written.reads_of(node)) {
      const Trace& other = traces_[x->id];
      if (other.difference && (!deepest.difference || other.layers > deepest.layers))
        deepest = other;
    }
    if (deepest.difference && weighted(node)) ++deepest.layers;
    const NodeFailure failure = std::exchange(written_.failure(), {});
    if (failure.node && !deepest.difference)
      deepest.difference = arena_.make(
          Difference{failure.node->origin, format(arena_, {"the file fails: ", failure.cause})});
    for (const Value y : node.outputs) traces_[y->id] = deepest;
  }

  /// Whether the imported stretch has met a NaN, of which the model says little.
  bool meets_nan(Value end) {
    Vector<Value> waiting(arena_);
    for (waiting.push_back(end); !waiting.empty();) {
      const Value x = waiting.pop_back();
      if (x->constant || std::exchange(is_walked_[x->id], step_) == step_) continue;
      const Value value = imported_.value_of(x);
      if (value && is_float(value.type()) &&
          any_of(floats_in(scratch(), *value->constant), [](float n) { return std::isnan(n); }))
        return true;
      if (x->producer && !imported_.is_settled(x))
        waiting.append(pairing_.imported.reads_of(*x->producer));
    }
    return false;
  }

  static bool have_same_size(const Anchor& anchor, Value a, Value b) {
    return anchor.port ? a.shape() == b.shape() : a.size() == b.size();
  }

  /// A quantized tensor holds a value only as well as its range lets it. Whether that is enough
  /// shows in its readers. An output has none, and may clip only where the model has no say.
  Comparison compare(const Anchor& anchor, Value expected, Value actual) const {
    const Value y = anchor.written;
    if (is_quantized(y) && (!anchor.port || chooses_ranges(y.graph().options())))
      expected = rounded_as(scratch(), expected, y);
    const Value integers = y.made_by(Builtin::Dequantize) ? y->producer->data() : y;
    const bool has_step = is_quantized(integers) && !integers->constant;
    return {scratch(), expected, actual, has_step ? scale_of(integers) : 0};
  }

  bool uses(Lane lane) const {
    return lane.number != Lane::kUnrounded || chooses_ranges(pairing_.written.graph.options());
  }

  /// Judges by the lanes below the given numbers, which have been computed.
  Outcome judge(const Anchor& anchor, int written_lanes, int imported_lanes) {
    const Value expected = translated(anchor);
    const Value actual = written_.value_of(anchor.written);
    const bool are_comparable = expected && actual && have_same_size(anchor, expected, actual);
    std::optional<Comparison> comparison;
    if (are_comparable) comparison.emplace(compare(anchor, expected, actual));
    if (are_comparable && written_lanes == 1)
      return comparison->is_close() ? Outcome::Agrees : Outcome::Differs;
    for (Lane lane{1}; lane.number < written_lanes; ++lane.number) {
      if (!uses(lane)) continue;
      const std::pair<Value, Value> pairs[] = {
          {actual, written_.value_of(anchor.written, lane)},
          {expected, lane.number < imported_lanes ? translated(anchor, lane) : expected}};
      for (const auto& [plain, other] : pairs) {
        const bool is_alike = plain && other ? plain.shape() == other.shape() : !plain && !other;
        is_unstable_ |= !is_alike;
        if (is_alike && are_comparable && plain != other) comparison->add_lane(lane, plain, other);
      }
    }
    if (!are_comparable) return Outcome::Differs;
    worst_ = comparison->worst_element();
    return worst_ < 0 ? Outcome::Agrees : Outcome::Differs;
  }

  /// Runs more lanes until they explain the difference, or all have run.
  Outcome judge(const Anchor& anchor) {
    const auto ignore = [](const Node&) {};
    is_unstable_ = false;
    Outcome outcome = judge(anchor, 1, 1);
    if (outcome == Outcome::Differs && meets_nan(anchor.imported)) return Outcome::Open;
    for (Lane lane{1}; outcome == Outcome::Differs && lane.number < Lane::kCount; ++lane.number) {
      if (!uses(lane)) continue;
      if (!budget_.spend(saturating_multiply(size_of_anchor_, int64_t{8} * lane.number)))
        return Outcome::Open;
      written_.compute(anchor.written, lane, ignore);
      // Most of the rounding is in the file, so its lane often settles it.
      if (lane.number <= 2) outcome = judge(anchor, lane.number + 1, lane.number);
      if (outcome != Outcome::Differs) break;
      imported_.compute(anchor.imported, lane, ignore);
      outcome = judge(anchor, lane.number + 1, lane.number + 1);
      workspace_.clear_scratch();
    }
    return outcome == Outcome::Differs && is_unstable_ ? Outcome::Open : outcome;
  }

  const Difference* describe(const Anchor& anchor) {
    const Value expected = translated(anchor);
    const Value actual = written_.value_of(anchor.written);
    const Quoted name{anchor.port ? anchor.port->name : anchor.label->name};
    std::string_view what = format(arena_, {name, " has another layout"});
    if (expected && !have_same_size(anchor, expected, actual)) {
      what =
          format(arena_, {name, " is ", actual.shape(), " where the model has ", expected.shape()});
    } else if (expected) {
      const Comparison both = compare(anchor, expected, actual);
      what = format(arena_, {name, " holds ", both.actual_at(worst_), " where the model has ",
                             both.expected_at(worst_)});
    }
    const Node* maker = anchor.imported->producer;
    return arena_.make(Difference{maker ? maker->origin : nullptr, what});
  }

  void check(const Anchor& anchor) {
    imported_.compute(anchor.imported, {}, [](const Node&) {});
    const Value reference = imported_.value_of(anchor.imported);
    if (!reference) return leave_open(anchor);
    size_of_anchor_ = element_count(reference);
    written_.compute(anchor.written, {}, [&](const Node& node) { trace(node); });
    Trace& trace = traces_[anchor.written->id];
    if (!written_.value_of(anchor.written) && !trace.difference) return leave_open(anchor);
    const Outcome outcome = judge(anchor);
    if (outcome == Outcome::Open) return leave_open(anchor);
    if (outcome == Outcome::Differs) {
      if (!trace.difference) trace.difference = describe(anchor);
      return;
    }
    for (const Node* node : stretch_) pairing_.is_checked[node->output()->id] = true;
    stretch_.clear();
    settle(anchor, written_.value_of(anchor.written).shape());
  }

  void settle(const Anchor& anchor, std::optional<Shape> shape) {
    const Value value = translated(anchor);
    feed(anchor, value && shape && product(*shape) == value.size() ? value : Value(), shape);
    imported_.settle(anchor.imported);
  }

  /// Later stretches can still be checked, from the imported graph's value.
  void leave_open(const Anchor& anchor) {
    has_open_stretch_ = true;
    stretch_.clear();
    settle(anchor, written_.frame({}).shape_of(anchor.written));
  }

  Pairing& pairing_;
  Arena& arena_;
  interpreter::Workspace workspace_;
  Budget budget_;
  Side imported_{pairing_.imported, workspace_, budget_};
  Side written_{pairing_.written, workspace_, budget_};
  Span<Trace> traces_;           ///< By the id of a written tensor.
  Vector<const Node*> stretch_;  ///< The written nodes since the last anchor that was settled.
  Span<int> is_walked_;
  int step_ = 0;
  int worst_ = 0;
  int64_t size_of_anchor_ = 0;
  bool has_open_stretch_ = false;
  bool is_unstable_ = false;  ///< Rounding decides a size, or whether the stretch runs at all.
};

}  // namespace self_check
ONNX2LITE_DETAIL_END

// Runs both graphs on one set of inputs, from anchor to anchor. Where they agree, the written graph
// goes on from the imported one's value, so no error piles up. Where they do not, it goes on from
// its own, since the difference may be one that nothing reads, as between two kinds of masks.
#pragma once

#include "onnx2lite/passes/legalize/half/masks.hpp"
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
  /// The model's values there do not fit the target's half precision, so the file may hold others.
  bool is_beyond_half = false;
};

class PairedRun {
 public:
  PairedRun(Pairing& pairing, Arena& arena)
      : pairing_(pairing),
        arena_(arena),
        workspace_(arena, Budget::kBytes),
        traces_(arena.array<Trace>(pairing.written.graph.tensor_count)),
        waiting_(arena),
        last_walks_(arena.array<int>(pairing.imported.graph.tensor_count)) {}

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
      for (const Value x : pairing_.imported_ends[step]) imported_.release(x);
      for (const Value x : pairing_.written_ends[step]) written_.release(x);
      workspace_.clear_scratch();
    }
    return nullptr;
  }

  bool is_over_budget() const { return budget_.has_denied(); }
  bool suits_model() { return !imported_.failure().node; }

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

  Value translated(const Anchor& anchor, Replica replica = {}) {
    return Translation(scratch(), anchor,
                       written_.frame({}))(imported_.value_of(anchor.imported, replica));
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
    if (!node.bodies.empty()) written_.plain_machine().worked.push_back(&node);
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

  /// Whether the imported stretch that ends in `end` has such a float.
  bool meets(Value end, bool (*is_wanted)(float)) {
    ++walk_;
    for (waiting_.clear(), waiting_.push_back(end); !waiting_.empty();) {
      const Value x = waiting_.pop_back();
      if (x->constant || std::exchange(last_walks_[x->id], walk_) == walk_) continue;
      const Value value = imported_.value_of(x);
      if (value && is_float(value.type()) &&
          any_of(floats_in(scratch(), *value->constant), is_wanted))
        return true;
      if (x->producer && !imported_.is_settled(x))
        waiting_.append(pairing_.imported.reads_of(*x->producer));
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

  bool uses(Replica replica) const {
    return replica.number != Replica::kUnrounded ||
           chooses_ranges(pairing_.written.graph.options());
  }

  /// Judges by the replicas below the given numbers, which have been computed.
  Outcome judge(const Anchor& anchor, int written_replicas, int imported_replicas) {
    const Value expected = translated(anchor);
    const Value actual = written_.value_of(anchor.written);
    const bool are_comparable = expected && actual && have_same_size(anchor, expected, actual);
    std::optional<Comparison> comparison;
    if (are_comparable) comparison.emplace(compare(anchor, expected, actual));
    if (are_comparable && comparison->expects_nothing()) return Outcome::Open;
    if (are_comparable && written_replicas == 1)
      return comparison->is_close() ? Outcome::Agrees : Outcome::Differs;
    for (Replica replica{1}; replica.number < written_replicas; ++replica.number) {
      if (!uses(replica)) continue;
      const std::pair<Value, Value> pairs[] = {
          {actual, written_.value_of(anchor.written, replica)},
          {expected, replica.number < imported_replicas ? translated(anchor, replica) : expected}};
      for (const auto& [plain, other] : pairs) {
        const bool is_alike = plain && other ? plain.shape() == other.shape() : !plain && !other;
        is_unstable_ |= !is_alike;
        if (is_alike && are_comparable && plain != other)
          comparison->add_replica(replica, plain, other);
      }
    }
    if (!are_comparable) return Outcome::Differs;
    worst_ = comparison->worst_element();
    return worst_ < 0 ? Outcome::Agrees : Outcome::Differs;
  }

  /// Runs more replicas until they explain the difference, or all have run.
  Outcome judge(const Anchor& anchor) {
    const auto ignore = [](const Node&) {};
    is_unstable_ = false;
    Outcome outcome = judge(anchor, 1, 1);
    // The model says little of what becomes of a NaN.
    if (outcome == Outcome::Differs &&
        meets(anchor.imported, [](float x) { return std::isnan(x); }))
      return Outcome::Open;
    for (Replica replica{1}; outcome == Outcome::Differs && replica.number < Replica::kCount;
         ++replica.number) {
      if (!uses(replica)) continue;
      if (!budget_.spend(saturating_multiply(size_of_anchor_, int64_t{8} * replica.number)))
        return Outcome::Open;
      written_.compute(anchor.written, replica, ignore);
      // Most of the rounding is in the file, so its replica often settles it.
      if (replica.number <= 2) outcome = judge(anchor, replica.number + 1, replica.number);
      if (outcome != Outcome::Differs) break;
      imported_.compute(anchor.imported, replica, ignore);
      outcome = judge(anchor, replica.number + 1, replica.number + 1);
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
    const auto is_huge = [](float x) {
      return std::isfinite(x) && std::fabs(x) > -half_masks::kMaskedScore;
    };
    const bool is_beyond_half =
        may_compute_in_half(pairing_.written.graph) && meets(anchor.imported, is_huge);
    return arena_.make(Difference{maker ? maker->origin : nullptr, what, is_beyond_half});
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
    for (const Node* node : written_.plain_machine().worked)
      pairing_.is_checked[node->output()->id] = true;
    settle(anchor, written_.value_of(anchor.written).shape());
  }

  void settle(const Anchor& anchor, std::optional<Shape> shape) {
    const Value value = translated(anchor);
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
  Span<Trace> traces_;  ///< By the id of a written tensor.
  Vector<Value> waiting_;
  Span<int> last_walks_;  ///< By the id of an imported tensor.
  int walk_ = 0;
  int worst_ = 0;  ///< The element that was last found furthest off.
  int64_t size_of_anchor_ = 0;
  bool is_unstable_ = false;  ///< Rounding decides a size, or whether the stretch runs at all.
};

}  // namespace self_check
ONNX2LITE_DETAIL_END

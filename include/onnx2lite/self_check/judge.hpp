// Decides whether both graphs agree at an anchor.
#pragma once

#include "onnx2lite/passes/legalize/half/masks.hpp"
#include "onnx2lite/primitives/half.hpp"
#include "onnx2lite/self_check/comparison.hpp"
#include "onnx2lite/self_check/side.hpp"
#include "onnx2lite/self_check/translation.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// Where the graphs first part.
struct Difference {
  Origin* origin;
  std::string_view what;
  /// The model's values there do not fit the target's half precision, so the file may hold others.
  bool is_beyond_half = false;
};

enum class Outcome {
  Agrees,
  Differs,
  Open,  ///< These inputs do not tell.
};

/// For anchors whose plain values have been computed.
class Judge {
 public:
  Judge(Side& imported, Side& written, interpreter::Workspace& workspace, Budget& budget)
      : imported_(imported),
        written_(written),
        workspace_(workspace),
        budget_(budget),
        arena_(workspace.arena()),
        waiting_(arena_),
        last_walks_(arena_.array<int>(imported.flow.graph.tensor_count)) {}

  /// The imported graph's value as the file would hold it.
  Value translated(const Anchor& anchor, Replica replica = {}) {
    return Translation(scratch(), anchor,
                       written_.frame({}))(imported_.value_of(anchor.imported, replica));
  }

  /// Runs more replicas until they explain the difference, or all have run.
  Outcome judge(const Anchor& anchor) {
    const int64_t size = element_count(imported_.value_of(anchor.imported));
    is_unstable_ = false;
    Outcome outcome = judge_by(anchor, 1, 1);
    // The model says little of what becomes of a NaN.
    if (outcome == Outcome::Differs &&
        meets(anchor.imported, [](float x) { return std::isnan(x); }))
      return Outcome::Open;
    for (Replica replica{1}; outcome == Outcome::Differs && replica.number < Replica::kCount;
         ++replica.number) {
      if (!uses(replica)) continue;
      if (!budget_.spend(saturating_multiply(size, int64_t{8} * replica.number)))
        return Outcome::Open;
      written_.compute(anchor.written, replica);
      // Most of the rounding is in the file, so its replica often settles it.
      if (replica.number <= 2) outcome = judge_by(anchor, replica.number + 1, replica.number);
      if (outcome != Outcome::Differs) break;
      imported_.compute(anchor.imported, replica);
      outcome = judge_by(anchor, replica.number + 1, replica.number + 1);
      workspace_.clear_scratch();
    }
    return outcome == Outcome::Differs && is_unstable_ ? Outcome::Open : outcome;
  }

  /// For an anchor that has just been found to differ.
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
        may_compute_in_half(written_.flow.graph) && meets(anchor.imported, is_huge);
    return arena_.make(Difference{maker ? maker->origin : nullptr, what, is_beyond_half});
  }

 private:
  Arena& scratch() const { return workspace_.scratch(); }

  /// Whether a tensor of the imported stretch that ends in `end` holds a float that is wanted.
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
        waiting_.append(imported_.flow.reads_of(*x->producer));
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
    return replica.number != Replica::kUnrounded || chooses_ranges(written_.flow.graph.options());
  }

  /// Judges by the replicas below the given numbers, which have been computed.
  Outcome judge_by(const Anchor& anchor, int written_replicas, int imported_replicas) {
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

  Side& imported_;
  Side& written_;
  interpreter::Workspace& workspace_;
  Budget& budget_;
  Arena& arena_;
  Vector<Value> waiting_;
  Span<int> last_walks_;  ///< By the id of an imported tensor: the last walk of meets() to see it.
  int walk_ = 0;
  int worst_ = 0;             ///< The element that was last found furthest off.
  bool is_unstable_ = false;  ///< Rounding decides a size, or whether the stretch runs at all.
};

}  // namespace self_check
ONNX2LITE_DETAIL_END

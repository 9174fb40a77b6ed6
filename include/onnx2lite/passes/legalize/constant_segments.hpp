// Reductions of segments whose ids are constants, as in an overlap-add, from gathers and
// arithmetic.
#pragma once

#include <numeric>

#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/scatter.hpp"
#include "onnx2lite/primitives/unclamped.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace constant_segments {

/// The greatest length of which the ids are aligned runs, such as 4 5 6 7 0 1 2 3. A run can move
/// as one row.
inline int64_t run_length(const Array& ids) {
  int64_t length = ids.size();
  for (int64_t i = 0; i < ids.size(); ++i) {
    if (i == 0 || ids.integer(i) != ids.integer(i - 1) + 1)
      length = std::gcd(length, std::gcd(i, ids.integer(i)));
  }
  return length;
}

/// How many ids at the start rise evenly.
inline int64_t first_progression(const Array& ids) {
  int64_t length = std::min<int64_t>(ids.size(), 2);
  while (length < ids.size() &&
         ids.integer(length) - ids.integer(length - 1) == ids.integer(1) - ids.integer(0))
    ++length;
  return length;
}

/// Combines the rows of each segment in pairs, round by round, until one is left. So the rounds
/// grow with the logarithm of the largest segment, and no tensor is larger than the rows or the
/// result.
class PairwiseReduction {
 public:
  PairwiseReduction(const Node& node, Value rows, Span<const int64_t> ids, int64_t count)
      : kind_(node.builtin()),
        keeps_infinity_(node.origin && node.origin->must_keep_infinity &&
                        rows.type() == Type::Float32),
        rows_(rows),
        members_(arena().array(count, Vector<int64_t>(arena()))) {
    for (int row = 0; row < ids.size(); ++row) members_[ids[row]].push_back(row);
  }

  Value result() {
    while (any_of(members_, [](const Vector<int64_t>& rows) { return rows.size() > 2; }))
      combine_pairs(false);
    combine_pairs(true);
    return rows_;
  }

 private:
  Arena& arena() const { return rows_.graph().arena; }

  /// Only the last round gives rows to the empty segments.
  void combine_pairs(bool is_last) {
    const int64_t missing = rows_.dim(0).number();
    const bool is_extreme =
        kind_ == Builtin::UnsortedSegmentMax || kind_ == Builtin::UnsortedSegmentMin;
    Vector<int64_t> firsts(arena());
    Vector<int64_t> seconds(arena());
    for (Vector<int64_t>& members : members_) {
      if (is_last && members.empty()) members.push_back(missing);
      for (int i = 0; i < members.size(); i += 2) {
        const int64_t otherwise = is_extreme ? members[i] : missing;
        firsts.push_back(members[i]);
        seconds.push_back(i + 1 < members.size() ? members[i + 1] : otherwise);
        members[i / 2] = firsts.size() - 1;
      }
      members.resize((members.size() + 1) / 2);
    }
    const bool has_pairs = !same_elements(firsts, seconds) &&
                           any_of(seconds, [&](int64_t row) { return row != missing; });
    const bool has_gaps = contains(firsts, missing) || (has_pairs && contains(seconds, missing));
    const Value rows = has_gaps ? pad_axis(rows_, 0, 0, 1, neutral_element()) : rows_;
    rows_ = picked(rows, firsts);
    if (!has_pairs) return;
    rows_ = combined(rows_, picked(rows, seconds));
    // Arithmetic that does not broadcast keeps NaN by itself.
    if (keeps_infinity_ && rows_->producer && is_arithmetic(*rows_->producer))
      rows_ = unclamping::with_infinities(*rows_->producer);
  }

  Value neutral_element() const {
    const Array number = Array::allocate(arena(), rows_.type(), 1);
    scattering::start(kind_, number, 0);
    return constant(rows_.graph(), rows_.type(), {}, number);
  }

  static Value picked(Value rows, Span<const int64_t> positions) {
    const auto position = [&](int64_t i) { return positions[i]; };
    return gather(rows, tabulate(rows.graph(), Type::Int32, {positions.size()}, position), 0);
  }

  Value combined(Value a, Value b) const {
    if (kind_ == Builtin::UnsortedSegmentSum) return a + b;
    if (kind_ == Builtin::UnsortedSegmentProd) return a * b;
    return kind_ == Builtin::UnsortedSegmentMax ? maximum(a, b) : minimum(a, b);
  }

  Builtin kind_;
  bool keeps_infinity_;
  Value rows_;
  Span<Vector<int64_t>> members_;  ///< For each segment, the rows that belong to it.
};

/// Null unless the ids are constants and the sizes known.
inline Value composed(const Node& node) {
  const Value y = node.output();
  Value rows = node.data();
  Value ids = node.indices();
  if (!ids.is_constant() || !all_known(rows.shape()) || !all_known(y.shape())) return {};
  const int64_t count = y.dim(0).number();
  const Range range = range_of_constant(ids);
  if (rows.size() == 0 || range.low < 0 || range.high >= static_cast<double>(count)) return {};
  const int64_t length = ids.size().number();
  const Dim width = product(y.shape().from(1));
  // Col2Im has the first cell of every frame, then the second. Frame by frame, they are runs.
  if (const int64_t frames = first_progression(elements(ids)); length % frames == 0) {
    const auto by_frame = [&](Value x, Dim inner) {
      return transpose(reshape(x, {length / frames, frames, inner}), {1, 0, 2});
    };
    if (run_length(elements(by_frame(ids, 1))) > run_length(elements(ids))) {
      ids = by_frame(ids, 1);
      rows = by_frame(rows, width);
    }
  }
  const Array list = elements(ids);
  const int64_t run = run_length(list);
  const Span<int64_t> ids_of_runs = node.graph().arena.array<int64_t>(length / run);
  for (int i = 0; i < ids_of_runs.size(); ++i) ids_of_runs[i] = list.integer(i * run) / run;
  const int64_t runs = (count + run - 1) / run;
  const Value reduced =
      PairwiseReduction(node, reshape(rows, {length / run, width * run}), ids_of_runs, runs)
          .result();
  return reshape(slice_axis(reshape(reduced, {runs * run, width}), 0, 0, count), y.shape());
}

}  // namespace constant_segments
ONNX2LITE_DETAIL_END

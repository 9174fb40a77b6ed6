// Any function of one int16 tensor is a table. Interpolating in int32 keeps that short.
#pragma once

#include "onnx2lite/passes/quantize/int16_in_int32.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The elementwise nodes that compute a tensor from one other, the source, and single numbers.
class ScalarFunction {
 public:
  /// Whether a node can be a step of one.
  static bool is_step(const Node& node) {
    const ElementRule* rule = node.primitive->element;
    const auto suits = [&](Value x) {
      const bool fits = x->constant ? x.size() == 1 : x.shape() == node.output().shape();
      return fits && !x.is_symbolic() && (x.type() == Type::Float32 || x.type() == Type::Bool);
    };
    return ((rule && rule->real) || node.is(Builtin::SelectV2)) && suits(node.output()) &&
           all_of(node.inputs, suits);
  }

  ScalarFunction(Value source, Value result) : source_(source), steps_(result.graph().arena) {
    steps_.push_back({source});
    add(result);
  }

  Value source() const { return source_.current(); }

  double operator()(double x) {
    steps_[0].value = in_float32(x);
    for (Step& step : steps_) {
      if (!step.node) continue;
      const auto operand = [&](int i) { return steps_[step.operands[i]].value; };
      const double second = step.node->inputs.size() > 1 ? operand(1) : step.parameter;
      const double y = step.node->is(Builtin::SelectV2)
                           ? operand(operand(0) != 0 ? 1 : 2)
                           : step.node->primitive->element->real(operand(0), second);
      step.value = in_float32(std::clamp(y, step.bounds.low, step.bounds.high));
    }
    return steps_.back().value;
  }

 private:
  struct Step {
    Value result;
    const Node* node = nullptr;  ///< Null for the source and for numbers.
    int operands[3] = {};
    double parameter = 0;
    Range bounds{};
    double value = 0;
  };

  /// As the model has it. The last bit decides a floor or a comparison.
  static double in_float32(double x) {
    return std::fabs(x) <= std::numeric_limits<float>::max() ? static_cast<float>(x) : x;
  }

  int add(Value y) {
    for (int i = 0; i < steps_.size(); ++i) {
      if (steps_[i].result == y) return i;
    }
    Step step{y};
    if (y->constant) {
      step.value = elements(y).real(0);
    } else {
      step.node = y->producer;
      for (int i = 0; i < step.node->inputs.size(); ++i)
        step.operands[i] = add(step.node->inputs[i]);
      step.parameter = step.node->option(option::kAlpha).real();
      step.bounds = bounds_of(step.node->activation());
    }
    steps_.push_back(step);
    return steps_.size() - 1;
  }

  Value source_;
  Vector<Step> steps_;
};

/// The results of a function for every int16.
class Int16Table {
 public:
  explicit Int16Table(Graph& graph) : graph_(graph), reals_(graph.arena), integers_(graph.arena) {}

  /// No input lies outside `domain`. What has no real result gives 0.
  void evaluate(FunctionRef<double(double)> function, double scale, Range domain) {
    scale_ = scale;
    reals_.resize(kCount);
    for (int i = 0; i < kCount; ++i) {
      const double y = function(std::clamp((i - kZero) * scale, domain.low, domain.high));
      reals_[i] = std::isnan(y) ? 0 : y;
    }
    has_pole_ = std::fabs(reals_[kZero]) > 2 * std::fabs(reals_[kZero + 1]);
  }

  /// Without that at a pole at 0, as of a reciprocal root. It would leave no steps for the others.
  Range results() const {
    Range range;
    for (int i = 0; i < kCount; ++i) {
      const bool is_pole = has_pole_ && reals_[i] == reals_[kZero];
      if (!is_pole && std::isfinite(reals_[i])) range = range.with(reals_[i]);
    }
    return range;
  }

  void round_to(QParams qparams) {
    integers_.resize(kCount);
    for (int i = 0; i < kCount; ++i) {
      integers_[i] = static_cast<int32_t>(
          std::clamp<double>(std::nearbyint(reals_[i] / qparams.scale()), INT16_MIN, INT16_MAX));
    }
    for (last_ = kCount - 1; last_ > 1 && integers_[last_ - 1] == integers_[last_];) --last_;
    for (first_ = 0; first_ + 1 < last_ && integers_[first_ + 1] == integers_[first_];) ++first_;
  }

  /// Beyond these inputs the rounded results are level.
  Range responsive() const { return {(first_ - 1 - kZero) * scale_, (last_ + 1 - kZero) * scale_}; }

  /// Within a step of the rounded results. It takes and gives int32, which may pass an end of int16
  /// by that step.
  Value look_up(Value x) const {
    // Roots and logarithms start steeply, and a piece for that lets the rest be sparse.
    constexpr int kKnotsWorthAPiece = 2048;
    Piece head = fitted(first_, last_);
    Piece tail{};
    for (const int length : {256, 1024, 4096}) {
      if (head.size() + tail.size() <= kKnotsWorthAPiece || first_ + length >= last_) break;
      const Piece steep = fitted(first_, first_ + length);
      const Piece rest = fitted(first_ + length, last_);
      if (steep.size() + rest.size() + kKnotsWorthAPiece / 2 > head.size() + tail.size()) continue;
      head = steep;
      tail = rest;
    }
    const Value y = interpolated(head, x);
    return tail.size() == 0 ? y : y + (interpolated(tail, x) - integers_[tail.first]);
  }

 private:
  static constexpr int kCount = 65536;
  static constexpr int kZero = 32768;

  /// A stretch of the table, cut into segments of `spacing` positions.
  struct Piece {
    int first;
    int last;
    int spacing;

    int segments() const { return (last - first) / spacing + 1; }
    /// How many numbers it puts into the file.
    int size() const { return spacing == 0 ? 0 : segments() * (spacing > 1 ? 2 : 1); }
  };

  int32_t start_of(const Piece& piece, int segment) const {
    return integers_[piece.first + segment * piece.spacing];
  }

  /// Over a whole segment, also for the last one, which is shorter.
  int32_t rise_of(const Piece& piece, int segment) const {
    const int start = piece.first + segment * piece.spacing;
    const int length = std::min(piece.spacing, piece.last - start);
    const int32_t rise = integers_[start + length] - integers_[start];
    return std::clamp<int32_t>(rise * piece.spacing / std::max(length, 1), INT16_MIN, INT16_MAX);
  }

  /// Rounds to the nearest. DIV truncates, so its dividend is kept positive.
  template <class Integer>
  static Integer along_segment(Integer rise, Integer offset, int spacing) {
    return (rise * offset + (kCount * spacing + spacing / 2)) / spacing - kCount;
  }

  /// The next piece starts from the end of this one, so that is exact.
  bool is_within_a_step(const Piece& piece) const {
    for (int at = piece.first; at <= piece.last; ++at) {
      const int segment = (at - piece.first) / piece.spacing;
      const int32_t offset = (at - piece.first) % piece.spacing;
      const int32_t y =
          start_of(piece, segment) + along_segment(rise_of(piece, segment), offset, piece.spacing);
      if (std::abs(y - integers_[at]) > (at == piece.last && at < last_ ? 0 : 1)) return false;
    }
    return true;
  }

  Piece fitted(int first, int last) const {
    Piece piece{first, last, 1024};
    while (piece.spacing > 1 && !is_within_a_step(piece)) piece.spacing /= 2;
    return piece;
  }

  /// Level outside the piece.
  Value interpolated(const Piece& piece, Value x) const {
    const Value position = clamp(x, piece.first > 0 ? piece.first - kZero : -HUGE_VAL,
                                 piece.last < kCount - 1 ? piece.last - kZero : HUGE_VAL) +
                           (kZero - piece.first);
    const Value segment = position / piece.spacing;
    const Value start = gathered(piece, segment, [&](int i) { return start_of(piece, i); });
    if (piece.spacing == 1) return start;
    const Value rise = gathered(piece, segment, [&](int i) { return rise_of(piece, i); });
    return start + along_segment(rise, position - segment * piece.spacing, piece.spacing);
  }

  Value gathered(const Piece& piece, Value segment, FunctionRef<int32_t(int)> entry) const {
    const Value table = tabulate(graph_, Type::Int16, {piece.segments()},
                                 [&](int64_t i) { return entry(static_cast<int>(i)); });
    return int16::gathered(table, [&](Value part) { return gather(part, segment, 0); });
  }

  Graph& graph_;
  Vector<double> reals_;
  Vector<int32_t> integers_;
  double scale_ = 0;
  bool has_pole_ = false;
  int first_ = 0;  ///< The results are level up to this position, and from the last one on.
  int last_ = 0;
};

ONNX2LITE_DETAIL_END

// The parts of an int16 Softmax or LogSoftmax, from tables and int32 arithmetic.
#pragma once

#include "onnx2lite/passes/quantize/int16_compositions.hpp"
#include "onnx2lite/passes/quantize/int16_tables.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace int16 {

/// The terms of a softmax. With 15 bits, thousands of small ones would be lost to their sum.
struct Exponentials {
  static constexpr int kLongestLane = 65535;

  /// From their square roots, as int32 of 15 bits. The largest of each lane has them all.
  explicit Exponentials(Value roots) : terms(roots * roots) {
    const Value high = terms / 32768;
    const Value low = sum_of_last_axis(terms - high * 32768) / 32768;
    sum = sum_of_last_axis(high) + low;
  }

  /// Each term over the sum, in steps of at most 1/32767.
  Value shares(QParams qparams) const {
    // The divisor is the sum times 32768 steps, which int32 takes as a fraction and a quotient.
    const double shrink = std::max(std::floor(0x1p-15 / qparams.scale()), 1.0);
    const double fraction = std::nearbyint(qparams.scale() * shrink * 0x1p30);
    const Value high = sum / 32768;
    const Value low = (sum - high * 32768) * fraction / 32768;
    const Value divisor = maximum((high * fraction + low) / shrink, 1);
    // Truncating would take half a step from every share.
    return from_int32((terms + divisor / 2) / divisor, qparams);
  }

  Value terms;
  Value sum;  ///< Of each lane, without its low 15 bits.
};

/// The last axis of an int16 tensor, as the rows of a matrix.
struct Lanes {
  explicit Lanes(Value x)
      : scores(reshape(x, {product(x.shape().without(x.rank() - 1)), x.dim(-1)})),
        best(KernelLimits(kReduceMax, x.graph()).takes(Type::Int32)
                 ? reduce_max(as_int32(scores), {1})
                 : as_int32(maximum_by_pools(scores, {1}))) {}

  Exponentials exponentials(Int16Table& table) const {
    // The best score is moved to the end of the table.
    const double scale = scale_of(scores);
    const auto root = [&](double at) { return std::exp((at - INT16_MAX * scale) / 2); };
    table.evaluate(root, scale, kAllValues);
    table.round_to(QParams::covering(scores.graph().arena, {0, 1}, Type::Int16));
    const Value offset = best - INT16_MAX;
    return Exponentials(clamp(table.look_up(as_int32(scores) - offset), 0, INT16_MAX));
  }

  /// A sum lies between 1 and the length, in steps of 2^-15. The table takes one factor of 16 at a
  /// time.
  Value logarithms_of_sums(Int16Table& table) const {
    const Value sum = exponentials(table).sum;
    const Dim length = scores.dim(1);
    const int64_t largest = length.is_known() ? length.number() : Exponentials::kLongestLane;
    const Range range{0, std::log(std::max(to_double(largest), 2.0))};
    const QParams qparams = QParams::covering(scores.graph().arena, range, Type::Int16);
    table.evaluate([](double at) { return std::log(at); }, 0x1p-11, {1, 16});
    table.round_to(qparams);
    Value steps;
    for (int64_t start = 1; !steps || start < largest; start *= 16) {
      const Value part = table.look_up(minimum((sum / (8 * start) + 1) / 2, INT16_MAX));
      steps = steps ? steps + part : part;
    }
    return from_int32(steps, qparams);
  }

  Value scores;
  Value best;  ///< Of each row, as int32.
};

}  // namespace int16
ONNX2LITE_DETAIL_END

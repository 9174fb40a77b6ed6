// The builtins, and the forms of them, that only a finished graph has or that folding never meets.
#pragma once

#include <complex>
#include <numeric>

#include "onnx2lite/evaluate/node_evaluator.hpp"
#include "onnx2lite/primitives/lstm.hpp"
#include "onnx2lite/primitives/scatter.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// What STRIDED_SLICE takes of one axis (kernels/internal/strided_slice_logic.h).
struct StridedAxis {
  StridedAxis(Arena& arena, const Node& node, int axis) {
    const auto entry = [&](int operand) {
      return dense(arena, *node.inputs[operand]->constant, Type::Int64).integer(axis);
    };
    const auto is_masked = [&](const OptionKey& mask) {
      return (node.option(mask).integer() >> axis & 1) != 0;
    };
    step = entry(3);
    const int64_t length = node.data().dim(axis).number();
    const int64_t from = step > 0 ? 0 : length - 1;
    const int64_t to = step > 0 ? length : -1;
    const auto within = [&](int64_t bound) {
      return std::clamp(bound < 0 ? bound + length : bound, std::min(from, to), std::max(from, to));
    };
    first = is_masked(option::kBeginMask) ? from : within(entry(1));
    const int64_t end = is_masked(option::kEndMask) ? to : within(entry(2));
    count = std::max<int64_t>(-floor_quotient(first - end, step), 0);
  }

  int64_t first;
  int64_t step;
  int64_t count;
};

inline Span<const int64_t> true_positions(Arena& arena, const Array& flags) {
  Vector<int64_t> found(arena);
  for (int64_t i = 0; i < flags.size(); ++i) {
    if (flags.real(i) != 0) found.push_back(i);
  }
  return found;
}

/// The distinct elements of a list, in the order in which they first occur.
struct Occurrences {
  Occurrences(Arena& arena, const Array& x) : firsts(arena), inverse(arena.array<int>(x.size())) {
    const auto is_below = [&](int a, int b) { return reducing::is_below(x, a, x, b); };
    const Span<int> order = arena.array<int>(x.size());
    std::iota(order.begin(), order.end(), 0);
    stable_sort(arena, order, is_below);
    for (int i = 0; i < order.size(); ++i) {
      const bool is_repeat = i > 0 && !is_below(order[i - 1], order[i]);
      inverse[order[i]] = is_repeat ? inverse[order[i - 1]] : order[i];
    }
    for (int i = 0; i < inverse.size(); ++i) {
      if (inverse[i] == i) firsts.push_back(i);
      inverse[i] = inverse[i] == i ? firsts.size() - 1 : inverse[inverse[i]];
    }
  }

  Vector<int> firsts;  ///< Their positions in the list.
  Span<int> inverse;   ///< For each element of the list, which of them it is.
};

/// Bits that look random. One round of the hash would leave those of near keys related.
inline uint32_t seeded_bits(Hasher stream, uint64_t key) { return stream.add(key).add(0).finish(); }

/// A number from 0 up to 1 that looks random.
inline double seeded_unit(Hasher stream, int64_t index) {
  return (seeded_bits(stream, static_cast<uint64_t>(index)) >> 8) * 0x1p-24;
}

namespace rare {

inline const Constant* integers(const Evaluation& e, FunctionRef<int64_t(int64_t)> element) {
  const Array result = e.allocate();
  for (int64_t i = 0; i < result.size(); ++i) result.set_integer(i, element(i));
  return e.finish(result);
}

inline const Constant* strided_slice(const Evaluation& e) {
  ConstantView view(e.arena, *e.operands[0], e.shape(0), all_axes(e.shape(0).size()));
  for (int axis = 0; axis < e.shape(0).size(); ++axis) {
    const StridedAxis part(e.arena, e.node, axis);
    view.slice(axis, part.first, part.count, part.step);
  }
  return view.finish();
}

inline const Constant* split(const Evaluation& e) {
  const auto axis = static_cast<int>(e.input(0).integer(0));
  const int64_t length = e.result().shape()[axis].number();
  ConstantView view(e.arena, *e.operands[1], e.shape(1), {axis});
  view.slice(axis, e.output * length, length, 1);
  return view.finish();
}

/// It reads only the rows that it needs, where folding would widen the whole table.
inline const Constant* gather(const Evaluation& e) {
  const int axis = e.node.option(option::kAxis).integer();
  const int64_t length = e.shape(0)[axis].number();
  const int64_t width = product(e.shape(0).from(axis + 1)).number();
  const Array positions = e.input(1);
  const Array result = e.allocate();
  const bool is_dense = e.operands[0]->lies_as(result.type());
  for (int64_t i = 0; i * width < result.size(); ++i) {
    const int64_t position = positions.integer(i % positions.size());
    e.require_position(position, length);
    const int64_t first = (i / positions.size() * length + position) * width;
    if (is_dense) {
      result.copy_from(i * width, {result.type(), 0, e.operands[0]->bytes}, first, width);
    } else {
      read(*e.operands[0], first, {result.type(), width, result.at(i * width)});
    }
  }
  return e.finish(result);
}

/// The files have it with one position for each row, as a sum over segments.
inline const Constant* scatter_nd(const Evaluation& e) {
  const Array positions = e.input(0);
  const Array updates = e.input(1);
  const Array result = e.allocate();
  std::fill(result.at(0), result.at(result.size()), 0);
  const int64_t rows = e.result().shape()[0].number();
  const int64_t width = result.size() / rows;
  if (updates.size() != positions.size() * width) return nullptr;
  for (int64_t i = 0; i < updates.size(); ++i) {
    const int64_t row = positions.integer(i / width);
    e.require_position(row, rows);
    reducing::accumulate(reducing::Step::Add, result, row * width + i % width, updates, i);
  }
  return e.finish(result);
}

inline const Constant* where(const Evaluation& e) {
  const Span<const int64_t> found = true_positions(e.arena, e.input(0));
  const Shape& shape = e.shape(0);
  return integers(e, [&](int64_t i) {
    const auto axis = static_cast<int>(i % shape.size());
    return found[i / shape.size()] / product(shape.from(axis + 1)).number() % shape[axis].number();
  });
}

inline const Constant* unique(const Evaluation& e) {
  const Array x = e.input(0);
  const Occurrences distinct(e.arena, x);
  if (e.output == 1) return integers(e, [&](int64_t i) { return distinct.inverse[i]; });
  const Array result = e.allocate();
  for (int i = 0; i < distinct.firsts.size(); ++i) result.copy_from(i, x, distinct.firsts[i], 1);
  return e.finish(result);
}

/// The intersection of two boxes over their union (reference/non_max_suppression.h).
inline float overlap_of(const float* a, const float* b) {
  const auto area = [](const float* box) {
    return std::fabs(box[2] - box[0]) * std::fabs(box[3] - box[1]);
  };
  const auto shared = [&](int i) {
    const float low = std::max(std::min(a[i], a[i + 2]), std::min(b[i], b[i + 2]));
    const float high = std::min(std::max(a[i], a[i + 2]), std::max(b[i], b[i + 2]));
    return std::max(high - low, 0.0F);
  };
  if (area(a) <= 0 || area(b) <= 0) return 0;
  const float intersection = shared(0) * shared(1);
  return intersection / (area(a) + area(b) - intersection);
}

inline const Constant* suppress(const Evaluation& e) {
  const float* boxes = floats_in(e.arena, *e.operands[0]).data();
  const Span<const float> scores = floats_in(e.arena, *e.operands[1]);
  const int64_t most = e.input(2).integer(0);
  const double most_overlap = e.input(3).real(0);
  const double least_score = e.input(4).real(0);
  const Span<int64_t> order = e.arena.array<int64_t>(scores.size());
  std::iota(order.begin(), order.end(), 0);
  stable_sort(e.arena, order, [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
  Vector<int64_t> kept(e.arena);
  for (const int64_t box : order) {
    const auto hides_it = [&](int64_t other) {
      return overlap_of(boxes + 4 * box, boxes + 4 * other) >= most_overlap;
    };
    if (kept.size() < most && scores[box] > least_score && !any_of(kept, hides_it))
      kept.push_back(box);
  }
  return integers(e, [&](int64_t i) -> int64_t {
    if (e.output == 1) return kept.size();
    return i < kept.size() ? kept[static_cast<int>(i)] : 0;
  });
}

/// Cooley and Tukey's method, in place. The length is a power of two (kernels/rfft2d.cc).
inline void fourier_transform(Span<std::complex<double>> x) {
  for (int i = 1, reversed = 0; i < x.size(); ++i) {
    int bit = x.size() / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed ^= bit;
    if (i < reversed) std::swap(x[i], x[reversed]);
  }
  for (int half = 1; half < x.size(); half *= 2) {
    for (int k = 0; k < half; ++k) {
      const std::complex<double> turn = std::polar(1.0, -std::acos(-1.0) * k / half);
      for (int i = k; i < x.size(); i += 2 * half) {
        const std::complex<double> odd = x[i + half] * turn;
        x[i + half] = x[i] - odd;
        x[i] += odd;
      }
    }
  }
}

inline const Constant* real_fft(const Evaluation& e) {
  const int64_t length = e.shape(0).back().number();
  if ((length & (length - 1)) != 0) return nullptr;
  const int64_t bins = length / 2 + 1;
  const Span<const float> x = floats_in(e.arena, *e.operands[0]);
  const Span<std::complex<double>> row = e.arena.array<std::complex<double>>(length);
  const Array result = e.allocate();
  for (int64_t i = 0; i * length < x.size(); ++i) {
    std::copy_n(&x[i * length], length, row.begin());
    fourier_transform(row);
    for (int64_t k = 0; k < bins; ++k) store(result.at(i * bins + k), std::complex<float>(row[k]));
  }
  return e.finish(result);
}

inline const Constant* complex_part(const Evaluation& e) {
  const Array pairs = e.input(0);
  const Array parts(Type::Float32, 2 * pairs.size(), pairs.bytes());
  const Array result = e.allocate();
  for (int64_t i = 0; i < result.size(); ++i)
    result.copy_from(i, parts, 2 * i + (e.node.is(Builtin::Imag) ? 1 : 0), 1);
  return e.finish(result);
}

/// Any numbers of the right range will do, if one node of the model gives the same in each graph.
inline const Constant* random_numbers(const Evaluation& e) {
  Hasher stream;
  for (const char c : e.node.origin ? e.node.origin->name : "") stream.add_signed(c);
  const Array result = e.allocate();
  for (int64_t i = 0; i < result.size(); ++i) {
    const double unit = seeded_unit(stream, i);
    result.set_real(i, e.node.is(Builtin::RandomUniform) ? unit : 4 * unit - 2);
  }
  return e.finish(result);
}

/// Folding never meets an empty operand with a result that is not.
inline const Constant* reduce_nothing(const Evaluation& e) {
  using reducing::Step;
  const Step step = reducing::step_of(e.node.builtin());
  const Array result = e.allocate();
  const bool is_maximum = step == Step::Maximum;
  for (int64_t i = 0; i < result.size(); ++i) {
    if (step == Step::Add || step == Step::Multiply) {
      result.set_integer(i, step == Step::Add ? 0 : 1);
    } else {
      scattering::start(is_maximum ? Builtin::UnsortedSegmentMax : Builtin::UnsortedSegmentMin,
                        result, i);
    }
  }
  return e.finish(result);
}

/// ONNX does not say what a power of integers is that does not fit.
inline bool overflows(const Evaluation& e) {
  if (!is_integer(e.result().type())) return false;
  const pointwise::Operand base(e, 0);
  const pointwise::Operand exponent(e, 1);
  for (int64_t i = 0; i < product(e.result().shape()).number(); ++i) {
    const double power =
        std::pow(base.array.real(i * base.step), exponent.array.real(i * exponent.step));
    if (std::fabs(power) > to_double(highest_integer(e.result().type()))) return true;
  }
  return false;
}

/// Folding works in int64, and so leaves uint64 alone from 2^63 on.
inline const Constant* of_large_unsigned(const Evaluation& e) {
  if (e.node.data().type() != Type::Uint64 || e.operands.size() != 2) return nullptr;
  const pointwise::Operand left(e, 0);
  const pointwise::Operand right(e, 1);
  const bool divides = is_any_of(e.node, {Builtin::Div, Builtin::FloorDiv, Builtin::FloorMod});
  const bool picks = is_any_of(e.node, {Builtin::Maximum, Builtin::Minimum});
  // With the top bit flipped, signed numbers have the order of the unsigned ones.
  const int64_t flip = picks || is_comparison(e.node) ? INT64_MIN : 0;
  const Array result = e.allocate();
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t a = left.array.integer(i * left.step);
    const int64_t b = right.array.integer(i * right.step);
    const auto x = static_cast<uint64_t>(a);
    const auto y = static_cast<uint64_t>(b);
    std::optional<int64_t> number;
    if (divides && y != 0)
      number = static_cast<int64_t>(e.node.is(Builtin::FloorMod) ? x % y : x / y);
    if (flip != 0 || e.node.has(Trait::kIgnoresSign))
      number = e.node.primitive->element->integer(a ^ flip, b ^ flip);
    if (!number) return nullptr;
    result.set_integer(i, picks ? *number ^ flip : *number);
  }
  return e.finish(result);
}

/// For the kernels that are only here in float32, such as a pool of a model's plain integers.
inline const Constant* in_float32(const Evaluation& e) {
  if (e.result().type() == Type::Float32) return nullptr;
  Node node = e.node;
  node.outputs = e.arena.array(1, Value(e.arena.make(*node.output())));
  node.output()->type = Type::Float32;
  return evaluate_fast({e.arena, node, e.operands}, {});
}

}  // namespace rare

/// Evaluates every builtin. Null for a custom operator, and where the result is not defined.
inline const Constant* evaluate_any(const Evaluation& e) {
  switch (e.node.builtin()) {
    case Builtin::Shape:
      return rare::integers(e, [&](int64_t i) { return e.shape(0)[static_cast<int>(i)].number(); });
    case Builtin::StridedSlice:
      return rare::strided_slice(e);
    case Builtin::Split:
      return rare::split(e);
    case Builtin::Gather:
      return rare::gather(e);
    case Builtin::ScatterNd:
      return rare::scatter_nd(e);
    case Builtin::Where:
      return rare::where(e);
    case Builtin::Unique:
      return rare::unique(e);
    case Builtin::NonMaxSuppressionV4:
      return rare::suppress(e);
    case Builtin::Rfft2D:
      return rare::real_fft(e);
    case Builtin::Real:
    case Builtin::Imag:
      return rare::complex_part(e);
    case Builtin::RandomUniform:
    case Builtin::RandomStandardNormal:
      return rare::random_numbers(e);
    case Builtin::ArgMax:
    case Builtin::ArgMin:
      return reducing::evaluate_position(e);
    case Builtin::IntegerProduct:
      return e.operands[0];
    case Builtin::Pow:
      return rare::overflows(e) ? nullptr : NodeEvaluator::evaluate(e, {});
    default:
      if (e.node.has(Trait::kReduces) && e.node.data().size() == 0) return rare::reduce_nothing(e);
      const Constant* result = NodeEvaluator::evaluate(e, {});
      if (result) return result;
      return e.node.primitive->element ? rare::of_large_unsigned(e) : rare::in_float32(e);
  }
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END

// Einsum, as matrix products of pairs of operands, the smallest result first.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace einsum {

/// A letter, or for an axis of the ellipsis its distance from the ellipsis' end.
using Labels = Axes;

struct Factor {
  Value value;
  Labels labels;

  Shape sizes(const Labels& wanted) const {
    Shape shape;
    for (const int label : wanted)
      shape.push_back(contains(labels, label) ? value.dim(index_of(labels, label)) : 1);
    return shape;
  }

  Value in_order(const Labels& order) const {
    Axes permutation;
    for (const int label : order) permutation.push_back(index_of(labels, label));
    return transpose(value, permutation);
  }

  Value as_matrices(const Labels& batch, const Labels& rows, const Labels& columns) const {
    return reshape(in_order(batch + rows + columns),
                   sizes(batch) + Shape{product(sizes(rows)), product(sizes(columns))});
  }
};

template <class Predicate>
Labels filtered(const Labels& labels, Predicate predicate) {
  Labels result;
  for (const int label : labels) {
    if (predicate(label)) result.push_back(label);
  }
  return result;
}

inline bool is_letter(int c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// `spare` is how many axes an ellipsis stands for.
inline Labels parse_term(const Call& call, std::string_view term, int spare) {
  Labels labels;
  int dots = 0;
  for (const char c : term) {
    call.require(is_letter(c) || c == ' ' || c == '.',
                 {"the equation has the character ", Quoted{{&c, 1}}});
    if (is_letter(c)) labels.push_back(c);
    if (c != '.' || ++dots != 3) continue;
    for (int i = spare; i-- > 0;) labels.push_back(i);
  }
  call.require(dots == 0 || dots == 3, {"the equation has a broken ellipsis"});
  return labels;
}

/// Takes the diagonal of repeated labels, and drops axes of length 1, which broadcast.
inline Factor plain(const Call& call, Value x, Labels labels) {
  for (int axis = x.rank(); axis-- > 0;) {
    const int twin = index_of(labels, labels[axis]);
    if (twin != axis) {
      const Dim size = x.dim(axis);
      call.require(size == x.dim(twin),
                   {"a repeated label has the sizes ", size, " and ", x.dim(twin)});
      x = move_axis(x, axis, twin + 1);
      x = slice_axis(reshape(x, x.shape().without(twin).with(twin, size * size)), twin, 0, size,
                     size + 1);
    } else if (x.dim(axis) == 1) {
      x = squeeze(x, {axis});
    } else {
      continue;
    }
    labels = labels.without(axis);
  }
  return {x, labels};
}

inline Factor summed(const Factor& factor, FunctionRef<bool(int)> is_needed) {
  const Axes axes = filtered(all_axes(factor.labels.size()),
                             [&](int axis) { return !is_needed(factor.labels[axis]); });
  return {squeeze(reduce_sum(factor.value, axes), axes), filtered(factor.labels, is_needed)};
}

inline Factor contract(Factor a, Factor b, FunctionRef<bool(int)> is_needed) {
  a = summed(a, [&](int label) { return is_needed(label) || contains(b.labels, label); });
  b = summed(b, [&](int label) { return is_needed(label) || contains(a.labels, label); });
  const Labels batch =
      filtered(a.labels, [&](int label) { return contains(b.labels, label) && is_needed(label); });
  const Labels inner = filtered(a.labels, [&](int label) { return !is_needed(label); });
  const Labels rows = filtered(a.labels, [&](int label) { return !contains(b.labels, label); });
  const Labels columns = filtered(b.labels, [&](int label) { return !contains(a.labels, label); });
  if (inner.empty()) {
    const Labels all = a.labels + columns;
    return {reshape(a.value, a.sizes(all)) * reshape(b.in_order(batch + columns), b.sizes(all)),
            all};
  }
  const Value y = matmul(a.as_matrices(batch, rows, inner), b.as_matrices(batch, inner, columns));
  return {reshape(y, y.shape().first(batch.size()) + a.sizes(rows) + b.sizes(columns)),
          batch + rows + columns};
}

inline Value evaluate(Span<Factor> factors, const Labels& result) {
  const auto is_needed_beyond = [&](int i, int j, int label) {
    bool is_needed = contains(result, label);
    for (int k = 0; k < factors.size(); ++k)
      is_needed |= k != i && k != j && contains(factors[k].labels, label);
    return is_needed;
  };
  const auto cost = [&](int i, int j) {
    constexpr int64_t kTypicalOpenSize = 64;
    const auto stays = [&](int label) { return is_needed_beyond(i, j, label); };
    const auto is_new = [&](int label) {
      return stays(label) && !contains(factors[i].labels, label);
    };
    int64_t size = 1;
    for (const Dim dim : factors[i].sizes(filtered(factors[i].labels, stays)) +
                             factors[j].sizes(filtered(factors[j].labels, is_new))) {
      size = saturating_multiply(size, dim.is_known() ? dim.number() : kTypicalOpenSize);
    }
    return size;
  };
  while (factors.size() > 1) {
    constexpr int kMostCompared = 16;
    int first = 0;
    int second = 1;
    for (int j = 2; j < std::min(factors.size(), kMostCompared); ++j) {
      for (int i = 0; i < j; ++i) {
        if (cost(i, j) < cost(first, second)) {
          first = i;
          second = j;
        }
      }
    }
    factors[first] = contract(factors[first], factors[second],
                              [&](int label) { return is_needed_beyond(first, second, label); });
    factors[second] = factors.back();
    factors = factors.first(factors.size() - 1);
  }
  const Factor last = summed(factors[0], [&](int label) { return contains(result, label); });
  return reshape(
      last.in_order(filtered(result, [&](int label) { return contains(last.labels, label); })),
      last.sizes(result));
}

}  // namespace einsum

namespace ops {

struct Einsum {
  static constexpr OpInfo info{"Einsum", 12, "equation", "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) {
    const std::string_view equation = call.text("equation");
    const std::size_t arrow = std::min(equation.find("->"), equation.size());
    std::string_view terms(equation.data(), arrow);
    call.require(std::count(terms.begin(), terms.end(), ',') + 1 == call.input_count(),
                 {"the equation does not have ", call.input_count(), " operands"});
    Vector<einsum::Factor> factors(call.graph.arena);
    int widest = 0;
    for (const Value x : call.inputs()) {
      const std::string_view term(terms.data(), std::min(terms.find(','), terms.size()));
      terms.remove_prefix(std::min(term.size() + 1, terms.size()));
      const int spare = x.rank() - einsum::parse_term(call, term, 0).size();
      const einsum::Labels labels = einsum::parse_term(call, term, spare);
      call.require(labels.size() == x.rank() && !labels.overflowed(),
                   {"the term ", Quoted{term}, " does not fit the shape ", x.shape()});
      widest = std::max(widest, spare);
      factors.push_back(einsum::plain(call, x, labels));
    }
    const bool is_implicit = arrow == equation.size();
    std::string_view output = "...";
    if (!is_implicit) output = {equation.data() + arrow + 2, equation.size() - arrow - 2};
    einsum::Labels result = einsum::parse_term(call, output, widest);
    for (char c = 'A'; c <= 'z'; ++c) {
      const auto count = std::count(equation.begin(), equation.begin() + arrow, c);
      if (is_implicit && count == 1) result.push_back(c);
      call.require(std::count(result.begin(), result.end(), c) <= std::min<int64_t>(count, 1),
                   {"the output has the label ", Quoted{{&c, 1}}, " too often"});
    }
    return einsum::evaluate(factors, result);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

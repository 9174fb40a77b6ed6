// Outputs that hold values of very different ranges, such as coordinates beside confidences. One
// scale for all would wipe out the small ones, so the nodes that mix them stay float.
#pragma once

#include "onnx2lite/ir/named_settings.hpp"
#include "onnx2lite/passes/quantize/grid_choice.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace mixed_outputs {

/// How large the values get in the parts of a tensor.
struct Parts {
  double least = 0;          ///< In the smallest part, which may be all zeros.
  double finest = HUGE_VAL;  ///< In the smallest part that is not.
};

/// A few small numbers are chance, so the lower quartile counts. It reorders `sizes`.
inline Parts parts_among(Span<double> sizes) {
  const auto quartile = [](double* first, double* last) {
    if (first == last) return HUGE_VAL;
    double* const found = first + (last - first - 1) / 4;
    std::nth_element(first, found, last);
    return *found;
  };
  double* const end = std::partition(sizes.begin(), sizes.end(), [](double x) { return x > 0; });
  const double finest = quartile(sizes.begin(), end);
  std::fill(end, sizes.end(), 0.0);
  return {quartile(sizes.begin(), sizes.end()), finest};
}

class Finder {
 public:
  Finder(Graph& graph, GridChoice& grids)
      : graph_(graph),
        grids_(grids),
        parts_(graph.arena.array<std::optional<Parts>>(graph.tensor_count)) {
    const Span<bool> is_wanted = graph.arena.array<bool>(graph.tensor_count);
    for (const Value y : graph.main.outputs) is_wanted[y->id] = true;
    for (int i = graph.main.nodes.size(); i-- > 0;) {
      const Node& node = *graph.main.nodes[i];
      if (!is_wanted[node.output()->id] || !keeps_parts(node)) continue;
      for (const Value x : node.inputs) {
        if (x) is_wanted[x->id] = true;
      }
    }
    for (const Node* node : graph.main.nodes) {
      const Value y = node->output();
      if (!is_wanted[y->id] || !grids.range_of(y).is_known()) continue;
      const Parts parts = parts_from(*node);
      const double size = size_of_all(y);
      parts_[y->id] = {std::min(parts.least, size),
                       size > 0 ? std::min(parts.finest, size) : HUGE_VAL};
    }
  }

  /// Whether one scale leaves its smallest part fewer than about 16 steps.
  bool is_mixed(Value x) const {
    const double harmful_ratio = grids_.type() == Type::Int8 ? 16 : 1024;
    return x && parts_[x->id] && parts_[x->id]->finest * harmful_ratio < size_of_all(x);
  }

  /// Keeps the nodes float that mix the parts of `outputs` or hand them on, and the factors and
  /// offsets of each part, which would be rounded for nothing.
  void keep_float(Span<const Value> outputs) const {
    enum Reader : uint8_t { kNone, kOutput, kFloat };
    const Span<Reader> readers = graph_.arena.array<Reader>(graph_.tensor_count);
    for (const Value y : outputs) readers[y->id] = kOutput;
    for (int i = graph_.main.nodes.size(); i-- > 0;) {
      Node& node = *graph_.main.nodes[i];
      const Reader reader = readers[node.output()->id];
      if (reader == kNone) continue;
      const bool moves = commutes_with_rounding(node);
      const bool mixes = is_mixed(node.output()) ||
                         (moves && any_of(node.inputs, [&](Value x) { return is_mixed(x); }));
      const bool adjusts_part = reader == kFloat && is_arithmetic(node) &&
                                any_of(node.inputs, [](Value x) { return x.is_constant(); });
      const bool is_kept = mixes || adjusts_part;
      if (is_kept && node.primitive->axes != AxisRule::Transpose) {
        node.lacks_integer_form = true;
        node.reason = "an output holds values of very different ranges, which no one scale suits";
      }
      if (!keeps_parts(node) || (!is_kept && !moves)) continue;
      for (const Value x : node.inputs) {
        if (x) readers[x->id] = std::max(readers[x->id], is_kept ? kFloat : reader);
      }
    }
  }

 private:
  static bool keeps_parts(const Node& node) {
    const bool divides_by_data = node.is(Builtin::Div) && !node.inputs[1].is_constant();
    return node.output().type() == Type::Float32 &&
           (commutes_with_rounding(node) || node.is(Builtin::SelectV2) ||
            (is_arithmetic(node) && !divides_by_data));
  }

  double size_of_all(Value x) const {
    const Range range = grids_.range_of(x);
    return range.is_known() ? range.magnitude() : HUGE_VAL;
  }

  Parts parts_of(Value x, bool is_divisor = false) const {
    if (!x.is_constant() || x.size().number() > folding::kFreeElements) {
      if (parts_[x->id]) return *parts_[x->id];
      const double size = x->constant ? HUGE_VAL : size_of_all(x);
      return {size, size > 0 ? size : HUGE_VAL};
    }
    const Array numbers = elements(x);
    const Span<double> sizes = graph_.arena.array<double>(numbers.size());
    for (int i = 0; i < sizes.size(); ++i)
      sizes[i] = std::fabs(is_divisor ? 1 / numbers.real(i) : numbers.real(i));
    return parts_among(sizes);
  }

  /// A factor for each channel may have been folded into a layer.
  Parts parts_of_channels(const Node& node, const Weighted& at) const {
    const Value weights = node.inputs[at.weights];
    const Value bias = node.input(at.bias);
    const double input = size_of_all(node.inputs[at.data]);
    if (!weights.is_constant() || (bias && !bias.is_constant()) || !std::isfinite(input))
      return {HUGE_VAL, HUGE_VAL};
    const Span<double> sizes = graph_.arena.array<double>(weights.dim(at.channel_axis).number());
    for_each_weight(weights, at.channel_axis, [&](int64_t, int64_t channel, double weight) {
      sizes[channel] += weight * weight;
    });
    const Array offsets = bias ? elements(bias) : Array();
    double largest = DBL_MIN;
    for (int i = 0; i < sizes.size(); ++i) {
      const double offset = i < offsets.size() ? std::fabs(offsets.real(i)) : 0;
      sizes[i] = std::sqrt(sizes[i]) * input + offset;
      largest = std::max(largest, sizes[i]);
    }
    for (double& size : sizes) size = size / largest * size_of_all(node.output());
    return parts_among(sizes);
  }

  Parts parts_from(const Node& node) const {
    if (const std::optional<Weighted> at = weighted(node)) return parts_of_channels(node, *at);
    Parts all{HUGE_VAL, HUGE_VAL};
    if (!keeps_parts(node)) return all;
    if (is_arithmetic(node)) {
      const Parts a = parts_of(node.inputs[0]);
      const Parts b = parts_of(node.inputs[1], node.is(Builtin::Div));
      if (node.has(Trait::kScales))
        return {a.least == 0 || b.least == 0 ? 0 : a.least * b.least, a.finest * b.finest};
      // A small addend stands alone only where the other has zeros.
      const double least = a.least + b.least;
      return {least, least > 0 ? least : std::min(a.finest, b.finest)};
    }
    for (int i = 0; i < node.inputs.size(); ++i) {
      const bool is_bound = node.has(Trait::kSelects) && node.inputs[i].is_constant();
      if (!carries_data(node, i) || is_bound) continue;
      const Parts part = parts_of(node.inputs[i]);
      all = {std::min(all.least, part.least), std::min(all.finest, part.finest)};
    }
    if (node.is(Builtin::Pad)) all.least = 0;
    return all;
  }

  Graph& graph_;
  GridChoice& grids_;
  Span<std::optional<Parts>> parts_;  ///< By tensor id, for what an output is put together from.
};

}  // namespace mixed_outputs

/// An output that the options want on integers has one scale, whatever it holds.
inline void keep_mixed_outputs_float(Graph& graph, GridChoice& grids) {
  const mixed_outputs::Finder finder(graph, grids);
  Vector<Value> float_outputs(graph.arena);
  for (int i = 0; i < graph.main.outputs.size(); ++i) {
    const Value y = graph.main.outputs[i];
    const std::string_view name = graph.output_ports[i].name;
    const Type* asked = setting_for(graph.options.output_types, name);
    const bool is_integer_output = asked && is_integer(*asked);
    if (!is_integer_output && !graph.options.integer_only) {
      float_outputs.push_back(y);
    } else if (finder.is_mixed(y)) {
      warn(graph, WarningCode::MixedRanges,
           {"the output ", Quoted{name}, " holds values of very different ranges, and ",
            is_integer_output ? "--output-type" : "--integer-only",
            " gives them one scale, on which the small ones lose most of their precision, whatever "
            "the SQNR says; use --split-outputs, or drop that flag"});
    }
  }
  finder.keep_float(float_outputs);
}

ONNX2LITE_DETAIL_END

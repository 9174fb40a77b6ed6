// Outputs that hold values of very different ranges, such as coordinates beside confidences. One
// scale for all would wipe out the small ones, so the nodes that mix them stay float.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/ir/ports.hpp"
#include "onnx2lite/passes/quantize/plan.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace mixed_outputs {

/// How large the values get in the parts of a tensor.
struct Parts {
  double least = 0;          ///< In the smallest part, which may be all zeros.
  double finest = HUGE_VAL;  ///< In the smallest part that is not.
};

/// The size of the smallest part among sorted `sizes`. A few small numbers are chance, so it is the
/// lower quartile, unless a gap sets `fewest` or more apart from the rest.
inline double smallest_part(Span<const double> sizes, int fewest) {
  constexpr double kGap = 8;
  if (sizes.empty()) return HUGE_VAL;
  const int quartile = (sizes.size() - 1) / 4;
  for (int i = fewest - 1; i < quartile; ++i) {
    if (sizes[i] * kGap < sizes[i + 1]) return sizes[i];
  }
  return sizes[quartile];
}

/// It reorders `sizes`.
inline Parts parts_among(Span<double> sizes, int fewest = 1) {
  std::replace_if(
      sizes.begin(), sizes.end(), [](double x) { return std::isnan(x); }, 0.0);
  std::sort(sizes.begin(), sizes.end());
  const auto zeros = static_cast<int>(std::count(sizes.begin(), sizes.end(), 0.0));
  return {smallest_part(sizes, fewest),
          smallest_part({sizes.begin() + zeros, sizes.size() - zeros}, fewest)};
}

/// Whether it is a function of one tensor, element by element, other than arithmetic and clamps.
inline bool is_function(const Node& node) {
  const ElementRule* rule = node.primitive->element;
  if (!rule || !rule->real || is_arithmetic(node) || commutes_with_rounding(node)) return false;
  const bool has_one_tensor = node.inputs.size() == 1 || node.rhs().is_constant();
  return has_one_tensor && node.data().type() == Type::Float32 && !node.is(Builtin::Cast);
}

/// Whether it is a dense layer in which each channel takes only a few of the inputs, as in a change
/// from the centres of boxes to their corners.
inline bool recombines_columns(const Node& node) {
  if (!node.is(Builtin::FullyConnected) || !node.weights().is_constant()) return false;
  const Value weights = node.weights();
  if (weights.size().number() > folding::kFreeElements) return false;
  const Span<int64_t> terms = node.graph().arena.array<int64_t>(weights.dim(0).number());
  for_each_weight(weights, 0, [&](int64_t, int64_t channel, float weight) {
    terms[channel] += weight != 0 ? 1 : 0;
  });
  const int64_t most_terms = std::min<int64_t>(4, weights.dim(1).number() / 2);
  return all_of(terms, [&](int64_t count) { return count <= most_terms; });
}

/// How far before the outputs a Finder looks.
enum class Reach : uint8_t {
  /// Through what hands the parts on or picks among them. It keeps a layer float, too.
  Near,
  /// Through all that follows the last layers. Their channels count there only if they are float
  /// anyway, since those of any feature map differ, and float weights are costly.
  Far,
};

class Finder {
 public:
  Finder(Graph& graph, QuantizationPlan& plan, Span<const Value> outputs, Reach reach)
      : graph_(graph), plan_(plan), reach_(reach), parts_(graph) {
    TensorMap<bool> is_wanted(graph);
    const auto wants = [&](Value y) { return is_wanted[y]; };
    TensorMap<double> pieces(graph, HUGE_VAL);
    is_wanted.set(outputs, true);
    for (int i = graph.main.nodes.size(); i-- > 0;) {
      const Node& node = *graph.main.nodes[i];
      if (!any_of(node.outputs, wants) || !looks_through(node)) continue;
      is_wanted.set(node.inputs, true);
      note_pieces(node, pieces);
    }
    for (const Node* node : graph.main.nodes) {
      if (!any_of(node->outputs, wants)) continue;
      const Parts parts = parts_from(*node);
      for (const Value y : node->outputs) {
        if (!plan.range_of(y).is_finite() && !is_float_cast(*node)) continue;
        const double size = magnitude_of(y);
        const double finest = std::min({parts.finest, pieces[y], size});
        parts_[y] = {std::min(parts.least, size), size > 0 ? finest : HUGE_VAL};
      }
    }
  }

  /// Whether one scale leaves its smallest part fewer than about 16 steps.
  bool is_mixed(Value x) const {
    const double harmful_ratio = plan_.type() == Type::Int8 ? 16 : 1024;
    const std::optional<Parts> parts = parts_.get(x);
    return parts && x.type() == Type::Float32 && parts->finest * harmful_ratio < magnitude_of(x);
  }

  /// Keeps the nodes float that mix the parts of `outputs` or hand them on, and the factors and
  /// offsets of each part, which would be rounded for nothing.
  void keep_float(Span<const Value> outputs) const {
    enum Reader : uint8_t { kNone, kOutput, kFloat };
    TensorMap<Reader> readers(graph_);
    readers.set(outputs, kOutput);
    for (int i = graph_.main.nodes.size(); i-- > 0;) {
      Node& node = *graph_.main.nodes[i];
      Reader reader = kNone;
      for (const Value y : node.outputs) reader = std::max(reader, readers[y]);
      if (reader == kNone) continue;
      const bool keeps_values = commutes_with_rounding(node) || is_float_cast(node);
      const bool picks_parts = decides(node) || recombines_columns(node);
      const bool passes =
          keeps_values || picks_parts || (reach_ == Reach::Far && looks_through(node));
      const bool mixes = is_mixed(node.output()) ||
                         (passes && any_of(node.inputs, [&](Value x) { return is_mixed(x); }));
      const bool adjusts_part = reader == kFloat && is_arithmetic(node) &&
                                any_of(node.inputs, [](Value x) { return x.is_constant(); });
      const bool is_kept = mixes || adjusts_part;
      if (is_kept)
        keep_float_because(
            node, "an output holds values of very different ranges, which no one scale suits");
      if (!looks_through(node) || (!is_kept && !passes)) continue;
      if (!commutes_with_rounding(node)) reader = kOutput;
      for (const Value x : node.inputs) {
        if (x) readers[x] = std::max(readers[x], is_kept ? kFloat : reader);
      }
    }
  }

 private:
  static bool is_float_cast(const Node& node) {
    return node.is(Builtin::Cast) && is_float(node.data().type()) && is_float(node.output().type());
  }

  static bool decides(const Node& node) {
    return picks_positions(node) || node.output().type() == Type::Bool;
  }

  bool keeps_parts(const Node& node) const {
    const bool divides_by_data = node.is(Builtin::Div) && !node.rhs().is_constant();
    const bool pools = node.has(Trait::kReduces) || node.has(Trait::kAverages);
    const bool picks = commutes_with_rounding(node) || node.is(Builtin::SelectV2);
    const bool maps = is_float_cast(node) || is_function(node) || recombines_columns(node) ||
                      (is_arithmetic(node) && !divides_by_data);
    return is_float(node.output().type()) && (picks || maps || (pools && reach_ == Reach::Far));
  }

  bool looks_through(const Node& node) const {
    if (reach_ == Reach::Near) return keeps_parts(node) || decides(node);
    if (recombines_columns(node)) return true;
    return !weighted(node) && !node.is(Builtin::BatchMatMul) && !is_learned_layer(node);
  }

  /// A slice was measured by itself, and so shows a part of what it is cut from. `pieces` holds the
  /// smallest such part.
  void note_pieces(const Node& node, TensorMap<double>& pieces) const {
    if (!node.has(Trait::kMovesData) && !is_activation(node)) return;
    int sources = 0;
    for_each_data(node, [&](Value) { ++sources; });
    if (sources != 1) return;
    const bool is_cut = !is_rearrangement(node) && !is_activation(node);
    double& piece = pieces[data_of(node)];
    for (const Value y : node.outputs) {
      piece = std::min(piece, pieces.get(y));
      if (is_cut && magnitude_of(y) > 0) piece = std::min(piece, magnitude_of(y));
    }
  }

  double magnitude_of(Value x) const {
    const Range range = plan_.range_of(x);
    return range.is_finite() ? range.magnitude() : HUGE_VAL;
  }

  Parts parts_of(Value x, bool is_divisor = false) const {
    if (!x.is_constant() || x.size().number() > folding::kFreeElements) {
      if (const std::optional<Parts> known = parts_.get(x)) return *known;
      const double size = x->constant ? HUGE_VAL : magnitude_of(x);
      return {size, size > 0 ? size : HUGE_VAL};
    }
    const Array numbers = elements(x);
    const Span<double> sizes = graph_.arena.array<double>(numbers.size());
    for (int i = 0; i < sizes.size(); ++i)
      sizes[i] = std::fabs(is_divisor ? 1 / numbers.real(i) : numbers.real(i));
    return parts_among(sizes);
  }

  /// An input that gives a factor for each channel, such as the sizes of an image, may hold ones.
  Parts parts_of_factor(const Node& product, int operand) const {
    Value x = product.inputs[operand];
    Parts parts = parts_of(x, product.is(Builtin::Div) && operand == 1);
    const bool is_per_channel = x.size() != 1 && x.size() != product.output().size();
    while (x->producer && (is_rearrangement(*x->producer) || x.made_by(Builtin::Cast)))
      x = x->producer->data();
    if (is_per_channel && contains(graph_.main.inputs, x))
      parts = {std::min(parts.least, 1.0), std::min(parts.finest, 1.0)};
    return parts;
  }

  /// How large a function's results get on a part of this size.
  double size_after(const Node& function, double size) const {
    const Range all = plan_.range_of(function.data());
    if (!all.is_finite()) return HUGE_VAL;
    const Range part{std::clamp(-size, all.low, all.high), std::clamp(size, all.low, all.high)};
    const Range results = range_from_operands(
        function, [&](Value x) { return x->constant ? plan_.range_of(x) : part; });
    return results.is_finite() && results.magnitude() > 0 ? results.magnitude() : HUGE_VAL;
  }

  /// A factor for each channel may have been folded into a layer.
  Parts parts_of_channels(const Node& node, const Weighted& at) const {
    const Value weights = node.inputs[at.weights];
    const Value bias = node.input(at.bias);
    const double input = magnitude_of(node.inputs[at.data]);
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
    for (double& size : sizes) size = size / largest * magnitude_of(node.output());
    // Among the many classes of a classifier, one may be dead.
    constexpr int kChannelsPerPart = 256;
    return parts_among(sizes, 1 + sizes.size() / kChannelsPerPart);
  }

  Parts parts_from(const Node& node) const {
    const std::optional<Weighted> at = weighted(node);
    Parts all{HUGE_VAL, HUGE_VAL};
    if (at && (reach_ == Reach::Near || node.lacks_integer_form))
      all = parts_of_channels(node, *at);
    if (!keeps_parts(node)) return all;
    if (at) {
      const Parts columns = parts_of(node.inputs[at->data]);
      const double gain = parts_of(node.inputs[at->weights]).finest;
      return {all.least, std::min(all.finest, columns.finest * gain)};
    }
    if (is_function(node)) {
      const double size = size_after(node, parts_of(node.data()).finest);
      return {size, size};
    }
    if (node.has(Trait::kScales)) {
      const Parts a = parts_of_factor(node, 0);
      const Parts b = parts_of_factor(node, 1);
      return {a.least == 0 || b.least == 0 ? 0 : a.least * b.least, a.finest * b.finest};
    }
    if (is_arithmetic(node)) {
      const Parts a = parts_of(node.lhs());
      const Parts b = parts_of(node.rhs());
      // A small addend stands alone only where the other has zeros.
      const double least = a.least + b.least;
      return {least, least > 0 ? least : std::min(a.finest, b.finest)};
    }
    for_each_data(node, [&](Value x) {
      const bool is_bound = node.has(Trait::kSelects) && x.is_constant();
      if (is_bound) return;
      const Parts part = parts_of(x);
      all = {std::min(all.least, part.least), std::min(all.finest, part.finest)};
    });
    if (node.is(Builtin::Pad)) all.least = 0;
    return all;
  }

  Graph& graph_;
  QuantizationPlan& plan_;
  Reach reach_;
  TensorMap<std::optional<Parts>> parts_;  ///< For what an output is put together from.
};

}  // namespace mixed_outputs

/// An output that the options want on integers has one scale, whatever it holds.
inline void keep_mixed_outputs_float(Graph& graph, QuantizationPlan& plan) {
  const auto is_integer_output = [&](int i) {
    const Type* asked = setting_for(graph.options().output_types, graph.output_ports[i].name);
    return asked && is_integer(*asked);
  };
  const Span<Value> outputs = graph.arena.copy(graph.main.outputs);
  Vector<Value> float_outputs(graph.arena);
  for (int i = 0; i < outputs.size(); ++i) {
    // After a float node, an integer output has a rounding of its own, which hides its parts.
    const Value integers = is_integer_output(i) ? before_dequantize(outputs[i]) : Value();
    if (integers && integers.made_by(Builtin::Quantize)) outputs[i] = integers->producer->data();
    if (!is_integer_output(i) && !graph.options().integer_only) float_outputs.push_back(outputs[i]);
  }
  const mixed_outputs::Finder nearby(graph, plan, outputs, mixed_outputs::Reach::Near);
  nearby.keep_float(float_outputs);
  const mixed_outputs::Finder distant(graph, plan, outputs, mixed_outputs::Reach::Far);
  distant.keep_float(float_outputs);
  for (int i = 0; i < outputs.size(); ++i) {
    const Value y = outputs[i];
    const bool has_one_scale = is_integer_output(i) || graph.options().integer_only;
    if (!has_one_scale || (!nearby.is_mixed(y) && !distant.is_mixed(y))) continue;
    warn(graph, WarningCode::MixedRanges,
         {"the output ", Quoted{graph.output_ports[i].name},
          " holds values of very different ranges, and ",
          is_integer_output(i) ? "--output-type" : "--integer-only",
          " gives them one scale, on which the small ones lose most of their precision, whatever ",
          "the SQNR says; use --split-outputs, or drop that flag"});
  }
}

ONNX2LITE_DETAIL_END

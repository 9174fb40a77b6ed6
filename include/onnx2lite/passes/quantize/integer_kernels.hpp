// Turns float nodes between quantized tensors into integer ones, where the kernels compute them
// rightly. Each becomes the integer node and a DEQUANTIZE, which the next one looks through.
#pragma once

#include "onnx2lite/ir/ports.hpp"
#include "onnx2lite/passes/quantize/integer_layers.hpp"
#include "onnx2lite/passes/quantize/integer_limits.hpp"
#include "onnx2lite/passes/quantize/integer_loops.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether a clamp would change nothing on these integers.
inline bool is_idle_clamp(const Node& node, QParams qparams) {
  const bool has_bound = node.has(Trait::kSelects) && node.has(Trait::kBroadcasts) &&
                         node.rhs().size() == 1 && node.rhs().is_constant();
  if ((!has_bound && !is_activation(node)) || node.data().shape() != node.output().shape())
    return false;
  const double bound = has_bound ? elements(node.rhs()).real(0) : 0;
  const auto keeps = [&](double x) {
    return std::fabs(node.primitive->element->real(x, bound) - x) < qparams.scale() / 2;
  };
  return keeps(qparams.range().low) && keeps(qparams.range().high);
}

inline bool arrives_as_integers(Value x) {
  const Graph& graph = x.graph();
  const auto& types = graph.options().input_types;
  const int input = x->producer || types.empty() ? -1 : index_of(graph.main.inputs, x);
  const Type* asked = input < 0 ? nullptr : converted_type(types, graph.input_ports[input].name);
  return asked && is_integer(*asked);
}

/// Chooses the integer form of one node.
class IntegerKernels : NodeQuantizer {
 public:
  IntegerKernels(const NodeQuantizer& quantizer, IntegerLayers& layers)
      : NodeQuantizer(quantizer), layers_(layers) {}

  /// The node's result as floats, or null, and then the node may say why.
  Value replacement() const {
    const Value x = data_of(node);
    if (x.type() != Type::Float32 || node.is(Builtin::Quantize) || node.outputs.size() != 1)
      return {};
    bool has_integers = plan.may_choose() || (node.is(Builtin::Gather) && is_encoded(x));
    for_each_data(
        node, [&](Value data) { has_integers |= data.made_by(Builtin::Dequantize) != nullptr; });
    if (!has_integers || stays_float(node)) return {};
    const Value y = integer_form();
    count_pattern(graph, static_cast<bool>(y));
    if (!is_quantized(y)) return y;
    if (!y->label) y->label = node.output()->label;
    const Value reals = dequantize(y);
    if (plan.has_int16_nodes) plan.inherit_ranges(reals, node.output());
    return reals;
  }

 private:
  static constexpr const char* kLacksType = "TFLite has no kernel for it on these integers";

  Value integer_form() const {
    const KernelLimits kernel(node);
    if (needs_lookup_table(node)) return looked_up();
    if (!kernel.takes_quantized(Type::Int8))
      return stay_float("TFLite has no integer kernel for it");
    if (!runtime_has(graph, *node.primitive, When::Int8))
      return stay_float("that release has no right integer kernel for it");
    if (node.has(Trait::kGivesPositions)) return position(kernel);
    if (node.output().type() != Type::Float32 || node.kernel().has(Quirk::kIgnoresScales))
      return {};
    if (commutes_with_rounding(node)) return selection(kernel);
    const QParams qparams = result();
    if (!qparams) return {};
    if (!kernel.takes_quantized(qparams.type)) return stay_float(kLacksType);
    if (node.is(Builtin::SequenceLstm)) {
      if (!may_lose("its kernel rounds its weights and its cell")) return {};
      const Value x = operand(node.data());
      return x ? integer_lstm(node, x, qparams) : Value();
    }
    return weighted(node) ? layers_.convert(*this, node, qparams) : computation(qparams);
  }

  /// Integers rank as the reals that they stand for.
  Value position(const KernelLimits& kernel) const {
    Value x = existing_integers(node.data());
    if (!x) return {};
    if (!kernel.takes(x)) {
      if (!graph.options().integer_only || !kernel.takes(Type::Int32))
        return stay_float(kLacksType);
      x = cast(relabel(x, nullptr), Type::Int32);
    }
    return emit_like(node, {x, node.axes()}, *node.output());
  }

  Value looked_up() const {
    const Value x = operand(looked_up_operand(node));
    const QParams qparams = x ? result() : QParams();
    if (!qparams) return {};
    const bool is_int8 = x.type() == Type::Int8 && qparams.type == Type::Int8;
    return is_int8 ? lookup_table(node, x, qparams) : stay_float(kLacksType);
  }

  /// For a node that passes integers through.
  Value selection(const KernelLimits& kernel) const {
    const Value y = node.output();
    const bool pads_for_pool =
        node.is(Builtin::PadV2) && y->uses == 1 && y->reader && y->reader->is(Builtin::MaxPool2D);
    QParams shared;
    // A clamp at both ends makes room for a finer scale.
    bool is_shared = !bounds_of(node.primitive->as_activation).is_finite();
    for_each_data(node, [&](Value x) {
      // The lowest integer serves a pool as well as -inf does.
      if (pads_for_pool && is_all(x, -HUGE_VAL)) return;
      const Value integers = existing_integers(x);
      is_shared &= integers && (!shared || shared == QParams::of(integers));
      if (integers) shared = QParams::of(integers);
    });
    if (!shared && !plan.demanded(y) && graph.options().quantize != Quantize::None) {
      // Floats that are only moved are rounded first if they will be anyway.
      const Value x = node.data();
      const bool will_be_rounded =
          plan.feeds_integers(y) || graph.options().integer_only || arrives_as_integers(x);
      const Value integers = will_be_rounded && !x->constant ? operand(x) : Value();
      if (!integers || node.is(Builtin::PadV2)) return {};
      shared = QParams::of(integers);
      is_shared = true;
    }
    if (plan.has_int16_nodes && shared) is_shared &= kernel.takes_quantized(shared.type);
    const QParams qparams = is_shared ? shared : result();
    if (!qparams) return {};
    if (!kernel.takes_quantized(qparams.type)) return stay_float(kLacksType);
    const Span<Value> inputs = map_data(node, [&](Value x) {
      // An input arrives with its own scale, whose rounding the measured error must include.
      if (plan.may_choose() && arrives_as_integers(x) && plan.demanded(x))
        return quantize_to(quantize_to(x, plan.demanded(x)), qparams);
      const Value integers = existing_integers(x);
      return quantize_to(integers ? integers : x, qparams);
    });
    if (!is_idle_clamp(node, qparams)) return emit_quantized(node, inputs, qparams);
    if (needs_calibration(graph.options().quantize)) mend_labels_of_idle_clamp(inputs[0]);
    return inputs[0];
  }

  /// A measured range does the clamp's work, so its operand now holds its result, and takes that
  /// label. Reals that other nodes read too stand for two of the model's values, and get none.
  void mend_labels_of_idle_clamp(Value integers) const {
    const Value x = node.data();
    if (x->uses == 1) integers->label = nullptr;
    if (x.made_by(Builtin::Dequantize)) x->label = nullptr;
    if (x->uses > 1) node.output()->label = nullptr;
  }

  /// A constant beside `x`, if rounding it moves the result by half a step at most.
  Value constant_operand(Value constant, Value x, QParams wanted) const {
    if (const Value integers = existing_integers(constant);
        integers && integers.type() == wanted.type)
      return integers;
    const Range range = range_of_constant(constant);
    if (!range.is_finite()) return stay_float("a constant is infinite");
    const QParams qparams = QParams::covering(graph.arena, range, wanted.type);
    double gain = node.has(Trait::kAdds) ? 1 : QParams::of(x).range().magnitude();
    if (node.is(Builtin::Prelu)) gain = -QParams::of(x).range().low;
    const bool is_exact = range.low == range.high || (!node.is(Builtin::BatchMatMul) &&
                                                      qparams.scale() * gain <= wanted.scale());
    if (!is_exact && !may_lose("rounding its constant costs more than a step")) return {};
    return quantize_to(constant, qparams);
  }

  /// Whether a result that the kernel gives as `made` may miss the `wanted` one by two steps.
  bool is_too_coarse(QParams made, QParams wanted) const {
    if (made.scale() > 2 * wanted.scale()) return true;
    const bool is_requantized = !(made == wanted) && plan.demanded(node.output());
    const bool rounds_ratio = graph.backend().has(Flaw::Inexact, Builtin::Quantize, When::Int8);
    return is_requantized && wanted.type == Type::Int8 &&
           !requantizes_within_a_step(node.kernel().scale, made, wanted, rounds_ratio);
  }

  /// An int8 softmax in the int16 kernel, or null.
  Value softmax_in_int16(Value x, QParams qparams) const {
    constexpr float kLargestScale = 64;  // The kernel rescales differences of scores in int32.
    const bool has_kernel = node.is(Builtin::Softmax) && qparams.type == Type::Int8 &&
                            surely_at_most(x.dim(-1), kLongestRoughSoftmax) &&
                            scale_of(x) <= kLargestScale;
    if (!has_kernel || !may_lose("its int16 kernel errs by more than a step")) return {};
    const QParams int16{Type::Int16, per_tensor(graph.arena, scale_of(x) / 128, 0)};
    const QParams made = qparams_of_kernel(graph.arena, ResultScale::Unit, int16, int16);
    return quantize_to(emit_quantized(node, {quantize_to(x, int16)}, made), qparams);
  }

  /// An average pool whose result needs a finer scale than its input's. A convolution has one.
  Value pool_as_convolution(QParams qparams) const {
    const int height = node.option(option::kFilterH).integer();
    const int width = node.option(option::kFilterW).integer();
    const Value y = node.output();
    const Value weights =
        encoded(full(graph, Type::Int8, {1, height, width, y.dim(3)}, 1),
                graph.arena.array(1, 1.0F / static_cast<float>(height * width)), {}, {0, 0, 0, 0});
    const Window window{Slide{height, node.option(option::kStrideH).integer()},
                        Slide{width, node.option(option::kStrideW).integer()}};
    const Value bias = full(graph, y.type(), {y.dim(3)}, 0);
    Node& convolution =
        new_convolution(kDepthwiseConv2D, {node.data(), weights, bias}, *y, window, Padding::Valid);
    set_option(convolution, option::kActivation, node.activation());
    return layers_.convert(*this, convolution, qparams);
  }

  Value computation(QParams qparams) const {
    const Span<Value> inputs = graph.arena.copy(node.inputs);
    Value live;
    for (int i = 0; i < inputs.size(); ++i) {
      if (!carries_data(node, i) || inputs[i].is_constant()) continue;
      live = inputs[i] = operand(inputs[i]);
      if (!live) return {};
      if (live.type() != qparams.type)
        return stay_float("its input and result are of different widths");
    }
    for (int i = 0; i < inputs.size(); ++i) {
      if (!carries_data(node, i) || is_quantized(inputs[i])) continue;
      inputs[i] = live ? constant_operand(inputs[i], live, qparams) : Value();
      if (!inputs[i]) return {};
    }
    const QParams made =
        qparams_of_kernel(graph.arena, node.kernel().scale, QParams::of(live), qparams);
    if (is_too_coarse(made, qparams)) {
      const bool is_unpadded_pool =
          node.is(Builtin::AveragePool2D) && node.option(option::kPadding) == Padding::Valid;
      if (is_unpadded_pool && node.output().dim(3).is_known()) return pool_as_convolution(qparams);
      if (!may_lose("its kernel's result is too coarse or too narrow for the model's scale"))
        return {};
    }
    if (saturates_early(node, QParams::of(live)))
      return stay_float("the scale of its input is too large for the integer kernel");
    if (errs_by_steps(node, QParams::of(live), made, qparams) &&
        !may_lose("its integer kernel errs by more than a step"))
      return {};
    if (node.has(Trait::kReduces) && worked_axes(node).size() > 1 &&
        highest_rank(node) > rank_limit(node))
      return stay_float("at its rank it runs axis by axis, and would round and clip in between");
    if (!has_workable_scales(node, inputs, made))
      return stay_float("its scales are too far apart for the integer kernel");
    if (is_too_deep_a_product(node, inputs)) return stay_float(kSumsBeyondInt32);
    if (may_sum_too_many(node, qparams)) return stay_float(kSumsTooMany);
    if (may_have_lanes_over(kLongestRoughSoftmax, node, qparams))
      return stay_float(
          "its int16 kernel is far off on more than 2,048 scores; pin an open size with --dim, or "
          "end the model before it with --outputs");
    if (may_have_lanes_over(kLongestFineSoftmax, node, qparams))
      warn(graph, WarningCode::PrecisionLost,
           {"its int16 kernel may give the best score 1% too little for every 160 others, which "
            "the measured SQNR leaves out"});
    if (may_wrap_its_row(node, qparams))
      return stay_float("XNNPACK's integer kernel wraps on rows that may be so long");
    if (!may_overflow_its_sum(node, qparams)) return emit_quantized(node, inputs, made);
    if (const Value y = graph.options().integer_only ? softmax_in_int16(live, qparams) : Value())
      return y;
    return stay_float(
        "its integer kernel fails if so many scores are alike; --outputs can end the model before "
        "it");
  }

  IntegerLayers& layers_;
};

/// These kernels shift left in int32 before they rescale (reference/requantize.h, elementwise.cc).
/// Just under a ratio of 2^15 every step but 0 saturates, so a smaller scale gives the same.
inline void limit_ratio_of_scales(Node& node) {
  if (!is_any_of(node, {Builtin::Quantize, Builtin::Abs}) || !is_quantized(node.data())) return;
  const Value x = node.data();
  const float largest = scale_of(node.output()) * 32767.75F;
  if (scale_of(x) > largest)
    node.data() = relabel(x, per_tensor(node.graph().arena, largest, zero_point_of(x)));
}

/// The kernels hold an activation's bounds as steps in int32 (kernel_util.cc, activations.cc).
/// Those that do not fit lie far beyond where the result saturates.
inline void drop_distant_bounds(Node& node) {
  if (scale_of(node.output()) > 0x1p-28F) return;
  if (node.is(Builtin::Relu6)) return replace(node, emit(kRelu, node.inputs, *node.output()));
  if (node.activation() == Activation::Relu6)
    set_option(node, option::kActivation, Activation::Relu);
  if (node.activation() == Activation::ReluN1To1)
    set_option(node, option::kActivation, Activation::None);
}

inline constexpr Rule kIntegerKernel{"integer_kernel",
                                     "Runs an operator on integers where it has a kernel for them"};

inline void use_integer_kernels(Graph& graph, QuantizationPlan& plan) {
  plan.trace_demands(graph.main);
  IntegerLayers layers(graph);
  do {
    rewrite(graph, [&](Node& node) {
      if (try_rules(node, chains::kShorten)) return;
      const IntegerKernels kernels({node, plan}, layers);
      try_rule(node, kIntegerKernel, [&](const Match&) { return kernels.replacement(); });
    });
  } while (plan.may_choose() && carry_integers_through_loops(graph, plan));
  rewrite(graph, [](Node& node) {
    if (!is_quantized(node.output()) || size_of(node.output().type()) > 2) return;
    limit_ratio_of_scales(node);
    drop_distant_bounds(node);
  });
}

ONNX2LITE_DETAIL_END

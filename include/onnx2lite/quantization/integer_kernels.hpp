// Turns float nodes between quantized tensors into integer ones, where the kernels compute them
// rightly. Each becomes the integer node and a DEQUANTIZE, which the next one looks through.
#pragma once

#include "onnx2lite/quantization/targets.hpp"

ONNX2LITE_DETAIL_BEGIN

class IntegerKernels {
 public:
  IntegerKernels(Graph& graph, Targets& targets)
      : graph_(graph), targets_(targets), is_forced_(targets.may_choose()) {}

  /// The node's result as floats, or null, and then the node's note may say why.
  Value replacement(Node& node) {
    const Value x = data_of(node);
    if (x.type() != Type::Float32 || node.is(Builtin::Quantize) || node.outputs.size() != 1)
      return {};
    bool has_integers = is_forced_;
    for (int i = 0; i < node.inputs.size(); ++i)
      has_integers |= carries_data(node, i) && node.inputs[i].made_by(Builtin::Dequantize);
    has_integers |= node.is(Builtin::Gather) && is_encoded(x);
    if (!has_integers || (!node.note.empty() && !node.is(Builtin::Transpose))) return {};
    node_ = &node;
    const Value result = integer_form(node);
    count_pattern(graph_, static_cast<bool>(result));
    if (result && is_quantized(result) && !result->label) result->label = node.output()->label;
    return result && is_quantized(result) ? dequantize(result) : result;
  }

 private:
  Value stay(const char* reason) {
    if (!node_->is(Builtin::Transpose)) node_->note = reason;  // Its note says why it is there.
    return {};
  }

  /// Goes ahead at a loss only where the options ask for integers.
  bool may_lose(const char* what) {
    if (!is_forced_) return static_cast<bool>(stay(what));
    if (graph_.options.quantize == Quantize::None)
      warn(graph_, WarningCode::PrecisionLost, {"runs on integers although ", what});
    return true;
  }

  /// The integers that `x` already is, with 8-bit ones as int8.
  Value on_grid(Value x) const {
    if (x->constant) return stored_integers(x, -1);
    const Node* widening = x.made_by(Builtin::Dequantize);
    if (!widening || !is_quantized(widening->inputs[0])) return {};
    return converting::onto(widening->inputs[0],
                            Grid::of(widening->inputs[0]).as(graph_.arena, Type::Int8));
  }

  Value operand(Value x) {
    if (const Value integers = on_grid(x)) return integers;
    const Grid grid = is_forced_ ? targets_.chosen(x) : Grid();
    return grid && may_lose("an input is not quantized")
               ? converting::onto(x, grid)
               : stay(is_forced_ ? "the range of an input is unknown"
                                 : "an input is not quantized");
  }

  Grid result_grid(const Node& node) {
    if (const Grid grid = targets_.demanded(node.output())) return grid;
    const Grid grid = targets_.chosen(node.output());
    if (!grid)
      stay(is_forced_ ? "the range of its result is unknown" : "its result is not quantized");
    return grid && may_lose("its result is not quantized") ? grid : Grid();
  }

  Value integer_form(const Node& node) {
    const KernelLimits kernel(node);
    if (!kernel.takes(Type::Int8, true)) return stay("TFLite has no integer kernel for it");
    if (is_any_of(node, {Builtin::ArgMax, Builtin::ArgMin})) {
      const Value x = on_grid(node.inputs[0]);
      return x && kernel.takes(x) ? emit_like(node, {x, node.inputs[1]}, *node.output()) : Value();
    }
    if (node.output().type() != Type::Float32 ||
        is_any_of(node, {Builtin::Cast, Builtin::DynamicUpdateSlice, Builtin::If, Builtin::While,
                         Builtin::Custom, Builtin::Bitcast}))
      return {};
    if (commutes_with_rounding(node)) return selection(node, kernel);
    const Grid grid = result_grid(node);
    if (!grid) return {};
    if (!kernel.takes(grid.type, true))
      return stay("TFLite has no kernel for it on these integers");
    return weighted(node) ? product(node, grid) : computation(node, kernel, grid);
  }

  // Nodes that pass integers through.

  /// Whether a clamp would change nothing on this grid.
  static bool is_idle_clamp(const Node& node, Grid grid) {
    const bool has_bound = is_any_of(node, {Builtin::Maximum, Builtin::Minimum}) &&
                           node.inputs[1].size() == 1 && node.inputs[1].is_constant();
    if ((!has_bound && !is_any_of(node, {Builtin::Relu, Builtin::Relu6, Builtin::ReluN1To1})) ||
        node.inputs[0].shape() != node.output().shape())
      return false;
    const auto keeps = [&](double x) {
      return std::fabs(node.primitive->element->real(
                           x, has_bound ? elements(node.inputs[1]).real(0) : 0) -
                       x) < grid.scale() / 2;
    };
    return keeps(grid.range().low) && keeps(grid.range().high);
  }

  Value selection(const Node& node, const KernelLimits& kernel) {
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    const Value reader = node.output()->uses == 1 && node.output()->reader
                             ? node.output()->reader->output()
                             : Value();
    Grid shared;
    bool is_shared = !is_any_of(node, {Builtin::Relu6, Builtin::ReluN1To1});
    for (int i = 0; i < inputs.size(); ++i) {
      if (!carries_data(node, i) ||
          (node.is(Builtin::PadV2) && i == 2 && is_all(inputs[i], -HUGE_VAL) &&
           reader.made_by(Builtin::MaxPool2D)))
        continue;
      const Value integers = on_grid(inputs[i]);
      is_shared &= integers && (!shared || shared == Grid::of(integers));
      if (integers) shared = Grid::of(integers);
    }
    if (!shared && !targets_.demanded(node.output()) && graph_.options.quantize != Quantize::None) {
      // Floats that are only moved are rounded first if they will be anyway.
      const Value integers = targets_.feeds_integers(node.output()) && !inputs[0]->constant
                                 ? operand(inputs[0])
                                 : Value();
      if (!integers || node.is(Builtin::PadV2)) return {};
      shared = Grid::of(integers), is_shared = true;
    }
    const Grid grid = is_shared ? shared : result_grid(node);
    if (!grid) return {};
    if (!kernel.takes(grid.type, true))
      return stay("TFLite has no kernel for it on these integers");
    for (int i = 0; i < inputs.size(); ++i) {
      if (carries_data(node, i))
        inputs[i] = converting::onto(on_grid(inputs[i]) ? on_grid(inputs[i]) : inputs[i], grid);
    }

    return is_idle_clamp(node, grid) ? inputs[0] : converting::emit_on(node, inputs, grid);
  }

  // Nodes that compute.

  /// A constant beside `x`, if rounding it moves the result by half a step at most.
  Value constant_operand(const Node& node, Value constant, Value x, Grid result) {
    if (const Value integers = on_grid(constant); integers && integers.type() == result.type)
      return integers;
    const Range range = range_of_constant(constant);
    if (!range.is_known()) return stay("a constant is infinite");
    const Grid grid = Grid::covering(graph_.arena, range, result.type);
    const double gain = is_any_of(node, {Builtin::Add, Builtin::Sub}) ? 1
                        : node.is(Builtin::Prelu)                     ? -Grid::of(x).range().low
                                                  : Grid::of(x).range().magnitude();
    const bool is_exact = range.low == range.high ||
                          (!node.is(Builtin::BatchMatMul) && grid.scale() * gain <= result.scale());
    return is_exact || may_lose("rounding its constant costs more than a step")
               ? converting::onto(constant, grid)
               : Value();
  }

  Grid fixed_grid(kernels::Scaling scaling, Type type) const {
    if (type == Type::Int16) return {type, per_tensor(graph_.arena, 0x1p-15F, 0)};
    if (scaling == kernels::Logs) return {type, per_tensor(graph_.arena, 0x1p-4F, 127)};
    return {type, scaling == kernels::Unit ? per_tensor(graph_.arena, 0x1p-8F, -128)
                                           : per_tensor(graph_.arena, 0x1p-7F, 0)};
  }

  /// Beyond these ratios of scales a kernel aborts or XNNPACK fails (add.cc, activations.cc, and
  /// the checks of each xnn_create_*_qs8).
  static bool has_workable_scales(const Node& node, Span<const Value> inputs, Grid grid) {
    const double ratio = scale_of(inputs[0]) / grid.scale();
    const double other = inputs.size() > 1 && is_quantized(inputs[1]) ? scale_of(inputs[1]) : 0;
    if (is_any_of(node, {Builtin::Add, Builtin::Sub}))
      return std::max(ratio, other / grid.scale()) < 0x1p13;
    if (is_any_of(node, {Builtin::Mul, Builtin::BatchMatMul})) return ratio * other < 256;
    if (node.is(Builtin::Softmax)) return scale_of(inputs[0]) > 0x1p-24F;
    if (node.is(Builtin::LeakyRelu))
      return ratio < 128 && std::fabs(ratio * node.option("alpha").real()) < 127;
    return !is_any_of(node, {Builtin::HardSwish, Builtin::Mean, Builtin::Sum}) ||
           (ratio < 128 && (ratio >= 0x1p-8 || node.is(Builtin::HardSwish)));
  }

  /// The integer kernel steps through the image in 1024ths of a pixel
  /// (reference/resize_bilinear.h).
  static bool resizes_exactly(const Node& node, Grid grid) {
    const int less = node.option("align_corners").integer();
    return grid.type == Type::Int8 && all_of(Axes{1, 2}, [&](int axis) {
             return exact_quotient((node.inputs[0].dim(axis) - less) * 512,
                                   maximum(node.output().dim(axis) - less, 1))
                 .has_value();
           });
  }

  /// An average pool whose result needs a finer grid than its input's. A convolution has one.
  Value pool_as_convolution(const Node& node, Grid grid) {
    const int height = node.option("filter_h").integer();
    const int width = node.option("filter_w").integer();
    const Value y = node.output();
    const Value weights =
        encoded(full(graph_, Type::Int8, {1, height, width, y.dim(3)}, 1),
                graph_.arena.array(1, 1.0F / static_cast<float>(height * width)), {}, {0, 0, 0, 0});
    return product(new_node(graph_, kDepthwiseConv2D,
                            {node.inputs[0], weights, full(graph_, y.type(), {y.dim(3)}, 0)}, {*y},
                            {Padding::Valid, node.option("stride_w"), node.option("stride_h"), 1,
                             node.activation(), 1, 1}),
                   grid);
  }

  Value computation(const Node& node, const KernelLimits& kernel, Grid grid) {
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    Value live;
    for (int i = 0; i < inputs.size(); ++i) {
      if (!carries_data(node, i) || inputs[i].is_constant()) continue;
      if (!(live = inputs[i] = operand(inputs[i]))) return {};
      if (live.type() != grid.type) return stay("its input and result are of different widths");
    }
    for (int i = 0; i < inputs.size(); ++i) {
      if (carries_data(node, i) && !is_quantized(inputs[i]) &&
          !(live && (inputs[i] = constant_operand(node, inputs[i], live, grid))))
        return {};
    }
    const kernels::Scaling scaling = kernel.entry.scaling;
    const Grid made = scaling == kernels::Free   ? grid
                      : scaling == kernels::Same ? Grid::of(live)
                                                 : fixed_grid(scaling, grid.type);
    const bool is_coarse = made.scale() > 2 * grid.scale();
    if (is_coarse && node.is(Builtin::AveragePool2D) && node.option("padding") == Padding::Valid &&
        node.output().dim(3).is_known())
      return pool_as_convolution(node, grid);
    if (is_coarse && !may_lose("its kernel rounds to more than twice the model's scale")) return {};
    const bool is_rough =
        is_any_of(node, {Builtin::Rsqrt, Builtin::Log, Builtin::L2Normalization}) ||
        (grid.type == Type::Int16 && scaling > kernels::Same) ||
        (node.is(Builtin::ResizeBilinear) && !resizes_exactly(node, grid));
    if (is_rough && !may_lose("its integer kernel errs by more than a step")) return {};
    if (is_any_of(node, {Builtin::Mean, Builtin::Sum}) && worked_axes(node).size() > 1 &&
        highest_rank(node) > rank_limit(node))
      return stay("at its rank it runs axis by axis, and would round and clip in between");
    if (!has_workable_scales(node, inputs, made))
      return stay("its scales are too far apart for the integer kernel");
    return converting::emit_on(node, inputs, made);
  }

  // Nodes with weights.

  static int64_t product_of_others(Value x, int axis) {
    return detail::product(x.shape().without(axis)).number();
  }

  /// Null if an element does not fit.
  Value integer_bias(Value bias, Value x, Value weights) const {
    const Array reals = elements(bias);
    const Type type = x.type() == Type::Int16 ? Type::Int64 : Type::Int32;
    const auto scale_at = [&](int64_t i) { return scale_of(x) * channel_scale(weights, i); };
    const double limit = type == Type::Int32 ? 0x1p30 : 0x1p46;
    for (int64_t i = 0; i < reals.size(); ++i) {
      if (!(std::fabs(reals.real(i) / scale_at(i)) <= limit)) return {};
    }
    const Value integers = tabulate(graph_, type, bias.shape(), [&](int64_t i) {
      return truncate(std::nearbyint(reals.real(i) / scale_at(i)));
    });
    return weights->quantization->is_per_axis()
               ? with_scales(integers, 0, scale_at)
               : relabel(integers, per_tensor(graph_.arena, scale_at(0), 0));
  }

  Value product(const Node& node, Grid grid) {
    const Weighted at = *weighted(node);
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    const Value reals = inputs[at.weights];
    const Value bias = inputs[at.bias];
    if (!reals.is_constant() || (bias && !bias.is_constant()))
      return stay("its weights are computed at run time");
    Value& x = inputs[at.data];
    Value& weights = inputs[at.weights];
    if (!(x = operand(x))) return {};
    if (x.type() != grid.type) return stay("its input and result are of different widths");
    weights = stored_integers(reals, at.channel_axis);
    // Only the uint8 kernels take a zero point for the weights, and only one. Behind one of those
    // another saves shifting back and forth.
    const bool has_uint8_kernel = weights && !weights->quantization->is_per_axis() &&
                                  grid.type == Type::Int8 &&
                                  KernelLimits(node).takes(Type::Uint8, true);
    const Node* before = converting::unshifted(x).type() == Type::Uint8
                             ? converting::unshifted(x)->producer
                             : nullptr;
    if (weights && (!is_symmetric(weights) || (has_uint8_kernel && before && weighted(*before)))) {
      weights = has_uint8_kernel ? stored_integers(reals, -1, Type::Uint8) : Value();
    }
    if (!weights || (bias && !integer_bias(bias, x, weights))) {
      const Span<float> least = graph_.arena.array<float>(bias ? bias.size().number() : 0);
      if (bias)
        for_each_weight(bias, 0, [&](int64_t i, int64_t, float number) {
          least[i] =
              std::fabs(number) / scale_of(x) / (grid.type == Type::Int8 ? 0x1p29F : 0x1p45F);
        });
      // Beside so large a bias the weights hardly count, so coarser ones mostly change nothing.
      const double terms = static_cast<double>(product_of_others(reals, at.channel_axis));
      const bool is_harmless =
          weights && grid.type == Type::Int8 && weights.type() == Type::Int8 &&
          all_of(least, [&](float scale) {
            return terms * 255 * scale_of(x) * scale <= grid.scale() ||
                   scale <= *std::min_element(weights->quantization->scales.begin(),
                                              weights->quantization->scales.end());
          });
      if (!is_harmless && !may_lose(weights ? "its bias is too large for its scales"
                                            : "its weights are not symmetric 8-bit integers"))
        return {};
      weights = rounded_weights(reals, at.channel_axis, least);
    }
    if (any_of(weights->quantization->scales,
               [&](float scale) { return !(scale * scale_of(x) / grid.scale() < 256); }))
      return stay("its scales are too far apart for the integer kernel");
    if (weights.type() == Type::Uint8)
      x = converting::onto(x, Grid::of(x).as(graph_.arena, Type::Uint8)),
      grid = grid.as(graph_.arena, Type::Uint8);
    if (bias && !(inputs[at.bias] = integer_bias(bias, x, weights)))
      return stay("its bias is not finite");
    return converting::emit_on(node, inputs, grid);
  }

  Graph& graph_;
  Targets& targets_;
  bool is_forced_;
  Node* node_ = nullptr;
};

inline void use_integer_kernels(Graph& graph, Targets& targets) {
  targets.trace_demands(graph.main);
  IntegerKernels kernels(graph, targets);
  rewrite(graph, [&](Node& node) {
    Value result = converting::shorten(node);
    if (!result) result = kernels.replacement(node);
    if (result) replace(node, result);
  });
}

ONNX2LITE_DETAIL_END

// Turns float nodes between quantized tensors into integer ones, where the kernels compute them
// rightly. Each becomes the integer node and a DEQUANTIZE, which the next one looks through.
#pragma once

#include "onnx2lite/ir/named_settings.hpp"
#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/passes/quantize/grid_choice.hpp"
#include "onnx2lite/passes/quantize/integer_loops.hpp"
#include "onnx2lite/passes/quantize/integer_lstm.hpp"
#include "onnx2lite/passes/quantize/kernel_grids.hpp"
#include "onnx2lite/passes/quantize/lookup_table.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/pooling.hpp"

ONNX2LITE_DETAIL_BEGIN

class IntegerKernels {
 public:
  IntegerKernels(Graph& graph, GridChoice& grids)
      : graph_(graph),
        grids_(grids),
        is_forced_(grids.may_choose()),
        stored_(graph.arena),
        rounded_(graph.arena) {}

  /// The node's result as floats, or null, and then the node may say why.
  Value replacement(Node& node) {
    const Value x = data_of(node);
    if (x.type() != Type::Float32 || node.is(Builtin::Quantize) || node.outputs.size() != 1)
      return {};
    bool has_integers = is_forced_;
    for (int i = 0; i < node.inputs.size(); ++i)
      has_integers |= carries_data(node, i) && node.inputs[i].made_by(Builtin::Dequantize);
    has_integers |= node.is(Builtin::Gather) && is_encoded(x);
    if (!has_integers || stays_float(node)) return {};
    node_ = &node;
    const Value result = integer_form(node);
    count_pattern(graph_, static_cast<bool>(result));
    if (result && is_quantized(result) && !result->label) result->label = node.output()->label;
    if (!is_quantized(result)) return result;
    const Value reals = dequantize(result);
    if (grids_.mixes_widths) grids_.inherit_ranges(reals, node.output());
    return reals;
  }

 private:
  Value stay(const char* reason) {
    if (node_->is(Builtin::Transpose)) return {};  // Its reason says why it is there.
    node_->lacks_integer_form = true;
    node_->reason = reason;
    return {};
  }

  /// Goes ahead at a loss only where the options ask for integers.
  bool may_lose(const char* what) {
    if (!is_forced_) return static_cast<bool>(stay(what));
    if (graph_.options().quantize == Quantize::None)
      warn(graph_, WarningCode::PrecisionLost, {"runs on integers although ", what});
    return true;
  }

  /// The integers that `x` already is, with 8-bit ones as int8.
  Value on_grid(Value x) const {
    if (x->constant) return stored_integers(x, -1);
    const Node* widening = x.made_by(Builtin::Dequantize);
    if (!widening || !is_quantized(widening->inputs[0])) return {};
    return chains::onto(widening->inputs[0],
                        Grid::of(widening->inputs[0]).as(graph_.arena, Type::Int8));
  }

  /// `x` as integers of the width that the node computes in.
  Value operand(Value x) {
    const Type type = grids_.type_for(*node_);
    const Value integers = as_integers(x, type);
    const Grid other =
        integers && !grids_.suits(integers.type(), type) ? grids_.covering(x, type) : Grid();
    return other ? chains::onto(integers, other) : integers;
  }

  Value as_integers(Value x, Type type) {
    if (const Value integers = on_grid(x)) return integers;
    const Grid grid = is_forced_ ? grids_.chosen(x, type) : Grid();
    return grid && may_lose("an input is not quantized")
               ? rounded_at_home(x, grid)
               : stay(is_forced_ ? "the range of an input is unknown"
                                 : "an input is not quantized");
  }

  /// What a loop reads from outside is rounded once, before it.
  Value rounded_at_home(Value x, Grid grid) const {
    Block* home = x->producer ? x->producer->block : graph_.builder.block;
    if (!x->producer && graph_.builder.block != &graph_.main && contains(graph_.main.inputs, x))
      home = &graph_.main;
    Value integers;
    emit_into(graph_, *home, [&] { integers = chains::onto(x, grid); });
    return integers;
  }

  Grid result_grid(const Node& node) {
    const Grid grid = grids_.chosen(node.output(), grids_.type_for(node));
    if (grid && grids_.demanded(node.output())) return grid;
    if (!grid)
      stay(is_forced_ ? "the range of its result is unknown" : "its result is not quantized");
    return grid && may_lose("its result is not quantized") ? grid : Grid();
  }

  Value integer_form(const Node& node) {
    const KernelLimits kernel(node);
    if (needs_lookup_table(node)) return looked_up(node);
    if (!kernel.takes_quantized(Type::Int8)) return stay("TFLite has no integer kernel for it");
    if (!runtime_has(graph_, *node.primitive, When::Int8))
      return stay("that release has no right integer kernel for it");
    if (node.has(Trait::kGivesPositions)) {
      const Value x = on_grid(node.inputs[0]);
      return x && kernel.takes(x) ? emit_like(node, {x, node.inputs[1]}, *node.output()) : Value();
    }
    if (node.output().type() != Type::Float32 || node.kernel().has(Quirk::kIgnoresScales))
      return {};
    if (commutes_with_rounding(node)) return selection(node, kernel);
    const Grid grid = result_grid(node);
    if (!grid) return {};
    if (!kernel.takes_quantized(grid.type))
      return stay("TFLite has no kernel for it on these integers");
    if (node.is(Builtin::SequenceLstm)) {
      const Value x = may_lose("its kernel rounds its weights and its cell")
                          ? operand(node.inputs[0])
                          : Value();
      return x ? integer_lstm(node, x, grid) : Value();
    }
    return weighted(node) ? product(node, grid) : computation(node, grid);
  }

  Value looked_up(const Node& node) {
    const Value x = operand(node.inputs[node.inputs[0]->constant ? 1 : 0]);
    const Grid grid = x ? result_grid(node) : Grid();
    if (!grid) return {};
    return x.type() == Type::Int8 && grid.type == Type::Int8
               ? lookup_table(node, x, grid)
               : stay("TFLite has no kernel for it on these integers");
  }

  // Nodes that pass integers through.

  /// Whether a clamp would change nothing on this grid.
  static bool is_idle_clamp(const Node& node, Grid grid) {
    const bool has_bound = node.has(Trait::kSelects) && node.has(Trait::kBroadcasts) &&
                           node.inputs[1].size() == 1 && node.inputs[1].is_constant();
    if ((!has_bound && !is_activation(node)) || node.inputs[0].shape() != node.output().shape())
      return false;
    const auto keeps = [&](double x) {
      return std::fabs(node.primitive->element->real(
                           x, has_bound ? elements(node.inputs[1]).real(0) : 0) -
                       x) < grid.scale() / 2;
    };
    return keeps(grid.range().low) && keeps(grid.range().high);
  }

  bool arrives_as_integers(Value x) const {
    const int input =
        x->producer || graph_.options().input_types.empty() ? -1 : index_of(graph_.main.inputs, x);
    const Type* asked =
        input < 0 ? nullptr
                  : setting_for(graph_.options().input_types, graph_.input_ports[input].name);
    return asked && is_integer(*asked);
  }

  Value selection(const Node& node, const KernelLimits& kernel) {
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    const Value reader = node.output()->uses == 1 && node.output()->reader
                             ? node.output()->reader->output()
                             : Value();
    Grid shared;
    // A clamp at both ends makes room for a finer grid.
    bool is_shared = !bounds_of(node.primitive->as_activation).is_known();
    for (int i = 0; i < inputs.size(); ++i) {
      const bool pads_for_pool = node.is(Builtin::PadV2) && reader.made_by(Builtin::MaxPool2D);
      // The lowest integer of any grid serves a pool as well as -inf does.
      if (!carries_data(node, i) || (pads_for_pool && is_all(inputs[i], -HUGE_VAL))) continue;
      const Value integers = on_grid(inputs[i]);
      is_shared &= integers && (!shared || shared == Grid::of(integers));
      if (integers) shared = Grid::of(integers);
    }
    if (!shared && !grids_.demanded(node.output()) && graph_.options().quantize != Quantize::None) {
      // Floats that are only moved are rounded first if they will be anyway.
      const Value integers = (grids_.feeds_integers(node.output()) ||
                              graph_.options().integer_only || arrives_as_integers(inputs[0])) &&
                                     !inputs[0]->constant
                                 ? operand(inputs[0])
                                 : Value();
      if (!integers || node.is(Builtin::PadV2)) return {};
      shared = Grid::of(integers);
      is_shared = true;
    }
    if (grids_.mixes_widths && shared) is_shared &= kernel.takes_quantized(shared.type);
    const Grid grid = is_shared ? shared : result_grid(node);
    if (!grid) return {};
    if (!kernel.takes_quantized(grid.type))
      return stay("TFLite has no kernel for it on these integers");
    for (int i = 0; i < inputs.size(); ++i) {
      if (carries_data(node, i))
        inputs[i] = chains::onto(on_grid(inputs[i]) ? on_grid(inputs[i]) : inputs[i], grid);
    }

    return is_idle_clamp(node, grid) ? inputs[0] : chains::emit_on(node, inputs, grid);
  }

  // Nodes that compute.

  /// A constant beside `x`, if rounding it moves the result by half a step at most.
  Value constant_operand(const Node& node, Value constant, Value x, Grid result) {
    if (const Value integers = on_grid(constant); integers && integers.type() == result.type)
      return integers;
    const Range range = range_of_constant(constant);
    if (!range.is_known()) return stay("a constant is infinite");
    const Grid grid = Grid::covering(graph_.arena, range, result.type);
    double gain = node.has(Trait::kAdds) ? 1 : Grid::of(x).range().magnitude();
    if (node.is(Builtin::Prelu)) gain = -Grid::of(x).range().low;
    const bool is_exact = range.low == range.high ||
                          (!node.is(Builtin::BatchMatMul) && grid.scale() * gain <= result.scale());
    return is_exact || may_lose("rounding its constant costs more than a step")
               ? chains::onto(constant, grid)
               : Value();
  }

  /// Whether a result that the kernel gives on `made` may miss the one on `wanted` by two steps.
  bool is_too_coarse(const Node& node, Grid made, Grid wanted) {
    if (made.scale() > 2 * wanted.scale()) return true;
    const bool is_requantized = !(made == wanted) && grids_.demanded(node.output());
    return is_requantized && wanted.type == Type::Int8 &&
           !requantizes_within_a_step(
               node.kernel().scale, made, wanted,
               graph_.backend().has(Flaw::Inexact, Builtin::Quantize, When::Int8));
  }

  /// Beyond these ratios of scales a kernel aborts or XNNPACK fails (add.cc, activations.cc, and
  /// the checks of each xnn_create_*_qs8).
  static bool has_workable_scales(const Node& node, Span<const Value> inputs, Grid grid) {
    const double ratio = scale_of(inputs[0]) / grid.scale();
    const double other = inputs.size() > 1 && is_quantized(inputs[1]) ? scale_of(inputs[1]) : 0;
    switch (node.is(Builtin::LogSoftmax) ? ScaleBound::Exponent : node.kernel().scale_bound) {
      case ScaleBound::Sum:
        return std::max(ratio, other / grid.scale()) < 0x1p13;
      case ScaleBound::Product:
        // The product of two int16 is scaled up in int32 (reference/integer_ops/mul.h).
        return ratio * other < (grid.type == Type::Int16 ? 1 : 256);
      case ScaleBound::Exponent:
        return scale_of(inputs[0]) > 0x1p-24F;
      case ScaleBound::Slope:
        return ratio < 128 && std::fabs(ratio * node.option(option::kAlpha).real()) < 127;
      case ScaleBound::Growth:
        return ratio < 128;
      case ScaleBound::Ratio:
        return ratio < 128 && ratio >= 0x1p-8;
      case ScaleBound::None:
        break;
    }
    return true;
  }

  /// The integer kernel steps through the image in 1024ths of a pixel
  /// (reference/resize_bilinear.h).
  static bool resizes_exactly(const Node& node, Grid grid) {
    const int less = node.option(option::kAlignCorners).integer();
    return grid.type == Type::Int8 && all_of(Axes{1, 2}, [&](int axis) {
             return exact_quotient((node.inputs[0].dim(axis) - less) * 512,
                                   maximum(node.output().dim(axis) - less, 1))
                 .has_value();
           });
  }

  /// Micro sums the exponentials in 12 bits, and its SOFTMAX aborts from a sum of 512 on
  /// (reference/softmax.h, integer_ops/log_softmax.h). The int16
  /// kernel sums 15 bits each in 31.
  bool may_overflow_its_sum(const Node& node, Grid grid) const {
    if (node.is(Builtin::Softmax) && grid.type == Type::Int16)
      return surely_less(65535, node.output().dim(-1));
    if (!graph_.backend().has(Flaw::Overflows, node.builtin(), When::Int8) ||
        grid.type != Type::Int8)
      return false;
    if (node.is(Builtin::LogSoftmax)) return surely_less(4095, node.output().dim(-1));
    return node.is(Builtin::Softmax) && surely_less(511, node.output().dim(-1));
  }

  /// An int8 softmax in the int16 kernel, or null. That gives the least of scores 1/32768 of the
  /// best one's weight, which adds up over a long lane (reference/softmax.h).
  Value softmax_in_int16(const Node& node, Value x, Grid grid) {
    constexpr int64_t kLongestLane = 2048;
    constexpr float kLargestScale = 64;  // The kernel rescales differences of scores in int32.
    const bool has_kernel = node.is(Builtin::Softmax) && grid.type == Type::Int8 &&
                            surely_at_most(x.dim(-1), kLongestLane) && scale_of(x) <= kLargestScale;
    if (!has_kernel || !may_lose("its int16 kernel errs by more than a step")) return {};
    const Grid wide{Type::Int16, per_tensor(graph_.arena, scale_of(x) / 128, 0)};
    const Grid made = grid_of_kernel(graph_.arena, ResultScale::Unit, wide, wide);
    return chains::onto(chains::emit_on(node, {chains::onto(x, wide)}, made), grid);
  }

  /// On x86, XNNPACK sums neighbouring elements in lanes of 16 bits (qs8-rsum/). With AVX2 they
  /// wrap beyond 8,192 elements, and SSSE3 has half the lanes.
  bool may_wrap_its_row(const Node& node, Grid grid) const {
    constexpr int64_t kLongestRow = 4096;
    if (!is_any_of(node, {Builtin::Mean, Builtin::Sum}) || grid.type != Type::Int8 ||
        !graph_.backend().has(Flaw::Overflows, Builtin::Sum, When::Int8))
      return false;
    const Value x = node.inputs[0];
    const Axes summed = worked_axes(node);
    Dim row = 1;
    for (int axis = x.rank(); axis-- > 0;) {
      if (contains(summed, axis))
        row = row * x.dim(axis);
      else if (surely_less(1, x.dim(axis)))
        break;
    }
    return !surely_at_most(row, kLongestRow);
  }

  /// An average pool whose result needs a finer grid than its input's. A convolution has one.
  Value pool_as_convolution(const Node& node, Grid grid) {
    const int height = node.option(option::kFilterH).integer();
    const int width = node.option(option::kFilterW).integer();
    const Value y = node.output();
    const Value weights =
        encoded(full(graph_, Type::Int8, {1, height, width, y.dim(3)}, 1),
                graph_.arena.array(1, 1.0F / static_cast<float>(height * width)), {}, {0, 0, 0, 0});
    const Window window{Slide{height, node.option(option::kStrideH).integer()},
                        Slide{width, node.option(option::kStrideW).integer()}};
    const Value bias = full(graph_, y.type(), {y.dim(3)}, 0);
    Node& convolution = new_convolution(kDepthwiseConv2D, {node.inputs[0], weights, bias}, *y,
                                        window, Padding::Valid);
    set_option(convolution, option::kActivation, node.activation());
    return product(convolution, grid);
  }

  Value computation(const Node& node, Grid grid) {
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    Value live;
    for (int i = 0; i < inputs.size(); ++i) {
      if (!carries_data(node, i) || inputs[i].is_constant()) continue;
      live = inputs[i] = operand(inputs[i]);
      if (!live) return {};
      if (live.type() != grid.type) return stay("its input and result are of different widths");
    }
    for (int i = 0; i < inputs.size(); ++i) {
      if (!carries_data(node, i) || is_quantized(inputs[i])) continue;
      inputs[i] = live ? constant_operand(node, inputs[i], live, grid) : Value();
      if (!inputs[i]) return {};
    }
    const ResultScale scale = node.kernel().scale;
    const Grid made = grid_of_kernel(graph_.arena, scale, Grid::of(live), grid);
    const bool is_coarse = is_too_coarse(node, made, grid);
    if (is_coarse && node.is(Builtin::AveragePool2D) &&
        node.option(option::kPadding) == Padding::Valid && node.output().dim(3).is_known())
      return pool_as_convolution(node, grid);
    if (is_coarse &&
        !may_lose("its kernel's result is too coarse or too narrow for the model's scale"))
      return {};
    const bool has_fixed_scale = scale != ResultScale::Free && scale != ResultScale::Same;
    const bool may_saturate = graph_.backend().has(Flaw::Saturates, node.builtin(), When::Int8) &&
                              grid.type == Type::Int8;
    if (may_saturate && is_any_of(node, {Builtin::Logistic, Builtin::Tanh}) &&
        saturates_early(Grid::of(live)))
      return stay("the scale of its input is too large for the integer kernel");
    const bool is_rough = node.kernel().has(Quirk::kRoughOnIntegers) ||
                          (may_saturate && node.is(Builtin::LogSoftmax) &&
                           cuts_logs_early(Grid::of(live), made, grid)) ||
                          (grid.type == Type::Int16 && has_fixed_scale) ||
                          (node.is(Builtin::ResizeBilinear) && !resizes_exactly(node, grid));
    if (is_rough && !may_lose("its integer kernel errs by more than a step")) return {};
    if (node.has(Trait::kReduces) && worked_axes(node).size() > 1 &&
        highest_rank(node) > rank_limit(node))
      return stay("at its rank it runs axis by axis, and would round and clip in between");
    if (!has_workable_scales(node, inputs, made))
      return stay("its scales are too far apart for the integer kernel");
    if (may_wrap_its_row(node, grid))
      return stay("XNNPACK's integer kernel wraps on rows that may be so long");
    if (may_overflow_its_sum(node, grid)) {
      const Value y = graph_.options().integer_only ? softmax_in_int16(node, live, grid) : Value();
      return y ? y
               : stay(
                     "its integer kernel fails if so many scores are alike; --outputs can end the "
                     "model before it");
    }
    return chains::emit_on(node, inputs, made);
  }

  // Nodes with weights.

  static int64_t product_of_others(Value x, int axis) {
    return detail::product(x.shape().without(axis)).number();
  }

  /// The steps of an unrolled loop read one tensor of weights.
  Value shared(Vector<Value>& made, Value reals, FunctionRef<Value()> make) const {
    if (!node_->is(Builtin::FullyConnected)) return make();
    if (made.size() <= reals->id) made.resize(reals->id + 1);
    if (!made[reals->id]) made[reals->id] = make();
    return made[reals->id];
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

  /// Null unless they all keep their values.
  static Value without_zero_points(Value weights, int axis) {
    const Centred symmetric = centred(weights, axis, INT8_MIN);
    return symmetric.cut_channels.empty() ? symmetric.integers : Value();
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
    x = operand(x);
    if (!x) return {};
    if (x.type() != grid.type) return stay("its input and result are of different widths");
    weights = shared(stored_, reals, [&] { return stored_integers(reals, at.channel_axis); });
    // Only the uint8 kernels take a zero point for the weights, and only one. Behind one of those
    // another saves shifting back and forth.
    const bool has_uint8_kernel = weights && !weights->quantization->is_per_axis() &&
                                  grid.type == Type::Int8 &&
                                  KernelLimits(node).takes_quantized(Type::Uint8);
    const Node* before =
        chains::unshifted(x).type() == Type::Uint8 ? chains::unshifted(x)->producer : nullptr;
    if (weights && (!is_symmetric(weights) || (has_uint8_kernel && before && weighted(*before)))) {
      weights = has_uint8_kernel ? stored_integers(reals, -1, Type::Uint8)
                                 : without_zero_points(weights, at.channel_axis);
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
      weights = bias ? rounded_weights(reals, at.channel_axis, least, INT8_MIN)
                     : shared(rounded_, reals, [&] {
                         return rounded_weights(reals, at.channel_axis, {}, INT8_MIN);
                       });
    }
    if (any_of(weights->quantization->scales,
               [&](float scale) { return !(scale * scale_of(x) / grid.scale() < 256); }))
      return stay("its scales are too far apart for the integer kernel");
    if (weights.type() == Type::Uint8) {
      x = chains::onto(x, Grid::of(x).as(graph_.arena, Type::Uint8));
      grid = grid.as(graph_.arena, Type::Uint8);
    }
    if (bias) inputs[at.bias] = integer_bias(bias, x, weights);
    if (bias && !inputs[at.bias]) return stay("its bias is not finite");
    const bool is_too_new = weights->quantization->is_per_axis() &&
                            !runtime_has(graph_, *node.primitive, When::WeightsPerChannel);
    return is_too_new ? for_old_release(node, inputs, grid) : chains::emit_on(node, inputs, grid);
  }

  /// CONV_2D had a scale for each channel long before FULLY_CONNECTED.
  Value for_old_release(const Node& node, Span<const Value> inputs, Grid grid) {
    const Value x = inputs[0];
    const Value weights = inputs[1];
    const Value bias =
        inputs[2] ? inputs[2]
                  : integer_bias(full(graph_, Type::Float32, {weights.dim(0)}, 0), x, weights);
    return dense_as_convolution(x, reshape(weights, {weights.dim(0), 1, 1, weights.dim(1)}), bias,
                                {grid.type, node.output().shape(), grid.quantization},
                                node.activation());
  }

  Graph& graph_;
  GridChoice& grids_;
  bool is_forced_;
  // By the id of a matrix of reals: the model's own integers, and those that replace them.
  Vector<Value> stored_;
  Vector<Value> rounded_;
  Node* node_ = nullptr;
};

inline constexpr Rule kIntegerKernel{"integer_kernel",
                                     "Runs an operator on integers where it has a kernel for them"};

inline void use_integer_kernels(Graph& graph, GridChoice& grids) {
  grids.trace_demands(graph.main);
  IntegerKernels kernels(graph, grids);
  do {
    rewrite(graph, [&](Node& node) {
      if (!try_rules(node, chains::kShorten))
        try_rule(node, kIntegerKernel, [&](const Match&) { return kernels.replacement(node); });
    });
  } while (grids.may_choose() && carry_integers_through_loops(graph));
}

ONNX2LITE_DETAIL_END

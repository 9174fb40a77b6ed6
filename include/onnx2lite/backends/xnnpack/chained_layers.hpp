// Linear steps in a row, in the order that takes the fewest products: a float layer runs where the
// image is smallest, and two layers become one.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/backends/xnnpack/costs.hpp"
#include "onnx2lite/backends/xnnpack/parallel_layers.hpp"
#include "onnx2lite/backends/xnnpack/sliding_layer.hpp"
#include "onnx2lite/primitives/matmul.hpp"
#include "onnx2lite/primitives/resize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace chained_layers {
using namespace pattern;
using parallel_layers::bias_of;
using xnnpack::kCostOfWriting;

/// Whether a layer mixes all channels, by weights that it has learned.
inline bool is_dense(Value y) {
  const Node* layer = parallel_layers::float_layer(y);
  return layer && !layer->is(Builtin::DepthwiseConv2D) && is_learned_layer(*layer);
}

inline bool is_pointwise(Value y) {
  return is_dense(y) &&
         (y.made_by(Builtin::FullyConnected) || is_identity(window_of(*y->producer)));
}

inline bool has_twice_the_pixels(Value larger, Value smaller) {
  const auto is_at_least = [&](int axis, int factor) {
    return (factor == 1 || larger.dim(axis) != 1) &&
           surely_at_most(smaller.dim(axis) * factor, larger.dim(axis) + factor - 1);
  };
  return (is_at_least(1, 2) && is_at_least(2, 1)) || (is_at_least(1, 1) && is_at_least(2, 2));
}

/// As between the blocks of DenseNet.
inline constexpr Rule kPoolBeforeLayer{
    "pool_before_layer", "Averages before a 1x1 convolution, which then has fewer pixels",
    op(Builtin::AveragePool2D, {op(Builtin::Conv2D).where(is_pointwise).as(X)})
        .root_allowing(kFusedActivation),
    [](const Match& m) {
      // The pool gets more channels, so it must not read each pixel many times. In half precision
      // its sums could overflow where the weights made them small.
      const auto is_short = [](const Slide& slide) { return slide.kernel <= slide.stride + 1; };
      return m[X].dim(3).number() > kCostOfWriting && all_of(window_of(m.root()), is_short) &&
             has_twice_the_pixels(m[X], m.result()) && !may_compute_in_half(m[X].graph());
    },
    [](const Match& m) {
      const Node& layer = m.node(X);
      const Value x = layer.data();
      const Value pooled =
          emit_like(m.root(), {x}, {x.type(), m.result().shape().with(3, x.dim(3))},
                    {{option::kActivation, Activation::None}});
      return emit_like(layer, {pooled, layer.weights(), layer.bias()}, *m.result(),
                       {{option::kActivation, m.root().activation()}});
    }};

/// A convolution of an enlarged image, or of a join that has some, as in the decoders of SegFormer,
/// YOLO and U-Net. Each such image gets its share of the weights while it is still small.
class EnlargedInputs {
 public:
  explicit EnlargedInputs(const Node& node) : node_(node), window_(window_of(node)) {
    const Node* join = only_from(node.data(), Builtin::Concatenation);
    const bool joins_channels = join && join->option(option::kAxis) == 3;
    parts_ = joins_channels ? join->inputs : node.inputs.first(1);
  }

  Value emit_sum() const {
    const auto is_worth = [&](Value x) { return is_worth_moving(x.current()); };
    if (!any_of(parts_, is_worth)) return {};
    Arena& scratch = node_.graph().scratch;
    Vector<Value> terms(scratch);
    // A single term has no sum to take the activation, so its bias comes in one.
    const bool adds_bias = parts_.size() == 1 && node_.activation() != Activation::None;
    const auto bias = [&] { return terms.empty() && !adds_bias ? node_.bias() : Value(); };
    Vector<Value> others(scratch);
    Vector<Value> other_weights(scratch);
    Dim first = 0;
    for (Value x : parts_) {
      x = x.current();
      const Value weights = slice_axis(node_.weights(), 3, first, x.dim(3));
      first = first + x.dim(3);
      if (is_worth(x)) {
        terms.push_back(is_identity(window_) ? resized(*x->producer, weights, bias())
                                             : spread_out(*x->producer, weights, bias()));
        continue;
      }
      others.push_back(x);
      other_weights.push_back(weights);
    }
    if (!others.empty()) {
      const Value image = concat(others, 3);
      terms.push_back(
          xnnpack::SlidingLayer{image, concat(other_weights, 3), window_}.emit_as(kConv2D));
    }
    if (adds_bias) terms.push_back(node_.bias());
    return xnnpack::activated_sum(terms, node_.activation());
  }

 private:
  bool is_worth_moving(Value x) const {
    static constexpr Pattern kResize = any_op()
                                           .where([](Value y) {
                                             return y.made_by(Builtin::ResizeBilinear) ||
                                                    y.made_by(Builtin::ResizeNearestNeighbor);
                                           })
                                           .allowing(kOtherReaders);
    if (!match(kResize, x) || !has_twice_the_pixels(x, x->producer->data())) return false;
    // The sum would broadcast at the sizes that the file states, if they are open in only one part.
    const auto is_alike = [&](Value part) { return part.shape().first(3) == x.shape().first(3); };
    if (!all_of(parts_, is_alike)) return false;
    // For each pixel: half of the products and the larger image are spared, and a sum and
    // some copies are added.
    const int64_t inputs = x.dim(3).number();
    const int64_t outputs = node_.output().dim(3).number();
    const int64_t spared = inputs * outputs * window_[0].kernel * window_[1].kernel / 2 +
                           (x->uses == 1 ? inputs * kCostOfWriting : 0);
    const bool gains = spared > (is_identity(window_) ? 2 : 6) * outputs * kCostOfWriting;
    return gains && (is_identity(window_) || doubles_under_window(*x->producer));
  }

  /// Whether a window of 3x3 sees only 2x2 pixels of the smaller image. Its weights then grow by
  /// 16/9, which a small image is not worth.
  bool doubles_under_window(const Node& resize) const {
    constexpr int64_t kLeastPixels = 1024;
    const Value y = node_.output();
    const auto is_plain = [](const Slide& slide) {
      return slide.kernel == 3 && slide.stride == 1 && slide.dilation == 1 && slide.before == 1;
    };
    const auto can_be_summed = [](double weight) { return std::fabs(weight) < 0x1p125; };
    return resize.is(Builtin::ResizeNearestNeighbor) && all_of(window_, is_plain) &&
           pixel_repeats(resize, 1) == 2 && pixel_repeats(resize, 2) == 2 &&
           (y.dim(1) * y.dim(2)).number() >= kLeastPixels &&
           all_elements(node_.weights(), can_be_summed);
  }

  Value resized(const Node& resize, Value weights, Value bias) const {
    const Value small =
        xnnpack::SlidingLayer{resize.data(), weights, window_, bias}.emit_as(kConv2D);
    return emit_like(resize, {small, resize.input(1)}, *node_.output());
  }

  /// The four pixels around a corner of the smaller image share their 2x2 inputs, so they are the
  /// channels of one convolution. Each of its taps is the sum of those that saw one pixel.
  Value spread_out(const Node& resize, Value weights, Value bias) const {
    for (const int axis : {2, 1}) {
      const Value outer = slice_axis(weights, axis, 0, 2, 2);
      const Value middle = slice_axis(weights, axis, 1, 1);
      const Value earlier = outer + pad_axis(middle, axis, 0, 1);
      weights = concat({earlier, outer + pad_axis(middle, axis, 1, 0)}, 0);
    }
    const xnnpack::SlidingLayer layer{resize.data(), weights, Window::filled(2, {2, 1, 1, 1, 1}),
                                      bias ? tile(bias, {4}) : Value()};
    const Value corners = layer.emit_as(kConv2D);
    const Shape& shape = node_.output().shape();
    const Value image = emit(kDepthToSpace, {corners},
                             {Type::Float32, {shape[0], shape[1] + 2, shape[2] + 2, shape[3]}},
                             {{option::kBlockSize, 2}});
    return slice(image, {0, 1, 1, 0}, shape);
  }

  const Node& node_;
  Window window_;
  Span<const Value> parts_;
};

inline constexpr Rule kLayerBeforeResize{
    "layer_before_resize", "Convolves an image before it is enlarged, where it has fewer pixels",
    op(Builtin::Conv2D).where(is_dense).allowing(kFusedActivation),
    [](Node& node) { return EnlargedInputs(node).emit_sum(); }};

/// Products with short binary fractions are exact, so such a layer may be there to subtract a large
/// offset without an error. With other weights it errs as much as the merged layer does.
inline bool rounds_its_products(Value weights) {
  int64_t short_fractions = 0;
  all_elements(weights, [&](double weight) {
    short_fractions += weight * 256 == std::floor(weight * 256) ? 1 : 0;
    return true;
  });
  return 4 * short_fractions < weights.size().number();
}

inline Value merge_chained_layers(const Match& m) {
  const Node& first = m.node(X);
  const Node& second = m.root();
  const int64_t inputs = first.data().dim(-1).number();
  const int64_t inner = m[X].dim(-1).number();
  const int64_t outputs = m.result().dim(-1).number();
  const bool has_own_weights = first.weights()->uses == 1 && second.weights()->uses == 1;
  if (second.data().dim(-1) != inner || !has_own_weights ||
      inputs * outputs >= inner * (inputs + outputs) ||
      saturating_multiply(inputs * outputs, inner) > kFoldedProducts ||
      !rounds_its_products(first.weights()))
    return {};
  const Value later = reshape(second.weights(), {outputs, inner});
  const Value weights = matmul(later, reshape(first.weights(), {inner, inputs}));
  const Value shift = bias_of(first);
  const Value bias = fully_connected(shift, later, bias_of(second));
  const auto is_normal = [](double x) { return std::isnormal(static_cast<float>(x)); };
  const auto is_finite = [](double x) { return std::isfinite(x); };
  if (!weights.is_constant() || !all_elements(weights, is_normal) || !bias.is_constant() ||
      !all_elements(bias, is_finite))
    return {};
  const Value x =
      reshape(first.data(), second.data().shape().with(second.data().rank() - 1, inputs));
  const Shape& shape = second.weights().shape();
  return emit_like(second, {x, reshape(weights, shape.with(shape.size() - 1, inputs)), bias},
                   *m.result());
}

inline constexpr Rule kMergeChainedLayers{
    "merge_chained_layers", "Makes one dense layer of two in a row, if it has fewer weights",
    any_op({reshape(any_op().where(is_pointwise).as(X)).if_any()})
        .where(is_pointwise)
        .root_allowing(kFusedActivation),
    merge_chained_layers};

}  // namespace chained_layers

ONNX2LITE_DETAIL_END

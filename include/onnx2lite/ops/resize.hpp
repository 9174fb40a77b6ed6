// Resize: by a builtin where that is exact, else by tables of positions and weights.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/float_sizes.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/integers_as_floats.hpp"
#include "onnx2lite/primitives/resize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace resizing {

/// One axis. The scale is kept as a fraction of two float scalars, so that ties stay ties.
struct ResizedAxis {
  Dim from;
  Dim to;
  Value numerator;
  Value denominator;
  Value roi_start;
  Value roi_end;
  bool is_ratio_of_sizes = true;

  bool is_identity() const { return from == to && is_ratio_of_sizes && !roi_start; }
};

class Resizer {
 public:
  explicit Resizer(Call& call)
      : call_(call),
        graph_(call.graph),
        x_(call.input(0)),
        is_from_opset_11_(call.node.op_type == "Resize" && call.opset >= 11) {
    mode_ =
        call.text("mode") == "bilinear" ? "linear" : call.choice("mode", "nearest linear cubic");
    if (is_from_opset_11_) {
      coordinates_ = call.choice("coordinate_transformation_mode",
                                 "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                                 "asymmetric tf_half_pixel_for_nn tf_crop_and_resize");
      rounding_ = call.choice("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    }
    for (const Dim dim : x_.shape()) axes_.push_back({dim, dim, number(1), number(1), {}, {}});
    read_sizes();
  }

  Value run() {
    const Type type = x_.type();
    if (mode_ != "nearest") x_ = as_floats(x_);
    // Antialiasing comes from Pillow, which rounds bytes after each axis, the last one first.
    if (call_.flag("antialias") && mode_ != "nearest" && size_of(type) == 1) {
      for (int axis = x_.rank(); axis-- > 0;) {
        if (!axes_[axis].is_identity()) x_ = saturated(floor(by_tables(axis) + 0.5), type);
      }
      return cast(x_, type);
    }
    try_builtin();
    for (int axis = 0; axis < x_.rank(); ++axis) {
      if (!axes_[axis].is_identity()) x_ = by_tables(axis);
    }
    return cast(is_integer(type) && is_float(x_.type()) ? saturated(round(x_), type) : x_, type);
  }

 private:
  static Value saturated(Value x, Type type) {
    return clamp(x, static_cast<double>(lowest_integer(type)),
                 static_cast<double>(highest_integer(type)));
  }

  Value number(Dim dim) const { return dim_scalar(graph_, dim, Type::Float32); }
  static Dim whole(Value real) { return maximum(dims_in(cast_size(real, Type::Int64))[0], 0); }

  Value given(int index) const {
    const Value x = call_.optional_input(index);
    return x && x.size() != 0 ? x : Value();
  }

  /// Exporters join the known scales of batch and channels to those that they compute, and spell a
  /// scale of 2 as 2h / h.
  static Value scale_at(Value scales, int index) {
    if (!kHasOpenSizes) return part_at(scales, 0, index);
    const tracing::Element element = tracing::origin_of({scales, index});
    if (!element.is_constant()) return as_formulas(may_be_size(part_at(scales, 0, index)));
    return element.tensor ? part_at(flatten(element.tensor), 0, element.index)
                          : scalar_like(scales, 0);
  }

  void read_sizes() {
    const Axes listed =
        call_.has("axes") ? call_.axes(call_.list("axes", 4), x_.rank()) : all_axes(x_.rank());
    const Span<const float> old_scales = call_.reals("scales");
    const Value scales = old_scales.empty() ? given(is_from_opset_11_ ? 2 : 1)
                                            : constant_list(graph_, Type::Float32, old_scales);
    const Value sizes = given(3);
    call_.require((scales || sizes) && (sizes ? sizes : scales).shape() == Shape{listed.size()},
                  {"it needs scales or sizes for ", listed.size(), " axes"});
    const std::string_view policy =
        call_.choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    Value common;
    for (int i = 0; i < listed.size(); ++i) {
      ResizedAxis& axis = axes_[listed[i]];
      if (coordinates_ == "tf_crop_and_resize") {
        const Value roi = cast(reshape(call_.input(1), {Dim(listed.size()) * 2}), Type::Float32);
        axis.roi_start = part_at(roi, 0, i);
        axis.roi_end = part_at(roi, 0, listed.size() + i);
      }
      if (!sizes) {
        set_scale(axis, scale_at(cast(scales, Type::Float32), i), 0);
        continue;
      }
      axis.to = dims_in(sizes)[i];
      axis.numerator = number(axis.to);
      axis.denominator = number(axis.from);
      const Value scale = axis.numerator / axis.denominator;
      const bool keeps_least = policy == "not_larger";
      if (common) common = keeps_least ? minimum(common, scale) : maximum(common, scale);
      if (!common) common = scale;
    }
    for (int i = 0; sizes && policy != "stretch" && i < listed.size(); ++i)
      set_scale(axes_[listed[i]], common, 0.5);
  }

  void set_scale(ResizedAxis& axis, Value scale, double rounding) const {
    const std::optional<double> known = uniform_number(scale);
    call_.require(!known || *known > 0, {"the scales must be positive"});
    axis.numerator = scale;
    axis.denominator = number(1);
    const bool is_whole = known && *known == std::floor(*known);
    axis.to = is_whole ? axis.from * truncate(*known) : whole(number(axis.from) * scale + rounding);
    const bool is_static = known && all_known({axis.to, axis.from});
    axis.is_ratio_of_sizes =
        is_whole || (is_static && is_all(number(axis.to) / number(axis.from), *known));
  }

  /// Where each position of the result lies in the input.
  Value sources(const ResizedAxis& axis) const {
    const Value positions = iota(graph_, axis.to, Type::Float32);
    const auto scaled = [&](Value v) { return v * axis.denominator / axis.numerator; };
    const Value last = number(axis.from - 1);
    const Value gaps = number(maximum(axis.to - 1, 1));
    const Value is_single = number(one_if_less(axis.to, 2));
    if (coordinates_ == "asymmetric") return scaled(positions);
    if (coordinates_ == "tf_half_pixel_for_nn") return scaled(positions + 0.5);
    if (coordinates_ == "align_corners") return positions * last / gaps;
    if (axis.roi_start)
      return axis.roi_start * last +
             (positions + is_single * 0.5) * (axis.roi_end - axis.roi_start) * last / gaps;
    const Value centers = scaled(positions + 0.5) - 0.5;
    if (coordinates_ == "pytorch_half_pixel") return centers * (1 - is_single);
    return coordinates_ == "half_pixel"
               ? centers
               : centers + (number(axis.from) - scaled(number(axis.to))) * 0.5;
  }

  Value clamped(const ResizedAxis& axis, Value positions) const {
    return cast(minimum(maximum(positions, 0), number(axis.from - 1)), Type::Int32);
  }

  Value nearest(const ResizedAxis& axis) const {
    const Value at = sources(axis);
    if (!is_from_opset_11_)
      return clamped(axis, select(axis.numerator < axis.denominator, ceil(at), floor(at)));
    if (rounding_ == "floor" || rounding_ == "ceil")
      return clamped(axis, rounding_ == "floor" ? floor(at) : ceil(at));
    return clamped(axis, rounding_ == "round_prefer_floor" ? ceil(at - 0.5) : floor(at + 0.5));
  }

  Value interpolated(int index) const {
    const ResizedAxis& axis = axes_[index];
    const Value shrink =
        call_.flag("antialias") ? minimum(axis.numerator / axis.denominator, 1) : number(1);
    const Dim reach = whole(ceil((mode_ == "cubic" ? 2 : 1) / shrink));
    const Value at = unsqueeze(sources(axis), 1);
    const Value taps = floor(at) + (iota(graph_, reach * 2, Type::Float32) - number(reach - 1));
    Value weights = mode_ == "cubic"
                        ? cubic_weight((taps - at) * shrink, call_.real("cubic_coeff_a", -0.75F))
                        : linear_weight((taps - at) * shrink);
    const bool excludes = call_.flag("exclude_outside");
    if (excludes) weights = select(logical_and(taps >= 0, taps < number(axis.from)), weights, 0);
    if (excludes || call_.flag("antialias"))
      weights = weights / maximum(reduce_sum(weights, {1}), FLT_MIN);
    weights = cast(reshape(weights, weights.shape() + ones(x_.rank() - 1 - index)), x_.type());
    return sum_over(gather(x_, clamped(axis, taps), index) * weights, index + 1);
  }

  Value by_tables(int index) const {
    const ResizedAxis& axis = axes_[index];
    const Value y = mode_ == "nearest" ? gather(x_, nearest(axis), index) : interpolated(index);
    if (!axis.roi_start) return y;
    const Value at = along_axis(sources(axis), index, y.rank());
    return select(logical_and(at >= 0, at <= number(axis.from - 1)), y,
                  call_.real("extrapolation_value", 0));
  }

  bool is_exact(const ResizedAxis& axis, Alignment alignment) const {
    if (axis.is_identity()) return true;
    if (axis.roi_start || axis.to == 0 || axis.from == 0) return false;
    // PyTorch takes the first pixel when it shrinks an axis to one.
    const bool may_shrink_to_one = !surely_less(1, axis.to) && !surely_at_most(axis.from, axis.to);
    const bool has_centers = has_word("half_pixel half_pixel_symmetric", coordinates_) ||
                             (coordinates_ == "pytorch_half_pixel" && !may_shrink_to_one);
    if (mode_ == "linear") {
      if (call_.flag("antialias") && !surely_at_most(axis.from, axis.to)) return false;
      if (alignment == Alignment::Corners) return coordinates_ == "align_corners";
      return axis.is_ratio_of_sizes &&
             (alignment == Alignment::Centers ? has_centers : coordinates_ == "asymmetric");
    }
    const Value table = nearest(axis);
    if (!table.is_constant() || !axis.from.is_known()) {
      // All modes agree on repeating each pixel.
      const bool repeats =
          has_centers ? rounding_[0] == 'r' : coordinates_ == "asymmetric" && rounding_ == "floor";
      return repeats && alignment == Alignment::Centers && axis.is_ratio_of_sizes &&
             exact_quotient(axis.to, axis.from);
    }
    const Array pixels = elements(table);
    for (int64_t i = 0; i < pixels.size(); ++i) {
      if (pixels.integer(i) != nearest_pixel(i, axis.from.number(), pixels.size(), alignment))
        return false;
    }
    return true;
  }

  /// Takes on the two axes of an image, in either layout, or the last of a signal.
  void try_builtin() {
    const int rank = x_.rank();
    const bool has_kernel = x_.type() == Type::Float32 || size_of(x_.type()) <= 1;
    if (mode_ == "cubic" || rank < 3 || rank > 4 || !has_kernel) return;
    const bool is_nhwc = rank == 4 && !axes_[1].is_identity() && axes_[3].is_identity();
    ResizedAxis flat{1, 1, {}, {}, {}, {}};
    ResizedAxis& height = rank == 3 ? flat : axes_[is_nhwc ? 1 : 2];
    ResizedAxis& width = axes_[is_nhwc ? 2 : rank - 1];
    if (height.is_identity() && width.is_identity()) return;
    for (const Alignment alignment : {Alignment::Origin, Alignment::Centers, Alignment::Corners}) {
      if (!is_exact(height, alignment) || !is_exact(width, alignment)) continue;
      const Value image = is_nhwc ? x_ : channels_last(rank == 3 ? unsqueeze(x_, 2) : x_);
      x_ = resize_nhwc(mode_ == "linear" ? kResizeBilinear : kResizeNearest, image, height.to,
                       width.to, alignment);
      if (!is_nhwc) x_ = rank == 3 ? squeeze(channels_first(x_), {2}) : channels_first(x_);
      height = width = flat;
      return;
    }
  }

  Call& call_;
  Graph& graph_;
  Value x_;
  bool is_from_opset_11_;
  std::string_view mode_;
  std::string_view coordinates_ = "asymmetric";
  std::string_view rounding_ = "floor";
  PerAxis<ResizedAxis> axes_;
};

}  // namespace resizing

namespace ops {

struct Resize {
  static constexpr OpInfo info{
      "Resize", 10,
      "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
      "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
      "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR GATHER"};
  static Value build(Call& call) { return resizing::Resizer(call).run(); }
};

struct Upsample : Resize {
  static constexpr OpInfo info{"Upsample", 7, "mode scales",
                               "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR GATHER"};
};

}  // namespace ops
ONNX2LITE_DETAIL_END

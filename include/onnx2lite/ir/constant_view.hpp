// Rearranges a constant by changing its walk, axis by axis.
#pragma once

#include "onnx2lite/ir/constant.hpp"
#include "onnx2lite/ir/shape.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A constant whose walk has been cut at the axes of a static shape.
class ConstantView {
 public:
  /// Copies the elements if a loop of the walk straddles two axes, or if one of `plain_axes` takes
  /// more than one loop or has no bytes to move through.
  ConstantView(Arena& arena, const Constant& constant, const Shape& shape,
               const Axes& plain_axes = {})
      : arena_(&arena), constant_(constant) {
    const auto is_plain = [&](int axis) { return axes_[axis].size() <= 1 && !constant.is_made; };
    if (cut(shape) && all_of(plain_axes, is_plain)) return;
    if (scales_vary()) {
      constant_ = *constant_of(arena, dense(arena, constant, Type::Float32));
    } else {
      constant_.store_in(*constant_of(arena, dense(arena, constant.raw(), constant.stored)));
    }
    cut(shape);
  }

  /// The loops of one axis, outermost first; none for a length of 1.
  Span<const Stride> loops(int axis) const { return axes_[axis]; }

  void transpose(const Axes& permutation) { axes_ = pick(axes_, permutation); }

  /// Keeps `count` elements of a plain axis, every `step`th from `first` on.
  void slice(int axis, int64_t first, int64_t count, int64_t step) {
    if (axes_[axis].empty()) return;
    const Stride loop = axes_[axis][0];
    constant_.advance(first * loop.step);
    if (constant_.scales) constant_.scales += first * loop.scale_step;
    if (constant_.zero_points) constant_.zero_points += first * loop.scale_step;
    if (count == 1) step = 1;
    axes_[axis] = arena_->array(1, Stride{count, loop.step * step, loop.scale_step * step});
  }

  /// Goes over an axis `times` times.
  void repeat(int axis, int64_t times) {
    const Span<Stride> loops = arena_->array(axes_[axis].size() + 1, Stride{times, 0, 0});
    std::copy(axes_[axis].begin(), axes_[axis].end(), loops.begin() + 1);
    axes_[axis] = loops;
  }

  /// Sets the scales and zero points: `steps` says how far each axis moves through them.
  void decode(const float* scales, const int32_t* zero_points, Span<const int64_t> steps) {
    constant_.scales = scales;
    constant_.zero_points = zero_points;
    for (int axis = 0; axis < axes_.size(); ++axis) {
      const Span<Stride> loops = arena_->copy(axes_[axis]);
      int64_t step = steps[axis];
      for (int i = loops.size(); i-- > 0; step *= loops[i].length) loops[i].scale_step = step;
      axes_[axis] = loops;
    }
  }

  /// Whether scales and zero points stay the same along every axis but this one, or all for -1.
  bool scales_only_along(int axis) const {
    for (int other = 0; other < axes_.size(); ++other) {
      if (other != axis && any_of(axes_[other], has_scale_step)) return false;
    }
    return true;
  }

  /// The scale at one position of an axis and at the start of all others; 1 if there is none.
  float scale_at(int axis, int64_t position) const {
    return constant_.scales ? constant_.scales[scale_index(axis, position)] : 1;
  }
  int32_t zero_point_at(int axis, int64_t position) const {
    return constant_.zero_points ? constant_.zero_points[scale_index(axis, position)] : 0;
  }

  const Constant* finish() const {
    int count = 0;
    for (const Span<const Stride> loops : axes_) count += loops.size();
    const Span<Stride> walk = arena_->array<Stride>(count);
    Stride* next = walk.begin();
    for (const Span<const Stride> loops : axes_) next = std::copy(loops.begin(), loops.end(), next);
    Constant result = constant_;
    result.walk = shortened(*arena_, walk);
    arena_->give_back(walk);
    return arena_->make(result);
  }

 private:
  static bool has_scale_step(const Stride& loop) { return loop.scale_step != 0; }

  bool scales_vary() const { return constant_.scales && any_of(constant_.walk, has_scale_step); }

  int64_t scale_index(int axis, int64_t position) const {
    const Span<const Stride> loops = axes_[axis];
    int64_t index = 0;
    for (int i = loops.size(); i-- > 0; position /= loops[i].length) {
      index += position % loops[i].length * loops[i].scale_step;
    }
    return index;
  }

  bool cut(const Shape& shape) {
    axes_ = {};
    const Span<Stride> loops = arena_->array<Stride>(constant_.walk.size() + shape.size());
    int count = 0;
    int next = 0;
    Stride rest;
    for (const Dim dim : shape) {
      const int first = count;
      for (int64_t wanted = dim.number(); wanted > 1;) {
        if (rest.length == 1) rest = constant_.walk[next++];
        const int64_t taken = std::min(wanted, rest.length);
        if (taken == 0 || wanted % taken != 0 || rest.length % taken != 0) return false;
        rest.length /= taken;
        wanted /= taken;
        loops[count++] = {taken, rest.step * rest.length, rest.scale_step * rest.length};
      }
      axes_.push_back(loops.first(count).from(first));
    }
    return true;
  }

  Arena* arena_;
  Constant constant_;
  PerAxis<Span<const Stride>> axes_;
};

ONNX2LITE_DETAIL_END

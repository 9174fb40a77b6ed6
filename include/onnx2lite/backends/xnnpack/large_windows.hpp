// A depthwise window that is too large for XNNPACK's kernels, as a sum of ones that they take.
#pragma once

#include "onnx2lite/backends/xnnpack/sliding_layer.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace large_windows {
using xnnpack::SlidingLayer;

/// Of the depthwise kernels. Beyond that each channel becomes a matrix product of its own
/// (operators/convolution-nhwc.c).
inline constexpr int kMostTaps = 25;

/// Evenly spaced taps along one axis. Each part reaches over the middle of the window, so that of a
/// padded layer needs less padding, and no crop.
struct Taps {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;

  /// Into every other one and the rest, or into the outermost two and the rest.
  std::pair<Taps, Taps> split(bool alternates) const {
    if (alternates)
      return {{first, count - count / 2, 2 * step}, {first + step, count / 2, 2 * step}};
    return {{first, 2, (count - 1) * step}, {first + step, count - 2, step}};
  }

  Slide within(const Slide& whole) const {
    const int64_t taps_after = whole.kernel - 1 - first - (count - 1) * step;
    return {count, whole.stride, count == 1 ? 1 : step * whole.dilation,
            whole.before - first * whole.dilation, whole.after - taps_after * whole.dilation};
  }
};

/// Cuts a window into the parts that take the least time in all: 7x7 into 4x2, 4x5 and 3x7.
class WindowCuts {
 public:
  explicit WindowCuts(const SlidingLayer& layer)
      : layer_(layer),
        whole_{{0, layer.window[0].kernel}, {0, layer.window[1].kernel}},
        cuts_(scratch().array<Cut>((whole_[0].count + 1) * (whole_[1].count + 1))) {
    for (int64_t rows = 1; rows <= whole_[0].count; ++rows) {
      for (int64_t columns = 1; columns <= whole_[1].count; ++columns)
        find_cut({{0, rows}, {0, columns}});
    }
  }

  Value emit_sum() const {
    Vector<Part> waiting(scratch());
    Vector<Value> terms(scratch());
    for (waiting.push_back(whole_); !waiting.empty();) {
      const Part part = waiting.pop_back();
      const Cut cut = cut_of(part);
      if (cut.axis < 0) {
        terms.push_back(emit_part(part, terms.empty() ? layer_.bias : Value()));
        continue;
      }
      const auto [one, other] = part[cut.axis].split(cut.alternates);
      waiting.append({part.with(cut.axis, other), part.with(cut.axis, one)});
    }
    return xnnpack::activated_sum(terms, layer_.activation);
  }

 private:
  using Part = PerAxis<Taps>;

  struct Cut {
    int cost = 0;   ///< In taps.
    int axis = -1;  ///< Negative for a part that stays whole.
    bool alternates = false;
  };

  static constexpr int kCostOfSum = 3;

  /// A kernel works through all of its taps, however few the window has (configs/dwconv-config.c).
  static int cost_of_kernel(int64_t taps) {
    for (const int size : {3, 4, 9, kMostTaps}) {
      if (taps <= size) return size;
    }
    return INT_MAX;
  }

  Arena& scratch() const { return layer_.image.graph().scratch; }
  Cut& cut_of(const Part& part) const {
    return cuts_[part[0].count * (whole_[1].count + 1) + part[1].count];
  }

  void find_cut(const Part& part) const {
    Cut& best = cut_of(part) = {cost_of_kernel(part[0].count * part[1].count)};
    for (const int axis : {0, 1}) {
      for (const bool alternates : {false, true}) {
        if (part[axis].count < 3) continue;
        const auto [one, other] = part[axis].split(alternates);
        const int cost =
            cut_of(part.with(axis, one)).cost + cut_of(part.with(axis, other)).cost + kCostOfSum;
        if (cost < best.cost) best = {cost, axis, alternates};
      }
    }
  }

  Value emit_part(const Part& part, Value bias) const {
    SlidingLayer term{layer_.image, layer_.weights, layer_.window, bias};
    for (const int axis : {0, 1}) {
      const Taps& taps = part[axis];
      term.weights = slice_axis(term.weights, 1 + axis, taps.first, taps.count, taps.step);
      term.window[axis] = taps.within(layer_.window[axis]);
    }
    return term.emit_as(kDepthwiseConv2D);
  }

  const SlidingLayer& layer_;
  Part whole_;
  Span<Cut> cuts_;  ///< By the rows and columns of a part.
};

inline int64_t taps_of(const SlidingLayer& layer) {
  return layer.window[0].kernel * layer.window[1].kernel;
}

/// Whether emit_depthwise() gives the layer's window to the fast kernels.
inline bool has_fast_form(const SlidingLayer& layer) {
  constexpr int64_t kLargestWindow = 1024;
  const auto can_be_cut = [](const Slide& slide) {
    // A crop copies the whole input for each part, also what a long stride passes over.
    return slide.stride <= 2 && slide.extent() <= kLongestStep &&
           all_known({slide.before, slide.after});
  };
  return taps_of(layer) <= kMostTaps ||
         (taps_of(layer) <= kLargestWindow && all_of(layer.window, can_be_cut));
}

/// For one filter in each channel.
inline Value emit_depthwise(const SlidingLayer& layer) {
  return taps_of(layer) <= kMostTaps ? layer.emit_as(kDepthwiseConv2D)
                                     : WindowCuts(layer).emit_sum();
}

}  // namespace large_windows

ONNX2LITE_DETAIL_END

// How the samples of one input vary.
#pragma once

#include <vector>

#include "onnx2lite/ir/values.hpp"
#include "onnx2lite/support/range.hpp"

ONNX2LITE_DETAIL_BEGIN

class Variation {
 public:
  void add(const Array& values, const Shape& shape) {
    if (!range_.is_known()) find_channel_axes(shape);
    for (int64_t i = 0; i < values.size(); ++i) range_ = range_.with(values.real(i));
    for (Channels& channels : axes_) channels.add(values, shape);
  }

  /// Unknown before the first sample.
  Range range() const { return range_; }

  bool is_one_value() const { return range_.is_known() && range_.low == range_.high; }
  bool has_several_values() const { return range_.is_known() && range_.low != range_.high; }

  /// The number of channels if each is one value, as in a black image once it is normalized.
  /// Else 0.
  int64_t flat_channels() const {
    for (const Channels& channels : axes_) {
      if (channels.are_flat && has_several_values()) return channels.count;
    }
    return 0;
  }

 private:
  /// One axis, taken for that of the channels.
  struct Channels {
    int axis = 0;
    int64_t count = 0;
    std::vector<double> first_values;
    bool are_flat = true;

    void add(const Array& values, const Shape& shape) {
      are_flat &= shape[axis] == count;
      const int64_t stride = product(shape.from(axis + 1)).number();
      for (int64_t i = 0; are_flat && i < values.size(); ++i) {
        const auto channel = static_cast<std::size_t>(i / stride % count);
        if (channel == first_values.size()) first_values.push_back(values.real(i));
        are_flat = values.real(i) == first_values[channel];
      }
    }
  };

  /// A few equal numbers in a row may be chance.
  void find_channel_axes(const Shape& shape) {
    constexpr int64_t kLeastPositions = 16;
    for (int axis = 0; shape.size() > 2 && axis < shape.size(); ++axis) {
      const int64_t count = shape[axis].number();
      if (count > 1 && product(shape).number() / count >= kLeastPositions)
        axes_.push_back({axis, count, {}, true});
    }
  }

  Range range_;
  std::vector<Channels> axes_;
};

ONNX2LITE_DETAIL_END

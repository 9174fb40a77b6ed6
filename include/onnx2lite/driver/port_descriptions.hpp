// The inputs or outputs of a graph, as the result has them.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

template <class T>
View<T> view_of(Span<T> list) {
  return {list.data(), static_cast<std::size_t>(list.size())};
}

inline View<TensorDescription> describe_ports(Arena& arena, Span<const Value> values,
                                              Span<const Port> ports) {
  const Span<TensorDescription> list = arena.array<TensorDescription>(values.size());
  for (int i = 0; i < list.size(); ++i) {
    const Value x = values[i];
    const Span<int32_t> shape = arena.array<int32_t>(x.rank());
    for (int axis = 0; axis < x.rank(); ++axis)
      shape[axis] = x.dim(axis).is_known() ? static_cast<int32_t>(x.dim(axis).number()) : -1;
    list[i] = {arena.copy(ports[i].name), x.type(), view_of(shape), ports[i].is_channels_last};
    list[i].is_normalized = ports[i].is_normalized;
    list[i].sqnr_db = ports[i].sqnr_db;
    if (!x->quantization) continue;
    list[i].scale = x->quantization->scales[0];
    list[i].zero_point = x->quantization->zero_points[0];
  }
  return view_of(list);
}

ONNX2LITE_DETAIL_END

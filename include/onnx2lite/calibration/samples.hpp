// Sample inputs as the caller has them, cut into the inputs of single runs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "onnx2lite/calibration/sample_checks.hpp"
#include "onnx2lite/ir/constant_view.hpp"
#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/node_axes.hpp"

namespace onnx2lite {

/// Values for one input, in ONNX's layout: one sample, or several joined along the first axis.
struct SampleArray {
  std::string name;  ///< May be empty if the arrays come in the order of the inputs.
  ElementType type = ElementType::Float32;
  std::vector<std::int64_t> shape;
  Bytes bytes;  ///< They must live until the source is called again.
};

/// Gives the next samples, or no arrays at the end. It is told the model's inputs in ONNX's layout,
/// and is called on the thread that converts.
using SampleSource = std::function<std::vector<SampleArray>(View<TensorDescription> inputs)>;

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN

/// Whether positions along the open first axis of an input influence each other. That tells a
/// length, such as time, from a batch.
inline bool mixes_rows(Graph& graph, Value input) {
  const Atom* rows = input.rank() > 0 ? as_atom(input.dim(0)) : nullptr;
  if (!rows) return false;
  const auto depends = [&](Dim size) {
    bool found = false;
    LeafWalk(graph.symbols).for_each_leaf(size, [&](const Atom& leaf) { found |= &leaf == rows; });
    return found;
  };
  bool mixes = false;
  for_each_node(graph.main, [&](const Node& node) {
    const Value x = weighted(node) ? node.inputs[weighted(node)->data] : data_of(node);
    const Shape& shape = node.output().shape();
    Axes axes = x.rank() == shape.size() ? worked_axes(node) : Axes();
    if (node.has_option(option::kStrideH)) axes = {1, 2};
    if (is_any_of(node, {Builtin::FullyConnected, Builtin::BatchMatMul})) axes = {x.rank() - 1};
    mixes |= any_of(axes, [&](int axis) { return depends(x.dim(axis)); }) ||
             std::count_if(shape.begin(), shape.end(), depends) > 1;
  });
  return mixes;
}

/// The inputs of one run, in the graph's types and layout.
struct Sample {
  std::vector<Shape> shapes;
  std::vector<std::vector<uint8_t>> bytes;

  uint64_t size_in_bytes() const {
    uint64_t size = 0;
    for (const std::vector<uint8_t>& input : bytes) size += input.size();
    return size;
  }
};

/// The samples as constants. Nothing unless they suit the graph, which may be of a later
/// conversion.
inline Span<Span<const Value>> values_of(Graph& graph, const std::vector<Sample>& samples) {
  Vector<Span<const Value>> sets(graph.arena);
  for (const Sample& sample : samples) {
    const Span<Value> values = graph.arena.copy(graph.main.inputs);
    if (static_cast<int>(sample.shapes.size()) != values.size()) return {};
    for (int i = 0; i < values.size(); ++i) {
      const Shape& shape = sample.shapes.data()[i];
      const Value x = values[i];
      const auto fits = [&](int axis) {
        return !x.dim(axis).is_known() || x.dim(axis) == shape[axis];
      };
      const Array elements(x.type(), product(shape).number(), sample.bytes.data()[i].data());
      const bool has_type = static_cast<int64_t>(sample.bytes.data()[i].size()) ==
                            elements.size() * size_of(x.type());
      if (shape.size() != x.rank() || !all_of(all_axes(x.rank()), fits) || !has_type) return {};
      values[i] = constant(graph, x.type(), shape, elements);
    }
    sets.push_back(values);
  }
  return sets;
}

class SampleReader {
 public:
  /// Samples `must_vary` if anything is chosen by them.
  SampleReader(Graph& graph, const SampleSource& source, bool must_vary)
      : graph_(graph),
        source_(source),
        must_vary_(must_vary),
        inputs_(graph.arena),
        variations_(static_cast<std::size_t>(graph.main.inputs.size())) {}

  /// Comes first, and may refuse.
  void describe_inputs() {
    for (int i = 0; i < graph_.main.inputs.size(); ++i) {
      const Value x = graph_.main.inputs[i];
      Vector<int32_t> sizes(graph_.arena);
      for (const Dim dim : declared(i))
        sizes.push_back(dim.is_known() ? static_cast<int32_t>(dim.number()) : -1);
      inputs_.push_back({graph_.input_ports[i].name,
                         x.type(),
                         {sizes.data(), static_cast<std::size_t>(sizes.size())}});
      inputs_.back().is_sequence = mixes_rows(graph_, x);
    }
  }

  /// False at the end. Refuses, into `arena`, samples that do not fit or do not vary.
  bool next(Arena& arena, Sample& sample) {
    const std::size_t input_count = variations_.size();
    if (position_ == count_) {
      arrays_ = source_({inputs_.data(), input_count});
      if (arrays_.empty()) {
        if (!is_one_flat_sample()) check_values(arena);
        return false;
      }
      position_ = 0;
      count_ = -1;
    }
    sample.shapes.resize(input_count);
    sample.bytes.resize(input_count);
    for (int i = 0; i < graph_.main.inputs.size(); ++i)
      read_input(arena, i, sample.shapes.data()[i], sample.bytes.data()[i]);
    ++position_;
    ++total_;
    return true;
  }

  /// As a first try of the interface gives. The caller decides what to make of that.
  bool is_one_flat_sample() const {
    return must_vary_ && total_ == 1 && !variations_.empty() &&
           all_of(variations_, [](const Variation& seen) { return seen.is_one_value(); });
  }

 private:
  bool is_state(int input) const {
    return setting_for(graph_.options().states, graph_.input_ports[input].name) != nullptr;
  }

  void check_values(Arena& arena) const {
    for (int i = 0; i < graph_.main.inputs.size(); ++i) {
      const Variation& seen = variations_.data()[i];
      if (must_vary_ && !is_state(i)) require_variation(arena, i);
      if (graph_.input_ports[i].is_normalized && seen.has_several_values())
        require_raw_pixels(arena, graph_, i, seen.range());
    }
  }

  /// One value gives no range, and the file would be right for that value alone. Beside inputs
  /// that vary it may be a mask or an id; guard_constant_inputs() sees to that.
  void require_variation(Arena& arena, int input) const {
    const bool any_varies = any_of(variations_, [](const Variation& other) {
      return other.has_several_values() && other.flat_channels() == 0;
    });
    const Variation& seen = variations_.data()[input];
    const Quoted name{graph_.input_ports[input].name};
    if (seen.is_one_value() && !any_varies)
      refuse(arena, ErrorCode::InvalidOption,
             {"the samples for ", name, " are all ", seen.range().low, kUseRealSamples});
    const bool is_one_colour = seen.flat_channels() == 3;
    if (is_float(graph_.main.inputs[input].type()) && seen.flat_channels() > 0 &&
        (is_one_colour || !any_varies))
      refuse(arena, ErrorCode::InvalidOption,
             {"the samples for ", name, " are all one value in each channel", kUseRealSamples});
  }

  Axes layout_of(int input) const {
    return graph_.input_ports[input].layout(graph_.main.inputs[input].rank());
  }

  Shape declared(int input) const {
    return pick(graph_.main.inputs[input].shape(), inverse(layout_of(input)));
  }

  const SampleArray* array_for(int input) const {
    for (const SampleArray& array : arrays_) {
      if (array.name == graph_.input_ports[input].name) return &array;
    }
    const bool goes_by_order = inputs_.size() == 1 ? arrays_.size() == 1
                                                   : input < static_cast<int>(arrays_.size()) &&
                                                         arrays_.data()[input].name.empty();
    return goes_by_order ? arrays_.data() + input : nullptr;
  }

  /// The shape of one sample. The array may have one more axis than the input, or lack its batch.
  static std::optional<Shape> sample_shape(Shape given, const Shape& wanted,
                                           bool is_sequence = false) {
    if (given.size() + 1 == wanted.size()) given = padded_to(given, wanted.size());
    if (given.size() != wanted.size() && given.size() != wanted.size() + 1) return {};
    Shape shape = given.from(given.size() - wanted.size());
    if (given.size() == wanted.size() && !wanted.empty() && !is_sequence)
      shape[0] = wanted[0].is_known() ? wanted[0] : 1;
    for (int axis = 0; axis < wanted.size(); ++axis) {
      if (wanted[axis].is_known() && wanted[axis] != shape[axis]) return {};
    }
    return product(shape) != 0 ? std::optional(shape) : std::nullopt;
  }

  void read_input(Arena& arena, int input, Shape& shape, std::vector<uint8_t>& bytes) {
    const Quoted name{graph_.input_ports[input].name};
    const auto fail = [&](Message cause) {
      refuse(arena, ErrorCode::InvalidOption,
             {"the samples for ", name, " ", format(arena, cause)});
    };
    const Type type = graph_.main.inputs[input].type();
    const SampleArray* array = array_for(input);
    if (!array) {
      shape = graph_.main.inputs[input].shape();
      const bool is_read = graph_.main.inputs[input]->uses > 0;
      if (is_read && !is_state(input)) fail({"are missing; name each array after its input"});
      for (Dim& dim : shape) dim = dim.is_known() ? dim : 1;
      return bytes.assign(static_cast<std::size_t>(product(shape).number() * size_of(type)), 0);
    }
    Shape given;
    for (const int64_t size : array->shape) given.push_back(size);
    if (product(given) == 0) fail({"are empty"});
    const std::optional<Shape> single =
        sample_shape(given, declared(input), inputs_[input].is_sequence);
    const bool looks_channels_last =
        !single && given.size() > 2 &&
        sample_shape(pick(given, moving_axis(given.size(), given.size() - 1,
                                             given.size() - declared(input).size() + 1)),
                     declared(input));
    if (!single)
      fail({"are ", given, ", but the input is ", declared(input),
            looks_channels_last ? "; give them in ONNX's layout, with the channels first" : ""});
    for (int axis = 0; axis < single->size(); ++axis) {
      const Atom* open = as_atom(declared(input)[axis]);
      const int64_t length = (*single)[axis].number();
      if (open && length > open->acceptance.most)
        fail({"have ", length, " on axis ", axis, ", but the most is ", open->acceptance.most});
      if (open && length < open->acceptance.least)
        fail({"have ", length, " on axis ", axis, ", but the least is ", open->acceptance.least});
    }
    const bool are_pixels = (array->type == Type::Uint8 || array->type == Type::Uint16) &&
                            setting_for(graph_.options().normalizations, name.name);
    if (is_float(array->type) != is_float(type) && !are_pixels)
      fail({"are ", array->type, ", but the input is ", type});
    if (static_cast<uint64_t>((product(given) * size_of(array->type)).number()) !=
        array->bytes.size())
      fail({"have ", array->bytes.size(), " bytes, which is not ", array->type, given});
    const int64_t size = product(*single).number();
    const int64_t total = product(given).number();
    const int64_t count = (total + size - 1) / size;
    if (count_ >= 0 && count != count_)
      fail({"are ", count, ", but those of the other inputs ", count_});
    count_ = count;

    // The array's first rows fill up a last batch that is short.
    const Array all(array->type, total, array->bytes.data());
    const Array batch = Array::allocate(arena, array->type, size);
    for (int64_t done = 0, first = position_ * size; done < size; first = 0) {
      const int64_t length = std::min(size - done, total - first);
      batch.copy_from(done, all, first, length);
      done += length;
    }
    ConstantView view(arena, *constant_of(arena, batch), *single);
    view.transpose(layout_of(input));
    shape = pick(*single, layout_of(input));
    bytes.resize(static_cast<std::size_t>(size * size_of(type)));
    const Array values(type, size, bytes.data());
    read(*view.finish(), 0, values);
    for (int64_t i = 0; is_float(type) && i < size; ++i) {
      if (!std::isfinite(values.real(i))) fail({"hold NaN or infinity"});
    }
    restore_pixels(graph_, input, values, shape);
    variations_.data()[input].add(values, shape);
  }

  Graph& graph_;
  const SampleSource& source_;
  bool must_vary_;
  Vector<TensorDescription> inputs_;
  std::vector<Variation> variations_;
  std::vector<SampleArray> arrays_;
  int64_t position_ = 0;
  int64_t count_ = 0;
  int64_t total_ = 0;
};

ONNX2LITE_DETAIL_END

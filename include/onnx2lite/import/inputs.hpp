// The shapes of the model's inputs, from what it declares and what the options pin.
#pragma once

#include "onnx2lite/import/tensors.hpp"
#include "onnx2lite/ir/named_settings.hpp"

ONNX2LITE_DETAIL_BEGIN

class InputShapes {
 public:
  explicit InputShapes(Graph& graph)
      : graph_(graph), named_(graph.arena), dim_names_(graph.arena) {}

  /// A size that --shape gives to a named dimension holds for the other inputs too.
  void learn_from(const onnx::ValueInfo& input) {
    const auto* pinned = setting_for(graph_.options.shapes, input.name);
    for (int axis = 0; axis < input.shape.size(); ++axis) {
      const std::string_view name = input.shape[axis].name;
      if (!name.empty()) dim_names_.push_back(name);
      if (pinned && static_cast<int>(pinned->size()) == input.shape.size() &&
          is_shared(input, axis) && pinned->data()[axis] >= 0)
        named_[name] = pinned->data()[axis];
    }
  }

  Span<const std::string_view> dim_names() const { return dim_names_; }

  /// Later inputs get symbols of their own, so that they do not keep the earlier ones alive.
  void forget_open_sizes() {
    for (const std::string_view name : dim_names_) {
      if (Dim* size = named_.find(name); size && !size->is_known()) *size = -1;
    }
  }

  /// Adds the input to the main block.
  Value add(const onnx::ValueInfo& input, Type type) {
    const auto* pinned = setting_for(graph_.options.shapes, input.name);
    if (!pinned && !input.has_shape) {
      refuse(graph_.arena, ErrorCode::OpenDimension,
             {"the input ", Quoted{input.name}, " has no shape; give one with --shape ", input.name,
              ":1,3,224,224"});
    }
    const int rank = pinned ? static_cast<int>(pinned->size()) : input.shape.size();
    if (!input.shape.empty() && rank != input.shape.size()) {
      refuse(graph_.arena, ErrorCode::InvalidOption,
             {"the input ", Quoted{input.name}, " has ", input.shape.size(), " axes, not ", rank});
    }
    Shape shape;
    for (int axis = 0; axis < rank; ++axis)
      shape.push_back(size_of_axis(input, axis, pinned ? pinned->data()[axis] : -1));
    Shape bounded = shape;
    for (Dim& dim : bounded) dim = dim == -1 ? 1 : dim;
    const Value x = new_input(graph_, graph_.main, {type, bounded});
    for (int axis = 0; axis < rank; ++axis) {
      if (shape[axis] == -1) open(x, input, axis, shape);
    }
    return x;
  }

 private:
  /// Exporters also use names such as "?" for sizes that have nothing to do with each other.
  static bool is_shared(const onnx::ValueInfo& input, int axis) {
    const std::string_view name = axis < input.shape.size() ? input.shape[axis].name : "";
    int count = 0;
    for (const onnx::Dimension& other : input.shape) count += other.name == name ? 1 : 0;
    const bool starts_as_word = !name.empty() && static_cast<unsigned char>(name[0]) >= 'A';
    return starts_as_word && count == 1 && name != "None" && name != "unk";
  }

  /// -1 if it stays open and has no symbol yet.
  Dim size_of_axis(const onnx::ValueInfo& input, int axis, int64_t pinned) const {
    const onnx::Dimension declared =
        axis < input.shape.size() ? input.shape[axis] : onnx::Dimension();
    if (pinned >= 0) return pinned;
    if (const int64_t* size =
            declared.name.empty() ? nullptr : setting_for(graph_.options.dims, declared.name))
      return *size;
    if (axis == 0 && graph_.options.batch) return *graph_.options.batch;
    const Dim* known = is_shared(input, axis) ? named_.find(declared.name) : nullptr;
    return known ? *known : std::max<int64_t>(declared.size, -1);
  }

  void open(Value x, const onnx::ValueInfo& input, int axis, const Shape& shape) {
    Atom& size = open_axis(x, axis);
    if (is_shared(input, axis)) {
      size.name = input.shape[axis].name;
      size.flag = format(graph_.arena, {"--dim ", size.name, "=N"});
      named_[size.name] = x.dim(axis);
      return;
    }
    size.name = format(graph_.arena, {input.name, "[", axis, "]"});
    Text flag(graph_.arena);
    flag.add({"--shape ", input.name});
    for (int i = 0; i < shape.size(); ++i)
      flag.add({i == 0 ? ":" : ",",
                shape[i].is_known() && shape[i] != -1 ? Piece(shape[i]) : Piece("N")});
    size.flag = flag.view();
  }

  Graph& graph_;
  NameMap<Dim> named_;
  Vector<std::string_view> dim_names_;
};

ONNX2LITE_DETAIL_END

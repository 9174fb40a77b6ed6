// The shapes of the model's inputs, from what it declares and what the options pin.
#pragma once

#include "onnx2lite/import/tensors.hpp"
#include "onnx2lite/ir/ports.hpp"
#include "onnx2lite/primitives/reshape.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Such as "batch_size" or "N_Batch", but not "batch * beams" or "batch_frames".
inline bool is_batch_name(std::string_view name) {
  const std::size_t start = std::min(name.find("batch"), name.find("Batch"));
  return start < name.size() && name.size() - start <= std::string_view("batch_size").size() &&
         name.find_first_of("+*/") == std::string_view::npos;
}

/// Such as "N", "s0" or "unk__7", which exporters give to any first axis.
inline bool is_generic_name(std::string_view name) {
  return name.size() <= 2 || (name.back() >= '0' && name.back() <= '9');
}

/// The first axis that is named as a batch, or -1.
inline int named_batch_axis(const onnx::ValueInfo& input) {
  for (int axis = 0; axis < input.shape.size(); ++axis) {
    if (is_batch_name(input.shape[axis].name)) return axis;
  }
  return -1;
}

/// What Options::dims makes of a dimension. Null for one without a name.
inline const int64_t* pinned_dim(const Options& options, std::string_view name) {
  return name.empty() ? nullptr : setting_for(options.dims, name);
}

class InputShapes {
 public:
  explicit InputShapes(Graph& graph) : InputShapes(graph, graph.options()) {}
  InputShapes(Graph& graph, const Options& pins) : graph_(graph), pins_(pins) {}

  void learn_from(Span<const onnx::ValueInfo> inputs) {
    has_named_batch_ =
        any_of(inputs, [](const onnx::ValueInfo& input) { return named_batch_axis(input) >= 0; });
    for (const onnx::ValueInfo& input : inputs) learn_sizes(input);
  }

  /// In a model that leaves no batch open, finds the size that --batch replaces. A list of a
  /// fixed length has that batch only beside an input with more axes that has it too.
  void find_fixed_batch(Span<const onnx::ValueInfo> inputs) {
    const auto has_open_batch = [](const onnx::ValueInfo& input) {
      return !input.shape.empty() && input.shape[0].size < 0;
    };
    if (has_named_batch_ || any_of(inputs, has_open_batch)) return;
    const int64_t batch = pins_.batch.value_or(1);
    Vector<int64_t> sizes(graph_.arena);
    bool is_bare_image = false;
    for (const onnx::ValueInfo& input : inputs) {
      if (input.shape.size() < 2 || setting_for(pins_.shapes, input.name)) continue;
      sizes.push_back(input.shape[0].size);
      is_bare_image |=
          input.shape.size() == 3 && input.shape[1].size < 0 && input.shape[2].size < 0;
    }
    if (sizes.empty() && pins_.shapes.empty())
      warn(graph_, WarningCode::OptionIgnored, {"no input has a batch; --shape resizes a list"});
    if (sizes.empty() || sizes[0] == batch) return;
    if (batch == 1 && contains(sizes, batch)) {
      return warn(
          graph_, WarningCode::OptionIgnored,
          {"the batch is taken to be the 1 that an input has already; --shape resizes others"});
    }
    require_option(graph_, all_of(sizes, [&](int64_t size) { return size == sizes[0]; }),
                   {"the inputs differ on axis 0, so the batch is not clear; use --shape"});
    // Torchvision's detectors take an image as [3, height, width].
    require_option(
        graph_, sizes[0] != 3 || !is_bare_image,
        {"axis 0 is fixed at 3 before two open axes, and may hold colours; use --shape"});
    fixed_batch_ = sizes[0];
  }

  /// Refuses an output that began with the fixed batch, and has not changed with it.
  void require_new_batch(const onnx::ValueInfo& declared, Value y) const {
    if (fixed_batch_ < 0 || y->constant || y.rank() == 0 || !y.dim(0).is_known()) return;
    const int64_t batch = pins_.batch.value_or(1);
    const auto old_size = [&](int axis) {
      return declared.shape.size() == y.rank() ? declared.shape[axis].size : -1;
    };
    if ((old_size(0) < 0 ? y.dim(0).number() : old_size(0)) != fixed_batch_) return;
    // The state of a recurrent layer has its batch on axis 1.
    for (int axis = 0; axis < y.rank(); ++axis) {
      if (y.dim(axis) == batch && (old_size(axis) < 0 || old_size(axis) == fixed_batch_)) return;
    }
    refuse(graph_.arena, ErrorCode::InvalidOption,
           {"with a batch of ", batch, " the output ", Quoted{declared.name}, " is ", y.shape(),
            ", so the model has its ", fixed_batch_, " baked in; export it with an open batch, ",
            "or use --shape instead if this output has none"});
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
    const auto* pinned = setting_for(pins_.shapes, input.name);
    if (!pinned && !input.has_shape) {
      refuse(graph_.arena, ErrorCode::OpenDimension,
             {"the input ", Quoted{input.name}, " has no shape; give one with --shape ", input.name,
              ":1,3,224,224"});
    }
    const int rank = pinned ? static_cast<int>(pinned->size()) : input.shape.size();
    require_option(
        graph_, input.shape.empty() || rank == input.shape.size(),
        {"the input ", Quoted{input.name}, " has ", input.shape.size(), " axes, not ", rank});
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
  /// A size that --shape or --batch gives to a named dimension holds for the other inputs too,
  /// unless they give it several.
  void learn_sizes(const onnx::ValueInfo& input) {
    const auto* pinned = setting_for(pins_.shapes, input.name);
    for (int axis = 0; axis < input.shape.size(); ++axis) {
      const std::string_view name = input.shape[axis].name;
      if (!name.empty()) dim_names_.push_back(name);
      const bool has_rank = pinned && static_cast<int>(pinned->size()) == input.shape.size();
      int64_t size = has_rank ? pinned->data()[axis] : -1;
      if (size < 0 && axis == batch_axis(input)) size = pins_.batch.value_or(-1);
      if (size < 0 || !is_shared(input, axis)) continue;
      const Dim* earlier = named_.find(name);
      if (earlier && *earlier != size) is_ambiguous_[name] = true;
      named_[name] = size;
    }
  }

  /// Where a model names its batch, a first axis of another name is none, and this gives -1.
  int batch_axis(const onnx::ValueInfo& input) const {
    if (!has_named_batch_ || input.shape.empty()) return 0;
    const int named = named_batch_axis(input);
    const std::string_view first = input.shape[0].name;
    return named >= 0 || (is_telling(first) && !is_generic_name(first)) ? named : 0;
  }

  /// Exporters also use names such as "?" for sizes that have nothing to do with each other.
  static bool is_telling(std::string_view name) {
    const bool starts_as_word = !name.empty() && static_cast<unsigned char>(name[0]) >= 'A';
    return starts_as_word && name != "None" && name != "unk";
  }

  bool is_shared(const onnx::ValueInfo& input, int axis) const {
    const std::string_view name = axis < input.shape.size() ? input.shape[axis].name : "";
    int count = 0;
    for (const onnx::Dimension& other : input.shape) count += other.name == name ? 1 : 0;
    if (!is_telling(name) || count != 1) return false;
    const int64_t* size = pinned_dim(pins_, name);
    const bool is_left_open = size && *size < 0;
    return !is_left_open && !is_ambiguous_.find(name);
  }

  /// A name, or a number.
  std::optional<int64_t> pinned_part(std::string_view text) const {
    while (!text.empty() && text.front() == ' ') text.remove_prefix(1);
    while (!text.empty() && text.back() == ' ') text.remove_suffix(1);
    if (text.empty()) return {};
    if (all_of(text, [](char c) { return c >= '0' && c <= '9'; }))
      return loading::decimal(graph_, text);
    if (const int64_t* size = pinned_dim(pins_, text))
      return *size < 0 ? std::nullopt : std::optional(*size);
    const Dim* known = is_ambiguous_.find(text) ? nullptr : named_.find(text);
    if (!known || !known->is_known() || *known == -1) return {};
    return known->number();
  }

  /// For a name such as "past_sequence_length + sequence_length", once its parts are pinned.
  std::optional<int64_t> sum_of_pinned(std::string_view name) const {
    if (name.find('+') == std::string_view::npos) return {};
    int64_t sum = 0;
    for (std::size_t first = 0, end = 0; end < name.size(); first = end + 1) {
      end = std::min(name.find('+', first), name.size());
      const std::optional<int64_t> part = pinned_part({name.data() + first, end - first});
      if (!part) return {};
      sum = saturating_add(sum, *part);
    }
    return sum;
  }

  /// -1 if it stays open and has no symbol yet.
  Dim size_of_axis(const onnx::ValueInfo& input, int axis, int64_t pinned) const {
    const onnx::Dimension declared =
        axis < input.shape.size() ? input.shape[axis] : onnx::Dimension();
    if (pinned >= 0) return pinned;
    if (const int64_t* size = pinned_dim(pins_, declared.name)) return *size;
    const bool is_batch =
        axis == batch_axis(input) && (declared.size < 0 || declared.size == fixed_batch_);
    if (is_batch && pins_.batch) return *pins_.batch;
    if (const std::optional<int64_t> sum = sum_of_pinned(declared.name)) return *sum;
    const Dim* known = is_shared(input, axis) ? named_.find(declared.name) : nullptr;
    return known ? *known : std::max<int64_t>(declared.size, -1);
  }

  void open(Value x, const onnx::ValueInfo& input, int axis, const Shape& shape) {
    Atom& size = open_axis(x, axis);
    if (!kHasOpenSizes) return;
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
  const Options& pins_;
  NameMap<Dim> named_{graph_.arena};
  NameMap<bool> is_ambiguous_{graph_.arena};
  Vector<std::string_view> dim_names_{graph_.arena};
  int64_t fixed_batch_ = -1;
  bool has_named_batch_ = false;
};

/// Gives idle inputs, by position, open sizes of their own. The other inputs' sizes are then
/// neither read off them nor checked against them.
inline void untie_inputs(Graph& graph, FunctionRef<bool(int)> is_idle) {
  if (!kHasOpenSizes) return;
  const Span<bool> is_idle_tensor = graph.arena.array<bool>(graph.tensor_count);
  for (int i = 0; i < graph.main.inputs.size(); ++i)
    is_idle_tensor[graph.main.inputs[i]->id] = is_idle(i);
  const auto for_each_open_axis = [&](bool of_idle, FunctionRef<void(Value, int, Atom&)> visit) {
    for (const Value x : graph.main.inputs) {
      for (int axis = 0; is_idle_tensor[x->id] == of_idle && axis < x.rank(); ++axis) {
        if (Atom* size = as_atom(x.dim(axis))) visit(x, axis, *size);
      }
    }
  };
  for_each_open_axis(false, [&](Value x, int axis, Atom& size) {
    if (!is_idle_tensor[size.source->id]) return;
    size.source = &*x;
    size.index = axis;
  });
  for_each_open_axis(true, [&](Value x, int axis, Atom& size) {
    if (size.source == &*x) return;
    Atom& own = open_axis(x, axis);
    own.name = size.name;
    own.flag = size.flag;
  });
}

inline void drop_inputs(Graph& graph, FunctionRef<bool(int)> is_unused) {
  untie_inputs(graph, is_unused);
  int count = 0;
  for (int i = 0; i < graph.main.inputs.size(); ++i) {
    if (is_unused(i)) continue;
    graph.main.inputs[count] = graph.main.inputs[i];
    graph.input_ports[count++] = graph.input_ports[i];
  }
  graph.main.inputs.resize(count);
  graph.input_ports.resize(count);
}

/// What Options::values makes of an input.
inline Value pinned_value(Graph& graph, const onnx::ValueInfo& input, double number) {
  const Type type = element_type(graph, input.element_type);
  const bool is_single =
      all_of(input.shape, [](const onnx::Dimension& dim) { return dim.size == 1 || dim.size < 0; });
  const Value x = reshape(scalar(graph, type, number), ones(input.shape.size()));
  require_option(graph, is_single && (is_float(type) || is_all(x, number)),
                 {"the input ", Quoted{input.name}, " is no scalar that can hold ", number});
  return x;
}

ONNX2LITE_DETAIL_END

// What the sizes of one of Options::signatures pin, beside the options that hold for all.
#pragma once

#include "onnx2lite/import/model.hpp"

ONNX2LITE_DETAIL_BEGIN

class SignaturePins {
 public:
  /// Fills in the shapes, dims and batch of `pins`.
  SignaturePins(Graph& graph, const onnx::Graph& source, Options& pins)
      : graph_(graph), source_(source), pins_(pins) {
    pins.shapes = graph.options().shapes;
    pins.dims = graph.options().dims;
    pins.batch = graph.options().batch;
    for (const onnx::ValueInfo& input : source.inputs) {
      inputs_.push_back(input.name);
      for (const onnx::Dimension& dim : input.shape) {
        if (!dim.name.empty() && !contains(dims_, dim.name)) dims_.push_back(dim.name);
      }
    }
    for (const std::string& cut : graph.options().inputs) inputs_.push_back(cut);
  }

  void add(const Sizes& sizes) {
    for (const auto& [name, numbers] : sizes) {
      const Quoted quoted{name};
      require_option(graph_, !name.empty(), {"a size has no name"});
      require_option(graph_, setting_for(sizes, name) == &numbers, {quoted, " is given twice"});
      const bool is_single = numbers.size() == 1;
      const bool is_dim = contains(dims_, name);
      if (contains(inputs_, name) && !(is_dim && is_single)) {
        pins_.shapes.push_back({name, numbers});
        continue;
      }
      if (!is_dim && name != kBatch) refuse_unknown(name);
      require_option(graph_, is_single, {"the dimension ", quoted, " takes one size"});
      if (is_dim) {
        pins_.dims.push_back({name, numbers[0]});
      } else {
        require_option(graph_, numbers[0] >= 0, {"the batch cannot be ", numbers[0]});
        pins_.batch = numbers[0];
      }
    }
    for (const auto& [name, numbers] : sizes) {
      if (numbers.size() == 1) require_no_other_size(name, numbers[0]);
    }
  }

 private:
  static constexpr std::string_view kBatch = "batch";

  void refuse_unknown(std::string_view name) const {
    Vector<std::string_view> known(graph_.scratch);
    known.append(dims_);
    known.append(inputs_);
    require_known(graph_, "dimension or input", name, known);
  }

  /// Where it is beyond doubt. InputShapes has the whole rule.
  static bool is_open_batch(const onnx::ValueInfo& input, int axis) {
    const onnx::Dimension& dim = input.shape[axis];
    if (named_batch_axis(input) >= 0) return axis == named_batch_axis(input);
    return axis == 0 && dim.size < 0 && is_generic_name(dim.name);
  }

  /// A shape counts before a dimension, and --dim before --batch. That must not go unnoticed.
  void require_no_other_size(std::string_view name, int64_t size) const {
    const bool is_unnamed_batch = name == kBatch && !contains(dims_, name);
    for (const onnx::ValueInfo& input : source_.inputs) {
      const auto* shape = setting_for(pins_.shapes, input.name);
      for (int axis = 0; axis < input.shape.size(); ++axis) {
        const onnx::Dimension& dim = input.shape[axis];
        if (dim.name != name && !(is_unnamed_batch && is_open_batch(input, axis))) continue;
        const bool has_rank = shape && static_cast<int>(shape->size()) == input.shape.size();
        int64_t other = has_rank ? shape->data()[axis] : -1;
        if (const int64_t* pinned = pinned_dim(pins_, dim.name); pinned && other < 0)
          other = *pinned;
        require_option(graph_, other < 0 || other == size,
                       {"axis ", axis, " of ", Quoted{input.name}, " is pinned to ", other,
                        ", and by ", name, " to ", size, "; in a shape, -1 leaves it to the name"});
      }
    }
  }

  Graph& graph_;
  const onnx::Graph& source_;
  Options& pins_;
  Vector<std::string_view> dims_{graph_.scratch};
  Vector<std::string_view> inputs_{graph_.scratch};
};

/// False if it was refused. A refusal would jump past the destructor of the pins.
inline bool try_import_with(Graph& graph, const Sizes& sizes) {
  Options pins;
  return graph.arena.attempt([&] {
    onnx::Model model = open_model(graph, graph.conversion.source->bytes);
    SignaturePins(graph, model.graph, pins).add(sizes);
    ModelImporter(graph, model, graph.conversion.source->ops, pins).run();
  });
}

ONNX2LITE_DETAIL_END

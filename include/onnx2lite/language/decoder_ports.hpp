// What the inputs and outputs of a decoder are for, by the names that exporters give them.
#pragma once

#include "onnx2lite/import/model.hpp"

ONNX2LITE_DETAIL_BEGIN

class DecoderPorts {
 public:
  /// The keys or the values of one layer.
  struct Past {
    const onnx::ValueInfo* input;
    std::string_view cache_name;
    Shape shape;  ///< With -1 on the axis of time, and wherever the model leaves a size open.
    int time_axis;
  };

  DecoderPorts(Graph& graph, const onnx::Graph& source)
      : pasts(graph.arena), presents(graph.arena), graph_(graph) {
    for (const onnx::ValueInfo& input : source.inputs) {
      const auto is_its = [&](const auto& stored) { return stored.name == input.name; };
      if (has_part(input.name, "past") && !any_of(source.initializers, is_its)) add_past(input);
    }
    for (const onnx::ValueInfo& output : source.outputs) {
      if (has_part(output.name, "present")) {
        presents.push_back(output.name);
      } else if (logits.empty() || output.name == "logits") {
        logits = output.name;
      }
    }
    if (pasts.empty() || pasts.size() != presents.size() || logits.empty()) {
      constexpr const char* kAdvice = "Optimum exports those with --task text-generation-with-past";
      unsupported(
          graph,
          {"a cache needs logits and a 'present' output for each 'past' input, but the model has ",
           pasts.size(), " such inputs and ", presents.size(), " such outputs; ", kAdvice});
    }
  }

  Vector<Past> pasts;
  Vector<std::string_view> presents;
  std::string_view logits;

 private:
  static bool has_part(std::string_view name, std::string_view part) {
    return name.find(part) != std::string_view::npos;
  }

  /// As in "past_key_values.0.value". Where the name does not tell, keys and values take turns.
  bool holds_values(std::string_view name) const {
    constexpr std::string_view kBoth = "key_values";
    if (has_part(name, kBoth)) name.remove_prefix(name.find(kBoth) + kBoth.size());
    return has_part(name, "key") == has_part(name, "value") ? pasts.size() % 2 != 0
                                                            : has_part(name, "value");
  }

  void add_past(const onnx::ValueInfo& input) {
    Shape shape;
    for (const onnx::Dimension& dim : input.shape) {
      const int64_t* pinned = pinned_dim(graph_, dim.name);
      const bool is_batch = shape.empty() && dim.size < 0;
      shape.push_back(pinned ? *pinned : is_batch ? 1 : std::max<int64_t>(dim.size, -1));
    }
    const Axes named = axes_where(shape.size(), [&](int axis) {
      const std::string_view name = input.shape[axis].name;
      return shape[axis] == -1 && (has_part(name, "past") || has_part(name, "seq"));
    });
    const Axes open = axes_where(shape.size(), [&](int axis) { return shape[axis] == -1; });
    const bool has_time_axis = !named.empty() || open.size() == 1;
    if (!is_float(element_type(graph_, input.element_type)) || !has_time_axis)
      unsupported(graph_, {"the input ", Quoted{input.name},
                           " is no tensor of floats with an open axis for the past tokens"});
    const bool is_value = holds_values(input.name);
    const std::string_view cache_name = format(
        graph_.arena, {is_value ? "kv_cache_v_" : "kv_cache_k_", counts_[is_value ? 1 : 0]++});
    pasts.push_back({&input, cache_name, shape, named.empty() ? open[0] : named[0]});
  }

  Graph& graph_;
  int counts_[2] = {};  ///< Of keys and of values.
};

ONNX2LITE_DETAIL_END

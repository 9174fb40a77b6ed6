// What the inputs and outputs of a decoder are for, by the names that exporters give them.
#pragma once

#include "onnx2lite/import/model.hpp"

ONNX2LITE_DETAIL_BEGIN

inline bool has_part(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

class DecoderPorts {
 public:
  /// What one layer keeps from call to call.
  struct Past {
    enum class Kind : uint8_t {
      Cache,    ///< Keys or values, which grow with each token.
      State,    ///< Of a convolution or a recurrence. It has no axis of time.
      Encoded,  ///< The encoder's keys or values, which never change.
    };

    const onnx::ValueInfo* input;
    std::string_view present;  ///< The output that follows it. Empty if there is none.
    Kind kind;
    bool holds_values;
    std::string_view name;  ///< In the file.
    Shape shape;            ///< With -1 on the axis of time, and wherever a size is left open.
    int time_axis;          ///< -1 for a state.

    Shape shape_for(Dim tokens) const {
      return time_axis < 0 ? shape : shape.with(time_axis, tokens);
    }
  };

  DecoderPorts(Graph& graph, const onnx::Graph& source)
      : pasts(graph.arena), encoded(graph.arena), graph_(graph), source_(source) {
    Vector<std::string_view> presents(graph.arena);
    for (const onnx::ValueInfo& output : source.outputs) {
      if (!has_part(output.name, "present")) {
        if (logits.empty() || output.name == "logits") logits = output.name;
      } else if (!is_of_encoder(output.name)) {
        presents.push_back(output.name);
      }
    }
    for (const onnx::ValueInfo& input : source.inputs) {
      const auto is_its = [&](const auto& stored) { return stored.name == input.name; };
      if (has_part(input.name, "past") && !any_of(source.initializers, is_its)) add_past(input);
    }
    if (pasts.empty() || pasts.size() != presents.size() || logits.empty()) {
      constexpr const char* kAdvice =
          "Optimum exports those with a task such as text-generation-with-past";
      unsupported(
          graph,
          {"a cache needs logits and a 'present' output for each 'past' input, but the model has ",
           pasts.size(), " such inputs and ", presents.size(), " such outputs; ", kAdvice});
    }
    if (any_of(pasts, [](const Past& past) { return past.present.empty(); }))
      pair_in_order(presents);
  }

  /// The output of `model` that is named like this input, or nothing.
  static std::string_view present_in(const onnx::Graph& model, std::string_view input) {
    for (const onnx::ValueInfo& output : model.outputs) {
      if (has_part(output.name, "present") &&
          ending(output.name, "present") == ending(input, "past"))
        return output.name;
    }
    return {};
  }

  bool has_states() const {
    return any_of(pasts, [](const Past& past) { return past.kind == Past::Kind::State; });
  }

  Vector<Past> pasts;    ///< Caches and states.
  Vector<Past> encoded;  ///< The others.
  std::string_view logits;

 private:
  static constexpr std::string_view kBoth = "_key_values";

  static bool is_of_encoder(std::string_view name) {
    return has_part(name, "encoder") || has_part(name, "cross");
  }

  /// What follows the word, as ".0.value" does in "past_key_values.0.value".
  static std::string_view ending(std::string_view name, std::string_view word) {
    name.remove_prefix(name.find(word) + word.size());
    if (name.substr(0, kBoth.size()) == kBoth) name.remove_prefix(kBoth.size());
    return name;
  }

  std::string_view digits_of(std::string_view name) const {
    Text digits(graph_.arena);
    for (const char& c : name) {
      if (c >= '0' && c <= '9') digits.add({std::string_view(&c, 1)});
    }
    return digits.view();
  }

  /// The graph will show whether a cache has got its own present. For a state, only the number of
  /// its layer does.
  void pair_in_order(Span<const std::string_view> presents) {
    for (int i = 0; i < pasts.size(); ++i) {
      const std::string_view name = pasts[i].input->name;
      if (pasts[i].kind == Past::Kind::State && digits_of(name) != digits_of(presents[i]))
        unsupported(graph_, {"it is not clear which output follows the state ", Quoted{name},
                             "; name it alike, with 'present' for 'past'"});
      pasts[i].present = presents[i];
    }
  }

  Shape shape_of(const onnx::ValueInfo& input) const {
    Shape shape;
    for (const onnx::Dimension& dim : input.shape) {
      const int64_t* pinned = pinned_dim(graph_.options(), dim.name);
      const bool is_batch = shape.empty() && dim.size < 0;
      shape.push_back(pinned ? *pinned : is_batch ? 1 : std::max<int64_t>(dim.size, -1));
    }
    return shape;
  }

  /// -1 if every size is known.
  int time_axis_of(const onnx::ValueInfo& input, const Shape& shape) const {
    const Axes open = axes_where(shape.size(), [&](int axis) { return shape[axis] == -1; });
    for (const int axis : open) {
      const std::string_view name = input.shape[axis].name;
      if (has_part(name, "past") || has_part(name, "seq")) return axis;
    }
    if (open.size() > 1)
      unsupported(graph_, {"it is not clear which open axis of the input ", Quoted{input.name},
                           " counts the past tokens; pin the others with --dim"});
    return open.empty() ? -1 : open[0];
  }

  void add_past(const onnx::ValueInfo& input) {
    if (!is_float(element_type(graph_, input.element_type)) || input.shape.empty())
      unsupported(graph_, {"the input ", Quoted{input.name},
                           " is no tensor of floats with a shape, as a cache or a state must be"});
    const Shape shape = shape_of(input);
    const int time_axis = time_axis_of(input, shape);
    const Past::Kind kind = is_of_encoder(input.name) ? Past::Kind::Encoded
                            : time_axis < 0           ? Past::Kind::State
                                                      : Past::Kind::Cache;
    Vector<Past>& list = kind == Past::Kind::Encoded ? encoded : pasts;
    int(&counts)[2] = counts_[static_cast<int>(kind)];
    // Where the name does not tell, keys and values take turns.
    const std::string_view name = ending(input.name, "past");
    const bool is_told = has_part(name, "key") != has_part(name, "value");
    const bool is_value =
        kind != Past::Kind::State && (is_told ? has_part(name, "value") : counts[0] > counts[1]);
    const char* const letter = kind == Past::Kind::State ? "c_" : is_value ? "v_" : "k_";
    const char* const prefix = kind == Past::Kind::Encoded ? "encoder_" : "kv_cache_";
    list.push_back({&input, present_in(source_, input.name), kind, is_value,
                    format(graph_.arena, {prefix, letter, counts[is_value ? 1 : 0]++}), shape,
                    time_axis});
  }

  Graph& graph_;
  const onnx::Graph& source_;
  int counts_[3][2] = {};  ///< By kind, of keys and of values.
};

using Past = DecoderPorts::Past;

ONNX2LITE_DETAIL_END

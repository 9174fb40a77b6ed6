// What the operators of ai.onnx.ml share: lists in attributes, labels and scores.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/jumps.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN

constexpr OpInfo ml_op(const char* op_type, const char* attributes, const char* builtins,
                       const char* limits = "") {
  return delicate({op_type, 1, attributes, builtins, limits, "ai.onnx.ml"});
}

namespace classical {

/// A list of floats, which may also be given as a tensor under `tensor_name`.
inline Value reals_of(const Call& call, std::string_view name, std::string_view tensor_name = {}) {
  if (!tensor_name.empty() && call.has(tensor_name)) return flatten(call.tensor_value(tensor_name));
  return constant_list(call.graph, Type::Float32, call.reals(name));
}

inline Value as_float32(Value x) {
  if (x.type() == Type::Float64 && !x.is_constant())
    require_narrowing(x.graph(), {x.graph().backend().runtime, " has no arithmetic for float64"});
  return cast(x, Type::Float32);
}

/// An input as a float32 matrix with a row for each sample.
inline Value samples_of(const Call& call, int index = 0) {
  return with_rank(as_float32(call.input(index, 1, 2)), 2);
}

inline Value transformed(Value scores, std::string_view transform) {
  if (transform == "LOGISTIC") return sigmoid(scores);
  if (transform == "SOFTMAX") return softmax(scores, 1);
  if (transform == "SOFTMAX_ZERO") {
    const Value counts = abs(scores) > 1e-7;
    return softmax(select(counts, scores, -FLT_MAX), 1) * cast(counts, Type::Float32);
  }
  return scores;
}

inline std::string_view transform_of(const Call& call) {
  return call.choice("post_transform", "NONE LOGISTIC SOFTMAX SOFTMAX_ZERO");
}

/// TFLite has no text, so the file keeps such labels in its metadata, each followed by a NUL byte.
inline void keep_text_labels(const Call& call, Span<const std::string_view> labels) {
  Graph& graph = call.graph;
  const std::string_view key = format(graph.arena, {kTextLabelsKey, graph.builder.origin->name});
  Vector<Property>& entries = graph.conversion.module.metadata;
  if (labels.empty() || any_of(entries, [&](const Property& entry) { return entry.key == key; }))
    return;
  Text list(graph.arena);
  for (const std::string_view label : labels) list.add({label}).put('\0');
  entries.push_back({key, list.view()});
}

class Labels {
 public:
  Labels(const Call& call, std::string_view numbers_name)
      : numbers_(call.integers(numbers_name)), texts_(call.texts("classlabels_strings")) {
    call.require(count() > 0, {"it has no labels"});
    Text list(call.graph.arena);
    for (int i = 0; i < texts_.size(); ++i)
      list.add({i > 0 ? ", " : "", i, " for ", Quoted{texts_[i]}});
    if (!texts_.empty())
      warn(call.graph, WarningCode::InterfaceChanged, {"the labels become indices: ", list.view()});
    keep_text_labels(call, texts_);
  }

  int count() const { return texts_.empty() ? numbers_.size() : texts_.size(); }

  /// The label of each class, which a list of int32 gives.
  Value of(Value classes) const {
    bool are_indices = true;
    for (int i = 0; i < numbers_.size(); ++i) are_indices &= numbers_[i] == i;
    if (are_indices || !texts_.empty()) return cast(classes, Type::Int64);
    // TFLite Micro gathers floats, but no integers.
    const bool fit_floats =
        all_of(numbers_, [](int64_t n) { return n > -(1 << 24) && n < 1 << 24; });
    const Type type = fit_floats ? Type::Float32 : Type::Int64;
    return cast(gather(constant_list(classes.graph(), type, numbers_), classes, 0), Type::Int64);
  }

  Value of_highest(Value scores) const { return of(flatten(arg_max(scores, 1))); }

 private:
  Span<const int64_t> numbers_;
  Span<const std::string_view> texts_;
};

}  // namespace classical

namespace ops::ml {
using namespace classical;
}  // namespace ops::ml

ONNX2LITE_DETAIL_END

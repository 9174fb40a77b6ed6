// What ai.onnx.ml does to features before a model, and to its scores after it.
#pragma once

#include "onnx2lite/ops/ml/labels_and_scores.hpp"
#include "onnx2lite/primitives/infinity.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace ops::ml {

struct Scaler {
  static constexpr OpInfo info = ml_op("Scaler", "offset scale", "SUB MUL");
  static void build(Call& call) {
    Value x = as_float32(call.input(0, 1));
    if (call.has("offset")) x = x - reals_of(call, "offset");
    call.set_typed_output(0, call.has("scale") ? x * reals_of(call, "scale") : x);
  }
};

struct Normalizer {
  static constexpr OpInfo info = ml_op("Normalizer", "norm", "SUM DIV");
  static void build(Call& call) {
    const Value x = as_float32(call.input(0, 1, 2));
    const Axes last{x.rank() - 1};
    const std::string_view kind = call.choice("norm", "MAX L1 L2");
    Value norm = reduce_max(x, last);
    if (kind == "L1") norm = reduce_sum(abs(x), last);
    if (kind == "L2") norm = sqrt(reduce_sum(square(x), last));
    call.set_typed_output(0, x / select(equal(norm, 0), 1, norm));
  }
};

struct Imputer {
  static constexpr OpInfo info =
      ml_op("Imputer",
            "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
            "EQUAL SELECT_V2");
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    if (!is_float(x.type())) {
      const Value replaced =
          integer_scalar(call.graph, x.type(), call.integer("replaced_value_int64", 0));
      return select(equal(x, replaced),
                    constant_list(call.graph, x.type(), call.integers("imputed_value_int64s")), x);
    }
    const float replaced = call.real("replaced_value_float", 0);
    return select(std::isnan(replaced) ? is_nan(x) : equal(x, replaced),
                  cast(reals_of(call, "imputed_value_floats"), x.type()), x);
  }
};

struct Binarizer {
  static constexpr OpInfo info = ml_op("Binarizer", "threshold", "LESS CAST");
  static Value build(Call& call) {
    const Value x = before_jump(call.input(0));
    const float threshold = call.real("threshold", 0);
    return cast(x > (is_float(x.type()) ? threshold : std::floor(threshold)), x.type());
  }
};

struct LabelEncoder {
  static constexpr OpInfo info =
      ml_op("LabelEncoder",
            "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
            "keys_tensor values_floats values_int64s values_tensor",
            "EQUAL REDUCE_MAX GATHER", "numbers only");
  static void build(Call& call) {
    Graph& graph = call.graph;
    const Value keys = listed(call, "keys");
    const Value values = listed(call, "values");
    call.require(keys.size() == values.size(),
                 {"it has ", keys.size(), " keys and ", values.size(), " values"});
    const Value x = unsqueeze(flatten(call.input(0)), 1);
    Value matches = equal(x, cast(keys, x.type()));
    if (is_float(x.type()) && !is_all(not_equal(keys, keys), 0))
      matches = logical_or(matches, logical_and(not_equal(x, x), not_equal(keys, keys)));
    // The last key that matches wins. Position 0 is the default.
    const Value positions = reduce_max(
        cast(matches, Type::Float32) * (iota(graph, keys.size(), Type::Float32) + 1), {1});
    const Value table = concat({flatten(cast(default_of(call, values), values.type())), values}, 0);
    call.set_typed_output(
        0, gather(table, reshape(cast(positions, Type::Int32), call.input(0).shape()), 0));
  }

 private:
  static Value listed(const Call& call, const char* kind) {
    const auto name = [&](const char* end) { return format(call.graph.arena, {kind, end}); };
    if (call.has(name("_int64s")))
      return constant_list(call.graph, Type::Int64, call.integers(name("_int64s")));
    return reals_of(call, name("_floats"), name("_tensor"));
  }

  static Value default_of(const Call& call, Value values) {
    if (call.has("default_tensor")) return call.tensor_value("default_tensor");
    if (is_float(values.type())) return scalar_like(values, call.real("default_float", -0.0F));
    return integer_scalar(call.graph, Type::Int64, call.integer("default_int64", -1));
  }
};

struct OneHotEncoder {
  static constexpr OpInfo info = ml_op("OneHotEncoder", "cats_int64s zeros", "EQUAL CAST",
                                       "numbers only; an unknown category gives zeros");
  static void build(Call& call) {
    const Value x = cast(before_jump(call.input(0)), Type::Int64);
    const Value categories = constant_list(call.graph, Type::Int64, call.integers("cats_int64s"));
    call.set_typed_output(0, cast(equal(unsqueeze(x, x.rank()), categories), Type::Float32));
  }
};

struct ArrayFeatureExtractor {
  static constexpr OpInfo info = ml_op("ArrayFeatureExtractor", "", "GATHER");
  static Value build(Call& call) {
    const Value x = with_rank(call.input(0, 1), std::max(call.input(0).rank(), 2));
    return gather(x, cast(flatten(call.input(1)), Type::Int32), x.rank() - 1);
  }
};

struct FeatureVectorizer {
  static constexpr OpInfo info = ml_op("FeatureVectorizer", "inputdimensions", "CONCATENATION");
  static void build(Call& call) {
    const Span<const int64_t> widths = call.integers("inputdimensions");
    const Span<Value> parts = call.inputs();
    call.require(widths.size() == parts.size(),
                 {"inputdimensions must have a number for each input"});
    for (int i = 0; i < parts.size(); ++i)
      parts[i] = with_length(samples_of(call, i), 1, widths[i]);
    call.set_typed_output(0, concat(parts, 1));
  }
};

struct ZipMap {
  static constexpr OpInfo info =
      ml_op("ZipMap", "classlabels_int64s classlabels_strings", "", "gives its input");
  static Value build(Call& call) {
    warn(call.graph, WarningCode::InterfaceChanged,
         {"TFLite has no maps, so this stays a tensor with a column for each label"});
    keep_text_labels(call, call.texts("classlabels_strings"));
    return call.input(0);
  }
};

}  // namespace ops::ml

ONNX2LITE_DETAIL_END

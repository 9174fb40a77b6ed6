// All that calibration learns from the samples. It is enough to make the same file again.
#pragma once

#include <map>
#include <string>

#include "onnx2lite/calibration/histogram.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A tensor is stored as (value - shift) / scale, channel by channel.
struct Equalization {
  std::vector<float> scales;
  std::vector<float> shifts;  ///< Empty if all are 0.
};

/// How far each weight lies from its nearest integer.
struct Rounding {
  static constexpr int kFurthest = 4;

  std::vector<std::int8_t> steps;
  uint32_t checksum = 0;  ///< Of the nearest integers, so that other weights are left alone.
};

struct TensorStatistics {
  Histogram histogram;
  Histogram equalized;        ///< The same after its Equalization.
  Equalization equalization;  ///< On the first of the tensors that share it.
  double terms = 0;           ///< For the result of a sum; see summed_terms().
  uint32_t lineage = 0;       ///< See lineages_of().

  // For the result of a node with weights.
  std::vector<double> input_sums;  ///< Of each channel of its input, over `rows`.
  double rows = 0;
  Rounding rounding;
};

/// By a name that stays the same from one conversion of a model to the next.
using Statistics = std::map<std::string, TensorStatistics>;

/// What a node gets in the place of the mode's own precision.
enum class HigherPrecision { Int16, Int8Weights, Float };
inline constexpr const char* kHigherPrecisionNames[] = {"int16", "int8 weights", "float"};

/// The choices that have measured best.
struct Recipe {
  bool grows_float_islands = false;  ///< See grow_float_islands().
  bool keeps_attention_float = false;
  bool equalizes = false;
  bool rounds_adaptively = false;
  bool uses_hybrid_layers = false;
  std::map<std::string, HigherPrecision, std::less<>> raised;  ///< By the name of the ONNX node.
  std::optional<double> target_sqnr;                           ///< What `raised` was chosen for.
};

using TensorKeys = std::vector<std::pair<Value, std::string>>;

/// Names each float tensor after its ONNX value, else after its node.
inline TensorKeys statistics_keys(const Graph& graph) {
  TensorKeys keys;
  std::map<std::string, int> repeats;
  const auto add = [&](Value x, std::string key) {
    if (x.type() != Type::Float32) return;
    const int repeat = repeats[key]++;
    keys.emplace_back(x, repeat == 0 ? key : key.append("#").append(std::to_string(repeat)));
  };
  for (int i = 0; i < graph.main.inputs.size(); ++i)
    add(graph.main.inputs[i], std::string(graph.input_ports[i].name));
  for_each_node(graph.main, [&](const Node& node) {
    const std::string maker =
        std::string(node.origin ? node.origin->name : "").append("/").append(node.name());
    for (const Value y : node.outputs) add(y, y->label ? std::string(y->label->name) : maker);
    for (const Block* body : node.bodies) {
      for (const Value x : body->inputs) add(x, maker);
    }
  });
  return keys;
}

/// Of the first variable, if the node became a loop.
inline std::string key_of_loop(std::string_view node) { return std::string(node).append("/WHILE"); }

ONNX2LITE_DETAIL_END

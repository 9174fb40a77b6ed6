// Which release of TensorFlow Lite first loads each operator version, after runtime_version.cc.
#pragma once

#include "onnx2lite/tflite/versions.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Releases are told by N, as in 2.N. Nothing is known here of those before this one.
inline constexpr int kFirstKnownRelease = 5;

inline int release_of(Builtin builtin, int version) {
  struct Row {
    Builtin builtin;
    uint8_t version;
    uint8_t release;
  };
  static constexpr Row kRows[] = {{Builtin::Add, 4, 6},
                                  {Builtin::Mul, 5, 6},
                                  {Builtin::Conv2D, 6, 9},
                                  {Builtin::FullyConnected, 12, 17},
                                  {Builtin::TransposeConv, 4, 13},
                                  {Builtin::Cast, 2, 7},
                                  {Builtin::Cast, 3, 8},
                                  {Builtin::Cast, 4, 9},
                                  {Builtin::Cast, 5, 12},
                                  {Builtin::Cast, 7, 17},
                                  {Builtin::Pad, 4, 6},
                                  {Builtin::PadV2, 4, 6},
                                  {Builtin::MirrorPad, 3, 12},
                                  {Builtin::Tile, 3, 8},
                                  {Builtin::Transpose, 6, 12},
                                  {Builtin::Dequantize, 5, 7},
                                  {Builtin::Exp, 2, 12},
                                  {Builtin::Log, 2, 15},
                                  {Builtin::Gelu, 1, 9},
                                  {Builtin::Sign, 1, 11},
                                  {Builtin::Atan2, 1, 10},
                                  {Builtin::ReduceAll, 1, 6},
                                  {Builtin::RandomUniform, 1, 8},
                                  {Builtin::RandomStandardNormal, 1, 8},
                                  {Builtin::DynamicUpdateSlice, 1, 9},
                                  {Builtin::UnsortedSegmentSum, 1, 10},
                                  {Builtin::UnsortedSegmentProd, 1, 10},
                                  {Builtin::UnsortedSegmentMax, 1, 10},
                                  {Builtin::UnsortedSegmentMin, 1, 11},
                                  {Builtin::Bitcast, 1, 13},
                                  {Builtin::BitwiseXor, 1, 13},
                                  {Builtin::RightShift, 1, 13}};
  int release = kFirstKnownRelease;
  for (const Row& row : kRows) {
    if (row.builtin == builtin && row.version <= version) release = row.release;
  }
  return release;
}

/// The release that Options::runtime_version names.
inline int oldest_release(Graph& graph) {
  std::string_view text = graph.options.runtime_version;
  if (text.empty()) return INT_MAX;
  int release = 0;
  const bool is_second = text.size() > 2 && text[0] == '2' && text[1] == '.';
  for (text.remove_prefix(is_second ? 2 : text.size());
       !text.empty() && text[0] >= '0' && text[0] <= '9' && release < 100; text.remove_prefix(1))
    release = release * 10 + text[0] - '0';
  if (release < kFirstKnownRelease || (!text.empty() && text[0] != '.')) {
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"the runtime version must be that of TensorFlow Lite, from 2.5 on; the ai-edge-litert "
            "packages need none"});
  }
  return release;
}

inline int release_needed(const Node& node) {
  // No version tells FULLY_CONNECTED on integers with a scale per channel, so the hybrid's stands
  // in.
  const bool has_channel_scales = node.is(Builtin::FullyConnected) &&
                                  is_quantized(node.inputs[1]) &&
                                  node.inputs[1]->quantization->is_per_axis();
  return release_of(node.builtin(), has_channel_scales ? 12 : version_of(node));
}

inline bool is_too_new(const Node& node) {
  return release_needed(node) > oldest_release(node.graph());
}

ONNX2LITE_DETAIL_END

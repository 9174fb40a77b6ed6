// What the graphs of one conversion share: what was asked for, and what has come of it.
#pragma once

#include "onnx2lite/api/options.hpp"
#include "onnx2lite/api/result.hpp"
#include "onnx2lite/ir/backend.hpp"
#include "onnx2lite/ir/node.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Source;

struct Property {
  std::string_view key;
  std::string_view value;
  bool is_for_runtime = false;  ///< Else a key that a runtime would act on gets a prefix.
};

struct PassRecord {
  std::string_view name;
  int matched = 0;
  int rewritten = 0;
};

/// Where TFLite Micro is to put the tensors.
struct ArenaPlan {
  Span<const int32_t> offsets;  ///< By tensor id; -1 for a constant.
  int64_t tensor_bytes = 0;
  ArenaSize size;
};

struct Conversion {
  Arena& arena;
  const Options& options;
  const Backend& backend;
  int oldest_release = INT_MAX;  ///< The Release that Options::runtime_version names.
  const Source* source = nullptr;
  uint64_t model_bytes = 0;    ///< The size of the ONNX model with its external data.
  bool has_own_cache = false;  ///< The model's past and present are not the file's.

  // Diagnostics.
  Vector<Error> errors{arena};
  Vector<Warning> warnings{arena};
  Vector<Origin*> origins{arena};
  Vector<PassRecord> passes{arena};  ///< The last is the one that runs.
  int64_t rewrite_count = 0;

  // Results.
  Span<Graph* const> signatures{};   ///< All those of the file, if a pass has made several.
  Vector<Property> metadata{arena};  ///< Becomes the file's metadata.
  const ArenaPlan* arena_plan = nullptr;
  const char* advice = "";  ///< See Model::advice.
  uint64_t file_bytes = 0;  ///< Known once it is written.
};

ONNX2LITE_DETAIL_END

// What the graphs of one conversion share: what was asked for, and what has come of it.
#pragma once

#include "onnx2lite/api/options.hpp"
#include "onnx2lite/api/result.hpp"
#include "onnx2lite/api/sink.hpp"
#include "onnx2lite/ir/backend.hpp"
#include "onnx2lite/ir/node.hpp"

namespace onnx2lite {
struct AttachedFile;
}

ONNX2LITE_DETAIL_BEGIN

class InputShapes;
struct Source;
namespace onnx {
struct Model;
struct ValueInfo;
}  // namespace onnx

struct Property {
  std::string_view key;
  std::string_view value;
  bool is_for_runtime = false;  ///< Else a key that a runtime would act on gets a prefix.
};

/// With the name of a node after it, the key of that classifier's labels.
inline constexpr std::string_view kTextLabelsKey = "onnx2lite.labels:";

struct Signature {
  std::string_view name;
  Graph* graph;
};

/// What one file holds. Each graph has tensors and nodes of its own; constants share their
/// elements.
struct Module {
  /// The one that the result and the report describe.
  Graph& first_graph() const { return *signatures[0].graph; }

  Span<const Signature> signatures;
  Vector<Property> metadata;
  Span<const AttachedFile> attachments = {};  ///< The files that the metadata names.
  /// Gives their archive, which follows all else at that offset.
  Bytes (*archive)(Graph&, uint64_t offset) = nullptr;
};

/// The elements of a TensorProto that does not hold them as raw bytes.
struct LoadedTensor {
  const uint8_t* message;
  Bytes elements;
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

struct FasterKernels;
struct SignatureRounds;
struct StripLifetimes;
struct TaskPlan;

struct Conversion {
  Arena& arena;
  const Options& options;
  const Backend& backend;
  Arena& scratch = arena;        ///< For what only the running pass needs. The next has it again.
  int oldest_release = INT_MAX;  ///< The Release that Options::runtime_version names.
  const Source* source = nullptr;
  void (*edit_model)(Graph&, onnx::Model&) = nullptr;  ///< Sees each model before it is built.
  /// Takes the place of add_port(), and gives what the model is to read.
  Value (*adapt_input)(Graph&, InputShapes&, const onnx::ValueInfo&) = nullptr;
  TaskPlan* task = nullptr;
  Sink* sink = nullptr;
  uint64_t model_bytes = 0;    ///< The size of the ONNX model with its external data.
  bool has_own_cache = false;  ///< The model's past and present are not the file's.
  HashSet<LoadedTensor> loaded_tensors{arena};

  int next_pass = 0;                ///< A pass may set it back.
  std::string_view signature = {};  ///< The one of Options::signatures that is at hand.
  SignatureRounds* rounds = nullptr;

  bool is_guarded = false;  ///< The back end has put in its guards, and no user's pass undid them.
  int checked_tensors = 0;  ///< How many there were at the last check.
  const FasterKernels* faster_kernels = nullptr;  ///< The arena's plan allows for them.
  const StripLifetimes* strips = nullptr;         ///< Set once the graph has any.

  // Diagnostics.
  Vector<Error> errors{arena};
  Vector<Warning> warnings{arena};
  NameMap<bool> was_warned{arena};  ///< By message.
  bool is_trial = false;            ///< See as_trial().
  Vector<Origin*> origins{arena};
  Vector<PassRecord> passes{arena};  ///< The last is the one that runs.
  int64_t rewrite_count = 0;
  const char* last_rule = nullptr;  ///< The one at which Debugging::stop_after stopped.

  // For the self-check.
  Graph* imported = nullptr;  ///< The graph before any pass has rewritten it.
  /// Some of a Calibration's: a constant for each input, in the layout of the file.
  Span<const Span<const Value>> samples = {};

  // Results.
  Module module{{}, Vector<Property>(arena)};
  const ArenaPlan* arena_plan = nullptr;
  std::string_view advice = {};      ///< See Model::advice.
  std::string_view additions = {};   ///< See Model::additions.
  bool is_growth_explained = false;  ///< By one of those.
  const SelfCheckResult* self_check = nullptr;
  uint64_t file_bytes = 0;  ///< Known once it is written.
};

ONNX2LITE_DETAIL_END

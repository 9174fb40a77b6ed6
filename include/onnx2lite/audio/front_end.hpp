// Options::audio. The front end becomes the first node of the ONNX model, and `audio` its input. So
// the model is built for the true sizes of its features, and every option applies to `audio`.
#pragma once

#include "onnx2lite/audio/features.hpp"
#include "onnx2lite/import/model.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace audio {

inline constexpr std::string_view kInputName = "audio";

/// Gives the features, and their mask. Rounding its steps would drown the quiet bands.
inline constexpr OpInfo kFrontEnd{"AudioFrontEnd",     1, "", "", "", "onnx2lite",
                                  Precision::KeptFloat};

inline void check_settings(Graph& graph, const AudioOptions& options) {
  const auto require_range = [&](const char* what, int64_t value, int64_t least, int64_t most) {
    require_option(graph, value >= least && value <= most,
                   {"the audio's ", what, " must be from ", least, " to ", most, ", not ", value});
  };
  require_range("sampling rate", options.sampling_rate, 100, 1'000'000);
  require_range("number of bands", options.bands, 1, 1024);
  require_range("frame length", options.frame_length, 4, 4096);
  require_range("hop length", options.hop_length, 1, 4096);
  if (options.extractor == FeatureExtractor::Whisper)
    require_range("number of samples", options.max_length,
                  options.frame_length + options.hop_length, kLargestFloatSize);
  if (options.extractor == FeatureExtractor::Ast)
    require_range("number of frames", options.max_length, 1,
                  kLargestFloatSize / options.hop_length);
  require_option(graph, options.deviation != 0, {"the audio's deviation is 0"});
  const bool computes = options.extractor != FeatureExtractor::Wav2Vec2 ||
                        options.normalizes_mean || options.normalizes_variance;
  const bool rounds_to_half = graph.backend().float_bits < 32 && !graph.options().allow_narrowing;
  require_option(graph, !computes || !rounds_to_half,
                 {"half precision cannot hold the front end of --audio; convert for the CPU, or "
                  "pass --allow-narrowing and set the runtime to float32"});
  require_option(graph, !computes || !graph.options().integer_only,
                 {"the front end of --audio needs float32, so it takes no --integer-only"});
}

inline const onnx::ValueInfo* input_named(const onnx::Graph& model, std::string_view name) {
  for (const onnx::ValueInfo& input : model.inputs) {
    if (input.name == name) return &input;
  }
  return nullptr;
}

/// Beside tokens, the mask is theirs.
inline const onnx::ValueInfo* mask_input(const onnx::Graph& model) {
  return input_named(model, "input_ids") ? nullptr : input_named(model, "attention_mask");
}

/// By Transformers' names, or else the only one. The decoder that goes with an encoder has none.
inline const onnx::ValueInfo* features_input(const onnx::Graph& model) {
  for (const char* name : {"input_features", "input_values"}) {
    if (const onnx::ValueInfo* input = input_named(model, name)) return input;
  }
  const onnx::ValueInfo* mask = mask_input(model);
  if (model.inputs.size() != (mask ? 2 : 1)) return nullptr;
  return &model.inputs[mask == model.inputs.data() ? 1 : 0];
}

/// Open, unless the model fixes its frames and the front end does not pad to them.
inline int64_t samples_of(const onnx::ValueInfo& features, const AudioOptions& options) {
  const int64_t length = features.shape.size() > 1 ? features.shape[1].size : -1;
  if (length < 0 || length > INT32_MAX) return -1;
  if (options.extractor == FeatureExtractor::Speech2Text) return samples_for(options, length);
  if (options.extractor == FeatureExtractor::SeamlessM4T) return samples_for(options, 2 * length);
  return options.extractor == FeatureExtractor::Wav2Vec2 ? length : -1;
}

inline void prepend_front_end(Graph& graph, onnx::Model& model) {
  onnx::Graph& source = model.graph;
  const onnx::ValueInfo* features = features_input(source);
  if (!features) return;
  const onnx::ValueInfo* mask = mask_input(source);
  const Type type = element_type(graph, features->element_type);
  require_option(graph, is_float(type) && type != Type::Float64,
                 {"--audio gives float32 features, which ", Quoted{features->name}, " is not"});
  require_option(graph, !input_named(source, kInputName),
                 {"--audio adds the input 'audio', which the model has already; rename that"});

  Arena& arena = graph.arena;
  const Span<onnx::Dimension> shape = arena.array<onnx::Dimension>(2);
  shape[0] = features->shape.empty() ? onnx::Dimension{-1, "batch_size"} : features->shape[0];
  shape[1] = {samples_of(*features, *graph.options().audio), "samples"};
  Vector<onnx::ValueInfo> inputs(arena);
  for (const onnx::ValueInfo& input : source.inputs) {
    if (&input == features) {
      inputs.push_back({kInputName, true, true, static_cast<int64_t>(Type::Float32), shape});
    } else if (&input != mask) {
      inputs.push_back(input);
    }
  }
  Vector<std::string_view> names(arena);
  names.append({kInputName, features->name, mask ? mask->name : ""});
  const Span<std::string_view> operands = names;
  Vector<onnx::Node> nodes(arena);
  nodes.push_back({"audio_front_end",
                   kFrontEnd.op_type,
                   kFrontEnd.domain,
                   "",
                   operands.first(1),
                   operands.from(1),
                   {}});
  nodes.append(source.nodes);
  source.inputs = inputs;
  source.nodes = nodes;
}

/// The model as its file has it, as far as the inputs go.
inline onnx::Graph before_editing(Arena& arena, const onnx::Graph& model) {
  constexpr int kInputsField = 11;
  return {{}, {}, onnx::read_value_infos(arena, model.message, kInputsField), {}, {}};
}

/// The batch is left aside, since an option may have changed it.
inline void require_shape(Value features, const onnx::ValueInfo& input) {
  require_option(features.graph(), !input.has_shape || input.shape.size() == features.rank(),
                 {"it gives ", features.shape(), ", but ", Quoted{input.name}, " has ",
                  input.shape.size(), " axes"});
  for (int axis = 1; axis < input.shape.size(); ++axis) {
    const int64_t size = input.shape[axis].size;
    require_option(features.graph(), size < 0 || features.dim(axis) == size,
                   {"it gives ", features.shape(), ", but ", Quoted{input.name}, " has ", size,
                    " on axis ", axis});
  }
}

/// 1 at the real positions, for one example.
inline Value mask_of(const Features& features, Type type) {
  Graph& graph = features.values.graph();
  if (features.real_length == features.length) return scalar(graph, type, 1);
  return cast(iota(graph, features.length) < dim_scalar(graph, features.real_length), type);
}

inline void build_front_end(Call& call) {
  const onnx::Graph model = before_editing(call.graph.scratch, call.owner);
  const Value samples = call.input(0, 2, 2);
  const Features features = features_of(samples, *call.graph.options().audio);
  if (const onnx::ValueInfo* input = features_input(model)) require_shape(features.values, *input);
  call.set_output(0, features.values);
  if (const onnx::ValueInfo* mask = mask_input(model)) {
    const Value row = mask_of(features, element_type(call.graph, mask->element_type));
    call.set_typed_output(1, broadcast_to(row, {samples.dim(0), features.length}));
  }
}

inline void require_front_end(Graph& graph) {
  const bool is_built = any_of(graph.conversion.origins, [](const Origin* origin) {
    return origin->op_type == kFrontEnd.op_type && origin->is_built;
  });
  require_option(graph, is_built && contains(port_names(graph, graph.input_ports), kInputName),
                 {"--audio needs a model that reads input_features or input_values, or has only "
                  "one input"});
}

}  // namespace audio

namespace passes {

struct AudioFrontEnd : Pass {
  static constexpr std::string_view name = "AudioFrontEnd";

  static void run(Graph& graph) {
    if (!graph.options().audio) return;
    audio::check_settings(graph, *graph.options().audio);
    Source source = *graph.conversion.source;
    Vector<OpEntry> operators(graph.arena);
    operators.append(source.ops);
    operators.push_back({&audio::kFrontEnd, audio::build_front_end});
    source.ops = operators;
    graph.conversion.source = graph.arena.make(source);
    graph.conversion.edit_model = audio::prepend_front_end;
    graph.builder.defer(audio::require_front_end);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

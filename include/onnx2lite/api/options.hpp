// What the caller can ask of a conversion.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx2lite/api/allocator.hpp"
#include "onnx2lite/api/cpu.hpp"
#include "onnx2lite/api/element_type.hpp"
#include "onnx2lite/api/target.hpp"
#include "onnx2lite/api/view.hpp"

namespace onnx2lite::detail {

/// Options is one type in a program that mixes both exception modes, so it points to these bases,
/// and a conversion checks that the object is of its own mode.
struct ExceptionModeTag {
  bool uses_exceptions;
};
struct AnyObserver : ExceptionModeTag {};
struct AnyCalibrator : ExceptionModeTag {
  explicit AnyCalibrator(ExceptionModeTag mode) : ExceptionModeTag(mode) {}

  /// Whether the steps of this recurrent node are to stay unrolled, if they are few.
  virtual bool wants_unrolled(std::string_view /*node*/) const { return false; }
  /// Whether its ranges are those of a loop.
  virtual bool has_loop(std::string_view /*node*/) const { return false; }

 protected:
  ~AnyCalibrator() = default;
};

}  // namespace onnx2lite::detail

namespace onnx2lite {

class Workers;

/// Where an input or output has its channels: on axis 1, as in ONNX, or last.
enum class Layout { ChannelsFirst, ChannelsLast };

/// How to quantize a float model.
enum class Quantize { None, Float16, Dynamic, Int8, Int16x8, Int4 };

/// A setting for the tensor or dimension of that name. Of two for one name, the last counts.
template <class T>
struct Named {
  std::string name;
  T value;
};

/// One size for a dimension or for "batch", or the shape of an input, each by its name.
using Sizes = std::vector<Named<std::vector<std::int64_t>>>;

/// An input's pixels become (pixel - mean) / deviation. One number each, or one per channel.
struct Normalization {
  std::vector<float> mean;
  std::vector<float> deviation;
};

/// real = (integer - zero_point) * scale
struct ScaleAndZeroPoint {
  float scale = 1;
  std::int32_t zero_point = 0;
};

/// Past one of these, a model is refused with ErrorCode::LimitExceeded.
struct Limits {
  int nesting = 32;                                     ///< Of subgraphs and function calls.
  int rank = 16;                                        ///< Of any tensor; at most 16.
  int nodes = 1'000'000;                                ///< After inlining and unrolling.
  std::uint64_t folded_bytes = std::uint64_t{1} << 30;  ///< Made by folding, beyond the weights.
};

/// How far a conversion has come. `stage` lives until the callback returns.
struct Progress {
  std::string_view stage;
  std::uint64_t done = 0;
  std::uint64_t total = 0;  ///< 0 if it is not known.
};

/// For finding the rewrite that is at fault. Without a rewrite the file is slower, or is refused.
struct Debugging {
  std::vector<std::string> disabled_rules;
  std::optional<std::int64_t> stop_after;  ///< So many rewrites. A warning names the last one.
};

struct CacheDescriptions;
struct Generation;
struct TaskOptions;

/// For a decoder with past and present tensors. See language.hpp.
struct CacheOptions {
  /// The cache's positions, one for each token. With 0, LiteRT-LM sizes it and each prompt itself.
  std::int64_t places = 0;
  /// How many tokens `prefill` takes at once. 0 stands for 128, or for a quarter of a small cache.
  std::int64_t prefill_length = 0;
  /// Keeps to what LiteRT-LM needs, and lets 4-bit kernels round their inputs.
  bool is_for_litert_lm = false;
  /// The most tokens that the model has positions for. Only LiteRT-LM cannot do with 0 for unknown.
  std::int64_t context_length = 0;
  Bytes encoder = {};                      ///< The other files of the export, if it has them.
  Bytes decoder_without_past = {};         ///< Unless it is merged with the one that is converted.
  const Generation* generation = nullptr;  ///< Puts the loop into the file, in place of `places`.
  CacheDescriptions* descriptions = nullptr;  ///< Filled in for LiteRtLmSink.
};

/// Transformers' classes of these names, with FeatureExtractor after them.
enum class FeatureExtractor { Whisper, Ast, Speech2Text, SeamlessM4T, Wav2Vec2 };

/// How samples become the features that a model takes. See audio.hpp.
struct AudioOptions {
  FeatureExtractor extractor = FeatureExtractor::Whisper;
  int sampling_rate = 16000;
  int bands = 80;
  int frame_length = 400;  ///< In samples, as is the hop.
  int hop_length = 160;
  std::int64_t max_length = 480000;  ///< What Whisper pads the samples to, and Ast the frames.
  float padding_value = 0;           ///< For Whisper's samples and SeamlessM4T's frames.
  /// Over time: of the samples for Whisper and Wav2Vec2, of each band for all others but Ast.
  bool normalizes_mean = false;
  bool normalizes_variance = false;
  float mean = 0;  ///< Ast gives (features - mean) / deviation.
  float deviation = 1;
};

/// The library only reads this, and keeps nothing of it after convert() returns.
struct Options {
  // Shapes and the interface.
  std::vector<Named<std::vector<std::int64_t>>> shapes;  ///< Pins inputs' shapes.
  /// Pins named dimensions. -1 lets the sizes of one name differ.
  std::vector<Named<std::int64_t>> dims;
  std::optional<std::int64_t> batch;     ///< Pins the inputs' batch.
  std::vector<Named<Sizes>> signatures;  ///< Each is the model at other sizes.
  std::vector<Named<double>> values;     ///< Makes scalar inputs constants.
  std::vector<std::string> inputs;       ///< Cuts the model at these tensors.
  std::vector<std::string> outputs;
  /// ChannelsLast moves axis 1 last on those inputs and outputs where that saves a transpose.
  Layout io_layout = Layout::ChannelsFirst;
  std::vector<Named<Layout>> layouts;  ///< Forces the layout of single inputs and outputs.
  /// Adds or drops the conversion from or to float, or with Int32 narrows an int64 input. An empty
  /// name stands for all.
  std::vector<Named<ElementType>> input_types;
  std::vector<Named<ElementType>> output_types;
  /// Ties each state input to the output that `value` names: one type, layout and quantization.
  std::vector<Named<std::string>> states;
  std::optional<std::int64_t> fixed_nms;  ///< Pads NonMaxSuppression's result to this many rows.
  /// Lets a call with an open batch or length of 0 succeed, where it might otherwise fail.
  bool allow_empty_batch = false;

  // The runtime.
  Target target = Target::LiteRt;
  std::string runtime_version;  ///< The oldest TensorFlow Lite to load the file, as "2.14".
  bool group_conv = true;       ///< False splits grouped convolutions.
  bool allow_float16 = false;   ///< Lets XNNPACK compute in half precision, on cores that can.
  bool winograd = false;        ///< Makes large convolutions faster, and the file larger.
  bool allow_custom = false;    ///< Writes unknown operators as custom operators.
  /// Computes float64, and integers that may not fit, in 32 bits where the target has no more.
  bool allow_narrowing = false;
  bool allow_newer_opset = false;  ///< Takes the operators of an unknown opset to be unchanged.

  // Microcontrollers.
  Cpu cpu = Cpu::Any;  ///< The arena is sized for this core alone, or for the worst of all.
  std::optional<std::int64_t> max_arena;  ///< Makes the model fit so many bytes, or refuses.
  /// Leaves out what TFLite Micro does not read. LiteRT then refuses the file.
  bool strip = false;
  bool fused_lstm = false;  ///< Uses TFLite's own LSTM, which keeps its state between calls.

  // Quantization.
  Quantize quantize = Quantize::None;
  int block_size = 32;  ///< How many weights share a scale under Quantize::Int4.
  detail::AnyCalibrator* calibration = nullptr;  ///< A Calibration. Int8 and Int16x8 need it.
  bool integer_only = false;  ///< Leaves no float operator between inputs and outputs, or refuses.
  std::vector<std::string> keep_float;  ///< Node names or operator types.
  bool split_outputs = false;           ///< Gives each part of a concatenated output its own scale.
  /// Folded into the model. An empty name stands for the only input that is no state, or among
  /// several for the images.
  std::vector<Named<Normalization>> normalizations;
  /// Pins the quantization of inputs. An empty name stands for all.
  std::vector<Named<ScaleAndZeroPoint>> input_scales;

  // Language models.
  std::optional<CacheOptions> kv_cache;

  // Audio.
  std::optional<AudioOptions> audio;  ///< Makes the file take samples, as the input `audio`.

  // MediaPipe.
  const TaskOptions* task = nullptr;  ///< The task to make the file for, or labels. See task.hpp.

  // Resources and callbacks.
  Limits limits;
  detail::AnyObserver* observer = nullptr;  ///< A Report to fill in.
  Allocator* allocator = nullptr;           ///< Null stands for malloc.
  Workers* workers = nullptr;  ///< They share the quantizing of large weights. See threads.hpp.
  /// Returns the whole file that a tensor's external data names, or nothing. The location comes
  /// from the model and is not to be trusted. The bytes must live until convert() returns.
  std::function<std::optional<Bytes>(std::string_view location)> external_data;
  /// Returning false ends the conversion with ErrorCode::Cancelled.
  std::function<bool(const Progress&)> progress;

  // Finding a fault.
  bool self_check = true;  ///< False turns passes::SelfCheck off, where a converter has it.
  Debugging debugging;
  /// Receives the graph as text after each stage. The views live until the callback returns.
  std::function<void(std::string_view stage, std::string_view text)> dump_ir;
};

/// What convert() uses if it is given none. In a header of --emit-header, these are its flags. It
/// is static since one program may have several such headers.
static inline Options default_options() { return {}; }

}  // namespace onnx2lite

namespace onnx2lite::detail {

/// Whether a mode quantizes activations, whose ranges it must then measure.
constexpr bool needs_calibration(Quantize mode) {
  return mode == Quantize::Int8 || mode == Quantize::Int16x8;
}

/// Whether a mode quantizes the weights alone.
constexpr bool keeps_float_activations(Quantize mode) {
  return mode != Quantize::None && !needs_calibration(mode);
}

/// Whether a mode lets kernels round their float inputs as they run.
constexpr bool rounds_inputs(Quantize mode) {
  return mode == Quantize::Dynamic || mode == Quantize::Int4;
}

}  // namespace onnx2lite::detail

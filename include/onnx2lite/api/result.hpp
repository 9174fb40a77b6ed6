// What a conversion gives back.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "onnx2lite/api/arena_size.hpp"
#include "onnx2lite/api/diagnostic.hpp"
#include "onnx2lite/api/element_type.hpp"
#include "onnx2lite/api/pool.hpp"
#include "onnx2lite/api/view.hpp"

namespace onnx2lite {

/// An input or output of the written file.
struct TensorDescription {
  std::string_view name;
  ElementType type = ElementType::Undefined;
  View<std::int32_t> shape;  ///< -1 for a size that can vary.
  bool is_channels_last = false;
  bool is_normalized = false;  ///< An input whose Normalization is built into the file.
  /// For a SampleSource: the open first axis is no batch, so an array's rows are one sample.
  bool is_sequence = false;
  float scale = 0;  ///< 0 if it is not quantized.
  std::int32_t zero_point = 0;
  /// For an output: its power over that of its error, on the samples of a Calibration. At most 200.
  std::optional<float> sqnr_db = {};
};

struct OperatorCount {
  std::string_view name;  ///< The builtin's, such as "CONV_2D".
  int count = 0;
};

/// What passes::SelfCheck has established. A file that fails it is refused.
struct SelfCheckResult {
  enum class Verdict : std::uint8_t { Skipped, Partly, Passed };

  Verdict verdict = Verdict::Skipped;
  int checked_operators = 0;
  int operators = 0;
  int runs = 0;             ///< On so many sets of inputs.
  const char* reason = "";  ///< Why it did not check all.
};

constexpr std::string_view name_of(SelfCheckResult::Verdict verdict) {
  constexpr const char* kNames[] = {"skipped", "partly", "passed"};
  return kNames[static_cast<int>(verdict)];
}

/// A converted model. Its views live as long as the Result that holds it.
struct Model {
  Bytes bytes;  ///< The file, aligned to 16. Empty if it went to a Sink.
  std::uint64_t size = 0;
  View<TensorDescription> inputs;
  View<TensorDescription> outputs;
  View<OperatorCount> operators;  ///< In the order of first use.
  /// The most bytes of computed tensors that are alive at once: a lower bound for the arena.
  std::uint64_t peak_tensor_bytes = 0;
  std::optional<ArenaSize> arena;  ///< For Target::Micro, with passes::PlanArena.
  std::string_view advice;         ///< An option that would give a much faster file, or nothing.
  SelfCheckResult self_check;
  std::string_view additions;  ///< What options have added to the model, a line for each.
};

/// A value, or the errors that prevented it. It owns what its views point to.
template <class T>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(const T& value, View<Error> errors, View<Warning> warnings, detail::Pool memory)
      : value_(value), errors_(errors), warnings_(warnings), memory_(std::move(memory)) {}

  bool ok() const { return errors().empty(); }
  explicit operator bool() const { return ok(); }

  /// Empty unless ok().
  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

  /// The first error. Only unless ok().
  const Error& error() const { return errors()[0]; }
  View<Error> errors() const { return errors_; }
  View<Warning> warnings() const { return warnings_; }

 private:
  T value_;
  View<Error> errors_;
  View<Warning> warnings_;
  detail::Pool memory_;
};

}  // namespace onnx2lite

// Runs a finished graph as it is, as kernels that round otherwise might, or with a fault.
#pragma once

#include <optional>
#include <vector>

#include "onnx2lite/evaluate/interpreter.hpp"

namespace onnx2lite::command {

/// The elements of a tensor, with reals for quantized integers. The type has one of the lists.
struct Numbers {
  std::vector<float> reals;
  std::vector<std::int64_t> integers;

  std::size_t size() const { return reals.size() + integers.size(); }
};

inline bool holds_reals(detail::Value x) { return detail::is_float(x.type()) || is_quantized(x); }

enum class Noise : std::uint8_t {
  None,
  Faint,  ///< A few times what TFLite's integer kernels err by before they round.
  Strong  ///< More than a step in each integer kernel.
};

struct Trial {
  Noise noise = Noise::None;
  int seed = 0;
  const detail::Node* faulty = nullptr;  ///< It gets a part of its result wrong.
};

class TrialRunner {
 public:
  explicit TrialRunner(const detail::interpreter::Program& program) : program_(program) {}

  /// The outputs. Nothing if a kernel would fail on these inputs, or the run takes too long.
  std::optional<std::vector<Numbers>> run(const std::vector<Numbers>& inputs, Trial trial = {});

  /// The work of all runs so far, as self_check::Budget counts it.
  std::int64_t spent() const { return spent_; }
  bool has_given_up() const { return has_given_up_; }

 private:
  const detail::interpreter::Program& program_;
  std::int64_t spent_ = 0;
  std::int64_t plain_steps_ = 0;  ///< Of the last run without noise or fault.
  bool has_given_up_ = false;
};

}  // namespace onnx2lite::command

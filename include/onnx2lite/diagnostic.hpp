// Errors and warnings as data.
#pragma once

#include <string_view>

namespace onnx2lite {

/// Why a conversion was refused. The numbers and names never change.
enum class ErrorCode {
  MalformedFile = 1,        ///< The bytes are no ONNX model.
  InvalidModel = 2,         ///< The model breaks ONNX's own rules.
  UnsupportedOperator = 3,  ///< The operator is unknown, or outside the OpSet.
  Unsupported = 4,          ///< An attribute, type or shape has no exact lowering.
  OpenDimension = 5,        ///< A size must be pinned.
  InvalidOption = 6,        ///< The options do not fit the model.
  ExternalData = 7,         ///< Weights outside the model are missing or short.
  LimitExceeded = 8,        ///< See Limits.
  OutOfMemory = 9,
  Cancelled = 10,
  WriteFailed = 11,

};

/// How the file departs from the model, or from what was asked. The numbers and names never change.
enum class WarningCode {
  PrecisionLost = 1,
  NewerOpset = 2,
  CustomOperator = 3,
  InterfaceChanged = 4,
  RandomNumbers = 5,
  RunsOnCpu = 6,  ///< The target's accelerator leaves this operator to the CPU.
  MixedRanges = 7,
  OptionIgnored = 8,

};

constexpr std::string_view name_of(ErrorCode code) {
  constexpr const char* kNames[] = {"malformed_file", "invalid_model",  "unsupported_operator",
                                    "unsupported",    "open_dimension", "invalid_option",
                                    "external_data",  "limit_exceeded", "out_of_memory",
                                    "cancelled",      "write_failed"};
  return kNames[static_cast<int>(code) - 1];
}

constexpr std::string_view name_of(WarningCode code) {
  constexpr const char* kNames[] = {"precision_lost",    "newer_opset",    "custom_operator",
                                    "interface_changed", "random_numbers", "runs_on_cpu",
                                    "mixed_ranges",      "option_ignored"};
  return kNames[static_cast<int>(code) - 1];
}

/// The views live as long as the Result that this came from.
template <class Code>
struct Diagnostic {
  Code code;
  std::string_view message;  ///< Complete in itself: it names the node, if there is one.
  std::string_view node;     ///< The ONNX node's name, else its first output's. May be empty.
  std::string_view op_type;
};

using Error = Diagnostic<ErrorCode>;
using Warning = Diagnostic<WarningCode>;

}  // namespace onnx2lite

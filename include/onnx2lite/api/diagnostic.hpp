// Errors and warnings as data.
#pragma once

#include <iterator>
#include <string_view>

namespace onnx2lite {

/// Why a conversion was refused. To store one, take its name_of().
enum class ErrorCode {
  MalformedFile,        ///< The bytes are no ONNX model.
  InvalidModel,         ///< The model breaks ONNX's own rules.
  ExternalData,         ///< Weights outside the model are missing or short.
  UnsupportedOperator,  ///< The operator is unknown, or outside the OpSet.
  Unsupported,          ///< An attribute, type or shape has no exact lowering.
  OpenDimension,        ///< A size must be pinned.
  InvalidOption,        ///< The options do not fit the model.
  LimitExceeded,        ///< See Limits.
  OutOfMemory,
  Cancelled,
  WriteFailed,
  SelfCheckFailed,  ///< The file would not compute what the model does. See self_check.hpp.
};

/// How the file departs from the model, or from what was asked. To store one, take its name_of().
enum class WarningCode {
  // What it computes.
  PrecisionLost,
  LowAccuracy,  ///< On the samples, an output has an SQNR below 15 dB.
  MixedRanges,
  RandomNumbers,
  NewerOpset,
  // How it is run.
  InterfaceChanged,
  SizedByData,  ///< LiteRT learns the size of an output only during the call.
  CustomOperator,
  RunsOnCpu,  ///< The target's accelerator leaves this operator to the CPU.
  FileGrew,   ///< To more than 1.5 times the model.
  // The options.
  OptionIgnored,
  RewritesStopped,  ///< By Debugging::stop_after.
};

constexpr std::string_view name_of(ErrorCode code) {
  constexpr const char* kNames[] = {
      "malformed_file", "invalid_model",  "external_data",  "unsupported_operator",
      "unsupported",    "open_dimension", "invalid_option", "limit_exceeded",
      "out_of_memory",  "cancelled",      "write_failed",   "self_check_failed"};
  static_assert(std::size(kNames) == static_cast<int>(ErrorCode::SelfCheckFailed) + 1);
  return kNames[static_cast<int>(code)];
}

constexpr std::string_view name_of(WarningCode code) {
  constexpr const char* kNames[] = {"precision_lost", "low_accuracy",    "mixed_ranges",
                                    "random_numbers", "newer_opset",     "interface_changed",
                                    "sized_by_data",  "custom_operator", "runs_on_cpu",
                                    "file_grew",      "option_ignored",  "rewrites_stopped"};
  static_assert(std::size(kNames) == static_cast<int>(WarningCode::RewritesStopped) + 1);
  return kNames[static_cast<int>(code)];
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

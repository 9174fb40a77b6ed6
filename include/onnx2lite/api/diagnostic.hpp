// Errors and warnings as data.
#pragma once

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
  switch (code) {
    case ErrorCode::MalformedFile:
      return "malformed_file";
    case ErrorCode::InvalidModel:
      return "invalid_model";
    case ErrorCode::ExternalData:
      return "external_data";
    case ErrorCode::UnsupportedOperator:
      return "unsupported_operator";
    case ErrorCode::Unsupported:
      return "unsupported";
    case ErrorCode::OpenDimension:
      return "open_dimension";
    case ErrorCode::InvalidOption:
      return "invalid_option";
    case ErrorCode::LimitExceeded:
      return "limit_exceeded";
    case ErrorCode::OutOfMemory:
      return "out_of_memory";
    case ErrorCode::Cancelled:
      return "cancelled";
    case ErrorCode::WriteFailed:
      return "write_failed";
  }
  return {};
}

constexpr std::string_view name_of(WarningCode code) {
  switch (code) {
    case WarningCode::PrecisionLost:
      return "precision_lost";
    case WarningCode::LowAccuracy:
      return "low_accuracy";
    case WarningCode::MixedRanges:
      return "mixed_ranges";
    case WarningCode::RandomNumbers:
      return "random_numbers";
    case WarningCode::NewerOpset:
      return "newer_opset";
    case WarningCode::InterfaceChanged:
      return "interface_changed";
    case WarningCode::SizedByData:
      return "sized_by_data";
    case WarningCode::CustomOperator:
      return "custom_operator";
    case WarningCode::RunsOnCpu:
      return "runs_on_cpu";
    case WarningCode::FileGrew:
      return "file_grew";
    case WarningCode::OptionIgnored:
      return "option_ignored";
    case WarningCode::RewritesStopped:
      return "rewrites_stopped";
  }
  return {};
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

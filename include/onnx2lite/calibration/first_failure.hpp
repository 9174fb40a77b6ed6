// A refusal as a value, for code that holds ordinary containers.
#pragma once

#include <string>

#include "onnx2lite/support/arena.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The first refusal, caught so that it can be handed on.
struct FirstFailure {
  ErrorCode code = ErrorCode::InvalidOption;
  std::string cause;

  explicit operator bool() const { return !cause.empty(); }

  /// Runs `work` unless there has been a failure. False if there is one afterwards.
  template <class Work>
  bool attempt(Arena& arena, const Work& work) {
    if (!*this && !arena.attempt(work))
      *this = {arena.failure().code, std::string(arena.failure().cause)};
    return !*this;
  }
};

ONNX2LITE_DETAIL_END

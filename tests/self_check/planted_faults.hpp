// Passes that spoil a graph on purpose, for test_planted_faults.py.
#pragma once

#include <vector>

#include "onnx2lite/passes/pass.hpp"

namespace planted {

/// Each fault counts as a rewrite of this name.
inline constexpr const char* kRule = "planted_fault";

std::vector<onnx2lite::detail::PassEntry> with_fault(
    std::string_view name, onnx2lite::detail::Span<const onnx2lite::detail::PassEntry> passes);

}  // namespace planted

// What a file that generates text needs to know beside its decoder.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace onnx2lite {

/// The greedy loop, as a part of the file. See CacheOptions::generation.
struct Generation {
  std::int64_t new_tokens = 0;                     ///< The most that one call gives.
  std::vector<std::int32_t> stop_tokens;           ///< The loop ends with the first of these.
  std::vector<std::int32_t> suppressed_tokens;     ///< Never chosen.
  std::vector<std::int32_t> suppressed_at_start;   ///< Not chosen as the first new token.
  std::vector<std::string> ignored_settings = {};  ///< Of other ways to choose. Each is warned of.
};

}  // namespace onnx2lite

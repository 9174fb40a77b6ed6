// What a conversion tells LiteRT-LM's container of the caches that it made.
#pragma once

#include <string>
#include <vector>

namespace onnx2lite {

struct CacheDescription {
  std::string name;
  bool holds_values = false;
  int time_axis = -1;  ///< -1 for a state.
};

/// See CacheOptions::descriptions.
struct CacheDescriptions : std::vector<CacheDescription> {};

}  // namespace onnx2lite

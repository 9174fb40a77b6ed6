// The example's model.
#pragma once

#include <fstream>
#include <iterator>
#include <string>

inline std::string digits() {
  std::ifstream file(DIGITS, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

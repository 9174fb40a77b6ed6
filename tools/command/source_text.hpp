// Names, text and numbers as C and C++ spell them.
#pragma once

#include <ostream>
#include <string>
#include <string_view>

namespace onnx2lite::command {

/// With a prefix, so that it is no keyword and starts with no digit.
std::string identifier(const std::string& stem);

std::string string_literal(std::string_view text);

/// Of a finite number, which it gives back exactly.
std::string float_literal(float number);

/// Writes the constants of a header: as `constexpr`, or with a prefix as macros for C.
class Constants {
 public:
  explicit Constants(std::ostream& stream, std::string macro_prefix = {})
      : out(stream), macro_prefix_(std::move(macro_prefix)) {}

  /// The name "ArenaSize" gives kArenaSize, or PREFIX_ARENA_SIZE.
  void define(std::string_view type, std::string_view name, std::string_view value) const;
  /// `values` is the array's initializer.
  void define_array(std::string_view type, std::string_view name, std::string_view values) const;

  std::string name_of(std::string_view name) const;

  std::ostream& out;

 private:
  std::string macro_prefix_;
};

}  // namespace onnx2lite::command

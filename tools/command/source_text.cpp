#include "source_text.hpp"

#include <cctype>
#include <iomanip>
#include <sstream>

namespace onnx2lite::command {

std::string identifier(const std::string& stem) {
  std::string name;
  for (const char c : stem) {
    const bool is_plain = static_cast<unsigned char>(c) < 0x80 && std::isalnum(c) != 0;
    if (is_plain || (!name.empty() && name.back() != '_')) name += is_plain ? c : '_';
  }
  return "model_" + name;
}

// Octal escapes have a fixed length, and an escaped ? cannot begin a trigraph.
std::string string_literal(std::string_view text) {
  std::ostringstream out;
  out << '"' << std::oct << std::setfill('0');
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_printable = byte >= 0x20 && byte <= 0x7E;
    if (is_printable && c != '"' && c != '\\' && c != '?') {
      out << c;
    } else {
      out << '\\' << std::setw(3) << int{byte};
    }
  }
  out << '"';
  return out.str();
}

std::string float_literal(float number) {
  std::ostringstream out;
  out << std::scientific << std::setprecision(8) << number << 'f';
  return out.str();
}

std::string Constants::name_of(std::string_view name) const {
  if (macro_prefix_.empty()) return std::string("k").append(name);
  std::string macro = macro_prefix_;
  for (const char c : name) macro.append(std::isupper(c) != 0 ? "_" : "").push_back(c);
  for (char& c : macro) c = static_cast<char>(std::toupper(c));
  return macro;
}

void Constants::define(std::string_view type, std::string_view name, std::string_view value) const {
  if (macro_prefix_.empty()) {
    out << "constexpr " << type << " " << name_of(name) << " = " << value << ";\n";
  } else {
    out << "#define " << name_of(name) << " (" << value << ")\n";
  }
}

void Constants::define_array(std::string_view type, std::string_view name,
                             std::string_view values) const {
  if (macro_prefix_.empty()) {
    out << "constexpr " << type << " " << name_of(name) << "[] = " << values << ";\n";
  } else {
    out << "#define " << name_of(name) << " " << values << "\n";
  }
}

}  // namespace onnx2lite::command

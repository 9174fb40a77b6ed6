// A model as C++ source for TFLite Micro.
#include <algorithm>
#include <cctype>
#include <iomanip>
#include <map>
#include <sstream>

#include "arena_text.hpp"
#include "listings.hpp"
#include "onnx2lite/ir/builtins.hpp"
#include "onnx2lite/support/span.hpp"

namespace onnx2lite::command {
namespace {

/// With a prefix, so that it is no keyword and starts with no digit.
std::string identifier(const std::string& stem) {
  std::string name;
  for (const char c : stem) {
    const bool is_plain = static_cast<unsigned char>(c) < 0x80 && std::isalnum(c) != 0;
    if (is_plain || (!name.empty() && name.back() != '_')) name += is_plain ? c : '_';
  }
  return "model_" + name;
}

/// Octal escapes have a fixed length, and an escaped ? cannot begin a trigraph.
std::string literal(std::string_view text) {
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

/// The method of MicroMutableOpResolver that adds a builtin.
std::string adder(std::string_view builtin) {
  static const std::map<std::string_view, std::string> kIrregular = {
      {"BATCH_MATMUL", "BatchMatMul"},
      {"CUMSUM", "CumSum"},
      {"PADV2", "PadV2"},
      {"ethos-u", "EthosU"},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"},
      {"TFLite_Detection_PostProcess", "DetectionPostprocess"}};
  if (kIrregular.count(builtin) != 0) return "Add" + kIrregular.at(builtin);
  std::string name = "Add";
  char previous = '_';
  for (const char c : builtin) {
    if (c != '_')
      name +=
          previous == '_' || std::isdigit(previous) != 0 ? c : static_cast<char>(std::tolower(c));
    previous = c;
  }
  return name;
}

void declare_ports(std::ostream& out, const char* side, View<TensorDescription> ports) {
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const TensorDescription& port = ports[i];
    const std::string prefix = side + std::to_string(i);
    out << "\n// " << name_of(port.type) << (port.is_channels_last ? ", channels last" : "")
        << "\n";
    out << "constexpr char " << prefix << "Name[] = " << literal(port.name) << ";\n";
    out << "constexpr int " << prefix << "Rank = " << port.shape.size() << ";\n";
    out << "constexpr int " << prefix << "Shape[] = {" << (port.shape.empty() ? "1" : "");
    for (std::size_t axis = 0; axis < port.shape.size(); ++axis)
      out << (axis > 0 ? ", " : "") << port.shape[axis];
    out << "};\n";
    if (port.scale == 0) continue;
    out << "constexpr float " << prefix << "Scale = " << std::scientific << std::setprecision(8)
        << port.scale << "f;\n";
    out << "constexpr int " << prefix << "ZeroPoint = " << port.zero_point << ";\n";
  }
}

}  // namespace

FirmwareSources firmware_sources(const Model& model, Bytes file, const std::string& stem) {
  const std::string name = identifier(stem);
  std::ostringstream header;
  header << kFirmwareMark << "\n#pragma once\n\n#include <cstddef>\n\nnamespace " << name
         << " {\n\n"
         << "constexpr std::size_t kSize = " << file.size()
         << ";\nalignas(16) extern const unsigned char kData[kSize];\n\n";
  declare_arena(header, model);
  if (detail::any_of(model.operators, [](OperatorCount kind) {
        return kind.name == detail::name_of(detail::Builtin::SequenceLstm);
      }))
    header
        << "\n// The LSTM keeps its state. Call MicroInterpreter::Reset() before each Invoke().\n";
  declare_ports(header, "kInput", model.inputs);
  declare_ports(header, "kOutput", model.outputs);
  header << "\n// Pass a tflite::MicroMutableOpResolver<kOperatorCount>. False if it has no "
            "room.\nconstexpr int kOperatorCount = "
         << model.operators.size()
         << ";\ntemplate <class Resolver>\nbool AddOperators(Resolver& resolver) {\n  return true";
  for (const OperatorCount& kind : model.operators) {
    if (kind.name != "CUSTOM") header << "\n      && resolver." << adder(kind.name) << "() == 0";
  }
  header << ";\n}\n\n}  // namespace " << name << "\n";

  std::string source =
      std::string(kFirmwareMark) + "\n#include \"" + stem +
      ".h\"\n\n"
      "// Define it as __attribute__((section(\"NAME\"))) to place the model.\n"
      "#ifndef ONNX2LITE_MODEL_ATTRIBUTE\n#define ONNX2LITE_MODEL_ATTRIBUTE\n#endif\n\n"
      "alignas(16) const unsigned char " +
      name + "::kData[] ONNX2LITE_MODEL_ATTRIBUTE = {";
  for (std::size_t i = 0; i < file.size(); ++i)
    source.append(i % 24 == 0 ? "\n" : "").append(std::to_string(file[i])).append(",");
  return {header.str(), source + "\n};\n"};
}

}  // namespace onnx2lite::command

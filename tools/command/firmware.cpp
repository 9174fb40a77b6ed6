#include "firmware.hpp"

#include <algorithm>
#include <sstream>

#include "arena_text.hpp"
#include "failure.hpp"
#include "listings.hpp"
#include "resolver_text.hpp"
#include "self_test.hpp"
#include "source_text.hpp"

namespace onnx2lite::command {
namespace {

void declare_ports(const Constants& constants, const char* side, View<TensorDescription> ports) {
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const TensorDescription& port = ports[i];
    const std::string prefix = side + std::to_string(i);
    std::string shape = port.shape.empty() ? "1" : "";
    for (const std::int32_t size : port.shape)
      shape.append(shape.empty() ? "" : ", ").append(std::to_string(size));
    constants.out << "\n// " << name_of(port.type)
                  << (port.is_channels_last ? ", channels last" : "") << "\n";
    constants.define_array("char", prefix + "Name", string_literal(port.name));
    constants.define("int", prefix + "Rank", std::to_string(port.shape.size()));
    constants.define_array("int", prefix + "Shape", "{" + shape + "}");
    if (port.scale == 0) continue;
    constants.define("float", prefix + "Scale", float_literal(port.scale));
    constants.define("int", prefix + "ZeroPoint", std::to_string(port.zero_point));
  }
}

/// What C and C++ can both say.
void declare_facts(const Constants& constants, const Model& model) {
  constants.define("std::size_t", "Size", std::to_string(model.bytes.size()));
  constants.define("int", "OperatorCount", std::to_string(model.operators.size()));
  constants.out << "\n";
  declare_arena(constants, model);
  if (detail::any_of(model.operators, [](OperatorCount kind) {
        return kind.name == detail::name_of(detail::Builtin::SequenceLstm);
      }))
    constants.out
        << "\n// The LSTM keeps its state. Call MicroInterpreter::Reset() before each Invoke().\n";
  declare_ports(constants, "Input", model.inputs);
  declare_ports(constants, "Output", model.outputs);
}

/// `data` declares kData.
void print_namespace(std::ostream& out, const Model& model, const SelfTest* test,
                     const std::string& name, const std::string& data) {
  const TfliteFile file(model.bytes);
  out << "#include <cstddef>\n"
      << (test ? "#include <cstdint>\n#include <cstring>\n#include <limits>\n\n" : "\n");
  declare_kernels(out, file);
  out << "namespace " << name << " {\n\n";
  declare_facts(Constants(out), model);
  out << "\n" << data << ";\n";
  define_add_operators(out, file);
  if (test) define_self_test(out, *test, model.bytes);
  out << "\n}  // namespace " << name << "\n";
}

/// The array of a C source has C's linkage, and in C++ the same names as that of a C++ source.
void print_c_header(std::ostream& out, const Model& model, const SelfTest* test,
                    const std::string& name, const std::string& array) {
  const Constants macros(out, name);
  declare_facts(macros, model);
  out << "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\nextern const unsigned char " << array << "["
      << macros.name_of("Size") << "];\n#ifdef __cplusplus\n}\n\n"
      << "// The includer may have put this header inside extern \"C\".\nextern \"C++\" {\n";
  print_namespace(out, model, test, name,
                  "static constexpr const unsigned char (&kData)[kSize] = ::" + array);
  out << "}\n#endif\n";
}

constexpr const char* kAlignmentInC = R"(#if defined(__cplusplus)
alignas(16)
#elif __STDC_VERSION__ >= 201112L
_Alignas(16)
#elif defined(_MSC_VER)
__declspec(align(16))
#else
__attribute__((aligned(16)))
#endif
)";

}  // namespace

void check_source_name(const Path& source) {
  const std::string stem = source.stem().u8string();
  // An #include has no escapes, and trigraphs are replaced even there.
  if (stem != printable(stem) || stem.find_first_of("\"\\") != std::string::npos ||
      stem.find("??") != std::string::npos)
    throw Failure("--emit-c takes a name that an #include can hold, without \", \\ or ?\?",
                  Failure::kWrongUsage);
}

FirmwareSources firmware_sources(const Model& model, const Path& source, const SelfTest* test) {
  const bool is_c = source.extension() == ".c";
  const std::string stem = source.stem().u8string();
  const std::string name = identifier(stem);
  const std::string array = name + (is_c ? "_data" : "::kData");
  std::ostringstream header;
  header << kFirmwareMark << "\n#pragma once\n\n";
  if (is_c) {
    print_c_header(header, model, test, name, array);
  } else {
    print_namespace(header, model, test, name,
                    "alignas(16) extern const unsigned char kData[kSize]");
  }

  std::string text =
      std::string(kFirmwareMark) + "\n#include \"" + stem +
      ".h\"\n\n"
      "// Define it as __attribute__((section(\"NAME\"))) to place the model.\n"
      "#ifndef ONNX2LITE_MODEL_ATTRIBUTE\n#define ONNX2LITE_MODEL_ATTRIBUTE\n#endif\n\n" +
      (is_c ? kAlignmentInC : "alignas(16) ") + "const unsigned char " + array +
      "[] ONNX2LITE_MODEL_ATTRIBUTE = {";
  for (std::size_t i = 0; i < model.bytes.size(); ++i)
    text.append(i % 24 == 0 ? "\n" : "").append(std::to_string(model.bytes[i])).append(",");
  return {header.str(), text + "\n};\n"};
}

}  // namespace onnx2lite::command

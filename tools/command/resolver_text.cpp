#include "resolver_text.hpp"

#include <algorithm>
#include <cctype>
#include <map>

namespace onnx2lite::command {
namespace {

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

/// A kernel for one combination of types. Most of them never look at the types that they get.
struct TypedKernel {
  std::string_view builtin;
  const char* suffix;
  KernelTypes types;
  /// In every TFLite Micro where the method of this builtin takes a kernel, this kernel exists.
  std::string_view witness = builtin;

  std::string function() const { return "Register_" + std::string(builtin) + "_" + suffix; }
};

constexpr ElementType kNone = ElementType::Undefined;
constexpr ElementType k8 = ElementType::Int8;
constexpr ElementType k16 = ElementType::Int16;
constexpr ElementType k32 = ElementType::Int32;

/// From micro/kernels/cmsis_nn/. Left out are MUL_INT16, which no header declares, and those of the
/// LSTM, which assert that their int8 weights are int16 and so abort without NDEBUG.
constexpr TypedKernel kTypedKernels[] = {
    {"ADD", "INT8", {k8, k8, k8}},
    {"ADD", "INT16", {k16, k16, k16}},
    {"AVERAGE_POOL_2D", "INT8", {k8, kNone, k8}},
    {"AVERAGE_POOL_2D", "INT16", {k16, kNone, k16}},
    {"BATCH_MATMUL", "INT8", {k8, k8, k8}},
    {"BATCH_MATMUL", "INT16", {k16, k16, k16}},
    {"CONV_2D", "INT8", {k8, k8, k8}},
    {"CONV_2D", "INT16", {k16, k8, k16}},
    {"DEPTHWISE_CONV_2D", "INT8", {k8, k8, k8}},
    {"DEPTHWISE_CONV_2D", "INT16", {k16, k8, k16}},
    {"FULLY_CONNECTED", "INT8", {k8, k8, k8}},
    {"FULLY_CONNECTED", "INT16", {k16, k8, k16}},
    {"MAXIMUM", "INT8", {k8, k8, k8}},
    {"MAX_POOL_2D", "INT8", {k8, kNone, k8}},
    {"MAX_POOL_2D", "INT16", {k16, kNone, k16}},
    {"MINIMUM", "INT8", {k8, k8, k8}},
    {"MUL", "INT8", {k8, k8, k8}},
    {"PAD", "INT8", {k8, k32, k8}, "PADV2"},  // AddPad() took a kernel before there was this one.
    {"SOFTMAX", "INT8", {k8, kNone, k8}},
    {"SOFTMAX", "INT8_INT16", {k8, kNone, k16}},
    {"SOFTMAX", "INT16", {k16, kNone, k16}},
    {"SVDF", "INT8", {k8, k8, k8}},
    {"TRANSPOSE", "INT8", {k8, k32, k8}},
    {"TRANSPOSE_CONV", "INT8", {k32, k8, k8}},
};

/// The one that suits every operator of this builtin, or null.
const TypedKernel* typed_kernel(const TfliteFile& file, std::string_view builtin) {
  const std::vector<KernelTypes>& used = file.kernel_types.at(builtin);
  for (const TypedKernel& kernel : kTypedKernels) {
    const auto suits = [&](const KernelTypes& types) { return types == kernel.types; };
    if (kernel.builtin == builtin && std::all_of(used.begin(), used.end(), suits)) return &kernel;
  }
  return nullptr;
}

std::vector<const TypedKernel*> typed_kernels(const TfliteFile& file) {
  std::vector<const TypedKernel*> kernels;
  for (const OperatorCount& kind : file.model.operators) {
    if (const TypedKernel* kernel = typed_kernel(file, kind.name)) kernels.push_back(kernel);
  }
  return kernels;
}

constexpr const char* kIfTyped = "#if defined(CMSIS_NN) && !defined(ONNX2LITE_GENERAL_KERNELS)\n";

/// The template parameter puts off the call until the caller has included TFLite Micro, so the
/// header includes nothing of it. An older resolver gets the second overload.
void define_typed_adder(std::ostream& out, const TypedKernel& kernel) {
  const std::string method = adder(kernel.builtin);
  out << "template <class Resolver, class Kernel = TFLMRegistration (*)()>\nauto " << method
      << "(Resolver& resolver, int) -> decltype(resolver." << adder(kernel.witness)
      << "(Kernel()())) {\n  return resolver." << method
      << "(static_cast<Kernel>(::tflite::" << kernel.function()
      << ")());\n}\ntemplate <class Resolver>\nint " << method
      << "(Resolver& resolver, long) { return resolver." << method << "(); }\n";
}

void print_calls(std::ostream& out, const TfliteFile& file, bool are_typed) {
  out << "  return true";
  for (const OperatorCount& kind : file.model.operators) {
    if (are_typed && typed_kernel(file, kind.name)) {
      out << "\n      && typed::" << adder(kind.name) << "(resolver, 0) == 0";
    } else if (kind.name != "CUSTOM") {
      out << "\n      && resolver." << adder(kind.name) << "() == 0";
    }
  }
  out << ";\n";
}

}  // namespace

void declare_kernels(std::ostream& out, const TfliteFile& file) {
  const std::vector<const TypedKernel*> kernels = typed_kernels(file);
  if (kernels.empty()) return;
  out << kIfTyped << "struct TFLMRegistration;\nnamespace tflite {\n";
  for (const TypedKernel* kernel : kernels)
    out << "TFLMRegistration " << kernel->function() << "();\n";
  out << "}  // namespace tflite\n#endif\n\n";
}

void define_add_operators(std::ostream& out, const TfliteFile& file) {
  const std::vector<const TypedKernel*> kernels = typed_kernels(file);
  if (!kernels.empty()) {
    out << "\n"
        << kIfTyped
        << "// Kernels for this model's types alone, where TFLite Micro has them. If another "
           "model\n"
           "// shares the resolver, define ONNX2LITE_GENERAL_KERNELS.\nnamespace typed {\n";
    for (const TypedKernel* kernel : kernels) define_typed_adder(out, *kernel);
    out << "}  // namespace typed\n#endif\n";
  }
  out << "\n// Pass a tflite::MicroMutableOpResolver<kOperatorCount>. False if it has no room.\n"
         "template <class Resolver>\nbool AddOperators(Resolver& resolver) {\n";
  if (!kernels.empty()) {
    print_calls(out << kIfTyped, file, true);
    out << "#else\n";
  }
  print_calls(out, file, false);
  out << (kernels.empty() ? "" : "#endif\n") << "}\n";
}

}  // namespace onnx2lite::command

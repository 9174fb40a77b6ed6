// The self-test as C++. Its data are locals of a template, so they exist only where it is called.
#include <cmath>

#include "self_test.hpp"
#include "source_text.hpp"

namespace onnx2lite::command {
namespace {

constexpr const char* kHelpers = R"(
namespace self_test {

inline bool Fail(const char** cause, const char* text) {
  if (cause) *cause = text;
  return false;
}

// FNV-1a, which any one changed byte changes.
inline std::uint32_t Checksum(const volatile unsigned char* bytes, std::size_t size) {
  std::uint32_t sum = 2166136261u;
  for (std::size_t i = 0; i < size; ++i) sum = (sum ^ bytes[i]) * 16777619u;
  return sum;
}

// A tolerance of all ones, or for floats of -1, takes any value.
template <class T, class Unsigned>
bool IsNear(T actual, T expected, Unsigned tolerance) {
  const Unsigned high = static_cast<Unsigned>(actual < expected ? expected : actual);
  const Unsigned low = static_cast<Unsigned>(actual < expected ? actual : expected);
  return static_cast<Unsigned>(high - low) <= tolerance;
}

// By its bits, so that -ffast-math lets no NaN through. An infinity counts as the largest float.
inline bool IsNear(float actual, float expected, float tolerance) {
  std::uint32_t bits;
  std::memcpy(&bits, &actual, sizeof bits);
  if (tolerance < 0) return true;
  if ((bits & 0x7FFFFFFFu) > 0x7F800000u) return false;
  if ((bits & 0x7FFFFFFFu) == 0x7F800000u) --bits;
  std::memcpy(&actual, &bits, sizeof bits);
  return (actual < expected ? expected - actual : actual - expected) <= tolerance;
}

template <class T>
T FarFrom(T x) { return x > std::numeric_limits<T>::max() / 2 ? T() : std::numeric_limits<T>::max(); }

template <class Tensor, class T, std::size_t N>
bool Fits(const Tensor* tensor, const T (&)[N]) { return tensor && tensor->bytes == N * sizeof(T); }

// What an earlier call has left must not pass for a result.
template <class T, std::size_t N>
void Spoil(void* output, const T (&expected)[N]) {
  for (std::size_t i = 0; i < N; ++i) static_cast<T*>(output)[i] = FarFrom(expected[i]);
}

template <class T, class Tolerance, std::size_t N>
bool Agrees(const void* output, const T (&expected)[N], const Tolerance (&tolerances)[N]) {
  for (std::size_t i = 0; i < N; ++i) {
    if (!IsNear(static_cast<const T*>(output)[i], expected[i], tolerances[i])) return false;
  }
  return true;
}

template <class T, std::size_t N>
void Fill(void* input, const T (&)[N], int zero_point) {
  for (std::size_t i = 0; i < N; ++i) static_cast<T*>(input)[i] = static_cast<T>(zero_point);
}

}  // namespace self_test
)";

std::uint32_t checksum(Bytes file) {
  std::uint32_t sum = 2166136261U;
  for (const std::uint8_t byte : file) sum = (sum ^ byte) * 16777619U;
  return sum;
}

std::size_t size_of(const SelfTest::Tensor& tensor) {
  return tensor.floats.size() + tensor.integers.size();
}

/// A bool is a byte, since a faulty kernel may leave any value there.
std::string type_name(ElementType type, bool is_unsigned) {
  if (type == ElementType::Float32) return "float";
  return (is_unsigned || !detail::is_signed(type) || type == ElementType::Bool ? "std::uint"
                                                                               : "std::int") +
         std::to_string(8 * detail::size_of(type)) + "_t";
}

std::string element_literal(const SelfTest::Tensor& tensor, std::size_t i) {
  if (tensor.type == ElementType::Float32)
    return float_literal(std::isnan(tensor.floats[i]) ? 0 : tensor.floats[i]);
  const std::int64_t number = tensor.integers[i];
  if (tensor.type == ElementType::Uint64)
    return std::to_string(static_cast<std::uint64_t>(number)) + "u";
  return number == INT64_MIN ? std::to_string(number + 1) + "-1" : std::to_string(number);
}

std::string tolerance_literal(const SelfTest::Tensor& tensor, std::size_t i) {
  const double tolerance = tensor.tolerances[i];
  if (tensor.type == ElementType::Float32)
    return float_literal(std::isinf(tolerance) ? -1 : static_cast<float>(tolerance));
  const std::uint64_t all_ones = UINT64_MAX >> (64 - 8 * detail::size_of(tensor.type));
  const bool takes_any = tolerance >= static_cast<double>(all_ones);
  return std::to_string(takes_any ? all_ones : static_cast<std::uint64_t>(tolerance)) + "u";
}

void define_array(std::ostream& out, const std::string& name, const SelfTest::Tensor& tensor,
                  bool holds_tolerances) {
  const std::size_t in_line = tensor.type == ElementType::Float32 ? 6 : 20;
  out << "  static const " << type_name(tensor.type, holds_tolerances) << " " << name << "[] = {";
  for (std::size_t i = 0; i < size_of(tensor); ++i) {
    out << (i % in_line == 0 ? "\n    " : "")
        << (holds_tolerances ? tolerance_literal(tensor, i) : element_literal(tensor, i)) << ",";
  }
  out << "};\n";
}

/// An input or output that has elements, and how the function names it.
struct Port {
  const SelfTest::Tensor& tensor;
  std::string number;
  std::string array;
  std::string pointer;

  std::string memory() const { return pointer + "->data.data"; }
};

std::vector<Port> ports_of(const std::vector<SelfTest::Tensor>& tensors, const std::string& side) {
  std::vector<Port> ports;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::string number = std::to_string(i);
    if (size_of(tensors[i]) > 0)
      ports.push_back({tensors[i], number, side + number,
                       std::string("interpreter.").append(side).append("(" + number + ")")});
  }
  return ports;
}

void require(std::ostream& out, const std::string& condition, const std::string& cause) {
  out << "  if (!(" << condition << "))\n    return self_test::Fail(cause, \"" << cause << "\");\n";
}

}  // namespace

void define_self_test(std::ostream& out, const SelfTest& test, Bytes file) {
  const std::vector<Port> inputs = ports_of(test.inputs, "input");
  const std::vector<Port> outputs = ports_of(test.outputs, "output");
  out << kHelpers << "\n// Runs the model " << describe(test)
      << ".\n// Pass a tflite::MicroInterpreter after AllocateTensors(). If the result is false, "
         "`cause` says why.\n// If it is true, the interpreter is reset and its inputs stand for "
         "0.\ntemplate <class Interpreter>\n"
         "bool SelfTest(Interpreter& interpreter, const char** cause = nullptr) {\n";
  for (const Port& input : inputs) define_array(out, input.array, input.tensor, false);
  for (const Port& output : outputs) {
    define_array(out, output.array, output.tensor, false);
    define_array(out, "tolerances" + output.number, output.tensor, true);
  }
  require(out, "self_test::Checksum(kData, kSize) == " + std::to_string(checksum(file)) + "u",
          "the model's bytes have changed");
  std::string fits = "interpreter.inputs_size() == " + std::to_string(test.inputs.size()) +
                     " && interpreter.outputs_size() == " + std::to_string(test.outputs.size());
  for (const std::vector<Port>* ports : {&inputs, &outputs}) {
    for (const Port& port : *ports)
      fits.append("\n        && self_test::Fits(" + port.pointer).append(", " + port.array + ")");
  }
  require(out, fits, "the interpreter has another model");
  require(out, "interpreter.Reset() == 0", "Reset() failed");
  // An input may share its memory with an output, so it is written later.
  for (const Port& output : outputs) {
    if (!output.tensor.is_constant)
      out << "  self_test::Spoil(" << output.memory() << ", " << output.array << ");\n";
  }
  for (const Port& input : inputs) {
    out << "  std::memcpy(" << input.memory() << ", " << input.array << ", sizeof " << input.array
        << ");\n";
  }
  require(out, "interpreter.Invoke() == 0", "Invoke() failed");
  for (const Port& output : outputs) {
    require(out,
            "self_test::Agrees(" + output.memory() + ", " + output.array + ", tolerances" +
                output.number + ")",
            "output " + output.number + " is wrong");
  }
  for (const Port& input : inputs) {
    out << "  self_test::Fill(" << input.memory() << ", " << input.array << ", "
        << input.tensor.zero_point << ");\n";
  }
  require(out, "interpreter.Reset() == 0", "Reset() failed");
  out << "  return true;\n}\n";
}

}  // namespace onnx2lite::command

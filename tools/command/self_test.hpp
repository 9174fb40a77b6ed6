// A test for firmware: one input, and what any sound kernels make of it.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "onnx2lite/ir/graph.hpp"

namespace onnx2lite::command {

struct SelfTest {
  /// An input or output as the file holds it. Of the two lists, the type has one.
  struct Tensor {
    ElementType type = ElementType::Undefined;
    std::vector<float> floats;
    std::vector<std::int64_t> integers;
    /// For an output: how far each element may be off. An infinite one is not compared.
    std::vector<double> tolerances;
    std::int32_t zero_point = 0;
    bool is_constant = false;  ///< An output that lies in the file itself.
  };

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  const char* source = "";  ///< Of the inputs, in words.
  int planted_faults = 0;
  int noticed_faults = 0;
};

/// For a finished graph. Throws a Failure if it has no result that can be foretold.
SelfTest make_self_test(detail::Graph& graph);

/// Where its input is from and how much it notices, in one line.
std::string describe(const SelfTest& test);

/// Writes the function SelfTest for the namespace that has `file` as kData.
void define_self_test(std::ostream& out, const SelfTest& test, Bytes file);

}  // namespace onnx2lite::command

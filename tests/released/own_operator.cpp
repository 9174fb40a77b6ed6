// A converter with an operator and a pass of its own.
#include <onnx2lite/extend.hpp>
#include <onnx2lite/onnx2lite.hpp>

#include "files.hpp"

using namespace onnx2lite;
using namespace onnx2lite::extend;

/// x + sin(alpha x)^2 / alpha
struct Snake {
  static constexpr OpInfo info{"Snake", 1, "alpha", "SIN MUL ADD", "", "com.example"};

  static Value build(Call& call) {
    const Value x = call.input(0);
    const float alpha = call.real("alpha", 1);
    call.require(alpha != 0, {"alpha must not be 0"});
    return x + square(sin(x * alpha)) / alpha;
  }
};

/// For a runtime whose SQUARE is slow.
struct SquareByProduct {
  static constexpr std::string_view name = "SquareByProduct";

  static void run(Graph& graph) {
    rewrite(graph, [](Node& node) {
      if (node.is(Builtin::Square)) replace(node, node.input(0) * node.input(0));
    });
  }
};

using Ops = OpSet<ops::Relu, Snake>;
using Pipeline = Passes<passes::Simplify, SquareByProduct, passes::LegalizeRanks>;

int main(int argc, char** argv) {
  return convert_file(argc, argv,
                      [](const std::string& onnx) { return convert<Ops, Pipeline>(onnx); });
}

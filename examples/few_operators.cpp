// A converter with a handful of operators. `onnx2lite --emit-opset MODEL.onnx` prints the lists.
#define ONNX2LITE_FIXED_SIZES
#define ONNX2LITE_TERSE  // Messages then give only the node and the error's code.
#include <onnx2lite/onnx2lite.hpp>

#include "files.hpp"

namespace ops = onnx2lite::ops;
namespace passes = onnx2lite::passes;
using Ops =
    onnx2lite::OpSet<ops::Relu, ops::Softmax, ops::Gemm, ops::Flatten, ops::Conv, ops::MaxPool>;
using Pipeline = onnx2lite::Passes<passes::ChooseLayout, passes::FuseLayers>;

int main(int argc, char** argv) {
  return convert_file(
      argc, argv, [](const std::string& onnx) { return onnx2lite::convert<Ops, Pipeline>(onnx); });
}

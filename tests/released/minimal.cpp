// A converter for every operator: minimal MODEL.onnx OUT.tflite
#include <fstream>
#include <iostream>
#include <iterator>
#include <onnx2lite/onnx2lite.hpp>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::ifstream file(argv[1], std::ios::binary);
  const std::string onnx(std::istreambuf_iterator<char>(file), {});

  const auto model = onnx2lite::convert(onnx);
  for (const auto& warning : model.warnings()) std::cerr << warning.message << "\n";
  for (const auto& error : model.errors()) std::cerr << error.message << "\n";
  if (!model) return 1;

  std::ofstream out(argv[2], std::ios::binary);
  out << std::string(model->bytes.begin(), model->bytes.end());
  return out.flush() ? 0 : 1;
}

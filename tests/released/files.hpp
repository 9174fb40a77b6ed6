// The main() that the examples share: MODEL.onnx OUT.tflite
#pragma once

#include <cstdio>
#include <fstream>
#include <iterator>
#include <string>

template <class Convert>
int convert_file(int argc, char** argv, Convert convert) {
  if (argc != 3) return 2;
  std::ifstream file(argv[1], std::ios::binary);
  const auto result = convert(std::string(std::istreambuf_iterator<char>(file), {}));
  for (const auto& error : result.errors())
    std::fprintf(stderr, "%s\n", std::string(error.message).c_str());
  if (!result) return 1;
  std::ofstream(argv[2], std::ios::binary)
      .write(reinterpret_cast<const char*>(result->bytes.data()),
             static_cast<std::streamsize>(result->size));
  return 0;
}

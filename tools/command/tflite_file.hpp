// A TFLite file that is there already, such as Vela's.
#pragma once

#include <list>
#include <vector>

#include "onnx2lite/api/result.hpp"

namespace onnx2lite::command {

bool is_tflite(Bytes file);

/// Describes its main subgraph. The file must outlive this. Throws a Failure if it is damaged.
class TfliteFile {
 public:
  explicit TfliteFile(Bytes file);
  TfliteFile(const TfliteFile&) = delete;
  TfliteFile& operator=(const TfliteFile&) = delete;

  Model model;

 private:
  std::vector<TensorDescription> inputs_;
  std::vector<TensorDescription> outputs_;
  std::vector<OperatorCount> operators_;
  std::list<std::vector<std::int32_t>> shapes_;
};

}  // namespace onnx2lite::command

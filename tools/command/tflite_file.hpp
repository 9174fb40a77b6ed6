// A TFLite file that is there already, such as Vela's.
#pragma once

#include <list>
#include <map>
#include <vector>

#include "onnx2lite/api/result.hpp"

namespace onnx2lite::command {

bool is_tflite(Bytes file);

/// What selects a kernel: the types of an operator's first two operands and of its result. One that
/// is left out is Undefined, as is int4.
struct KernelTypes {
  ElementType first;
  ElementType second;
  ElementType result;

  bool operator==(const KernelTypes& other) const {
    return first == other.first && second == other.second && result == other.result;
  }
};

/// Describes its main subgraph. The file must outlive this. Throws a Failure if it is damaged.
class TfliteFile {
 public:
  explicit TfliteFile(Bytes file);
  TfliteFile(const TfliteFile&) = delete;
  TfliteFile& operator=(const TfliteFile&) = delete;

  Model model;
  /// Of the operators of all subgraphs, by the names in `model.operators`.
  std::map<std::string_view, std::vector<KernelTypes>> kernel_types;

 private:
  std::vector<TensorDescription> inputs_;
  std::vector<TensorDescription> outputs_;
  std::vector<OperatorCount> operators_;
  std::list<std::vector<std::int32_t>> shapes_;
};

}  // namespace onnx2lite::command

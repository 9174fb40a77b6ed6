// The numbers of TFLite's schema.fbs that the writer needs. There is no generated code; a test
// holds these against the schema. The options of each builtin are with its primitive.
#pragma once

#include "onnx2lite/api/config.hpp"
#include "onnx2lite/api/element_type.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace schema {

inline constexpr int kFileVersion = 3;
inline constexpr const char* kFileIdentifier = "TFL3";

// The slots of each table's fields.
struct Model {
  enum Slot {
    kVersion = 0,
    kOperatorCodes = 1,
    kSubgraphs = 2,
    kDescription = 3,
    kBuffers = 4,
    kMetadata = 6,
    kSignatureDefs = 7
  };
};
struct SubGraph {
  enum Slot { kTensors = 0, kInputs = 1, kOutputs = 2, kOperators = 3, kName = 4 };
};
struct Tensor {
  enum Slot {
    kShape = 0,
    kType = 1,
    kBuffer = 2,
    kName = 3,
    kQuantization = 4,
    kIsVariable = 5,
    kShapeSignature = 7,
    kHasRank = 8
  };
};
struct QuantizationParameters {
  enum Slot { kScale = 2, kZeroPoint = 3, kDetailsType = 4, kDetails = 5, kQuantizedDimension = 6 };
};

struct BlockwiseQuantization {
  enum Slot { kScales = 0, kZeroPoints = 1, kBlockSize = 2 };
};
struct Operator {
  enum Slot {
    kOpcodeIndex = 0,
    kInputs = 1,
    kOutputs = 2,
    kBuiltinOptionsType = 3,
    kBuiltinOptions = 4,
    kCustomOptions = 5,
    kIntermediates = 8
  };
};
struct OperatorCode {
  enum Slot { kDeprecatedBuiltinCode = 0, kCustomCode = 1, kVersion = 2, kBuiltinCode = 3 };
};
struct Buffer {
  enum Slot { kData = 0, kOffset = 1, kSize = 2 };
};
struct Metadata {
  enum Slot { kName = 0, kBuffer = 1 };
};
struct TensorMap {
  enum Slot { kName = 0, kTensorIndex = 1 };
};
struct SignatureDef {
  enum Slot { kInputs = 0, kOutputs = 1, kSignatureKey = 2, kSubgraphIndex = 4 };
};

/// The deprecated byte of an OperatorCode ends here.
inline constexpr int kLastDeprecatedCode = 127;

/// The number of BlockwiseQuantization in the union QuantizationDetails.
inline constexpr int kBlockwiseDetails = 2;

/// The TensorType of 4-bit integers, which no ElementType stands for.
inline constexpr int kInt4 = 17;

/// A value of the enumeration TensorType.
constexpr int tensor_type(ElementType type) {
  switch (type) {
    case ElementType::Float32:
      return 0;
    case ElementType::Float16:
      return 1;
    case ElementType::Int32:
      return 2;
    case ElementType::Uint8:
      return 3;
    case ElementType::Int64:
      return 4;
    case ElementType::String:
      return 5;
    case ElementType::Bool:
      return 6;
    case ElementType::Int16:
      return 7;
    case ElementType::Complex64:
      return 8;
    case ElementType::Int8:
      return 9;
    case ElementType::Float64:
      return 10;
    case ElementType::Complex128:
      return 11;
    case ElementType::Uint64:
      return 12;
    case ElementType::Uint32:
      return 15;
    case ElementType::Uint16:
      return 16;
    case ElementType::Bfloat16:
      return 18;
    case ElementType::Undefined:
      break;
  }
  return 0;
}

}  // namespace schema

ONNX2LITE_DETAIL_END

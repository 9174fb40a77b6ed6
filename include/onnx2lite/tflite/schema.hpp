// The numbers of TFLite's schema.fbs that the writer needs. There is no generated code; a test
// holds these against the schema. The options of each builtin are with its primitive.
#pragma once

#include "onnx2lite/api/element_type.hpp"
#include "onnx2lite/support/span.hpp"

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

/// The enumeration TensorType. Undefined stands for RESOURCE, VARIANT and INT4.
inline constexpr ElementType kTensorTypes[] = {
    ElementType::Float32,   ElementType::Float16,   ElementType::Int32,     ElementType::Uint8,
    ElementType::Int64,     ElementType::String,    ElementType::Bool,      ElementType::Int16,
    ElementType::Complex64, ElementType::Int8,      ElementType::Float64,   ElementType::Complex128,
    ElementType::Uint64,    ElementType::Undefined, ElementType::Undefined, ElementType::Uint32,
    ElementType::Uint16,    ElementType::Undefined, ElementType::Bfloat16};

inline int tensor_type(ElementType type) {
  return index_of(Span<const ElementType>(kTensorTypes, std::size(kTensorTypes)), type);
}

}  // namespace schema

ONNX2LITE_DETAIL_END

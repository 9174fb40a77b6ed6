// The numbers of the schemas of TFLite's model metadata, and of MediaPipe's two custom entries.
#pragma once

#include "onnx2lite/api/config.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task::schema {

inline constexpr const char* kMetadataIdentifier = "M001";
inline constexpr const char* kCustomIdentifier = "V001";

// The slots of each table's fields. A union takes two: its type, and its table.
struct ModelMetadata {
  enum Slot { kSubgraphMetadata = 3 };
};
struct SubGraphMetadata {
  enum Slot {
    kInputTensorMetadata = 2,
    kOutputTensorMetadata = 3,
    kAssociatedFiles = 4,
    kInputProcessUnits = 5,
    kCustomMetadata = 9
  };
};
struct TensorMetadata {
  enum Slot { kName = 0, kContent = 3, kProcessUnits = 4, kAssociatedFiles = 6 };
};
struct Content {
  enum Slot { kContentPropertiesType = 0, kContentProperties = 1 };
};
struct ImageProperties {
  enum Slot { kColorSpace = 0 };
};
struct BoundingBoxProperties {
  enum Slot { kIndex = 0, kType = 1, kCoordinateType = 2 };
};
struct ProcessUnit {
  enum Slot { kOptionsType = 0, kOptions = 1 };
};
struct NormalizationOptions {
  enum Slot { kMean = 0, kStd = 1 };
};
struct BertTokenizerOptions {
  enum Slot { kVocabFile = 0 };
};
struct AssociatedFile {
  enum Slot { kName = 0, kType = 2 };
};
struct CustomMetadata {
  enum Slot { kName = 0, kData = 1 };
};
struct ImageSegmenterOptions {
  enum Slot { kActivation = 0 };
};
struct ObjectDetectorOptions {
  enum Slot { kSsdAnchorsOptions = 1, kTensorsDecodingOptions = 2 };
};
struct SsdAnchorsOptions {
  enum Slot { kFixedAnchorsSchema = 0 };
};
struct FixedAnchorsSchema {
  enum Slot { kAnchors = 0 };
};
struct FixedAnchor {
  enum Slot { kWidth = 2, kHeight = 3 };
};
struct TensorsDecodingOptions {
  enum Slot {
    kNumClasses = 0,
    kNumBoxes = 1,
    kNumCoords = 2,
    kNumValuesPerKeypoint = 5,
    kXScale = 6,
    kYScale = 7,
    kWScale = 8,
    kHScale = 9
  };
};

// The members of unions and enumerations.
struct ContentProperties {
  enum Member { kImageProperties = 2, kBoundingBoxProperties = 3 };
};
struct ProcessUnitOptions {
  enum Member { kNormalizationOptions = 1, kBertTokenizerOptions = 4 };
};
struct AssociatedFileType {
  enum Member { kUnknown = 0, kTensorAxisLabels = 2, kTensorValueLabels = 3, kVocabulary = 5 };
};
struct ColorSpaceType {
  enum Member { kRgb = 1 };
};
struct BoundingBoxType {
  enum Member { kBoundaries = 1 };
};
struct CoordinateType {
  enum Member { kRatio = 0 };
};
struct Activation {
  enum Member { kNone = 0, kSigmoid = 1, kSoftmax = 2 };
};

}  // namespace task::schema
ONNX2LITE_DETAIL_END

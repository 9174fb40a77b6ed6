// Writes the entry TFLITE_METADATA, from which MediaPipe learns what the tensors hold.
#pragma once

#include "onnx2lite/task/attachments.hpp"
#include "onnx2lite/tflite/tables.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

class MetadataWriter {
 public:
  MetadataWriter(Graph& graph, const Labels& labels) : graph_(graph), labels_(labels) {}

  /// It lies in the scratch memory.
  Span<const uint8_t> write() {
    using Table = schema::SubGraphMetadata;
    Vector<Ref> inputs(arena_);
    for (int i = 0; i < graph_.input_ports.size(); ++i) inputs.push_back(input(i));
    Vector<Ref> outputs(arena_);
    for (int i = 0; i < graph_.output_ports.size(); ++i) outputs.push_back(output(i));
    const Ref input_list = tables_.refs(inputs);
    const Ref output_list = tables_.refs(outputs);
    const bool has_free_labels = !labels_.names.empty() && !labels_.have_output();
    const Ref files = has_free_labels ? file_list(kLabelFile, LabelType::kTensorValueLabels) : 0;
    const Ref units = takes_text(task_) ? tokenizer() : 0;
    const Ref custom = custom_entries();
    const Ref subgraphs = tables_.refs({tables_.begin()
                                            .ref(Table::kInputTensorMetadata, input_list)
                                            .ref(Table::kOutputTensorMetadata, output_list)
                                            .ref(Table::kAssociatedFiles, files)
                                            .ref(Table::kInputProcessUnits, units)
                                            .ref(Table::kCustomMetadata, custom)
                                            .end()});
    const Ref root = tables_.begin().ref(schema::ModelMetadata::kSubgraphMetadata, subgraphs).end();
    return tables_.finish(root, schema::kMetadataIdentifier);
  }

 private:
  using Ref = Tables::Ref;

  static constexpr std::size_t kExpectedBytes = 1024;

  /// An entry without a name ends MediaPipe's process.
  Ref tensor(std::string_view name, Ref content, Ref units, Ref files) {
    using Table = schema::TensorMetadata;
    const Ref text = tables_.string(name);
    return tables_.begin()
        .ref(Table::kName, text)
        .ref(Table::kContent, content)
        .ref(Table::kProcessUnits, units)
        .ref(Table::kAssociatedFiles, files)
        .end();
  }

  Ref input(int index) {
    std::string_view name = graph_.input_ports[index].name;
    if (takes_images(task_)) {
      const Ref content = image_content();
      return tensor(name, content, raw_pixels(), 0);
    }
    if (takes_text(task_))
      name = kTextInputNames[index_of(Span<const int>(plan_of(graph_).text_inputs, 3), index)];
    return tensor(name, 0, 0, 0);
  }

  Ref output(int index) {
    const bool holds_boxes = task_ == Task::ObjectDetector && index == 0;
    const Ref content = holds_boxes ? box_content() : 0;
    const LabelType type = labels_.types[index];
    const Ref files = type == LabelType::kUnknown ? 0 : file_list(kLabelFile, type);
    return tensor(graph_.output_ports[index].name, content, 0, files);
  }

  Ref file_list(std::string_view name, schema::AssociatedFileType::Member type) {
    using Table = schema::AssociatedFile;
    const Ref text = tables_.string(name);
    return tables_.refs({tables_.begin().ref(Table::kName, text).byte(Table::kType, type).end()});
  }

  Ref content(schema::ContentProperties::Member type, Ref properties) {
    return tables_.begin()
        .byte(schema::Content::kContentPropertiesType, type)
        .ref(schema::Content::kContentProperties, properties)
        .end();
  }

  Ref image_content() {
    const Ref properties =
        tables_.begin()
            .byte(schema::ImageProperties::kColorSpace, schema::ColorSpaceType::kRgb)
            .end();
    return content(schema::ContentProperties::kImageProperties, properties);
  }

  /// Corners in fractions, x before y. MediaPipe takes no other, and ignores it for candidates.
  Ref box_content() {
    using Table = schema::BoundingBoxProperties;
    const Ref order = tables_.numbers<uint32_t>({0, 1, 2, 3});
    const Ref properties = tables_.begin()
                               .ref(Table::kIndex, order)
                               .byte(Table::kType, schema::BoundingBoxType::kBoundaries)
                               .byte(Table::kCoordinateType, schema::CoordinateType::kRatio)
                               .end();
    return content(schema::ContentProperties::kBoundingBoxProperties, properties);
  }

  Ref unit_list(schema::ProcessUnitOptions::Member type, Ref options) {
    return tables_.refs({tables_.begin()
                             .byte(schema::ProcessUnit::kOptionsType, type)
                             .ref(schema::ProcessUnit::kOptions, options)
                             .end()});
  }

  /// MediaPipe cannot normalize by channel (image_preprocessing_graph.cc), so the model does it
  /// all.
  Ref raw_pixels() {
    using Table = schema::NormalizationOptions;
    const Ref mean = tables_.numbers<float>({0});
    const Ref deviation = tables_.numbers<float>({1});
    return unit_list(schema::ProcessUnitOptions::kNormalizationOptions,
                     tables_.begin().ref(Table::kMean, mean).ref(Table::kStd, deviation).end());
  }

  Ref tokenizer() {
    const Ref files = file_list(kVocabularyFile, schema::AssociatedFileType::kVocabulary);
    return unit_list(schema::ProcessUnitOptions::kBertTokenizerOptions,
                     tables_.begin().ref(schema::BertTokenizerOptions::kVocabFile, files).end());
  }

  Ref custom_entries() {
    const bool has_candidates =
        task_ == Task::ObjectDetector && detector::gives_candidates(plan_of(graph_).head);
    if (!has_candidates && task_ != Task::ImageSegmenter) return 0;
    Tables own(arena_, kExpectedBytes);
    const Ref root = has_candidates ? detector_options(own) : segmenter_options(own);
    const Ref data = tables_.aligned_bytes(own.finish(root, schema::kCustomIdentifier));
    const Ref name = tables_.string(has_candidates ? "DETECTOR_METADATA" : "SEGMENTER_METADATA");
    return tables_.refs({tables_.begin()
                             .ref(schema::CustomMetadata::kName, name)
                             .ref(schema::CustomMetadata::kData, data)
                             .end()});
  }

  Ref segmenter_options(Tables& own) const {
    const Scores scores = plan_of(graph_).scores;
    const int activation = scores == Scores::Softmax   ? schema::Activation::kSoftmax
                           : scores == Scores::Sigmoid ? schema::Activation::kSigmoid
                                                       : schema::Activation::kNone;
    return own.begin().byte(schema::ImageSegmenterOptions::kActivation, activation).end();
  }

  /// The boxes are decoded already, so each gets an anchor and scales that change nothing. With too
  /// few anchors, or other than 2 values for a keypoint, MediaPipe ends the process
  /// (tensors_to_detections_calculator.cc).
  Ref detector_options(Tables& own) const {
    using Decoding = schema::TensorsDecodingOptions;
    const auto boxes = static_cast<int>(graph_.main.outputs[0].dim(1).number());
    const Ref anchor = own.begin()
                           .number(schema::FixedAnchor::kWidth, 1.0F)
                           .number(schema::FixedAnchor::kHeight, 1.0F)
                           .end();
    Ref anchors = own.refs(arena_.array(boxes, anchor));
    anchors = own.begin().ref(schema::FixedAnchorsSchema::kAnchors, anchors).end();
    anchors = own.begin().ref(schema::SsdAnchorsOptions::kFixedAnchorsSchema, anchors).end();
    own.begin()
        .integer(Decoding::kNumClasses, labels_.names.size())
        .integer(Decoding::kNumBoxes, boxes)
        .integer(Decoding::kNumCoords, detector::kCoordinates)
        .integer(Decoding::kNumValuesPerKeypoint, 2);
    for (const int scale :
         {Decoding::kXScale, Decoding::kYScale, Decoding::kWScale, Decoding::kHScale})
      own.number(scale, 1.0F);
    const Ref decoding = own.end();
    return own.begin()
        .ref(schema::ObjectDetectorOptions::kSsdAnchorsOptions, anchors)
        .ref(schema::ObjectDetectorOptions::kTensorsDecodingOptions, decoding)
        .end();
  }

  Graph& graph_;
  const Labels& labels_;
  Task task_ = graph_.options().task->task;
  Arena& arena_ = graph_.scratch;
  Tables tables_{arena_, kExpectedBytes};
};

inline void add_metadata(Graph& graph, const Labels& labels) {
  const Span<const uint8_t> bytes = MetadataWriter(graph, labels).write();
  const std::string_view entry(reinterpret_cast<const char*>(bytes.data()),
                               static_cast<std::size_t>(bytes.size()));
  graph.conversion.module.metadata.push_back({"TFLITE_METADATA", graph.arena.copy(entry), true});
}

}  // namespace task
ONNX2LITE_DETAIL_END

// What Options::task points to. See docs/mediapipe.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx2lite/api/view.hpp"

namespace onnx2lite {

/// The classes of MediaPipe Tasks. With None the model stays as it is, and only gets its labels.
enum class Task {
  None,
  ImageClassifier,
  ImageEmbedder,
  ImageSegmenter,
  ObjectDetector,
  TextClassifier,
  TextEmbedder,
};

/// What turns logits into scores.
enum class Scores { Softmax, Sigmoid, Raw };

/// What makes one embedding of those of many tokens, or of a feature map.
enum class Pooling { Cls, Mean, Max };

/// How a detector gives its boxes. All but Detr's are in pixels of the input.
enum class DetectorHead {
  YoloV5,    ///< [1, boxes, 5 + classes]: centre, size, objectness and scores.
  YoloV8,    ///< [1, 4 + classes, boxes]: centre, size and scores.
  EndToEnd,  ///< [1, boxes, 6]: corners, score and class, as from YOLO26 and YOLOv10.
  Detr,      ///< Logits, and [1, boxes, 4]: centre and size in fractions of the input.
};

constexpr std::string_view name_of(Task task) {
  constexpr const char* kNames[] = {"none",
                                    "image-classifier",
                                    "image-embedder",
                                    "image-segmenter",
                                    "object-detector",
                                    "text-classifier",
                                    "text-embedder"};
  return kNames[static_cast<int>(task)];
}

constexpr bool takes_text(Task task) {
  return task == Task::TextClassifier || task == Task::TextEmbedder;
}

constexpr bool takes_images(Task task) { return task != Task::None && !takes_text(task); }

constexpr bool gives_embeddings(Task task) {
  return task == Task::ImageEmbedder || task == Task::TextEmbedder;
}

/// A member of the archive at the end of the file.
struct AttachedFile {
  std::string_view name;
  Bytes bytes;
};

/// What is left empty here is told from the graph, or else refused. An image's normalization goes
/// into Options::normalizations.
struct TaskOptions {
  Task task = Task::None;
  std::vector<std::string> labels;  ///< By class. DETR's class for no object has none.
  std::optional<Scores> scores;     ///< Not applied to a model that gives probabilities.
  std::optional<DetectorHead> head;
  std::optional<Pooling> pooling;
  bool normalizes_embedding = false;  ///< Gives what is pooled a length of 1.

  std::int64_t height = 0;  ///< Of the image, where the model and Options::shapes leave it open.
  std::int64_t width = 0;
  bool takes_bgr = false;

  /// By id, of an uncased WordPiece tokenizer, with [CLS], [SEP] and [UNK].
  std::vector<std::string> vocabulary;
  std::int64_t most_tokens = 0;  ///< A longer text is cut to so many. 0 for no limit.

  /// Returns a ZIP archive of the files, stored and not deflated, or nothing if that fails. It will
  /// begin at `offset` in the file. Its bytes must live until convert() returns. A caller that
  /// appends it later returns no bytes.
  std::function<std::optional<Bytes>(View<AttachedFile> files, std::uint64_t offset)> archive;
};

}  // namespace onnx2lite

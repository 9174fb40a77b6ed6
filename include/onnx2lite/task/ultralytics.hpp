// What Ultralytics' exporters write into a model's own metadata. Needs nlohmann_json.
#pragma once

#include "onnx2lite/task/settings.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task::ultralytics {

using Metadata = std::map<std::string, std::string>;

/// Takes a text as Python's repr() writes it off `rest`, and gives it as JSON.
inline std::string take_python_text(std::string_view& rest) {
  const char quote = rest[0];
  std::string json = "\"";
  for (rest.remove_prefix(1); !rest.empty() && rest[0] != quote;) {
    const std::string_view part = rest.substr(0, rest[0] == '\\' ? 2 : 1);
    json += part == "\\'" ? "'" : part == "\"" ? "\\\"" : part == "\\x" ? "\\u00" : part;
    rest.remove_prefix(part.size());
  }
  if (rest.empty()) return json;
  rest.remove_prefix(1);
  return json + "\"";
}

/// From Python's list, or its dict with numbers as keys. Discarded if it is neither, nor JSON.
inline Json parse_python(std::string_view text) {
  const bool is_dict = text.substr(0, 1) == "{";
  std::string json;
  int depth = 0;
  while (!text.empty()) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    if (text[0] == '\'' || text[0] == '"') {
      json += take_python_text(text);
    } else if (is_dict && digits > 0) {
      json.append("\"").append(text.substr(0, digits)).append("\"");
      text.remove_prefix(digits);
    } else {
      if ((text[0] == '[' || text[0] == '{') && ++depth > 1) return Json::value_t::discarded;
      json += text[0];
      text.remove_prefix(1);
    }
  }
  return Json::parse(json, nullptr, false);
}

/// The exporter of YOLOv5's own repository writes only the names and the stride.
inline bool is_author_of(const Metadata& metadata) {
  const auto author = metadata.find("author");
  if (author != metadata.end() && author->second == "Ultralytics") return true;
  return metadata.count("names") != 0 && metadata.count("stride") + metadata.count("imgsz") > 0;
}

/// A pose, a mask or an angle beside the boxes would be read as more classes.
inline void check_task(Metadata& metadata, Task task, SettingsFolder& folder) {
  const std::string& own = metadata["task"];
  const char* wanted = task == Task::ImageClassifier  ? "classify"
                       : task == Task::ObjectDetector ? "detect"
                       : task == Task::ImageSegmenter ? "semantic"
                                                      : nullptr;
  if (wanted && !own.empty() && own != wanted)
    folder.fail("the model is Ultralytics' for the task " + own + ", but --task " +
                std::string(name_of(task)) + " takes one for " + wanted);
  // Older exporters name the head only in the description, before the path of the training data.
  const std::string& description = metadata["description"];
  const std::string name = metadata["head"] + description.substr(0, description.find("trained on"));
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  const bool is_rt_detr = has("RTDETR") || has("rtdetr") || has("RT-DETR");
  if (task == Task::ObjectDetector && is_rt_detr)
    folder.fail("the head of Ultralytics' RT-DETR is not known; that of Transformers' export is");
}

inline void read(Metadata metadata, SettingsFolder& folder, TaskSettings& settings) {
  const std::string source = "the model's metadata";
  TaskOptions& options = settings.options;
  check_task(metadata, options.task, folder);
  // YOLOv5's classifiers take ImageNet's normalization, and have the metadata of its detectors.
  if (options.task == Task::ObjectDetector || !metadata["task"].empty())
    offer_normalization(settings, {{0}, {255}}, source);
  const Json size = parse_python(metadata["imgsz"]);
  if (size.is_array() && size.size() == 2) offer_size(settings, size[0], size[1]);
  if (!options.head && metadata["end2end"] == "True") options.head = DetectorHead::EndToEnd;
  if (gives_embeddings(options.task) || metadata["names"].empty()) return;
  const auto names = labels_in(parse_python(metadata["names"]));
  if (!names && options.labels.empty())
    folder.fail("the names in the model's metadata are no list of labels; give --labels");
  // An end-to-end head does not show how many classes it has.
  if (names && !options.labels.empty() && names->size() != options.labels.size())
    folder.fail("there are " + std::to_string(options.labels.size()) +
                " labels, but the model's metadata names " + std::to_string(names->size()) +
                " classes");
  if (names) offer_labels(settings, *names, source);
}

}  // namespace task::ultralytics
ONNX2LITE_DETAIL_END

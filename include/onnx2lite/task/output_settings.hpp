// What a model's outputs mean, by the files of Transformers, timm and Sentence Transformers. Needs
// nlohmann_json.
#pragma once

#include "onnx2lite/task/settings.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

inline void read_config_labels(SettingsFolder& folder, TaskSettings& settings) {
  const Json& config = folder.json("config.json");
  for (const Json* given :
       {&member(config, "label_names"), &member(member(config, "pretrained_cfg"), "label_names"),
        &member(config, "id2label")}) {
    if (given->is_null() || !settings.options.labels.empty()) continue;
    const auto labels = labels_in(*given);
    if (!labels) return folder.fail("the labels in config.json are no names by id; give --labels");
    offer_labels(settings, *labels, "config.json");
  }
}

/// As Transformers' pipelines choose it.
inline std::optional<Scores> scores_by(const Json& config) {
  const Json& problem = member(config, "problem_type");
  if (problem == "regression") return Scores::Raw;
  // These detectors have no class for no object.
  const bool has_own_scores =
      is_among(member(config, "model_type"),
               "conditional_detr d_fine dab-detr deformable_detr deta rt_detr rt_detr_v2");
  if (problem == "multi_label_classification" || has_own_scores) return Scores::Sigmoid;
  return {};
}

inline void read_classes(SettingsFolder& folder, TaskSettings& settings) {
  read_config_labels(folder, settings);
  const Json& config = folder.json("config.json");
  TaskOptions& options = settings.options;
  if (!options.scores) options.scores = scores_by(config);
  if (!options.head && is_among(member(config, "model_type"), "detr table-transformer yolos"))
    options.head = DetectorHead::Detr;
}

/// Older files have a switch for each mode, and newer ones its name.
inline std::optional<Pooling> pooling_in(SettingsFolder& folder, const std::string& file) {
  const Json& config = folder.json(file);
  const std::string prefix = "pooling_mode_";
  std::vector<std::string> modes;
  for (const Json& mode : member(config, "pooling_mode")) modes.push_back(text_of(mode));
  for (const auto& item : config.items()) {
    if (item.key().rfind(prefix, 0) == 0 && item.value() == true)
      modes.push_back(item.key().substr(prefix.size()));
  }
  const std::string mode = modes.size() == 1 ? modes[0] : "";
  if (has_word("cls cls_token", mode)) return Pooling::Cls;
  if (has_word("mean mean_tokens", mode)) return Pooling::Mean;
  if (has_word("max max_tokens", mode)) return Pooling::Max;
  folder.fail(config.is_null()
                  ? file + " is missing; give --pooling mean, cls or max"
                  : file + " pools by " + shown(modes) +
                        ", not by one of mean, cls and max; export the model with its pooling");
  return {};
}

/// For a model that lacks the modules after the transformer.
inline void read_pooling(SettingsFolder& folder, TaskSettings& settings) {
  TaskOptions& options = settings.options;
  std::string file = "1_Pooling/config.json";
  const Json& modules = folder.json("modules.json");
  for (const Json& module : modules) {
    std::string type = text_of(member(module, "type"));
    type.erase(0, type.rfind('.') + 1);
    const std::string path = text_of(member(module, "path"));
    const bool is_own_folder = !path.empty() && path.find_first_of("./\\:") == std::string::npos;
    if (type == "Pooling" && is_own_folder) {
      file = path + "/config.json";
    } else if (type == "Normalize") {
      options.normalizes_embedding = true;
    } else if (type != "Transformer" && !options.pooling) {
      folder.fail("modules.json has the module " + shown(type) +
                  "; export the model with it, as the output sentence_embedding, or leave it out "
                  "with --pooling");
    }
  }
  if (options.pooling || (modules.is_null() && folder.json(file).is_null())) return;
  options.pooling = pooling_in(folder, file);
  settings.sources.push_back("pooling from " + file);
}

}  // namespace task
ONNX2LITE_DETAIL_END

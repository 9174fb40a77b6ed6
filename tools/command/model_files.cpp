#include "model_files.hpp"

#include <set>

#include "failure.hpp"
#include "listings.hpp"
#include "onnx2lite/language/model_settings.hpp"
#include "side_files.hpp"

namespace onnx2lite::command {
namespace {

/// Optimum's names, each before those that begin it. A variant such as "_quantized" may follow.
constexpr std::string_view kMerged = "decoder_model_merged";
constexpr std::string_view kWithPast = "decoder_with_past_model";
constexpr std::string_view kWithoutPast = "decoder_model";
constexpr std::string_view kEncoder = "encoder_model";
constexpr std::string_view kWhole = "model";

std::vector<std::string> onnx_files_in(const Path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename().u8string();
    if (lower_case_extension(name) == ".onnx" && name[0] != '.' && !entry.is_directory())
      names.push_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string listed(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + printable(name);
  return text;
}

struct OptimumName {
  explicit OptimumName(const std::string& file) {
    for (const std::string_view known : {kMerged, kWithPast, kWithoutPast, kEncoder, kWhole}) {
      if (!role.empty() || file.rfind(known, 0) != 0) continue;
      role = known;
      variant = file.substr(known.size());
    }
  }

  std::string_view role;  ///< Empty for another name.
  std::string variant;    ///< With the extension.
};

/// Empty if there is no such file.
Path file_of(const Path& folder, std::string_view role, const std::string& variant) {
  const Path path = folder / std::filesystem::u8path(std::string(role) + variant);
  return std::filesystem::exists(path) ? path : Path();
}

/// What ONNX Runtime's builder calls its "encoder" or "decoder". Empty if it names none.
Path built_file(const Path& folder, const std::string& role) {
  using detail::model_settings::member;
  std::vector<Path> read;
  std::string cause;
  detail::SettingsFolder files(reader_of(folder, read), cause);
  const auto& name =
      member(member(member(files.json("genai_config.json"), "model"), role), "filename");
  if (!cause.empty()) throw Failure("in " + folder.u8string() + ": " + cause);
  if (!name.is_string()) return {};
  const Path file = std::filesystem::u8path(name.get<std::string>());
  if (file != file.filename())
    throw Failure("genai_config.json names a file outside its folder: " +
                  printable(file.u8string()));
  return folder / file;
}

/// The plain export, or else the only variant.
std::string variant_among(const std::vector<std::string>& names) {
  std::set<std::string> variants;
  for (const std::string& name : names) {
    if (const OptimumName parts(name); !parts.role.empty()) variants.insert(parts.variant);
  }
  return variants.size() == 1 ? *variants.begin() : ".onnx";
}

/// The decoder, or the only model.
Path main_file_in(const Path& given) {
  // Hugging Face keeps the exports of a model in a folder of their own.
  const bool is_repository =
      onnx_files_in(given).empty() && std::filesystem::is_directory(given / "onnx");
  const Path folder = is_repository ? given / "onnx" : given;
  const std::vector<std::string> names = onnx_files_in(folder);
  if (names.empty()) throw Failure("there is no .onnx file in " + given.u8string());
  if (names.size() == 1) return folder / std::filesystem::u8path(names[0]);
  if (Path built = built_file(folder, "decoder"); !built.empty()) return built;
  for (const std::string_view role : {kMerged, kWithPast, kWhole, kWithoutPast}) {
    if (Path file = file_of(folder, role, variant_among(names)); !file.empty()) return file;
  }
  throw Failure("it is not clear which model of " + folder.u8string() + " is meant; give one of " +
                listed(names));
}

/// Optimum's encoder, or its decoder without a past, stands for the decoder with one beside it.
Path decoder_beside(const Path& file) {
  const OptimumName name(file.filename().u8string());
  if (name.role != kWithoutPast && name.role != kEncoder) return file;
  for (const std::string_view role : {kMerged, kWithPast}) {
    if (Path other = file_of(file.parent_path(), role, name.variant); !other.empty()) return other;
  }
  return file;
}

}  // namespace

ModelFiles::ModelFiles(const Path& given, const Settings& settings) {
  const bool is_from_folder = given != "-" && std::filesystem::is_directory(given);
  model = is_from_folder ? main_file_in(given) : given;
  const bool has_cache = settings.options.kv_cache.has_value();
  if (!std::filesystem::is_regular_file(model) || (!is_from_folder && !has_cache)) return;
  if (has_cache) model = decoder_beside(model);
  is_as_given = model == given;
  const Path folder = model.parent_path();
  const OptimumName name(model.filename().u8string());
  if (name.role == kMerged || name.role == kWithPast || name.role == kWithoutPast) {
    encoder = file_of(folder, kEncoder, name.variant);
  } else if (built_file(folder, "decoder") == model) {
    encoder = built_file(folder, "encoder");
  }
  const bool needs_first_call = settings.new_tokens || !encoder.empty() || !has_cache;
  if (name.role == kWithPast && needs_first_call)
    decoder_without_past = file_of(folder, kWithoutPast, name.variant);
  if (!has_cache && (!encoder.empty() || !decoder_without_past.empty()))
    throw Failure(given.u8string() + " has a model of several files; join them with --generate N " +
                  "or --kv-cache N, or give one of " + listed(onnx_files_in(folder)));
}

std::string ModelFiles::announcement() const {
  std::vector<std::string> names;
  for (const Path& path : {encoder, decoder_without_past, model}) {
    if (!path.empty()) names.push_back(path.u8string());
  }
  return !is_as_given || names.size() > 1 ? "  from " + listed(names) + "\n" : "";
}

}  // namespace onnx2lite::command

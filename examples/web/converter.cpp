// The converter for a web page. worker.js hands it a model's files and the options.
#include <map>
#include <nlohmann/json.hpp>
#include <onnx2lite/onnx2lite.hpp>
#include <onnx2lite/self_check.hpp>
#include <onnx2lite/task.hpp>
#include <onnx2lite/task_json.hpp>

namespace {

using namespace onnx2lite;
using Json = nlohmann::json;

std::map<std::string, std::vector<std::uint8_t>, std::less<>> files;
Result<Model> result;
std::string description;

/// Empty for a file that was given without its folder. Else it ends with a slash.
std::string folder_of(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/') + 1));
}

std::optional<Bytes> bytes_at(std::string_view path) {
  const auto found = files.find(path);
  return found == files.end() ? std::nullopt : std::optional<Bytes>(found->second);
}

std::optional<std::string> text_at(const std::string& path) {
  const std::optional<Bytes> bytes = bytes_at(path);
  return bytes ? std::optional(std::string(bytes->begin(), bytes->end())) : std::nullopt;
}

/// The page gives each choice as the number of its enumerator.
Options options_of(const Json& form, const std::string& folder) {
  Options options;
  options.io_layout = form["layout"].get<Layout>();
  options.target = form["target"].get<Target>();
  options.quantize = form["quantize"].get<Quantize>();
  options.outputs = form["outputs"];
  options.self_check = form["selfCheck"].get<bool>();
  for (const auto& [name, shape] : form["shapes"].items()) options.shapes.push_back({name, shape});
  for (const auto& [name, size] : form["dims"].items()) options.dims.push_back({name, size});
  if (form["narrowsInputs"].get<bool>()) options.input_types.push_back({"", ElementType::Int32});
  options.external_data = [folder](std::string_view location) {
    if (folder.empty()) location.remove_prefix(folder_of(location).size());
    return bytes_at(folder + std::string(location));
  };
  return options;
}

template <class Choice>
std::optional<Choice> chosen(const Json& number) {
  return number.is_null() ? std::nullopt : std::optional(number.get<Choice>());
}

/// Hugging Face keeps a model's exports in the folder "onnx", and its settings above that.
FileReader settings_in(const std::string& folder) {
  const std::string parent = folder_of(folder.substr(0, folder.size() - 1));
  return [folder, parent](const std::string& name) {
    const std::optional<std::string> own = text_at(folder + name);
    return own || folder != parent + "onnx/" ? own : text_at(parent + name);
  };
}

std::optional<TaskSettings> task_of(const Json& form, const std::string& model,
                                    std::string& cause) {
  TaskSettings given;
  given.options.task = form["task"].get<Task>();
  given.options.scores = chosen<Scores>(form["scores"]);
  given.options.pooling = chosen<Pooling>(form["pooling"]);
  given.options.head = chosen<DetectorHead>(form["head"]);
  given.options.takes_bgr = form["bgr"].get<bool>();
  given.normalization = {form["mean"], form["std"]};
  if (form.contains("labels")) {
    const auto labels = read_labels(text_at, form["labels"], cause);
    if (!labels) return {};
    given.options.labels = *labels;
  }
  return complete_task(given, files[model], settings_in(folder_of(model)), cause);
}

Json describe(View<TensorDescription> ports) {
  Json list = Json::array();
  for (const TensorDescription& port : ports) {
    list.push_back({{"name", port.name},
                    {"type", name_of(port.type)},
                    {"shape", std::vector(port.shape.begin(), port.shape.end())},
                    {"isMoved", port.is_channels_last}});
  }
  return list;
}

Json describe(const SelfCheckResult& check) {
  return {{"verdict", name_of(check.verdict)},
          {"checked", check.checked_operators},
          {"operators", check.operators},
          {"reason", check.reason}};
}

template <class Code>
Json describe(View<Diagnostic<Code>> diagnostics) {
  Json list = Json::array();
  for (const Diagnostic<Code>& one : diagnostics) list.push_back(one.message);
  return list;
}

const char* described(const Json& json) {
  description = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  return description.c_str();
}

}  // namespace

extern "C" {

void forget_files() { files.clear(); }

/// Where its bytes are to go.
std::uint8_t* add_file(const char* name, std::size_t size) {
  files[name].resize(size);
  return files[name].data();
}

/// Both are JSON. The result lives until the next call.
const char* convert_file(const char* name, const char* form) {
  result = {};
  const Json fields = Json::parse(form);
  std::string cause;
  std::optional<TaskSettings> task = task_of(fields, name, cause);
  if (!task) return described({{"errors", {cause}}});
  // The worker appends their archive.
  Json attachments = Json::object();
  task->options.archive = [&](View<AttachedFile> list, std::uint64_t /*offset*/) {
    for (const auto& [file, bytes] : list)
      attachments[std::string(file)] = std::string(bytes.begin(), bytes.end());
    return Bytes();
  };
  Options options = options_of(fields, folder_of(name));
  task->apply_to(options);
  result = convert<AllOps, Join<SelfCheckedPasses, TaskPasses>>(files[name], options);
  Json operators = Json::array();
  for (const OperatorCount& kind : result->operators) operators.push_back({kind.name, kind.count});
  return described({{"errors", describe(result.errors())},
                    {"warnings", describe(result.warnings())},
                    {"inputs", describe(result->inputs)},
                    {"outputs", describe(result->outputs)},
                    {"operators", operators},
                    {"sources", task->sources},
                    {"additions", result->additions},
                    {"attachments", attachments},
                    {"selfCheck", describe(result->self_check)},
                    {"size", result->size},
                    {"address", reinterpret_cast<std::uintptr_t>(result->bytes.data())}});
}
}

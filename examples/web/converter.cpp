// The converter for a web page. worker.js hands it a model's files and the options.
#include <map>
#include <nlohmann/json.hpp>
#include <onnx2lite/onnx2lite.hpp>
#include <onnx2lite/self_check.hpp>

namespace {

using namespace onnx2lite;
using Json = nlohmann::json;

std::map<std::string, std::vector<std::uint8_t>, std::less<>> files;
Result<Model> result;
std::string description;

/// The page gives each choice as the number of its enumerator.
Options options_of(const Json& form) {
  Options options;
  options.io_layout = form["layout"].get<Layout>();
  options.target = form["target"].get<Target>();
  options.quantize = form["quantize"].get<Quantize>();
  options.self_check = form["selfCheck"].get<bool>();
  for (const auto& [name, shape] : form["shapes"].items()) options.shapes.push_back({name, shape});
  for (const auto& [name, size] : form["dims"].items()) options.dims.push_back({name, size});
  // A page is given files without their folders.
  options.external_data = [](std::string_view location) -> std::optional<Bytes> {
    const auto found = files.find(location.substr(location.rfind('/') + 1));
    return found == files.end() ? std::nullopt : std::optional<Bytes>(found->second);
  };
  return options;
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
  result = convert<AllOps, SelfCheckedPasses>(files[name], options_of(Json::parse(form)));
  Json operators = Json::array();
  for (const OperatorCount& kind : result->operators) operators.push_back({kind.name, kind.count});
  const Json json{{"errors", describe(result.errors())},
                  {"warnings", describe(result.warnings())},
                  {"inputs", describe(result->inputs)},
                  {"outputs", describe(result->outputs)},
                  {"operators", operators},
                  {"selfCheck", describe(result->self_check)},
                  {"size", result->size},
                  {"address", reinterpret_cast<std::uintptr_t>(result->bytes.data())}};
  description = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  return description.c_str();
}
}

// What became of each node, as JSON. Optional: it needs nlohmann/json. See docs/reports.md.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/api/result.hpp"
#include "onnx2lite/backends/xnnpack/coverage.hpp"
#include "onnx2lite/driver/layer_costs.hpp"
#include "onnx2lite/driver/port_descriptions.hpp"
#include "onnx2lite/passes/quantize/precision.hpp"
#include "onnx2lite/version.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace json_report {

using Json = nlohmann::ordered_json;

inline Json sizes(Span<const Dim> dims) {
  Json list = Json::array();
  for (const Dim dim : dims) list.push_back(dim.is_known() ? dim.number() : -1);
  return list;
}

template <class Code>
Json describe(const Diagnostic<Code>& diagnostic) {
  return {{"code", name_of(diagnostic.code)},
          {"node", diagnostic.node},
          {"op_type", diagnostic.op_type},
          {"message", diagnostic.message}};
}

inline Json describe(const TensorDescription& port) {
  Json json = {{"name", port.name},
               {"type", name_of(port.type)},
               {"shape", std::vector<int32_t>(port.shape.begin(), port.shape.end())},
               {"channels_last", port.is_channels_last},
               {"quantization", nullptr}};
  if (port.scale != 0)
    json["quantization"] = {{"scale", port.scale}, {"zero_point", port.zero_point}};
  return json;
}

template <class Range>
Json describe_all(const Range& range) {
  Json list = Json::array();
  for (const auto& element : range) list.push_back(describe(element));
  return list;
}

inline Json describe(const Node& node, std::string_view reason) {
  const Origin unknown;
  const Origin& origin = node.origin ? *node.origin : unknown;
  return {{"builtin", node.name()},
          {"node", origin.name},
          {"op_type", origin.op_type},
          {"shape", sizes(node.output().shape())},
          {"reason", reason}};
}

inline const char* dispatch_mode(const Origin& origin, const Json& builtins, bool is_unreached) {
  if (!origin.refusal.empty()) return "unsupported";
  if (builtins == Json::array({"CUSTOM"})) return "custom";
  if (!builtins.empty() || is_unreached) return "builtin";
  return origin.is_folded || !origin.is_built ? "folded" : "fused";
}

/// Why a node was not built; empty if it was.
inline std::string_view reason_for(const Origin& origin, bool is_unreached) {
  if (!origin.refusal.empty() || origin.is_built) return origin.refusal;
  return is_unreached ? "not reached, because of an error before it" : "no output needs it";
}

inline Json nodes_of(const Graph& graph) {
  std::map<const Origin*, Json> builtins;
  for_each_node(graph.main,
                [&](const Node& node) { builtins[node.origin].push_back(node.name()); });
  Json nodes = Json::array();
  for (const Origin* origin : graph.conversion.origins) {
    const Json made =
        builtins.count(origin) != 0 && origin->refusal.empty() ? builtins[origin] : Json::array();
    const bool is_unreached = !origin->is_built && !graph.conversion.errors.empty();
    const char* mode = dispatch_mode(*origin, made, is_unreached);
    const std::string_view reason = reason_for(*origin, is_unreached);
    nodes.push_back({{"name", origin->name},
                     {"op_type", origin->op_type},
                     {"domain", origin->domain},
                     {"dispatch_mode", mode},
                     {"builtins", made},
                     {"reason", reason.empty() ? Json() : Json(reason)}});
  }
  return nodes;
}

inline Json describe(const ArenaSize& size) {
  return {{"needed", size.needed()},
          {"on_32_bits", size.on_32_bits},
          {"on_64_bits", size.on_64_bits},
          {"cmsis_nn", size.with(Kernels::CmsisNn)},
          {"dsp", size.with(Kernels::Dsp)},
          {"dsp_armclang", size.with(Kernels::DspArmclang)},
          {"helium", size.with(Kernels::Helium)},
          {"helium_for_size", size.with(Kernels::HeliumForSize)}};
}

inline Json describe(const SelfCheckResult& check) {
  return {{"verdict", name_of(check.verdict)},
          {"checked_operators", check.checked_operators},
          {"operators", check.operators},
          {"runs", check.runs},
          {"reason", *check.reason == '\0' ? Json() : Json(check.reason)}};
}

inline Json describe(const Label& label) {
  const auto list = [](auto numbers) { return Json(std::vector(numbers.begin(), numbers.end())); };
  Json json{{"name", label.name},
            {"shape", sizes(label.shape)},
            {"factors", sizes(label.factors)},
            {"order", list(label.order)}};
  if (label.rescaling)
    json.update(
        {{"scales", list(label.rescaling->scales)}, {"shifts", list(label.rescaling->shifts)}});
  return json;
}

/// An operator of the main subgraph, and how its result relates to a value of the ONNX model.
inline Json describe_step(const Node& node) {
  const bool is_kept = stays_float(node) && node.output().type() == Type::Float32;
  Json step = describe(node, is_kept ? why_float(node) : node.reason);
  step["multiply_accumulates"] = multiply_accumulates(node);
  step["values"] = Json::array();
  for (const Value y : node.outputs) {
    const Label* label = y->label;
    const bool is_rescaled = label && label->rescaling;
    step["values"].push_back(label && !is_rescaled ? describe(*label) : Json());
    if (is_rescaled && y == node.output()) step["rescaled_value"] = describe(*label);
  }
  return step;
}

inline Json describe_layer(const LayerCost& cost) {
  Json layer = describe(*cost.node, "");
  layer.erase("reason");
  layer.update({{"depth", cost.depth},
                {"runs", cost.runs ? Json(*cost.runs) : Json()},
                {"flash_bytes", cost.flash_bytes},
                {"ram_bytes", cost.ram_bytes},
                {"is_peak", cost.is_peak},
                {"multiply_accumulates", cost.multiply_accumulates}});
  return layer;
}

inline Json describe(const xnnpack::Coverage& coverage) {
  Json outside = Json::array();
  for (const auto& [node, objection] : coverage.outside)
    outside.push_back(describe(*node, objection));
  return {{"partitions", coverage.partitions}, {"outside", outside}};
}

struct SignaturePorts {
  std::string_view name;
  View<TensorDescription> inputs;
  View<TensorDescription> outputs;
};

inline Json describe_outputs(View<TensorDescription> ports) {
  Json outputs = describe_all(ports);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i]["sqnr_db"] = ports[i].sqnr_db ? Json(*ports[i].sqnr_db) : Json();
  return outputs;
}

inline Span<SignaturePorts> ports_of_signatures(const Conversion& conversion) {
  Arena& arena = conversion.arena;
  return arena.map(conversion.module.signatures, [&](const Signature& signature) {
    const Graph& graph = *signature.graph;
    return SignaturePorts{signature.name,
                          describe_ports(arena, graph.main.inputs, graph.input_ports),
                          describe_ports(arena, graph.main.outputs, graph.output_ports)};
  });
}

inline Json lines_of(std::string_view text) {
  Json lines = Json::array();
  for_each_line(text, [&](std::string_view line) { lines.push_back(line); });
  return lines;
}

/// Working these out may refuse, so it is done before there is any JSON to destroy.
struct Analyses {
  xnnpack::Coverage coverage;
  Span<const LayerCost> layers;
  Span<const SignaturePorts> signatures;
};

inline Json result_of(const Graph& graph, const Model& model, const Analyses& analyses) {
  Json counts = Json::object();
  Json floats = Json::array();
  Json transposes = Json::array();
  Json steps = Json::array();
  int64_t work = 0;
  for (const OperatorCount& kind : model.operators) counts[std::string(kind.name)] = kind.count;
  for_each_node(graph.main, [&](const Node& node) {
    if (node.output().type() == Type::Float32) floats.push_back(describe(node, why_float(node)));
    if (node.is(Builtin::Transpose))
      transposes.push_back(
          describe(node, *node.reason == '\0' ? "the model asks for it" : node.reason));
    work = saturating_add(work, multiply_accumulates(node));
  });
  for (const Node* node : graph.main.nodes) steps.push_back(describe_step(*node));
  Json layers = Json::array();
  for (const LayerCost& cost : analyses.layers) layers.push_back(describe_layer(cost));
  Json signatures = Json::array();
  for (const auto& [name, inputs, outputs] : analyses.signatures)
    signatures.push_back(
        {{"name", name}, {"inputs", describe_all(inputs)}, {"outputs", describe_outputs(outputs)}});
  return {{"inputs", describe_all(model.inputs)},
          {"outputs", describe_outputs(model.outputs)},
          {"signatures", signatures},
          {"onnx_bytes", graph.conversion.model_bytes},
          {"bytes", model.size},
          {"peak_tensor_bytes", model.peak_tensor_bytes},
          {"arena_bytes", model.arena ? describe(*model.arena) : Json()},
          {"multiply_accumulates", work},
          {"operators", counts},
          {"self_check", describe(model.self_check)},
          {"additions", lines_of(model.additions)},
          {"xnnpack", xnnpack::is_used(graph) ? describe(analyses.coverage) : Json()},
          {"float_operators", floats},
          {"transposes", transposes},
          {"steps", steps},
          {"layers", layers}};
}

inline Json report_of(const Graph& graph, const Model& model, const Analyses& analyses) {
  const Conversion& conversion = graph.conversion;
  const int total = conversion.origins.size();
  const auto refused = std::count_if(conversion.origins.begin(), conversion.origins.end(),
                                     [](const Origin* origin) { return !origin->refusal.empty(); });
  double coverage = conversion.errors.empty() ? 1 : 0;
  if (total > 0) coverage = static_cast<double>(total - refused) / total;
  Json passes = Json::array();
  for (const PassRecord& pass : conversion.passes)
    passes.push_back({{"name", pass.name},
                      {"matched_patterns", pass.matched},
                      {"rewritten_patterns", pass.rewritten}});
  return {{"schema_version", 1},
          {"onnx2lite_version", ONNX2LITE_VERSION_STRING},
          {"conversion_error", conversion.errors.empty() ? Json() : describe(conversion.errors[0])},
          {"errors", describe_all(conversion.errors)},
          {"warnings", describe_all(conversion.warnings)},
          {"graph_summary",
           {{"total_nodes", total},
            {"supported_nodes", total - refused},
            {"unsupported_nodes", refused},
            {"coverage_ratio", coverage}}},
          {"nodes", nodes_of(graph)},
          {"passes", passes},
          {"result", conversion.errors.empty() ? result_of(graph, model, analyses) : Json()}};
}

}  // namespace json_report
ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Set Options::observer to its address. It is filled in whether or not the conversion succeeds.
class Report final : public detail::Observer {
 public:
  const nlohmann::ordered_json& json() const { return json_; }

  /// Bytes of names that are not UTF-8 become U+FFFD.
  std::string text() const {
    return json_.dump(1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
  }

 private:
  void observe(detail::Graph& graph, const Model& model) override {
    detail::json_report::Analyses analyses{};
    if (graph.conversion.errors.empty())
      analyses = {detail::xnnpack::coverage_of(graph), detail::costs_of_layers(graph),
                  detail::json_report::ports_of_signatures(graph.conversion)};
    json_ = detail::json_report::report_of(graph, model, analyses);
  }

  nlohmann::ordered_json json_;
};

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite

// A converter without exceptions, with lists of passes that the command does not have.
// Usage: converter LIST OPTION MODEL.onnx OUT.tflite
#include <cstdio>
#include <map>
#include <onnx2lite/extend.hpp>
#include <onnx2lite/onnx2lite.hpp>

#include "../../examples/files.hpp"

using namespace onnx2lite;

namespace {

template <class Pipeline>
Result<Model> convert_with(Bytes model, const Options& options) {
  return convert<AllOps, Pipeline>(model, options);
}

using Small = Passes<passes::ChooseLayout, passes::Fuse>;

struct CancelNegations {
  static constexpr std::string_view name = "CancelNegations";

  static void run(extend::Graph& graph) {
    rewrite(graph, [](extend::Node& node) {
      if (!node.is(extend::Builtin::Neg)) return;
      if (const extend::Node* inner = node.input(0).made_by(extend::Builtin::Neg))
        replace(node, inner->input(0));
    });
  }
};

Options options_named(std::string_view name) {
  Options options;
  if (name == "gpu") options.target = Target::Gpu;
  if (name == "micro") options.target = Target::Micro;
  if (name == "float16") options.quantize = Quantize::Float16;
  if (name == "int8") options.quantize = Quantize::Int8;
  if (name == "channels-last") options.io_layout = Layout::ChannelsLast;
  if (name == "no-group-conv") options.group_conv = false;
  if (name == "normalization") options.normalizations = {{"", {{1}, {2}}}};
  if (name == "output-type") options.output_types = {{"", ElementType::Int8}};
  return options;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const std::map<std::string, Result<Model> (*)(Bytes, const Options&)> lists = {
      {"none", convert_with<Passes<>>},
      {"small", convert_with<Small>},
      {"simplify-last", convert_with<Join<Small, Passes<passes::Simplify>>>},
      {"own-last", convert_with<Passes<passes::AvoidGpuFaults, CancelNegations>>},
      {"all", convert_with<AllPasses>}};
  return convert_file(argc - 2, argv + 2, [&](const std::string& onnx) {
    Result<Model> result = lists.at(argv[1])(onnx, options_named(argv[2]));
    if (!result) return result;
    for (const Warning& warning : result.warnings())
      std::fprintf(stderr, "%s [%s]\n", std::string(warning.message).c_str(),
                   std::string(name_of(warning.code)).c_str());
    return result;
  });
}

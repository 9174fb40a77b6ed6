// One finished graph, taken apart by the signatures of its ports.
#include "onnx2lite/passes/interface/split_signatures.hpp"
#include "fixture.hpp"
#include "onnx2lite/analysis/verify.hpp"
#include "onnx2lite/driver/core_passes.hpp"

namespace {

struct Splitting : Fixture {
  Splitting() { conversion.module.signatures = {&whole, 1}; }

  /// Two inputs of one open length, their sum, and the first again.
  void add_signature(std::string_view name) {
    const Value a = input({1});
    open_axis(a, 0).flag = "--dim length=N";
    const Value b = input(a.shape());
    output(a + b);
    output(a);
    for (Vector<Port>* ports : {&graph.input_ports, &graph.output_ports})
      (*ports)[ports->size() - 2].signature = ports->back().signature = name;
  }

  Span<const Signature> split() {
    passes::Finish::run(graph);
    passes::SplitSignatures::run(graph);
    return conversion.module.signatures;
  }

  Signature whole{"serving_default", &graph};
};

}  // namespace

TEST_CASE_FIXTURE(Splitting, "each signature checks its own open sizes") {
  add_signature("encode");
  add_signature("");
  const Span<const Signature> parts = split();
  REQUIRE(parts.size() == 2);
  CHECK((parts[0].name == "encode" && parts[1].name == "serving_default"));
  for (const Signature& part : parts) {
    CHECK(refusal_of([&] { verify(*part.graph); }).empty());
    CHECK(part.graph->main.inputs.size() == 2);
    CHECK(2 * part.graph->main.nodes.size() == graph.main.nodes.size());
    CHECK(any_of(part.graph->main.nodes, [](const Node* node) { return node->is(Builtin::Sub); }));
  }
}

TEST_CASE_FIXTURE(Splitting, "ports without a signature leave the graph as it is") {
  add_signature("");
  CHECK(split()[0].graph == &graph);
}

TEST_CASE_FIXTURE(Splitting, "an output cannot read the input of another signature") {
  add_signature("encode");
  graph.output_ports.back().signature = "decode";
  CHECK(refusal_of([&] { split(); }).find("reads an input of another") != std::string::npos);
}

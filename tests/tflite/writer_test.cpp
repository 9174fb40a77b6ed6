// The file, read back through plain FlatBuffers tables.
#include "onnx2lite/tflite/writer.hpp"
#include "fixture.hpp"
#include "onnx2lite/backends/last_check.hpp"
#include "onnx2lite/passes/schedule/finish.hpp"
#include "onnx2lite/primitives/functions.hpp"

namespace {

using Table = flatbuffers::Table;

flatbuffers::voffset_t field(int slot) { return static_cast<flatbuffers::voffset_t>(4 + 2 * slot); }

const flatbuffers::Vector<flatbuffers::Offset<Table>>& tables(const Table* table, int slot) {
  return *table->GetPointer<const flatbuffers::Vector<flatbuffers::Offset<Table>>*>(field(slot));
}

struct Writing : Fixture {
  const Table* written(Span<const Signature> signatures) {
    for (const Signature& each : signatures) finish(*each.graph);
    VectorSink sink(bytes);
    conversion.module.signatures = signatures;
    const uint64_t size = Writer(conversion.module).write(sink);
    CHECK(size == bytes.size());
    return flatbuffers::GetRoot<Table>(bytes.data());
  }

  std::vector<uint8_t> bytes;
};

}  // namespace

TEST_CASE_FIXTURE(Writing, "constants are aligned, in the order of their view") {
  const Value weights = transpose(noise({3, 20}), {1, 0});
  output(input({20, 3}) + weights);
  const auto& buffers = tables(written({Signature{"first", &graph}}), schema::Model::kBuffers);
  CHECK(flatbuffers::BufferHasIdentifier(bytes.data(), "TFL3"));
  REQUIRE(buffers.size() == 2);
  const auto* data =
      buffers[1]->GetPointer<const flatbuffers::Vector<uint8_t>*>(field(schema::Buffer::kData));
  CHECK((data->data() - bytes.data()) % 16 == 0);
  REQUIRE(data->size() == 60 * sizeof(float));
  CHECK(std::memcmp(data->data(), elements(weights).bytes(), data->size()) == 0);
}

TEST_CASE_FIXTURE(Writing, "the graphs of a module share buffers and operator codes") {
  const Value weights = noise({100});
  output(input({100}) + weights);
  Graph second(conversion);
  second.input_ports.push_back({"x"});
  second.output_ports.push_back({"y"});
  const Value x = new_input(second, second.main, *weights);
  second.main.outputs.push_back(exp(x) + constant(second, *weights, *weights->constant));

  const Table* model = written({{"first", &graph}, {"second", &second}});
  CHECK(tables(model, schema::Model::kSubgraphs).size() == 2);
  CHECK(tables(model, schema::Model::kBuffers).size() == 2);
  CHECK(tables(model, schema::Model::kOperatorCodes).size() == 2);
  const Table* signature = tables(model, schema::Model::kSignatureDefs)[1];
  using Slot = schema::SignatureDef;
  CHECK(signature->GetPointer<const flatbuffers::String*>(field(Slot::kSignatureKey))->str() ==
        "second");
  CHECK(signature->GetField<uint32_t>(field(Slot::kSubgraphIndex), 0) == 1);
}

TEST_CASE_FIXTURE(Fixture, "the last check names every node that the runtime lacks") {
  output(exp(input({1, 1, 1, 1, 1, 1, 2})));
  output(exp(input({2})));
  output(emit(kSqrt, {input({2}, Type::Int32)}, {Type::Int32, {2}}));
  check_against_target(graph);
  REQUIRE(graph.conversion.errors.size() == 2);
  CHECK(std::string(graph.conversion.errors[0].message) ==
        "LiteRT's EXP takes at most 6 axes, not 7");
  CHECK(std::string(graph.conversion.errors[1].message) == "LiteRT has no SQRT for int32");
}

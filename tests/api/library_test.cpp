// The library as a program sees it.
#include <doctest/doctest.h>

#include <thread>

#include "digits.hpp"
#include "onnx2lite/onnx2lite.hpp"

namespace onnx2lite {
namespace {

using Ops = OpSet<ops::Conv, ops::Relu, ops::MaxPool, ops::Flatten, ops::Gemm, ops::Softmax>;
using Pipeline = Passes<passes::ChooseLayout, passes::Fuse>;

static_assert(std::is_same_v<Join<OpSet<ops::Add, ops::Mul>, OpSet<ops::Mul, ops::Shape>>,
                             OpSet<ops::Add, ops::Mul, ops::Shape>>);
static_assert(
    std::is_same_v<Without<OpSet<ops::Add, ops::Mul>, OpSet<ops::Add, ops::Sub>>, OpSet<ops::Mul>>);

std::vector<std::uint8_t> bytes_of(const Result<Model>& result) {
  return {result->bytes.begin(), result->bytes.end()};
}

struct FailingAllocator final : Allocator {
  void* allocate(std::size_t size) noexcept override {
    if (calls++ == failing_call) return nullptr;
    ++blocks;
    auto* aligned = static_cast<char*>(std::malloc(size + 1));
    return aligned + 1;  // Of the worst alignment.
  }
  void deallocate(void* block, std::size_t /*size*/) noexcept override {
    --blocks;
    std::free(static_cast<char*>(block) - 1);
  }

  int failing_call = -1;
  int calls = 0;
  int blocks = 0;
};

}  // namespace

TEST_CASE("the result describes the file, and outlives the model and the options") {
  const Result<Model> model = convert<Ops, Pipeline>(digits());
  REQUIRE(model.ok());
  CHECK(std::string(model->bytes.begin() + 4, model->bytes.begin() + 8) == "TFL3");
  CHECK(reinterpret_cast<std::uintptr_t>(model->bytes.data()) % 16 == 0);
  CHECK(model->size == model->bytes.size());
  CHECK((model->inputs[0].name == "image"));
  CHECK(model->outputs[0].shape[1] == 10);
}

TEST_CASE("each allocation may fail, and nothing leaks") {
  FailingAllocator counter;
  Options options;
  options.allocator = &counter;
  REQUIRE(convert<Ops, Pipeline>(digits(), options).ok());
  REQUIRE(counter.calls > 10);
  for (int call = 0; call < counter.calls; ++call) {
    FailingAllocator allocator;
    allocator.failing_call = call;
    options.allocator = &allocator;
    {
      const Result<Model> result = convert<Ops, Pipeline>(digits(), options);
      REQUIRE(!result);
      CHECK(result.error().code == ErrorCode::OutOfMemory);
    }
    CHECK(allocator.blocks == 0);
  }
}

TEST_CASE("a buffer of any size gives the file or an error") {
  const std::vector<std::uint8_t> expected = bytes_of(convert<Ops, Pipeline>(digits()));
  std::vector<std::uint8_t> buffer(100'000);
  int successes = 0;
  for (std::size_t size = 0; size <= buffer.size(); size += 1000) {
    BufferAllocator allocator(buffer.data(), size);
    Options options;
    options.allocator = &allocator;
    const Result<Model> result = convert<Ops, Pipeline>(digits(), options);
    CHECK((result ? bytes_of(result) == expected : result.error().code == ErrorCode::OutOfMemory));
    successes += result ? 1 : 0;
  }
  CHECK((successes > 0 && successes < 90));
}

TEST_CASE("operators outside the set are refused together, with the types to add") {
  const Result<Model> result =
      convert<Without<Ops, OpSet<ops::Relu, ops::Gemm>>, Pipeline>(digits());
  REQUIRE(result.errors().size() == 2);
  CHECK(result.error().code == ErrorCode::UnsupportedOperator);
  CHECK((result.error().node == "active"));
  CHECK(result.errors()[1].message.find("add ops::Gemm") != std::string_view::npos);
}

TEST_CASE("a sink gets the same bytes, and may fail") {
  std::vector<std::uint8_t> bytes;
  VectorSink sink(bytes);
  CHECK(convert<Ops, Pipeline>(digits(), sink)->bytes.empty());
  CHECK(bytes == bytes_of(convert<Ops, Pipeline>(digits())));
  struct Full final : Sink {
    bool write(Bytes /*bytes*/) override { return false; }
  } full;
  CHECK(convert<Ops, Pipeline>(digits(), full).error().code == ErrorCode::WriteFailed);
}

TEST_CASE("the progress callback cancels") {
  Options options;
  options.progress = [](const Progress& progress) { return progress.stage != "Fuse"; };
  CHECK(convert<Ops, Pipeline>(digits(), options).error().code == ErrorCode::Cancelled);
}

TEST_CASE("the limits are the caller's to set") {
  Options few_nodes;
  few_nodes.limits.nodes = 5;
  CHECK(convert<Ops, Pipeline>(digits(), few_nodes).error().code == ErrorCode::LimitExceeded);
  Options low_rank;
  low_rank.limits.rank = 3;
  CHECK(convert<Ops, Pipeline>(digits(), low_rank).error().code == ErrorCode::LimitExceeded);
}

TEST_CASE("of two settings for one name, the last holds") {
  Options options;
  options.shapes = {{"image", {2, 1, 8, 8}}, {"image", {3, 1, 8, 8}}};
  const Result<Model> model = convert<Ops, Pipeline>(digits(), options);
  REQUIRE(model.ok());
  CHECK(model->inputs[0].shape[0] == 3);
}

TEST_CASE("conversions run side by side") {
  std::vector<std::vector<std::uint8_t>> files(4);
  std::vector<std::thread> threads;
  threads.reserve(files.size());
  for (auto& file : files)
    threads.emplace_back([&file] { file = bytes_of(convert<Ops, Pipeline>(digits())); });
  for (std::thread& thread : threads) thread.join();
  for (const auto& file : files) CHECK(file == bytes_of(convert<Ops, Pipeline>(digits())));
}

}  // namespace onnx2lite

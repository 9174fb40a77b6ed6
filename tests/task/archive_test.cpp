// The archive of labels, which a program writes with a ZIP library of its own.
#include <doctest/doctest.h>

#include "digits.hpp"
#include "onnx2lite/onnx2lite.hpp"
#include "onnx2lite/task.hpp"

namespace onnx2lite {
namespace {

Result<Model> convert_with_labels(const decltype(TaskOptions::archive)& archive) {
  TaskOptions task;
  task.labels = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "nine"};
  task.archive = archive;
  Options options;
  options.task = &task;
  using Ops = OpSet<ops::Conv, ops::Relu, ops::MaxPool, ops::Flatten, ops::Gemm, ops::Softmax>;
  return convert<Ops, Passes<passes::TaskMetadata>>(digits(), options);
}

TEST_CASE("the archive follows the model, at the offset that it was told") {
  std::string members;
  std::uint64_t start = 0;
  const Result<Model> result = convert_with_labels([&](View<AttachedFile> files, std::uint64_t at) {
    for (const AttachedFile& file : files)
      members.append(file.name).append(":").append(file.bytes.begin(), file.bytes.end());
    start = at;
    return Bytes(members);
  });
  REQUIRE(result);
  CHECK(members == "labels.txt:0\n1\n2\n3\n4\n5\n6\n7\n8\nnine\n");
  CHECK(std::string(result->bytes.begin() + start, result->bytes.end()) == members);
  CHECK(result->additions == "10 labels\n");
}

TEST_CASE("labels without an archive are refused") {
  CHECK(convert_with_labels(nullptr).error().code == ErrorCode::InvalidOption);
  const auto fail = [](View<AttachedFile>, std::uint64_t) { return std::nullopt; };
  CHECK(convert_with_labels(fail).error().code == ErrorCode::WriteFailed);
}

}  // namespace
}  // namespace onnx2lite

#include "tflite_file.hpp"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <cmath>

#include "builtin_names.hpp"
#include "failure.hpp"
#include "onnx2lite/ir/type.hpp"
#include "onnx2lite/support/numbers.hpp"
#include "onnx2lite/tflite/schema.hpp"

namespace onnx2lite::command {
namespace {

namespace schema = detail::schema;

void require_valid(bool condition) {
  if (!condition) throw Failure("the TFLite file is cut off or damaged");
}

/// A table whose fields are verified as they are read.
class Table {
 public:
  Table(Bytes file, const flatbuffers::Table* table) : file_(file), table_(table) {
    flatbuffers::Verifier bounds = verifier();
    require_valid(!table || table->VerifyTableStart(bounds));
  }

  template <class T>
  T number(int slot) const {
    const std::uint8_t* field = address_of(slot, sizeof(T));
    return field ? detail::load<T>(field) : T{};
  }

  Table table(int slot) const { return {file_, pointer<flatbuffers::Table>(slot)}; }

  template <class T>
  std::vector<T> numbers(int slot) const {
    const auto* list = vector<T>(slot);
    std::vector<T> numbers;
    for (std::size_t i = 0; list && i < list->size(); ++i)
      numbers.push_back(detail::load<T>(list->Data() + i * sizeof(T)));
    return numbers;
  }

  std::string_view text(int slot) const {
    const auto* list = vector<char>(slot);
    return list ? std::string_view(list->data(), list->size()) : "";
  }

  std::vector<Table> tables(int slot) const {
    const auto* list = vector<flatbuffers::uoffset_t>(slot);
    std::vector<Table> tables;
    for (std::size_t i = 0; list && i < list->size(); ++i)
      tables.emplace_back(
          file_, follow<flatbuffers::Table>(list->Data() + i * sizeof(flatbuffers::uoffset_t)));
    return tables;
  }

  template <class T>
  const T* follow(const std::uint8_t* field) const {
    const std::size_t offset = detail::load<flatbuffers::uoffset_t>(field);
    require_valid(offset < static_cast<std::size_t>(file_.end() - field));
    return reinterpret_cast<const T*>(field + offset);
  }

 private:
  flatbuffers::Verifier verifier() const { return {file_.data(), file_.size()}; }

  const std::uint8_t* address_of(int slot, std::size_t size) const {
    const std::uint8_t* field =
        table_ ? table_->GetAddressOf(static_cast<flatbuffers::voffset_t>(4 + 2 * slot)) : nullptr;
    require_valid(!field || static_cast<std::size_t>(field - file_.begin()) + size <= file_.size());
    return field;
  }

  template <class T>
  const T* pointer(int slot) const {
    const std::uint8_t* field = address_of(slot, sizeof(flatbuffers::uoffset_t));
    return field ? follow<T>(field) : nullptr;
  }

  template <class T>
  const flatbuffers::Vector<T>* vector(int slot) const {
    const auto* list = pointer<flatbuffers::Vector<T>>(slot);
    require_valid(verifier().VerifyVector(list));
    return list;
  }

  Bytes file_;
  const flatbuffers::Table* table_;
};

const Table& element(const std::vector<Table>& list, std::int64_t index) {
  require_valid(index >= 0 && index < static_cast<std::int64_t>(list.size()));
  return list[static_cast<std::size_t>(index)];
}

std::string_view operator_name(const Table& code) {
  using Slots = schema::OperatorCode;
  const int number = std::max<int>(code.number<std::int8_t>(Slots::kDeprecatedBuiltinCode),
                                   code.number<std::int32_t>(Slots::kBuiltinCode));
  const std::string_view custom = code.text(Slots::kCustomCode);
  if (custom == "ethos-u" || custom == "TFLite_Detection_PostProcess") return custom;
  if (number < 0 || number >= static_cast<int>(std::size(kBuiltinNames)))
    throw Failure("TFLite has no builtin operator " + std::to_string(number));
  return kBuiltinNames[number];
}

ElementType type_of(const Table& tensor) {
  const auto number = tensor.number<std::int8_t>(schema::Tensor::kType);
  const bool is_known = number >= 0 && number < static_cast<int>(std::size(schema::kTensorTypes));
  return is_known ? schema::kTensorTypes[number] : ElementType::Undefined;
}

KernelTypes types_of(const Table& one, const std::vector<Table>& tensors) {
  const auto type_at = [&](int slot, std::size_t position) {
    const std::vector<std::int32_t> list = one.numbers<std::int32_t>(slot);
    const bool is_given = position < list.size() && list[position] >= 0;
    return is_given ? type_of(element(tensors, list[position])) : ElementType::Undefined;
  };
  using Slots = schema::Operator;
  return {type_at(Slots::kInputs, 0), type_at(Slots::kInputs, 1), type_at(Slots::kOutputs, 0)};
}

/// The shape goes into `shapes`.
TensorDescription describe(const Table& tensor, std::list<std::vector<std::int32_t>>& shapes) {
  using Slots = schema::Tensor;
  const auto& shape = shapes.emplace_back(tensor.numbers<std::int32_t>(Slots::kShape));
  TensorDescription port{tensor.text(Slots::kName), type_of(tensor), {shape.data(), shape.size()}};
  const Table quantization = tensor.table(Slots::kQuantization);
  const auto scales = quantization.numbers<float>(schema::QuantizationParameters::kScale);
  const auto zero_points =
      quantization.numbers<std::int64_t>(schema::QuantizationParameters::kZeroPoint);
  if (!scales.empty()) port.scale = scales[0];
  if (!zero_points.empty()) port.zero_point = static_cast<std::int32_t>(zero_points[0]);
  require_valid(std::isfinite(port.scale));
  return port;
}

/// Of the largest tensor that is no constant. Vela has one for all that the NPU needs.
std::uint64_t largest_tensor(const std::vector<Table>& tensors, const std::vector<Table>& buffers) {
  std::int64_t largest = 0;
  for (const Table& tensor : tensors) {
    if (!element(buffers, tensor.number<std::uint32_t>(schema::Tensor::kBuffer))
             .text(schema::Buffer::kData)
             .empty())
      continue;
    std::list<std::vector<std::int32_t>> shape;
    std::int64_t bytes = detail::size_of(describe(tensor, shape).type);
    for (const std::int32_t size : shape.back()) bytes = detail::saturating_multiply(bytes, size);
    largest = std::max(largest, bytes);
  }
  return static_cast<std::uint64_t>(largest);
}

}  // namespace

bool is_tflite(Bytes file) {
  return file.size() >= 8 && flatbuffers::BufferHasIdentifier(file.data(), schema::kFileIdentifier);
}

TfliteFile::TfliteFile(Bytes file) {
  if (file.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    throw Failure("TFLite Micro cannot load a model of over 2 GB");
  const Table root(file, Table(file, nullptr).follow<flatbuffers::Table>(file.data()));
  const std::vector<Table> subgraphs = root.tables(schema::Model::kSubgraphs);
  const Table& main = element(subgraphs, 0);
  const std::vector<Table> tensors = main.tables(schema::SubGraph::kTensors);
  for (const std::int32_t index : main.numbers<std::int32_t>(schema::SubGraph::kInputs))
    inputs_.push_back(describe(element(tensors, index), shapes_));
  for (const std::int32_t index : main.numbers<std::int32_t>(schema::SubGraph::kOutputs))
    outputs_.push_back(describe(element(tensors, index), shapes_));

  const std::vector<Table> codes = root.tables(schema::Model::kOperatorCodes);
  for (const Table& subgraph : subgraphs) {
    const std::vector<Table> own_tensors = subgraph.tables(schema::SubGraph::kTensors);
    for (const Table& one : subgraph.tables(schema::SubGraph::kOperators)) {
      const std::string_view name =
          operator_name(element(codes, one.number<std::uint32_t>(schema::Operator::kOpcodeIndex)));
      const auto known = std::find_if(operators_.begin(), operators_.end(),
                                      [&](OperatorCount kind) { return kind.name == name; });
      ++(known == operators_.end() ? operators_.emplace_back(OperatorCount{name}) : *known).count;
      kernel_types[name].push_back(types_of(one, own_tensors));
    }
  }
  model.bytes = file;
  model.size = file.size();
  model.inputs = {inputs_.data(), inputs_.size()};
  model.outputs = {outputs_.data(), outputs_.size()};
  model.operators = {operators_.data(), operators_.size()};
  model.peak_tensor_bytes = largest_tensor(tensors, root.tables(schema::Model::kBuffers));
}

}  // namespace onnx2lite::command

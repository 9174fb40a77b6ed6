// Writes the subgraphs and the signature of one finished graph.
#pragma once

#include "onnx2lite/analysis/sample_sizes.hpp"
#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/tflite/buffers.hpp"
#include "onnx2lite/tflite/tables.hpp"

ONNX2LITE_DETAIL_BEGIN

/// An entry of the file's list of operator codes.
struct OperatorCode {
  Builtin builtin;
  int version;
  std::string_view custom_name;

  bool operator==(const OperatorCode& other) const {
    return builtin == other.builtin && version == other.version && custom_name == other.custom_name;
  }
};

/// About the bytes of a graph's tables. While they grow, they take more than twice their size.
inline std::size_t expected_table_bytes(const Graph& graph) {
  constexpr std::size_t kOperator = 64;
  constexpr std::size_t kTensor = 72;
  constexpr std::size_t kScale = 12;
  constexpr std::size_t kMost = std::size_t{1} << 20;
  std::size_t bytes = 512;
  const auto add = [&](Value x) {
    if (bytes > kMost) return;
    bytes += kTensor + (x->label ? x->label->name.size() : 0);
    if (x->quantization)
      bytes += kScale * static_cast<std::size_t>(x->quantization->scales.size() + 2);
  };
  for_each_node(graph.main, [&](const Node& node) {
    bytes += kOperator;
    for (const Value x : node.inputs) {
      if (x && !x->producer && x->reader == &node) add(x);
    }
    for (const Value y : node.outputs) add(y);
  });
  return std::min(bytes, kMost);
}

/// What the graphs of a module add to together.
struct FileParts {
  explicit FileParts(Graph& first)
      : arena(first.scratch), tables(arena, expected_table_bytes(first)), buffers(first) {}

  Arena& arena;
  Tables tables;
  Buffers buffers;
  Vector<OperatorCode> codes{arena};
  Vector<Tables::Ref> subgraphs{arena};
  Vector<Tables::Ref> signatures{arena};
  Vector<int32_t> arena_offsets{arena};  ///< Of the tensors of all subgraphs, if there is a plan.
  NameMap<bool> names{arena};
  int unnamed = 0;
};

class GraphWriter {
 public:
  GraphWriter(Graph& graph, FileParts& parts) : graph_(graph), parts_(parts) {}

  void write(std::string_view signature) {
    blocks_.push_back(&graph_.main);
    // Writing a block adds the bodies of its nodes to the list.
    for (int i = 0; i < blocks_.size(); ++i) {
      parts_.subgraphs.push_back(subgraph(*blocks_[i]));
      if (i == 0 && !graph_.options().strip) parts_.signatures.push_back(signature_def(signature));
    }
  }

 private:
  using Ref = Tables::Ref;

  /// A constant has a tensor in each subgraph that reads it.
  struct Entry {
    const Block* block = nullptr;
    int index = 0;
  };

  Ref shape_signature(Value x) {
    if (all_known(x.shape()) || x->hides_open_sizes) return 0;
    PerAxis<int32_t> list;
    for (const Dim dim : x.shape())
      list.push_back(dim.is_known() ? static_cast<int32_t>(dim.number()) : -1);
    return tables_.numbers<int32_t>(list);
  }

  /// TFLite Micro needs one zero point for all channels, and no scales on their biases.
  Ref quantization(Value x) {
    using Table = schema::QuantizationParameters;
    const Quantization& given = *x->quantization;
    const bool is_stripped = graph_.options().strip && given.is_per_axis() &&
                             all_of(given.zero_points, [](int32_t zero) { return zero == 0; });
    if (is_stripped && size_of(x.type()) >= 4) return 0;
    const Span<int64_t> zero_points =
        arena_.array<int64_t>(is_stripped ? 1 : given.zero_points.size());
    std::copy_n(given.zero_points.begin(), zero_points.size(), zero_points.begin());
    const Ref scale_list = tables_.numbers<float>(given.scales);
    const Ref zero_point_list = tables_.numbers<int64_t>(zero_points);
    return tables_.begin()
        .ref(Table::kScale, scale_list)
        .ref(Table::kZeroPoint, zero_point_list)
        .integer(Table::kQuantizedDimension, given.is_per_axis() ? given.axis : 0)
        .end();
  }

  Ref blockwise_quantization(int scales, int block_size) {
    using Details = schema::BlockwiseQuantization;
    using Table = schema::QuantizationParameters;
    const Ref details = tables_.begin()
                            .integer(Details::kScales, scales)
                            .integer(Details::kZeroPoints, -1)
                            .integer(Details::kBlockSize, block_size)
                            .end();
    return tables_.begin()
        .ref(Table::kDetails, details)
        .byte(Table::kDetailsType, schema::kBlockwiseDetails)
        .end();
  }

  /// Other tools tell tensors apart by their names.
  std::string_view unique_name(Value x, std::string_view port_name) {
    std::string_view name = port_name.empty() && x->label ? x->label->name : port_name;
    while (port_name.empty() && (name.empty() || parts_.names.find(name)))
      name = format(arena_, {"#", parts_.unnamed++});
    parts_.names[name] = true;
    return name;
  }

  int32_t index_of_tensor(Value x, std::string_view port_name = {}) {
    using Table = schema::Tensor;
    if (!x) return -1;
    Entry& entry = entries_[x->id];
    if (entry.block == block_) return entry.index;
    const Packing* packing = x->packing;
    const int block_scales = index_of_tensor(Value(packing ? packing->scales : nullptr));
    entry = {block_, tensors_.size()};
    const Ref shape = tables_.numbers<int32_t>(sizes_.shape_of(x));
    const Ref signature = shape_signature(x);
    const Ref name = graph_.options().strip ? 0 : tables_.string(unique_name(x, port_name));
    Ref scales = x->quantization ? quantization(x) : 0;
    if (block_scales >= 0) scales = blockwise_quantization(block_scales, packing->block_size);
    tables_.begin()
        .ref(Table::kShape, shape)
        .ref(Table::kName, name)
        .ref(Table::kQuantization, scales)
        .ref(Table::kShapeSignature, signature);
    if (x->is_variable && x.size() != 0) tables_.byte(Table::kIsVariable, 1);
    if (x->constant && !x->is_variable)
      tables_.integer(Table::kBuffer, parts_.buffers.add(*x->constant, x.type(), packing));
    tables_.byte(Table::kType, packing ? schema::kInt4 : schema::tensor_type(x.type()))
        .byte(Table::kHasRank, 1);
    tensors_.push_back(tables_.end());
    if (graph_.conversion.arena_plan)
      parts_.arena_offsets.push_back(graph_.conversion.arena_plan->offsets[x->id]);
    return entry.index;
  }

  Ref tensor_list(Span<const Value> values, Span<const Port> ports = {}) {
    scratch_.clear();
    for (int i = 0; i < values.size(); ++i)
      scratch_.push_back(index_of_tensor(values[i], ports.empty() ? "" : ports[i].name));
    return tables_.numbers<int32_t>(scratch_);
  }

  Ref options(const Node& node) {
    int body = 0;
    tables_.begin();
    for (int slot = 0; slot < node.options.size(); ++slot) {
      const int bits = node.options[slot].value.integer();
      switch (node.options[slot].key->kind) {
        case OptionKey::kByte:
          tables_.byte(slot, bits);
          break;
        case OptionKey::kInt:
        case OptionKey::kFloat:
          tables_.integer(slot, bits);
          break;
        case OptionKey::kLong:
          tables_.number(slot, int64_t{bits});
          break;
        case OptionKey::kSubgraph:
          tables_.integer(slot, first_subgraph_ + blocks_.size());
          blocks_.push_back(node.bodies[body++]);
          break;
        case OptionKey::kUnused:
          break;
      }
    }
    return tables_.end();
  }

  Ref operator_table(const Node& node) {
    using Table = schema::Operator;
    const OperatorCode code{node.builtin(), version_of(node).number, node.custom_name};
    if (!contains(parts_.codes, code)) parts_.codes.push_back(code);
    const int operands = node.inputs.size() - node.primitive->intermediates;
    // Vela reads no empty constant, and a scalar's shape goes without saying.
    const bool is_shapeless = graph_.backend().has(Flaw::FailsOnEmpty, Builtin::Reshape) &&
                              node.is(Builtin::Reshape) && node.output().rank() == 0;
    const Ref inputs = tensor_list(node.inputs.first(is_shapeless ? 1 : operands));
    const Ref intermediates =
        operands == node.inputs.size() ? 0 : tensor_list(node.inputs.from(operands));
    const Ref outputs = tensor_list(node.outputs);
    const Ref builtin_options = node.primitive->options ? options(node) : 0;
    const Bytes custom = node.custom_options;
    const Ref custom_options =
        custom.empty() ? 0
                       : tables_.numbers<uint8_t>({custom.data(), static_cast<int>(custom.size())});
    tables_.begin()
        .integer(Table::kOpcodeIndex, index_of(parts_.codes, code))
        .ref(Table::kInputs, inputs)
        .ref(Table::kOutputs, outputs)
        .ref(Table::kIntermediates, intermediates)
        .ref(Table::kBuiltinOptions, builtin_options)
        .ref(Table::kCustomOptions, custom_options);
    if (builtin_options != 0)
      tables_.byte(Table::kBuiltinOptionsType, node.primitive->options->tag);
    return tables_.end();
  }

  Ref subgraph(const Block& block) {
    using Table = schema::SubGraph;
    block_ = &block;
    tensors_.clear();
    const bool is_main = &block == &graph_.main;
    const Ref inputs =
        tensor_list(block.inputs, is_main ? Span<Port>(graph_.input_ports) : Span<Port>());
    const Ref outputs =
        tensor_list(block.outputs, is_main ? Span<Port>(graph_.output_ports) : Span<Port>());
    const Span<Ref> operators = arena_.array<Ref>(block.nodes.size());
    for (int i = 0; i < operators.size(); ++i)
      operators[i] = operator_table(*read_ahead(block.nodes, i));
    const Ref operator_list = tables_.refs(operators);
    const Ref tensor_tables = tables_.refs(tensors_);
    const Ref name = tables_.string(is_main ? "main" : "body");
    return tables_.begin()
        .ref(Table::kTensors, tensor_tables)
        .ref(Table::kInputs, inputs)
        .ref(Table::kOutputs, outputs)
        .ref(Table::kOperators, operator_list)
        .ref(Table::kName, name)
        .end();
  }

  Ref tensor_maps(Span<const Value> values, Span<const Port> ports) {
    using Table = schema::TensorMap;
    const Span<Ref> entries = arena_.array<Ref>(values.size());
    for (int i = 0; i < entries.size(); ++i) {
      const Ref name = tables_.string(ports[i].name);
      entries[i] = tables_.begin()
                       .ref(Table::kName, name)
                       .integer(Table::kTensorIndex, entries_[values[i]->id].index)
                       .end();
    }
    return tables_.refs(entries);
  }

  Ref signature_def(std::string_view signature) {
    using Table = schema::SignatureDef;
    const Ref inputs = tensor_maps(graph_.main.inputs, graph_.input_ports);
    const Ref outputs = tensor_maps(graph_.main.outputs, graph_.output_ports);
    const Ref key = tables_.string(signature);
    tables_.begin()
        .ref(Table::kInputs, inputs)
        .ref(Table::kOutputs, outputs)
        .ref(Table::kSignatureKey, key);
    if (first_subgraph_ != 0) tables_.integer(Table::kSubgraphIndex, first_subgraph_);
    return tables_.end();
  }

  Graph& graph_;
  Arena& arena_ = graph_.scratch;
  FileParts& parts_;
  Tables& tables_ = parts_.tables;
  const SampleSizes sizes_{graph_};
  const int first_subgraph_ = parts_.subgraphs.size();
  Vector<const Block*> blocks_{arena_};  ///< In the order of their subgraphs.
  Span<Entry> entries_ = arena_.array<Entry>(graph_.tensor_count);  ///< By tensor id.
  const Block* block_ = nullptr;
  Vector<Ref> tensors_{arena_};  ///< Of the subgraph being written.
  Vector<int32_t> scratch_{arena_};
};

ONNX2LITE_DETAIL_END

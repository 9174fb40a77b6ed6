// Writes a finished graph. The numbers are the slots of the tables in TFLite's schema.fbs.
#pragma once

#include "onnx2lite/tflite/buffers.hpp"
#include "onnx2lite/tflite/sample_sizes.hpp"
#include "onnx2lite/tflite/tables.hpp"
#include "onnx2lite/tflite/versions.hpp"
#include "onnx2lite/version.hpp"

ONNX2LITE_DETAIL_BEGIN

class Writer {
 public:
  Writer(Graph& graph, const SampleSizes& sizes)
      : graph_(graph),
        arena_(graph.arena),
        sizes_(sizes),
        tables_(arena_),
        buffers_(graph),
        blocks_(arena_),
        codes_(arena_),
        places_(arena_.array<Place>(graph.tensor_count)),
        tensors_(arena_),
        scratch_(arena_) {}

  /// Returns the size of the file.
  uint64_t write(Sink& sink) {
    Vector<Ref> subgraphs(arena_);
    blocks_.push_back(&graph_.main);
    Ref signature = 0;
    for (int i = 0; i < blocks_.size(); ++i) {
      subgraphs.push_back(subgraph(*blocks_[i]));
      if (i == 0) signature = signature_def();
    }
    // A FlatBuffer's offsets reach 2 GB. Beyond that, buffers are addressed from the file's start.
    constexpr uint64_t kBufferTable = 16;
    const uint64_t bound = buffers_.lay_out(
        tables_.mark() + kBufferTable * static_cast<uint64_t>(buffers_.list().size()) +
        metadata_bytes());
    const bool is_outside = bound > INT32_MAX;
    // 2-bit weights as floats take 16 times their size.
    if (bound > graph_.options.limits.folded_bytes + 16 * graph_.model_bytes + tables_.mark() +
                    metadata_bytes()) {
      refuse(arena_, ErrorCode::LimitExceeded,
             {"the file's constants would take more than Limits::folded_bytes"});
    }
    if (is_outside && is_micro(graph_))
      unsupported(graph_, {"TFLite Micro cannot load a model of over 2 GB"});
    const Ref metadata = metadata_entries(is_outside);
    const Span<uint32_t> marks = arena_.array<uint32_t>(buffers_.list().size());
    const Ref buffers = buffer_tables(is_outside, marks);
    const Ref codes = operator_codes();
    const Ref subgraph_list = tables_.refs(subgraphs);
    const Ref signatures = tables_.refs({signature});
    const Ref description = tables_.string("onnx2lite " ONNX2LITE_VERSION_STRING);
    const Span<uint8_t> bytes = tables_.finish(tables_.begin()
                                                   .integer(0, 3)
                                                   .ref(1, codes)
                                                   .ref(2, subgraph_list)
                                                   .ref(3, description)
                                                   .ref(4, buffers)
                                                   .ref(6, metadata)
                                                   .ref(7, signatures)
                                                   .end());

    const auto size = static_cast<uint32_t>(bytes.size());
    const uint64_t total = buffers_.lay_out(size);
    for (int i = 0; i < marks.size(); ++i) {
      const uint32_t at = size - marks[i];
      const uint64_t offset = buffers_.list()[i]->offset;
      is_outside ? store(&bytes[at], offset)
                 : store(&bytes[at], static_cast<uint32_t>(offset - 4 - at));
    }
    buffers_.write(sink, {bytes.data(), size}, total);
    return total;
  }

 private:
  using Ref = Tables::Ref;

  /// A constant has a tensor in each subgraph that reads it.
  struct Place {
    const Block* block = nullptr;
    int index = 0;
  };

  struct Code {
    Builtin builtin;
    int version;
    std::string_view custom_name;

    bool operator==(const Code& other) const {
      return builtin == other.builtin && version == other.version &&
             custom_name == other.custom_name;
    }
  };

  Ref sizes(const Shape& shape, bool as_signature) {
    PerAxis<int32_t> list;
    for (const Dim dim : shape)
      list.push_back(as_signature && !dim.is_known() ? -1 : static_cast<int32_t>(sizes_(dim)));
    return tables_.numbers<int32_t>(list);
  }

  Ref quantization(const Quantization& given) {
    const Span<int64_t> zero_points = arena_.array<int64_t>(given.zero_points.size());
    std::copy(given.zero_points.begin(), given.zero_points.end(), zero_points.begin());
    const Ref scale_list = tables_.numbers<float>(given.scales);
    const Ref zero_point_list = tables_.numbers<int64_t>(zero_points);
    return tables_.begin()
        .ref(2, scale_list)
        .ref(3, zero_point_list)
        .integer(6, given.is_per_axis() ? given.axis : 0)
        .end();
  }

  int32_t index_of_tensor(Value x, std::string_view port_name = {}) {
    if (!x) return -1;
    Place& place = places_[x->id];
    if (place.block == block_) return place.index;
    place = {block_, tensors_.size()};
    const Ref shape = sizes(x.shape(), false);
    const Ref signature = all_known(x.shape()) ? 0 : sizes(x.shape(), true);
    const std::string_view text = port_name.empty() && x->label ? x->label->name : port_name;
    const Ref name = text.empty() ? 0 : tables_.string(text);
    const Ref scales = x->quantization ? quantization(*x->quantization) : 0;
    tables_.begin().ref(0, shape).ref(3, name).ref(4, scales).ref(7, signature);
    if (x->constant) tables_.integer(2, buffers_.add(*x->constant, x.type()));
    tensors_.push_back(tables_.byte(1, schema_type(x.type())).byte(8, 1).end());
    return place.index;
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
    for_each_option(*node.primitive, [&](OptionField field) {
      const int value = node.options[field.slot].integer();
      if (field.kind == 'g') {
        tables_.integer(field.slot, blocks_.size());
        blocks_.push_back(node.bodies[body++]);
      }
      if (field.kind == 'b') tables_.byte(field.slot, value);
      if (field.kind == 'i' || field.kind == 'f') tables_.integer(field.slot, value);
      if (field.kind == 'l') tables_.number(field.slot, int64_t{value});
    });
    return tables_.end();
  }

  Ref operator_table(const Node& node) {
    const Code code{node.builtin(), version_of(node), node.custom_name};
    if (!contains(codes_, code)) codes_.push_back(code);
    const Ref inputs = tensor_list(node.inputs);
    const Ref outputs = tensor_list(node.outputs);
    const Ref builtin_options = node.primitive->options_tag == 0 ? 0 : options(node);
    const Bytes custom = node.custom_options;
    const Ref custom_options =
        custom.empty() ? 0
                       : tables_.numbers<uint8_t>({custom.data(), static_cast<int>(custom.size())});
    tables_.begin()
        .integer(0, index_of(codes_, code))
        .ref(1, inputs)
        .ref(2, outputs)
        .ref(4, builtin_options)
        .ref(5, custom_options);
    if (builtin_options != 0) tables_.byte(3, node.primitive->options_tag);
    return tables_.end();
  }

  Ref subgraph(const Block& block) {
    block_ = &block;
    tensors_.clear();
    const bool is_main = &block == &graph_.main;
    const Ref inputs =
        tensor_list(block.inputs, is_main ? Span<Port>(graph_.input_ports) : Span<Port>());
    const Ref outputs =
        tensor_list(block.outputs, is_main ? Span<Port>(graph_.output_ports) : Span<Port>());
    const Span<Ref> operators = arena_.array<Ref>(block.nodes.size());
    for (int i = 0; i < operators.size(); ++i) operators[i] = operator_table(*block.nodes[i]);
    const Ref operator_list = tables_.refs(operators);
    const Ref tensor_tables = tables_.refs(tensors_);
    const Ref name = tables_.string(is_main ? "main" : "body");
    return tables_.begin()
        .ref(0, tensor_tables)
        .ref(1, inputs)
        .ref(2, outputs)
        .ref(3, operator_list)
        .ref(4, name)
        .end();
  }

  Ref named_index(std::string_view text, int index) {
    const Ref name = tables_.string(text);
    return tables_.begin().ref(0, name).integer(1, index).end();
  }

  Ref signature_def() {
    const auto side = [&](Span<const Value> values, Span<const Port> ports) {
      const Span<Ref> entries = arena_.array<Ref>(values.size());
      for (int i = 0; i < entries.size(); ++i)
        entries[i] = named_index(ports[i].name, index_of_tensor(values[i]));
      return tables_.refs(entries);
    };
    const Ref inputs = side(graph_.main.inputs, graph_.input_ports);
    const Ref outputs = side(graph_.main.outputs, graph_.output_ports);
    const Ref key = tables_.string("serving_default");
    return tables_.begin().ref(0, inputs).ref(1, outputs).ref(2, key).end();
  }

  /// A generous bound on what is written after the subgraphs.
  uint64_t metadata_bytes() const {
    uint64_t bytes = 1 << 20;
    for (const Property& entry : graph_.metadata)
      bytes += entry.key.size() + entry.value.size() + 64;
    return bytes;
  }

  Ref metadata_entries(bool is_outside) {
    constexpr const char* kReserved =
        "onnx2lite.channels_last buffer_location min_runtime_version OfflineMemoryAllocation "
        "TFLITE_METADATA model_control_dependencies reduced_precision_support CONVERSION_METADATA "
        "COMPRESSION_METADATA";
    Vector<Ref> entries(arena_);
    const auto add = [&](std::string_view key, std::string_view value) {
      entries.push_back(named_index(key, buffers_.add(value)));
    };
    for (const Property& entry : graph_.metadata) {
      add(has_word(kReserved, entry.key) ? format(arena_, {"onnx.", entry.key}) : entry.key,
          entry.value);
    }
    Text moved(arena_);
    for (const Span<Port> ports :
         {Span<Port>(graph_.input_ports), Span<Port>(graph_.output_ports)}) {
      for (const Port& port : ports) {
        if (port.is_channels_last) moved.add({port.name}).put('\0');
      }
    }
    if (!moved.empty()) add("onnx2lite.channels_last", moved.view());
    if (is_outside) add("buffer_location", "outside flatbuffers");
    return tables_.refs(entries);
  }

  /// Where the data lies is patched in at `marks`, once the size of the tables is known.
  Ref buffer_tables(bool is_outside, Span<uint32_t> marks) {
    const Span<Ref> list = arena_.array(marks.size() + 1, tables_.begin().end());
    for (int i = 0; i < marks.size(); ++i) {
      tables_.begin();
      is_outside ? tables_.number(2, buffers_.list()[i]->size).number(1, uint64_t{0})
                 : tables_.integer(0, 0);
      marks[i] = tables_.mark();
      list[i + 1] = tables_.end();
    }
    return tables_.refs(list);
  }

  Ref operator_codes() {
    const Span<Ref> list = arena_.array<Ref>(codes_.size());
    for (int i = 0; i < list.size(); ++i) {
      const int code = static_cast<int>(codes_[i].builtin);
      const Ref name = codes_[i].custom_name.empty() ? 0 : tables_.string(codes_[i].custom_name);
      list[i] = tables_.begin()
                    .ref(1, name)
                    .integer(2, codes_[i].version)
                    .integer(3, code)
                    .byte(0, std::min(code, 127))
                    .end();
    }
    return tables_.refs(list);
  }

  Graph& graph_;
  Arena& arena_;
  const SampleSizes& sizes_;
  Tables tables_;
  Buffers buffers_;
  Vector<const Block*> blocks_;  ///< By subgraph index.
  Vector<Code> codes_;
  Span<Place> places_;  ///< By tensor id.
  const Block* block_ = nullptr;
  Vector<Ref> tensors_;  ///< Of the subgraph being written.
  Vector<int32_t> scratch_;
};

ONNX2LITE_DETAIL_END

// Writes a module of finished graphs as one file: the tables, and after them the constants.
#pragma once

#include "onnx2lite/tflite/graph_writer.hpp"
#include "onnx2lite/version.hpp"

ONNX2LITE_DETAIL_BEGIN

class Writer {
 public:
  explicit Writer(const Module& module) : module_(module) {}

  /// Returns the size of the file.
  uint64_t write(Sink& sink) {
    for (const auto& [name, graph] : module_.signatures) GraphWriter(*graph, parts_).write(name);
    // A FlatBuffer's offsets reach 2 GB. Beyond that, buffers are addressed from the file's start.
    const bool is_outside = checked_size_bound() > INT32_MAX;
    if (is_outside && graph_.backend().largest_file <= INT32_MAX)
      unsupported(graph_, {graph_.backend().runtime, " cannot load a model of over 2 GB"});
    if (is_outside && graph_.conversion.task)
      unsupported(graph_, {"MediaPipe cannot load a model of over 2 GB"});
    const Ref metadata = metadata_entries(is_outside);
    const Span<uint32_t> marks = arena_.array<uint32_t>(buffers_.list().size());
    const Ref root = model_table(buffer_tables(is_outside, marks), metadata);
    const Span<uint8_t> bytes = tables_.finish(root, schema::kFileIdentifier);
    const auto size = static_cast<uint32_t>(bytes.size());
    const uint64_t end = buffers_.lay_out(size);
    const Bytes archive = module_.archive ? module_.archive(graph_, end) : Bytes();
    const uint64_t total = end + archive.size();
    for (int i = 0; i < marks.size(); ++i) {
      const uint32_t at = size - marks[i];
      const uint64_t offset = buffers_.list()[i]->offset;
      if (is_outside) {
        store(&bytes[at], offset);
      } else {
        // A FlatBuffer points from the field itself to the length before the data.
        store(&bytes[at], static_cast<uint32_t>(offset - sizeof(uint32_t) - at));
      }
    }
    buffers_.write(sink, {bytes.data(), size}, archive, total);
    return total;
  }

 private:
  using Ref = Tables::Ref;

  uint64_t checked_size_bound() {
    constexpr uint64_t kBufferTableBytes = 16;
    constexpr uint64_t kMostGrowth = 16;  // Of 2-bit weights that become floats.
    // A generous bound stands for what is written after the subgraphs.
    uint64_t tables = tables_.mark() + (uint64_t{1} << 20);
    for (const Property& entry : module_.metadata)
      tables += entry.key.size() + entry.value.size() + 64;
    const uint64_t bound = buffers_.lay_out(
        tables + kBufferTableBytes * static_cast<uint64_t>(buffers_.list().size()));
    if (bound > graph_.options().limits.folded_bytes + kMostGrowth * graph_.conversion.model_bytes +
                    tables) {
      refuse(arena_, ErrorCode::LimitExceeded,
             {"the file's constants would take more than Limits::folded_bytes"});
    }
    return bound;
  }

  /// The format is in micro/docs/offline_memory_plan.md: a version, a subgraph, a count, the
  /// offsets.
  std::string_view arena_plan() {
    Vector<int32_t> words(arena_);
    words.append({1, 0, static_cast<int32_t>(parts_.arena_offsets.size())});
    words.append(parts_.arena_offsets);
    return {reinterpret_cast<const char*>(words.data()),
            sizeof(int32_t) * static_cast<std::size_t>(words.size())};
  }

  Ref metadata_entries(bool is_outside) {
    constexpr const char* kReserved =
        "onnx2lite.channels_last buffer_location min_runtime_version OfflineMemoryAllocation "
        "TFLITE_METADATA model_control_dependencies reduced_precision_support CONVERSION_METADATA "
        "COMPRESSION_METADATA";
    Vector<Ref> entries(arena_);
    const auto add = [&](std::string_view key, std::string_view value) {
      const int buffer = buffers_.add(value);
      const Ref name = tables_.string(key);
      entries.push_back(tables_.begin()
                            .ref(schema::Metadata::kName, name)
                            .integer(schema::Metadata::kBuffer, buffer)
                            .end());
    };
    if (graph_.conversion.arena_plan) add("OfflineMemoryAllocation", arena_plan());
    if (graph_.options().strip) return tables_.refs(entries);
    for (const Property& entry : module_.metadata) {
      add(!entry.is_for_runtime && has_word(kReserved, entry.key)
              ? format(arena_, {"onnx.", entry.key})
              : entry.key,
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
    using Table = schema::Buffer;
    const Span<Ref> list = arena_.array(marks.size() + 1, tables_.begin().end());
    for (int i = 0; i < marks.size(); ++i) {
      tables_.begin();
      if (is_outside) {
        tables_.number(Table::kSize, buffers_.list()[i]->size).number(Table::kOffset, uint64_t{0});
      } else {
        tables_.integer(Table::kData, 0);
      }
      marks[i] = tables_.mark();
      list[i + 1] = tables_.end();
    }
    return tables_.refs(list);
  }

  Ref operator_code(const OperatorCode& code) {
    using Table = schema::OperatorCode;
    const int number = static_cast<int>(code.builtin);
    const Ref name = code.custom_name.empty() ? 0 : tables_.string(code.custom_name);
    return tables_.begin()
        .ref(Table::kCustomCode, name)
        .integer(Table::kVersion, code.version)
        .integer(Table::kBuiltinCode, number)
        .byte(Table::kDeprecatedBuiltinCode, std::min(number, schema::kLastDeprecatedCode))
        .end();
  }

  Ref model_table(Ref buffers, Ref metadata) {
    using Table = schema::Model;
    const Span<Ref> code_list = arena_.array<Ref>(parts_.codes.size());
    for (int i = 0; i < code_list.size(); ++i) code_list[i] = operator_code(parts_.codes[i]);
    const Ref codes = tables_.refs(code_list);
    const Ref subgraphs = tables_.refs(parts_.subgraphs);
    const Ref signatures = tables_.refs(parts_.signatures);
    const Ref description = tables_.string("onnx2lite " ONNX2LITE_VERSION_STRING);
    return tables_.begin()
        .integer(Table::kVersion, schema::kFileVersion)
        .ref(Table::kOperatorCodes, codes)
        .ref(Table::kSubgraphs, subgraphs)
        .ref(Table::kDescription, description)
        .ref(Table::kBuffers, buffers)
        .ref(Table::kMetadata, metadata)
        .ref(Table::kSignatureDefs, signatures)
        .end();
  }

  const Module& module_;
  Graph& graph_ = module_.first_graph();
  Arena& arena_ = graph_.scratch;
  FileParts parts_{graph_};
  Tables& tables_ = parts_.tables;
  Buffers& buffers_ = parts_.buffers;
};

ONNX2LITE_DETAIL_END

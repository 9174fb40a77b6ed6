// The file's constants. They are kept once each, and stream to the sink after the tables.
#pragma once

#include "onnx2lite/api/sink.hpp"
#include "onnx2lite/ir/equal_constants.hpp"

ONNX2LITE_DETAIL_BEGIN

class Buffers {
 public:
  struct Buffer {
    const Constant* constant;
    Type type;
    const Packing* packing;
    int index;
    uint64_t size;
    uint64_t offset = 0;  ///< In the file.
  };

  explicit Buffers(Graph& graph) : graph_(graph), list_(graph.scratch), known_(graph.scratch) {}

  /// Counts from 1: buffer 0 stays empty.
  int add(const Constant& constant, Type type, const Packing* packing = nullptr) {
    if (packing && packing->original) packing = packing->original;
    // A float16 table is gathered as int16, and may be the weights of a layer as well.
    if (type == Type::Float16 && constant.stored == type && !constant.scales) {
      Constant& bits = *graph_.scratch.make(constant);
      bits.stored = Type::Int16;
      return add(bits, Type::Int16);
    }
    const auto size = static_cast<uint64_t>(packing ? (constant.size() + 1) / 2
                                                    : constant.size() * size_of(type));
    const uint32_t hash = sampled_hash(constant, type);
    const Buffer* twin = known_.find(hash, [&](const Buffer& other) {
      return other.type == type && other.size == size && other.packing == packing &&
             have_same_elements(constant, *other.constant, type);
    });
    let_go(graph_.conversion, constant);
    if (twin) return twin->index;
    list_.push_back(known_.insert(
        hash, graph_.scratch.make(Buffer{&constant, type, packing, list_.size() + 1, size})));
    return list_.size();
  }

  int add(std::string_view bytes) {
    const Array array(Type::Uint8, static_cast<int64_t>(bytes.size()),
                      reinterpret_cast<const uint8_t*>(bytes.data()));
    return add(*constant_of(graph_.scratch, array), Type::Uint8);
  }

  Span<Buffer* const> list() const { return list_; }

  /// Puts each after its length, aligned to 16, from `position` on. Returns the end.
  uint64_t lay_out(uint64_t position) {
    for (Buffer* buffer : list_) {
      buffer->offset = (position + 4 + 15) / 16 * 16;
      position = buffer->offset + buffer->size;
    }
    return position;
  }

  void write(Sink& sink, Bytes tables, Bytes archive, uint64_t total) {
    uint64_t largest = 0;
    for (const Buffer* buffer : list_) largest = std::max(largest, buffer->size);
    const uint64_t capacity =
        std::clamp<uint64_t>(largest / 16, kLeastChunk, kLargestChunk) / 8 * 8;
    auto* const chunk = static_cast<uint8_t*>(graph_.scratch.allocate(capacity));
    uint64_t position = 0;
    const auto put = [&](Bytes bytes) {
      check(sink.write(bytes));
      position += bytes.size();
    };
    check(sink.begin(total));
    put(tables);
    for (const Buffer* buffer : list_) {
      uint8_t header[20] = {};
      const auto gap = static_cast<std::size_t>(buffer->offset - position);
      store(header + gap - 4, static_cast<uint32_t>(buffer->size));
      put({header, gap});
      const Constant& constant = *buffer->constant;
      const bool lies_so = !buffer->packing && constant.lies_as(buffer->type);
      const auto width = static_cast<uint64_t>(size_of(buffer->type));
      for (uint64_t done = 0; done < buffer->size;) {
        const auto count = static_cast<std::size_t>(
            std::min(buffer->size - done, lies_so ? kLargestChunk : capacity));
        if (buffer->packing) {
          buffer->packing->fill(*buffer->packing, static_cast<int64_t>(done * 2),
                                {chunk, static_cast<int>(count)});
        } else if (!lies_so) {
          read(constant, static_cast<int64_t>(done / width),
               Array(buffer->type, static_cast<int64_t>(count / width), chunk));
        }
        put({lies_so ? constant.bytes + done : chunk, count});
        let_go(graph_.conversion, constant);
        done += count;
        if (count > kLeastChunk) report_progress(graph_, "write", position, total);
      }
    }
    if (!archive.empty()) put(archive);
  }

 private:
  static constexpr uint64_t kLeastChunk = 256;
  static constexpr uint64_t kLargestChunk = kStreamsWeights ? kElementsInMemory : 1 << 20;

  void check(bool is_written) const {
    if (!is_written) graph_.scratch.fail({ErrorCode::WriteFailed, "the file could not be written"});
  }

  Graph& graph_;
  Vector<Buffer*> list_;
  HashSet<Buffer> known_;
};

ONNX2LITE_DETAIL_END

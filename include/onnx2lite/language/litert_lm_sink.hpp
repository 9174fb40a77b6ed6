// The container of LiteRT-LM: a header, and sections with the settings, the tokenizer and the
// model.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <string>
#include <vector>

#include "onnx2lite/api/sink.hpp"
#include "onnx2lite/language/cache_description.hpp"
#include "onnx2lite/language/chat.hpp"
#include "onnx2lite/support/numbers.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace litert_lm {

template <class Number>
std::string bytes_of(Number number) {
  std::string bytes(sizeof(number), '\0');
  store(bytes.data(), number);
  return bytes;
}

inline std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

inline std::string field(uint64_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

/// The message LlmMetadata of runtime/proto/llm_metadata.proto.
inline std::string settings_of(const Chat& chat) {
  enum Field { kStartToken = 1, kStopTokens = 2, kMaxNumTokens = 5, kModelType = 6, kTemplate = 7 };
  const auto token = [](int32_t id) {
    return field(1, field(1, varint(static_cast<uint64_t>(id))));
  };
  std::string message = chat.start_token ? field(kStartToken, token(*chat.start_token)) : "";
  for (const int32_t id : chat.stop_tokens) message += field(kStopTokens, token(id));
  message += varint(kMaxNumTokens << 3) + varint(static_cast<uint64_t>(chat.most_tokens));
  const std::string generic_model = field(1, "");
  return message + field(kModelType, generic_model) + field(kTemplate, chat.prompt_template);
}

/// The message ExecutorMetadata of runtime/proto/executor_metadata.proto.
inline std::string executor_settings_of(const CacheDescriptions& caches) {
  enum Field { kFirstName = 1, kLastName = 4, kType = 6, kSequenceAxis = 7 };
  enum BufferType : uint64_t { kKeys = 1, kValues = 2, kState = 5 };
  std::string buffers;
  for (const CacheDescription& cache : caches) {
    std::string buffer;
    for (uint64_t port = kFirstName; port <= kLastName; ++port) buffer += field(port, cache.name);
    const bool is_state = cache.time_axis < 0;
    buffer += varint(kType << 3) + varint(is_state ? kState : cache.holds_values ? kValues : kKeys);
    if (!is_state)
      buffer += varint(kSequenceAxis << 3) + varint(static_cast<uint64_t>(cache.time_axis));
    buffers += field(2, buffer);
  }
  return field(1, buffers);
}

/// The length, and a zlib stream (RFC 1950) of blocks that are not compressed.
inline std::string deflated(const std::string& text) {
  constexpr std::size_t kLargestBlock = 0xFFFF;
  constexpr uint32_t kAdlerModulus = 65521;
  std::string stream = bytes_of(uint64_t{text.size()}) + "\x78\x01";
  for (std::size_t first = 0; first == 0 || first < text.size(); first += kLargestBlock) {
    const auto size = static_cast<std::uint16_t>(std::min(kLargestBlock, text.size() - first));
    stream += first + size == text.size() ? '\1' : '\0';
    stream.append(bytes_of(size))
        .append(bytes_of(static_cast<std::uint16_t>(~size)))
        .append(text, first, size);
  }
  uint32_t low = 1;
  uint32_t high = 0;
  for (const char byte : text) {
    low = (low + static_cast<uint8_t>(byte)) % kAdlerModulus;
    high = (high + low) % kAdlerModulus;
  }
  const std::string checksum = bytes_of(high << 16 | low);
  return stream.append(checksum.rbegin(), checksum.rend());
}

/// After schema/core/litertlm_header_schema.fbs.
struct Section {
  enum Kind : uint8_t { kModel = 3, kSettings = 5, kTokenizer = 6, kExecutorSettings = 9 };
  Kind kind;
  uint64_t begin;
  uint64_t size;
};

inline std::string header_of(Span<const Section> sections) {
  using Ref = flatbuffers::Offset<void>;
  constexpr uint8_t kStringValue = 9;
  flatbuffers::FlatBufferBuilder builder;
  const auto slot = [](int number) { return static_cast<flatbuffers::voffset_t>(4 + 2 * number); };
  const auto table_with = [&](int number, Ref member) {
    const auto start = builder.StartTable();
    builder.AddOffset(slot(number), member);
    return Ref(builder.EndTable(start));
  };
  const Ref key = builder.CreateString("model_type").Union();
  const Ref value = table_with(0, builder.CreateString("tf_lite_prefill_decode").Union());
  const auto pair_start = builder.StartTable();
  builder.AddOffset(slot(0), key);
  builder.AddElement<uint8_t>(slot(1), kStringValue, 0);
  builder.AddOffset(slot(2), value);
  const Ref model_type(builder.EndTable(pair_start));
  std::vector<Ref> tables;
  for (const Section& section : sections) {
    const Ref pairs =
        builder.CreateVector(&model_type, section.kind == Section::kModel ? 1 : 0).Union();
    const auto start = builder.StartTable();
    builder.AddOffset(slot(0), pairs);
    builder.AddElement<uint64_t>(slot(1), section.begin, 0);
    builder.AddElement<uint64_t>(slot(2), section.begin + section.size, 0);
    builder.AddElement<uint8_t>(slot(3), section.kind, 0);
    tables.emplace_back(builder.EndTable(start));
  }
  builder.Finish(table_with(1, table_with(0, builder.CreateVector(tables).Union())));
  std::string header = "LITERTLM";
  for (const uint32_t version_and_gap : {1U, 7U, 0U, 0U}) header += bytes_of(version_and_gap);
  header += bytes_of(uint64_t{header.size() + sizeof(uint64_t) + builder.GetSize()});
  return header.append(reinterpret_cast<const char*>(builder.GetBufferPointer()),
                       builder.GetSize());
}

/// All that comes before the model.
inline std::string front_of(const Chat& chat, const CacheDescriptions& caches,
                            uint64_t model_size) {
  // Each section can then be mapped on its own, whatever the size of a page.
  constexpr std::size_t kAlignment = 16384;
  std::string front(kAlignment, '\0');
  const auto add = [&](Section::Kind kind, const std::string& bytes) {
    const Section section{kind, front.size(), bytes.size()};
    front += bytes;
    front.resize((front.size() + kAlignment - 1) / kAlignment * kAlignment);
    return section;
  };
  std::vector<Section> sections{add(Section::kSettings, settings_of(chat)),
                                add(Section::kTokenizer, deflated(chat.tokenizer))};
  if (!caches.empty())
    sections.push_back(add(Section::kExecutorSettings, executor_settings_of(caches)));
  sections.push_back({Section::kModel, front.size(), model_size});
  const std::string header = header_of(sections);
  return front.replace(0, header.size(), header);
}

}  // namespace litert_lm
ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Makes a .litertlm file of the model that it receives, which CacheOptions::is_for_litert_lm has
/// shaped. `chat` and `sink` must outlive it.
class LiteRtLmSink final : public Sink {
 public:
  LiteRtLmSink(const Chat& chat, Sink& sink) : chat_(&chat), sink_(&sink) {}

  /// States and rare layouts need the `caches` that CacheOptions::descriptions points to.
  LiteRtLmSink(const Chat& chat, const CacheDescriptions& caches, Sink& sink)
      : chat_(&chat), caches_(&caches), sink_(&sink) {}

  bool begin(std::uint64_t size) override {
    const std::string front =
        detail::litert_lm::front_of(*chat_, caches_ ? *caches_ : CacheDescriptions(), size);
    return sink_->begin(front.size() + size) && sink_->write(front);
  }
  bool write(Bytes bytes) override { return sink_->write(bytes); }
  void done_with(Bytes weights) override { sink_->done_with(weights); }

 private:
  const Chat* chat_;
  const CacheDescriptions* caches_ = nullptr;
  Sink* sink_;
};

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite

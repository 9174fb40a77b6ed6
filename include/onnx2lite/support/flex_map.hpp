// The options of a custom operator.
#pragma once

#include "onnx2lite/api/view.hpp"
#include "onnx2lite/support/numbers.hpp"
#include "onnx2lite/support/text.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Writes a FlexBuffer map whose every number takes 8 bytes. That is the format in which custom
/// kernels expect their options; FlatBuffers' own builder would allocate outside the arena.
class FlexMap {
 public:
  explicit FlexMap(Arena& arena) : words_(arena), entries_(arena) {}

  void add(std::string_view key, int64_t number) {
    entries_.push_back({key, kInt, static_cast<uint64_t>(number)});
  }
  void add(std::string_view key, double number) {
    entries_.push_back({key, kFloat, bits_as<uint64_t>(number)});
  }

  void add(std::string_view key, std::string_view text) {
    words_.push_back(text.size());
    entries_.push_back({key, kString, put_text(text)});
  }

  template <class T>
  void add(std::string_view key, Span<const T> list) {
    constexpr bool kIsReal = std::is_floating_point_v<T>;
    words_.push_back(static_cast<uint64_t>(list.size()));
    entries_.push_back({key, kIsReal ? kFloats : kInts, here()});
    for (const T number : list)
      words_.push_back(bits_as<uint64_t>(std::conditional_t<kIsReal, double, int64_t>{number}));
  }

  Bytes finish() {
    stable_sort(words_.arena(), entries_,
                [](const Entry& a, const Entry& b) { return a.key < b.key; });
    for (Entry& entry : entries_) entry.key_at = put_text(entry.key);
    const auto count = static_cast<uint64_t>(entries_.size());
    words_.push_back(count);
    const uint64_t keys = here();
    for (const Entry& entry : entries_) point_to(entry.key_at);
    point_to(keys);
    words_.append({8, count});
    const uint64_t values = here();
    Text types(words_.arena());
    for (const Entry& entry : entries_) {
      if (entry.type == kInt || entry.type == kFloat) {
        words_.push_back(entry.value);
      } else {
        point_to(entry.value);
      }
      types.put(static_cast<char>(entry.type << 2 | kEightBytes));
    }
    put_text(types.view());
    point_to(values);
    words_.push_back(8 << 8 | kMap << 2 | kEightBytes);
    return {words_.data(), static_cast<std::size_t>(here() - 6)};
  }

 private:
  enum Kind : uint8_t { kInt = 1, kFloat = 3, kString = 5, kMap = 9, kInts = 11, kFloats = 13 };
  static constexpr int kEightBytes = 3;

  struct Entry {
    std::string_view key;
    Kind type;
    uint64_t value;
    uint64_t key_at = 0;
  };

  uint64_t here() const { return 8 * static_cast<uint64_t>(words_.size()); }
  void point_to(uint64_t target) { words_.push_back(here() - target); }

  uint64_t put_text(std::string_view text) {
    const uint64_t start = here();
    words_.resize(words_.size() + static_cast<int>(text.size() / 8) + 1);
    std::copy(text.begin(), text.end(), reinterpret_cast<char*>(words_.data()) + start);
    return start;
  }

  Vector<uint64_t> words_;
  Vector<Entry> entries_;
};

ONNX2LITE_DETAIL_END

// The protobuf wire format, read in place.
#pragma once

#include <string_view>

#include "onnx2lite/api/view.hpp"
#include "onnx2lite/support/numbers.hpp"
#include "onnx2lite/support/text.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace onnx {

/// Steps through the fields of one message. Whatever does not fit is refused as malformed.
class Cursor {
 public:
  Cursor(Arena& arena, Bytes message)
      : arena_(&arena), next_(message.begin()), end_(message.end()) {}

  /// Moves to the next field, past whatever is unread of this one.
  ONNX2LITE_NOINLINE bool next() {
    if (next_ == end_) return false;
    const uint64_t key = varint();
    check(key >> 3 != 0 && key >> 32 == 0);
    field_ = static_cast<int>(key >> 3);
    wire_ = static_cast<Wire>(key & 7);
    if (wire_ == Wire::Varint) {
      number_ = varint();
    } else {
      check(wire_ == Wire::Fixed64 || wire_ == Wire::Delimited || wire_ == Wire::Fixed32);
      const uint64_t fixed_size = wire_ == Wire::Fixed32 ? 4 : 8;
      payload_ = take(wire_ == Wire::Delimited ? varint() : fixed_size);
    }
    return true;
  }

  int field() const { return field_; }
  /// The fields after this one.
  Bytes rest() const { return {next_, static_cast<std::size_t>(end_ - next_)}; }

  int64_t integer() const {
    check(wire_ == Wire::Varint);
    return static_cast<int64_t>(number_);
  }

  float real() const {
    check(wire_ == Wire::Fixed32);
    return load<float>(payload_.data());
  }

  Bytes bytes() const {
    check(wire_ == Wire::Delimited);
    return payload_;
  }

  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes().data()), payload_.size()};
  }
  Cursor message() const { return {*arena_, bytes()}; }

  /// The integers of a repeated field, packed or not.
  void for_each_integer(FunctionRef<void(int64_t)> visit) const {
    if (wire_ != Wire::Delimited) return visit(integer());
    for (Cursor packed = message(); packed.next_ != packed.end_;)
      visit(static_cast<int64_t>(packed.varint()));
  }

  /// The bytes of a repeated field of floats or doubles, packed or not.
  Bytes fixed_width(std::size_t width) const {
    check(wire_ != Wire::Varint && payload_.size() % width == 0);
    return payload_;
  }

 private:
  enum class Wire : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

  void check(bool is_sound) const {
    if (!is_sound)
      arena_->fail(
          worded(ErrorCode::MalformedFile, "the file is cut off, damaged or no ONNX model"));
  }

  uint64_t varint() {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      check(next_ != end_ && shift < 64);
      const uint8_t byte = *next_++;
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  Bytes take(uint64_t count) {
    check(count <= static_cast<uint64_t>(end_ - next_));
    const Bytes taken(next_, static_cast<std::size_t>(count));
    next_ = taken.end();
    return taken;
  }

  Arena* arena_;
  const uint8_t* next_;
  const uint8_t* end_;
  int field_ = 0;
  Wire wire_ = Wire::Varint;
  uint64_t number_ = 0;
  Bytes payload_;
};

inline int count_of(Arena& arena, Bytes message, int field) {
  int count = 0;
  for (Cursor c(arena, message); c.next();) count += c.field() == field ? 1 : 0;
  return count;
}

/// Moves on to the next occurrence of a field, which must be there.
inline const Cursor& skip_to(Cursor& c, int field) {
  while (c.next() && c.field() != field) {
  }
  return c;
}

/// Every occurrence of one field, each read by `read`.
template <class Read>
auto repeated(Arena& arena, Bytes message, int field, Read read) {
  Cursor c(arena, message);
  const auto items = arena.array<decltype(read(c))>(count_of(arena, message, field));
  for (auto& item : items) item = read(skip_to(c, field));
  return items;
}

inline Span<std::string_view> repeated_texts(Arena& arena, Bytes message, int field) {
  return repeated(arena, message, field, [](const Cursor& c) { return c.text(); });
}

inline Span<int64_t> repeated_integers(Arena& arena, Bytes message, int field) {
  Vector<int64_t> numbers(arena);
  for (Cursor c(arena, message); c.next();) {
    if (c.field() == field) c.for_each_integer([&](int64_t number) { numbers.push_back(number); });
  }
  return numbers;
}

/// The last occurrence of a field that holds bytes or text; empty if there is none.
ONNX2LITE_NOINLINE inline Bytes bytes_field(Arena& arena, Bytes message, int field) {
  Bytes found;
  for (Cursor c(arena, message); c.next();) {
    if (c.field() == field) found = c.bytes();
  }
  return found;
}

/// A field that holds one message; empty if there is none. Its occurrences are merged, and protobuf
/// defines that as reading them end to end. Only a message that is split is copied.
inline Bytes message_field(Arena& arena, Bytes message, int field) {
  if (count_of(arena, message, field) < 2) return bytes_field(arena, message, field);
  const Span<Bytes> parts =
      repeated(arena, message, field, [](const Cursor& c) { return c.bytes(); });
  std::size_t size = 0;
  for (const Bytes part : parts) {
    count_of(arena, part, 0);  // Refuses a part that is cut off, which the next might complete.
    size += part.size();
  }
  if (size == 0) return parts[0];
  // Names and weights point into it, so it must last as long as the file's own bytes.
  auto* const merged = static_cast<uint8_t*>(arena.root().allocate(size));
  uint8_t* next = merged;
  for (const Bytes part : parts) next = std::copy(part.begin(), part.end(), next);
  return {merged, size};
}

/// For a message with a oneof of `members`: the part that still counts, since each member clears
/// the others before it.
inline Bytes from_last_choice(Arena& arena, Bytes message, Span<const int> members) {
  Bytes rest = message;
  Bytes counted = message;
  int chosen = 0;
  for (Cursor c(arena, message); c.next(); rest = c.rest()) {
    if (contains(members, c.field()) && std::exchange(chosen, c.field()) != c.field())
      counted = rest;
  }
  return counted;
}

inline std::string_view text_field(Arena& arena, Bytes message, int field) {
  const Bytes found = bytes_field(arena, message, field);
  return {reinterpret_cast<const char*>(found.data()), found.size()};
}

inline int64_t integer_field(Arena& arena, Bytes message, int field, int64_t absent = 0) {
  for (Cursor c(arena, message); c.next();) {
    if (c.field() == field) absent = c.integer();
  }
  return absent;
}

}  // namespace onnx
ONNX2LITE_DETAIL_END

// FlatBuffers' builder on the arena, with tables written by slot. There is no generated schema.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include "onnx2lite/support/vector.hpp"
#include "onnx2lite/tflite/schema.hpp"

ONNX2LITE_DETAIL_BEGIN

class Tables {
 public:
  /// A finished table, vector or string; 0 for none.
  using Ref = uint32_t;

  // Neither is ever destroyed: a refusal may jump over this, and the arena owns their memory.
  Tables(Arena& arena, std::size_t expected_bytes) {
    auto* allocator = new (arena.allocate(sizeof(ArenaAllocator))) ArenaAllocator(arena);
    builder_ = new (arena.allocate(sizeof(flatbuffers::FlatBufferBuilder)))
        flatbuffers::FlatBufferBuilder(expected_bytes, allocator);
  }

  ONNX2LITE_NOINLINE Ref string(std::string_view text) {
    return builder_->CreateString(text.empty() ? "" : text.data(), text.size()).o;
  }

  template <class T>
  ONNX2LITE_NOINLINE Ref numbers(Span<const T> list) {
    const T none{};
    const T* first = list.empty() ? &none : list.data();
    return builder_->CreateVector(first, static_cast<std::size_t>(list.size())).o;
  }

  ONNX2LITE_NOINLINE Ref refs(Span<const Ref> list) {
    using Offset = flatbuffers::Offset<void>;
    static_assert(sizeof(Offset) == sizeof(Ref));
    return numbers<Offset>({reinterpret_cast<const Offset*>(list.data()), list.size()});
  }

  /// Fields follow, and then end(). What they refer to is made before.
  Tables& begin() {
    start_ = builder_->StartTable();
    return *this;
  }

  ONNX2LITE_NOINLINE Tables& ref(int slot, Ref target) {
    builder_->AddOffset(field(slot), flatbuffers::Offset<void>(target));
    return *this;
  }

  /// Written even if it is the default, which is not 0 for every field.
  template <class T>
  ONNX2LITE_NOINLINE Tables& number(int slot, T value) {
    builder_->AddElement<T>(field(slot), value, static_cast<T>(value == 0 ? 1 : 0));
    return *this;
  }

  Tables& integer(int slot, int value) { return number(slot, static_cast<int32_t>(value)); }
  Tables& byte(int slot, int value) { return number(slot, static_cast<uint8_t>(value)); }

  ONNX2LITE_NOINLINE Ref end() { return builder_->EndTable(start_); }

  /// How far from the end of the tables the last field begins.
  uint32_t mark() const { return builder_->GetSize(); }

  /// For a FlatBuffer within this one.
  Ref aligned_bytes(Span<const uint8_t> bytes) {
    builder_->ForceVectorAlignment(static_cast<std::size_t>(bytes.size()), 1, 16);
    return numbers(bytes);
  }

  Span<uint8_t> finish(Ref root, const char* identifier) {
    builder_->Finish(flatbuffers::Offset<void>(root), identifier);
    return {builder_->GetBufferPointer(), static_cast<int>(builder_->GetSize())};
  }

 private:
  class ArenaAllocator final : public flatbuffers::Allocator {
   public:
    explicit ArenaAllocator(Arena& arena) : arena_(&arena) {}

    uint8_t* allocate(std::size_t size) override {
      if (size >> 30 != 0)
        arena_->fail(worded(ErrorCode::LimitExceeded, "the graph is too large for a FlatBuffer"));
      return static_cast<uint8_t*>(arena_->allocate(size));
    }
    void deallocate(uint8_t* block, std::size_t size) override {
      arena_->pool().deallocate(block, size);
    }

   private:
    Arena* arena_;
  };

  static flatbuffers::voffset_t field(int slot) {
    return static_cast<flatbuffers::voffset_t>(4 + 2 * slot);
  }

  flatbuffers::FlatBufferBuilder* builder_;
  flatbuffers::uoffset_t start_ = 0;
};

ONNX2LITE_DETAIL_END

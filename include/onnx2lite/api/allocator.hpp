// Where a conversion gets its memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace onnx2lite {

/// The source of all memory that a conversion uses. It must outlive the Result.
class Allocator {
 public:
  /// Returns `size` bytes of any alignment, or null, which ends in ErrorCode::OutOfMemory.
  virtual void* allocate(std::size_t size) noexcept = 0;
  virtual void deallocate(void* block, std::size_t size) noexcept = 0;

 protected:
  ~Allocator() = default;
};

/// Hands out a fixed buffer, for programs without a heap. Each block goes into the first gap that
/// it fits. It serves one thread.
class BufferAllocator final : public Allocator {
 public:
  BufferAllocator(void* buffer, std::size_t capacity)
      : buffer_(static_cast<std::uint8_t*>(buffer)), capacity_(capacity) {}

  void* allocate(std::size_t wanted) noexcept override {
    if (wanted > capacity_) return nullptr;
    const std::size_t size = rounded(wanted);
    for (std::size_t before = kNone, at = first_gap_; at != kNone;) {
      const Gap gap = gap_at(at);
      if (gap.size >= size) {
        if (gap.size > size) put_gap(at + size, {gap.size - size, gap.next});
        link(before, gap.size > size ? at + size : gap.next);
        return buffer_ + at;
      }
      before = at;
      at = gap.next;
    }
    if (size > capacity_ - used_) return nullptr;
    used_ += size;
    if (used_ > peak_) peak_ = used_;
    return buffer_ + used_ - size;
  }

  void deallocate(void* block, std::size_t size) noexcept override {
    auto begin = static_cast<std::size_t>(static_cast<std::uint8_t*>(block) - buffer_);
    std::size_t end = begin + rounded(size);
    // It takes in the gaps on both sides.
    std::size_t before = kNone;
    std::size_t at = first_gap_;
    while (at <= end) {
      const Gap gap = gap_at(at);
      if (at == end) {
        end += gap.size;
      } else if (at + gap.size == begin) {
        begin = at;
      } else {
        before = at;
      }
      at = gap.next;
    }
    if (end == used_) {
      used_ = begin;
    } else {
      put_gap(begin, {end - begin, at});
    }
    link(before, end > used_ ? kNone : begin);
  }

  /// How much of the buffer has been in use. A buffer of that size would have been enough.
  std::size_t peak() const { return peak_; }

 private:
  /// Stands at the start of the free bytes that it describes.
  struct Gap {
    std::size_t size;
    std::size_t next;  ///< The offset of the one above it.
  };
  static constexpr std::size_t kNone = SIZE_MAX;

  /// Whatever is left over can then hold a Gap.
  static std::size_t rounded(std::size_t size) { return (size / sizeof(Gap) + 1) * sizeof(Gap); }

  // The buffer may have any alignment.
  Gap gap_at(std::size_t at) const {
    Gap gap{};
    std::memcpy(&gap, buffer_ + at, sizeof(gap));
    return gap;
  }
  void put_gap(std::size_t at, Gap gap) { std::memcpy(buffer_ + at, &gap, sizeof(gap)); }

  void link(std::size_t before, std::size_t next) {
    if (before == kNone) {
      first_gap_ = next;
    } else {
      put_gap(before, {gap_at(before).size, next});
    }
  }

  std::uint8_t* buffer_;
  std::size_t capacity_;
  std::size_t used_ = 0;  ///< Everything above is free.
  std::size_t peak_ = 0;
  std::size_t first_gap_ = kNone;
};

}  // namespace onnx2lite

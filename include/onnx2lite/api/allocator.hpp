// Where a conversion gets its memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>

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

/// Hands out a fixed buffer from front to back, for programs without a heap. The buffer is whole
/// again once every block has been given back. It serves one thread.
class BufferAllocator final : public Allocator {
 public:
  BufferAllocator(void* buffer, std::size_t capacity)
      : buffer_(static_cast<std::uint8_t*>(buffer)), capacity_(capacity) {}

  void* allocate(std::size_t size) noexcept override {
    if (size > capacity_ - used_) return nullptr;
    void* block = buffer_ + used_;
    used_ += size;
    ++blocks_;
    if (used_ > peak_) peak_ = used_;
    return block;
  }

  void deallocate(void* block, std::size_t size) noexcept override {
    if (static_cast<std::uint8_t*>(block) + size == buffer_ + used_) used_ -= size;
    if (--blocks_ == 0) used_ = 0;
  }

  /// The most bytes that were in use at once.
  std::size_t peak() const { return peak_; }

 private:
  std::uint8_t* buffer_;
  std::size_t capacity_;
  std::size_t used_ = 0;
  std::size_t peak_ = 0;
  std::size_t blocks_ = 0;
};

}  // namespace onnx2lite

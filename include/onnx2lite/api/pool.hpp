// Raw memory that is given back all at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

#include "onnx2lite/api/allocator.hpp"

namespace onnx2lite::detail {

/// Cuts small pieces from chunks of the caller's allocator; a large piece is a chunk of its own.
class Pool {
 public:
  explicit Pool(Allocator* allocator = nullptr) : allocator_(allocator) {}
  Pool(const Pool&) = delete;
  Pool(Pool&& other) noexcept { swap(other); }
  Pool& operator=(const Pool&) = delete;
  Pool& operator=(Pool&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Pool() { clear(); }

  /// Null when memory has run out. Aligned to 8, and from 64 bytes on to 16, as TFLite wants.
  void* allocate(std::uint64_t wanted) noexcept {
    if (wanted > SIZE_MAX / 2) return nullptr;
    const auto size = (static_cast<std::size_t>(wanted) + 7) & ~std::size_t{7};
    if (size > chunk_size_ / 4) return new_chunk(size);
    if (free_ < size + 8) {
      std::uint8_t* chunk = new_chunk(chunk_size_);
      if (!chunk) return nullptr;
      next_ = chunk;
      free_ = chunk_size_;
      // Growing by a quarter wastes little on a microcontroller and needs few chunks on a host.
      if (chunk_size_ < kLargestChunk) chunk_size_ += chunk_size_ / 4;
    }
    const std::size_t padding = size >= 64 ? padding_for(next_) : 0;
    std::uint8_t* piece = next_ + padding;
    next_ = piece + size;
    free_ -= padding + size;
    return piece;
  }

  void clear() noexcept {
    while (Chunk* chunk = chunks_) {
      chunks_ = chunk->previous;
      if (allocator_) {
        allocator_->deallocate(chunk->block, chunk->size);
      } else {
        std::free(chunk->block);
      }
    }
    free_ = 0;
  }

 private:
  struct alignas(16) Chunk {
    Chunk* previous;
    void* block;
    std::size_t size;
  };
  static constexpr std::size_t kLargestChunk = std::size_t{1} << 20;

  static std::size_t padding_for(const void* address) {
    return (0 - reinterpret_cast<std::uintptr_t>(address)) & 15;
  }

  std::uint8_t* new_chunk(std::size_t payload) noexcept {
    const std::size_t size = payload + sizeof(Chunk) + 15;
    void* block = allocator_ ? allocator_->allocate(size) : std::malloc(size);
    if (!block) return nullptr;
    void* aligned = static_cast<std::uint8_t*>(block) + padding_for(block);
    chunks_ = new (aligned) Chunk{chunks_, block, size};
    return reinterpret_cast<std::uint8_t*>(chunks_ + 1);
  }

  void swap(Pool& other) noexcept {
    std::swap(allocator_, other.allocator_);
    std::swap(chunks_, other.chunks_);
    std::swap(next_, other.next_);
    std::swap(free_, other.free_);
    std::swap(chunk_size_, other.chunk_size_);
  }

  Allocator* allocator_ = nullptr;
  Chunk* chunks_ = nullptr;
  std::uint8_t* next_ = nullptr;
  std::size_t free_ = 0;
  std::size_t chunk_size_ = 2048;
};

}  // namespace onnx2lite::detail

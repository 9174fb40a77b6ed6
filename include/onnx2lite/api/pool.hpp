// Raw memory that is given back all at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

#include "onnx2lite/api/allocator.hpp"
#include "onnx2lite/api/config.hpp"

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

  /// Null when memory has run out. Aligned to 8, and from 128 bytes on to 16, as TFLite wants.
  void* allocate(std::uint64_t wanted) noexcept {
    if (wanted > SIZE_MAX / 2) return nullptr;
    const std::size_t size = rounded(static_cast<std::size_t>(wanted));
    if (keeps_pieces_apart()) return new_chunk(size);
    if (size < kLeastAligned && spares_ && size <= spares_->size) {
      Spare* const spare = spares_;
      spare->size -= size;
      if (spare->size < sizeof(Spare)) return std::exchange(spares_, spare->next);
      return reinterpret_cast<std::uint8_t*>(spare) + spare->size;
    }
    if (free_ < size + 8) {
      if (size > chunk_size_ / 8) return new_chunk(size);
      std::uint8_t* chunk = new_chunk(chunk_size_);
      if (!chunk) return nullptr;
      add_spare(next_, free_);
      next_ = chunk;
      free_ = chunk_size_;
      // On a microcontroller all chunks have one size, so each fits where another was. On a host
      // they soon grow.
      if (++chunk_count_ % 32 == 0 && chunk_size_ < kLargestChunk) chunk_size_ *= 4;
    }
    const std::size_t padding = size >= kLeastAligned ? padding_for(next_) : 0;
    std::uint8_t* piece = next_ + padding;
    next_ = piece + size;
    free_ -= padding + size;
    return piece;
  }

  void clear() noexcept {
    while (chunks_) release(chunks_);
    spares_ = nullptr;
    free_ = chunk_count_ = 0;
  }

  /// Takes a piece back early. Small ones are cut from it, unless it is a chunk of its own.
  void deallocate(void* piece, std::size_t size) noexcept {
    const bool may_be_chunk = size > (keeps_pieces_apart() ? 0 : chunk_size_ / 8);
    for (Chunk** link = &chunks_; may_be_chunk && *link; link = &(*link)->previous) {
      if (*link + 1 == piece && (*link)->size == rounded(size) + kChunkOverhead)
        return release(*link);
    }
    add_spare(piece, size);
  }

 private:
  struct alignas(16) Chunk {
    Chunk* previous;
    void* block;
    std::size_t size;
  };
  /// Stands at the start of `size` free bytes.
  struct alignas(8) Spare {
    Spare* next;
    std::size_t size;
  };
  static constexpr std::size_t kLeastAligned = 128;
  static constexpr std::size_t kLargestChunk = std::size_t{1} << 20;
  static constexpr std::size_t kChunkOverhead = sizeof(Chunk) + 15;

  /// AddressSanitizer watches only whole blocks of the heap.
  bool keeps_pieces_apart() const { return ONNX2LITE_ASAN && !allocator_; }

  static std::size_t rounded(std::size_t size) { return (size + 7) & ~std::size_t{7}; }

  static std::size_t padding_for(const void* address) {
    return (0 - reinterpret_cast<std::uintptr_t>(address)) & 15;
  }

  std::uint8_t* new_chunk(std::size_t payload) noexcept {
    const std::size_t size = payload + kChunkOverhead;
    void* block = allocator_ ? allocator_->allocate(size) : std::malloc(size);
    if (!block) return nullptr;
    void* aligned = static_cast<std::uint8_t*>(block) + padding_for(block);
    chunks_ = new (aligned) Chunk{chunks_, block, size};
    return reinterpret_cast<std::uint8_t*>(chunks_ + 1);
  }

  void add_spare(void* piece, std::size_t size) noexcept {
    if (size >= sizeof(Spare)) spares_ = new (piece) Spare{spares_, rounded(size)};
  }

  void release(Chunk*& link) noexcept {
    const Chunk chunk = *link;
    link = chunk.previous;
    allocator_ ? allocator_->deallocate(chunk.block, chunk.size) : std::free(chunk.block);
  }

  void swap(Pool& other) noexcept {
    std::swap(allocator_, other.allocator_);
    std::swap(chunks_, other.chunks_);
    std::swap(spares_, other.spares_);
    std::swap(next_, other.next_);
    std::swap(free_, other.free_);
    std::swap(chunk_size_, other.chunk_size_);
    std::swap(chunk_count_, other.chunk_count_);
  }

  Allocator* allocator_ = nullptr;
  Chunk* chunks_ = nullptr;
  Spare* spares_ = nullptr;
  std::uint8_t* next_ = nullptr;
  std::size_t free_ = 0;
  std::size_t chunk_size_ = 2048;
  std::size_t chunk_count_ = 0;
};

}  // namespace onnx2lite::detail

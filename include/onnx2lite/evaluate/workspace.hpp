// The memory of a run. It grows with the tensors that are alive at once, and not with their number.
#pragma once

#include "onnx2lite/support/arena.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// Hands out again what was given back. The blocks belong to an arena, so a refusal leaks none.
class Workspace final : private Allocator {
 public:
  /// Past `limit` bytes, memory has run out.
  explicit Workspace(Arena& owner, uint64_t limit = UINT64_MAX)
      : owner_(owner),
        room_(limit),
        scratch_(*new (owner.allocate(sizeof(Arena))) Arena(this, &owner)) {}
  Workspace(const Workspace&) = delete;  // The scratch arena points to it.
  Workspace& operator=(const Workspace&) = delete;

  /// For what lives as long as the run.
  Arena& arena() const { return owner_; }
  /// For what lives until the next node.
  Arena& scratch() const { return scratch_; }
  void clear_scratch() const { scratch_.pool().clear(); }

  uint8_t* take(uint64_t bytes) {
    void* block = bytes > SIZE_MAX / 2 ? nullptr : allocate(static_cast<std::size_t>(bytes));
    if (!block) owner_.fail({ErrorCode::OutOfMemory, "out of memory"});
    return static_cast<uint8_t*>(block);
  }
  void give_back(uint8_t* block, uint64_t bytes) {
    deallocate(block, static_cast<std::size_t>(bytes));
  }

 private:
  /// Four sizes lie between two powers of two, so at most a fifth of a block is idle.
  static constexpr int kSizesPerDoubling = 4;
  static constexpr int kSizeCount = 57 * kSizesPerDoubling + 1;

  static constexpr uint64_t bytes_of(int size_class) {
    return static_cast<uint64_t>(kSizesPerDoubling + size_class % kSizesPerDoubling)
           << (size_class / kSizesPerDoubling + 4);
  }

  static int class_of(uint64_t bytes) {
    int size_class = 0;
    while (bytes_of(size_class) < bytes) ++size_class;
    return size_class;
  }

  void* allocate(std::size_t size) noexcept override {
    if (size > bytes_of(kSizeCount - 1)) return nullptr;
    const int size_class = class_of(size);
    if (void* block = unused_[size_class]) {
      unused_[size_class] = *static_cast<void**>(block);
      return block;
    }
    if (bytes_of(size_class) > room_) return nullptr;
    room_ -= bytes_of(size_class);
    return owner_.pool().allocate(bytes_of(size_class));
  }

  void deallocate(void* block, std::size_t size) noexcept override {
    *static_cast<void**>(block) = std::exchange(unused_[class_of(size)], block);
  }

  Arena& owner_;
  uint64_t room_;
  Arena& scratch_;
  void* unused_[kSizeCount] = {};  ///< For each size a list, linked through the blocks.
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END

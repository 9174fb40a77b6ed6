// Lists that grow: in the arena, or inline for the few axes of a tensor.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "onnx2lite/support/arena.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What does not depend on the type of a Vector's elements, so that all lists share its code.
class VectorStorage {
 protected:
  explicit VectorStorage(Arena& arena) : arena_(&arena) {}

  ONNX2LITE_NOINLINE void reserve_items(int64_t capacity, std::size_t item_size) {
    if (capacity <= capacity_) return;
    void* larger = arena_->allocate_list(capacity, item_size);
    if (size_ > 0) std::memcpy(larger, items_, item_size * static_cast<std::size_t>(size_));
    items_ = larger;
    capacity_ = static_cast<int>(capacity);
  }

  ONNX2LITE_NOINLINE void* add_item(std::size_t item_size) {
    if (size_ == capacity_) reserve_items(int64_t{size_} * 2 + 4, item_size);
    return static_cast<char*>(items_) + item_size * static_cast<std::size_t>(size_++);
  }

  Arena* arena_;
  void* items_ = nullptr;
  int size_ = 0;
  int capacity_ = 0;
};

/// A list in the arena. A copy shares the elements, so grow only one of the two.
template <class T>
class Vector : VectorStorage {
 public:
  explicit Vector(Arena& arena) : VectorStorage(arena) {}

  void push_back(const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    // `value` stays valid: the old elements are not given back.
    new (add_item(sizeof(T))) T(value);  // NOLINT(bugprone-sizeof-expression)
  }

  /// For a list that nothing points into. It gives back the memory that it outgrows.
  void push_back_unshared(T value) {
    const Span<T> old(data(), size_);
    push_back(value);
    if (data() != old.data()) arena_->give_back(old);
  }

  void append(Span<const T> values) {
    for (const T& value : values) push_back(value);
  }

  void reserve(int64_t capacity) { reserve_items(capacity, sizeof(T)); }  // NOLINT(*-sizeof-*)

  void resize(int size, const T& value = T{}) {
    while (size_ < size) push_back(value);
    size_ = size;
  }

  T pop_back() { return data()[--size_]; }
  void clear() { size_ = 0; }

  T* data() const { return static_cast<T*>(items_); }
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](int index) const { return data()[index]; }
  T& back() const { return data()[size_ - 1]; }
  Arena& arena() const { return *arena_; }
};

inline constexpr int kMaxRank = 16;

/// One element per axis, held inline. No index reaches outside the object, and a list that grew
/// too long remembers it, so a hostile rank ends in a refusal when the tensor is made.
template <class T>
class PerAxis {
 public:
  PerAxis() = default;
  PerAxis(std::initializer_list<T> values) { append(values); }
  PerAxis(Span<const T> values) { append(values); }

  ONNX2LITE_NOINLINE static PerAxis filled(int count, const T& value) {
    PerAxis result;
    for (int i = 0; i < count && !result.overflowed_; ++i) result.push_back(value);
    return result;
  }

  void push_back(const T& value) {
    if (size_ == kMaxRank) {
      overflowed_ = true;
    } else {
      items_[size_++] = value;
    }
  }

  ONNX2LITE_NOINLINE void append(Span<const T> values) {
    for (const T& value : values) push_back(value);
  }

  /// The elements from `first` up to, but without, `last`.
  ONNX2LITE_NOINLINE PerAxis range(int first, int last) const {
    PerAxis result;
    for (int i = std::max(first, 0); i < std::min(last, size_); ++i) result.push_back(items_[i]);
    result.overflowed_ = overflowed_;
    return result;
  }
  PerAxis first(int count) const { return range(0, count); }
  PerAxis from(int index) const { return range(index, size_); }

  ONNX2LITE_NOINLINE PerAxis with(int index, const T& value) const {
    PerAxis result = *this;
    result[index] = value;
    return result;
  }
  PerAxis without(int index) const { return first(index) + from(index + 1); }
  PerAxis inserted(int index, const T& value) const {
    return first(index) + PerAxis{value} + from(index);
  }

  /// One list after the other.
  ONNX2LITE_NOINLINE friend PerAxis operator+(PerAxis a, const PerAxis& b) {
    a.append(b);
    a.overflowed_ |= b.overflowed_;
    return a;
  }
  friend bool operator==(const PerAxis& a, const PerAxis& b) { return same_elements(a, b); }
  friend bool operator!=(const PerAxis& a, const PerAxis& b) { return !(a == b); }

  T& operator[](int index) { return items_[static_cast<unsigned>(index) % kMaxRank]; }
  const T& operator[](int index) const { return items_[static_cast<unsigned>(index) % kMaxRank]; }
  T& back() { return (*this)[size_ - 1]; }
  const T& back() const { return (*this)[size_ - 1]; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  const T* data() const { return items_; }
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool overflowed() const { return overflowed_; }

 private:
  T items_[kMaxRank] = {};
  int size_ = 0;
  bool overflowed_ = false;
};

/// A stable sort, so that the order is the same with every standard library. Insertion serves
/// short lists; longer ones merge through a buffer in the arena.
template <class Range, class Less>
void stable_sort(Arena& arena, Range&& range, Less less) {
  const int size = range.size();
  auto* items = range.begin();
  constexpr int kRun = 16;
  for (int i = 1; i < size; ++i) {
    for (int j = i; j % kRun != 0 && less(items[j], items[j - 1]); --j) {
      std::swap(items[j], items[j - 1]);
    }
  }
  if (size <= kRun) return;
  const auto buffer = arena.copy(range);
  for (int64_t run = kRun; run < size; run *= 2) {
    for (int64_t first = 0; first < size; first += 2 * run) {
      auto* middle = items + std::min<int64_t>(first + run, size);
      auto* last = items + std::min<int64_t>(first + 2 * run, size);
      std::merge(items + first, middle, middle, last, &buffer[first], less);
    }
    std::copy(buffer.begin(), buffer.end(), items);
  }
}

ONNX2LITE_DETAIL_END

// Views of memory that someone else owns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace onnx2lite {

/// Consecutive, read-only elements. Whatever hands out a view states how long it lives.
template <class T>
class View {
 public:
  constexpr View() = default;
  constexpr View(const T* data, std::size_t size) : data_(data), size_(size) {}

  constexpr const T* data() const { return data_; }
  constexpr std::size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr const T& operator[](std::size_t index) const { return data_[index]; }

 private:
  const T* data_ = nullptr;
  std::size_t size_ = 0;
};

/// A view of bytes. Any contiguous container of a byte-sized type converts to it.
class Bytes : public View<std::uint8_t> {
 public:
  constexpr Bytes() = default;
  Bytes(const void* data, std::size_t size) : View(static_cast<const std::uint8_t*>(data), size) {}

  template <class Container,
            class = std::enable_if_t<sizeof(*std::declval<const Container&>().data()) == 1>>
  Bytes(const Container& container) : Bytes(container.data(), container.size()) {}

  template <class Byte, std::size_t Size, class = std::enable_if_t<sizeof(Byte) == 1>>
  Bytes(const Byte (&array)[Size]) : Bytes(array, Size) {}
};

}  // namespace onnx2lite

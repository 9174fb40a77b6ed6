// Views of short lists, and of callables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "onnx2lite/api/config.hpp"

ONNX2LITE_DETAIL_BEGIN

using std::int32_t;
using std::int64_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

/// Consecutive elements that live elsewhere, mostly in the arena. Counts are int, like axes.
template <class T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(T* data, int size) : data_(data), size_(size) {}

  template <class Container, class = std::enable_if_t<std::is_convertible_v<
                                 decltype(std::declval<Container&>().data()), T*>>>
  constexpr Span(Container&& container)  // NOLINT(bugprone-forwarding-reference-overload)
      : data_(container.data()), size_(static_cast<int>(container.size())) {}

  /// For arguments only: the list dies with the statement.
  constexpr Span(const std::initializer_list<std::remove_const_t<T>>& list)
      : Span(list.begin(), static_cast<int>(list.size())) {}

  constexpr T* data() const { return data_; }
  constexpr int size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr T* begin() const { return data_; }
  constexpr T* end() const { return data_ + size_; }
  constexpr T& operator[](int64_t index) const { return data_[static_cast<std::ptrdiff_t>(index)]; }
  constexpr T& back() const { return data_[size_ - 1]; }
  constexpr Span first(int count) const { return {data_, count}; }
  constexpr Span from(int index) const { return {data_ + index, size_ - index}; }

 private:
  T* data_ = nullptr;
  int size_ = 0;
};

template <class A, class B>
constexpr bool same_elements(const A& a, const B& b) {
  if (a.size() != b.size()) return false;
  for (int i = 0; i < a.size(); ++i) {
    if (!(a[i] == b[i])) return false;
  }
  return true;
}

/// The position of the first element that equals `wanted`, or -1.
template <class Range, class T>
constexpr int index_of(const Range& range, const T& wanted) {
  for (int i = 0; i < range.size(); ++i) {
    if (range[i] == wanted) return i;
  }
  return -1;
}

template <class Range, class T>
constexpr bool contains(const Range& range, const T& wanted) {
  return index_of(range, wanted) >= 0;
}

template <class Range, class Predicate>
constexpr bool any_of(const Range& range, Predicate predicate) {
  for (const auto& element : range) {
    if (predicate(element)) return true;
  }
  return false;
}

template <class Range, class Predicate>
constexpr bool all_of(const Range& range, Predicate predicate) {
  for (const auto& element : range) {
    if (!predicate(element)) return false;
  }
  return true;
}

template <class Signature>
class FunctionRef;

/// A callable as an argument, so that the function that takes it is compiled once.
template <class Return, class... Arguments>
class FunctionRef<Return(Arguments...)> {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* self, Arguments... arguments) -> Return {
          return (*static_cast<const Callable*>(self))(std::forward<Arguments>(arguments)...);
        }) {}

  Return operator()(Arguments... arguments) const {
    return call_(callable_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* callable_;
  Return (*call_)(const void*, Arguments...);
};

ONNX2LITE_DETAIL_END

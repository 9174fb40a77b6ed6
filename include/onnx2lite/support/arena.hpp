// The memory of one conversion, and the one way out of it when something goes wrong.
#pragma once

#include <climits>
#include <csetjmp>
#include <cstring>
#include <new>
#include <string_view>
#include <type_traits>

#include "onnx2lite/api/diagnostic.hpp"
#include "onnx2lite/api/pool.hpp"
#include "onnx2lite/support/span.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Failure {
  ErrorCode code = ErrorCode::Unsupported;
  std::string_view cause;

  /// Whether there is no point in looking for further errors.
  bool is_fatal() const {
    return code == ErrorCode::LimitExceeded || code == ErrorCode::OutOfMemory ||
           code == ErrorCode::Cancelled || code == ErrorCode::WriteFailed;
  }
};

/// A terse converter leaves the words out.
constexpr Failure worded(ErrorCode code, const char* cause) {
  return {code, kExplains ? cause : name_of(code)};
}

/// Owns everything, so that fail() can jump straight to the nearest attempt() and no caller checks
/// an allocation. The price: code between the two holds only trivially destructible locals.
class Arena {
 public:
  /// A failure of this arena leaves through `parent`, if there is one.
  explicit Arena(Allocator* allocator, Arena* parent = nullptr)
      : pool_(allocator), root_(parent ? parent->root_ : this) {}

  ONNX2LITE_NOINLINE void* allocate(uint64_t bytes) {
    void* memory = pool_.allocate(bytes);
    if (!memory) fail({ErrorCode::OutOfMemory, "out of memory"});
    return memory;
  }

  /// Room for `count` items of `size` bytes. It is no template, so all lists share its code.
  ONNX2LITE_NOINLINE void* allocate_list(int64_t count, std::size_t size) {
    if (count < 0 || count > INT_MAX) fail(worded(ErrorCode::LimitExceeded, "a list is too long"));
    return allocate(size * static_cast<uint64_t>(count));
  }

  /// For a list that nothing points into any more.
  template <class T>
  void give_back(Span<T> list) {
    pool_.deallocate(list.data(),
                     sizeof(T) * static_cast<std::size_t>(list.size()));  // NOLINT(*-sizeof-*)
  }

  /// For the elements of folded tensors, which count against Limits::folded_bytes.
  uint8_t* allocate_elements(uint64_t bytes) {
    if (bytes > element_budget) {
      fail(worded(ErrorCode::LimitExceeded,
                  "folding constants takes more than Limits::folded_bytes"));
    }
    element_budget -= bytes;
    return static_cast<uint8_t*>(allocate(bytes));
  }

  template <class T>
  T* make(const T& value) {
    static_assert(std::is_trivially_destructible_v<T>);
    return new (allocate(sizeof(T))) T(value);
  }

  template <class T>
  Span<T> array(int64_t count, const T& value = T{}) {
    static_assert(std::is_trivially_destructible_v<T>);
    void* memory = allocate_list(count, sizeof(T));  // NOLINT(*-sizeof-*)
    const Span<T> result(static_cast<T*>(memory), static_cast<int>(count));
    for (T& element : result) new (&element) T(value);
    return result;
  }

  template <class Range>
  auto copy(const Range& range) {
    const auto result = array<std::decay_t<decltype(*range.begin())>>(range.size());
    for (int i = 0; i < result.size(); ++i) result[i] = range[i];
    return result;
  }

  /// A new list with `convert(element)` for each element, in order.
  template <class Range, class Convert>
  auto map(const Range& range, Convert convert) {
    const auto result =
        array<decltype(convert(*range.begin()))>(static_cast<int64_t>(range.size()));
    auto* next = result.begin();
    for (const auto& element : range) *next++ = convert(element);
    return result;
  }

  std::string_view copy(std::string_view text) {
    if (text.empty()) return {};
    return {static_cast<char*>(std::memcpy(allocate(text.size()), text.data(), text.size())),
            text.size()};
  }

  [[noreturn]] void fail(Failure failure) {
    root_->failure_ = failure;
#if ONNX2LITE_EXCEPTIONS
    throw Unwind{};
#else
    std::longjmp(*root_->landing_, 1);
#endif
  }

  /// Runs `work`. False if it failed, and failure() then says why.
  bool attempt(FunctionRef<void()> work) {
#if ONNX2LITE_EXCEPTIONS
    try {
      work();
      return true;
    } catch (const Unwind&) {
      return false;
    }
#else
    std::jmp_buf landing;
    std::jmp_buf* const outer = root_->landing_;
    root_->landing_ = &landing;
    if (setjmp(landing) != 0) {
      root_->landing_ = outer;
      return false;
    }
    work();
    root_->landing_ = outer;
    return true;
#endif
  }

  const Failure& failure() const { return root_->failure_; }
  Pool& pool() { return pool_; }
  /// The one that outlasts this, or else itself.
  Arena& root() { return *root_; }

  uint64_t element_budget = UINT64_MAX;

 private:
  Pool pool_;
  Arena* root_;
  Failure failure_;
#if ONNX2LITE_EXCEPTIONS
  struct Unwind {};
#else
  std::jmp_buf* landing_ = nullptr;
#endif
};

ONNX2LITE_DETAIL_END

// onnx2lite in one file. MIT licence. Generated from include/ by scripts/generate.py.
// Define ONNX2LITE_WITH_CALIBRATION for Calibration, which needs threads, and ONNX2LITE_WITH_JSON
// for that, Report and saved calibrations, which need nlohmann/json.
#pragma once

// ---- onnx2lite/api/selection.hpp
// Lists of operators and passes. What a list does not name is not compiled.

#include <type_traits>

namespace onnx2lite {
namespace detail {

template <class T, class... List>
inline constexpr bool kIsAmong = (std::is_same_v<T, List> || ...);

template <class T>
struct Tag {};

/// Fails to compile if a type is listed twice.
template <class... List>
struct EachOnce : Tag<List>... {};

template <class... Lists>
struct Joined;

template <class List>
struct Joined<List> {
  using Type = List;
};

template <template <class...> class List, class... A, class... B, class... Rest>
struct Joined<List<A...>, List<B...>, Rest...> : Joined<List<A..., B...>, Rest...> {};

template <class List, class Removed>
struct Difference;

template <template <class...> class List, class... A, class... B>
struct Difference<List<A...>, List<B...>>
    : Joined<List<>, std::conditional_t<kIsAmong<A, B...>, List<>, List<A>>...> {};

template <class First, class... Rest>
struct Union {
  using Type = First;
};

template <class A, class B, class... Rest>
struct Union<A, B, Rest...>
    : Union<typename Joined<A, typename Difference<B, A>::Type>::Type, Rest...> {};

}  // namespace detail

/// The operators that a converter knows, such as `OpSet<ops::Conv, ops::Relu>`.
template <class... Ops>
struct OpSet : detail::EachOnce<Ops...> {};

/// The passes that a converter runs, in order.
template <class... List>
struct Passes : detail::EachOnce<List...> {};

/// Several OpSets, or several Passes, as one. Of repeats the first stays.
template <class... Lists>
using Join = typename detail::Union<Lists...>::Type;

/// The first list less the members of the second.
template <class List, class Removed>
using Without = typename detail::Difference<List, Removed>::Type;

}  // namespace onnx2lite

// ---- onnx2lite/support/config.hpp
// How the library adapts to the compiler's settings.

// A refusal leaves by an exception, or by longjmp where there are none. Each mode has a namespace
// of its own, so that one program can link files compiled either way.
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define ONNX2LITE_EXCEPTIONS 1
#define ONNX2LITE_MODE throwing
#else
#define ONNX2LITE_EXCEPTIONS 0
#define ONNX2LITE_MODE jumping
#endif

#define ONNX2LITE_DETAIL_BEGIN  \
  namespace onnx2lite::detail { \
  inline namespace ONNX2LITE_MODE {
#define ONNX2LITE_DETAIL_END \
  }                          \
  }

// No pragma undoes these flags: the standard library's std::isnan is compiled under them too, and
// the program may flush small numbers to zero.
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error \
    "onnx2lite would write wrong files under -ffast-math or -Ofast; add -fno-fast-math for this file"
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "onnx2lite reads and writes weights in place, which needs a little-endian machine"
#endif

// ---- onnx2lite/import/names.hpp
// The operators under their public names.

ONNX2LITE_DETAIL_BEGIN
namespace ops {

// Inside, these two names belong to the IR.
struct ShapeOp;
struct ConstantOp;

}  // namespace ops
ONNX2LITE_DETAIL_END

namespace onnx2lite::ops {

using namespace detail::ops;
using Shape = ShapeOp;
using Constant = ConstantOp;

}  // namespace onnx2lite::ops

// ---- onnx2lite/api/allocator.hpp
// Where a conversion gets its memory.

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

// ---- onnx2lite/api/element_type.hpp
// The types of a tensor's elements.

#include <cstdint>
#include <string_view>

namespace onnx2lite {

/// Numbered as in ONNX's TensorProto.DataType.
enum class ElementType : std::uint8_t {
  Undefined = 0,
  Float32 = 1,
  Uint8 = 2,
  Int8 = 3,
  Uint16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  Uint32 = 12,
  Uint64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  Bfloat16 = 16,
};

/// The type's name as NumPy spells it.
constexpr std::string_view name_of(ElementType type) {
  constexpr const char* kNames[] = {"undefined",  "float32", "uint8",  "int8",   "uint16",
                                    "int16",      "int32",   "int64",  "string", "bool",
                                    "float16",    "float64", "uint32", "uint64", "complex64",
                                    "complex128", "bfloat16"};
  return kNames[type <= ElementType::Bfloat16 ? static_cast<int>(type) : 0];
}

}  // namespace onnx2lite

// ---- onnx2lite/api/view.hpp
// Views of memory that someone else owns.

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

// ---- onnx2lite/support/span.hpp
// Views of short lists, and of callables.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <utility>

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

// ---- onnx2lite/targets/kernel.hpp
// The terms in which builtins.hpp says what the runtimes accept of a builtin.

#include <cstdint>

ONNX2LITE_DETAIL_BEGIN

/// Listed in builtins.hpp.
enum class Builtin : std::uint16_t;

/// Sets of element types. Plain 8- and 16-bit integers are told from quantized ones, because few
/// kernels take them.
namespace type_set {

inline constexpr int kFloat = 1 << 0;
inline constexpr int kBool = 1 << 1;
inline constexpr int kInt32 = 1 << 2;
inline constexpr int kInt64 = 1 << 3;
inline constexpr int kInt8 = 1 << 4;
inline constexpr int kUint8 = 1 << 5;
inline constexpr int kInt16 = 1 << 6;
inline constexpr int kQuantInt8 = 1 << 7;
inline constexpr int kQuantUint8 = 1 << 8;
inline constexpr int kQuantInt16 = 1 << 9;
inline constexpr int kOthers = 1 << 10;

inline constexpr int kQuantSigned = kQuantInt8 | kQuantInt16;
inline constexpr int kQuantized = kQuantSigned | kQuantUint8;
inline constexpr int kLongInts = kInt32 | kInt64;
inline constexpr int kShortInts = kInt8 | kUint8 | kInt16;
inline constexpr int kNumbers = kFloat | kLongInts | kShortInts | kQuantized;
inline constexpr int kAll = kNumbers | kBool | kOthers;
inline constexpr int kMovedByMicro = kFloat | kInt32 | kInt8 | kInt16 | kQuantSigned;

}  // namespace type_set

/// The most axes that an operand may have.
struct Rank {
  std::uint8_t most = 0;
};
inline constexpr Rank kAnyRank{16};

/// A release of TensorFlow Lite: N stands for 2.N.
struct Release {
  std::uint8_t minor = 0;
};
/// Nothing is known here of earlier ones.
inline constexpr Release kFirstKnownRelease{5};

/// How an integer kernel relates the scale of its result to those of its operands.
enum class ResultScale : std::uint8_t {
  Free,
  Same,    ///< It passes the integers through.
  Unit,    ///< The result spans [0, 1).
  Signed,  ///< The result spans [-1, 1).
  Logs,    ///< The result spans (-16, 0].
};

/// Which ratio of scales an integer kernel limits; see has_workable_scales().
enum class ScaleBound : std::uint8_t { None, Sum, Product, Exponent, Slope, Growth, Ratio };

/// On which axes a length of 0 makes a kernel fail.
enum class EmptyAxis : std::uint8_t {
  None,
  /// XNNPACK then leaves the height and width of the result unset.
  Batch,
  /// The builtins divide by the length of the lane, and XNNPACK may not write a sum of nothing.
  Worked,
  /// XNNPACK refuses such products, kernels/mirror_pad.cc refuses any width, and
  /// kernels/reverse.cc reads through a null pointer.
  Any,
};

struct Quirk {
  enum Bit : std::uint8_t {
    kRoughOnIntegers = 1 << 0,    ///< Its integer kernel errs by more than a step.
    kIgnoresScales = 1 << 1,      ///< It takes quantized tensors, but is no integer form of itself.
    kOverwritesOperand = 1 << 2,  ///< LiteRT may run it in place (arena_planner.cc).
    kAliasesOperand = 1 << 3,     ///< LiteRT may give its result the memory of its operand.
  };
};

/// What op_version.cc asks of a node. The types are those of its data.
enum class When : std::uint8_t {
  Never,
  Always,
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  Float32,
  GivesInt16,
  AboveRank4,
  AboveRank5,
  PerChannel,
  WeightsPerChannel,
  Hybrid,
  HybridPerChannel,
  Grouped,
  Dilated,
  KeepsDims,
  Activated,
  ProductOfScalesGrows,
  HalfPixelCenters,
  AlignedCorners,
  CastsInt8,
  CastsUint16,
  CastsUint32,
  CastsFloat16Or64,
  CastsBfloat16,
};

/// One row of the table of builtins. It is written as a chain of the functions below.
struct Kernel {
  struct Accepted {
    std::uint16_t types = 0;
    Rank rank;
  };
  struct VersionRule {
    When when = When::Never;
    std::uint8_t version = 1;
    Release release;  ///< The first that loads it, after runtime_version.cc.
  };

  const char* name = "";
  Builtin builtin{};
  Accepted litert;
  Accepted micro;
  ResultScale scale = ResultScale::Free;
  ScaleBound scale_bound = ScaleBound::None;
  EmptyAxis fragile_axis = EmptyAxis::None;
  std::uint8_t quirks = 0;
  VersionRule versions[5] = {};

  constexpr bool has(Quirk::Bit quirk) const { return (quirks & quirk) != 0; }

  /// Whether it is one of ours, which no runtime has.
  constexpr bool is_internal() const { return litert.types == 0; }

  constexpr Kernel& in_litert(int types, Rank rank) {
    litert = {static_cast<std::uint16_t>(types), rank};
    return *this;
  }
  constexpr Kernel& in_micro(int types, Rank rank) {
    micro = {static_cast<std::uint16_t>(types), rank};
    return *this;
  }
  constexpr Kernel& result_scale(ResultScale given) {
    scale = given;
    return *this;
  }
  constexpr Kernel& scales_bound_by(ScaleBound given) {
    scale_bound = given;
    return *this;
  }
  constexpr Kernel& fails_on_empty(EmptyAxis axis) {
    fragile_axis = axis;
    return *this;
  }
  constexpr Kernel& with(Quirk::Bit quirk) {
    quirks |= quirk;
    return *this;
  }
  /// Of the rules that apply to a node, the highest version and the latest release count.
  constexpr Kernel& version(std::uint8_t number, When when, Release release = kFirstKnownRelease) {
    int unused = 0;
    while (versions[unused].when != When::Never) ++unused;
    versions[unused] = {when, number, release};
    return *this;
  }
  constexpr Kernel& since(Release release, When when = When::Always) {
    return version(1, when, release);
  }
};

constexpr Kernel kernel(Builtin builtin, const char* name) {
  Kernel row;
  row.builtin = builtin;
  row.name = name;
  return row;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/targets/builtins.hpp
// Every builtin: its code in the file, and what the runtimes' kernels accept of it. LiteRT's limits
// are those of 2.19, the oldest that we promise, in tflite/kernels/<builtin>.cc. TFLite Micro's are
// in micro/kernels/<builtin>.cc.

#include <string_view>

ONNX2LITE_DETAIL_BEGIN

enum class Builtin : std::uint16_t {
  Add = 0,
  AveragePool2D = 1,
  Concatenation = 2,
  Conv2D = 3,
  DepthwiseConv2D = 4,
  DepthToSpace = 5,
  Dequantize = 6,
  Floor = 8,
  FullyConnected = 9,
  L2Normalization = 11,
  Logistic = 14,
  MaxPool2D = 17,
  Mul = 18,
  Relu = 19,
  ReluN1To1 = 20,
  Relu6 = 21,
  Reshape = 22,
  ResizeBilinear = 23,
  Softmax = 25,
  Tanh = 28,
  Custom = 32,
  Pad = 34,
  Gather = 36,
  Transpose = 39,
  Mean = 40,
  Sub = 41,
  Div = 42,
  StridedSlice = 45,
  Exp = 47,
  TopK = 48,
  Split = 49,
  LogSoftmax = 50,
  Cast = 53,
  Prelu = 54,
  Maximum = 55,
  ArgMax = 56,
  Minimum = 57,
  Less = 58,
  Neg = 59,
  PadV2 = 60,
  LessEqual = 63,
  Slice = 65,
  Sin = 66,
  TransposeConv = 67,
  Tile = 69,
  Equal = 71,
  NotEqual = 72,
  Log = 73,
  Sum = 74,
  Sqrt = 75,
  Rsqrt = 76,
  Shape = 77,
  Pow = 78,
  ArgMin = 79,
  ReduceProd = 81,
  ReduceMax = 82,
  LogicalOr = 84,
  LogicalAnd = 86,
  LogicalNot = 87,
  ReduceMin = 89,
  FloorDiv = 90,
  ReduceAny = 91,
  Square = 92,
  FloorMod = 95,
  Range = 96,
  ResizeNearestNeighbor = 97,
  LeakyRelu = 98,
  MirrorPad = 100,
  Abs = 101,
  Unique = 103,
  Ceil = 104,
  ReverseV2 = 105,
  Cos = 108,
  Where = 109,
  Elu = 111,
  Quantize = 114,
  Round = 116,
  HardSwish = 117,
  If = 118,
  While = 119,
  NonMaxSuppressionV4 = 120,
  SelectV2 = 123,
  BatchMatMul = 126,
  CumSum = 128,
  BroadcastTo = 130,
  Rfft2D = 131,
  Imag = 133,
  Real = 134,
  ReduceAll = 140,
  RandomStandardNormal = 146,
  RandomUniform = 148,
  Gelu = 150,
  DynamicUpdateSlice = 151,
  UnsortedSegmentProd = 153,
  UnsortedSegmentMax = 154,
  UnsortedSegmentSum = 155,
  Atan2 = 156,
  UnsortedSegmentMin = 157,
  Sign = 158,
  Bitcast = 159,
  BitwiseXor = 160,
  RightShift = 161,

  // Ours, with codes that TFLite does not use. They are gone before the file is written.
  Erf = 1000,
  Relabel = 1001,
  Sequence = 1002,
  IntegerProduct = 1003,
  Softplus = 1004,
};

namespace type_set {

// No rank is above 6 for an operator that XNNPACK knows: a larger one fails the allocation.
// Each primitive copies its row while compiling, so the table itself is in no binary.
// clang-format off
inline constexpr Kernel kKernels[] = {
    kernel(Builtin::Add, "ADD")
        .in_litert(kFloat | kLongInts | kQuantized, Rank{6})
        .in_micro(kFloat | kInt32 | kQuantSigned, Rank{5}).scales_bound_by(ScaleBound::Sum)
        .with(Quirk::kOverwritesOperand).version(2, When::Int8).version(3, When::Int16)
        .version(4, When::Int64, Release{6}),
    kernel(Builtin::Sub, "SUB")
        .in_litert(kFloat | kLongInts | kQuantized, Rank{5})
        .in_micro(kFloat | kInt32 | kQuantSigned, Rank{5}).scales_bound_by(ScaleBound::Sum)
        .with(Quirk::kOverwritesOperand).version(2, When::Int8).version(3, When::AboveRank4)
        .version(4, When::Int64).version(5, When::Int16),
    kernel(Builtin::Mul, "MUL")
        .in_litert(kFloat | kLongInts | kQuantized, Rank{6})
        .in_micro(kFloat | kInt32 | kQuantSigned, Rank{4}).scales_bound_by(ScaleBound::Product)
        .with(Quirk::kOverwritesOperand).version(2, When::Int8)
        .version(3, When::ProductOfScalesGrows).version(4, When::Int16)
        .version(5, When::Int64, Release{6}),
    kernel(Builtin::Div, "DIV")
        .in_litert(kFloat | kInt32, Rank{5}).in_micro(kFloat | kInt32, Rank{4})
        .with(Quirk::kOverwritesOperand).version(2, When::AboveRank4),
    kernel(Builtin::Maximum, "MAXIMUM")
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kLongInts | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::AboveRank4)
        .version(4, When::Int16),
    kernel(Builtin::Minimum, "MINIMUM")
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kLongInts | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::AboveRank4)
        .version(4, When::Int16),
    kernel(Builtin::Pow, "POW")
        .in_litert(kFloat | kInt32, Rank{4}),
    kernel(Builtin::FloorDiv, "FLOOR_DIV")
        .in_litert(kFloat | kInt32, Rank{4}).in_micro(kFloat, Rank{4}).version(2, When::Float32),
    kernel(Builtin::FloorMod, "FLOOR_MOD")
        .in_litert(kFloat | kLongInts, Rank{4}).in_micro(kFloat, Rank{4}),
    kernel(Builtin::Prelu, "PRELU")
        .in_litert(kFloat | kQuantInt8 | kQuantUint8, Rank{4})
        .in_micro(kFloat | kQuantInt8, Rank{4}),
    kernel(Builtin::Equal, "EQUAL")
        .in_litert(kFloat | kLongInts | kBool, Rank{4})
        .in_micro(kFloat | kLongInts | kBool, Rank{4}),
    kernel(Builtin::NotEqual, "NOT_EQUAL")
        .in_litert(kFloat | kLongInts | kBool, Rank{4})
        .in_micro(kFloat | kLongInts | kBool, Rank{4}),
    kernel(Builtin::Less, "LESS")
        .in_litert(kFloat | kLongInts, Rank{4}).in_micro(kFloat | kLongInts, Rank{4}),
    kernel(Builtin::LessEqual, "LESS_EQUAL")
        .in_litert(kFloat | kLongInts, Rank{4}).in_micro(kFloat | kLongInts, Rank{4}),
    kernel(Builtin::LogicalAnd, "LOGICAL_AND")
        .in_litert(kBool, Rank{4}).in_micro(kBool, Rank{4}),
    kernel(Builtin::LogicalOr, "LOGICAL_OR")
        .in_litert(kBool, Rank{4}).in_micro(kBool, Rank{4}),
    kernel(Builtin::LogicalNot, "LOGICAL_NOT")
        .in_litert(kBool, Rank{6}).in_micro(kBool, Rank{5}),
    kernel(Builtin::BitwiseXor, "BITWISE_XOR")
        .in_litert(kInt32 | kShortInts, Rank{4}).since(Release{13}),
    kernel(Builtin::RightShift, "RIGHT_SHIFT")
        .in_litert(kInt32, Rank{4}).since(Release{13}),
    kernel(Builtin::SelectV2, "SELECT_V2")
        .in_litert(kFloat | kLongInts | kShortInts | kBool, Rank{5})
        .in_micro(kFloat | kInt8 | kInt16, Rank{4}),
    kernel(Builtin::Atan2, "ATAN2")
        .in_litert(kFloat, Rank{6}).since(Release{10}),
    kernel(Builtin::Sqrt, "SQRT")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Square, "SQUARE")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Sin, "SIN")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Cos, "COS")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Floor, "FLOOR")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Ceil, "CEIL")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Round, "ROUND")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Exp, "EXP")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat, Rank{5})
        .version(2, When::Int8, Release{12}),
    kernel(Builtin::Log, "LOG")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat, Rank{5})
        .with(Quirk::kRoughOnIntegers).version(2, When::Int8, Release{15}),
    kernel(Builtin::Rsqrt, "RSQRT")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{5})
        .with(Quirk::kRoughOnIntegers).version(2, When::Int8),
    kernel(Builtin::Abs, "ABS")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Neg, "NEG")
        .in_litert(kFloat | kLongInts, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Sign, "SIGN")
        .in_litert(kFloat, Rank{6}).since(Release{11}),
    kernel(Builtin::Relu, "RELU")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Relu6, "RELU6")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::ReluN1To1, "RELU_N1_TO_1")
        .in_litert(kFloat | kQuantInt8, Rank{6}),
    kernel(Builtin::LeakyRelu, "LEAKY_RELU")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .scales_bound_by(ScaleBound::Slope).version(2, When::Int16),
    kernel(Builtin::Logistic, "LOGISTIC")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .result_scale(ResultScale::Unit).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Tanh, "TANH")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .result_scale(ResultScale::Signed).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Gelu, "GELU")
        .in_litert(kFloat | kQuantInt8, Rank{6}).since(Release{9}).version(2, When::Int8),
    kernel(Builtin::HardSwish, "HARD_SWISH")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{5})
        .scales_bound_by(ScaleBound::Growth),
    kernel(Builtin::Elu, "ELU")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{5}),
    kernel(Builtin::Softmax, "SOFTMAX")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .result_scale(ResultScale::Unit).scales_bound_by(ScaleBound::Exponent)
        .with(Quirk::kOverwritesOperand).fails_on_empty(EmptyAxis::Worked).version(2, When::Int8)
        .version(3, When::Int16),
    kernel(Builtin::LogSoftmax, "LOG_SOFTMAX")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat, Rank{5})
        .result_scale(ResultScale::Logs).fails_on_empty(EmptyAxis::Worked).version(2, When::Int8),
    kernel(Builtin::L2Normalization, "L2_NORMALIZATION")
        .in_litert(kFloat | kQuantInt8, Rank{4}).in_micro(kFloat | kQuantInt8, Rank{4})
        .result_scale(ResultScale::Signed).with(Quirk::kRoughOnIntegers)
        .fails_on_empty(EmptyAxis::Worked).version(2, When::Int8),
    kernel(Builtin::AveragePool2D, "AVERAGE_POOL_2D")
        .in_litert(kFloat | kQuantSigned, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Batch).version(2, When::Int8)
        .version(3, When::Int16),
    kernel(Builtin::MaxPool2D, "MAX_POOL_2D")
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Batch).version(2, When::Int8)
        .version(3, When::Int16),
    kernel(Builtin::ResizeBilinear, "RESIZE_BILINEAR")
        .in_litert(kFloat | kQuantSigned, Rank{4}).in_micro(kFloat | kQuantInt8, Rank{4})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Batch).version(2, When::Int8)
        .version(3, When::HalfPixelCenters).version(4, When::Int16),
    kernel(Builtin::ResizeNearestNeighbor, "RESIZE_NEAREST_NEIGHBOR")
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::AlignedCorners)
        .version(3, When::HalfPixelCenters).version(4, When::Int16),
    kernel(Builtin::Conv2D, "CONV_2D")
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .fails_on_empty(EmptyAxis::Batch).version(2, When::Hybrid).version(3, When::Int8)
        .version(5, When::HybridPerChannel).version(6, When::Grouped, Release{9}),
    kernel(Builtin::DepthwiseConv2D, "DEPTHWISE_CONV_2D")
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .fails_on_empty(EmptyAxis::Batch).version(2, When::Dilated).version(3, When::Int8)
        .version(6, When::Hybrid),
    kernel(Builtin::TransposeConv, "TRANSPOSE_CONV")
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .fails_on_empty(EmptyAxis::Batch).version(3, When::Always)
        .version(4, When::Activated, Release{13}),
    kernel(Builtin::FullyConnected, "FULLY_CONNECTED")
        .in_litert(kFloat | kQuantized, Rank{5}).in_micro(kFloat | kQuantSigned, Rank{5})
        .fails_on_empty(EmptyAxis::Any).version(4, When::Int8).version(5, When::KeepsDims)
        .version(9, When::Hybrid).version(12, When::HybridPerChannel, Release{17})
        .since(Release{17}, When::WeightsPerChannel),
    kernel(Builtin::BatchMatMul, "BATCH_MATMUL")
        .in_litert(kFloat | kQuantSigned, Rank{5}).in_micro(kFloat | kQuantSigned, Rank{5})
        .scales_bound_by(ScaleBound::Product).fails_on_empty(EmptyAxis::Any).version(2, When::Int8)
        .version(3, When::Int16),
    kernel(Builtin::Mean, "MEAN")
        .in_litert(kFloat | kLongInts | kQuantSigned, Rank{6})
        .in_micro(kFloat | kQuantSigned, Rank{4}).scales_bound_by(ScaleBound::Ratio)
        .version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Sum, "SUM")
        .in_litert(kFloat | kLongInts | kQuantInt8, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{4})
        .scales_bound_by(ScaleBound::Ratio).fails_on_empty(EmptyAxis::Worked)
        .version(2, When::Int8),
    kernel(Builtin::ReduceMax, "REDUCE_MAX")
        .in_litert(kFloat | kLongInts | kQuantized, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::ReduceMin, "REDUCE_MIN")
        .in_litert(kFloat | kLongInts | kQuantized, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::ReduceProd, "REDUCE_PROD")
        .in_litert(kFloat | kLongInts, Rank{6}),
    kernel(Builtin::ReduceAny, "REDUCE_ANY")
        .in_litert(kBool, Rank{6}),
    kernel(Builtin::ReduceAll, "REDUCE_ALL")
        .in_litert(kBool, Rank{6}).since(Release{6}),
    kernel(Builtin::ArgMax, "ARG_MAX")
        .in_litert(kFloat | kInt32 | kQuantInt8 | kQuantUint8, Rank{6})
        .in_micro(kFloat | kQuantInt8, Rank{5}).version(2, When::Int8),
    kernel(Builtin::ArgMin, "ARG_MIN")
        .in_litert(kFloat | kInt32 | kQuantInt8 | kQuantUint8, Rank{6})
        .in_micro(kFloat | kQuantInt8, Rank{5}).version(2, When::Int8),
    kernel(Builtin::CumSum, "CUMSUM")
        .in_litert(kFloat | kLongInts, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::TopK, "TOPK_V2")
        .in_litert(kFloat | kLongInts, Rank{6}),
    kernel(Builtin::Reshape, "RESHAPE")
        .in_litert(kAll, kAnyRank).in_micro(kNumbers | kBool, Rank{6})
        .result_scale(ResultScale::Same).with(Quirk::kAliasesOperand),
    kernel(Builtin::Cast, "CAST")
        .in_litert(kAll, kAnyRank)
        .in_micro(kFloat | kInt32 | kInt8 | kInt16 | kQuantSigned | kBool, Rank{6})
        .with(Quirk::kIgnoresScales).version(2, When::CastsUint32, Release{7})
        .version(3, When::CastsInt8, Release{8}).version(4, When::CastsUint16, Release{9})
        .version(5, When::CastsFloat16Or64, Release{12})
        .version(7, When::CastsBfloat16, Release{17}),
    kernel(Builtin::Bitcast, "BITCAST")
        .in_litert(kAll, kAnyRank).with(Quirk::kIgnoresScales).with(Quirk::kAliasesOperand)
        .since(Release{13}),
    kernel(Builtin::Transpose, "TRANSPOSE")
        .in_litert(kNumbers | kBool, Rank{6})
        .in_micro(kFloat | kInt8 | kInt16 | kQuantSigned, Rank{5}).result_scale(ResultScale::Same)
        .version(2, When::Int8).version(3, When::Bool).version(4, When::AboveRank4)
        .version(5, When::Int16).version(6, When::AboveRank5, Release{12}),
    kernel(Builtin::Slice, "SLICE")
        .in_litert(kNumbers | kBool, Rank{5}).in_micro(kMovedByMicro | kBool, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(4, When::Int16)
        .version(5, When::AboveRank4),
    kernel(Builtin::StridedSlice, "STRIDED_SLICE")
        .in_litert(kNumbers | kBool, Rank{5}).in_micro(kMovedByMicro | kBool, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Bool)
        .version(4, When::AboveRank4),
    kernel(Builtin::Split, "SPLIT")
        .in_litert(kNumbers, Rank{6}).in_micro(kMovedByMicro, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int32)
        .version(4, When::Int16),
    kernel(Builtin::Concatenation, "CONCATENATION")
        .in_litert(kNumbers | kBool, Rank{6}).in_micro(kMovedByMicro | kBool, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Gather, "GATHER")
        .in_litert(kNumbers | kBool, Rank{6}).in_micro(kFloat | kInt8 | kQuantInt8, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Bool)
        .version(4, When::Int16),
    kernel(Builtin::ReverseV2, "REVERSE_V2")
        .in_litert(kNumbers | kBool, Rank{6}).in_micro(kMovedByMicro, Rank{5})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Any).version(2, When::Bool)
        .version(3, When::Int8),
    kernel(Builtin::BroadcastTo, "BROADCAST_TO")
        .in_litert(kNumbers | kBool, Rank{6}).in_micro(kMovedByMicro | kBool, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Always).version(3, When::Int16)
        .version(3, When::Int8),
    kernel(Builtin::Tile, "TILE")
        .in_litert((kNumbers | kBool) & ~(kInt16 | kQuantInt16), Rank{6})
        .result_scale(ResultScale::Same).version(3, When::Int8, Release{8}),
    kernel(Builtin::Pad, "PAD")
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kInt32 | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16)
        .version(4, When::AboveRank4, Release{6}),
    kernel(Builtin::PadV2, "PADV2")
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kInt32 | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16)
        .version(4, When::AboveRank4, Release{6}),
    kernel(Builtin::MirrorPad, "MIRROR_PAD")
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kQuantInt8, Rank{5})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Any).version(2, When::Int8)
        .version(3, When::Int16, Release{12}),
    kernel(Builtin::DepthToSpace, "DEPTH_TO_SPACE")
        .in_litert(kFloat | kQuantInt8 | kQuantUint8, Rank{4})
        .in_micro(kFloat | kQuantInt8, Rank{4}).result_scale(ResultScale::Same)
        .version(2, When::Int8),
    kernel(Builtin::DynamicUpdateSlice, "DYNAMIC_UPDATE_SLICE")
        .in_litert(kFloat | kLongInts | kInt8 | kQuantInt8 | kBool, Rank{8})
        .in_micro(kFloat | kInt32 | kInt8 | kQuantInt8, Rank{5}).result_scale(ResultScale::Same)
        .with(Quirk::kIgnoresScales).with(Quirk::kOverwritesOperand).since(Release{9}),
    kernel(Builtin::UnsortedSegmentSum, "UNSORTED_SEGMENT_SUM")
        .in_litert(kFloat | kInt32, Rank{6}).since(Release{10}),
    kernel(Builtin::UnsortedSegmentProd, "UNSORTED_SEGMENT_PROD")
        .in_litert(kFloat | kInt32, Rank{6}).since(Release{10}),
    kernel(Builtin::UnsortedSegmentMax, "UNSORTED_SEGMENT_MAX")
        .in_litert(kFloat | kInt32, Rank{6}).since(Release{10}),
    kernel(Builtin::UnsortedSegmentMin, "UNSORTED_SEGMENT_MIN")
        .in_litert(kFloat | kInt32, Rank{6}).since(Release{11}),
    kernel(Builtin::Where, "WHERE")
        .in_litert(kBool, Rank{8}),
    kernel(Builtin::Unique, "UNIQUE")
        .in_litert(kFloat | kLongInts, Rank{1}),
    kernel(Builtin::Range, "RANGE")
        .in_litert(kInt32, Rank{1}),
    kernel(Builtin::Shape, "SHAPE")
        .in_litert(kAll, kAnyRank),
    kernel(Builtin::Quantize, "QUANTIZE")
        .in_litert(kFloat | kQuantized, Rank{6}).in_micro(kFloat | kQuantized, Rank{5})
        .version(2, When::GivesInt16),
    kernel(Builtin::Dequantize, "DEQUANTIZE")
        .in_litert(kQuantized | kOthers, Rank{6}).in_micro(kQuantized, Rank{5})
        .version(2, When::Int8).version(3, When::Float16).version(3, When::Int16)
        .version(5, When::PerChannel, Release{7}),
    kernel(Builtin::Rfft2D, "RFFT2D")
        .in_litert(kFloat, Rank{6}),
    kernel(Builtin::Real, "REAL")
        .in_litert(kOthers, Rank{6}),
    kernel(Builtin::Imag, "IMAG")
        .in_litert(kOthers, Rank{6}),
    kernel(Builtin::NonMaxSuppressionV4, "NON_MAX_SUPPRESSION_V4")
        .in_litert(kFloat, Rank{2}),
    kernel(Builtin::RandomUniform, "RANDOM_UNIFORM")
        .in_litert(kInt32, Rank{6}).since(Release{8}),
    kernel(Builtin::RandomStandardNormal, "RANDOM_STANDARD_NORMAL")
        .in_litert(kInt32, Rank{6}).since(Release{8}),
    kernel(Builtin::If, "IF")
        .in_litert(kAll, kAnyRank).in_micro(kAll, Rank{6}).with(Quirk::kIgnoresScales),
    kernel(Builtin::While, "WHILE")
        .in_litert(kAll, kAnyRank).in_micro(kAll, Rank{6}).with(Quirk::kIgnoresScales),
    kernel(Builtin::Custom, "CUSTOM")
        .in_litert(kAll, kAnyRank).in_micro(kAll, Rank{6}).with(Quirk::kIgnoresScales),
    kernel(Builtin::Erf, "ERF"),
    kernel(Builtin::Relabel, "RELABEL"),
    kernel(Builtin::Sequence, "SEQUENCE"),
    kernel(Builtin::IntegerProduct, "INTEGER_PRODUCT"),
    kernel(Builtin::Softplus, "SOFTPLUS"),
};
// clang-format on

}  // namespace type_set

using type_set::kKernels;

/// It does not compile for a builtin that has no row, since the search then leaves the table.
constexpr const Kernel& kernel_of(Builtin builtin) {
  const Kernel* row = kKernels;
  while (row->builtin != builtin) ++row;
  return *row;
}

constexpr std::string_view name_of(Builtin builtin) { return kernel_of(builtin).name; }

ONNX2LITE_DETAIL_END

// ---- onnx2lite/targets/profiles.hpp
// The targets, each as a profile of named capabilities. No other file tells one target from
// another.

#include <climits>

namespace onnx2lite {

/// The runtime or accelerator whose limits the file keeps to.
enum class Target { LiteRt, Gpu, Micro, EthosU, EdgeTpu };

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN

/// What a device takes over from the CPU. All of them want known shapes of up to 4 axes.
struct Accelerator {
  struct VersionCap {
    Builtin builtin;
    int highest;
  };

  Span<const Builtin> builtins;
  Span<const Builtin> builtins_on_integers;  ///< Those that take plain integers and bools too.
  Span<const VersionCap> version_caps;
  bool takes_floats = false;
  bool takes_int16 = false;
  bool takes_batches = false;  ///< In operators with a window.
  bool takes_depth_multipliers = true;
  bool takes_unequal_dilations = true;
  int largest_stride = INT_MAX;  ///< Of all windows but that of CONV_2D.
  int least_sliced_rank = 0;
};

/// The defaults are those of LiteRT on a CPU.
struct Profile {
  Target target = Target::LiteRt;
  const char* name = "litert";  ///< As the command spells it.

  // What loads and runs.
  const char* runtime = "LiteRT";
  Kernel::Accepted Kernel::*kernels = &Kernel::litert;
  bool has_open_sizes = true;
  bool has_empty_results = true;
  bool has_narrow_weights = true;  ///< Float16 weights, and int8 ones under float activations.
  bool has_files_over_2_gb = true;
  bool casts_to_bool = true;
  bool quantizes_to_uint8 = true;  ///< From other types than int8.
  int most_joined_tensors = INT_MAX;

  // What runs well.
  int preferred_rank = 6;
  bool computes_in_int64 = true;
  bool has_fourier_transform = true;
  bool has_grouped_convolution = true;
  bool activates_transposed_convolution = true;
  bool broadcasts_by_product = true;  ///< Its delegate has a MUL, but no BROADCAST_TO.
  bool runs_on_xnnpack = true;
  bool is_short_of_ram = false;  ///< Flash is then cheaper than computing a constant.

  const Accelerator* accelerator = nullptr;
};

namespace profiles {

template <class T, int kSize>
constexpr Span<const T> list(const T (&items)[kSize]) {
  return {items, kSize};
}

// From gpu_compatibility.cc and gpu/common/model_builder.cc.
inline constexpr Builtin kGpuBuiltins[] = {Builtin::Add,
                                           Builtin::Sub,
                                           Builtin::Mul,
                                           Builtin::Div,
                                           Builtin::Maximum,
                                           Builtin::Minimum,
                                           Builtin::Pow,
                                           Builtin::FloorDiv,
                                           Builtin::FloorMod,
                                           Builtin::Prelu,
                                           Builtin::Equal,
                                           Builtin::NotEqual,
                                           Builtin::Less,
                                           Builtin::LessEqual,
                                           Builtin::LogicalAnd,
                                           Builtin::LogicalOr,
                                           Builtin::LogicalNot,
                                           Builtin::SelectV2,
                                           Builtin::Sqrt,
                                           Builtin::Square,
                                           Builtin::Sin,
                                           Builtin::Cos,
                                           Builtin::Floor,
                                           Builtin::Ceil,
                                           Builtin::Exp,
                                           Builtin::Log,
                                           Builtin::Rsqrt,
                                           Builtin::Abs,
                                           Builtin::Neg,
                                           Builtin::Sign,
                                           Builtin::Relu,
                                           Builtin::Relu6,
                                           Builtin::ReluN1To1,
                                           Builtin::LeakyRelu,
                                           Builtin::Logistic,
                                           Builtin::Tanh,
                                           Builtin::Gelu,
                                           Builtin::HardSwish,
                                           Builtin::Elu,
                                           Builtin::Softmax,
                                           Builtin::AveragePool2D,
                                           Builtin::MaxPool2D,
                                           Builtin::ResizeBilinear,
                                           Builtin::ResizeNearestNeighbor,
                                           Builtin::Conv2D,
                                           Builtin::DepthwiseConv2D,
                                           Builtin::TransposeConv,
                                           Builtin::FullyConnected,
                                           Builtin::BatchMatMul,
                                           Builtin::Mean,
                                           Builtin::Sum,
                                           Builtin::ReduceMax,
                                           Builtin::ReduceMin,
                                           Builtin::ReduceProd,
                                           Builtin::CumSum,
                                           Builtin::Reshape,
                                           Builtin::Cast,
                                           Builtin::Transpose,
                                           Builtin::Slice,
                                           Builtin::StridedSlice,
                                           Builtin::Split,
                                           Builtin::Concatenation,
                                           Builtin::Gather,
                                           Builtin::Tile,
                                           Builtin::Pad,
                                           Builtin::PadV2,
                                           Builtin::MirrorPad,
                                           Builtin::DepthToSpace,
                                           Builtin::Quantize,
                                           Builtin::Dequantize};
inline constexpr Builtin kGpuIntegerBuiltins[] = {Builtin::Cast,      Builtin::Gather,
                                                  Builtin::SelectV2,  Builtin::LogicalAnd,
                                                  Builtin::LogicalOr, Builtin::LogicalNot};
inline constexpr Accelerator::VersionCap kGpuVersions[] = {
    {Builtin::FullyConnected, 9}, {Builtin::Dequantize, 3}, {Builtin::Gather, 1}};
inline constexpr Accelerator kGpu = [] {
  Accelerator gpu;
  gpu.builtins = list(kGpuBuiltins);
  gpu.builtins_on_integers = list(kGpuIntegerBuiltins);
  gpu.version_caps = list(kGpuVersions);
  gpu.takes_floats = true;
  gpu.takes_batches = true;
  gpu.least_sliced_rank = 3;
  return gpu;
}();

// From Vela's SUPPORTED_OPS.md.
inline constexpr Builtin kEthosBuiltins[] = {Builtin::Add,
                                             Builtin::Sub,
                                             Builtin::Mul,
                                             Builtin::Maximum,
                                             Builtin::Minimum,
                                             Builtin::Prelu,
                                             Builtin::Exp,
                                             Builtin::Rsqrt,
                                             Builtin::Abs,
                                             Builtin::Relu,
                                             Builtin::Relu6,
                                             Builtin::ReluN1To1,
                                             Builtin::LeakyRelu,
                                             Builtin::Logistic,
                                             Builtin::Tanh,
                                             Builtin::HardSwish,
                                             Builtin::Softmax,
                                             Builtin::AveragePool2D,
                                             Builtin::MaxPool2D,
                                             Builtin::ResizeBilinear,
                                             Builtin::ResizeNearestNeighbor,
                                             Builtin::Conv2D,
                                             Builtin::DepthwiseConv2D,
                                             Builtin::TransposeConv,
                                             Builtin::FullyConnected,
                                             Builtin::BatchMatMul,
                                             Builtin::Mean,
                                             Builtin::Sum,
                                             Builtin::ReduceMax,
                                             Builtin::ReduceMin,
                                             Builtin::ArgMax,
                                             Builtin::Reshape,
                                             Builtin::Transpose,
                                             Builtin::Slice,
                                             Builtin::StridedSlice,
                                             Builtin::Split,
                                             Builtin::Concatenation,
                                             Builtin::Pad,
                                             Builtin::PadV2,
                                             Builtin::MirrorPad,
                                             Builtin::Quantize};
inline constexpr Accelerator kEthos = [] {
  Accelerator npu;
  npu.builtins = list(kEthosBuiltins);
  npu.takes_int16 = true;
  npu.takes_depth_multipliers = false;
  npu.largest_stride = 3;
  return npu;
}();

// From "TensorFlow models on the Edge TPU".
inline constexpr Builtin kEdgeTpuBuiltins[] = {Builtin::Add,
                                               Builtin::Sub,
                                               Builtin::Mul,
                                               Builtin::Maximum,
                                               Builtin::Minimum,
                                               Builtin::Prelu,
                                               Builtin::Rsqrt,
                                               Builtin::Relu,
                                               Builtin::Relu6,
                                               Builtin::ReluN1To1,
                                               Builtin::Logistic,
                                               Builtin::Tanh,
                                               Builtin::Softmax,
                                               Builtin::L2Normalization,
                                               Builtin::AveragePool2D,
                                               Builtin::MaxPool2D,
                                               Builtin::ResizeBilinear,
                                               Builtin::ResizeNearestNeighbor,
                                               Builtin::Conv2D,
                                               Builtin::DepthwiseConv2D,
                                               Builtin::TransposeConv,
                                               Builtin::FullyConnected,
                                               Builtin::Mean,
                                               Builtin::Sum,
                                               Builtin::ReduceMax,
                                               Builtin::ReduceMin,
                                               Builtin::Reshape,
                                               Builtin::Transpose,
                                               Builtin::Slice,
                                               Builtin::StridedSlice,
                                               Builtin::Split,
                                               Builtin::Concatenation,
                                               Builtin::Pad,
                                               Builtin::Quantize};
inline constexpr Accelerator kEdgeTpu = [] {
  Accelerator npu;
  npu.builtins = list(kEdgeTpuBuiltins);
  npu.takes_unequal_dilations = false;
  return npu;
}();

/// What all targets but LiteRT's own CPU kernels share.
constexpr Profile device(Target target, const char* name) {
  Profile profile;
  profile.target = target;
  profile.name = name;
  profile.preferred_rank = 4;
  profile.computes_in_int64 = false;
  profile.has_fourier_transform = false;
  profile.activates_transposed_convolution = false;  // That takes version 4.
  profile.broadcasts_by_product = false;
  profile.runs_on_xnnpack = false;
  return profile;
}

constexpr Profile gpu() {
  Profile profile = device(Target::Gpu, "gpu");
  profile.broadcasts_by_product = true;
  profile.accelerator = &kGpu;
  return profile;
}

constexpr Profile micro() {
  Profile profile = device(Target::Micro, "micro");
  profile.runtime = "TFLite Micro";
  profile.kernels = &Kernel::micro;
  profile.has_open_sizes = false;
  profile.has_empty_results = false;    // micro_interpreter_graph.cc takes them for open ones.
  profile.has_narrow_weights = false;   // micro/kernels/dequantize_common.cc, conv_common.cc
  profile.has_files_over_2_gb = false;  // It does not read Buffer.offset.
  profile.casts_to_bool = false;        // micro/kernels/cast.cc
  profile.quantizes_to_uint8 = false;   // micro/kernels/quantize_common.cc
  profile.most_joined_tensors = 10;     // micro/kernels/concatenation.cc
  profile.preferred_rank = 5;
  profile.is_short_of_ram = true;
  return profile;
}

/// It leaves to TFLite Micro what it cannot run itself.
constexpr Profile ethos_u() {
  Profile profile = micro();
  profile.target = Target::EthosU;
  profile.name = "ethos-u";
  profile.preferred_rank = 4;
  profile.accelerator = &kEthos;
  return profile;
}

constexpr Profile edge_tpu() {
  Profile profile = device(Target::EdgeTpu, "edgetpu");
  profile.has_grouped_convolution = false;
  profile.accelerator = &kEdgeTpu;
  return profile;
}

}  // namespace profiles

inline constexpr Profile kProfiles[] = {Profile(), profiles::gpu(), profiles::micro(),
                                        profiles::ethos_u(), profiles::edge_tpu()};

inline const Profile& profile_of(Target target) {
  for (const Profile& profile : kProfiles) {
    if (profile.target == target) return profile;
  }
  return kProfiles[0];
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/api/options.hpp
// What the caller can ask of a conversion.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnx2lite::detail {

/// Options is one type in a program that mixes both exception modes, so it points to these bases,
/// and a conversion checks that the object behind is of its own mode.
struct OfOneMode {
  bool uses_exceptions;
};
struct AnyObserver : OfOneMode {};
struct AnyCalibrator : OfOneMode {};

}  // namespace onnx2lite::detail

namespace onnx2lite {

struct Model;

/// Where an input or output has its channels: on axis 1, as in ONNX, or last.
enum class Layout { ChannelsFirst, ChannelsLast };

/// How to quantize a float model.
enum class Quantize { None, Float16, Dynamic, Int8, Int16x8 };

/// A setting for the tensor or dimension of that name.
template <class T>
struct Named {
  std::string name;
  T value;
};

/// An input's pixels become (pixel - mean) / deviation. One number each, or one per channel.
struct Normalization {
  std::vector<float> mean;
  std::vector<float> deviation;
};

/// real = (integer - zero_point) * scale
struct ScaleAndZeroPoint {
  float scale = 1;
  std::int32_t zero_point = 0;
};

/// Past one of these, a model is refused with ErrorCode::LimitExceeded.
struct Limits {
  int nesting = 32;                                     ///< Of subgraphs and function calls.
  int rank = 16;                                        ///< Of any tensor; at most 16.
  int nodes = 1'000'000;                                ///< After inlining and unrolling.
  std::uint64_t folded_bytes = std::uint64_t{1} << 30;  ///< Made by folding, beyond the weights.
};

/// How far a conversion has come. `stage` lives until the callback returns.
struct Progress {
  std::string_view stage;
  std::uint64_t done = 0;
  std::uint64_t total = 0;  ///< 0 if it is not known.
};

/// For finding the rewrite that is at fault. Without a rewrite the file is slower, or is refused.
struct Debugging {
  std::vector<std::string> disabled_rules;
  std::optional<std::int64_t> stop_after;  ///< So many rewrites. A warning names the last one.
};

/// The library only reads this, and keeps nothing of it after convert() returns.
struct Options {
  // Shapes and the interface.
  std::vector<Named<std::vector<std::int64_t>>> shapes;  ///< Pins inputs' shapes.
  std::vector<Named<std::int64_t>> dims;                 ///< Pins named dimensions.
  std::optional<std::int64_t> batch;                     ///< Pins axis 0 of every input.
  std::vector<Named<double>> values;                     ///< Makes scalar inputs constants.
  std::vector<std::string> inputs;                       ///< Cuts the model at these tensors.
  std::vector<std::string> outputs;
  /// ChannelsLast moves axis 1 last on those inputs and outputs where that saves a transpose.
  Layout io_layout = Layout::ChannelsFirst;
  std::vector<Named<Layout>> layouts;  ///< Forces the layout of single inputs and outputs.
  /// Adds or drops the conversion at the edge. An empty name stands for all.
  std::vector<Named<ElementType>> input_types;
  std::vector<Named<ElementType>> output_types;
  /// Ties each state input to the output that `value` names: one type, layout and quantization.
  std::vector<Named<std::string>> states;
  std::optional<std::int64_t> fixed_nms;  ///< Pads NonMaxSuppression's result to this many rows.

  // The runtime.
  Target target = Target::LiteRt;
  std::string runtime_version;  ///< The oldest LiteRT that must load the file, such as "2.14".
  bool group_conv = true;       ///< False splits grouped convolutions.
  bool allow_custom = false;    ///< Writes unknown operators as custom operators.

  // Quantization.
  bool integer_only = false;  ///< Leaves no float operator between the edges, or refuses.
  Quantize quantize = Quantize::None;
  detail::AnyCalibrator* calibration = nullptr;  ///< A Calibration, for Int8 and Int16x8.
  std::vector<std::string> keep_float;           ///< Node names or operator types.
  bool split_outputs = false;  ///< Gives each part of a concatenated output its own scale.
  /// Folded into the model. An empty name stands for the only input that is no state, or among
  /// several for the images.
  std::vector<Named<Normalization>> normalizations;
  /// Pins the quantization of inputs. An empty name stands for all.
  std::vector<Named<ScaleAndZeroPoint>> input_scales;

  // The surroundings.
  Limits limits;
  detail::AnyObserver* observer = nullptr;  ///< A Report to fill in.
  Allocator* allocator = nullptr;           ///< Null stands for malloc.
  /// Returns the whole file that a tensor's external data names, or nothing. The location comes
  /// from the model and is not to be trusted. The bytes must live until convert() returns.
  std::function<std::optional<Bytes>(std::string_view location)> external_data;
  /// Returning false ends the conversion with ErrorCode::Cancelled.
  std::function<bool(const Progress&)> progress;
  /// Receives the graph as text after each stage. The views live until the callback returns.
  std::function<void(std::string_view stage, std::string_view text)> dump_ir;

  /// Guards every layer against an open batch or length of 0. Other sizes are guarded anyway.
  bool allow_empty_batch = false;
  Debugging debugging;
};

}  // namespace onnx2lite

namespace onnx2lite::detail {

/// Whether a mode quantizes activations, whose ranges it must then measure.
constexpr bool needs_calibration(Quantize mode) {
  return mode == Quantize::Int8 || mode == Quantize::Int16x8;
}

/// Whether a mode narrows the weights alone.
constexpr bool keeps_float_activations(Quantize mode) {
  return mode == Quantize::Float16 || mode == Quantize::Dynamic;
}

}  // namespace onnx2lite::detail

// ---- onnx2lite/api/diagnostic.hpp
// Errors and warnings as data.

#include <string_view>

namespace onnx2lite {

/// Why a conversion was refused. The numbers and names never change.
enum class ErrorCode {
  MalformedFile = 1,        ///< The bytes are no ONNX model.
  InvalidModel = 2,         ///< The model breaks ONNX's own rules.
  UnsupportedOperator = 3,  ///< The operator is unknown, or outside the OpSet.
  Unsupported = 4,          ///< An attribute, type or shape has no exact lowering.
  OpenDimension = 5,        ///< A size must be pinned.
  InvalidOption = 6,        ///< The options do not fit the model.
  ExternalData = 7,         ///< Weights outside the model are missing or short.
  LimitExceeded = 8,        ///< See Limits.
  OutOfMemory = 9,
  Cancelled = 10,
  WriteFailed = 11,

};

/// How the file departs from the model, or from what was asked. The numbers and names never change.
enum class WarningCode {
  PrecisionLost = 1,
  NewerOpset = 2,
  CustomOperator = 3,
  InterfaceChanged = 4,
  RandomNumbers = 5,
  RunsOnCpu = 6,  ///< The target's accelerator leaves this operator to the CPU.
  MixedRanges = 7,
  OptionIgnored = 8,
  RewritesStopped = 9,  ///< By Debugging::stop_after.

};

constexpr std::string_view name_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::MalformedFile:
      return "malformed_file";
    case ErrorCode::InvalidModel:
      return "invalid_model";
    case ErrorCode::UnsupportedOperator:
      return "unsupported_operator";
    case ErrorCode::Unsupported:
      return "unsupported";
    case ErrorCode::OpenDimension:
      return "open_dimension";
    case ErrorCode::InvalidOption:
      return "invalid_option";
    case ErrorCode::ExternalData:
      return "external_data";
    case ErrorCode::LimitExceeded:
      return "limit_exceeded";
    case ErrorCode::OutOfMemory:
      return "out_of_memory";
    case ErrorCode::Cancelled:
      return "cancelled";
    case ErrorCode::WriteFailed:
      return "write_failed";
  }
  return {};
}

constexpr std::string_view name_of(WarningCode code) {
  switch (code) {
    case WarningCode::PrecisionLost:
      return "precision_lost";
    case WarningCode::NewerOpset:
      return "newer_opset";
    case WarningCode::CustomOperator:
      return "custom_operator";
    case WarningCode::InterfaceChanged:
      return "interface_changed";
    case WarningCode::RandomNumbers:
      return "random_numbers";
    case WarningCode::RunsOnCpu:
      return "runs_on_cpu";
    case WarningCode::MixedRanges:
      return "mixed_ranges";
    case WarningCode::OptionIgnored:
      return "option_ignored";
    case WarningCode::RewritesStopped:
      return "rewrites_stopped";
  }
  return {};
}

/// The views live as long as the Result that this came from.
template <class Code>
struct Diagnostic {
  Code code;
  std::string_view message;  ///< Complete in itself: it names the node, if there is one.
  std::string_view node;     ///< The ONNX node's name, else its first output's. May be empty.
  std::string_view op_type;
};

using Error = Diagnostic<ErrorCode>;
using Warning = Diagnostic<WarningCode>;

}  // namespace onnx2lite

// ---- onnx2lite/support/pool.hpp
// Raw memory that is given back all at once.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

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

// ---- onnx2lite/support/arena.hpp
// The memory of one conversion, and the one way out of it when something goes wrong.

#include <climits>
#include <csetjmp>
#include <cstring>
#include <new>
#include <string_view>
#include <type_traits>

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

/// Owns everything, so that fail() can jump straight to the nearest attempt() and no caller checks
/// an allocation. The price: code between the two holds only trivially destructible locals.
class Arena {
 public:
  /// A failure of this arena leaves through `parent`, if there is one.
  explicit Arena(Allocator* allocator, Arena* parent = nullptr)
      : pool_(allocator), root_(parent ? parent : this) {}

  void* allocate(uint64_t bytes) {
    void* memory = pool_.allocate(bytes);
    if (!memory) fail({ErrorCode::OutOfMemory, "out of memory"});
    return memory;
  }

  /// Room for `count` items of `size` bytes. It is no template, so all lists share its code.
  void* allocate_list(int64_t count, std::size_t size) {
    if (count < 0 || count > INT_MAX) fail({ErrorCode::LimitExceeded, "a list is too long"});
    return allocate(size * static_cast<uint64_t>(count));
  }

  /// For the elements of folded tensors, which count against Limits::folded_bytes.
  uint8_t* allocate_elements(uint64_t bytes) {
    if (bytes > element_budget) {
      fail({ErrorCode::LimitExceeded, "folding constants takes more than Limits::folded_bytes"});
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

// ---- onnx2lite/support/hash_table.hpp
// Hash tables in the arena. They cannot be iterated, so no order ever depends on a hash.

#include <cstring>
#include <string_view>

ONNX2LITE_DETAIL_BEGIN

class Hasher {
 public:
  Hasher& add(uint64_t word) {
    state_ = (state_ ^ word) * 0x9E3779B97F4A7C15U;
    state_ ^= state_ >> 32;
    return *this;
  }
  Hasher& add_signed(int64_t word) { return add(static_cast<uint64_t>(word)); }

  Hasher& add_bytes(const void* data, std::size_t size) {
    for (std::size_t done = 0; done < size; done += 8) {
      uint64_t word = 0;
      std::memcpy(&word, static_cast<const char*>(data) + done, size - done < 8 ? size - done : 8);
      add(word);
    }
    return add(size);
  }

  uint32_t finish() const { return static_cast<uint32_t>(state_); }

 private:
  uint64_t state_ = 1;
};

/// Pointers by a hash that the caller computes. All tables share this one implementation.
class PointerTable {
 public:
  explicit PointerTable(Arena& arena) : arena_(&arena) {}

  void* find(uint32_t hash, FunctionRef<bool(void*)> matches) const {
    if (slots_.empty()) return nullptr;
    for (uint32_t i = hash; slot(i).item; ++i) {
      if (slot(i).hash == hash && matches(slot(i).item)) return slot(i).item;
    }
    return nullptr;
  }

  void insert(uint32_t hash, void* item) {
    if (++count_ > slots_.size() / 2) {
      const Span<Slot> old = slots_;
      slots_ = arena_->array<Slot>(old.empty() ? 8 : int64_t{old.size()} * 2);
      for (const Slot& entry : old) {
        if (entry.item) place(entry);
      }
    }
    place({item, hash});
  }

  void clear() {
    for (Slot& entry : slots_) entry = {};
    count_ = 0;
  }

  Arena& arena() const { return *arena_; }

 private:
  struct Slot {
    void* item;
    uint32_t hash;
  };

  Slot& slot(uint32_t index) const {
    return slots_[index & static_cast<uint32_t>(slots_.size() - 1)];
  }

  void place(const Slot& entry) {
    uint32_t i = entry.hash;
    while (slot(i).item) ++i;
    slot(i) = entry;
  }

  Arena* arena_;
  Span<Slot> slots_;
  int count_ = 0;
};

template <class T>
class HashSet {
 public:
  explicit HashSet(Arena& arena) : table_(arena) {}

  template <class Predicate>
  T* find(uint32_t hash, Predicate matches) const {
    return static_cast<T*>(
        table_.find(hash, [&](void* item) { return matches(*static_cast<T*>(item)); }));
  }

  T* insert(uint32_t hash, T* item) {
    table_.insert(hash, item);
    return item;
  }

  void clear() { table_.clear(); }
  Arena& arena() const { return table_.arena(); }

 private:
  PointerTable table_;
};

/// Values by name. The names are not copied, and pointers to values stay valid.
template <class T>
class NameMap {
 public:
  explicit NameMap(Arena& arena) : entries_(arena) {}

  T* find(std::string_view name) const {
    Entry* entry = entries_.find(hash(name), [&](const Entry& e) { return e.name == name; });
    return entry ? &entry->value : nullptr;
  }

  T& operator[](std::string_view name) {
    if (T* value = find(name)) return *value;
    return entries_.insert(hash(name), entries_.arena().make(Entry{name, T{}}))->value;
  }

 private:
  struct Entry {
    std::string_view name;
    T value;
  };

  static uint32_t hash(std::string_view name) {
    return Hasher().add_bytes(name.data(), name.size()).finish();
  }

  HashSet<Entry> entries_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/support/numbers.hpp
// Arithmetic that cannot overflow, unaligned loads, and the 16-bit float formats.

#include <algorithm>
#include <cstring>

ONNX2LITE_DETAIL_BEGIN

/// Sizes stop growing here, far beyond any real one, so that checking the end result is enough.
inline constexpr int64_t kHuge = int64_t{1} << 61;

constexpr int64_t saturate(int64_t n) { return std::clamp(n, -kHuge, kHuge); }

constexpr int64_t saturating_add(int64_t a, int64_t b) {
  return saturate(saturate(a) + saturate(b));
}

constexpr int64_t saturating_multiply(int64_t a, int64_t b) {
  a = saturate(a);
  b = saturate(b);
  const int64_t size_a = a < 0 ? -a : a;
  const int64_t size_b = b < 0 ? -b : b;
  if ((size_a | size_b) >> 30 == 0 || size_b == 0 || size_a <= kHuge / size_b) return a * b;
  return (a < 0) == (b < 0) ? kHuge : -kHuge;
}

/// Rounds down. The divisor is not 0.
constexpr int64_t floor_quotient(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

template <class T>
T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <class T>
void store(void* address, T value) {
  std::memcpy(address, &value, sizeof(T));
}

template <class To, class From>
To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&value);
}

inline float float_from_half(std::uint16_t half) {
  const uint32_t sign = uint32_t{half & 0x8000U} << 16;
  const uint32_t rest = half & 0x7FFFU;
  if (rest >= 0x7C00) return bits_as<float>(sign | 0x7F800000 | rest << 13);
  if (rest >= 0x0400) return bits_as<float>(sign | ((rest << 13) + 0x38000000));
  return bits_as<float>(sign | bits_as<uint32_t>(static_cast<float>(rest) * 0x1p-24F));
}

/// Drops the lowest `count` bits, rounding to the nearest, ties to even.
constexpr uint32_t round_bits(uint32_t bits, uint32_t count) {
  return (bits + (uint32_t{1} << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline std::uint16_t half_from_float(float value) {
  const auto bits = bits_as<uint32_t>(value);
  const uint32_t rest = bits & 0x7FFFFFFF;
  uint32_t half = 0;
  if (rest >= 0x47800000) {
    half = rest > 0x7F800000 ? 0x7E00 : 0x7C00;
  } else if (rest >= 0x38800000) {
    half = round_bits(rest - 0x38000000, 13);
  } else if (rest >= 0x33000000) {
    half = round_bits((rest & 0x7FFFFF) | 0x800000, 126 - (rest >> 23));
  }
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000) | half);
}

inline float float_from_bfloat(std::uint16_t half) { return bits_as<float>(uint32_t{half} << 16); }

inline std::uint16_t bfloat_from_float(float value) {
  const auto bits = bits_as<uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return static_cast<std::uint16_t>(is_nan ? 0x7FC0 : round_bits(bits, 16));
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/support/vector.hpp
// Lists that grow: in the arena, or inline for the few axes of a tensor.

#include <algorithm>
#include <initializer_list>

ONNX2LITE_DETAIL_BEGIN

/// A list in the arena. A copy shares the elements, so grow only one of the two.
template <class T>
class Vector {
 public:
  explicit Vector(Arena& arena) : arena_(&arena) {}

  void push_back(const T& value) {
    if (size_ == capacity_) reserve(int64_t{size_} * 2 + 4);
    new (data_ + size_++) T(value);  // `value` stays valid: the arena frees nothing.
  }

  void append(Span<const T> values) {
    for (const T& value : values) push_back(value);
  }

  void reserve(int64_t capacity) {
    static_assert(std::is_trivially_copyable_v<T>);
    if (capacity <= capacity_) return;
    constexpr std::size_t kElementSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression)
    void* larger = arena_->allocate_list(capacity, kElementSize);
    if (size_ > 0) std::memcpy(larger, data_, kElementSize * static_cast<std::size_t>(size_));
    data_ = static_cast<T*>(larger);
    capacity_ = static_cast<int>(capacity);
  }

  void resize(int size, const T& value = T{}) {
    while (size_ < size) push_back(value);
    size_ = size;
  }

  T pop_back() { return data_[--size_]; }
  void clear() { size_ = 0; }

  T* data() const { return data_; }
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](int index) const { return data_[index]; }
  T& back() const { return data_[size_ - 1]; }
  Arena& arena() const { return *arena_; }

 private:
  Arena* arena_;
  T* data_ = nullptr;
  int size_ = 0;
  int capacity_ = 0;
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

  static PerAxis filled(int count, const T& value) {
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

  void append(Span<const T> values) {
    for (const T& value : values) push_back(value);
  }

  /// The elements from `first` up to, but without, `last`.
  PerAxis range(int first, int last) const {
    PerAxis result;
    for (int i = std::max(first, 0); i < std::min(last, size_); ++i) result.push_back(items_[i]);
    result.overflowed_ = overflowed_;
    return result;
  }
  PerAxis first(int count) const { return range(0, count); }
  PerAxis from(int index) const { return range(index, size_); }

  PerAxis with(int index, const T& value) const {
    PerAxis result = *this;
    result[index] = value;
    return result;
  }
  PerAxis without(int index) const { return first(index) + from(index + 1); }
  PerAxis inserted(int index, const T& value) const {
    return first(index) + PerAxis{value} + from(index);
  }

  /// One list after the other.
  friend PerAxis operator+(PerAxis a, const PerAxis& b) {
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

// ---- onnx2lite/support/text.hpp
// Messages, without iostream or printf: both are large or incomplete in embedded C libraries.

#include <cmath>
#include <initializer_list>
#include <string_view>
#include <type_traits>

ONNX2LITE_DETAIL_BEGIN

class Text;

/// One part of a message: text, a number, or anything with a `print(Text&, const T&)`.
class Piece {
 public:
  Piece(const char* text) : object_(text), print_(print_literal) {}

  template <class T>
  Piece(const T& object) : object_(&object), print_(print_object<T>) {}

  void print_to(Text& text) const { print_(text, object_); }

 private:
  static void print_literal(Text& text, const void* object);
  template <class T>
  static void print_object(Text& text, const void* object);

  const void* object_;
  void (*print_)(Text&, const void*);
};

/// For arguments only, as in `{"axis ", axis, " is out of range"}`.
using Message = std::initializer_list<Piece>;

class Text {
 public:
  explicit Text(Arena& arena) : characters_(arena) {}

  void put(char character) { characters_.push_back(character); }

  Text& add(Message message) {
    for (const Piece& piece : message) piece.print_to(*this);
    return *this;
  }

  /// Lives as long as the arena.
  std::string_view view() const {
    return {characters_.data(), static_cast<std::size_t>(characters_.size())};
  }
  bool empty() const { return characters_.empty(); }

 private:
  Vector<char> characters_;
};

inline void print(Text& text, std::string_view characters) {
  for (const char character : characters) text.put(character);
}

inline void print_integer(Text& text, int64_t number) {
  if (number < 0) text.put('-');
  uint64_t rest = number < 0 ? 0 - static_cast<uint64_t>(number) : static_cast<uint64_t>(number);
  char digits[20];
  int count = 0;
  do {
    digits[count++] = static_cast<char>('0' + rest % 10);
    rest /= 10;
  } while (rest != 0);
  while (count > 0) text.put(digits[--count]);
}

/// Six significant digits, like %g.
inline void print_real(Text& text, double number) {
  if (std::isnan(number)) return print(text, "nan");
  if (number < 0) text.put('-');
  number = std::fabs(number);
  if (number == 0 || std::isinf(number)) return print(text, number == 0 ? "0" : "inf");
  int exponent = 5;
  for (; number >= 999999.5; ++exponent) number /= 10;
  for (; number < 99999.95; --exponent) number *= 10;
  auto digits = static_cast<int32_t>(number + 0.5);  // NOLINT(bugprone-incorrect-roundings)
  const bool scientific = exponent < -4 || exponent > 5;
  const int leading = scientific ? 0 : exponent;
  int32_t unit = 100000;
  for (int place = std::max(leading, 0); place >= 0 || digits != 0; --place) {
    if (place == -1) text.put('.');
    const bool significant = place <= leading;
    text.put(static_cast<char>('0' + (significant ? digits / unit : 0)));
    if (significant) {
      digits %= unit;
      unit /= 10;
    }
  }
  if (scientific) text.add({"e", exponent});
}

template <class T>
void print(Text& text, const Span<T>& list) {
  text.put('[');
  for (int i = 0; i < list.size(); ++i) text.add({i > 0 ? "," : "", list[i]});
  text.put(']');
}

template <class T>
void print(Text& text, const PerAxis<T>& list) {
  print(text, Span<const T>(list));
}

/// A name from the model, in quotes, with control characters made harmless for a terminal.
struct Quoted {
  std::string_view name;
};

inline void print(Text& text, const Quoted& quoted) {
  text.put('\'');
  for (const char character : quoted.name) {
    const auto byte = static_cast<unsigned char>(character);
    text.put(byte < 0x20 || byte == 0x7F ? '?' : character);
  }
  text.put('\'');
}

inline void Piece::print_literal(Text& text, const void* object) {
  print(text, std::string_view(static_cast<const char*>(object)));
}

template <class T>
void Piece::print_object(Text& text, const void* object) {
  const T& value = *static_cast<const T*>(object);
  if constexpr (std::is_integral_v<T>) {
    print_integer(text, static_cast<int64_t>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    print_real(text, value);
  } else if constexpr (std::is_enum_v<T>) {
    print(text, std::string_view(name_of(value)));
  } else {
    print(text, value);
  }
}

inline std::string_view format(Arena& arena, Message message) {
  return Text(arena).add(message).view();
}

/// Leaves for the nearest Arena::attempt(), whose caller adds the node's name.
[[noreturn]] inline void refuse(Arena& arena, ErrorCode code, Message cause) {
  arena.fail({code, format(arena, cause)});
}

/// Whether a list of words, separated by spaces, has this one.
constexpr bool has_word(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const std::size_t length = std::min(words.find(' '), words.size());
    if (std::string_view(words.data(), length) == word) return true;
    words.remove_prefix(std::min(length + 1, words.size()));
  }
  return false;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/dim.hpp
// A size or index: a number, or a formula over sizes that only the runtime knows.

#include <string_view>
#include <type_traits>

ONNX2LITE_DETAIL_BEGIN

struct Formula;
struct Tensor;

/// Formulas are kept once and in one form, so == means "equal at every size", and != only means
/// "not known to be equal". There is no <: ask surely_less(). See dim_algebra.hpp for arithmetic.
class Dim {
 public:
  constexpr Dim() = default;
  constexpr Dim(int64_t number) : bits_(saturate(number)) {}
  /// An int cannot be too large, and leaving out the test saves code at every literal.
  template <class T, class = std::enable_if_t<std::is_same_v<T, int>>>
  constexpr Dim(T number) : bits_(number) {}

  // A formula's address, less its three zero bits, fits below the smallest number.
  static Dim of(const Formula& formula) {
    Dim result;
    result.bits_ = INT64_MIN + static_cast<int64_t>(reinterpret_cast<std::uintptr_t>(&formula) / 8);
    return result;
  }

  constexpr bool is_known() const { return bits_ >= -kHuge; }
  /// Only of a known Dim; see fixed() in refusal.hpp for the others.
  constexpr int64_t number() const { return bits_; }
  const Formula& formula() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return *reinterpret_cast<const Formula*>(static_cast<std::uintptr_t>(bits_ - INT64_MIN) * 8);
  }

  friend constexpr bool operator==(Dim a, Dim b) { return a.bits_ == b.bits_; }
  friend constexpr bool operator!=(Dim a, Dim b) { return a.bits_ != b.bits_; }

 private:
  int64_t bits_ = 0;
};

struct Bounds {
  int64_t low = 0;
  int64_t high = 0;
};

/// What a formula cannot take apart any further. Each kind says how the runtime can compute it.
struct Atom {
  enum class Kind : uint8_t {
    Size,      ///< The length of axis `index` of `source`.
    Element,   ///< Element `index` of `source`, in row-major order.
    Quotient,  ///< a / b, rounded down.
    Minimum,
    Maximum,
  };

  Kind kind = Kind::Size;
  Bounds bounds;
  Dim a;
  Dim b;
  Tensor* source = nullptr;
  int index = 0;
  std::string_view name;  ///< For messages.
  std::string_view flag;  ///< The flag that would pin it, such as "--dim batch=N", if any does.
  int id = 0;
  int depth = 0;
  int64_t last_walk = 0;     ///< See LeafWalk.
  bool is_workload = false;  ///< See mark_as_workload().

  bool is_leaf() const { return kind == Kind::Size || kind == Kind::Element; }
};

/// A number times atoms, which are sorted by id.
struct Term {
  int64_t coefficient = 0;
  Span<Atom* const> atoms;
};

/// The formulas and atoms of one graph.
struct Symbols {
  explicit Symbols(Arena& memory) : arena(&memory), formulas(memory), atoms(memory) {}

  Arena* arena;
  HashSet<Formula> formulas;
  HashSet<Atom> atoms;
  int count = 0;
  int64_t walks = 0;
};

/// A sum of terms, the highest degree first. At least one has an atom.
struct alignas(8) Formula {
  Symbols* symbols;
  Span<const Term> terms;
  Bounds bounds;
  int id;
  int depth;
};

inline Bounds bounds_of(Dim dim) {
  return dim.is_known() ? Bounds{dim.number(), dim.number()} : dim.formula().bounds;
}

inline Hasher& hash_into(Hasher& hasher, Dim dim) {
  return hasher.add_signed(dim.is_known() ? dim.number() : INT64_MIN + dim.formula().id);
}

/// The atom that `dim` is, if it is nothing else.
inline Atom* as_atom(Dim dim) {
  if (dim.is_known() || dim.formula().terms.size() != 1) return nullptr;
  const Term& term = dim.formula().terms[0];
  return term.coefficient == 1 && term.atoms.size() == 1 ? term.atoms[0] : nullptr;
}

/// Visits each Size and Element atom under some formulas once. Formulas share their parts, so the
/// walk marks where it has been. Only the latest walk may be used.
class LeafWalk {
 public:
  explicit LeafWalk(Symbols& symbols) : number_(++symbols.walks) {}

  void for_each_leaf(Dim dim, FunctionRef<void(Atom&)> visit) const {
    if (dim.is_known()) return;
    for (const Term& term : dim.formula().terms) {
      for (Atom* atom : term.atoms) {
        if (std::exchange(atom->last_walk, number_) == number_) continue;
        if (atom->is_leaf()) visit(*atom);
        for_each_leaf(atom->a, visit);
        for_each_leaf(atom->b, visit);
      }
    }
  }

 private:
  int64_t number_;
};

inline void print(Text& text, const Dim& dim);

inline void print(Text& text, const Atom& atom) {
  constexpr int kDeepestShown = 4;
  constexpr const char* kFunctions[] = {"", "", "div(", "min(", "max("};
  if (!atom.name.empty()) {
    text.add({atom.name});
  } else if (atom.is_leaf() || atom.depth > kDeepestShown) {
    text.add({"?", atom.id});
  } else {
    text.add({kFunctions[static_cast<int>(atom.kind)], atom.a, ",", atom.b, ")"});
  }
}

inline void print(Text& text, const Dim& dim) {
  if (dim.is_known()) return print_integer(text, dim.number());
  const char* plus = "";
  for (const Term& term : dim.formula().terms) {
    text.add({term.coefficient < 0 ? "-" : plus});
    plus = "+";
    const int64_t magnitude = term.coefficient < 0 ? -term.coefficient : term.coefficient;
    const bool has_number = magnitude != 1 || term.atoms.empty();
    if (has_number) text.add({magnitude});
    for (int i = 0; i < term.atoms.size(); ++i) {
      text.add({has_number || i > 0 ? "*" : "", *term.atoms[i]});
    }
  }
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/type.hpp
// What the IR needs to know of element types.

#include <cfloat>

ONNX2LITE_DETAIL_BEGIN

using Type = ElementType;

/// The stored type of a constant whose elements are Dims. No tensor has this type.
inline constexpr auto kSymbols = static_cast<Type>(64);

constexpr bool is_float(Type type) {
  return type == Type::Float32 || type == Type::Float64 || type == Type::Float16 ||
         type == Type::Bfloat16;
}

constexpr bool is_signed(Type type) {
  return type == Type::Int8 || type == Type::Int16 || type == Type::Int32 || type == Type::Int64;
}

constexpr bool is_unsigned(Type type) {
  return type == Type::Uint8 || type == Type::Uint16 || type == Type::Uint32 ||
         type == Type::Uint64;
}

constexpr bool is_integer(Type type) { return is_signed(type) || is_unsigned(type); }

/// Bytes per element; 0 for strings.
constexpr int size_of(Type type) {
  constexpr uint8_t kSizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 8, 16, 2};
  const auto number = static_cast<std::size_t>(type);  // ONNX's, so it never changes.
  return number < sizeof(kSizes) ? kSizes[number] : 8;
}

/// Of an integer type or bool. That of uint64 stops at the largest int64.
constexpr int64_t highest_integer(Type type) {
  if (type == Type::Bool) return 1;
  const int bits = size_of(type) * 8 - (is_signed(type) ? 1 : 0);
  return bits >= 63 ? INT64_MAX : (int64_t{1} << bits) - 1;
}

constexpr int64_t lowest_integer(Type type) {
  return is_signed(type) ? -highest_integer(type) - 1 : 0;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/array.hpp
// Dense elements of any type, read and written as doubles, integers or Dims.

#include <cmath>

ONNX2LITE_DETAIL_BEGIN

/// Towards zero, and defined for every input: NaN gives 0 and the ends saturate.
inline int64_t truncate(double real) {
  if (std::isnan(real)) return 0;
  if (real >= 0x1p63) return INT64_MAX;
  return real <= -0x1p63 ? INT64_MIN : static_cast<int64_t>(real);
}

/// Folding computes in double and int64, which hold every type's values. That keeps the code
/// small, and + - * / and sqrt still round as they do in float. The bytes need no alignment.
class Array {
 public:
  Array() = default;
  Array(Type type, int64_t size, const uint8_t* bytes) : type_(type), size_(size), bytes_(bytes) {}

  static Array allocate(Arena& arena, Type type, int64_t size) {
    const auto bytes = static_cast<uint64_t>(saturating_multiply(size, size_of(type)));
    return {type, size, arena.allocate_elements(bytes)};
  }

  Type type() const { return type_; }
  int64_t size() const { return size_; }
  const uint8_t* bytes() const { return bytes_; }
  /// Write only to an array that you have allocated.
  uint8_t* at(int64_t index) const {
    return const_cast<uint8_t*>(bytes_) + static_cast<std::ptrdiff_t>(index * size_of(type_));
  }

  double real(int64_t index) const {
    switch (type_) {
      case Type::Float32:
        return load<float>(at(index));
      case Type::Float64:
        return load<double>(at(index));
      case Type::Float16:
        return float_from_half(load<std::uint16_t>(at(index)));
      case Type::Bfloat16:
        return float_from_bfloat(load<std::uint16_t>(at(index)));
      case Type::Uint64:
        return static_cast<double>(load<uint64_t>(at(index)));
      default:
        return static_cast<double>(integer(index));
    }
  }

  int64_t integer(int64_t index) const {
    if (is_float(type_)) return truncate(real(index));
    const uint8_t* address = at(index);
    if (type_ == Type::Bool) return *address != 0 ? 1 : 0;
    const bool sign = is_signed(type_);
    switch (size_of(type_)) {
      case 1:
        return sign ? load<std::int8_t>(address) : *address;
      case 2:
        return sign ? load<std::int16_t>(address) : load<std::uint16_t>(address);
      case 4:
        return sign ? int64_t{load<int32_t>(address)} : int64_t{load<uint32_t>(address)};
      default:
        return load<int64_t>(address);
    }
  }

  Dim dim(int64_t index) const {
    return type_ == kSymbols ? load<Dim>(at(index)) : Dim(integer(index));
  }

  void set_real(int64_t index, double value) const {
    switch (type_) {
      case Type::Float32:
        return store(at(index), static_cast<float>(value));
      case Type::Float64:
        return store(at(index), value);
      case Type::Float16:
        return store(at(index), half_from_float(static_cast<float>(value)));
      case Type::Bfloat16:
        return store(at(index), bfloat_from_float(static_cast<float>(value)));
      case Type::Bool:
        return set_integer(index, value != 0 ? 1 : 0);
      default:
        const bool needs_top_bit = type_ == Type::Uint64 && value >= 0x1p63;
        set_integer(index, needs_top_bit ? truncate(value - 0x1p63) + INT64_MIN : truncate(value));
    }
  }

  /// Narrower integers wrap.
  void set_integer(int64_t index, int64_t value) const {
    if (is_float(type_)) return set_real(index, static_cast<double>(value));
    if (type_ == Type::Bool) value = value != 0 ? 1 : 0;
    if (type_ == kSymbols) value = saturate(value);
    std::memcpy(at(index), &value, static_cast<std::size_t>(size_of(type_)));
  }

  /// Only an array of kSymbols can hold a Dim that is not known.
  void set_dim(int64_t index, Dim value) const {
    if (type_ == kSymbols) return store(at(index), value);
    set_integer(index, value.number());
  }

  /// Converts as ONNX's Cast does.
  void set_from(int64_t index, const Array& source, int64_t source_index) const {
    if (source.type_ == kSymbols) return set_dim(index, source.dim(source_index));
    const bool as_real = is_float(source.type_) || is_float(type_);
    if (as_real) {
      set_real(index, source.real(source_index));
    } else {
      set_integer(index, source.integer(source_index));
    }
  }

  /// Copies elements of the same type.
  void copy_from(int64_t index, const Array& source, int64_t source_index, int64_t count) const {
    if (count == 0) return;
    std::memcpy(at(index), source.at(source_index),
                static_cast<std::size_t>(count * size_of(type_)));
  }

 private:
  Type type_ = Type::Undefined;
  int64_t size_ = 0;
  const uint8_t* bytes_ = nullptr;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/constant.hpp
// A constant is a lazy view of stored bytes. Transposing, slicing, broadcasting, widening,
// dequantizing and scaling only change the view, so weights are first touched when written.

#include <algorithm>

ONNX2LITE_DETAIL_BEGIN

/// One loop of the walk over a constant. Steps count elements.
struct Stride {
  int64_t length = 1;
  int64_t step = 0;        ///< Through the stored elements; 0 broadcasts.
  int64_t scale_step = 0;  ///< Through the scales and zero points.
};

/// How numbers are kept: each stands for (stored - zero point) * scale.
struct Storage {
  Type stored = Type::Undefined;  ///< May be narrower than the tensor's type.
  uint8_t bits = 0;  ///< How many of a byte's bits the numbers need; 0 for all of their type's.
  const float* scales = nullptr;  ///< One for each block.
  const int32_t* zero_points = nullptr;

  bool is_sub_byte() const { return bits != 0; }
};

/// The elements, in row-major order, are those at each step of the walk. The walk knows nothing of
/// the tensor's shape, so a reshape is free.
struct Constant : Storage {
  const uint8_t* bytes = nullptr;
  Span<const Stride> walk;  ///< Outermost first.

  /// How many elements in a row share a scale.
  int64_t block_size() const {
    int64_t count = 1;
    for (int i = walk.size(); i-- > 0 && walk[i].scale_step == 0;)
      count = saturating_multiply(count, walk[i].length);
    return count;
  }

  int64_t size() const {
    int64_t count = 1;
    for (const Stride& stride : walk) count = saturating_multiply(count, stride.length);
    return count;
  }

  bool is_contiguous() const { return walk.empty() || (walk.size() == 1 && walk[0].step == 1); }

  /// The same walk over the stored elements alone.
  Constant raw() const { return {Storage{stored, bits}, bytes, walk}; }
};

/// The shortest walk that visits the same elements.
inline Span<const Stride> shortened(Arena& arena, Span<const Stride> walk) {
  const Span<Stride> result = arena.array<Stride>(walk.size());
  int count = 0;
  for (const Stride& inner : walk) {
    if (inner.length == 1) continue;
    Stride* outer = count > 0 ? &result[count - 1] : nullptr;
    if (outer && outer->step == saturating_multiply(inner.step, inner.length) &&
        outer->scale_step == saturating_multiply(inner.scale_step, inner.length)) {
      *outer = {saturating_multiply(outer->length, inner.length), inner.step, inner.scale_step};
    } else {
      result[count++] = inner;
    }
  }
  return result.first(count);
}

inline const Constant* constant_of(Arena& arena, const Array& array, int bits = 0) {
  const Storage storage{array.type(), static_cast<uint8_t>(bits < 8 ? bits : 0)};
  return arena.make(
      Constant{storage, array.bytes(), shortened(arena, {Stride{array.size(), 1, 0}})});
}

namespace reading {

/// Rows and columns of a constant, from the two innermost loops of its walk.
struct Patch {
  int64_t offset;
  int64_t scale_offset;
  Stride rows;
  Stride columns;
};

/// Takes a few columns at a time, so that a transposing walk uses each cache line in full.
template <class Word>
void copy_patch(const uint8_t* bytes, const Patch& patch, uint8_t* out) {
  constexpr auto kSize = static_cast<std::ptrdiff_t>(sizeof(Word));
  const auto rows = static_cast<std::ptrdiff_t>(patch.rows.length);
  const auto columns = static_cast<std::ptrdiff_t>(patch.columns.length);
  const auto row_step = static_cast<std::ptrdiff_t>(patch.rows.step) * kSize;
  const auto step = static_cast<std::ptrdiff_t>(patch.columns.step) * kSize;
  const std::ptrdiff_t block = step == kSize ? columns : 16;
  bytes += static_cast<std::ptrdiff_t>(patch.offset) * kSize;
  for (std::ptrdiff_t first = 0; first < columns; first += block) {
    const std::ptrdiff_t count = std::min(block, columns - first);
    for (std::ptrdiff_t row = 0; row < rows; ++row) {
      const uint8_t* from = bytes + row * row_step + first * step;
      uint8_t* to = out + (row * columns + first) * kSize;
      if (step == kSize) {
        std::memcpy(to, from, static_cast<std::size_t>(count * kSize));
      } else {
        for (std::ptrdiff_t i = 0; i < count; ++i) {
          store(to + i * kSize, load<Word>(from + i * step));
        }
      }
    }
  }
}

inline void scale_patch(const float* scales, const Patch& patch, uint8_t* out) {
  for (int64_t row = 0; row < patch.rows.length; ++row) {
    const float* scale = scales + patch.scale_offset + row * patch.rows.scale_step;
    for (int64_t i = 0; i < patch.columns.length; ++i, out += sizeof(float)) {
      store(out, load<float>(out) * scale[i * patch.columns.scale_step]);
    }
  }
}

inline void convert_patch(const Constant& constant, const Patch& patch, const Array& out) {
  const Array stored(constant.stored, 0, constant.bytes);
  int64_t index = 0;
  for (int64_t row = 0; row < patch.rows.length; ++row) {
    int64_t at = patch.offset + row * patch.rows.step;
    int64_t scale_at = patch.scale_offset + row * patch.rows.scale_step;
    for (int64_t i = 0; i < patch.columns.length; ++i) {
      if (constant.scales) {
        const double zero = constant.zero_points ? constant.zero_points[scale_at] : 0;
        out.set_real(index++, (stored.real(at) - zero) * double{constant.scales[scale_at]});
      } else {
        out.set_from(index++, stored, at);
      }
      at += patch.columns.step;
      scale_at += patch.columns.scale_step;
    }
  }
}

inline void read_patch(const Constant& constant, const Patch& patch, const Array& out) {
  const bool only_scaled = constant.stored == Type::Float32 && !constant.zero_points;
  if (out.type() != constant.stored || (constant.scales && !only_scaled)) {
    return convert_patch(constant, patch, out);
  }
  const int size = size_of(constant.stored);
  auto copy = copy_patch<uint64_t>;
  if (size == 1) copy = copy_patch<uint8_t>;
  if (size == 2) copy = copy_patch<std::uint16_t>;
  if (size == 4) copy = copy_patch<uint32_t>;
  copy(constant.bytes, patch, out.at(0));
  if (constant.scales) scale_patch(constant.scales, patch, out.at(0));
}

}  // namespace reading

/// Fills `out`, in its own type, with the elements from `first` on.
inline void read(const Constant& constant, int64_t first, const Array& out) {
  const Span<const Stride> walk = constant.walk;
  const Stride columns = walk.empty() ? Stride{} : walk.back();
  const Stride rows = walk.size() < 2 ? Stride{} : walk[walk.size() - 2];
  for (int64_t done = 0; done < out.size();) {
    reading::Patch patch{0, 0, rows, columns};
    int64_t position = first + done;
    const int64_t column = position % columns.length;
    const int64_t row = position / columns.length % rows.length;
    for (int i = walk.size(); i-- > 0; position /= walk[i].length) {
      patch.offset += position % walk[i].length * walk[i].step;
      patch.scale_offset += position % walk[i].length * walk[i].scale_step;
    }
    const int64_t left = out.size() - done;
    patch.columns.length = std::min(left, columns.length - column);
    patch.rows.length = patch.columns.length < columns.length
                            ? 1
                            : std::min(left / columns.length, rows.length - row);
    reading::read_patch(constant, patch, Array(out.type(), 0, out.at(done)));
    done += patch.rows.length * patch.columns.length;
  }
}

/// All elements as `type`. Copies only if they do not already lie so.
inline Array dense(Arena& arena, const Constant& constant, Type type) {
  if (constant.stored == type && !constant.scales && constant.is_contiguous()) {
    return {type, constant.size(), constant.bytes};
  }
  const Array result = Array::allocate(arena, type, constant.size());
  read(constant, 0, result);
  return result;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/support/range.hpp
// An interval of reals.

#include <algorithm>
#include <cmath>

ONNX2LITE_DETAIL_BEGIN

/// It starts out empty.
struct Range {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  bool is_known() const { return low <= high && std::isfinite(high - low); }
  bool includes(double x) const { return low <= x && x <= high; }
  double magnitude() const { return std::max(-low, high); }
  Range with(double x) const { return {std::min(low, x), std::max(high, x)}; }
  Range with(const Range& other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

inline constexpr Range kAllValues{-HUGE_VAL, HUGE_VAL};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/option.hpp
// The options of a builtin: the fields of its table in TFLite's schema, and their values.

#include <type_traits>

ONNX2LITE_DETAIL_BEGIN

/// A field of a table of options. Keys are compared by address, so a primitive may declare its own.
struct OptionKey {
  enum Kind : uint8_t {
    kByte,
    kInt,
    kLong,
    kFloat,
    kSubgraph,  ///< The index of the node's next body.
    kUnused,    ///< A slot that stays empty.
  };

  const char* name;
  Kind kind;
};

/// The keys that several primitives share, or that passes ask for.
namespace option {

inline constexpr OptionKey kActivation{"activation", OptionKey::kByte};
inline constexpr OptionKey kAlpha{"alpha", OptionKey::kFloat};
inline constexpr OptionKey kAxis{"axis", OptionKey::kInt};
inline constexpr OptionKey kPadding{"padding", OptionKey::kByte};
inline constexpr OptionKey kStrideW{"stride_w", OptionKey::kInt};
inline constexpr OptionKey kStrideH{"stride_h", OptionKey::kInt};
inline constexpr OptionKey kDilationW{"dilation_w", OptionKey::kInt};
inline constexpr OptionKey kDilationH{"dilation_h", OptionKey::kInt};
inline constexpr OptionKey kDepthMultiplier{"depth_multiplier", OptionKey::kInt};
inline constexpr OptionKey kKeepNumDims{"keep_num_dims", OptionKey::kByte};
inline constexpr OptionKey kAlignCorners{"align_corners", OptionKey::kByte};
inline constexpr OptionKey kHalfPixelCenters{"half_pixel_centers", OptionKey::kByte};
inline constexpr OptionKey kUnused{"unused", OptionKey::kUnused};

}  // namespace option

/// A member of the schema's union BuiltinOptions.
struct OptionsTable {
  uint8_t tag = 0;  ///< Its number in the union; 0 for a table that is never written.
  uint8_t size = 0;
  const OptionKey* keys[7] = {};  ///< By slot.
};

struct UnionTag {
  uint8_t number;
};

template <class... Keys>
constexpr OptionsTable options_table(UnionTag tag, const Keys&... keys) {
  return {tag.number, sizeof...(keys), {&keys...}};
}

/// The value of one option: a number, an enumerator, or the bits of a float.
class Option {
 public:
  constexpr Option() = default;
  Option(float real) : bits_(bits_as<int32_t>(real)) {}
  template <class T, class = std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>>>
  constexpr Option(T number) : bits_(static_cast<int32_t>(number)) {}

  constexpr int integer() const { return static_cast<int>(bits_); }
  float real() const { return bits_as<float>(bits_); }
  friend constexpr bool operator==(Option a, Option b) { return a.bits_ == b.bits_; }
  friend constexpr bool operator!=(Option a, Option b) { return a.bits_ != b.bits_; }

 private:
  int32_t bits_ = 0;
};

struct OptionValue {
  constexpr OptionValue() = default;
  constexpr OptionValue(const OptionKey& of, Option given) : key(&of), value(given) {}

  friend constexpr bool operator==(const OptionValue& a, const OptionValue& b) {
    return a.key == b.key && a.value == b.value;
  }

  const OptionKey* key = nullptr;
  Option value;
};

using OptionList = Span<const OptionValue>;

/// The values of option::kPadding and option::kActivation.
enum class Padding : int32_t { Same = 0, Valid = 1 };
enum class Activation : int32_t { None = 0, Relu = 1, ReluN1To1 = 2, Relu6 = 3 };

/// What an activation clamps to.
constexpr Range bounds_of(Activation activation) {
  switch (activation) {
    case Activation::Relu:
      return {0, HUGE_VAL};
    case Activation::ReluN1To1:
      return {-1, 1};
    case Activation::Relu6:
      return {0, 6};
    case Activation::None:
      break;
  }
  return kAllValues;
}

/// TFLite's TensorType for int32, which some options name.
inline constexpr int kInt32InSchema = 2;

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/primitive.hpp
// The description of one kind of node. Nothing lists the primitives, so unused ones are not linked.

#include <optional>
#include <string_view>

ONNX2LITE_DETAIL_BEGIN

struct Evaluation;
struct Node;

/// How a node relates the axes of its operands to those of its result. Layout and legalization know
/// nodes by this alone.
enum class AxisRule : uint8_t {
  Fixed,      ///< Takes its operands exactly as they are.
  Reshape,    ///< Operand 1 is the new shape.
  Transpose,  ///< Operand 1 is the permutation.

  // These keep the rank.
  Elementwise,  ///< The operands broadcast against each other.
  Tables,       ///< Operand 0 is data. The others, unless scalars, have a row for each axis.
  ListedAxes,   ///< Operand 0 is data, and operand 1 lists the axes to work on.
  Join,         ///< Every operand is data, and the option "axis" says where they join.
  Lookup,       ///< Operand 0 is data, and operand 1 a list of positions on the option "axis".
  LastAxis,     ///< Operand 0 is data whose last axis must stay last. The others are weights.
};

/// An elementwise primitive on single elements. Operands that it lacks are 0.
struct ElementRule {
  double (*real)(double, double) = nullptr;
  std::optional<int64_t> (*integer)(int64_t, int64_t) = nullptr;
  std::optional<Dim> (*symbol)(Dim, Dim) = nullptr;
};

/// What an operand is for.
enum class Role : uint8_t {
  Data,  ///< It has the element type that the kernel is chosen by, as weights and biases have.
  Weights,
  Bias,
  Setting,  ///< A condition, a position or a count.

  // Tables with a row for each axis. They differ in the row that leaves an axis alone.
  Offsets,
  Factors,
  Sizes,
  Ends,
  NewShape,
};

/// What passes ask of a primitive, so that they need not list builtins.
struct Trait {
  enum Bit : std::uint16_t {
    kView = 1 << 0,  ///< Its evaluator only rearranges the walk of operand 0, at no cost.
    kMovesData =
        1 << 1,         ///< It copies elements unchanged, so quantization and symbols pass through.
    kSelects = 1 << 2,  ///< It picks among elements by their values, in a way that rounding keeps.
    kAverages = 1 << 3,  ///< Its result is a mean of elements, with weights that are not negative.
    kReduces = 1 << 4,   ///< It combines the elements along its axes in any order.
    kGivesPositions = 1 << 5,
    kBroadcasts = 1 << 6,    ///< Elementwise, and its kernel takes operands of different shapes.
    kMonotone = 1 << 7,      ///< Elementwise, and monotone in each operand on either side of 0.
    kAdds = 1 << 8,          ///< It adds operand 1 to operand 0, or subtracts it.
    kScales = 1 << 9,        ///< It multiplies operand 0 by operand 1, or divides it.
    kIgnoresSign = 1 << 10,  ///< It gives the right bits whether integers are signed or not.
    kSetsScale = 1 << 11,    ///< Its result has a quantization that the operand does not decide.
    kImpure = 1 << 12,       ///< It gives other results each time, so twins are not merged.
  };
};

/// What is known of a function's values beyond its ElementRule.
struct RangeRule {
  Range results = kAllValues;
  /// Beyond this the function has levelled off, as far as 8 bits can tell.
  Range responsive = kAllValues;
  bool is_exactly_level = false;  ///< There, so that more bits could not tell either.
};

/// Written as a chain: `describe(Builtin::Gather).with_axes(AxisRule::Lookup).with_options(...)`.
struct Primitive {
  static constexpr int kRoleCount = 4;
  Kernel kernel;
  AxisRule axes = AxisRule::Fixed;
  /// By operand. The last one holds for all further operands.
  Role roles[kRoleCount] = {Role::Data, Role::Setting, Role::Setting, Role::Setting};
  uint8_t channel_axis = 0;  ///< Where its weights have the channels of the result.
  std::uint16_t traits = 0;
  Activation as_activation = Activation::None;  ///< The fused activation that does the same.
  const OptionsTable* options = nullptr;
  const RangeRule* ranges = nullptr;
  const ElementRule* element = nullptr;
  /// Computes one output from constant operands; null if it cannot.
  const Constant* (*evaluate)(const Evaluation&) = nullptr;
  /// Replaces a node that TFLite does not have, or does not compute rightly, in this form.
  void (*lower)(Node&) = nullptr;

  constexpr bool has(Trait::Bit trait) const { return (traits & trait) != 0; }

  template <class T>
  constexpr Primitive with(T Primitive::*member, T value) const {
    Primitive result = *this;
    result.*member = value;
    return result;
  }
  constexpr Primitive with_roles(Role first, Role second, Role third = Role::Setting,
                                 Role rest = Role::Setting) const {
    Primitive result = *this;
    result.roles[0] = first;
    result.roles[1] = second;
    result.roles[2] = third;
    result.roles[3] = rest;
    return result;
  }
  constexpr Primitive with_axes(AxisRule rule) const {
    const Primitive result = with(&Primitive::axes, rule);
    const bool has_only_data = rule == AxisRule::Elementwise || rule == AxisRule::Join;
    return has_only_data ? result.with_roles(Role::Data, Role::Data, Role::Data, Role::Data)
                         : result;
  }
  constexpr Primitive with_traits(int added) const {
    return with(&Primitive::traits, static_cast<std::uint16_t>(traits | added));
  }
  constexpr Primitive without_traits(int removed) const {
    return with(&Primitive::traits, static_cast<std::uint16_t>(traits & ~removed));
  }
  constexpr Primitive with_options(const OptionsTable& table) const {
    return with(&Primitive::options, &table);
  }
  constexpr Primitive with_ranges(const RangeRule& rule) const {
    return with(&Primitive::ranges, &rule);
  }
  constexpr Primitive with_evaluator(const Constant* (*evaluator)(const Evaluation&)) const {
    return with(&Primitive::evaluate, evaluator);
  }
  constexpr Primitive with_lowering(void (*lowering)(Node&)) const {
    return with(&Primitive::lower, lowering);
  }
};

constexpr Primitive describe(Builtin builtin) {
  Primitive primitive;
  primitive.kernel = kernel_of(builtin);
  return primitive;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/dim_algebra.hpp
// Arithmetic on Dims: polynomials with integer coefficients, bounded by interval arithmetic.

#include <algorithm>
#include <numeric>
#include <optional>

ONNX2LITE_DETAIL_BEGIN
namespace algebra {

inline constexpr int kMostTerms = 256;
/// A product of sums with more terms than this is not multiplied out.
inline constexpr int kMostExpanded = 48;
inline constexpr int kHighestDegree = 32;
inline constexpr int kDeepestAtom = 200;

inline Symbols& symbols_of(Dim a, Dim b) { return *(a.is_known() ? b : a).formula().symbols; }

inline void check_complexity(Symbols& symbols, bool within_limits) {
  if (within_limits) return;
  refuse(*symbols.arena, ErrorCode::OpenDimension,
         {"a size depends on the open dimensions in too involved a way; pin them with --shape"});
}

inline Span<const Term> terms_of(Symbols& symbols, Dim dim) {
  if (!dim.is_known()) return dim.formula().terms;
  return symbols.arena->array(dim == 0 ? 0 : 1, Term{dim.number(), {}});
}

/// Graded lexicographic order, which multiplication preserves, as long division needs.
inline bool comes_first(const Term& a, const Term& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  for (int i = 0; i < a.atoms.size(); ++i) {
    if (a.atoms[i] != b.atoms[i]) return a.atoms[i]->id < b.atoms[i]->id;
  }
  return false;
}

inline Bounds bounds_of_product(Bounds a, Bounds b) {
  const auto corners = {saturating_multiply(a.low, b.low), saturating_multiply(a.low, b.high),
                        saturating_multiply(a.high, b.low), saturating_multiply(a.high, b.high)};
  return {std::min(corners), std::max(corners)};
}

/// Brings any list of terms into the one form in which it is kept.
inline Dim sum_of(Symbols& symbols, Vector<Term> terms) {
  stable_sort(*symbols.arena, terms, comes_first);
  int count = 0;
  for (const Term& term : terms) {
    if (count > 0 && same_elements(terms[count - 1].atoms, term.atoms)) {
      int64_t& coefficient = terms[count - 1].coefficient;
      coefficient = saturating_add(coefficient, term.coefficient);
    } else {
      terms[count++] = term;
    }
    if (terms[count - 1].coefficient == 0) --count;
  }
  terms.resize(count);
  if (count == 0 || terms[0].atoms.empty()) return count == 0 ? 0 : terms[0].coefficient;
  check_complexity(symbols, count <= kMostTerms && terms[0].atoms.size() <= kHighestDegree);

  Formula formula{&symbols, terms, {}, symbols.count, 0};
  Hasher hasher;
  for (const Term& term : terms) {
    Bounds bounds{term.coefficient, term.coefficient};
    hasher.add_signed(term.coefficient);
    for (const Atom* atom : term.atoms) {
      hasher.add_signed(atom->id);
      bounds = bounds_of_product(bounds, atom->bounds);
      formula.depth = std::max(formula.depth, atom->depth);
    }
    formula.bounds = {saturating_add(formula.bounds.low, bounds.low),
                      saturating_add(formula.bounds.high, bounds.high)};
  }
  const Formula* twin = symbols.formulas.find(hasher.finish(), [&](const Formula& other) {
    return std::equal(terms.begin(), terms.end(), other.terms.begin(), other.terms.end(),
                      [](const Term& a, const Term& b) {
                        return a.coefficient == b.coefficient && same_elements(a.atoms, b.atoms);
                      });
  });
  if (twin) return Dim::of(*twin);
  ++symbols.count;
  return Dim::of(*symbols.formulas.insert(hasher.finish(), symbols.arena->make(formula)));
}

inline Dim dim_of(Symbols& symbols, const Term& term) {
  Vector<Term> terms(*symbols.arena);
  terms.push_back(term);
  return sum_of(symbols, terms);
}

inline Dim dim_of(Symbols& symbols, Atom* atom) {
  return dim_of(symbols, Term{1, symbols.arena->array(1, atom)});
}

inline Dim operation(Atom::Kind kind, Dim a, Dim b, Bounds bounds) {
  if (bounds.low == bounds.high) return bounds.low;
  Symbols& symbols = symbols_of(a, b);
  Hasher hasher;
  const uint32_t hash = hash_into(hash_into(hasher, a), b).finish();
  Atom* atom = symbols.atoms.find(
      hash, [&](const Atom& other) { return other.kind == kind && other.a == a && other.b == b; });
  if (!atom) {
    const auto depth = [](Dim dim) { return dim.is_known() ? 0 : dim.formula().depth; };
    atom = symbols.arena->make(Atom{
        kind, bounds, a, b, nullptr, 0, {}, {}, symbols.count++, 1 + std::max(depth(a), depth(b))});
    check_complexity(symbols, atom->depth <= kDeepestAtom);
    symbols.atoms.insert(hash, atom);
  }
  return dim_of(symbols, atom);
}

inline std::optional<Term> divide_terms(Arena& arena, const Term& a, const Term& b) {
  if (a.coefficient % b.coefficient != 0) return {};
  Vector<Atom*> rest(arena);
  int matched = 0;
  for (Atom* atom : a.atoms) {
    if (matched < b.atoms.size() && b.atoms[matched] == atom) {
      ++matched;
    } else {
      rest.push_back(atom);
    }
  }
  if (matched < b.atoms.size()) return {};
  return Term{a.coefficient / b.coefficient, rest};
}

}  // namespace algebra

/// A new unknown, equal to no other. `leaf` is a Size or an Element.
inline Dim new_symbol(Symbols& symbols, Atom leaf) {
  leaf.id = symbols.count++;
  return algebra::dim_of(symbols, symbols.arena->make(leaf));
}

inline Dim operator+(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return a.number() + b.number();
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Symbols& symbols = algebra::symbols_of(a, b);
  Vector<Term> terms(*symbols.arena);
  terms.append(algebra::terms_of(symbols, a));
  terms.append(algebra::terms_of(symbols, b));
  return algebra::sum_of(symbols, terms);
}

inline Dim operator*(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return saturating_multiply(a.number(), b.number());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Symbols& symbols = algebra::symbols_of(a, b);
  if (!a.is_known() && !b.is_known() &&
      a.formula().terms.size() * b.formula().terms.size() > algebra::kMostExpanded) {
    const auto in_brackets = [](Dim sum) {
      return algebra::operation(Atom::Kind::Quotient, sum, 1, bounds_of(sum));
    };
    return in_brackets(a) * in_brackets(b);
  }
  Vector<Term> terms(*symbols.arena);
  for (const Term& left : algebra::terms_of(symbols, a)) {
    for (const Term& right : algebra::terms_of(symbols, b)) {
      const auto atoms = symbols.arena->array<Atom*>(left.atoms.size() + right.atoms.size());
      std::merge(left.atoms.begin(), left.atoms.end(), right.atoms.begin(), right.atoms.end(),
                 atoms.begin(), [](const Atom* x, const Atom* y) { return x->id < y->id; });
      terms.push_back({saturating_multiply(left.coefficient, right.coefficient), atoms});
    }
  }
  return algebra::sum_of(symbols, terms);
}

inline Dim operator-(Dim a) { return a * -1; }
inline Dim operator-(Dim a, Dim b) { return a + -b; }

/// a / b, if that is a whole number at every size.
inline std::optional<Dim> exact_quotient(Dim a, Dim b) {
  if (b == 0) return {};
  if (a == b) return 1;
  if (a.is_known() && b.is_known()) {
    return a.number() % b.number() == 0 ? std::optional<Dim>(a.number() / b.number())
                                        : std::nullopt;
  }
  Symbols& symbols = algebra::symbols_of(a, b);
  Dim quotient = 0;
  for (int round = 0; a != 0; ++round) {
    const auto part = algebra::divide_terms(*symbols.arena, algebra::terms_of(symbols, a)[0],
                                            algebra::terms_of(symbols, b)[0]);
    if (!part || round == algebra::kMostTerms) return {};
    const Dim step = algebra::dim_of(symbols, *part);
    quotient = quotient + step;
    a = a - step * b;
  }
  return quotient;
}

/// a / b, rounded down. Dividing by a known 0 gives a size that no tensor may have.
inline Dim floor_div(Dim a, Dim b) {
  if (b == 0) return kHuge;
  if (a.is_known() && b.is_known()) return floor_quotient(a.number(), b.number());
  if (const auto exact = exact_quotient(a, b)) return *exact;
  if (!b.is_known()) {
    const Bounds range = bounds_of(a);
    const int64_t most = std::max(range.high, -range.low);
    const bool is_positive = range.low >= 0 && bounds_of(b).low >= 0;
    return algebra::operation(Atom::Kind::Quotient, a, b, {is_positive ? 0 : -most, most});
  }
  if (b.number() < 0) return floor_div(-a, -b);

  // What divides evenly leaves the quotient, so that equal sizes get equal formulas. The constant
  // that stays lies in (-b, 0], which keeps ceil(n / b) visibly positive.
  Symbols& symbols = *a.formula().symbols;
  Dim whole = 0;
  int64_t common = b.number();
  for (const Term& term : a.formula().terms) {
    if (term.atoms.empty()) {
      whole = whole - floor_quotient(-term.coefficient, b.number());
    } else if (term.coefficient % b.number() == 0) {
      whole = whole + algebra::dim_of(symbols, Term{term.coefficient / b.number(), term.atoms});
    } else {
      common = std::gcd(common, term.coefficient);
    }
  }
  const Dim rest = a - whole * b;
  if (rest.is_known()) return whole + floor_div(rest, b);
  if (common > 1) return whole + floor_div(floor_div(rest, common), b.number() / common);
  const Term& last = rest.formula().terms.back();
  const Dim constant = last.atoms.empty() ? last.coefficient : 0;
  const Atom* inner = as_atom(rest - constant);
  if (inner && inner->kind == Atom::Kind::Quotient && inner->b.is_known()) {
    return whole + floor_div(inner->a + constant * inner->b, inner->b * b);
  }
  const Bounds range = bounds_of(rest);
  return whole + algebra::operation(Atom::Kind::Quotient, rest, b,
                                    {floor_quotient(range.low, b.number()),
                                     floor_quotient(range.high, b.number())});
}

/// a / b, rounded up, for a positive b.
inline Dim ceil_div(Dim a, Dim b) { return floor_div(a + b - 1, b); }

/// The remainder with the divisor's sign.
inline Dim floor_mod(Dim a, Dim b) { return a - floor_div(a, b) * b; }

/// True only if a <= b at every size.
inline bool surely_at_most(Dim a, Dim b) {
  const auto plainly = [](Dim x, Dim y) {
    return bounds_of(x).high <= bounds_of(y).low || bounds_of(y - x).low >= 0;
  };
  if (plainly(a, b)) return true;
  const Atom* least = as_atom(a);
  const Atom* most = as_atom(b);
  return (least && least->kind == Atom::Kind::Minimum &&
          (plainly(least->a, b) || plainly(least->b, b))) ||
         (most && most->kind == Atom::Kind::Maximum &&
          (plainly(a, most->a) || plainly(a, most->b)));
}

inline bool surely_less(Dim a, Dim b) {
  return bounds_of(a).high < bounds_of(b).low ||
         (!(a.is_known() && b.is_known()) && surely_at_most(a + 1, b));
}
inline bool surely_differ(Dim a, Dim b) { return surely_less(a, b) || surely_less(b, a); }

namespace algebra {

inline Dim extreme(Atom::Kind kind, Dim a, Dim b) {
  const bool is_minimum = kind == Atom::Kind::Minimum;
  if (surely_at_most(a, b)) return is_minimum ? a : b;
  if (surely_at_most(b, a)) return is_minimum ? b : a;
  if (a.is_known() || (!b.is_known() && b.formula().id < a.formula().id)) std::swap(a, b);
  const auto pick = [&](int64_t x, int64_t y) { return (x < y) == is_minimum ? x : y; };
  return operation(
      kind, a, b,
      {pick(bounds_of(a).low, bounds_of(b).low), pick(bounds_of(a).high, bounds_of(b).high)});
}

}  // namespace algebra

inline Dim minimum(Dim a, Dim b) { return algebra::extreme(Atom::Kind::Minimum, a, b); }
inline Dim maximum(Dim a, Dim b) { return algebra::extreme(Atom::Kind::Maximum, a, b); }
inline Dim clamp(Dim x, Dim low, Dim high) { return minimum(maximum(x, low), high); }

/// The number that `dim` is when each atom is `number_of` it.
inline int64_t number_at(Dim dim, FunctionRef<int64_t(const Atom&)> number_of) {
  if (dim.is_known()) return dim.number();
  int64_t sum = 0;
  for (const Term& term : dim.formula().terms) {
    int64_t part = term.coefficient;
    for (const Atom* atom : term.atoms) part = saturating_multiply(part, number_of(*atom));
    sum = saturating_add(sum, part);
  }
  return sum;
}

/// The number that an atom which is no leaf is.
inline int64_t number_at(const Atom& atom, FunctionRef<int64_t(const Atom&)> number_of) {
  const int64_t a = number_at(atom.a, number_of);
  const int64_t b = number_at(atom.b, number_of);
  if (atom.kind == Atom::Kind::Quotient) return b == 0 ? 0 : floor_quotient(a, b);
  return atom.kind == Atom::Kind::Minimum ? std::min(a, b) : std::max(a, b);
}

/// 1 where a < b, else 0: a factor that chooses between formulas.
inline Dim one_if_less(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return a.number() < b.number() ? 1 : 0;
  if (surely_at_most(b, a)) return 0;
  return surely_less(a, b) ? 1 : clamp(b - a, 0, 1);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/shape.hpp
// Shapes, and lists of axes.

ONNX2LITE_DETAIL_BEGIN

using Shape = PerAxis<Dim>;
using Axes = PerAxis<int>;

inline Dim product(Span<const Dim> dims) {
  Dim result = 1;
  for (const Dim dim : dims) result = result * dim;
  return result;
}

inline bool all_known(Span<const Dim> dims) {
  return all_of(dims, [](Dim dim) { return dim.is_known(); });
}

inline Shape ones(int rank) { return Shape::filled(rank, 1); }

/// With axes of length 1 in front, as broadcasting adds them.
inline Shape padded_to(const Shape& shape, int rank) { return ones(rank - shape.size()) + shape; }

/// first, first + 1, ..., last - 1
inline Axes axes_between(int first, int last) {
  Axes axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

inline Axes all_axes(int rank) { return axes_between(0, rank); }

/// The axes below `rank` that are not listed.
inline Axes other_axes(const Axes& axes, int rank) {
  Axes others;
  for (int axis = 0; axis < rank; ++axis) {
    if (!contains(axes, axis)) others.push_back(axis);
  }
  return others;
}

/// list[axes[0]], list[axes[1]], ...: the shape after a transpose, or a part of one.
template <class T>
PerAxis<T> pick(const PerAxis<T>& list, const Axes& axes) {
  PerAxis<T> result;
  for (const int axis : axes) result.push_back(list[axis]);
  return result;
}

inline bool is_permutation(const Axes& axes, int rank) {
  return axes.size() == rank && other_axes(axes, rank).empty();
}

inline Axes inverse(const Axes& permutation) {
  Axes result = permutation;
  for (int i = 0; i < permutation.size(); ++i) result[permutation[i]] = i;
  return result;
}

/// The permutation that takes axis `from` to position `to` and keeps the others in order.
inline Axes moving_axis(int rank, int from, int to) {
  return all_axes(rank).without(from).inserted(to, from);
}

/// Whether a transpose leaves the elements where they are, because only axes of length 1 move.
inline bool keeps_order(const Shape& shape, const Axes& permutation) {
  int last = -1;
  for (const int axis : permutation) {
    if (shape[axis] != 1 && std::exchange(last, axis) > axis) return false;
  }
  return true;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/graph.hpp
// The graph: tensors, nodes, and blocks of nodes in running order. All of it lives in the arena.

#include <string_view>

ONNX2LITE_DETAIL_BEGIN

struct Block;
struct Graph;

/// real = (integer - zero point) * scale, with one of each or one per position of `axis`.
struct Quantization {
  Span<const float> scales;
  Span<const int32_t> zero_points;
  int axis = 0;

  bool is_per_axis() const { return scales.size() > 1; }
};

inline bool same_quantization(const Quantization* a, const Quantization* b) {
  if (!a || !b) return a == b;
  return same_elements(a->scales, b->scales) && same_elements(a->zero_points, b->zero_points) &&
         (!a->is_per_axis() || a->axis == b->axis);
}

/// A node of the ONNX model as given, to which IR nodes trace back.
struct Origin {
  std::string_view name;  ///< The node's, else its first output's.
  std::string_view op_type;
  std::string_view domain;
  bool is_dynamic = false;          ///< Quantizes its input at run time, as hybrid kernels do.
  bool must_keep_infinity = false;  ///< A later node tells it from the largest float.
  bool is_built = false;
  bool is_folded = false;    ///< All its outputs were known while converting.
  std::string_view refusal;  ///< Why it cannot be converted, if so.
};

/// The ONNX value that a tensor holds: reshape(transpose(reshape(tensor, factors), order), shape).
/// With no `order`, the elements lie as in ONNX and there are no `factors`.
struct Label {
  std::string_view name;
  Span<const Dim> shape;
  Span<const Dim> factors;
  Span<const int> order;
};

struct TensorInfo {
  Type type = Type::Undefined;
  Shape shape;
  const Quantization* quantization = nullptr;
};

struct Tensor : TensorInfo {
  Graph* graph = nullptr;
  int id = 0;                          ///< Below Graph::tensor_count, for side tables.
  Node* producer = nullptr;            ///< Null for constants and the inputs of a block.
  const Constant* constant = nullptr;  ///< Holds Dims if it is stored as kSymbols.
  /// For a folded constant that is larger than what it came from: the node, in no block, that
  /// computes it. The file may then hold that instead of the elements.
  Node* recipe = nullptr;
  int64_t least_bytes = 0;  ///< What a constant adds to the file at the least, by recipe or not.
  const Label* label = nullptr;
  Tensor* replacement = nullptr;
  bool defines_symbols = false;  ///< Some Atom is one of its elements.
  int uses = 0;                  ///< Exact after prune(), and never too low during a rewrite().
  Node* reader = nullptr;        ///< The first one, as of the last prune().
};

/// A handle on a tensor; null stands for an operand that is left out.
class Value {
 public:
  Value() = default;
  explicit Value(Tensor* tensor) : tensor_(tensor) {}

  explicit operator bool() const { return tensor_ != nullptr; }
  Tensor* operator->() const { return tensor_; }
  Tensor& operator*() const { return *tensor_; }
  /// The same tensor. For equal elements see equal().
  friend bool operator==(Value a, Value b) { return a.tensor_ == b.tensor_; }
  friend bool operator!=(Value a, Value b) { return a.tensor_ != b.tensor_; }

  Graph& graph() const { return *tensor_->graph; }
  Type type() const { return tensor_->type; }
  const Shape& shape() const { return tensor_->shape; }
  int rank() const { return shape().size(); }
  /// A negative axis counts from the end.
  Dim dim(int axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  /// The number of elements.
  Dim size() const { return product(shape()); }

  bool is_symbolic() const { return tensor_->constant && tensor_->constant->stored == kSymbols; }
  bool is_constant() const { return tensor_->constant && !is_symbolic(); }

  /// The node that makes it, if that is of the given kind, or has the given trait.
  Node* made_by(Builtin builtin) const;
  Node* made_by(Trait::Bit trait) const;

  /// What has taken its place; see replace().
  Value current() const {
    Tensor* tensor = tensor_;
    while (tensor && tensor->replacement) tensor = tensor->replacement;
    return Value(tensor);
  }

 private:
  Tensor* tensor_ = nullptr;
};

/// Whether a node may be quantized. Nodes that take its place inherit it.
enum class Precision : uint8_t {
  Any,
  Delicate,   ///< A step of an operator whose inner values are statistics, coordinates or angles.
  KeptFloat,  ///< By Options::keep_float.
};

/// Operands and options are those of the TFLite builtin: shapes, axes and bounds are int32
/// operands.
struct Node {
  const Primitive* primitive = nullptr;
  Span<Value> inputs;
  Span<Value> outputs;
  Span<OptionValue> options;  ///< One for each slot of the primitive's table.
  Span<Block*> bodies;
  Origin* origin = nullptr;
  Block* block = nullptr;
  const char* reason = "";       ///< For the report alone: why it stays float, or is a transpose.
  std::string_view custom_name;  ///< Of a custom operator, with its options as stored.
  Bytes custom_options;
  Precision precision = Precision::Any;
  bool lacks_integer_form = false;  ///< Quantization has looked for one, and need not again.
  bool is_replaced = false;
  bool is_kept = false;  ///< Neither folded nor merged with a twin.

  const Kernel& kernel() const { return primitive->kernel; }
  Builtin builtin() const { return kernel().builtin; }
  const char* name() const { return kernel().name; }
  bool is(Builtin kind) const { return builtin() == kind; }
  bool has(Trait::Bit trait) const { return primitive->has(trait); }

  Value input(int index) const { return index < inputs.size() ? inputs[index] : Value(); }
  Value output() const { return outputs[0]; }
  Graph& graph() const { return output().graph(); }

  /// Null if the primitive has no such option.
  OptionValue* find_option(const OptionKey& key) const {
    for (OptionValue& given : options) {
      if (given.key == &key) return &given;
    }
    return nullptr;
  }
  bool has_option(const OptionKey& key) const { return find_option(key) != nullptr; }
  /// 0 if the primitive has no such option.
  Option option(const OptionKey& key) const {
    const OptionValue* given = find_option(key);
    return given ? given->value : Option();
  }
  Activation activation() const {
    return static_cast<Activation>(option(option::kActivation).integer());
  }
};

inline Node* Value::made_by(Builtin builtin) const {
  Node* producer = tensor_ ? tensor_->producer : nullptr;
  return producer && producer->is(builtin) ? producer : nullptr;
}

inline Node* Value::made_by(Trait::Bit trait) const {
  Node* producer = tensor_ ? tensor_->producer : nullptr;
  return producer && producer->has(trait) ? producer : nullptr;
}

/// The model itself, or the body of an IF or WHILE. A body simply reads what it needs from the
/// blocks around it; those tensors become operands only when the file is prepared.
struct Block {
  explicit Block(Arena& arena) : inputs(arena), outputs(arena), nodes(arena) {}

  Vector<Value> inputs;
  Vector<Value> outputs;
  Vector<Node*> nodes;
  bool is_open = false;  ///< Being filled, so that its tensors are in reach.
};

/// What the interface says of an input or output of the main block, at the same position.
struct Port {
  std::string_view name;
  bool is_channels_last = false;
  bool is_normalized = false;
};

struct Property {
  std::string_view key;
  std::string_view value;
};

struct PassRecord {
  std::string_view name;
  int matched = 0;
  int rewritten = 0;
};

/// One signature of the file, and the state of its conversion.
struct Graph {
  Graph(Arena& memory, const Options& settings)
      : arena(memory), options(settings), profile(profile_of(settings.target)) {
    main.is_open = true;
  }

  /// New nodes, warnings and refusals are from now on put down to `node`.
  void work_for(const Node& node) {
    origin = node.origin;
    precision = node.precision;
  }
  void work_for_no_node() {
    origin = nullptr;
    precision = Precision::Any;
  }

  Arena& arena;
  const Options& options;
  const Profile& profile;
  int oldest_release = INT_MAX;  ///< The Release that Options::runtime_version names.

  std::string_view signature = "serving_default";
  Block main{arena};
  Vector<Port> input_ports{arena};
  Vector<Port> output_ports{arena};
  Vector<Property> metadata{arena};  ///< Becomes the file's metadata.
  Vector<Origin*> origins{arena};
  uint64_t model_bytes = 0;  ///< The size of the ONNX model with its external data.

  Block* block = &main;      ///< Where new nodes go.
  Origin* origin = nullptr;  ///< What new nodes, warnings and refusals are put down to.

  Precision precision = Precision::Any;  ///< Of new nodes.

  Vector<Error> errors{arena};
  Vector<Warning> warnings{arena};
  Vector<PassRecord> passes{arena};  ///< The last is the one that runs.

  int64_t rewrite_count = 0;

  Symbols symbols{arena};
  HashSet<Node> shared_nodes{arena};
  HashSet<Tensor> shared_constants{arena};
  int64_t unrolled_copies = 1;  ///< How often the loops around it repeat the node being built.
  int tensor_count = 0;
  int tensors_when_pruned = -1;
  int64_t node_count = 0;  ///< In all blocks; an upper bound between two calls of prune().
};

/// What one file holds. Its graphs share their constants.
struct Module {
  Span<Graph* const> graphs;
};

/// Sees the graph as it was written, or as far as it came. See report.hpp.
class Observer : public AnyObserver {
 public:
  Observer() : AnyObserver{{ONNX2LITE_EXCEPTIONS != 0}} {}
  virtual void observe(Graph& graph, const Model& model) = 0;

 protected:
  ~Observer() = default;
};

/// Visits the nodes in running order, each before those of its bodies.
inline void for_each_node(const Block& block, FunctionRef<void(Node&)> visit) {
  for (Node* node : block.nodes) {
    visit(*node);
    for (const Block* body : node->bodies) for_each_node(*body, visit);
  }
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/refusal.hpp
// Errors and warnings, put down to the ONNX node at hand.

ONNX2LITE_DETAIL_BEGIN

template <class Code>
Diagnostic<Code> diagnostic(Graph& graph, Code code, std::string_view cause) {
  const Origin* origin = graph.origin;
  if (!origin) return {code, cause, {}, {}};
  return {code,
          format(graph.arena, {"node ", Quoted{origin->name}, " (", origin->op_type, "): ", cause}),
          origin->name, origin->op_type};
}

/// Records an error and goes on, so that the user learns of all at once. The conversion ends after
/// the stage that is running.
inline void add_error(Graph& graph, const Failure& failure) {
  if (failure.cause.empty() && !graph.errors.empty()) return;  // Follows from an earlier one.
  if (graph.origin && !graph.origin->refusal.empty()) return;
  const std::string_view cause = failure.cause.empty()
                                     ? "it needs an input that has no shape or no supported type"
                                     : failure.cause;
  if (graph.origin) graph.origin->refusal = cause;
  graph.errors.push_back(diagnostic(graph, failure.code, cause));
}

/// Runs `work`, and records it as an error if it refuses. False in that case.
inline bool collect_errors(Graph& graph, FunctionRef<void()> work) {
  Block* const block = graph.block;
  if (graph.arena.attempt(work)) return true;
  if (graph.arena.failure().is_fatal()) graph.arena.fail(graph.arena.failure());
  add_error(graph, graph.arena.failure());
  if (graph.block != block) graph.shared_nodes.clear();  // Bodies were left open.
  graph.block = block;
  return false;
}

/// Repeats of the last warning are dropped.
inline void warn(Graph& graph, WarningCode code, Message cause) {
  const Warning warning = diagnostic(graph, code, format(graph.arena, cause));
  if (graph.warnings.empty() || graph.warnings.back().message != warning.message) {
    graph.warnings.push_back(warning);
  }
}

/// Refuses a model that breaks ONNX's rules.
inline void require(Graph& graph, bool condition, Message cause) {
  if (!condition) refuse(graph.arena, ErrorCode::InvalidModel, cause);
}

/// Refuses a valid model that has no exact lowering.
[[noreturn]] inline void unsupported(Graph& graph, Message cause) {
  refuse(graph.arena, ErrorCode::Unsupported, cause);
}

inline void check_nesting(Graph& graph, int depth) {
  if (depth < graph.options.limits.nesting) return;
  refuse(graph.arena, ErrorCode::LimitExceeded,
         {"subgraphs or functions are nested more than ", depth, " deep (Limits::nesting)"});
}

inline void count_node(Graph& graph) {
  if (++graph.node_count <= graph.options.limits.nodes) return;
  refuse(graph.arena, ErrorCode::LimitExceeded,
         {"the graph has more than ", graph.options.limits.nodes, " nodes (Limits::nodes)"});
}

/// The number that `dim` is. Else refuses, with the flags that would pin it.
inline int64_t fixed(Dim dim) {
  if (dim.is_known()) return dim.number();
  Arena& arena = *dim.formula().symbols->arena;
  Text flags(arena);
  const LeafWalk walk(*dim.formula().symbols);
  const Graph* computed_in = nullptr;
  const auto add_flag = [&](const Atom& leaf) {
    if (leaf.flag.empty()) computed_in = leaf.source->graph;
    if (flags.view().find(leaf.flag) == std::string_view::npos) flags.add({" ", leaf.flag});
  };
  walk.for_each_leaf(dim, add_flag);
  if (!computed_in)
    refuse(arena, ErrorCode::OpenDimension,
           {"the size ", dim, " must be known here; pin it with", flags.view()});
  for (const Value x : computed_in->main.inputs) {
    for (const Dim size : x.shape()) walk.for_each_leaf(size, add_flag);
  }
  refuse(arena, flags.empty() ? ErrorCode::Unsupported : ErrorCode::OpenDimension,
         {"a size that is computed at run time must be known here; make it a constant of the model",
          flags.empty() ? "" : ", or if it follows from the inputs' shapes, pin those with",
          flags.view()});
}

/// Tells the caller how far the work is, and leaves if they cancel.
inline void report_progress(Graph& graph, std::string_view stage, uint64_t done, uint64_t total) {
  if (graph.options.progress && !graph.options.progress({stage, done, total})) {
    graph.arena.fail({ErrorCode::Cancelled, "the conversion was cancelled"});
  }
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/values.hpp
// Makes tensors and constants, and reads what is known of their elements.

#include <optional>

ONNX2LITE_DETAIL_BEGIN

inline Value new_tensor(Graph& graph, const TensorInfo& info) {
  const int most = std::min(graph.options.limits.rank, kMaxRank);
  if (info.shape.overflowed() || info.shape.size() > most) {
    refuse(graph.arena, ErrorCode::LimitExceeded, {"a tensor has more than ", most, " axes"});
  }
  int64_t size = 1;
  for (const Dim dim : info.shape) {
    require(graph, bounds_of(dim).high >= 0, {"the shape ", info.shape, " has a negative size"});
    if (dim.is_known()) size = saturating_multiply(size, std::max<int64_t>(dim.number(), 1));
  }
  // TFLite's kernels count elements in an int: RuntimeShape::FlatSize.
  if (size > INT32_MAX) unsupported(graph, {"the shape ", info.shape, " is too large for TFLite"});
  Tensor tensor;
  static_cast<TensorInfo&>(tensor) = info;
  tensor.graph = &graph;
  tensor.id = graph.tensor_count++;
  return Value(graph.arena.make(tensor));
}

inline Value new_input(Graph& graph, Block& block, const TensorInfo& info) {
  block.inputs.push_back(new_tensor(graph, info));
  return block.inputs.back();
}

/// Makes one axis of a new tensor a size that only the runtime will know.
inline Atom& open_axis(Value x, int axis, Bounds bounds = {0, INT32_MAX}) {
  Atom size;
  size.bounds = bounds;
  size.source = &*x;
  size.index = axis;
  x->shape[axis] = new_symbol(x.graph().symbols, size);
  return *as_atom(x.dim(axis));
}

/// Records what holds in every run that does not fail, so that later formulas get simpler. A body
/// may not run at all, so nothing follows from it.
inline void assume_at_least(Graph& graph, Dim size, int64_t least) {
  if (size.is_known() || graph.block != &graph.main) return;
  int64_t& low = const_cast<Formula&>(size.formula()).bounds.low;
  low = std::max(low, least);
}

/// Constants of up to this many elements are kept once, and may hold symbols.
inline constexpr int64_t kSmallConstant = 32;

/// A tensor with these elements. Its shape is static.
inline Value constant(Graph& graph, const TensorInfo& info, const Constant& elements) {
  Arena& arena = graph.arena;
  const auto with_elements = [&](const Constant* kept) {
    const Value result = new_tensor(graph, info);
    result->constant = kept;
    result->least_bytes = saturating_multiply(kept->size(), size_of(kept->stored));
    return result;
  };
  // Small quantized weights keep their encoding like large ones.
  if (elements.size() > kSmallConstant || (elements.scales && is_integer(elements.stored))) {
    return with_elements(arena.make(elements));
  }
  Array array = dense(arena, elements, elements.stored == kSymbols ? kSymbols : info.type);
  bool is_open = false;
  Hasher hasher;
  for (int64_t i = 0; i < array.size(); ++i) {
    is_open |= !array.dim(i).is_known();
    hasher.add_bytes(array.at(i), static_cast<std::size_t>(size_of(array.type())));
  }
  if (array.type() == kSymbols && !is_open) {
    return constant(graph, info, *constant_of(arena, dense(arena, elements, info.type)));
  }
  const auto bytes = static_cast<std::size_t>(array.size() * size_of(array.type()));
  Tensor* twin = graph.shared_constants.find(hasher.finish(), [&](const Tensor& other) {
    return other.type == info.type && other.shape == info.shape &&
           other.constant->stored == array.type() &&
           same_quantization(other.quantization, info.quantization) &&
           (bytes == 0 || std::memcmp(other.constant->bytes, array.bytes(), bytes) == 0);
  });
  if (twin) return Value(twin);
  return Value(
      graph.shared_constants.insert(hasher.finish(), &*with_elements(constant_of(arena, array))));
}

/// A constant whose element i, in row-major order, is element(i): a number, a bool or a Dim.
template <class Element>
Value tabulate(Graph& graph, Type type, const Shape& shape, Element element) {
  using Result = std::decay_t<decltype(element(int64_t{0}))>;
  constexpr bool kIsDim = std::is_same_v<Result, Dim>;
  const int64_t size = fixed(product(shape));
  require(graph, size >= 0, {"the shape ", shape, " has a negative size"});
  const bool may_be_open = kIsDim && size <= kSmallConstant;
  const Array array = Array::allocate(graph.arena, may_be_open ? kSymbols : type, size);
  for (int64_t i = 0; i < size; ++i) {
    if constexpr (kIsDim) {
      array.set_dim(i, may_be_open ? element(i) : fixed(element(i)));
    } else if constexpr (std::is_floating_point_v<Result>) {
      array.set_real(i, element(i));
    } else {
      array.set_integer(i, static_cast<int64_t>(element(i)));
    }
  }
  return constant(graph, {type, shape}, *constant_of(graph.arena, array));
}

inline Value scalar(Graph& graph, Type type, double number) {
  return tabulate(graph, type, {}, [&](int64_t) { return number; });
}

/// Keeps all 64 bits, which a double does not.
inline Value integer_scalar(Graph& graph, Type type, int64_t number) {
  return tabulate(graph, type, {}, [&](int64_t) { return number; });
}

inline Value scalar_like(Value x, double number) { return scalar(x.graph(), x.type(), number); }

/// A size as a scalar tensor, which the runtime computes if it is open.
inline Value dim_scalar(Graph& graph, Dim dim, Type type = Type::Int32) {
  return tabulate(graph, type, {}, [&](int64_t) { return dim; });
}

/// Sizes as a tensor with one axis, which the runtime computes if one is open.
inline Value dim_list(Graph& graph, Span<const Dim> dims, Type type = Type::Int32) {
  return tabulate(graph, type, {dims.size()}, [&](int64_t i) { return dims[i]; });
}

inline Value axis_list(Graph& graph, const Axes& axes) {
  return tabulate(graph, Type::Int32, {axes.size()},
                  [&](int64_t i) { return axes[static_cast<int>(i)]; });
}

/// The elements of a constant, in its type. Refuses anything else.
inline Array elements(Value x) {
  if (x.is_symbolic()) {
    const Array dims = dense(x.graph().arena, *x->constant, kSymbols);
    for (int64_t i = 0; i < dims.size(); ++i) fixed(dims.dim(i));
  }
  if (!x.is_constant()) {
    unsupported(x.graph(), {x->label ? Piece(x->label->name) : Piece("an operand"),
                            " must be a constant here, but is computed at run time"});
  }
  return dense(x.graph().arena, *x->constant, x.type());
}

/// The number that every element of a constant is, if there is one.
inline std::optional<double> uniform_number(Value x) {
  if (!x || !x.is_constant() || x.size() == 0) return {};
  // Repeats add nothing new.
  Constant constant = *x->constant;
  Stride moving[32];
  int loops = 0;
  for (const Stride& loop : constant.walk) {
    if ((loop.step | loop.scale_step) != 0)
      moving[loops++] = loop;  // Each at least doubles the size.
  }
  constant.walk = {moving, loops};
  const int64_t count = constant.size();
  uint8_t bytes[8];
  const Array element(x.type(), 1, bytes);
  read(constant, 0, element);
  const double first = element.real(0);
  const int64_t first_integer = element.integer(0);
  for (int64_t i = 1; i < count; ++i) {
    read(constant, i, element);
    if (element.real(0) != first || element.integer(0) != first_integer) return {};
  }
  return first;
}

inline bool is_all(Value x, double number) { return uniform_number(x) == number; }

namespace tracing {

/// Looks through the casts, reshapes and joins that exporters build shapes with, so that the known
/// sizes of a partly computed shape stay known.
inline Dim element_of(Value x, int64_t index, int depth) {
  constexpr int kDeepest = 8;
  if (x->constant) {
    Dim dim;
    read(*x->constant, index, Array(kSymbols, 1, reinterpret_cast<const uint8_t*>(&dim)));
    return dim;
  }
  const Node* node = depth < kDeepest ? x->producer : nullptr;
  const bool keeps_numbers = node && node->is(Builtin::Cast) && size_of(x.type()) >= 4;
  if (keeps_numbers || (node && node->is(Builtin::Reshape))) {
    if (is_signed(node->inputs[0].type())) return element_of(node->inputs[0], index, depth + 1);
  } else if (node && node->is(Builtin::Concatenation) && x.rank() == 1) {
    for (const Value part : node->inputs) {
      if (index < fixed(part.size())) return element_of(part, index, depth + 1);
      index -= part.size().number();
    }
  }
  Symbols& symbols = x.graph().symbols;
  const uint32_t hash = Hasher().add_signed(x->id).add_signed(index).finish();
  Atom* known = symbols.atoms.find(
      hash, [&](const Atom& atom) { return atom.source == &*x && atom.index == index; });
  if (known) return algebra::dim_of(symbols, known);
  Atom element;
  element.kind = Atom::Kind::Element;
  element.bounds = {-(INT32_MAX / 2), INT32_MAX / 2};  // Clamped to this, so that sums still fit.
  element.source = &*x;
  x->defines_symbols = true;
  element.index = static_cast<int>(index);
  const Dim dim = new_symbol(symbols, element);
  symbols.atoms.insert(hash, as_atom(dim));
  return dim;
}

}  // namespace tracing

/// The elements of an integer tensor of known size, as Dims. Those that arrive at run time become
/// symbols, so one builder serves constant and computed shapes, pads and bounds alike.
inline Span<const Dim> dims_in(Value x) {
  const int64_t size = fixed(x.size());
  if (size > 1 << 20) unsupported(x.graph(), {"a list of ", size, " sizes is too long"});
  const Span<Dim> dims = x.graph().arena.array<Dim>(size);
  for (int i = 0; i < dims.size(); ++i) dims[i] = tracing::element_of(x, i, 0);
  return dims;
}

/// The inverse of axis_list().
inline Axes axes_in(Value x) {
  const Array array = elements(x);
  Axes axes;
  for (int64_t i = 0; i < array.size(); ++i) axes.push_back(static_cast<int>(array.integer(i)));
  return axes;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/onnx/wire.hpp
// The protobuf wire format, read in place.

#include <string_view>

ONNX2LITE_DETAIL_BEGIN
namespace onnx {

/// Steps through the fields of one message. Whatever does not fit is refused as malformed.
class Cursor {
 public:
  Cursor(Arena& arena, Bytes message)
      : arena_(&arena), next_(message.begin()), end_(message.end()) {}

  /// Moves to the next field, past whatever is unread of this one.
  bool next() {
    if (next_ == end_) return false;
    const uint64_t key = varint();
    check(key >> 3 != 0 && key >> 32 == 0);
    field_ = static_cast<int>(key >> 3);
    wire_ = static_cast<Wire>(key & 7);
    if (wire_ == Wire::Varint) {
      number_ = varint();
    } else {
      check(wire_ == Wire::Fixed64 || wire_ == Wire::Delimited || wire_ == Wire::Fixed32);
      const uint64_t fixed_size = wire_ == Wire::Fixed32 ? 4 : 8;
      payload_ = take(wire_ == Wire::Delimited ? varint() : fixed_size);
    }
    return true;
  }

  int field() const { return field_; }

  int64_t integer() const {
    check(wire_ == Wire::Varint);
    return static_cast<int64_t>(number_);
  }

  float real() const {
    check(wire_ == Wire::Fixed32);
    return load<float>(payload_.data());
  }

  Bytes bytes() const {
    check(wire_ == Wire::Delimited);
    return payload_;
  }

  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes().data()), payload_.size()};
  }
  Cursor message() const { return {*arena_, bytes()}; }

  /// The integers of a repeated field, packed or not.
  void for_each_integer(FunctionRef<void(int64_t)> visit) const {
    if (wire_ != Wire::Delimited) return visit(integer());
    for (Cursor packed = message(); packed.next_ != packed.end_;)
      visit(static_cast<int64_t>(packed.varint()));
  }

  /// The bytes of a repeated field of floats or doubles, packed or not.
  Bytes fixed_width(std::size_t width) const {
    check(wire_ != Wire::Varint && payload_.size() % width == 0);
    return payload_;
  }

 private:
  enum class Wire : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

  void check(bool is_sound) const {
    if (!is_sound)
      arena_->fail({ErrorCode::MalformedFile, "the file is cut off, damaged or no ONNX model"});
  }

  uint64_t varint() {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      check(next_ != end_ && shift < 64);
      const uint8_t byte = *next_++;
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  Bytes take(uint64_t count) {
    check(count <= static_cast<uint64_t>(end_ - next_));
    const Bytes taken(next_, static_cast<std::size_t>(count));
    next_ = taken.end();
    return taken;
  }

  Arena* arena_;
  const uint8_t* next_;
  const uint8_t* end_;
  int field_ = 0;
  Wire wire_ = Wire::Varint;
  uint64_t number_ = 0;
  Bytes payload_;
};

/// Every occurrence of one field, each read by `read`.
template <class Read>
auto repeated(Arena& arena, Bytes message, int field, Read read) {
  int count = 0;
  for (Cursor c(arena, message); c.next();) count += c.field() == field ? 1 : 0;
  const auto items = arena.array<decltype(read(std::declval<const Cursor&>()))>(count);
  count = 0;
  for (Cursor c(arena, message); count < items.size() && c.next();) {
    if (c.field() == field) items[count++] = read(c);
  }
  return items;
}

inline Span<std::string_view> repeated_texts(Arena& arena, Bytes message, int field) {
  return repeated(arena, message, field, [](const Cursor& c) { return c.text(); });
}

inline Span<int64_t> repeated_integers(Arena& arena, Bytes message, int field) {
  Vector<int64_t> numbers(arena);
  for (Cursor c(arena, message); c.next();) {
    if (c.field() == field) c.for_each_integer([&](int64_t number) { numbers.push_back(number); });
  }
  return numbers;
}

/// The last occurrence of a field that holds a message or text; empty if there is none.
inline Bytes bytes_field(Arena& arena, Bytes message, int field) {
  Bytes found;
  for (Cursor c(arena, message); c.next();) {
    if (c.field() == field) found = c.bytes();
  }
  return found;
}

inline std::string_view text_field(Arena& arena, Bytes message, int field) {
  const Bytes found = bytes_field(arena, message, field);
  return {reinterpret_cast<const char*>(found.data()), found.size()};
}

inline int64_t integer_field(Arena& arena, Bytes message, int field, int64_t absent = 0) {
  for (Cursor c(arena, message); c.next();) {
    if (c.field() == field) absent = c.integer();
  }
  return absent;
}

}  // namespace onnx
ONNX2LITE_DETAIL_END

// ---- onnx2lite/onnx/model.hpp
// ONNX's messages as views into the file. The numbers are the field numbers of onnx.proto.

ONNX2LITE_DETAIL_BEGIN

struct Origin;

namespace onnx {

struct Graph;

struct Attribute {
  enum class Kind : uint8_t {
    Float = 1,
    Int,
    String,
    Tensor,
    Graph,
    Floats,
    Ints,
    Strings,
    SparseTensor = 11
  };

  std::string_view name;
  std::string_view reference;  ///< In a function: the caller's attribute that it stands for.
  Kind kind{};
  Bytes message;
  Graph* graph = nullptr;  ///< Read on first use.
};

struct Node {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  Span<std::string_view> inputs;
  Span<std::string_view> outputs;
  Span<Attribute> attributes;
  Origin* origin = nullptr;  ///< For the importer to set.
};

struct Dimension {
  int64_t size = -1;  ///< Negative if it is open.
  std::string_view name;
};

struct ValueInfo {
  std::string_view name;
  bool is_tensor = false;
  bool has_shape = false;
  int64_t element_type = 0;
  Span<Dimension> shape;
};

struct Initializer {
  std::string_view name;
  Bytes message;
  bool is_sparse = false;
};

struct Opset {
  std::string_view domain;
  int64_t version = 0;
};

struct Graph {
  Span<Node> nodes;
  Span<Initializer> initializers;
  Span<ValueInfo> inputs;
  Span<ValueInfo> outputs;
  Bytes message;
};

struct Function {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Span<Opset> opsets;
  Span<Attribute> defaults;
  Graph body;
};

struct Entry {
  std::string_view key;
  std::string_view value;
};

struct Model {
  Graph graph;
  Span<Opset> opsets;
  Span<Function> functions;
  Span<Entry> metadata;
};

inline std::string_view plain_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

inline Span<Attribute> read_attributes(Arena& arena, Bytes message, int field) {
  return repeated(arena, message, field, [](const Cursor& outer) {
    Attribute attribute;
    attribute.message = outer.bytes();
    int64_t implied = 0;  // Old files leave the kind out.
    int64_t stated = 0;
    for (Cursor c = outer.message(); c.next();) {
      if (c.field() == 1) attribute.name = c.text();
      if (c.field() >= 2 && c.field() <= 9) implied = c.field() - 1;
      if (c.field() == 20) stated = c.integer();
      if (c.field() == 21) attribute.reference = c.text();
    }
    attribute.kind = static_cast<Attribute::Kind>(stated != 0 ? stated : implied);
    return attribute;
  });
}

inline Span<Node> read_nodes(Arena& arena, Bytes message, int field) {
  return repeated(arena, message, field, [&](const Cursor& outer) {
    Node node;
    for (Cursor c = outer.message(); c.next();) {
      if (c.field() == 3) node.name = c.text();
      if (c.field() == 4) node.op_type = c.text();
      if (c.field() == 7) node.domain = plain_domain(c.text());
      if (c.field() == 8) node.overload = c.text();
    }
    node.inputs = repeated_texts(arena, outer.bytes(), 1);
    node.outputs = repeated_texts(arena, outer.bytes(), 2);
    node.attributes = read_attributes(arena, outer.bytes(), 5);
    return node;
  });
}

inline Span<ValueInfo> read_value_infos(Arena& arena, Bytes message, int field) {
  return repeated(arena, message, field, [&](const Cursor& c) {
    const Bytes type = bytes_field(arena, c.bytes(), 2);
    const Bytes tensor = bytes_field(arena, type, 1);
    const Bytes shape = bytes_field(arena, tensor, 2);
    const auto dimensions = repeated(arena, shape, 1, [&](const Cursor& dim) {
      return Dimension{integer_field(arena, dim.bytes(), 1, -1), text_field(arena, dim.bytes(), 2)};
    });
    return ValueInfo{text_field(arena, c.bytes(), 1), type.empty() || tensor.data() != nullptr,
                     shape.data() != nullptr, integer_field(arena, tensor, 1), dimensions};
  });
}

inline Graph read_graph(Arena& arena, Bytes message) {
  Vector<Initializer> initializers(arena);
  for (Cursor c(arena, message); c.next();) {
    if (c.field() != 5 && c.field() != 15) continue;
    const bool is_sparse = c.field() == 15;
    const Bytes values = is_sparse ? bytes_field(arena, c.bytes(), 1) : c.bytes();
    initializers.push_back({text_field(arena, values, 8), c.bytes(), is_sparse});
  }
  return {read_nodes(arena, message, 1), initializers, read_value_infos(arena, message, 11),
          read_value_infos(arena, message, 12), message};
}

inline Graph& graph_of(Arena& arena, Attribute& attribute) {
  if (!attribute.graph)
    attribute.graph = arena.make(read_graph(arena, bytes_field(arena, attribute.message, 6)));
  return *attribute.graph;
}

/// What the file says of a value, which is often stale.
inline const ValueInfo* declaration_of(Arena& arena, const Graph& graph, std::string_view name) {
  for (const Span<ValueInfo> list : {graph.outputs, read_value_infos(arena, graph.message, 13)}) {
    for (const ValueInfo& info : list) {
      if (info.name == name && info.element_type != 0) return &info;
    }
  }
  return nullptr;
}

inline Span<Opset> read_opsets(Arena& arena, Bytes message, int field) {
  return repeated(arena, message, field, [&](const Cursor& c) {
    return Opset{plain_domain(text_field(arena, c.bytes(), 1)), integer_field(arena, c.bytes(), 2)};
  });
}

inline Span<Entry> read_entries(Arena& arena, Bytes message, int field) {
  return repeated(arena, message, field, [&](const Cursor& c) {
    return Entry{text_field(arena, c.bytes(), 1), text_field(arena, c.bytes(), 2)};
  });
}

inline Function read_function(Arena& arena, Bytes message) {
  const auto parameters = [&](int field) {
    return repeated(arena, message, field, [](const Cursor& c) {
      ValueInfo info;
      info.name = c.text();
      return info;
    });
  };
  return {text_field(arena, message, 1),
          plain_domain(text_field(arena, message, 10)),
          text_field(arena, message, 13),
          read_opsets(arena, message, 9),
          read_attributes(arena, message, 11),
          {read_nodes(arena, message, 7), {}, parameters(4), parameters(5), {}}};
}

inline Model read_model(Arena& arena, Bytes message) {
  const Bytes graph = bytes_field(arena, message, 7);
  if (!graph.data())
    arena.fail({ErrorCode::MalformedFile, "the file is no ONNX model: it has no graph"});
  return {read_graph(arena, graph), read_opsets(arena, message, 8),
          repeated(arena, message, 25,
                   [&](const Cursor& c) { return read_function(arena, c.bytes()); }),
          read_entries(arena, message, 14)};
}

}  // namespace onnx
ONNX2LITE_DETAIL_END

// ---- onnx2lite/import/tensors.hpp
// From ONNX's TensorProto to a constant. Raw and external data stay where they are.

ONNX2LITE_DETAIL_BEGIN

/// ONNX's integer types of less than a byte are unpacked to int8 or uint8.
struct StoredType {
  Type type;
  int bits;
};

inline StoredType stored_type(Graph& graph, int64_t code) {
  if (code == 21 || code == 22) return {code == 21 ? Type::Uint8 : Type::Int8, 4};
  if (code == 25 || code == 26) return {code == 25 ? Type::Uint8 : Type::Int8, 2};
  require(graph, code > 0, {"a tensor has no element type"});
  const auto type = static_cast<Type>(std::min<int64_t>(code, 17));
  if (code > 16) unsupported(graph, {"TFLite has nothing like ONNX's element type ", code});
  if (type == Type::String || type == Type::Complex64 || type == Type::Complex128) {
    unsupported(graph, {"tensors of type ", type, " are not supported"});
  }
  return {type, size_of(type) * 8};
}

inline Type element_type(Graph& graph, int64_t code) {
  const StoredType stored = stored_type(graph, code);
  if (stored.bits < 8)
    unsupported(graph, {"integers of ", stored.bits, " bits are supported as weights only"});
  return stored.type;
}

namespace loading {

inline uint64_t decimal(Graph& graph, std::string_view digits) {
  int64_t number = 0;
  for (const char digit : digits) {
    require(graph, digit >= '0' && digit <= '9', {Quoted{digits}, " is no offset or length"});
    number = saturating_add(saturating_multiply(number, 10), digit - '0');
  }
  return static_cast<uint64_t>(number);
}

inline Bytes external_bytes(Graph& graph, Bytes message, uint64_t size) {
  std::string_view location;
  uint64_t offset = 0;
  uint64_t length = size;
  for (const onnx::Entry& entry : onnx::read_entries(graph.arena, message, 13)) {
    if (entry.key == "location") location = entry.value;
    if (entry.key == "offset") offset = decimal(graph, entry.value);
    if (entry.key == "length") length = decimal(graph, entry.value);
  }
  if (length != size) {
    refuse(graph.arena, ErrorCode::ExternalData,
           {"the tensor ", Quoted{onnx::text_field(graph.arena, message, 8)}, " has a length of ",
            length, " bytes in ", Quoted{location}, ", but its type and shape take ", size});
  }
  const auto& load = graph.options.external_data;
  const std::optional<Bytes> file = load ? load(location) : std::nullopt;
  if (!file)
    refuse(graph.arena, ErrorCode::ExternalData,
           {"the weights in ", Quoted{location},
            " are missing; that file belongs in the model's folder"});
  if (offset > file->size() || size > file->size() - offset) {
    refuse(graph.arena, ErrorCode::ExternalData,
           {"the weights in ", Quoted{location}, " are cut off: ", file->size(), " bytes, where ",
            offset + size, " are needed"});
  }
  graph.model_bytes += size;
  graph.arena.element_budget += 4 * size;
  return {file->data() + offset, static_cast<std::size_t>(size)};
}

/// The data of the typed fields, laid out as raw_data would be.
inline Bytes typed_bytes(Arena& arena, Bytes message, Type type) {
  const bool is_fixed = type == Type::Float32 || type == Type::Float64;
  const auto width = static_cast<std::size_t>(size_of(type));
  const auto for_each_piece = [&](FunctionRef<void(Bytes)> visit) {
    for (onnx::Cursor c(arena, message); c.next();) {
      if (is_fixed && (c.field() == 4 || c.field() == 10)) visit(c.fixed_width(width));
      if (!is_fixed && (c.field() == 5 || c.field() == 7 || c.field() == 11)) {
        c.for_each_integer([&](int64_t number) { visit({&number, width}); });
      }
    }
  };
  std::size_t size = 0;
  Bytes last;
  for_each_piece([&](Bytes piece) {
    size += piece.size();
    last = piece;
  });
  if (is_fixed && last.size() == size) return last;
  auto* const bytes = static_cast<uint8_t*>(arena.allocate(size));
  uint8_t* next = bytes;
  for_each_piece([&](Bytes piece) { next = std::copy(piece.begin(), piece.end(), next); });
  return {bytes, size};
}

inline Array unpacked(Arena& arena, Bytes packed, StoredType stored, int64_t count) {
  const Array array(stored.type, count,
                    static_cast<uint8_t*>(arena.allocate(static_cast<uint64_t>(count))));
  const int range = 1 << stored.bits;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t bit = i * stored.bits;
    const int number = packed[static_cast<std::size_t>(bit / 8)] >> (bit % 8) & (range - 1);
    array.set_integer(i, is_signed(stored.type) && number >= range / 2 ? number - range : number);
  }
  return array;
}

inline Shape shape_field(Graph& graph, Bytes message, int field) {
  Shape shape;
  for (const int64_t size : onnx::repeated_integers(graph.arena, message, field))
    shape.push_back(size);
  return shape;
}

}  // namespace loading

inline Value load_tensor(Graph& graph, Bytes message) {
  Arena& arena = graph.arena;
  const StoredType stored = stored_type(graph, onnx::integer_field(arena, message, 2));
  const Shape shape = loading::shape_field(graph, message, 1);
  const int64_t count = new_tensor(graph, {stored.type, shape}).size().number();
  const auto size = static_cast<uint64_t>((count * stored.bits + 7) / 8);
  Bytes bytes = onnx::integer_field(arena, message, 14) == 1
                    ? loading::external_bytes(graph, message, size)
                    : onnx::bytes_field(arena, message, 9);
  if (bytes.empty()) bytes = loading::typed_bytes(arena, message, stored.type);
  require(graph, bytes.size() == size,
          {"the tensor ", Quoted{onnx::text_field(arena, message, 8)}, " has ", bytes.size(),
           " bytes, but ", stored.type, shape, " takes ", size});
  const Array array = stored.bits < 8 ? loading::unpacked(arena, bytes, stored, count)
                                      : Array(stored.type, count, bytes.data());
  return constant(graph, {stored.type, shape}, *constant_of(arena, array, stored.bits));
}

/// The bits that each element of a TensorProto takes.
inline int stored_bits(Graph& graph, Bytes message) {
  return stored_type(graph, onnx::integer_field(graph.arena, message, 2)).bits;
}

inline Value load_sparse_tensor(Graph& graph, Bytes message) {
  const Array values = elements(load_tensor(graph, onnx::bytes_field(graph.arena, message, 1)));
  const Array indices = elements(load_tensor(graph, onnx::bytes_field(graph.arena, message, 2)));
  const Shape shape = loading::shape_field(graph, message, 3);
  const Array array = Array::allocate(graph.arena, values.type(),
                                      new_tensor(graph, {values.type(), shape}).size().number());
  std::fill(array.at(0), array.at(array.size()), uint8_t{0});
  const bool is_flat = indices.size() == values.size();
  require(graph, is_flat || indices.size() == values.size() * shape.size(),
          {"a sparse tensor's indices do not fit its values"});
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = is_flat ? indices.integer(i) : 0;
    for (int axis = 0; !is_flat && axis < shape.size(); ++axis) {
      position = saturating_add(saturating_multiply(position, shape[axis].number()),
                                indices.integer(i * shape.size() + axis));
    }
    require(graph, position >= 0 && position < array.size(),
            {"a sparse tensor has an index outside its shape"});
    array.copy_from(position, values, i, 1);
  }
  return constant(graph, {values.type(), shape}, *constant_of(graph.arena, array));
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/dim_bounds.hpp
// Bounds of a formula under assumptions about its leaves, which decide where it needs a guard.

ONNX2LITE_DETAIL_BEGIN

/// Interval arithmetic on formulas, with tighter bounds than they hold themselves.
class AssumedBounds {
 public:
  /// `tighten` is given a formula and its bounds so far.
  AssumedBounds(Arena& arena, FunctionRef<Bounds(Dim, Bounds)> tighten)
      : tighten_(tighten), known_(arena) {}

  Bounds of(Dim dim) {
    if (dim.is_known()) return bounds_of(dim);
    const Formula& formula = dim.formula();
    const uint32_t hash = Hasher().add_signed(formula.id).finish();
    const auto is_its = [&](const Entry& entry) { return entry.dim == dim; };
    if (const Entry* entry = known_.find(hash, is_its)) return entry->bounds;
    const Bounds sum = of_terms(formula);
    const Bounds both{std::max(sum.low, formula.bounds.low),
                      std::min(sum.high, formula.bounds.high)};
    return known_.insert(hash, known_.arena().make(Entry{dim, tighten_(dim, both)}))->bounds;
  }

 private:
  struct Entry {
    Dim dim;
    Bounds bounds;
  };

  Bounds of_terms(const Formula& formula) {
    if (const Atom* atom = as_atom(Dim::of(formula))) return of_atom(*atom);
    Bounds sum;
    for (const Term& term : formula.terms) {
      Bounds part{term.coefficient, term.coefficient};
      for (Atom* atom : term.atoms)
        part = algebra::bounds_of_product(part, of(algebra::dim_of(*formula.symbols, atom)));
      sum = {saturating_add(sum.low, part.low), saturating_add(sum.high, part.high)};
    }
    return sum;
  }

  Bounds of_atom(const Atom& atom) {
    if (atom.is_leaf()) return atom.bounds;
    const Bounds a = of(atom.a);
    const Bounds b = of(atom.b);
    if (atom.kind == Atom::Kind::Minimum) return {std::min(a.low, b.low), std::min(a.high, b.high)};
    if (atom.kind == Atom::Kind::Maximum) return {std::max(a.low, b.low), std::max(a.high, b.high)};
    if (atom.b.is_known()) return {floor_quotient(a.low, b.low), floor_quotient(a.high, b.low)};
    const int64_t most = std::max(a.high, -a.low);
    return {-most, most};
  }

  FunctionRef<Bounds(Dim, Bounds)> tighten_;
  HashSet<Entry> known_;
};

/// Whether `size` is positive whenever `other` is.
inline bool is_positive_with(Arena& arena, Dim size, Dim other) {
  const auto with_other = [&](Dim dim, Bounds bounds) {
    return Bounds{dim == other ? std::max<int64_t>(bounds.low, 1) : bounds.low, bounds.high};
  };
  return AssumedBounds(arena, with_other).of(size).low > 0;
}

/// Notes that a size passes through a layer with weights. The inputs' sizes that it comes from are
/// then the amount of work that the caller asks for, a batch or a length, and not a cache.
inline void mark_as_workload(Dim size) {
  if (size.is_known()) return;
  for (const Term& term : size.formula().terms) {
    for (Atom* atom : term.atoms) {
      const bool comes_from_data = atom->is_leaf() && atom->flag.empty();
      if (comes_from_data || std::exchange(atom->is_workload, true)) continue;
      mark_as_workload(atom->a);
      mark_as_workload(atom->b);
    }
  }
}

inline void mark_as_workload(Value x) {
  for (const Dim size : x.shape()) mark_as_workload(size);
}

/// Whether a size needs a guard for being 0. A call without work needs one only if the options say
/// so: it would cost every layer of every network with an open batch a few operators.
inline bool may_be_empty(Graph& graph, Dim size) {
  if (bounds_of(size).low > 0) return false;
  if (size.is_known() || graph.options.allow_empty_batch) return true;
  const auto with_work = [](Dim dim, Bounds bounds) {
    const Atom* atom = as_atom(dim);
    const bool is_positive = atom && atom->is_leaf() && atom->is_workload;
    return Bounds{is_positive ? std::max<int64_t>(bounds.low, 1) : bounds.low, bounds.high};
  };
  return AssumedBounds(graph.arena, with_work).of(size).low <= 0;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/roles.hpp
// What each operand of a node is for.

#include <optional>

ONNX2LITE_DETAIL_BEGIN

inline Role role_of(const Node& node, int operand) {
  return node.primitive->roles[std::min(operand, Primitive::kRoleCount - 1)];
}

/// Whether an operand has the node's element type, rather than being a condition, size or position.
inline bool carries_data(const Node& node, int operand) {
  const Role role = role_of(node, operand);
  return node.inputs[operand] &&
         (role == Role::Data || role == Role::Weights || role == Role::Bias);
}

/// The first operand that carries data.
inline Value data_of(const Node& node) {
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (carries_data(node, i)) return node.inputs[i];
  }
  return node.output();
}

/// Where a node with weights has its operands, and the weights their output channels.
struct Weighted {
  int data;
  int weights;
  int bias;
  int channel_axis;
};

inline std::optional<Weighted> weighted(const Node& node) {
  const Span<const Role> roles(node.primitive->roles, Primitive::kRoleCount);
  const int weights = index_of(roles, Role::Weights);
  if (weights < 0) return {};
  return Weighted{index_of(roles, Role::Data), weights, index_of(roles, Role::Bias),
                  node.primitive->channel_axis};
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/match.hpp
// Questions that patterns ask of tensors and nodes.

ONNX2LITE_DETAIL_BEGIN

inline bool is_quantized(Value x) { return x && x->quantization; }

inline bool is_any_of(const Node& node, Span<const Builtin> kinds) {
  return contains(kinds, node.builtin());
}

/// The node that makes `x`, if it is of that kind and nothing else reads `x`.
inline Node* only_from(Value x, Builtin builtin) {
  return x && x->uses == 1 ? x.made_by(builtin) : nullptr;
}

/// Whether it is a reshape or a transpose, which keep every element once.
inline bool is_rearrangement(const Node& node) {
  return node.primitive->axes == AxisRule::Reshape || node.primitive->axes == AxisRule::Transpose;
}

/// What `x` is a reshape or transpose of, however many there are.
inline Value before_rearrangements(Value x) {
  while (x->producer && is_rearrangement(*x->producer)) x = x->producer->inputs[0];
  return x;
}

/// Whether it is one of + - * /.
inline bool is_arithmetic(const Node& node) {
  return node.has(Trait::kAdds) || node.has(Trait::kScales);
}

/// Whether each element of the result is one of the operands' elements, or a zero.
inline bool only_selects(const Node& node) {
  return node.activation() == Activation::None &&
         (node.has(Trait::kMovesData) || node.has(Trait::kSelects));
}

/// Whether it is an activation that other nodes can take in.
inline bool is_activation(const Node& node) {
  return node.primitive->as_activation != Activation::None;
}

/// Whether rounding before the node gives the same as rounding behind it.
inline bool commutes_with_rounding(const Node& node) {
  return only_selects(node) || is_activation(node);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/emit.hpp
// Adds a node to the graph, unless its result is known or already there.

ONNX2LITE_DETAIL_BEGIN

/// What an evaluator is given. All shapes are static.
struct Evaluation {
  Arena& arena;
  const Node& node;
  Span<const Constant* const> operands;
  int output = 0;

  const Shape& shape(int operand) const { return node.inputs[operand].shape(); }
  const TensorInfo& result() const { return *node.outputs[output]; }

  bool has_symbols() const {
    return any_of(operands, [](const Constant* c) { return c && c->stored == kSymbols; });
  }
  /// The type in which to copy data: the result's, unless there are symbols among it.
  Type data_type() const { return has_symbols() ? kSymbols : result().type; }

  Array input(int operand, Type type) const { return dense(arena, *operands[operand], type); }
  Array input(int operand) const { return input(operand, node.inputs[operand].type()); }
  Array allocate(Type type) const {
    return Array::allocate(arena, type, product(result().shape).number());
  }
  Array allocate() const { return allocate(result().type); }
  const Constant* finish(const Array& array) const { return constant_of(arena, array); }

  void require_position(int64_t position, int64_t length) const {
    if (position >= 0 && position < length) return;
    refuse(arena, ErrorCode::InvalidModel,
           {"the index ", position, " is outside an axis of ", length});
  }
};

namespace folding {

/// Work on at most this many elements is folded even if they come from a few bytes.
inline constexpr int64_t kFreeElements = int64_t{1} << 20;
/// About what one more operator and its tensors add to a file.
inline constexpr int64_t kOperatorBytes = 256;

inline bool holds_whole_numbers(Value x) {
  if (x.is_symbolic() || !is_float(x.type())) return true;
  const Array array = elements(x);
  for (int64_t i = 0; i < array.size(); ++i) {
    if (array.real(i) != static_cast<double>(saturate(array.integer(i)))) return false;
  }
  return true;
}

/// Symbols fold in small tensors, as data but not as positions, and beside whole numbers only.
inline bool can_fold_symbols(const Node& node) {
  const AxisRule rule = node.primitive->axes;
  if (rule != AxisRule::Elementwise && !node.has(Trait::kMovesData)) return false;
  if (node.output().size().number() > kSmallConstant) return false;
  for (int i = 0; i < node.inputs.size(); ++i) {
    const Value x = node.inputs[i];
    const bool is_data = i == 0 || rule == AxisRule::Elementwise || rule == AxisRule::Join;
    if (!is_data && x.is_symbolic()) return false;
    if (is_data && (x.size().number() > kSmallConstant || !holds_whole_numbers(x))) return false;
  }
  return true;
}

inline bool can_fold(const Node& node, int64_t source_bytes) {
  if (!node.primitive->evaluate) return false;
  const bool is_view = node.has(Trait::kView);
  const auto is_affordable = [&](Value x) {
    return !x || (all_known(x.shape()) &&
                  (is_view || x.size().number() <= std::max(kFreeElements, source_bytes)));
  };
  if (!all_of(node.inputs, is_affordable) || !all_of(node.outputs, is_affordable)) return false;
  // Evaluators compute with plain numbers.
  const bool is_quantized = any_of(node.inputs, [](Value x) { return x && x->quantization; });
  if (is_quantized && !is_view && !node.has(Trait::kMovesData)) return false;
  return !any_of(node.inputs, [](Value x) { return x && x.is_symbolic(); }) ||
         can_fold_symbols(node);
}

/// The node's results as constants, or nothing.
inline Span<Value> fold(Graph& graph, Node& node) {
  Arena& arena = graph.arena;
  const Value first = node.output();
  if (node.outputs.size() == 1 && all_known(first.shape()) && first.size() == 0) {
    return arena.array(1, constant(graph, *first, *constant_of(arena, {first.type(), 0, nullptr})));
  }
  int64_t source_bytes = 0;
  for (const Value x : node.inputs) {
    if (x && !x->constant) return {};
    if (x) source_bytes = saturating_add(source_bytes, x->least_bytes);
  }
  if (!can_fold(node, source_bytes)) return {};

  const auto operands = arena.array<const Constant*>(node.inputs.size());
  for (int i = 0; i < operands.size(); ++i) {
    if (node.inputs[i]) operands[i] = node.inputs[i]->constant;
  }
  const Span<Value> results = arena.array<Value>(node.outputs.size());
  for (int i = 0; i < results.size(); ++i) {
    const Constant* elements = node.primitive->evaluate({arena, node, operands, i});
    if (!elements) return {};
    results[i] = constant(graph, *node.outputs[i], *elements);
  }
  if (results.size() == 1 && results[0]->least_bytes > source_bytes + kOperatorBytes) {
    results[0]->recipe = &node;
    results[0]->least_bytes = source_bytes + kOperatorBytes;
  }
  return results;
}

}  // namespace folding

namespace twins {

inline uint32_t hash_of(const Node& node) {
  Hasher hasher;
  hasher.add(static_cast<uint64_t>(node.builtin()));
  for (const Value x : node.inputs) hasher.add_signed(x ? x->id : -1);
  return hasher.finish();
}

inline bool is_shareable(const Node& node) {
  return !node.is_kept && node.bodies.empty() && !node.has(Trait::kImpure);
}

inline bool are_twins(const Node& a, const Node& b) {
  return a.primitive == b.primitive && same_elements(a.inputs, b.inputs) &&
         same_elements(a.options, b.options) &&
         std::equal(a.outputs.begin(), a.outputs.end(), b.outputs.begin(), b.outputs.end(),
                    [](Value x, Value y) {
                      return x.type() == y.type() && x.shape() == y.shape() &&
                             same_quantization(x->quantization, y->quantization);
                    });
}

}  // namespace twins

/// Appends a node to the current block and returns its outputs. Returns constants instead if it
/// folds, or the outputs of a twin that is in reach.
inline Span<Value> place(Graph& graph, Node& node) {
  if (const Span<Value> folded = node.is_kept ? Span<Value>() : folding::fold(graph, node);
      !folded.empty())
    return folded;
  if (twins::is_shareable(node)) {
    const uint32_t hash = twins::hash_of(node);
    const Node* twin = graph.shared_nodes.find(hash, [&](const Node& other) {
      return other.block->is_open && twins::are_twins(node, other);
    });
    if (twin) return twin->outputs;
    graph.shared_nodes.insert(hash, &node);
  }
  node.block = graph.block;
  graph.block->nodes.push_back(&node);
  return node.outputs;
}

/// Only for a node that has not been placed. The option must exist.
inline void set_option(Node& node, const OptionKey& key, Option value) {
  node.find_option(key)->value = value;
}

/// A node with new output tensors, in no block yet. Adjust it, then pass it to emit().
inline Node& new_node(Graph& graph, const Primitive& primitive, Span<const Value> inputs,
                      Span<const TensorInfo> outputs, OptionList options = {}) {
  Node& node = *graph.arena.make(Node{});
  node.primitive = &primitive;
  node.origin = graph.origin;
  node.inputs = graph.arena.copy(inputs);
  node.outputs = graph.arena.array<Value>(outputs.size());
  for (int i = 0; i < outputs.size(); ++i) {
    node.outputs[i] = new_tensor(graph, outputs[i]);
    node.outputs[i]->producer = &node;
  }
  node.precision = graph.precision;
  node.options = graph.arena.array<OptionValue>(primitive.options ? primitive.options->size : 0);
  for (int slot = 0; slot < node.options.size(); ++slot)
    node.options[slot].key = primitive.options->keys[slot];
  for (const OptionValue& given : options) set_option(node, *given.key, given.value);
  return node;
}

inline Span<Value> emit(Node& node) {
  Graph& graph = node.graph();
  count_node(graph);
  const Span<Value> results = place(graph, node);
  if (node.block) {
    for (const Value x : node.inputs) {
      if (x) ++x->uses;
    }
  }
  return results;
}

/// Emits a node with one output. Options that are left out are 0.
inline Value emit(const Primitive& primitive, Span<const Value> inputs, const TensorInfo& output,
                  OptionList options = {}) {
  return emit(new_node(inputs[0].graph(), primitive, inputs, {&output, 1}, options))[0];
}

/// Emits a node that must run although it could be folded or shared.
inline Value emit_kept(Node& node) {
  node.is_kept = true;
  return emit(node)[0];
}

/// A node like `model` on other operands, in no block yet.
inline Node& copy_of(const Node& model, Span<const Value> inputs, const TensorInfo& output) {
  Node& node = new_node(model.graph(), *model.primitive, inputs, {&output, 1}, model.options);
  node.origin = model.origin;
  node.reason = model.reason;
  node.precision = model.precision;
  node.lacks_integer_form = model.lacks_integer_form;
  return node;
}

inline Value emit_like(const Node& model, Span<const Value> inputs, const TensorInfo& output) {
  return emit(copy_of(model, inputs, output))[0];
}

/// Makes `block` the one that new nodes go to while `fill` runs.
inline void emit_into(Graph& graph, Block& block, FunctionRef<void()> fill) {
  Block* const outer = std::exchange(graph.block, &block);
  const bool was_open = std::exchange(block.is_open, true);
  fill();
  block.is_open = was_open;
  graph.block = outer;
}

/// The type and quantization of `x` with another shape.
inline TensorInfo shaped_like(Value x, const Shape& shape) {
  return {x.type(), shape, x->quantization};
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/rewrite.hpp
// The one way in which passes change a graph: a sweep in running order that keeps or replaces each
// node. A sweep takes linear time, and merges twins and folds constants on its way.

ONNX2LITE_DETAIL_BEGIN

namespace pruning {

class Pruner {
 public:
  explicit Pruner(Graph& graph) : graph_(graph), walk_(graph.symbols) {}

  void run() {
    graph_.node_count = 0;
    forget_uses(graph_.main);
    prune(graph_.main);
  }

 private:
  static void forget(Span<Value> values) {
    for (Value& x : values) {
      x = x.current();
      if (!x) continue;
      x->uses = 0;
      x->reader = nullptr;
    }
  }

  static void forget_uses(Block& block) {
    forget(block.inputs);
    forget(block.outputs);
    for (Node* node : block.nodes) {
      forget(node->inputs);
      forget(node->outputs);
      for (Block* body : node->bodies) forget_uses(*body);
    }
  }

  void use(Value x, Node* reader) {
    if (!x) return;
    x->reader = reader;
    if (++x->uses > 1 || !x.is_symbolic()) return;
    // The runtime will compute these symbols from the tensors that define them.
    const Array dims = dense(graph_.arena, *x->constant, kSymbols);
    for (int64_t i = 0; i < dims.size(); ++i) keep_sources(dims.dim(i));
  }

  void keep_sources(Dim dim) {
    walk_.for_each_leaf(dim, [](Atom& leaf) { ++Value(leaf.source).current()->uses; });
  }

  void prune(Block& block) {
    for (const Value x : block.outputs) use(x, nullptr);
    int first_kept = block.nodes.size();
    for (int i = block.nodes.size(); i-- > 0;) {
      Node* node = block.nodes[i];
      if (all_of(node->outputs, [](Value x) { return x->uses == 0; })) continue;
      for (Block* body : node->bodies) prune(*body);
      for (const Value x : node->inputs) use(x, node);
      // A reshape can state a size that its operands leave open, and a later pass may need it.
      if (node->primitive->axes == AxisRule::Reshape) {
        for (const Dim dim : node->output().shape()) keep_sources(dim);
      }
      block.nodes[--first_kept] = node;
    }
    const int count = block.nodes.size() - first_kept;
    for (int i = 0; i < count; ++i) block.nodes[i] = block.nodes[first_kept + i];
    block.nodes.resize(count);
    graph_.node_count += count;
  }

  Graph& graph_;
  LeafWalk walk_;
};

}  // namespace pruning

/// Drops the nodes that no output needs, and counts the uses of each tensor.
inline void prune(Graph& graph) {
  pruning::Pruner(graph).run();
  graph.tensors_when_pruned = graph.tensor_count;
}

/// Every change that a pass makes brings a new tensor or goes through redirect().
inline void prune_if_changed(Graph& graph) {
  if (graph.tensors_when_pruned != graph.tensor_count) prune(graph);
}

/// Makes every later reader of `old` read `fresh`, which has the same shape and elements.
inline void redirect(Value old, Value fresh) {
  fresh = fresh.current();
  if (old == fresh) return;
  old->replacement = &*fresh;
  old.graph().tensors_when_pruned = -1;
  fresh->uses += old->uses;
  fresh->defines_symbols |= old->defines_symbols;
  if (!fresh->label && fresh->producer) fresh->label = old->label;
  if (!fresh->reader) fresh->reader = old->reader;
}

/// Takes out the node that a sweep is visiting. `results` must not depend on its outputs.
inline void replace(Node& node, Span<const Value> results) {
  if (same_elements(node.outputs, results)) return;
  node.is_replaced = true;
  for (int i = 0; i < results.size(); ++i) redirect(node.outputs[i], results[i]);
  for (const Value x : node.inputs) {
    if (x) --x->uses;
  }
}

inline void replace(Node& node, Value result) { replace(node, Span<const Value>(&result, 1)); }

/// Sweeps one block. Its bodies are swept before the node that has them.
inline void rewrite(Graph& graph, Block& block, FunctionRef<void(Node&)> visit) {
  const Vector<Node*> nodes = std::exchange(block.nodes, Vector<Node*>(graph.arena));
  block.nodes.reserve(nodes.size());
  emit_into(graph, block, [&] {
    for (Node* node : nodes) {
      for (Value& x : node->inputs) x = x.current();
      for (Block* body : node->bodies) rewrite(graph, *body, visit);
      graph.work_for(*node);
      visit(*node);
      if (!node->is_replaced) replace(*node, place(graph, *node));
    }
  });
  for (Value& x : block.outputs) x = x.current();
  graph.work_for_no_node();
}

/// Calls `visit` on every node, with its operands up to date. To change the node, `visit` emits
/// others and calls replace(), or sets its operands. What it emits is not visited.
inline void rewrite(Graph& graph, FunctionRef<void(Node&)> visit) {
  prune_if_changed(graph);
  graph.shared_nodes.clear();
  rewrite(graph, graph.main, visit);
  prune_if_changed(graph);
}

/// Puts `substitute(x)`, which may emit nodes, for every operand and every output of a block.
inline void substitute_operands(Graph& graph, FunctionRef<Value(Value)> substitute) {
  const auto finish_block = [&](Block& block) {
    emit_into(graph, block, [&] {
      for (Value& x : block.outputs) x = substitute(x);
    });
  };
  prune_if_changed(graph);
  graph.shared_nodes.clear();
  rewrite(graph, graph.main, [&](Node& node) {
    for (Block* body : node.bodies) finish_block(*body);
    for (Value& x : node.inputs) x = substitute(x);
  });
  finish_block(graph.main);
  prune(graph);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/constant_view.hpp
// Rearranges a constant by changing its walk, axis by axis.

ONNX2LITE_DETAIL_BEGIN

/// A constant whose walk has been cut at the axes of a static shape.
class ConstantView {
 public:
  /// Copies the elements if a loop of the walk straddles two axes, or if one of `plain_axes` takes
  /// more than one loop.
  ConstantView(Arena& arena, const Constant& constant, const Shape& shape,
               const Axes& plain_axes = {})
      : arena_(&arena), constant_(constant) {
    if (cut(shape) && all_of(plain_axes, [&](int axis) { return axes_[axis].size() <= 1; })) return;
    if (scales_vary()) {
      constant_ = *constant_of(arena, dense(arena, constant, Type::Float32));
    } else {
      const Constant* copy = constant_of(arena, dense(arena, constant.raw(), constant.stored));
      constant_.bytes = copy->bytes;
      constant_.walk = copy->walk;
    }
    cut(shape);
  }

  /// The loops of one axis, outermost first; none for a length of 1.
  Span<const Stride> loops(int axis) const { return axes_[axis]; }

  void transpose(const Axes& permutation) { axes_ = pick(axes_, permutation); }

  /// Keeps `count` elements of a plain axis, every `step`th from `first` on.
  void slice(int axis, int64_t first, int64_t count, int64_t step) {
    if (axes_[axis].empty()) return;
    const Stride loop = axes_[axis][0];
    constant_.bytes = Array(constant_.stored, 0, constant_.bytes).at(first * loop.step);
    if (constant_.scales) constant_.scales += first * loop.scale_step;
    if (constant_.zero_points) constant_.zero_points += first * loop.scale_step;
    if (count == 1) step = 1;
    axes_[axis] = arena_->array(1, Stride{count, loop.step * step, loop.scale_step * step});
  }

  /// Goes over an axis `times` times.
  void repeat(int axis, int64_t times) {
    const Span<Stride> loops = arena_->array(axes_[axis].size() + 1, Stride{times, 0, 0});
    std::copy(axes_[axis].begin(), axes_[axis].end(), loops.begin() + 1);
    axes_[axis] = loops;
  }

  /// Sets the scales and zero points: `steps` says how far each axis moves through them.
  void decode(const float* scales, const int32_t* zero_points, Span<const int64_t> steps) {
    constant_.scales = scales;
    constant_.zero_points = zero_points;
    for (int axis = 0; axis < axes_.size(); ++axis) {
      const Span<Stride> loops = arena_->copy(axes_[axis]);
      int64_t step = steps[axis];
      for (int i = loops.size(); i-- > 0; step *= loops[i].length) loops[i].scale_step = step;
      axes_[axis] = loops;
    }
  }

  /// Whether scales and zero points stay the same along every axis but this one, or all for -1.
  bool scales_only_along(int axis) const {
    for (int other = 0; other < axes_.size(); ++other) {
      if (other != axis && any_of(axes_[other], has_scale_step)) return false;
    }
    return true;
  }

  /// The scale at one position of an axis and at the start of all others; 1 if there is none.
  float scale_at(int axis, int64_t position) const {
    return constant_.scales ? constant_.scales[scale_index(axis, position)] : 1;
  }
  int32_t zero_point_at(int axis, int64_t position) const {
    return constant_.zero_points ? constant_.zero_points[scale_index(axis, position)] : 0;
  }

  const Constant* finish() const {
    Vector<Stride> walk(*arena_);
    for (const Span<const Stride> loops : axes_) walk.append(loops);
    Constant result = constant_;
    result.walk = shortened(*arena_, walk);
    return arena_->make(result);
  }

 private:
  static bool has_scale_step(const Stride& loop) { return loop.scale_step != 0; }

  bool scales_vary() const { return constant_.scales && any_of(constant_.walk, has_scale_step); }

  int64_t scale_index(int axis, int64_t position) const {
    const Span<const Stride> loops = axes_[axis];
    int64_t index = 0;
    for (int i = loops.size(); i-- > 0; position /= loops[i].length) {
      index += position % loops[i].length * loops[i].scale_step;
    }
    return index;
  }

  bool cut(const Shape& shape) {
    axes_ = {};
    const Span<Stride> loops = arena_->array<Stride>(constant_.walk.size() + shape.size());
    int count = 0;
    int next = 0;
    Stride rest;
    for (const Dim dim : shape) {
      const int first = count;
      for (int64_t wanted = dim.number(); wanted > 1;) {
        if (rest.length == 1) rest = constant_.walk[next++];
        const int64_t taken = std::min(wanted, rest.length);
        if (taken == 0 || wanted % taken != 0 || rest.length % taken != 0) return false;
        rest.length /= taken;
        wanted /= taken;
        loops[count++] = {taken, rest.step * rest.length, rest.scale_step * rest.length};
      }
      axes_.push_back(loops.first(count).from(first));
    }
    return true;
  }

  Arena* arena_;
  Constant constant_;
  PerAxis<Span<const Stride>> axes_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/rules.hpp
// A rule is a rewrite that a graph can do without. It has a name, by which Options::debugging
// switches it off, and holds for all inputs or checks the condition under which it does.

ONNX2LITE_DETAIL_BEGIN

/// For the command, which refuses a misspelt one. A test holds this list against the source.
inline constexpr std::string_view kRuleNames =
    "affine_as_depthwise affine_into_consumer affine_into_producer broadcast_by_product "
    "carry_labels deal_by_transpose depth_to_space dynamic_product fold_across_rounding "
    "fuse_activation gate_of_mish gather_runs integer_kernel integer_spelling join_with_zeros "
    "l2_norm merge_factors merge_pads merge_slices merge_views mirror_by_slices postpone_broadcast "
    "product_with_itself rectifier same_padding search_layouts shorten_conversions slice_of_join "
    "spelt_activation zeros_for_max_pool";

struct Rule {
  const char* name;
  /// Gives what is to take the node's place, or null. For several results it calls replace()
  /// itself.
  Value (*apply)(Node&);
};

/// Counts a pattern for the report of the pass that is running.
inline void count_pattern(Graph& graph, bool is_rewritten = true) {
  if (graph.passes.empty()) return;
  ++graph.passes.back().matched;
  graph.passes.back().rewritten += is_rewritten ? 1 : 0;
}

inline bool may_apply(const Graph& graph, std::string_view rule) {
  const Debugging& debugging = graph.options.debugging;
  if (debugging.stop_after && graph.rewrite_count >= *debugging.stop_after) return false;
  return !any_of(debugging.disabled_rules, [&](const std::string& name) { return name == rule; });
}

inline void note_applied(Graph& graph, const char* rule) {
  if (++graph.rewrite_count != graph.options.debugging.stop_after) return;
  warn(graph, WarningCode::RewritesStopped,
       {"rewrite ", graph.rewrite_count, " is the last: ", rule});
}

/// For a rule that needs more than the node. Returns whether it replaced the node.
inline bool try_rule(Node& node, const char* name, FunctionRef<Value()> apply) {
  if (!may_apply(node.graph(), name)) return false;
  if (const Value result = apply()) replace(node, result);
  if (node.is_replaced) note_applied(node.graph(), name);
  return node.is_replaced;
}

inline bool try_rule(Node& node, const Rule& rule) {
  return try_rule(node, rule.name, [&] { return rule.apply(node); });
}

/// Tries `rules` on each node until one replaces it.
inline void apply_rules(Graph& graph, Span<const Rule> rules) {
  rewrite(graph, [&](Node& node) {
    if (any_of(rules, [&](const Rule& rule) { return try_rule(node, rule); })) count_pattern(graph);
  });
}

/// The same for a replacement that the target needs, and that therefore cannot be switched off.
inline void apply_lowering(Graph& graph, Value (*lower)(Node&)) {
  rewrite(graph, [&](Node& node) {
    const Value result = lower(node);
    if (!result) return;
    replace(node, result);
    count_pattern(graph);
  });
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/reshape.hpp
// Views that keep every element once: reshapes and transposes.

ONNX2LITE_DETAIL_BEGIN

inline void require_axis(Value x, int axis) {
  require(x.graph(), axis >= 0 && axis < x.rank(),
          {"the shape ", x.shape(), " has no axis ", axis});
}

inline constexpr int kFreeView = Trait::kView | Trait::kMovesData;

inline const Constant* evaluate_reshape(const Evaluation& e) { return e.operands[0]; }

inline constexpr Primitive kReshape = describe(Builtin::Reshape)
                                          .with_axes(AxisRule::Reshape)
                                          .with_traits(kFreeView)
                                          .with_evaluator(evaluate_reshape);

/// RESHAPE works out one size by itself, which saves computing it in the graph.
inline Value reshape_operand(Graph& graph, Shape shape) {
  int open = 0;
  for (const Dim dim : shape) open += dim.is_known() ? 0 : 1;
  if (open == 1 && !contains(shape, Dim(0))) {
    for (Dim& dim : shape) dim = dim.is_known() ? dim : -1;
  }
  return dim_list(graph, shape);
}

inline Value reshape(Value x, const Shape& shape) {
  require(x.graph(), !surely_differ(x.size(), product(shape)),
          {"cannot reshape ", x.shape(), " to ", shape});
  if (x.shape() == shape) return x;
  if (const Node* inner = x.made_by(Builtin::Reshape)) x = inner->inputs[0].current();
  if (x.shape() == shape) return x;
  return emit(kReshape, {x, reshape_operand(x.graph(), shape)}, shaped_like(x, shape));
}

inline Value flatten(Value x) { return reshape(x, {x.size()}); }
inline Value unsqueeze(Value x, int axis) { return reshape(x, x.shape().inserted(axis, 1)); }
inline Value with_rank(Value x, int rank) { return reshape(x, padded_to(x.shape(), rank)); }

inline Value squeeze(Value x, const Axes& axes) {
  return reshape(x, pick(x.shape(), other_axes(axes, x.rank())));
}

/// A list laid along one axis of a tensor of the given rank, ready to broadcast.
inline Value along_axis(Value list, int axis, int rank) {
  return reshape(list, ones(rank).with(axis, list.size()));
}

inline const Constant* evaluate_transpose(const Evaluation& e) {
  ConstantView view(e.arena, *e.operands[0], e.shape(0));
  view.transpose(axes_in(e.node.inputs[1]));
  return view.finish();
}

inline constexpr Primitive kTranspose = describe(Builtin::Transpose)
                                            .with_axes(AxisRule::Transpose)
                                            .with_traits(kFreeView)
                                            .with_evaluator(evaluate_transpose);

/// Axis i of the result is axis permutation[i] of `x`.
inline Value transpose(Value x, const Axes& permutation) {
  require(x.graph(), is_permutation(permutation, x.rank()),
          {permutation, " is no permutation of the axes of ", x.shape()});
  if (const Node* inner = x.made_by(Builtin::Transpose)) {
    return transpose(inner->inputs[0].current(), pick(axes_in(inner->inputs[1]), permutation));
  }
  const Shape shape = pick(x.shape(), permutation);
  if (keeps_order(x.shape(), permutation)) return reshape(x, shape);
  return emit(kTranspose, {x, axis_list(x.graph(), permutation)}, shaped_like(x, shape));
}

inline Value move_axis(Value x, int from, int to) {
  return transpose(x, moving_axis(x.rank(), from, to));
}
inline Value channels_last(Value x) { return move_axis(x, 1, x.rank() - 1); }
inline Value channels_first(Value x) { return move_axis(x, x.rank() - 1, 1); }
inline Value transpose_matrices(Value x) { return move_axis(x, x.rank() - 1, x.rank() - 2); }

/// A rule for chains of views that a rewrite has brought together.
inline Value merge_views(Node& node) {
  const Value x = node.input(0);
  if (!x || node.is_kept || !x.made_by(node.builtin())) return {};
  if (node.is(Builtin::Reshape)) return reshape(x, node.output().shape());
  return node.is(Builtin::Transpose) ? transpose(x, axes_in(node.inputs[1])) : Value();
}

/// A transpose at its lowest rank.
struct Shuffle {
  Shape shape;  ///< Of the input.
  Axes permutation;
};

/// Drops the axes of length 1, and merges those that move together.
inline Shuffle simplest_shuffle(const Shape& shape, const Axes& permutation) {
  const Axes position = inverse(permutation);
  Shuffle result;
  Axes starts;
  int previous = -1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool follows = previous >= 0 && position[axis] > previous &&
                         product(pick(shape, permutation.range(previous + 1, position[axis]))) == 1;
    if (follows) {
      result.shape.back() = result.shape.back() * shape[axis];
    } else {
      result.shape.push_back(shape[axis]);
      starts.push_back(axis);
    }
    previous = position[axis];
  }
  for (const int axis : permutation) {
    if (contains(starts, axis)) result.permutation.push_back(index_of(starts, axis));
  }
  return result;
}

namespace option {
inline constexpr OptionKey kOutType{"out_type", OptionKey::kByte};
}  // namespace option

inline constexpr OptionsTable kShapeOptions = options_table(UnionTag{55}, option::kOutType);
inline constexpr Primitive kShape = describe(Builtin::Shape).with_options(kShapeOptions);

/// The shape as the runtime sees it. Builders use formulas instead, which ComputeSizes turns into
/// this.
inline Value runtime_shape(Value x) {
  return emit(kShape, {x}, {Type::Int32, {x.rank()}}, {{option::kOutType, kInt32InSchema}});
}

inline constexpr Rule kMergeViews{"merge_views", merge_views};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/elementwise.hpp
// Primitives that compute each element from those at the same position of their operands.

#include <cmath>

ONNX2LITE_DETAIL_BEGIN

inline Dim broadcast_dim(Graph& graph, Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_known()) return b;
  if (a.is_known()) return a;
  const Dim longer = maximum(a, b);
  const auto may_be_empty_alone = [&](Dim size) {
    return may_be_empty(graph, size) && !is_positive_with(graph.arena, size, longer);
  };
  if (!may_be_empty_alone(a) && !may_be_empty_alone(b)) return longer;
  return longer * minimum(minimum(a, b), 1);  // 0 wins over 1.
}

inline Shape broadcast_shape(Graph& graph, const Shape& a, const Shape& b) {
  const int rank = std::max(a.size(), b.size());
  Shape result = padded_to(a, rank);
  const Shape other = padded_to(b, rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Dim x = result[axis];
    const Dim y = other[axis];
    require(graph, !x.is_known() || !y.is_known() || x == y || x == 1 || y == 1,
            {"the shapes ", a, " and ", b, " do not broadcast"});
    result[axis] = broadcast_dim(graph, x, y);
  }
  return result;
}

/// The walk of a constant of shape `from`, with its axes of length 1 repeated to fill `to`.
inline const Constant* broadcast_walk(Arena& arena, const Constant& constant, const Shape& from,
                                      const Shape& to) {
  const Shape padded = padded_to(from, to.size());
  ConstantView view(arena, constant, padded);
  for (int axis = 0; axis < to.size(); ++axis) {
    if (padded[axis] != to[axis]) view.repeat(axis, to[axis].number());
  }
  return view.finish();
}

namespace pointwise {

using Integer = std::optional<int64_t>;
using Symbol = std::optional<Dim>;

/// An operand's elements at each position of the result; a single one is not repeated.
struct Operand {
  Operand(const Evaluation& e, int index) {
    const Constant& constant = *e.operands[index];
    const Type type = constant.stored == kSymbols ? kSymbols : e.node.inputs[index].type();
    step = constant.size() == 1 ? 0 : 1;
    array = dense(
        e.arena,
        step == 0 ? constant : *broadcast_walk(e.arena, constant, e.shape(index), e.result().shape),
        type);
  }

  Array array;
  int64_t step;
};

/// False if a number in a formula has saturated, as one from INT64_MAX does.
inline bool is_exact(Dim dim) {
  return dim.is_known() || all_of(dim.formula().terms, [](const Term& term) {
           return std::abs(term.coefficient) < kHuge / 2;
         });
}

inline const Constant* evaluate(const Evaluation& e) {
  const ElementRule& rule = *e.node.primitive->element;
  const Operand a(e, 0);
  const Operand b = e.operands.size() > 1 ? Operand(e, 1) : a;
  const Type type = e.node.inputs[0].type();
  const Array result = e.allocate(e.data_type());
  const double parameter = e.node.option(option::kAlpha).real();
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t j = i * a.step;
    const int64_t k = i * b.step;
    if (result.type() == kSymbols) {
      const bool is_fraction = is_float(type) && e.node.is(Builtin::Div);
      const auto of_symbols = is_fraction ? exact_quotient : rule.symbol;
      const Symbol dim = of_symbols ? of_symbols(a.array.dim(j), b.array.dim(k)) : Symbol();
      if (!dim || !is_exact(*dim)) return nullptr;
      result.set_dim(i, *dim);
    } else if (is_float(type) || !rule.integer) {
      result.set_real(
          i, rule.real(a.array.real(j), e.operands.size() > 1 ? b.array.real(k) : parameter));
    } else {
      const int64_t x = a.array.integer(j);
      const int64_t y = b.array.integer(k);
      const Integer number = rule.integer(x, y);
      if (!number || (type == Type::Uint64 && (x | y) < 0)) return nullptr;
      result.set_integer(i, *number);
    }
  }
  return e.finish(result);
}

constexpr Primitive primitive(Builtin builtin, const ElementRule& rule) {
  return describe(builtin)
      .with_axes(AxisRule::Elementwise)
      .with_traits(Trait::kBroadcasts)
      .with_evaluator(evaluate)
      .with(&Primitive::element, &rule);
}

constexpr Primitive monotone(Builtin builtin, const ElementRule& rule) {
  return primitive(builtin, rule).with_traits(Trait::kMonotone);
}

constexpr uint64_t bits(int64_t n) { return static_cast<uint64_t>(n); }
constexpr Integer wrapped(uint64_t n) { return static_cast<int64_t>(n); }
constexpr bool can_divide(int64_t a, int64_t b) { return b != 0 && (a != INT64_MIN || b != -1); }

inline void require_same_type(Value a, Value b) {
  require(a.graph(), a.type() == b.type(),
          {"the operands' types differ: ", a.type(), " and ", b.type()});
}

inline Value unary(const Primitive& primitive, Value x, OptionList options = {}) {
  return emit(primitive, {x}, {x.type(), x.shape()}, options);
}

/// The result has the operands' type unless `type` says otherwise.
inline Value binary(const Primitive& primitive, Value a, Value b, Type type = Type::Undefined) {
  require_same_type(a, b);
  return emit(primitive, {a, b},
              {type == Type::Undefined ? a.type() : type,
               broadcast_shape(a.graph(), a.shape(), b.shape())});
}

/// Whether `operand` is all `number` and does not widen `x`.
inline bool is_neutral(Value operand, double number, Value x) {
  return operand.type() == x.type() && is_all(operand, number) &&
         broadcast_shape(x.graph(), x.shape(), operand.shape()) == x.shape();
}

inline const Constant* evaluate_cast(const Evaluation& e) {
  const Constant* x = e.operands[0];
  const Type to = e.result().type;
  if (x->stored == kSymbols) {
    const Array dims = e.input(0, kSymbols);
    for (int64_t i = 0; i < dims.size(); ++i) {
      const Bounds range = bounds_of(dims.dim(i));
      const bool fits = is_float(to) || (is_signed(to) && size_of(to) >= 4) ||
                        (range.low >= 0 && range.high <= 1);
      if (!fits) return nullptr;
    }
    return x;
  }
  if (x->stored == Type::Float16 && !x->scales && (to == Type::Float16 || to == Type::Float32))
    return x;
  return e.finish(dense(e.arena, *e.finish(e.input(0)), to));
}

}  // namespace pointwise

inline constexpr Primitive kCast = describe(Builtin::Cast)
                                       .with_axes(AxisRule::Elementwise)
                                       .with_evaluator(pointwise::evaluate_cast);

inline const Constant* evaluate_bitcast(const Evaluation& e) {
  return e.finish({e.result().type, product(e.result().shape).number(), e.input(0).bytes()});
}

/// The same bytes as another type. A narrower one adds a last axis, and a wider one takes it away.
inline constexpr Primitive kBitcast = describe(Builtin::Bitcast).with_evaluator(evaluate_bitcast);

/// Whether `wide` holds every value of `narrow`.
constexpr bool holds(Type wide, Type narrow) {
  if (wide == narrow || narrow == Type::Bool) return true;
  if (wide == Type::Float16 || wide == Type::Bfloat16) return size_of(narrow) == 1;
  return size_of(wide) > size_of(narrow) &&
         (is_float(wide) || (is_signed(wide) && !is_float(narrow)) || is_unsigned(narrow));
}

inline Value cast(Value x, Type type) {
  if (const Node* inner = x.made_by(Builtin::Cast)) {
    const Value source = inner->inputs[0].current();
    if (!source->quantization && holds(x.type(), source.type())) x = source;
  }
  return x.type() == type ? x : emit(kCast, {x}, {type, x.shape()});
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/import/call.hpp
// One ONNX node as its builder sees it.

ONNX2LITE_DETAIL_BEGIN

/// An ONNX value. Those of 16-bit floats are computed in float32.
struct Operand {
  Value value;
  Type declared = Type::Undefined;
  int bits = 0;  ///< Of an initializer's elements as stored.
};

/// What an operator is called and what it becomes. The texts are lists of words.
struct OpInfo {
  std::string_view op_type;
  int since = 1;                ///< The first opset that has it.
  const char* attributes = "";  ///< Any other is refused.
  const char* builtins = "";
  const char* limits = "";
  const char* domain = "";
  Precision precision = Precision::Any;  ///< Of the nodes that it becomes.
};

/// For an operator whose steps lose too much in integers.
constexpr OpInfo delicate(OpInfo info) {
  info.precision = Precision::Delicate;
  return info;
}

constexpr OpInfo microsoft_op(const char* op_type, const char* attributes, const char* builtins,
                              const char* limits = "") {
  return {op_type, 1, attributes, builtins, limits, "com.microsoft"};
}

class Call {
 public:
  using Kind = onnx::Attribute::Kind;
  using RunGraph = FunctionRef<Span<Value>(onnx::Graph&, Span<const Value>)>;

  Call(Graph& target, const onnx::Node& source, const onnx::Graph& parent, int64_t version,
       Span<onnx::Attribute*> attributes, Span<const Operand> operands, RunGraph run)
      : graph(target),
        node(source),
        owner(parent),
        opset(version),
        attributes_(attributes),
        inputs_(operands),
        outputs_(target.arena.array<Operand>(source.outputs.size())),
        run_(run) {}

  Graph& graph;
  const onnx::Node& node;
  const onnx::Graph& owner;
  const int64_t opset;

  // Operands.

  int input_count() const { return inputs_.size(); }

  /// Null if it is left out. It may be a sequence or an optional.
  Value any_input(int index) const {
    return index < inputs_.size() ? inputs_[index].value : Value();
  }

  /// Null if it is left out.
  Value optional_input(int index) const {
    const Value x = any_input(index);
    require(!x || x.type() != Type::Undefined, {"input ", index, " must be a tensor"});
    return x;
  }

  Value input(int index) const {
    require(static_cast<bool>(any_input(index)), {"input ", index, " is missing"});
    return optional_input(index);
  }

  /// An input with a rank in the given range.
  Value input(int index, int least_rank, int most_rank = kMaxRank) const {
    const Value x = input(index);
    require(x.rank() >= least_rank,
            {"input ", index, " must have at least ", least_rank, " axes, but is ", x.shape()});
    require(x.rank() <= most_rank,
            {"input ", index, " must have at most ", most_rank, " axes, but is ", x.shape()});
    return x;
  }

  /// All inputs, of which there is at least one.
  Span<Value> inputs() const {
    const Span<Value> values = graph.arena.array<Value>(std::max(inputs_.size(), 1));
    for (int i = 0; i < values.size(); ++i) values[i] = input(i);
    return values;
  }

  const Operand& operand(int index) const {
    input(index);
    return inputs_[index];
  }

  /// An integer input of one element.
  Dim size_input(int index) const { return dims_in(reshape(input(index), {}))[0]; }

  /// A list that older opsets have as an attribute and newer ones as an input.
  Span<const Dim> list(std::string_view attribute, int input_index) const {
    if (const Value x = optional_input(input_index)) return dims_in(x);
    const Span<const int64_t> numbers = integers(attribute);
    const Span<Dim> dims = graph.arena.array<Dim>(numbers.size());
    std::copy(numbers.begin(), numbers.end(), dims.begin());
    return dims;
  }

  // Results.

  int output_count() const { return outputs_.size(); }
  bool wants_output(int index) const {
    return index < outputs_.size() && !node.outputs[index].empty();
  }
  Span<Operand> outputs() const { return outputs_; }

  /// A float32 result counts as float16 if the first float input does.
  void set_output(int index, Value value) {
    if (index < outputs_.size()) outputs_[index] = {value};
  }

  /// A result whose type does not depend on the inputs'.
  void set_typed_output(int index, Value value, int bits = 0) {
    if (index < outputs_.size()) outputs_[index] = {value, value.type(), bits};
  }

  // Attributes.

  Span<onnx::Attribute* const> attributes() const { return attributes_; }
  bool has(std::string_view name) const { return find(name) != nullptr; }

  int64_t integer(std::string_view name, int64_t absent) const {
    return has(name) ? integer(name) : absent;
  }
  int64_t integer(std::string_view name) const {
    return onnx::integer_field(graph.arena, message(name, Kind::Int), 3);
  }
  bool flag(std::string_view name, bool absent = false) const {
    return integer(name, absent ? 1 : 0) != 0;
  }

  /// An integer between 1 and the largest int32; required if `absent` is 0.
  int64_t count(std::string_view name, int64_t absent = 0) const {
    const int64_t number = absent == 0 ? integer(name) : integer(name, absent);
    require(number >= 1 && number <= INT32_MAX,
            {"the attribute ", name, " must be positive, not ", number});
    return number;
  }

  float real(std::string_view name, float absent) const {
    if (!has(name)) return absent;
    float number = 0;
    for (onnx::Cursor c(graph.arena, message(name, Kind::Float)); c.next();) {
      if (c.field() == 2) number = c.real();
    }
    return number;
  }

  std::string_view text(std::string_view name, std::string_view absent = {}) const {
    return has(name) ? onnx::text_field(graph.arena, message(name, Kind::String), 4) : absent;
  }

  /// One of a list of words. The first is the default.
  std::string_view choice(std::string_view name, std::string_view words) const {
    const std::string_view word =
        text(name, {words.data(), std::min(words.find(' '), words.size())});
    if (!has_word(words, word))
      unsupported({"the attribute ", name, " is ", Quoted{word}, ", not one of: ", words});
    return word;
  }

  Span<const int64_t> integers(std::string_view name) const {
    return has(name) ? onnx::repeated_integers(graph.arena, message(name, Kind::Ints), 8)
                     : Span<int64_t>();
  }

  Span<const float> reals(std::string_view name) const {
    Vector<float> numbers(graph.arena);
    for (onnx::Cursor c(graph.arena, has(name) ? message(name, Kind::Floats) : Bytes());
         c.next();) {
      const Bytes bytes = c.field() == 7 ? c.fixed_width(4) : Bytes();
      for (std::size_t at = 0; at < bytes.size(); at += 4)
        numbers.push_back(load<float>(bytes.data() + at));
    }
    return numbers;
  }

  Span<const std::string_view> texts(std::string_view name) const {
    return has(name) ? onnx::repeated_texts(graph.arena, message(name, Kind::Strings), 9)
                     : Span<std::string_view>();
  }

  /// The TensorProto of an attribute.
  Bytes tensor(std::string_view name) const {
    return onnx::bytes_field(graph.arena, message(name, Kind::Tensor), 5);
  }
  Bytes sparse_tensor(std::string_view name) const {
    return onnx::bytes_field(graph.arena, message(name, Kind::SparseTensor), 22);
  }

  Type type(std::string_view name, Type absent) const {
    return has(name) ? element_type(graph, integer(name)) : absent;
  }

  /// A negative axis counts from the end.
  int axis(Dim given, int rank) const {
    const int64_t axis = fixed(given);
    require(axis >= -rank && axis < rank, {"axis ", axis, " is out of range for rank ", rank});
    return static_cast<int>(axis < 0 ? axis + rank : axis);
  }

  /// The attribute "axis".
  int axis_of(Value x, int64_t absent) const { return axis(integer("axis", absent), x.rank()); }

  Axes axes(Span<const Dim> given, int rank) const {
    Axes result;
    for (const Dim number : given) {
      require(!contains(result, axis(number, rank)), {"axis ", number, " is listed twice"});
      result.push_back(axis(number, rank));
    }
    return result;
  }

  onnx::Graph& subgraph(std::string_view name) const {
    message(name, Kind::Graph);
    return onnx::graph_of(graph.arena, *find(name));
  }

  /// Emits a subgraph into the current block, and returns its outputs.
  Span<Value> run(std::string_view name, Span<const Value> arguments) const {
    return run_(subgraph(name), arguments);
  }

  // Refusals.

  void require(bool condition, Message cause) const { detail::require(graph, condition, cause); }
  [[noreturn]] void unsupported(Message cause) const { detail::unsupported(graph, cause); }

 private:
  onnx::Attribute* find(std::string_view name) const {
    for (onnx::Attribute* attribute : attributes_) {
      if (attribute->name == name) return attribute;
    }
    return nullptr;
  }

  Bytes message(std::string_view name, Kind kind) const {
    const onnx::Attribute* attribute = find(name);
    require(attribute != nullptr, {"the attribute ", name, " is missing"});
    require(attribute->kind == kind, {"the attribute ", name, " has the wrong type"});
    return attribute->message;
  }

  Span<onnx::Attribute*> attributes_;
  Span<const Operand> inputs_;
  Span<Operand> outputs_;
  RunGraph run_;
};

/// The op_type of the entry that takes every operator that no other does.
inline constexpr std::string_view kAnyOperator = "*";

struct OpEntry {
  const OpInfo* info;
  void (*build)(Call&);
};

using OpTable = Span<const OpEntry>;

template <class Op>
void build_op(Call& call) {
  if constexpr (std::is_void_v<decltype(Op::build(call))>) {
    Op::build(call);
  } else {
    call.set_output(0, Op::build(call));
  }
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/arithmetic.hpp
// Arithmetic with broadcasting. Integers wrap. A number beside a Value takes its type.

#include <cmath>

ONNX2LITE_DETAIL_BEGIN
namespace pointwise {

inline constexpr ElementRule kAddRule{
    [](double a, double b) { return a + b; },
    [](int64_t a, int64_t b) { return wrapped(bits(a) + bits(b)); },
    [](Dim a, Dim b) { return Symbol(a + b); }};
inline constexpr ElementRule kSubRule{
    [](double a, double b) { return a - b; },
    [](int64_t a, int64_t b) { return wrapped(bits(a) - bits(b)); },
    [](Dim a, Dim b) { return Symbol(a - b); }};
inline constexpr ElementRule kMulRule{
    [](double a, double b) { return a * b; },
    [](int64_t a, int64_t b) { return wrapped(bits(a) * bits(b)); },
    [](Dim a, Dim b) { return Symbol(a * b); }};

inline Symbol truncated_quotient(Dim a, Dim b) {
  if (b == 0 || bounds_of(b).low < 0) return {};
  return floor_div(maximum(a, 0), b) - floor_div(maximum(-a, 0), b);
}

inline constexpr ElementRule kDivRule{
    [](double a, double b) { return a / b; },
    [](int64_t a, int64_t b) { return can_divide(a, b) ? Integer(a / b) : Integer(); },
    truncated_quotient};
inline constexpr ElementRule kFloorDivRule{
    [](double a, double b) { return std::floor(a / b); },
    [](int64_t a, int64_t b) {
      return can_divide(a, b) ? Integer(floor_quotient(a, b)) : Integer();
    },
    [](Dim a, Dim b) { return b == 0 ? Symbol() : Symbol(floor_div(a, b)); }};

template <class T>
T with_sign_of_divisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

inline constexpr ElementRule kFloorModRule{
    [](double a, double b) { return with_sign_of_divisor(std::fmod(a, b), b); },
    [](int64_t a, int64_t b) {
      return can_divide(a, b) ? Integer(with_sign_of_divisor(a % b, b)) : Integer();
    },
    [](Dim a, Dim b) { return b == 0 ? Symbol() : Symbol(floor_mod(a, b)); }};

inline Integer integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return {};
  uint64_t result = 1;
  for (uint64_t square = bits(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return wrapped(result);
}

inline constexpr ElementRule kPowRule{[](double a, double b) { return std::pow(a, b); },
                                      integer_power};
inline constexpr ElementRule kMaximumRule{
    [](double a, double b) { return a > b || std::isnan(a) ? a : b; },
    [](int64_t a, int64_t b) { return Integer(std::max(a, b)); },
    [](Dim a, Dim b) { return Symbol(maximum(a, b)); }};
inline constexpr ElementRule kMinimumRule{
    [](double a, double b) { return a < b || std::isnan(a) ? a : b; },
    [](int64_t a, int64_t b) { return Integer(std::min(a, b)); },
    [](Dim a, Dim b) { return Symbol(minimum(a, b)); }};
inline constexpr ElementRule kNegRule{[](double x, double) { return -x; },
                                      [](int64_t x, int64_t) { return wrapped(0 - bits(x)); },
                                      [](Dim x, Dim) { return Symbol(-x); }};
inline constexpr ElementRule kAbsRule{
    [](double x, double) { return std::fabs(x); },
    [](int64_t x, int64_t) { return wrapped(x < 0 ? 0 - bits(x) : bits(x)); },
    [](Dim x, Dim) { return Symbol(maximum(x, -x)); }};
inline constexpr ElementRule kSignRule{
    [](double x, double) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); }};
inline constexpr ElementRule kSquareRule{[](double x, double) { return x * x; }};

inline Symbol unchanged(Dim x, Dim /*unused*/) { return x; }

inline constexpr ElementRule kFloorRule{[](double x, double) { return std::floor(x); }, nullptr,
                                        unchanged};
inline constexpr ElementRule kCeilRule{[](double x, double) { return std::ceil(x); }, nullptr,
                                       unchanged};
inline constexpr ElementRule kRoundRule{[](double x, double) { return std::nearbyint(x); }, nullptr,
                                        unchanged};

}  // namespace pointwise

namespace option {
inline constexpr OptionKey kPotScaleInt16{"pot_scale_int16", OptionKey::kByte};
}  // namespace option

inline constexpr OptionsTable kAddOptions =
    options_table(UnionTag{11}, option::kActivation, option::kPotScaleInt16);
inline constexpr OptionsTable kSubOptions =
    options_table(UnionTag{28}, option::kActivation, option::kPotScaleInt16);
inline constexpr OptionsTable kMulOptions = options_table(UnionTag{21}, option::kActivation);
inline constexpr OptionsTable kDivOptions = options_table(UnionTag{29}, option::kActivation);

inline constexpr Primitive kAdd = pointwise::monotone(Builtin::Add, pointwise::kAddRule)
                                      .with_traits(Trait::kAdds | Trait::kIgnoresSign)
                                      .with_options(kAddOptions);
inline constexpr Primitive kSub = pointwise::monotone(Builtin::Sub, pointwise::kSubRule)
                                      .with_traits(Trait::kAdds | Trait::kIgnoresSign)
                                      .with_options(kSubOptions);
inline constexpr Primitive kMul = pointwise::monotone(Builtin::Mul, pointwise::kMulRule)
                                      .with_traits(Trait::kScales | Trait::kIgnoresSign)
                                      .with_options(kMulOptions);
inline constexpr Primitive kDiv = pointwise::monotone(Builtin::Div, pointwise::kDivRule)
                                      .with_traits(Trait::kScales)
                                      .with_options(kDivOptions);
inline constexpr Primitive kFloorDiv =
    pointwise::primitive(Builtin::FloorDiv, pointwise::kFloorDivRule);
inline constexpr Primitive kFloorMod =
    pointwise::primitive(Builtin::FloorMod, pointwise::kFloorModRule);
inline constexpr Primitive kPow = pointwise::monotone(Builtin::Pow, pointwise::kPowRule);
inline constexpr Primitive kMaximum =
    pointwise::monotone(Builtin::Maximum, pointwise::kMaximumRule).with_traits(Trait::kSelects);
inline constexpr Primitive kMinimum =
    pointwise::monotone(Builtin::Minimum, pointwise::kMinimumRule).with_traits(Trait::kSelects);
inline constexpr Primitive kNeg = pointwise::monotone(Builtin::Neg, pointwise::kNegRule);
inline constexpr Primitive kAbs = pointwise::monotone(Builtin::Abs, pointwise::kAbsRule);
inline constexpr Primitive kSign = pointwise::monotone(Builtin::Sign, pointwise::kSignRule);
inline constexpr Primitive kSquare = pointwise::monotone(Builtin::Square, pointwise::kSquareRule);
inline constexpr Primitive kFloor = pointwise::monotone(Builtin::Floor, pointwise::kFloorRule);
inline constexpr Primitive kCeil = pointwise::monotone(Builtin::Ceil, pointwise::kCeilRule);
inline constexpr Primitive kRound = pointwise::monotone(Builtin::Round, pointwise::kRoundRule);

// A constant goes second in + and *, so that rules look for it in one place.

inline Value operator+(Value a, Value b) {
  if (a->constant && !b->constant) std::swap(a, b);
  return pointwise::is_neutral(b, 0, a) ? a : pointwise::binary(kAdd, a, b);
}

inline Value operator*(Value a, Value b) {
  if (a->constant && !b->constant) std::swap(a, b);
  return pointwise::is_neutral(b, 1, a) ? a : pointwise::binary(kMul, a, b);
}

inline Value operator-(Value a, Value b) {
  return pointwise::is_neutral(b, 0, a) ? a : pointwise::binary(kSub, a, b);
}
/// The quotient of integers is truncated.
inline Value operator/(Value a, Value b) {
  return pointwise::is_neutral(b, 1, a) ? a : pointwise::binary(kDiv, a, b);
}
inline Value operator-(Value x) { return pointwise::unary(kNeg, x); }

inline Value operator+(Value a, double b) { return a + scalar_like(a, b); }
inline Value operator-(Value a, double b) { return a - scalar_like(a, b); }
inline Value operator*(Value a, double b) { return a * scalar_like(a, b); }
inline Value operator/(Value a, double b) { return a / scalar_like(a, b); }
inline Value operator-(double a, Value b) { return scalar_like(b, a) - b; }
inline Value operator/(double a, Value b) { return scalar_like(b, a) / b; }

/// A size as a scalar of the type of `x`.
inline Value dim_like(Value x, Dim dim) { return dim_scalar(x.graph(), dim, x.type()); }

inline Value floor_div(Value a, Value b) { return pointwise::binary(kFloorDiv, a, b); }
/// The remainder with the divisor's sign.
inline Value floor_mod(Value a, Value b) { return pointwise::binary(kFloorMod, a, b); }
inline Value maximum(Value a, Value b) { return pointwise::binary(kMaximum, a, b); }
inline Value minimum(Value a, Value b) { return pointwise::binary(kMinimum, a, b); }
inline Value maximum(Value a, double b) { return maximum(a, scalar_like(a, b)); }
inline Value minimum(Value a, double b) { return minimum(a, scalar_like(a, b)); }

inline Value square(Value x) { return is_float(x.type()) ? pointwise::unary(kSquare, x) : x * x; }
inline Value floor(Value x) { return is_float(x.type()) ? pointwise::unary(kFloor, x) : x; }
inline Value ceil(Value x) { return is_float(x.type()) ? pointwise::unary(kCeil, x) : x; }
/// Ties go to the even neighbour.
inline Value round(Value x) { return is_float(x.type()) ? pointwise::unary(kRound, x) : x; }

inline Value abs(Value x) {
  if (is_unsigned(x.type())) return x;
  return is_float(x.type()) ? pointwise::unary(kAbs, x) : maximum(x, -x);
}

inline Value sign(Value x) {
  if (is_float(x.type())) return pointwise::unary(kSign, x);
  return minimum(is_unsigned(x.type()) ? x : maximum(x, -1), 1);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/estimate.hpp
// What a float tensor can hold, as far as the last few nodes before it tell. This decides where a
// guard is needed, so that a model pays only for the extremes that it can make.

#include <cfloat>

ONNX2LITE_DETAIL_BEGIN

/// What inputs and the results of layers are taken to stay within.
inline constexpr Range kOrdinaryValues{-1024, 1024};

/// How many nodes a search may visit behind each operand of `node`. They share what is left, so
/// that a long history of one does not hide another.
inline int share_of(int budget, const Node& node) {
  int computed = 0;
  for (const Value x : node.inputs) computed += x && !x->constant && is_float(x.type()) ? 1 : 0;
  return (budget - 1) / std::max(computed, 1);
}

class RangeEstimator {
 public:
  /// The float inputs of the model lie in `inputs`.
  explicit RangeEstimator(Range inputs) : inputs_(inputs) {}

  Range range_of(Value x, int budget = kMostVisits) const {
    x = x.current();
    if (x.is_constant()) return of_constant(x);
    if (x.type() == Type::Bool) return {0, 1};
    if (!is_float(x.type()) || x.is_symbolic()) return kOrdinaryValues;
    if (!x->producer) return inputs_;
    return budget > 0 ? of_result(*x->producer, share_of(budget, *x->producer)) : kOrdinaryValues;
  }

 private:
  static constexpr int kMostVisits = 128;

  /// Tables that are larger than any mask are not read.
  static Range of_constant(Value x) {
    constexpr int64_t kMostElements = int64_t{1} << 22;
    if (const std::optional<double> number = uniform_number(x)) return Range().with(*number);
    const int64_t size = x.size().number();
    if (size > kMostElements) return kOrdinaryValues;
    Range range;
    double piece[64];
    for (int64_t first = 0; first < size; first += 64) {
      const int64_t count = std::min<int64_t>(64, size - first);
      read(*x->constant, first, Array(Type::Float64, count, reinterpret_cast<uint8_t*>(piece)));
      for (int64_t i = 0; i < count; ++i) range = range.with(piece[i]);
    }
    return range;
  }

  /// Whether `y` is computed from `x` in a few steps.
  static bool derives_from(Value y, Value x, int steps = 7) {
    y = y.current();
    if (y == x.current()) return true;
    if (steps == 0 || !y->producer) return false;
    return any_of(y->producer->inputs.first(std::min(y->producer->inputs.size(), 2)),
                  [&](Value operand) { return operand && derives_from(operand, x, steps - 1); });
  }

  /// A tensor over a statistic of itself is small, although the two can be far apart on their own.
  static bool is_normalization(const Node& node) {
    if (!node.has(Trait::kScales)) return false;
    Value scale = node.inputs[1].current();
    if (const Node* gain = scale.made_by(Builtin::Mul)) scale = gain->inputs[0].current();
    const bool divides = node.is(Builtin::Div) || scale.made_by(Builtin::Rsqrt);
    return divides && derives_from(scale, node.inputs[0]);
  }

  /// A monotone function has its extremes at the ends of its operands' ranges, or at 0.
  Range of_monotone(const Node& node, int budget) const {
    const double parameter = node.option(option::kAlpha).real();
    const Range a = range_of(node.inputs[0], budget);
    const Range b =
        node.inputs.size() > 1 ? range_of(node.inputs[1], budget) : Range{parameter, parameter};
    if (node.is(Builtin::Div) && b.includes(0)) return kAllValues;
    if (is_normalization(node)) return kOrdinaryValues;
    if (node.is(Builtin::Mul) && node.inputs[0] == node.inputs[1])
      return {0, a.magnitude() * a.magnitude()};
    Range result;
    for (const double x : {a.low, a.high, a.includes(0) ? 0 : a.low}) {
      for (const double y : {b.low, b.high})
        result = result.with(node.primitive->element->real(x, y));
    }
    return result;
  }

  Range of_result(const Node& node, int budget) const {
    if (node.has(Trait::kMonotone)) return of_monotone(node, budget);
    const bool picks = only_selects(node) || node.has(Trait::kAverages) ||
                       is_any_of(node, {Builtin::SelectV2, Builtin::Cast});
    const AxisRule rule = node.primitive->axes;
    const bool is_layer = rule == AxisRule::Fixed || rule == AxisRule::LastAxis;
    if (is_layer && !node.has(Trait::kMovesData)) return kOrdinaryValues;
    Range operands;
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (carries_data(node, i)) operands = operands.with(range_of(node.inputs[i], budget));
    }
    if (node.is(Builtin::Sum)) return operands;
    if (node.is(Builtin::Pad)) return operands.with(0);
    return picks ? operands : operands.with(kOrdinaryValues);
  }

  Range inputs_;
};

/// What the model can make of ordinary inputs.
inline Range estimated_range(Value x) { return RangeEstimator(kOrdinaryValues).range_of(x); }

/// The same, where an input may be infinite itself, as a mask is.
inline Range widest_range(Value x) { return RangeEstimator(kAllValues).range_of(x); }

inline bool may_be_infinite(Value x) { return widest_range(x).magnitude() > FLT_MAX; }

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/functions.hpp
// Functions of floats: roots, exponentials and activations.

#include <cmath>

ONNX2LITE_DETAIL_BEGIN

inline constexpr double kPi = 3.14159265358979323846;
inline constexpr double kRootOfHalf = 0.70710678118654752440;

namespace pointwise {

inline constexpr ElementRule kSqrtRule{[](double x, double) { return std::sqrt(x); }};
inline constexpr ElementRule kRsqrtRule{[](double x, double) { return 1 / std::sqrt(x); }};
inline constexpr ElementRule kExpRule{[](double x, double) { return std::exp(x); }};
inline constexpr ElementRule kLogRule{[](double x, double) { return std::log(x); }};
inline constexpr ElementRule kSinRule{[](double x, double) { return std::sin(x); }};
inline constexpr ElementRule kCosRule{[](double x, double) { return std::cos(x); }};
inline constexpr ElementRule kAtan2Rule{[](double y, double x) { return std::atan2(y, x); }};
inline constexpr ElementRule kErfRule{[](double x, double) { return std::erf(x); }};
inline constexpr ElementRule kTanhRule{[](double x, double) { return std::tanh(x); }};
inline constexpr ElementRule kLogisticRule{[](double x, double) { return 1 / (1 + std::exp(-x)); }};
inline constexpr ElementRule kReluRule{[](double x, double) { return x < 0 ? 0 : x; }};
inline constexpr ElementRule kRelu6Rule{[](double x, double) { return std::clamp(x, 0.0, 6.0); }};
inline constexpr ElementRule kReluN1To1Rule{
    [](double x, double) { return std::clamp(x, -1.0, 1.0); }};
inline constexpr ElementRule kSlopeRule{
    [](double x, double slope) { return x < 0 ? x * slope : x; }};
inline constexpr ElementRule kEluRule{[](double x, double) { return x < 0 ? std::expm1(x) : x; }};
inline constexpr ElementRule kSoftplusRule{
    [](double x, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }};
inline constexpr ElementRule kHardSwishRule{
    [](double x, double) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }};
inline constexpr ElementRule kGeluRule{
    [](double x, double) { return x * std::erfc(-x * kRootOfHalf) / 2; }};
inline constexpr ElementRule kTanhGeluRule{[](double x, double) {
  return x * (1 + std::tanh(std::sqrt(2 / kPi) * (x + 0.044715 * x * x * x))) / 2;
}};

constexpr Primitive activation(Builtin builtin, const ElementRule& rule, Activation fused) {
  return monotone(builtin, rule).with(&Primitive::as_activation, fused);
}

inline constexpr RangeRule kLogisticRanges{Range{0, 1}, Range{-6.25, 6.25}};
inline constexpr RangeRule kTanhRanges{kAllValues, Range{-3.125, 3.125}};
inline constexpr RangeRule kGeluRanges{kAllValues, Range{-3.5, HUGE_VAL}};
inline constexpr RangeRule kHardSwishRanges{kAllValues, Range{-3, HUGE_VAL},
                                            /*is_exactly_level=*/true};

inline Value of_floats(const Primitive& primitive, Value x, OptionList options = {}) {
  require(x.graph(), is_float(x.type()), {"the input must be floating-point, not ", x.type()});
  return unary(primitive, x, options);
}

}  // namespace pointwise

namespace option {
inline constexpr OptionKey kApproximate{"approximate", OptionKey::kByte};
}  // namespace option

inline constexpr OptionsTable kLeakyReluOptions = options_table(UnionTag{75}, option::kAlpha);
inline constexpr OptionsTable kGeluOptions = options_table(UnionTag{116}, option::kApproximate);

inline constexpr Primitive kSqrt = pointwise::monotone(Builtin::Sqrt, pointwise::kSqrtRule);
inline constexpr Primitive kRsqrt = pointwise::monotone(Builtin::Rsqrt, pointwise::kRsqrtRule);
inline constexpr Primitive kExp = pointwise::monotone(Builtin::Exp, pointwise::kExpRule);
inline constexpr Primitive kLog = pointwise::monotone(Builtin::Log, pointwise::kLogRule);
inline constexpr Primitive kSin = pointwise::primitive(Builtin::Sin, pointwise::kSinRule);
inline constexpr Primitive kCos = pointwise::primitive(Builtin::Cos, pointwise::kCosRule);
inline constexpr Primitive kAtan2 =
    pointwise::primitive(Builtin::Atan2, pointwise::kAtan2Rule).without_traits(Trait::kBroadcasts);
inline constexpr Primitive kTanh =
    pointwise::monotone(Builtin::Tanh, pointwise::kTanhRule).with_ranges(pointwise::kTanhRanges);
inline constexpr Primitive kLogistic =
    pointwise::monotone(Builtin::Logistic, pointwise::kLogisticRule)
        .with_ranges(pointwise::kLogisticRanges);
inline constexpr Primitive kRelu =
    pointwise::activation(Builtin::Relu, pointwise::kReluRule, Activation::Relu);
inline constexpr Primitive kRelu6 =
    pointwise::activation(Builtin::Relu6, pointwise::kRelu6Rule, Activation::Relu6);
inline constexpr Primitive kReluN1To1 =
    pointwise::activation(Builtin::ReluN1To1, pointwise::kReluN1To1Rule, Activation::ReluN1To1);
inline constexpr Primitive kLeakyRelu =
    pointwise::monotone(Builtin::LeakyRelu, pointwise::kSlopeRule).with_options(kLeakyReluOptions);
inline constexpr Primitive kPrelu = pointwise::monotone(Builtin::Prelu, pointwise::kSlopeRule);
inline constexpr Primitive kElu = pointwise::monotone(Builtin::Elu, pointwise::kEluRule);
inline constexpr Primitive kHardSwish =
    pointwise::primitive(Builtin::HardSwish, pointwise::kHardSwishRule)
        .with_ranges(pointwise::kHardSwishRanges);
inline constexpr Primitive kGelu = pointwise::primitive(Builtin::Gelu, pointwise::kGeluRule)
                                       .with_ranges(pointwise::kGeluRanges)
                                       .with_options(kGeluOptions);
inline constexpr Primitive kTanhGelu = kGelu.with(&Primitive::element, &pointwise::kTanhGeluRule);

inline Value sqrt(Value x) { return pointwise::of_floats(kSqrt, x); }
inline Value rsqrt(Value x) { return pointwise::of_floats(kRsqrt, x); }
inline Value exp(Value x) { return pointwise::of_floats(kExp, x); }
inline Value log(Value x) { return pointwise::of_floats(kLog, x); }
inline Value sin(Value x) { return pointwise::of_floats(kSin, x); }
inline Value cos(Value x) { return pointwise::of_floats(kCos, x); }
inline Value tanh(Value x) { return pointwise::of_floats(kTanh, x); }
inline Value sigmoid(Value x) { return pointwise::of_floats(kLogistic, x); }
inline Value elu(Value x) { return pointwise::of_floats(kElu, x); }
inline Value hard_swish(Value x) { return pointwise::of_floats(kHardSwish, x); }
inline Value gelu(Value x) { return pointwise::of_floats(kGelu, x); }
inline Value tanh_gelu(Value x) {
  return pointwise::of_floats(kTanhGelu, x, {{option::kApproximate, true}});
}
inline Value relu(Value x) {
  return is_float(x.type()) ? pointwise::unary(kRelu, x) : maximum(x, 0);
}

/// The operands have one shape: the kernel does not broadcast.
inline Value atan2(Value y, Value x) { return pointwise::binary(kAtan2, y, x); }

inline Value leaky_relu(Value x, float slope) {
  return slope == 0 ? relu(x) : pointwise::of_floats(kLeakyRelu, x, {{option::kAlpha, slope}});
}

/// An infinite bound stands for none.
inline Value clamp(Value x, double low, double high) {
  const bool is_real = is_float(x.type());
  if (is_real && low == 0 && high == 6) return pointwise::unary(kRelu6, x);
  if (is_real && low == -1 && high == 1) return pointwise::unary(kReluN1To1, x);
  if (low > -HUGE_VAL) x = low == 0 ? relu(x) : maximum(x, low);
  return high < HUGE_VAL ? minimum(x, high) : x;
}

/// As clamp(), for bounds from a model. Exporters write the largest float for none, but it does
/// hold back an infinity.
inline Value clip(Value x, double low, double high) {
  if (low == -FLT_MAX && widest_range(x).low >= -FLT_MAX) low = -HUGE_VAL;
  if (high == FLT_MAX && widest_range(x).high <= FLT_MAX) high = HUGE_VAL;
  return clamp(x, low, high);
}

/// XNNPACK's RSQRT refines an estimate, which makes NaN of 0 and of infinity.
inline Value inverse_root(Value x) {
  const Range range = estimated_range(x);
  return range.low >= FLT_MIN && range.high <= FLT_MAX ? rsqrt(x) : 1 / sqrt(x);
}

inline Value pow(Value x, Value exponent) {
  const auto number = uniform_number(exponent);
  if (number && broadcast_shape(x.graph(), x.shape(), exponent.shape()) == x.shape()) {
    if (*number == 1) return x;
    if (*number == 2) return square(x);
    if (*number == 3) return square(x) * x;
    if (*number == 4) return square(square(x));
    if (is_float(x.type()) && *number == 0.5) return sqrt(x);
    if (is_float(x.type()) && *number == -0.5) return inverse_root(x);
    if (is_float(x.type()) && *number == -1) return 1 / x;
  }
  return pointwise::binary(kPow, x, exponent);
}

/// coefficients[0] + coefficients[1] * x + ...
inline Value polynomial(Value x, Span<const double> coefficients) {
  Value sum = scalar_like(x, coefficients.back());
  for (int i = coefficients.size() - 1; i-- > 0;) sum = x * sum + coefficients[i];
  return sum;
}

/// atanh(erf(x)) / x is nearly a polynomial in x². This fit errs by less than float's rounding,
/// and beyond 4 the function is 1 in float.
inline Value erf_by_tanh(Value x) {
  x = clamp(x, -4, 4);
  return tanh(x *
              polynomial(square(x), {1.128379274, 1.027690549e-1, -1.918270934e-4, -6.197894307e-4,
                                     8.763981638e-5, -5.669019807e-6, 1.418932642e-7}));
}

inline constexpr Primitive kErf =
    pointwise::monotone(Builtin::Erf, pointwise::kErfRule).with_lowering([](Node& node) {
      replace(node, erf_by_tanh(node.inputs[0]));
    });

inline Value erf(Value x) { return pointwise::of_floats(kErf, x); }

/// log(1 + e) for e from 0 to 1, as 2 atanh(e / (e + 2)). The sum would round a small e away, and
/// XNNPACK's LOG errs near 1. This fit errs by less than float's rounding.
inline Value log1p_of_fraction(Value e) {
  const Value s = e / (e + 2);
  return s *
         polynomial(square(s), {2.00000001, 0.666663166, 0.400248395, 0.279614938, 0.281747409});
}

inline void lower_softplus(Node& node) {
  const Value x = node.inputs[0];
  const Value e = exp(-abs(x));
  // There is no integer DIV, and a grid of integers has no place for the small results anyway.
  const bool is_on_integers = node.graph().options.integer_only;
  replace(node, relu(x) + (is_on_integers ? log(e + 1) : log1p_of_fraction(e)));
}

inline constexpr Primitive kSoftplus =
    pointwise::monotone(Builtin::Softplus, pointwise::kSoftplusRule).with_lowering(lower_softplus);

inline Value softplus(Value x) { return pointwise::of_floats(kSoftplus, x); }

/// tanh(log(1 + e)) = n / (n + 2) with n = e (e + 2). From 20 on that is 1 in float.
inline Value tanh_of_softplus(Value x) {
  const Value e = exp(minimum(x, 20));
  const Value n = e * (e + 2);
  return n / (n + 2);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/logic.hpp
// Comparisons, logic on bools and bits, and the choice between two tensors.

ONNX2LITE_DETAIL_BEGIN
namespace pointwise {

inline Dim one_if_different(Dim a, Dim b) { return one_if_less(a, b) + one_if_less(b, a); }

inline constexpr ElementRule kEqualRule{
    [](double a, double b) { return a == b ? 1.0 : 0.0; },
    [](int64_t a, int64_t b) { return Integer(a == b); },
    [](Dim a, Dim b) { return Symbol(clamp(1 - one_if_different(a, b), 0, 1)); }};
inline constexpr ElementRule kNotEqualRule{
    [](double a, double b) { return a != b ? 1.0 : 0.0; },
    [](int64_t a, int64_t b) { return Integer(a != b); },
    [](Dim a, Dim b) { return Symbol(minimum(one_if_different(a, b), 1)); }};
inline constexpr ElementRule kLessRule{[](double a, double b) { return a < b ? 1.0 : 0.0; },
                                       [](int64_t a, int64_t b) { return Integer(a < b); },
                                       [](Dim a, Dim b) { return Symbol(one_if_less(a, b)); }};
inline constexpr ElementRule kLessEqualRule{
    [](double a, double b) { return a <= b ? 1.0 : 0.0; },
    [](int64_t a, int64_t b) { return Integer(a <= b); },
    [](Dim a, Dim b) { return Symbol(1 - one_if_less(b, a)); }};
inline constexpr ElementRule kNotRule{[](double x, double) { return 1 - x; }, nullptr,
                                      [](Dim x, Dim) { return Symbol(1 - x); }};
inline constexpr ElementRule kXorRule{nullptr, [](int64_t a, int64_t b) { return Integer(a ^ b); }};
inline constexpr ElementRule kRightShiftRule{
    nullptr, [](int64_t a, int64_t b) { return b >= 0 && b < 64 ? Integer(a >> b) : Integer(); }};

inline const Constant* evaluate_select(const Evaluation& e) {
  const Operand condition(e, 0);
  const Operand yes(e, 1);
  const Operand no(e, 2);
  const Array result = e.allocate(e.data_type());
  for (int64_t i = 0; i < result.size(); ++i) {
    const Dim flag = condition.array.dim(i * condition.step);
    if (flag.is_known()) {
      const Operand& chosen = flag != 0 ? yes : no;
      result.set_from(i, chosen.array, i * chosen.step);
    } else {
      const Dim either =
          flag * yes.array.dim(i * yes.step) + (1 - flag) * no.array.dim(i * no.step);
      if (!is_exact(either)) return nullptr;
      result.set_dim(i, either);
    }
  }
  return e.finish(result);
}

inline Value as_condition(Value x) {
  require(x.graph(), x.type() == Type::Bool, {"a condition must be of type bool, not ", x.type()});
  return x;
}

}  // namespace pointwise

inline constexpr Primitive kEqual =
    pointwise::primitive(Builtin::Equal, pointwise::kEqualRule).with_traits(Trait::kIgnoresSign);
inline constexpr Primitive kNotEqual =
    pointwise::primitive(Builtin::NotEqual, pointwise::kNotEqualRule)
        .with_traits(Trait::kIgnoresSign);
inline constexpr Primitive kLess = pointwise::primitive(Builtin::Less, pointwise::kLessRule);
inline constexpr Primitive kLessEqual =
    pointwise::primitive(Builtin::LessEqual, pointwise::kLessEqualRule);
inline constexpr Primitive kLogicalAnd =
    pointwise::primitive(Builtin::LogicalAnd, pointwise::kMinimumRule);
inline constexpr Primitive kLogicalOr =
    pointwise::primitive(Builtin::LogicalOr, pointwise::kMaximumRule);
inline constexpr Primitive kLogicalNot =
    pointwise::primitive(Builtin::LogicalNot, pointwise::kNotRule);
inline constexpr Primitive kBitwiseXor =
    pointwise::primitive(Builtin::BitwiseXor, pointwise::kXorRule).with_traits(Trait::kIgnoresSign);
inline constexpr Primitive kRightShift =
    pointwise::primitive(Builtin::RightShift, pointwise::kRightShiftRule);
inline constexpr Primitive kSelect = describe(Builtin::SelectV2)
                                         .with_axes(AxisRule::Elementwise)
                                         .with_roles(Role::Setting, Role::Data, Role::Data)
                                         .with_traits(Trait::kBroadcasts | Trait::kIgnoresSign)
                                         .with_evaluator(pointwise::evaluate_select);

inline Value equal(Value a, Value b) { return pointwise::binary(kEqual, a, b, Type::Bool); }
inline Value not_equal(Value a, Value b) { return pointwise::binary(kNotEqual, a, b, Type::Bool); }
inline Value operator<(Value a, Value b) { return pointwise::binary(kLess, a, b, Type::Bool); }
inline Value operator<=(Value a, Value b) {
  return pointwise::binary(kLessEqual, a, b, Type::Bool);
}
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }

inline Value equal(Value a, double b) { return equal(a, scalar_like(a, b)); }
inline Value not_equal(Value a, double b) { return not_equal(a, scalar_like(a, b)); }
inline Value operator<(Value a, double b) { return a < scalar_like(a, b); }
inline Value operator>(Value a, double b) { return a > scalar_like(a, b); }
inline Value operator>=(Value a, double b) { return a >= scalar_like(a, b); }

inline Value logical_not(Value x) {
  if (const Node* inner = x.made_by(Builtin::LogicalNot)) return inner->inputs[0].current();
  return pointwise::unary(kLogicalNot, pointwise::as_condition(x));
}

inline Value logical_and(Value a, Value b) {
  if (pointwise::is_neutral(a, 1, b)) return b;
  return pointwise::is_neutral(b, 1, a)
             ? a
             : pointwise::binary(kLogicalAnd, pointwise::as_condition(a), b);
}

inline Value logical_or(Value a, Value b) {
  if (pointwise::is_neutral(a, 0, b)) return b;
  if (pointwise::is_neutral(b, 0, a)) return a;
  return pointwise::binary(kLogicalOr, pointwise::as_condition(a), b);
}
inline Value bitwise_xor(Value a, Value b) { return pointwise::binary(kBitwiseXor, a, b); }
inline Value right_shift(Value a, Value b) { return pointwise::binary(kRightShift, a, b); }

inline Value select(Value condition, Value yes, Value no) {
  Graph& graph = yes.graph();
  pointwise::require_same_type(yes, no);
  const Shape shape = broadcast_shape(graph, pointwise::as_condition(condition).shape(),
                                      broadcast_shape(graph, yes.shape(), no.shape()));
  if (const auto flag = uniform_number(condition)) {
    const Value chosen = *flag != 0 ? yes : no;
    if (chosen.shape() == shape) return chosen;
  }
  return emit(kSelect, {condition, yes, no}, {yes.type(), shape});
}

inline Value select(Value condition, Value yes, double no) {
  return select(condition, yes, scalar_like(yes, no));
}
inline Value select(Value condition, double yes, Value no) {
  return select(condition, scalar_like(no, yes), no);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/slice.hpp
// Parts of a tensor, repeats of it, and its mirror image.

ONNX2LITE_DETAIL_BEGIN
namespace slicing {

inline const Constant* evaluate_slice(const Evaluation& e) {
  const Shape& shape = e.result().shape;
  Axes cut;
  const bool has_steps = e.node.is(Builtin::StridedSlice);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != e.shape(0)[axis]) cut.push_back(axis);
  }
  ConstantView view(e.arena, *e.operands[0], e.shape(0), cut);
  for (const int axis : cut) {
    view.slice(axis, e.input(1).integer(axis), shape[axis].number(),
               has_steps ? e.input(3).integer(axis) : 1);
  }
  return view.finish();
}

inline const Constant* evaluate_reverse(const Evaluation& e) {
  const int axis = axes_in(e.node.inputs[1])[0];
  const int64_t length = e.shape(0)[axis].number();
  ConstantView view(e.arena, *e.operands[0], e.shape(0), {axis});
  view.slice(axis, length - 1, length, -1);
  return view.finish();
}

inline const Constant* evaluate_repeat(const Evaluation& e) {
  ConstantView view(e.arena, *e.operands[0], e.shape(0));
  for (int axis = 0; axis < e.shape(0).size(); ++axis) {
    view.repeat(axis, e.result().shape[axis].number() / e.shape(0)[axis].number());
  }
  return view.finish();
}

constexpr Primitive view(Builtin builtin, const Constant* (*evaluate)(const Evaluation&)) {
  return describe(builtin)
      .with_axes(AxisRule::Tables)
      .with_traits(kFreeView)
      .with_evaluator(evaluate);
}

}  // namespace slicing

namespace option {
inline constexpr OptionKey kBeginMask{"begin_mask", OptionKey::kInt};
inline constexpr OptionKey kNumSplits{"num_splits", OptionKey::kInt};
}  // namespace option

inline constexpr OptionsTable kStridedSliceOptions =
    options_table(UnionTag{32}, option::kBeginMask);
inline constexpr OptionsTable kSplitOptions = options_table(UnionTag{35}, option::kNumSplits);

inline constexpr Primitive kSlice = slicing::view(Builtin::Slice, slicing::evaluate_slice)
                                        .with_roles(Role::Data, Role::Offsets, Role::Sizes);
inline constexpr Primitive kStridedSlice =
    slicing::view(Builtin::StridedSlice, slicing::evaluate_slice)
        .with_roles(Role::Data, Role::Offsets, Role::Ends, Role::Factors)
        .with_options(kStridedSliceOptions);
inline constexpr Primitive kSplit =
    describe(Builtin::Split).with_roles(Role::Setting, Role::Data).with_options(kSplitOptions);
inline constexpr Primitive kReverse =
    slicing::view(Builtin::ReverseV2, slicing::evaluate_reverse).with_axes(AxisRule::ListedAxes);
inline constexpr Primitive kBroadcastTo =
    slicing::view(Builtin::BroadcastTo, slicing::evaluate_repeat)
        .with_roles(Role::Data, Role::NewShape);
inline constexpr Primitive kTile =
    slicing::view(Builtin::Tile, slicing::evaluate_repeat).with_roles(Role::Data, Role::Factors);

/// The box of the given shape whose corner is at `first`. It lies within `x`.
inline Value slice(Value x, Shape first, const Shape& shape) {
  if (shape == x.shape()) return x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_inside =
        !surely_less(first[axis], 0) && !surely_less(x.dim(axis), first[axis] + shape[axis]);
    require(x.graph(), is_inside, {"a part ", shape, " at ", first, " lies outside ", x.shape()});
  }
  const Node* inner = x.made_by(Builtin::Slice);
  if (inner && all_known(first) && inner->inputs[1].is_constant()) {
    const Span<const Dim> offset = dims_in(inner->inputs[1]);
    for (int axis = 0; axis < x.rank(); ++axis) first[axis] = first[axis] + offset[axis];
    x = inner->inputs[0].current();
  }
  Shape sizes = shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!shape[axis].is_known() && first[axis] + shape[axis] == x.dim(axis)) sizes[axis] = -1;
  }
  return emit(kSlice, {x, dim_list(x.graph(), first), dim_list(x.graph(), sizes)},
              shaped_like(x, shape));
}

inline Shape zeros(int rank) { return Shape::filled(rank, 0); }

/// `count` elements of one axis: every `step`th from `first` on. The step is positive.
inline Value slice_axis(Value x, int axis, Dim first, Dim count, Dim step = 1) {
  require_axis(x, axis);
  const int rank = x.rank();
  const Shape shape = x.shape().with(axis, count);
  if (step == 1 || count == 1 || count == 0) return slice(x, zeros(rank).with(axis, first), shape);
  const Dim last = first + (count - 1) * step;
  require(x.graph(), !surely_less(first, 0) && !surely_at_most(x.dim(axis), last),
          {"a strided part lies outside ", x.shape()});
  Shape ends = x.shape();
  for (Dim& end : ends) end = end.is_known() ? end : INT32_MAX;
  if (count != ceil_div(x.dim(axis) - first, step)) ends[axis] = maximum(last + 1, first);
  Graph& graph = x.graph();
  return emit(kStridedSlice,
              {x, dim_list(graph, zeros(rank).with(axis, first)), dim_list(graph, ends),
               dim_list(graph, ones(rank).with(axis, step))},
              shaped_like(x, shape));
}

/// The part at one position of an axis, without that axis.
inline Value part_at(Value x, int axis, Dim position) {
  return squeeze(slice_axis(x, axis, position, 1), {axis});
}

/// Part `index` of `count` equal ones.
inline Value equal_part(Value x, int axis, int64_t index, int64_t count) {
  const Dim size = floor_div(x.dim(axis), count);
  return slice_axis(x, axis, size * index, size);
}

inline Value reverse(Value x, int axis) {
  require_axis(x, axis);
  return x.dim(axis) == 1 ? x : emit(kReverse, {x, axis_list(x.graph(), {axis})}, *x);
}

/// Repeats the axes of length 1 to fill `shape`.
inline Value broadcast_to(Value x, const Shape& shape) {
  bool fits = x.rank() <= shape.size();
  const Shape from = padded_to(x.shape(), shape.size());
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    fits = !surely_less(1, from[axis]) || !surely_differ(from[axis], shape[axis]);
  }
  require(x.graph(), fits, {"cannot broadcast ", x.shape(), " to ", shape});
  x = reshape(x, from);
  return from == shape ? x
                       : emit(kBroadcastTo, {x, dim_list(x.graph(), shape)}, shaped_like(x, shape));
}

/// `x` without the repeats that broadcasting makes.
inline Value unrepeated(Value x) {
  if (const Node* repeat = x.made_by(Builtin::BroadcastTo)) return repeat->inputs[0];
  const auto repeats = [](const Stride& loop) { return (loop.step | loop.scale_step) == 0; };
  if (!x.is_constant() || !any_of(x->constant->walk, repeats)) return x;
  ConstantView view(x.graph().arena, *x->constant, x.shape());
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis)
    shape[axis] = all_of(view.loops(axis), repeats) ? 1 : shape[axis];
  return slice(x, zeros(x.rank()), shape);
}

inline Value full(Graph& graph, Type type, const Shape& shape, double number) {
  return broadcast_to(scalar(graph, type, number), shape);
}

inline Value tile(Value x, const Shape& times) {
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] * times[axis];
  return shape == x.shape() ? x
                            : emit(kTile, {x, dim_list(x.graph(), times)}, shaped_like(x, shape));
}

inline const Constant* evaluate_range(const Evaluation& e) {
  const Array result = e.allocate();
  for (int64_t i = 0; i < result.size(); ++i) result.set_integer(i, i);
  return e.finish(result);
}

/// Always counts from 0 in steps of 1.
inline constexpr Primitive kRange = describe(Builtin::Range).with_evaluator(evaluate_range);

/// 0, 1, ..., count - 1
inline Value iota(Graph& graph, Dim count, Type type = Type::Int32) {
  return cast(emit(kRange, {dim_scalar(graph, 0), dim_scalar(graph, count), dim_scalar(graph, 1)},
                   {Type::Int32, {count}}),
              type);
}

/// The position of each element along one axis of `shape`, ready to broadcast.
inline Value positions_along(Graph& graph, const Shape& shape, int axis, Type type = Type::Int32) {
  return along_axis(iota(graph, shape[axis], type), axis, shape.size());
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/reduce.hpp
// Reductions and running sums. A reduced axis stays, with length 1; squeeze() drops it.

#include <cmath>

ONNX2LITE_DETAIL_BEGIN
namespace option {
inline constexpr OptionKey kKeepDims{"keep_dims", OptionKey::kByte};
inline constexpr OptionKey kOutputType{"output_type", OptionKey::kByte};
inline constexpr OptionKey kExclusive{"exclusive", OptionKey::kByte};
inline constexpr OptionKey kReverse{"reverse", OptionKey::kByte};
}  // namespace option

inline constexpr OptionsTable kReducerOptions = options_table(UnionTag{27}, option::kKeepDims);
inline constexpr OptionsTable kArgMaxOptions = options_table(UnionTag{40}, option::kOutputType);
inline constexpr OptionsTable kArgMinOptions = options_table(UnionTag{57}, option::kOutputType);
inline constexpr OptionsTable kCumsumOptions =
    options_table(UnionTag{102}, option::kExclusive, option::kReverse);

namespace reducing {

/// How two elements become one. Bools are the integers 0 and 1.
enum class Step { Add, Multiply, Maximum, Minimum };

constexpr Step step_of(Builtin builtin) {
  if (builtin == Builtin::ReduceProd) return Step::Multiply;
  if (builtin == Builtin::ReduceMax || builtin == Builtin::ReduceAny) return Step::Maximum;
  if (builtin == Builtin::ReduceMin || builtin == Builtin::ReduceAll) return Step::Minimum;
  return Step::Add;
}

inline bool is_below(const Array& a, int64_t i, const Array& b, int64_t j) {
  if (is_float(a.type())) return a.real(i) < b.real(j);
  const int64_t bias = a.type() == Type::Uint64 ? INT64_MIN : 0;
  return (a.integer(i) ^ bias) < (b.integer(j) ^ bias);
}

/// total[i] = step(total[i], x[j]). Integers wrap.
inline void accumulate(Step step, const Array& total, int64_t i, const Array& x, int64_t j) {
  const bool adds = step == Step::Add;
  if (total.type() == kSymbols) {
    const Dim a = total.dim(i);
    const Dim b = x.dim(j);
    if (adds || step == Step::Multiply) return total.set_dim(i, adds ? a + b : a * b);
    total.set_dim(i, step == Step::Maximum ? maximum(a, b) : minimum(a, b));
  } else if (step == Step::Maximum || step == Step::Minimum) {
    const bool is_beyond =
        step == Step::Maximum ? is_below(total, i, x, j) : is_below(x, j, total, i);
    if (is_beyond || std::isnan(x.real(j))) total.set_from(i, x, j);
  } else if (is_float(total.type())) {
    total.set_real(i, adds ? total.real(i) + x.real(j) : total.real(i) * x.real(j));
  } else {
    const auto a = static_cast<uint64_t>(total.integer(i));
    const auto b = static_cast<uint64_t>(x.integer(j));
    total.set_integer(i, static_cast<int64_t>(adds ? a + b : a * b));
  }
}

/// Reduces `x`, which has elements, from one static shape to another.
inline Array reduced(Arena& arena, Step step, const Array& x, const Shape& from, const Shape& to) {
  // Floats add up in double, so that long sums lose nothing.
  const Type type = is_float(x.type()) ? Type::Float64 : x.type();
  const Array total = Array::allocate(arena, type, product(to).number());
  for (int64_t j = 0; j < x.size(); ++j) {
    int64_t i = 0;
    int64_t rest = j;
    int64_t stride = 1;
    bool is_first = true;
    for (int axis = from.size(); axis-- > 0; rest /= from[axis].number()) {
      const int64_t position = rest % from[axis].number();
      is_first &= to[axis] != 1 || position == 0;
      i += position % to[axis].number() * stride;
      stride *= to[axis].number();
    }
    if (is_first) {
      total.set_from(i, x, j);
    } else {
      accumulate(step, total, i, x, j);
    }
  }
  return total;
}

inline const Constant* evaluate_reduction(const Evaluation& e) {
  const Array x = e.input(0);
  if (x.size() == 0) return nullptr;
  const Array total = reduced(e.arena, step_of(e.node.builtin()), x, e.shape(0), e.result().shape);
  const int64_t count = e.node.is(Builtin::Mean) ? x.size() / total.size() : 1;
  const Array result = e.allocate();
  for (int64_t i = 0; i < result.size(); ++i) {
    if (is_float(x.type())) {
      result.set_real(i, total.real(i) / static_cast<double>(count));
    } else {
      result.set_integer(i, total.integer(i) / count);
    }
  }
  return e.finish(result);
}

/// The elements along one axis at one position of all the others.
struct Lane {
  int64_t number;  ///< Counts the lanes in row-major order.
  int64_t first;
  int64_t step;
  int64_t length;

  int64_t operator[](int64_t position) const { return first + position * step; }
};

inline void for_each_lane(const Shape& shape, int axis, FunctionRef<void(const Lane&)> visit) {
  const int64_t length = shape[axis].number();
  const int64_t step = product(shape.from(axis + 1)).number();
  const int64_t count = product(shape.without(axis)).number();
  for (int64_t i = 0; i < count; ++i) visit({i, i / step * step * length + i % step, step, length});
}

inline int listed_axis(const Evaluation& e) { return static_cast<int>(e.input(1).integer(0)); }

inline const Constant* evaluate_position(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  for_each_lane(e.shape(0), listed_axis(e), [&](const Lane& lane) {
    int64_t best = 0;
    for (int64_t i = 1; i < lane.length; ++i) {
      const bool is_better = e.node.is(Builtin::ArgMax) ? is_below(x, lane[best], x, lane[i])
                                                        : is_below(x, lane[i], x, lane[best]);
      if (is_better) best = i;
    }
    result.set_integer(lane.number, best);
  });
  return e.finish(result);
}

inline const Constant* evaluate_cumsum(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  const Array total = Array::allocate(e.arena, x.type(), 1);
  const bool is_exclusive = e.node.option(option::kExclusive).integer() != 0;
  const bool is_reversed = e.node.option(option::kReverse).integer() != 0;
  for_each_lane(e.shape(0), listed_axis(e), [&](const Lane& lane) {
    total.set_integer(0, 0);
    for (int64_t i = 0; i < lane.length; ++i) {
      const int64_t at = lane[is_reversed ? lane.length - 1 - i : i];
      if (is_exclusive) result.set_from(at, total, 0);
      accumulate(Step::Add, total, 0, x, at);
      if (!is_exclusive) result.set_from(at, total, 0);
    }
  });
  return e.finish(result);
}

constexpr Primitive reduction(Builtin builtin) {
  return describe(builtin)
      .with_axes(AxisRule::ListedAxes)
      .with_traits(Trait::kReduces)
      .with_options(kReducerOptions)
      .with_evaluator(evaluate_reduction);
}

/// ARG_MAX or ARG_MIN as TFLite has it: without the axis.
constexpr Primitive position(Builtin builtin) {
  return describe(builtin)
      .with_traits(Trait::kGivesPositions)
      .with_options(builtin == Builtin::ArgMax ? kArgMaxOptions : kArgMinOptions);
}

inline constexpr Primitive kSqueezedArgMax = position(Builtin::ArgMax);
inline constexpr Primitive kSqueezedArgMin = position(Builtin::ArgMin);

inline void lower_position(Node& node) {
  const Value kept = node.output();
  const Shape shape = kept.shape().without(axes_in(node.inputs[1])[0]);
  const Primitive& primitive = node.is(Builtin::ArgMax) ? kSqueezedArgMax : kSqueezedArgMin;
  replace(node,
          reshape(emit(primitive, node.inputs, {kept.type(), shape}, node.options), kept.shape()));
}

constexpr Primitive kept_position(Builtin builtin) {
  return position(builtin)
      .with_axes(AxisRule::ListedAxes)
      .with_evaluator(evaluate_position)
      .with_lowering(lower_position);
}

/// The reduction of no elements.
inline Value neutral_element(Graph& graph, Builtin builtin, Type type) {
  if (builtin == Builtin::Mean) return scalar(graph, type, NAN);
  const Step step = step_of(builtin);
  if (step == Step::Add || step == Step::Multiply)
    return scalar(graph, type, step == Step::Add ? 0 : 1);
  const bool is_maximum = step == Step::Maximum;
  if (is_float(type)) return scalar(graph, type, is_maximum ? -HUGE_VAL : HUGE_VAL);
  const int64_t highest = type == Type::Uint64 ? -1 : highest_integer(type);
  return integer_scalar(graph, type, is_maximum ? lowest_integer(type) : highest);
}

inline Value reduce(const Primitive& primitive, Value x, const Axes& axes) {
  Graph& graph = x.graph();
  Shape shape = x.shape();
  for (const int axis : axes) {
    require_axis(x, axis);
    shape[axis] = 1;
  }
  Axes long_axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] != x.dim(axis)) long_axes.push_back(axis);
  }
  if (long_axes.empty()) return x;
  if (x.size() == 0)
    return broadcast_to(neutral_element(graph, primitive.kernel.builtin, x.type()), shape);
  if (x.is_symbolic() && primitive.kernel.builtin != Builtin::Mean) {
    const Array dims = reduced(graph.arena, step_of(primitive.kernel.builtin),
                               dense(graph.arena, *x->constant, kSymbols), x.shape(), shape);
    return tabulate(graph, x.type(), shape, [&](int64_t i) { return dims.dim(i); });
  }
  return emit(primitive, {x, axis_list(graph, long_axes)}, shaped_like(x, shape),
              {{option::kKeepDims, true}});
}

inline Value find_position(const Primitive& primitive, Value x, int axis) {
  require_axis(x, axis);
  require(x.graph(), x.dim(axis) != 0, {"axis ", axis, " has no elements to choose from"});
  return emit(primitive, {x, axis_list(x.graph(), {axis})}, {Type::Int32, x.shape().with(axis, 1)},
              {{option::kOutputType, kInt32InSchema}});
}

}  // namespace reducing

inline constexpr Primitive kSum =
    reducing::reduction(Builtin::Sum).with_traits(Trait::kIgnoresSign);
inline constexpr Primitive kMean = reducing::reduction(Builtin::Mean).with_traits(Trait::kAverages);
inline constexpr Primitive kReduceProd = reducing::reduction(Builtin::ReduceProd);
inline constexpr Primitive kReduceMax =
    reducing::reduction(Builtin::ReduceMax).with_traits(Trait::kSelects);
inline constexpr Primitive kReduceMin =
    reducing::reduction(Builtin::ReduceMin).with_traits(Trait::kSelects);
inline constexpr Primitive kReduceAny = reducing::reduction(Builtin::ReduceAny);
inline constexpr Primitive kReduceAll = reducing::reduction(Builtin::ReduceAll);

// No axes means no reduction. Axes may repeat and come in any order.

inline Value reduce_sum(Value x, const Axes& axes) { return reducing::reduce(kSum, x, axes); }
/// The mean of integers is truncated.
inline Value reduce_mean(Value x, const Axes& axes) { return reducing::reduce(kMean, x, axes); }
inline Value reduce_prod(Value x, const Axes& axes) {
  return reducing::reduce(kReduceProd, x, axes);
}
inline Value reduce_any(Value x, const Axes& axes) { return reducing::reduce(kReduceAny, x, axes); }
inline Value reduce_all(Value x, const Axes& axes) { return reducing::reduce(kReduceAll, x, axes); }

inline Value reduce_max(Value x, const Axes& axes) {
  return x.type() == Type::Bool ? reduce_any(x, axes) : reducing::reduce(kReduceMax, x, axes);
}

inline Value reduce_min(Value x, const Axes& axes) {
  return x.type() == Type::Bool ? reduce_all(x, axes) : reducing::reduce(kReduceMin, x, axes);
}

inline constexpr Primitive kArgMax = reducing::kept_position(Builtin::ArgMax);
inline constexpr Primitive kArgMin = reducing::kept_position(Builtin::ArgMin);

/// The first position of the largest element, as int32.
inline Value arg_max(Value x, int axis) { return reducing::find_position(kArgMax, x, axis); }
inline Value arg_min(Value x, int axis) { return reducing::find_position(kArgMin, x, axis); }

inline constexpr Primitive kCumSum = describe(Builtin::CumSum)
                                         .with_axes(AxisRule::ListedAxes)
                                         .with_traits(Trait::kIgnoresSign)
                                         .with_options(kCumsumOptions)
                                         .with_evaluator(reducing::evaluate_cumsum);

/// An exclusive sum leaves out the element itself. A reversed one starts at the end.
inline Value cumsum(Value x, int axis, bool is_exclusive = false, bool is_reversed = false) {
  require_axis(x, axis);
  return emit(kCumSum, {x, axis_list(x.graph(), {axis})}, *x,
              {{option::kExclusive, is_exclusive}, {option::kReverse, is_reversed}});
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/infinity.hpp
// LiteRT's builtin arithmetic clamps its result to the largest float, as it would to an
// activation's bounds (kernels/kernel_util.h, CalculateActivationRange). A test for infinity or NaN
// therefore reads a copy of the last few nodes in which each infinity is put back.

ONNX2LITE_DETAIL_BEGIN

class InfinityRestorer {
 public:
  explicit InfinityRestorer(Graph& graph) {
    if (graph.origin) graph.origin->must_keep_infinity = true;
  }
  /// `x` as ONNX computes it. Further back than its own node, only the infinities that the model
  /// can make of ordinary values are looked for.
  Value restored(Value x, bool is_tested, int budget = kMostVisits) {
    x = x.current();
    const Node* node = x->producer;
    if (!node || !is_float(x.type()) || budget == 0) return x;
    if (!is_tested && !may_be_infinite(x)) return x;
    const bool clamps = node->has_option(option::kActivation);
    const Value y = recomputed(x, is_tested && !clamps, budget);
    if (!clamps) return y;
    const Value is_clamped = logical_and(abs(y) >= FLT_MAX, exceeds_largest_float(y));
    const Value unclamped =
        select(is_clamped, select(y > 0, HUGE_VAL, scalar_like(y, -HUGE_VAL)), y);
    return is_arithmetic(y) ? select(gives_nan(*y->producer), NAN, unclamped) : unclamped;
  }

  Value is_nan(Value x) {
    if (const Value hopeless =
            x.made_by(Builtin::Softmax) ? hopeless_lanes(x, kMostVisits) : Value()) {
      // Attention has this in every layer, so it takes one more operator, which XNNPACK runs.
      return not_equal(x, minimum(x, select(hopeless, -1, scalar_like(x, 2))));
    }
    const Value y = recomputed(x, false, kMostVisits);
    return is_arithmetic(y) ? broadcast_to(gives_nan(*y->producer), y.shape()) : not_equal(y, y);
  }

 private:
  static constexpr int kMostVisits = 128;

  /// The node that makes `x`, on restored operands.
  Value recomputed(Value x, bool are_operands_tested, int budget) {
    const Node* node = x->producer;
    if (!node || node->outputs.size() > 1) return x;
    if (const Value hopeless = hopeless_lanes(x, budget)) return select(hopeless, NAN, x);
    const AxisRule rule = node->primitive->axes;
    const bool passes_values_on = rule == AxisRule::Elementwise || rule == AxisRule::ListedAxes ||
                                  node->has(Trait::kMovesData);
    if (!passes_values_on) return x;
    if (node->origin && may_be_infinite(x)) node->origin->must_keep_infinity = true;
    const Span<Value> inputs = x.graph().arena.copy(node->inputs);
    for (Value& operand : inputs) {
      // A move hands on the NaNs of a softmax before it.
      const bool is_view = node->has(Trait::kView);
      if (operand)
        operand = restored(operand, are_operands_tested || is_view, share_of(budget, *node));
    }
    return same_elements(inputs, node->inputs) ? x : emit_like(*node, inputs, *x);
  }

  /// For the result of a softmax, the lanes whose largest score is infinite. Null if none can be.
  Value hopeless_lanes(Value x, int budget) {
    const bool is_softmax = x.made_by(Builtin::Softmax) || x.made_by(Builtin::LogSoftmax);
    const Value mask = is_softmax ? infinite_part(x->producer->inputs[0], budget - 1) : Value();
    if (!mask) return {};
    const Value lanes = with_rank(mask, x.rank());
    const Axes last{x.rank() - 1};
    Value hopeless = reduce_all(equal(lanes, -HUGE_VAL), last);
    if (widest_range(mask).high > FLT_MAX)
      hopeless = logical_or(hopeless, reduce_any(equal(lanes, HUGE_VAL), last));
    return is_all(hopeless, 0) ? Value() : hopeless;
  }

  static bool is_arithmetic(Value y) { return y->producer && detail::is_arithmetic(*y->producer); }

  static Value is_infinite(Value x) { return equal(abs(x), HUGE_VAL); }

  /// The clamp loses NaN too, in the kernels that broadcast, so this asks the operands.
  static Value gives_nan(const Node& node) {
    const Value a = node.inputs[0];
    const Value b = node.inputs[1];
    const auto both = [](Value p, Value q) {
      if (is_all(p, 0)) return p;
      return is_all(q, 0) ? q : logical_and(p, q);
    };
    Value is_undefined;
    if (node.is(Builtin::Mul)) {
      is_undefined =
          logical_or(both(is_infinite(a), equal(b, 0)), both(equal(a, 0), is_infinite(b)));
    } else if (node.is(Builtin::Div)) {
      is_undefined =
          logical_or(both(is_infinite(a), is_infinite(b)), both(equal(a, 0), equal(b, 0)));
    } else {
      is_undefined = both(is_infinite(b), equal(a, node.is(Builtin::Add) ? -b : b));
    }
    return logical_or(logical_or(not_equal(a, a), not_equal(b, b)), is_undefined);
  }

  /// Tells an overflow from a true result of the largest float, which a mask may well be, by
  /// working at a quarter of the scale.
  static Value exceeds_largest_float(Value y) {
    if (!is_arithmetic(y)) return scalar(y.graph(), Type::Bool, 1);
    const Node* node = y->producer;
    const Value a = node->inputs[0];
    const Value b = node->inputs[1];
    const bool adds = node->has(Trait::kAdds);
    const Value quarter = emit_like(*node, {a * 0.25, adds ? b * 0.25 : b}, *y);
    return logical_or(logical_not(abs(quarter) < 0x1p126), is_infinite(a));
  }

  /// Something that broadcasts to `scores` and is infinite where they are. It is mostly their mask,
  /// which is far smaller and shared by all layers. Null if they are finite.
  Value infinite_part(Value scores, int budget) {
    scores = scores.current();
    if (!may_be_infinite(scores)) return {};
    const Node* node = budget > 0 ? scores->producer : nullptr;
    if (!node) return scores;
    const auto is_ordinary = [](Value x) { return widest_range(x).magnitude() < 0x1p100; };
    if (node->is(Builtin::Add) && is_ordinary(node->inputs[0]))
      return infinite_part(node->inputs[1], budget - 1);
    if (node->is(Builtin::Add) && is_ordinary(node->inputs[1]))
      return infinite_part(node->inputs[0], budget - 1);
    if (!node->is(Builtin::SelectV2)) return restored(scores, false, budget);
    const auto part_or_zero = [&](Value x) {
      const Value part = infinite_part(x, share_of(budget, *node));
      return part ? part : scalar_like(x, 0);
    };
    const Value yes = part_or_zero(node->inputs[1]);
    return select(node->inputs[0], yes, part_or_zero(node->inputs[2]));
  }
};

/// What a comparison with infinity has to read in the place of `x`.
inline Value with_true_infinities(Value x) { return InfinityRestorer(x.graph()).restored(x, true); }

inline Value is_nan(Value x) { return InfinityRestorer(x.graph()).is_nan(x); }

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/wide_division.hpp
// Division of int64, for which TFLite has a remainder but no quotient.

ONNX2LITE_DETAIL_BEGIN

/// a / b, rounded down, with all 64 bits.
inline Value exact_floor_div(Value a, Value b) {
  if (a.type() != Type::Int64) return floor_div(a, b);
  if (is_all(b, 1) && b.rank() <= a.rank() && b.size() == 1) return a;
  // What is left divides evenly. Each estimate in float gets 21 more bits of the quotient right.
  constexpr int kEstimates = 3;
  const Value divisor = cast(b, Type::Float32);
  Value rest = a - floor_mod(a, b);
  Value quotient = scalar_like(a, 0);
  for (int i = 0; i < kEstimates; ++i) {
    const Value estimate = cast(round(cast(rest, Type::Float32) / divisor), Type::Int64);
    quotient = quotient + estimate;
    rest = rest - estimate * b;
  }
  return quotient;
}

/// Whether integers are known to be within int32, as sizes and positions are.
inline bool fits_int32(Value x, int steps = 6) {
  if (holds(Type::Int32, x.type())) return true;
  if (x.is_symbolic())
    return all_of(dims_in(x), [](Dim dim) {
      return dim.is_known() ? std::abs(dim.number()) <= INT32_MAX : as_atom(dim) != nullptr;
    });
  if (x.is_constant()) return estimated_range(x).magnitude() <= INT32_MAX;
  const Node* node = steps > 0 ? x->producer : nullptr;
  if (!node || node->is(Builtin::Concatenation)) return false;
  if (node->is(Builtin::Where)) return true;
  const bool keeps_size =
      node->has(Trait::kView) || is_any_of(*node, {Builtin::Cast, Builtin::Gather, Builtin::Div});
  return keeps_size && !is_float(node->inputs[0].type()) && fits_int32(node->inputs[0], steps - 1);
}

/// a / b for int64, rounded towards zero.
inline Value exact_truncated_div(Value a, Value b) {
  const Value rounds_up = logical_and(not_equal(floor_mod(a, b), 0), not_equal(a < 0, b < 0));
  return exact_floor_div(a, b) + cast(rounds_up, Type::Int64);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/arithmetic.hpp
// Arithmetic, comparisons and logic.

ONNX2LITE_DETAIL_BEGIN

template <Value (*Function)(Value)>
struct Unary {
  static Value build(Call& call) { return Function(call.input(0)); }
};

/// Before opset 7 the second operand may line up with the first from "axis" on.
inline Value second_operand(const Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  if (!call.has("axis") || !call.flag("broadcast")) return b;
  return reshape(b, b.shape() + ones(a.rank() - call.axis_of(a, 0) - b.rank()));
}

template <Value (*Function)(Value, Value)>
struct Binary {
  static Value build(Call& call) { return Function(call.input(0), second_operand(call)); }
};

/// Exporters also test for infinity by comparing with it, and for NaN by comparing x with x.
template <Value (*Function)(Value, Value)>
struct Comparison {
  static Value build(Call& call) {
    const Value a = call.input(0);
    const Value b = second_operand(call);
    if (!is_float(a.type())) return Function(a, b);
    if (a == b) {
      const Value of_equals = Function(scalar_like(a, 0), scalar_like(a, 0));
      return logical_and(logical_not(is_nan(a)), of_equals);
    }
    const auto is_infinity = [](Value x) { return std::isinf(uniform_number(x).value_or(0)); };
    if (is_infinity(b)) return Function(with_true_infinities(a), b);
    return Function(a, is_infinity(a) ? with_true_infinities(b) : b);
  }
};

template <Value (*Function)(Value, Value)>
struct Variadic {
  static Value build(Call& call) {
    Value result = call.input(0);
    for (const Value x : call.inputs().from(1)) result = Function(result, x);
    return result;
  }
};

namespace ops {

struct Add : Binary<(operator+)> {
  static constexpr OpInfo info{"Add", 1, "axis broadcast", "ADD"};
};
struct Sub : Binary<(operator-)> {
  static constexpr OpInfo info{"Sub", 1, "axis broadcast", "SUB"};
};
struct Mul : Binary<(operator*)> {
  static constexpr OpInfo info{"Mul", 1, "axis broadcast", "MUL"};
};
struct Div {
  static constexpr OpInfo info{"Div", 1, "axis broadcast", "DIV"};
  static Value build(Call& call) {
    const Value a = call.input(0);
    const Value b = second_operand(call);
    const Value quotient = a / b;
    // DIV takes no int64, and the other targets have none at all.
    const bool is_wide = a.type() == Type::Int64 && call.graph.profile.computes_in_int64;
    if (!is_wide || quotient->constant || quotient == a) return quotient;
    if (!fits_int32(a) || !fits_int32(b)) return exact_truncated_div(a, b);
    return cast(cast(a, Type::Int32) / cast(b, Type::Int32), Type::Int64);
  }
};
struct Sum : Variadic<(operator+)> {
  static constexpr OpInfo info{"Sum", 1, "", "ADD"};
};
struct Max : Variadic<maximum> {
  static constexpr OpInfo info{"Max", 1, "", "MAXIMUM"};
};
struct Min : Variadic<minimum> {
  static constexpr OpInfo info{"Min", 1, "", "MINIMUM"};
};
struct Neg : Unary<(operator-)> {
  static constexpr OpInfo info{"Neg", 1, "", "NEG"};
};
struct Abs : Unary<abs> {
  static constexpr OpInfo info{"Abs", 1, "", "ABS"};
};
struct Sign : Unary<sign> {
  static constexpr OpInfo info{"Sign", 9, "", "SIGN"};
};
struct Floor : Unary<floor> {
  static constexpr OpInfo info{"Floor", 1, "", "FLOOR"};
};
struct Ceil : Unary<ceil> {
  static constexpr OpInfo info{"Ceil", 1, "", "CEIL"};
};
struct Round : Unary<round> {
  static constexpr OpInfo info{"Round", 11, "", "ROUND"};
};
struct Sqrt : Unary<sqrt> {
  static constexpr OpInfo info{"Sqrt", 1, "", "SQRT"};
};
struct Exp : Unary<exp> {
  static constexpr OpInfo info{"Exp", 1, "", "EXP"};
};
struct Log : Unary<log> {
  static constexpr OpInfo info{"Log", 1, "", "LOG"};
};
struct Erf : Unary<erf> {
  static constexpr OpInfo info = delicate({"Erf", 9, "", "TANH MUL ADD"});
};

struct Mean {
  static constexpr OpInfo info{"Mean", 1, "", "ADD DIV"};
  static Value build(Call& call) { return Sum::build(call) / call.input_count(); }
};

struct Reciprocal {
  static constexpr OpInfo info{"Reciprocal", 1, "", "DIV"};
  static Value build(Call& call) { return 1 / call.input(0); }
};

struct Mod {
  static constexpr OpInfo info{"Mod", 10, "fmod", "FLOOR_MOD"};
  static Value build(Call& call) {
    const Value a = call.input(0);
    const Value b = call.input(1);
    if (!call.flag("fmod") || is_unsigned(a.type())) return floor_mod(a, b);
    return floor_mod(abs(a), abs(b)) * sign(a);
  }
};

struct Pow {
  static constexpr OpInfo info{"Pow", 1, "axis broadcast", "POW", "int64 is raised in 32 bits"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Value exponent = second_operand(call);
    const Type type = is_float(x.type()) || !is_float(exponent.type()) ? x.type() : exponent.type();
    if (is_float(type) || !may_be_negative(exponent))
      return cast(pow(cast(x, type), cast(exponent, type)), x.type());
    // POW takes no negative exponent for integers. It leaves a fraction, except of 1 and -1.
    const Value is_whole = logical_or(exponent >= 0, equal(abs(x), 1));
    return select(is_whole, pow(x, cast(abs(exponent), type)), 0);
  }

 private:
  static bool may_be_negative(Value x) {
    return is_signed(x.type()) && (!x.is_constant() || estimated_range(x).low < 0);
  }
};

struct Equal : Comparison<equal> {
  static constexpr OpInfo info{"Equal", 1, "axis broadcast", "EQUAL"};
};
struct Less : Comparison<(operator<)> {
  static constexpr OpInfo info{"Less", 1, "axis broadcast", "LESS"};
};
struct Greater : Comparison<(operator>)> {
  static constexpr OpInfo info{"Greater", 1, "axis broadcast", "LESS"};
};
struct LessOrEqual : Comparison<(operator<=)> {
  static constexpr OpInfo info{"LessOrEqual", 12, "", "LESS_EQUAL"};
};
struct GreaterOrEqual : Comparison<(operator>=)> {
  static constexpr OpInfo info{"GreaterOrEqual", 12, "", "LESS_EQUAL"};
};
struct And : Binary<logical_and> {
  static constexpr OpInfo info{"And", 1, "axis broadcast", "LOGICAL_AND"};
};
struct Or : Binary<logical_or> {
  static constexpr OpInfo info{"Or", 1, "axis broadcast", "LOGICAL_OR"};
};
struct Xor : Binary<not_equal> {
  static constexpr OpInfo info{"Xor", 1, "axis broadcast", "NOT_EQUAL"};
};
struct Not : Unary<logical_not> {
  static constexpr OpInfo info{"Not", 1, "", "LOGICAL_NOT"};
};

struct Where {
  static constexpr OpInfo info{"Where", 9, "", "SELECT_V2"};
  static Value build(Call& call) { return select(call.input(0), call.input(1), call.input(2)); }
};

struct IsNaN {
  static constexpr OpInfo info{"IsNaN", 9, "", "NOT_EQUAL"};
  static Value build(Call& call) { return is_nan(call.input(0)); }
};

struct IsInf {
  static constexpr OpInfo info{"IsInf", 10, "detect_negative detect_positive", "EQUAL"};
  static Value build(Call& call) {
    const Value x = with_true_infinities(call.input(0));
    const bool negative = call.flag("detect_negative", true);
    const bool positive = call.flag("detect_positive", true);
    if (negative != positive) return equal(x, negative ? -HUGE_VAL : HUGE_VAL);
    return negative ? equal(abs(x), HUGE_VAL) : full(call.graph, Type::Bool, x.shape(), 0);
  }
};

struct Cast {
  static constexpr OpInfo info{"Cast", 6, "to saturate round_mode", "CAST",
                               "no strings, float8 or 4-bit types"};
  static void build(Call& call) {
    call.set_typed_output(0, cast(call.input(0), element_type(call.graph, call.integer("to"))));
  }
};

struct CastLike {
  static constexpr OpInfo info{"CastLike", 15, "saturate round_mode", "CAST", "as Cast"};
  static void build(Call& call) {
    if (call.operand(1).bits % 8 != 0)
      call.unsupported({"integers of less than 8 bits are supported as weights only"});
    call.set_typed_output(0, cast(call.input(0), call.operand(1).declared));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/softmax.hpp
// Normalizations along one axis. TFLite's work on the last, so any other is moved there and back.

ONNX2LITE_DETAIL_BEGIN

/// L2_NORMALIZATION divides by no less than this (kernels/l2norm.cc).
inline constexpr double kLeastL2Norm = 1e-6;

namespace lanewise {

inline Value along(const Primitive& primitive, Value x, int axis, OptionList options = {}) {
  require_axis(x, axis);
  require(x.graph(), is_float(x.type()), {"the input must be floating-point, not ", x.type()});
  const int last = x.rank() - 1;
  const Value moved = move_axis(x, axis, last);
  return move_axis(emit(primitive, {moved}, *moved, options), last, axis);
}

}  // namespace lanewise

namespace option {
inline constexpr OptionKey kBeta{"beta", OptionKey::kFloat};
}  // namespace option

inline constexpr OptionsTable kSoftmaxOptions = options_table(UnionTag{9}, option::kBeta);
inline constexpr RangeRule kSoftmaxRanges{Range{0, 1}};
inline constexpr Primitive kSoftmax = describe(Builtin::Softmax)
                                          .with_axes(AxisRule::LastAxis)
                                          .with_ranges(kSoftmaxRanges)
                                          .with_options(kSoftmaxOptions);

inline Value softmax(Value x, int axis) {
  return lanewise::along(kSoftmax, x, axis, {{option::kBeta, 1.0F}});
}

inline constexpr Primitive kLogSoftmax =
    describe(Builtin::LogSoftmax).with_axes(AxisRule::LastAxis);

inline Value log_softmax(Value x, int axis) { return lanewise::along(kLogSoftmax, x, axis); }

/// The kernel takes no fused activation, so that slot stays empty.
inline constexpr OptionsTable kL2NormOptions = options_table(UnionTag{12}, option::kUnused);
inline constexpr Primitive kL2Normalization =
    describe(Builtin::L2Normalization).with_axes(AxisRule::LastAxis).with_options(kL2NormOptions);

/// x / max(norm, kLeastL2Norm)
inline Value l2_normalization(Value x, int axis) {
  return lanewise::along(kL2Normalization, x, axis);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/activation.hpp
// Activations, and the softmax family.

ONNX2LITE_DETAIL_BEGIN

inline Value hard_sigmoid(Value x, double alpha, double beta) {
  return clamp(x * (6 * alpha) + 6 * beta, 0, 6) * (1.0 / 6);
}

/// x where it is positive, else alpha * (exp(x) - 1).
inline Value scaled_elu(Value x, double alpha) {
  return leaky_relu(elu(x), static_cast<float>(alpha));
}

inline Value softsign(Value x) { return x / (abs(x) + 1); }

/// Before opset 13 these work on all axes from "axis" on, as one.
inline Value along_old_or_new_axis(Value (*function)(Value, int), Value x, int axis,
                                   int64_t opset) {
  if (opset >= 13) return function(x, axis);
  return reshape(
      function(reshape(x, x.shape().first(axis) + Shape{product(x.shape().from(axis))}), axis),
      x.shape());
}

template <Value (*Function)(Value, int)>
struct AlongAxis {
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    return along_old_or_new_axis(
        Function, x, call.axis_of(x, call.opset < 13 ? std::min(1, x.rank() - 1) : -1), call.opset);
  }
};

inline Value hardmax(Value x, int axis) {
  return cast(equal(arg_max(x, axis), positions_along(x.graph(), x.shape(), axis)), x.type());
}

namespace ops {

struct Relu : Unary<relu> {
  static constexpr OpInfo info{"Relu", 1, "", "RELU"};
};
struct Sigmoid : Unary<sigmoid> {
  static constexpr OpInfo info{"Sigmoid", 1, "", "LOGISTIC"};
};
struct Tanh : Unary<tanh> {
  static constexpr OpInfo info{"Tanh", 1, "", "TANH"};
};
struct HardSwish : Unary<hard_swish> {
  static constexpr OpInfo info{"HardSwish", 14, "", "HARD_SWISH"};
};
struct Softplus : Unary<softplus> {
  static constexpr OpInfo info = delicate({"Softplus", 1, "", "EXP DIV MUL"});
};
struct Softsign : Unary<softsign> {
  static constexpr OpInfo info{"Softsign", 1, "", "ABS DIV"};
};
struct Softmax : AlongAxis<softmax> {
  static constexpr OpInfo info{"Softmax", 1, "axis", "SOFTMAX"};
};
struct LogSoftmax : AlongAxis<log_softmax> {
  static constexpr OpInfo info{"LogSoftmax", 1, "axis", "LOG_SOFTMAX"};
};
struct Hardmax : AlongAxis<hardmax> {
  static constexpr OpInfo info{"Hardmax", 1, "axis", "ARG_MAX EQUAL"};
};

struct LeakyRelu {
  static constexpr OpInfo info{"LeakyRelu", 1, "alpha", "LEAKY_RELU"};
  static Value build(Call& call) { return leaky_relu(call.input(0), call.real("alpha", 0.01F)); }
};

struct PRelu {
  static constexpr OpInfo info{"PRelu", 1, "", "PRELU"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    Value slope = call.input(1);
    if (call.opset < 7 && slope.rank() == 1 && x.rank() > 2) slope = along_axis(slope, 1, x.rank());
    if (!is_float(x.type())) return maximum(x, 0) + minimum(x, 0) * slope;
    return pointwise::binary(
        kPrelu, broadcast_to(x, broadcast_shape(call.graph, x.shape(), slope.shape())), slope);
  }
};

struct Elu {
  static constexpr OpInfo info{"Elu", 1, "alpha", "ELU"};
  static Value build(Call& call) {
    const float alpha = call.real("alpha", 1);
    return alpha == 1 ? elu(call.input(0)) : scaled_elu(call.input(0), alpha);
  }
};

struct Selu {
  static constexpr OpInfo info{"Selu", 1, "alpha gamma", "ELU MUL"};
  static Value build(Call& call) {
    return scaled_elu(call.input(0), call.real("alpha", 1.67326319F)) *
           call.real("gamma", 1.05070102F);
  }
};

struct Celu {
  static constexpr OpInfo info{"Celu", 12, "alpha", "ELU MUL"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const float alpha = call.real("alpha", 1);
    return alpha > 0 ? elu(x / alpha) * alpha : relu(x) + minimum((exp(x / alpha) - 1) * alpha, 0);
  }
};

struct HardSigmoid {
  static constexpr OpInfo info{"HardSigmoid", 1, "alpha beta", "MUL ADD"};
  static Value build(Call& call) {
    return hard_sigmoid(call.input(0), call.real("alpha", 0.2F), call.real("beta", 0.5F));
  }
};

struct ThresholdedRelu {
  static constexpr OpInfo info{"ThresholdedRelu", 10, "alpha", "LESS SELECT_V2"};
  static Value build(Call& call) {
    return select(call.input(0) > call.real("alpha", 1), call.input(0), 0);
  }
};

struct Shrink {
  static constexpr OpInfo info{"Shrink", 9, "bias lambd", "LESS SELECT_V2"};
  static Value build(Call& call) {
    const Type type = call.input(0).type();
    const Value x = cast(call.input(0), is_float(type) ? type : Type::Float32);
    const float bias = call.real("bias", 0);
    const float bound = call.real("lambd", 0.5F);
    return cast(select(x < -bound, x + bias, select(x > bound, x - bias, 0)), type);
  }
};

struct Gelu {
  static constexpr OpInfo info{"Gelu", 20, "approximate", "GELU"};
  static Value build(Call& call) {
    return call.choice("approximate", "none tanh") == "tanh" ? tanh_gelu(call.input(0))
                                                             : gelu(call.input(0));
  }
};

struct Mish {
  static constexpr OpInfo info = delicate({"Mish", 18, "", "EXP DIV MUL"});
  static Value build(Call& call) { return call.input(0) * tanh_of_softplus(call.input(0)); }
};

struct Swish {
  static constexpr OpInfo info{"Swish", 24, "alpha", "LOGISTIC MUL"};
  static Value build(Call& call) {
    return call.input(0) * sigmoid(call.input(0) * call.real("alpha", 1));
  }
};

struct Clip {
  static constexpr OpInfo info{"Clip", 1, "min max", "MAXIMUM MINIMUM"};
  static Value build(Call& call) {
    Value x = call.input(0);
    const Value low = call.optional_input(1);
    const Value high = call.optional_input(2);
    const std::optional<double> least = low ? uniform_number(low) : call.real("min", -HUGE_VALF);
    const std::optional<double> most = high ? uniform_number(high) : call.real("max", HUGE_VALF);
    if (x.type() == Type::Float32 && least && most) return clip(x, *least, *most);
    if (low || call.has("min")) x = maximum(x, low ? reshape(low, {}) : scalar_like(x, *least));
    return high || call.has("max") ? minimum(x, high ? reshape(high, {}) : scalar_like(x, *most))
                                   : x;
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/gather.hpp
// Joining tensors along an axis, and looking up positions along one.

ONNX2LITE_DETAIL_BEGIN
namespace gathering {

inline const Constant* evaluate_concat(const Evaluation& e) {
  const Array result = e.allocate(e.data_type());
  const int axis = e.node.option(option::kAxis).integer();
  const int64_t row = product(e.result().shape.from(axis)).number();
  int64_t offset = 0;
  for (int i = 0; i < e.operands.size(); ++i) {
    const Array part = e.input(i, result.type());
    const int64_t width = product(e.shape(i).from(axis)).number();
    for (int64_t r = 0; r * row < result.size(); ++r)
      result.copy_from(r * row + offset, part, r * width, width);
    offset += width;
  }
  return e.finish(result);
}

inline const Constant* evaluate_gather(const Evaluation& e) {
  const int axis = e.node.option(option::kAxis).integer();
  const int64_t length = e.shape(0)[axis].number();
  const int64_t width = product(e.shape(0).from(axis + 1)).number();
  const Array positions = e.input(1);
  // Encoded weights stay encoded if one scale serves them all.
  Constant result = *e.operands[0];
  const bool is_plain =
      any_of(result.walk, [](const Stride& loop) { return loop.scale_step != 0; });
  const Array data = is_plain ? e.input(0) : dense(e.arena, result.raw(), result.stored);
  const Array picked = e.allocate(data.type());
  for (int64_t i = 0; i * width < picked.size(); ++i) {
    const int64_t position = positions.integer(i % positions.size());
    e.require_position(position, length);
    picked.copy_from(i * width, data, (i / positions.size() * length + position) * width, width);
  }
  if (is_plain) return e.finish(picked);
  result.bytes = picked.bytes();
  result.walk = e.finish(picked)->walk;
  return e.arena.make(result);
}

/// The step between constant positions that rise evenly, else 0.
inline int64_t even_step(Value positions) {
  if (!positions.is_constant() || positions.size() == 0) return 0;
  const Array list = elements(positions);
  const int64_t step = list.size() > 1 ? list.integer(1) - list.integer(0) : 1;
  for (int64_t i = 1; i < list.size(); ++i) {
    if (list.integer(i) - list.integer(i - 1) != step) return 0;
  }
  return std::max<int64_t>(step, 0);
}

}  // namespace gathering

inline constexpr OptionsTable kConcatenationOptions = options_table(UnionTag{10}, option::kAxis);

inline constexpr Primitive kConcat = describe(Builtin::Concatenation)
                                         .with_axes(AxisRule::Join)
                                         .with_traits(Trait::kMovesData)
                                         .with_options(kConcatenationOptions)
                                         .with_evaluator(gathering::evaluate_concat);

inline Value concat(Span<const Value> parts, int axis) {
  Graph& graph = parts[0].graph();
  require_axis(parts[0], axis);
  Shape shape = parts[0].shape().with(axis, 0);
  Vector<Value> kept(graph.arena);
  for (const Value part : parts) {
    pointwise::require_same_type(parts[0], part);
    bool fits = part.rank() == shape.size();
    for (int other = 0; fits && other < shape.size(); ++other) {
      fits = other == axis || !surely_differ(part.dim(other), shape[other]);
      if (other != axis && part.dim(other).is_known()) shape[other] = part.dim(other);
    }
    require(graph, fits,
            {"cannot join ", parts[0].shape(), " and ", part.shape(), " along axis ", axis});
    shape[axis] = shape[axis] + part.dim(axis);
    if (part.dim(axis) != 0) kept.push_back(part);
  }
  if (kept.size() <= 1) return kept.empty() ? parts[0] : kept[0];
  return emit(kConcat, kept, shaped_like(kept[0], shape), {{option::kAxis, axis}});
}

/// Joins along a new axis.
inline Value stack(Span<const Value> parts, int axis) {
  const Span<Value> slabs = parts[0].graph().arena.copy(parts);
  for (Value& slab : slabs) slab = unsqueeze(slab, axis);
  return concat(slabs, axis);
}

inline constexpr OptionsTable kGatherOptions = options_table(UnionTag{23}, option::kAxis);

inline constexpr Primitive kGather = describe(Builtin::Gather)
                                         .with_axes(AxisRule::Lookup)
                                         .with_traits(Trait::kMovesData)
                                         .with_options(kGatherOptions)
                                         .with_evaluator(gathering::evaluate_gather);

/// The axes of `positions`, which are int32 and not negative, take the place of `axis`.
inline Value gather(Value x, Value positions, int axis) {
  require_axis(x, axis);
  const bool is_embedding = x.is_constant() && is_float(x.type()) && x.rank() > 1;
  if (is_embedding) mark_as_workload(positions);
  const Shape shape = x.shape().first(axis) + positions.shape() + x.shape().from(axis + 1);
  if (positions.is_symbolic() && positions.size() == 1 && !x->constant)
    return reshape(slice_axis(x, axis, dims_in(positions)[0], 1), shape);
  if (const int64_t step = gathering::even_step(positions)) {
    return reshape(slice_axis(x, axis, elements(positions).integer(0), positions.size(), step),
                   shape);
  }
  return reshape(
      emit(kGather, {x, flatten(positions)}, shaped_like(x, x.shape().with(axis, positions.size())),
           {{option::kAxis, axis}}),
      shape);
}

/// ONNX's indices as positions: int32, with the negative ones counted from `length`.
inline Value wrapped_positions(Value indices, Value length) {
  require(indices.graph(), is_integer(indices.type()),
          {"indices must be integers, not ", indices.type()});
  const Value positions = cast(indices, Type::Int32);
  return positions - maximum(minimum(positions, 0), -1) * length;
}

inline Value wrapped_positions(Value indices, Dim length) {
  if (indices.is_constant() && is_integer(indices.type())) {
    const Array list = elements(indices);
    bool has_negative = false;
    for (int64_t i = 0; i < list.size(); ++i) {
      const int64_t index = list.integer(i);
      require(indices.graph(), !surely_at_most(length, index) && !surely_less(length + index, 0),
              {"the index ", index, " is outside an axis of ", length});
      has_negative |= index < 0;
    }
    if (!has_negative) return cast(indices, Type::Int32);
  }
  return wrapped_positions(indices, dim_scalar(indices.graph(), length));
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/matmul.hpp
// Matrix products.

ONNX2LITE_DETAIL_BEGIN

namespace option {
inline constexpr OptionKey kAdjY{"adj_y", OptionKey::kByte};
inline constexpr OptionKey kAsymmetric{"asymmetric", OptionKey::kByte};
}  // namespace option

inline constexpr OptionsTable kFullyConnectedOptions = options_table(
    UnionTag{8}, option::kActivation, option::kUnused, option::kKeepNumDims, option::kAsymmetric);
inline constexpr OptionsTable kBatchMatMulOptions =
    options_table(UnionTag{101}, option::kUnused, option::kAdjY);

/// Multiply-adds up to which a product of constants is worked out while converting.
inline constexpr int64_t kFoldedProducts = int64_t{1} << 24;

/// Small products only, and in double. See calibration/ for the fast ones.
inline const Constant* evaluate_matmul(const Evaluation& e) {
  const bool is_dense = e.node.is(Builtin::FullyConnected);
  const Shape& shape = e.result().shape;
  const int64_t depth = e.shape(0).back().number();
  const int64_t columns = shape.back().number();
  if (saturating_multiply(product(shape).number(), depth) > kFoldedProducts) return nullptr;
  const auto operand = [&](int i) {
    if (is_dense) return e.input(i);
    const Shape whole = shape.first(shape.size() - 2) + e.shape(i).from(e.shape(i).size() - 2);
    return dense(e.arena, *broadcast_walk(e.arena, *e.operands[i], e.shape(i), whole),
                 e.result().type);
  };
  const Array a = operand(0);
  const Array b = operand(1);
  const Array bias = e.node.input(2) ? e.input(2) : Array();
  const Array result = e.allocate();
  const int64_t rows = is_dense ? a.size() / depth : shape[shape.size() - 2].number();
  const bool has_rows_of_b = is_dense || e.node.option(option::kAdjY) != 0;
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t first =
        i / columns / rows * depth * columns + i % columns * (has_rows_of_b ? depth : 1);
    double sum = bias.size() > 0 ? bias.real(i % columns) : 0;
    for (int64_t k = 0; k < depth; ++k) {
      // Products of floats are exact in double, so contracting to FMA changes nothing.
      sum += a.real(i / columns * depth + k) * b.real(first + k * (has_rows_of_b ? 1 : columns));
    }
    result.set_real(i, sum);
  }
  return e.finish(result);
}

inline constexpr Primitive kFullyConnected = describe(Builtin::FullyConnected)
                                                 .with_axes(AxisRule::LastAxis)
                                                 .with_roles(Role::Data, Role::Weights, Role::Bias)
                                                 .with_options(kFullyConnectedOptions)
                                                 .with_evaluator(evaluate_matmul);
inline constexpr Primitive kBatchMatMul = describe(Builtin::BatchMatMul)
                                              .with_roles(Role::Data, Role::Data)
                                              .with_options(kBatchMatMulOptions)
                                              .with_evaluator(evaluate_matmul);

/// x · weightsᵀ + bias along the last axis. The bias may be null.
inline Value fully_connected(Value x, Value weights, Value bias = {}) {
  mark_as_workload(x);
  const Shape shape = x.shape().with(x.rank() - 1, weights.dim(0));
  return emit(kFullyConnected, {x, weights, bias}, {x.type(), shape},
              {{option::kKeepNumDims, true}});
}

/// As NumPy's matmul.
inline Value matmul(Value a, Value b) {
  Graph& graph = a.graph();
  pointwise::require_same_type(a, b);
  require(graph, a.rank() > 0 && b.rank() > 0, {"a scalar is no matrix"});
  if (a.rank() == 1 || b.rank() == 1) {
    const Value y =
        matmul(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
    const Value rows = a.rank() == 1 ? squeeze(y, {y.rank() - 2}) : y;
    return b.rank() == 1 ? squeeze(rows, {rows.rank() - 1}) : rows;
  }
  require(graph, !surely_differ(a.dim(-1), b.dim(-2)),
          {"cannot multiply the matrices ", a.shape(), " and ", b.shape()});
  const Shape batch =
      broadcast_shape(graph, a.shape().first(a.rank() - 2), b.shape().first(b.rank() - 2));
  const Shape shape = batch + Shape{a.dim(-2), b.dim(-1)};
  if (a.dim(-1) == 0) return full(graph, a.type(), shape, 0);
  if (!is_float(a.type())) {  // BATCH_MATMUL takes no plain integers.
    const Value terms = unsqueeze(a, a.rank()) * unsqueeze(b, b.rank() - 2);
    return reshape(reduce_sum(terms, {terms.rank() - 2}), shape);
  }
  const auto is_one_matrix = [](Value x) {
    return x.is_constant() && x.size() == x.dim(-2) * x.dim(-1);
  };
  const auto matrix_of = [](Value x) { return reshape(x, x.shape().from(x.rank() - 2)); };
  if (is_one_matrix(b)) return reshape(fully_connected(a, transpose_matrices(matrix_of(b))), shape);
  if (is_one_matrix(a)) {
    return reshape(transpose_matrices(fully_connected(transpose_matrices(b), matrix_of(a))), shape);
  }
  return emit(kBatchMatMul, {with_rank(a, shape.size()), with_rank(b, shape.size())},
              {a.type(), shape});
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/pad.hpp
// Borders around a tensor. The widths are not negative.

ONNX2LITE_DETAIL_BEGIN
namespace padding {

inline const Constant* evaluate(const Evaluation& e) {
  const Array x = e.input(0, e.data_type());
  const Array widths = e.input(1);
  const Array result = e.allocate(x.type());
  const Array filler = e.operands.size() > 2 ? e.input(2, x.type()) : Array();
  const Shape& from = e.shape(0);
  const Shape& to = e.result().shape;
  if (e.result().quantization) return nullptr;
  for (int64_t i = 0; i < result.size(); ++i) {
    int64_t source = 0;
    int64_t step = 1;
    int64_t rest = i;
    bool is_inside = true;
    for (int axis = to.size(); axis-- > 0; rest /= to[axis].number()) {
      const int64_t length = from[axis].number();
      int64_t position = rest % to[axis].number() - widths.integer(int64_t{2} * axis);
      if (e.node.is(Builtin::MirrorPad))
        position = length - 1 - std::abs(length - 1 - std::abs(position));
      is_inside &= position >= 0 && position < length;
      source += position * step;
      step *= length;
    }
    if (is_inside || filler.size() > 0) {
      result.copy_from(i, is_inside ? x : filler, is_inside ? source : 0, 1);
    } else {
      result.set_integer(i, 0);
    }
  }
  return e.finish(result);
}

constexpr Primitive primitive(Builtin builtin) {
  return describe(builtin)
      .with_axes(AxisRule::Tables)
      .with_roles(Role::Data, Role::Offsets, Role::Data)
      .with_traits(Trait::kMovesData)
      .with_evaluator(evaluate);
}

inline Value surround(const Primitive& primitive, Value x, const Shape& before, const Shape& after,
                      Value filler = {}) {
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis)
    shape[axis] = before[axis] + shape[axis] + after[axis];
  if (shape == x.shape()) return x;
  if (x.size() == 0 && !x->quantization)
    return broadcast_to(filler ? filler : scalar_like(x, 0), shape);
  const Value widths = tabulate(x.graph(), Type::Int32, {x.rank(), 2}, [&](int64_t i) {
    return (i % 2 == 0 ? before : after)[static_cast<int>(i / 2)];
  });
  const Value operands[] = {x, widths, filler};
  return emit(primitive, {operands, filler ? 3 : 2}, shaped_like(x, shape));
}

}  // namespace padding

namespace option {
inline constexpr OptionKey kMode{"mode", OptionKey::kByte};
}  // namespace option

inline constexpr OptionsTable kMirrorPadOptions = options_table(UnionTag{77}, option::kMode);

inline constexpr Primitive kPad = padding::primitive(Builtin::Pad);
inline constexpr Primitive kPadWith = padding::primitive(Builtin::PadV2);
inline constexpr Primitive kMirrorPad =
    padding::primitive(Builtin::MirrorPad).with_options(kMirrorPadOptions);

/// Fills with zeros, or with a scalar.
inline Value pad(Value x, const Shape& before, const Shape& after, Value filler = {}) {
  if (!filler || is_all(filler, 0)) return padding::surround(kPad, x, before, after);
  pointwise::require_same_type(x, filler);
  return padding::surround(kPadWith, x, before, after, reshape(filler, {}));
}

inline Value pad_axis(Value x, int axis, Dim before, Dim after, Value filler = {}) {
  return pad(x, zeros(x.rank()).with(axis, before), zeros(x.rank()).with(axis, after), filler);
}

/// Reflects about the outermost elements. Each width is less than the length of its axis.
inline Value mirror_pad(Value x, const Shape& before, const Shape& after) {
  return padding::surround(kMirrorPad, x, before, after);
}

/// As pad(), but a negative width cuts that many elements off.
inline Value pad_or_crop(Value x, const Shape& before, const Shape& after, Value filler = {}) {
  Shape added_before, added_after, first, shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    added_before.push_back(maximum(before[axis], 0));
    added_after.push_back(maximum(after[axis], 0));
    first.push_back(added_before[axis] - before[axis]);
    shape.push_back(before[axis] + x.dim(axis) + after[axis]);
  }
  return slice(pad(x, added_before, added_after, filler), first, shape);
}

/// Puts `step - 1` zeros behind each element of an axis.
inline Value spread(Value x, int axis, Dim step) {
  if (step == 1) return x;
  return reshape(pad_axis(unsqueeze(x, axis + 1), axis + 1, 0, step - 1),
                 x.shape().with(axis, x.dim(axis) * step));
}

/// What a node of the pad family adds to each axis.
struct PadWidths {
  Shape before;
  Shape after;
};

inline PadWidths widths_of(const Node& padding) {
  const Span<const Dim> table = dims_in(padding.inputs[1]);
  PadWidths widths;
  for (int i = 0; i < table.size(); i += 2) {
    widths.before.push_back(table[i]);
    widths.after.push_back(table[i + 1]);
  }
  return widths;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/attention.hpp
// Attention and rotary embeddings.

ONNX2LITE_DETAIL_BEGIN

/// From [batch, length, heads * size] to [batch, heads, length, size].
inline Value split_heads(Value x, Dim heads) {
  require(x.graph(), x.rank() == 3, {"the shape ", x.shape(), " is not [batch, length, features]"});
  return move_axis(reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}), 2, 1);
}

inline Value join_heads(Value x) {
  return reshape(move_axis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

/// Multiplies [batch, heads, ...] by matrices that several heads may share, without copying those.
inline Value headwise_product(Value x, Value shared) {
  const Dim groups = shared.dim(1);
  const Value y = matmul(
      reshape(x, {x.dim(0), groups, floor_div(x.dim(1), groups) * x.dim(2), x.dim(3)}), shared);
  return reshape(y, {y.dim(0), x.dim(1), x.dim(2), y.dim(3)});
}

inline Value attention_scores(Value query, Value key, float scale) {
  const Value factor =
      scale == 0 ? rsqrt(dim_like(query, query.dim(3))) : scalar_like(query, scale);
  return headwise_product(query * factor, transpose_matrices(key));
}

/// 0 where `is_visible`, else `penalty`.
inline Value mask_bias(Value is_visible, Value like, double penalty) {
  return select(is_visible, 0, scalar_like(like, penalty));
}

/// Whether each key comes no later than each query, of which the first is at `first_query`.
inline Value causal_mask(Value scores, Value first_query) {
  Graph& graph = scores.graph();
  const Shape matrix = scores.shape().from(2);
  return positions_along(graph, matrix, 1) <= positions_along(graph, matrix, 0) + first_query;
}

inline Value length_mask(Value scores, Value lengths) {
  return iota(scores.graph(), scores.dim(3)) < along_axis(cast(lengths, Type::Int32), 0, 4);
}

namespace ops {

struct Attention {
  static constexpr OpInfo info{
      "Attention", 23,
      "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
      "BATCH_MATMUL SOFTMAX"};
  static void build(Call& call) {
    const bool is_joined = call.input(0, 3, 4).rank() == 3;
    const auto with_heads = [&](int index, const char* heads, Value past) {
      const Value x =
          is_joined ? split_heads(call.input(index), call.count(heads)) : call.input(index, 4, 4);
      return past ? concat({past, x}, 2) : x;
    };
    const Value past = call.optional_input(4);
    const Value key = with_heads(1, "kv_num_heads", past);
    const Value value = with_heads(2, "kv_num_heads", call.optional_input(5));
    const Value products =
        attention_scores(with_heads(0, "q_num_heads", {}), key, call.real("scale", 0));
    const float cap = call.real("softcap", 0);
    const Value capped = cap > 0 ? tanh(products / cap) * cap : products;
    const Value bias = bias_of(call, products);
    // A query that sees no key gets zeros. Its bias is lifted, so that the softmax stays finite.
    const Value sees_keys = queries_that_see(call, bias);
    const Value weights = softmax(capped + select(sees_keys, bias, 0), 3);
    const Value kept = cast(sees_keys, weights.type());
    const Value y = headwise_product(weights, value) * kept;
    const Value stages[] = {products, capped, capped + bias, weights * kept};
    call.set_output(0, is_joined ? join_heads(y) : y);
    call.set_output(1, key);
    call.set_output(2, value);
    call.set_output(3, stages[call.axis(call.integer("qk_matmul_output_mode", 0), 4)]);
  }

 private:
  /// The place of the first query among the keys. In a cache of fixed size the queries are the
  /// last of the valid places.
  static Value first_query(const Call& call, Value scores) {
    if (const Value past = call.optional_input(4)) return dim_scalar(call.graph, past.dim(2));
    const Value lengths = call.optional_input(6);
    if (!lengths) return dim_scalar(call.graph, 0);
    return along_axis(cast(lengths, Type::Int32), 0, 4) - dim_scalar(call.graph, scores.dim(2));
  }

  /// All the masks as one addend.
  static Value bias_of(const Call& call, Value scores) {
    Value bias = scalar_like(scores, 0);
    const auto hide_unless = [&](Value is_visible) { bias = select(is_visible, bias, -HUGE_VAL); };
    if (const Value mask = call.optional_input(3)) {
      bias = mask.type() == Type::Bool ? mask_bias(mask, scores, -HUGE_VAL)
                                       : cast(mask, scores.type());
      bias = with_rank(bias, 4);
      bias = pad_axis(bias, 3, 0, maximum(scores.dim(3) - bias.dim(3), 0),
                      scalar_like(bias, -HUGE_VAL));
    }
    if (call.flag("is_causal")) hide_unless(causal_mask(scores, first_query(call, scores)));
    if (const Value lengths = call.optional_input(6)) hide_unless(length_mask(scores, lengths));
    return bias;
  }

  static Value queries_that_see(const Call& call, Value bias) {
    const Value mask = call.optional_input(3);
    const bool may_hide = mask && (mask.type() == Type::Bool || may_be_infinite(mask));
    const Value all = scalar(call.graph, Type::Bool, 1);
    // A causal mask alone leaves each query the first key.
    if (!may_hide && !call.optional_input(6)) return all;
    const Value sees = reduce_any(with_rank(with_true_infinities(bias), 4) > -HUGE_VAL, {3});
    return is_all(sees, 1) ? all : sees;
  }
};

struct RotaryEmbedding {
  static constexpr OpInfo info{"RotaryEmbedding", 23, "interleaved num_heads rotary_embedding_dim",
                               "GATHER MUL CONCATENATION"};
  static Value build(Call& call) {
    const Value input = call.input(0, 3, 4);
    const Value x = input.rank() == 3 ? split_heads(input, call.count("num_heads")) : input;
    const Dim width =
        call.flag("rotary_embedding_dim") ? call.count("rotary_embedding_dim") : x.dim(3);
    const Dim half = floor_div(width, 2);
    const auto angles = [&](int index) {
      const Value positions = call.optional_input(3);
      const Value table = positions ? gather(call.input(index), cast(positions, Type::Int32), 0)
                                    : call.input(index);
      return unsqueeze(slice_axis(table, 2, 0, half), 1);
    };
    const bool is_interleaved = call.flag("interleaved");
    const Value a = slice_axis(x, 3, 0, half, is_interleaved ? 2 : 1);
    const Value b = slice_axis(x, 3, is_interleaved ? 1 : half, half, is_interleaved ? 2 : 1);
    const Value pairs = stack({a * angles(1) - b * angles(2), a * angles(2) + b * angles(1)},
                              is_interleaved ? 4 : 3);
    const Value y = concat(
        {reshape(pairs, x.shape().with(3, width)), slice_axis(x, 3, width, x.dim(3) - width)}, 3);
    return input.rank() == 3 ? join_heads(y) : y;
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/bitwise.hpp
// Operators on bits. TFLite has only XOR and a right shift, on 32 bits at most.

ONNX2LITE_DETAIL_BEGIN
namespace bitwise {

/// From (a + b) / 2 = (a & b) + (a ^ b) / 2, halved first so that nothing overflows.
inline Value both(Value a, Value b) {
  const auto half = [](Value x) { return right_shift(x, scalar_like(x, 1)); };
  return half(a) + half(b) + (a - half(a) * 2) * (b - half(b) * 2) - half(bitwise_xor(a, b));
}

inline Value either(Value a, Value b) { return bitwise_xor(bitwise_xor(a, b), both(a, b)); }

/// Works on int32: on the two halves of a 64-bit type, and on the others widened.
template <Value (*Function)(Value, Value)>
struct OnWords {
  static Value build(Call& call) {
    const Value a = call.input(0);
    const Value b = call.input(1);
    pointwise::require_same_type(a, b);
    call.require(is_integer(a.type()), {"the inputs must be integers, not ", a.type()});
    if (size_of(a.type()) < 8 || !call.graph.profile.computes_in_int64) {
      return cast(Function(cast(a, Type::Int32), cast(b, Type::Int32)), a.type());
    }
    const auto halves = [](Value x) {
      return emit(kBitcast, {x}, {Type::Int32, x.shape() + Shape{2}});
    };
    const Value y = Function(halves(a), halves(b));
    return emit(kBitcast, {y}, {a.type(), y.shape().first(y.rank() - 1)});
  }
};

}  // namespace bitwise

namespace ops {

struct BitwiseAnd : bitwise::OnWords<bitwise::both> {
  static constexpr OpInfo info{"BitwiseAnd", 18, "", "BITWISE_XOR RIGHT_SHIFT"};
};
struct BitwiseOr : bitwise::OnWords<bitwise::either> {
  static constexpr OpInfo info{"BitwiseOr", 18, "", "BITWISE_XOR RIGHT_SHIFT"};
};
struct BitwiseXor : bitwise::OnWords<bitwise_xor> {
  static constexpr OpInfo info{"BitwiseXor", 18, "", "BITWISE_XOR"};
};

struct BitwiseNot {
  static constexpr OpInfo info{"BitwiseNot", 18, "", "SUB"};
  static Value build(Call& call) {
    return integer_scalar(call.graph, call.input(0).type(), -1) - call.input(0);
  }
};

struct BitShift {
  static constexpr OpInfo info{"BitShift", 11, "direction", "MUL RIGHT_SHIFT",
                               "uint32 and uint64 shift right in 31 bits"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    call.require(is_unsigned(x.type()), {"the inputs must be unsigned, not ", x.type()});
    const Value count = cast(call.input(1), Type::Int32);
    if (call.choice("direction", "LEFT RIGHT") == "RIGHT")
      return right_shift(x, cast(minimum(count, 31), x.type()));
    const Value powers = tabulate(call.graph, x.type(), {65},
                                  [](int64_t i) { return i < 64 ? uint64_t{1} << i : 0; });
    return x * gather(powers, minimum(count, 64), 0);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/sequence.hpp
// Sequences and optionals, which exist only while converting.

ONNX2LITE_DETAIL_BEGIN

namespace option {
inline constexpr OptionKey kStacked{"stacked", OptionKey::kByte};
inline constexpr OptionKey kNothing{"nothing", OptionKey::kByte};
}  // namespace option

inline constexpr OptionsTable kSequenceOptions =
    options_table(UnionTag{0}, option::kStacked, option::kNothing);

/// Holds its elements as operands. One that a WHILE carries is stacked: its one operand has an
/// element at each position of its first axis.
inline constexpr Primitive kSequence = describe(Builtin::Sequence).with_options(kSequenceOptions);

inline Value sequence_of(Graph& graph, Span<const Value> elements, OptionList options = {}) {
  return emit(new_node(graph, kSequence, elements, {TensorInfo{}}, options))[0];
}

inline Value stacked_sequence(Value tensor) {
  return sequence_of(tensor.graph(), {tensor}, {{option::kStacked, true}});
}

class SequenceView {
 public:
  SequenceView(Graph& graph, Value sequence)
      : graph_(graph), node_(sequence.made_by(Builtin::Sequence)) {
    require(graph, node_ != nullptr, {"the input must be a sequence"});
  }

  bool is_stacked() const { return node_->option(option::kStacked) != 0; }
  Dim length() const { return is_stacked() ? node_->inputs[0].dim(0) : node_->inputs.size(); }

  Span<Value> elements() const {
    if (!is_stacked()) return node_->inputs;
    const Span<Value> parts = graph_.arena.array<Value>(fixed(length()));
    for (int i = 0; i < parts.size(); ++i) parts[i] = part_at(node_->inputs[0], 0, i);
    return parts;
  }

  Value stacked() const {
    if (is_stacked()) return node_->inputs[0];
    const Span<Value> parts = node_->inputs;
    if (parts.empty() || any_of(parts, [&](Value x) { return x.shape() != parts[0].shape(); })) {
      unsupported(graph_, {"here the elements of a sequence must share a shape"});
    }
    return stack(parts, 0);
  }

  /// `spare` is 1 where the position may be the length itself.
  int position(Dim given, int spare) const {
    const int64_t count = fixed(length());
    require(graph_, fixed(given) >= -count && given.number() < count + spare,
            {"the position ", given, " is outside a sequence of ", count});
    return static_cast<int>(given.number() + (given.number() < 0 ? count : 0));
  }

  /// With `removed` elements from `first` on giving way to `added`.
  Value spliced(int first, int removed, Span<const Value> added) const {
    Vector<Value> parts(graph_.arena);
    parts.append(elements().first(first));
    parts.append(added);
    parts.append(elements().from(first + removed));
    return sequence_of(graph_, parts);
  }

 private:
  Graph& graph_;
  const Node* node_;
};

inline bool is_present(Value optional) {
  const Node* node = optional.made_by(Builtin::Sequence);
  return optional && (!node || node->option(option::kNothing) == 0);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/sequence.hpp
// Sequences and optionals inside a graph. They exist only while converting.

ONNX2LITE_DETAIL_BEGIN

namespace ops {

struct SequenceEmpty {
  static constexpr OpInfo info{"SequenceEmpty", 11, "dtype"};
  static Value build(Call& call) { return sequence_of(call.graph, {}); }
};

struct SequenceConstruct {
  static constexpr OpInfo info{"SequenceConstruct", 11};
  static Value build(Call& call) { return sequence_of(call.graph, call.inputs()); }
};

struct SequenceLength {
  static constexpr OpInfo info{"SequenceLength", 11};
  static Value build(Call& call) {
    return dim_scalar(call.graph, SequenceView(call.graph, call.any_input(0)).length(),
                      Type::Int64);
  }
};

struct SequenceAt {
  static constexpr OpInfo info{"SequenceAt", 11, "", "GATHER",
                               "a live position needs elements of one shape"};
  static Value build(Call& call) {
    const SequenceView sequence(call.graph, call.any_input(0));
    if (!sequence.is_stacked() && call.input(1).is_constant())
      return sequence.elements()[sequence.position(call.size_input(1), 0)];
    return gather(sequence.stacked(),
                  wrapped_positions(reshape(call.input(1), {}), sequence.length()), 0);
  }
};

struct SequenceInsert {
  static constexpr OpInfo info{"SequenceInsert", 11, "", "", "a constant position"};
  static Value build(Call& call) {
    const SequenceView sequence(call.graph, call.any_input(0));
    if (sequence.is_stacked() && !call.optional_input(2)) {
      const Value row = unsqueeze(call.input(1), 0);
      if (row.shape().from(1) != sequence.stacked().shape().from(1))
        call.unsupported({"a sequence that grows in a loop needs elements of one shape"});
      return stacked_sequence(concat({sequence.stacked(), row}, 0));
    }
    return sequence.spliced(
        sequence.position(call.optional_input(2) ? call.size_input(2) : sequence.length(), 1), 0,
        {call.input(1)});
  }
};

struct SequenceErase {
  static constexpr OpInfo info{"SequenceErase", 11, "", "", "a constant position"};
  static Value build(Call& call) {
    const SequenceView sequence(call.graph, call.any_input(0));
    return sequence.spliced(sequence.position(call.optional_input(1) ? call.size_input(1) : -1, 0),
                            1, {});
  }
};

struct SplitToSequence {
  static constexpr OpInfo info{"SplitToSequence", 11, "axis keepdims", "SLICE",
                               "the number of parts must be known"};
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, 0);
    const Value split = call.optional_input(1);
    if (!split) {
      const Value moved = move_axis(x, axis, 0);
      return stacked_sequence(call.flag("keepdims", true) ? unsqueeze(moved, axis + 1) : moved);
    }
    const Span<const Dim> sizes = dims_in(split);
    const int64_t count =
        split.rank() > 0 ? sizes.size() : fixed(ceil_div(x.dim(axis), maximum(sizes[0], 1)));
    Vector<Value> parts(call.graph.arena);
    Dim first = 0;
    for (int64_t i = 0; i < count; ++i) {
      parts.push_back(slice_axis(
          x, axis, first,
          split.rank() > 0 ? maximum(sizes[i], 0) : minimum(sizes[0], x.dim(axis) - first)));
      first = first + parts.back().dim(axis);
    }
    return sequence_of(call.graph, parts);
  }
};

struct ConcatFromSequence {
  static constexpr OpInfo info{"ConcatFromSequence", 11, "axis new_axis", "CONCATENATION"};
  static Value build(Call& call) {
    const SequenceView sequence(call.graph, call.any_input(0));
    call.require(sequence.length() != 0, {"the sequence is empty"});
    const int added = call.flag("new_axis") ? 1 : 0;
    if (!sequence.is_stacked()) {
      const int axis = call.axis(call.integer("axis"), sequence.elements()[0].rank() + added);
      return (added == 1 ? stack : concat)(sequence.elements(), axis);
    }
    const int axis = call.axis(call.integer("axis"), sequence.stacked().rank() - 1 + added);
    const Value y = move_axis(sequence.stacked(), 0, axis);
    return added == 1
               ? y
               : reshape(y, y.shape().without(axis).with(axis, y.dim(axis) * y.dim(axis + 1)));
  }
};

struct SequenceMap {
  static constexpr OpInfo info{"SequenceMap", 17, "body", "", "the length must be known"};
  static void build(Call& call) {
    Arena& arena = call.graph.arena;
    const int64_t length = fixed(SequenceView(call.graph, call.any_input(0)).length());
    const Span<Vector<Value>> results =
        arena.array(call.subgraph("body").outputs.size(), Vector<Value>(arena));
    const Span<Value> arguments = arena.array<Value>(call.input_count());
    for (int64_t k = 0; k < length; ++k) {
      for (int i = 0; i < arguments.size(); ++i) {
        arguments[i] = call.any_input(i);
        if (!arguments[i].made_by(Builtin::Sequence)) continue;
        const SequenceView sequence(call.graph, arguments[i]);
        arguments[i] = sequence.elements()[sequence.position(k, 0)];
      }
      const Span<Value> mapped = call.run("body", arguments);
      for (int i = 0; i < mapped.size(); ++i) results[i].push_back(mapped[i]);
    }
    for (int i = 0; i < results.size(); ++i)
      call.set_output(i, sequence_of(call.graph, results[i]));
  }
};

struct Optional {
  static constexpr OpInfo info{"Optional", 15, "type"};
  static Value build(Call& call) {
    return call.any_input(0) ? call.any_input(0)
                             : sequence_of(call.graph, {}, {{option::kNothing, true}});
  }
};

struct OptionalHasElement {
  static constexpr OpInfo info{"OptionalHasElement", 15};
  static Value build(Call& call) {
    return scalar(call.graph, Type::Bool, is_present(call.any_input(0)) ? 1 : 0);
  }
};

struct OptionalGetElement {
  static constexpr OpInfo info{"OptionalGetElement", 15};
  static Value build(Call& call) {
    call.require(is_present(call.any_input(0)), {"the optional is empty"});
    return call.any_input(0);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/scatter.hpp
// The builtins that write to computed positions. Positions are int32 and never negative.

#include <cfloat>

ONNX2LITE_DETAIL_BEGIN
namespace scattering {

/// Folds element `from` of `updates` into element `to` of `result`, as `kind` reduces.
inline void combine(Builtin kind, const Array& result, int64_t to, const Array& updates,
                    int64_t from) {
  const bool is_real = is_float(result.type());
  if (kind == Builtin::UnsortedSegmentMax || kind == Builtin::UnsortedSegmentMin) {
    const bool is_larger =
        is_real ? updates.real(from) > result.real(to) : updates.integer(from) > result.integer(to);
    if (is_larger == (kind == Builtin::UnsortedSegmentMax)) result.copy_from(to, updates, from, 1);
    return;
  }
  const auto reduce = [&](auto a, auto b) {
    return kind == Builtin::UnsortedSegmentProd ? a * b : a + b;
  };
  if (is_real) return result.set_real(to, reduce(result.real(to), updates.real(from)));
  result.set_integer(to,
                     static_cast<int64_t>(reduce(static_cast<uint64_t>(result.integer(to)),
                                                 static_cast<uint64_t>(updates.integer(from)))));
}

/// Sets an element to what `kind` makes of no elements.
inline void start(Builtin kind, const Array& result, int64_t index) {
  const bool is_max = kind == Builtin::UnsortedSegmentMax;
  if (!is_max && kind != Builtin::UnsortedSegmentMin) {
    result.set_integer(index, kind == Builtin::UnsortedSegmentProd ? 1 : 0);
  } else if (is_float(result.type())) {
    result.set_real(index, is_max ? -FLT_MAX : FLT_MAX);
  } else {
    result.set_integer(index, (is_max ? lowest_integer : highest_integer)(result.type()));
  }
}

inline const Constant* evaluate(const Evaluation& evaluation) {
  const Builtin kind = evaluation.node.builtin();
  const Array updates = evaluation.input(0);
  const Array positions = evaluation.input(1);
  const Shape& shape = evaluation.result().shape;
  const int64_t part = product(shape.from(1)).number();
  const Array result = evaluation.allocate();
  for (int64_t i = 0; i < result.size(); ++i) start(kind, result, i);
  for (int64_t row = 0; row * part < updates.size(); ++row) {
    const int64_t position = positions.integer(row);
    evaluation.require_position(position, shape[0].number());
    for (int64_t i = 0; i < part; ++i)
      combine(kind, result, position * part + i, updates, row * part + i);
  }
  return evaluation.finish(result);
}

inline Value segments(const Primitive& primitive, Value data, Value ids, Dim count) {
  Graph& graph = data.graph();
  require(graph, data.rank() > 0 && ids.rank() == 1 && !surely_differ(data.dim(0), ids.dim(0)),
          {"the indices ", ids.shape(), " do not fit the updates ", data.shape()});
  return emit(primitive, {data, ids, dim_scalar(graph, count)},
              {data.type(), data.shape().with(0, count)});
}

constexpr Primitive reducing(Builtin builtin) { return describe(builtin).with_evaluator(evaluate); }

}  // namespace scattering

inline constexpr Primitive kSegmentSum = scattering::reducing(Builtin::UnsortedSegmentSum);
inline constexpr Primitive kSegmentProd = scattering::reducing(Builtin::UnsortedSegmentProd);
inline constexpr Primitive kSegmentMax = scattering::reducing(Builtin::UnsortedSegmentMax);
inline constexpr Primitive kSegmentMin = scattering::reducing(Builtin::UnsortedSegmentMin);
inline constexpr Primitive kUpdateSlice = describe(Builtin::DynamicUpdateSlice)
                                              .with_roles(Role::Data, Role::Data)
                                              .with_traits(Trait::kIgnoresSign);

/// Row i of the `count` rows reduces the rows of `data` whose id is i. Where there are none, a
/// maximum is the type's lowest finite number and a minimum its highest.
inline Value segment_sum(Value data, Value ids, Dim count) {
  return scattering::segments(kSegmentSum, data, ids, count);
}
inline Value segment_prod(Value data, Value ids, Dim count) {
  return scattering::segments(kSegmentProd, data, ids, count);
}
inline Value segment_max(Value data, Value ids, Dim count) {
  return scattering::segments(kSegmentMax, data, ids, count);
}
inline Value segment_min(Value data, Value ids, Dim count) {
  return scattering::segments(kSegmentMin, data, ids, count);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/control_flow.hpp
// Branches and loops. What can be decided while converting leaves no IF or WHILE behind.

ONNX2LITE_DETAIL_BEGIN

namespace option {
inline constexpr OptionKey kThen{"then", OptionKey::kSubgraph};
inline constexpr OptionKey kElse{"else", OptionKey::kSubgraph};
inline constexpr OptionKey kCond{"cond", OptionKey::kSubgraph};
inline constexpr OptionKey kBody{"body", OptionKey::kSubgraph};
}  // namespace option

inline constexpr OptionsTable kIfOptions =
    options_table(UnionTag{92}, option::kThen, option::kElse);
inline constexpr OptionsTable kWhileOptions =
    options_table(UnionTag{93}, option::kCond, option::kBody);

inline constexpr Primitive kIf = describe(Builtin::If).with_options(kIfOptions);
inline constexpr Primitive kWhile = describe(Builtin::While).with_options(kWhileOptions);

using Values = Span<const Value>;

namespace flow {

inline Block& new_block(Graph& graph) { return *graph.arena.make(Block(graph.arena)); }

/// Whether a size means something outside the bodies, where only atoms below `first_inner` exist.
inline bool is_outer(Dim dim, int first_inner) {
  if (dim.is_known()) return true;
  bool result = true;
  LeafWalk(*dim.formula().symbols).for_each_leaf(dim, [&](const Atom& leaf) {
    result &= leaf.id < first_inner;
  });
  return result;
}

inline void require_alike(Value a, Value b, const char* what) {
  if (a.type() == b.type() && a.rank() == b.rank() && a.type() != Type::Undefined) return;
  unsupported(a.graph(), {what, " must be tensors of one type and rank, not ", a.type(), a.shape(),
                          " and ", b.type(), b.shape()});
}

}  // namespace flow

/// The results of branch(true) or of branch(false).
inline Values choose(Value condition, FunctionRef<Values(bool)> branch) {
  Graph& graph = condition.graph();
  condition = reshape(pointwise::as_condition(condition), {});
  if (const auto known = uniform_number(condition)) return branch(*known != 0);
  const int first_inner = graph.symbols.count;
  const Span<Block*> bodies = graph.arena.array<Block*>(2);
  for (int i = 0; i < 2; ++i) {
    bodies[i] = &flow::new_block(graph);
    emit_into(graph, *bodies[i], [&] { bodies[i]->outputs.append(branch(i == 0)); });
  }
  const Values yes = bodies[0]->outputs;
  const Values no = bodies[1]->outputs;
  require(graph, yes.size() == no.size() && !yes.empty(),
          {"the branches have different numbers of outputs"});
  const Span<TensorInfo> infos = graph.arena.array<TensorInfo>(yes.size());
  for (int i = 0; i < yes.size(); ++i) {
    // Exporters guard a Squeeze with an If. Pinning the size that it asks about settles it.
    if (yes[i].rank() != no[i].rank() && condition.is_symbolic()) elements(condition);
    flow::require_alike(yes[i], no[i], "the branches' results");
    infos[i] = *yes[i];
  }
  Node& node = new_node(graph, kIf, {condition}, infos);
  node.bodies = bodies;
  for (int i = 0; i < yes.size(); ++i) {
    for (int axis = 0; axis < yes[i].rank(); ++axis) {
      const Dim a = yes[i].dim(axis);
      const Dim b = no[i].dim(axis);
      if (a == b && flow::is_outer(a, first_inner)) continue;
      const int64_t least = std::max<int64_t>(std::min(bounds_of(a).low, bounds_of(b).low), 0);
      open_axis(node.outputs[i], axis, {least, INT32_MAX}).is_workload =
          !may_be_empty(graph, a) && !may_be_empty(graph, b);
    }
  }
  return emit(node);
}

/// What one round of a loop gives.
struct RoundResult {
  Values state;
  Values scanned;  ///< Stacked along a new first axis over all rounds.
  Value goes_on;   ///< A bool; null stands for true.
};

/// Its arguments are the round's number, as an int32 scalar, and the state.
using LoopBody = FunctionRef<RoundResult(Value, Values)>;

namespace flow {

/// Loops of up to this many rounds are unrolled. Longer ones would outgrow their weights.
inline constexpr int64_t kUnrolledRounds = 8;
/// Loops within loops are unrolled until a body would be built more often than this.
inline constexpr int64_t kUnrolledCopies = 64;

class WhileBuilder {
 public:
  WhileBuilder(Value rounds, Value goes_on, Values state)
      : graph_(rounds.graph()), rounds_(rounds), initial_(graph_.arena), open_(graph_.arena) {
    open_.resize(state.size() + 2);
    initial_.push_back(dim_scalar(graph_, 0));
    initial_.push_back(goes_on);
    initial_.append(state);
  }

  /// The final state, then the scanned results.
  Values build(LoopBody step) {
    const int first_inner = graph_.symbols.count;
    RoundResult round;
    // An axis that a round changes is open from then on, so this ends.
    bool is_settled = false;
    while (!is_settled) is_settled = trace(step, round);
    const bool is_counted =
        is_all(body_->outputs[1], 1) && is_all(initial_[1], 1) && rounds_->constant;
    const Span<bool> has_buffer = graph_.arena.array<bool>(round.scanned.size());
    for (int i = 0; i < has_buffer.size(); ++i) {
      has_buffer[i] = is_counted && all_of(round.scanned[i].shape(),
                                           [&](Dim dim) { return is_outer(dim, first_inner); });
      if (has_buffer[i]) {
        fill_buffer(round.scanned[i]);
      } else {
        append_to_list(round.scanned[i]);
      }
    }
    // WHILE overlooks a first axis that grows from 0 to 1 (kernels/while.cc). A spare variable that
    // grows from 1 to 2 makes it treat all shapes as changing.
    if (any_of(open_, [](const Axes& axes) { return !axes.empty(); })) {
      carry(dim_list(graph_, {0}), {0}, [&](Value) { return dim_list(graph_, {0, 0}); });
    }
    Block& condition = new_block(graph_);
    emit_into(graph_, condition, [&] {
      for (int i = 0; i < initial_.size(); ++i) open(new_input(graph_, condition, *initial_[i]), i);
      const Value has_rounds = condition.inputs[0] < rounds_;
      condition.outputs.push_back(is_counted ? has_rounds
                                             : logical_and(has_rounds, condition.inputs[1]));
    });
    const Span<TensorInfo> infos = graph_.arena.array<TensorInfo>(initial_.size());
    for (int i = 0; i < infos.size(); ++i) infos[i] = *initial_[i];
    Node& node = new_node(graph_, kWhile, initial_, infos);
    node.bodies = graph_.arena.array(2, &condition);
    node.bodies[1] = body_;
    for (int i = 0; i < infos.size(); ++i) open(node.outputs[i], i);
    const Values outputs = emit(node);
    Vector<Value> results(graph_.arena);
    results.append(outputs.from(2).first(round.state.size()));
    for (int i = 0, next = 2 + results.size(); i < has_buffer.size(); ++i) {
      results.push_back(outputs[next++]);
      if (has_buffer[i]) {
        results.back() = slice_axis(results.back(), 0, 0, counted_rounds());
        continue;
      }
      Shape shape = round.scanned[i].shape();
      const Span<const Dim> last_shape = dims_in(outputs[next++]);
      for (int axis = 0; axis < shape.size(); ++axis)
        shape[axis] =
            is_outer(shape[axis], first_inner) ? shape[axis] : maximum(last_shape[axis], 0);
      results.back() = reshape(results.back(), Shape{maximum(dims_in(outputs[0])[0], 0)} + shape);
    }
    return results;
  }

 private:
  /// Opens the axes that change.
  Value open(Value x, int index) {
    for (const int axis : open_[index]) open_axis(x, axis);
    return x;
  }

  /// Builds the body. False if that changed a shape that was taken to be fixed.
  bool trace(LoopBody step, RoundResult& round) {
    body_ = &new_block(graph_);
    bool is_settled = true;
    emit_into(graph_, *body_, [&] {
      for (int i = 0; i < initial_.size(); ++i) open(new_input(graph_, *body_, *initial_[i]), i);
      round = step(body_->inputs[0], Values(body_->inputs).from(2));
      body_->outputs.push_back(body_->inputs[0] + 1);
      body_->outputs.push_back(round.goes_on ? reshape(round.goes_on, {})
                                             : scalar(graph_, Type::Bool, 1));
      body_->outputs.append(round.state);
    });
    for (int i = 0; i < initial_.size(); ++i) {
      require_alike(initial_[i], body_->outputs[i], "a loop's variables");
      for (const int axis : other_axes(open_[i], initial_[i].rank())) {
        if (initial_[i].dim(axis) == body_->outputs[i].dim(axis)) continue;
        open_[i].push_back(axis);
        is_settled = false;
      }
    }
    return is_settled;
  }

  /// Adds a variable to the loop.
  void carry(Value first, const Axes& open_axes, FunctionRef<Value(Value)> next) {
    initial_.push_back(first);
    open_.push_back(open_axes);
    emit_into(graph_, *body_, [&] {
      body_->outputs.push_back(next(open(new_input(graph_, *body_, *first), open_.size() - 1)));
    });
  }

  Dim counted_rounds() const { return maximum(dims_in(rounds_)[0], 0); }

  /// The body is prepared even if it never runs, and then too its element must fit the buffer.
  void fill_buffer(Value element) {
    const Dim rows =
        may_be_empty(graph_, counted_rounds()) ? maximum(counted_rounds(), 1) : counted_rounds();
    carry(full(graph_, element.type(), Shape{rows} + element.shape(), 0), {}, [&](Value buffer) {
      const Value corner =
          concat({flatten(body_->inputs[0]), dim_list(graph_, zeros(element.rank()))}, 0);
      return emit(kUpdateSlice, {buffer, unsqueeze(element, 0), corner}, *buffer);
    });
  }

  /// For when the number of rounds or the shape is not known beforehand.
  void append_to_list(Value element) {
    carry(full(graph_, element.type(), {0}, 0), {0}, [&](Value list) {
      return concat({list, flatten(element)}, 0);
    });
    carry(dim_list(graph_, zeros(element.rank() + 1)), {},
          [&](Value) { return dim_list(graph_, element.shape() + Shape{0}); });
  }

  Graph& graph_;
  Value rounds_;
  Vector<Value> initial_;  ///< The round's number, whether to go on, the state, the buffers.
  Vector<Axes> open_;
  Block* body_ = nullptr;
};

/// The state, then each scanned result stacked. `scanned` holds them round by round.
inline Values gathered(Arena& arena, Values state, Values scanned, int rounds) {
  Vector<Value> results(arena);
  results.append(state);
  const int count = scanned.size() / rounds;
  for (int i = 0; i < count; ++i) {
    const Span<Value> parts = arena.array<Value>(rounds);
    for (int round = 0; round < rounds; ++round) parts[round] = scanned[round * count + i];
    results.push_back(stack(parts, 0));
  }
  return results;
}

/// Nothing if the data decides when the loop ends.
inline std::optional<Values> unrolled(Graph& graph, int64_t rounds, Values state, LoopBody step) {
  Vector<Value> scanned(graph.arena);
  int done = 0;
  while (done < rounds) {
    const RoundResult round = step(dim_scalar(graph, done++), state);
    state = round.state;
    scanned.append(round.scanned);
    if (done == rounds || !round.goes_on || is_all(round.goes_on, 1)) continue;
    if (!round.goes_on.is_constant()) return {};
    break;
  }
  return gathered(graph.arena, state, scanned, done);
}

}  // namespace flow

// `step` runs at most `rounds` times, an int32 scalar, and only while `goes_on`, which may be null.
// The results are the final state, then what was scanned.

inline std::optional<Values> try_unrolling(Value rounds, Value goes_on, Values state,
                                           LoopBody step) {
  const int64_t count = truncate(uniform_number(rounds).value_or(0));
  if (count < 1 || count > flow::kUnrolledRounds || (goes_on && !is_all(goes_on, 1))) return {};
  Graph& graph = rounds.graph();
  const int64_t outer_copies = graph.unrolled_copies;
  if (outer_copies * count > flow::kUnrolledCopies) return {};
  graph.unrolled_copies = outer_copies * count;
  const std::optional<Values> results = flow::unrolled(graph, count, state, step);
  graph.unrolled_copies = outer_copies;
  return results;
}

inline Values emit_while(Value rounds, Value goes_on, Values state, LoopBody step) {
  goes_on = goes_on ? reshape(pointwise::as_condition(goes_on), {})
                    : scalar(rounds.graph(), Type::Bool, 1);
  return flow::WhileBuilder(rounds, goes_on, state).build(step);
}

inline Values repeat(Value rounds, Value goes_on, Values state, LoopBody step) {
  const std::optional<Values> results = try_unrolling(rounds, goes_on, state, step);
  return results ? *results : emit_while(rounds, goes_on, state, step);
}

/// The part of `x` at a position along its first axis that a scalar gives.
inline Value row_at(Value x, Value position) { return gather(x, position, 0); }

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/control_flow.hpp
// If, Loop and Scan.

ONNX2LITE_DETAIL_BEGIN

inline void set_outputs(Call& call, Values results) {
  for (int i = 0; i < results.size(); ++i) call.set_output(i, results[i]);
}

/// Sequences travel through a WHILE stacked.
class CarriedValues {
 public:
  CarriedValues(Graph& graph, Values initial) : graph_(graph), initial_(initial) {}

  bool has_sequences() const { return any_of(initial_, is_sequence); }

  /// `later` holds the values after a round, which tell the elements of a sequence that starts
  /// empty.
  Span<Value> packed(Values values, Values later = {}) const {
    const Span<Value> tensors = graph_.arena.copy(values);
    for (int i = 0; i < initial_.size(); ++i) {
      if (!is_sequence(initial_[i])) continue;
      const SequenceView sequence(graph_, values[i]);
      const bool is_empty = sequence.length() == 0 && !later.empty();
      tensors[i] = (is_empty ? SequenceView(graph_, later[i]) : sequence).stacked();
      if (is_empty) tensors[i] = full(graph_, tensors[i].type(), tensors[i].shape().with(0, 0), 0);
    }
    return tensors;
  }

  Span<Value> unpacked(Values tensors) const {
    const Span<Value> values = graph_.arena.copy(tensors);
    for (int i = 0; i < initial_.size(); ++i) {
      if (is_sequence(initial_[i])) values[i] = stacked_sequence(values[i]);
    }
    return values;
  }

 private:
  static bool is_sequence(Value x) { return x.made_by(Builtin::Sequence) != nullptr; }

  Graph& graph_;
  Values initial_;
};

namespace ops {

struct If {
  static constexpr OpInfo info{"If", 1, "then_branch else_branch", "IF",
                               "the branches agree in type and rank"};
  static void build(Call& call) {
    set_outputs(call, choose(call.input(0), [&](bool is_true) -> Values {
                  return call.run(is_true ? "then_branch" : "else_branch", {});
                }));
  }
};

struct Loop {
  static constexpr OpInfo info{"Loop", 1, "body", "WHILE",
                               "the variables keep their type and rank"};
  static void build(Call& call) {
    Graph& graph = call.graph;
    Vector<Value> state(graph.arena);
    for (int i = 2; i < call.input_count(); ++i)
      state.push_back(call.any_input(i) ? call.any_input(i) : call.input(i));
    const Value limit = call.optional_input(0);
    const Value rounds = limit
                             ? cast(minimum(maximum(reshape(limit, {}), 0), INT32_MAX), Type::Int32)
                             : dim_scalar(graph, INT32_MAX);
    const Value condition = call.optional_input(1);
    const auto step = [&](Value round, Values current) {
      Vector<Value> arguments(graph.arena);
      arguments.append({cast(round, Type::Int64), scalar(graph, Type::Bool, 1)});
      arguments.append(current);
      const Values results = call.run("body", arguments);
      call.require(results.size() > current.size(), {"the body has too few outputs"});
      // The body can end a loop that has no condition to start with, as in ONNX Runtime.
      return RoundResult{results.from(1).first(current.size()), results.from(1 + current.size()),
                         results[0]};
    };
    if (const auto results = try_unrolling(rounds, condition, state, step))
      return set_outputs(call, *results);
    const CarriedValues carried(graph, state);
    const Values initial = carried.packed(
        state, carried.has_sequences() ? step(dim_scalar(graph, 0), state).state : Values());
    set_outputs(call, carried.unpacked(
                          emit_while(rounds, condition, initial, [&](Value round, Values current) {
                            RoundResult result = step(round, carried.unpacked(current));
                            result.state = carried.packed(result.state);
                            return result;
                          })));
  }
};

struct Scan {
  static constexpr OpInfo info{"Scan", 8,
                               "body num_scan_inputs directions scan_input_axes "
                               "scan_input_directions scan_output_axes scan_output_directions",
                               "WHILE", "no sequence lengths in opset 8"};
  static void build(Call& call) {
    Graph& graph = call.graph;
    if (call.opset >= 9) return set_outputs(call, scan(call, call.inputs()));
    if (call.optional_input(0)) call.unsupported({"sequence_lens is not supported"});
    set_outputs(call,
                repeat(dim_scalar(graph, call.input(1, 1).dim(0)), {}, {}, [&](Value item, Values) {
                  const Span<Value> rows = graph.arena.array<Value>(call.input_count() - 1);
                  for (int i = 0; i < rows.size(); ++i) rows[i] = row_at(call.input(1 + i), item);
                  return RoundResult{{}, scan(call, rows), {}};
                }));
  }

 private:
  static int64_t setting(const Call& call, const char* name, int index) {
    return index < call.integers(name).size() ? call.integers(name)[index] : 0;
  }

  static Values scan(const Call& call, Span<Value> inputs) {
    Graph& graph = call.graph;
    call.require(call.count("num_scan_inputs") <= inputs.size(),
                 {"there are fewer inputs than num_scan_inputs"});
    const int states = inputs.size() - static_cast<int>(call.count("num_scan_inputs"));
    const Span<Value> lists = inputs.from(states);
    for (int i = 0; i < lists.size(); ++i) {
      lists[i] =
          move_axis(lists[i], call.axis(setting(call, "scan_input_axes", i), lists[i].rank()), 0);
      if (setting(call, call.opset < 9 ? "directions" : "scan_input_directions", i) != 0)
        lists[i] = reverse(lists[i], 0);
    }
    const Span<Value> results = graph.arena.copy(
        repeat(dim_scalar(graph, lists[0].dim(0)), {}, inputs.first(states),
               [&](Value round, Values state) {
                 Vector<Value> arguments(graph.arena);
                 arguments.append(state);
                 for (const Value list : lists) arguments.push_back(row_at(list, round));
                 const Values outputs = call.run("body", arguments);
                 call.require(outputs.size() >= states, {"the body has too few outputs"});
                 return RoundResult{outputs.first(states), outputs.from(states), {}};
               }));
    for (int i = 0; i < results.size() - states; ++i) {
      Value& y = results[states + i];
      if (setting(call, "scan_output_directions", i) != 0) y = reverse(y, 0);
      y = move_axis(y, 0, call.axis(setting(call, "scan_output_axes", i), y.rank()));
    }
    return results;
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/window.hpp
// The sliding window that convolutions and pools share. Tensors are laid out as in ONNX.

ONNX2LITE_DETAIL_BEGIN

/// A window's course along one spatial axis.
struct Slide {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim before = 0;  ///< Padding.
  Dim after = 0;

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  Dim positions(Dim length) const {
    return floor_div(before + length + after - extent(), stride) + 1;
  }
  bool is_idle() const { return kernel == 1 && stride == 1 && before == 0 && after == 0; }

  /// The padding that gives ceil(length / stride) positions, with the odd cell at the end.
  Slide padded_same(Dim length) const {
    const Dim total = maximum((ceil_div(length, stride) - 1) * stride + extent() - length, 0);
    return {kernel, stride, dilation, floor_div(total, 2), total - floor_div(total, 2)};
  }

  /// Whether TFLite's SAME puts the window at the same places.
  bool is_same(Dim length) const {
    const Slide same = padded_same(length);
    return before == same.before && positions(length) == same.positions(length);
  }

  bool is_valid(Dim length) const {
    return before == 0 && positions(length) == Slide{kernel, stride, dilation}.positions(length);
  }
};

using Window = PerAxis<Slide>;

/// The spatial sizes of the result.
inline Shape window_positions(Value x, const Window& window) {
  Shape sizes;
  for (int i = 0; i < window.size(); ++i) {
    sizes.push_back(window[i].positions(x.dim(2 + i)));
    require(x.graph(), !surely_less(sizes.back(), 1),
            {"the window is larger than the input ", x.shape()});
    assume_at_least(x.graph(), sizes.back(), 1);
  }
  return sizes;
}

/// The padding mode that stands for that of a 2-D window on an NHWC tensor, if there is one.
inline std::optional<Padding> builtin_padding(const Shape& nhwc, const Window& window) {
  if (window[0].is_valid(nhwc[1]) && window[1].is_valid(nhwc[2])) return Padding::Valid;
  if (window[0].is_same(nhwc[1]) && window[1].is_same(nhwc[2])) return Padding::Same;
  return {};
}

/// Pads an NHWC tensor unless a padding mode does it. Returns the mode to use.
inline Padding pad_for(Value& x, const Window& window, Value filler = {}) {
  if (const auto mode = builtin_padding(x.shape(), window)) return *mode;
  x = pad(x, {0, window[0].before, window[1].before, 0}, {0, window[0].after, window[1].after, 0},
          filler);
  return Padding::Valid;
}

/// What cell `tap` of the window sees at each of its positions along one axis.
inline Value window_tap(Value x, int axis, const Slide& slide, int64_t tap, Value filler = {}) {
  const Value padded = pad_axis(x, axis, slide.before, slide.after, filler);
  return slice_axis(padded, axis, tap * slide.dilation, slide.positions(x.dim(axis)), slide.stride);
}

/// Runs `work` on [N, C, D, ...] with D moved into the batch.
inline Value with_depth_in_batch(Value x, FunctionRef<Value(Value)> work) {
  const Value y =
      work(reshape(move_axis(x, 2, 1), Shape{x.dim(0) * x.dim(2), x.dim(1)} + x.shape().from(3)));
  return move_axis(reshape(y, Shape{x.dim(0), x.dim(2)} + y.shape().from(1)), 1, 2);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/window.hpp
// The attributes that convolutions and pools share.

ONNX2LITE_DETAIL_BEGIN

/// One positive number for each spatial axis; 1 if the attribute is left out.
inline PerAxis<int64_t> spatial_numbers(const Call& call, std::string_view name, int rank) {
  const Span<const int64_t> given = call.integers(name);
  if (given.empty()) return PerAxis<int64_t>::filled(rank, 1);
  call.require(
      given.size() == rank && all_of(given, [](int64_t n) { return n >= 1 && n < 1 << 24; }),
      {"the attribute ", name, " must have ", rank, " positive numbers, not ", given});
  return given;
}

inline std::string_view auto_pad(const Call& call) {
  return call.has("auto_pad") && call.text("auto_pad").empty()
             ? "NOTSET"
             : call.choice("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

/// The window with its explicit pads. An empty `kernel` stands for the attribute.
inline Window plain_window(const Call& call, int rank, const Shape& kernel = {}) {
  call.require(!kernel.empty() || call.has("kernel_shape"),
               {"the attribute kernel_shape is missing"});
  const auto sizes = spatial_numbers(call, "kernel_shape", rank);
  const auto strides = spatial_numbers(call, "strides", rank);
  const auto dilations = spatial_numbers(call, "dilations", rank);
  const Span<const int64_t> pads =
      auto_pad(call) == "NOTSET" ? call.integers("pads") : Span<const int64_t>();
  call.require(
      (pads.empty() || pads.size() == 2 * rank) && all_of(pads, [](int64_t n) { return n >= 0; }),
      {"the pads must be ", 2 * rank, " numbers from 0 up, not ", pads});
  Window window;
  for (int i = 0; i < rank; ++i) {
    window.push_back({kernel.empty() ? sizes[i] : fixed(kernel[i]), strides[i], dilations[i],
                      pads.empty() ? 0 : pads[i], pads.empty() ? 0 : pads[rank + i]});
    call.require(window[i].kernel == sizes[i] || !call.has("kernel_shape"),
                 {"kernel_shape does not fit the weights' ", kernel});
  }
  return window;
}

/// The window on `x`, with auto_pad worked out.
inline Window window_of(const Call& call, Value x, const Shape& kernel = {}) {
  Window window = plain_window(call, x.rank() - 2, kernel);
  const std::string_view mode = auto_pad(call);
  for (int i = 0; mode[0] == 'S' && i < window.size(); ++i) {
    window[i] = window[i].padded_same(x.dim(2 + i));
    if (mode == "SAME_LOWER") std::swap(window[i].before, window[i].after);
  }
  return window;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/convolution.hpp
// Convolutions of any rank, from TFLite's 2-D ones, which alone are fast, quantized and portable.

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kConv2DOptions =
    options_table(UnionTag{1}, option::kPadding, option::kStrideW, option::kStrideH,
                  option::kActivation, option::kDilationW, option::kDilationH);
inline constexpr OptionsTable kDepthwiseConv2DOptions = options_table(
    UnionTag{2}, option::kPadding, option::kStrideW, option::kStrideH, option::kDepthMultiplier,
    option::kActivation, option::kDilationW, option::kDilationH);
inline constexpr OptionsTable kTransposeConvOptions = options_table(
    UnionTag{49}, option::kPadding, option::kStrideW, option::kStrideH, option::kActivation);

inline constexpr Primitive kConv2D = describe(Builtin::Conv2D)
                                         .with_roles(Role::Data, Role::Weights, Role::Bias)
                                         .with_options(kConv2DOptions);
inline constexpr Primitive kDepthwiseConv2D = describe(Builtin::DepthwiseConv2D)
                                                  .with_roles(Role::Data, Role::Weights, Role::Bias)
                                                  .with(&Primitive::channel_axis, uint8_t{3})
                                                  .with_options(kDepthwiseConv2DOptions);
inline constexpr Primitive kTransposeConv =
    describe(Builtin::TransposeConv)
        .with_roles(Role::NewShape, Role::Weights, Role::Data, Role::Bias)
        .with_options(kTransposeConvOptions);

/// A convolution on NHWC that is in no block yet. Its `window` has the height first.
inline Node& new_convolution(const Primitive& primitive, Span<const Value> inputs,
                             const TensorInfo& result, const Window& window, Padding padding) {
  Node& node = new_node(inputs[0].graph(), primitive, inputs, {&result, 1},
                        {{option::kPadding, padding},
                         {option::kStrideH, window[0].stride},
                         {option::kStrideW, window[1].stride},
                         {option::kDilationH, window[0].dilation},
                         {option::kDilationW, window[1].dilation}});
  if (node.has_option(option::kDepthMultiplier))
    set_option(node, option::kDepthMultiplier, fixed(result.shape[3]) / fixed(inputs[0].dim(3)));
  return node;
}

namespace convolutions {

inline Value bias_or_zeros(Value bias, Value like, Dim channels) {
  return bias ? bias : full(like.graph(), like.type(), {channels}, 0);
}

inline Value planar(Value x, Value weights, Value bias, Window window, int64_t groups) {
  const Dim channels = weights.dim(0);
  const Shape shape = Shape{x.dim(0)} + window_positions(x, window) + Shape{channels};
  for (Slide& slide : window) slide.dilation = slide.kernel == 1 ? 1 : slide.dilation;
  x = channels_last(x);
  const Padding padding = pad_for(x, window);
  bias = bias_or_zeros(bias, x, channels);
  const bool is_depthwise = groups > 1 && weights.dim(1) == 1;
  weights = is_depthwise ? transpose(weights, {1, 2, 3, 0}) : channels_last(weights);
  Node& node = new_convolution(is_depthwise ? kDepthwiseConv2D : kConv2D, {x, weights, bias},
                               {x.type(), shape}, window, padding);
  return channels_first(emit(node)[0]);
}

inline void require_operands(Value x, Value weights, Value bias, Dim inputs, Dim outputs,
                             int64_t groups) {
  Graph& graph = x.graph();
  pointwise::require_same_type(x, weights);
  require(graph, is_float(x.type()), {"the input must be floating-point, not ", x.type()});
  require(graph,
          !surely_differ(x.dim(1), inputs) && fixed(weights.dim(0)) % groups == 0 &&
              weights.size() != 0,
          {"the weights ", weights.shape(), " in ", groups, " groups do not fit the input ",
           x.shape()});
  fixed(x.dim(1));
  mark_as_workload(x);
  for (const Dim dim : weights.shape()) fixed(dim);
  if (!bias) return;
  pointwise::require_same_type(x, bias);
  require(graph, bias.shape() == Shape{outputs},
          {"the bias ", bias.shape(), " does not fit ", outputs, " channels"});
}

}  // namespace convolutions

/// x is [N, C, ...] and the weights [O, C / groups, ...]. The bias may be null.
inline Value convolution(Value x, Value weights, Value bias, const Window& window, int64_t groups) {
  convolutions::require_operands(x, weights, bias, weights.dim(1) * groups, weights.dim(0), groups);
  if (window.size() == 2) return convolutions::planar(x, weights, bias, window, groups);
  if (window.size() == 1) {
    return squeeze(
        convolution(unsqueeze(x, 2), unsqueeze(weights, 2), bias, Window{Slide{}} + window, groups),
        {2});
  }
  if (all_of(window.from(1), [](const Slide& slide) { return slide.is_idle(); })) {
    const auto as_plane = [](Value v) {
      return reshape(v, v.shape().first(3) + Shape{product(v.shape().from(3))});
    };
    const Value y = convolution(as_plane(x), as_plane(weights), bias, window.first(2), groups);
    return reshape(y, y.shape().first(3) + x.shape().from(3));
  }
  Value sum;
  for (int64_t tap = 0; tap < window[0].kernel; ++tap) {
    const Value term = with_depth_in_batch(window_tap(x, 2, window[0], tap), [&](Value slabs) {
      return convolution(slabs, part_at(weights, 2, tap), sum ? Value() : bias, window.from(1),
                         groups);
    });
    sum = sum ? sum + term : term;
  }
  return sum;
}

namespace convolutions {

/// The size of a transposed convolution's result. Its padding is cut off, and may be negative.
inline Dim spread_length(const Slide& slide, Dim length) {
  return (length - 1) * slide.stride + slide.extent() - slide.before - slide.after;
}

inline Value planar_transposed(Value x, Value weights, Value bias, const Window& window) {
  Graph& graph = x.graph();
  const Dim channels = weights.dim(1);
  Shape wanted{x.dim(0), 0, 0, channels};
  Shape whole = wanted;
  bool is_same = true;
  for (int i = 0; i < 2; ++i) {
    const Slide& slide = window[i];
    wanted[1 + i] = spread_length(slide, x.dim(2 + i));
    whole[1 + i] = wanted[1 + i] + slide.before + maximum(slide.after, 0);
    is_same &= wanted[1 + i] == x.dim(2 + i) * slide.stride && slide.kernel >= slide.stride &&
               slide.before == (slide.kernel - slide.stride) / 2;
  }
  if (is_same) whole = wanted;
  const Value y = emit(kTransposeConv,
                       {dim_list(graph, whole), transpose(weights, {1, 2, 3, 0}), channels_last(x),
                        bias_or_zeros(bias, x, channels)},
                       {x.type(), whole},
                       {{option::kPadding, is_same ? Padding::Same : Padding::Valid},
                        {option::kStrideH, window[0].stride},
                        {option::kStrideW, window[1].stride}});
  return channels_first(is_same ? y : slice(y, {0, window[0].before, window[1].before, 0}, wanted));
}

}  // namespace convolutions

/// The weights are [C, O / groups, ...].
inline Value transposed_convolution(Value x, Value weights, Value bias, const Window& window,
                                    int64_t groups) {
  convolutions::require_operands(x, weights, bias, weights.dim(0), weights.dim(1) * groups, groups);
  if (window.size() == 1) {
    return squeeze(transposed_convolution(unsqueeze(x, 2), unsqueeze(weights, 2), bias,
                                          Window{Slide{}} + window, groups),
                   {2});
  }
  const auto fits_builtin = [](const Slide& slide) {
    return slide.extent() == slide.kernel && surely_at_most(0, slide.before) &&
           surely_less(-slide.after, slide.stride);
  };
  if (window.size() == 2 && groups == 1 && all_of(window, fits_builtin)) {
    return convolutions::planar_transposed(x, weights, bias, window);
  }
  // Otherwise: spread the input out, and convolve with the mirrored kernel.
  const Shape kernel = weights.shape().from(2);
  const Dim inputs = floor_div(weights.dim(0), groups);
  weights =
      reshape(move_axis(reshape(weights, Shape{groups, inputs, weights.dim(1)} + kernel), 2, 1),
              Shape{weights.dim(1) * groups, inputs} + kernel);
  Shape before = zeros(x.rank());
  Shape after = before;
  Window plain;
  for (int i = 0; i < window.size(); ++i) {
    const Slide& slide = window[i];
    x = spread(x, 2 + i, slide.stride);
    weights = reverse(weights, 2 + i);
    before[2 + i] = slide.extent() - 1 - slide.before;
    after[2 + i] = slide.extent() - slide.stride - slide.after;
    plain.push_back({slide.kernel, 1, slide.dilation});
  }
  return convolution(pad_or_crop(x, before, after), weights, bias, plain, groups);
}

/// XNNPACK in LiteRT 2.19 takes a convolution's bias to be float16 exactly if its weights are, and
/// else computes garbage (xnnpack_delegate.cc, VisitConv2DNode).
inline bool needs_bias_like_weights(const Node& node) {
  return weighted(node) && node.has_option(option::kPadding);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/convolution.hpp
// Convolutions.

ONNX2LITE_DETAIL_BEGIN

inline Value convolve(const Call& call, Value x, Value weights, Value bias) {
  call.require(x.rank() >= 3 && weights.rank() == x.rank(),
               {"the weights ", weights.shape(), " do not fit the input ", x.shape()});
  return convolution(x, weights, bias, window_of(call, x, weights.shape().from(2)),
                     call.count("group", 1));
}

inline Value convolve_transposed(const Call& call, Value x, Value weights, Value bias) {
  call.require(x.rank() >= 3 && weights.rank() == x.rank(),
               {"the weights ", weights.shape(), " do not fit the input ", x.shape()});
  Window window = plain_window(call, x.rank() - 2, weights.shape().from(2));
  const Span<const int64_t> extra = call.integers("output_padding");
  const Span<const int64_t> sizes = call.integers("output_shape");
  call.require(extra.empty() || extra.size() == window.size(),
               {"output_padding does not fit the input ", x.shape()});
  call.require(sizes.empty() || sizes.size() >= window.size(),
               {"output_shape does not fit the input ", x.shape()});
  const std::string_view mode = auto_pad(call);
  for (int i = 0; i < window.size(); ++i) {
    Slide& slide = window[i];
    if (!sizes.empty() || mode[0] == 'S') {
      const Dim wanted =
          sizes.empty() ? x.dim(2 + i) * slide.stride : sizes[sizes.size() - window.size() + i];
      const Dim total = (x.dim(2 + i) - 1) * slide.stride + slide.extent() +
                        (extra.empty() ? 0 : extra[i]) - wanted;
      slide.before = floor_div(maximum(total, 0) + (mode == "SAME_UPPER" ? 0 : 1), 2);
      slide.after = total - slide.before;
    }
    slide.after = slide.after - (extra.empty() ? 0 : extra[i]);
  }
  return transposed_convolution(x, weights, bias, window, call.count("group", 1));
}

inline constexpr const char* kConvAttributes = "auto_pad dilations group kernel_shape pads strides";
inline constexpr const char* kConvTransposeAttributes =
    "auto_pad dilations group kernel_shape pads strides output_padding output_shape";

namespace ops {

struct Conv {
  static constexpr OpInfo info{"Conv", 1, kConvAttributes, "CONV_2D DEPTHWISE_CONV_2D",
                               "channels and kernel must be known"};
  static Value build(Call& call) {
    return convolve(call, call.input(0), call.input(1), call.optional_input(2));
  }
};

struct ConvTranspose {
  static constexpr OpInfo info{"ConvTranspose", 1, kConvTransposeAttributes,
                               "TRANSPOSE_CONV CONV_2D", "as Conv"};
  static Value build(Call& call) {
    return convolve_transposed(call, call.input(0), call.input(1), call.optional_input(2));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/custom.hpp
// An operator for which the user brings a kernel.

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kCustom = describe(Builtin::Custom).with_traits(Trait::kImpure);

ONNX2LITE_DETAIL_END

// ---- onnx2lite/support/flex_map.hpp
// The options of a custom operator.

ONNX2LITE_DETAIL_BEGIN

/// Writes a FlexBuffer map whose every number takes 8 bytes. That is the format in which custom
/// kernels expect their options; FlatBuffers' own builder would allocate outside the arena.
class FlexMap {
 public:
  explicit FlexMap(Arena& arena) : words_(arena), entries_(arena) {}

  void add(std::string_view key, int64_t number) {
    entries_.push_back({key, kInt, static_cast<uint64_t>(number)});
  }
  void add(std::string_view key, double number) {
    entries_.push_back({key, kFloat, bits_as<uint64_t>(number)});
  }

  void add(std::string_view key, std::string_view text) {
    words_.push_back(text.size());
    entries_.push_back({key, kString, put_text(text)});
  }

  template <class T>
  void add(std::string_view key, Span<const T> list) {
    constexpr bool kIsReal = std::is_floating_point_v<T>;
    words_.push_back(static_cast<uint64_t>(list.size()));
    entries_.push_back({key, kIsReal ? kFloats : kInts, here()});
    for (const T number : list)
      words_.push_back(bits_as<uint64_t>(std::conditional_t<kIsReal, double, int64_t>{number}));
  }

  Bytes finish() {
    stable_sort(words_.arena(), entries_,
                [](const Entry& a, const Entry& b) { return a.key < b.key; });
    for (Entry& entry : entries_) entry.key_at = put_text(entry.key);
    const auto count = static_cast<uint64_t>(entries_.size());
    words_.push_back(count);
    const uint64_t keys = here();
    for (const Entry& entry : entries_) point_to(entry.key_at);
    point_to(keys);
    words_.append({8, count});
    const uint64_t values = here();
    Text types(words_.arena());
    for (const Entry& entry : entries_) {
      if (entry.type == kInt || entry.type == kFloat) {
        words_.push_back(entry.value);
      } else {
        point_to(entry.value);
      }
      types.put(static_cast<char>(entry.type << 2 | kEightBytes));
    }
    put_text(types.view());
    point_to(values);
    words_.push_back(8 << 8 | kMap << 2 | kEightBytes);
    return {words_.data(), static_cast<std::size_t>(here() - 6)};
  }

 private:
  enum Kind : uint8_t { kInt = 1, kFloat = 3, kString = 5, kMap = 9, kInts = 11, kFloats = 13 };
  static constexpr int kEightBytes = 3;

  struct Entry {
    std::string_view key;
    Kind type;
    uint64_t value;
    uint64_t key_at = 0;
  };

  uint64_t here() const { return 8 * static_cast<uint64_t>(words_.size()); }
  void point_to(uint64_t target) { words_.push_back(here() - target); }

  uint64_t put_text(std::string_view text) {
    const uint64_t start = here();
    words_.resize(words_.size() + static_cast<int>(text.size() / 8) + 1);
    std::copy(text.begin(), text.end(), reinterpret_cast<char*>(words_.data()) + start);
    return start;
  }

  Vector<uint64_t> words_;
  Vector<Entry> entries_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/custom.hpp
// Unknown operators as TFLite custom operators, for users who bring a kernel.

ONNX2LITE_DETAIL_BEGIN

namespace ops {

/// Takes, with Options::allow_custom, every operator that no other does.
struct Custom {
  static constexpr OpInfo info{kAnyOperator};
  static void build(Call& call) {
    Arena& arena = call.graph.arena;
    const Span<Value> inputs = arena.array<Value>(call.input_count());
    for (int i = 0; i < inputs.size(); ++i) inputs[i] = call.optional_input(i);
    const Span<TensorInfo> infos = arena.array<TensorInfo>(call.output_count());
    for (int i = 0; i < infos.size(); ++i) infos[i] = declared_output(call, i);
    Node& node = new_node(call.graph, kCustom, inputs, infos);
    node.custom_name = call.node.op_type;
    node.custom_options = attributes_of(call);
    for (int i = 0; i < infos.size(); ++i) {
      const onnx::ValueInfo* declared =
          onnx::declaration_of(arena, call.owner, call.node.outputs[i]);
      for (int axis = 0; axis < declared->shape.size(); ++axis) {
        if (declared->shape[axis].size < 0) open_axis(node.outputs[i], axis);
      }
    }
    // An empty result is a constant, which takes the node's place.
    const Span<Value> results = emit(node);
    for (int i = 0; i < results.size(); ++i) call.set_typed_output(i, results[i]);
    warn(call.graph, WarningCode::CustomOperator,
         {"written as a custom operator; register a kernel named ", Quoted{node.custom_name}});
  }

 private:
  static TensorInfo declared_output(const Call& call, int index) {
    const onnx::ValueInfo* declared =
        onnx::declaration_of(call.graph.arena, call.owner, call.node.outputs[index]);
    if (!declared || !declared->has_shape)
      call.unsupported({"a custom operator needs the type and shape of ",
                        Quoted{call.node.outputs[index]}, " in the model's value_info"});
    TensorInfo output{element_type(call.graph, declared->element_type), {}};
    for (const onnx::Dimension& dim : declared->shape)
      output.shape.push_back(dim.size < 0 ? 1 : dim.size);
    return output;
  }

  static Bytes attributes_of(const Call& call) {
    FlexMap map(call.graph.arena);
    for (const onnx::Attribute* attribute : call.attributes()) {
      const std::string_view name = attribute->name;
      switch (attribute->kind) {
        case Call::Kind::Int:
          map.add(name, call.integer(name));
          break;
        case Call::Kind::Float:
          map.add(name, double{call.real(name, 0)});
          break;
        case Call::Kind::String:
          map.add(name, call.text(name));
          break;
        case Call::Kind::Ints:
          map.add(name, call.integers(name));
          break;
        case Call::Kind::Floats:
          map.add(name, call.reals(name));
          break;
        default:
          call.unsupported({"a custom operator cannot hold the attribute ", Quoted{name}});
      }
    }
    return map.finish();
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/search.hpp
// Results whose size depends on the data.

ONNX2LITE_DETAIL_BEGIN

namespace option {
inline constexpr OptionKey kIdxOutType{"idx_out_type", OptionKey::kByte};
}  // namespace option

inline constexpr OptionsTable kUniqueOptions = options_table(UnionTag{80}, option::kIdxOutType);

// None has an evaluator: folding needs the result's shape beforehand.
inline constexpr Primitive kWhere = describe(Builtin::Where);
inline constexpr Primitive kSuppress =
    describe(Builtin::NonMaxSuppressionV4).with_roles(Role::Data, Role::Data);
inline constexpr Primitive kUnique = describe(Builtin::Unique).with_options(kUniqueOptions);

namespace searching {

inline Bounds count_of(Value x, int64_t least) {
  const Bounds size = bounds_of(x.size());
  return {std::clamp<int64_t>(size.low, 0, least), std::min<int64_t>(size.high, INT32_MAX)};
}

inline Value true_positions_of_constant(Value mask) {
  Graph& graph = mask.graph();
  const Array flags = elements(mask);
  Vector<int64_t> found(graph.arena);
  for (int64_t i = 0; i < flags.size(); ++i) {
    if (flags.integer(i) != 0) found.push_back(i);
  }
  return tabulate(graph, Type::Int64, {found.size(), mask.rank()}, [&](int64_t i) {
    const auto axis = static_cast<int>(i % mask.rank());
    const int64_t step = product(mask.shape().from(axis + 1)).number();
    return found[static_cast<int>(i / mask.rank())] / step % mask.dim(axis).number();
  });
}

}  // namespace searching

/// The int64 coordinates of the true elements in row-major order, as [count, rank].
inline Value true_positions(Value mask) {
  require(mask.graph(), mask.type() == Type::Bool, {"the condition must be of type bool"});
  if (mask.is_constant()) return searching::true_positions_of_constant(mask);
  Node& node = new_node(mask.graph(), kWhere, {mask}, {{Type::Int64, {0, mask.rank()}}});
  open_axis(node.output(), 0, searching::count_of(mask, 0));
  return emit(node)[0];
}

/// A list x, as values[inverse].
struct Distinct {
  Value values;   ///< In the order in which they first occur.
  Value inverse;  ///< int32
};

/// `x` has one axis.
inline Distinct unique(Value x) {
  Node& node = new_node(x.graph(), kUnique, {x}, {*x, {Type::Int32, x.shape()}},
                        {{option::kIdxOutType, kInt32InSchema}});
  open_axis(node.outputs[0], 0, searching::count_of(x, 1));
  const Span<Value> results = emit(node);
  return {results[0], results[1]};
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/top_k.hpp
// The largest or smallest elements along the last axis.

ONNX2LITE_DETAIL_BEGIN

inline const Constant* evaluate_top_k(const Evaluation& evaluation) {
  const Array data = evaluation.input(0);
  const Array result = evaluation.allocate();
  const int64_t length = evaluation.shape(0).back().number();
  const int64_t count = evaluation.result().shape.back().number();
  const auto is_larger = [&](int64_t a, int64_t b) {
    if (is_float(data.type())) return data.real(a) > data.real(b);
    if (is_signed(data.type())) return data.integer(a) > data.integer(b);
    return static_cast<uint64_t>(data.integer(a)) > static_cast<uint64_t>(data.integer(b));
  };
  const Span<int64_t> order = evaluation.arena.array<int64_t>(length);
  for (int64_t row = 0; row * count < result.size(); ++row) {
    std::iota(order.begin(), order.end(), row * length);
    stable_sort(evaluation.arena, order, is_larger);
    for (int64_t i = 0; i < count; ++i) {
      if (evaluation.output == 0) {
        result.copy_from(row * count + i, data, order[i], 1);
      } else {
        result.set_integer(row * count + i, order[i] - row * length);
      }
    }
  }
  return evaluation.finish(result);
}

inline constexpr Primitive kTopK =
    describe(Builtin::TopK).with_axes(AxisRule::LastAxis).with_evaluator(evaluate_top_k);

/// Elements in order, and where they came from as int32. Of equal ones the earlier comes first.
struct Ranking {
  Value values;
  Value positions;
};

/// The `count` largest elements along the last axis, the largest first.
inline Ranking top_k(Value x, Dim count) {
  Graph& graph = x.graph();
  require(graph, x.rank() > 0, {"a scalar has no axis to sort along"});
  require(graph, !surely_less(x.dim(-1), count),
          {"cannot take ", count, " elements from an axis of ", x.dim(-1)});
  const Shape shape = x.shape().with(x.rank() - 1, count);
  const Span<Value> results = emit(new_node(graph, kTopK, {x, dim_scalar(graph, count)},
                                            {shaped_like(x, shape), {Type::Int32, shape}}));
  return {results[0], results[1]};
}

/// The `count` smallest elements along the last axis, the smallest first.
inline Ranking bottom_k(Value x, Dim count) {
  // Flipping an integer's bits reverses the order too, and cannot overflow as negation can.
  const auto flipped = [](Value y) {
    return is_float(y.type()) ? -y : integer_scalar(y.graph(), y.type(), -1) - y;
  };
  const Ranking ranking = top_k(flipped(x), count);
  return {flipped(ranking.values), ranking.positions};
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/search.hpp
// Operators whose result has a size that depends on the data.

ONNX2LITE_DETAIL_BEGIN

/// For each row of a matrix, how many come before it in lexicographic order.
inline Value lexicographic_ranks(Value rows) {
  const Value a = unsqueeze(rows, 1);
  const Value b = unsqueeze(rows, 0);
  const Value differs = cast(not_equal(a, b), Type::Int32);
  const Value decides = equal(cumsum(differs, 2, true), 0);
  return flatten(reduce_sum(cast(logical_and(decides, b < a), Type::Int32), {1, 2}));
}

/// The positions of the true elements of a list, as int32.
inline Value where_true(Value flags) { return flatten(cast(true_positions(flags), Type::Int32)); }

namespace ops {

struct NonZero {
  static constexpr OpInfo info{"NonZero", 9, "", "WHERE"};
  static Value build(Call& call) {
    return transpose_matrices(true_positions(
        cast(with_rank(call.input(0), std::max(call.input(0).rank(), 1)), Type::Bool)));
  }
};

struct Compress {
  static constexpr OpInfo info{"Compress", 9, "axis", "WHERE GATHER"};
  static Value build(Call& call) {
    const Value x = call.has("axis") ? call.input(0) : flatten(call.input(0));
    const int axis = call.axis_of(x, 0);
    const Value flags = call.input(1, 1, 1);
    return gather(x, where_true(slice_axis(flags, 0, 0, minimum(flags.dim(0), x.dim(axis)))), axis);
  }
};

struct Unique {
  static constexpr OpInfo info{"Unique", 11, "axis sorted", "UNIQUE TOPK_V2 GATHER"};
  static void build(Call& call) {
    Graph& graph = call.graph;
    const Value x = call.has("axis") ? call.input(0) : flatten(call.input(0));
    const int axis = call.axis_of(x, 0);
    const Dim length = x.dim(axis);
    const Value keys =
        x.rank() == 1 ? x
                      : lexicographic_ranks(reshape(move_axis(x, axis, 0),
                                                    {length, product(x.shape().without(axis))}));
    const Distinct distinct = unique(keys);
    const Dim count = distinct.values.size();
    Value inverse = distinct.inverse;
    if (call.flag("sorted", true)) {
      inverse =
          gather(segment_sum(iota(graph, count), bottom_k(distinct.values, count).positions, count),
                 inverse, 0);
    }
    const Value firsts = segment_min(iota(graph, length), inverse, count);
    call.set_output(0, gather(x, firsts, axis));
    call.set_output(1, cast(firsts, Type::Int64));
    call.set_output(2, cast(inverse, Type::Int64));
    call.set_output(
        3, cast(segment_sum(full(graph, Type::Int32, {length}, 1), inverse, count), Type::Int64));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/detection.hpp
// NonMaxSuppression, from a builtin that takes one class of one image.

ONNX2LITE_DETAIL_BEGIN

namespace suppression {

/// The builtin suppresses from its threshold on, ONNX only beyond. None above 1 is allowed.
inline Value strict_threshold(Value threshold) {
  return minimum(maximum(threshold * (1 + 0x1p-23), 1e-30), 1);
}

/// The builtin picks a box again and again unless it overlaps itself, which one with no area does
/// not (reference/non_max_suppression.h). Such boxes overlap nothing, so each gets a place of its
/// own beyond the others. So do all unless `may_overlap`.
inline Value with_loners_apart(Value boxes, Value may_overlap) {
  Graph& graph = boxes.graph();
  const Value sides = slice_axis(boxes, 2, 2, 2) - slice_axis(boxes, 2, 0, 2);
  const Value has_area = abs(slice_axis(sides, 2, 0, 1) * slice_axis(sides, 2, 1, 1)) > 0;
  const auto corners = [&](Span<const double> list) {
    return tabulate(graph, boxes.type(), {4}, [&](int64_t i) { return list[i]; });
  };
  const Value places =
      positions_along(graph, boxes.shape(), 1, boxes.type()) * corners({0, 1, 0, 1}) +
      corners({2, 0, 3, 0.5});
  return select(logical_and(has_area, may_overlap), boxes,
                places * (minimum(reduce_max(abs(boxes), {0, 1, 2}), 1e15) + 1));
}

/// The kept boxes of one class, best first, with -1 in the places that stay empty.
inline Value kept_boxes(Value boxes, Value scores, Dim most, Value overlap, Value least_score) {
  Graph& graph = boxes.graph();
  const Dim count = scores.size();
  // The builtin leaves the order of equal scores open, so it gets ranks instead.
  const Ranking ranking = top_k(scores, count);
  Value merit = dim_like(scores, count) - iota(graph, count, Type::Float32);
  if (least_score) merit = select(ranking.values > least_score, merit, 0);
  const Span<Value> kept =
      emit(new_node(graph, kSuppress,
                    {gather(boxes, ranking.positions, 0), merit, dim_scalar(graph, most), overlap,
                     scalar_like(scores, 0.5)},
                    {{Type::Int32, {most}}, {Type::Int32, {}}}));
  return select(iota(graph, most) < kept[1], gather(ranking.positions, kept[0], 0), -1);
}

}  // namespace suppression

namespace ops {

struct NonMaxSuppression {
  static constexpr OpInfo info =
      delicate({"NonMaxSuppression", 10, "center_point_box", "NON_MAX_SUPPRESSION_V4 WHILE WHERE"});
  static Value build(Call& call) {
    Graph& graph = call.graph;
    Value boxes = call.input(0, 3, 3);
    const Value scores = call.input(1, 3, 3);
    call.require(boxes.dim(2) == 4 && !surely_differ(boxes.dim(1), scores.dim(2)),
                 {"the boxes ", boxes.shape(), " do not fit the scores ", scores.shape()});
    for (const int index : {0, 1, 3, 4}) {
      const Value x = call.optional_input(index);
      call.require(!x || x.type() == Type::Float32, {"input ", index, " must be float32"});
    }
    const auto setting = [&](int index) {
      return call.optional_input(index) ? reshape(call.input(index), {}) : Value();
    };
    const Dim most = setting(2) ? clamp(call.size_input(2), 0, scores.dim(2)) : 0;
    const Dim lanes = scores.dim(0) * scores.dim(1);
    if (most * lanes == 0) return rows(call, full(graph, Type::Int32, {0}, 0), 1, 1);
    if (call.flag("center_point_box")) {
      const Value centers = slice_axis(boxes, 2, 0, 2);
      const Value halves = slice_axis(boxes, 2, 2, 2) * 0.5;
      boxes = concat({centers - halves, centers + halves}, 2);
    }
    const Value overlap = setting(3) ? setting(3) : scalar_like(scores, 0);
    boxes = suppression::with_loners_apart(boxes, overlap < 1);
    const Value lists = reshape(scores, {lanes, scores.dim(2)});
    const Value kept = repeat(dim_scalar(graph, lanes), {}, {}, [&](Value lane, Values) {
      const Value image = row_at(boxes, floor_div(lane, dim_scalar(graph, scores.dim(1))));
      return RoundResult{
          {},
          graph.arena.array(
              1, suppression::kept_boxes(image, row_at(lists, lane), most,
                                         suppression::strict_threshold(overlap), setting(4))),
          {}};
    })[0];
    return rows(call, flatten(kept), scores.dim(1), maximum(most, 1));
  }

 private:
  /// [image, class, box] for each box that was kept.
  static Value rows(Call& call, Value kept, Dim classes, Dim most) {
    Graph& graph = call.graph;
    const std::optional<int64_t>& fixed_rows = graph.options.fixed_nms;
    if (fixed_rows) {
      warn(graph, WarningCode::InterfaceChanged,
           {"the result has exactly ", *fixed_rows,
            " rows: further ones are dropped, and missing ones are -1"});
      kept = pad_axis(kept, 0, 0, maximum(*fixed_rows - kept.size(), 0), dim_scalar(graph, -1));
    }
    const Value places =
        fixed_rows ? top_k(minimum(kept, 0), *fixed_rows).positions : where_true(kept >= 0);
    const Value lane = floor_div(places, dim_scalar(graph, most));
    const Value box = gather(kept, places, 0);
    const Value table = stack({floor_div(lane, dim_scalar(graph, classes)),
                               floor_mod(lane, dim_scalar(graph, classes)), box},
                              1);
    return cast(fixed_rows ? select(unsqueeze(box, 1) < 0, -1, table) : table, Type::Int64);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/quantize.hpp
// Between reals and the integers that stand for them.

#include <cmath>

ONNX2LITE_DETAIL_BEGIN

inline const Quantization* per_tensor(Arena& arena, float scale, int32_t zero_point) {
  return arena.make(Quantization{arena.array(1, scale), arena.array(1, zero_point)});
}

inline float scale_of(Value x) { return x->quantization->scales[0]; }
inline int32_t zero_point_of(Value x) { return x->quantization->zero_points[0]; }

/// As QuantizeLinear rounds and saturates.
inline int64_t quantized_number(double real, float scale, int64_t zero_point, Type type) {
  const int64_t steps = saturate(truncate(std::nearbyint(static_cast<float>(real) / scale)));
  return std::clamp(steps + zero_point, lowest_integer(type), highest_integer(type));
}

inline const Constant* evaluate_quantize(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  const Value y = e.node.output();
  for (int64_t i = 0; i < x.size(); ++i) {
    result.set_integer(i, quantized_number(x.real(i), scale_of(y), zero_point_of(y), y.type()));
  }
  return e.finish(result);
}

/// The builtin kernel and TFLite Micro's convert to int32 before they saturate, which wraps from
/// 2^31 steps on (reference/quantize.h). Floats that can get there are clamped first.
inline void saturate_before_quantizing(Node& node) {
  constexpr double kSafeSteps = 0x1p30;
  constexpr int kHighestRank = 4;  // Of MAXIMUM and MINIMUM in every runtime.
  const Value x = node.inputs[0];
  if (x.type() != Type::Float32) return;
  const Range range = estimated_range(x);
  const double limit = kSafeSteps * scale_of(node.output());
  if (range.magnitude() <= limit) return;
  const Value list = x.rank() > kHighestRank ? reshape(x, {x.size()}) : x;
  const Value clamped =
      clamp(list, range.low < -limit ? -limit : -HUGE_VAL, range.high > limit ? limit : HUGE_VAL);
  replace(node, emit_like(node, {reshape(clamped, x.shape())}, *node.output()));
}

inline constexpr Primitive kQuantize = describe(Builtin::Quantize)
                                           .with_axes(AxisRule::Elementwise)
                                           .with_traits(Trait::kSetsScale)
                                           .with_evaluator(evaluate_quantize)
                                           .with_lowering(saturate_before_quantizing);
inline constexpr Primitive kDequantize =
    describe(Builtin::Dequantize).with_axes(AxisRule::Elementwise);

/// The same integers with another quantization, or none. CAST ignores it and is never delegated.
inline constexpr Primitive kRelabel =
    describe(Builtin::Relabel)
        .with_axes(AxisRule::Elementwise)
        .with_traits(Trait::kView | Trait::kSetsScale)
        .with_evaluator(evaluate_reshape)
        .with_lowering([](Node& node) { replace(node, emit(kCast, node.inputs, *node.output())); });

/// From floats, or from other integers. The quantization is per tensor.
inline Value quantize(Value x, Type type, const Quantization* quantization) {
  if (x.type() == type && same_quantization(x->quantization, quantization)) return x;
  return emit(kQuantize, {x}, {type, x.shape(), quantization});
}

inline Value dequantize(Value x) { return emit(kDequantize, {x}, {Type::Float32, x.shape()}); }

inline Value relabel(Value x, const Quantization* quantization) {
  if (const Node* inner = x.made_by(Builtin::Relabel)) x = inner->inputs[0].current();
  if (same_quantization(x->quantization, quantization)) return x;
  return emit(kRelabel, {x}, {x.type(), x.shape(), quantization});
}

/// Whether a constant is stored as 8-bit integers with scales.
inline bool is_encoded(Value x) {
  return x && x.is_constant() && x->constant->scales && size_of(x->constant->stored) == 1;
}

inline bool fits_float16(Value x) {
  const Array numbers = elements(x);
  for (int64_t i = 0; i < numbers.size(); ++i) {
    if (float_from_half(half_from_float(static_cast<float>(numbers.real(i)))) != numbers.real(i))
      return false;
  }
  return true;
}

/// A float constant that keeps its integers. `steps` says how far each axis of `integers` moves
/// through the scales and zero points.
inline Value encoded(Value integers, Span<const float> scales, Span<const int32_t> zero_points,
                     Span<const int64_t> steps) {
  Graph& graph = integers.graph();
  if (integers.size() == 0) return cast(integers, Type::Float32);
  ConstantView view(graph.arena, *integers->constant, integers.shape());
  view.decode(scales.data(), zero_points.data(), steps);
  return constant(graph, {Type::Float32, integers.shape()}, *view.finish());
}

/// A constant times a list of factors along one axis. The weights are not touched.
inline Value scaled_along(Value x, int axis, Value factors) {
  Graph& graph = x.graph();
  const Array list = elements(factors);
  ConstantView view(graph.arena, *x->constant, x.shape());
  if (!view.scales_only_along(axis)) return {};
  const Span<float> scales = graph.arena.array<float>(x.dim(axis).number());
  const Span<int32_t> zero_points =
      graph.arena.array<int32_t>(x->constant->zero_points ? scales.size() : 0);
  for (int i = 0; i < scales.size(); ++i) {
    scales[i] = view.scale_at(axis, i) * static_cast<float>(list.real(i % list.size()));
    if (!zero_points.empty()) zero_points[i] = view.zero_point_at(axis, i);
  }
  view.decode(scales.data(), zero_points.empty() ? nullptr : zero_points.data(),
              PerAxis<int64_t>::filled(x.rank(), 0).with(axis, 1));
  return constant(graph, *x, *view.finish());
}

/// Operand 0, which equals operand 1 divided by operand 2 but for the rounding of a dynamically
/// quantized input. See ops/dynamic_range.hpp.
inline constexpr Primitive kIntegerProduct =
    describe(Builtin::IntegerProduct).with_lowering([](Node& node) {
      replace(node, node.inputs[0]);
    });

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/quantize.hpp
// QuantizeLinear and DequantizeLinear. What the builtins do not take is plain arithmetic.

ONNX2LITE_DETAIL_BEGIN

/// The parameters of one quantized tensor.
struct Scaling {
  Value scale;
  Value zero_point;  ///< Null stands for 0.
  int64_t axis = 1;  ///< Matters only if there are several of either.
  int64_t block = 0;

  bool is_constant() const {
    return scale.is_constant() && (!zero_point || zero_point.is_constant());
  }
  bool is_single() const { return scale.size() == 1 && (!zero_point || zero_point.size() == 1); }

  /// For QUANTIZE and DEQUANTIZE, which take int16 with a zero point of 0 only. Else null.
  const Quantization* as_builtin(Type type) const {
    if (!is_constant() || !is_single() || (size_of(type) != 1 && type != Type::Int16))
      return nullptr;
    const auto step = static_cast<float>(elements(scale).real(0));
    const auto zero = static_cast<int32_t>(zero_point ? elements(zero_point).integer(0) : 0);
    return step > 0 && std::isnormal(step) && (zero == 0 || type != Type::Int16)
               ? per_tensor(scale.graph().arena, step, zero)
               : nullptr;
  }

  /// A parameter as float32, ready to broadcast against `x`.
  Value spread_over(const Call& call, Value parameter, Value x) const {
    if (!parameter) return scalar(call.graph, Type::Float32, 0);
    const Value real = cast(parameter, Type::Float32);
    if (real.size() == 1) return reshape(real, {});
    if (block == 0 && real.rank() > 1) return real;
    const int at = call.axis(axis, x.rank());
    if (block > 0)
      return gather(real, floor_div(iota(call.graph, x.dim(at)), dim_scalar(call.graph, block)),
                    at);
    call.require(
        !surely_differ(real.size(), x.dim(at)),
        {"there are ", real.size(), " scales or zero points for axis ", at, " of ", x.shape()});
    return along_axis(real, at, x.rank());
  }
};

/// From the inputs at `index` and behind it.
inline Scaling scaling_at(const Call& call, int index, int64_t axis = 1) {
  return {call.input(index), call.optional_input(index + 1), axis};
}

/// Weights as a float constant that keeps their integers, or null.
inline Value encoded_weights(const Call& call, Value x, const Scaling& scaling) {
  if (!x.is_constant() || !scaling.is_constant() || x.size() == 0) return {};
  Shape shape = x.shape();
  Value grid = scaling.scale;
  if (scaling.block > 0 && !scaling.is_single()) {
    const int axis = call.axis(scaling.axis, x.rank());
    if (grid.rank() != x.rank() || grid.shape().with(axis, grid.dim(axis) * scaling.block) != shape)
      return {};
    shape = grid.shape().inserted(axis + 1, scaling.block);
    grid = unsqueeze(grid, axis + 1);
  } else {
    grid = scaling.spread_over(call, grid, x);
    grid = broadcast_to(
        grid, padded_to(broadcast_shape(call.graph, grid.shape(),
                                        scaling.spread_over(call, scaling.zero_point, x).shape()),
                        x.rank()));
    if (broadcast_shape(call.graph, grid.shape(), shape) != shape) return {};
  }
  const Array scale_list = elements(grid);
  const Array zero_list = scaling.zero_point ? elements(scaling.zero_point) : Array();
  if (zero_list.size() > 1 && zero_list.size() != scale_list.size()) return {};
  const Span<float> scales = call.graph.arena.array<float>(scale_list.size());
  const Span<int32_t> zero_points = call.graph.arena.array<int32_t>(scales.size());
  for (int i = 0; i < scales.size(); ++i) {
    scales[i] = static_cast<float>(scale_list.real(i));
    if (zero_list.size() > 0)
      zero_points[i] = static_cast<int32_t>(zero_list.integer(i % zero_list.size()));
  }
  PerAxis<int64_t> steps;
  for (int axis = 0; axis < grid.rank(); ++axis)
    steps.push_back(grid.dim(axis) == 1 ? 0 : product(grid.shape().from(axis + 1)).number());
  return reshape(encoded(reshape(x, shape), scales, zero_points, steps), x.shape());
}

inline Value dequantize_linear(const Call& call, Value x, const Scaling& scaling) {
  call.require(is_integer(x.type()),
               {"a quantized tensor must have an integer type, not ", x.type()});
  if (const Value weights = encoded_weights(call, x, scaling)) return weights;
  if (const Quantization* quantization = scaling.as_builtin(x.type()))
    return dequantize(relabel(x, quantization));
  return (cast(x, Type::Float32) - scaling.spread_over(call, scaling.zero_point, x)) *
         scaling.spread_over(call, scaling.scale, x);
}

/// With `bits` below 8 the result saturates earlier than its type would.
inline Value quantize_linear(const Call& call, Value x, const Scaling& scaling, Type type,
                             int bits = 0) {
  call.require(is_integer(type), {"a quantized tensor must have an integer type, not ", type});
  x = cast(x, Type::Float32);
  const int unused = bits > 0 && bits < 8 ? 8 - bits : 0;
  if (const Quantization* quantization = unused == 0 ? scaling.as_builtin(type) : nullptr)
    return relabel(quantize(x, type, quantization), nullptr);
  const Value steps = round(x / scaling.spread_over(call, scaling.scale, x)) +
                      scaling.spread_over(call, scaling.zero_point, x);
  return cast(minimum(maximum(steps, static_cast<double>(lowest_integer(type) >> unused)),
                      static_cast<double>(highest_integer(type) >> unused)),
              type);
}

namespace ops {

struct QuantizeLinear {
  static constexpr OpInfo info{"QuantizeLinear", 10,
                               "axis block_size output_dtype precision saturate", "QUANTIZE",
                               "no float8 or float4"};
  static void build(Call& call) {
    const Value zero_point = call.optional_input(2);
    const StoredType stored =
        zero_point
            ? StoredType{zero_point.type(), call.operand(2).bits}
            : stored_type(call.graph, call.flag("output_dtype") ? call.integer("output_dtype") : 2);
    const Scaling scaling{call.input(1), zero_point, call.integer("axis", 1),
                          call.integer("block_size", 0)};
    call.set_typed_output(
        0, quantize_linear(call, call.input(0), scaling, stored.type, stored.bits), stored.bits);
  }
};

struct DequantizeLinear {
  static constexpr OpInfo info{"DequantizeLinear", 10, "axis block_size output_dtype", "DEQUANTIZE",
                               "no float8 or float4"};
  static Value build(Call& call) {
    return dequantize_linear(call, call.input(0),
                             {call.input(1), call.optional_input(2), call.integer("axis", 1),
                              call.integer("block_size", 0)});
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/dynamic_range.hpp
// Operators that quantize their input at run time, and the integer products that follow them.

ONNX2LITE_DETAIL_BEGIN

/// Lets the operators of this node become hybrid kernels.
inline void allow_hybrid(const Call& call) { call.graph.origin->is_dynamic = true; }

/// `linear` of 8-bit input 0 and weights 1, less their zero points, exactly. `terms` products go
/// into each sum. The floats that compute it hold whole numbers up to 2^24, so a long sum takes
/// the input a few bits at a time.
inline Value integer_product(const Call& call, Dim terms, int64_t input_axis, int64_t weight_axis,
                             FunctionRef<Value(Value, Value)> linear) {
  Graph& graph = call.graph;
  const Value one = scalar(graph, Type::Float32, 1);
  const Value x = call.input(0);
  const Value weights =
      dequantize_linear(call, call.input(1), {one, call.optional_input(3), weight_axis});
  Value rest = cast(x, Type::Float32) -
               Scaling{one, {}, input_axis}.spread_over(call, call.optional_input(2), x);
  int base = 256;
  while (base > 2 && !surely_at_most(terms * base * 255, 1 << 24))
    base = base == 256 ? 16 : base / 2;
  if (surely_less(1 << 24, terms * base * 255))
    warn(graph, WarningCode::PrecisionLost, {"sums of ", terms, " products may be rounded"});
  Value total = dim_scalar(graph, 0);
  for (int unit = 1; unit < 256; unit *= base) {
    const Value higher = unit * base < 256 ? floor(rest * (1.0 / base)) : Value();
    total = total + cast(linear(higher ? rest - higher * base : rest, weights), Type::Int32) * unit;
    rest = higher;
  }
  const Node* source = x.made_by(Builtin::IntegerProduct);
  if (!source || source->input(3) != call.optional_input(2) || !is_encoded(weights)) return total;
  allow_hybrid(call);
  return emit(kIntegerProduct, {total, linear(source->inputs[1], weights), source->inputs[2]},
              *total);
}

namespace ops {

struct DynamicQuantizeLinear {
  static constexpr OpInfo info{"DynamicQuantizeLinear", 11, "", "REDUCE_MAX REDUCE_MIN ROUND"};
  static void build(Call& call) {
    const Value x = call.input(0);
    const Value low = minimum(reshape(reduce_min(x, all_axes(x.rank())), {}), 0);
    const Value range = maximum(reshape(reduce_max(x, all_axes(x.rank())), {}), 0) - low;
    const Value scale = select(equal(range, 0), 1, range / 255);
    const Value zero_point = cast(clamp(round(-low / scale), 0, 255), Type::Uint8);
    const Value y = quantize_linear(call, x, {scale, zero_point}, Type::Uint8);
    call.set_output(0, y->constant ? y : emit(kIntegerProduct, {y, x, scale, zero_point}, *y));
    call.set_output(1, scale);
    call.set_output(2, zero_point);
  }
};

struct MatMulInteger {
  static constexpr OpInfo info{"MatMulInteger", 10, "", "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) {
    return integer_product(call, call.input(0, 1).dim(-1), -2, -1,
                           [](Value x, Value weights) { return matmul(x, weights); });
  }
};

struct ConvInteger {
  static constexpr OpInfo info{"ConvInteger", 10, kConvAttributes, "CONV_2D DEPTHWISE_CONV_2D"};
  static Value build(Call& call) {
    return integer_product(call, product(call.input(1).shape().from(1)), 1, 0,
                           [&](Value x, Value weights) { return convolve(call, x, weights, {}); });
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/einsum.hpp
// Einsum, as matrix products of pairs of operands, the smallest result first.

ONNX2LITE_DETAIL_BEGIN
namespace einsum {

/// A letter, or for an axis of the ellipsis its distance from the ellipsis' end.
using Labels = Axes;

struct Factor {
  Value value;
  Labels labels;

  Shape sizes(const Labels& wanted) const {
    Shape shape;
    for (const int label : wanted)
      shape.push_back(contains(labels, label) ? value.dim(index_of(labels, label)) : 1);
    return shape;
  }

  Value in_order(const Labels& order) const {
    Axes permutation;
    for (const int label : order) permutation.push_back(index_of(labels, label));
    return transpose(value, permutation);
  }
};

template <class Predicate>
Labels those(const Labels& labels, Predicate predicate) {
  Labels result;
  for (const int label : labels) {
    if (predicate(label)) result.push_back(label);
  }
  return result;
}

inline bool is_letter(int c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// `spare` is how many axes an ellipsis stands for.
inline Labels parse_term(const Call& call, std::string_view term, int spare) {
  Labels labels;
  int dots = 0;
  for (const char c : term) {
    call.require(is_letter(c) || c == ' ' || c == '.',
                 {"the equation has the character ", Quoted{{&c, 1}}});
    if (is_letter(c)) labels.push_back(c);
    if (c != '.' || ++dots != 3) continue;
    for (int i = spare; i-- > 0;) labels.push_back(i);
  }
  call.require(dots == 0 || dots == 3, {"the equation has a broken ellipsis"});
  return labels;
}

/// Takes the diagonal of repeated labels, and drops axes of length 1, which broadcast.
inline Factor plain(const Call& call, Value x, Labels labels) {
  for (int axis = x.rank(); axis-- > 0;) {
    const int twin = index_of(labels, labels[axis]);
    if (twin != axis) {
      const Dim size = x.dim(axis);
      call.require(size == x.dim(twin),
                   {"a repeated label has the sizes ", size, " and ", x.dim(twin)});
      x = move_axis(x, axis, twin + 1);
      x = slice_axis(reshape(x, x.shape().without(twin).with(twin, size * size)), twin, 0, size,
                     size + 1);
    } else if (x.dim(axis) == 1) {
      x = squeeze(x, {axis});
    } else {
      continue;
    }
    labels = labels.without(axis);
  }
  return {x, labels};
}

inline Factor summed(const Factor& factor, FunctionRef<bool(int)> is_needed) {
  const Axes axes = those(all_axes(factor.labels.size()),
                          [&](int axis) { return !is_needed(factor.labels[axis]); });
  return {squeeze(reduce_sum(factor.value, axes), axes), those(factor.labels, is_needed)};
}

inline Factor contract(Factor a, Factor b, FunctionRef<bool(int)> is_needed) {
  a = summed(a, [&](int label) { return is_needed(label) || contains(b.labels, label); });
  b = summed(b, [&](int label) { return is_needed(label) || contains(a.labels, label); });
  const Labels batch =
      those(a.labels, [&](int label) { return contains(b.labels, label) && is_needed(label); });
  const Labels inner = those(a.labels, [&](int label) { return !is_needed(label); });
  const Labels rows = those(a.labels, [&](int label) { return !contains(b.labels, label); });
  const Labels columns = those(b.labels, [&](int label) { return !contains(a.labels, label); });
  if (inner.empty()) {
    const Labels all = a.labels + columns;
    return {reshape(a.value, a.sizes(all)) * reshape(b.in_order(batch + columns), b.sizes(all)),
            all};
  }
  const Value y =
      matmul(reshape(a.in_order(batch + rows + inner),
                     a.sizes(batch) + Shape{product(a.sizes(rows)), product(a.sizes(inner))}),
             reshape(b.in_order(batch + inner + columns),
                     b.sizes(batch) + Shape{product(b.sizes(inner)), product(b.sizes(columns))}));
  return {reshape(y, y.shape().first(batch.size()) + a.sizes(rows) + b.sizes(columns)),
          batch + rows + columns};
}

inline Value evaluate(Span<Factor> factors, const Labels& result) {
  const auto is_needed_beyond = [&](int i, int j, int label) {
    bool is_needed = contains(result, label);
    for (int k = 0; k < factors.size(); ++k)
      is_needed |= k != i && k != j && contains(factors[k].labels, label);
    return is_needed;
  };
  const auto cost = [&](int i, int j) {
    constexpr int64_t kTypicalOpenSize = 64;
    const auto stays = [&](int label) { return is_needed_beyond(i, j, label); };
    const auto is_new = [&](int label) {
      return stays(label) && !contains(factors[i].labels, label);
    };
    int64_t size = 1;
    for (const Dim dim : factors[i].sizes(those(factors[i].labels, stays)) +
                             factors[j].sizes(those(factors[j].labels, is_new))) {
      size = saturating_multiply(size, dim.is_known() ? dim.number() : kTypicalOpenSize);
    }
    return size;
  };
  while (factors.size() > 1) {
    constexpr int kMostCompared = 16;
    int first = 0;
    int second = 1;
    for (int j = 2; j < std::min(factors.size(), kMostCompared); ++j) {
      for (int i = 0; i < j; ++i) {
        if (cost(i, j) < cost(first, second)) {
          first = i;
          second = j;
        }
      }
    }
    factors[first] = contract(factors[first], factors[second],
                              [&](int label) { return is_needed_beyond(first, second, label); });
    factors[second] = factors.back();
    factors = factors.first(factors.size() - 1);
  }
  const Factor last = summed(factors[0], [&](int label) { return contains(result, label); });
  return reshape(
      last.in_order(those(result, [&](int label) { return contains(last.labels, label); })),
      last.sizes(result));
}

}  // namespace einsum

namespace ops {

struct Einsum {
  static constexpr OpInfo info{"Einsum", 12, "equation", "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) {
    const std::string_view equation = call.text("equation");
    const std::size_t arrow = std::min(equation.find("->"), equation.size());
    std::string_view terms(equation.data(), arrow);
    call.require(std::count(terms.begin(), terms.end(), ',') + 1 == call.input_count(),
                 {"the equation does not have ", call.input_count(), " operands"});
    Vector<einsum::Factor> factors(call.graph.arena);
    int widest = 0;
    for (const Value x : call.inputs()) {
      const std::string_view term(terms.data(), std::min(terms.find(','), terms.size()));
      terms.remove_prefix(std::min(term.size() + 1, terms.size()));
      const int spare = x.rank() - einsum::parse_term(call, term, 0).size();
      const einsum::Labels labels = einsum::parse_term(call, term, spare);
      call.require(labels.size() == x.rank() && !labels.overflowed(),
                   {"the term ", Quoted{term}, " does not fit the shape ", x.shape()});
      widest = std::max(widest, spare);
      factors.push_back(einsum::plain(call, x, labels));
    }
    const bool is_implicit = arrow == equation.size();
    einsum::Labels result = einsum::parse_term(
        call,
        is_implicit ? "..."
                    : std::string_view(equation.data() + arrow + 2, equation.size() - arrow - 2),
        widest);
    for (char c = 'A'; c <= 'z'; ++c) {
      const auto count = std::count(equation.begin(), equation.begin() + arrow, c);
      if (is_implicit && count == 1) result.push_back(c);
      call.require(std::count(result.begin(), result.end(), c) <= std::min<int64_t>(count, 1),
                   {"the output has the label ", Quoted{{&c, 1}}, " too often"});
    }
    return einsum::evaluate(factors, result);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/indexing.hpp
// The Gather and Scatter families. All work on rows of the flattened data.

ONNX2LITE_DETAIL_BEGIN

/// For each index, the place in the flattened data of the element that it picks along `axis`.
inline Value element_places(const Shape& shape, Value indices, int axis) {
  Graph& graph = indices.graph();
  require(graph, indices.rank() == shape.size(),
          {"the indices ", indices.shape(), " do not fit the data ", shape});
  const auto stride = [&](int at) { return dim_scalar(graph, product(shape.from(at + 1))); };
  Value base = dim_scalar(graph, 0);
  for (const int other : other_axes({axis}, shape.size()))
    base = base + positions_along(graph, indices.shape(), other) * stride(other);
  return wrapped_positions(indices, shape[axis]) * stride(axis) + base;
}

inline Value gather_elements(Value x, Value indices, int axis) {
  return gather(flatten(x), element_places(x.shape(), indices, axis), 0);
}

/// The rows that tuples of indices address, after `batch` axes that both share.
struct Rows {
  Value data;
  Value places;
};

inline Rows rows_of(Value x, Value indices, int64_t batch) {
  Graph& graph = x.graph();
  const int last = indices.rank() - 1;
  const int64_t depth = last < 0 ? 0 : fixed(indices.dim(last));
  require(graph, depth >= 1 && batch >= 0 && batch <= last && batch + depth <= x.rank(),
          {"the indices ", indices.shape(), " do not fit the data ", x.shape()});
  const auto first = static_cast<int>(batch);
  const Shape addressed = x.shape().first(first + static_cast<int>(depth));
  Value places = dim_scalar(graph, 0);
  for (int axis = 0; axis < addressed.size(); ++axis) {
    const Value position =
        axis < first ? positions_along(graph, indices.shape().first(last), axis)
                     : wrapped_positions(part_at(indices, last, axis - first), x.dim(axis));
    places = places * dim_scalar(graph, x.dim(axis)) + position;
  }
  return {reshape(x, Shape{product(addressed)} + x.shape().from(addressed.size())), places};
}

/// `rows` with the updates written to `places`. Of several for one place the last wins.
inline Value scatter_rows(Value rows, Value places, Value updates,
                          std::string_view reduction = "none") {
  Graph& graph = rows.graph();
  pointwise::require_same_type(rows, updates);
  const Dim count = rows.dim(0);
  places = flatten(places);
  updates = reshape(updates, rows.shape().with(0, places.size()));
  if (places.size() == 0) return rows;
  if (reduction == "add") return rows + segment_sum(updates, places, count);
  if (reduction == "mul") return rows * segment_prod(updates, places, count);
  if (reduction == "max") return maximum(rows, segment_max(updates, places, count));
  if (reduction == "min") return minimum(rows, segment_min(updates, places, count));
  const Value winners =
      segment_max(iota(graph, places.size()) + dim_scalar(graph, count), places, count);
  return gather(concat({rows, updates}, 0), maximum(winners, iota(graph, count)), 0);
}

inline constexpr const char* kScatterReductions = "none add mul max min";

namespace ops {

struct Gather {
  static constexpr OpInfo info{"Gather", 1, "axis", "GATHER SLICE"};
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, 0);
    return gather(x, wrapped_positions(call.input(1), x.dim(axis)), axis);
  }
};

struct GatherElements {
  static constexpr OpInfo info{"GatherElements", 11, "axis", "GATHER"};
  static Value build(Call& call) {
    return gather_elements(call.input(0), call.input(1), call.axis_of(call.input(0), 0));
  }
};

struct GatherND {
  static constexpr OpInfo info{"GatherND", 11, "batch_dims", "GATHER"};
  static Value build(Call& call) {
    const Rows rows = rows_of(call.input(0), call.input(1), call.integer("batch_dims", 0));
    return gather(rows.data, rows.places, 0);
  }
};

struct ScatterElements {
  static constexpr OpInfo info{"ScatterElements", 11, "axis reduction",
                               "GATHER UNSORTED_SEGMENT_MAX"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Value places = element_places(x.shape(), call.input(1), call.axis_of(x, 0));
    return reshape(scatter_rows(flatten(x), places, call.input(2),
                                call.choice("reduction", kScatterReductions)),
                   x.shape());
  }
};

struct Scatter : ScatterElements {
  static constexpr OpInfo info{"Scatter", 9, "axis", "GATHER UNSORTED_SEGMENT_MAX"};
};

struct ScatterND {
  static constexpr OpInfo info{"ScatterND", 11, "reduction", "GATHER UNSORTED_SEGMENT_MAX"};
  static Value build(Call& call) {
    const Rows rows = rows_of(call.input(0), call.input(1), 0);
    return reshape(scatter_rows(rows.data, rows.places, call.input(2),
                                call.choice("reduction", kScatterReductions)),
                   call.input(0).shape());
  }
};

struct TensorScatter {
  static constexpr OpInfo info{"TensorScatter", 24, "axis mode", "GATHER UNSORTED_SEGMENT_MAX"};
  static Value build(Call& call) {
    Graph& graph = call.graph;
    const Value cache = call.input(0, 2);
    const Value update = call.input(1, cache.rank(), cache.rank());
    const int axis = call.axis_of(cache, -2);
    const Shape front = update.shape().first(axis + 1);
    Value positions = positions_along(graph, front, axis);
    if (const Value starts = call.optional_input(2))
      positions = positions + along_axis(cast(starts, Type::Int32), 0, front.size());
    if (call.choice("mode", "linear circular") == "circular")
      positions = floor_mod(positions, dim_scalar(graph, cache.dim(axis)));
    const Shape addressed = cache.shape().first(axis + 1);
    const Value rows = reshape(cache, Shape{product(addressed)} + cache.shape().from(axis + 1));
    return reshape(
        scatter_rows(rows, element_places(addressed, broadcast_to(positions, front), axis), update),
        cache.shape());
  }
};

struct OneHot {
  static constexpr OpInfo info{"OneHot", 9, "axis", "EQUAL SELECT_V2"};
  static Value build(Call& call) {
    const int axis = call.axis(call.integer("axis", -1), call.input(0).rank() + 1);
    const Dim depth = maximum(dims_in(cast(reshape(call.input(1), {}), Type::Int64))[0], 0);
    const Value indices = wrapped_positions(unsqueeze(cast(call.input(0), Type::Int32), axis),
                                            dim_scalar(call.graph, depth));
    const Value values = reshape(call.input(2), {2});
    return select(equal(indices, along_axis(iota(call.graph, depth), axis, indices.rank())),
                  part_at(values, 0, 1), part_at(values, 0, 0));
  }
};

struct ReverseSequence {
  static constexpr OpInfo info{"ReverseSequence", 10, "batch_axis time_axis", "GATHER"};
  static Value build(Call& call) {
    const Value x = call.input(0, 2);
    const int time = call.axis(call.integer("time_axis", 0), 2);
    call.require(call.integer("batch_axis", 1) == 1 - time,
                 {"batch_axis and time_axis must be 0 and 1"});
    const Shape front = x.shape().first(2);
    const Value steps = positions_along(call.graph, front, time);
    const Value lengths = along_axis(cast(call.input(1), Type::Int32), 1 - time, 2);
    const Value places =
        element_places(front, select(steps < lengths, lengths - 1 - steps, steps), time);
    return gather(reshape(x, Shape{product(front)} + x.shape().from(2)), places, 0);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/loss.hpp
// Losses.

ONNX2LITE_DETAIL_BEGIN

inline Value negative_log_likelihood(const Call& call, Value log_probabilities) {
  Value target = call.input(1);
  Value weights = full(call.graph, log_probabilities.type(), target.shape(), 1);
  Value counts = scalar(call.graph, Type::Bool, 1);
  if (call.has("ignore_index"))
    counts =
        not_equal(target, integer_scalar(call.graph, target.type(), call.integer("ignore_index")));
  target = select(counts, cast(target, Type::Int32), 0);
  if (const Value by_class = call.optional_input(2)) weights = gather(by_class, target, 0);
  weights = select(counts, weights, 0);
  const Value loss =
      -select(counts, squeeze(gather_elements(log_probabilities, unsqueeze(target, 1), 1), {1}),
              0) *
      weights;
  const std::string_view reduction = call.choice("reduction", "mean sum none");
  const auto total = [](Value x) { return reshape(reduce_sum(x, all_axes(x.rank())), {}); };
  if (reduction == "none") return loss;
  return reduction == "sum" ? total(loss) : total(loss) / total(weights);
}

namespace ops {

struct NegativeLogLikelihoodLoss {
  static constexpr OpInfo info{"NegativeLogLikelihoodLoss", 12, "ignore_index reduction",
                               "GATHER SUM"};
  static Value build(Call& call) { return negative_log_likelihood(call, call.input(0, 2)); }
};

struct SoftmaxCrossEntropyLoss {
  static constexpr OpInfo info{"SoftmaxCrossEntropyLoss", 12, "ignore_index reduction",
                               "LOG_SOFTMAX GATHER SUM"};
  static void build(Call& call) {
    const Value log_probabilities = log_softmax(call.input(0, 2), 1);
    call.set_output(0, negative_log_likelihood(call, log_probabilities));
    call.set_output(1, log_probabilities);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/matrix.hpp
// Matrix products and determinants.

ONNX2LITE_DETAIL_BEGIN

/// alpha * a * b + beta * c, where c may be null.
inline Value gemm(const Call& call, Value a, Value b, Value c) {
  call.require(a.rank() == 2 && b.rank() == 2,
               {"the operands must be matrices, not ", a.shape(), " and ", b.shape()});
  const auto times = [&](Value x, const char* attribute) {
    const float factor = call.real(attribute, 1);
    return is_float(x.type()) || std::floor(factor) == factor
               ? x * factor
               : cast(cast(x, Type::Float32) * factor, x.type());
  };
  const Value y = times(matmul(call.flag("transA") ? transpose_matrices(a) : a,
                               call.flag("transB") ? transpose_matrices(b) : b),
                        "alpha");
  return c && call.real("beta", 1) != 0 ? y + times(c, "beta") : y;
}

namespace ops {

struct MatMul {
  static constexpr OpInfo info{"MatMul", 1, "", "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) { return matmul(call.input(0), call.input(1)); }
};

struct Gemm {
  static constexpr OpInfo info{"Gemm", 1, "alpha beta transA transB broadcast",
                               "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) {
    return gemm(call, call.input(0), call.input(1), call.optional_input(2));
  }
};

struct Det {
  static constexpr OpInfo info{"Det", 11, "", "ARG_MAX SUM MUL",
                               "the matrices' size must be known"};
  /// Gaussian elimination with pivoting. Rows are marked as used instead of being swapped.
  static Value build(Call& call) {
    Value a = call.input(0, 2);
    const int rows = a.rank() - 2;
    call.require(a.dim(-1) == a.dim(-2), {"the matrices of ", a.shape(), " are not square"});
    const Value places = positions_along(call.graph, a.shape(), rows);
    Value unused = full(call.graph, a.type(), places.shape(), 1);
    Value determinant = full(call.graph, a.type(), a.shape().first(rows) + ones(2), 1);
    for (int64_t k = 0; k < fixed(a.dim(-1)); ++k) {
      const Value column = slice_axis(a, rows + 1, k, 1) * unused;
      const Value best = arg_max(abs(column), rows);
      const Value chosen = cast(equal(places, best), a.type());
      const Value pivot = reduce_sum(column * chosen, {rows});
      const Value passed = reduce_sum(cast(places < best, a.type()) * unused, {rows});
      determinant = determinant * pivot * (1 - floor_mod(passed, scalar_like(a, 2)) * 2);
      a = a - column / select(equal(pivot, 0), 1, pivot) * reduce_sum(a * chosen, {rows});
      unused = unused * (1 - chosen);
    }
    return squeeze(determinant, {rows, rows + 1});
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/recurrent.hpp
// RNN, GRU and LSTM. TFLite's own LSTM keeps its state between calls, so they are built as loops.

ONNX2LITE_DETAIL_BEGIN
namespace recurrent {

struct Function {
  std::string_view name;
  float alpha = 0;
  float beta = 0;
};

inline bool is_named(std::string_view name, std::string_view lower_case) {
  return std::equal(name.begin(), name.end(), lower_case.begin(), lower_case.end(),
                    [](char a, char b) { return (a | 0x20) == b; });
}

/// The activations of all directions. Each takes from the lists only the parameters that it has.
inline Span<Function> functions_of(const Call& call, Span<const std::string_view> defaults,
                                   int directions) {
  struct Known {
    Function function;
    int parameters;
  };
  static constexpr Known kKnown[] = {{{"relu"}, 0},
                                     {{"tanh"}, 0},
                                     {{"sigmoid"}, 0},
                                     {{"softsign"}, 0},
                                     {{"softplus"}, 0},
                                     {{"leakyrelu", 0.01F}, 1},
                                     {{"thresholdedrelu", 1}, 1},
                                     {{"elu", 1}, 1},
                                     {{"affine", 1, 0}, 2},
                                     {{"scaledtanh", 1, 1}, 2},
                                     {{"hardsigmoid", 0.2F, 0.5F}, 2}};
  const Span<const std::string_view> names =
      call.texts("activations").empty() ? defaults : call.texts("activations");
  Span<const float> alphas = call.reals("activation_alpha");
  Span<const float> betas = call.reals("activation_beta");
  const Span<Function> functions =
      call.graph.arena.array<Function>(int64_t{defaults.size()} * directions);
  for (int i = 0; i < functions.size(); ++i) {
    const std::string_view name = names[i % names.size()];
    const Known* known = std::find_if(std::begin(kKnown), std::end(kKnown), [&](const Known& k) {
      return is_named(name, k.function.name);
    });
    if (known == std::end(kKnown))
      call.unsupported({"the activation ", Quoted{name}, " is not supported"});
    functions[i] = known->function;
    if (known->parameters > 0 && !alphas.empty()) {
      functions[i].alpha = alphas[0];
      alphas = alphas.from(1);
    }
    if (known->parameters > 1 && !betas.empty()) {
      functions[i].beta = betas[0];
      betas = betas.from(1);
    }
  }
  return functions;
}

inline Value apply(const Function& f, Value x) {
  if (f.name == "sigmoid") return sigmoid(x);
  if (f.name == "tanh") return tanh(x);
  if (f.name == "relu" || f.name == "leakyrelu") return leaky_relu(x, f.alpha);
  if (f.name == "thresholdedrelu") return select(x > f.alpha, x, 0);
  if (f.name == "elu") return scaled_elu(x, f.alpha);
  if (f.name == "affine") return x * f.alpha + f.beta;
  if (f.name == "scaledtanh") return tanh(x * f.beta) * f.alpha;
  if (f.name == "hardsigmoid") return hard_sigmoid(x, f.alpha, f.beta);
  return f.name == "softsign" ? softsign(x) : softplus(x);
}

/// One direction's weights. Each gate takes `size` rows of them.
struct Cell {
  const Call& call;
  Dim size;
  Value recurrence;
  Value recurrent_bias;  ///< Null if it is in the projection already.
  Value peepholes;
  Span<const Function> functions;

  Value gates(Value x, int first, int count = 1) const {
    return slice_axis(x, x.rank() - 1, size * first, size * count);
  }

  Value recur(Value hidden, int first, int count) const {
    const Value y = matmul(hidden, gates(transpose_matrices(recurrence), first, count));
    return recurrent_bias ? y + gates(recurrent_bias, first, count) : y;
  }

  Value activate(int function, Value x) const {
    const float limit = call.real("clip", HUGE_VALF);
    return apply(functions[function], clip(x, -limit, limit));
  }
};

/// From the projected input and the state to the next state, whose first value is the hidden one.
using Step = void (*)(const Cell&, Value projected, Span<Value> state);

inline void rnn_step(const Cell& cell, Value projected, Span<Value> state) {
  state[0] = cell.activate(0, projected + cell.recur(state[0], 0, 1));
}

inline void gru_step(const Cell& cell, Value projected, Span<Value> state) {
  const Value hidden = state[0];
  const bool resets_late = cell.call.flag("linear_before_reset");
  const Value recurred = cell.recur(hidden, 0, resets_late ? 3 : 2);
  const Value both = cell.activate(0, cell.gates(projected, 0, 2) + cell.gates(recurred, 0, 2));
  const Value reset = cell.gates(both, 1);
  const Value candidate =
      cell.activate(1, cell.gates(projected, 2) + (resets_late ? reset * cell.gates(recurred, 2)
                                                               : cell.recur(reset * hidden, 2, 1)));
  state[0] = candidate + cell.gates(both, 0) * (hidden - candidate);
}

/// The gates lie in the order input, output, forget, cell.
inline void lstm_step(const Cell& cell, Value projected, Span<Value> state) {
  const Value sums = projected + cell.recur(state[0], 0, 4);
  const auto gate = [&](int index, Value memory) {
    const Value sum = cell.gates(sums, index);
    return cell.activate(0,
                         cell.peepholes ? sum + memory * cell.gates(cell.peepholes, index) : sum);
  };
  const Value input = gate(0, state[1]);
  state[1] = (cell.call.flag("input_forget") ? 1 - input : gate(2, state[1])) * state[1] +
             input * cell.activate(1, cell.gates(sums, 3));
  state[0] = gate(1, state[1]) * apply(cell.functions[2], state[1]);
}

class Network {
 public:
  /// The weights are [directions, gates * size, inputs].
  Network(Call& call, Step step, int gates, Span<const std::string_view> functions, Value weights,
          Value recurrence)
      : call_(call),
        graph_(call.graph),
        step_(step),
        gates_(gates),
        weights_(weights),
        recurrence_(recurrence),
        direction_(call.choice("direction", "forward reverse bidirectional")),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        functions_(functions_of(call, functions, directions_)),
        x_(time_first(call.input(0, 3, 3))),
        lengths_(call.optional_input(4)) {
    const Dim size = recurrence.dim(2);
    call.require(weights.shape().first(2) == Shape{directions_, size * gates} &&
                     recurrence.shape().first(2) == weights.shape().first(2),
                 {"the weights ", weights.shape(), " and ", recurrence.shape(), " do not fit ",
                  directions_, " directions of ", gates, " gates"});
    if (lengths_ && lengths_->constant &&
        all_of(dims_in(lengths_), [&](Dim length) { return length == x_.dim(0); }))
      lengths_ = {};
  }

  void build() {
    const int states = gates_ == 4 ? 2 : 1;
    Values results[2];
    for (int d = 0; d < directions_; ++d)
      results[d] = run(d, states, d == 1 || direction_ == "reverse");
    const auto joined = [&](int index, int axis) {
      return stack(Values({results[0][index], results[directions_ - 1][index]}).first(directions_),
                   axis);
    };
    const bool is_batch_first = call_.flag("layout");
    if (call_.wants_output(0))
      call_.set_output(0, is_batch_first ? move_axis(joined(states, 1), 2, 0) : joined(states, 1));
    for (int i = 0; i < states; ++i) call_.set_output(1 + i, joined(i, is_batch_first ? 1 : 0));
  }

 private:
  Value time_first(Value x) const { return call_.flag("layout") ? move_axis(x, 0, 1) : x; }
  Value of_direction(int input, int d) const {
    return call_.optional_input(input) ? part_at(call_.input(input), 0, d) : Value();
  }

  /// The final states, then the hidden state of every step.
  Values run(int d, int states, bool is_backward) const {
    const int count = functions_.size() / directions_;
    Cell cell{call_, recurrence_.dim(2), part_at(recurrence_, 0, d),
              {},    of_direction(7, d), functions_.from(d * count).first(count)};
    Value projected = matmul(x_, transpose_matrices(part_at(weights_, 0, d)));
    if (const Value bias = of_direction(3, d)) {
      const Value second = cell.gates(bias, gates_, gates_);
      if (call_.flag("linear_before_reset")) cell.recurrent_bias = second;
      projected = projected + (cell.recurrent_bias ? cell.gates(bias, 0, gates_)
                                                   : cell.gates(bias, 0, gates_) + second);
    }
    const Span<Value> initial = graph_.arena.array<Value>(states);
    for (int i = 0; i < states; ++i) {
      const Value given = call_.optional_input(5 + i);
      const Shape shape{x_.dim(1), cell.size};
      initial[i] = broadcast_to(
          given ? part_at(time_first(call_.input(5 + i, 3, 3)), 0, d) : scalar_like(x_, 0), shape);
    }
    const Value steps = dim_scalar(graph_, x_.dim(0));
    const Value lengths = lengths_ ? along_axis(cast(lengths_, Type::Int32), 0, 2) : Value();
    const Span<Value> results =
        graph_.arena.copy(repeat(steps, {}, initial, [&](Value round, Values state) {
          const Value time = is_backward ? steps - 1 - round : round;
          const Span<Value> next = graph_.arena.copy(state);
          step_(cell, row_at(projected, time), next);
          const Span<Value> hidden =
              graph_.arena.array(call_.wants_output(0) ? 1 : 0,
                                 lengths ? select(time < lengths, next[0], 0) : next[0]);
          for (int i = 0; lengths && i < states; ++i)
            next[i] = select(time < lengths, next[i], state[i]);
          return RoundResult{next, hidden, {}};
        }));
    for (int i = 0; lengths && i < states; ++i) results[i] = select(lengths > 0, results[i], 0);
    if (is_backward && call_.wants_output(0)) results[states] = reverse(results[states], 0);
    return results;
  }

  Call& call_;
  Graph& graph_;
  Step step_;
  int gates_;
  Value weights_;
  Value recurrence_;
  std::string_view direction_;
  int directions_;
  Span<const Function> functions_;
  Value x_;
  Value lengths_;
};

inline void build_lstm(Call& call, Value weights, Value recurrence) {
  Network(call, lstm_step, 4, {"Sigmoid", "Tanh", "Tanh"}, weights, recurrence).build();
}

inline constexpr const char* kLstmAttributes =
    "activation_alpha activation_beta activations clip direction hidden_size input_forget layout "
    "output_sequence";

}  // namespace recurrent

namespace ops {

struct RNN {
  static constexpr OpInfo info{"RNN", 1,
                               "activation_alpha activation_beta activations clip direction "
                               "hidden_size layout output_sequence",
                               "FULLY_CONNECTED WHILE"};
  static void build(Call& call) {
    recurrent::Network(call, recurrent::rnn_step, 1, {"Tanh"}, call.input(1, 3, 3),
                       call.input(2, 3, 3))
        .build();
  }
};

struct GRU {
  static constexpr OpInfo info{"GRU", 1,
                               "activation_alpha activation_beta activations clip direction "
                               "hidden_size layout linear_before_reset output_sequence",
                               "FULLY_CONNECTED WHILE"};
  static void build(Call& call) {
    recurrent::Network(call, recurrent::gru_step, 3, {"Sigmoid", "Tanh"}, call.input(1, 3, 3),
                       call.input(2, 3, 3))
        .build();
  }
};

struct LSTM {
  static constexpr OpInfo info{"LSTM", 1, recurrent::kLstmAttributes, "FULLY_CONNECTED WHILE"};
  static void build(Call& call) {
    recurrent::build_lstm(call, call.input(1, 3, 3), call.input(2, 3, 3));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/microsoft/dynamic_range.hpp
// The operators that ONNX Runtime's dynamic quantizer writes.

ONNX2LITE_DETAIL_BEGIN

namespace ops::microsoft {

struct DynamicQuantizeMatMul {
  static constexpr OpInfo info =
      microsoft_op("DynamicQuantizeMatMul", "", "FULLY_CONNECTED", "rounds its input differently");
  static Value build(Call& call) {
    allow_hybrid(call);
    const Value y =
        matmul(call.input(0), dequantize_linear(call, call.input(1), scaling_at(call, 2, -1)));
    return call.optional_input(4) ? y + call.input(4) : y;
  }
};

struct MatMulIntegerToFloat {
  static constexpr OpInfo info =
      microsoft_op("MatMulIntegerToFloat", "", "FULLY_CONNECTED", "rounds its input differently");
  static Value build(Call& call) {
    const Node* source = call.input(0).made_by(Builtin::IntegerProduct);
    const bool is_dynamic =
        source && source->inputs[2] == call.input(2) && source->input(3) == call.optional_input(4);
    if (is_dynamic) allow_hybrid(call);
    const Value x = is_dynamic ? source->inputs[1]
                               : dequantize_linear(call, call.input(0),
                                                   {call.input(2), call.optional_input(4), -2});
    const Value y = matmul(
        x, dequantize_linear(call, call.input(1), {call.input(3), call.optional_input(5), -1}));
    return call.optional_input(6) ? y + call.input(6) : y;
  }
};

struct DynamicQuantizeLSTM {
  static constexpr OpInfo info =
      microsoft_op("DynamicQuantizeLSTM", recurrent::kLstmAttributes, "FULLY_CONNECTED WHILE",
                   "rounds its input differently");
  static void build(Call& call) {
    allow_hybrid(call);
    const auto weights = [&](int index, int first_parameter) {
      const Value integers = call.input(index, 3, 3);
      const auto parameter = [&](Value list) {
        return reshape(list, {integers.dim(0), 1, floor_div(list.size(), integers.dim(0))});
      };
      return transpose_matrices(dequantize_linear(
          call, integers,
          {parameter(call.input(first_parameter)), parameter(call.input(first_parameter + 1))}));
    };
    recurrent::build_lstm(call, weights(1, 8), weights(2, 10));
  }
};

}  // namespace ops::microsoft

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/normalization.hpp
// Normalizations by stored or measured statistics.

ONNX2LITE_DETAIL_BEGIN

struct Moments {
  Value mean;
  Value centered;
  Value inverse_deviation;
};

inline Moments moments(Value x, const Axes& axes, double epsilon) {
  const Value mean = reduce_mean(x, axes);
  const Value centered = x - mean;
  return {mean, centered, rsqrt(reduce_mean(square(centered), axes) + epsilon)};
}

/// Either may be null.
inline Value scale_and_shift(Value x, Value scale, Value bias) {
  if (scale) x = x * cast(scale, x.type());
  return bias ? x + cast(bias, x.type()) : x;
}

inline Value rms_normalized(Value x, const Axes& axes, double epsilon) {
  return x * rsqrt(reduce_mean(square(x), axes) + epsilon);
}

/// Input `index` as one number for each channel of `x`.
inline Value per_channel(const Call& call, int index, Value x) {
  const Value list = cast(call.input(index), x.type());
  return reshape(list, list.shape() + ones(x.rank() - 1 - list.rank()));
}

namespace ops {

struct BatchNormalization {
  static constexpr OpInfo info{"BatchNormalization", 1,
                               "epsilon momentum spatial is_test training_mode", "MUL ADD",
                               "inference only"};
  static Value build(Call& call) {
    if (call.flag("training_mode") || call.wants_output(1))
      call.unsupported({"it is in training mode; export the model in evaluation mode"});
    const Value x = call.input(0, 1);
    const Value factor =
        per_channel(call, 1, x) / sqrt(per_channel(call, 4, x) + call.real("epsilon", 1e-5F));
    return x * factor + (per_channel(call, 2, x) - per_channel(call, 3, x) * factor);
  }
};

struct InstanceNormalization {
  static constexpr OpInfo info =
      delicate({"InstanceNormalization", 1, "epsilon", "MEAN RSQRT MUL"});
  static Value build(Call& call) {
    const Value x = call.input(0, 2);
    const Moments m = moments(x, axes_between(2, x.rank()), call.real("epsilon", 1e-5F));
    return m.centered * (m.inverse_deviation * per_channel(call, 1, x)) + per_channel(call, 2, x);
  }
};

struct GroupNormalization {
  static constexpr OpInfo info =
      delicate({"GroupNormalization", 18, "epsilon num_groups stash_type", "MEAN RSQRT MUL"});
  static Value build(Call& call) {
    const Value x = call.input(0, 2);
    const int64_t groups = call.count("num_groups");
    const Value grouped =
        reshape(x, {x.dim(0), groups, floor_div(x.dim(1), groups), product(x.shape().from(2))});
    const Moments m = moments(grouped, {2, 3}, call.real("epsilon", 1e-5F));
    // One number for each group in opset 18, and for each channel from 21 on.
    const auto parameter = [&](int index) {
      return reshape(call.input(index), {groups, floor_div(call.input(index).size(), groups), 1});
    };
    return reshape(m.centered * (m.inverse_deviation * parameter(1)) + parameter(2), x.shape());
  }
};

struct LayerNormalization {
  static constexpr OpInfo info =
      delicate({"LayerNormalization", 17, "axis epsilon stash_type", "MEAN RSQRT MUL"});
  static void build(Call& call) {
    const Value x = call.input(0, 1);
    const Moments m =
        moments(x, axes_between(call.axis_of(x, -1), x.rank()), call.real("epsilon", 1e-5F));
    call.set_output(0, scale_and_shift(m.centered * m.inverse_deviation, call.input(1),
                                       call.optional_input(2)));
    call.set_typed_output(1, cast(m.mean, Type::Float32));
    call.set_typed_output(2, cast(m.inverse_deviation, Type::Float32));
  }
};

struct RMSNormalization {
  static constexpr OpInfo info =
      delicate({"RMSNormalization", 23, "axis epsilon stash_type", "MEAN RSQRT MUL"});
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    return scale_and_shift(
        rms_normalized(x, axes_between(call.axis_of(x, -1), x.rank()), call.real("epsilon", 1e-5F)),
        call.input(1), {});
  }
};

/// ONNX Runtime's older name for it.
struct SimplifiedLayerNormalization : RMSNormalization {
  static constexpr OpInfo info =
      delicate({"SimplifiedLayerNormalization", 1, "axis epsilon stash_type", "MEAN RSQRT MUL"});
};

struct MeanVarianceNormalization {
  static constexpr OpInfo info =
      delicate({"MeanVarianceNormalization", 9, "axes epsilon", "MEAN SQRT DIV"});
  static Value build(Call& call) {
    const Value x = call.input(0);
    Axes axes = call.has("axes") ? call.axes(call.list("axes", 1), x.rank()) : Axes{0, 2, 3};
    if (axes.empty()) axes = all_axes(x.rank());
    const Value centered = x - reduce_mean(x, axes);
    return centered / (sqrt(reduce_mean(square(centered), axes)) + call.real("epsilon", 1e-9F));
  }
};

struct LpNormalization {
  static constexpr OpInfo info = delicate({"LpNormalization", 1, "axis p", "REDUCE_MAX SUM DIV"});
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const int64_t p = call.integer("p", 2);
    call.require(p == 1 || p == 2, {"p must be 1 or 2, not ", p});
    const Axes axes{call.axis_of(x, -1)};
    // With the largest element at 1 no power overflows or vanishes, and only zeros have no norm.
    const Value scaled = x / maximum(reduce_max(abs(x), axes), FLT_MIN);
    const Value norm =
        p == 1 ? reduce_sum(abs(scaled), axes) : sqrt(reduce_sum(square(scaled), axes));
    return scaled / maximum(norm, FLT_MIN);
  }
};

struct LRN {
  static constexpr OpInfo info =
      delicate({"LRN", 1, "alpha beta bias size", "SQUARE SLICE ADD RSQRT"});
  static Value build(Call& call) {
    const Value x = call.input(0, 2);
    const int64_t size = call.count("size");
    const auto within_reach = [&](int64_t width) {
      return std::min(width, bounds_of(x.dim(1)).high);
    };
    const Value squares =
        pad_axis(square(x), 1, within_reach((size - 1) / 2), within_reach(size / 2));
    Value sum = slice_axis(squares, 1, 0, x.dim(1));
    for (int64_t i = 1; i <= within_reach((size - 1) / 2) + within_reach(size / 2); ++i)
      sum = sum + slice_axis(squares, 1, i, x.dim(1));
    const Value base =
        sum * (call.real("alpha", 1e-4F) / static_cast<double>(size)) + call.real("bias", 1);
    const float beta = call.real("beta", 0.75F);
    return x * (beta == 0.75F ? rsqrt(base) * sqrt(rsqrt(base)) : pow(base, scalar_like(x, -beta)));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/microsoft/fused.hpp
// What ONNX Runtime's optimizer leaves in files.

ONNX2LITE_DETAIL_BEGIN

/// The attribute "activation", whose parameters are `alpha` and `beta`.
inline Value named_activation(const Call& call, Value x, std::optional<float> alpha,
                              std::optional<float> beta) {
  const std::string_view name = call.choice(
      "activation", "None Relu Tanh Sigmoid LeakyRelu Clip HardSigmoid Elu Softplus Softsign");
  if (name == "Relu") return relu(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "LeakyRelu") return leaky_relu(x, alpha.value_or(0.01F));
  if (name == "Clip") return clip(x, alpha.value_or(-HUGE_VALF), beta.value_or(HUGE_VALF));
  if (name == "HardSigmoid") return hard_sigmoid(x, alpha.value_or(0.2F), beta.value_or(0.5F));
  if (name == "Elu") return scaled_elu(x, alpha.value_or(1));
  if (name == "Softplus") return softplus(x);
  return name == "Softsign" ? softsign(x) : x;
}

inline Value plus_optional(Value x, Value addend) { return addend ? x + addend : x; }

inline Value last_axis_norm(const Call& call, Value x, Value scale, Value bias) {
  const Moments m = moments(x, {x.rank() - 1}, call.real("epsilon", 1e-12F));
  return scale_and_shift(m.centered * m.inverse_deviation, scale, bias);
}

/// Query, key and value are [batch, heads, length, size]. The mask has lengths, or ones and zeros.
/// The first `past` keys come from earlier calls.
inline Value masked_attention(const Call& call, Value query, Value key, Value value, Value mask,
                              Value bias, Dim past) {
  const float penalty = call.real("mask_filter_value", -10000);
  Value scores = plus_optional(attention_scores(query, key, call.real("scale", 0)), bias);
  if (mask && (mask.rank() > 3 || (mask.rank() == 1 && mask.dim(0) != query.dim(0))))
    call.unsupported({"a mask of the shape ", mask.shape(), " is not supported"});
  if (mask && mask.rank() == 1)
    scores = scores + mask_bias(length_mask(scores, mask), scores, penalty);
  if (mask && mask.rank() > 1)
    scores = scores +
             mask_bias(reshape(mask, Shape{mask.dim(0)} + padded_to(mask.shape().from(1), 3)) > 0,
                       scores, penalty);
  if (call.flag("unidirectional")) {
    // ONNX Runtime lets the last query see every key (contrib_ops/cpu/bert/attention_helper.h).
    Graph& graph = call.graph;
    const Value is_last =
        positions_along(graph, scores.shape().from(2), 0) >= dim_scalar(graph, query.dim(2) - 1);
    Value first_query = dim_scalar(graph, past);
    if (past + query.dim(2) != key.dim(2))
      first_query = select(is_last, dim_scalar(graph, key.dim(2)), first_query);
    scores = scores + mask_bias(causal_mask(scores, first_query), scores, -HUGE_VAL);
  }
  return join_heads(headwise_product(softmax(scores, 3), value));
}

inline void refuse_inputs_from(const Call& call, int first) {
  for (int i = first; i < call.input_count(); ++i) {
    if (call.any_input(i)) call.unsupported({"input ", i, " is not supported"});
  }
}

namespace ops::microsoft {

struct FusedConv {
  static constexpr OpInfo info = microsoft_op(
      "FusedConv",
      "auto_pad dilations group kernel_shape pads strides activation activation_params",
      "CONV_2D DEPTHWISE_CONV_2D");
  static Value build(Call& call) {
    const Span<const float> given = call.reals("activation_params");
    const auto parameter = [&](int i) {
      return i < given.size() ? std::optional<float>(given[i]) : std::nullopt;
    };
    return named_activation(
        call,
        plus_optional(convolve(call, call.input(0), call.input(1), call.optional_input(2)),
                      call.optional_input(3)),
        parameter(0), parameter(1));
  }
};

struct FusedGemm {
  static constexpr OpInfo info = microsoft_op(
      "FusedGemm", "alpha beta transA transB activation activation_alpha activation_beta",
      "FULLY_CONNECTED");
  static Value build(Call& call) {
    const auto parameter = [&](const char* name) {
      return call.has(name) ? std::optional<float>(call.real(name, 0)) : std::nullopt;
    };
    return named_activation(call, Gemm::build(call), parameter("activation_alpha"),
                            parameter("activation_beta"));
  }
};

struct FusedMatMul {
  static constexpr OpInfo info = microsoft_op(
      "FusedMatMul", "alpha transA transB transBatchA transBatchB", "FULLY_CONNECTED BATCH_MATMUL");
  static Value build(Call& call) {
    const auto operand = [&](int index, const char* matrices, const char* batch) {
      Value x = call.input(index);
      if (call.flag(batch) && x.rank() > 2) x = move_axis(x, 0, x.rank() - 2);
      return call.flag(matrices) && x.rank() > 1 ? transpose_matrices(x) : x;
    };
    return matmul(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB")) *
           call.real("alpha", 1);
  }
};

struct Gelu : Unary<gelu> {
  static constexpr OpInfo info = microsoft_op("Gelu", "", "GELU");
};

struct BiasGelu {
  static constexpr OpInfo info = microsoft_op("BiasGelu", "", "ADD GELU");
  static Value build(Call& call) { return gelu(call.input(0) + call.input(1)); }
};

struct FastGelu {
  static constexpr OpInfo info = microsoft_op("FastGelu", "", "ADD GELU");
  static Value build(Call& call) {
    return tanh_gelu(plus_optional(call.input(0), call.optional_input(1)));
  }
};

struct QuickGelu {
  static constexpr OpInfo info = microsoft_op("QuickGelu", "alpha", "LOGISTIC MUL");
  static Value build(Call& call) {
    return call.input(0) * sigmoid(call.input(0) * call.real("alpha", 1.702F));
  }
};

struct SkipLayerNormalization {
  static constexpr OpInfo info =
      delicate(microsoft_op("SkipLayerNormalization", "epsilon", "ADD MEAN RSQRT MUL"));
  static void build(Call& call) {
    const Value sum = plus_optional(call.input(0, 1), call.optional_input(4)) + call.input(1);
    call.set_output(0, last_axis_norm(call, sum, call.input(2), call.optional_input(3)));
    call.set_output(3, sum);
  }
};

struct SkipSimplifiedLayerNormalization {
  static constexpr OpInfo info =
      delicate(microsoft_op("SkipSimplifiedLayerNormalization", "epsilon", "ADD MEAN RSQRT MUL"));
  static void build(Call& call) {
    const Value sum = plus_optional(call.input(0, 1), call.optional_input(3)) + call.input(1);
    call.set_output(
        0, rms_normalized(sum, {sum.rank() - 1}, call.real("epsilon", 1e-12F)) * call.input(2));
    call.set_output(3, sum);
  }
};

struct EmbedLayerNormalization {
  static constexpr OpInfo info = delicate(microsoft_op(
      "EmbedLayerNormalization", "epsilon mask_index_type", "GATHER ADD MEAN RSQRT MUL"));
  static void build(Call& call) {
    const Value words = call.input(0, 2, 2);
    const auto embed = [&](int table, Value ids) {
      return gather(call.input(table), cast(ids, Type::Int32), 0);
    };
    Value sum = embed(2, words) +
                embed(3, call.optional_input(8) ? call.input(8) : iota(call.graph, words.dim(1)));
    if (call.optional_input(1)) sum = sum + embed(4, call.input(1));
    const Value mask = call.optional_input(7);
    call.set_output(0, last_axis_norm(call, sum, call.input(5), call.input(6)));
    call.set_output(1, mask ? flatten(reduce_sum(mask, {1}))
                            : full(call.graph, Type::Int32, {words.dim(0)}, 0));
    call.set_output(2, sum);
  }
};

struct Attention {
  static constexpr OpInfo info =
      microsoft_op("Attention", "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional",
                   "FULLY_CONNECTED BATCH_MATMUL SOFTMAX", "no rotary embedding or shared buffer");
  static void build(Call& call) {
    refuse_inputs_from(call, 6);
    const Value weights = call.input(1, 2, 2);
    const Span<const int64_t> sizes = call.integers("qkv_hidden_sizes");
    const Value bias = call.optional_input(2);
    const Value past = call.optional_input(4);
    Value parts[3];
    Dim first = 0;
    for (int i = 0; i < 3; ++i) {
      const Dim size = sizes.size() == 3 ? sizes[i] : floor_div(weights.dim(1), 3);
      const Value projected = matmul(call.input(0), slice_axis(weights, 1, first, size));
      parts[i] = split_heads(bias ? projected + slice_axis(bias, 0, first, size) : projected,
                             call.count("num_heads"));
      if (past && i > 0) parts[i] = concat({part_at(past, 0, i - 1), parts[i]}, 2);
      first = first + size;
    }
    call.set_output(0, masked_attention(call, parts[0], parts[1], parts[2], call.optional_input(3),
                                        call.optional_input(5), past ? past.dim(3) : 0));
    if (call.wants_output(1)) call.set_output(1, stack({parts[1], parts[2]}, 0));
  }
};

struct MultiHeadAttention {
  static constexpr OpInfo info =
      microsoft_op("MultiHeadAttention", "mask_filter_value num_heads scale unidirectional",
                   "BATCH_MATMUL SOFTMAX", "query, key and value apart; no shared buffer");
  static void build(Call& call) {
    refuse_inputs_from(call, 8);
    if (!call.optional_input(2))
      call.unsupported({"packed queries, keys and values are not supported"});
    const Value bias = call.optional_input(3);
    Value parts[3];
    for (int i = 0; i < 3; ++i) {
      const Value x = parts[i] = call.input(i, 3, 4);
      if (x.rank() == 3)
        parts[i] =
            split_heads(bias ? x + slice_axis(bias, 0, call.input(0).dim(2) * i, x.dim(2)) : x,
                        call.count("num_heads"));
      if (i > 0 && call.optional_input(5 + i)) parts[i] = concat({call.input(5 + i), parts[i]}, 2);
      call.set_output(i, parts[i]);
    }
    const Value past = call.optional_input(6);
    call.set_output(0, masked_attention(call, parts[0], parts[1], parts[2], call.optional_input(4),
                                        call.optional_input(5), past ? past.dim(2) : 0));
  }
};

struct MatMulNBits {
  static constexpr OpInfo info =
      microsoft_op("MatMulNBits", "K N accuracy_level bits block_size", "FULLY_CONNECTED",
                   "constant weights of 2, 4 or 8 bits, stored in 8");
  static Value build(Call& call) {
    Graph& graph = call.graph;
    if (call.optional_input(4)) call.unsupported({"g_idx is not supported"});
    const int64_t bits = call.count("bits", 4);
    const int64_t block = call.count("block_size");
    const int64_t rows = call.count("N");
    const int64_t blocks = (call.count("K") + block - 1) / block;
    call.require(8 % bits == 0 && block * bits % 8 == 0,
                 {"blocks of ", block, " numbers of ", bits, " bits do not fill whole bytes"});
    const auto unpack = [&](int index, int64_t count) {
      const int64_t bytes = (count * bits + 7) / 8;
      if (call.input(index).type() != Type::Uint8)
        call.unsupported({"input ", index, " must be packed into uint8"});
      const Array packed = elements(reshape(call.input(index), {rows, bytes}));
      return loading::unpacked(graph.arena,
                               {packed.bytes(), static_cast<std::size_t>(packed.size())},
                               {Type::Uint8, static_cast<int>(bits)}, packed.size() * 8 / bits);
    };
    const Array numbers = unpack(1, blocks * block);
    const Array zeros = call.optional_input(3) ? unpack(3, blocks) : Array();
    const Array scale_list = elements(reshape(call.input(2), {rows, blocks}));
    const Span<float> scales = graph.arena.array<float>(rows * blocks);
    const Span<int32_t> zero_points = graph.arena.array(rows * blocks, int32_t{1} << (bits - 1));
    for (int64_t i = 0; i < scales.size(); ++i) {
      scales[i] = static_cast<float>(scale_list.real(i));
      if (zeros.size() > 0)
        zero_points[i] =
            static_cast<int32_t>(zeros.integer(i / blocks * (zeros.size() / rows) + i % blocks));
    }
    const Value integers = constant(graph, {Type::Uint8, {rows, blocks, block}},
                                    *constant_of(graph.arena, numbers, static_cast<int>(bits)));
    const Value weights =
        reshape(encoded(integers, scales, zero_points, {blocks, 1, 0}), {rows, blocks * block});
    const Value x = call.input(0, 1);
    return plus_optional(matmul(pad_axis(x, x.rank() - 1, 0, blocks * block - call.count("K")),
                                transpose_matrices(weights)),
                         call.optional_input(5));
  }
};

}  // namespace ops::microsoft
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/pooling.hpp
// Pools of any rank. They are separable, so what the 2-D builtins lack is done axis by axis.

ONNX2LITE_DETAIL_BEGIN

namespace option {
inline constexpr OptionKey kFilterW{"filter_w", OptionKey::kInt};
inline constexpr OptionKey kFilterH{"filter_h", OptionKey::kInt};
}  // namespace option

inline constexpr OptionsTable kPool2DOptions =
    options_table(UnionTag{5}, option::kPadding, option::kStrideW, option::kStrideH,
                  option::kFilterW, option::kFilterH, option::kActivation);

inline constexpr Primitive kMaxPool2D =
    describe(Builtin::MaxPool2D).with_traits(Trait::kSelects).with_options(kPool2DOptions);
inline constexpr Primitive kAveragePool2D =
    describe(Builtin::AveragePool2D).with_traits(Trait::kAverages).with_options(kPool2DOptions);

inline Value lowest_like(Value x) {
  return is_float(x.type()) ? scalar_like(x, -HUGE_VAL)
                            : integer_scalar(x.graph(), x.type(), lowest_integer(x.type()));
}

namespace pooling {

/// The padding counts as zeros in an average, unless `may_skip_padding` lets SAME stand for it.
inline Value planar(const Primitive& primitive, Value x, const Window& window,
                    bool may_skip_padding) {
  const Slide h = window[0];
  const Slide w = window[1];
  const Shape shape = Shape{x.dim(0)} + window_positions(x, window) + Shape{x.dim(1)};
  x = channels_last(x);
  Padding padding = Padding::Valid;
  if (may_skip_padding || builtin_padding(x.shape(), window) == Padding::Valid) {
    padding = pad_for(x, window, primitive.has(Trait::kSelects) ? lowest_like(x) : Value());
  } else {
    x = pad(x, {0, h.before, w.before, 0}, {0, h.after, w.after, 0});
  }
  return channels_first(emit(primitive, {x}, {x.type(), shape},
                             {{option::kPadding, padding},
                              {option::kStrideH, h.stride},
                              {option::kStrideW, w.stride},
                              {option::kFilterH, h.kernel},
                              {option::kFilterW, w.kernel}}));
}

/// The maximum, or the mean with the padding as zeros.
inline Value separable(const Primitive& primitive, Value x, Window window) {
  const bool is_max = primitive.has(Trait::kSelects);
  window_positions(x, window);
  for (int i = 0; i < window.size(); ++i) {
    const Slide slide = window[i];
    // XNNPACK takes no pool that skips cells (xnnpack_delegate.cc, CheckPoolingParams).
    if (slide.is_idle() ||
        (slide.dilation == 1 && slide.stride <= slide.kernel && i >= window.size() - 2))
      continue;
    if (slide.dilation == 1 && slide.kernel > 2 && i >= window.size() - 2) continue;
    Value total;
    for (int64_t tap = 0; tap < slide.kernel; ++tap) {
      const Value cells = window_tap(x, 2 + i, slide, tap, is_max ? lowest_like(x) : Value());
      if (total) total = is_max ? maximum(total, cells) : total + cells;
      if (tap == 0) total = cells;
    }
    x = is_max ? total : total * (1.0 / static_cast<double>(slide.kernel));
    window[i] = {};
  }
  if (all_of(window, [](const Slide& slide) { return slide.is_idle(); })) return x;
  if (window.size() == 1)
    return squeeze(planar(primitive, unsqueeze(x, 2), Window{Slide{}} + window, is_max), {2});
  if (window.size() == 2) return planar(primitive, x, window, is_max);
  return with_depth_in_batch(
      x, [&](Value slabs) { return separable(primitive, slabs, window.from(1)); });
}

}  // namespace pooling

inline Value max_pool(Value x, const Window& window) {
  return pooling::separable(kMaxPool2D, x, window);
}

/// The mean over the cells that lie in the input or in the padding of `counted`.
inline Value average_pool(Value x, const Window& window, const Window& counted) {
  Graph& graph = x.graph();
  bool is_builtin = window.size() <= 2;
  bool is_global = true;
  for (int i = 0; i < window.size(); ++i) {
    is_builtin &= window[i].dilation == 1 && window[i].is_same(x.dim(2 + i)) &&
                  counted[i].before + counted[i].after == 0;
    is_global &= x.dim(2 + i) == window[i].kernel && window[i].before + window[i].after == 0;
  }
  window_positions(x, window);
  if (is_global) return reduce_mean(x, axes_between(2, x.rank()));
  if (is_builtin && window.size() == 2) return pooling::planar(kAveragePool2D, x, window, true);
  if (is_builtin)
    return squeeze(pooling::planar(kAveragePool2D, unsqueeze(x, 2), Window{Slide{}} + window, true),
                   {2});

  const Value means = pooling::separable(kAveragePool2D, x, window);
  Value correction = scalar_like(x, 1);
  for (int i = 0; i < window.size(); ++i) {
    const Slide& slide = window[i];
    if (slide.before == counted[i].before && slide.after == counted[i].after) continue;
    const Value starts =
        unsqueeze(iota(graph, means.dim(2 + i)), 1) * dim_scalar(graph, slide.stride);
    const Value cells = starts + (iota(graph, slide.kernel) * dim_scalar(graph, slide.dilation) -
                                  dim_scalar(graph, slide.before));
    const Value counts = logical_and(cells >= dim_scalar(graph, -counted[i].before),
                                     cells < dim_scalar(graph, x.dim(2 + i) + counted[i].after));
    const Value count = maximum(reduce_sum(cast(counts, x.type()), {1}), 1);
    correction =
        correction * along_axis(static_cast<double>(slide.kernel) / count, 2 + i, x.rank());
  }
  return means * correction;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/pooling.hpp
// Pools.

ONNX2LITE_DETAIL_BEGIN

/// With ceil_mode, the padding at the end grows to fit one more window, if that starts before it.
inline Window with_ceil_mode(const Call& call, Value x, Window window) {
  for (int i = 0; call.flag("ceil_mode") && auto_pad(call)[0] != 'S' && i < window.size(); ++i) {
    Slide& slide = window[i];
    const Dim length = slide.before + x.dim(2 + i);
    const Dim steps = minimum(ceil_div(length + slide.after - slide.extent(), slide.stride),
                              floor_div(length - 1, slide.stride));
    slide.after = maximum(steps * slide.stride + slide.extent() - length, 0);
  }
  return window;
}

inline Value average_pool_of(const Call& call, Value x) {
  call.require(x.rank() >= 3, {"the input must have at least 3 axes, but is ", x.shape()});
  const Window window = window_of(call, x);
  return average_pool(x, with_ceil_mode(call, x, window),
                      call.flag("count_include_pad") ? window : Window::filled(window.size(), {}));
}

/// Where each maximum lies in the flattened input. The first of equal ones wins.
inline Value max_pool_places(Value x, const Window& window, bool is_column_major) {
  Graph& graph = x.graph();
  Value places = reshape(iota(graph, x.size()), x.shape());
  if (is_column_major) {
    Axes mirrored = all_axes(x.rank());
    std::reverse(mirrored.begin() + 2, mirrored.end());
    places = transpose(reshape(places, pick(x.shape(), mirrored)), mirrored);
  }
  for (int i = window.size(); i-- > 0;) {
    Value best, best_places;
    for (int64_t tap = 0; tap < window[i].kernel; ++tap) {
      const Value cells = window_tap(x, 2 + i, window[i], tap, lowest_like(x));
      const Value cell_places = window_tap(places, 2 + i, window[i], tap, dim_scalar(graph, -1));
      best_places =
          best ? select(logical_or(best < cells, best_places < 0), cell_places, best_places)
               : cell_places;
      best = best ? maximum(best, cells) : cells;
    }
    x = best;
    places = best_places;
  }
  return cast(places, Type::Int64);
}

inline Value lp_norm(const Call& call, FunctionRef<Value(Value)> sum) {
  const Value x = call.input(0, 3);
  const auto p = static_cast<double>(call.count("p", 2));
  return pow(sum(pow(abs(x), scalar_like(x, p))), scalar_like(x, 1 / p));
}

namespace ops {

struct MaxPool {
  static constexpr OpInfo info{
      "MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
      "MAX_POOL_2D"};
  static void build(Call& call) {
    const Value x = call.input(0, 3);
    const Window window = with_ceil_mode(call, x, window_of(call, x));
    call.set_output(0, max_pool(x, window));
    if (call.wants_output(1))
      call.set_output(1, max_pool_places(x, window, call.flag("storage_order")));
  }
};

struct AveragePool {
  static constexpr OpInfo info{
      "AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
      "AVERAGE_POOL_2D"};
  static Value build(Call& call) { return average_pool_of(call, call.input(0)); }
};

struct LpPool {
  static constexpr OpInfo info{"LpPool", 2,
                               "auto_pad ceil_mode dilations kernel_shape p pads strides",
                               "AVERAGE_POOL_2D POW"};
  static Value build(Call& call) {
    return lp_norm(call, [&](Value x) {
      const Window window = with_ceil_mode(call, x, window_of(call, x));
      double cells = 1;
      for (const Slide& slide : window) cells *= static_cast<double>(slide.kernel);
      return average_pool(x, window, window) * cells;
    });
  }
};

struct GlobalAveragePool {
  static constexpr OpInfo info{"GlobalAveragePool", 1, "", "MEAN"};
  static Value build(Call& call) {
    return reduce_mean(call.input(0, 2), axes_between(2, call.input(0).rank()));
  }
};

struct GlobalMaxPool {
  static constexpr OpInfo info{"GlobalMaxPool", 1, "", "REDUCE_MAX"};
  static Value build(Call& call) {
    return reduce_max(call.input(0, 2), axes_between(2, call.input(0).rank()));
  }
};

struct GlobalLpPool {
  static constexpr OpInfo info{"GlobalLpPool", 2, "p", "SUM POW"};
  static Value build(Call& call) {
    return lp_norm(call, [](Value x) { return reduce_sum(x, axes_between(2, x.rank())); });
  }
};

struct MaxUnpool {
  static constexpr OpInfo info{"MaxUnpool", 9, "kernel_shape pads strides",
                               "GATHER UNSORTED_SEGMENT_MAX"};
  static Value build(Call& call) {
    const Value x = call.input(0, 3);
    const Window window = plain_window(call, x.rank() - 2);
    Shape shape = x.shape();
    for (int i = 0; i < window.size(); ++i)
      shape[2 + i] = (shape[2 + i] - 1) * window[i].stride + window[i].kernel - window[i].before -
                     window[i].after;
    if (const Value given = call.optional_input(2)) shape = dims_in(given);
    return reshape(scatter_rows(full(call.graph, x.type(), {product(shape)}, 0),
                                cast(call.input(1), Type::Int32), x),
                   shape);
  }
};

struct Col2Im {
  static constexpr OpInfo info{"Col2Im", 18, "dilations pads strides", "UNSORTED_SEGMENT_SUM"};
  static Value build(Call& call) {
    Graph& graph = call.graph;
    const Value x = call.input(0, 3, 3);
    const Shape image(dims_in(call.input(1)));
    const Shape block(dims_in(call.input(2)));
    const int rank = image.size();
    call.require(rank > 0 && block.size() == rank,
                 {"the block ", block, " does not fit the image ", image});
    const Window window = plain_window(call, rank, ones(rank));
    Shape padded, first = zeros(2);
    Value places = dim_scalar(graph, 0);
    for (int i = 0; i < rank; ++i) {
      const Slide& slide = window[i];
      padded.push_back(slide.before + image[i] + slide.after);
      first.push_back(slide.before);
      const Dim positions =
          floor_div(padded[i] - (block[i] - 1) * slide.dilation - 1, slide.stride) + 1;
      places =
          places * dim_scalar(graph, padded[i]) +
          along_axis(iota(graph, block[i]) * dim_scalar(graph, slide.dilation), i, 2 * rank) +
          along_axis(iota(graph, positions) * dim_scalar(graph, slide.stride), rank + i, 2 * rank);
    }
    const Shape front{x.dim(0), floor_div(x.dim(1), product(block))};
    const Value sums = segment_sum(transpose_matrices(reshape(x, {product(front), places.size()})),
                                   flatten(places), product(padded));
    return slice(reshape(transpose_matrices(sums), front + padded), first, front + image);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/qlinear.hpp
// Operators on quantized tensors. Each is its float form between a dequantize and a quantize; the
// pass FuseQuantized then finds the integer kernel.

ONNX2LITE_DETAIL_BEGIN

/// The input at `index`, whose scale and zero point follow it.
inline Value real_input(const Call& call, int index, int64_t axis = 1) {
  return dequantize_linear(call, call.input(index), scaling_at(call, index + 1, axis));
}

/// `y` by the scale at `index` and the zero point behind it, or else in the type of `like`.
inline Value quantized_output(const Call& call, Value y, int index, Value like) {
  const Scaling scaling = scaling_at(call, index);
  return quantize_linear(call, y, scaling, (scaling.zero_point ? scaling.zero_point : like).type());
}

/// An int32 bias has the scale of the products that it is added to.
inline Value real_bias(const Call& call, int index, Value input_scale, Value weight_scale) {
  const Value bias = call.optional_input(index);
  return bias ? cast(bias, Type::Float32) * (flatten(input_scale) * flatten(weight_scale))
              : Value();
}

namespace ops {

struct QLinearConv {
  static constexpr OpInfo info{"QLinearConv", 10, kConvAttributes, "CONV_2D DEPTHWISE_CONV_2D"};
  static Value build(Call& call) {
    return quantized_output(call,
                            convolve(call, real_input(call, 0), real_input(call, 3, 0),
                                     real_bias(call, 8, call.input(1), call.input(4))),
                            6, call.input(0));
  }
};

struct QLinearMatMul {
  static constexpr OpInfo info{"QLinearMatMul", 10, "", "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) {
    return quantized_output(call, matmul(real_input(call, 0, -2), real_input(call, 3, -1)), 6,
                            call.input(0));
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/microsoft/qlinear.hpp
// The operators that ONNX Runtime's static quantizer writes.

ONNX2LITE_DETAIL_BEGIN

/// A QLinear operator of one input, which ONNX Runtime may have laid out with the channels last.
inline Value qlinear_unary(const Call& call, FunctionRef<Value(Value)> function) {
  const Value x = real_input(call, 0);
  const bool is_moved = call.flag("channels_last") && x.rank() > 2;
  return quantized_output(call, is_moved ? channels_last(function(channels_first(x))) : function(x),
                          3, call.input(0));
}

namespace ops::microsoft {

struct QuantizeLinear : ops::QuantizeLinear {
  static constexpr OpInfo info = microsoft_op("QuantizeLinear", "axis", "QUANTIZE");
};
struct DequantizeLinear : ops::DequantizeLinear {
  static constexpr OpInfo info = microsoft_op("DequantizeLinear", "axis", "DEQUANTIZE");
};

struct QLinearAdd {
  static constexpr OpInfo info = microsoft_op("QLinearAdd", "", "ADD");
  static Value build(Call& call) {
    return quantized_output(call, real_input(call, 0) + real_input(call, 3), 6, call.input(0));
  }
};

struct QLinearMul {
  static constexpr OpInfo info = microsoft_op("QLinearMul", "", "MUL");
  static Value build(Call& call) {
    return quantized_output(call, real_input(call, 0) * real_input(call, 3), 6, call.input(0));
  }
};

struct QGemm {
  static constexpr OpInfo info = microsoft_op("QGemm", "alpha transA transB", "FULLY_CONNECTED");
  static Value build(Call& call) {
    const Value bias = real_bias(call, 6, call.input(1), call.input(4));
    const Value y =
        gemm(call, real_input(call, 0), real_input(call, 3, call.flag("transB") ? 0 : 1),
             bias ? bias * call.real("alpha", 1) : bias);
    return call.optional_input(7) ? quantized_output(call, y, 7, call.input(0)) : y;
  }
};

struct QLinearConcat {
  static constexpr OpInfo info = microsoft_op("QLinearConcat", "axis", "CONCATENATION");
  static Value build(Call& call) {
    const int axis = call.axis_of(call.input(2), 0);
    Vector<Value> parts(call.graph.arena);
    for (int i = 2; i < call.input_count(); i += 3) parts.push_back(real_input(call, i));
    return quantized_output(call, concat(parts, axis), 0, call.input(2));
  }
};

struct QLinearSigmoid {
  static constexpr OpInfo info = microsoft_op("QLinearSigmoid", "", "LOGISTIC");
  static Value build(Call& call) {
    return qlinear_unary(call, [](Value x) { return sigmoid(x); });
  }
};

struct QLinearLeakyRelu {
  static constexpr OpInfo info = microsoft_op("QLinearLeakyRelu", "alpha", "LEAKY_RELU");
  static Value build(Call& call) {
    return qlinear_unary(call, [&](Value x) { return leaky_relu(x, call.real("alpha", 0.01F)); });
  }
};

struct QLinearSoftmax {
  static constexpr OpInfo info = microsoft_op("QLinearSoftmax", "axis opset", "SOFTMAX");
  static Value build(Call& call) {
    return qlinear_unary(call, [&](Value x) {
      return along_old_or_new_axis(softmax, x, call.axis_of(x, -1), call.integer("opset", 13));
    });
  }
};

struct QLinearAveragePool {
  static constexpr OpInfo info =
      microsoft_op("QLinearAveragePool",
                   "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
                   "AVERAGE_POOL_2D");
  static Value build(Call& call) {
    return qlinear_unary(call, [&](Value x) { return average_pool_of(call, x); });
  }
};

struct QLinearGlobalAveragePool {
  static constexpr OpInfo info = microsoft_op("QLinearGlobalAveragePool", "channels_last", "MEAN");
  static Value build(Call& call) {
    return qlinear_unary(call, [](Value x) { return reduce_mean(x, axes_between(2, x.rank())); });
  }
};

struct QLinearReduceMean {
  static constexpr OpInfo info = microsoft_op("QLinearReduceMean", "axes keepdims", "MEAN");
  static Value build(Call& call) {
    return qlinear_unary(call, [&](Value x) {
      const Axes axes =
          call.has("axes") ? call.axes(call.list("axes", 5), x.rank()) : all_axes(x.rank());
      return squeeze(reduce_mean(x, axes), call.flag("keepdims", true) ? Axes() : axes);
    });
  }
};

struct QLinearWhere {
  static constexpr OpInfo info = microsoft_op("QLinearWhere", "", "SELECT_V2");
  static Value build(Call& call) {
    return quantized_output(call, select(call.input(0), real_input(call, 1), real_input(call, 4)),
                            7, call.input(1));
  }
};

struct QLinearConvTranspose {
  static constexpr OpInfo info =
      microsoft_op("QLinearConvTranspose", kConvTransposeAttributes, "TRANSPOSE_CONV");
  static Value build(Call& call) {
    return quantized_output(call,
                            convolve_transposed(call, real_input(call, 0), real_input(call, 3, 1),
                                                real_bias(call, 8, call.input(1), call.input(4))),
                            6, call.input(0));
  }
};

}  // namespace ops::microsoft

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/live_axes.hpp
// Axes that arrive at run time, as formulas: a flag for each axis, and sizes chosen by the flags.

ONNX2LITE_DETAIL_BEGIN

inline Dim one_if_equal(Dim a, Dim b) { return clamp(1 - pointwise::one_if_different(a, b), 0, 1); }

/// 1 for each axis that is listed, else 0.
inline Shape axis_flags(const Call& call, Span<const Dim> listed, int rank) {
  const Axes known = all_known(listed) ? call.axes(listed, rank) : Axes();
  Shape flags;
  for (int axis = 0; axis < rank; ++axis) {
    Dim count = contains(known, axis) ? 1 : 0;
    for (int i = known.size(); i < listed.size(); ++i)
      count = count + one_if_equal(floor_mod(listed[i], rank), axis);
    flags.push_back(clamp(count, 0, 1));
  }
  return flags;
}

/// `size` where the flag is 1, else 1.
inline Dim size_or_one(Dim flag, Dim size) {
  if (flag.is_known()) return flag == 0 ? 1 : size;
  return maximum(flag * size, 1 - flag);
}

/// The `count` sizes whose flag is 0.
inline Shape without_flagged(const Shape& shape, const Shape& flags, int count) {
  Shape result = Shape::filled(count, 0);
  Dim place = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    for (int i = 0; i < count; ++i)
      result[i] =
          maximum(result[i], minimum(1 - flags[axis], one_if_equal(place, i)) * shape[axis]);
    place = place + 1 - flags[axis];
  }
  return result;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/shape.hpp
// Operators that make constants and shapes, or give a tensor another shape.

ONNX2LITE_DETAIL_BEGIN

/// Whether a size is an element of a computed tensor, which may stand for "copy" or "the rest".
inline bool comes_from_data(Graph& graph, Dim dim) {
  bool result = false;
  LeafWalk(graph.symbols).for_each_leaf(dim, [&](const Atom& leaf) {
    result |= leaf.kind == Atom::Kind::Element;
  });
  return result;
}

inline Shape shape_in(Value list) {
  Shape shape(dims_in(list));
  for (Dim& dim : shape) dim = dim.is_known() ? dim : maximum(dim, 0);
  return shape;
}

/// Splits the axes of `x` into `parts`, permutes those and joins them into `shape`.
inline Value rearrange(Value x, const Shape& parts, const Axes& permutation, const Shape& shape) {
  return reshape(transpose(reshape(x, parts), permutation), shape);
}

namespace ops {

struct ConstantOp {
  static constexpr OpInfo info{"Constant", 1,
                               "value sparse_value value_float value_floats value_int value_ints",
                               "", "no strings"};
  static void build(Call& call) {
    call.set_typed_output(0, value_of(call),
                          call.has("value") ? stored_bits(call.graph, call.tensor("value")) : 0);
  }

 private:
  static Value value_of(Call& call) {
    Graph& graph = call.graph;
    if (call.has("sparse_value"))
      return load_sparse_tensor(graph, call.sparse_tensor("sparse_value"));
    if (call.has("value_float")) return scalar(graph, Type::Float32, call.real("value_float", 0));
    if (call.has("value_int")) return integer_scalar(graph, Type::Int64, call.integer("value_int"));
    const Span<const float> reals = call.reals("value_floats");
    const Span<const int64_t> integers = call.integers("value_ints");
    if (call.has("value_floats"))
      return tabulate(graph, Type::Float32, {reals.size()}, [&](int64_t i) { return reals[i]; });
    if (call.has("value_ints"))
      return tabulate(graph, Type::Int64, {integers.size()},
                      [&](int64_t i) { return integers[i]; });
    return load_tensor(graph, call.tensor("value"));
  }
};

struct ConstantOfShape {
  static constexpr OpInfo info{"ConstantOfShape", 9, "value", "BROADCAST_TO"};
  static void build(Call& call) {
    const Value value = call.has("value")
                            ? reshape(load_tensor(call.graph, call.tensor("value")), {})
                            : scalar(call.graph, Type::Float32, 0);
    call.set_typed_output(0, broadcast_to(value, shape_in(call.input(0))));
  }
};

struct Identity {
  static constexpr OpInfo info{"Identity", 1};
  static void build(Call& call) {
    call.require(call.any_input(0) && call.output_count() == 1,
                 {"it takes one input and has one output"});
    call.outputs()[0] =
        call.any_input(0).type() == Type::Undefined ? Operand{call.any_input(0)} : call.operand(0);
  }
};

struct Dropout {
  static constexpr OpInfo info{"Dropout", 1, "ratio seed is_test", "", "inference only"};
  static void build(Call& call) {
    const Value training = call.optional_input(2);
    if (training && !is_all(training, 0) && !is_all(call.optional_input(1), 0))
      call.unsupported({"training_mode must be a constant false"});
    call.set_output(0, call.input(0));
    if (call.wants_output(1))
      call.set_output(1, full(call.graph, call.opset < 10 ? call.input(0).type() : Type::Bool,
                              call.input(0).shape(), 1));
  }
};

struct ShapeOp {
  static constexpr OpInfo info{"Shape", 1, "start end", "SHAPE"};
  static Value build(Call& call) {
    const Shape& shape = call.input(0).shape();
    const auto bound = [&](int64_t given) {
      return static_cast<int>(
          std::clamp<int64_t>(given < 0 ? given + shape.size() : given, 0, shape.size()));
    };
    return dim_list(
        call.graph,
        shape.range(bound(call.integer("start", 0)), bound(call.integer("end", kMaxRank))),
        Type::Int64);
  }
};

struct Size {
  static constexpr OpInfo info{"Size", 1, "", "SHAPE"};
  static Value build(Call& call) {
    return dim_scalar(call.graph, call.input(0).size(), Type::Int64);
  }
};

struct Range {
  static constexpr OpInfo info{"Range", 11, "stash_type", "RANGE"};
  static Value build(Call& call) {
    const Value start = reshape(call.input(0), {});
    const Value span = reshape(call.input(1), {}) - start;
    const Value step = reshape(call.input(2), {});
    call.require(!is_all(step, 0), {"the step is 0"});
    return iota(call.graph, maximum(count_of(span, step), 0), start.type()) * step + start;
  }

 private:
  /// span / step, rounded up.
  static Dim count_of(Value span, Value step) {
    if (is_float(span.type())) {
      // The quotient may round to a whole number that it is just above. The remainder is exact.
      const Value rest = floor_mod(span, step);
      const Value whole_steps = cast(round((span - rest) / step), Type::Int64);
      return dims_in(whole_steps + cast(not_equal(rest, 0), Type::Int64))[0];
    }
    // Only the count is sure to fit into a size.
    if (!span->constant || !step->constant) return -dims_in(exact_floor_div(-span, step))[0];
    return -floor_div(-dims_in(span)[0], dims_in(step)[0]);
  }
};

struct EyeLike {
  static constexpr OpInfo info{"EyeLike", 9, "dtype k", "EQUAL CAST"};
  static void build(Call& call) {
    const Shape& shape = call.input(0, 2, 2).shape();
    const Value diagonal = positions_along(call.graph, shape, 0) +
                           dim_scalar(call.graph, clamp(call.integer("k", 0), -shape[0], shape[1]));
    call.set_typed_output(0, cast(equal(diagonal, positions_along(call.graph, shape, 1)),
                                  call.type("dtype", call.operand(0).declared)));
  }
};

struct Reshape {
  static constexpr OpInfo info{"Reshape", 1, "allowzero shape", "RESHAPE",
                               "the length of the shape must be known"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    Shape shape(call.list("shape", 1));
    Shape is_rest = zeros(shape.size());
    for (int axis = 0; axis < shape.size(); ++axis) {
      Dim& size = shape[axis];
      if (!size.is_known() && !comes_from_data(call.graph, size)) continue;
      call.require(!surely_less(size, -1), {"the shape has the size ", size});
      is_rest[axis] = one_if_less(size, 0);
      if (!call.flag("allowzero") && axis < x.rank())
        size = size + one_if_equal(size, 0) * x.dim(axis);
      size = maximum(size, is_rest[axis]);
    }
    call.require(std::count(is_rest.begin(), is_rest.end(), Dim(1)) <= 1,
                 {"the shape has more than one -1"});
    const Dim given = product(shape);
    const Dim rest =
        exact_quotient(x.size(), given).value_or(floor_div(x.size(), maximum(given, 1)));
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (is_rest[axis] != 0)
        shape[axis] =
            is_rest[axis] == 1 ? rest : maximum(shape[axis] + is_rest[axis] * (rest - 1), 0);
    }
    const Options& options = call.graph.options;
    const bool is_overridden = options.batch || !options.shapes.empty() || !options.dims.empty();
    call.require(!surely_differ(x.size(), product(shape)),
                 {"cannot reshape ", x.shape(), " to ", shape,
                  is_overridden ? "; the model may have another input size baked in" : ""});
    return reshape(x, shape);
  }
};

struct Flatten {
  static constexpr OpInfo info{"Flatten", 1, "axis", "RESHAPE"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const int axis = call.integer("axis", 1) == x.rank() ? x.rank() : call.axis_of(x, 1);
    return reshape(x, {product(x.shape().first(axis)), product(x.shape().from(axis))});
  }
};

struct Squeeze {
  static constexpr OpInfo info{"Squeeze", 1, "axes", "RESHAPE"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Span<const Dim> listed = call.list("axes", 1);
    if (!all_known(listed))
      return reshape(x, without_flagged(x.shape(), axis_flags(call, listed, x.rank()),
                                        x.rank() - listed.size()));
    Axes axes = call.axes(listed, x.rank());
    for (int axis = 0; listed.empty() && axis < x.rank(); ++axis) {
      if (!surely_differ(x.dim(axis), 1) && fixed(x.dim(axis)) == 1) axes.push_back(axis);
    }
    return squeeze(x, axes);
  }
};

struct Unsqueeze {
  static constexpr OpInfo info{"Unsqueeze", 1, "axes", "RESHAPE"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Span<const Dim> listed = call.list("axes", 1);
    Shape shape = ones(x.rank() + listed.size());
    const Shape flags = axis_flags(call, listed, shape.size());
    Dim source = 0;
    for (int axis = 0; axis < shape.size(); ++axis) {
      Dim size = 0;
      for (int i = 0; i < x.rank(); ++i) size = size + one_if_equal(source, i) * x.dim(i);
      shape[axis] = size_or_one(1 - flags[axis], size);
      source = source + 1 - flags[axis];
    }
    return reshape(x, shape);
  }
};

struct Transpose {
  static constexpr OpInfo info{"Transpose", 1, "perm", "TRANSPOSE"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    Axes permutation = call.axes(call.list("perm", 1), x.rank());
    for (int axis = x.rank(); !call.has("perm") && axis-- > 0;) permutation.push_back(axis);
    return transpose(x, permutation);
  }
};

struct Expand {
  static constexpr OpInfo info{"Expand", 8, "", "BROADCAST_TO"};
  static Value build(Call& call) {
    return broadcast_to(
        call.input(0), broadcast_shape(call.graph, call.input(0).shape(), shape_in(call.input(1))));
  }
};

struct Tile {
  static constexpr OpInfo info{"Tile", 6, "", "TILE"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Shape times = shape_in(call.input(1));
    call.require(times.size() == x.rank(),
                 {"the repeats ", times, " do not fit the shape ", x.shape()});
    return tile(x, times);
  }
};

struct DepthToSpace {
  static constexpr OpInfo info{"DepthToSpace", 1, "blocksize mode", "DEPTH_TO_SPACE"};
  static Value build(Call& call) {
    const Shape& s = call.input(0, 4, 4).shape();
    const Dim block = call.count("blocksize");
    const Dim channels = floor_div(s[1], block * block);
    const Shape shape{s[0], channels, s[2] * block, s[3] * block};
    if (call.choice("mode", "DCR CRD") == "DCR")
      return rearrange(call.input(0), {s[0], block, block, channels, s[2], s[3]},
                       {0, 3, 4, 1, 5, 2}, shape);
    return rearrange(call.input(0), {s[0], channels, block, block, s[2], s[3]}, {0, 1, 4, 2, 5, 3},
                     shape);
  }
};

struct SpaceToDepth {
  static constexpr OpInfo info{"SpaceToDepth", 1, "blocksize", "TRANSPOSE"};
  static Value build(Call& call) {
    const Shape& s = call.input(0, 4, 4).shape();
    const Dim block = call.count("blocksize");
    const Dim height = floor_div(s[2], block);
    const Dim width = floor_div(s[3], block);
    return rearrange(call.input(0), {s[0], s[1], height, block, width, block}, {0, 3, 5, 1, 2, 4},
                     {s[0], s[1] * block * block, height, width});
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/random.hpp
// LiteRT's generators of random numbers.

ONNX2LITE_DETAIL_BEGIN

namespace option {
inline constexpr OptionKey kSeed{"seed", OptionKey::kLong};
inline constexpr OptionKey kSeed2{"seed2", OptionKey::kLong};
}  // namespace option

inline constexpr OptionsTable kRandomOptions =
    options_table(UnionTag{114}, option::kSeed, option::kSeed2);

constexpr Primitive generator(Builtin builtin) {
  return describe(builtin).with_traits(Trait::kImpure).with_options(kRandomOptions);
}

inline constexpr Primitive kRandomUniform = generator(Builtin::RandomUniform);
inline constexpr Primitive kRandomNormal = generator(Builtin::RandomStandardNormal);

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/random.hpp
// Random numbers, drawn by LiteRT's generators.

ONNX2LITE_DETAIL_BEGIN

/// In the shape of the input, or else of the attribute.
inline Value draw(const Call& call, const Primitive& primitive) {
  warn(call.graph, WarningCode::RandomNumbers,
       {"LiteRT draws other numbers than ONNX would, from the same distribution"});
  const Shape shape = call.any_input(0) ? call.input(0).shape() : Shape(call.list("shape", 0));
  // With both seeds 0 the kernel seeds itself (kernels/random_ops.cc).
  const Value flat =
      emit(primitive, {dim_list(call.graph, {product(shape)})}, {Type::Float32, {product(shape)}},
           {{option::kSeed, call.real("seed", 0)}, {option::kSeed2, call.has("seed")}});
  return reshape(flat, shape);
}

inline void set_drawn(Call& call, Value numbers) {
  call.set_typed_output(
      0, cast(numbers,
              call.type("dtype", call.any_input(0) ? call.operand(0).declared : Type::Float32)));
}

namespace ops {

struct RandomUniform {
  static constexpr OpInfo info{"RandomUniform", 1, "dtype high low seed shape", "RANDOM_UNIFORM",
                               "other numbers than ONNX's"};
  static void build(Call& call) {
    set_drawn(call, draw(call, kRandomUniform) * (call.real("high", 1) - call.real("low", 0)) +
                        call.real("low", 0));
  }
};

struct RandomNormal {
  static constexpr OpInfo info{"RandomNormal", 1, "dtype mean scale seed shape",
                               "RANDOM_STANDARD_NORMAL", "other numbers than ONNX's"};
  static void build(Call& call) {
    set_drawn(call, draw(call, kRandomNormal) * call.real("scale", 1) + call.real("mean", 0));
  }
};

struct RandomUniformLike : RandomUniform {
  static constexpr OpInfo info{"RandomUniformLike", 1, "dtype high low seed", "RANDOM_UNIFORM",
                               "other numbers than ONNX's"};
};
struct RandomNormalLike : RandomNormal {
  static constexpr OpInfo info{"RandomNormalLike", 1, "dtype mean scale seed",
                               "RANDOM_STANDARD_NORMAL", "other numbers than ONNX's"};
};

struct Bernoulli {
  static constexpr OpInfo info{"Bernoulli", 15, "dtype seed", "RANDOM_UNIFORM LESS",
                               "other numbers than ONNX's"};
  static void build(Call& call) {
    set_drawn(call, draw(call, kRandomUniform) < cast(call.input(0), Type::Float32));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/reduction.hpp
// Reductions, running sums and the search for extremes.

ONNX2LITE_DETAIL_BEGIN

template <Value (*Function)(Value, const Axes&)>
struct Reduction {
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Span<const Dim> listed = call.list("axes", 1);
    const bool keeps_axes = call.flag("keepdims", true);
    if (all_known(listed)) {
      const Axes axes = listed.empty() && !call.flag("noop_with_empty_axes")
                            ? all_axes(x.rank())
                            : call.axes(listed, x.rank());
      return keeps_axes ? Function(x, axes) : squeeze(Function(x, axes), axes);
    }
    // Each axis in turn is reduced, through a stand-in that has its length only if it is listed.
    const Shape flags = axis_flags(call, listed, x.rank());
    Shape parts, kept;
    Axes reduced;
    for (int axis = 0; axis < x.rank(); ++axis) {
      kept.push_back(size_or_one(1 - flags[axis], x.dim(axis)));
      reduced.push_back(parts.size());
      parts.append({size_or_one(flags[axis], x.dim(axis)), kept.back()});
    }
    const Shape shape =
        keeps_axes ? kept : without_flagged(x.shape(), flags, x.rank() - listed.size());
    if (x.size() == 0) return broadcast_to(reshape(Function(flatten(x), {0}), {}), shape);
    return reshape(Function(reshape(x, parts), reduced), shape);
  }
};

inline Value in_float(Value x, FunctionRef<Value(Value)> function) {
  return is_float(x.type()) ? function(x) : cast(function(cast(x, Type::Float32)), x.type());
}

inline Value reduce_l1(Value x, const Axes& axes) { return reduce_sum(abs(x), axes); }
inline Value reduce_sum_square(Value x, const Axes& axes) { return reduce_sum(square(x), axes); }
inline Value reduce_l2(Value x, const Axes& axes) {
  return in_float(x, [&](Value v) { return sqrt(reduce_sum_square(v, axes)); });
}
inline Value reduce_log_sum(Value x, const Axes& axes) {
  return in_float(x, [&](Value v) { return log(reduce_sum(v, axes)); });
}

inline Value reduce_log_sum_exp(Value x, const Axes& axes) {
  return in_float(x, [&](Value v) {
    const Value peak = minimum(maximum(reduce_max(v, axes), -FLT_MAX), FLT_MAX);
    return log(reduce_sum(exp(v - peak), axes)) + peak;
  });
}

template <Value (*Function)(Value, int)>
struct ExtremePosition {
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, 0);
    const Value position =
        call.flag("select_last_index")
            ? dim_scalar(call.graph, x.dim(axis) - 1) - Function(reverse(x, axis), axis)
            : Function(x, axis);
    return cast(call.flag("keepdims", true) ? position : squeeze(position, {axis}), Type::Int64);
  }
};

inline constexpr const char* kReduceAttributes = "axes keepdims noop_with_empty_axes";

namespace ops {

struct ReduceSum : Reduction<reduce_sum> {
  static constexpr OpInfo info{"ReduceSum", 1, kReduceAttributes, "SUM"};
};
struct ReduceMean : Reduction<reduce_mean> {
  static constexpr OpInfo info{"ReduceMean", 1, kReduceAttributes, "MEAN"};
};
struct ReduceProd : Reduction<reduce_prod> {
  static constexpr OpInfo info{"ReduceProd", 1, kReduceAttributes, "REDUCE_PROD"};
};
struct ReduceMax : Reduction<reduce_max> {
  static constexpr OpInfo info{"ReduceMax", 1, kReduceAttributes, "REDUCE_MAX"};
};
struct ReduceMin : Reduction<reduce_min> {
  static constexpr OpInfo info{"ReduceMin", 1, kReduceAttributes, "REDUCE_MIN"};
};
struct ReduceL1 : Reduction<reduce_l1> {
  static constexpr OpInfo info{"ReduceL1", 1, kReduceAttributes, "ABS SUM"};
};
struct ReduceL2 : Reduction<reduce_l2> {
  static constexpr OpInfo info{"ReduceL2", 1, kReduceAttributes, "SQUARE SUM SQRT"};
};
struct ReduceSumSquare : Reduction<reduce_sum_square> {
  static constexpr OpInfo info{"ReduceSumSquare", 1, kReduceAttributes, "SQUARE SUM"};
};
struct ReduceLogSum : Reduction<reduce_log_sum> {
  static constexpr OpInfo info{"ReduceLogSum", 1, kReduceAttributes, "SUM LOG"};
};
struct ReduceLogSumExp : Reduction<reduce_log_sum_exp> {
  static constexpr OpInfo info{"ReduceLogSumExp", 1, kReduceAttributes, "EXP SUM LOG"};
};
struct ArgMax : ExtremePosition<arg_max> {
  static constexpr OpInfo info{"ArgMax", 1, "axis keepdims select_last_index", "ARG_MAX",
                               "int64 is compared in 32 bits"};
};
struct ArgMin : ExtremePosition<arg_min> {
  static constexpr OpInfo info{"ArgMin", 1, "axis keepdims select_last_index", "ARG_MIN",
                               "int64 is compared in 32 bits"};
};

struct CumSum {
  static constexpr OpInfo info{"CumSum", 11, "exclusive reverse", "CUMSUM"};
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const Dim axis = call.size_input(1);
    const auto along = [&](Value v, int at) {
      return cumsum(v, at, call.flag("exclusive"), call.flag("reverse"));
    };
    if (axis.is_known()) return along(x, call.axis(axis, x.rank()));
    const Dim place = floor_mod(axis, x.rank());
    Shape parts = ones(3);
    for (int i = 0; i < x.rank(); ++i) {
      parts[0] = parts[0] * size_or_one(one_if_less(i, place), x.dim(i));
      parts[1] = parts[1] * size_or_one(one_if_equal(i, place), x.dim(i));
      parts[2] = parts[2] * size_or_one(one_if_less(place, i), x.dim(i));
    }
    return reshape(along(reshape(x, parts), 1), x.shape());
  }
};

struct TopK {
  static constexpr OpInfo info{"TopK", 1, "axis k largest sorted", "TOPK_V2"};
  static void build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, -1);
    const int last = x.rank() - 1;
    const Dim count = maximum(call.has("k") ? call.integer("k") : call.size_input(1), 0);
    const Ranking ranking =
        (call.flag("largest", true) ? top_k : bottom_k)(move_axis(x, axis, last), count);
    call.set_output(0, move_axis(ranking.values, last, axis));
    call.set_output(1, cast(move_axis(ranking.positions, last, axis), Type::Int64));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/resize.hpp
// TFLite's ways to resize an image, and the weights of interpolation.

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kResizeBilinearOptions =
    options_table(UnionTag{15}, option::kUnused, option::kUnused, option::kAlignCorners,
                  option::kHalfPixelCenters);
inline constexpr OptionsTable kResizeNearestNeighborOptions =
    options_table(UnionTag{74}, option::kAlignCorners, option::kHalfPixelCenters);

namespace option {
inline constexpr OptionKey kBlockSize{"block_size", OptionKey::kInt};
}  // namespace option

inline constexpr OptionsTable kDepthToSpaceOptions =
    options_table(UnionTag{94}, option::kBlockSize);

inline constexpr Primitive kResizeBilinear = describe(Builtin::ResizeBilinear)
                                                 .with_traits(Trait::kAverages)
                                                 .with_options(kResizeBilinearOptions);
inline constexpr Primitive kResizeNearest = describe(Builtin::ResizeNearestNeighbor)
                                                .with_traits(Trait::kSelects)
                                                .with_options(kResizeNearestNeighborOptions);
inline constexpr Primitive kDepthToSpace = describe(Builtin::DepthToSpace)
                                               .with_traits(Trait::kMovesData)
                                               .with_options(kDepthToSpaceOptions);

/// Where the pixels of the result lie on those of the input.
enum class Alignment { Origin, Centers, Corners };

inline Value resize_nhwc(const Primitive& primitive, Value x, Dim height, Dim width,
                         Alignment alignment) {
  Node& node = new_node(x.graph(), primitive, {x, dim_list(x.graph(), {height, width})},
                        {{x.type(), {x.dim(0), height, width, x.dim(3)}}});
  set_option(node, option::kAlignCorners, alignment == Alignment::Corners);
  set_option(node, option::kHalfPixelCenters, alignment == Alignment::Centers);
  return emit(node)[0];
}

/// The pixel that RESIZE_NEAREST_NEIGHBOR takes (reference/resize_nearest_neighbor.h); -1 where its
/// fixed-point variant for 8 bits takes another (optimized_ops.h).
inline int64_t nearest_pixel(int64_t place, int64_t from, int64_t to, Alignment alignment) {
  const int64_t less = alignment == Alignment::Corners && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - less) / static_cast<float>(to - less);
  const float source =
      (static_cast<float>(place) + (alignment == Alignment::Centers ? 0.5F : 0)) * scale;
  const int64_t pixel =
      std::min(truncate(alignment == Alignment::Corners ? std::round(source) : source), from - 1);
  return alignment != Alignment::Origin ||
                 pixel == std::min(place * ((from << 16) / to + 1) >> 16, from - 1)
             ? pixel
             : -1;
}

inline Value linear_weight(Value distance) { return relu(1 - abs(distance)); }

/// Keys' cubic convolution.
inline Value cubic_weight(Value distance, double a) {
  const Value d = minimum(abs(distance), 2);
  return select(d < 1, polynomial(d, {1, 0, -(a + 3), a + 2}), (d - 1) * square(d - 2) * a);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/resize.hpp
// Resize: by a builtin where that is exact, else by tables of positions and weights.

ONNX2LITE_DETAIL_BEGIN
namespace resizing {

/// One axis. The scale is kept as a fraction of two float scalars, so that ties stay ties.
struct Stretch {
  Dim from;
  Dim to;
  Value numerator;
  Value denominator;
  Value roi_start;
  Value roi_end;
  bool is_ratio_of_sizes = true;

  bool is_idle() const { return from == to && is_ratio_of_sizes && !roi_start; }
};

class Resizer {
 public:
  explicit Resizer(Call& call)
      : call_(call),
        graph_(call.graph),
        x_(call.input(0)),
        is_modern_(call.node.op_type == "Resize" && call.opset >= 11) {
    mode_ =
        call.text("mode") == "bilinear" ? "linear" : call.choice("mode", "nearest linear cubic");
    coordinates_ =
        is_modern_ ? call.choice("coordinate_transformation_mode",
                                 "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                                 "asymmetric tf_half_pixel_for_nn tf_crop_and_resize")
                   : "asymmetric";
    rounding_ = is_modern_
                    ? call.choice("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil")
                    : "floor";
    for (const Dim dim : x_.shape()) axes_.push_back({dim, dim, number(1), number(1), {}, {}});
    read_sizes();
  }

  Value run() {
    const Type type = x_.type();
    if (mode_ != "nearest" && !is_float(type)) x_ = cast(x_, Type::Float32);
    // Antialiasing comes from Pillow, which rounds bytes behind each axis, the last one first.
    if (call_.flag("antialias") && mode_ != "nearest" && size_of(type) == 1) {
      for (int axis = x_.rank(); axis-- > 0;) {
        if (!axes_[axis].is_idle()) x_ = saturated(floor(by_tables(axis) + 0.5), type);
      }
      return cast(x_, type);
    }
    try_builtin();
    for (int axis = 0; axis < x_.rank(); ++axis) {
      if (!axes_[axis].is_idle()) x_ = by_tables(axis);
    }
    return cast(is_integer(type) && is_float(x_.type()) ? saturated(round(x_), type) : x_, type);
  }

 private:
  static Value saturated(Value x, Type type) {
    return clamp(x, static_cast<double>(lowest_integer(type)),
                 static_cast<double>(highest_integer(type)));
  }

  Value number(Dim dim) const { return dim_scalar(graph_, dim, Type::Float32); }
  static Dim whole(Value real) { return maximum(dims_in(cast(real, Type::Int64))[0], 0); }

  Value given(int index) const {
    const Value x = call_.optional_input(index);
    return x && x.size() != 0 ? x : Value();
  }

  void read_sizes() {
    const Axes listed =
        call_.has("axes") ? call_.axes(call_.list("axes", 4), x_.rank()) : all_axes(x_.rank());
    const Span<const float> old_scales = call_.reals("scales");
    const Value scales = old_scales.empty() ? given(is_modern_ ? 2 : 1)
                                            : tabulate(graph_, Type::Float32, {old_scales.size()},
                                                       [&](int64_t i) { return old_scales[i]; });
    const Value sizes = given(3);
    call_.require((scales || sizes) && (sizes ? sizes : scales).shape() == Shape{listed.size()},
                  {"it needs scales or sizes for ", listed.size(), " axes"});
    const std::string_view policy =
        call_.choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    Value common;
    for (int i = 0; i < listed.size(); ++i) {
      Stretch& axis = axes_[listed[i]];
      if (coordinates_ == "tf_crop_and_resize") {
        const Value roi = cast(reshape(call_.input(1), {Dim(listed.size()) * 2}), Type::Float32);
        axis.roi_start = part_at(roi, 0, i);
        axis.roi_end = part_at(roi, 0, listed.size() + i);
      }
      if (!sizes) {
        set_scale(axis, part_at(cast(scales, Type::Float32), 0, i), 0);
        continue;
      }
      axis.to = dims_in(sizes)[i];
      axis.numerator = number(axis.to);
      axis.denominator = number(axis.from);
      const Value scale = axis.numerator / axis.denominator;
      const bool keeps_least = policy == "not_larger";
      if (common) common = keeps_least ? minimum(common, scale) : maximum(common, scale);
      if (!common) common = scale;
    }
    for (int i = 0; sizes && policy != "stretch" && i < listed.size(); ++i)
      set_scale(axes_[listed[i]], common, 0.5);
  }

  void set_scale(Stretch& axis, Value scale, double rounding) const {
    const std::optional<double> known = uniform_number(scale);
    call_.require(!known || *known > 0, {"the scales must be positive"});
    axis.numerator = scale;
    axis.denominator = number(1);
    const bool is_whole = known && *known == std::floor(*known);
    axis.to = is_whole ? axis.from * truncate(*known) : whole(number(axis.from) * scale + rounding);
    axis.is_ratio_of_sizes = is_whole || (known && axis.to.is_known() && axis.from.is_known() &&
                                          is_all(number(axis.to) / number(axis.from), *known));
  }

  /// Where each position of the result lies in the input.
  Value sources(const Stretch& axis) const {
    const Value places = iota(graph_, axis.to, Type::Float32);
    const auto scaled = [&](Value v) { return v * axis.denominator / axis.numerator; };
    const Value last = number(axis.from - 1);
    const Value gaps = number(maximum(axis.to - 1, 1));
    const Value is_single = number(one_if_less(axis.to, 2));
    if (coordinates_ == "asymmetric") return scaled(places);
    if (coordinates_ == "tf_half_pixel_for_nn") return scaled(places + 0.5);
    if (coordinates_ == "align_corners") return places * last / gaps;
    if (axis.roi_start)
      return axis.roi_start * last +
             (places + is_single * 0.5) * (axis.roi_end - axis.roi_start) * last / gaps;
    const Value centers = scaled(places + 0.5) - 0.5;
    if (coordinates_ == "pytorch_half_pixel") return centers * (1 - is_single);
    return coordinates_ == "half_pixel"
               ? centers
               : centers + (number(axis.from) - scaled(number(axis.to))) * 0.5;
  }

  Value clamped(const Stretch& axis, Value places) const {
    return cast(minimum(maximum(places, 0), number(axis.from - 1)), Type::Int32);
  }

  Value nearest(const Stretch& axis) const {
    const Value at = sources(axis);
    if (!is_modern_)
      return clamped(axis, select(axis.numerator < axis.denominator, ceil(at), floor(at)));
    if (rounding_ == "floor" || rounding_ == "ceil")
      return clamped(axis, rounding_ == "floor" ? floor(at) : ceil(at));
    return clamped(axis, rounding_ == "round_prefer_floor" ? ceil(at - 0.5) : floor(at + 0.5));
  }

  Value interpolated(int index) const {
    const Stretch& axis = axes_[index];
    const Value shrink =
        call_.flag("antialias") ? minimum(axis.numerator / axis.denominator, 1) : number(1);
    const Dim reach = whole(ceil((mode_ == "cubic" ? 2 : 1) / shrink));
    const Value at = unsqueeze(sources(axis), 1);
    const Value taps = floor(at) + (iota(graph_, reach * 2, Type::Float32) - number(reach - 1));
    Value weights = mode_ == "cubic"
                        ? cubic_weight((taps - at) * shrink, call_.real("cubic_coeff_a", -0.75F))
                        : linear_weight((taps - at) * shrink);
    const bool excludes = call_.flag("exclude_outside");
    if (excludes) weights = select(logical_and(taps >= 0, taps < number(axis.from)), weights, 0);
    if (excludes || call_.flag("antialias"))
      weights = weights / maximum(reduce_sum(weights, {1}), FLT_MIN);
    weights = cast(reshape(weights, weights.shape() + ones(x_.rank() - 1 - index)), x_.type());
    return squeeze(reduce_sum(gather(x_, clamped(axis, taps), index) * weights, {index + 1}),
                   {index + 1});
  }

  Value by_tables(int index) const {
    const Stretch& axis = axes_[index];
    const Value y = mode_ == "nearest" ? gather(x_, nearest(axis), index) : interpolated(index);
    if (!axis.roi_start) return y;
    const Value at = along_axis(sources(axis), index, y.rank());
    return select(logical_and(at >= 0, at <= number(axis.from - 1)), y,
                  call_.real("extrapolation_value", 0));
  }

  bool is_exact(const Stretch& axis, Alignment alignment) const {
    if (axis.is_idle()) return true;
    if (axis.roi_start || axis.to == 0 || axis.from == 0) return false;
    const bool has_centers = coordinates_ == "half_pixel" ||
                             coordinates_ == "half_pixel_symmetric" ||
                             (coordinates_ == "pytorch_half_pixel" &&
                              (surely_less(1, axis.to) || surely_at_most(axis.from, axis.to)));
    if (mode_ == "linear") {
      if (call_.flag("antialias") && !surely_at_most(axis.from, axis.to)) return false;
      if (alignment == Alignment::Corners) return coordinates_ == "align_corners";
      return axis.is_ratio_of_sizes &&
             (alignment == Alignment::Centers ? has_centers : coordinates_ == "asymmetric");
    }
    const Value table = nearest(axis);
    if (!table.is_constant() ||
        !axis.from.is_known()) {  // Repeating each pixel is what all agree on.
      const bool repeats =
          has_centers ? rounding_[0] == 'r' : coordinates_ == "asymmetric" && rounding_ == "floor";
      return repeats && alignment == Alignment::Centers && axis.is_ratio_of_sizes &&
             exact_quotient(axis.to, axis.from);
    }
    const Array pixels = elements(table);
    for (int64_t i = 0; i < pixels.size(); ++i) {
      if (pixels.integer(i) != nearest_pixel(i, axis.from.number(), pixels.size(), alignment))
        return false;
    }
    return true;
  }

  /// Takes on the two axes of an image, in either layout, or the last of a signal.
  void try_builtin() {
    const int rank = x_.rank();
    if (mode_ == "cubic" || rank < 3 || rank > 4 ||
        (x_.type() != Type::Float32 && size_of(x_.type()) > 1))
      return;
    const bool is_nhwc = rank == 4 && !axes_[1].is_idle() && axes_[3].is_idle();
    Stretch flat{1, 1, {}, {}, {}, {}};
    Stretch& height = rank == 3 ? flat : axes_[is_nhwc ? 1 : 2];
    Stretch& width = axes_[is_nhwc ? 2 : rank - 1];
    if (height.is_idle() && width.is_idle()) return;
    for (const Alignment alignment : {Alignment::Origin, Alignment::Centers, Alignment::Corners}) {
      if (!is_exact(height, alignment) || !is_exact(width, alignment)) continue;
      const Value image = is_nhwc ? x_ : channels_last(rank == 3 ? unsqueeze(x_, 2) : x_);
      x_ = resize_nhwc(mode_ == "linear" ? kResizeBilinear : kResizeNearest, image, height.to,
                       width.to, alignment);
      if (!is_nhwc) x_ = rank == 3 ? squeeze(channels_first(x_), {2}) : channels_first(x_);
      height = width = flat;
      return;
    }
  }

  Call& call_;
  Graph& graph_;
  Value x_;
  bool is_modern_;
  std::string_view mode_;
  std::string_view coordinates_;
  std::string_view rounding_;
  PerAxis<Stretch> axes_;
};

}  // namespace resizing

namespace ops {

struct Resize {
  static constexpr OpInfo info{
      "Resize", 10,
      "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
      "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
      "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR GATHER"};
  static Value build(Call& call) { return resizing::Resizer(call).run(); }
};

struct Upsample : Resize {
  static constexpr OpInfo info{"Upsample", 7, "mode scales",
                               "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR GATHER"};
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/sampling.hpp
// Operators that read an image at computed places.

ONNX2LITE_DETAIL_BEGIN
namespace sampling {

/// A whole position along one axis, as a float, and its share in the result.
struct Tap {
  Value position;
  Value weight;
};

using Taps = PerAxis<Tap>;

inline Taps taps_around(Value at, std::string_view mode) {
  if (mode == "nearest") return {{round(at), scalar_like(at, 1)}};
  const Value base = floor(at);
  const Value fraction = at - base;
  if (mode != "cubic") return {{base, 1 - fraction}, {base + 1, fraction}};
  Taps taps;
  for (int i = -1; i <= 2; ++i) taps.push_back({base + i, cubic_weight(fraction - i, -0.75)});
  return taps;
}

inline Value within(Value position, Dim length) {
  return minimum(maximum(position, 0), dim_like(position, length - 1));
}

/// Positions outside the axis count for nothing.
inline Taps with_zeros_outside(Taps taps, Dim length) {
  for (Tap& tap : taps) {
    const Value inside = within(tap.position, length);
    tap = {inside, tap.weight * linear_weight(tap.position - inside)};
  }
  return taps;
}

/// Combines the pixels of x, which is [N, C, ...], at every choice of one tap per axis. `image`
/// says from which of the N each comes. The result has the taps' shape, then the channels.
inline Value sample(Value x, Value image, Span<const Taps> axes,
                    Value (*combine)(Value, Value) = operator+) {
  Graph& graph = x.graph();
  const Value rows = reshape(channels_last(x), {product(x.shape().without(1)), x.dim(1)});
  int64_t corners = 1;
  for (const Taps& taps : axes) corners = saturating_multiply(corners, taps.size());
  Value total;
  for (int64_t corner = 0; corner < corners; ++corner) {
    Value place = image;
    Value weight = scalar_like(x, 1);
    int64_t rest = corner;
    for (int i = 0; i < axes.size(); rest /= axes[i++].size()) {
      const Tap& tap = axes[i][static_cast<int>(rest % axes[i].size())];
      place = place * dim_scalar(graph, x.dim(2 + i)) + cast(tap.position, Type::Int32);
      weight = weight * cast(tap.weight, x.type());
    }
    const Value term = gather(rows, place, 0) * unsqueeze(weight, weight.rank());
    total = total ? combine(total, term) : term;
  }
  return total;
}

inline Value reflected(Value position, Dim length, bool about_centers) {
  const Value span = dim_like(position, about_centers ? maximum(length - 1, 1) : length);
  const double shift = about_centers ? 0 : 0.5;
  return span - abs(floor_mod(position + shift, span * 2) - span) - shift;
}

}  // namespace sampling

namespace ops {

struct GridSample {
  static constexpr OpInfo info =
      delicate({"GridSample", 16, "align_corners mode padding_mode", "GATHER MUL ADD"});
  static Value build(Call& call) {
    using namespace sampling;
    const Value x = call.input(0, 3);
    const Value grid = call.input(1);
    const int rank = x.rank() - 2;
    call.require(grid.rank() == x.rank() && grid.dim(-1) == rank,
                 {"the grid must have ", x.rank(), " axes, the last of length ", rank, ", but is ",
                  grid.shape()});
    std::string_view mode = call.choice("mode", "linear nearest cubic bilinear bicubic");
    if (mode[0] == 'b') mode.remove_prefix(2);
    const std::string_view padding = call.choice("padding_mode", "zeros border reflection");
    const bool has_corners = call.flag("align_corners");
    const Span<Taps> axes = call.graph.arena.array<Taps>(rank);
    for (int i = 0; i < rank; ++i) {
      const Dim length = x.dim(2 + i);
      const Value unit = part_at(grid, rank + 1, rank - 1 - i) + 1;
      axes[i] = taps_around(has_corners ? unit * 0.5 * dim_like(grid, length - 1)
                                        : (unit * dim_like(grid, length) - 1) * 0.5,
                            mode);
      if (padding == "zeros") axes[i] = with_zeros_outside(axes[i], length);
      for (Tap& tap : axes[i]) {
        if (padding != "zeros")
          tap.position = within(
              padding == "border" ? tap.position : reflected(tap.position, length, has_corners),
              length);
      }
    }
    const Value real = is_float(x.type()) ? x : cast(x, Type::Float32);
    return cast(
        channels_first(sample(real, along_axis(iota(call.graph, x.dim(0)), 0, rank + 1), axes)),
        x.type());
  }
};

struct AffineGrid {
  static constexpr OpInfo info = delicate({"AffineGrid", 20, "align_corners", "MUL ADD"});
  static Value build(Call& call) {
    const Value theta = call.input(0, 3, 3);
    const Shape size = Shape(dims_in(call.input(1))).from(2);
    const int rank = size.size();
    call.require(theta.dim(1) == rank && theta.dim(2) == rank + 1,
                 {"theta ", theta.shape(), " does not fit ", rank, " spatial axes"});
    const auto column = [&](int index) {
      return reshape(part_at(theta, 2, index), Shape{theta.dim(0)} + ones(rank) + Shape{rank});
    };
    Value grid = column(rank);
    for (int i = 0; i < rank; ++i) {
      const Value doubled = iota(call.graph, size[i], theta.type()) * 2;
      const Value unit = call.flag("align_corners")
                             ? doubled / dim_like(theta, maximum(size[i] - 1, 1))
                             : (doubled + 1) / dim_like(theta, size[i]);
      grid = grid + column(rank - 1 - i) * along_axis(unit - 1, 1 + i, rank + 2);
    }
    return grid;
  }
};

struct RoiAlign {
  static constexpr OpInfo info = delicate({"RoiAlign", 10,
                                           "coordinate_transformation_mode mode output_height "
                                           "output_width sampling_ratio spatial_scale",
                                           "GATHER MUL SUM"});
  static Value build(Call& call) {
    using namespace sampling;
    Graph& graph = call.graph;
    const Value x = call.input(0, 4, 4);
    const bool has_centers =
        call.opset >= 16 && call.choice("coordinate_transformation_mode",
                                        "half_pixel output_half_pixel") == "half_pixel";
    const Value corners =
        call.input(1, 2, 2) * call.real("spatial_scale", 1) - (has_centers ? 0.5 : 0);
    const int64_t ratio = call.integer("sampling_ratio", 0);
    const Span<Taps> axes = graph.arena.array<Taps>(2);
    Value cells = scalar_like(x, 1);
    Value is_sampled = scalar(graph, Type::Bool, 1);
    // The samples are [region, bin row, sample row, bin column, sample column].
    for (int i = 0; i < 2; ++i) {
      const int64_t bins = call.count(i == 0 ? "output_height" : "output_width", 1);
      const Value start = along_axis(part_at(corners, 1, 1 - i), 0, 5);
      const Value extent = along_axis(part_at(corners, 1, 3 - i), 0, 5) - start;
      const Value bin = (has_centers ? extent : maximum(extent, 1)) / static_cast<double>(bins);
      const Value count = ratio > 0 ? scalar_like(x, static_cast<double>(ratio)) : ceil(bin);
      const Dim most =
          maximum(dims_in(cast(reduce_max(count, all_axes(count.rank())), Type::Int32))[0], 1);
      const Value steps = along_axis(iota(graph, most, x.type()), 2 + 2 * i, 5);
      const Value at = start + along_axis(iota(graph, bins, x.type()), 1 + 2 * i, 5) * bin +
                       (steps + 0.5) * bin / maximum(count, 1);
      const Value counts =
          cast(logical_and(steps < count, logical_and(at >= -1, at <= dim_like(x, x.dim(2 + i)))),
               x.type());
      axes[i] = taps_around(within(at, x.dim(2 + i)), "linear");
      for (Tap& tap : axes[i]) tap = {within(tap.position, x.dim(2 + i)), tap.weight * counts};
      cells = cells * maximum(count, 1);
      is_sampled = logical_and(is_sampled, steps < maximum(count, 1));
    }
    const Value image = along_axis(cast(call.input(2), Type::Int32), 0, 5);
    const Value y =
        call.choice("mode", "avg max") == "avg"
            ? reduce_sum(sample(x, image, axes), {2, 4}) / unsqueeze(cells, cells.rank())
            : reduce_max(
                  select(unsqueeze(is_sampled, 5), sample(x, image, axes, maximum), -FLT_MAX),
                  {2, 4});
    return channels_first(squeeze(y, {2, 4}));
  }
};

struct DeformConv {
  static constexpr OpInfo info =
      delicate({"DeformConv", 19, "dilations group kernel_shape offset_group pads strides",
                "GATHER FULLY_CONNECTED", "2-D only"});
  static Value build(Call& call) {
    using namespace sampling;
    Graph& graph = call.graph;
    const Value x = call.input(0, 4, 4);
    const Value weights = call.input(1, 4, 4);
    const Window window = window_of(call, x, weights.shape().from(2));
    const Shape positions = window_positions(x, window);
    const Dim groups = call.count("group", 1);
    const Dim parts = call.count("offset_group", 1);
    const Dim images = x.dim(0) * parts;
    const Dim kernel = weights.dim(2) * weights.dim(3);
    const Dim pixels = product(positions);
    const Value offsets = reshape(call.input(2), {images, kernel, 2, pixels});
    const Shape grid = weights.shape().from(2) + positions;
    const Span<Taps> axes = graph.arena.array<Taps>(2);
    for (int i = 0; i < 2; ++i) {
      const Value regular =
          positions_along(graph, grid, i) * dim_scalar(graph, window[i].dilation) +
          positions_along(graph, grid, 2 + i) * dim_scalar(graph, window[i].stride) -
          dim_scalar(graph, window[i].before);
      const Value at = part_at(offsets, 2, i) +
                       reshape(broadcast_to(cast(regular, x.type()), grid), {kernel, pixels});
      axes[i] = with_zeros_outside(taps_around(at, "linear"), x.dim(2 + i));
    }
    Value columns = sample(reshape(x, {images, floor_div(x.dim(1), parts), x.dim(2), x.dim(3)}),
                           along_axis(iota(graph, images), 0, 3), axes);
    if (const Value mask = call.optional_input(4))
      columns = columns * reshape(mask, {images, kernel, pixels, 1});
    const Dim depth = weights.dim(1) * kernel;
    const Value y = matmul(reshape(weights, {groups, floor_div(weights.dim(0), groups), depth}),
                           reshape(channels_first(columns), {x.dim(0), groups, depth, pixels}));
    const Value result = reshape(y, Shape{x.dim(0), weights.dim(0)} + positions);
    return call.optional_input(3) ? result + along_axis(call.input(3), 1, 4) : result;
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/primitives/fourier.hpp
// The Fourier transform of real numbers, and the parts of its complex result.

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kRfft = describe(Builtin::Rfft2D);
inline constexpr Primitive kReal = describe(Builtin::Real);
inline constexpr Primitive kImag = describe(Builtin::Imag);

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/signal.hpp
// Fourier transforms, windows and the mel scale.

ONNX2LITE_DETAIL_BEGIN

namespace fourier {

struct Complex {
  Value real;
  Value imaginary;
};

/// RFFT2D takes powers of two only (kernels/rfft2d.cc). Short transforms are faster as products.
inline bool suits_builtin(Value x) {
  const Dim length = x.dim(-1);
  return x.graph().profile.has_fourier_transform && x.type() == Type::Float32 && !x->constant &&
         length.is_known() && length.number() >= 64 &&
         (length.number() & (length.number() - 1)) == 0;
}

/// The first `bins` frequencies of a real signal along the last axis.
inline Complex of_real(Value x, Dim bins) {
  Graph& graph = x.graph();
  const Dim length = x.dim(-1);
  const Value frequencies = iota(graph, bins);
  if (!suits_builtin(x)) {
    if (surely_less(46340, length))
      unsupported(graph, {"a transform of length ", length, " must be a power of two"});
    const Value turns =
        floor_mod(unsqueeze(iota(graph, length), 1) * frequencies, dim_scalar(graph, length));
    const Value angles = cast(turns, x.type()) * (-2 * kPi / dim_like(x, length));
    return {matmul(x, cos(angles)), matmul(x, sin(angles))};
  }
  const Dim half = floor_div(length, 2) + 1;
  const Dim rows = product(x.shape().first(x.rank() - 1));
  const Value spectrum = emit(kRfft, {reshape(x, {rows, 1, length}), dim_list(graph, {1, length})},
                              {Type::Complex64, {rows, 1, half}});
  const Value mirrored = minimum(frequencies, dim_scalar(graph, length) - frequencies);
  const auto part = [&](const Primitive& primitive) {
    return gather(reshape(emit(primitive, {spectrum}, {Type::Float32, spectrum.shape()}),
                          x.shape().with(x.rank() - 1, half)),
                  mirrored, x.rank() - 1);
  };
  return {part(kReal), part(kImag) * select(equal(mirrored, frequencies), 1, scalar_like(x, -1))};
}

/// `x` ends in the signal's axis and one of length 1 or 2. The result ends in the bins and 2.
inline Value transform(Value x, bool is_one_sided, bool is_inverse) {
  const int last = x.rank() - 1;
  const int64_t parts = fixed(x.dim(last));
  require(x.graph(), parts == 1 || parts == 2,
          {"the last axis must have length 1 or 2, not ", parts});
  const Dim length = x.dim(last - 1);
  const Dim bins = is_one_sided ? floor_div(length, 2) + 1 : length;
  Complex y = of_real(part_at(x, last, 0), bins);
  if (parts == 2) {
    const Complex other = of_real(is_inverse ? -part_at(x, last, 1) : part_at(x, last, 1), bins);
    y = {y.real - other.imaginary, y.imaginary + other.real};
  }
  return is_inverse ? stack({y.real, -y.imaginary}, last) / dim_like(x, length)
                    : stack({y.real, y.imaginary}, last);
}

/// a[0] - a[1] cos(t) + a[2] cos(2t)
inline void cosine_window(Call& call, Span<const double> a) {
  Graph& graph = call.graph;
  const Dim size = maximum(call.size_input(0), 0);
  const Value period =
      dim_scalar(graph, call.flag("periodic", true) ? size : size - 1, Type::Float32);
  const Value angles = iota(graph, size, Type::Float32) * (2 * kPi / period);
  call.set_typed_output(0, cast(cos(angles) * -a[1] + cos(angles * 2) * a[2] + a[0],
                                call.type("output_datatype", Type::Float32)));
}

}  // namespace fourier

namespace ops {

struct DFT {
  static constexpr OpInfo info =
      delicate({"DFT", 17, "axis inverse onesided", "RFFT2D FULLY_CONNECTED",
                "a constant axis; no one-sided inverse"});
  static Value build(Call& call) {
    Value x = call.input(0, 2);
    if (call.flag("inverse") && call.flag("onesided"))
      call.unsupported({"a one-sided inverse is not supported"});
    const int axis =
        call.axis(call.optional_input(2) ? call.size_input(2)
                                         : call.integer("axis", call.opset < 20 ? 1 : -2),
                  x.rank());
    call.require(axis < x.rank() - 1, {"the last axis holds the real and imaginary parts"});
    if (call.optional_input(1))
      x = pad_or_crop(x, zeros(x.rank()),
                      zeros(x.rank()).with(axis, call.size_input(1) - x.dim(axis)));
    return move_axis(fourier::transform(move_axis(x, axis, x.rank() - 2), call.flag("onesided"),
                                        call.flag("inverse")),
                     x.rank() - 2, axis);
  }
};

struct STFT {
  static constexpr OpInfo info =
      delicate({"STFT", 17, "onesided", "GATHER RFFT2D FULLY_CONNECTED"});
  static Value build(Call& call) {
    const Value signal =
        call.input(0, 2, 3).rank() == 2 ? unsqueeze(call.input(0), 2) : call.input(0);
    const Value window = call.optional_input(2);
    const Dim step = maximum(call.size_input(1), 1);
    const Dim length = window ? window.size() : maximum(call.size_input(3), 1);
    const Dim count = floor_div(signal.dim(1) - length, step) + 1;
    Value frames = gather(signal,
                          unsqueeze(iota(call.graph, count) * dim_scalar(call.graph, step), 1) +
                              iota(call.graph, length),
                          1);
    if (window) frames = frames * unsqueeze(flatten(window), 1);
    return fourier::transform(frames, call.flag("onesided", true), false);
  }
};

struct HannWindow {
  static constexpr OpInfo info{"HannWindow", 17, "output_datatype periodic", "COS"};
  static void build(Call& call) { fourier::cosine_window(call, {0.5, 0.5, 0}); }
};

struct HammingWindow {
  static constexpr OpInfo info{"HammingWindow", 17, "alpha beta output_datatype periodic", "COS"};
  static void build(Call& call) {
    if (call.opset < 29) return fourier::cosine_window(call, {25.0 / 46, 21.0 / 46, 0});
    fourier::cosine_window(call, {call.real("alpha", 0.54F), call.real("beta", 0.46F), 0});
  }
};

struct BlackmanWindow {
  static constexpr OpInfo info{"BlackmanWindow", 17, "output_datatype periodic", "COS"};
  static void build(Call& call) { fourier::cosine_window(call, {0.42, 0.5, 0.08}); }
};

struct MelWeightMatrix {
  static constexpr OpInfo info{"MelWeightMatrix", 17, "output_datatype", "EXP LOG DIV"};
  static void build(Call& call) {
    Graph& graph = call.graph;
    const Dim bands = maximum(call.size_input(0), 0);
    const Dim length = maximum(call.size_input(1), 0);
    const Type type = all_of(call.inputs(), [](Value x) { return x.is_constant(); })
                          ? Type::Float64
                          : Type::Float32;
    const auto number = [&](int index) { return cast(reshape(call.input(index), {}), type); };
    const Value low = log(number(3) / 700 + 1);
    const Value step = (log(number(4) / 700 + 1) - low) / dim_scalar(graph, bands + 2, type);
    const Value edges = floor((exp(iota(graph, bands + 2, type) * step + low) - 1) * 700 *
                              dim_scalar(graph, length + 1, type) / number(2));
    const Value center = slice_axis(edges, 0, 1, bands);
    const Value offset = unsqueeze(iota(graph, floor_div(length, 2) + 1, type), 1) - center;
    const Value width = select(offset < 0, center - slice_axis(edges, 0, 0, bands),
                               slice_axis(edges, 0, 2, bands) - center);
    call.set_typed_output(0, cast(relu(1 - abs(offset) / maximum(width, 1)),
                                  call.type("output_datatype", Type::Float32)));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/slicing.hpp
// Cutting, joining and padding.

ONNX2LITE_DETAIL_BEGIN

/// The value for each axis of a list that goes with `axes`, which are all axes if there are none.
inline Shape by_axis(const Call& call, Span<const Dim> values, Span<const Dim> axes,
                     const Shape& defaults) {
  const int rank = defaults.size();
  call.require(axes.empty() ? values.size() <= rank : values.size() == axes.size(),
               {"the list ", values, " does not fit the axes"});
  Shape result = defaults;
  for (int i = 0; i < values.size(); ++i) {
    const Dim listed = axes.empty() ? i : axes[i];
    const Shape flags = axis_flags(call, {listed}, rank);
    for (int axis = 0; axis < rank; ++axis) {
      result[axis] =
          flags[axis] == 1 ? values[i] : result[axis] + flags[axis] * (values[i] - defaults[axis]);
    }
  }
  return result;
}

/// x[start:end:step] along one axis, with ONNX's clamping.
inline Value python_slice(const Call& call, Value x, int axis, Dim start, Dim end, Dim step) {
  call.require(step != 0, {"a step is 0"});
  const Dim length = x.dim(axis);
  assume_at_least(call.graph, length, 0);
  const Dim back = one_if_less(step, 0);
  const auto bound = [&](Dim given, Dim low) {
    if (given.is_known() && std::abs(given.number()) >= INT32_MAX)
      return given.number() < 0 ? low : length - back;
    return minimum(maximum(given + one_if_less(given, 0) * length, low), length - back);
  };
  start = bound(start, 0);
  end = bound(end, -back);
  step = clamp(step, -INT32_MAX, INT32_MAX);
  const Dim count = maximum(-floor_div(start - end, step), 0);
  if (back == 0) return slice_axis(x, axis, count == 0 ? 0 : start, count, step);
  if (back == 1)
    return slice_axis(reverse(x, axis), axis, count == 0 ? 0 : length - 1 - start, count, -step);
  return gather(
      x, iota(call.graph, count) * dim_scalar(call.graph, step) + dim_scalar(call.graph, start),
      axis);
}

/// Pads one axis with copies of its elements. The widths are not negative.
inline Value pad_with_copies(Value x, int axis, Dim before, Dim after, std::string_view mode) {
  Graph& graph = x.graph();
  const Dim length = x.dim(axis);
  if (before == 0 && after == 0) return x;
  require(graph, length != 0, {"an empty axis can be padded with a constant only"});
  constexpr int kFewCopies = 2;
  if (mode == "edge" && surely_at_most(maximum(before, after), kFewCopies) &&
      all_known({before, after})) {
    Vector<Value> parts(graph.arena);
    for (int64_t i = -before.number(); i <= after.number(); ++i)
      parts.push_back(i == 0 ? x : slice_axis(x, axis, i < 0 ? 0 : length - 1, 1));
    return concat(parts, axis);
  }
  const Value places = iota(graph, before + length + after) - dim_scalar(graph, before);
  const Value last = dim_scalar(graph, length - 1);
  if (mode == "edge") return gather(x, minimum(maximum(places, 0), last), axis);
  if (mode == "wrap") return gather(x, floor_mod(places, last + 1), axis);
  return gather(x, last - abs(floor_mod(places, maximum(last * 2, 1)) - last), axis);
}

namespace ops {

struct Concat {
  static constexpr OpInfo info{"Concat", 1, "axis", "CONCATENATION"};
  static Value build(Call& call) { return concat(call.inputs(), call.axis_of(call.input(0), 1)); }
};

struct Split {
  static constexpr OpInfo info{"Split", 1, "axis split num_outputs", "SPLIT SLICE"};
  static void build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, 0);
    const int count = call.output_count();
    const Span<const Dim> sizes = call.list("split", 1);
    call.require(count > 0 && (sizes.empty() || sizes.size() == count),
                 {"the sizes ", sizes, " do not fit ", count, " outputs"});
    Dim first = 0;
    for (int i = 0; i < count; ++i) {
      const Dim even = i + 1 < count ? ceil_div(x.dim(axis), count) : x.dim(axis) - first;
      Dim size = sizes.empty() ? even : sizes[i];
      if (!sizes.empty() && !size.is_known()) size = maximum(size, 0);
      call.set_output(i, slice_axis(x, axis, first, size));
      first = first + size;
    }
    call.require(!surely_differ(first, x.dim(axis)),
                 {"the sizes ", sizes, " do not add up to ", x.dim(axis)});
  }
};

struct Slice {
  static constexpr OpInfo info{"Slice", 1, "starts ends axes", "SLICE STRIDED_SLICE"};
  static Value build(Call& call) {
    Value x = call.input(0);
    const Span<const Dim> axes = call.list("axes", 3);
    const Shape starts = by_axis(call, call.list("starts", 1), axes, zeros(x.rank()));
    const Shape ends = by_axis(call, call.list("ends", 2), axes, x.shape());
    const Span<const Dim> given = call.list("steps", 4);
    const Shape steps = given.empty() ? ones(x.rank()) : by_axis(call, given, axes, ones(x.rank()));
    for (int axis = 0; axis < x.rank(); ++axis)
      x = python_slice(call, x, axis, starts[axis], ends[axis], steps[axis]);
    return x;
  }
};

struct Pad {
  static constexpr OpInfo info{"Pad", 1, "mode pads paddings value", "PAD PADV2 MIRROR_PAD GATHER"};
  static Value build(Call& call) {
    Value x = call.input(0);
    const Span<const Dim> widths = call.list(call.has("paddings") ? "paddings" : "pads", 1);
    const Span<const Dim> axes = call.list("axes", 3);
    const int count = axes.empty() ? x.rank() : axes.size();
    call.require(widths.size() == 2 * count, {"the pads ", widths, " do not fit ", count, " axes"});
    Shape before = by_axis(call, widths.first(count), axes, zeros(x.rank()));
    Shape after = by_axis(call, widths.from(count), axes, zeros(x.rank()));
    const std::string_view mode = call.choice("mode", "constant reflect edge wrap");
    const Value filler = call.optional_input(2);
    if (mode == "constant")
      return pad_or_crop(
          x, before, after,
          filler && filler.size() != 0 ? filler : scalar_like(x, call.real("value", 0)));
    bool is_builtin = mode == "reflect";
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Dim first = maximum(-before[axis], 0);
      x = slice_axis(x, axis, first, x.dim(axis) - first - maximum(-after[axis], 0));
      before[axis] = maximum(before[axis], 0);
      after[axis] = maximum(after[axis], 0);
      const Dim widest = maximum(before[axis], after[axis]);
      is_builtin &= widest == 0 || widest == 1 || surely_less(widest, x.dim(axis));
      is_builtin &= widest == 0 || x.dim(axis) != 1;
    }
    if (is_builtin) return mirror_pad(x, before, after);
    for (int axis = 0; axis < x.rank(); ++axis)
      x = pad_with_copies(x, axis, before[axis], after[axis], mode);
    return x;
  }
};

struct CenterCropPad {
  static constexpr OpInfo info{"CenterCropPad", 18, "axes", "PAD SLICE"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Shape shape = by_axis(call, dims_in(call.input(1)), call.list("axes", 2), x.shape());
    Shape before, after;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Dim growth = shape[axis] - x.dim(axis);
      before.push_back(floor_div(maximum(growth, 0), 2) - floor_div(maximum(-growth, 0), 2));
      after.push_back(growth - before[axis]);
    }
    return pad_or_crop(x, before, after);
  }
};

struct Trilu {
  static constexpr OpInfo info{"Trilu", 14, "upper", "SELECT_V2"};
  static Value build(Call& call) {
    const Value x = call.input(0, 2);
    const Shape matrix = x.shape().from(x.rank() - 2);
    const Dim offset =
        call.optional_input(1) ? clamp(call.size_input(1), -matrix[0], matrix[1]) : 0;
    const Value diagonal = positions_along(call.graph, matrix, 0) + dim_scalar(call.graph, offset);
    const Value columns = positions_along(call.graph, matrix, 1);
    return select(call.flag("upper", true) ? diagonal <= columns : columns <= diagonal, x, 0);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/trigonometry.hpp
// Circular and hyperbolic functions, in forms that stay accurate near 0 and do not overflow early.

ONNX2LITE_DETAIL_BEGIN
namespace trigonometry {

inline constexpr double kLogOfTwo = 0.69314718055994530942;

/// log(1 + x). Near 0 the sum would round and XNNPACK's LOG errs, so there it is the series of
/// 2 atanh(x / (x + 2)).
inline Value log1p(Value x) {
  const Value s = x / (x + 2);
  return select(
      abs(x) < 0.5,
      s * polynomial(square(s), {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13}),
      log(x + 1));
}

inline Value tan(Value x) { return sin(x) / cos(x); }
inline Value cathetus(Value x) { return sqrt((1 - x) * (x + 1)); }
inline Value asin(Value x) { return atan2(x, cathetus(x)); }
inline Value acos(Value x) { return atan2(cathetus(x), x); }
inline Value atan(Value x) { return atan2(x, full(x.graph(), x.type(), x.shape(), 1)); }

inline Value cosh(Value x) {
  const Value root = exp(abs(x) * 0.5);
  return root * (root * 0.5) + exp(-abs(x)) * 0.5;
}

inline Value sinh(Value x) { return tanh(x) * cosh(x); }

/// log(x + root) from `small`, which is x + root - 1, until the square in the root would overflow.
inline Value log_of_sum(Value x, Value small) {
  return select(x > 1e9, log(x) + kLogOfTwo, log1p(small));
}

inline Value asinh(Value x) {
  const Value a = abs(x);
  return log_of_sum(a, a + square(a) / (sqrt(square(a) + 1) + 1)) * sign(x);
}

inline Value acosh(Value x) { return log_of_sum(x, (x - 1) + sqrt(x - 1) * sqrt(x + 1)); }
inline Value atanh(Value x) { return (log1p(x) - log1p(-x)) * 0.5; }

}  // namespace trigonometry

namespace ops {

struct Sin : Unary<sin> {
  static constexpr OpInfo info{"Sin", 7, "", "SIN"};
};
struct Cos : Unary<cos> {
  static constexpr OpInfo info{"Cos", 7, "", "COS"};
};
struct Tan : Unary<trigonometry::tan> {
  static constexpr OpInfo info{"Tan", 7, "", "SIN COS DIV"};
};
struct Asin : Unary<trigonometry::asin> {
  static constexpr OpInfo info{"Asin", 7, "", "ATAN2"};
};
struct Acos : Unary<trigonometry::acos> {
  static constexpr OpInfo info{"Acos", 7, "", "ATAN2"};
};
struct Atan : Unary<trigonometry::atan> {
  static constexpr OpInfo info{"Atan", 7, "", "ATAN2"};
};
struct Sinh : Unary<trigonometry::sinh> {
  static constexpr OpInfo info{"Sinh", 9, "", "EXP TANH"};
};
struct Cosh : Unary<trigonometry::cosh> {
  static constexpr OpInfo info{"Cosh", 9, "", "EXP"};
};
struct Asinh : Unary<trigonometry::asinh> {
  static constexpr OpInfo info{"Asinh", 9, "", "LOG SQRT"};
};
struct Acosh : Unary<trigonometry::acosh> {
  static constexpr OpInfo info{"Acosh", 9, "", "LOG SQRT"};
};
struct Atanh : Unary<trigonometry::atanh> {
  static constexpr OpInfo info{"Atanh", 9, "", "LOG"};
};

}  // namespace ops
ONNX2LITE_DETAIL_END

// ---- onnx2lite/ops/all.hpp
// Every operator, in named sets.

namespace onnx2lite {

/// Arithmetic, logic, activations, reductions, normalizations and matrix products.
using MathOps =
    OpSet<ops::Add, ops::Sub, ops::Mul, ops::Div, ops::Sum, ops::Max, ops::Min, ops::Neg, ops::Abs,
          ops::Sign, ops::Floor, ops::Ceil, ops::Round, ops::Sqrt, ops::Exp, ops::Log, ops::Erf,
          ops::Mean, ops::Reciprocal, ops::Mod, ops::Pow, ops::Equal, ops::Less, ops::Greater,
          ops::LessOrEqual, ops::GreaterOrEqual, ops::And, ops::Or, ops::Xor, ops::Not, ops::Where,
          ops::IsNaN, ops::IsInf, ops::Cast, ops::CastLike, ops::Relu, ops::Sigmoid, ops::Tanh,
          ops::HardSwish, ops::Softplus, ops::Softsign, ops::Softmax, ops::LogSoftmax, ops::Hardmax,
          ops::LeakyRelu, ops::PRelu, ops::Elu, ops::Selu, ops::Celu, ops::HardSigmoid,
          ops::ThresholdedRelu, ops::Shrink, ops::Gelu, ops::Mish, ops::Swish, ops::Clip, ops::Sin,
          ops::Cos, ops::Tan, ops::Asin, ops::Acos, ops::Atan, ops::Sinh, ops::Cosh, ops::Asinh,
          ops::Acosh, ops::Atanh, ops::BitwiseAnd, ops::BitwiseOr, ops::BitwiseXor, ops::BitwiseNot,
          ops::BitShift, ops::ReduceSum, ops::ReduceMean, ops::ReduceProd, ops::ReduceMax,
          ops::ReduceMin, ops::ReduceL1, ops::ReduceL2, ops::ReduceSumSquare, ops::ReduceLogSum,
          ops::ReduceLogSumExp, ops::ArgMax, ops::ArgMin, ops::CumSum, ops::TopK,
          ops::BatchNormalization, ops::InstanceNormalization, ops::GroupNormalization,
          ops::LayerNormalization, ops::RMSNormalization, ops::SimplifiedLayerNormalization,
          ops::MeanVarianceNormalization, ops::LpNormalization, ops::LRN, ops::MatMul, ops::Gemm,
          ops::Det, ops::Einsum, ops::NegativeLogLikelihoodLoss, ops::SoftmaxCrossEntropyLoss,
          ops::RandomUniform, ops::RandomNormal, ops::RandomUniformLike, ops::RandomNormalLike,
          ops::Bernoulli>;

/// Constants, shapes, slices and indexing.
using TensorOps =
    OpSet<ops::Constant, ops::ConstantOfShape, ops::Identity, ops::Dropout, ops::Shape, ops::Size,
          ops::Range, ops::EyeLike, ops::Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze,
          ops::Transpose, ops::Expand, ops::Tile, ops::DepthToSpace, ops::SpaceToDepth, ops::Concat,
          ops::Split, ops::Slice, ops::Pad, ops::CenterCropPad, ops::Trilu, ops::Gather,
          ops::GatherElements, ops::GatherND, ops::ScatterElements, ops::Scatter, ops::ScatterND,
          ops::TensorScatter, ops::OneHot, ops::ReverseSequence, ops::NonZero, ops::Compress,
          ops::Unique>;

/// Convolutions, pools, resizing, sampling and suppression.
using ImageOps = OpSet<ops::Conv, ops::ConvTranspose, ops::MaxPool, ops::AveragePool, ops::LpPool,
                       ops::GlobalAveragePool, ops::GlobalMaxPool, ops::GlobalLpPool,
                       ops::MaxUnpool, ops::Col2Im, ops::Resize, ops::Upsample, ops::GridSample,
                       ops::AffineGrid, ops::RoiAlign, ops::DeformConv, ops::NonMaxSuppression>;

/// Attention, and ONNX Runtime's fused operators.
using TransformerOps =
    OpSet<ops::Attention, ops::RotaryEmbedding, ops::microsoft::FusedConv,
          ops::microsoft::FusedGemm, ops::microsoft::FusedMatMul, ops::microsoft::Gelu,
          ops::microsoft::BiasGelu, ops::microsoft::FastGelu, ops::microsoft::QuickGelu,
          ops::microsoft::SkipLayerNormalization, ops::microsoft::SkipSimplifiedLayerNormalization,
          ops::microsoft::EmbedLayerNormalization, ops::microsoft::Attention,
          ops::microsoft::MultiHeadAttention, ops::microsoft::MatMulNBits>;

/// Fourier transforms and windows.
using SignalOps = OpSet<ops::DFT, ops::STFT, ops::HannWindow, ops::HammingWindow,
                        ops::BlackmanWindow, ops::MelWeightMatrix>;

/// Branches, loops, sequences and recurrent networks.
using ControlOps =
    OpSet<ops::If, ops::Loop, ops::Scan, ops::SequenceEmpty, ops::SequenceConstruct,
          ops::SequenceLength, ops::SequenceAt, ops::SequenceInsert, ops::SequenceErase,
          ops::SplitToSequence, ops::ConcatFromSequence, ops::SequenceMap, ops::Optional,
          ops::OptionalHasElement, ops::OptionalGetElement, ops::RNN, ops::GRU, ops::LSTM>;

/// Operators on quantized tensors.
using QuantizedOps =
    OpSet<ops::QuantizeLinear, ops::DequantizeLinear, ops::microsoft::QuantizeLinear,
          ops::microsoft::DequantizeLinear, ops::QLinearConv, ops::QLinearMatMul,
          ops::microsoft::QLinearAdd, ops::microsoft::QLinearMul, ops::microsoft::QGemm,
          ops::microsoft::QLinearConcat, ops::microsoft::QLinearSigmoid,
          ops::microsoft::QLinearLeakyRelu, ops::microsoft::QLinearSoftmax,
          ops::microsoft::QLinearAveragePool, ops::microsoft::QLinearGlobalAveragePool,
          ops::microsoft::QLinearReduceMean, ops::microsoft::QLinearWhere,
          ops::microsoft::QLinearConvTranspose, ops::DynamicQuantizeLinear, ops::MatMulInteger,
          ops::ConvInteger, ops::microsoft::DynamicQuantizeMatMul,
          ops::microsoft::MatMulIntegerToFloat, ops::microsoft::DynamicQuantizeLSTM>;

/// What convolutional networks and vision transformers are made of.
using VisionOps = Join<MathOps, TensorOps, ImageOps>;

using AllOps =
    Join<VisionOps, TransformerOps, SignalOps, ControlOps, QuantizedOps, OpSet<ops::Custom>>;

}  // namespace onnx2lite

// ---- onnx2lite/api/result.hpp

#include <cstdint>
#include <string_view>

namespace onnx2lite {
namespace detail {
struct ResultAccess;
}  // namespace detail

/// An input or output of the written file.
struct TensorDescription {
  std::string_view name;
  ElementType type = ElementType::Undefined;
  View<std::int32_t> shape;  ///< -1 for a size that can vary.
  bool is_channels_last = false;
  float scale = 0;  ///< 0 if it is not quantized.
  std::int32_t zero_point = 0;
  bool is_normalized = false;  ///< An input whose Normalization is built into the file.
};

struct OperatorCount {
  std::string_view name;  ///< The builtin's, such as "CONV_2D".
  int count = 0;
};

/// A converted model. Its views live as long as the Result that holds it.
struct Model {
  Bytes bytes;  ///< The file, aligned to 16. Empty if it went to a Sink.
  std::uint64_t size = 0;
  View<TensorDescription> inputs;
  View<TensorDescription> outputs;
  View<OperatorCount> operators;  ///< In the order of first use.
  /// The most bytes of computed tensors that are alive at once: a lower bound for the arena.
  std::uint64_t peak_tensor_bytes = 0;
};

/// A value, or the errors that stood in its way. It owns what its views point to.
template <class T>
class [[nodiscard]] Result {
 public:
  bool ok() const { return errors().empty(); }
  explicit operator bool() const { return ok(); }

  /// Empty unless ok().
  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

  /// The first error. Only unless ok().
  const Error& error() const { return errors()[0]; }
  View<Error> errors() const { return has_fallback_ ? View<Error>(&fallback_, 1) : errors_; }
  View<Warning> warnings() const { return warnings_; }

 private:
  friend struct detail::ResultAccess;

  T value_;
  View<Error> errors_;
  View<Warning> warnings_;
  Error fallback_{ErrorCode::OutOfMemory, "out of memory", {}, {}};  // Needs no memory.
  bool has_fallback_ = false;
  detail::Pool memory_;
};

struct detail::ResultAccess {
  template <class T>
  static Pool& memory(Result<T>& result) {
    return result.memory_;
  }

  template <class T>
  static void set(Result<T>& result, const T& value, View<Error> errors, View<Warning> warnings) {
    result.value_ = value;
    result.errors_ = errors;
    result.warnings_ = warnings;
  }

  template <class T>
  static void set_out_of_memory(Result<T>& result) {
    result.has_fallback_ = true;
  }
};

}  // namespace onnx2lite

// ---- onnx2lite/api/sink.hpp
// Where the converted file goes.

#include <cstdint>
#include <cstdio>
#include <vector>

namespace onnx2lite {

/// Receives the file from front to back. Nothing arrives before the model has passed every check.
/// Returning false ends the conversion with ErrorCode::WriteFailed.
class Sink {
 public:
  /// Announces the size of the whole file, once, before the first write.
  virtual bool begin(std::uint64_t /*size*/) { return true; }
  /// The next bytes. They live until the call returns.
  virtual bool write(Bytes bytes) = 0;
  /// These weights have been written, so their pages may leave memory if they lie in a mapped
  /// file. They must stay readable.
  virtual void done_with(Bytes /*weights*/) {}

 protected:
  ~Sink() = default;
};

/// Appends to a vector, which grows by its own allocator.
class VectorSink final : public Sink {
 public:
  explicit VectorSink(std::vector<std::uint8_t>& bytes) : bytes_(&bytes) {}

  bool begin(std::uint64_t size) override {
    if (size > bytes_->max_size() - bytes_->size()) return false;
    bytes_->reserve(bytes_->size() + static_cast<std::size_t>(size));
    return true;
  }

  bool write(Bytes bytes) override {
    bytes_->insert(bytes_->end(), bytes.begin(), bytes.end());
    return true;
  }

 private:
  std::vector<std::uint8_t>* bytes_;
};

/// Writes to a file that the caller has opened in binary mode, and closes.
class FileSink final : public Sink {
 public:
  explicit FileSink(std::FILE* file) : file_(file) {}

  bool write(Bytes bytes) override {
    return bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size();
  }

 private:
  std::FILE* file_;
};

}  // namespace onnx2lite

// ---- onnx2lite/ir/named_settings.hpp
// Options that go by the name of a tensor.

#include <numeric>

ONNX2LITE_DETAIL_BEGIN

/// The setting for this name, else the one for all, whose name is empty.
template <class T>
const T* setting_for(const std::vector<Named<T>>& settings, std::string_view name) {
  const T* found = nullptr;
  for (const Named<T>& setting : settings) {
    if (setting.name == name) return &setting.value;
    if (setting.name.empty()) found = &setting.value;
  }
  return found;
}

inline int edit_distance(Arena& arena, std::string_view a, std::string_view b) {
  const Span<int> row = arena.array<int>(static_cast<int64_t>(b.size()) + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    int diagonal = row[0]++;
    for (int j = 1; j < row.size(); ++j) {
      const int changed = diagonal + (letter == b[static_cast<std::size_t>(j - 1)] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({changed, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

/// Refuses a name that is not among `known`, and suggests the nearest ones.
inline void require_known(Graph& graph, const char* kind, std::string_view name,
                          Span<const std::string_view> known) {
  if (name.empty() || contains(known, name)) return;
  static constexpr std::size_t kCompared = 100;
  const Span<int> distances = graph.arena.array<int>(known.size());
  const auto end_of = [](std::string_view text) {
    text.remove_prefix(text.size() - std::min(text.size(), kCompared));
    return text;
  };
  for (int i = 0; i < known.size(); ++i)
    distances[i] = edit_distance(graph.arena, end_of(name), end_of(known[i]));
  Text hint(graph.arena);
  for (int i = 0; i < std::min(3, known.size()); ++i) {
    int* nearest = std::min_element(distances.begin(), distances.end());
    hint.add({i == 0 ? "; the nearest: " : ", ", Quoted{known[nearest - distances.begin()]}});
    *nearest = INT_MAX;
  }
  refuse(graph.arena, ErrorCode::InvalidOption,
         {"the model has no ", kind, " ", Quoted{name}, hint.view()});
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/ports.hpp
// The inputs and outputs of the main block: replacing them, and finding them by name.

ONNX2LITE_DETAIL_BEGIN

/// Puts a new input with the same sizes in the place of an old one, whose readers are left to the
/// caller. Axis i of the new one is axis `axes[i]` of the old.
inline Value renew_input(Graph& graph, int index, TensorInfo info, const Axes& axes) {
  const Value old = graph.main.inputs[index];
  info.shape = pick(old.shape(), axes);
  const Value fresh = graph.main.inputs[index] = new_tensor(graph, info);
  for (int axis = 0; axis < fresh.rank(); ++axis) {
    Atom* size = as_atom(fresh.dim(axis));
    if (size && size->source == &*old) {
      size->source = &*fresh;
      size->index = axis;
    }
  }
  return fresh;
}

/// `restore` emits the old input from the new one, at the start of the model.
inline void replace_input(Graph& graph, int index, const TensorInfo& info,
                          FunctionRef<Value(Value)> restore) {
  const Value old = graph.main.inputs[index];
  const Value fresh = renew_input(graph, index, info, all_axes(old.rank()));
  const Vector<Node*> rest = std::exchange(graph.main.nodes, Vector<Node*>(graph.arena));
  graph.shared_nodes.clear();
  redirect(old, restore(fresh));
  graph.main.nodes.append(rest);
}

inline Span<std::string_view> port_names(Graph& graph, Span<const Port> ports) {
  const auto names = graph.arena.array<std::string_view>(ports.size());
  for (int i = 0; i < names.size(); ++i) names[i] = ports[i].name;
  return names;
}

/// The positions of an input and of the output that is fed back into it.
struct State {
  int input;
  int output;
};

inline Span<State> states_of(Graph& graph) {
  const Span<std::string_view> inputs = port_names(graph, graph.input_ports);
  const Span<std::string_view> outputs = port_names(graph, graph.output_ports);
  Vector<State> states(graph.arena);
  for (const Named<std::string>& tie : graph.options.states) {
    const State state{index_of(inputs, tie.name), index_of(outputs, tie.value)};
    const bool is_taken = any_of(states, [&](State other) {
      return other.input == state.input || other.output == state.output;
    });
    if (state.input < 0 || state.output < 0 || is_taken)
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"each state needs an input and an output of its own"});
    const Value x = graph.main.inputs[state.input];
    const Value y = graph.main.outputs[state.output];
    if (x.shape() != y.shape()) {
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the state ", Quoted{tie.name}, " is ", x.shape(), " but ", Quoted{tie.value}, " is ",
              y.shape()});
    }
    states.push_back(state);
  }
  return states;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/pass.hpp
// What a pass promises, and what it needs.

ONNX2LITE_DETAIL_BEGIN

/// What a pass takes for granted, and what it leaves behind. Passes run in the order of
/// kStageOrder, however a list names them.
enum class Stage : uint8_t {
  Interface,  ///< Sees the inputs and outputs in ONNX's layout, and may rename outputs.
  Simplify,   ///< Sees no fused activation.
  Layout,     ///< Leaves every tensor in its last order.
  Fuse,       ///< Sees the channels last, and no quantized kernel.
  Compose,    ///< Leaves only builtins that the target has.
  Quantize,   ///< Leaves the integer kernels.
  Weights,    ///< Narrows the weights of the kernels that are still float.
  Edges,      ///< Leaves the inputs and outputs in their last types.
  Storage,    ///< Leaves the constants as the file holds them.
  Integers,   ///< Leaves no int64 where the target has none.
  Speed,      ///< Leaves operators with several results, which no earlier stage expects.
  Guards,     ///< Adds pads and slices of any rank and type.
  Ranks,
  Types,
  Sizes,    ///< Leaves no formula in an operand. No later stage may make one.
  Inspect,  ///< Sees the graph as it is written, and changes nothing.
};

inline constexpr Stage kStageOrder[] = {
    Stage::Interface, Stage::Simplify, Stage::Layout,  Stage::Fuse,
    Stage::Compose,   Stage::Quantize, Stage::Weights, Stage::Edges,
    Stage::Storage,   Stage::Integers, Stage::Speed,   Stage::Guards,
    Stage::Ranks,     Stage::Types,    Stage::Sizes,   Stage::Inspect};

/// The groups of options that only a pass can carry out.
struct Service {
  enum Bit : uint8_t {
    kEditing = 1 << 0,
    kLayouts = 1 << 1,
    kSplitGroups = 1 << 2,
    kIntegerKernels = 1 << 3,
    kNarrowWeights = 1 << 4,
    kEdgeTypes = 1 << 5,
  };
};

/// The base of our own passes, which add a `name`, a `stage` and `run(Graph&)`. A user's pass needs
/// neither base nor stage: it stays behind the pass that its list has before it.
struct Pass {
  using Needs = Passes<>;  ///< These run too, even if the list leaves them out.
  static constexpr int serves = 0;
};

struct PassEntry {
  std::string_view name;
  void (*run)(Graph&) = nullptr;
  std::optional<Stage> stage;
  int serves = 0;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/driver/check_options.hpp
// Validates the options: by themselves at the start, and their names once the model is read.

ONNX2LITE_DETAIL_BEGIN

namespace check_options {

[[noreturn]] inline void refuse_option(Graph& graph, Message cause) {
  refuse(graph.arena, ErrorCode::InvalidOption, cause);
}

/// N of "2.N" or "2.N.M"; 0 for any other text.
inline int minor_version(std::string_view text) {
  if (text.size() < 3 || text[0] != '2' || text[1] != '.') return 0;
  text.remove_prefix(2);
  int minor = 0;
  for (const char digit : text) {
    if (digit == '.') break;
    if (digit < '0' || digit > '9' || minor >= 100) return 0;
    minor = minor * 10 + digit - '0';
  }
  return minor;
}

inline void warn_of_missing_passes(Graph& graph, int services) {
  const Options& options = graph.options;
  const auto expect = [&](bool is_asked_for, Service::Bit service, const char* pass) {
    if (is_asked_for && (services & service) == 0)
      warn(graph, WarningCode::OptionIgnored, {"an option has no effect without passes::", pass});
  };
  const bool converts_edges =
      !options.input_types.empty() || !options.output_types.empty() || !options.states.empty();
  const bool forces_integers = needs_calibration(options.quantize) || options.integer_only;
  expect(!options.normalizations.empty() || options.split_outputs, Service::kEditing,
         "EditInterface");
  expect(options.io_layout != Layout::ChannelsFirst || !options.layouts.empty(), Service::kLayouts,
         "ChooseLayout");
  expect(!options.group_conv, Service::kSplitGroups, "SplitGroups");
  expect(forces_integers, Service::kIntegerKernels, "FuseQuantized");
  expect(keeps_float_activations(options.quantize), Service::kNarrowWeights, "QuantizeWeights");
  const bool has_edge_scales = !options.input_scales.empty() && !forces_integers;
  expect(converts_edges || has_edge_scales || options.integer_only, Service::kEdgeTypes,
         "ConvertInterface");
}

template <class T>
void require_names(Graph& graph, const char* kind, const std::vector<Named<T>>& settings,
                   Span<const std::string_view> known) {
  for (const Named<T>& setting : settings) require_known(graph, kind, setting.name, known);
}

}  // namespace check_options

inline bool is_of_this_mode(const OfOneMode* object) {
  return !object || object->uses_exceptions == (ONNX2LITE_EXCEPTIONS != 0);
}

/// `services` are those of the passes that will run.
inline void validate_options(Graph& graph, int services) {
  using namespace check_options;
  const Options& options = graph.options;
  if (!is_of_this_mode(options.observer) || !is_of_this_mode(options.calibration))
    refuse_option(graph, {"the Report or Calibration was compiled in the other exception mode"});
  if (!options.runtime_version.empty())
    graph.oldest_release = minor_version(options.runtime_version);
  if (graph.oldest_release < kFirstKnownRelease.minor)
    refuse_option(
        graph,
        {"the runtime version must be that of TensorFlow Lite, from 2.5 on; the ai-edge-litert "
         "packages need none"});
  const bool narrows_weights =
      keeps_float_activations(options.quantize) && (services & Service::kNarrowWeights) != 0;
  if (narrows_weights && !graph.profile.has_narrow_weights)
    refuse_option(graph, {graph.profile.runtime,
                          " has no float16 weights and no hybrid kernels; use --quantize int8"});
  const bool calibrates =
      needs_calibration(options.quantize) && (services & Service::kIntegerKernels) != 0;
  if (calibrates && !options.calibration)
    refuse_option(graph, {"quantizing activations needs sample inputs; give --calibration"});
  for (const Named<Normalization>& setting : options.normalizations) {
    if (any_of(setting.value.deviation, [](float number) { return number == 0; }))
      refuse_option(graph, {"a deviation is 0"});
  }
  warn_of_missing_passes(graph, services);
}

/// Refuses a setting for an input or output that the model does not have.
inline void validate_port_names(Graph& graph) {
  using namespace check_options;
  const Options& options = graph.options;
  Vector<std::string_view> ports(graph.arena);
  ports.append(port_names(graph, graph.input_ports));
  ports.append(port_names(graph, graph.output_ports));
  const auto inputs = Span<const std::string_view>(ports).first(graph.input_ports.size());
  const auto outputs = Span<const std::string_view>(ports).from(inputs.size());
  require_names(graph, "input or output", options.layouts, ports);
  require_names(graph, "input", options.normalizations, inputs);
  require_names(graph, "input", options.input_types, inputs);
  require_names(graph, "input", options.input_scales, inputs);
  require_names(graph, "output", options.output_types, outputs);
  require_names(graph, "input", options.states, inputs);
  for (const Named<std::string>& tie : options.states)
    require_known(graph, "output", tie.value, outputs);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/import/deep_sizes.hpp
// Keeps the formulas of sizes shallow, since all work on them is recursive.

ONNX2LITE_DETAIL_BEGIN

/// `x`, with each size that nests deeply read from the tensor at run time. Later formulas start
/// anew from those, so a network may be of any depth.
inline Value with_shallow_sizes(Value x) {
  const auto is_deep = [](Dim size) {
    return !size.is_known() && size.formula().depth > algebra::kDeepestAtom / 2;
  };
  if (!any_of(x.shape(), is_deep)) return x;
  const Span<const Dim> measured = dims_in(runtime_shape(x));
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_deep(shape[axis]))
      shape[axis] = maximum(measured[axis], bounds_of(shape[axis]).low > 0 ? 1 : 0);
  }
  return reshape(x, shape);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/import/scope.hpp
// The names of one ONNX graph, and the order in which its nodes can run.

ONNX2LITE_DETAIL_BEGIN

struct Binding {
  Operand operand;
  const onnx::Initializer* initializer = nullptr;  ///< Loaded on first use.
  int producer = -1;                               ///< Its place among the graph's nodes.
  bool is_lost = false;                            ///< Its producer was refused.
};

class Scope {
 public:
  /// `outer` is null for the model's graph and for a function.
  Scope(Graph& target, onnx::Graph& source, Scope* outer)
      : graph(source), target_(target), outer_(outer), names_(target.arena) {
    if (outer) {
      opsets = outer->opsets;
      arguments = outer->arguments;
      is_in_function = outer->is_in_function;
    }
    for (const onnx::Initializer& initializer : graph.initializers)
      names_[initializer.name].initializer = &initializer;
    for (int i = 0; i < graph.nodes.size(); ++i) {
      for (const std::string_view name : graph.nodes[i].outputs) {
        if (name.empty()) continue;
        require(target, !names_.find(name), {"the tensor ", Quoted{name}, " is defined twice"});
        names_[name].producer = i;
      }
    }
  }

  onnx::Graph& graph;
  Span<onnx::Opset> opsets;
  Span<onnx::Attribute*>
      arguments;  ///< The attributes of the function's caller, then its defaults.
  bool is_in_function = false;

  Binding& define(std::string_view name) { return names_[name]; }
  Binding* find_here(std::string_view name) const { return names_.find(name); }

  Binding* find(std::string_view name) const {
    Binding* binding = names_.find(name);
    return binding || !outer_ ? binding : outer_->find(name);
  }

  /// The nodes that `targets` need and that have not run, in the file's order as far as it is
  /// valid.
  Vector<onnx::Node*> schedule(Span<const std::string_view> targets) const {
    Arena& arena = target_.arena;
    const Span<Span<int>> needs = arena.array<Span<int>>(graph.nodes.size());
    const Span<State> states = arena.array(graph.nodes.size(), State::Unneeded);
    Vector<int> stack(arena);
    const auto want = [&](std::string_view name, Vector<int>& list) {
      const Binding* binding = names_.find(name);
      if (binding && binding->producer >= 0 && !binding->operand.value)
        list.push_back(binding->producer);
    };
    for (const std::string_view name : targets) want(name, stack);
    while (!stack.empty()) {
      const int index = stack.pop_back();
      if (std::exchange(states[index], State::Needed) == State::Needed) continue;
      Vector<int> producers(arena);
      for_each_name_read(graph.nodes[index], 0,
                         [&](std::string_view name) { want(name, producers); });
      needs[index] = producers;
      stack.append(producers);
    }
    Vector<onnx::Node*> order(arena);
    for (int first = 0; first < graph.nodes.size(); ++first) {
      if (states[first] == State::Needed) stack.push_back(first);
      while (!stack.empty()) {
        const int index = stack.back();
        states[index] = State::Waiting;
        if (needs[index].empty()) {
          states[stack.pop_back()] = State::Scheduled;
          order.push_back(&graph.nodes[index]);
          continue;
        }
        const int producer = needs[index][0];
        needs[index] = needs[index].from(1);
        require(target_, states[producer] != State::Waiting,
                {"the graph has a cycle through the tensor ",
                 Quoted{graph.nodes[producer].outputs[0]}});
        if (states[producer] == State::Needed) stack.push_back(producer);
      }
    }
    return order;
  }

 private:
  enum class State : uint8_t { Unneeded, Needed, Waiting, Scheduled };

  /// A node's inputs, and what its subgraphs take from around them.
  void for_each_name_read(onnx::Node& node, int depth,
                          FunctionRef<void(std::string_view)> visit) const {
    for (const std::string_view name : node.inputs) visit(name);
    for (onnx::Attribute& attribute : node.attributes) {
      if (attribute.kind != onnx::Attribute::Kind::Graph) continue;
      check_nesting(target_, depth);
      onnx::Graph& body = onnx::graph_of(target_.arena, attribute);
      Scope inner(target_, body, nullptr);
      for (const onnx::ValueInfo& input : body.inputs) inner.define(input.name);
      const auto if_free = [&](std::string_view name) {
        if (!inner.find(name)) visit(name);
      };
      for (onnx::Node& inner_node : body.nodes) for_each_name_read(inner_node, depth + 1, if_free);
      for (const onnx::ValueInfo& output : body.outputs) if_free(output.name);
    }
  }

  Graph& target_;
  Scope* outer_;
  NameMap<Binding> names_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/import/importer.hpp
// Runs the builders over an ONNX graph, its subgraphs and the functions that it calls.

ONNX2LITE_DETAIL_BEGIN

/// The newest opset whose changes the builders know.
inline constexpr int kNewestOpset = 25;

inline Span<std::string_view> names_of(Arena& arena, Span<const onnx::ValueInfo> infos) {
  const auto names = arena.array<std::string_view>(infos.size());
  for (int i = 0; i < names.size(); ++i) names[i] = infos[i].name;
  return names;
}

inline void set_label(Value x, std::string_view name) {
  if (!x->label)
    x->label = x.graph().arena.make(Label{name, x.graph().arena.copy(x.shape()), {}, {}});
}

/// Brings 16-bit floats to float32, and remembers what they were.
inline Operand widened(Operand operand) {
  const Value x = operand.value;
  if (!x) return operand;
  if (operand.declared == Type::Undefined) operand.declared = x.type();
  if (is_float(x.type()) && size_of(x.type()) == 2) operand.value = cast(x, Type::Float32);
  return operand;
}

/// A node without a name goes by that of its first output.
inline std::string_view name_of(const onnx::Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

class Importer {
 public:
  Importer(Graph& graph, const onnx::Model& model, OpTable ops)
      : graph_(graph), model_(model), ops_(ops) {}

  /// Builds what `targets` need. Refusals are collected, and what depends on them is lost.
  void import_nodes(Scope& scope, Span<const std::string_view> targets) {
    Origin* const caller = graph_.origin;
    const Precision callers_precision = graph_.precision;
    for (onnx::Node& node : scope.graph.nodes) {
      if (node.origin || scope.is_in_function) continue;
      Origin origin;
      origin.name = name_of(node);
      origin.op_type = node.op_type;
      origin.domain = node.domain;
      node.origin = graph_.arena.make(origin);
      graph_.origins.push_back(node.origin);
    }
    const Vector<onnx::Node*> order = scope.schedule(targets);
    for (int i = 0; i < order.size(); ++i) {
      onnx::Node& node = *order[i];
      if (depth_ == 0 && i % 256 == 0)
        report_progress(graph_, "import", static_cast<uint64_t>(i),
                        static_cast<uint64_t>(order.size()));
      graph_.origin = scope.is_in_function ? caller : node.origin;
      graph_.precision = scope.is_in_function ? callers_precision : Precision::Any;
      if (is_kept_float(node)) graph_.precision = Precision::KeptFloat;
      count_node(graph_);
      const int depth = depth_;
      if (!collect_errors(graph_, [&] { import_node(scope, node); })) {
        for (const std::string_view name : node.outputs) scope.define(name).is_lost = true;
      }
      depth_ = depth;
    }
    graph_.origin = caller;
    graph_.precision = callers_precision;
  }

  /// Null for an optional input that is left out.
  Operand look_up(const Scope& scope, std::string_view name) {
    if (name.empty()) return {};
    Binding* binding = scope.find(name);
    require(graph_, binding != nullptr, {"the tensor ", Quoted{name}, " is not defined"});
    if (binding->is_lost) graph_.arena.fail({ErrorCode::Unsupported, {}});
    if (const onnx::Initializer* stored = binding->operand.value ? nullptr : binding->initializer) {
      binding->operand = stored->is_sparse
                             ? widened({load_sparse_tensor(graph_, stored->message)})
                             : widened({load_tensor(graph_, stored->message), Type::Undefined,
                                        stored_bits(graph_, stored->message)});
      set_label(binding->operand.value, name);
    }
    if (!binding->operand.value && binding->producer >= 0)
      unsupported(graph_, {Quoted{name}, " is an output that its operator does not give here"});
    return binding->operand;
  }

 private:
  bool is_kept_float(const onnx::Node& node) const {
    return any_of(graph_.options.keep_float, [&](const std::string& name) {
      return name == name_of(node) || name == node.op_type;
    });
  }

  const OpEntry* find_op(std::string_view domain, std::string_view op_type) const {
    for (const OpEntry& entry : ops_) {
      if (entry.info->op_type == op_type && entry.info->domain == domain) return &entry;
    }
    return nullptr;
  }

  onnx::Function* find_function(const onnx::Node& node) const {
    for (onnx::Function& function : model_.functions) {
      if (function.name == node.op_type && function.domain == node.domain &&
          function.overload == node.overload)
        return &function;
    }
    return nullptr;
  }

  [[noreturn]] void refuse_operator(const onnx::Node& node) const {
    const bool is_microsoft = node.domain == "com.microsoft";
    if (!node.domain.empty() && !is_microsoft) {
      refuse(graph_.arena, ErrorCode::UnsupportedOperator,
             {"the domain ", Quoted{node.domain},
              " is not supported; --allow-custom writes a custom operator"});
    }
    if (find_op("", kAnyOperator)) {
      refuse(graph_.arena, ErrorCode::UnsupportedOperator,
             {"this operator is not supported; cut it off with --inputs or --outputs, or bring a "
              "kernel and use --allow-custom"});
    }
    refuse(graph_.arena, ErrorCode::UnsupportedOperator,
           {"this operator is outside the OpSet; add ops::", is_microsoft ? "microsoft::" : "",
            node.op_type});
  }

  /// The node's attributes, with those that refer to a function's arguments filled in.
  Vector<onnx::Attribute*> attributes_of(const Scope& scope, const onnx::Node& node) const {
    Vector<onnx::Attribute*> attributes(graph_.arena);
    for (onnx::Attribute& attribute : node.attributes) {
      if (attribute.reference.empty()) attributes.push_back(&attribute);
      for (const onnx::Attribute* argument : scope.arguments) {
        if (attribute.reference.empty() || argument->name != attribute.reference) continue;
        attributes.push_back(graph_.arena.make(*argument));
        attributes.back()->name = attribute.name;
        break;
      }
    }
    return attributes;
  }

  int64_t opset_of(const Scope& scope, std::string_view domain) const {
    for (const Span<onnx::Opset> opsets : {scope.opsets, model_.opsets}) {
      // Of a domain that is listed twice, the highest version binds.
      std::optional<int64_t> highest;
      for (const onnx::Opset& opset : opsets) {
        if (opset.domain == domain) highest = std::max(highest.value_or(INT64_MIN), opset.version);
      }
      if (highest) return *highest;
    }
    require(graph_, !domain.empty(), {"the model does not say which opset it uses"});
    return 1;
  }

  void import_node(Scope& scope, const onnx::Node& node) {
    const OpEntry* op = find_op(node.domain, node.op_type);
    onnx::Function* function = op && node.domain.empty() ? nullptr : find_function(node);
    if (!op && graph_.options.allow_custom) op = find_op("", kAnyOperator);
    if (!op && !function) refuse_operator(node);
    Vector<onnx::Attribute*> attributes = attributes_of(scope, node);
    for (const onnx::Attribute* attribute : attributes) {
      if (function || op->info->op_type == kAnyOperator || attribute->name == "consumed_inputs")
        continue;
      if (!has_word(op->info->attributes, attribute->name))
        unsupported(graph_, {"the attribute ", Quoted{attribute->name}, " is not supported"});
    }
    const Span<Operand> inputs = graph_.arena.array<Operand>(node.inputs.size());
    for (int i = 0; i < inputs.size(); ++i) inputs[i] = look_up(scope, node.inputs[i]);
    if (function) {
      Scope inner(graph_, function->body, nullptr);
      for (onnx::Attribute& preset : function->defaults) attributes.push_back(&preset);
      inner.opsets = function->opsets;
      inner.arguments = attributes;
      inner.is_in_function = true;
      return bind_outputs(scope, node, inputs, run(inner, inputs));
    }
    const auto run_subgraph = [&](onnx::Graph& body, Span<const Value> arguments) {
      return run_body(scope, body, arguments);
    };
    Call call(graph_, node, scope.graph, opset_of(scope, node.domain), attributes, inputs,
              run_subgraph);
    if (graph_.precision == Precision::Any) graph_.precision = op->info->precision;
    op->build(call);
    for (Operand& output : call.outputs()) {
      if (output.value) output.value = with_shallow_sizes(output.value);
    }
    bind_outputs(scope, node, inputs, call.outputs());
  }

  void bind_outputs(Scope& scope, const onnx::Node& node, Span<const Operand> inputs,
                    Span<const Operand> outputs) {
    Type precision = Type::Float32;
    for (int i = inputs.size(); i-- > 0;) {
      if (inputs[i].value && inputs[i].value.type() == Type::Float32)
        precision = inputs[i].declared;
    }
    bool is_folded = true;
    for (int i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty() || i >= outputs.size() || !outputs[i].value) continue;
      Operand output = outputs[i];
      if (output.declared == Type::Undefined && output.value.type() == Type::Float32)
        output.declared = precision;
      output = widened(output);
      scope.define(node.outputs[i]).operand = output;
      if (!scope.is_in_function) set_label(output.value, node.outputs[i]);
      is_folded &= output.value->constant != nullptr;
    }
    graph_.origin->is_built = true;
    graph_.origin->is_folded = is_folded;
  }

  Span<Operand> run(Scope& scope, Span<const Operand> arguments) {
    check_nesting(graph_, depth_++);
    const onnx::Graph& body = scope.graph;
    require(graph_, arguments.size() <= body.inputs.size(),
            {"its graph takes ", body.inputs.size(), " inputs, not ", arguments.size()});
    for (int i = 0; i < body.inputs.size(); ++i)
      scope.define(body.inputs[i].name).operand = i < arguments.size() ? arguments[i] : Operand();
    import_nodes(scope, names_of(graph_.arena, body.outputs));
    const Span<Operand> results = graph_.arena.array<Operand>(body.outputs.size());
    for (int i = 0; i < results.size(); ++i) results[i] = look_up(scope, body.outputs[i].name);
    --depth_;
    return results;
  }

  Span<Value> run_body(Scope& outer, onnx::Graph& body, Span<const Value> arguments) {
    Scope scope(graph_, body, &outer);
    const Span<Operand> operands = graph_.arena.array<Operand>(arguments.size());
    for (int i = 0; i < operands.size(); ++i) operands[i] = widened({arguments[i]});
    const Span<Operand> results = run(scope, operands);
    const Span<Value> values = graph_.arena.array<Value>(results.size());
    for (int i = 0; i < values.size(); ++i) {
      values[i] = results[i].value;
      require(graph_, static_cast<bool>(values[i]), {"output ", i, " of its graph is not defined"});
    }
    return values;
  }

  Graph& graph_;
  const onnx::Model& model_;
  OpTable ops_;
  int depth_ = 0;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/import/inputs.hpp
// The shapes of the model's inputs, from what it declares and what the options pin.

ONNX2LITE_DETAIL_BEGIN

class InputShapes {
 public:
  explicit InputShapes(Graph& graph)
      : graph_(graph), named_(graph.arena), dim_names_(graph.arena) {}

  /// A size that --shape gives to a named dimension holds for the other inputs too.
  void learn_from(const onnx::ValueInfo& input) {
    const auto* pinned = setting_for(graph_.options.shapes, input.name);
    for (int axis = 0; axis < input.shape.size(); ++axis) {
      const std::string_view name = input.shape[axis].name;
      if (!name.empty()) dim_names_.push_back(name);
      if (pinned && static_cast<int>(pinned->size()) == input.shape.size() &&
          is_shared(input, axis) && pinned->data()[axis] >= 0)
        named_[name] = pinned->data()[axis];
    }
  }

  Span<const std::string_view> dim_names() const { return dim_names_; }

  /// Later inputs get symbols of their own, so that they do not keep the earlier ones alive.
  void forget_open_sizes() {
    for (const std::string_view name : dim_names_) {
      if (Dim* size = named_.find(name); size && !size->is_known()) *size = -1;
    }
  }

  /// Adds the input to the main block.
  Value add(const onnx::ValueInfo& input, Type type) {
    const auto* pinned = setting_for(graph_.options.shapes, input.name);
    if (!pinned && !input.has_shape) {
      refuse(graph_.arena, ErrorCode::OpenDimension,
             {"the input ", Quoted{input.name}, " has no shape; give one with --shape ", input.name,
              ":1,3,224,224"});
    }
    const int rank = pinned ? static_cast<int>(pinned->size()) : input.shape.size();
    if (!input.shape.empty() && rank != input.shape.size()) {
      refuse(graph_.arena, ErrorCode::InvalidOption,
             {"the input ", Quoted{input.name}, " has ", input.shape.size(), " axes, not ", rank});
    }
    Shape shape;
    for (int axis = 0; axis < rank; ++axis)
      shape.push_back(size_of_axis(input, axis, pinned ? pinned->data()[axis] : -1));
    Shape bounded = shape;
    for (Dim& dim : bounded) dim = dim == -1 ? 1 : dim;
    const Value x = new_input(graph_, graph_.main, {type, bounded});
    for (int axis = 0; axis < rank; ++axis) {
      if (shape[axis] == -1) open(x, input, axis, shape);
    }
    return x;
  }

 private:
  /// Exporters also use names such as "?" for sizes that have nothing to do with each other.
  static bool is_shared(const onnx::ValueInfo& input, int axis) {
    const std::string_view name = axis < input.shape.size() ? input.shape[axis].name : "";
    int count = 0;
    for (const onnx::Dimension& other : input.shape) count += other.name == name ? 1 : 0;
    const bool starts_as_word = !name.empty() && static_cast<unsigned char>(name[0]) >= 'A';
    return starts_as_word && count == 1 && name != "None" && name != "unk";
  }

  /// -1 if it stays open and has no symbol yet.
  Dim size_of_axis(const onnx::ValueInfo& input, int axis, int64_t pinned) const {
    const onnx::Dimension declared =
        axis < input.shape.size() ? input.shape[axis] : onnx::Dimension();
    if (pinned >= 0) return pinned;
    if (const int64_t* size =
            declared.name.empty() ? nullptr : setting_for(graph_.options.dims, declared.name))
      return *size;
    if (axis == 0 && graph_.options.batch) return *graph_.options.batch;
    const Dim* known = is_shared(input, axis) ? named_.find(declared.name) : nullptr;
    return known ? *known : std::max<int64_t>(declared.size, -1);
  }

  void open(Value x, const onnx::ValueInfo& input, int axis, const Shape& shape) {
    Atom& size = open_axis(x, axis);
    if (is_shared(input, axis)) {
      size.name = input.shape[axis].name;
      size.flag = format(graph_.arena, {"--dim ", size.name, "=N"});
      named_[size.name] = x.dim(axis);
      return;
    }
    size.name = format(graph_.arena, {input.name, "[", axis, "]"});
    Text flag(graph_.arena);
    flag.add({"--shape ", input.name});
    for (int i = 0; i < shape.size(); ++i)
      flag.add({i == 0 ? ":" : ",",
                shape[i].is_known() && shape[i] != -1 ? Piece(shape[i]) : Piece("N")});
    size.flag = flag.view();
  }

  Graph& graph_;
  NameMap<Dim> named_;
  Vector<std::string_view> dim_names_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/onnx/foreign.hpp
// Files that people mistake for ONNX models.

#include <string_view>

ONNX2LITE_DETAIL_BEGIN
namespace onnx {

/// What the file is and what to do about it, or null if it may be a model.
inline const char* describe_foreign(Bytes file) {
  std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  const auto starts = [&](std::string_view prefix, std::size_t at = 0) {
    return text.size() >= at + prefix.size() &&
           std::string_view(text.data() + at, prefix.size()) == prefix;
  };
  if (text.empty()) return "the file is empty";
  if (starts("\x08") && !starts("TFL3", 4)) return nullptr;  // A model opens with its IR version.
  if (starts("TFL3", 4)) return "the file is a TFLite model already";
  if (starts("ORTM", 4))
    return "the file is in ONNX Runtime's .ort format; convert the .onnx file that it came from";
  if (starts("PK\x03\x04"))
    return "the file is a zip archive or a PyTorch checkpoint; unpack it, or export it with "
           "torch.onnx.export";
  if (starts("\x80\x02") || starts("\x80\x04"))
    return "the file is a Python pickle, such as a PyTorch checkpoint; export it with "
           "torch.onnx.export";
  if (starts("\x1F\x8B")) return "the file is compressed with gzip; unpack it first";
  if (starts("\x89HDF"))
    return "the file is an HDF5 file, such as a Keras model, not an ONNX model";
  if (starts("{\"", 8))
    return "the file holds safetensors weights, which have no graph; export the model to ONNX";
  if (starts("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (starts(" ") || starts("\n") || starts("\r") || starts("\t")) text.remove_prefix(1);
  if (starts("version https://git-lfs"))
    return "the file is a Git LFS pointer; fetch the model with `git lfs pull`";
  if (starts("<!") || starts("<html") || starts("<HTML") || starts("<?xml"))
    return "the file is a web page; download the raw file instead";
  if (starts("<") || starts("ir_version") || starts("{"))
    return "the file is text; if it is ONNX in text form, save it in binary form with onnx.save";
  return nullptr;
}

}  // namespace onnx
ONNX2LITE_DETAIL_END

// ---- onnx2lite/import/model.hpp
// From the bytes of a model to a graph with its interface.

ONNX2LITE_DETAIL_BEGIN

class ModelImporter {
 public:
  ModelImporter(Graph& graph, onnx::Model& model, OpTable ops)
      : graph_(graph),
        options_(graph.options),
        source_(model.graph),
        functions_(model.functions),
        importer_(graph, model, ops),
        scope_(graph, model.graph, nullptr),
        shapes_(graph),
        input_names_(graph.arena) {}

  void run() {
    for (const onnx::ValueInfo& input : source_.inputs) shapes_.learn_from(input);
    check_names();
    for (const onnx::ValueInfo& input : source_.inputs) {
      // An initializer that is listed as an input is a constant, unless an option asks for more.
      const Binding* stored = scope_.find(input.name);
      const bool is_asked_for =
          setting_for(options_.values, input.name) || contains_name(options_.inputs, input.name);
      if (stored && stored->initializer && !is_asked_for) continue;
      require(graph_, !stored || stored->initializer,
              {"the tensor ", Quoted{input.name}, " is defined twice"});

      if (!collect_errors(graph_, [&] { add_input(input); }))
        scope_.define(input.name).is_lost = true;
      if (is_cut()) graph_.errors.clear();  // The part that is left may not need it.
    }
    if (!options_.inputs.empty()) cut_inputs();
    const Span<std::string_view> outputs = options_.outputs.empty()
                                               ? names_of(graph_.arena, source_.outputs)
                                               : views_of(options_.outputs);
    require(graph_, !outputs.empty(), {"the model has no outputs"});
    importer_.import_nodes(scope_, outputs);
    if (!graph_.errors.empty()) return;
    NameMap<int64_t> declared_types(graph_.arena);
    for (const onnx::ValueInfo& info : source_.outputs)
      declared_types[info.name] = info.element_type;
    for (const std::string_view name : outputs) add_output(name, declared_types[name]);
    check_kept_floats();
    if (is_cut()) drop_unused_inputs();
  }

 private:
  bool is_cut() const { return !options_.inputs.empty() || !options_.outputs.empty(); }

  static bool contains_name(const std::vector<std::string>& names, std::string_view name) {
    return any_of(names, [&](const std::string& other) { return other == name; });
  }

  Span<std::string_view> views_of(const std::vector<std::string>& names) const {
    Vector<std::string_view> views(graph_.arena);
    for (const std::string& name : names) views.push_back(name);
    return views;
  }

  void check_names() {
    input_names_.append(names_of(graph_.arena, source_.inputs));
    if (is_cut()) {
      Vector<std::string_view> tensors(graph_.arena);
      tensors.append(input_names_);
      for (const onnx::Node& node : source_.nodes) tensors.append(node.outputs);
      for (const std::string& name : options_.inputs)
        require_known(graph_, "tensor", name, tensors);
      for (const std::string& name : options_.outputs)
        require_known(graph_, "tensor", name, tensors);
      input_names_.append(views_of(options_.inputs));
    }
    for (const auto& shape : options_.shapes)
      require_known(graph_, "input", shape.name, input_names_);
    for (const auto& value : options_.values)
      require_known(graph_, "input", value.name, input_names_);
    for (const auto& dim : options_.dims)
      require_known(graph_, "dimension", dim.name, shapes_.dim_names());
  }

  void add_input(const onnx::ValueInfo& input) {
    if (!input.is_tensor)
      unsupported(graph_, {"the input ", Quoted{input.name},
                           " is a sequence, map or optional; TFLite takes tensors only"});
    const Type type = element_type(graph_, input.element_type);
    Value x;
    if (const double* number = setting_for(options_.values, input.name)) {
      const bool is_single = all_of(
          input.shape, [](const onnx::Dimension& dim) { return dim.size == 1 || dim.size < 0; });
      x = reshape(scalar(graph_, type, *number), ones(input.shape.size()));
      if (!is_single || (!is_float(type) && !is_all(x, *number))) {
        refuse(graph_.arena, ErrorCode::InvalidOption,
               {"the input ", Quoted{input.name}, " is no scalar that can hold ", *number});
      }
    } else {
      x = shapes_.add(input, type);
      graph_.input_ports.push_back({input.name});
      set_label(x, input.name);
    }
    scope_.define(input.name) = {widened({x})};
  }

  /// Building what lies before a cut tells its type and shape. Failing that, the file may.
  onnx::ValueInfo describe_cut(std::string_view name) const {
    const Operand known = scope_.find(name)->operand;
    const onnx::ValueInfo* declared = onnx::declaration_of(graph_.arena, source_, name);
    if (!known.value && declared) return *declared;
    if (!known.value) return {name, true, false, static_cast<int64_t>(Type::Float32), {}};
    const auto shape = graph_.arena.array<onnx::Dimension>(known.value.rank());
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Dim dim = known.value.dim(axis);
      const Atom* atom = as_atom(dim);
      shape[axis] = {dim.is_known() ? dim.number() : -1,
                     atom && contains(shapes_.dim_names(), atom->name) ? atom->name : ""};
    }
    return {name, true, true, static_cast<int64_t>(known.declared), shape};
  }

  void cut_inputs() {
    const Span<std::string_view> names = views_of(options_.inputs);
    const int earlier_warnings = graph_.warnings.size();
    importer_.import_nodes(scope_, names);
    graph_.errors.clear();
    graph_.warnings.resize(earlier_warnings);
    for (Origin* origin : graph_.origins) origin->refusal = {};
    Vector<onnx::ValueInfo> cuts(graph_.arena);
    for (const std::string_view name : names) {
      if (scope_.find(name)->producer >= 0) cuts.push_back(describe_cut(name));
    }
    for (const onnx::Node& node : source_.nodes) {
      for (const std::string_view name : node.outputs)
        scope_.define(name) = {{}, nullptr, scope_.define(name).producer};
    }
    shapes_.forget_open_sizes();
    for (const onnx::ValueInfo& cut : cuts) add_input(cut);
  }

  void check_kept_floats() const {
    if (options_.keep_float.empty()) return;
    Vector<std::string_view> names(graph_.arena);
    for (const Origin* origin : graph_.origins) names.append({origin->name, origin->op_type});
    for (const onnx::Function& function : functions_) {
      for (const onnx::Node& node : function.body.nodes)
        names.append({name_of(node), node.op_type});
    }
    for (const std::string& name : options_.keep_float)
      require_known(graph_, "node or operator type", name, names);
  }

  /// `declared_type` is 0 if the model gives none.
  void add_output(std::string_view name, int64_t declared_type) {
    const Binding* binding = scope_.find(name);
    if (binding && binding->is_lost)
      refuse(
          graph_.arena, ErrorCode::Unsupported,
          {"the output ", Quoted{name}, " needs an input that has no shape or no supported type"});
    const Operand output = importer_.look_up(scope_, name);
    if (!output.value || output.value.type() == Type::Undefined) {
      unsupported(graph_, {"the output ", Quoted{name},
                           " is a sequence or optional; TFLite gives tensors only"});
    }
    Type type = output.declared;
    if (declared_type != 0 && output.value.type() == Type::Float32) {
      // The 16-bit floats are computed in float32, so the model's word decides among the three.
      const Type declared = element_type(graph_, declared_type);
      if (is_float(declared) && declared != Type::Float64) type = declared;
    } else if (declared_type > static_cast<int64_t>(Type::Bfloat16)) {
      element_type(graph_, declared_type);  // It refuses the types that only weights may have.
    }
    graph_.main.outputs.push_back(cast(output.value, type));
    graph_.output_ports.push_back({name});
  }

  void drop_unused_inputs() {
    prune(graph_);
    int count = 0;
    for (int i = 0; i < graph_.main.inputs.size(); ++i) {
      if (graph_.main.inputs[i]->uses == 0 &&
          !contains_name(options_.inputs, graph_.input_ports[i].name))
        continue;
      graph_.main.inputs[count] = graph_.main.inputs[i];
      graph_.input_ports[count++] = graph_.input_ports[i];
    }
    graph_.main.inputs.resize(count);
    graph_.input_ports.resize(count);
  }

  Graph& graph_;
  const Options& options_;
  onnx::Graph& source_;
  Span<const onnx::Function> functions_;
  Importer importer_;
  Scope scope_;
  InputShapes shapes_;
  Vector<std::string_view> input_names_;
};

inline void import_model(Graph& graph, Bytes bytes, OpTable ops) {
  if (const char* what = onnx::describe_foreign(bytes))
    graph.arena.fail({ErrorCode::MalformedFile, what});
  graph.model_bytes = bytes.size();
  onnx::Model model = onnx::read_model(graph.arena, bytes);
  for (const onnx::Opset& opset : model.opsets) {
    if (!opset.domain.empty() || opset.version <= kNewestOpset) continue;
    warn(graph, WarningCode::NewerOpset,
         {"opset ", opset.version, " is newer than ", kNewestOpset,
          ", the newest known; its operators are taken to be unchanged"});
  }
  for (const onnx::Entry& entry : model.metadata)
    graph.metadata.push_back({entry.key, entry.value});
  ModelImporter(graph, model, ops).run();
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/dump.hpp
// The graph as text, for people.

ONNX2LITE_DETAIL_BEGIN
namespace ir_text {

inline void print_info(Text& text, Value x) {
  text.add({x.type(), x.shape()});
  const Quantization* quantization = x->quantization;
  if (quantization && quantization->is_per_axis()) {
    text.add({"{per axis ", quantization->axis, "}"});
  } else if (quantization) {
    text.add({"{", quantization->scales[0], ",", quantization->zero_points[0], "}"});
  }
}

inline void print_operand(Text& text, Value x) {
  constexpr int64_t kLongestShown = 10;
  if (!x) {
    text.add({"_"});
  } else if (!x->constant) {
    text.add({"%", x->id});
  } else if (x.size().number() > kLongestShown || x->quantization) {
    print_info(text, x);
    const Constant& elements = *x->constant;
    if (elements.stored != x.type()) text.add({" as ", elements.stored});
    if (elements.is_sub_byte()) text.add({" of ", elements.bits, " bits"});
    if (elements.block_size() < elements.size())
      text.add({" in blocks of ", elements.block_size()});
  } else {
    const Array array = dense(x.graph().arena, *x->constant, x.is_symbolic() ? kSymbols : x.type());
    if (x.rank() > 0) text.put('[');
    for (int64_t i = 0; i < array.size(); ++i) {
      if (i > 0) text.put(',');
      text.add({is_float(array.type()) ? Piece(array.real(i)) : Piece(array.dim(i))});
    }
    if (x.rank() > 0) text.put(']');
  }
}

inline void print_list(Text& text, Span<const Value> values, bool as_definitions) {
  for (int i = 0; i < values.size(); ++i) {
    if (i > 0) text.add({", "});
    print_operand(text, values[i]);
    if (as_definitions) print_info(text.add({" "}), values[i]);
  }
}

inline void print_block(Text& text, const Block& block, int depth) {
  const auto start_line = [&](int level) -> Text& {
    for (int i = 0; i < level; ++i) text.add({"  "});
    return text;
  };
  print_list(start_line(depth).add({"block("}), block.inputs, true);
  text.add({")\n"});
  for (const Node* node : block.nodes) {
    print_list(start_line(depth + 1), node->outputs, true);
    print_list(text.add({" = ", node->name(), "("}), node->inputs, false);
    text.put(')');
    for (const auto& [key, value] : node->options) {
      if (value == 0) continue;
      text.add({" ", key->name, "="});
      text.add({key->kind == OptionKey::kFloat ? Piece(value.real()) : Piece(value.integer())});
    }
    if (node->origin) text.add({"  # ", node->origin->op_type, " ", Quoted{node->origin->name}});
    if (*node->reason != '\0') text.add({": ", node->reason});
    text.put('\n');
    for (const Block* body : node->bodies) print_block(text, *body, depth + 2);
  }
  print_list(start_line(depth + 1).add({"return "}), block.outputs, false);
  text.put('\n');
}

}  // namespace ir_text

inline std::string_view dump(const Graph& graph) {
  Text text(graph.arena);
  ir_text::print_block(text, graph.main, 0);
  return text.view();
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/node_axes.hpp
// Which axes a node works on, and how to emit it again with those arranged otherwise.

ONNX2LITE_DETAIL_BEGIN

/// Whether an operand has the axes of the node's result, as the axis rule relates them.
inline bool has_node_axes(const Node& node, int index) {
  return index == 0 || node.primitive->axes == AxisRule::Elementwise ||
         node.primitive->axes == AxisRule::Join;
}

/// The axes along which elements meet or move. Along all others the node repeats itself.
inline Axes worked_axes(const Node& node) {
  const Shape& shape = node.output().shape();
  Axes axes;
  switch (node.primitive->axes) {
    case AxisRule::Tables:
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != node.inputs[0].dim(axis)) axes.push_back(axis);
      }
      return axes;
    case AxisRule::ListedAxes:
      return axes_in(node.inputs[1]);
    case AxisRule::Join:
    case AxisRule::Lookup:
      return {node.option(option::kAxis).integer()};
    case AxisRule::LastAxis:
      return {shape.size() - 1};
    default:
      return axes;
  }
}

/// The row of a table that leaves an axis of this length alone.
inline Dim idle_row(Role table, Dim length) {
  switch (table) {
    case Role::Factors:
      return 1;
    case Role::Sizes:
      return length.is_known() ? length : -1;
    case Role::Ends:
      return length.is_known() ? length : INT32_MAX;
    case Role::NewShape:
      return length;
    default:
      return 0;
  }
}

/// Emits `node` again on rearranged operands. Axis i of the new `shape` is a part of the node's
/// axis `sources[i]`, or of none that it works on if that is -1. Only reductions may have their
/// worked axes in several parts.
inline Span<Value> emit_rearranged(const Node& node, Span<Value> inputs, const Axes& sources,
                                   const Shape& shape) {
  Graph& graph = node.graph();
  const Axes worked = worked_axes(node);
  Axes now_worked;
  for (int i = 0; i < sources.size(); ++i) {
    if (contains(worked, sources[i])) now_worked.push_back(i);
  }
  const AxisRule rule = node.primitive->axes;
  if (rule == AxisRule::ListedAxes) inputs[1] = axis_list(graph, now_worked);
  for (int k = 1; rule == AxisRule::Tables && k < inputs.size(); ++k) {
    const Value table = node.inputs[k];
    if (table.rank() == 0) continue;
    const Span<const Dim> rows = dims_in(table);
    const int64_t width = product(table.shape().from(1)).number();
    inputs[k] = tabulate(graph, Type::Int32, table.shape().with(0, shape.size()), [&](int64_t i) {
      const auto axis = static_cast<int>(i / width);
      return contains(now_worked, axis) ? rows[sources[axis] * width + i % width]
                                        : idle_row(role_of(node, k), shape[axis]);
    });
  }
  const Span<TensorInfo> outputs = graph.arena.array<TensorInfo>(node.outputs.size());
  for (int i = 0; i < outputs.size(); ++i) outputs[i] = shaped_like(node.outputs[i], shape);
  Node& fresh = new_node(graph, *node.primitive, inputs, outputs, node.options);
  fresh.reason = node.reason;
  fresh.lacks_integer_form = node.lacks_integer_form;
  if (rule == AxisRule::Join || rule == AxisRule::Lookup)
    set_option(fresh, option::kAxis, now_worked[0]);
  return emit(fresh);
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/verify.hpp
// Holds a graph against the rules of the IR. Tests run this behind each pass, so that a fault is
// found in the pass that made it.

ONNX2LITE_DETAIL_BEGIN

class Verifier {
 public:
  explicit Verifier(Graph& graph)
      : graph_(graph), is_in_reach_(graph.arena.array<bool>(graph.tensor_count)) {}

  void run() {
    expect(graph_.main.inputs.size() == graph_.input_ports.size(), "an input has no port");
    expect(graph_.main.outputs.size() == graph_.output_ports.size(), "an output has no port");
    verify_block(graph_.main);
  }

 private:
  void expect(bool condition, const char* fault) const {
    if (condition) return;
    refuse(graph_.arena, ErrorCode::Unsupported,
           {"internal fault behind ", graph_.passes.empty() ? "import" : graph_.passes.back().name,
            ", in ", node_ ? node_->name() : "a block", ": ", fault});
  }

  void verify_tensor(Value x) const {
    expect(!x->replacement, "a tensor has been replaced");
    if (x->constant) expect(x.size() == x->constant->size(), "a constant does not fill its shape");
    const Quantization* quantization = x->quantization;
    if (!quantization) return;
    expect(is_integer(x.type()), "floats are quantized");
    expect(quantization->scales.size() == quantization->zero_points.size(),
           "a scale has no zero point");
    expect(!quantization->is_per_axis() || x.dim(quantization->axis) == quantization->scales.size(),
           "the scales do not fit their axis");
  }

  void define(Value x) {
    verify_tensor(x);
    expect(!x->constant && !std::exchange(is_in_reach_[x->id], true), "a tensor is defined twice");
  }

  void use(Value x) const {
    verify_tensor(x);
    expect(x->constant || is_in_reach_[x->id],
           "a tensor is read before it is made, or outside its block");
  }

  static bool may_be_equal(Dim a, Dim b) { return a == b || !a.is_known() || !b.is_known(); }

  void verify_axes(const Node& node) const {
    const AxisRule rule = node.primitive->axes;
    const Value y = node.output();
    if (rule == AxisRule::Fixed) return;
    if (rule == AxisRule::Reshape)
      return expect(may_be_equal(node.inputs[0].size(), y.size()),
                    "it changes the number of elements");
    if (rule == AxisRule::Transpose) {
      const Shape moved = pick(node.inputs[0].shape(), axes_in(node.inputs[1]));
      return expect(
          std::equal(moved.begin(), moved.end(), y.shape().begin(), y.shape().end(), may_be_equal),
          "its result is not the transposed operand");
    }
    const Axes worked = worked_axes(node);
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (!has_node_axes(node, i)) continue;
      const Value x = node.inputs[i];
      const bool broadcasts = node.has(Trait::kBroadcasts);
      expect(broadcasts ? x.rank() <= y.rank() : x.rank() == y.rank(),
             "an operand has another rank");
      const Shape shape = padded_to(x.shape(), y.rank());
      for (const int axis : other_axes(worked, y.rank())) {
        expect(may_be_equal(shape[axis], y.dim(axis)) || (broadcasts && shape[axis] == 1),
               "an operand has another shape");
      }
    }
  }

  void verify_types(const Node& node) const {
    if (weighted(node) || node.kernel().is_internal() || node.is(Builtin::Custom)) return;
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (!carries_data(node, i)) continue;
      const Value x = node.inputs[i];
      expect(x.type() == data_of(node).type(), "its operands differ in type");
      if (node.has(Trait::kMovesData)) {
        expect(x.type() == node.output().type(), "it moves data into another type");
        expect(same_quantization(x->quantization, node.output()->quantization),
               "it moves data onto another scale");
      }
    }
  }

  void verify_block(const Block& block) {
    for (const Value x : block.inputs) define(x);
    for (const Node* node : block.nodes) {
      for (const Block* body : node->bodies) verify_block(*body);
      node_ = node;
      graph_.work_for(*node);
      expect(!node->is_replaced && node->block == &block, "it is in another block, or in none");
      for (const Value x : node->inputs) {
        if (x) use(x);
      }
      for (const Value y : node->outputs) {
        expect(y->producer == node, "a result has another producer");
        define(y);
      }
      verify_axes(*node);
      verify_types(*node);
    }
    node_ = nullptr;
    graph_.work_for_no_node();
    for (const Value y : block.outputs) use(y);
    for (const Value x : block.inputs) is_in_reach_[x->id] = false;
    for (const Node* node : block.nodes) {
      for (const Value y : node->outputs) is_in_reach_[y->id] = false;
    }
  }

  Graph& graph_;
  Span<bool> is_in_reach_;  ///< By tensor id.
  const Node* node_ = nullptr;
};

/// Refuses a graph that is not sound.
inline void verify(Graph& graph) { Verifier(graph).run(); }

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/legalize/lower.hpp
// Replaces the nodes that TFLite does not have in their form.

ONNX2LITE_DETAIL_BEGIN

/// Lowerings put reshapes around their nodes, and those of neighbours cancel.
inline bool merge_reshapes(Node& node) {
  const Value merged = node.is(Builtin::Reshape) ? merge_views(node) : Value();
  if (merged) replace(node, merged);
  return static_cast<bool>(merged);
}

inline void lower_primitives(Graph& graph) {
  rewrite(graph, [](Node& node) {
    if (node.primitive->lower) node.primitive->lower(node);
    merge_reshapes(node);
  });
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/schedule/depth_first.hpp
// The order in which the nodes are written.

ONNX2LITE_DETAIL_BEGIN

/// Orders the nodes by the graph alone: compilers differ in the order in which they evaluate a
/// builder's arguments, and so emit its nodes.
inline void order_depth_first(Graph& graph, Block& block, Span<int> next_operand) {
  Vector<Node*> stack(graph.arena);
  const auto visit = [&](Value x) {
    if (!x || !x->producer || next_operand[x->producer->output()->id] != 0) return;
    next_operand[x->producer->output()->id] = 1;  // Counts from 1; 0 is a node not yet seen.
    stack.push_back(x->producer);
  };
  block.nodes.clear();
  for (const Value output : block.outputs) {
    visit(output);
    while (!stack.empty()) {
      Node* node = stack.back();
      int& next = next_operand[node->output()->id];
      if (next <= node->inputs.size()) {
        visit(node->inputs[next++ - 1]);
        continue;
      }
      block.nodes.push_back(stack.pop_back());
      for (Block* body : node->bodies) order_depth_first(graph, *body, next_operand);
    }
  }
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/schedule/in_place.hpp
// Keeps LiteRT from overwriting a tensor that is still needed.

ONNX2LITE_DETAIL_BEGIN

namespace in_place {

inline bool overwrites_operand(const Node& node) {
  return node.kernel().has(Quirk::kOverwritesOperand);
}

inline bool is_alias(Value x) {
  return x->producer && x->producer->kernel().has(Quirk::kAliasesOperand);
}

/// LiteRT lets some operators work in place, and asks only whether their operand and the first
/// owner of its memory have other readers (arena_planner.cc, IdentifyInPlaceTensors). A tensor
/// between those two that has some would be overwritten too early.
inline bool would_destroy_source(Value x) {
  if (x->uses != 1) return false;
  bool is_still_needed = false;
  while (is_alias(x)) {
    x = x->producer->inputs[0];
    is_still_needed |= x->uses > 1;
  }
  if (!is_still_needed || !x->producer) return false;
  return x->uses == 1 ||
         (overwrites_operand(*x->producer) && any_of(x->producer->inputs, [&](Value source) {
            return source->uses == 1 && source->producer;
          }));
}

inline void protect_operands(Node& node) {
  for (Value& x : node.inputs) {
    if (!overwrites_operand(node) || !would_destroy_source(x)) continue;
    Graph& graph = node.graph();
    // A slice of everything is the copy that XNNPACK can keep in its partition.
    const bool may_slice = all_known(x.shape()) && x.rank() >= 1 && x.rank() <= 5;
    x = emit_kept(may_slice
                      ? new_node(graph, kSlice,
                                 {x, dim_list(graph, zeros(x.rank())), dim_list(graph, x.shape())},
                                 {*x})
                      : new_node(graph, kCast, {x}, {*x}));
  }
}

}  // namespace in_place

inline void protect_from_overwriting(Graph& graph) {
  rewrite(graph, [](Node& node) { in_place::protect_operands(node); });
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/schedule/subgraphs.hpp
// Makes each block a subgraph: one that reads only its inputs, and computes each output itself.

ONNX2LITE_DETAIL_BEGIN

class SubgraphCloser {
 public:
  explicit SubgraphCloser(Graph& graph) : graph_(graph), entries_(graph.arena) {}

  void run() {
    close_bodies_in(graph_.main);
    separate_outputs(graph_.main, /*may_pass_through=*/false);
  }

 private:
  struct Entry {
    const Block* input_of = nullptr;
    const Block* output_of = nullptr;
    const Node* captured_by = nullptr;
    int capture = 0;  ///< Its place among what that node captures.
  };

  Entry& entry(Value x) {
    if (entries_.size() <= x->id) entries_.resize(x->id + 1);
    return entries_[x->id];
  }

  /// A tensor of its own with the same elements.
  Value copy(Value x) const {
    if (x.size() == 0 && !graph_.profile.has_empty_results) {
      const Value empty = new_tensor(graph_, *x);
      empty->constant = constant_of(graph_.arena, {x.type(), 0, nullptr});
      return empty;
    }
    const Value shape = reshape_operand(graph_, x.shape());
    // XNNPACK turns a DEQUANTIZE of a constant into weights, unless an operator outside it reads
    // them.
    if (shape.is_constant() && !x.made_by(Builtin::Dequantize))
      return emit_kept(new_node(graph_, kReshape, {x, shape}, {*x}));
    return emit_kept(new_node(graph_, kCast, {x}, {*x}));
  }

  void separate_outputs(Block& block, bool may_pass_through) {
    emit_into(graph_, block, [&] {
      for (int i = 0; i < block.outputs.size(); ++i) {
        Value& y = block.outputs[i];
        if (may_pass_through && y == block.inputs[i]) continue;
        const bool is_stored = y.made_by(Builtin::Dequantize) && y->producer->inputs[0]->constant;
        const bool is_made_here = y->producer && y->producer->block == &block;
        const bool is_repeated = std::exchange(entry(y).output_of, &block) == &block;
        if (is_stored || !is_made_here || is_repeated) y = copy(y);
      }
    });
  }

  void for_each_outer_read(Block& body, FunctionRef<void(Value&)> visit) {
    for (const Value x : body.inputs) entry(x).input_of = &body;
    const auto if_outer = [&](Value& x) {
      if (!x || x->constant) return;
      const Block* home = x->producer ? x->producer->block : entry(x).input_of;
      if (home != &body) visit(x);
    };
    for (Node* inner : body.nodes) {
      for (Value& x : inner->inputs) if_outer(x);
    }
    for (Value& y : body.outputs) if_outer(y);
  }

  /// Makes operands of the tensors that a node's bodies read from outside. A loop also has to hand
  /// them on from round to round.
  void close_bodies_of(Node& node) {
    Vector<Value> inputs(graph_.arena);
    inputs.append(node.inputs);
    for (Block* body : node.bodies) {
      for_each_outer_read(*body, [&](Value& x) {
        if (std::exchange(entry(x).captured_by, &node) == &node) return;
        entry(x).capture = inputs.size() - node.inputs.size();
        inputs.push_back(x);
      });
    }
    const Span<Value> captured = Span<Value>(inputs).from(node.inputs.size());
    const bool is_loop = node.is(Builtin::While);
    for (Block* body : node.bodies) {
      const Span<Value> stand_ins = graph_.arena.copy(captured);
      for (Value& x : stand_ins) x = new_input(graph_, *body, *x);
      for_each_outer_read(*body, [&](Value& x) { x = stand_ins[entry(x).capture]; });
      const bool is_step = is_loop && body == node.bodies[1];
      if (is_step) body->outputs.append(stand_ins);
      separate_outputs(*body, is_step);
    }
    node.inputs = inputs;
    if (!is_loop) return;
    Vector<Value> outputs(graph_.arena);
    outputs.append(node.outputs);
    for (const Value x : captured) {
      outputs.push_back(new_tensor(graph_, *x));
      outputs.back()->producer = &node;
    }
    node.outputs = outputs;
  }

  void close_bodies_in(Block& block) {
    for (Node* node : block.nodes) {
      for (Block* body : node->bodies) close_bodies_in(*body);
      if (!node->bodies.empty()) close_bodies_of(*node);
    }
  }

  Graph& graph_;
  Vector<Entry> entries_;  ///< By tensor id.
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/schedule/finish.hpp
// The last steps before the check, which every converter needs.

ONNX2LITE_DETAIL_BEGIN

/// Gives the graph the form of the file. No rewrite() may follow.
inline void finish(Graph& graph) {
  lower_primitives(graph);
  protect_from_overwriting(graph);
  SubgraphCloser(graph).run();
  order_depth_first(graph, graph.main, graph.arena.array<int>(graph.tensor_count));
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/ir/sample_sizes.hpp
// A file states a size for every open dimension, and must be able to allocate with those.

ONNX2LITE_DETAIL_BEGIN

class SampleSizes {
 public:
  /// Looks for small sizes at which every operator works.
  explicit SampleSizes(Graph& graph)
      : graph_(graph), values_(graph.arena.array<int64_t>(graph.symbols.count)) {
    for (const int64_t size :
         {1, 2, 4, 8, 16, 32, 64, 128, 224, 256, 512, 1024, 2048, 4096, 16000}) {
      for (const int64_t batch : {int64_t{1}, size}) {
        choose(batch, size);
        if (graph.symbols.count == 0 || all_nodes_work()) return;
      }
    }
    choose(1, 1);
  }

  int64_t operator()(Dim dim) const {
    return dim.is_known() ? dim.number() : std::clamp<int64_t>(evaluate(dim), 1, INT32_MAX);
  }

  int64_t bytes(Value x) const {
    int64_t count = size_of(x.type());
    for (const Dim dim : x.shape()) count = saturating_multiply(count, (*this)(dim));
    return count;
  }

 private:
  static constexpr int64_t kUnset = INT64_MIN;

  void choose(int64_t batch, int64_t size) {
    std::fill(values_.begin(), values_.end(), kUnset);
    for (const Value input : graph_.main.inputs) {
      for (int axis = 0; axis < input.rank(); ++axis) {
        const Atom* atom = as_atom(input.dim(axis));
        if (atom && values_[atom->id] == kUnset) values_[atom->id] = axis == 0 ? batch : size;
      }
    }
  }

  int64_t evaluate(const Atom& atom) const {
    int64_t& value = values_[atom.id];
    if (value != kUnset) return value;
    value = atom.is_leaf() ? std::clamp<int64_t>(1, atom.bounds.low, atom.bounds.high)
                           : number_at(atom, [&](const Atom& part) { return evaluate(part); });
    return value;
  }

  int64_t evaluate(Dim dim) const {
    return number_at(dim, [&](const Atom& atom) { return evaluate(atom); });
  }

  bool works(const Node& node) const {
    const Value y = node.output();
    if (any_of(y.shape(), [&](Dim dim) { return !dim.is_known() && evaluate(dim) < 1; }))
      return false;
    if (node.primitive->axes == AxisRule::Reshape) return bytes(node.inputs[0]) == bytes(y);
    const bool is_join = node.primitive->axes == AxisRule::Join;
    if (!is_join && node.primitive->axes != AxisRule::Elementwise) return true;
    for (const Value x : node.inputs) {
      for (int axis = -x.rank(); axis < 0; ++axis) {
        const int64_t size = evaluate(x.dim(axis));
        const bool may_differ =
            is_join ? axis + x.rank() == node.option(option::kAxis).integer() : size == 1;
        if (!may_differ && size != evaluate(y.dim(axis))) return false;
      }
    }
    return true;
  }

  bool all_nodes_work() const {
    return all_of(graph_.main.nodes, [&](const Node* node) { return works(*node); });
  }

  Graph& graph_;
  Span<int64_t> values_;  ///< By atom.
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/schedule/memory.hpp
// How much memory the computed tensors take, and an order of operators that keeps it low.

ONNX2LITE_DETAIL_BEGIN

/// The most bytes that are alive at once. An operator's inputs and outputs coexist.
inline int64_t peak_bytes(Graph& graph, Span<Node* const> order, const SampleSizes& sizes) {
  const Span<int> last_use = graph.arena.array(graph.tensor_count, -1);
  for (int i = 0; i < order.size(); ++i) {
    for (const Span<Value> values : {order[i]->inputs, order[i]->outputs}) {
      for (const Value x : values) {
        if (x && !x->constant) last_use[x->id] = i;
      }
    }
  }
  for (const Value x : graph.main.outputs) last_use[x->id] = order.size();
  int64_t alive = 0;
  for (const Value x : graph.main.inputs) alive += last_use[x->id] < 0 ? 0 : sizes.bytes(x);
  int64_t peak = alive;
  for (int i = 0; i < order.size(); ++i) {
    for (const Value x : order[i]->outputs) alive = saturating_add(alive, sizes.bytes(x));
    peak = std::max(peak, alive);
    for (const Span<Value> values : {order[i]->inputs, order[i]->outputs}) {
      for (const Value x : values) {
        if (x && last_use[x->id] == i) {
          alive -= sizes.bytes(x);
          last_use[x->id] = -1;
        }
      }
    }
  }
  return peak;
}

/// Runs next whatever adds least to the memory in use, and keeps that order if its peak is lower.
inline void order_for_memory(Graph& graph, const SampleSizes& sizes) {
  constexpr int kLookahead = 256;  // Bounds the work on large graphs.
  const Span<Node*> order = graph.arena.copy(graph.main.nodes);
  const Span<int> readers = graph.arena.array<int>(graph.tensor_count);
  const Span<bool> is_made = graph.arena.array<bool>(graph.tensor_count);
  const auto count_reads = [&](Span<const Value> values, int change) {
    for (const Value x : values) {
      if (x) readers[x->id] += change;
    }
  };
  for (const Node* node : order) count_reads(node->inputs, 1);
  count_reads(graph.main.outputs, 1);
  for (int next = 0; next < order.size(); ++next) {
    int best = next;
    int64_t least = INT64_MAX;
    for (int i = next; i < std::min(order.size(), next + kLookahead); ++i) {
      if (any_of(order[i]->inputs, [&](Value x) { return x && x->producer && !is_made[x->id]; }))
        continue;
      int64_t growth = 0;
      for (const Value x : order[i]->outputs) growth += sizes.bytes(x);
      for (const Value x : order[i]->inputs)
        growth -= x && !x->constant && readers[x->id] == 1 ? sizes.bytes(x) : 0;
      // Of those that free nothing, the first in the depth-first order finishes its branch.
      if (std::min<int64_t>(growth, 1) < least) {
        best = i;
        least = std::min<int64_t>(growth, 1);
      }
    }
    std::rotate(&order[next], &order[best], &order[best] + 1);
    count_reads(order[next]->inputs, -1);
    for (const Value x : order[next]->outputs) is_made[x->id] = true;
  }
  if (peak_bytes(graph, order, sizes) < peak_bytes(graph, graph.main.nodes, sizes))
    std::copy(order.begin(), order.end(), graph.main.nodes.begin());
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/targets/empty_axes.hpp
// Where a kernel may be given an empty tensor that it cannot take.

ONNX2LITE_DETAIL_BEGIN

/// The axes of an operand that may have a length of 0, although the kernel then fails.
inline Axes endangered_axes(const Node& node, int operand) {
  const EmptyAxis kind = node.kernel().fragile_axis;
  if (kind == EmptyAxis::None || !carries_data(node, operand)) return {};
  const Value x = node.inputs[operand];
  const Axes worked = worked_axes(node);
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_fragile = kind == EmptyAxis::Any || (kind == EmptyAxis::Batch && axis == 0) ||
                            (kind == EmptyAxis::Worked && contains(worked, axis));
    if (is_fragile && may_be_empty(node.graph(), x.dim(axis))) axes.push_back(axis);
  }
  return axes;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/targets/limits.hpp
// What the target accepts of one primitive.

ONNX2LITE_DETAIL_BEGIN

class KernelLimits {
 public:
  KernelLimits(const Primitive& primitive, const Graph& graph)
      : accepted_(primitive.kernel.*graph.profile.kernels) {}
  explicit KernelLimits(const Node& node) : KernelLimits(*node.primitive, node.graph()) {}

  bool exists() const { return accepted_.types != 0; }
  bool takes(Type type) const { return (accepted_.types & plain_set(type)) != 0; }
  bool takes_quantized(Type type) const { return (accepted_.types & quantized_set(type)) != 0; }
  bool takes(Value x) const {
    return is_quantized(x) ? takes_quantized(x.type()) : takes(x.type());
  }
  int rank() const { return accepted_.rank.most; }

 private:
  static int plain_set(Type type) {
    switch (type) {
      case Type::Float32:
        return type_set::kFloat;
      case Type::Bool:
        return type_set::kBool;
      case Type::Int8:
        return type_set::kInt8;
      case Type::Uint8:
        return type_set::kUint8;
      case Type::Int16:
        return type_set::kInt16;
      case Type::Int32:
        return type_set::kInt32;
      case Type::Int64:
        return type_set::kInt64;
      default:
        return type_set::kOthers;
    }
  }

  static int quantized_set(Type type) {
    if (type == Type::Int8) return type_set::kQuantInt8;
    if (type == Type::Uint8) return type_set::kQuantUint8;
    return type == Type::Int16 ? type_set::kQuantInt16 : plain_set(type);
  }

  Kernel::Accepted accepted_;
};

/// The builtin DEPTHWISE_CONV_2D sums in a buffer of this many floats, and never ends if one pixel
/// does not fit (optimized/depthwiseconv_float.h).
inline constexpr int64_t kMostDepthwiseChannels = 4832;

inline bool has_too_many_channels(const Node& node) {
  const Value y = node.output();
  return node.has_option(option::kDepthMultiplier) && y.type() == Type::Float32 &&
         surely_less(kMostDepthwiseChannels, y.dim(3));
}

/// Whether the kernel does not look at the axes of its operands.
inline bool takes_any_rank(const Node& node) {
  return node.kernel().litert.rank.most == kAnyRank.most;
}

/// Above this rank, LegalizeRanks rewrites a node.
inline int rank_limit(const Primitive& primitive, const Graph& graph) {
  return std::min(KernelLimits(primitive, graph).rank(), graph.profile.preferred_rank);
}
inline int rank_limit(const Node& node) { return rank_limit(*node.primitive, node.graph()); }

inline int highest_rank(const Node& node) {
  int rank = 0;
  for (const Span<Value> values : {node.inputs, node.outputs}) {
    for (const Value x : values) rank = std::max(rank, x ? x.rank() : 0);
  }
  return rank;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/targets/versions.hpp
// The operator version that a node needs, and the first release that loads it. A version that is
// too high keeps a file from loading.

ONNX2LITE_DETAIL_BEGIN

/// Whether a node is what a rule of its kernel speaks of.
inline bool is_case_of(const Node& node, When when) {
  const Value x = data_of(node);
  const Value y = node.output();
  const Value second = node.input(1);
  const auto is_per_channel = [](Value v) {
    return is_quantized(v) && v->quantization->is_per_axis();
  };
  const auto casts = [&](Type type) { return x.type() == type || y.type() == type; };
  const auto scale = [](Value v) { return v->quantization->scales[0]; };
  switch (when) {
    case When::Never:
      return false;
    case When::Always:
      return true;
    case When::Bool:
      return x.type() == Type::Bool;
    case When::Int8:
      return x.type() == Type::Int8;
    case When::Int16:
      return x.type() == Type::Int16;
    case When::Int32:
      return x.type() == Type::Int32;
    case When::Int64:
      return x.type() == Type::Int64;
    case When::Float16:
      return x.type() == Type::Float16;
    case When::Float32:
      return x.type() == Type::Float32;
    case When::GivesInt16:
      return y.type() == Type::Int16;
    case When::AboveRank4:
      return highest_rank(node) > 4;
    case When::AboveRank5:
      return highest_rank(node) > 5;
    case When::PerChannel:
      return is_per_channel(x);
    case When::WeightsPerChannel:
      return is_per_channel(second);
    case When::Hybrid:
      return x.type() == Type::Float32 && is_quantized(second);
    case When::HybridPerChannel:
      return x.type() == Type::Float32 && is_per_channel(second);
    case When::Grouped:
      return x.dim(3) != second.dim(3);
    case When::Dilated:
      return node.option(option::kDilationW) != 1 || node.option(option::kDilationH) != 1;
    case When::KeepsDims:
      return node.option(option::kKeepNumDims) != 0;
    case When::Activated:
      return node.activation() != Activation::None;
    case When::ProductOfScalesGrows:
      return is_quantized(x) && scale(x) * scale(second) >= scale(y);
    case When::HalfPixelCenters:
      return node.option(option::kHalfPixelCenters) != 0;
    case When::AlignedCorners:
      return node.option(option::kAlignCorners) != 0;
    case When::CastsInt8:
      return casts(Type::Int8);
    case When::CastsUint16:
      return casts(Type::Uint16);
    case When::CastsUint32:
      return casts(Type::Uint32);
    case When::CastsFloat16Or64:
      return casts(Type::Float16) || casts(Type::Float64);
    case When::CastsBfloat16:
      return casts(Type::Bfloat16);
  }
  return false;
}

struct OperatorVersion {
  int number = 1;
  int release = kFirstKnownRelease.minor;
};

inline OperatorVersion version_of(const Node& node) {
  OperatorVersion needed;
  for (const Kernel::VersionRule& rule : node.kernel().versions) {
    if (!is_case_of(node, rule.when)) continue;
    needed.number = std::max<int>(needed.number, rule.version);
    needed.release = std::max<int>(needed.release, rule.release.minor);
  }
  return needed;
}

inline bool is_too_new(const Node& node) {
  return version_of(node).release > node.graph().oldest_release;
}

/// Whether the oldest runtime that must load the file has this form of a primitive.
inline bool runtime_has(const Graph& graph, const Primitive& primitive, When form) {
  return !any_of(primitive.kernel.versions, [&](const Kernel::VersionRule& rule) {
    return rule.when == form && rule.release.minor > graph.oldest_release;
  });
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/targets/check.hpp
// The last word before a file is written. It runs behind every lowering and knows every limit, so a
// fault or a missing pass gives a refusal and not a bad file.

ONNX2LITE_DETAIL_BEGIN

namespace last_check {

inline void check_tensor(Graph& graph, Value x) {
  if (!x) return;
  // Both refuse with the flag that pins the size.
  if (x.is_symbolic()) elements(x);
  if (!graph.profile.has_open_sizes) fixed(x.size());
}

/// A type of the node for which the target has no kernel, or Undefined.
inline Type missing_type(const Node& node) {
  const Profile& profile = node.graph().profile;
  const KernelLimits kernel(node);
  const Value x = data_of(node);
  const Type to = node.output().type();
  if (!kernel.takes(x)) return x.type();
  if (node.is(Builtin::Cast)) {
    if (x.type() == Type::Uint64 || to == Type::Uint64) return Type::Uint64;  // kernels/cast.cc
    if (!kernel.takes(node.output()) || (to == Type::Bool && !profile.casts_to_bool)) return to;
  }
  if (node.is(Builtin::Quantize) && !profile.quantizes_to_uint8) {
    const bool has_int8 = x.type() == Type::Int8 || to == Type::Int8;
    if (!has_int8 && (x.type() == Type::Uint8 || to == Type::Uint8)) return Type::Uint8;
  }
  return Type::Undefined;
}

inline void check_node(Graph& graph, const Node& node) {
  const Profile& profile = graph.profile;
  const KernelLimits kernel(node);
  const char* runtime = profile.runtime;
  if (!kernel.exists()) unsupported(graph, {runtime, " has no ", node.name()});
  for (const Value x : node.inputs) check_tensor(graph, x);
  for (const Value y : node.outputs) {
    check_tensor(graph, y);
    if (y.size() == 0 && !profile.has_empty_results)
      unsupported(graph, {runtime, " cannot run a ", node.name(), " with an empty result"});
  }
  if (const Type type = missing_type(node); type != Type::Undefined)
    unsupported(graph, {runtime, " has no ", node.name(), " for ", type});
  const auto require_at_most = [&](int64_t count, int64_t most, const char* what) {
    if (count <= most) return;
    unsupported(graph,
                {runtime, "'s ", node.name(), " takes at most ", most, what, ", not ", count});
  };
  require_at_most(highest_rank(node), kernel.rank(), " axes");
  if (node.primitive->axes == AxisRule::Join)
    require_at_most(node.inputs.size(), profile.most_joined_tensors, " inputs");
  if (has_too_many_channels(node))
    require_at_most(node.output().dim(3).number(), kMostDepthwiseChannels, " channels");
  if (is_too_new(node)) {
    unsupported(graph, {"its ", node.name(), " needs runtime version 2.", version_of(node).release,
                        ", not 2.", graph.oldest_release});
  }
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (!endangered_axes(node, i).empty())
      unsupported(graph, {"its ", node.name(), " fails if ", node.inputs[i].shape(),
                          " is empty; pin the size, or add passes::GuardEmptyTensors"});
  }
}

}  // namespace last_check

/// Adds an error for each node that the target cannot load or run.
inline void check_against_target(Graph& graph) {
  for (const Value x : graph.main.inputs) last_check::check_tensor(graph, x);
  for_each_node(graph.main, [&](const Node& node) {
    graph.work_for(node);
    collect_errors(graph, [&] { last_check::check_node(graph, node); });
  });
  graph.work_for_no_node();
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/tflite/buffers.hpp
// The file's constants. They are kept once each, and stream to the sink behind the tables.

ONNX2LITE_DETAIL_BEGIN

class Buffers {
 public:
  struct Buffer {
    const Constant* constant;
    Type type;
    int index;
    uint64_t size;
    uint64_t offset = 0;  ///< In the file.
  };

  explicit Buffers(Graph& graph) : graph_(graph), list_(graph.arena), known_(graph.arena) {}

  /// Counts from 1: buffer 0 stays empty.
  int add(const Constant& constant, Type type) {
    const auto size = static_cast<uint64_t>(constant.size() * size_of(type));
    const uint32_t hash = sampled_hash(constant, type);
    const Buffer* twin = known_.find(hash, [&](const Buffer& other) {
      return other.type == type && other.size == size &&
             have_same_elements(constant, *other.constant, type);
    });
    if (twin) return twin->index;
    list_.push_back(
        known_.insert(hash, graph_.arena.make(Buffer{&constant, type, list_.size() + 1, size})));
    return list_.size();
  }

  int add(std::string_view bytes) {
    const Array array(Type::Uint8, static_cast<int64_t>(bytes.size()),
                      reinterpret_cast<const uint8_t*>(bytes.data()));
    return add(*constant_of(graph_.arena, array), Type::Uint8);
  }

  Span<Buffer* const> list() const { return list_; }

  /// Puts each behind its length, aligned to 16, from `position` on. Returns the end.
  uint64_t lay_out(uint64_t position) {
    for (Buffer* buffer : list_) {
      buffer->offset = (position + 4 + 15) / 16 * 16;
      position = buffer->offset + buffer->size;
    }
    return position;
  }

  void write(Sink& sink, Bytes tables, uint64_t total) {
    uint64_t largest = 0;
    for (const Buffer* buffer : list_) largest = std::max(largest, buffer->size);
    const uint64_t capacity =
        std::clamp<uint64_t>(largest / 16, kLeastChunk, kLargestChunk) / 8 * 8;
    auto* const chunk = static_cast<uint8_t*>(graph_.arena.allocate(capacity));
    uint64_t position = 0;
    const auto put = [&](Bytes bytes) {
      check(sink.write(bytes));
      position += bytes.size();
    };
    check(sink.begin(total));
    put(tables);
    for (const Buffer* buffer : list_) {
      uint8_t header[20] = {};
      const auto gap = static_cast<std::size_t>(buffer->offset - position);
      store(header + gap - 4, static_cast<uint32_t>(buffer->size));
      put({header, gap});
      const Constant& constant = *buffer->constant;
      const bool lies_so =
          constant.stored == buffer->type && !constant.scales && constant.is_contiguous();
      const auto width = static_cast<uint64_t>(size_of(buffer->type));
      for (uint64_t done = 0; done < buffer->size;) {
        const auto count = static_cast<std::size_t>(
            std::min(buffer->size - done, lies_so ? kLargestChunk : capacity));
        if (!lies_so)
          read(constant, static_cast<int64_t>(done / width),
               Array(buffer->type, static_cast<int64_t>(count / width), chunk));
        put({lies_so ? constant.bytes + done : chunk, count});
        if (lies_so && buffer->size >= kLargestChunk)
          sink.done_with({constant.bytes + done, count});
        done += count;
        if (count > kLeastChunk) report_progress(graph_, "write", position, total);
      }
      if (!lies_so && buffer->size >= kLargestChunk) sink.done_with(stored_range(constant));
    }
  }

 private:
  static constexpr uint64_t kLeastChunk = 256;
  static constexpr uint64_t kLargestChunk = 1 << 20;

  void check(bool is_written) const {
    if (!is_written) graph_.arena.fail({ErrorCode::WriteFailed, "the file could not be written"});
  }

  static Bytes stored_range(const Constant& constant) {
    int64_t low = 0;
    int64_t high = 0;
    for (const Stride& loop : constant.walk) {
      const int64_t reach = (loop.length - 1) * loop.step;
      low += std::min<int64_t>(reach, 0);
      high += std::max<int64_t>(reach, 0);
    }
    return {Array(constant.stored, 0, constant.bytes).at(low),
            static_cast<std::size_t>((high - low + 1) * size_of(constant.stored))};
  }

  /// Reads a few elements only, so that weights are not touched before they are written.
  static uint32_t sampled_hash(const Constant& constant, Type type) {
    constexpr int64_t kSamples = 4;
    const int64_t size = constant.size();
    Hasher hasher;
    for (int64_t i = 0; i < size; i += size <= kSmallConstant ? 1 : size / kSamples + 1) {
      uint64_t element = 0;
      read(constant, i, Array(type, 1, reinterpret_cast<const uint8_t*>(&element)));
      hasher.add(element);
    }
    return hasher.add_signed(size).finish();
  }

  static bool have_same_elements(const Constant& a, const Constant& b, Type type) {
    constexpr int64_t kStep = 32;
    for (int64_t i = 0, size = a.size(); &a != &b && i < size; i += kStep) {
      uint8_t left[kStep * 8];
      uint8_t right[kStep * 8];
      const int64_t count = std::min(kStep, size - i);
      read(a, i, Array(type, count, left));
      read(b, i, Array(type, count, right));
      if (std::memcmp(left, right, static_cast<std::size_t>(count * size_of(type))) != 0)
        return false;
    }
    return true;
  }

  Graph& graph_;
  Vector<Buffer*> list_;
  HashSet<Buffer> known_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/tflite/schema.hpp
// The numbers of TFLite's schema.fbs that the writer needs. There is no generated code; a test
// holds these against the schema. The options of each builtin are with its primitive.

ONNX2LITE_DETAIL_BEGIN

namespace schema {

inline constexpr int kVersion = 3;
inline constexpr const char* kFileIdentifier = "TFL3";

// The slots of each table's fields.
struct Model {
  enum Slot {
    kVersion = 0,
    kOperatorCodes = 1,
    kSubgraphs = 2,
    kDescription = 3,
    kBuffers = 4,
    kMetadata = 6,
    kSignatureDefs = 7
  };
};
struct SubGraph {
  enum Slot { kTensors = 0, kInputs = 1, kOutputs = 2, kOperators = 3, kName = 4 };
};
struct Tensor {
  enum Slot {
    kShape = 0,
    kType = 1,
    kBuffer = 2,
    kName = 3,
    kQuantization = 4,
    kShapeSignature = 7,
    kHasRank = 8
  };
};
struct QuantizationParameters {
  enum Slot { kScale = 2, kZeroPoint = 3, kQuantizedDimension = 6 };
};
struct Operator {
  enum Slot {
    kOpcodeIndex = 0,
    kInputs = 1,
    kOutputs = 2,
    kBuiltinOptionsType = 3,
    kBuiltinOptions = 4,
    kCustomOptions = 5
  };
};
struct OperatorCode {
  enum Slot { kDeprecatedBuiltinCode = 0, kCustomCode = 1, kVersion = 2, kBuiltinCode = 3 };
};
struct Buffer {
  enum Slot { kData = 0, kOffset = 1, kSize = 2 };
};
struct Metadata {
  enum Slot { kName = 0, kBuffer = 1 };
};
struct TensorMap {
  enum Slot { kName = 0, kTensorIndex = 1 };
};
struct SignatureDef {
  enum Slot { kInputs = 0, kOutputs = 1, kSignatureKey = 2, kSubgraphIndex = 4 };
};

/// The deprecated byte of an OperatorCode ends here.
inline constexpr int kLastDeprecatedCode = 127;

/// A value of the enumeration TensorType.
constexpr int tensor_type(ElementType type) {
  switch (type) {
    case ElementType::Float32:
      return 0;
    case ElementType::Float16:
      return 1;
    case ElementType::Int32:
      return 2;
    case ElementType::Uint8:
      return 3;
    case ElementType::Int64:
      return 4;
    case ElementType::String:
      return 5;
    case ElementType::Bool:
      return 6;
    case ElementType::Int16:
      return 7;
    case ElementType::Complex64:
      return 8;
    case ElementType::Int8:
      return 9;
    case ElementType::Float64:
      return 10;
    case ElementType::Complex128:
      return 11;
    case ElementType::Uint64:
      return 12;
    case ElementType::Uint32:
      return 15;
    case ElementType::Uint16:
      return 16;
    case ElementType::Bfloat16:
      return 18;
    case ElementType::Undefined:
      break;
  }
  return 0;
}

}  // namespace schema

ONNX2LITE_DETAIL_END

// ---- onnx2lite/tflite/tables.hpp
// FlatBuffers' builder on the arena, with tables written by slot. There is no generated schema.

#include <flatbuffers/flatbuffers.h>

ONNX2LITE_DETAIL_BEGIN

class Tables {
 public:
  /// A finished table, vector or string; 0 for none.
  using Ref = uint32_t;

  // Neither is ever destroyed: a refusal may jump over this, and the arena owns their memory.
  explicit Tables(Arena& arena) {
    auto* allocator = new (arena.allocate(sizeof(ArenaAllocator))) ArenaAllocator(arena);
    builder_ = new (arena.allocate(sizeof(flatbuffers::FlatBufferBuilder)))
        flatbuffers::FlatBufferBuilder(1024, allocator);
  }

  Ref string(std::string_view text) {
    return builder_->CreateString(text.empty() ? "" : text.data(), text.size()).o;
  }

  template <class T>
  Ref numbers(Span<const T> list) {
    const T none{};
    return builder_
        ->CreateVector(list.empty() ? &none : list.data(), static_cast<std::size_t>(list.size()))
        .o;
  }

  Ref refs(Span<const Ref> list) {
    static_assert(sizeof(flatbuffers::Offset<void>) == sizeof(Ref));
    const Ref none = 0;
    return builder_
        ->CreateVector(
            reinterpret_cast<const flatbuffers::Offset<void>*>(list.empty() ? &none : list.data()),
            static_cast<std::size_t>(list.size()))
        .o;
  }

  /// Fields follow, and then end(). What they refer to is made before.
  Tables& begin() {
    start_ = builder_->StartTable();
    return *this;
  }

  Tables& ref(int slot, Ref target) {
    builder_->AddOffset(field(slot), flatbuffers::Offset<void>(target));
    return *this;
  }

  /// Written even if it is the default, which is not 0 for every field.
  template <class T>
  Tables& number(int slot, T value) {
    builder_->AddElement<T>(field(slot), value, static_cast<T>(value == 0 ? 1 : 0));
    return *this;
  }

  Tables& integer(int slot, int value) { return number(slot, static_cast<int32_t>(value)); }
  Tables& byte(int slot, int value) { return number(slot, static_cast<uint8_t>(value)); }

  Ref end() { return builder_->EndTable(start_); }

  /// How far from the end of the tables the last field begins.
  uint32_t mark() const { return builder_->GetSize(); }

  Span<uint8_t> finish(Ref root) {
    builder_->Finish(flatbuffers::Offset<void>(root), schema::kFileIdentifier);
    return {builder_->GetBufferPointer(), static_cast<int>(builder_->GetSize())};
  }

 private:
  class ArenaAllocator final : public flatbuffers::Allocator {
   public:
    explicit ArenaAllocator(Arena& arena) : arena_(&arena) {}

    uint8_t* allocate(std::size_t size) override {
      if (size >> 30 != 0)
        arena_->fail({ErrorCode::LimitExceeded, "the graph is too large for a FlatBuffer"});
      return static_cast<uint8_t*>(arena_->allocate(size));
    }
    void deallocate(uint8_t* /*block*/, std::size_t /*size*/) override {}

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

// ---- onnx2lite/tflite/graph_writer.hpp
// Writes the subgraphs and the signature of one finished graph.

ONNX2LITE_DETAIL_BEGIN

/// An entry of the file's list of operator codes.
struct OperatorCode {
  Builtin builtin;
  int version;
  std::string_view custom_name;

  bool operator==(const OperatorCode& other) const {
    return builtin == other.builtin && version == other.version && custom_name == other.custom_name;
  }
};

/// What the graphs of a module add to together.
struct FileParts {
  explicit FileParts(Graph& first)
      : tables(first.arena),
        buffers(first),
        codes(first.arena),
        subgraphs(first.arena),
        signatures(first.arena) {}

  Tables tables;
  Buffers buffers;
  Vector<OperatorCode> codes;
  Vector<Tables::Ref> subgraphs;
  Vector<Tables::Ref> signatures;
};

class GraphWriter {
 public:
  GraphWriter(Graph& graph, FileParts& parts)
      : graph_(graph),
        arena_(graph.arena),
        parts_(parts),
        tables_(parts.tables),
        sizes_(graph),
        first_subgraph_(parts.subgraphs.size()),
        blocks_(arena_),
        places_(arena_.array<Place>(graph.tensor_count)),
        tensors_(arena_),
        scratch_(arena_) {}

  void write() {
    blocks_.push_back(&graph_.main);
    // Writing a block adds the bodies of its nodes to the list.
    for (int i = 0; i < blocks_.size(); ++i) {
      parts_.subgraphs.push_back(subgraph(*blocks_[i]));
      if (i == 0) parts_.signatures.push_back(signature_def());
    }
  }

 private:
  using Ref = Tables::Ref;

  /// A constant has a tensor in each subgraph that reads it.
  struct Place {
    const Block* block = nullptr;
    int index = 0;
  };

  Ref sizes(const Shape& shape, bool as_signature) {
    PerAxis<int32_t> list;
    for (const Dim dim : shape)
      list.push_back(as_signature && !dim.is_known() ? -1 : static_cast<int32_t>(sizes_(dim)));
    return tables_.numbers<int32_t>(list);
  }

  Ref quantization(const Quantization& given) {
    using Table = schema::QuantizationParameters;
    const Span<int64_t> zero_points = arena_.array<int64_t>(given.zero_points.size());
    std::copy(given.zero_points.begin(), given.zero_points.end(), zero_points.begin());
    const Ref scale_list = tables_.numbers<float>(given.scales);
    const Ref zero_point_list = tables_.numbers<int64_t>(zero_points);
    return tables_.begin()
        .ref(Table::kScale, scale_list)
        .ref(Table::kZeroPoint, zero_point_list)
        .integer(Table::kQuantizedDimension, given.is_per_axis() ? given.axis : 0)
        .end();
  }

  int32_t index_of_tensor(Value x, std::string_view port_name = {}) {
    using Table = schema::Tensor;
    if (!x) return -1;
    Place& place = places_[x->id];
    if (place.block == block_) return place.index;
    place = {block_, tensors_.size()};
    const Ref shape = sizes(x.shape(), false);
    const Ref signature = all_known(x.shape()) ? 0 : sizes(x.shape(), true);
    const std::string_view text = port_name.empty() && x->label ? x->label->name : port_name;
    const Ref name = text.empty() ? 0 : tables_.string(text);
    const Ref scales = x->quantization ? quantization(*x->quantization) : 0;
    tables_.begin()
        .ref(Table::kShape, shape)
        .ref(Table::kName, name)
        .ref(Table::kQuantization, scales)
        .ref(Table::kShapeSignature, signature);
    if (x->constant) tables_.integer(Table::kBuffer, parts_.buffers.add(*x->constant, x.type()));
    tables_.byte(Table::kType, schema::tensor_type(x.type())).byte(Table::kHasRank, 1);
    tensors_.push_back(tables_.end());
    return place.index;
  }

  Ref tensor_list(Span<const Value> values, Span<const Port> ports = {}) {
    scratch_.clear();
    for (int i = 0; i < values.size(); ++i)
      scratch_.push_back(index_of_tensor(values[i], ports.empty() ? "" : ports[i].name));
    return tables_.numbers<int32_t>(scratch_);
  }

  Ref options(const Node& node) {
    int body = 0;
    tables_.begin();
    for (int slot = 0; slot < node.options.size(); ++slot) {
      const int bits = node.options[slot].value.integer();
      switch (node.options[slot].key->kind) {
        case OptionKey::kByte:
          tables_.byte(slot, bits);
          break;
        case OptionKey::kInt:
        case OptionKey::kFloat:
          tables_.integer(slot, bits);
          break;
        case OptionKey::kLong:
          tables_.number(slot, int64_t{bits});
          break;
        case OptionKey::kSubgraph:
          tables_.integer(slot, first_subgraph_ + blocks_.size());
          blocks_.push_back(node.bodies[body++]);
          break;
        case OptionKey::kUnused:
          break;
      }
    }
    return tables_.end();
  }

  Ref operator_table(const Node& node) {
    using Table = schema::Operator;
    const OperatorCode code{node.builtin(), version_of(node).number, node.custom_name};
    if (!contains(parts_.codes, code)) parts_.codes.push_back(code);
    const Ref inputs = tensor_list(node.inputs);
    const Ref outputs = tensor_list(node.outputs);
    const Ref builtin_options = node.primitive->options ? options(node) : 0;
    const Bytes custom = node.custom_options;
    const Ref custom_options =
        custom.empty() ? 0
                       : tables_.numbers<uint8_t>({custom.data(), static_cast<int>(custom.size())});
    tables_.begin()
        .integer(Table::kOpcodeIndex, index_of(parts_.codes, code))
        .ref(Table::kInputs, inputs)
        .ref(Table::kOutputs, outputs)
        .ref(Table::kBuiltinOptions, builtin_options)
        .ref(Table::kCustomOptions, custom_options);
    if (builtin_options != 0)
      tables_.byte(Table::kBuiltinOptionsType, node.primitive->options->tag);
    return tables_.end();
  }

  Ref subgraph(const Block& block) {
    using Table = schema::SubGraph;
    block_ = &block;
    tensors_.clear();
    const bool is_main = &block == &graph_.main;
    const Ref inputs =
        tensor_list(block.inputs, is_main ? Span<Port>(graph_.input_ports) : Span<Port>());
    const Ref outputs =
        tensor_list(block.outputs, is_main ? Span<Port>(graph_.output_ports) : Span<Port>());
    const Span<Ref> operators = arena_.array<Ref>(block.nodes.size());
    for (int i = 0; i < operators.size(); ++i) operators[i] = operator_table(*block.nodes[i]);
    const Ref operator_list = tables_.refs(operators);
    const Ref tensor_tables = tables_.refs(tensors_);
    const Ref name = tables_.string(is_main ? "main" : "body");
    return tables_.begin()
        .ref(Table::kTensors, tensor_tables)
        .ref(Table::kInputs, inputs)
        .ref(Table::kOutputs, outputs)
        .ref(Table::kOperators, operator_list)
        .ref(Table::kName, name)
        .end();
  }

  Ref tensor_maps(Span<const Value> values, Span<const Port> ports) {
    using Table = schema::TensorMap;
    const Span<Ref> entries = arena_.array<Ref>(values.size());
    for (int i = 0; i < entries.size(); ++i) {
      const Ref name = tables_.string(ports[i].name);
      entries[i] = tables_.begin()
                       .ref(Table::kName, name)
                       .integer(Table::kTensorIndex, places_[values[i]->id].index)
                       .end();
    }
    return tables_.refs(entries);
  }

  Ref signature_def() {
    using Table = schema::SignatureDef;
    const Ref inputs = tensor_maps(graph_.main.inputs, graph_.input_ports);
    const Ref outputs = tensor_maps(graph_.main.outputs, graph_.output_ports);
    const Ref key = tables_.string(graph_.signature);
    tables_.begin()
        .ref(Table::kInputs, inputs)
        .ref(Table::kOutputs, outputs)
        .ref(Table::kSignatureKey, key);
    if (first_subgraph_ != 0) tables_.integer(Table::kSubgraphIndex, first_subgraph_);
    return tables_.end();
  }

  Graph& graph_;
  Arena& arena_;
  FileParts& parts_;
  Tables& tables_;
  const SampleSizes sizes_;
  const int first_subgraph_;
  Vector<const Block*> blocks_;  ///< In the order of their subgraphs.
  Span<Place> places_;           ///< By tensor id.
  const Block* block_ = nullptr;
  Vector<Ref> tensors_;  ///< Of the subgraph being written.
  Vector<int32_t> scratch_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/version.hpp
// The library's version, for the preprocessor and for messages.

#define ONNX2LITE_VERSION_MAJOR 0
#define ONNX2LITE_VERSION_MINOR 1
#define ONNX2LITE_VERSION_PATCH 0
#define ONNX2LITE_VERSION_STRING "0.1.0"

// ---- onnx2lite/tflite/writer.hpp
// Writes a module of finished graphs as one file: the tables, and behind them the constants.

ONNX2LITE_DETAIL_BEGIN

class Writer {
 public:
  /// The first graph gives the file its metadata and its limits.
  explicit Writer(const Module& module)
      : module_(module),
        graph_(*module.graphs[0]),
        arena_(graph_.arena),
        parts_(graph_),
        tables_(parts_.tables),
        buffers_(parts_.buffers) {}

  /// Returns the size of the file.
  uint64_t write(Sink& sink) {
    for (Graph* graph : module_.graphs) GraphWriter(*graph, parts_).write();
    // A FlatBuffer's offsets reach 2 GB. Beyond that, buffers are addressed from the file's start.
    const bool is_outside = checked_size_bound() > INT32_MAX;
    if (is_outside && !graph_.profile.has_files_over_2_gb)
      unsupported(graph_, {graph_.profile.runtime, " cannot load a model of over 2 GB"});
    const Ref metadata = metadata_entries(is_outside);
    const Span<uint32_t> marks = arena_.array<uint32_t>(buffers_.list().size());
    const Span<uint8_t> bytes =
        tables_.finish(model_table(buffer_tables(is_outside, marks), metadata));
    const auto size = static_cast<uint32_t>(bytes.size());
    const uint64_t total = buffers_.lay_out(size);
    for (int i = 0; i < marks.size(); ++i) {
      const uint32_t at = size - marks[i];
      const uint64_t offset = buffers_.list()[i]->offset;
      if (is_outside) {
        store(&bytes[at], offset);
      } else {
        // A FlatBuffer points from the field itself to the length before the data.
        store(&bytes[at], static_cast<uint32_t>(offset - sizeof(uint32_t) - at));
      }
    }
    buffers_.write(sink, {bytes.data(), size}, total);
    return total;
  }

 private:
  using Ref = Tables::Ref;

  uint64_t checked_size_bound() {
    constexpr uint64_t kBufferTableBytes = 16;
    constexpr uint64_t kMostGrowth = 16;  // Of 2-bit weights that become floats.
    const uint64_t tables = tables_.mark() + metadata_bytes();
    const uint64_t bound = buffers_.lay_out(
        tables + kBufferTableBytes * static_cast<uint64_t>(buffers_.list().size()));
    if (bound > graph_.options.limits.folded_bytes + kMostGrowth * graph_.model_bytes + tables) {
      refuse(arena_, ErrorCode::LimitExceeded,
             {"the file's constants would take more than Limits::folded_bytes"});
    }
    return bound;
  }

  /// A generous bound on what is written after the subgraphs.
  uint64_t metadata_bytes() const {
    uint64_t bytes = 1 << 20;
    for (const Property& entry : graph_.metadata)
      bytes += entry.key.size() + entry.value.size() + 64;
    return bytes;
  }

  Ref metadata_entries(bool is_outside) {
    constexpr const char* kReserved =
        "onnx2lite.channels_last buffer_location min_runtime_version OfflineMemoryAllocation "
        "TFLITE_METADATA model_control_dependencies reduced_precision_support CONVERSION_METADATA "
        "COMPRESSION_METADATA";
    Vector<Ref> entries(arena_);
    const auto add = [&](std::string_view key, std::string_view value) {
      const int buffer = buffers_.add(value);
      const Ref name = tables_.string(key);
      entries.push_back(tables_.begin()
                            .ref(schema::Metadata::kName, name)
                            .integer(schema::Metadata::kBuffer, buffer)
                            .end());
    };
    for (const Property& entry : graph_.metadata) {
      add(has_word(kReserved, entry.key) ? format(arena_, {"onnx.", entry.key}) : entry.key,
          entry.value);
    }
    Text moved(arena_);
    for (const Span<Port> ports :
         {Span<Port>(graph_.input_ports), Span<Port>(graph_.output_ports)}) {
      for (const Port& port : ports) {
        if (port.is_channels_last) moved.add({port.name}).put('\0');
      }
    }
    if (!moved.empty()) add("onnx2lite.channels_last", moved.view());
    if (is_outside) add("buffer_location", "outside flatbuffers");
    return tables_.refs(entries);
  }

  /// Where the data lies is patched in at `marks`, once the size of the tables is known.
  Ref buffer_tables(bool is_outside, Span<uint32_t> marks) {
    using Table = schema::Buffer;
    const Span<Ref> list = arena_.array(marks.size() + 1, tables_.begin().end());
    for (int i = 0; i < marks.size(); ++i) {
      tables_.begin();
      if (is_outside) {
        tables_.number(Table::kSize, buffers_.list()[i]->size).number(Table::kOffset, uint64_t{0});
      } else {
        tables_.integer(Table::kData, 0);
      }
      marks[i] = tables_.mark();
      list[i + 1] = tables_.end();
    }
    return tables_.refs(list);
  }

  Ref operator_code(const OperatorCode& code) {
    using Table = schema::OperatorCode;
    const int number = static_cast<int>(code.builtin);
    const Ref name = code.custom_name.empty() ? 0 : tables_.string(code.custom_name);
    return tables_.begin()
        .ref(Table::kCustomCode, name)
        .integer(Table::kVersion, code.version)
        .integer(Table::kBuiltinCode, number)
        .byte(Table::kDeprecatedBuiltinCode, std::min(number, schema::kLastDeprecatedCode))
        .end();
  }

  Ref model_table(Ref buffers, Ref metadata) {
    using Table = schema::Model;
    const Span<Ref> code_list = arena_.array<Ref>(parts_.codes.size());
    for (int i = 0; i < code_list.size(); ++i) code_list[i] = operator_code(parts_.codes[i]);
    const Ref codes = tables_.refs(code_list);
    const Ref subgraphs = tables_.refs(parts_.subgraphs);
    const Ref signatures = tables_.refs(parts_.signatures);
    const Ref description = tables_.string("onnx2lite " ONNX2LITE_VERSION_STRING);
    return tables_.begin()
        .integer(Table::kVersion, schema::kVersion)
        .ref(Table::kOperatorCodes, codes)
        .ref(Table::kSubgraphs, subgraphs)
        .ref(Table::kDescription, description)
        .ref(Table::kBuffers, buffers)
        .ref(Table::kMetadata, metadata)
        .ref(Table::kSignatureDefs, signatures)
        .end();
  }

  const Module& module_;
  Graph& graph_;
  Arena& arena_;
  FileParts parts_;
  Tables& tables_;
  Buffers& buffers_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/driver/conversion.hpp
// The course of one conversion, the same for every selection of operators and passes.

ONNX2LITE_DETAIL_BEGIN

#ifdef ONNX2LITE_VERIFY
inline constexpr void (*kDefaultVerifier)(Graph&) = verify;
#else
inline constexpr void (*kDefaultVerifier)(Graph&) = nullptr;
#endif

class Conversion {
 public:
  /// `verifier`, if there is one, sees the graph behind each stage.
  explicit Conversion(const Options& options, void (*verifier)(Graph&) = kDefaultVerifier)
      : arena_(options.allocator),
        kept_(options.allocator, &arena_),
        graph_(arena_, options),
        verifier_(verifier) {}

  /// With no sink, the file goes into the result.
  Result<Model> run(Bytes bytes, Sink* sink, OpTable ops, Span<const PassEntry> passes) {
    Result<Model> result;
    Model model;
    const bool is_converted = arena_.attempt([&] {
      if (transform(bytes, ops, passes)) model = write(sink);
    });
    const Failure failure = arena_.failure();
    const bool is_described = arena_.attempt([&] {
      if (!is_converted) add_error(graph_, failure);
      AnyObserver* const observer = graph_.options.observer;
      if (observer && is_of_this_mode(observer))
        static_cast<Observer*>(observer)->observe(graph_, model);
      ResultAccess::set(result, model, keep(graph_.errors), keep(graph_.warnings));
    });
    if (!is_described) ResultAccess::set_out_of_memory(result);
    ResultAccess::memory(result) = std::move(kept_.pool());
    return result;
  }

 private:
  class ArenaSink final : public Sink {
   public:
    explicit ArenaSink(Arena& arena) : arena_(arena) {}

    bool begin(uint64_t size) override {
      start = next_ = static_cast<uint8_t*>(arena_.pool().allocate(std::max<uint64_t>(size, 64)));
      if (!start) arena_.fail({ErrorCode::OutOfMemory, "out of memory"});
      return true;
    }

    bool write(Bytes bytes) override {
      next_ = std::copy(bytes.begin(), bytes.end(), next_);
      return true;
    }

    uint8_t* start = nullptr;

   private:
    Arena& arena_;
    uint8_t* next_ = nullptr;
  };

  /// False if the stage left errors.
  bool conclude(std::string_view stage) {
    graph_.work_for_no_node();
    if (!graph_.errors.empty()) return false;
    if (graph_.options.dump_ir) graph_.options.dump_ir(stage, dump(graph_));
    if (verifier_) verifier_(graph_);
    return true;
  }

  /// Runs the passes from `next` on for as long as `is_due` holds of their stage.
  bool run_passes(Span<const PassEntry> passes, int& next, FunctionRef<bool(Stage)> is_due) {
    for (; next < passes.size() && is_due(*passes[next].stage); ++next) {
      const PassEntry& pass = passes[next];
      report_progress(graph_, pass.name, static_cast<uint64_t>(next),
                      static_cast<uint64_t>(passes.size()));
      graph_.passes.push_back({pass.name});
      pass.run(graph_);
      if (!conclude(pass.name)) return false;
    }
    return true;
  }

  bool transform(Bytes bytes, OpTable ops, Span<const PassEntry> passes) {
    int services = 0;
    for (const PassEntry& pass : passes) services |= pass.serves;
    validate_options(graph_, services);

    arena_.element_budget = graph_.options.limits.folded_bytes + 4 * uint64_t{bytes.size()};
    import_model(graph_, bytes, ops);
    if (graph_.errors.empty()) prune(graph_);
    if (!conclude("import")) return false;

    int next = 0;
    if (!run_passes(passes, next, [](Stage stage) { return stage == Stage::Interface; }))
      return false;
    validate_port_names(graph_);
    if (!run_passes(passes, next, [](Stage stage) { return stage != Stage::Inspect; }))
      return false;

    finish(graph_);
    check_against_target(graph_);
    return conclude("finish") && run_passes(passes, next, [](Stage) { return true; });
  }

  Model write(Sink* sink) {
    const SampleSizes sizes(graph_);
    if (graph_.profile.is_short_of_ram) order_for_memory(graph_, sizes);
    Model model;
    model.inputs = describe(graph_.main.inputs, graph_.input_ports);
    model.outputs = describe(graph_.main.outputs, graph_.output_ports);
    model.operators = count_operators();
    model.peak_tensor_bytes = static_cast<uint64_t>(peak_bytes(graph_, graph_.main.nodes, sizes));
    ArenaSink own(kept_);
    Graph* const graphs[] = {&graph_};
    const Module module{{graphs, 1}};
    model.size = Writer(module).write(sink ? *sink : own);
    if (!sink) model.bytes = {own.start, static_cast<std::size_t>(model.size)};
    return model;
  }

  template <class T>
  static View<T> view_of(Span<T> list) {
    return {list.data(), static_cast<std::size_t>(list.size())};
  }

  template <class Code>
  View<Diagnostic<Code>> keep(const Vector<Diagnostic<Code>>& list) {
    const Span<Diagnostic<Code>> copies =
        list.empty() ? Span<Diagnostic<Code>>() : kept_.copy(list);
    for (Diagnostic<Code>& copy : copies)
      copy = {copy.code, kept_.copy(copy.message), kept_.copy(copy.node), kept_.copy(copy.op_type)};
    return view_of(copies);
  }

  View<TensorDescription> describe(Span<const Value> values, Span<const Port> ports) {
    const Span<TensorDescription> list = kept_.array<TensorDescription>(values.size());
    for (int i = 0; i < list.size(); ++i) {
      const Value x = values[i];
      const Span<int32_t> shape = kept_.array<int32_t>(x.rank());
      for (int axis = 0; axis < x.rank(); ++axis)
        shape[axis] = x.dim(axis).is_known() ? static_cast<int32_t>(x.dim(axis).number()) : -1;
      list[i] = {kept_.copy(ports[i].name), x.type(), view_of(shape), ports[i].is_channels_last};
      list[i].is_normalized = ports[i].is_normalized;
      if (!x->quantization) continue;
      list[i].scale = x->quantization->scales[0];
      list[i].zero_point = x->quantization->zero_points[0];
    }
    return view_of(list);
  }

  View<OperatorCount> count_operators() {
    Vector<Builtin> kinds(arena_);
    Vector<OperatorCount> counts(arena_);
    for_each_node(graph_.main, [&](const Node& node) {
      if (!contains(kinds, node.builtin())) {
        kinds.push_back(node.builtin());
        counts.push_back({node.name()});
      }
      ++counts[index_of(kinds, node.builtin())].count;
    });
    return view_of(kept_.copy(counts));
  }

  Arena arena_;
  Arena kept_;  ///< Goes to the result.
  Graph graph_;
  void (*verifier_)(Graph&);
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/pipeline.hpp
// From a list of passes to the table that a conversion runs. All of it happens while compiling.

#include <array>

ONNX2LITE_DETAIL_BEGIN

namespace pipeline {

template <class T>
inline constexpr bool kIsOurs = std::is_base_of_v<Pass, T>;

template <class T>
using NeedsOf = typename std::conditional_t<kIsOurs<T>, T, Pass>::Needs;

template <class T>
constexpr PassEntry entry_of() {
  if constexpr (kIsOurs<T>) {
    return {T::name, T::run, T::stage, T::serves};
  } else {
    return {T::name, T::run, std::nullopt, 0};
  }
}

/// By stage, and within a stage as they were listed.
template <class... List>
constexpr std::array<PassEntry, sizeof...(List)> in_running_order() {
  const std::array<PassEntry, sizeof...(List)> listed{entry_of<List>()...};
  std::array<PassEntry, sizeof...(List)> sorted{};
  std::size_t count = 0;
  for (const Stage stage : kStageOrder) {
    Stage current = kStageOrder[0];
    for (const PassEntry& entry : listed) {
      // An inspection changes nothing, so a user's pass behind it runs with those before it.
      if (entry.stage && *entry.stage != Stage::Inspect) current = *entry.stage;
      const Stage own = entry.stage.value_or(current);
      if (own == stage) sorted[count++] = {entry.name, entry.run, own, entry.serves};
    }
  }
  return sorted;
}

template <class... List>
Span<const PassEntry> table_of_exactly(const Passes<List...>& /*list*/) {
  static constexpr auto kTable = in_running_order<List...>();
  return kTable;
}

}  // namespace pipeline

template <class... List>
Span<const PassEntry> table_of(const Passes<List...>& /*list*/) {
  return pipeline::table_of_exactly(Join<Passes<List...>, pipeline::NeedsOf<List>...>{});
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/convert.hpp
// convert() with the operators and passes that the caller names. For all, see onnx2lite.hpp.

ONNX2LITE_DETAIL_BEGIN

// The table ends with an unused entry, since an array cannot be empty.

template <class... Ops>
OpTable table_of(const OpSet<Ops...>& /*set*/) {
  static constexpr OpEntry kTable[] = {{&Ops::info, build_op<Ops>}..., {}};
  return {kTable, sizeof...(Ops)};
}

/// Defined in onnx2lite.hpp and passes/all.hpp, so that a small converter need not read those.
struct EveryOp;
struct EveryPass;

ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Converts an ONNX model. Never throws or aborts, unless a callback or sink does. `model` need
/// only live until this returns.
template <class Ops = detail::EveryOp, class Pipeline = detail::EveryPass>
Result<Model> convert(Bytes model, const Options& options = {}) {
  return detail::Conversion(options).run(model, nullptr, detail::table_of(Ops{}),
                                         detail::table_of(Pipeline{}));
}

/// The same, but the file streams to `sink` and is never held in memory.
template <class Ops = detail::EveryOp, class Pipeline = detail::EveryPass>
Result<Model> convert(Bytes model, Sink& sink, const Options& options = {}) {
  return detail::Conversion(options).run(model, &sink, detail::table_of(Ops{}),
                                         detail::table_of(Pipeline{}));
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite

// ---- onnx2lite/passes/fuse/pads.hpp
// Rules that merge a pad with its neighbour.

ONNX2LITE_DETAIL_BEGIN

namespace fuse {

inline Value merge_pads(Node& node) {
  const Node* inner = node.is(Builtin::Pad) ? only_from(node.inputs[0], Builtin::Pad) : nullptr;
  if (!inner) return {};
  PadWidths widths = widths_of(node);
  const PadWidths more = widths_of(*inner);
  for (int axis = 0; axis < widths.before.size(); ++axis) {
    widths.before[axis] = widths.before[axis] + more.before[axis];
    widths.after[axis] = widths.after[axis] + more.after[axis];
  }
  return pad(inner->inputs[0], widths.before, widths.after);
}

inline Value same_padding(Node& node) {
  const bool is_valid =
      node.has_option(option::kDilationW) && node.option(option::kPadding) == Padding::Valid;
  const Node* padding = is_valid ? node.inputs[0].made_by(Builtin::Pad) : nullptr;
  if (!padding) return {};
  const Value x = padding->inputs[0];
  const auto [before, after] = widths_of(*padding);
  const Window window{{node.inputs[1].dim(1).number(), node.option(option::kStrideH).integer(),
                       node.option(option::kDilationH).integer(), before[1], after[1]},
                      {node.inputs[1].dim(2).number(), node.option(option::kStrideW).integer(),
                       node.option(option::kDilationW).integer(), before[2], after[2]}};
  const std::optional<Padding> mode = builtin_padding(x.shape(), window);
  if (!mode || x.dim(0) != node.inputs[0].dim(0) || x.dim(3) != node.inputs[0].dim(3)) return {};
  Node& fused = copy_of(node, {x, node.inputs[1], node.inputs[2]}, *node.output());
  set_option(fused, option::kPadding, *mode);
  return emit(fused)[0];
}

inline constexpr Rule kSamePadding{"same_padding", same_padding};

/// Looks at `budget` nodes at the most.
inline bool is_never_negative(Value x, int& budget) {
  if (is_quantized(x) && zero_point_of(x) == lowest_integer(x.type())) return true;
  const Node* node = --budget >= 0 ? x->producer : nullptr;
  if (!node) return false;
  const Primitive& primitive = *node->primitive;
  const bool is_clamped =
      bounds_of(node->activation()).low >= 0 || bounds_of(primitive.as_activation).low >= 0;
  if (is_clamped || (primitive.ranges && primitive.ranges->results.low >= 0)) return true;
  if (!only_selects(*node) && !node->is(Builtin::Dequantize)) return false;
  for (int i = 0; i < node->inputs.size(); ++i) {
    if (carries_data(*node, i) && !is_never_negative(node->inputs[i], budget)) return false;
  }
  return true;
}

/// XNNPACK has PAD but no PADV2. Zeros lose against whatever is never negative.
inline Value zeros_for_max_pool(Node& node) {
  const Node* padding =
      node.is(Builtin::MaxPool2D) ? node.inputs[0].made_by(Builtin::PadV2) : nullptr;
  int budget = 32;
  if (!padding || !is_all(padding->inputs[2], -HUGE_VAL) ||
      !is_never_negative(padding->inputs[0], budget))
    return {};
  const auto [before, after] = widths_of(*padding);
  return emit_like(node, {pad(padding->inputs[0], before, after)}, *node.output());
}

}  // namespace fuse

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/fuse/affine.hpp
// Constant factors and addends go into the weights beside them. Channels are last by now.

ONNX2LITE_DETAIL_BEGIN
namespace affine {

/// x * factor + addend, with one number or one for each channel. Either may be null.
struct Step {
  Value x;
  Value factor;
  Value addend;
};

/// Whether every number of a list is 0, or has a magnitude within these bounds.
inline bool lies_between(Value list, double least, double most) {
  const Array numbers = elements(list);
  for (int64_t i = 0; i < numbers.size(); ++i) {
    const double size = std::fabs(numbers.real(i));
    if (size != 0 && !(size >= least && size <= most)) return false;
  }
  return true;
}

inline bool rounds_weights_to_half(Value x) {
  return x.graph().options.quantize == Quantize::Float16;
}

inline std::optional<Step> step_of(const Node* node) {
  if (!node || !is_arithmetic(*node) || node->activation() != Activation::None) return {};
  const Value x = node->inputs[0];
  const Value c = node->inputs[1];
  const bool is_list = c.is_constant() && (c.size() == 1 || c.size() == c.dim(-1));
  if (!is_list || x.type() != Type::Float32 || x.rank() == 0 || x.shape() != node->output().shape())
    return {};
  Value list = flatten(c);
  if (node->is(Builtin::Sub)) list = -list;
  if (node->is(Builtin::Div)) list = 1 / list;
  if (!lies_between(list, 0, 1e30)) return {};
  if (node->has(Trait::kAdds)) return Step{x, {}, list};
  // Single channels may be dead, but a factor that is tiny throughout would vanish in the weights.
  if (lies_between(list, 0, 1e-30)) return {};
  return Step{x, list, {}};
}

inline bool has_constant_weights(const Node& node) {
  const std::optional<Weighted> at = weighted(node);
  return at && node.inputs[at->weights].is_constant() && !is_quantized(node.inputs[at->weights]) &&
         (!node.input(at->bias) || node.inputs[at->bias].is_constant());
}

/// Weights times factors along an axis; null if they would grow or lose their integers.
inline Value scaled_weights(Value weights, int axis, Value factors, bool may_flip = false) {
  if (weights->constant->stored == Type::Float16 ||
      (weights->uses > 1 && weights.size().number() > kSmallConstant))
    return {};
  // Float16 has few exponents to spare.
  if (rounds_weights_to_half(weights) && !lies_between(factors, 0x1p-8, 0x1p8)) return {};
  const Array list = elements(factors);
  for (int64_t i = 0; is_encoded(weights) && !may_flip && i < list.size(); ++i) {
    if (list.real(i) <= 0) return {};
  }
  if (const Value scaled = scaled_along(weights, axis, factors)) return scaled;
  const bool is_cheap = !is_encoded(weights) && weights.size().number() <= folding::kFreeElements;
  return is_cheap ? weights * along_axis(factors, axis, weights.rank()) : Value();
}

/// A node with weights, followed by `step`.
inline Value with_step_after(const Node& node, const Step& step, bool may_flip = false) {
  if (!has_constant_weights(node) || node.activation() != Activation::None) return {};
  const Weighted at = *weighted(node);
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  Value& weights = inputs[at.weights];
  Value& bias = inputs[at.bias];
  if (step.factor) weights = scaled_weights(weights, at.channel_axis, step.factor, may_flip);
  if (!weights) return {};
  if (step.factor && bias) bias = bias * step.factor;
  if (step.addend)
    bias = bias ? bias + step.addend : broadcast_to(step.addend, {node.output().dim(-1)});
  if (weights->constant->stored == Type::Float16 && needs_bias_like_weights(node) &&
      !fits_float16(bias))
    return {};
  --node.inputs[at.weights]->uses;  // The node goes with its one reader.
  return emit_like(node, inputs, *node.output());
}

inline Value into_producer(Node& node) {
  const std::optional<Step> step = step_of(&node);
  return step && step->x->uses == 1 && step->x->producer
             ? with_step_after(*step->x->producer, *step)
             : Value();
}

inline Value merge_factors(Node& node) {
  const std::optional<Step> second = node.is(Builtin::Mul) ? step_of(&node) : std::nullopt;
  const std::optional<Step> first =
      second ? step_of(only_from(second->x, Builtin::Mul)) : std::nullopt;
  if (!first) return {};
  const Value both = first->factor * second->factor;
  const bool is_moderate = lies_between(both, 0, 1e30) && !lies_between(both, 0, 1e-30);
  return is_moderate ? first->x * both : Value();
}

inline Value into_consumer(Node& node) {
  if (!has_constant_weights(node) || node.is(Builtin::TransposeConv) || is_encoded(node.inputs[1]))
    return {};
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  const bool is_depthwise = node.is(Builtin::DepthwiseConv2D);
  const bool has_padding =
      node.has_option(option::kPadding) && node.option(option::kPadding) == Padding::Same;
  const Dim channels = inputs[0].dim(-1);
  // An addend and the input would cancel only after both have met the rounded weights. That loses
  // as many bits as the addend is larger than the difference, so it must be small.
  const double largest_addend = rounds_weights_to_half(inputs[0]) ? 4 : 256;
  Value gain = scalar_like(inputs[0], 1);
  while (inputs[0]->uses == 1 && inputs[1].dim(-1) == channels) {
    const std::optional<Step> step = step_of(inputs[0]->producer);
    const Value weights = inputs[1];
    if (step && step->factor) {
      const Value scaled = scaled_weights(weights, weights.rank() - 1, step->factor);
      if (!scaled) break;
      inputs[1] = scaled;
      gain = gain * step->factor;
    } else {
      if (!step || has_padding || weights->constant->stored == Type::Float16 ||
          weights.size().number() > folding::kFreeElements)
        break;
      if (!lies_between(step->addend * gain, 0, largest_addend)) break;
      const Value terms = weights * step->addend;
      const Value shift =
          flatten(reduce_sum(terms, is_depthwise ? all_axes(3) : axes_between(1, weights.rank())));
      inputs[2] = inputs[2] ? inputs[2] + shift : shift;
    }
    inputs[0] = step->x;
  }
  return inputs[0] == node.inputs[0] ? Value() : emit_like(node, inputs, *node.output());
}

/// A factor and an addend for each channel of an image are one 1x1 depthwise convolution.
inline Value as_depthwise(Node& node) {
  const std::optional<Step> shift = step_of(&node);
  const std::optional<Step> scale =
      shift && shift->addend ? step_of(only_from(shift->x, Builtin::Mul)) : std::nullopt;
  const Value y = node.output();
  if (!scale || y.rank() != 4 || scale->factor.size() != y.dim(3) || y.dim(3) == 1) return {};
  const Value bias = broadcast_to(shift->addend, {y.dim(3)});
  return emit(new_convolution(kDepthwiseConv2D, {scale->x, with_rank(scale->factor, 4), bias}, *y,
                              Window::filled(2, {}), Padding::Valid))[0];
}

}  // namespace affine
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/layout/order.hpp
// The order in which a value's elements lie in memory. It is told in factors of the flat index, so
// it knows nothing of the value's shape, and a reshape leaves it as it is.

ONNX2LITE_DETAIL_BEGIN
namespace layout {

/// The transpose that takes the elements from ONNX's order to that in memory; null for none.
/// Each is kept once, so they compare by address.
using Order = const Shuffle*;

/// An order, cut at the axes of a shape. Axes of length 1 have no piece.
struct Pieces {
  Shape sizes;  ///< In ONNX's order.
  Axes axes;    ///< The axis that each is a piece of.
  Axes memory;  ///< The pieces in the order of memory.

  int count_on(int axis) const {
    return static_cast<int>(std::count(axes.begin(), axes.end(), axis));
  }
};

/// Nothing if a factor straddles two axes without dividing them.
inline std::optional<Pieces> cut(Order order, const Shape& shape) {
  Pieces pieces;
  for (int axis = 0; !order && axis < shape.size(); ++axis) {
    if (shape[axis] != 1) {
      pieces.memory.push_back(pieces.axes.size());
      pieces.axes.push_back(axis);
      pieces.sizes.push_back(shape[axis]);
    }
  }
  if (!order) return pieces;
  Axes factors;
  int factor = -1;
  Dim rest = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    for (Dim wanted = shape[axis]; wanted != 1;) {
      if (rest == 1 && ++factor == order->shape.size()) return {};
      if (rest == 1) rest = order->shape[factor];
      const std::optional<Dim> axis_left = exact_quotient(wanted, rest);
      const std::optional<Dim> factor_left = axis_left ? Dim(1) : exact_quotient(rest, wanted);
      if (!factor_left || pieces.sizes.overflowed()) return {};
      pieces.sizes.push_back(axis_left ? rest : wanted);
      pieces.axes.push_back(axis);
      factors.push_back(factor);
      rest = *factor_left;
      wanted = axis_left.value_or(1);
    }
  }
  if (rest != 1 || pieces.sizes.overflowed() || factor + 1 != order->shape.size()) return {};
  for (const int next : order->permutation) {
    for (int i = 0; i < factors.size(); ++i) {
      if (factors[i] == next) pieces.memory.push_back(i);
    }
  }
  return pieces;
}

/// The pieces of the listed axes, one axis after the other.
inline Axes pieces_by_axis(const Pieces& pieces, const Axes& axes) {
  Axes result;
  for (const int axis : axes) {
    for (int i = 0; i < pieces.axes.size(); ++i) {
      if (pieces.axes[i] == axis) result.push_back(i);
    }
  }
  return result;
}

class Orders {
 public:
  explicit Orders(Arena& arena) : known_(arena) {}

  Order of(const Shape& sizes, const Axes& memory) {
    if (keeps_order(sizes, memory) || contains(sizes, Dim(0))) return nullptr;
    const Shuffle shuffle = simplest_shuffle(sizes, memory);
    Hasher hasher;
    for (int i = 0; i < shuffle.shape.size(); ++i)
      hash_into(hasher, shuffle.shape[i]).add_signed(shuffle.permutation[i]);
    const Order twin = known_.find(hasher.finish(), [&](const Shuffle& other) {
      return other.shape == shuffle.shape && other.permutation == shuffle.permutation;
    });
    return twin ? twin : known_.insert(hasher.finish(), known_.arena().make(shuffle));
  }

  /// The order of the same memory, seen as the transpose of a value of this shape.
  std::optional<Order> transposed(Order order, const Shape& shape, const Axes& permutation) {
    const std::optional<Pieces> pieces = cut(order, shape);
    if (!pieces) return {};
    const Axes moved = pieces_by_axis(*pieces, permutation);
    return of(pick(pieces->sizes, moved), pick(inverse(moved), pieces->memory));
  }

 private:
  HashSet<Shuffle> known_;
};

/// The permutation of whole axes that `shuffle` is on this shape, with the axes of length 1 placed
/// as in `like`, if there is one.
inline std::optional<Axes> as_permutation(const Shuffle& shuffle, const Shape& shape,
                                          const Shape& like) {
  const std::optional<Pieces> pieces = cut(&shuffle, shape);
  if (!pieces || any_of(pieces->axes, [&](int axis) { return pieces->count_on(axis) > 1; }))
    return {};
  Axes permutation = pick(pieces->axes, pieces->memory);
  int place = 0;
  for (const int axis : other_axes(permutation, shape.size())) {
    while (like.size() == shape.size() && place < permutation.size() && like[place] != 1) ++place;
    permutation = permutation.inserted(place++, axis);
  }
  return permutation;
}

/// A transpose that moves a part of an NHWC image's channels between its rows and columns. That is
/// DEPTH_TO_SPACE, once the channels are in `order`.
struct PixelShuffle {
  Dim block;
  Shape channels;  ///< In pieces.
  Axes order;
};

inline std::optional<PixelShuffle> as_pixel_shuffle(const Shuffle& shuffle, const Shape& image) {
  const auto pieces = image.size() == 4 && image[3].is_known()
                          ? cut(&shuffle, {image[0] * image[1], image[2], image[3]})
                          : std::nullopt;
  if (!pieces || pieces->count_on(0) != 1 || pieces->count_on(1) != 1 || pieces->memory[0] != 0)
    return {};
  const int columns = index_of(pieces->memory, 1);
  const Dim block = product(pick(pieces->sizes, pieces->memory.range(1, columns)));
  if (block == 1 || !exact_quotient(image[3], block * block)) return {};
  Axes order = pieces->memory.without(columns).from(1);
  for (int& piece : order) piece -= 2;
  return PixelShuffle{block, pieces->sizes.from(2), order};
}

/// Emits the elements of `x`, which lie in the order `from`, in the order `to`.
inline Value reorder(Value x, Order from, Order to, const Shape& shape) {
  if (from == to || x.size() == 0) return reshape(x, shape);
  const std::optional<Pieces> pieces = cut(from, (to ? to : from)->shape);
  if (!pieces && (!from || !to)) {
    refuse(
        x.graph().arena, ErrorCode::OpenDimension,
        {"the axes of ", x.shape(), " cannot be told apart at every size; pin them with --shape"});
  }
  if (!pieces) return reorder(reorder(x, from, nullptr, {x.size()}), nullptr, to, shape);
  const Axes wanted =
      to ? pieces_by_axis(*pieces, to->permutation) : all_axes(pieces->sizes.size());
  const Shuffle shuffle =
      simplest_shuffle(pick(pieces->sizes, pieces->memory), pick(inverse(pieces->memory), wanted));
  // The axes of either side may serve as they are, which saves a reshape.
  constexpr int kUsualRank = 5;
  if (const auto permutation =
          x.rank() <= kUsualRank ? as_permutation(shuffle, x.shape(), shape) : std::nullopt) {
    return reshape(transpose(x, *permutation), shape);
  }
  const Shuffle back{pick(shuffle.shape, shuffle.permutation), inverse(shuffle.permutation)};
  if (const auto permutation =
          shape.size() <= kUsualRank ? as_permutation(back, shape, shape) : std::nullopt) {
    return transpose(reshape(x, pick(shape, *permutation)), inverse(*permutation));
  }
  return reshape(transpose(reshape(x, shuffle.shape), shuffle.permutation), shape);
}

}  // namespace layout
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/fuse/pixel_shuffle.hpp
// The transpose that is a DEPTH_TO_SPACE, once the weights before it have taken its channel order.

ONNX2LITE_DETAIL_BEGIN

namespace fuse {

/// `x` with its channels, seen as `sizes`, in another order. The convolution that makes them takes
/// that into its weights. Null if there is none.
inline Value with_channel_order(Value x, const Shape& sizes, const Axes& order, int depth = 0) {
  constexpr int kDeepest = 8;
  const auto reordered = [&](Value list) {
    Axes permutation = order;
    permutation.push_back(sizes.size());
    return reshape(
        transpose(reshape(list, sizes + Shape{floor_div(list.size(), x.dim(3))}), permutation),
        list.shape());
  };
  const Node* node = x->uses == 1 && depth < kDeepest ? x->producer : nullptr;
  if (node && node->is(Builtin::Conv2D) && affine::has_constant_weights(*node) &&
      node->inputs[0].dim(3) == node->inputs[1].dim(3)) {
    return emit_like(*node,
                     {node->inputs[0], reordered(node->inputs[1]), reordered(node->inputs[2])}, *x);
  }
  if (!node || node->primitive->axes != AxisRule::Elementwise) return {};
  const Span<Value> inputs = x.graph().arena.copy(node->inputs);
  for (Value& operand : inputs) {
    if (operand.size() == 1) continue;
    const bool is_list =
        operand.is_constant() && operand.size() == x.dim(3) && operand.dim(-1) == x.dim(3);
    if (!is_list && operand.shape() != x.shape()) return {};
    operand = is_list ? reordered(operand) : with_channel_order(operand, sizes, order, depth + 1);
    if (!operand) return {};
  }
  return emit_like(*node, inputs, *x);
}

inline Value depth_to_space(Node& node) {
  if (!node.is(Builtin::Transpose)) return {};
  const Node* view = only_from(node.inputs[0], Builtin::Reshape);
  Value image = view ? view->inputs[0] : node.inputs[0];
  const auto shuffle = layout::as_pixel_shuffle(
      simplest_shuffle(node.inputs[0].shape(), axes_in(node.inputs[1])), image.shape());
  if (!shuffle || !KernelLimits(kDepthToSpace, node.graph()).takes(image)) return {};
  if (!keeps_order(shuffle->channels, shuffle->order))
    image = with_channel_order(image, shuffle->channels, shuffle->order);
  if (!image) return {};
  const Dim block = shuffle->block;
  const Shape shape{image.dim(0), image.dim(1) * block, image.dim(2) * block,
                    floor_div(image.dim(3), block * block)};
  return reshape(emit(kDepthToSpace, {image}, shaped_like(image, shape),
                      {{option::kBlockSize, block.number()}}),
                 node.output().shape());
}

}  // namespace fuse

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/fuse/fuse.hpp
// Merges neighbours into one operator, once the layout is settled.

ONNX2LITE_DETAIL_BEGIN

namespace fuse {

inline Value activation(Node& node) {
  if (!is_activation(node)) return {};
  const Value x = node.inputs[0];
  const Node* producer = x->uses == 1 && !is_quantized(x) ? x->producer : nullptr;
  if (!producer || !producer->has_option(option::kActivation) ||
      producer->activation() != Activation::None)
    return {};
  const Graph& graph = node.graph();
  if (!runtime_has(graph, *producer->primitive, When::Activated)) return {};
  if (producer->is(Builtin::TransposeConv) && !graph.profile.activates_transposed_convolution)
    return {};
  Node& fused = copy_of(*producer, producer->inputs, *x);
  set_option(fused, option::kActivation, node.primitive->as_activation);
  return emit(fused)[0];
}

}  // namespace fuse

namespace passes {

struct Fuse : Pass {
  static constexpr std::string_view name = "Fuse";
  static constexpr Stage stage = Stage::Fuse;

  static void run(Graph& graph) {
    using namespace fuse;
    apply_rules(graph, {Rule{"affine_into_producer", affine::into_producer},
                        Rule{"merge_factors", affine::merge_factors},
                        Rule{"merge_pads", merge_pads}, kSamePadding});
    // Scaled inputs would cost a quantized product its precision.
    const Quantize mode = graph.options.quantize;
    const bool keeps_float_products = mode == Quantize::None || mode == Quantize::Float16;
    if (keeps_float_products || !graph.options.normalizations.empty())
      apply_rules(graph, {Rule{"affine_into_consumer", affine::into_consumer}});
    apply_rules(
        graph, {Rule{"affine_as_depthwise", affine::as_depthwise},
                Rule{"fuse_activation", activation}, Rule{"zeros_for_max_pool", zeros_for_max_pool},
                Rule{"depth_to_space", depth_to_space}, kMergeViews});
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/fuse/merge_slices.hpp
// Equal slices of one tensor become one SPLIT.

ONNX2LITE_DETAIL_BEGIN

namespace passes {

struct MergeSlices : Pass {
  static constexpr std::string_view name = "MergeSlices";
  static constexpr Stage stage = Stage::Speed;

  static void run(Graph& graph) {
    apply_rules(graph, {fuse::kSamePadding, kMergeViews});
    const Span<Cut> cuts = graph.arena.array<Cut>(graph.tensor_count);
    for_each_node(graph.main, [&](const Node& node) {
      const Cut cut = cut_of(node);
      if (cut.count == 0) return;
      Cut& known = cuts[node.inputs[0]->id];
      if (known.count == 0 || (known.axis == cut.axis && known.count == cut.count))
        known = {cut.axis, cut.count, cut.part, known.seen | 1 << cut.part};
    });
    rewrite(graph, [&](Node& node) {
      const Cut cut = cut_of(node);
      const Value x = node.input(0);
      const Cut all = cut.count > 0 && x->id < cuts.size() ? cuts[x->id] : Cut();
      const bool is_same_cut = all.count != 0 && all.axis == cut.axis && all.count == cut.count;
      if (!is_same_cut || all.seen != (1 << cut.count) - 1) return;
      if (try_rule(node, "merge_slices", [&] { return part_of_split(node, cut); }))
        count_pattern(graph);
    });
  }

 private:
  struct Cut {
    int axis = 0;
    int count = 0;
    int part = 0;
    int seen = 0;  ///< A bit for each part.
  };

  /// Each slice emits the same SPLIT, and the twins merge.
  static Value part_of_split(const Node& slice, const Cut& cut) {
    Graph& graph = slice.graph();
    const Span<TensorInfo> parts = graph.arena.array<TensorInfo>(cut.count, *slice.output());
    Node& split = new_node(graph, kSplit, {dim_scalar(graph, cut.axis), slice.inputs[0]}, parts,
                           {{option::kNumSplits, cut.count}});
    return emit(split)[cut.part];
  }

  /// Which of how many equal parts a slice is, if a SPLIT can make it.
  static Cut cut_of(const Node& node) {
    constexpr int kMostParts = 4;  // XNNPACK's limit in LiteRT 2.19.
    if (!node.is(Builtin::Slice) || !node.inputs[1].is_constant() || worked_axes(node).size() != 1)
      return {};
    const Value x = node.inputs[0];
    const int axis = worked_axes(node)[0];
    const std::optional<Dim> count = exact_quotient(x.dim(axis), node.output().dim(axis));
    const std::optional<Dim> part =
        exact_quotient(dims_in(node.inputs[1])[axis], node.output().dim(axis));
    if (!count || !part || !x.dim(axis).is_known() || count->number() > kMostParts) return {};
    if (!KernelLimits(kSplit, node.graph()).takes(x) || x.rank() > rank_limit(kSplit, node.graph()))
      return {};
    return {axis, static_cast<int>(count->number()), static_cast<int>(part->number())};
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/fuse/lower_for_speed.hpp
// Of two equally right forms, the one that XNNPACK runs, or runs faster.

ONNX2LITE_DETAIL_BEGIN
namespace lower_for_speed {

/// XNNPACK and the GPU delegate have no BROADCAST_TO, but their MUL broadcasts.
inline Value broadcast_by_product(Node& node) {
  constexpr int64_t kMostOnes = 64;
  const Value x = node.input(0);
  const Shape& shape = node.output().shape();
  if (!node.is(Builtin::BroadcastTo) || x.type() != Type::Float32 || x->constant ||
      !all_known(shape) || !all_known(x.shape()))
    return {};
  if (node.origin && node.origin->must_keep_infinity) return {};  // The builtin MUL clamps it.
  Shape repeats = shape;
  for (int axis = 0; axis < shape.size(); ++axis)
    repeats[axis] = floor_div(shape[axis], x.dim(axis));
  return product(repeats).number() <= kMostOnes ? x * full(node.graph(), x.type(), repeats, 1)
                                                : Value();
}

/// MIRROR_PAD works out the source of each element on its own (kernels/mirror_pad.cc).
inline Value mirror_by_slices(Node& node) {
  constexpr int64_t kWidest = 4;
  constexpr int64_t kFewElements = 4096;
  if (!node.is(Builtin::MirrorPad) || !node.inputs[1].is_constant()) return {};
  Value x = node.inputs[0];
  const auto [before, after] = widths_of(node);
  if (!all_known(x.shape()) || x.size().number() < kFewElements ||
      any_of(before + after, [](Dim width) { return width.number() > kWidest; }))
    return {};
  for (int axis = x.rank(); axis-- > 0;) {
    PerAxis<Value> parts;
    for (int64_t i = -before[axis].number(); i <= after[axis].number(); ++i) {
      const Dim source = i < 0 ? -i : x.dim(axis) - 1 - i;
      parts.push_back(i == 0 ? x : slice_axis(x, axis, source, 1));
    }
    x = concat(parts, axis);
  }
  return x;
}

/// Dealing an image's channels out to several tensors would copy one element at a time.
inline Value deal_by_transpose(Node& node) {
  const Value x = node.input(1);
  const Node* view = node.is(Builtin::Split) ? x.made_by(Builtin::Reshape) : nullptr;
  if (!view) return {};
  const int count = node.outputs.size();
  const bool has_split_channels = view->inputs[0].rank() == 4 && x.rank() == 5 && x.dim(3) != 1;
  const bool deals_single_elements = x.dim(-1) == count && node.output().dim(-1) == 1;
  if (!has_split_channels || !deals_single_elements) return {};
  const Value rows = transpose(reshape(x, {node.output().size(), count}), {1, 0});
  if (Node* moved = rows.made_by(Builtin::Transpose))
    moved->reason = "it is faster than splitting single elements off";
  const Span<Value> parts = node.graph().arena.array<Value>(count);
  for (int i = 0; i < count; ++i)
    parts[i] = reshape(slice_axis(rows, 0, i, 1), node.output().shape());
  replace(node, parts);
  return {};
}

}  // namespace lower_for_speed

namespace passes {

struct LowerForSpeed : Pass {
  static constexpr std::string_view name = "LowerForSpeed";
  static constexpr Stage stage = Stage::Speed;

  static void run(Graph& graph) {
    using namespace lower_for_speed;
    PerAxis<Rule> rules;
    if (graph.profile.broadcasts_by_product)
      rules.append({Rule{"broadcast_by_product", broadcast_by_product}});
    if (graph.profile.runs_on_xnnpack)
      rules.append({Rule{"mirror_by_slices", mirror_by_slices},
                    Rule{"deal_by_transpose", deal_by_transpose}});
    if (!rules.empty()) apply_rules(graph, rules);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/weights.hpp
// Constants as the integers that kernels take.

ONNX2LITE_DETAIL_BEGIN

inline bool is_symmetric(Value integers) {
  return all_of(integers->quantization->zero_points, [](int32_t zero) { return zero == 0; });
}

/// The integers of an encoded constant as int8 or uint8, if its scales vary along `axis` at most.
inline Value stored_integers(Value x, int axis, Type type = Type::Int8) {
  if (!is_encoded(x)) return {};
  Graph& graph = x.graph();
  const ConstantView view(graph.arena, *x->constant, x.shape());
  const Constant& cut = *view.finish();
  if (!cut.scales || !view.scales_only_along(axis)) return {};
  const auto shift = static_cast<int32_t>(lowest_integer(type) - lowest_integer(cut.stored));
  const int64_t count = view.scales_only_along(-1) ? 1 : x.dim(axis).number();
  const Span<float> scales = graph.arena.array<float>(count);
  const Span<int32_t> zero_points = graph.arena.array<int32_t>(count);
  for (int i = 0; i < count; ++i) {
    scales[i] = view.scale_at(axis, i);
    zero_points[i] = view.zero_point_at(axis, i) + shift;
    if (!(scales[i] > 0) || !std::isnormal(scales[i])) return {};
  }
  Constant raw = cut.raw();
  if (shift != 0) {
    const Array bytes = Array::allocate(graph.arena, cut.stored, raw.size());
    read(raw, 0, bytes);
    std::for_each(bytes.at(0), bytes.at(bytes.size()), [](uint8_t& byte) { byte ^= 0x80; });
    raw = *constant_of(graph.arena, {type, bytes.size(), bytes.bytes()});
  }
  return constant(
      graph,
      {type, x.shape(), graph.arena.make(Quantization{scales, zero_points, std::max(axis, 0)})},
      raw);
}

/// The same integers with a scale for each position of an axis.
inline Value with_scales(Value integers, int axis, FunctionRef<float(int)> scale_at) {
  Graph& graph = integers.graph();
  const Span<float> scales = graph.arena.array<float>(integers.dim(axis).number());
  for (int i = 0; i < scales.size(); ++i) scales[i] = scale_at(i);
  const Quantization quantization{scales, graph.arena.array<int32_t>(scales.size()), axis};
  return constant(graph, {integers.type(), integers.shape(), graph.arena.make(quantization)},
                  *integers->constant);
}

inline float channel_scale(Value integers, int64_t channel) {
  return integers->quantization->scales[channel % integers->quantization->scales.size()];
}

/// Visits the elements of a constant with their position along an axis, a piece at a time.
template <class Visit>
void for_each_weight(Value x, int axis, Visit visit) {
  constexpr int64_t kPiece = 256;
  const int64_t size = x.size().number();
  // A view may repeat a few numbers any number of times.
  Graph& graph = x.graph();
  if (static_cast<uint64_t>(size) >
      graph.options.limits.folded_bytes / sizeof(float) + 4 * graph.model_bytes) {
    refuse(graph.arena, ErrorCode::LimitExceeded,
           {"quantizing a constant of ", x.shape(), " would take more than Limits::folded_bytes"});
  }
  const int64_t run = product(x.shape().from(axis + 1)).number();
  const int64_t channels = x.dim(axis).number();
  float piece[kPiece];
  int64_t channel = 0;
  for (int64_t first = 0, in_run = 0; first < size; first += kPiece) {
    const int64_t count = std::min(kPiece, size - first);
    read(*x->constant, first, Array(Type::Float32, count, reinterpret_cast<const uint8_t*>(piece)));
    for (int64_t i = 0; i < count; ++i) {
      visit(first + i, channel, piece[i]);
      if (++in_run < run) continue;
      in_run = 0;
      channel = channel + 1 == channels ? 0 : channel + 1;
    }
  }
}

/// Rounds weights to int8 with a scale for each position of an axis, none below `least`. Encoded
/// weights keep the size of their steps, and so their integers, where they can.
inline Value rounded_weights(Value x, int axis, Span<const float> least = {}) {
  Graph& graph = x.graph();
  const Span<float> scales = graph.arena.array<float>(x.dim(axis).number());
  for_each_weight(x, axis, [&](int64_t, int64_t channel, float weight) {
    scales[channel] = std::max(scales[channel], std::fabs(weight));
  });
  const ConstantView view(graph.arena, *x->constant, x.shape());
  for (int i = 0; i < scales.size(); ++i) {
    require(graph, std::isfinite(scales[i]), {"infinite weights cannot be quantized"});
    const float old =
        is_encoded(x) && view.scales_only_along(axis) ? std::fabs(view.scale_at(axis, i)) : 0;
    scales[i] = std::max(
        {scales[i] <= old * 127.25F ? old : scales[i] / 127, least.empty() ? 0 : least[i], 1e-12F});
  }
  const Array integers = Array::allocate(graph.arena, Type::Int8, x.size().number());
  for_each_weight(x, axis, [&](int64_t i, int64_t channel, float weight) {
    integers.set_integer(
        i, std::max<int64_t>(quantized_number(weight, scales[channel], 0, Type::Int8), -127));
  });
  return with_scales(constant(graph, {Type::Int8, x.shape()}, *constant_of(graph.arena, integers)),
                     axis, [&](int i) { return scales[i]; });
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/grid.hpp
// The grid of integers that covers a range.

ONNX2LITE_DETAIL_BEGIN

/// The reals that a quantized type stands for.
struct Grid {
  Type type = Type::Undefined;
  const Quantization* quantization = nullptr;

  static Grid of(Value x) { return {x.type(), x->quantization}; }

  /// It includes 0. int16 kernels take no zero point.
  static Grid covering(Arena& arena, Range range, Type type) {
    range = range.with(0);
    if (type == Type::Int16)
      return {type,
              per_tensor(arena, static_cast<float>(std::max(range.magnitude() / 32767, 1e-12)), 0)};
    const auto scale = static_cast<float>(std::max((range.high - range.low) / 255, 1e-12));
    return {type, per_tensor(arena, scale,
                             static_cast<int32_t>(
                                 quantized_number(-range.low, scale, lowest_integer(type), type)))};
  }

  explicit operator bool() const { return quantization != nullptr; }
  bool operator==(const Grid& other) const {
    return type == other.type && same_quantization(quantization, other.quantization);
  }

  double scale() const { return quantization->scales[0]; }
  int32_t zero_point() const { return quantization->zero_points[0]; }
  Range range() const {
    return {static_cast<double>(lowest_integer(type) - zero_point()) * scale(),
            static_cast<double>(highest_integer(type) - zero_point()) * scale()};
  }

  /// The same reals as int8 or uint8.
  Grid as(Arena& arena, Type other) const {
    if (type == other || size_of(type) != 1) return *this;
    return {other, per_tensor(arena, quantization->scales[0],
                              zero_point() + (other == Type::Int8 ? -128 : 128))};
  }
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/chains.hpp
// Rules that shorten chains of QUANTIZE, DEQUANTIZE and RELABEL. All are exact.

ONNX2LITE_DETAIL_BEGIN
namespace chains {

/// The node on other operands, with its result on a grid.
inline Value emit_on(const Node& node, Span<const Value> inputs, Grid grid) {
  const TensorInfo result{grid.type, node.output().shape(), grid.quantization};
  const bool pads_with_zero = node.is(Builtin::PadV2) && is_all(inputs[2], grid.zero_point());
  return pads_with_zero ? emit(kPad, inputs.first(2), result) : emit_like(node, inputs, result);
}

/// The int8 tensor that a uint8 one was shifted from, or the reverse; else `x`.
inline Value unshifted(Value x) {
  const Node* shift = x.made_by(Builtin::Quantize);
  const Value source = shift ? shift->inputs[0] : Value();
  return is_quantized(source) && Grid::of(source).as(x.graph().arena, x.type()) == Grid::of(x)
             ? source
             : x;
}

/// Floats or integers, rounded to a grid.
inline Value onto(Value x, const Grid& grid) {
  Arena& arena = x.graph().arena;
  if (const Node* widening = x.made_by(Builtin::Dequantize)) x = widening->inputs[0];
  if (!is_quantized(x)) return quantize(x, grid.type, grid.quantization);
  if (Grid::of(x) == grid) return x;
  x = unshifted(x);
  const Node* rounding = x.made_by(Builtin::Quantize);
  if (rounding && x.type() != grid.type && Grid::of(x).as(arena, grid.type) == grid)
    x = rounding->inputs[0];
  if (x.is_constant() && is_quantized(x))
    x = encoded(relabel(x, nullptr), x->quantization->scales, x->quantization->zero_points,
                PerAxis<int64_t>::filled(x.rank(), 0));
  // The kernel has no way from int16 to uint8 (kernels/quantize.cc).
  if (x.type() == Type::Int16 && grid.type == Type::Uint8) x = onto(x, grid.as(arena, Type::Int8));
  return quantize(x, grid.type, grid.quantization);
}

/// uint8 is moved as int8 if the shifts around it then cancel, or the target has no kernel for it.
inline Value select_in_int8(const Node& node) {
  const Value y = node.output();
  if (y.type() != Type::Uint8 || !is_quantized(y) || !only_selects(node)) return {};
  const Node* rounding = node.inputs[0].made_by(Builtin::Quantize);
  if (KernelLimits(node).takes(y) && (!rounding || rounding->inputs[0].type() == Type::Uint8))
    return {};
  const Grid grid = Grid::of(y).as(node.graph().arena, Type::Int8);
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  for (int i = 0; i < inputs.size(); ++i) {
    if (carries_data(node, i)) inputs[i] = onto(inputs[i], grid);
  }
  return onto(emit_on(node, inputs, grid), Grid::of(y));
}

inline Value shorten(Node& node) {
  if (const Value selected = select_in_int8(node)) return selected;
  const Value x = node.input(0);
  if (node.is(Builtin::Quantize)) {
    const bool is_chain =
        x.made_by(Builtin::Dequantize) ||
        (x.made_by(Builtin::Quantize) && (unshifted(x) != x || unshifted(node.output()) == x));
    return is_chain || Grid::of(x) == Grid::of(node.output()) ? onto(x, Grid::of(node.output()))
                                                              : Value();
  }
  if (node.is(Builtin::Dequantize) && is_quantized(x) && unshifted(x) != x)
    return dequantize(unshifted(x));
  const bool is_idle = node.is(Builtin::Relabel) &&
                       (x.made_by(Builtin::Relabel) || Grid::of(x) == Grid::of(node.output()));
  return is_idle ? relabel(x, node.output()->quantization) : Value();
}

/// int8 stands in for uint8; see select_in_int8().
inline bool moves_quantized(const Node& node, Type type) {
  return KernelLimits(node).takes_quantized(type == Type::Uint8 ? Type::Int8 : type);
}

/// Plain integers that are only moved keep the quantization that they had before, or get after.
inline Value relabeled_upstream(Value x, const Quantization* quantization, int depth) {
  constexpr int kDeepest = 16;
  const Node* node = depth < kDeepest ? x->producer : nullptr;
  if (!node || is_quantized(x) || !only_selects(*node) || !moves_quantized(*node, x.type()))
    return relabel(x, quantization);
  const Span<Value> inputs = x.graph().arena.copy(node->inputs);
  const int next = node->inputs.size() > 1 && carries_data(*node, 1)
                       ? std::max(depth + 1, kDeepest - 3)
                       : depth + 1;
  for (int i = 0; i < inputs.size(); ++i) {
    if (carries_data(*node, i)) inputs[i] = relabeled_upstream(inputs[i], quantization, next);
  }
  const TensorInfo info{x.type(), x.shape(), quantization};
  if (!node->is(Builtin::Pad)) return emit_like(*node, inputs, info);
  return emit(kPadWith, {inputs[0], inputs[1], relabel(scalar_like(x, 0), quantization)},
              info);  // PAD would fill in the zero point.
}

inline Value carry_labels(Node& node) {
  const Value x = node.input(0);
  if (node.is(Builtin::Relabel) && is_quantized(node.output()) && x->producer &&
      only_selects(*x->producer)) {
    return relabeled_upstream(x, node.output()->quantization, 0);
  }
  // Towards an output, where the label then stays.
  const bool gives_positions = node.has(Trait::kGivesPositions);
  const bool picks_from_one =
      is_rearrangement(node) || is_any_of(node, {Builtin::Slice, Builtin::MaxPool2D});
  const Node* unlabel = gives_positions || picks_from_one ? x.made_by(Builtin::Relabel) : nullptr;
  if (!unlabel || is_quantized(x) || !is_quantized(unlabel->inputs[0])) return {};
  const bool has_kernel = gives_positions ? KernelLimits(node).takes(unlabel->inputs[0])
                                          : moves_quantized(node, x.type());
  if (!has_kernel) return {};
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  inputs[0] = unlabel->inputs[0];
  if (gives_positions) return emit_like(node, inputs, *node.output());
  return relabel(emit_like(node, inputs, shaped_like(inputs[0], node.output().shape())), nullptr);
}

inline constexpr Rule kShorten{"shorten_conversions", shorten};
inline constexpr Rule kCarryLabels{"carry_labels", carry_labels};

}  // namespace chains
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/precision.hpp
// Which nodes stay float, and why.

ONNX2LITE_DETAIL_BEGIN

/// Null unless the options or its builder keep the node float.
inline const char* reason_to_keep_float(const Node& node) {
  const Options& options = node.graph().options;
  if (node.precision == Precision::KeptFloat) return "--keep-float asks for it";
  const bool spares_delicate = needs_calibration(options.quantize) && !options.integer_only;
  if (node.precision == Precision::Delicate && spares_delicate)
    return "it is composed of steps that lose too much in integers; --integer-only quantizes them";
  return nullptr;
}

/// A transpose follows its neighbours, since the layout put it there and not the model.
inline bool stays_float(const Node& node) {
  return node.primitive->axes != AxisRule::Transpose &&
         (node.lacks_integer_form || reason_to_keep_float(node));
}

/// For messages and the report.
inline const char* why_float(const Node& node) {
  if (stays_float(node)) return node.lacks_integer_form ? node.reason : reason_to_keep_float(node);
  return node.is(Builtin::Dequantize) ? "it hands floats to an output or a float operator"
                                      : "its input is not quantized";
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/ranges.hpp
// Where the ranges of tensors come from: from samples, or from their operands' ranges.

ONNX2LITE_DETAIL_BEGIN

/// Measures ranges by running the graph. See calibration.hpp.
class Calibrator : public AnyCalibrator {
 public:
  Calibrator() : AnyCalibrator{{ONNX2LITE_EXCEPTIONS != 0}} {}

  /// Fills in the range of each float tensor, by its id, for a grid of so many steps. It may also
  /// adjust the biases.
  virtual void measure(Graph& graph, Span<Range> ranges, int steps) = 0;

 protected:
  ~Calibrator() = default;
};

inline Range range_of_constant(Value x) {
  Range range;
  for_each_weight(flatten(x), 0,
                  [&](int64_t, int64_t, float number) { range = range.with(number); });
  return range;
}

inline Range activated(Range range, Activation activation) {
  if (!range.is_known()) return range;
  const Range bounds = bounds_of(activation);
  return {std::clamp(range.low, bounds.low, bounds.high),
          std::clamp(range.high, bounds.low, bounds.high)};
}

namespace intervals {

using RangeOf = FunctionRef<Range(Value)>;

inline Range of_weighted_sums(const Node& node, const Weighted& at, Range input) {
  const Value weights = node.inputs[at.weights];
  const Value bias = node.input(at.bias);
  if (!input.is_known() || !weights.is_constant() || (bias && !bias.is_constant())) return {};
  const Range x = input.with(0);  // The padding.
  const Span<Range> sums = node.graph().arena.array(node.output().dim(-1).number(), Range{0, 0});
  if (bias) {
    for_each_weight(bias, 0, [&](int64_t, int64_t channel, float number) {
      sums[channel] = {number, number};
    });
  }
  for_each_weight(weights, at.channel_axis, [&](int64_t, int64_t channel, float w) {
    sums[channel] = {sums[channel].low + std::min(w * x.low, w * x.high),
                     sums[channel].high + std::max(w * x.low, w * x.high)};
  });
  Range result;
  for (const Range& sum : sums) result = result.with(sum);
  return result;
}

inline Range of_function(const Node& node, Range a, RangeOf range_of) {
  constexpr int kSamples = 255;
  const double parameter = node.option(option::kAlpha).real();
  const Range b = node.inputs.size() > 1 ? range_of(node.inputs[1]) : Range{parameter, parameter};
  Range result;
  for (int i = 0; b.is_known() && i <= kSamples; ++i) {
    const double x = a.low + (a.high - a.low) * i / kSamples;
    for (const double other : {b.low, b.high})
      result = result.with(node.primitive->element->real(x, other));
  }
  return result;
}

inline Range of_sum(Dim terms, double largest_term) {
  const double most = largest_term * static_cast<double>(bounds_of(terms).high);
  return {-most, most};
}

inline Range before_activation(const Node& node, RangeOf range_of) {
  if (const std::optional<Weighted> at = weighted(node))
    return of_weighted_sums(node, *at, range_of(node.inputs[at->data]));
  const Primitive& primitive = *node.primitive;
  if (primitive.ranges && primitive.ranges->results.is_known()) return primitive.ranges->results;
  const Value x = data_of(node);
  Range a = range_of(x);
  if (!a.is_known()) return {};
  if (primitive.element && primitive.element->real) return of_function(node, a, range_of);
  if (node.is(Builtin::Sum))
    return of_sum(floor_div(x.size(), node.output().size()), a.magnitude());
  if (node.is(Builtin::BatchMatMul))
    return of_sum(x.dim(-1), a.magnitude() * range_of(node.inputs[1]).magnitude());
  const bool stays_within =
      node.has(Trait::kMovesData) || node.has(Trait::kSelects) || node.has(Trait::kAverages);
  if (!stays_within) return {};
  for (int i = 1; primitive.axes == AxisRule::Join && i < node.inputs.size(); ++i) {
    const Range part = range_of(node.inputs[i]);
    a = part.is_known() ? a.with(part) : kAllValues;
  }
  return a;
}

}  // namespace intervals

/// Interval arithmetic: what a node can give, from what its operands can be.
inline Range bound_of(const Node& node, intervals::RangeOf range_of) {
  return activated(intervals::before_activation(node, range_of), node.activation());
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/grid_choice.hpp
// Which grid each float tensor is headed for.

ONNX2LITE_DETAIL_BEGIN

class GridChoice {
 public:
  /// A `type` lets it choose grids that the model does not have.
  GridChoice(Graph& graph, Type type) : graph_(graph), type_(type), entries_(graph.arena) {}

  bool may_choose() const { return type_ != Type::Undefined; }
  Type type() const { return type_; }

  void set_range(Value x, Range range) { entry(x).range = range; }
  void pin(Value x, Grid grid) {
    entry(x).grid = grid;
    entry(x).is_pinned = true;
  }

  Range range_of(Value x) {
    if (x.is_constant()) return range_of_constant(x);
    const Node* widening = x.made_by(Builtin::Dequantize);
    return widening && is_quantized(widening->inputs[0]) ? Grid::of(widening->inputs[0]).range()
                                                         : entry(x).range;
  }

  /// The grid to which the model itself rounds every use of `x`.
  Grid demanded(Value x) {
    return entry(x).is_mixed && !entry(x).is_pinned ? Grid() : entry(x).grid;
  }

  /// Whether every use of `x` ends in an integer kernel.
  bool feeds_integers(Value x) { return entry(x).is_read && !entry(x).has_float_reader; }

  Grid chosen(Value x) {
    if (const Grid grid = demanded(x); grid || !may_choose()) return grid;
    const Range range = range_of(x);
    return range.is_known() ? Grid::covering(graph_.arena, range, type_) : Grid();
  }

  /// Gives each tensor with no range yet that of interval arithmetic.
  void bound_ranges() {
    for_each_node(graph_.main, [&](const Node& node) {
      const Value y = node.output();
      if (y.type() != Type::Float32 || data_of(node).type() != Type::Float32 ||
          entry(y).range.is_known())
        return;
      set_range(y, bound_of(node, [&](Value x) { return range_of(x); }));
    });
  }

  /// Carries each QUANTIZE back through the nodes that commute with it.
  void trace_demands(const Block& block) {
    for (const Value y : block.outputs) demand(y, {}, false);
    for (int i = block.nodes.size(); i-- > 0;) {
      const Node& node = *block.nodes[i];
      for (const Block* body : node.bodies) trace_demands(*body);
      const Value y = node.output();
      const bool passes = commutes_with_rounding(node) && y.type() == Type::Float32;
      // What joins or clips tensors is best computed on the grid of its result.
      const AxisRule rule = node.primitive->axes;
      const bool sets_grid = passes && (rule == AxisRule::Elementwise || rule == AxisRule::Join);
      if (const Grid grid = sets_grid ? chosen(y) : Grid()) pin(y, grid);
      Grid grid = passes ? demanded(y) : Grid();
      if (node.is(Builtin::Quantize)) grid = Grid::of(y).as(graph_.arena, Type::Int8);
      const bool takes_integers =
          passes ? grid || feeds_integers(y) : will_compute_on_integers(node);
      for (const Value x : node.inputs) demand(x, grid, takes_integers);
      if (!may_choose()) continue;
      narrow(node);
      cut_flat_ends(node);
    }
  }

 private:
  struct Entry {
    Grid grid;
    Range range;
    Range limit;  ///< Beyond it a later QUANTIZE saturates.
    bool is_read = false;
    bool is_mixed = false;
    bool is_pinned = false;
    bool has_float_reader = false;
  };

  Entry& entry(Value x) {
    if (entries_.size() <= x->id) entries_.resize(x->id + 1);
    return entries_[x->id];
  }

  bool will_compute_on_integers(const Node& node) const {
    return may_choose() && !stays_float(node) && KernelLimits(node).takes_quantized(type_) &&
           !takes_any_rank(node);
  }

  void demand(Value x, Grid grid, bool takes_integers) {
    if (!x || x->constant) return;
    entry(x).has_float_reader |= !takes_integers;
    if (entry(x).is_pinned) return;
    Entry& known = entry(x);
    known.is_mixed |= std::exchange(known.is_read, true) && !(known.grid == grid);
    known.grid = grid;
  }

  /// Inputs that the next QUANTIZE would saturate on need no room on the grid.
  void narrow(const Node& node) {
    const Grid next = demanded(node.output());
    const Range limit = next ? next.range() : entry(node.output()).limit;
    const Value x = node.input(0);
    if (!limit.is_known() || !x || x->uses > 1 || x->constant || x.type() != Type::Float32) return;
    const Range needed = preimage(node, limit);
    if (!needed.is_known()) return;
    const Range known = entry(x).range;
    entry(x).limit = needed;
    set_range(x, known.is_known()
                     ? Range{std::max(known.low, needed.low), std::min(known.high, needed.high)}
                     : needed);
  }

  /// Where an activation has levelled off, its input needs no room on the grid either.
  void cut_flat_ends(const Node& node) {
    const Value x = node.input(0);
    const Node* gate =
        node.is(Builtin::Mul) ? only_from(node.inputs[1], Builtin::Logistic) : nullptr;
    const bool is_swish = gate && gate->inputs[0] == x;
    if (!x || x->constant || x->uses != (is_swish ? 2 : 1) || !entry(x).range.is_known()) return;
    constexpr RangeRule kSwishRanges{kAllValues, Range{-8, HUGE_VAL}};
    const RangeRule* rule = is_swish ? &kSwishRanges : node.primitive->ranges;
    if (!rule) return;
    // Twice the bits tell the tail from its end for twice as long.
    const double reach = type_ == Type::Int16 && !rule->is_exactly_level ? 2 : 1;
    const Range needed{rule->responsive.low * reach, rule->responsive.high * reach};
    const Range known = entry(x).range;
    set_range(x, {std::clamp(known.low, needed.low, needed.high),
                  std::clamp(known.high, needed.low, needed.high)});
  }

  /// The inputs that an affine map or a rectifier takes into `limit`.
  static Range preimage(const Node& node, Range limit) {
    const bool has_constant =
        (node.has(Trait::kAdds) || is_any_of(node, {Builtin::Mul, Builtin::Prelu})) &&
        node.inputs[1].is_constant();
    if ((!has_constant && !node.is(Builtin::LeakyRelu)) || node.activation() != Activation::None)
      return {};
    Range inputs;
    const auto allow = [&](double c) {
      for (const double y : {limit.low, limit.high}) {
        if (node.has(Trait::kAdds)) {
          inputs = inputs.with(node.is(Builtin::Add) ? y - c : y + c);
        } else {
          const double x = c == 0 ? 0 : y / c;
          inputs = node.is(Builtin::Mul) ? inputs.with(x)
                                         : inputs.with(std::min(x, 0.0)).with(limit.high);
        }
      }
    };
    if (has_constant) {
      for_each_weight(flatten(node.inputs[1]), 0, [&](int64_t, int64_t, float c) { allow(c); });
    } else {
      allow(node.option(option::kAlpha).real());
    }
    return inputs;
  }

  Graph& graph_;
  Type type_;
  Vector<Entry> entries_;  ///< By tensor id.
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/calibrate.hpp
// Gives the tensors the ranges that a Calibration has measured.

ONNX2LITE_DETAIL_BEGIN

namespace fuse_quantized {

/// The parts of a joined output share one scale, which is too coarse for those with small values.
inline void warn_of_mixed_ranges(Graph& graph, GridChoice& grids) {
  constexpr double kHarmfulRatio = 16;
  for (int i = 0; i < graph.main.outputs.size(); ++i) {
    const Value y = before_rearrangements(graph.main.outputs[i]);
    const Node* join = y.made_by(Builtin::Concatenation);
    if (!join || !any_of(join->inputs, [&](Value x) {
          return !x->constant &&
                 grids.range_of(x).magnitude() * kHarmfulRatio < grids.range_of(y).magnitude();
        }))
      continue;
    warn(graph, WarningCode::MixedRanges,
         {"the output ", Quoted{graph.output_ports[i].name},
          " joins values of very different ranges, and the small ones lose most of their "
          "precision; use --split-outputs"});
  }
}

inline void calibrate(Graph& graph, GridChoice& grids) {
  const Span<Range> ranges = graph.arena.array<Range>(graph.tensor_count);
  static_cast<Calibrator*>(graph.options.calibration)
      ->measure(graph, ranges, grids.type() == Type::Int8 ? 255 : 65535);
  prune(graph);
  for (const Value x : graph.main.inputs) grids.set_range(x, ranges[x->id]);
  for_each_node(graph.main, [&](const Node& node) {
    for (const Value y : node.outputs) grids.set_range(y, ranges[y->id]);
    for (const Block* body : node.bodies) {
      for (const Value x : body->inputs) grids.set_range(x, ranges[x->id]);
    }
  });
  for (const State& state : states_of(graph)) {
    const Value x = graph.main.inputs[state.input];
    const Value y = graph.main.outputs[state.output];
    const Range range = grids.range_of(x).with(grids.range_of(y));
    if (x.type() != Type::Float32 || !range.is_known()) continue;
    for (const Value end : {x, y}) grids.pin(end, Grid::covering(graph.arena, range, grids.type()));
  }
  warn_of_mixed_ranges(graph, grids);
}

}  // namespace fuse_quantized

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/integer_kernels.hpp
// Turns float nodes between quantized tensors into integer ones, where the kernels compute them
// rightly. Each becomes the integer node and a DEQUANTIZE, which the next one looks through.

ONNX2LITE_DETAIL_BEGIN

class IntegerKernels {
 public:
  IntegerKernels(Graph& graph, GridChoice& grids)
      : graph_(graph), grids_(grids), is_forced_(grids.may_choose()) {}

  /// The node's result as floats, or null, and then the node may say why.
  Value replacement(Node& node) {
    const Value x = data_of(node);
    if (x.type() != Type::Float32 || node.is(Builtin::Quantize) || node.outputs.size() != 1)
      return {};
    bool has_integers = is_forced_;
    for (int i = 0; i < node.inputs.size(); ++i)
      has_integers |= carries_data(node, i) && node.inputs[i].made_by(Builtin::Dequantize);
    has_integers |= node.is(Builtin::Gather) && is_encoded(x);
    if (!has_integers || stays_float(node)) return {};
    node_ = &node;
    const Value result = integer_form(node);
    count_pattern(graph_, static_cast<bool>(result));
    if (result && is_quantized(result) && !result->label) result->label = node.output()->label;
    return result && is_quantized(result) ? dequantize(result) : result;
  }

 private:
  Value stay(const char* reason) {
    if (node_->is(Builtin::Transpose)) return {};  // Its reason says why it is there.
    node_->lacks_integer_form = true;
    node_->reason = reason;
    return {};
  }

  /// Goes ahead at a loss only where the options ask for integers.
  bool may_lose(const char* what) {
    if (!is_forced_) return static_cast<bool>(stay(what));
    if (graph_.options.quantize == Quantize::None)
      warn(graph_, WarningCode::PrecisionLost, {"runs on integers although ", what});
    return true;
  }

  /// The integers that `x` already is, with 8-bit ones as int8.
  Value on_grid(Value x) const {
    if (x->constant) return stored_integers(x, -1);
    const Node* widening = x.made_by(Builtin::Dequantize);
    if (!widening || !is_quantized(widening->inputs[0])) return {};
    return chains::onto(widening->inputs[0],
                        Grid::of(widening->inputs[0]).as(graph_.arena, Type::Int8));
  }

  Value operand(Value x) {
    if (const Value integers = on_grid(x)) return integers;
    const Grid grid = is_forced_ ? grids_.chosen(x) : Grid();
    return grid && may_lose("an input is not quantized")
               ? chains::onto(x, grid)
               : stay(is_forced_ ? "the range of an input is unknown"
                                 : "an input is not quantized");
  }

  Grid result_grid(const Node& node) {
    if (const Grid grid = grids_.demanded(node.output())) return grid;
    const Grid grid = grids_.chosen(node.output());
    if (!grid)
      stay(is_forced_ ? "the range of its result is unknown" : "its result is not quantized");
    return grid && may_lose("its result is not quantized") ? grid : Grid();
  }

  Value integer_form(const Node& node) {
    const KernelLimits kernel(node);
    if (!kernel.takes_quantized(Type::Int8)) return stay("TFLite has no integer kernel for it");
    if (node.has(Trait::kGivesPositions)) {
      const Value x = on_grid(node.inputs[0]);
      return x && kernel.takes(x) ? emit_like(node, {x, node.inputs[1]}, *node.output()) : Value();
    }
    if (node.output().type() != Type::Float32 || node.kernel().has(Quirk::kIgnoresScales))
      return {};
    if (commutes_with_rounding(node)) return selection(node, kernel);
    const Grid grid = result_grid(node);
    if (!grid) return {};
    if (!kernel.takes_quantized(grid.type))
      return stay("TFLite has no kernel for it on these integers");
    return weighted(node) ? product(node, grid) : computation(node, grid);
  }

  // Nodes that pass integers through.

  /// Whether a clamp would change nothing on this grid.
  static bool is_idle_clamp(const Node& node, Grid grid) {
    const bool has_bound = node.has(Trait::kSelects) && node.has(Trait::kBroadcasts) &&
                           node.inputs[1].size() == 1 && node.inputs[1].is_constant();
    if ((!has_bound && !is_activation(node)) || node.inputs[0].shape() != node.output().shape())
      return false;
    const auto keeps = [&](double x) {
      return std::fabs(node.primitive->element->real(
                           x, has_bound ? elements(node.inputs[1]).real(0) : 0) -
                       x) < grid.scale() / 2;
    };
    return keeps(grid.range().low) && keeps(grid.range().high);
  }

  Value selection(const Node& node, const KernelLimits& kernel) {
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    const Value reader = node.output()->uses == 1 && node.output()->reader
                             ? node.output()->reader->output()
                             : Value();
    Grid shared;
    // A clamp at both ends makes room for a finer grid.
    bool is_shared = !bounds_of(node.primitive->as_activation).is_known();
    for (int i = 0; i < inputs.size(); ++i) {
      const bool pads_for_pool = node.is(Builtin::PadV2) && reader.made_by(Builtin::MaxPool2D);
      // The lowest integer of any grid serves a pool as well as -inf does.
      if (!carries_data(node, i) || (pads_for_pool && is_all(inputs[i], -HUGE_VAL))) continue;
      const Value integers = on_grid(inputs[i]);
      is_shared &= integers && (!shared || shared == Grid::of(integers));
      if (integers) shared = Grid::of(integers);
    }
    if (!shared && !grids_.demanded(node.output()) && graph_.options.quantize != Quantize::None) {
      // Floats that are only moved are rounded first if they will be anyway.
      const Value integers = grids_.feeds_integers(node.output()) && !inputs[0]->constant
                                 ? operand(inputs[0])
                                 : Value();
      if (!integers || node.is(Builtin::PadV2)) return {};
      shared = Grid::of(integers);
      is_shared = true;
    }
    const Grid grid = is_shared ? shared : result_grid(node);
    if (!grid) return {};
    if (!kernel.takes_quantized(grid.type))
      return stay("TFLite has no kernel for it on these integers");
    for (int i = 0; i < inputs.size(); ++i) {
      if (carries_data(node, i))
        inputs[i] = chains::onto(on_grid(inputs[i]) ? on_grid(inputs[i]) : inputs[i], grid);
    }

    return is_idle_clamp(node, grid) ? inputs[0] : chains::emit_on(node, inputs, grid);
  }

  // Nodes that compute.

  /// A constant beside `x`, if rounding it moves the result by half a step at most.
  Value constant_operand(const Node& node, Value constant, Value x, Grid result) {
    if (const Value integers = on_grid(constant); integers && integers.type() == result.type)
      return integers;
    const Range range = range_of_constant(constant);
    if (!range.is_known()) return stay("a constant is infinite");
    const Grid grid = Grid::covering(graph_.arena, range, result.type);
    double gain = node.has(Trait::kAdds) ? 1 : Grid::of(x).range().magnitude();
    if (node.is(Builtin::Prelu)) gain = -Grid::of(x).range().low;
    const bool is_exact = range.low == range.high ||
                          (!node.is(Builtin::BatchMatMul) && grid.scale() * gain <= result.scale());
    return is_exact || may_lose("rounding its constant costs more than a step")
               ? chains::onto(constant, grid)
               : Value();
  }

  /// The grid on which the kernel gives its result, where `wanted` is asked for.
  Grid grid_of_kernel(ResultScale scale, Grid input, Grid wanted) const {
    const auto spanning = [&](float step, int32_t zero_point) {
      if (wanted.type == Type::Int16)
        return Grid{wanted.type, per_tensor(graph_.arena, 0x1p-15F, 0)};
      return Grid{wanted.type, per_tensor(graph_.arena, step, zero_point)};
    };
    switch (scale) {
      case ResultScale::Same:
        return input;
      case ResultScale::Unit:
        return spanning(0x1p-8F, -128);
      case ResultScale::Signed:
        return spanning(0x1p-7F, 0);
      case ResultScale::Logs:
        return spanning(0x1p-4F, 127);
      case ResultScale::Free:
        break;
    }
    return wanted;
  }

  /// Beyond these ratios of scales a kernel aborts or XNNPACK fails (add.cc, activations.cc, and
  /// the checks of each xnn_create_*_qs8).
  static bool has_workable_scales(const Node& node, Span<const Value> inputs, Grid grid) {
    const double ratio = scale_of(inputs[0]) / grid.scale();
    const double other = inputs.size() > 1 && is_quantized(inputs[1]) ? scale_of(inputs[1]) : 0;
    switch (node.kernel().scale_bound) {
      case ScaleBound::Sum:
        return std::max(ratio, other / grid.scale()) < 0x1p13;
      case ScaleBound::Product:
        return ratio * other < 256;
      case ScaleBound::Exponent:
        return scale_of(inputs[0]) > 0x1p-24F;
      case ScaleBound::Slope:
        return ratio < 128 && std::fabs(ratio * node.option(option::kAlpha).real()) < 127;
      case ScaleBound::Growth:
        return ratio < 128;
      case ScaleBound::Ratio:
        return ratio < 128 && ratio >= 0x1p-8;
      case ScaleBound::None:
        break;
    }
    return true;
  }

  /// The integer kernel steps through the image in 1024ths of a pixel
  /// (reference/resize_bilinear.h).
  static bool resizes_exactly(const Node& node, Grid grid) {
    const int less = node.option(option::kAlignCorners).integer();
    return grid.type == Type::Int8 && all_of(Axes{1, 2}, [&](int axis) {
             return exact_quotient((node.inputs[0].dim(axis) - less) * 512,
                                   maximum(node.output().dim(axis) - less, 1))
                 .has_value();
           });
  }

  /// An average pool whose result needs a finer grid than its input's. A convolution has one.
  Value pool_as_convolution(const Node& node, Grid grid) {
    const int height = node.option(option::kFilterH).integer();
    const int width = node.option(option::kFilterW).integer();
    const Value y = node.output();
    const Value weights =
        encoded(full(graph_, Type::Int8, {1, height, width, y.dim(3)}, 1),
                graph_.arena.array(1, 1.0F / static_cast<float>(height * width)), {}, {0, 0, 0, 0});
    const Window window{Slide{height, node.option(option::kStrideH).integer()},
                        Slide{width, node.option(option::kStrideW).integer()}};
    const Value bias = full(graph_, y.type(), {y.dim(3)}, 0);
    Node& convolution = new_convolution(kDepthwiseConv2D, {node.inputs[0], weights, bias}, *y,
                                        window, Padding::Valid);
    set_option(convolution, option::kActivation, node.activation());
    return product(convolution, grid);
  }

  Value computation(const Node& node, Grid grid) {
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    Value live;
    for (int i = 0; i < inputs.size(); ++i) {
      if (!carries_data(node, i) || inputs[i].is_constant()) continue;
      live = inputs[i] = operand(inputs[i]);
      if (!live) return {};
      if (live.type() != grid.type) return stay("its input and result are of different widths");
    }
    for (int i = 0; i < inputs.size(); ++i) {
      if (!carries_data(node, i) || is_quantized(inputs[i])) continue;
      inputs[i] = live ? constant_operand(node, inputs[i], live, grid) : Value();
      if (!inputs[i]) return {};
    }
    const ResultScale scale = node.kernel().scale;
    const Grid made = grid_of_kernel(scale, Grid::of(live), grid);
    const bool is_coarse = made.scale() > 2 * grid.scale();
    if (is_coarse && node.is(Builtin::AveragePool2D) &&
        node.option(option::kPadding) == Padding::Valid && node.output().dim(3).is_known())
      return pool_as_convolution(node, grid);
    if (is_coarse && !may_lose("its kernel rounds to more than twice the model's scale")) return {};
    const bool has_fixed_scale = scale != ResultScale::Free && scale != ResultScale::Same;
    const bool is_rough = node.kernel().has(Quirk::kRoughOnIntegers) ||
                          (grid.type == Type::Int16 && has_fixed_scale) ||
                          (node.is(Builtin::ResizeBilinear) && !resizes_exactly(node, grid));
    if (is_rough && !may_lose("its integer kernel errs by more than a step")) return {};
    if (node.has(Trait::kReduces) && worked_axes(node).size() > 1 &&
        highest_rank(node) > rank_limit(node))
      return stay("at its rank it runs axis by axis, and would round and clip in between");
    if (!has_workable_scales(node, inputs, made))
      return stay("its scales are too far apart for the integer kernel");
    return chains::emit_on(node, inputs, made);
  }

  // Nodes with weights.

  static int64_t product_of_others(Value x, int axis) {
    return detail::product(x.shape().without(axis)).number();
  }

  /// Null if an element does not fit.
  Value integer_bias(Value bias, Value x, Value weights) const {
    const Array reals = elements(bias);
    const Type type = x.type() == Type::Int16 ? Type::Int64 : Type::Int32;
    const auto scale_at = [&](int64_t i) { return scale_of(x) * channel_scale(weights, i); };
    const double limit = type == Type::Int32 ? 0x1p30 : 0x1p46;
    for (int64_t i = 0; i < reals.size(); ++i) {
      if (!(std::fabs(reals.real(i) / scale_at(i)) <= limit)) return {};
    }
    const Value integers = tabulate(graph_, type, bias.shape(), [&](int64_t i) {
      return truncate(std::nearbyint(reals.real(i) / scale_at(i)));
    });
    return weights->quantization->is_per_axis()
               ? with_scales(integers, 0, scale_at)
               : relabel(integers, per_tensor(graph_.arena, scale_at(0), 0));
  }

  Value product(const Node& node, Grid grid) {
    const Weighted at = *weighted(node);
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    const Value reals = inputs[at.weights];
    const Value bias = inputs[at.bias];
    if (!reals.is_constant() || (bias && !bias.is_constant()))
      return stay("its weights are computed at run time");
    Value& x = inputs[at.data];
    Value& weights = inputs[at.weights];
    x = operand(x);
    if (!x) return {};
    if (x.type() != grid.type) return stay("its input and result are of different widths");
    weights = stored_integers(reals, at.channel_axis);
    // Only the uint8 kernels take a zero point for the weights, and only one. Behind one of those
    // another saves shifting back and forth.
    const bool has_uint8_kernel = weights && !weights->quantization->is_per_axis() &&
                                  grid.type == Type::Int8 &&
                                  KernelLimits(node).takes_quantized(Type::Uint8);
    const Node* before =
        chains::unshifted(x).type() == Type::Uint8 ? chains::unshifted(x)->producer : nullptr;
    if (weights && (!is_symmetric(weights) || (has_uint8_kernel && before && weighted(*before)))) {
      weights = has_uint8_kernel ? stored_integers(reals, -1, Type::Uint8) : Value();
    }
    if (!weights || (bias && !integer_bias(bias, x, weights))) {
      const Span<float> least = graph_.arena.array<float>(bias ? bias.size().number() : 0);
      if (bias)
        for_each_weight(bias, 0, [&](int64_t i, int64_t, float number) {
          least[i] =
              std::fabs(number) / scale_of(x) / (grid.type == Type::Int8 ? 0x1p29F : 0x1p45F);
        });
      // Beside so large a bias the weights hardly count, so coarser ones mostly change nothing.
      const double terms = static_cast<double>(product_of_others(reals, at.channel_axis));
      const bool is_harmless =
          weights && grid.type == Type::Int8 && weights.type() == Type::Int8 &&
          all_of(least, [&](float scale) {
            return terms * 255 * scale_of(x) * scale <= grid.scale() ||
                   scale <= *std::min_element(weights->quantization->scales.begin(),
                                              weights->quantization->scales.end());
          });
      if (!is_harmless && !may_lose(weights ? "its bias is too large for its scales"
                                            : "its weights are not symmetric 8-bit integers"))
        return {};
      weights = rounded_weights(reals, at.channel_axis, least);
    }
    if (any_of(weights->quantization->scales,
               [&](float scale) { return !(scale * scale_of(x) / grid.scale() < 256); }))
      return stay("its scales are too far apart for the integer kernel");
    if (weights.type() == Type::Uint8) {
      x = chains::onto(x, Grid::of(x).as(graph_.arena, Type::Uint8));
      grid = grid.as(graph_.arena, Type::Uint8);
    }
    if (bias) inputs[at.bias] = integer_bias(bias, x, weights);
    if (bias && !inputs[at.bias]) return stay("its bias is not finite");
    return chains::emit_on(node, inputs, grid);
  }

  Graph& graph_;
  GridChoice& grids_;
  bool is_forced_;
  Node* node_ = nullptr;
};

inline void use_integer_kernels(Graph& graph, GridChoice& grids) {
  grids.trace_demands(graph.main);
  IntegerKernels kernels(graph, grids);
  rewrite(graph, [&](Node& node) {
    if (!try_rule(node, chains::kShorten))
      try_rule(node, "integer_kernel", [&] { return kernels.replacement(node); });
  });
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/normalization_chains.hpp
// A BatchNormalization between two roundings, as face recognizers have it.

ONNX2LITE_DETAIL_BEGIN

namespace fuse_quantized {

/// The 1x1 depthwise convolution that a BatchNormalization has become, or null.
inline const Node* normalization_of(const Node* node) {
  const bool matches = node && node->is(Builtin::DepthwiseConv2D) &&
                       affine::has_constant_weights(*node) && !is_encoded(node->inputs[1]) &&
                       node->inputs[1].size() == node->inputs[0].dim(3) &&
                       node->inputs[0].shape() == node->output().shape();
  return matches && node->inputs[0].made_by(Builtin::Dequantize) ? node : nullptr;
}

/// Takes a normalization into the convolution before the rounding that precedes it.
inline Value fold_across_rounding(Node& node, GridChoice& grids) {
  const Node* widening =
      normalization_of(&node) ? only_from(node.inputs[0], Builtin::Dequantize) : nullptr;
  const Node* rounding = widening ? only_from(widening->inputs[0], Builtin::Quantize) : nullptr;
  const Value sums = rounding ? rounding->inputs[0] : Value();
  if (!sums || sums->uses > 1 || !sums->producer) return {};
  const Range range = Grid::of(rounding->output()).range();
  if (range.low == 0 || range.high == 0) return {};  // The rounding stands for an activation.
  const Value folded =
      affine::with_step_after(*sums->producer, {{}, flatten(node.inputs[1]), node.inputs[2]}, true);
  if (!folded) return {};
  set_option(*folded->producer, option::kActivation, node.activation());
  grids.set_range(folded, bound_of(node, [&](Value x) { return grids.range_of(x); }));
  warn(node.graph(), WarningCode::PrecisionLost,
       {"folded into the operator before it, whose own rounding and saturation are dropped"});
  return folded;
}

}  // namespace fuse_quantized

namespace passes {

/// The chain DequantizeLinear, BatchNormalization, PRelu, QuantizeLinear is three operators by
/// now, and a PRELU. This only counts them.
struct NormalizationChains : Pass {
  static constexpr std::string_view name = "NormalizationChains";
  static constexpr Stage stage = Stage::Quantize;

  static void run(Graph& graph) {
    for_each_node(graph.main, [&](const Node& node) {
      const Node* prelu =
          node.is(Builtin::Quantize) ? node.inputs[0].made_by(Builtin::Prelu) : nullptr;
      const Node* before = prelu ? prelu->inputs[0]->producer : nullptr;
      // Without a depthwise form, a normalization is a product and then a sum.
      const bool is_affine =
          before && (fuse_quantized::normalization_of(before) ||
                     (affine::step_of(before) && before->inputs[0].made_by(Trait::kScales)));
      if (is_affine) count_pattern(graph, fuse_quantized::normalization_of(before));
    });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/fuse_quantized.hpp
// Keeps a quantized model on integers, and quantizes a float one from its measured ranges.
// See docs/quantization.md.

ONNX2LITE_DETAIL_BEGIN
namespace fuse_quantized {

/// The same in operators that have integer kernels.
inline Value integer_spelling(Node& node) {
  const Value x = node.input(0);
  if (node.output().type() != Type::Float32 || node.activation() != Activation::None) return {};
  if (node.is(Builtin::Neg)) return x * -1;
  if (node.is(Builtin::Div) && node.inputs[1].is_constant()) return x * (1 / node.inputs[1]);
  if (!node.graph().options.integer_only) return {};
  const Node* root = node.is(Builtin::Div) ? node.inputs[1].made_by(Builtin::Sqrt) : nullptr;
  if (root) return x * rsqrt(root->inputs[0]);
  return node.is(Builtin::Square) ? x * x : Value();
}

/// The grid that Options::input_scales gives an input, in the type that it is to have.
inline Grid pinned_grid(Graph& graph, int input, Type otherwise) {
  const ScaleAndZeroPoint* pinned =
      setting_for(graph.options.input_scales, graph.input_ports[input].name);
  if (!pinned || graph.main.inputs[input].type() != Type::Float32) return {};
  const Type* asked = setting_for(graph.options.input_types, graph.input_ports[input].name);
  const Type type = asked && is_integer(*asked) ? *asked : otherwise;
  const int64_t zero = pinned->zero_point;
  if (!(pinned->scale > 0) || !std::isnormal(pinned->scale) || zero < lowest_integer(type) ||
      zero > highest_integer(type) || (type == Type::Int16 && zero != 0)) {
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"the scale ", pinned->scale, " and zero point ", zero, " do not suit ", type});
  }
  return {type, per_tensor(graph.arena, pinned->scale, pinned->zero_point)};
}

inline bool has_rounding(const Graph& graph) {
  bool found = false;
  for_each_node(graph.main, [&](const Node& node) {
    found |= node.has(Trait::kSetsScale) || node.is(Builtin::Dequantize) ||
             (node.is(Builtin::Gather) && is_encoded(node.inputs[0]));
  });
  return found;
}

}  // namespace fuse_quantized

namespace passes {

struct FuseQuantized : Pass {
  static constexpr std::string_view name = "FuseQuantized";
  static constexpr Stage stage = Stage::Quantize;
  static constexpr int serves = Service::kIntegerKernels;

  static void run(Graph& graph) {
    using namespace fuse_quantized;
    const Options& options = graph.options;
    const bool is_calibrated = needs_calibration(options.quantize);
    const bool is_forced = options.integer_only || is_calibrated;
    if (!is_forced && !has_rounding(graph)) return;
    apply_rules(graph, {chains::kCarryLabels, chains::kShorten});
    if (is_forced) apply_rules(graph, {Rule{"integer_spelling", integer_spelling}});
    const Type type = options.quantize == Quantize::Int16x8 ? Type::Int16 : Type::Int8;
    GridChoice grids(graph, is_forced ? type : Type::Undefined);
    if (is_calibrated) {
      calibrate(graph, grids);
    } else if (is_forced) {
      rewrite(graph, [&](Node& node) {
        try_rule(node, "fold_across_rounding", [&] { return fold_across_rounding(node, grids); });
      });
    }
    for (int i = 0; is_forced && i < graph.main.inputs.size(); ++i) {
      const Grid grid = pinned_grid(graph, i, grids.type());
      if (grid) grids.set_range(graph.main.inputs[i], grid.range());
      if (grid && size_of(grid.type) == size_of(grids.type()))
        grids.pin(graph.main.inputs[i], grid.as(graph.arena, Type::Int8));
    }
    if (is_forced) grids.bound_ranges();
    use_integer_kernels(graph, grids);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/interface/convert_interface.hpp
// Options::input_types and the like, and the quantization of integer inputs and outputs.

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct ConvertInterface : Pass {
  static constexpr std::string_view name = "ConvertInterface";
  static constexpr Stage stage = Stage::Edges;
  static constexpr int serves = Service::kEdgeTypes;

  static void run(Graph& graph) {
    const Options& options = graph.options;
    const Span<State> states = states_of(graph);
    if (options.input_types.empty() && options.output_types.empty() && states.empty() &&
        !options.integer_only && !fuse_quantized::has_rounding(graph))
      return;
    for (int i = 0; i < graph.main.inputs.size(); ++i) convert_input(graph, i);
    prune(graph);
    if (GridChoice grids(graph, Type::Undefined); !options.input_types.empty())
      use_integer_kernels(graph, grids);
    for (int i = 0; i < graph.main.outputs.size(); ++i) convert_output(graph, i);
    prune(graph);
    apply_rules(graph, {chains::kShorten});
    for (int i = 0; i < graph.main.inputs.size(); ++i) absorb_label(graph, i);
    for (const State& state : states) tie(graph, state);
    prune(graph);
    apply_rules(graph, {chains::kShorten});
    if (options.integer_only) refuse_floats(graph);
  }

 private:
  /// The type asked for, or null if it is that of `x`. One for all passes over what has no scale.
  static const Type* wanted_type(const std::vector<Named<Type>>& settings, std::string_view name,
                                 Value x, Grid grid) {
    const Type* type = setting_for(settings, name);
    if (!type || *type == x.type()) return nullptr;
    const bool is_named =
        any_of(settings, [&](const Named<Type>& setting) { return setting.name == name; });
    const bool is_possible = *type == Type::Float32 || (is_integer(*type) && size_of(*type) == 1) ||
                             *type == Type::Int16;
    if (!grid && !is_named && x.type() != Type::Float32) return nullptr;
    if (grid && is_possible) return type;
    refuse(x.graph().arena, ErrorCode::InvalidOption,
           {Quoted{name}, " cannot become ", *type,
            grid ? ""
                 : ": it has no scale, or several. Quantize the model, or pin an input's with "
                   "--input-scale"});
  }

  static Grid in_type(Arena& arena, Grid grid, Type type) {
    if (type == Type::Float32) return {type, nullptr};
    if (size_of(type) == size_of(grid.type)) return grid.as(arena, type);
    return type == Type::Int16 ? Grid{type, per_tensor(arena, grid.quantization->scales[0], 0)}
                               : Grid::covering(arena, grid.range(), type);
  }

  /// The grid that a reader rounds an input to or takes it for, also behind moves.
  static Grid grid_of_input(Graph& graph, Value x) {
    Grid found;
    for (const Node* node : graph.main.nodes) {
      if (!node->has(Trait::kSetsScale) || !is_quantized(node->output())) continue;
      Value source = node->inputs[0].current();
      while (source->producer && only_selects(*source->producer))
        source = source->producer->inputs[0].current();
      const Grid grid = Grid::of(node->output());
      if (source != x || (found && found.as(graph.arena, grid.type) == grid)) continue;
      if (found) return {};  // No one scale is the input's.
      found = grid;
    }
    return found;
  }

  static void convert_input(Graph& graph, int index) {
    const Value x = graph.main.inputs[index];
    if (!setting_for(graph.options.input_types, graph.input_ports[index].name)) return;
    const Grid pinned = fuse_quantized::pinned_grid(graph, index, Type::Int8);
    const Grid grid = pinned ? pinned : grid_of_input(graph, x);
    const Type* type =
        wanted_type(graph.options.input_types, graph.input_ports[index].name, x, grid);
    if (!type) return;
    const Grid fresh = in_type(graph.arena, grid, *type);
    replace_input(graph, index, {fresh.type, {}, fresh.quantization}, [&](Value input) {
      return x.type() == Type::Float32 ? dequantize(input)
                                       : relabel(chains::onto(input, grid), nullptr);
    });
    count_pattern(graph);
  }

  /// The quantized tensor behind an output, or null.
  static Value integers_of(Value y) {
    const bool is_wrapped = y.made_by(Builtin::Dequantize) || y.made_by(Builtin::Relabel);
    if (is_quantized(y)) return y;
    return is_wrapped && is_quantized(y->producer->inputs[0]) ? y->producer->inputs[0] : Value();
  }

  static void convert_output(Graph& graph, int index) {
    Value& y = graph.main.outputs[index];
    const Value integers = integers_of(y);
    const Type* type = wanted_type(graph.options.output_types, graph.output_ports[index].name, y,
                                   integers ? Grid::of(integers) : Grid());
    if (type) count_pattern(graph);
    if (type && *type != Type::Float32)
      y = chains::onto(integers, in_type(graph.arena, Grid::of(integers), *type));
    if (type && *type == Type::Float32) y = dequantize(integers);
    if (y.made_by(Builtin::Relabel) && integers) y = integers;
  }

  static void absorb_label(Graph& graph, int index) {
    const Value x = graph.main.inputs[index];
    const Node* reader = x->reader;
    if (!reader || !reader->is(Builtin::Relabel) || is_quantized(x)) return;
    replace_input(graph, index, *reader->output(),
                  [](Value input) { return relabel(input, nullptr); });
  }

  static void tie(Graph& graph, State state) {
    const Value x = graph.main.inputs[state.input];
    Value& y = graph.main.outputs[state.output];
    y = y.current();
    if (is_quantized(x) && (is_quantized(y) || y.type() == Type::Float32))
      y = chains::onto(y, Grid::of(x));
    if (x.type() == Type::Float32 && is_quantized(y)) y = dequantize(y);
    if (x.type() != y.type())
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the state ", Quoted{graph.input_ports[state.input].name}, " is ", x.type(),
              " but its output is ", y.type()});
  }

  static void refuse_floats(Graph& graph) {
    for_each_node(graph.main, [&](const Node& node) {
      const bool is_edge = node.is(Builtin::Dequantize) || node.is(Builtin::Quantize);
      if (is_edge ||
          (node.output().type() != Type::Float32 && data_of(node).type() != Type::Float32))
        return;
      graph.work_for(node);
      add_error(graph,
                {ErrorCode::Unsupported,
                 format(graph.arena,
                        {node.name(), " stays float, against --integer-only: ", why_float(node)})});
    });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/interface/edit_interface.hpp
// Options::normalizations and Options::split_outputs, which speak of ONNX's layout.

ONNX2LITE_DETAIL_BEGIN

namespace passes {

struct EditInterface : Pass {
  static constexpr std::string_view name = "EditInterface";
  static constexpr Stage stage = Stage::Interface;
  static constexpr int serves = Service::kEditing;

  static void run(Graph& graph) {
    if (!graph.options.normalizations.empty()) normalize_inputs(graph);
    if (graph.options.split_outputs) {
      prune(graph);
      split_outputs(graph);
      prune(graph);
    }
    prune_if_changed(graph);
  }

 private:
  static bool is_state(const Graph& graph, std::string_view input) {
    return any_of(graph.options.states, [&](const auto& tie) { return tie.name == input; });
  }

  /// It has rows, columns, and 1, 3 or 4 channels before or behind them.
  static bool is_image(Value x) {
    const auto are_colors = [](Dim size) { return size == 1 || size == 3 || size == 4; };
    return x.rank() == 4 && (are_colors(x.dim(1)) || are_colors(x.dim(3)));
  }

  /// Null if the input is to stay as it is.
  static const Normalization* normalization_for(Graph& graph, int input) {
    const std::string_view name = graph.input_ports[input].name;
    const Value x = graph.main.inputs[input];
    const auto& settings = graph.options.normalizations;
    const bool is_named = any_of(settings, [&](const auto& given) { return given.name == name; });
    if (is_named && is_state(graph, name))
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the state ", Quoted{name}, " takes no normalization"});
    const bool is_alone =
        graph.main.inputs.size() - static_cast<int>(graph.options.states.size()) == 1;
    const bool is_meant = is_named || (!is_state(graph, name) && (is_alone || is_image(x)));
    return is_meant && x.type() == Type::Float32 ? setting_for(settings, name) : nullptr;
  }

  static void normalize_inputs(Graph& graph) {
    for (int i = 0; i < graph.main.inputs.size(); ++i) {
      const Normalization* normalization = normalization_for(graph, i);
      if (!normalization) continue;
      const Value x = graph.main.inputs[i];
      x->label = nullptr;
      replace_input(graph, i, *x, [&](Value pixels) {
        return (pixels - per_channel(x, normalization->mean, 0)) /
               per_channel(x, normalization->deviation, 1);
      });
      graph.input_ports[i].is_normalized = true;
      count_pattern(graph);
    }
    if (!any_of(graph.input_ports, [](const Port& port) { return port.is_normalized; }))
      warn(graph, WarningCode::OptionIgnored,
           {"no input is a float32 image, so none is normalized"});
  }

  static Value per_channel(Value x, const std::vector<float>& numbers, double absent) {
    Graph& graph = x.graph();
    const auto count = static_cast<int64_t>(numbers.size());
    if (count <= 1) return scalar_like(x, count == 0 ? absent : numbers[0]);
    const int axis = x.rank() > 1 && x.dim(1) == count ? 1 : x.rank() - 1;
    if (axis < 0 || x.dim(axis) != count)
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the input ", x.shape(), " does not have ", count, " channels"});
    return along_axis(
        tabulate(graph, x.type(), {count}, [&](int64_t i) { return numbers.data()[i]; }), axis,
        x.rank());
  }

  /// The parts of a join, seen through the transpose behind it.
  static Span<Value> parts_of(Value y) {
    const Node* view = y.made_by(Builtin::Transpose);
    const Node* join = (view ? view->inputs[0] : y).made_by(Builtin::Concatenation);
    const Span<Value> parts =
        join && y.type() == Type::Float32 ? y.graph().arena.copy(join->inputs) : Span<Value>();
    for (Value& part : parts) part = view ? transpose(part, axes_in(view->inputs[1])) : part;
    return parts;
  }

  static void split_outputs(Graph& graph) {
    const Vector<Value> outputs = std::exchange(graph.main.outputs, Vector<Value>(graph.arena));
    const Vector<Port> ports = std::exchange(graph.output_ports, Vector<Port>(graph.arena));
    for (int i = 0; i < outputs.size(); ++i) {
      const bool is_state =
          any_of(graph.options.states, [&](const auto& tie) { return tie.value == ports[i].name; });
      const Span<Value> parts = is_state ? Span<Value>() : parts_of(outputs[i]);
      if (parts.empty()) {
        graph.main.outputs.push_back(outputs[i]);
        graph.output_ports.push_back(ports[i]);
        continue;
      }
      warn(graph, WarningCode::InterfaceChanged,
           {"the output ", Quoted{ports[i].name}, " is split into ", parts.size(), " outputs"});
      graph.main.outputs.append(parts);
      for (int k = 0; k < parts.size(); ++k)
        graph.output_ports.push_back({format(graph.arena, {ports[i].name, "_", k})});
    }
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/layout/plan.hpp
// The layout problem of a graph. Reshapes and transposes are only views of a *root*, the tensor
// that some other node made. Each making or reading of a root is a *terminal*, which has it in some
// order; a root costs one transpose for each order beyond the first. A *site* is a node or a port
// that can work in several orders, and sets those of its terminals.

ONNX2LITE_DETAIL_BEGIN
namespace layout {

struct Root;
struct Site;

struct Terminal {
  Value value;  ///< The root or a view of it.
  Root* root = nullptr;
  Site* site = nullptr;   ///< Null if the order is fixed.
  Order order = nullptr;  ///< Of the root.
  Order proposed = nullptr;
  Terminal* next = nullptr;  ///< Of the same root.
  bool is_result = false;
  static constexpr int kMostTries = 6;
  int tried_count = 0;
  Order tried[kMostTries] = {};
};

struct Root {
  Terminal* terminals = nullptr;
  Terminal* maker = nullptr;
  int64_t weight = 0;
  Value tensor;  ///< What holds it in the new graph, in the maker's order.
  int flood = 0;
  int noted = 0;

  /// A pixel shuffle behind a convolution needs no transpose, which makes it the better half of a
  /// tie.
  int64_t cost_of(Order order) const {
    const Value x = maker->value;
    return order && x.made_by(Builtin::Conv2D) && as_pixel_shuffle(*order, x.shape()) ? weight / 2
                                                                                      : weight;
  }
};

struct Site {
  Span<Terminal*> terminals;
  const Node* node = nullptr;  ///< Null for a choice between ONNX's order and `alternative`.
  Order alternative = nullptr;
  const Pieces* pieces = nullptr;
  const Pieces* proposed = nullptr;
  int vertex = 0;
};

/// For each axis of a node, a length that is not 1 if any of its tensors has one.
inline Shape frame_of(const Node& node) {
  Shape frame = node.output().shape();
  for (int axis = 0; node.primitive->axes != AxisRule::Elementwise && axis < frame.size(); ++axis) {
    if (frame[axis] == 1) frame[axis] = node.inputs[0].dim(axis);
  }
  return frame;
}

/// The sizes of the pieces in a tensor that may be broadcast, reduced, cut or extended.
inline Shape sizes_in(const Pieces& pieces, const Shape& shape, int whole_axis = -1) {
  Shape sizes = pieces.sizes;
  for (int i = 0; i < sizes.size(); ++i) {
    const int axis = pieces.axes[i];
    if (shape[axis] == 1 || axis == whole_axis || pieces.count_on(axis) == 1)
      sizes[i] = index_of(pieces.axes, axis) == i ? shape[axis] : 1;
  }
  return sizes;
}

class Plan {
 public:
  explicit Plan(Graph& target)
      : graph(target),
        orders(target.arena),
        roots(target.arena),
        sites(target.arena),
        entries_(target.arena.array<Entry>(target.tensor_count)) {
    add_ports();
    add_nodes(graph.main);
    for (int i = 0; i < outputs.size(); ++i) join_port(outputs[i], graph.main.outputs[i], false);
  }

  /// An input or output of the model.
  struct PortPlan {
    Site* site = nullptr;
    bool is_forced_last = false;

    bool is_last() const {
      return is_forced_last || (site && !keeps_order(site->pieces->sizes, site->pieces->memory));
    }
  };

  Graph& graph;
  Orders orders;
  Vector<Root*> roots;
  Vector<Site*> sites;
  Span<PortPlan> inputs;
  Span<PortPlan> outputs;

  static Axes last_permutation(Value x) {
    return x.rank() < 3 ? all_axes(x.rank()) : moving_axis(x.rank(), 1, x.rank() - 1);
  }

  Root* root_of(Value x) const { return entries_[x->id].root; }
  bool is_view(Value x) const { return entries_[x->id].depth > 0; }
  Site* site_of(const Node& node) const { return entries_[node.output()->id].site; }

  std::optional<Order> to_root(Value x, std::optional<Order> order) {
    for (; order && is_view(x); x = x->producer->inputs[0]) {
      if (x.made_by(Builtin::Transpose))
        order = orders.transposed(*order, x.shape(), inverse(axes_in(x->producer->inputs[1])));
    }
    return order;
  }

  std::optional<Order> from_root(Value x, Order order) {
    if (!is_view(x)) return order;
    const Value source = x->producer->inputs[0];
    const std::optional<Order> inner = from_root(source, order);
    return inner && x.made_by(Builtin::Transpose)
               ? orders.transposed(*inner, source.shape(), axes_in(x->producer->inputs[1]))
               : inner;
  }

  /// The order in which a site that works on `pieces` has one of its tensors.
  Order order_in(const Site& site, const Pieces& pieces, Value x, bool is_result) {
    const int rank = site.node ? site.node->output().rank() : x.rank();
    const bool has_new_last_axis =
        is_result && site.node && site.node->primitive->axes == AxisRule::LastAxis;
    return orders.of(
        sizes_in(pieces, padded_to(x.shape(), rank), has_new_last_axis ? rank - 1 : -1),
        pieces.memory);
  }

  /// Proposes that the terminal's site work so as to have the root in this order. False if it
  /// cannot.
  bool propose(const Terminal& terminal, Order order) {
    Site& site = *terminal.site;
    const std::optional<Order> seen = from_root(terminal.value, order);
    if (!seen || (!site.node && *seen && *seen != site.alternative)) return false;
    const Shape shape = site.node ? padded_to(terminal.value.shape(), site.node->output().rank())
                                  : terminal.value.shape();
    const std::optional<Pieces> pieces = cut(*seen, shape);
    if (!pieces || (site.node && !can_work_on(*site.node, *pieces, terminal.is_result)))
      return false;
    for (Terminal* other : site.terminals) {
      const std::optional<Order> needed =
          to_root(other->value, order_in(site, *pieces, other->value, other->is_result));
      if (!needed) return false;
      other->proposed = *needed;
    }
    site.proposed = graph.arena.make(*pieces);
    return true;
  }

  static void adopt(Site& site) {
    site.pieces = std::exchange(site.proposed, nullptr);
    for (Terminal* terminal : site.terminals) terminal->order = terminal->proposed;
  }

 private:
  struct Entry {
    Root* root = nullptr;
    Site* site = nullptr;  ///< Of the node that makes it.
    int depth = 0;         ///< How many views lie between it and the root.
  };

  static bool follows(const Node& node) {
    const AxisRule rule = node.primitive->axes;
    const bool is_table_lookup = rule == AxisRule::Lookup && node.inputs[0]->constant;
    if (rule == AxisRule::Fixed || is_rearrangement(node) || is_table_lookup) return false;
    const Shape frame = frame_of(node);
    return product(frame) != 1 && node.inputs[0].size() != 0 &&
           all_of(worked_axes(node), [&](int axis) { return frame[axis] != 1; });
  }

  bool can_work_on(const Node& node, const Pieces& pieces, bool is_from_result) const {
    const Shape frame = frame_of(node);
    const int last = frame.size() - 1;
    const AxisRule rule = node.primitive->axes;
    // The weights of a product take up any order of the axis that it sums over.
    const bool may_split =
        node.has(Trait::kReduces) ||
        (node.is(Builtin::FullyConnected) && node.inputs[1].is_constant() && !is_from_result);
    const Axes worked = worked_axes(node);
    for (int axis = 0; axis <= last; ++axis) {
      const int count = pieces.count_on(axis);
      if (count == 0 && frame[axis] != 1) return false;
      if (count > 1 && contains(worked, axis) && !may_split) return false;
      const auto is_unsure = [&](Value x) {
        return padded_to(x.shape(), last + 1)[axis] != 1 &&
               padded_to(x.shape(), last + 1)[axis] != frame[axis];
      };
      if (count > 1 && (rule == AxisRule::Elementwise || rule == AxisRule::Join) &&
          any_of(node.inputs, is_unsure))
        return false;
    }
    const Axes trailing = pieces.memory.from(pieces.memory.size() - pieces.count_on(last));
    if (rule == AxisRule::LastAxis &&
        any_of(trailing, [&](int piece) { return pieces.axes[piece] != last; }))
      return false;
    // Beyond 5 axes the builtins fall back on slow loops.
    const int most = std::clamp(rank_limit(node), 4, 5);
    // Legalization merges the axes that a node which only moves data does not work on.
    const bool is_any_rank = node.has(Trait::kMovesData) && worked.size() == 1;
    return pieces.sizes.size() <= (is_any_rank ? 8 : most) ||
           keeps_order(pieces.sizes, pieces.memory);
  }

  /// About the bytes that a transpose moves, and something for being an operator at all.
  static int64_t weight_of(Value x) {
    constexpr int64_t kTypicalOpenSize = 32;
    constexpr int64_t kHeaviest = int64_t{1} << 36;
    int64_t bytes = size_of(x.type());
    for (const Dim dim : x.shape())
      bytes = saturating_multiply(bytes, dim.is_known() ? dim.number() : kTypicalOpenSize);
    return std::min(bytes, kHeaviest) + 256;
  }

  Terminal* add_terminal(Value x, Site* site, bool is_result, Order order = nullptr) {
    if (is_result) {
      entries_[x->id].root = graph.arena.make(Root{});
      roots.push_back(root_of(x));
    }
    Root& root = *root_of(x);
    Terminal* terminal = graph.arena.make(
        Terminal{x, &root, site, *to_root(x, order), nullptr, root.terminals, is_result});
    if (is_result) {
      root.maker = terminal;
      root.weight = weight_of(x);
    }
    root.terminals = terminal;
    return terminal;
  }

  void add_fixed(Span<const Value> values, bool are_results) {
    for (const Value x : values) {
      if (x && !x->constant) add_terminal(x, nullptr, are_results);
    }
  }

  Site* add_site(const Node* node, const Shape& frame, int terminals) {
    Site site;
    site.node = node;
    site.terminals = graph.arena.array<Terminal*>(terminals).first(0);
    site.pieces = graph.arena.make(*cut(nullptr, frame));
    sites.push_back(graph.arena.make(site));
    return sites.back();
  }

  void attach(Site& site, Value x, bool is_result) {
    site.terminals = {site.terminals.data(), site.terminals.size() + 1};
    site.terminals.back() = add_terminal(x, &site, is_result);
  }

  Site* add_choice(Value x, const Axes& permutation) {
    Site* site = add_site(nullptr, x.shape(), 2);
    site->alternative = orders.of(x.shape(), permutation);
    return site;
  }

  PortPlan plan_port(Value x, std::string_view name) {
    const Layout* forced = setting_for(graph.options.layouts, name);
    if (x.rank() < 3 || x.size() == 0) return {};
    if (forced) return {nullptr, *forced == Layout::ChannelsLast};
    return {graph.options.io_layout == Layout::ChannelsLast ? add_choice(x, last_permutation(x))
                                                            : nullptr};
  }

  void join_port(const PortPlan& port, Value x, bool is_input) {
    if (x->constant) return;
    if (port.site) return attach(*port.site, x, is_input);
    const Order order = port.is_forced_last ? orders.of(x.shape(), last_permutation(x)) : nullptr;
    add_terminal(x, nullptr, is_input, is_input || to_root(x, order) ? order : nullptr);
  }

  void add_ports() {
    const Span<std::string_view> input_names = port_names(graph, graph.input_ports);
    const Span<std::string_view> output_names = port_names(graph, graph.output_ports);
    inputs = graph.arena.array<PortPlan>(input_names.size());
    outputs = graph.arena.array<PortPlan>(output_names.size());
    for (int i = 0; i < outputs.size(); ++i)
      outputs[i] = plan_port(graph.main.outputs[i], output_names[i]);
    for (int i = 0; i < inputs.size(); ++i)
      inputs[i] = plan_port(graph.main.inputs[i], input_names[i]);
    for (const State& state : states_of(graph)) {
      if (setting_for(graph.options.layouts, output_names[state.output]))
        inputs[state.input] = outputs[state.output];
      outputs[state.output] = inputs[state.input];
    }
    for (int i = 0; i < inputs.size(); ++i) join_port(inputs[i], graph.main.inputs[i], true);
  }

  bool add_view(const Node& node) {
    constexpr int kDeepestView = 12;
    const Value x = node.input(0);
    const Value y = node.output();
    if (!is_rearrangement(node) || x->constant || x.size() != y.size() || x.size() == 0)
      return false;
    entries_[y->id] = {root_of(x), nullptr, entries_[x->id].depth + 1};
    if (entries_[y->id].depth > kDeepestView || !to_root(y, nullptr)) entries_[y->id] = {};
    return is_view(y);
  }

  /// A node starts out in the order of an operand, so that transposes come as late as they can.
  void add_follower(const Node& node) {
    Site& site = *add_site(&node, frame_of(node), node.inputs.size() + node.outputs.size());
    entries_[node.output()->id].site = &site;
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (has_node_axes(node, i) && !node.inputs[i]->constant) {
        attach(site, node.inputs[i], false);
      } else {
        add_fixed({node.inputs[i]}, false);
      }
    }
    for (const Value y : node.outputs) attach(site, y, true);
    for (const Terminal* terminal : site.terminals) {
      if (terminal->is_result || terminal->order == terminal->root->maker->order) {
        if (terminal->value.size() == product(frame_of(node))) return;
      } else if (propose(*terminal, terminal->root->maker->order)) {
        return adopt(site);
      }
    }
  }

  void add_nodes(const Block& block) {
    for (const Node* node : block.nodes) {
      if (add_view(*node)) continue;
      if (follows(*node)) {
        add_follower(*node);
        continue;
      }
      const bool has_choice = node->is(Builtin::BatchMatMul) && !node->inputs[1]->constant &&
                              node->inputs[1].size() != 0;
      add_fixed(has_choice ? node->inputs.first(1) : node->inputs, false);
      if (has_choice) {
        const Value b = node->inputs[1];
        Site* choice = add_choice(b, moving_axis(b.rank(), b.rank() - 1, b.rank() - 2));
        entries_[node->output()->id].site = choice;
        attach(*choice, b, false);
      }
      for (const Block* body : node->bodies) {
        add_fixed(body->inputs, true);
        add_nodes(*body);
        add_fixed(body->outputs, false);
      }
      add_fixed(node->outputs, true);
    }
  }

  Span<Entry> entries_;  ///< By tensor id.
};

}  // namespace layout
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/layout/rebuild.hpp
// Emits the graph again in the orders that a plan chose.

ONNX2LITE_DETAIL_BEGIN
namespace layout {

class Rebuilder {
 public:
  explicit Rebuilder(Plan& plan) : plan_(plan), graph_(plan.graph) {}

  void run() {
    graph_.shared_nodes.clear();
    for (int i = 0; i < plan_.inputs.size(); ++i) {
      const Value x = graph_.main.inputs[i];
      const bool is_last = plan_.inputs[i].is_last();
      graph_.input_ports[i].is_channels_last = is_last;
      plan_.root_of(x)->tensor =
          is_last ? renew_input(graph_, i, *x, Plan::last_permutation(x)) : x;
    }
    rebuild(graph_.main);
    for (int i = 0; i < plan_.outputs.size(); ++i) {
      Value& y = graph_.main.outputs[i];
      const bool is_last = plan_.outputs[i].is_last();
      graph_.output_ports[i].is_channels_last = is_last;
      y = permuted(y, is_last ? Plan::last_permutation(y) : all_axes(y.rank()));
    }
    prune(graph_);
  }

 private:
  /// The new tensor for an old value, in an order that is told for that value.
  Value fetch(Value x, Order order, const Shape& shape) {
    if (x->constant) return reorder(x, nullptr, order, shape);
    const Root& root = *plan_.root_of(x);
    const std::optional<Order> needed = plan_.to_root(x, order);
    if (!needed) return reorder(fetch(x), nullptr, order, shape);
    const int known = graph_.block->nodes.size();
    const Value result = reorder(root.tensor, root.maker->order, *needed, shape);
    for (Node* added : Span<Node*>(graph_.block->nodes).from(known)) {
      if (!added->origin) added->origin = x->producer ? x->producer->origin : nullptr;
      if (added->is(Builtin::Transpose)) added->reason = why_transposed(root);
    }
    return result;
  }

  Value fetch(Value x) { return !x || x->constant ? x : fetch(x, nullptr, x.shape()); }

  Value permuted(Value x, const Axes& permutation) {
    return fetch(x, x.size() == 0 ? nullptr : plan_.orders.of(x.shape(), permutation),
                 pick(x.shape(), permutation));
  }

  const char* why_transposed(const Root& root) const {
    if (!root.tensor->producer)
      return "the input has another layout than its readers; see --io-layout";
    return graph_.origin
               ? "no order suits both the operator before it and the one behind"
               : "the output has another layout than the operator that makes it; see --io-layout";
  }

  /// Names the root after the first ONNX value that it holds.
  void label(Value x) {
    const Root& root = *plan_.root_of(x);
    if (!x->label || root.tensor->label || !root.tensor->producer) return;
    const std::optional<Order> order = plan_.from_root(x, root.maker->order);
    if (!order) return;
    Label label = *x->label;
    if (const Order moved = *order) {
      label.factors = graph_.arena.copy(pick(moved->shape, moved->permutation));
      label.order = graph_.arena.copy(inverse(moved->permutation));
    }
    root.tensor->label = graph_.arena.make(label);
  }

  /// The piece at each axis of the new tensors, or -1 for an axis of length 1. It goes by the shape
  /// in which `x` is at hand, so that it needs no reshape.
  static std::optional<Axes> slots_like(const Shape& at_hand, const Axes& memory,
                                        const Shape& sizes) {
    Axes slots;
    int next = 0;
    for (const Dim dim : at_hand) {
      while (next < memory.size() && dim != 1 && sizes[memory[next]] == 1)
        slots.push_back(memory[next++]);
      const bool matches = next < memory.size() && sizes[memory[next]] == dim;
      if (!matches && dim != 1) return {};
      slots.push_back(matches ? memory[next++] : -1);
    }
    return slots + memory.from(next);
  }

  Axes choose_slots(const Site& site, int whole_axis) const {
    const Pieces& pieces = *site.pieces;
    const int rank = site.node->output().rank();
    Axes memory;
    for (const int piece : pieces.memory) {
      if (pieces.axes[piece] != whole_axis || index_of(pieces.axes, whole_axis) == piece)
        memory.push_back(piece);
    }
    const int most = std::max(rank, 4);
    for (const bool must_be_whole : {true, false}) {
      for (const Terminal* terminal : site.terminals) {
        const Value x = terminal->value;
        if (terminal->is_result || terminal->order != terminal->root->maker->order ||
            (must_be_whole && x.size() != product(frame_of(*site.node))))
          continue;
        const std::optional<Axes> slots =
            slots_like(terminal->root->tensor.shape(), memory,
                       sizes_in(pieces, padded_to(x.shape(), rank), whole_axis));
        if (slots && slots->size() <= std::max(most, memory.size()) &&
            (whole_axis < 0 || slots->back() >= 0))
          return *slots;
      }
    }
    const bool is_plain = keeps_order(pieces.sizes, pieces.memory);
    for (int axis = 0; axis < rank && memory.size() < rank; ++axis) {
      if (pieces.count_on(axis) == 0)
        memory = memory.inserted(is_plain ? std::min(axis, memory.size()) : 0, -1);
    }
    return memory;
  }

  /// Where nothing is broadcast but single numbers, any shape will do.
  Value emit_as_at_hand(const Site& site) {
    const Node& node = *site.node;
    if (node.primitive->axes != AxisRule::Elementwise) return {};
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    Value model;
    for (const Terminal* terminal : site.terminals) {
      const bool is_whole = !terminal->is_result && terminal->value.size() == node.output().size();
      if (!model && is_whole && terminal->order == terminal->root->maker->order)
        model = terminal->root->tensor;
    }
    if (!model || model.rank() > 4 ||
        any_of(inputs, [&](Value x) { return x.size() != 1 && x.size() != model.size(); }))
      return {};
    for (Value& x : inputs)
      x = x.size() == 1
              ? fetch(x, nullptr, x.rank() == 0 || x->constant ? Shape() : ones(model.rank()))
              : fetch(x, plan_.order_in(site, *site.pieces, x, false), model.shape());
    return emit_like(node, inputs, shaped_like(node.output(), model.shape()));
  }

  Span<Value> emit_follower(const Site& site) {
    if (const Value result = emit_as_at_hand(site)) return graph_.arena.array(1, result);
    const Node& node = *site.node;
    const Pieces& pieces = *site.pieces;
    const int rank = node.output().rank();
    const int whole_axis = node.primitive->axes == AxisRule::LastAxis ? rank - 1 : -1;
    const Axes slots = choose_slots(site, whole_axis);
    const auto shape_for = [&](Value x) {
      const Shape sizes = sizes_in(pieces, padded_to(x.shape(), rank), whole_axis);
      Shape shape;
      for (const int slot : slots) shape.push_back(slot < 0 ? 1 : sizes[slot]);
      return shape;
    };
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    const bool has_live_operand = any_of(inputs, [](Value x) { return x && !x->constant; });
    for (int i = 0; i < inputs.size(); ++i) {
      if (!has_node_axes(node, i)) {
        inputs[i] = fetch(inputs[i]);
        continue;
      }
      Shape shape = shape_for(inputs[i]);
      const bool may_be_short =
          inputs[i]->constant && has_live_operand && node.has(Trait::kBroadcasts);
      while (may_be_short && !shape.empty() && shape[0] == 1) shape = shape.from(1);
      inputs[i] = fetch(inputs[i], plan_.order_in(site, pieces, inputs[i], false), shape);
    }
    if (const int count = pieces.count_on(whole_axis); count > 1) {
      const int first = pieces.sizes.size() - count;
      Axes memory{0};
      for (const int piece : pieces.memory.from(first)) memory.push_back(1 + piece - first);
      const Shape& shape = inputs[1].shape();
      inputs[1] = reshape(
          transpose(reshape(inputs[1], shape.first(1) + pieces.sizes.from(first)), memory), shape);
    }
    Axes sources;
    for (const int slot : slots) sources.push_back(slot < 0 ? -1 : pieces.axes[slot]);
    return emit_rearranged(node, inputs, sources, shape_for(node.output()));
  }

  void keep(Node& node, const Site* choice) {
    for (int i = 0; i < node.inputs.size(); ++i) {
      Value& x = node.inputs[i];
      const bool is_swapped =
          choice && i == 1 && !keeps_order(choice->pieces->sizes, choice->pieces->memory);
      x = is_swapped ? permuted(x, moving_axis(x.rank(), x.rank() - 1, x.rank() - 2)) : fetch(x);
      if (is_swapped) set_option(node, option::kAdjY, true);
    }
    for (Block* body : node.bodies) {
      for (const Value x : body->inputs) plan_.root_of(x)->tensor = x;
      rebuild(*body);
      emit_into(graph_, *body, [&] {
        for (Value& y : body->outputs) y = fetch(y);
      });
    }
    graph_.block->nodes.push_back(&node);
  }

  void rebuild(Block& block) {
    const Vector<Node*> nodes = std::exchange(block.nodes, Vector<Node*>(graph_.arena));
    emit_into(graph_, block, [&] {
      for (Node* node : nodes) {
        graph_.work_for(*node);
        const Site* site = plan_.site_of(*node);
        const bool is_view = plan_.is_view(node->output());
        const bool follows = site && site->node;
        if (!is_view && !follows) keep(*node, site);
        const Span<Value> results = follows ? emit_follower(*site) : node->outputs;
        for (int i = 0; i < results.size(); ++i) {
          const Value y = node->outputs[i];
          if (!is_view) plan_.root_of(y)->tensor = results[i];
          label(y);
          if (y->defines_symbols && (is_view || follows)) redirect(y, fetch(y));
        }
      }
    });
    graph_.work_for_no_node();
  }

  Plan& plan_;
  Graph& graph_;
};

}  // namespace layout
ONNX2LITE_DETAIL_END

// ---- onnx2lite/support/min_cut.hpp
// A minimum cut, by Dinic's algorithm.

ONNX2LITE_DETAIL_BEGIN

class MinCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr int64_t kUncuttable = kHuge;

  explicit MinCut(Arena& arena) : vertices_(arena), edges_(arena), stack_(arena) { clear(); }

  void clear() {
    edges_.clear();
    vertices_.clear();
    vertices_.resize(2);
  }

  int add_vertex() {
    vertices_.push_back({});
    return vertices_.size() - 1;
  }

  /// The cut costs `weight` more if `from` is on the source's side and `to` on the sink's.
  void add_edge(int from, int to, int64_t weight) {
    edges_.push_back({to, std::exchange(vertices_[from].first, edges_.size()), weight});
    edges_.push_back({from, std::exchange(vertices_[to].first, edges_.size()), 0});
  }

  /// Of equally good cuts it finds the one with the fewest vertices on the sink's side.
  void solve() {
    while (measure_distances()) saturate_shortest_paths();
  }

  bool is_with_sink(int vertex) const { return vertices_[vertex].distance >= 0; }

 private:
  struct Vertex {
    int first = -1;
    int untried = -1;
    int distance = -1;  ///< To the sink, along edges with room.
  };

  /// The reverse of edge e is e ^ 1.
  struct Edge {
    int to;
    int next;
    int64_t room;
  };

  bool measure_distances() {
    for (Vertex& vertex : vertices_) {
      vertex.distance = -1;
      vertex.untried = vertex.first;
    }
    vertices_[kSink].distance = 0;
    stack_.clear();
    stack_.push_back(kSink);
    for (int i = 0; i < stack_.size(); ++i) {
      const Vertex& vertex = vertices_[stack_[i]];
      for (int e = vertex.first; e >= 0; e = edges_[e].next) {
        if (edges_[e ^ 1].room == 0 || vertices_[edges_[e].to].distance >= 0) continue;
        vertices_[edges_[e].to].distance = vertex.distance + 1;
        stack_.push_back(edges_[e].to);
      }
    }
    return vertices_[kSource].distance >= 0;
  }

  void saturate_shortest_paths() {
    stack_.clear();
    while (true) {
      const int at = stack_.empty() ? kSource : edges_[stack_.back()].to;
      Vertex& vertex = vertices_[at];
      if (at == kSink) {
        int64_t flow = kUncuttable;
        for (const int e : stack_) flow = std::min(flow, edges_[e].room);
        for (const int e : stack_) {
          edges_[e].room -= flow;
          edges_[e ^ 1].room += flow;
        }
        stack_.clear();
      } else if (vertex.untried < 0) {
        if (stack_.empty()) return;
        vertex.distance = -2;  // A dead end.
        stack_.pop_back();
      } else if (const Edge& edge = edges_[vertex.untried];
                 edge.room > 0 && vertices_[edge.to].distance == vertex.distance - 1) {
        stack_.push_back(vertex.untried);
      } else {
        vertex.untried = edge.next;
      }
    }
  }

  Vector<Vertex> vertices_;
  Vector<Edge> edges_;
  Vector<int> stack_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/layout/search.hpp
// Lowers the cost of a plan. An order floods from a root through the sites that can take it, and a
// minimum cut decides which of them do.

ONNX2LITE_DETAIL_BEGIN
namespace layout {

class Search {
 public:
  explicit Search(Plan& plan)
      : plan_(plan),
        cut_(plan.graph.arena),
        proposed_(plan.graph.arena),
        queue_(plan.graph.arena),
        orders_(plan.graph.arena) {}

  void run() {
    constexpr int kMostRounds = 48;
    bool has_gained = false;
    for (int round = 0; round < kMostRounds; ++round) {
      if (propose_everywhere()) {
        has_gained |= decide();
      } else if (std::exchange(has_gained, false)) {
        forget_tries();
      } else {
        return;
      }
    }
  }

 private:
  struct Wave {
    Root* root;
    Order order;
  };

  static bool has_tried(const Terminal& terminal, Order order) {
    return terminal.tried_count == Terminal::kMostTries ||
           contains(Span<const Order>(terminal.tried, terminal.tried_count), order);
  }

  static void note_try(Terminal& terminal, Order order) {
    if (!has_tried(terminal, order)) terminal.tried[terminal.tried_count++] = order;
  }

  void forget_tries() {
    for (Site* site : plan_.sites) {
      for (Terminal* terminal : site->terminals) terminal->tried_count = 0;
    }
  }

  /// Floods of one round stay apart, so that each is a choice between two states.
  void flood(Root& start, Order order) {
    const int first = proposed_.size();
    ++flood_;
    queue_.clear();
    queue_.push_back({&start, order});
    for (int i = 0; i < queue_.size(); ++i) {
      const Wave wave = queue_[i];
      Root& root = *wave.root;
      if (root.flood >= first_flood_ && root.flood != flood_) {
        while (proposed_.size() > first) proposed_.pop_back()->proposed = nullptr;
        return;
      }
      if (std::exchange(root.flood, flood_) == flood_) continue;
      for (Terminal* terminal = root.terminals; terminal; terminal = terminal->next) {
        if (!terminal->site || terminal->site->proposed || terminal->order == wave.order ||
            !plan_.propose(*terminal, wave.order))
          continue;
        proposed_.push_back(terminal->site);
        for (const Terminal* other : terminal->site->terminals) {
          if (other->proposed != other->order) queue_.push_back({other->root, other->proposed});
        }
      }
    }
    for (const Wave& wave : queue_) {
      if (std::exchange(wave.root->noted, flood_) == flood_) continue;
      for (Terminal* terminal = wave.root->terminals; terminal; terminal = terminal->next)
        note_try(*terminal, wave.order);
    }
  }

  /// The different orders of a root's terminals.
  void collect_orders(const Root& root, bool with_proposals) {
    orders_.clear();
    for (const Terminal* terminal = root.terminals; terminal; terminal = terminal->next) {
      for (const Order order :
           {terminal->order, with_proposals ? next_order(*terminal) : terminal->order}) {
        if (!contains(orders_, order)) orders_.push_back(order);
      }
    }
  }

  bool propose_everywhere() {
    proposed_.clear();
    first_flood_ = flood_ + 1;
    for (Root* root : plan_.roots) {
      collect_orders(*root, false);
      for (const Terminal* t = root->terminals; t && orders_.size() > 1; t = t->next) {
        const auto other = t->site && t->site->alternative
                               ? plan_.to_root(t->value, t->site->alternative)
                               : std::nullopt;
        if (other && !contains(orders_, *other)) orders_.push_back(*other);
      }
      for (const Order order : orders_) {
        bool is_new = false;
        for (const Terminal* t = root->terminals; t; t = t->next)
          is_new |= t->site && t->order != order && !has_tried(*t, order);
        if (is_new && root->flood < first_flood_) flood(*root, order);
      }
    }
    return flood_ >= first_flood_;
  }

  static Order next_order(const Terminal& terminal) {
    return terminal.site && terminal.site->proposed ? terminal.proposed : terminal.order;
  }

  /// An order costs if any terminal keeps it, or any adopts it. Adopting is the sink's side.
  void add_cost(const Root& root, Order order) {
    for (const Terminal* t = root.terminals; t; t = t->next) {
      if (t->order == order && next_order(*t) == order) return;
    }
    const int kept = cut_.add_vertex();
    const int adopted = cut_.add_vertex();
    cut_.add_edge(kept, MinCut::kSink, root.cost_of(order));
    cut_.add_edge(MinCut::kSource, adopted, root.cost_of(order));
    for (const Terminal* t = root.terminals; t; t = t->next) {
      if (t->order == order) cut_.add_edge(t->site->vertex, kept, MinCut::kUncuttable);
      if (next_order(*t) == order) cut_.add_edge(adopted, t->site->vertex, MinCut::kUncuttable);
    }
  }

  bool decide() {
    cut_.clear();
    for (Site* site : proposed_) site->vertex = cut_.add_vertex();
    for (const Root* root : plan_.roots) {
      if (root->flood < first_flood_) continue;
      collect_orders(*root, true);
      for (const Order order : orders_) add_cost(*root, order);
    }
    cut_.solve();
    bool has_gained = false;
    for (Site* site : proposed_) {
      if (cut_.is_with_sink(site->vertex)) {
        Plan::adopt(*site);
        has_gained = true;
      }
      site->proposed = nullptr;
    }
    return has_gained;
  }

  Plan& plan_;
  MinCut cut_;
  Vector<Site*> proposed_;
  Vector<Wave> queue_;
  Vector<Order> orders_;
  int flood_ = 0;
  int first_flood_ = 1;
};

}  // namespace layout
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/layout/choose_layout.hpp
// Chooses the order in memory of every tensor so that the fewest bytes are transposed.
// See docs/layout.md.

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct ChooseLayout : Pass {
  static constexpr std::string_view name = "ChooseLayout";
  static constexpr Stage stage = Stage::Layout;
  static constexpr int serves = Service::kLayouts;

  static void run(Graph& graph) {
    prune_if_changed(graph);
    const int before = count_transposes(graph);
    layout::Plan plan(graph);
    constexpr const char* kSearchRule = "search_layouts";
    if (may_apply(graph, kSearchRule)) {
      layout::Search(plan).run();
      note_applied(graph, kSearchRule);
    }
    layout::Rebuilder(plan).run();
    graph.passes.back().matched = before;
    graph.passes.back().rewritten = std::max(before - count_transposes(graph), 0);
  }

 private:
  static int count_transposes(const Graph& graph) {
    int count = 0;
    for_each_node(graph.main,
                  [&](const Node& node) { count += node.is(Builtin::Transpose) ? 1 : 0; });
    return count;
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/targets/accelerators.hpp
// Why an accelerator leaves a node to the CPU.

ONNX2LITE_DETAIL_BEGIN

namespace accelerators {

inline const char* objection_to_types(const Node& node, const Accelerator& device) {
  const Value x = data_of(node);
  if (!device.takes_floats && (!is_quantized(x) || node.output().type() == Type::Float32))
    return "it has a tensor that is not quantized";
  const bool is_plain_integer = !is_float(x.type()) && !is_quantized(x);
  if (is_plain_integer && !is_any_of(node, device.builtins_on_integers))
    return "it computes with plain integers";
  return x.type() == Type::Int16 && !device.takes_int16 ? "it computes in int16" : nullptr;
}

inline const char* objection_to_window(const Node& node, const Accelerator& device) {
  const Value x = data_of(node);
  const bool multiplies_depth =
      node.option(option::kDepthMultiplier).integer() > 1 && x.dim(3) != 1;
  if (multiplies_depth && !device.takes_depth_multipliers) return "its depth multiplier is above 1";
  const int stride =
      std::max(node.option(option::kStrideW).integer(), node.option(option::kStrideH).integer());
  if (stride > device.largest_stride && !node.is(Builtin::Conv2D)) return "a stride is too large";
  if (node.option(option::kDilationW) != node.option(option::kDilationH) &&
      !device.takes_unequal_dilations)
    return "its dilations differ";
  return x.dim(0) != 1 && !device.takes_batches ? "its batch is not 1" : nullptr;
}

}  // namespace accelerators

/// Null if the accelerator takes the node.
inline const char* objection_of(const Accelerator& device, const Node& node) {
  if (!is_any_of(node, device.builtins)) return "the accelerator has no such operator";
  if (highest_rank(node) > 4) return "it has more than 4 axes";
  if (!all_known(node.output().shape())) return "its shape is open; pin it with --shape";
  if (const char* objection = accelerators::objection_to_types(node, device)) return objection;
  const bool slices = is_any_of(node, {Builtin::Slice, Builtin::StridedSlice});
  if (slices && node.output().rank() < device.least_sliced_rank)
    return "it slices a tensor of too few axes";
  for (const Accelerator::VersionCap& cap : device.version_caps) {
    if (node.is(cap.builtin) && version_of(node).number > cap.highest)
      return "its operator version is too new";
  }
  return node.has_option(option::kStrideW) ? accelerators::objection_to_window(node, device)
                                           : nullptr;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/legalize/check_target.hpp
// Says what the target's accelerator leaves to the CPU.

ONNX2LITE_DETAIL_BEGIN

namespace passes {

struct CheckTarget : Pass {
  static constexpr std::string_view name = "CheckTarget";
  static constexpr Stage stage = Stage::Inspect;

  static void run(Graph& graph) {
    if (!graph.profile.accelerator) return;
    for_each_node(graph.main, [&](const Node& node) {
      graph.work_for(node);
      if (const char* objection = objection_of(*graph.profile.accelerator, node))
        warn(graph, WarningCode::RunsOnCpu, {node.name(), " runs on the CPU: ", objection});
    });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/legalize/types.hpp
// Takes each type that a kernel lacks through one that it has.

ONNX2LITE_DETAIL_BEGIN

namespace legalize_types {

/// Operators that give the right bits whether or not the integers are taken as signed.
inline bool ignores_sign(const Node& node) {
  return node.has(Trait::kMovesData) || node.has(Trait::kIgnoresSign);
}

inline bool is_exact_in(const Node& node, Type type, Type carrier) {
  return holds(carrier, type) || (is_integer(type) && is_integer(carrier) &&
                                  size_of(carrier) == size_of(type) && ignores_sign(node));
}

inline Type carrier_for(const Node& node, const KernelLimits& kernel, Type type) {
  for (const Type carrier : {Type::Int32, Type::Int64, Type::Float32}) {
    if (kernel.takes(carrier) && is_exact_in(node, type, carrier)) return carrier;
  }
  if (type == Type::Uint64 && kernel.takes(Type::Int64)) return Type::Int64;
  return is_integer(type) && kernel.takes(Type::Int32) ? Type::Int32 : Type::Float32;
}

/// Whether a value is known to be one that `carrier` holds. Refuses a constant that is not.
inline bool is_narrow(Value x, Type carrier) {
  if (const Node* widening = x.made_by(Builtin::Cast))
    return holds(carrier, widening->inputs[0].type());
  if (!x.is_constant()) return x.is_symbolic();
  const Array array = elements(x);
  double limit = is_float(carrier) ? 0x1p24 : static_cast<double>(highest_integer(carrier));
  if (is_float(x.type())) limit = FLT_MAX;
  for (int64_t i = 0; i < array.size(); ++i) {
    const double number = array.real(i);
    if (!std::isfinite(number) || (number <= limit && number >= -limit - 1)) continue;
    unsupported(x.graph(), {"the constant ", number, " does not fit into ", carrier,
                            ", in which this is computed"});
  }
  return true;
}

/// CAST takes no uint64 (kernels/cast.cc), and TFLite Micro's gives no bool.
inline Value legal_cast(Value x, Type type) {
  Graph& graph = x.graph();
  if (x.type() == type || x.is_constant()) return cast(x, type);
  if (x.type() == Type::Uint64)
    return legal_cast(emit(kBitcast, {x}, {Type::Int64, x.shape()}), type);
  if (type == Type::Uint64) return emit(kBitcast, {legal_cast(x, Type::Int64)}, {type, x.shape()});
  return type == Type::Bool && !graph.profile.casts_to_bool ? not_equal(cast(x, Type::Float32), 0)
                                                            : cast(x, type);
}

/// TFLite Micro turns uint8 only from and into int8 (micro/kernels/quantize_common.cc).
inline void requantize_through_int8(Node& node) {
  const Value x = node.inputs[0];
  const Value y = node.output();
  const Value unsigned_end = y.type() == Type::Uint8 ? y : x;
  if (unsigned_end.type() != Type::Uint8 || x.type() == Type::Int8 || y.type() == Type::Int8)
    return;
  const Value between = quantize(
      x, Type::Int8,
      per_tensor(node.graph().arena, scale_of(unsigned_end), zero_point_of(unsigned_end) - 128));
  replace(node, quantize(between, y.type(), y->quantization));
}

inline void legalize(Node& node) {
  Graph& graph = node.graph();
  const KernelLimits kernel(node);
  const Value x = data_of(node);
  const Type type = x.type();
  if (node.is(Builtin::Cast) && !is_quantized(x) && !is_quantized(node.output()) && !node.is_kept) {
    if (type == Type::Uint64 && is_float(node.output().type()))
      warn(graph, WarningCode::PrecisionLost, {"uint64 values from 2^63 on are read as negative"});
    return replace(node, legal_cast(x, node.output().type()));
  }
  if (node.is(Builtin::Quantize) && !graph.profile.quantizes_to_uint8)
    return requantize_through_int8(node);
  if (!kernel.exists() || kernel.takes(x) || is_quantized(x)) return;
  const Type carrier = carrier_for(node, kernel, type);
  if (!kernel.takes(carrier)) return;
  const Span<Value> inputs = graph.arena.copy(node.inputs);
  const bool is_exact = is_exact_in(node, type, carrier);
  bool are_narrow = true;
  for (int i = 0; i < inputs.size(); ++i) {
    if (!carries_data(node, i)) continue;
    are_narrow &= is_exact || is_narrow(inputs[i], carrier);
    inputs[i] = legal_cast(inputs[i], carrier);
  }
  const bool may_grow = is_float(type) || node.is(Builtin::Pow) || is_float(carrier);
  if (!is_exact && (!are_narrow || may_grow)) {
    warn(graph, WarningCode::PrecisionLost,
         {"there is no ", node.name(), " for ", type, ", so it is computed in ", carrier});
  }

  const bool gives_data = node.output().type() == type && !node.has(Trait::kGivesPositions);
  const Span<TensorInfo> infos = graph.arena.array<TensorInfo>(node.outputs.size());
  for (int i = 0; i < infos.size(); ++i) infos[i] = *node.outputs[i];
  if (gives_data) infos[0].type = carrier;
  const Span<Value> results =
      graph.arena.copy(emit(new_node(graph, *node.primitive, inputs, infos, node.options)));
  if (gives_data) results[0] = legal_cast(results[0], type);
  replace(node, results);
  count_pattern(graph);
}

}  // namespace legalize_types

namespace passes {

struct LegalizeTypes : Pass {
  static constexpr std::string_view name = "LegalizeTypes";
  static constexpr Stage stage = Stage::Types;

  static void run(Graph& graph) {
    rewrite(graph, [](Node& node) { legalize_types::legalize(node); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/legalize/compose_missing.hpp
// Builtins that the target lacks, from those that it has.

ONNX2LITE_DETAIL_BEGIN
namespace compose_missing {

inline Value tiled(Value x, const Shape& shape) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim times = floor_div(shape[axis], x.dim(axis));
    const Shape parts{product(x.shape().first(axis)), 1, product(x.shape().from(axis))};
    x = reshape(broadcast_to(reshape(x, parts), parts.with(1, times)),
                x.shape().with(axis, shape[axis]));
  }
  return x;
}

inline Value composed(Node& node) {
  const Value x = node.input(0);
  const Value y = node.output();
  if (node.is(Builtin::Cast) && x.type() == Type::Uint8 && !KernelLimits(node).takes(x)) {
    return cast(dequantize(relabel(x, per_tensor(node.graph().arena, 1, 0))), y.type());
  }
  if (node.kernel().is_internal() || (KernelLimits(node).exists() && !is_too_new(node))) return {};
  switch (node.builtin()) {
    case Builtin::Gelu:
      if (node.option(option::kApproximate) != 0)
        return x * sigmoid(x * (square(x) * 0.044715 + 1) * (2 * std::sqrt(2 / kPi)));
      return x * (erf_by_tanh(x * kRootOfHalf) * 0.5 + 0.5);
    case Builtin::ReluN1To1:
      return minimum(maximum(x, -1), 1);
    case Builtin::Sign:
      return cast(x > 0, x.type()) - cast(x < 0, x.type());
    case Builtin::Tile:
      return tiled(x, y.shape());
    case Builtin::ReduceAny:
      return reduce_max(cast(x, Type::Float32), axes_in(node.inputs[1])) > 0;
    case Builtin::ReduceAll:
      return reduce_min(cast(x, Type::Float32), axes_in(node.inputs[1])) > 0;
    case Builtin::Pow: {
      // A negative base gives NaN either way, unless the exponent is whole.
      const std::optional<double> exponent = uniform_number(node.inputs[1]);
      return exponent && *exponent != std::floor(*exponent) && x.shape() == y.shape()
                 ? exp(log(x) * *exponent)
                 : Value();
    }
    default:
      return {};
  }
}

}  // namespace compose_missing

namespace passes {

struct ComposeMissing : Pass {
  static constexpr std::string_view name = "ComposeMissing";
  static constexpr Stage stage = Stage::Compose;

  static void run(Graph& graph) {
    const bool has_every_builtin =
        graph.profile.kernels == &Kernel::litert && graph.oldest_release == INT_MAX;
    if (!has_every_builtin) apply_lowering(graph, compose_missing::composed);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/legalize/guard_empty.hpp
// Some kernels die, fail or give wrong shapes on an empty tensor. They get one row of zeros
// instead, which is cut off their result again.

ONNX2LITE_DETAIL_BEGIN

namespace guard_empty {

inline Value with_one_row_at_least(Value x, const Axes& axes, bool must_be_zeros) {
  Shape wanted = x.shape();
  Shape added = zeros(x.rank());
  for (const int axis : axes) {
    wanted[axis] = maximum(x.dim(axis), 1);
    added[axis] = wanted[axis] - x.dim(axis);
  }
  // The spare row of the layer before serves again.
  const Node* cut = must_be_zeros ? nullptr : x.made_by(Builtin::Slice);
  if (cut && cut->inputs[0].shape() == wanted && is_all(cut->inputs[1], 0)) return cut->inputs[0];
  return pad(x, zeros(x.rank()), added);
}

/// A result that is empty at every size needs only its shape. ADD and MUL crash on an empty
/// constant.
inline Value always_empty(Node& node) {
  const Value y = node.output();
  if (node.primitive->axes != AxisRule::Elementwise || y.size() != 0) return {};
  Graph& graph = node.graph();
  const Constant& nothing = *constant_of(graph.arena, {y.type(), 0, nullptr});
  return reshape(constant(graph, shaped_like(y, {0}), nothing), y.shape());
}

inline Value guarded(Node& node) {
  if (const Value empty = always_empty(node)) return empty;
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  const bool sums_padding = is_any_of(node, {Builtin::Sum, Builtin::BatchMatMul});
  Shape shape = node.output().shape();
  for (int i = 0; i < inputs.size(); ++i) {
    const Axes axes = endangered_axes(node, i);
    if (axes.empty()) continue;
    inputs[i] = with_one_row_at_least(inputs[i], axes, sums_padding);
    // The axes of a product's result come from both operands.
    const bool fills_every_axis = node.kernel().fragile_axis == EmptyAxis::Any;
    for (const int axis : fills_every_axis ? all_axes(shape.size()) : axes) {
      if (may_be_empty(node.graph(), shape[axis])) shape[axis] = maximum(shape[axis], 1);
    }
  }
  if (same_elements(inputs, node.inputs)) return {};
  if (node.is(Builtin::TransposeConv)) inputs[0] = dim_list(node.graph(), shape);
  const Value y = emit_like(node, inputs, shaped_like(node.output(), shape));
  return slice(y, zeros(y.rank()), node.output().shape());
}

}  // namespace guard_empty

namespace passes {

struct GuardEmptyTensors : Pass {
  static constexpr std::string_view name = "GuardEmptyTensors";
  static constexpr Stage stage = Stage::Guards;

  static void run(Graph& graph) {
    if (graph.symbols.count > 0 && graph.profile.has_open_sizes)
      apply_lowering(graph, guard_empty::guarded);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/legalize/compute_sizes.hpp
// Sizes that depend on open dimensions are computed in the graph: in int32 where that is enough.

ONNX2LITE_DETAIL_BEGIN

namespace compute_sizes {

/// A bound on the length of an axis, and on a tensor that is reshaped, that keeps a size with a
/// small factor or addend in int32.
inline constexpr int64_t kLargestUsualSize = int64_t{1} << 28;

/// Emits formulas as tensors of one element.
class Calculator {
 public:
  Calculator(Graph& graph, AssumedBounds& bounds)
      : graph_(graph), bounds_(bounds), atoms_(graph.arena) {}

  Value computed(Value x) {
    if (!x || !x.is_symbolic()) return x;
    const Span<const Dim> dims = dims_in(x);
    Vector<Value> parts(graph_.arena);
    for (int i = 0; i < dims.size();) {
      int count = 1;
      while (i + count < dims.size() && dims[i].is_known() && dims[i + count].is_known()) ++count;
      parts.push_back(dims[i].is_known()
                          ? numbers(dims.from(i).first(count), x.type())
                          : cast(of_dim(dims[i], type_for(dims[i], x.type())), x.type()));
      i += count;
    }
    return reshape(concat(parts, 0), x.shape());
  }

 private:
  bool stays_within(Dim dim, int64_t limit) {
    const Bounds bounds = bounds_.of(dim);
    return bounds.low >= -limit && bounds.high <= limit;
  }

  /// Sums and products may wrap on the way, as long as the result fits.
  Type type_for(Dim dim, Type wanted) {
    if (wanted == Type::Int32 || stays_within(dim, INT32_MAX)) return Type::Int32;
    return is_float(wanted) && !stays_within(dim, kHuge - 1) ? Type::Float32 : Type::Int64;
  }

  /// A Dim saturates earlier than an int64, and later than an int32.
  Value numbers(Span<const Dim> dims, Type type) {
    const Type widest = is_signed(type) ? type : Type::Int64;
    return tabulate(graph_, type, {dims.size()}, [&](int64_t i) {
      const int64_t number = dims[i].number();
      if (number == kHuge) return highest_integer(widest);
      if (number == -kHuge) return lowest_integer(widest);
      return std::clamp(number, lowest_integer(widest), highest_integer(widest));
    });
  }

  Value of_dim(Dim dim, Type type) {
    if (dim.is_known()) return numbers({dim}, type);
    Value sum;
    for (const Term& term : dim.formula().terms) {
      Value part = numbers({term.coefficient}, type);
      for (const Atom* atom : term.atoms) part = cast(of_atom(*atom), type) * part;
      sum = sum ? sum + part : part;
    }
    return sum;
  }

  Value of_leaf(const Atom& atom) {
    const Value source = Value(atom.source).current();
    if (atom.kind == Atom::Kind::Size) return slice_axis(runtime_shape(source), 0, atom.index, 1);
    const Value element =
        cast(slice_axis(flatten(computed(source)), 0, atom.index, 1), Type::Int64);
    return cast(minimum(maximum(element, static_cast<double>(atom.bounds.low)),
                        static_cast<double>(atom.bounds.high)),
                Type::Int32);
  }

  Value of_operation(const Atom& atom) {
    const bool is_narrow = stays_within(atom.a, INT32_MAX) && stays_within(atom.b, INT32_MAX);
    const Type type = is_narrow ? Type::Int32 : Type::Int64;
    const Value a = of_dim(atom.a, type);
    const Value b = of_dim(atom.b, type);
    if (atom.kind == Atom::Kind::Minimum) return minimum(a, b);
    if (atom.kind == Atom::Kind::Maximum) return maximum(a, b);
    // The kernel fails on a divisor of 0, even where nothing reads the quotient.
    const bool may_be_zero = bounds_of(atom.b).low == 0 && may_be_empty(graph_, atom.b);
    return exact_floor_div(a, may_be_zero ? maximum(b, 1) : b);
  }

  Value of_atom(const Atom& atom) {
    if (atoms_.size() <= atom.id) atoms_.resize(atom.id + 1);
    const Value known = atoms_[atom.id];
    if (known && (!known->producer || known->producer->block->is_open)) return known;
    const Value result = atom.is_leaf() ? of_leaf(atom) : of_operation(atom);
    atoms_[atom.id] = result;
    return result;
  }

  Graph& graph_;
  AssumedBounds& bounds_;
  Vector<Value> atoms_;  ///< By id.
};

/// For each formula, by id, whether it counts elements of a tensor of the main block.
inline Span<bool> counting_formulas(Graph& graph) {
  const Span<bool> counts = graph.arena.array<bool>(graph.symbols.count);
  const auto note = [&](Dim dim) {
    if (!dim.is_known() && dim.formula().id < counts.size()) counts[dim.formula().id] = true;
  };
  for (const Node* node : graph.main.nodes) {
    for (const Dim dim : node->output().shape()) note(dim);
    if (node->primitive->axes == AxisRule::Reshape) note(node->inputs[0].size());
  }
  return counts;
}

}  // namespace compute_sizes

namespace passes {

struct ComputeSizes : Pass {
  static constexpr std::string_view name = "ComputeSizes";
  static constexpr Stage stage = Stage::Sizes;
  using Needs = Passes<GuardEmptyTensors>;

  static void run(Graph& graph) {
    if (graph.symbols.count == 0 || !graph.profile.has_open_sizes) return;
    lower_primitives(graph);  // What that emits may need sizes too.
    const Span<bool> counts_elements = compute_sizes::counting_formulas(graph);
    const auto as_usual = [&](Dim dim, Bounds bounds) {
      const Atom* atom = as_atom(dim);
      const int id = dim.formula().id;
      const bool is_size = (atom && atom->kind == Atom::Kind::Size) ||
                           (id < counts_elements.size() && counts_elements[id]);
      if (!is_size) return bounds;
      return Bounds{std::max(bounds.low, -compute_sizes::kLargestUsualSize),
                    std::min(bounds.high, compute_sizes::kLargestUsualSize)};
    };
    AssumedBounds bounds(graph.arena, as_usual);
    compute_sizes::Calculator calculator(graph, bounds);
    substitute_operands(graph, [&](Value x) { return calculator.computed(x); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/legalize/narrow_integers.hpp
// No device computes in int64, so there it becomes int32, at the interface too.

ONNX2LITE_DETAIL_BEGIN

namespace passes {

struct NarrowIntegers : Pass {
  static constexpr std::string_view name = "NarrowIntegers";
  static constexpr Stage stage = Stage::Integers;

  static void run(Graph& graph) {
    if (graph.profile.computes_in_int64) return;
    const auto narrow_ports = [&](Span<const Value> values, Span<const Port> ports) {
      for (int i = 0; i < values.size(); ++i) {
        if (values[i].type() != Type::Int64) continue;
        warn(graph, WarningCode::InterfaceChanged,
             {Quoted{ports[i].name}, " is int32, not int64, on this target"});
        count_pattern(graph);
      }
    };
    narrow_ports(graph.main.inputs, graph.input_ports);
    narrow_ports(graph.main.outputs, graph.output_ports);
    for (const Value x : graph.main.inputs) narrow(x);
    bool has_warned = false;
    rewrite(graph, [&](Node& node) {
      for (Value& x : node.inputs) x = narrow(x);
      for (Block* body : node.bodies) narrow_block(*body);
      if (node.is(Builtin::Where)) return keep_wide(node);  // Its type is no choice.
      if (node.output().type() == Type::Int64 && !node.has(Trait::kMovesData) &&
          !node.is(Builtin::Cast) && !std::exchange(has_warned, true)) {
        warn(graph, WarningCode::PrecisionLost,
             {"from here on int64 is computed in int32 on this target"});
      }
      for (const Value y : node.outputs) narrow(y);
      if (node.is(Builtin::Cast) && !is_quantized(node.output()))
        replace(node, cast(node.inputs[0], node.output().type()));
    });
    narrow_block(graph.main);
  }

 private:
  static Value narrow(Value x) {
    if (!x || x.type() != Type::Int64 || x.made_by(Builtin::Where)) return x;
    // Exporters write the ends of int64 for "no limit".
    if (x.is_constant() && x.size() == 1 && std::fabs(elements(x).real(0)) >= 0x1p63)
      return full(x.graph(), Type::Int32, x.shape(),
                  elements(x).real(0) > 0 ? INT32_MAX : INT32_MIN);
    if (x->constant) {
      legalize_types::is_narrow(x, Type::Int32);  // It refuses one that is not.
      return cast(x, Type::Int32);
    }
    x->type = Type::Int32;
    return x;
  }

  static void narrow_block(Block& block) {
    for (const Value x : block.inputs) narrow(x);
    for (Value& x : block.outputs) x = narrow(x);
  }

  static void keep_wide(Node& node) {
    Node& fresh = copy_of(node, node.inputs, *node.output());
    as_atom(fresh.output().dim(0))->source = &*fresh.output();
    replace(node, cast(emit_kept(fresh), Type::Int32));
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/legalize/ranks.hpp
// Brings each node within its kernel's rank, by merging axes or working on one at a time.

ONNX2LITE_DETAIL_BEGIN
namespace legalize_ranks {

/// Merges neighbours along which the same operands broadcast.
inline void merge_elementwise(Node& node, int limit) {
  Graph& graph = node.graph();
  const Shape whole = node.output().shape();
  const Span<Value> inputs = graph.arena.copy(node.inputs);
  const auto pattern = [&](int axis) {
    int bits = 0;
    for (const Value x : inputs) {
      const Dim dim = padded_to(x.shape(), whole.size())[axis];
      if (dim != 1 && dim != whole[axis]) return -1 - axis;  // Only the runtime knows.
      bits = bits * 2 + (dim == 1 ? 0 : 1);
    }
    return bits;
  };
  Axes starts;
  for (int expanded = 0;; ++expanded) {
    starts = {};
    for (int axis = 0; axis < whole.size(); ++axis) {
      if (whole[axis] != 1 && (starts.empty() || pattern(axis) != pattern(starts.back())))
        starts.push_back(axis);
    }
    if (starts.size() <= limit || expanded == inputs.size()) break;
    inputs[expanded] = broadcast_to(inputs[expanded], whole);
  }
  const auto merged = [&](const Shape& shape) {
    Shape result;
    for (int i = 0; i < starts.size(); ++i)
      result.push_back(
          product(padded_to(shape, whole.size())
                      .range(starts[i], i + 1 < starts.size() ? starts[i + 1] : whole.size())));
    return result;
  };
  for (Value& x : inputs) x = reshape(x, merged(x.shape()));
  replace(node, reshape(emit_like(node, inputs, shaped_like(node.output(), merged(whole))), whole));
}

inline Shape around(const Shape& shape, int axis, bool is_last) {
  const Shape front{product(shape.first(axis)), shape[axis]};
  return is_last ? front : front + Shape{product(shape.from(axis + 1))};
}

inline void axis_by_axis(Node& node) {
  const Shape whole = node.output().shape();
  const bool is_last = node.primitive->axes == AxisRule::LastAxis;
  Span<Value> current = node.graph().arena.copy(node.inputs);
  Span<Value> results;
  Shape shape = node.inputs[0].shape();
  for (const int axis : worked_axes(node)) {
    const Span<Value> inputs = node.graph().arena.copy(current);
    for (int i = 0; i < inputs.size(); ++i) {
      if (has_node_axes(node, i))
        inputs[i] = reshape(inputs[i], around(inputs[i].shape(), axis, is_last));
    }
    shape[axis] = whole[axis];
    results = node.graph().arena.copy(emit_rearranged(
        node, inputs, Axes{-1, axis, -1}.first(is_last ? 2 : 3), around(shape, axis, is_last)));
    for (Value& y : results) y = reshape(y, shape);
    current[0] = results[0];
  }
  replace(node, results);
}

/// Brings the axes to their places one by one, each by a transpose of rank 4.
inline Value stepwise_transpose(Value x, const Axes& permutation, int limit) {
  const Shape whole = pick(x.shape(), permutation);
  for (Shuffle rest = simplest_shuffle(x.shape(), permutation);;) {
    if (rest.shape.size() <= limit)
      return reshape(transpose(reshape(x, rest.shape), rest.permutation), whole);
    const int place = rest.permutation[0] == 0 ? 1 : 0;
    const int axis = rest.permutation[place];
    const Shape& s = rest.shape;
    x = transpose(reshape(x, {product(s.first(place)), product(s.range(place, axis)), s[axis],
                              product(s.from(axis + 1))}),
                  {0, 2, 1, 3});
    const Axes moved = moving_axis(s.size(), axis, place);
    rest = simplest_shuffle(pick(s, moved), pick(inverse(moved), rest.permutation));
  }
}

inline Value merge_batches(const Node& node) {
  const Shape whole = node.output().shape();
  const Shape batch = whole.first(whole.size() - 2);
  const auto merged = [&](Value x) {
    const Shape matrix = x.shape().from(x.rank() - 2);
    return reshape(broadcast_to(x, batch + matrix), Shape{product(batch)} + matrix);
  };
  const Shape shape = Shape{product(batch)} + whole.from(batch.size());
  return reshape(emit_like(node, {merged(node.inputs[0]), merged(node.inputs[1])},
                           shaped_like(node.output(), shape)),
                 whole);
}

/// How many of its inputs one join may have.
inline int most_joined(const Node& node) {
  const Graph& graph = node.graph();
  if (graph.profile.most_joined_tensors != INT_MAX) return graph.profile.most_joined_tensors;
  // XNNPACK in LiteRT 2.19 takes 5. Staying within it is worth one more stage, but not two.
  constexpr int kMostInOldXnnpack = 5;
  const bool is_worth_a_stage = node.inputs.size() <= kMostInOldXnnpack * kMostInOldXnnpack;
  return graph.oldest_release != INT_MAX && is_worth_a_stage ? kMostInOldXnnpack : INT_MAX;
}

inline bool join_in_stages(Node& node) {
  const int most = most_joined(node);
  if (node.inputs.size() <= most) return false;
  Vector<Value> parts(node.graph().arena);
  for (int i = 0; i < node.inputs.size(); i += most) {
    parts.push_back(concat(node.inputs.from(i).first(std::min(most, node.inputs.size() - i)),
                           node.option(option::kAxis).integer()));
  }
  replace(node, concat(parts, node.option(option::kAxis).integer()));
  return true;
}

inline bool legalize(Node& node) {
  const KernelLimits kernel(node);
  const int limit = rank_limit(node);
  const AxisRule rule = node.primitive->axes;
  if (rule == AxisRule::Join && join_in_stages(node)) return true;
  if (!kernel.exists() || takes_any_rank(node) || highest_rank(node) <= limit) return false;
  if (node.is(Builtin::BatchMatMul)) {
    replace(node, merge_batches(node));
  } else if (rule == AxisRule::Transpose) {
    replace(node, stepwise_transpose(node.inputs[0], axes_in(node.inputs[1]), limit));
  } else if (rule == AxisRule::Elementwise) {
    merge_elementwise(node, limit);
  } else if (rule != AxisRule::Fixed) {
    axis_by_axis(node);
  }
  return node.is_replaced;
}

}  // namespace legalize_ranks

namespace passes {

struct LegalizeRanks : Pass {
  static constexpr std::string_view name = "LegalizeRanks";
  static constexpr Stage stage = Stage::Ranks;

  static void run(Graph& graph) {
    constexpr int kMostSweeps = 8;  // What one emits may be over a limit itself.
    bool has_changed = true;
    for (int sweep = 0; has_changed && sweep < kMostSweeps; ++sweep) {
      has_changed = false;
      rewrite(graph, [&](Node& node) {
        if (merge_reshapes(node) || !legalize_ranks::legalize(node)) return;
        has_changed = true;
        count_pattern(graph);
      });
    }
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/legalize/split_groups.hpp
// A grouped convolution becomes several plain ones, and a very wide depthwise one several narrower.

ONNX2LITE_DETAIL_BEGIN

namespace passes {

struct SplitGroups : Pass {
  static constexpr std::string_view name = "SplitGroups";
  static constexpr Stage stage = Stage::Compose;
  static constexpr int serves = Service::kSplitGroups;

  static void run(Graph& graph) {
    const bool has_groups =
        graph.profile.has_grouped_convolution && runtime_has(graph, kConv2D, When::Grouped);
    if (!has_groups || !graph.options.group_conv) apply_lowering(graph, split);
    bool has_wide_depthwise = false;
    for_each_node(graph.main,
                  [&](const Node& node) { has_wide_depthwise |= has_too_many_channels(node); });
    if (has_wide_depthwise) apply_lowering(graph, split_depthwise);
  }

 private:
  static Value split_depthwise(Node& node) {
    const int64_t multiplier = node.option(option::kDepthMultiplier).integer();
    if (!has_too_many_channels(node) || multiplier > kMostDepthwiseChannels) return {};
    const Value x = node.inputs[0];
    const Value y = node.output();
    Vector<Value> parts(node.graph().arena);
    const int64_t most = kMostDepthwiseChannels / multiplier;
    for (int64_t first = 0; first < x.dim(3).number(); first += most) {
      const int64_t count = std::min(most, x.dim(3).number() - first);
      const auto of_part = [&](Value list) {
        return slice_axis(list, list.rank() - 1, first * multiplier, count * multiplier);
      };
      parts.push_back(emit_like(
          node, {slice_axis(x, 3, first, count), of_part(node.inputs[1]), of_part(node.inputs[2])},
          shaped_like(y, y.shape().with(3, count * multiplier))));
    }
    return concat(parts, 3);
  }

  static Value split(Node& node) {
    if (!node.is(Builtin::Conv2D) || node.inputs[0].dim(3) == node.inputs[1].dim(3)) return {};
    const int64_t groups = node.inputs[0].dim(3).number() / node.inputs[1].dim(3).number();
    const Value y = node.output();
    const Span<Value> parts = node.graph().arena.array<Value>(groups);
    for (int i = 0; i < groups; ++i) {
      parts[i] = emit_like(
          node,
          {equal_part(node.inputs[0], 3, i, groups), equal_part(node.inputs[1], 0, i, groups),
           equal_part(node.inputs[2], 0, i, groups)},
          shaped_like(y, y.shape().with(3, floor_div(y.dim(3), groups))));
    }
    return concat(parts, 3);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/quantize_weights.hpp
// Narrow weights under float activations: float16, and int8 with hybrid kernels.

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct QuantizeWeights : Pass {
  static constexpr std::string_view name = "QuantizeWeights";
  static constexpr Stage stage = Stage::Weights;
  static constexpr int serves = Service::kNarrowWeights;

  static void run(Graph& graph) {
    const Quantize mode = graph.options.quantize;
    const auto is_dynamic = [](const Origin* origin) { return origin && origin->is_dynamic; };
    const bool is_needed = keeps_float_activations(mode) || any_of(graph.origins, is_dynamic);
    if (!is_needed || !graph.profile.has_narrow_weights) return;
    bool has_warned = mode == Quantize::Dynamic;
    rewrite(graph, [&](Node& node) {
      if (node.precision == Precision::KeptFloat) return;
      if (mode == Quantize::Float16) return halve(node);
      if (mode == Quantize::Dynamic && node.is(Builtin::Gather)) return shrink_table(node);
      const bool is_hybrid =
          (mode == Quantize::Dynamic || is_dynamic(node.origin)) && make_hybrid(node);
      if (is_hybrid && !std::exchange(has_warned, true)) {
        warn(graph, WarningCode::PrecisionLost,
             {"this and the other dynamically quantized operators round their inputs otherwise "
              "than ONNX does"});
      }
    });
  }

 private:
  /// Smaller weights save too little.
  static constexpr int64_t kLeastWeights = 256;

  static bool is_worth_it(Value x) {
    return x && x.is_constant() && x.type() == Type::Float32 && !is_encoded(x) &&
           x.size().number() >= kLeastWeights && range_of_constant(x).is_known();
  }

  /// Float16 keeps all its bits from 2^-14 to 65504. The largest number leaves some room below it.
  static bool suits_float16(Value x, bool is_bias) {
    const double largest = range_of_constant(x).magnitude();
    return largest <= 65504 && (is_bias || largest == 0 || largest >= 0x1p-10);
  }

  static void halve(Node& node) {
    const bool has_weights =
        weighted(node) || is_any_of(node, {Builtin::Gather, Builtin::BatchMatMul, Builtin::Add,
                                           Builtin::Mul, Builtin::Prelu});
    const bool needs_half_bias = needs_bias_like_weights(node) && is_worth_it(node.inputs[1]) &&
                                 suits_float16(node.inputs[1], false);
    for (Value& x : node.inputs) {
      const bool is_half_bias = needs_half_bias && &x == &node.inputs.back() && x.is_constant() &&
                                x.type() == Type::Float32;
      if (!has_weights || !(is_half_bias || is_worth_it(x)) || x->recipe ||
          !suits_float16(x, is_half_bias))
        continue;
      x = cast(cast(x, Type::Float16), Type::Float32);
      count_pattern(node.graph());
    }
  }

  /// An embedding table gets a scale for each row.
  static void shrink_table(Node& node) {
    if (!is_worth_it(node.inputs[0]) || node.inputs[0].rank() < 2) return;
    const int axis = node.option(option::kAxis).integer();
    const Value table = rounded_weights(node.inputs[0], axis);
    const Value scales = tabulate(node.graph(), Type::Float32, {table.dim(axis)},
                                  [&](int64_t i) { return channel_scale(table, i); });
    const Value rows = gather(relabel(table, nullptr), node.inputs[1], axis);
    replace(node, cast(rows, Type::Float32) *
                      along_axis(gather(scales, node.inputs[1], 0), axis, rows.rank()));
    count_pattern(node.graph());
  }

  /// The hybrid kernels negate weights, which -128 does not survive (sse_tensor_utils.cc).
  static Value without_lowest(Value integers) {
    const Array given = elements(integers);
    if (std::find(given.at(0), given.at(given.size()), uint8_t{0x80}) == given.at(given.size()))
      return integers;
    const Array clipped = Array::allocate(integers.graph().arena, Type::Int8, given.size());
    std::replace_copy(given.at(0), given.at(given.size()), clipped.at(0), uint8_t{0x80},
                      uint8_t{0x81});
    return constant(integers.graph(), *integers, *constant_of(integers.graph().arena, clipped));
  }

  static bool make_hybrid(Node& node) {
    const std::optional<Weighted> at = weighted(node);
    if (!at || node.output().type() != Type::Float32) return false;
    Value& weights = node.inputs[at->weights];
    const int axis = at->channel_axis;
    Value integers =
        is_worth_it(weights) ? rounded_weights(weights, axis) : stored_integers(weights, axis);
    if (!integers || !is_symmetric(integers)) return false;
    count_pattern(node.graph());
    // The other hybrid kernels are slower than floats. Their weights stay 8-bit in the file alone.
    const bool is_dense = node.is(Builtin::FullyConnected) &&
                          runtime_has(node.graph(), kFullyConnected, When::HybridPerChannel);
    if (!is_dense && !(node.is(Builtin::Conv2D) && weights.dim(3) == node.inputs[0].dim(3) &&
                       weights.dim(0) != 1)) {
      const auto steps = PerAxis<int64_t>::filled(weights.rank(), 0)
                             .with(axis, integers->quantization->is_per_axis() ? 1 : 0);
      weights = encoded(relabel(integers, nullptr), integers->quantization->scales, {}, steps);
      return false;
    }
    integers = without_lowest(integers);
    // With equal scales CONV_2D would take its input to be symmetric (kernels/conv.cc).
    const Value given = integers;
    const bool are_equal =
        all_of(given->quantization->scales, [&](float scale) { return scale == scale_of(given); });
    if (!is_dense && are_equal)
      integers = with_scales(given, axis, [&](int i) {
        return i == 0 ? std::nextafter(scale_of(given), FLT_MAX) : scale_of(given);
      });
    weights = integers;
    if (is_dense) set_option(node, option::kAsymmetric, true);
    return true;
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/quantize/store_weights.hpp
// Keeps the file as small as the model: narrow weights stay narrow, and broadcasts stay operators.

ONNX2LITE_DETAIL_BEGIN

namespace store_weights {

/// Below this a DEQUANTIZE costs as many bytes as it saves.
inline constexpr int64_t kFewElements = 128;

inline void match_bias_to_weights(Node& node) {
  if (!needs_bias_like_weights(node) || node.output().type() != Type::Float32 ||
      !node.graph().profile.has_narrow_weights)
    return;
  const std::optional<Weighted> at = weighted(node);
  Graph& graph = node.graph();
  Value& weights = node.inputs[at->weights];
  Value& bias = node.inputs[at->bias];
  const auto is_half = [](Value x) {
    return x.is_constant() && x->constant->stored == Type::Float16 &&
           x.size().number() >= kFewElements;
  };
  if (is_half(weights) && bias.is_constant() && fits_float16(bias)) {
    bias = dequantize(cast(bias, Type::Float16));
    return;
  }
  for (Value* x : {&weights, &bias}) {
    if (is_half(*x)) *x = constant(graph, **x, *constant_of(graph.arena, elements(*x)));
  }
}

class Storer {
 public:
  explicit Storer(Graph& graph)
      : graph_(graph),
        stored_(graph.arena),
        budget_(static_cast<int64_t>(graph.model_bytes / 32) + (16 << 10)) {}

  Value stored(Value x) {
    if (!x || !x.is_constant() || x.size().number() < kFewElements) return x;
    if (stored_.size() <= x->id) stored_.resize(x->id + 1);
    Value known = stored_[x->id];
    if (known && (!known->producer || known->producer->block->is_open)) return known;
    known = is_inflated(x) ? computed(x) : decoded(x);
    stored_[x->id] = known ? known : x;
    return stored_[x->id];
  }

 private:
  /// Constants are faster than operators, so they may inflate the file a little.
  bool is_inflated(Value x) {
    const int64_t excess = x.size().number() * size_of(x->constant->stored) - x->least_bytes;
    if (!x->recipe || graph_.profile.is_short_of_ram || !KernelLimits(*x->recipe).exists() ||
        x->recipe->primitive->lower)
      return false;
    if (excess > budget_) return true;
    budget_ -= excess;
    return false;
  }

  Value computed(Value x) {
    constexpr int kLongestRecipe = 64;
    if (depth_ == kLongestRecipe) return {};
    const Value core = unrepeated(x);
    const Node& recipe =
        core == x ? *x->recipe
                  : new_node(graph_, kBroadcastTo, {core, dim_list(graph_, x.shape())}, {*x});
    const Span<Value> inputs = graph_.arena.copy(recipe.inputs);
    ++depth_;
    for (Value& input : inputs) input = stored(input);
    --depth_;
    return emit_kept(copy_of(recipe, inputs, *x));
  }

  Value decoded(Value x) {
    if (x.type() != Type::Float32 || graph_.profile.is_short_of_ram || x.rank() > 5) return {};
    if (x->constant->stored == Type::Float16 && !x->constant->scales)
      return dequantize(constant(graph_, {Type::Float16, x.shape()}, *x->constant));
    for (int axis = 0; is_encoded(x) && axis < x.rank(); ++axis) {
      if (const Value integers = stored_integers(x, axis)) return dequantize(integers);
    }
    if (!is_encoded(x) || x->constant->walk.size() != 2 || x->constant->walk[0].length == x.dim(0))
      return {};
    const Value blocks =
        decoded(reshape(x, {x->constant->walk[0].length, x->constant->walk[1].length}));
    return blocks ? reshape(blocks, x.shape()) : blocks;
  }

  Graph& graph_;
  Vector<Value> stored_;  ///< By tensor id.
  int64_t budget_;
  int depth_ = 0;
};

}  // namespace store_weights

namespace passes {

struct StoreWeights : Pass {
  static constexpr std::string_view name = "StoreWeights";
  static constexpr Stage stage = Stage::Storage;

  static void run(Graph& graph) {
    rewrite(graph, [](Node& node) { store_weights::match_bias_to_weights(node); });
    store_weights::Storer storer(graph);
    substitute_operands(graph, [&](Value x) { return storer.stored(x); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/simplify/recognize.hpp
// Finds activations however they are spelt, by what they compute.

ONNX2LITE_DETAIL_BEGIN
namespace recognize {

/// A small tree of continuous functions of one tensor and of single numbers.
class Spelling {
 public:
  /// Takes in the first `size` nodes behind `root`, the latest first. False unless one tensor is
  /// left.
  bool grow(Node& root, int size) {
    nodes_ = {};
    PerAxis<Value> open{root.output()};
    while (nodes_.size() < size && !open.empty()) {
      const Value* latest = std::max_element(open.begin(), open.end(),
                                             [](Value a, Value b) { return a->id < b->id; });
      Node* node = (*latest)->producer;
      if (!node || !is_continuous(*node)) return false;
      open = open.without(static_cast<int>(latest - open.begin()));
      nodes_.push_back(node);
      for (const Value x : node->inputs) {
        if (x.is_constant() ? x.size() != 1 : x.shape() != root.output().shape()) return false;
        if (!x.is_constant() && !contains(open, x)) open.push_back(x);
      }
    }
    input = open.size() == 1 ? open[0] : Value();
    return !open.empty();
  }

  /// Whether it is made of the same kind of steps as `known`, and agrees with it from the smallest
  /// float to the largest, and around each of its own constants.
  bool computes(const Primitive& known) const {
    const ElementRule& rule = *known.element;
    if (!agrees_around(rule, 1) || !has_only_bends_of(known)) return false;
    for (double x = 1.0 / 64; x < kCurvedUpTo; x *= 1.19) {
      if (!agrees_around(rule, x)) return false;
    }
    for (double x = FLT_MAX; x >= FLT_TRUE_MIN; x /= 4) {
      if (!agrees_around(rule, x)) return false;
    }
    for (const Node* node : nodes_) {
      for (const Value x : node->inputs) {
        const double number = uniform_number(x).value_or(0);
        if (!agrees_around(rule, number) || (number != 0 && !agrees_around(rule, 1 / number)))
          return false;
      }
    }
    return true;
  }

  Value input;

 private:
  /// Beyond this every known function is a straight line.
  static constexpr double kCurvedUpTo = 16;

  /// A clamp can cut in over so short a stretch that no probe would meet it, so its bound must be
  /// one that the known function has itself.
  bool has_only_bends_of(const Primitive& known) const {
    return all_of(nodes_, [&](const Node* node) {
      if (!is_clamp(*node)) return true;
      if (&known != &kHardSwish) return false;
      return is_activation(*node) || any_of(node->inputs, [](Value bound) {
               return any_of(Axes{-3, 0, 1, 3, 6},
                             [&](int number) { return is_all(bound, number); });
             });
    });
  }

  /// The error is relative. Only where the curve leaves 0, as 1 + erf(x) does, may it be as large
  /// as the rounding of that sum in float.
  bool agrees_at(const ElementRule& rule, double x) const {
    int budget = 256;
    const double expected = rule.real(x, 0);
    const double error = std::fabs(evaluate(nodes_[0]->output(), x, budget) - expected);
    const double rounding = std::fabs(x) < kCurvedUpTo ? 2 * FLT_EPSILON * std::fabs(x) : 0;
    return error <= 8 * FLT_EPSILON * std::fabs(expected) + rounding + FLT_TRUE_MIN;
  }

  bool agrees_around(const ElementRule& rule, double x) const {
    for (const double nearby : {x, x * 0.999, x * 1.001}) {
      if (!agrees_at(rule, nearby) || !agrees_at(rule, -nearby)) return false;
    }
    return true;
  }

  static bool is_clamp(const Node& node) {
    return commutes_with_rounding(node) && node.primitive->axes == AxisRule::Elementwise;
  }

  static bool is_continuous(const Node& node) {
    return node.activation() == Activation::None &&
           (is_arithmetic(node) || is_clamp(node) ||
            is_any_of(node, {Builtin::Square, Builtin::Erf, Builtin::Tanh, Builtin::Logistic}));
  }

  double evaluate(Value y, double at, int& budget) const {
    if (y == input) return at;
    if (y.is_constant()) return uniform_number(y).value_or(NAN);
    const Node& node = *y->producer;
    if (--budget < 0 || !contains(nodes_, &node)) return NAN;
    const double first = evaluate(node.inputs[0], at, budget);
    return node.primitive->element->real(
        first, node.inputs.size() > 1 ? evaluate(node.inputs[1], at, budget) : 0);
  }

  PerAxis<Node*> nodes_;
};

/// The operand that a node of this kind holds to exactly `bound`, or null.
inline Value bounded_by(const Node* node, Builtin kind, double bound) {
  for (int side = 0; node && node->is(kind) && side < 2; ++side) {
    const Value x = node->inputs[side];
    if (is_all(node->inputs[1 - side], bound) && x.shape() == node->output().shape()) return x;
  }
  return {};
}

/// RELU and RELU6, by their exact bounds.
inline Value rectifier(Node& node) {
  if (node.output().type() != Type::Float32) return {};
  const Value capped = bounded_by(&node, Builtin::Minimum, 6);
  if (const Node* floor = capped.made_by(Builtin::Relu)) return clamp(floor->inputs[0], 0, 6);
  const Value floored =
      node.is(Builtin::Relu) ? node.inputs[0] : bounded_by(&node, Builtin::Maximum, 0);
  if (!floored) return {};
  if (const Value x = bounded_by(floored->producer, Builtin::Minimum, 6)) return clamp(x, 0, 6);
  return node.is(Builtin::Relu) ? Value() : relu(floored);
}

/// GELU and HARD_SWISH, by what they compute.
inline Value activation(Node& node) {
  constexpr int kLongestSpelling = 10;
  if (node.output().type() != Type::Float32 || !node.has(Trait::kScales)) return {};
  Spelling spelling;
  for (int size = 2; size <= kLongestSpelling && spelling.grow(node, size); ++size) {
    for (const Primitive* known : {&kGelu, &kTanhGelu, &kHardSwish}) {
      if (!spelling.input || !spelling.computes(*known)) continue;
      return known == &kTanhGelu ? tanh_gelu(spelling.input)
                                 : pointwise::unary(*known, spelling.input);
    }
  }
  return {};
}

/// x / max(|x|, floor). L2_NORMALIZATION is exact only if the floor is its own.
inline Value l2_norm(Node& node) {
  const Node* floor = node.is(Builtin::Div) ? node.inputs[1].made_by(Builtin::Maximum) : nullptr;
  const Node* root = floor && is_all(floor->inputs[1], static_cast<float>(kLeastL2Norm))
                         ? floor->inputs[0].made_by(Builtin::Sqrt)
                         : nullptr;
  const Node* sum = root ? root->inputs[0].made_by(Builtin::Sum) : nullptr;
  const Node* squares =
      sum && sum->inputs[1].size() == 1 ? sum->inputs[0].made_by(Builtin::Square) : nullptr;
  const bool matches = squares && squares->inputs[0] == node.inputs[0] &&
                       node.output().shape() == node.inputs[0].shape();
  return matches ? l2_normalization(node.inputs[0], axes_in(sum->inputs[1])[0]) : Value();
}

}  // namespace recognize
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/simplify/simplify.hpp
// Local rules that hold in any layout. Dead nodes, twins and constants go in every sweep anyway.

ONNX2LITE_DETAIL_BEGIN
namespace simplify {

/// Works on the operands before they are broadcast, and broadcasts the result if need be.
inline Value postpone_broadcast(Node& node) {
  const bool may_be_smaller = node.inputs.size() == 1 || node.has(Trait::kBroadcasts);
  if (node.primitive->axes != AxisRule::Elementwise || !may_be_smaller ||
      node.has(Trait::kSetsScale))
    return {};
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  Shape shape;
  for (int i = 0; i < inputs.size(); ++i) {
    // The slope may not widen the input (kernels/activations.cc).
    if (i > 0 || !node.is(Builtin::Prelu)) inputs[i] = unrepeated(inputs[i]);
    shape = broadcast_shape(node.graph(), shape, inputs[i].shape());
  }
  if (same_elements(inputs, node.inputs)) return {};
  return broadcast_to(emit_like(node, inputs, shaped_like(node.output(), shape)),
                      node.output().shape());
}

/// A Gather whose positions are a few runs is slices joined, which delegates take.
inline Value gather_runs(Node& node) {
  constexpr int kMostRuns = 5;
  if (!node.is(Builtin::Gather) || !node.inputs[1].is_constant()) return {};
  const Array positions = elements(node.inputs[1]);
  PerAxis<int64_t> starts;
  for (int64_t i = 0; i < positions.size() && starts.size() <= kMostRuns; ++i) {
    if (i == 0 || positions.integer(i) != positions.integer(i - 1) + 1) starts.push_back(i);
  }
  if (starts.empty() || starts.size() > kMostRuns) return {};
  const int axis = node.option(option::kAxis).integer();
  PerAxis<Value> parts;
  for (int i = 0; i < starts.size(); ++i) {
    parts.push_back(
        slice_axis(node.inputs[0], axis, positions.integer(starts[i]),
                   (i + 1 < starts.size() ? starts[i + 1] : positions.size()) - starts[i]));
  }
  return concat(parts, axis);
}

/// Finds the part of a join in which a slice lies.
class JoinIndex {
 public:
  explicit JoinIndex(Graph& graph) : ends_(graph.arena) {}

  /// A slice that lies within one part of a join needs only that part.
  Value slice_of_join(Node& node) {
    const bool is_fixed_slice = node.is(Builtin::Slice) && node.inputs[1].is_constant();
    const Node* join = is_fixed_slice ? node.inputs[0].made_by(Builtin::Concatenation) : nullptr;
    if (!join) return {};
    const int axis = join->option(option::kAxis).integer();
    const Shape first(dims_in(node.inputs[1]));
    const Span<const Dim> ends = ends_of(*join, axis);
    const Dim* end = std::partition_point(ends.begin(), ends.end(),
                                          [&](Dim at) { return surely_at_most(at, first[axis]); });
    if (end == ends.end() || !surely_at_most(first[axis] + node.output().dim(axis), *end))
      return {};
    const Value part = join->inputs[end - ends.begin()];
    const Dim offset = first[axis] - (*end - part.dim(axis));
    const bool has_same_width = part.shape().without(axis) == join->output().shape().without(axis);
    if (!has_same_width || !surely_at_most(0, offset)) return {};
    return slice(part, first.with(axis, offset), node.output().shape());
  }

 private:
  Span<const Dim> ends_of(const Node& join, int axis) {
    const int id = join.output()->id;
    if (ends_.size() <= id) ends_.resize(id + 1);
    if (!ends_[id].empty()) return ends_[id];
    ends_[id] = ends_.arena().array<Dim>(join.inputs.size());
    Dim end = 0;
    for (int i = 0; i < join.inputs.size(); ++i) {
      end = end + join.inputs[i].dim(axis);
      ends_[id][i] = end;
    }
    return ends_[id];
  }

  Vector<Span<Dim>> ends_;  ///< Of the parts of each join, by the id of its result.
};

/// Joining zeros to a tensor is padding it.
inline Value join_with_zeros(Node& node) {
  if (!node.is(Builtin::Concatenation) || node.inputs.size() > 3 ||
      node.output().type() != Type::Float32)
    return {};
  const int axis = node.option(option::kAxis).integer();
  Value kept;
  Dim before = 0;
  for (const Value part : node.inputs) {
    const bool is_zero = is_all(unrepeated(part), 0);
    if (!is_zero && std::exchange(kept, part)) return {};
    if (!kept) before = before + part.dim(axis);
  }
  if (!kept || kept.shape().without(axis) != node.output().shape().without(axis)) return {};
  return pad_axis(kept, axis, before, node.output().dim(axis) - before - kept.dim(axis));
}

inline Value product_with_itself(Node& node) {
  return node.is(Builtin::Mul) && node.inputs[0] == node.inputs[1] && is_float(node.output().type())
             ? square(node.inputs[0])
             : Value();
}

/// float(integer product) * (input scale * weight scale) is the product of the floats themselves.
inline Value dynamic_product(Node& node) {
  for (int side = 0; node.is(Builtin::Mul) && side < 2; ++side) {
    const Node* widening = node.inputs[side].made_by(Builtin::Cast);
    const Node* product = widening ? widening->inputs[0].made_by(Builtin::IntegerProduct) : nullptr;
    if (!product || product->input(3)) continue;
    const Value scales = node.inputs[1 - side];
    if (scales == product->inputs[2]) return product->inputs[1];
    const Node* scaling = scales.made_by(Builtin::Mul);
    if (scaling && scaling->inputs[0] == product->inputs[2])
      return product->inputs[1] * scaling->inputs[1];
  }
  return {};
}

/// The gate of Mish, as exporters spell it.
inline Value gate_of_mish(Node& node) {
  const Node* inner = node.is(Builtin::Tanh) ? node.inputs[0].made_by(Builtin::Softplus) : nullptr;
  if (!inner || node.graph().options.integer_only) return {};
  node.graph().work_for(*inner);
  return tanh_of_softplus(inner->inputs[0]);
}

}  // namespace simplify

namespace passes {

struct Simplify : Pass {
  static constexpr std::string_view name = "Simplify";
  static constexpr Stage stage = Stage::Simplify;

  static void run(Graph& graph) {
    using namespace simplify;
    static constexpr Rule kRules[] = {kMergeViews,
                                      Rule{"postpone_broadcast", postpone_broadcast},
                                      Rule{"gather_runs", gather_runs},
                                      Rule{"join_with_zeros", join_with_zeros},
                                      Rule{"product_with_itself", product_with_itself},
                                      Rule{"dynamic_product", dynamic_product},
                                      Rule{"gate_of_mish", gate_of_mish},
                                      Rule{"rectifier", recognize::rectifier},
                                      Rule{"spelt_activation", recognize::activation},
                                      Rule{"l2_norm", recognize::l2_norm}};
    JoinIndex joins(graph);
    rewrite(graph, [&](Node& node) {
      const bool is_rewritten =
          try_rule(node, "slice_of_join", [&] { return joins.slice_of_join(node); }) ||
          any_of(kRules, [&](const Rule& rule) { return try_rule(node, rule); });
      if (is_rewritten) count_pattern(graph);
    });
    rewrite(graph, [&](Node& node) {
      // The rules above were the last to need these. Quantization still reads the labels.
      if (node.kernel().is_internal() && node.primitive->lower && !node.has(Trait::kSetsScale))
        node.primitive->lower(node);
      if (node.is_replaced || try_rule(node, kMergeViews)) count_pattern(graph);
    });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

// ---- onnx2lite/passes/all.hpp
// Every pass, in the order in which they run.

namespace onnx2lite {

namespace passes = detail::passes;

using AllPasses =
    Passes<passes::EditInterface, passes::Simplify, passes::ChooseLayout, passes::Fuse,
           passes::SplitGroups, passes::ComposeMissing, passes::NormalizationChains,
           passes::FuseQuantized, passes::QuantizeWeights, passes::ConvertInterface,
           passes::StoreWeights, passes::NarrowIntegers, passes::MergeSlices, passes::LowerForSpeed,
           passes::GuardEmptyTensors, passes::LegalizeRanks, passes::LegalizeTypes,
           passes::ComputeSizes, passes::CheckTarget>;

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN
struct EveryPass : AllPasses {};
ONNX2LITE_DETAIL_END

// ---- onnx2lite/onnx2lite.hpp
// onnx2lite converts ONNX models to TFLite. This header brings every operator and pass.

ONNX2LITE_DETAIL_BEGIN
struct EveryOp : AllOps {};
ONNX2LITE_DETAIL_END

// ---- onnx2lite/extend.hpp
// What a user's own operator or pass is written with. See docs/extending.md.

namespace onnx2lite::extend {

using detail::Builtin;
using detail::Call;
using detail::Graph;
using detail::Node;
using detail::OpInfo;
using detail::Value;

}  // namespace onnx2lite::extend

#if defined(ONNX2LITE_WITH_CALIBRATION) || defined(ONNX2LITE_WITH_JSON)

// ---- onnx2lite/calibration/method.hpp

namespace onnx2lite {

/// How calibration chooses a tensor's range from the values that it has seen.
enum class RangeMethod {
  LeastError,  ///< Clips where that lowers the squared error.
  Percentile,  ///< Clips the outermost 0.001% at each end.
  MinMax,
};

}  // namespace onnx2lite

// ---- onnx2lite/calibration/histogram.hpp
// The values of one tensor over all samples, and the range that suits them.

#include <vector>

ONNX2LITE_DETAIL_BEGIN

/// Its bins span [-2^exponent, 2^exponent) and merge in pairs when that grows, so the order of the
/// samples does not matter. Zeros are exact on every grid, and are left out.
struct Histogram {
  static constexpr int kBins = 4096;

  Range range;
  int exponent = -100;
  std::vector<uint64_t> counts;

  void add(const Array& values) {
    float low = FLT_MAX;
    float high = -FLT_MAX;
    const auto for_each = [&](auto visit) {
      for (const uint8_t *at = values.at(0), *end = values.at(values.size()); at != end;
           at += sizeof(float))
        visit(load<float>(at));
    };
    bool is_finite = true;
    for_each([&](float x) {
      low = std::min(low, x);
      high = std::max(high, x);
      is_finite &= std::fabs(x) < 1e30F;
    });
    if (values.size() > 0)
      range = range.with(is_finite ? Range{low, high} : Range{-HUGE_VAL, HUGE_VAL});
    if (!range.is_known()) return;
    grow_to(range.magnitude() == 0 ? exponent : std::ilogb(range.magnitude()) + 1);
    const double scale = std::ldexp(kBins, -1 - exponent);
    uint64_t* const bins = counts.data();
    for_each([&](float x) {
      bins[std::min(static_cast<int>(x * scale + kBins * 0.5), kBins - 1)] += x != 0 ? 1 : 0;
    });
  }

  void add(Histogram other) {
    range = range.with(other.range);
    grow_to(other.exponent);
    other.grow_to(exponent);
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
  }

  Range choose(RangeMethod method, int steps) const {
    if (!range.is_known() || counts.empty() || method == RangeMethod::MinMax) return range;
    Range chosen = range.with(0);
    if (method == RangeMethod::Percentile)
      return {std::max(chosen.low, std::min(tail_edge(0, 1), 0.0)),
              std::min(chosen.high, std::max(tail_edge(kBins - 1, -1), 0.0))};
    for (int round = 0; round < 2; ++round) {
      chosen.high = best_edge(range.with(0).high, -chosen.low, 1, steps);
      chosen.low = -best_edge(-range.with(0).low, chosen.high, -1, steps);
    }
    return chosen;
  }

  /// Among the positive values.
  double share_of_energy_beyond(double edge) const {
    double all = 0;
    double beyond = 0;
    for (int i = 0; !counts.empty() && i < kBins / 2; ++i) {
      const double energy = count(kBins / 2 + i) * i * i;
      all += energy;
      beyond += i * width() > edge ? energy : 0;
    }
    return all > 0 ? beyond / all : 0;
  }

 private:
  void grow_to(int wanted) {
    counts.resize(kBins);
    if (wanted <= exponent) return;
    std::vector<uint64_t> merged(kBins);
    const int64_t factor = int64_t{1} << std::min(wanted - exponent, 20);
    for (int i = 0; i < kBins; ++i)
      merged.data()[floor_quotient(i - kBins / 2, factor) + kBins / 2] += counts.data()[i];
    counts.swap(merged);
    exponent = wanted;
  }

  double width() const { return std::ldexp(2.0 / kBins, exponent); }
  double count(int bin) const { return static_cast<double>(counts.data()[bin]); }
  double total() const {
    return static_cast<double>(std::accumulate(counts.begin(), counts.end(), uint64_t{0}));
  }

  double tail_edge(int bin, int direction) const {
    constexpr double kTail = 1e-5;
    for (double left = total() * kTail;
         (left -= count(bin)) > 0 && bin + direction >= 0 && bin + direction < kBins;)
      bin += direction;
    return (bin - kBins * 0.5 + (direction < 0 ? 1 : 0)) * width();
  }

  /// How far from 0 one side is best clipped, while the other reaches `opposite`.
  double best_edge(double outermost, double opposite, int side, int steps) const {
    // A clipped value does more harm than its squared error says: it is one of the few that matter,
    // and its error does not average out.
    constexpr double kClippingWeight = 4;
    const double all = total();
    const auto rounding = [&](double edge) {
      return all * (edge + opposite) * (edge + opposite) / (12.0 * steps * steps);
    };
    double best = outermost;
    double least = rounding(best);
    double clipped = 0, distance = 0, squares = 0;
    for (int i = static_cast<int>(std::min(outermost / width(), kBins * 0.5 - 1)); i > 0; --i) {
      const double added = count(side > 0 ? kBins / 2 + i : kBins / 2 - 1 - i);
      squares += 2 * distance + clipped + added / 4;
      distance += clipped + added / 2;
      clipped += added;
      const double error = rounding(i * width()) + kClippingWeight * squares * width() * width();
      if (error < least) {
        least = error;
        best = i * width();
      }
    }
    return best;
  }
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/evaluate/product.hpp
// A fast matrix product. It adds in one fixed order and never fuses a multiply with an add, so
// every machine gets the same bits.

#include <algorithm>

ONNX2LITE_DETAIL_BEGIN

#if defined(__clang__)
#define ONNX2LITE_UNFUSED_FUNCTION
#define ONNX2LITE_UNFUSED_BLOCK _Pragma("clang fp contract(off)")
#elif defined(__GNUC__)
#define ONNX2LITE_UNFUSED_FUNCTION __attribute__((optimize("fp-contract=off")))
#define ONNX2LITE_UNFUSED_BLOCK
#endif

namespace interpreter {

inline constexpr int kTileRows = 4;
inline constexpr int kTileColumns = 16;

/// Weights as panels of [depth][kTileColumns], the last filled up with zeros.
struct Panels {
  const float* data = nullptr;
  int64_t columns = 0;
  int64_t depth = 0;
};

inline float* allocate_floats(Arena& arena, int64_t count) {
  return static_cast<float*>(arena.allocate(sizeof(float) * static_cast<uint64_t>(count)));
}

/// Element (k, column) of the weights is at `k * depth_step + column * column_step`.
inline Panels pack(Arena& arena, const float* weights, int64_t columns, int64_t depth,
                   int64_t column_step, int64_t depth_step) {
  float* const data = allocate_floats(arena, (columns + kTileColumns) * depth);
  float* next = data;
  for (int64_t first = 0; first < columns; first += kTileColumns) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t c = first; c < first + kTileColumns; ++c)
        *next++ = c < columns ? weights[k * depth_step + c * column_step] : 0;
    }
  }
  return {data, columns, depth};
}

using Tile = float[kTileRows][kTileColumns];

ONNX2LITE_UNFUSED_FUNCTION __attribute__((always_inline)) inline void sum_tile(
    const float* const* rows, const float* panel, int64_t depth, Tile& tile) {
  ONNX2LITE_UNFUSED_BLOCK
  using Lanes = float __attribute__((vector_size(32)));
  Lanes sums[kTileRows][2] = {};
  for (int64_t k = 0; k < depth; ++k, panel += kTileColumns) {
    Lanes left, right;
    std::memcpy(&left, panel, sizeof(Lanes));
    std::memcpy(&right, panel + 8, sizeof(Lanes));
#pragma GCC unroll 4
    for (int r = 0; r < kTileRows; ++r) {
      sums[r][0] += left * rows[r][k];
      sums[r][1] += right * rows[r][k];
    }
  }
  std::memcpy(&tile, &sums, sizeof(Tile));
}

#ifdef __x86_64__
ONNX2LITE_UNFUSED_FUNCTION __attribute__((target("avx"))) inline void sum_tile_with_avx(
    const float* const* rows, const float* panel, int64_t depth, Tile& tile) {
  sum_tile(rows, panel, depth, tile);
}
#endif

ONNX2LITE_UNFUSED_FUNCTION inline void sum_tile_fast(const float* const* rows, const float* panel,
                                                     int64_t depth, Tile& tile) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx")) return sum_tile_with_avx(rows, panel, depth, tile);
#endif
  sum_tile(rows, panel, depth, tile);
}

/// out[r * out_step + c] = the sum over k of a[r * depth + k] * weights(k, c)
inline void multiply(const float* a, int64_t count, const Panels& weights, float* out,
                     int64_t out_step) {
  constexpr int64_t kCachedRows = 64;
  for (int64_t block = 0; block < count; block += kCachedRows) {
    for (int64_t column = 0; column < weights.columns; column += kTileColumns) {
      for (int64_t row = block; row < std::min(count, block + kCachedRows); row += kTileRows) {
        const float* rows[kTileRows];
        for (int r = 0; r < kTileRows; ++r)
          rows[r] = a + std::min(row + r, count - 1) * weights.depth;
        Tile tile;
        sum_tile_fast(rows, weights.data + column * weights.depth, weights.depth, tile);
        for (int r = 0; r < kTileRows && row + r < count; ++r) {
          std::copy_n(tile[r], std::min<int64_t>(kTileColumns, weights.columns - column),
                      out + (row + r) * out_step + column);
        }
      }
    }
  }
}

/// sums[i] += a[i] * b[i]
ONNX2LITE_UNFUSED_FUNCTION inline void add_products(const float* a, const float* b, int64_t count,
                                                    float* sums) {
  ONNX2LITE_UNFUSED_BLOCK
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END

// ---- onnx2lite/evaluate/fast_kernels.hpp
// Evaluators for the primitives that folding leaves alone. Only calibration links them.

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

inline const float* floats(const Evaluation& e, int operand) {
  const Array array = e.input(operand, Type::Float32);
  if (reinterpret_cast<std::uintptr_t>(array.bytes()) % alignof(float) == 0)
    return reinterpret_cast<const float*>(array.bytes());
  const Array aligned = Array::allocate(e.arena, Type::Float32, array.size());
  aligned.copy_from(0, array, 0, array.size());
  return reinterpret_cast<const float*>(aligned.bytes());
}

/// A window that slides over `image` and gives one pixel of `positions` at each place.
struct Sweep {
  Sweep(const Node& node, const Shape& image, const Shape& positions, int64_t height, int64_t width)
      : pixels(product(positions.first(3)).number()) {
    for (int i = 0; i < 2; ++i) {
      size[i] = image[1 + i].number();
      count[i] = positions[1 + i].number();
      slides[i] = {
          i == 0 ? height : width,
          node.option(i == 0 ? option::kStrideH : option::kStrideW).integer(),
          std::max(node.option(i == 0 ? option::kDilationH : option::kDilationW).integer(), 1)};
      if (node.option(option::kPadding) == Padding::Same)
        slides[i] = slides[i].padded_same(size[i]);
    }
  }

  int64_t taps() const { return slides[0].kernel * slides[1].kernel; }

  /// The image's pixel under a cell of the window; -1 in the padding.
  int64_t source(int64_t pixel, int64_t tap) const {
    const int64_t y = pixel / count[1] % count[0] * slides[0].stride +
                      tap / slides[1].kernel * slides[0].dilation - slides[0].before.number();
    const int64_t x = pixel % count[1] * slides[1].stride +
                      tap % slides[1].kernel * slides[1].dilation - slides[1].before.number();
    return y < 0 || y >= size[0] || x < 0 || x >= size[1]
               ? -1
               : (pixel / (count[0] * count[1]) * size[0] + y) * size[1] + x;
  }

  int64_t pixels;
  int64_t size[2] = {};
  int64_t count[2] = {};
  Slide slides[2];
};

/// One for each group of a node with weights.
inline Span<Panels> pack_weights(Arena& arena, const Node& node, const float* weights) {
  const Shape& shape = node.inputs[1].shape();
  const bool is_transposed = node.is(Builtin::TransposeConv);
  const int64_t groups =
      node.is(Builtin::Conv2D) ? node.inputs[0].dim(3).number() / shape[3].number() : 1;
  const int64_t depth = (is_transposed ? shape[3] : product(shape.from(1))).number();
  const int64_t columns = product(shape).number() / depth / groups;
  const Span<Panels> panels = arena.array<Panels>(groups);
  for (int64_t g = 0; g < groups; ++g)
    panels[g] = pack(arena, weights + g * columns * depth, columns, depth, depth, 1);
  return panels;
}

inline void convolve(const Evaluation& e, Span<const Panels> groups, float* out) {
  constexpr int64_t kRows = 64;
  const Sweep sweep(e.node, e.shape(0), e.result().shape, e.shape(1)[1].number(),
                    e.shape(1)[2].number());
  const float* x = floats(e, 0);
  const int64_t width = e.shape(1)[3].number();
  const int64_t channels = e.result().shape[3].number();
  float* const patches = allocate_floats(e.arena, kRows * groups[0].depth);
  for (int64_t first = 0; first < sweep.pixels; first += kRows) {
    const int64_t count = std::min(kRows, sweep.pixels - first);
    for (int g = 0; g < groups.size(); ++g) {
      for (int64_t i = 0; i < count * sweep.taps(); ++i) {
        const int64_t source = sweep.source(first + i / sweep.taps(), i % sweep.taps());
        if (source < 0) {
          std::fill_n(patches + i * width, width, 0.0F);
        } else {
          std::copy_n(x + (source * groups.size() + g) * width, width, patches + i * width);
        }
      }
      multiply(patches, count, groups[g], out + first * channels + g * groups[g].columns, channels);
    }
  }
}

inline void convolve_depthwise(const Evaluation& e, float* out) {
  const Sweep sweep(e.node, e.shape(0), e.result().shape, e.shape(1)[1].number(),
                    e.shape(1)[2].number());
  const float* x = floats(e, 0);
  const float* weights = floats(e, 1);
  const int64_t inputs = e.shape(0)[3].number();
  const int64_t channels = e.result().shape[3].number();
  float* const repeated = allocate_floats(e.arena, channels);
  for (int64_t i = 0; i < sweep.pixels * sweep.taps(); ++i) {
    const int64_t source = sweep.source(i / sweep.taps(), i % sweep.taps());
    if (source < 0) continue;
    for (int64_t c = 0; inputs != channels && c < channels; ++c)
      repeated[c] = x[source * inputs + c / (channels / inputs)];
    add_products(inputs == channels ? x + source * inputs : repeated,
                 weights + i % sweep.taps() * channels, channels,
                 out + i / sweep.taps() * channels);
  }
}

inline void convolve_transposed(const Evaluation& e, const Panels& weights, float* out) {
  const Sweep sweep(e.node, e.result().shape, e.shape(2), e.shape(1)[1].number(),
                    e.shape(1)[2].number());
  const int64_t channels = e.result().shape[3].number();
  float* const terms = allocate_floats(e.arena, sweep.pixels * weights.columns);
  multiply(floats(e, 2), sweep.pixels, weights, terms, weights.columns);
  for (int64_t i = 0; i < sweep.pixels * sweep.taps(); ++i) {
    const int64_t target = sweep.source(i / sweep.taps(), i % sweep.taps());
    for (int64_t c = 0; target >= 0 && c < channels; ++c)
      out[target * channels + c] +=
          terms[(i / sweep.taps() * channels + c) * sweep.taps() + i % sweep.taps()];
  }
}

inline void multiply_batches(const Evaluation& e, float* out) {
  const Shape& shape = e.result().shape;
  const int batch = shape.size() - 2;
  const int64_t rows = shape[batch].number();
  const int64_t columns = shape.back().number();
  const int64_t depth = e.shape(0).back().number();
  const Constant* whole[2];
  for (int i = 0; i < 2; ++i)
    whole[i] = broadcast_walk(e.arena, *e.operands[i], e.shape(i),
                              shape.first(batch) + e.shape(i).from(batch));
  const Evaluation broadcast{e.arena, e.node, {whole, 2}};
  const float* a = floats(broadcast, 0);
  const float* b = floats(broadcast, 1);
  const bool is_adjoint = e.node.option(option::kAdjY) != 0;
  for (int64_t i = 0; i < product(shape.first(batch)).number(); ++i) {
    multiply(a + i * rows * depth, rows,
             pack(e.arena, b + i * depth * columns, columns, depth, is_adjoint ? depth : 1,
                  is_adjoint ? 1 : columns),
             out + i * rows * columns, columns);
  }
}

inline void pool(const Evaluation& e, float* out) {
  const Sweep sweep(e.node, e.shape(0), e.result().shape, e.node.option(option::kFilterH).integer(),
                    e.node.option(option::kFilterW).integer());
  const float* x = floats(e, 0);
  const int64_t channels = e.shape(0)[3].number();
  const bool is_max = e.node.is(Builtin::MaxPool2D);
  for (int64_t pixel = 0; pixel < sweep.pixels; ++pixel, out += channels) {
    float cells = 0;
    for (int64_t tap = 0; tap < sweep.taps(); ++tap) {
      const int64_t source = sweep.source(pixel, tap);
      if (source < 0) continue;
      const float* cell = x + source * channels;
      if (cells == 0) std::copy_n(cell, channels, out);
      for (int64_t c = 0; cells > 0 && c < channels; ++c)
        out[c] = is_max ? std::max(out[c], cell[c]) : out[c] + cell[c];
      ++cells;
    }
    for (int64_t c = 0; !is_max && c < channels; ++c) out[c] /= cells;
  }
}

inline void resize(const Evaluation& e, float* out) {
  const Shape& from = e.shape(0);
  const Shape& to = e.result().shape;
  const int64_t channels = to[3].number();
  const int64_t less = e.node.option(option::kAlignCorners).integer();
  const double half = e.node.option(option::kHalfPixelCenters).integer() / 2.0;
  const auto place = [&](int axis, int64_t i) {
    const double at = (static_cast<double>(i % to[axis].number()) + half) *
                      static_cast<double>(from[axis].number() - less) /
                      static_cast<double>(std::max<int64_t>(to[axis].number() - less, 1));
    const double nearest = less != 0 ? std::round(at) : std::floor(at);
    return std::clamp(e.node.is(Builtin::ResizeBilinear) ? at - half : nearest, 0.0,
                      static_cast<double>(from[axis].number() - 1));
  };
  const float* x = floats(e, 0);
  float* const shares = allocate_floats(e.arena, channels);
  for (int64_t pixel = 0; pixel < product(to.first(3)).number(); ++pixel) {
    const double at[] = {place(1, pixel / to[2].number()), place(2, pixel)};
    for (int corner = 0; corner < 4; ++corner) {
      const double y = std::floor(at[0]) + (corner >> 1);
      const double column = std::floor(at[1]) + (corner & 1);
      const double share = (1 - std::fabs(y - at[0])) * (1 - std::fabs(column - at[1]));
      if (share <= 0) continue;
      std::fill_n(shares, channels, static_cast<float>(share));
      const int64_t row = pixel / (to[1] * to[2]).number() * from[1].number() + truncate(y);
      add_products(x + (row * from[2].number() + truncate(column)) * channels, shares, channels,
                   out + pixel * channels);
    }
  }
}

inline const Constant* evaluate_softmax(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  reducing::for_each_lane(e.shape(0), e.shape(0).size() - 1, [&](const reducing::Lane& lane) {
    double peak = -HUGE_VAL;
    for (int64_t i = 0; i < lane.length; ++i) peak = std::max(peak, x.real(lane[i]));
    double total = 0;
    for (int64_t i = 0; i < lane.length; ++i) total += std::exp(x.real(lane[i]) - peak);
    for (int64_t i = 0; i < lane.length; ++i) {
      const double logarithm = x.real(lane[i]) - peak - std::log(total);
      result.set_real(lane[i], e.node.is(Builtin::Softmax) ? std::exp(logarithm) : logarithm);
    }
  });
  return e.finish(result);
}

inline const Constant* evaluate_l2_normalization(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  reducing::for_each_lane(e.shape(0), e.shape(0).size() - 1, [&](const reducing::Lane& lane) {
    double norm = 0;
    for (int64_t i = 0; i < lane.length; ++i) norm = std::hypot(norm, x.real(lane[i]));
    for (int64_t i = 0; i < lane.length; ++i) {
      result.set_real(lane[i], x.real(lane[i]) / std::max(norm, kLeastL2Norm));
    }
  });
  return e.finish(result);
}

inline bool is_heavy(const Node& node) {
  return node.output().type() == Type::Float32 &&
         (weighted(node) ||
          contains(
              Span<const Builtin>({Builtin::BatchMatMul, Builtin::MaxPool2D, Builtin::AveragePool2D,
                                   Builtin::ResizeBilinear, Builtin::ResizeNearestNeighbor}),
              node.builtin()));
}

/// `packed` holds the weights if they are known beforehand.
inline const Constant* evaluate_heavy(const Evaluation& e, Span<const Panels> packed) {
  const Node& node = e.node;
  const Array result = e.allocate();
  auto* const out = reinterpret_cast<float*>(result.at(0));
  std::fill_n(out, result.size(), 0.0F);
  const std::optional<Weighted> at = weighted(node);
  const int64_t channels = e.result().shape.back().number();
  if (at && packed.empty() && !node.is(Builtin::DepthwiseConv2D))
    packed = pack_weights(e.arena, node, floats(e, 1));
  switch (node.builtin()) {
    case Builtin::Conv2D:
      convolve(e, packed, out);
      break;
    case Builtin::DepthwiseConv2D:
      convolve_depthwise(e, out);
      break;
    case Builtin::TransposeConv:
      convolve_transposed(e, packed[0], out);
      break;
    case Builtin::FullyConnected:
      multiply(floats(e, 0), result.size() / channels, packed[0], out, channels);
      break;
    case Builtin::BatchMatMul:
      multiply_batches(e, out);
      break;
    case Builtin::MaxPool2D:
    case Builtin::AveragePool2D:
      pool(e, out);
      break;
    default:
      resize(e, out);
  }
  const float* bias = at && node.input(at->bias) ? floats(e, at->bias) : nullptr;
  for (int64_t first = 0; bias && first < result.size(); first += channels) {
    for (int64_t c = 0; c < channels; ++c) out[first + c] += bias[c];
  }
  return e.finish(result);
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END

// ---- onnx2lite/evaluate/interpreter.hpp
// Runs a graph on constants, with the primitives' own evaluators.

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// What all runs share and none changes.
class Program {
 public:
  explicit Program(Graph& source)
      : graph(source), packed(source.arena.array<Span<const Panels>>(source.tensor_count)) {
    for_each_node(graph.main, [&](const Node& node) {
      if (!weighted(node) || !is_heavy(node) || node.is(Builtin::DepthwiseConv2D) ||
          !node.inputs[1].is_constant())
        return;
      const Constant* operands[] = {nullptr, node.inputs[1]->constant};
      packed[node.output()->id] =
          pack_weights(graph.arena, node, floats({graph.arena, node, {operands, 2}}, 1));
    });
  }

  Graph& graph;
  Span<Span<const Panels>> packed;  ///< By the id of the node's result.
};

/// One run. It allocates from its own arena alone, so runs may go on side by side. Each value is a
/// constant of its actual shape, or null behind a node that has no evaluator.
class Interpreter {
 public:
  using Watch = FunctionRef<void(const Node* reader, Value tensor, Value value)>;

  /// `watch` sees each tensor as it is made, and the input of each node with weights.
  Interpreter(const Program& program, Arena& arena, Watch watch)
      : program_(program),
        arena_(arena),
        watch_(watch),
        values_(arena.array<Value>(program.graph.tensor_count)),
        answers_(arena.array<Answer>(program.graph.symbols.count)) {}

  Value make(Value like, const Shape& shape, const Constant* elements) const {
    Tensor tensor = *like;
    tensor.shape = shape;
    tensor.constant = elements;
    return Value(arena_.make(tensor));
  }

  Span<Value> run(const Block& block, Span<const Value> inputs) {
    bind(block.inputs, inputs);
    for (const Node* node : block.nodes) {
      const Span<Value> operands = values_of(node->inputs);
      bool are_known = true;
      for (int i = 0; i < operands.size(); ++i) are_known &= operands[i] || !node->inputs[i];
      Span<Value> results = arena_.array<Value>(node->outputs.size());
      if (are_known && node->bodies.empty()) results = compute(*node, operands, results);
      if (are_known && !node->bodies.empty()) results = control(*node, operands, results);
      bind(node->outputs, results);
    }
    return values_of(block.outputs);
  }

 private:
  struct Answer {
    int64_t question = 0;
    int64_t number = 0;
  };

  void bind(Span<const Value> tensors, Span<const Value> values) {
    for (int i = 0; i < tensors.size(); ++i) {
      values_[tensors[i]->id] = values[i];
      if (values[i]) watch_(nullptr, tensors[i], values[i]);
    }
  }

  int64_t number_of(const Atom& atom) {
    if (!atom.is_leaf()) return number_of_operation(atom);
    const Value source = values_[Value(atom.source).current()->id];
    is_lost_ |= !source;
    if (!source) return 1;
    return atom.kind == Atom::Kind::Size
               ? source.dim(atom.index).number()
               : std::clamp(dense(arena_, *source->constant, source.type()).integer(atom.index),
                            atom.bounds.low, atom.bounds.high);
  }

  /// Formulas share their parts, so each is worked out once for a question.
  int64_t number_of_operation(const Atom& atom) {
    Answer& answer = answers_[atom.id];
    if (answer.question != question_)
      answer = {question_, number_at(atom, [&](const Atom& part) { return number_of(part); })};
    return answer.number;
  }

  int64_t number_of(Dim dim) {
    ++question_;
    return number_at(dim, [&](const Atom& atom) { return number_of(atom); });
  }

  Span<Value> values_of(Span<const Value> tensors) {
    const Span<Value> values = arena_.copy(tensors);
    for (Value& x : values) {
      if (x && !x->constant) x = values_[x->id];
      if (!x || !x.is_symbolic()) continue;
      const Array dims = dense(arena_, *x->constant, kSymbols);
      const Array numbers = Array::allocate(arena_, x.type(), dims.size());
      for (int64_t i = 0; i < dims.size(); ++i) numbers.set_integer(i, number_of(dims.dim(i)));
      x = std::exchange(is_lost_, false) ? Value()
                                         : make(x, x.shape(), constant_of(arena_, numbers));
    }
    return values;
  }

  bool is_true(Value flag) const {
    return dense(arena_, *flag->constant, Type::Bool).integer(0) != 0;
  }

  Span<Value> control(const Node& node, Span<Value> state, Span<Value> nothing) {
    if (node.is(Builtin::If)) return run(*node.bodies[is_true(state[0]) ? 0 : 1], {});
    for (;; state = run(*node.bodies[1], state)) {
      const Value goes_on = run(*node.bodies[0], state)[0];
      if (!goes_on || !is_true(goes_on)) return goes_on ? state : nothing;
    }
  }

  const Constant* evaluate(const Evaluation& e, int id) const {
    const Node& node = e.node;
    if (node.is(Builtin::Dequantize)) {
      Constant reals = *e.operands[0];
      reals.scales = node.inputs[0]->quantization->scales.data();
      reals.zero_points = node.inputs[0]->quantization->zero_points.data();
      return e.finish(dense(arena_, reals, Type::Float32));
    }
    if (is_any_of(node, {Builtin::Softmax, Builtin::LogSoftmax})) return evaluate_softmax(e);
    if (node.is(Builtin::L2Normalization)) return evaluate_l2_normalization(e);
    if (node.is(Builtin::DepthToSpace)) {
      const Dim block = node.option(option::kBlockSize).integer();
      ConstantView view(
          arena_, *e.operands[0],
          {e.shape(0)[0] * e.shape(0)[1], e.shape(0)[2], block, e.result().shape[3] * block});
      view.transpose({0, 2, 1, 3});
      return view.finish();
    }
    if (node.is(Builtin::DynamicUpdateSlice)) {  // Loops write one whole row at a time.
      const Array result = e.allocate();
      const Array row = e.input(1);
      result.copy_from(0, e.input(0), 0, result.size());
      result.copy_from(e.input(2).integer(0) * row.size(), row, 0, row.size());
      return e.finish(result);
    }
    if (is_heavy(node)) return evaluate_heavy(e, program_.packed[id]);
    return node.primitive->evaluate ? node.primitive->evaluate(e) : nullptr;
  }

  /// Sizes that should agree may not, if a sample has a shape that the model cannot take.
  bool is_sound(const Node& node) const {
    const Value x = node.input(0);
    const Value y = node.output();
    const auto fits = [&](Value operand, int axis) {
      const Dim size = padded_to(operand.shape(), y.rank())[axis];
      return size == y.dim(axis) ||
             (node.primitive->axes == AxisRule::Join ? axis == node.option(option::kAxis).integer()
                                                     : size == 1);
    };
    const bool is_aligned = node.primitive->axes == AxisRule::Elementwise ||
                            node.primitive->axes == AxisRule::Join || node.is(Builtin::BroadcastTo);
    for (int i = 0; is_aligned && i < node.inputs.size(); ++i) {
      if (has_node_axes(node, i) &&
          !all_of(all_axes(y.rank()), [&](int axis) { return fits(node.inputs[i], axis); }))
        return false;
    }
    for (int axis = 0; node.is(Builtin::Slice) && axis < y.rank(); ++axis) {
      const int64_t first = dense(arena_, *node.inputs[1]->constant, Type::Int32).integer(axis);
      if (first < 0 || first + y.dim(axis).number() > x.dim(axis).number()) return false;
    }
    if (is_any_of(node, {Builtin::FullyConnected, Builtin::BatchMatMul}))
      return x.dim(-1) ==
             node.inputs[1].dim(
                 node.is(Builtin::BatchMatMul) && node.option(option::kAdjY) == 0 ? -2 : -1);
    return all_of(y.shape(), [](Dim size) { return size.number() >= 0; }) &&
           (!node.is(Builtin::Reshape) || x.size() == y.size());
  }

  Span<Value> compute(const Node& original, Span<Value> operands, Span<Value> results) {
    Node node = original;
    node.inputs = operands;
    node.outputs = arena_.copy(original.outputs);
    for (Value& y : node.outputs) {
      Shape shape = y.shape();
      for (Dim& dim : shape) dim = number_of(dim);
      y = make(y, shape, nullptr);
    }
    if (std::exchange(is_lost_, false)) return results;
    if (!is_sound(node))
      refuse(arena_, ErrorCode::InvalidOption,
             {"its shape does not suit the node ", Quoted{node.origin ? node.origin->name : ""}});
    if (const std::optional<Weighted> at = weighted(node))
      watch_(&original, original.inputs[at->data], operands[at->data]);
    const auto constants = arena_.array<const Constant*>(operands.size());
    for (int i = 0; i < operands.size(); ++i)
      constants[i] = operands[i] ? operands[i]->constant : nullptr;
    for (int i = 0; i < results.size(); ++i) {
      const Value y = node.outputs[i];
      const Constant* elements = y.size() == 0 ? constant_of(arena_, {y.type(), 0, nullptr})
                                               : evaluate({arena_, node, constants, i}, y->id);
      if (!elements) continue;
      const Array array = dense(arena_, *elements, y.type());
      if (node.activation() != Activation::None && y.type() == Type::Float32)
        activate(array, bounds_of(node.activation()));
      y->constant = constant_of(arena_, array);
      results[i] = y;
    }
    return results;
  }

  static void activate(const Array& array, Range bounds) {
    for (uint8_t *at = array.at(0), *end = array.at(array.size()); at != end; at += sizeof(float)) {
      store(at, std::clamp(load<float>(at), static_cast<float>(bounds.low),
                           static_cast<float>(bounds.high)));
    }
  }

  const Program& program_;
  Arena& arena_;
  Watch watch_;
  Span<Value> values_;    ///< By tensor id.
  Span<Answer> answers_;  ///< By atom id.
  int64_t question_ = 0;
  bool is_lost_ = false;
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END

// ---- onnx2lite/calibration/samples.hpp
// Sample inputs as the caller has them, cut into the inputs of single runs.

#include <functional>
#include <string>
#include <vector>

namespace onnx2lite {

/// Values for one input, in ONNX's layout: one sample, or several joined along the first axis.
struct SampleArray {
  std::string name;  ///< May be empty if the arrays come in the order of the inputs.
  ElementType type = ElementType::Float32;
  std::vector<std::int64_t> shape;
  Bytes bytes;  ///< They must live until the source is called again.
};

/// Gives the next samples, or no arrays at the end. It is told the model's inputs in ONNX's layout,
/// and is called on the thread that converts.
using SampleSource = std::function<std::vector<SampleArray>(View<TensorDescription> inputs)>;

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN

/// The inputs of one run, in the graph's types and layout.
struct Sample {
  std::vector<Shape> shapes;
  std::vector<std::vector<uint8_t>> bytes;
};

class SampleReader {
 public:
  SampleReader(Graph& graph, const SampleSource& source, Span<const State> states)
      : graph_(graph), source_(source), states_(states) {
    for (int i = 0; i < graph.main.inputs.size(); ++i) {
      sizes_.emplace_back();
      for (const Dim dim : declared(i))
        sizes_.back().push_back(dim.is_known() ? static_cast<int32_t>(dim.number()) : -1);
      inputs_.push_back({graph.input_ports[i].name,
                         graph.main.inputs[i].type(),
                         {sizes_.back().data(), sizes_.back().size()}});
    }
  }

  /// False at the end. Refuses, into `arena`, samples that do not fit.
  bool next(Arena& arena, Sample& sample) {
    if (position_ == count_) {
      arrays_ = source_({inputs_.data(), inputs_.size()});
      if (arrays_.empty()) return false;
      position_ = 0;
      count_ = -1;
    }
    sample.shapes.resize(inputs_.size());
    sample.bytes.resize(inputs_.size());
    for (int i = 0; i < graph_.main.inputs.size(); ++i)
      read_input(arena, i, sample.shapes.data()[i], sample.bytes.data()[i]);
    ++position_;
    return true;
  }

 private:
  Axes layout_of(int input) const {
    const int rank = graph_.main.inputs[input].rank();
    return graph_.input_ports[input].is_channels_last ? moving_axis(rank, 1, rank - 1)
                                                      : all_axes(rank);
  }

  Shape declared(int input) const {
    return pick(graph_.main.inputs[input].shape(), inverse(layout_of(input)));
  }

  const SampleArray* array_for(int input) const {
    for (const SampleArray& array : arrays_) {
      if (array.name == graph_.input_ports[input].name) return &array;
    }
    const bool goes_by_order = inputs_.size() == 1 ? arrays_.size() == 1
                                                   : input < static_cast<int>(arrays_.size()) &&
                                                         arrays_.data()[input].name.empty();
    return goes_by_order ? arrays_.data() + input : nullptr;
  }

  /// The shape of one sample. The array may also have an axis more than the input, or lack its
  /// batch.
  static std::optional<Shape> sample_shape(Shape given, const Shape& wanted) {
    if (given.size() + 1 == wanted.size()) given = padded_to(given, wanted.size());
    if (given.size() != wanted.size() && given.size() != wanted.size() + 1) return {};
    Shape shape = given.from(given.size() - wanted.size());
    if (given.size() == wanted.size() && !wanted.empty())
      shape[0] = wanted[0].is_known() ? wanted[0] : 1;
    for (int axis = 0; axis < wanted.size(); ++axis) {
      if (wanted[axis].is_known() && wanted[axis] != shape[axis]) return {};
    }
    return product(given) != 0 && exact_quotient(product(given), product(shape))
               ? std::optional<Shape>(shape)
               : std::nullopt;
  }

  void read_input(Arena& arena, int input, Shape& shape, std::vector<uint8_t>& bytes) {
    const Quoted name{graph_.input_ports[input].name};
    const auto fail = [&](Message cause) {
      refuse(arena, ErrorCode::InvalidOption,
             {"the samples for ", name, " ", format(arena, cause)});
    };
    const Type type = graph_.main.inputs[input].type();
    const SampleArray* array = array_for(input);
    if (!array) {
      shape = graph_.main.inputs[input].shape();
      if (!any_of(states_, [&](State state) { return state.input == input; }))
        fail({"are missing; name each array after its input"});
      for (Dim& dim : shape) dim = dim.is_known() ? dim : 1;
      return bytes.assign(static_cast<std::size_t>(product(shape).number() * size_of(type)), 0);
    }
    Shape given;
    for (const int64_t size : array->shape) given.push_back(size);
    if (product(given) == 0) fail({"are empty"});
    const std::optional<Shape> single = sample_shape(given, declared(input));
    const bool looks_channels_last =
        !single && given.size() > 2 &&
        sample_shape(pick(given, moving_axis(given.size(), given.size() - 1,
                                             given.size() - declared(input).size() + 1)),
                     declared(input));
    if (!single)
      fail({"are ", given, ", but the input is ", declared(input),
            looks_channels_last ? "; give them in ONNX's layout, with the channels first" : ""});
    const bool are_pixels =
        array->type == Type::Uint8 && setting_for(graph_.options.normalizations, name.name);
    if (is_float(array->type) != is_float(type) && !are_pixels)
      fail({"are ", array->type, ", but the input is ", type});
    if (static_cast<uint64_t>((product(given) * size_of(array->type)).number()) !=
        array->bytes.size())
      fail({"have ", array->bytes.size(), " bytes, which is not ", array->type, given});
    const int64_t size = product(*single).number();
    const int64_t count = product(given).number() / size;
    if (count_ >= 0 && count != count_)
      fail({"are ", count, ", but those of the other inputs ", count_});
    count_ = count;

    ConstantView view(
        arena,
        *constant_of(arena, {array->type, size,
                             Array(array->type, 0, array->bytes.data()).at(position_ * size)}),
        *single);
    view.transpose(layout_of(input));
    shape = pick(*single, layout_of(input));
    bytes.resize(static_cast<std::size_t>(size * size_of(type)));
    const Array values(type, size, bytes.data());
    read(*view.finish(), 0, values);
    for (int64_t i = 0; is_float(type) && i < size; ++i) {
      if (!std::isfinite(values.real(i))) fail({"hold NaN or infinity"});
    }
  }

  Graph& graph_;
  const SampleSource& source_;
  Span<const State> states_;
  std::vector<std::vector<int32_t>> sizes_;
  std::vector<TensorDescription> inputs_;
  std::vector<SampleArray> arrays_;
  int64_t position_ = 0;
  int64_t count_ = 0;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/calibration/measure.hpp
// Runs the samples, side by side, and gathers what quantization needs to know.

#include <map>
#include <memory>
#include <thread>

ONNX2LITE_DETAIL_BEGIN

struct TensorStatistics {
  Histogram histogram;
  /// For the result of a node with weights: the sum of each channel of its input, over `rows`.
  std::vector<double> input_sums;
  double rows = 0;
};

/// By a name that stays the same from one conversion of a model to the next.
using Statistics = std::map<std::string, TensorStatistics>;

/// Names each float tensor after its ONNX value, else after its node.
inline std::map<int, std::string> statistics_keys(const Graph& graph) {
  std::map<int, std::string> keys;
  std::map<std::string, int> repeats;
  const auto add = [&](Value x, std::string key) {
    if (x.type() != Type::Float32) return;
    const int repeat = repeats[key]++;
    keys[x->id] = repeat == 0 ? key : key.append("#").append(std::to_string(repeat));
  };
  for (int i = 0; i < graph.main.inputs.size(); ++i)
    add(graph.main.inputs[i], std::string(graph.input_ports[i].name));
  for_each_node(graph.main, [&](const Node& node) {
    const std::string maker =
        std::string(node.origin ? node.origin->name : "").append("/").append(node.name());
    for (const Value y : node.outputs) add(y, y->label ? std::string(y->label->name) : maker);
    for (const Block* body : node.bodies) {
      for (const Value x : body->inputs) add(x, maker);
    }
  });
  return keys;
}

/// Nothing in here leaves by the graph's arena, so it may hold ordinary containers.
class Measurement {
 public:
  Measurement(const interpreter::Program& program, const SampleSource& source,
              Span<const State> states, unsigned threads)
      : program_(program),
        states_(states),
        reader_(program.graph, source, states),
        workers_(states.empty() ? std::max(threads, 1U) : 1) {}

  /// Returns the number of samples. Sets `error` if one does not fit.
  uint64_t run(Statistics& statistics, ErrorCode& code, std::string& error) {
    uint64_t done = 0;
    for (bool has_more = true; has_more && error.empty();) {
      std::size_t count = 0;
      Arena arena(nullptr);
      const bool is_read = arena.attempt([&] {
        while (count < workers_.size() && (has_more = reader_.next(arena, workers_[count].sample)))
          ++count;
      });
      if (!is_read) {
        error = arena.failure().cause;
        return done;
      }
      std::vector<std::thread> threads;
      for (std::size_t i = 1; i < count; ++i)
        threads.emplace_back([this, i] { work(workers_[i]); });
      if (count > 0) work(workers_[0]);
      for (std::thread& thread : threads) thread.join();
      for (std::size_t i = 0; i < count; ++i, ++done) {
        if (error.empty() && !workers_[i].error.empty())
          error = "sample " + std::to_string(done) + ": " + workers_[i].error;
        collect_sums(workers_[i]);
      }
      const auto& progress = program_.graph.options.progress;
      if (progress && !progress({"calibrate", done, 0})) {
        code = ErrorCode::Cancelled;
        error = "the conversion was cancelled";
      }
    }
    for (const auto& [id, key] : statistics_keys(program_.graph)) {
      TensorStatistics& tensor = statistics[key] = sums_[id];
      for (Worker& worker : workers_) tensor.histogram.add(std::move(worker.seen[id].histogram));
    }
    return done;
  }

 private:
  struct Worker {
    Sample sample;
    Sample carried;  ///< The states that the last run left.
    std::map<int, TensorStatistics> seen;
    std::string error;
  };

  static void watch(Worker& worker, Arena& arena, const Node* reader, Value tensor, Value value) {
    if (tensor.type() != Type::Float32) return;
    const Array values = dense(arena, *value->constant, Type::Float32);
    if (!reader) return worker.seen[tensor->id].histogram.add(values);
    TensorStatistics& seen = worker.seen[reader->output()->id];
    seen.input_sums.resize(static_cast<std::size_t>(value.dim(-1).number()));
    for (const uint8_t *at = values.at(0), *end = values.at(values.size()); at != end;
         ++seen.rows) {
      for (double& sum : seen.input_sums) sum += load<float>(std::exchange(at, at + sizeof(float)));
    }
  }

  void work(Worker& worker) const {
    const Block& main = program_.graph.main;
    Arena arena(nullptr);
    const auto watcher = [&](const Node* reader, Value tensor, Value value) {
      watch(worker, arena, reader, tensor, value);
    };
    const bool has_run = arena.attempt([&] {
      interpreter::Interpreter interpreter(program_, arena, watcher);
      const Span<Value> inputs = arena.copy(main.inputs);
      for (int i = 0; i < inputs.size(); ++i) {
        const bool is_carried = !worker.carried.bytes.empty() &&
                                any_of(states_, [&](State state) { return state.input == i; });
        const Sample& sample = is_carried ? worker.carried : worker.sample;
        const Shape& shape = sample.shapes.data()[i];
        inputs[i] = interpreter.make(inputs[i], shape,
                                     constant_of(arena, {inputs[i].type(), product(shape).number(),
                                                         sample.bytes.data()[i].data()}));
      }
      const Span<Value> outputs = interpreter.run(main, inputs);
      for (const State& state : states_) {
        const Value y = outputs[state.output];
        if (!y)
          refuse(arena, ErrorCode::Unsupported,
                 {"a state passes through an operator that calibration cannot run"});
        const Array array = dense(arena, *y->constant, inputs[state.input].type());
        worker.sample.bytes.data()[state.input] =
            std::vector<uint8_t>(array.at(0), array.at(array.size()));
        worker.sample.shapes.data()[state.input] = y.shape();
      }
    });
    if (!states_.empty()) worker.carried = worker.sample;
    if (!has_run) worker.error = arena.failure().cause;
  }

  /// In the order of the samples, so that the number of threads does not change the rounding.
  void collect_sums(Worker& worker) {
    for (auto& [id, seen] : worker.seen) {
      TensorStatistics& total = sums_[id];
      total.input_sums.resize(seen.input_sums.size());
      total.rows += std::exchange(seen.rows, 0);
      for (std::size_t c = 0; c < seen.input_sums.size(); ++c)
        total.input_sums[c] += std::exchange(seen.input_sums[c], 0);
    }
  }

  const interpreter::Program& program_;
  Span<const State> states_;
  SampleReader reader_;
  std::vector<Worker> workers_;
  std::map<int, TensorStatistics> sums_;
};

ONNX2LITE_DETAIL_END

// ---- onnx2lite/calibration/corrections.hpp
// Takes back, in the weights and biases, what quantization would get wrong on average.

ONNX2LITE_DETAIL_BEGIN

/// Rounding the weights shifts each channel's mean by the mean input times their errors. The bias
/// takes that back.
inline void correct_bias(Node& node, const TensorStatistics& statistics) {
  const Value weights = node.input(1);
  if (node.is(Builtin::TransposeConv) || statistics.rows == 0 || !weights.is_constant() ||
      is_encoded(weights) || stays_float(node))
    return;
  if (node.inputs[2] && !node.inputs[2].is_constant()) return;
  Graph& graph = node.graph();
  const int axis = weighted(node)->channel_axis;
  const Value rounded = rounded_weights(weights, axis);
  const Array steps = elements(rounded);
  const Span<double> shifts = graph.arena.array<double>(weights.dim(axis).number());
  const int64_t inputs = node.inputs[0].dim(-1).number();
  const int64_t width = axis == 0 ? weights.dim(-1).number() : 1;
  if (static_cast<int64_t>(statistics.input_sums.size()) != inputs) return;
  for_each_weight(weights, axis, [&](int64_t i, int64_t channel, float weight) {
    const int64_t input = channel * inputs / shifts.size() / width * width + i % width;
    const auto error = static_cast<float>(weight - steps.real(i) * channel_scale(rounded, channel));
    shifts[channel] +=
        double{error} * static_cast<float>(statistics.input_sums.data()[input] / statistics.rows);
  });
  const Value shift =
      tabulate(graph, Type::Float32, {shifts.size()}, [&](int64_t i) { return shifts[i]; });
  node.inputs[2] = node.inputs[2] ? node.inputs[2] + shift : shift;
}

/// The int8 LOGISTIC ends at 255/256, so x * sigmoid(x) comes out too small for every large x, and
/// that compounds from layer to layer. The node that makes x takes the gain that fits best.
inline void correct_swish_gain(Node& node, const Histogram& values) {
  const Value x = node.output();
  const Node* gate =
      x->uses == 2 && x->reader && x->reader->is(Builtin::Logistic) ? x->reader : nullptr;
  const Node* product = gate && !stays_float(*gate) ? gate->output()->reader : nullptr;
  const Weighted at = *weighted(node);
  Value& weights = node.inputs[at.weights];
  if (!product || !product->is(Builtin::Mul) || !contains(product->inputs, x) ||
      !weights.is_constant() || is_encoded(weights))
    return;
  // Beyond this the sigmoid is nearer to 1 than to 255/256.
  constexpr double kSaturated = 6.2;
  const Value gain = scalar_like(x, 1 + values.share_of_energy_beyond(kSaturated) / 255);
  const Value scaled = scaled_along(weights, at.channel_axis, gain);
  if (!scaled || (node.inputs[at.bias] && !node.inputs[at.bias].is_constant())) return;
  weights = scaled;
  if (Value& bias = node.inputs[at.bias]) bias = bias * gain;
}

ONNX2LITE_DETAIL_END

// ---- onnx2lite/calibration.hpp
// Measures a float model on sample inputs, for Quantize::Int8 and Int16x8. Optional: it uses
// threads and the standard allocator. See docs/quantization.md.

ONNX2LITE_DETAIL_BEGIN

struct CalibrationAccess;

ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Set Options::calibration to its address. The first conversion runs the samples; later ones of
/// the same model use what it measured.
class Calibration final : public detail::Calibrator {
 public:
  explicit Calibration(SampleSource source = {}) : source_(std::move(source)) {}

  RangeMethod method = RangeMethod::LeastError;
  bool corrects_biases = true;
  unsigned threads = std::thread::hardware_concurrency();

 private:
  friend struct detail::CalibrationAccess;

  void measure(detail::Graph& graph, detail::Span<detail::Range> ranges, int steps) override {
    using namespace detail;
    if (statistics_.empty()) {
      const interpreter::Program program(graph);
      ErrorCode code = ErrorCode::InvalidOption;
      const Span<State> states = states_of(graph);
      error_.clear();
      const uint64_t count =
          source_ ? Measurement(program, source_, states, threads).run(statistics_, code, error_)
                  : 0;
      if (count == 0 || !error_.empty()) statistics_.clear();
      if (!error_.empty()) refuse(graph.arena, code, {std::string_view(error_)});
      if (count == 0) refuse(graph.arena, code, {"there are no samples to calibrate with"});
    }
    keys_ = statistics_keys(graph);
    // Another release or other flags make a few other tensors, which interval arithmetic bounds.
    const auto missing = std::count_if(keys_.begin(), keys_.end(), [&](const auto& key) {
      return statistics_.count(key.second) == 0;
    });
    if (2 * static_cast<std::size_t>(missing) > keys_.size()) {
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the statistics have nothing on ", missing, " of ", keys_.size(),
              " tensors; they come from another model"});
    }
    if (missing > 0)
      warn(graph, WarningCode::PrecisionLost,
           {"the statistics have nothing on ", missing, " of ", keys_.size(),
            " tensors, whose ranges are estimated; calibrate again"});
    for (const auto& [id, key] : keys_) {
      const auto found = statistics_.find(key);
      if (found == statistics_.end()) continue;
      // What the application reads is not clipped. With 16 bits there is room to spare for the
      // unseen.
      const bool is_output = any_of(graph.main.outputs, [&, id = id](Value y) {
        return before_rearrangements(y)->id == id || y->id == id;
      });
      const Range range = found->second.histogram.choose(
          is_output || steps > 255 ? RangeMethod::MinMax : method, steps);
      ranges[id] = steps > 255 ? Range{range.low * 2, range.high * 2} : range;
    }
    for_each_node(graph.main, [&](Node& node) {
      const auto found = corrects_biases && weighted(node)
                             ? statistics_.find(keys_[node.output()->id])
                             : statistics_.end();
      if (found == statistics_.end()) return;
      if (steps == 255) correct_swish_gain(node, found->second.histogram);
      correct_bias(node, found->second);
    });
  }

  SampleSource source_;
  detail::Statistics statistics_;
  // Members, because a refusal may jump over locals.
  std::map<int, std::string> keys_;
  std::string error_;
};

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite

struct onnx2lite::detail::ONNX2LITE_MODE::CalibrationAccess {
  static Statistics& statistics(Calibration& calibration) { return calibration.statistics_; }
  static const Statistics& statistics(const Calibration& calibration) {
    return calibration.statistics_;
  }
};
#endif

#if defined(ONNX2LITE_WITH_JSON)

// ---- onnx2lite/calibration_json.hpp
// Saves and loads what a Calibration has measured. Optional: it needs nlohmann/json.

#include <nlohmann/json.hpp>
#include <optional>

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

inline std::string calibration_to_json(const Calibration& calibration) {
  nlohmann::json tensors = nlohmann::json::object();
  for (const auto& [key, tensor] : detail::CalibrationAccess::statistics(calibration)) {
    const detail::Histogram& histogram = tensor.histogram;
    nlohmann::json& entry = tensors[key] = nlohmann::json::object();
    if (histogram.range.is_known())
      entry = {{"min", histogram.range.low},
               {"max", histogram.range.high},
               {"exponent", histogram.exponent},
               {"counts", histogram.counts}};
    if (tensor.rows > 0) entry.update({{"input_sums", tensor.input_sums}, {"rows", tensor.rows}});
  }
  return nlohmann::json{{"schema_version", 1}, {"tensors", tensors}}.dump(
             -1, ' ', false, nlohmann::json::error_handler_t::replace) +
         "\n";
}

/// Nothing, and the reason in `cause`, if the text is not what calibration_to_json() writes. An
/// entry may have only "min" and "max".
inline std::optional<Calibration> calibration_from_json(std::string_view text, std::string& cause) {
  using Json = nlohmann::json;
  constexpr int kDeepest = 8;
  const Json json = Json::parse(
      text, [](int depth, Json::parse_event_t, Json&) { return depth < kDeepest; }, false, true);
  const auto field = [](const Json& object, const char* name) {
    return object.is_object() && object.contains(name) ? object[name] : Json();
  };
  const Json tensors = field(json, "tensors");
  const auto reject = [&](const char* reason) {
    cause = reason;
    return std::nullopt;
  };
  if (json.is_discarded()) return reject("it is not valid JSON in UTF-8");
  if (field(json, "schema_version") != 1) return reject("its schema_version is not the number 1");
  if (!tensors.is_object()) return reject("it has no object \"tensors\"");
  Calibration calibration;
  bool is_sound = true;
  const auto number = [&](const Json& value) {
    is_sound &= value.is_number() && std::fabs(value.get<double>()) < 1e30;
    return is_sound ? value.get<double>() : 0;
  };
  for (const auto& [key, entry] : tensors.items()) {
    if (!is_sound) break;
    cause = "the entry \"" + key + "\" needs finite numbers, with \"min\" at most \"max\"";
    detail::TensorStatistics& tensor = detail::CalibrationAccess::statistics(calibration)[key];
    detail::Histogram& histogram = tensor.histogram;
    is_sound &= entry.is_object();
    for (const Json& sum : field(entry, "input_sums")) tensor.input_sums.push_back(number(sum));
    if (!tensor.input_sums.empty()) tensor.rows = number(field(entry, "rows"));
    if (!entry.contains("min") && !entry.contains("max")) continue;
    histogram.range = {number(field(entry, "min")), number(field(entry, "max"))};
    for (const Json& count : field(entry, "counts"))
      histogram.counts.push_back(static_cast<std::uint64_t>(std::clamp(number(count), 0.0, 1e15)));
    if (!histogram.counts.empty())
      histogram.exponent =
          static_cast<int>(std::clamp(number(field(entry, "exponent")), -100.0, 101.0));
    is_sound &= histogram.range.is_known() &&
                (histogram.counts.empty() || histogram.counts.size() == detail::Histogram::kBins);
  }
  if (is_sound) cause.clear();
  return is_sound ? std::optional<Calibration>(std::move(calibration)) : std::nullopt;
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite

// ---- onnx2lite/report.hpp
// What became of each node, as JSON. Optional: it needs nlohmann/json. See docs/reports.md.

#include <map>
#include <nlohmann/json.hpp>
#include <string>

ONNX2LITE_DETAIL_BEGIN
namespace json_report {

using Json = nlohmann::ordered_json;

inline Json sizes(Span<const Dim> dims) {
  Json list = Json::array();
  for (const Dim dim : dims) list.push_back(dim.is_known() ? dim.number() : -1);
  return list;
}

/// Open sizes count as 1.
inline int64_t known_size(const Shape& shape) {
  int64_t size = 1;
  for (const Dim dim : shape) size = saturating_multiply(size, dim.is_known() ? dim.number() : 1);
  return size;
}

inline int64_t multiply_accumulates(const Node& node) {
  if (node.is(Builtin::BatchMatMul))
    return known_size(node.output().shape() + Shape{node.inputs[0].dim(-1)});
  const std::optional<Weighted> at = weighted(node);
  if (!at) return 0;
  const Shape& positions =
      (node.is(Builtin::TransposeConv) ? node.inputs[at->data] : node.output()).shape();
  return saturating_multiply(known_size(positions.without(positions.size() - 1)),
                             known_size(node.inputs[at->weights].shape()));
}

template <class Code>
Json describe(const Diagnostic<Code>& diagnostic) {
  return {{"code", name_of(diagnostic.code)},
          {"node", diagnostic.node},
          {"op_type", diagnostic.op_type},
          {"message", diagnostic.message}};
}

inline Json describe(const TensorDescription& port) {
  Json json = {{"name", port.name},
               {"type", name_of(port.type)},
               {"shape", std::vector<int32_t>(port.shape.begin(), port.shape.end())},
               {"channels_last", port.is_channels_last},
               {"quantization", nullptr}};
  if (port.scale != 0)
    json["quantization"] = {{"scale", port.scale}, {"zero_point", port.zero_point}};
  return json;
}

template <class Range>
Json describe_all(const Range& range) {
  Json list = Json::array();
  for (const auto& element : range) list.push_back(describe(element));
  return list;
}

inline Json describe(const Node& node, std::string_view reason) {
  const Origin unknown;
  const Origin& origin = node.origin ? *node.origin : unknown;
  return {{"builtin", node.name()},
          {"node", origin.name},
          {"op_type", origin.op_type},
          {"shape", sizes(node.output().shape())},
          {"reason", reason}};
}

inline const char* dispatch_mode(const Origin& origin, const Json& builtins, bool is_unreached) {
  if (!origin.refusal.empty()) return "unsupported";
  if (builtins == Json::array({"CUSTOM"})) return "custom";
  if (!builtins.empty() || is_unreached) return "builtin";
  return origin.is_folded || !origin.is_built ? "folded" : "fused";
}

/// Why a node was not built; empty if it was.
inline std::string_view reason_for(const Origin& origin, bool is_unreached) {
  if (!origin.refusal.empty() || origin.is_built) return origin.refusal;
  return is_unreached ? "not reached, because of an error before it" : "no output needs it";
}

inline Json nodes_of(const Graph& graph) {
  std::map<const Origin*, Json> builtins;
  for_each_node(graph.main,
                [&](const Node& node) { builtins[node.origin].push_back(node.name()); });
  Json nodes = Json::array();
  for (const Origin* origin : graph.origins) {
    const Json made =
        builtins.count(origin) != 0 && origin->refusal.empty() ? builtins[origin] : Json::array();
    const bool is_unreached = !origin->is_built && !graph.errors.empty();
    const char* mode = dispatch_mode(*origin, made, is_unreached);
    const std::string_view reason = reason_for(*origin, is_unreached);
    nodes.push_back({{"name", origin->name},
                     {"op_type", origin->op_type},
                     {"domain", origin->domain},
                     {"dispatch_mode", mode},
                     {"builtins", made},
                     {"reason", reason.empty() ? Json() : Json(reason)}});
  }
  return nodes;
}

/// An operator of the main subgraph, and how its result relates to a value of the ONNX model.
inline Json describe_step(const Node& node) {
  Json step =
      describe(node, stays_float(node) && node.output().type() == Type::Float32 ? why_float(node)
                                                                                : node.reason);
  step["multiply_accumulates"] = multiply_accumulates(node);
  step["values"] = Json::array();
  for (const Value y : node.outputs) {
    const Label* label = y->label;
    step["values"].push_back(
        label ? Json{{"name", label->name},
                     {"shape", sizes(label->shape)},
                     {"factors", sizes(label->factors)},
                     {"order", std::vector<int>(label->order.begin(), label->order.end())}}
              : Json());
  }
  return step;
}

inline Json result_of(const Graph& graph, const Model& model) {
  Json counts = Json::object();
  Json floats = Json::array();
  Json transposes = Json::array();
  Json steps = Json::array();
  int64_t products = 0;
  for (const OperatorCount& kind : model.operators) counts[std::string(kind.name)] = kind.count;
  for_each_node(graph.main, [&](const Node& node) {
    if (node.output().type() == Type::Float32) floats.push_back(describe(node, why_float(node)));
    if (node.is(Builtin::Transpose))
      transposes.push_back(
          describe(node, *node.reason == '\0' ? "the model asks for it" : node.reason));
    products = saturating_add(products, multiply_accumulates(node));
  });
  for (const Node* node : graph.main.nodes) steps.push_back(describe_step(*node));
  return {{"inputs", describe_all(model.inputs)},
          {"outputs", describe_all(model.outputs)},
          {"onnx_bytes", graph.model_bytes},
          {"bytes", model.size},
          {"peak_tensor_bytes", model.peak_tensor_bytes},
          {"multiply_accumulates", products},
          {"operators", counts},
          {"float_operators", floats},
          {"transposes", transposes},
          {"steps", steps}};
}

inline Json report_of(const Graph& graph, const Model& model) {
  const int total = graph.origins.size();
  const auto refused = std::count_if(graph.origins.begin(), graph.origins.end(),
                                     [](const Origin* origin) { return !origin->refusal.empty(); });
  double coverage = graph.errors.empty() ? 1 : 0;
  if (total > 0) coverage = static_cast<double>(total - refused) / total;
  Json passes = Json::array();
  for (const PassRecord& pass : graph.passes)
    passes.push_back({{"name", pass.name},
                      {"matched_patterns", pass.matched},
                      {"rewritten_patterns", pass.rewritten}});
  return {{"schema_version", 1},
          {"onnx2lite_version", ONNX2LITE_VERSION_STRING},
          {"conversion_error", graph.errors.empty() ? Json() : describe(graph.errors[0])},
          {"errors", describe_all(graph.errors)},
          {"warnings", describe_all(graph.warnings)},
          {"graph_summary",
           {{"total_nodes", total},
            {"supported_nodes", total - refused},
            {"unsupported_nodes", refused},
            {"coverage_ratio", coverage}}},
          {"nodes", nodes_of(graph)},
          {"passes", passes},
          {"result", graph.errors.empty() ? result_of(graph, model) : Json()}};
}

}  // namespace json_report
ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Set Options::observer to its address. It is filled in whether or not the conversion succeeds.
class Report final : public detail::Observer {
 public:
  const nlohmann::ordered_json& json() const { return json_; }

  /// Bytes of names that are not UTF-8 become U+FFFD.
  std::string text() const {
    return json_.dump(1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
  }

 private:
  void observe(detail::Graph& graph, const Model& model) override {
    json_ = detail::json_report::report_of(graph, model);
  }

  nlohmann::ordered_json json_;
};

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
#endif

// The types and ranks that one runtime takes of each builtin: its column of the table in
// builtins.hpp.
#pragma once

#include <initializer_list>

#include "onnx2lite/ir/builtins.hpp"

ONNX2LITE_DETAIL_BEGIN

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

}  // namespace type_set

/// The most axes that an operand may have.
struct Rank {
  std::uint8_t most = 0;
};
inline constexpr Rank kAnyRank{16};

class Column {
 public:
  struct Row {
    int types;
    Rank rank;
    std::initializer_list<Builtin> builtins;
  };

  constexpr Column(std::initializer_list<Row> rows) { add(rows); }

  constexpr Column with(std::initializer_list<Row> rows) const {
    Column result = *this;
    result.add(rows);
    return result;
  }

  /// With further types for each of its builtins.
  constexpr Column with_types(int types) const {
    Column result = *this;
    for (std::uint16_t& cell : result.cells_)
      cell = static_cast<std::uint16_t>(cell == 0 ? 0 : cell | types);
    return result;
  }

  /// A set of types, which is empty if the runtime lacks the builtin.
  constexpr int types(Builtin builtin) const { return cell(builtin) & type_set::kAll; }
  constexpr int rank(Builtin builtin) const { return cell(builtin) >> kTypeBits; }

 private:
  static constexpr int kTypeBits = 11;

  constexpr void add(std::initializer_list<Row> rows) {
    for (const Row& row : rows) {
      for (const Builtin builtin : row.builtins)
        cells_[static_cast<int>(builtin)] =
            static_cast<std::uint16_t>(row.types | row.rank.most << kTypeBits);
    }
  }

  constexpr int cell(Builtin builtin) const {
    const int code = static_cast<int>(builtin);
    return code < kFirstInternalCode ? cells_[code] : 0;
  }

  std::uint16_t cells_[kFirstInternalCode] = {};
};

ONNX2LITE_DETAIL_END

// The types of a tensor's elements.
#pragma once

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

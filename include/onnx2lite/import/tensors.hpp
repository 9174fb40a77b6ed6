// From ONNX's TensorProto to a constant. Raw and external data stay where they are.
#pragma once

#include "onnx2lite/ir/values.hpp"
#include "onnx2lite/onnx/model.hpp"

ONNX2LITE_DETAIL_BEGIN

/// ONNX's integer types of less than a byte count as int8 or uint8, and stay packed.
struct StoredType {
  Type type;
  int bits;
};

inline StoredType stored_type(Graph& graph, int64_t code) {
  enum SubByteCode { kUint4 = 21, kInt4 = 22, kUint2 = 25, kInt2 = 26 };
  if (code == kUint4 || code == kInt4) return {code == kUint4 ? Type::Uint8 : Type::Int8, 4};
  if (code == kUint2 || code == kInt2) return {code == kUint2 ? Type::Uint8 : Type::Int8, 2};
  require(graph, code > 0, {"a tensor has no element type"});
  if (code > static_cast<int64_t>(Type::Bfloat16))
    unsupported(graph, {"TFLite has nothing like ONNX's element type ", code});
  const auto type = static_cast<Type>(code);
  if (type == Type::String || type == Type::Complex64 || type == Type::Complex128) {
    unsupported(graph, {"tensors of type ", type, " are not supported"});
  }
  return {type, size_of(type) * 8};
}

inline void require_whole_bytes(Graph& graph, int bits) {
  if (bits % 8 != 0)
    unsupported(graph, {"integers of ", bits, " bits are supported as weights only"});
}

inline Type element_type(Graph& graph, int64_t code) {
  const StoredType stored = stored_type(graph, code);
  require_whole_bytes(graph, stored.bits);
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
  const auto& load = graph.options().external_data;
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
  graph.conversion.model_bytes += size;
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

/// Each signature, and each round of an unrolled loop, may ask for a tensor again. It is fetched
/// or decoded, and counted, only the first time.
inline Bytes bytes_of(Graph& graph, Bytes message, Type type, uint64_t size) {
  Arena& arena = graph.arena;
  const bool is_external = onnx::integer_field(arena, message, 14) == 1;
  const Bytes raw = onnx::bytes_field(arena, message, 9);
  if (!is_external && !raw.empty()) return raw;
  HashSet<LoadedTensor>& loaded = graph.conversion.loaded_tensors;
  const uint32_t hash = Hasher().add(reinterpret_cast<std::uintptr_t>(message.data())).finish();
  const auto is_its = [&](const LoadedTensor& other) { return other.message == message.data(); };
  if (const LoadedTensor* known = loaded.find(hash, is_its)) return known->elements;
  const Bytes bytes =
      is_external ? external_bytes(graph, message, size) : typed_bytes(arena, message, type);
  loaded.insert(hash, arena.make(LoadedTensor{message.data(), bytes}));
  return bytes;
}

inline Shape shape_field(Graph& graph, Bytes message, int field) {
  Shape shape;
  for (const int64_t size : onnx::repeated_integers(graph.scratch, message, field))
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
  const Bytes bytes = loading::bytes_of(graph, message, stored.type, size);
  require(graph, bytes.size() == size,
          {"the tensor ", Quoted{onnx::text_field(arena, message, 8)}, " has ", bytes.size(),
           " bytes, but ", stored.type, shape, " takes ", size});
  const Array array(stored.type, count, bytes.data());
  return constant(graph, {stored.type, shape}, *constant_of(arena, array, stored.bits));
}

/// The bits that each element of a TensorProto takes.
inline int stored_bits(Graph& graph, Bytes message) {
  return stored_type(graph, onnx::integer_field(graph.arena, message, 2)).bits;
}

inline Value load_sparse_tensor(Graph& graph, Bytes message) {
  const Array values = elements(load_tensor(graph, onnx::message_field(graph.arena, message, 1)));
  const Array indices = elements(load_tensor(graph, onnx::message_field(graph.arena, message, 2)));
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
  return constant(graph, values.type(), shape, array);
}

ONNX2LITE_DETAIL_END

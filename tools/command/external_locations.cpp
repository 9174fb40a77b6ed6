#include "external_locations.hpp"

#include <vector>

#include "onnx2lite/onnx/wire.hpp"

namespace onnx2lite::command {
namespace {

enum class Kind { Model, Training, Function, Graph, Node, Attribute, Sparse, Tensor, Entry };

struct Field {
  Kind parent;
  int number;
  Kind child;
};

/// The fields of onnx.proto that lead to an entry of TensorProto.external_data.
constexpr Field kFields[] = {
    {Kind::Model, 7, Kind::Graph},         {Kind::Model, 20, Kind::Training},
    {Kind::Model, 25, Kind::Function},     {Kind::Training, 1, Kind::Graph},
    {Kind::Training, 2, Kind::Graph},      {Kind::Function, 7, Kind::Node},
    {Kind::Function, 11, Kind::Attribute}, {Kind::Graph, 1, Kind::Node},
    {Kind::Graph, 5, Kind::Tensor},        {Kind::Graph, 15, Kind::Sparse},
    {Kind::Node, 5, Kind::Attribute},      {Kind::Attribute, 5, Kind::Tensor},
    {Kind::Attribute, 6, Kind::Graph},     {Kind::Attribute, 10, Kind::Tensor},
    {Kind::Attribute, 11, Kind::Graph},    {Kind::Attribute, 22, Kind::Sparse},
    {Kind::Attribute, 23, Kind::Sparse},   {Kind::Sparse, 1, Kind::Tensor},
    {Kind::Sparse, 2, Kind::Tensor},       {Kind::Tensor, 13, Kind::Entry}};

}  // namespace

std::set<std::string_view> external_locations(Bytes model) {
  std::set<std::string_view> locations;
  std::vector<std::pair<Kind, Bytes>> pending{{Kind::Model, model}};
  detail::Arena arena(nullptr);
  const auto read = [&](Kind kind, Bytes message) {
    if (kind == Kind::Entry && detail::onnx::text_field(arena, message, 1) == "location") {
      const std::string_view location = detail::onnx::text_field(arena, message, 2);
      locations.insert(location);
    }
    for (detail::onnx::Cursor cursor(arena, message); cursor.next();) {
      for (const Field& field : kFields) {
        if (field.parent == kind && field.number == cursor.field())
          pending.emplace_back(field.child, cursor.bytes());
      }
    }
  };
  while (!pending.empty()) {
    const std::pair<Kind, Bytes> next = pending.back();
    pending.pop_back();
    // The conversion reports the damage.
    arena.attempt([&] { read(next.first, next.second); });
  }
  return locations;
}

}  // namespace onnx2lite::command

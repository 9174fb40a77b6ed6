// ONNX's messages as views into the file. The numbers are the field numbers of onnx.proto.
#pragma once

#include "onnx2lite/onnx/wire.hpp"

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
    const Bytes type =
        from_last_choice(arena, message_field(arena, c.bytes(), 2), {1, 4, 5, 7, 8, 9});
    const Bytes tensor = message_field(arena, type, 1);
    const Bytes shape = message_field(arena, tensor, 2);
    const auto dimensions = repeated(arena, shape, 1, [&](const Cursor& dim) {
      const Bytes value = from_last_choice(arena, dim.bytes(), {1, 2});
      return Dimension{integer_field(arena, value, 1, -1), text_field(arena, value, 2)};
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
    const Bytes values = is_sparse ? message_field(arena, c.bytes(), 1) : c.bytes();
    initializers.push_back({text_field(arena, values, 8), c.bytes(), is_sparse});
  }
  return {read_nodes(arena, message, 1), initializers, read_value_infos(arena, message, 11),
          read_value_infos(arena, message, 12), message};
}

inline Graph& graph_of(Arena& arena, Attribute& attribute) {
  if (!attribute.graph)
    attribute.graph = arena.make(read_graph(arena, message_field(arena, attribute.message, 6)));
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
  const Bytes graph = message_field(arena, message, 7);
  if (!graph.data())
    refuse(arena, ErrorCode::MalformedFile, {"the file is no ONNX model: it has no graph"});
  return {read_graph(arena, graph), read_opsets(arena, message, 8),
          repeated(arena, message, 25,
                   [&](const Cursor& c) { return read_function(arena, c.bytes()); }),
          read_entries(arena, message, 14)};
}

}  // namespace onnx
ONNX2LITE_DETAIL_END

// What an operator is, and one ONNX node as its builder sees it.
#pragma once

#include "onnx2lite/import/tensors.hpp"
#include "onnx2lite/primitives/elementwise.hpp"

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

/// Where the builders of a domain are, below `ops::`. Null for a domain that has none.
constexpr const char* namespace_of(std::string_view domain) {
  if (domain == "com.microsoft") return "microsoft::";
  if (domain == "ai.onnx.ml") return "ml::";
  return domain.empty() || domain == "ai.onnx.preview" ? "" : nullptr;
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
    return graph.arena.map(integers(attribute), [](int64_t number) { return Dim(number); });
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
    return has(name) ? onnx::repeated_integers(graph.scratch, message(name, Kind::Ints), 8)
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

  Value tensor_value(std::string_view name) const { return load_tensor(graph, tensor(name)); }

  /// The TensorProto of an attribute.
  Bytes tensor(std::string_view name) const {
    return onnx::message_field(graph.arena, message(name, Kind::Tensor), 5);
  }
  Bytes sparse_tensor(std::string_view name) const {
    return onnx::message_field(graph.arena, message(name, Kind::SparseTensor), 22);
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

  void require(bool condition, Cause cause) const { detail::require(graph, condition, cause); }
  [[noreturn]] void unsupported(Cause cause) const { detail::unsupported(graph, cause); }

  /// For integer attributes whose other values ask for something that the builder lacks.
  void accept_only(std::string_view name, int64_t number) const {
    if (integer(name, number) != number) unsupported({"the attribute ", name, " must be ", number});
  }

  void refuse_inputs_from(int first, int last = INT_MAX) const {
    for (int i = first; i < input_count() && i <= last; ++i) {
      if (any_input(i)) unsupported({"input ", i, " is not supported"});
    }
  }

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

namespace ops {

// Inside, these two names belong to the IR.
struct ShapeOp;
struct ConstantOp;

}  // namespace ops
ONNX2LITE_DETAIL_END

/// The operators under their public names.
namespace onnx2lite::ops {

using namespace detail::ops;
using Shape = ShapeOp;
using Constant = ConstantOp;

}  // namespace onnx2lite::ops

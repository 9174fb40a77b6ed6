// Unknown operators as TFLite custom operators, for users who bring a kernel.
#pragma once

#include "onnx2lite/import/call.hpp"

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
      entry.type <= kFloat ? words_.push_back(entry.value) : point_to(entry.value);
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

inline constexpr Primitive kCustom = Primitive{Builtin::Custom}.with_traits(Primitive::kImpure);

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
      call.set_typed_output(i, node.outputs[i]);
    }
    emit(node);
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

// Tensors, and the nodes that compute them. All of it lives in the arena.
#pragma once

#include <string_view>

#include "onnx2lite/api/view.hpp"
#include "onnx2lite/ir/primitive.hpp"
#include "onnx2lite/ir/shape.hpp"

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
  bool may_round_input = false;     ///< To 8 bits, if its weights have 4.
  bool computes_in_half = false;    ///< Its result is a 16-bit float.
  bool must_keep_infinity = false;  ///< A later node tells it from the largest float.
  bool keeps_roundings = false;     ///< It leads to a jump, so its arithmetic is not regrouped.
  float bias_correction = 0;        ///< The most that calibration has moved a bias by.
  bool is_built = false;
  bool is_folded = false;         ///< All its outputs were known while converting.
  std::string_view refusal = {};  ///< Why it cannot be converted, if so.
};

/// value = element * scale + shift. Both lists repeat along the elements; the shifts may be empty.
struct Rescaling {
  Span<const float> scales;
  Span<const float> shifts;
};

/// The ONNX value that a tensor holds: reshape(transpose(reshape(tensor, factors), order), shape).
/// With no `order`, the elements lie as in ONNX and there are no `factors`.
struct Label {
  std::string_view name;
  Span<const Dim> shape;
  Span<const Dim> factors;
  Span<const int> order;
  const Rescaling* rescaling = nullptr;
  int id = 0;  ///< Of the tensor that first had it. The rounds of an unrolled loop share a name.
};

/// Marks a constant that the file holds as 4-bit integers. Its bytes are made as they are written.
struct Packing {
  /// Fills `out` with the integers from `first` on, two to a byte.
  void (*fill)(const Packing&, int64_t first, Span<uint8_t> out) = nullptr;
  Tensor* scales = nullptr;  ///< Float16, one for each block of a row. Null for plain integers.
  int block_size = 0;
  const Packing* original = nullptr;  ///< One with the same integers, whose bytes this shares.
};

struct TensorInfo {
  Type type = Type::Undefined;
  Shape shape;
  const Quantization* quantization = nullptr;
};

inline bool same_info(const TensorInfo& a, const TensorInfo& b) {
  return a.type == b.type && a.shape == b.shape &&
         same_quantization(a.quantization, b.quantization);
}

struct Tensor {
  ONNX2LITE_NOINLINE operator TensorInfo() const { return {type, *shape, quantization}; }

  Type type = Type::Undefined;
  bool is_variable = false;  ///< A constant that a kernel keeps its state in. The file has no data.
  bool defines_symbols = false;   ///< Some Atom is one of its elements.
  bool decides_jump = false;      ///< See before_jump().
  bool hides_open_sizes = false;  ///< The file gives it no shape signature.
  bool declares_bounds = false;   ///< Its shape in the file is the largest that it can have.
  const Shape* shape = nullptr;   ///< Shared with other tensors; see set_shape().
  const Quantization* quantization = nullptr;
  Graph* graph = nullptr;
  Node* producer = nullptr;            ///< Null for constants and the inputs of a block.
  const Constant* constant = nullptr;  ///< Holds Dims if it is stored as kSymbols.
  /// For a folded constant that is larger than what it came from: the node, in no block, that
  /// computes it. The file may then hold that instead of the elements.
  Node* recipe = nullptr;
  int64_t least_bytes = 0;  ///< What a constant adds to the file at the least, by recipe or not.
  const Packing* packing = nullptr;
  const Label* label = nullptr;
  Tensor* replacement = nullptr;
  Node* reader = nullptr;  ///< The first one, as of the last prune().
  int id = 0;              ///< Below Graph::tensor_count, for side tables.
  int uses = 0;            ///< Exact after prune(), and never too low during a rewrite().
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
  const Shape& shape() const { return *tensor_->shape; }
  int rank() const { return shape().size(); }
  /// A negative axis counts from the end.
  Dim dim(int axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  /// The number of elements.
  Dim size() const { return product(shape()); }

  bool is_symbolic() const {
    return kHasOpenSizes && tensor_->constant && tensor_->constant->stored == kSymbols;
  }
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
  Sensitive,  ///< Float, because of what the samples showed.
  Int16,      ///< 16-bit activations among 8-bit ones, for the same reason.
  Exact,      ///< Float, because its result reaches an index, a size or a threshold.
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
  bool is_kept = false;        ///< Neither folded nor merged with a twin.
  bool is_saturating = false;  ///< It only clips what the QUANTIZE after it would.

  const Kernel& kernel() const { return primitive->kernel; }
  Builtin builtin() const { return kernel().builtin; }
  const char* name() const { return kernel().name; }
  bool is(Builtin kind) const { return builtin() == kind; }
  bool has(Trait::Bit trait) const { return primitive->has(trait); }

  Value input(int index) const { return index < inputs.size() ? inputs[index] : Value(); }
  Value output() const { return outputs[0]; }
  Graph& graph() const { return output().graph(); }

  // The operands by name. SPLIT, TRANSPOSE_CONV and a few more do not begin with their data; see
  // weighted() and carries_data() for a node that may be of any kind.
  Value& data() const { return inputs[0]; }
  Value& lhs() const { return inputs[0]; }
  Value& rhs() const { return inputs[1]; }
  Value& weights() const { return inputs[1]; }
  Value bias() const { return input(2); }  ///< A FULLY_CONNECTED may have none.
  Value& axes() const { return inputs[1]; }
  Value& permutation() const { return inputs[1]; }
  Value& indices() const { return inputs[1]; }
  Value& starts() const { return inputs[1]; }  ///< Of either kind of slice.
  Value& strides() const { return inputs[3]; }
  Value& paddings() const { return inputs[1]; }
  Value& pad_value() const { return inputs[2]; }
  Value& slope() const { return inputs[1]; }
  Value& update() const { return inputs[1]; }  ///< Of DYNAMIC_UPDATE_SLICE, as is the corner.
  Value& corner() const { return inputs[2]; }
  Value& split_axis() const { return inputs[0]; }
  Value& split_data() const { return inputs[1]; }
  Value& output_shape() const { return inputs[0]; }  ///< Of TRANSPOSE_CONV.
  Value& condition() const { return inputs[0]; }
  Value& if_true() const { return inputs[1]; }
  Value& if_false() const { return inputs[2]; }

  /// Null if the primitive has no such option.
  ONNX2LITE_NOINLINE OptionValue* find_option(const OptionKey& key) const {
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

ONNX2LITE_DETAIL_END

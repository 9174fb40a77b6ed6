// Operators that make constants and shapes, or give a tensor another shape.
#pragma once

#include "onnx2lite/ops/runtime_axes.hpp"
#include "onnx2lite/primitives/float_sizes.hpp"
#include "onnx2lite/primitives/wide_division.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether a size is an element of a computed tensor, which may stand for "copy" or "the rest".
inline bool depends_on_elements(Graph& graph, Dim dim) {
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
    if (call.has("value_floats"))
      return constant_list(graph, Type::Float32, call.reals("value_floats"));
    if (call.has("value_ints"))
      return constant_list(graph, Type::Int64, call.integers("value_ints"));
    return call.tensor_value("value");
  }
};

struct ConstantOfShape {
  static constexpr OpInfo info{"ConstantOfShape", 9, "value", "BROADCAST_TO"};
  static void build(Call& call) {
    const Value value = call.has("value") ? reshape(call.tensor_value("value"), {})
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
    const int start = bound(call.integer("start", 0));
    const int end = bound(call.integer("end", kMaxRank));
    return dim_list(call.graph, shape.range(start, end), Type::Int64);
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
      if (const std::optional<Dim> count = formula_for_steps(span, step)) return *count;
      // The quotient may round to a whole number that it is just above. The remainder is exact.
      const Value rest = floor_mod(span, step);
      const Value whole_steps = cast(round((span - rest) / step), Type::Int64);
      return dims_in(whole_steps + cast(not_equal(rest, 0), Type::Int64))[0];
    }
    if (const Value formula = as_formulas(step); formula->constant) {
      step = formula;
      span = as_formulas(span);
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
    const Value diagonal =
        positions_along(call.graph, shape, 0) + clamp(call.integer("k", 0), -shape[0], shape[1]);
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
      if (!size.is_known() && !depends_on_elements(call.graph, size)) continue;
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
    const Options& options = call.graph.options();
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
  static constexpr OpInfo info{"SpaceToDepth", 1, "blocksize mode", "TRANSPOSE"};
  static Value build(Call& call) {
    const Shape& s = call.input(0, 4, 4).shape();
    const Dim block = call.count("blocksize");
    const Dim height = floor_div(s[2], block);
    const Dim width = floor_div(s[3], block);
    const bool has_depth_last = call.choice("mode", "DCR CRD") == "DCR";
    return rearrange(call.input(0), {s[0], s[1], height, block, width, block},
                     has_depth_last ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4},
                     {s[0], s[1] * block * block, height, width});
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END

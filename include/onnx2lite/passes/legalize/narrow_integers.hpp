// No device computes in int64, so there it becomes int32, at the interface too.
#pragma once

#include "onnx2lite/analysis/graph_ranges.hpp"
#include "onnx2lite/analysis/sources.hpp"
#include "onnx2lite/passes/legalize/carriers.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace narrow_integers {

/// A device has its int64 inputs as int32.
inline constexpr auto kInt32Inputs = kAnyInputs.with(&Assumptions::narrows_int64);

/// Ids within their table, and other numbers below 2^16.
inline constexpr auto kUsualIntegers =
    Premise<GuessedRange>{{65535, 65535, 1024, 1024}}.with(&Assumptions::is_finite);

/// Whether the low 32 bits of the result follow from those of the operands.
inline bool may_wrap(const Node& node) {
  if (node.is(Builtin::Cast)) {
    const Type type = node.output().type();
    return is_integer(type) && size_of(type) <= 4;
  }
  return !is_comparison(node) && (ignores_sign(node) || !node.bodies.empty());
}

/// The first node whose int64 result can visibly overflow 32 bits, or null. A position that is
/// computed by sums and products is right in any case, since its table has fewer rows than that.
template <class Result>
const Node* first_overflow(Graph& graph, const Premise<Result>& premise) {
  GraphRanges bounds(graph, premise);
  const auto overflows = [&](Value x) {
    return x && x.type() == Type::Int64 && !x->constant && !is_quantized(x) &&
           (bounds.of(x).may_be_below(INT32_MIN) || bounds.of(x).may_be_above(INT32_MAX));
  };
  const Span<bool> is_visible = graph.arena.array<bool>(graph.tensor_count);
  for (const Value y : graph.main.outputs) is_visible[y->id] = overflows(y);
  for_each_node(graph.main, [&](const Node& node) {
    for (const Value x : node.inputs) {
      if (may_wrap(node) || !overflows(x)) continue;
      // Below 2^32 a number is 0 if its low bits are, as in the product of two masks.
      const bool asks_for_zero = node.is(Builtin::Cast) && node.output().type() == Type::Bool;
      if (!asks_for_zero || bounds.of(x).may_exceed(UINT32_MAX)) is_visible[x->id] = true;
    }
  });
  mark_sources(graph, is_visible,
               [&](const Node& node, int i) { return overflows(node.inputs[i]); });
  const Node* first = nullptr;
  for_each_node(graph.main, [&](const Node& node) {
    const bool computes = node.bodies.empty() && !only_copies(node) && !only_selects(node);
    if (!first && computes && is_visible[node.output()->id] && overflows(node.output()))
      first = &node;
  });
  return first;
}

inline void check_for_overflow(Graph& graph) {
  prune_if_changed(graph);
  const bool has_int64 =
      has_node(graph, [](const Node& node) { return node.output().type() == Type::Int64; });
  const Node* possible = has_int64 ? first_overflow(graph, kInt32Inputs) : nullptr;
  if (!possible) return;
  const Node* likely = first_overflow(graph, kUsualIntegers);
  graph.builder.work_for(likely ? *likely : *possible);
  if (likely) {
    require_narrowing(
        graph, {"its result can pass 2^31, and ", graph.backend().runtime, " computes no int64"});
  } else {
    warn(graph, WarningCode::PrecisionLost,
         {"int64 is computed in int32 on this target, which holds for ids within their table and "
          "other inputs below 2^16"});
  }
  graph.builder.work_for_no_node();
}

}  // namespace narrow_integers

namespace passes {

struct NarrowIntegers : Pass {
  static constexpr std::string_view name = "NarrowIntegers";

  static void run(Graph& graph) {
    if (graph.backend().computes_in_int64) return;
    narrow_integers::check_for_overflow(graph);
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
    rewrite(graph, [&](Node& node) {
      for (Value& x : node.inputs) x = narrow(x);
      for (Block* body : node.bodies) narrow_block(*body);
      if (node.is(Builtin::Where)) return keep_int64(node);  // Its kernel gives nothing else.
      for (const Value y : node.outputs) narrow(y);
      if (node.is(Builtin::Cast) && !is_quantized(node.output()))
        replace(node, cast(node.data(), node.output().type()));
    });
    narrow_block(graph.main);
  }

 private:
  static Value narrow(Value x) {
    // A quantized one is the bias of a 16-bit kernel.
    if (!x || x.type() != Type::Int64 || is_quantized(x) || x.made_by(Builtin::Where)) return x;
    // Exporters write the ends of int64 for "no limit".
    if (x.is_constant() && x.size() == 1 && std::fabs(elements(x).real(0)) >= 0x1p63)
      return full(x.graph(), Type::Int32, x.shape(),
                  elements(x).real(0) > 0 ? INT32_MAX : INT32_MIN);
    if (x->constant) {
      require_to_fit(x, Type::Int32);
      return cast(x, Type::Int32);
    }
    x->type = Type::Int32;
    return x;
  }

  static void narrow_block(Block& block) {
    for (const Value x : block.inputs) narrow(x);
    for (Value& x : block.outputs) x = narrow(x);
  }

  static void keep_int64(Node& node) {
    Node& fresh = copy_of(node, node.inputs, *node.output());
    as_atom(fresh.output().dim(0))->source = &*fresh.output();
    replace(node, cast(emit_kept(fresh), Type::Int32));
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

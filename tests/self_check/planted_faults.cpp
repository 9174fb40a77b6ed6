#include "planted_faults.hpp"

#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/reduce.hpp"

namespace planted {
namespace {

using namespace onnx2lite::detail;

struct Fault {
  std::string_view name;
  std::string_view after;  ///< The pass that it follows.
  Builtin target;          ///< It spoils the first such node.
  void (*spoil)(Node&);
};

Value changed(Value x, FunctionRef<double(const Array&, int64_t)> element) {
  const Array old = elements(x);
  const Array fresh = Array::allocate(x.graph().arena, x.type(), old.size());
  for (int64_t i = 0; i < old.size(); ++i) fresh.set_real(i, element(old, i));
  return constant(x.graph(), *x, *constant_of(x.graph().arena, fresh));
}

Value plus(Value x, double number) {
  return changed(x, [&](const Array& old, int64_t i) { return old.real(i) + number; });
}

void requantize(Value x, FunctionRef<void(Span<float>, Span<int32_t>)> change) {
  Arena& arena = x.graph().arena;
  const Span<float> scales = arena.copy(x->quantization->scales);
  const Span<int32_t> zero_points = arena.copy(x->quantization->zero_points);
  change(scales, zero_points);
  x->quantization = arena.make(Quantization{scales, zero_points, x->quantization->axis});
}

struct SwappedNibbles : Packing {
  const Packing* sound;

  static void fill_swapped(const Packing& self, int64_t first, Span<uint8_t> out) {
    const Packing& sound = *static_cast<const SwappedNibbles&>(self).sound;
    sound.fill(sound, first, out);
    for (uint8_t& byte : out) byte = static_cast<uint8_t>(byte << 4 | byte >> 4);
  }
};

void put_result_over_operand(Node& node) {
  Graph& graph = node.graph();
  ArenaPlan plan = *graph.conversion.arena_plan;
  const Span<int32_t> offsets = graph.arena.copy(plan.offsets);
  offsets[node.output()->id] = offsets[node.data()->id];
  plan.offsets = offsets;
  graph.conversion.arena_plan = graph.arena.make(plan);
}

constexpr Fault kFaults[] = {
    // Rewrites.
    {"pool_padded_with_zeros", "finish", Builtin::PadV2,
     [](Node& node) { node.pad_value() = scalar_like(node.data(), 0); }},
    {"activation_lost", "Fuse", Builtin::Conv2D,
     [](Node& node) { node.find_option(option::kActivation)->value = Activation::None; }},
    {"upper_bound_lost", "Fuse", Builtin::Conv2D,
     [](Node& node) { node.find_option(option::kActivation)->value = Activation::Relu; }},
    {"operands_swapped", "Simplify", Builtin::Sub,
     [](Node& node) { std::swap(node.lhs(), node.rhs()); }},
    {"strict_comparison", "Simplify", Builtin::LessEqual,
     [](Node& node) { node.primitive = &kLess; }},
    {"epsilon_dropped", "ports", Builtin::Add, [](Node& node) { replace(node, node.lhs()); }},
    {"mask_multiplied", "Simplify", Builtin::SelectV2,
     [](Node& node) {
       const Value open = cast(node.condition(), Type::Float32);
       replace(node, open * node.if_true() + (1 - open) * node.if_false());
     }},
    {"square_transpose_dropped", "ports", Builtin::Transpose,
     [](Node& node) { replace(node, node.data()); }},
    {"axis_not_moved", "ChooseLayout", Builtin::CumSum,
     [](Node& node) {
       node.axes() = changed(node.axes(), [](const Array&, int64_t) { return 1; });
     }},
    {"open_size_taken_for_1", "ports", Builtin::Mean, [](Node& node) { node.primitive = &kSum; }},
    {"quotient_rounded_down", "ports", Builtin::Div,
     [](Node& node) { replace(node, floor_div(node.lhs(), node.rhs())); }},
    {"negative_index_kept", "ports", Builtin::Gather,
     [](Node& node) { node.indices() = cast(node.graph().main.inputs[0], Type::Int32); }},
    {"pixel_centers_lost", "finish", Builtin::ResizeBilinear,
     [](Node& node) { node.find_option(option::kHalfPixelCenters)->value = false; }},
    {"unlike_twins_merged", "ports", Builtin::Concatenation,
     [](Node& node) { node.inputs[1] = node.inputs[0]; }},
    {"loop_runs_once_more", "finish", Builtin::Less,
     [](Node& node) { node.primitive = &kLessEqual; }},
    {"branches_swapped", "Simplify", Builtin::If,
     [](Node& node) { std::swap(node.bodies[0], node.bodies[1]); }},
    {"border_on_wrong_side", "finish", Builtin::Pad,
     [](Node& node) {
       node.paddings() =
           changed(node.paddings(), [](const Array& old, int64_t i) { return old.real(i ^ 1); });
     }},

    // Weights.
    {"kernel_not_flipped", "finish", Builtin::TransposeConv,
     [](Node& node) { node.weights() = reverse(node.weights(), 1); }},
    {"bias_off_by_a_thousandth", "Fuse", Builtin::FullyConnected,
     [](Node& node) { node.inputs[2] = plus(node.bias(), 1e-3); }},
    {"weights_rounded_unasked", "Fuse", Builtin::FullyConnected,
     [](Node& node) {
       node.weights() = cast(cast(node.weights(), Type::Bfloat16), Type::Float32);
     }},
    {"scales_in_wrong_order", "finish", Builtin::FullyConnected,
     [](Node& node) {
       requantize(node.weights(), [](Span<float> scales, Span<int32_t>) {
         std::reverse(scales.begin(), scales.end());
       });
     }},
    {"zero_point_lost", "finish", Builtin::Conv2D,
     [](Node& node) {
       requantize(node.output(), [](Span<float>, Span<int32_t> zeros) { zeros[0] = -128; });
     }},
    {"bias_in_other_units", "finish", Builtin::Conv2D,
     [](Node& node) {
       node.inputs[2] =
           changed(node.bias(), [](const Array& old, int64_t i) { return 2 * old.real(i); });
       requantize(node.bias(), [](Span<float> scales, Span<int32_t>) {
         for (float& scale : scales) scale /= 2;
       });
     }},
    {"moved_integers_rescaled", "finish", Builtin::Transpose,
     [](Node& node) {
       requantize(node.output(), [](Span<float> scales, Span<int32_t>) { scales[0] *= 2; });
     }},
    {"weights_clipped", "finish", Builtin::Conv2D,
     [](Node& node) {
       node.weights() = changed(node.weights(), [](const Array& old, int64_t i) {
         return std::clamp(old.real(i), -64.0, 64.0);
       });
     }},
    {"nibbles_swapped", "finish", Builtin::FullyConnected,
     [](Node& node) {
       SwappedNibbles swapped{*node.weights()->packing, node.weights()->packing};
       swapped.fill = SwappedNibbles::fill_swapped;
       node.weights()->packing = node.graph().arena.make(swapped);
     }},
    {"calibrated_channels_mixed", "finish", Builtin::Conv2D,
     [](Node& node) {
       node.weights() =
           changed(node.weights(), [](const Array& old, int64_t i) { return old.real(i ^ 1); });
     }},

    // Plans.
    {"result_over_operand", "PlanArena", Builtin::Conv2D, put_result_over_operand},
    {"strip_a_row_late", "FitArena", Builtin::Slice,
     [](Node& node) {
       node.starts() = changed(node.starts(), [](const Array& old, int64_t i) {
         return i == 1 ? std::abs(old.real(i) - 1) : old.real(i);
       });
     }},
    {"size_from_wrong_axis", "finish", Builtin::Gather,
     [](Node& node) {
       node.indices() = changed(node.indices(), [](const Array&, int64_t) { return 0; });
     }},
    {"outputs_swapped", "finish", Builtin::Tanh,
     [](Node& node) { std::swap(node.graph().main.outputs[0], node.graph().main.outputs[1]); }},
};

template <std::size_t kIndex>
void run(Graph& graph) {
  const Fault& fault = kFaults[kIndex];
  if (!may_apply(graph, kRule)) return;
  bool is_planted = false;
  const auto visit = [&](Node& node) {
    if (node.is(fault.target) && !std::exchange(is_planted, true)) fault.spoil(node);
  };
  // A finished graph takes no sweep.
  const bool is_finished = any_of(graph.conversion.passes,
                                  [](const PassRecord& pass) { return pass.name == "FitArena"; });
  if (is_finished || fault.after == "finish") {
    for_each_node(graph.main, visit);
  } else {
    rewrite(graph, visit);
  }
  prune(graph);
  note_applied(graph, kRule);
}

template <std::size_t... kIndices>
auto run_at(std::size_t index, std::index_sequence<kIndices...> /*all*/) {
  constexpr void (*kRuns[])(Graph&) = {run<kIndices>...};
  return kRuns[index];
}

}  // namespace

std::vector<PassEntry> with_fault(std::string_view name, Span<const PassEntry> passes) {
  std::vector<PassEntry> table;
  for (const PassEntry& pass : passes) {
    table.push_back(pass);
    for (std::size_t i = 0; i < std::size(kFaults); ++i) {
      if (kFaults[i].name != name || kFaults[i].after != pass.name) continue;
      const auto plant = run_at(i, std::make_index_sequence<std::size(kFaults)>());
      table.push_back({name, plant, UINT16_MAX, pass.phase, PassEntry::Kind::Foreign});
    }
  }
  return table;
}

}  // namespace planted

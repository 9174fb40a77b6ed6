// Plans TFLite Micro's arena while converting, and makes the model fit Options::max_arena.
#pragma once

#include "onnx2lite/backends/last_check.hpp"
#include "onnx2lite/backends/micro/arena/cmsis_kernels.hpp"
#include "onnx2lite/backends/micro/arena/fit.hpp"
#include "onnx2lite/backends/micro/arena/plan_verifier.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/schedule/order.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct PlanArena : Pass {
  static constexpr std::string_view name = "PlanArena";
  static constexpr Slot slot = Slot::Inspection;

  static void run(Graph& graph) {
    if (graph.conversion.has_own_cache || graph.conversion.arena_plan) return;
    // Lifetimes know which results share memory, so they judge the order.
    const Span<Node*> order = greedy_order(graph, SampleSizes(graph));
    if (!same_elements(order, graph.main.nodes) &&
        Lifetimes(graph, order).peak() < Lifetimes(graph, graph.main.nodes).peak())
      std::copy(order.begin(), order.end(), graph.main.nodes.begin());
    graph.conversion.arena_plan = graph.arena.make(plan_for(graph, graph.main.nodes));
    PlanVerifier(graph, graph.conversion.arena_plan->offsets).run();
  }
};

/// Without it, plans and sizes are those of the reference kernels.
struct PlanForCmsisNn : Pass {
  static constexpr std::string_view name = "PlanForCmsisNn";
  static constexpr Slot slot = Slot::Restructuring;  // Before any pass weighs memory.
  using Needs = Passes<PlanArena>;

  static void run(Graph& graph) { graph.conversion.faster_kernels = &cmsis_kernels::kNeeds; }
};

struct FitArena : Pass {
  static constexpr std::string_view name = "FitArena";
  static constexpr Slot slot = Slot::Memory;
  using Needs = Passes<PlanForCmsisNn>;

  static void run(Graph& graph) {
    const Options& options = graph.options();
    if (!options.max_arena) return;
    // A plan needs known shapes. The last check is still to come, and sees the strips.
    check_against_target(graph);
    if (!graph.conversion.errors.empty()) return;
    PlanArena::run(graph);
    auto& plan = graph.conversion.arena_plan;
    if (!plan) refuse(graph.arena, ErrorCode::InvalidOption, {"--max-arena takes no --kv-cache"});
    const auto most = static_cast<uint64_t>(std::max<int64_t>(*options.max_arena, 0));
    if (plan->size.needed() <= most) return;
    plan = graph.arena.make(ArenaFitter(graph).fit(most, *plan));
    constexpr const char* kHint =
        ". It may take less in int8, with --input-type int8 and --io-layout channels-last";
    if (plan->size.needed() > most)
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the model does not fit an arena of ", most, " bytes; the least that was reached is ",
              plan->size.needed(), options.input_types.empty() ? kHint : ""});
    PlanVerifier(graph, plan->offsets, bytes_reached).run();
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

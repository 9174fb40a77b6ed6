// Chooses the sets of inputs, runs both graphs on each, and gives the verdict.
#pragma once

#include "onnx2lite/backends/micro/arena/plan_verifier.hpp"
#include "onnx2lite/self_check/paired_run.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// Walks through TFLite Micro's arena as the file plans it. Since no value decides what is written
/// where, that shows for every input whether each node finds its operands.
inline const Difference* overwritten_tensor(Graph& graph) {
  const ArenaPlan* plan = graph.conversion.arena_plan;
  if (!plan || graph.arena.attempt([&] { PlanVerifier(graph, plan->offsets).run(); }))
    return nullptr;
  if (graph.arena.failure().is_fatal()) graph.arena.fail(graph.arena.failure());
  return graph.arena.make(Difference{graph.builder.origin, graph.arena.failure().cause});
}

class Checker {
 public:
  Checker(Graph& imported, Graph& written)
      : written_(written), pairing_(imported, written, written.arena) {}

  /// Null if the graphs agree as far as they were run.
  const Difference* run() {
    using Kind = InputSet::Kind;
    const Span<Span<const Shape>> shapes = input_shapes(written_);
    bool is_conclusive = run({Kind::Seeded, shapes[0]});
    const auto is_integer_input = [](Value x) { return !is_float(x.type()); };
    const bool has_integers = any_of(pairing_.imported.graph.main.inputs, is_integer_input);
    if (!is_over_budget_ && (!is_conclusive || has_integers || shapes.size() > 1))
      is_conclusive |= run({Kind::Positive, shapes.back()});
    if (!is_over_budget_ && !is_conclusive && has_integers) run({Kind::Nonzero, shapes[0]});
    if (is_over_budget_ && shapes.size() > 1) run({Kind::Seeded, shapes.back()});
    if (is_over_budget_ && !contains(pairing_.is_checked, true)) return difference_;
    run({Kind::Zeros, shapes.back()});
    for (const Span<const Value> sample : written_.conversion.samples) {
      const auto own_shapes = written_.arena.map(sample, [](Value x) { return x.shape(); });
      run({Kind::Sample, own_shapes, sample});
      if (is_over_budget_) break;
    }
    return difference_;
  }

  SelfCheckResult result() const {
    using Verdict = SelfCheckResult::Verdict;
    SelfCheckResult result{Verdict::Passed, 0, written_.main.nodes.size(), runs_};
    // The others only make a call with bad sizes fail.
    TensorMap<bool> is_needed(written_);
    is_needed.set(written_.main.outputs, true);
    for (int i = result.operators; i-- > 0;) {
      const Node& node = *written_.main.nodes[i];
      const bool counts = any_of(node.outputs, [&](Value y) { return is_needed[y]; });
      if (counts) is_needed.set(node.inputs, true);
      if (!counts || pairing_.is_checked[node.output()->id]) ++result.checked_operators;
    }
    if (result.checked_operators == result.operators && has_whole_run_) return result;
    result.verdict = result.checked_operators == 0 ? Verdict::Skipped : Verdict::Partly;
    const auto is_custom = [](const Node& node) { return node.is(Builtin::Custom); };
    result.reason = is_over_budget_ ? "the model is too large to run in a few seconds"
                    : has_node(written_, is_custom)
                        ? "it cannot run a custom operator"
                        : "the model has no defined result on the inputs that were tried";
    return result;
  }

 private:
  /// Whether it was conclusive. Its memory goes back at once, so it lets no refusal through.
  bool run_apart(const InputSet& inputs, Failure& failure) {
    Arena arena(written_.options().allocator);
    bool is_conclusive = false;
    const Difference* found = nullptr;
    const bool has_ended = arena.attempt([&] {
      PairedRun run(pairing_, arena);
      found = run.run(inputs);
      is_over_budget_ |= run.is_over_budget();
      has_whole_run_ |= !run.is_over_budget();
      is_conclusive = run.is_conclusive();
    });
    is_over_budget_ |= !has_ended && arena.failure().is_fatal();
    const bool is_kept = !found || written_.arena.attempt([&] {
      difference_ = written_.arena.make(Difference{
          found->origin, format(written_.arena, {"on ", inputs.name(), ", ", found->what})});
    });
    if (!is_kept) failure = written_.arena.failure();
    return is_conclusive;
  }

  bool run(const InputSet& inputs) {
    if (difference_) return true;
    report_progress(written_, "self-check", static_cast<uint64_t>(runs_++), 0);
    Failure failure;
    const bool is_conclusive = run_apart(inputs, failure);
    if (failure.is_fatal()) written_.arena.fail(failure);
    return is_conclusive;
  }

  Graph& written_;
  Pairing pairing_;
  const Difference* difference_ = nullptr;
  int runs_ = 0;
  bool is_over_budget_ = false;
  bool has_whole_run_ = false;
};

}  // namespace self_check
ONNX2LITE_DETAIL_END

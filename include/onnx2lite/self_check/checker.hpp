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
  if (!plan ||
      graph.arena.attempt([&] { PlanVerifier(graph, plan->offsets, bytes_reached).run(); }))
    return nullptr;
  if (graph.arena.failure().is_fatal()) graph.arena.fail(graph.arena.failure());
  return graph.arena.make(Difference{graph.builder.origin, graph.arena.failure().cause});
}

class Checker {
 public:
  Checker(Graph& imported, Graph& written)
      : written_(written), pairing_(imported, written, written.arena) {}

  /// Null if the graphs agree as far as they were run.
  const Difference* find_difference() {
    using Kind = InputSet::Kind;
    const InputShapes shapes(written_);
    const bool has_integers =
        any_of(pairing_.imported.graph.main.inputs, [](Value x) { return !is_float(x.type()); });
    run({Kind::Seeded, shapes.larger});
    // A large model gets only what it has not had: the smallest sizes, and zeros.
    if (is_over_budget_ && shapes.are_open()) run({Kind::Seeded, shapes.smallest});
    if (is_over_budget_ && !contains(pairing_.is_checked, true)) return difference_;
    if (!is_over_budget_ && (!is_complete() || has_integers || shapes.are_open()))
      run({Kind::Positive, shapes.smallest});
    run({Kind::Zeros, shapes.smallest});
    const auto goes_on = [&] {
      return !is_over_budget_ && spent_ < 2 * Budget::kStepsOfRun && !is_complete();
    };
    if (goes_on() && has_integers) run({Kind::Nonzero, shapes.larger});
    if (goes_on()) run({Kind::Large, shapes.larger});
    for (const Span<const Shape> other : shapes.others) {
      if (goes_on()) run({Kind::Positive, other});
    }
    for (const Span<const Value> sample : written_.conversion.samples) {
      run({Kind::Sample, written_.arena.map(sample, [](Value x) { return x.shape(); }), sample});
      if (is_over_budget_) break;
    }
    return difference_;
  }

  SelfCheckResult result() const {
    using Verdict = SelfCheckResult::Verdict;
    SelfCheckResult result{Verdict::Passed, 0, 0, runs_};
    count(written_.main, result);
    if (result.checked_operators == result.operators && has_whole_run_) return result;
    result.verdict = contains(pairing_.is_checked, true) ? Verdict::Partly : Verdict::Skipped;
    const auto is_custom = [](const Node& node) { return node.is(Builtin::Custom); };
    if (is_over_budget_) {
      result.reason = "the model is too large to run in a few seconds";
    } else if (has_node(written_, is_custom)) {
      result.reason = "it cannot run a custom operator";
    } else {
      result.reason = "the inputs that it tried give some operators no work, or no defined result";
    }
    return result;
  }

 private:
  /// A node that no output needs only makes a call with bad sizes fail, and counts as checked.
  void count(const Block& block, SelfCheckResult& counts) const {
    for (const Value y : block.outputs) is_needed_[y->id] = true;
    for (int i = block.nodes.size(); i-- > 0; ++counts.operators) {
      const Node& node = *block.nodes[i];
      const bool is_needed = any_of(node.outputs, [&](Value y) { return is_needed_[y->id]; });
      for (const Value x : node.inputs) {
        if (x && is_needed) is_needed_[x->id] = true;
      }
      if (!is_needed || pairing_.is_checked[node.output()->id]) ++counts.checked_operators;
      for (const Block* body : node.bodies) count(*body, counts);
    }
  }

  bool is_complete() const { return result().verdict == SelfCheckResult::Verdict::Passed; }

  /// In an arena of its own. A refusal would jump past its destructor, so this returns false
  /// instead.
  bool try_run(const InputSet& inputs) {
    Arena arena(written_.options().allocator);
    const Difference* found = nullptr;
    const bool has_ended = arena.attempt([&] {
      PairedRun run(pairing_, arena);
      found = run.run(inputs);
      spent_ += run.budget().spent();
      is_over_budget_ |= run.budget().has_denied();
      has_whole_run_ |= !run.budget().has_denied() && run.suits_model();
    });
    is_over_budget_ |= !has_ended && arena.failure().is_fatal();
    return !found || written_.arena.attempt([&] {
      const std::string_view what =
          format(written_.arena, {"on ", inputs.name(), ", ", found->what});
      difference_ = written_.arena.make(Difference{found->origin, what, found->is_beyond_half});
    });
  }

  void run(const InputSet& inputs) {
    if (difference_) return;
    report_progress(written_, "self-check", static_cast<uint64_t>(runs_++), 0);
    if (!try_run(inputs)) written_.arena.fail(written_.arena.failure());
  }

  Graph& written_;
  Pairing pairing_;
  Span<bool> is_needed_ = written_.arena.array<bool>(written_.tensor_count);
  const Difference* difference_ = nullptr;
  int runs_ = 0;
  int64_t spent_ = 0;
  bool is_over_budget_ = false;
  bool has_whole_run_ = false;
};

}  // namespace self_check
ONNX2LITE_DETAIL_END

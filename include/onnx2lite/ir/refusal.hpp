// Errors and warnings, put down to the ONNX node at hand.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

template <class Code>
Diagnostic<Code> diagnostic(Graph& graph, Code code, std::string_view cause) {
  const Origin* origin = graph.builder.origin;
  if (!origin) return {code, cause, {}, {}};
  return {code,
          format(graph.arena, {"node ", Quoted{origin->name}, " (", origin->domain,
                               origin->domain.empty() ? "" : ".", origin->op_type, "): ", cause}),
          origin->name, origin->op_type};
}

/// Names the signature at hand, if there is one, before a cause.
inline std::string_view in_signature(Graph& graph, std::string_view cause = {}) {
  const std::string_view name = graph.conversion.signature;
  if (!kExplains || name.empty()) return cause;
  return format(graph.arena, {"signature ", Quoted{name}, ": ", cause});
}

/// Records an error and goes on, so that the user learns of all at once. The conversion ends after
/// the stage that is running.
inline void add_error(Graph& graph, const Failure& failure) {
  if (graph.conversion.is_trial) return;
  if (failure.cause.empty() && !graph.conversion.errors.empty())
    return;  // Follows from an earlier one.
  if (graph.builder.origin && !graph.builder.origin->refusal.empty()) return;
  const std::string_view cause =
      failure.cause.empty()
          ? worded(failure.code, "it needs an input that has no shape or no supported type").cause
          : failure.cause;
  if (graph.builder.origin) graph.builder.origin->refusal = cause;
  graph.conversion.errors.push_back(
      diagnostic(graph, failure.code, kExplains ? in_signature(graph, cause) : cause));
}

/// Runs `work`, and records it as an error if it refuses. False in that case.
inline bool collect_errors(Graph& graph, FunctionRef<void()> work) {
  Block* const block = graph.builder.block;
  if (graph.arena.attempt(work)) return true;
  if (graph.arena.failure().is_fatal()) graph.arena.fail(graph.arena.failure());
  add_error(graph, graph.arena.failure());
  if (graph.builder.block != block) graph.builder.shared_nodes.clear();  // Bodies were left open.
  graph.builder.block = block;
  return false;
}

/// Runs `work` only to learn from it. Its warnings, and the errors that it collects, are not about
/// the file, and are left out.
inline void as_trial(Conversion& conversion, FunctionRef<void()> work) {
  const bool was_trial = std::exchange(conversion.is_trial, true);
  const bool has_ended = conversion.arena.attempt(work);
  conversion.is_trial = was_trial;
  if (!has_ended) conversion.arena.fail(conversion.arena.failure());
}

/// A node may be built many times, in a loop or for several signatures, but each message is given
/// once.
inline void warn(Graph& graph, WarningCode code, Cause cause) {
  Conversion& conversion = graph.conversion;
  if (conversion.is_trial) return;
  const Warning warning = diagnostic(graph, code, explain(graph.arena, code, cause));
  if (!std::exchange(conversion.was_warned[warning.message], true))
    conversion.warnings.push_back(warning);
}

/// Adds a line to Model::additions.
inline void note_addition(Graph& graph, Message addition) {
  graph.conversion.additions =
      format(graph.arena, {graph.conversion.additions, format(graph.arena, addition), "\n"});
}

/// Refuses a model that breaks ONNX's rules.
inline void require(Graph& graph, bool condition, Cause cause) {
  if (!condition) refuse(graph.arena, ErrorCode::InvalidModel, cause);
}

/// Refuses options that do not suit the model, or each other.
inline void require_option(Graph& graph, bool condition, Cause cause) {
  if (!condition) refuse(graph.arena, ErrorCode::InvalidOption, cause);
}

/// Refuses a valid model that has no exact lowering.
[[noreturn]] inline void unsupported(Graph& graph, Cause cause) {
  refuse(graph.arena, ErrorCode::Unsupported, cause);
}

/// Refuses what could be computed only with fewer bits than the model has, unless that is allowed.
inline void require_narrowing(Graph& graph, Cause cause) {
  const std::string_view reason = explain(graph.arena, ErrorCode::Unsupported, cause);
  if (!graph.options().allow_narrowing)
    unsupported(graph, {reason, "; --allow-narrowing computes it in 32 bits"});
  warn(graph, WarningCode::PrecisionLost, {reason, ", so it is computed in 32 bits"});
}

inline void check_nesting(Graph& graph, int depth) {
  if (depth < graph.options().limits.nesting) return;
  refuse(graph.arena, ErrorCode::LimitExceeded,
         {"subgraphs or functions are nested more than ", depth, " deep (Limits::nesting)"});
}

inline void count_node(Graph& graph) {
  if (++graph.node_count <= graph.options().limits.nodes) return;
  refuse(graph.arena, ErrorCode::LimitExceeded,
         {"the graph has more than ", graph.options().limits.nodes, " nodes (Limits::nodes)"});
}

/// The number that `dim` is. Else refuses, with the flags that would pin it.
inline int64_t fixed(Dim dim) {
  if (dim.is_known()) return dim.number();
  Arena& arena = *dim.formula().symbols->arena;
  Text flags(arena);
  const LeafWalk walk(*dim.formula().symbols);
  const Graph* computed_in = nullptr;
  const auto add_flag = [&](const Atom& leaf) {
    if (leaf.comes_from_data()) computed_in = leaf.source->graph;
    if (flags.view().find(leaf.flag) == std::string_view::npos) flags.add({" ", leaf.flag});
  };
  walk.for_each_leaf(dim, add_flag);
  if (!computed_in)
    refuse(arena, ErrorCode::OpenDimension,
           {"the size ", dim, " must be known here; pin it with", flags.view()});
  for (const Value x : computed_in->main.inputs) {
    for (const Dim size : x.shape()) walk.for_each_leaf(size, add_flag);
  }
  refuse(arena, flags.empty() ? ErrorCode::Unsupported : ErrorCode::OpenDimension,
         {"a size that is computed at run time must be known here; make it a constant of the model",
          flags.empty() ? "" : ", or if it follows from the inputs' shapes, pin those with",
          flags.view()});
}

/// Tells the caller how far the work is, and leaves if they cancel.
inline void report_progress(Graph& graph, std::string_view stage, uint64_t done, uint64_t total) {
  if (graph.options().progress && !graph.options().progress({stage, done, total})) {
    graph.arena.fail(worded(ErrorCode::Cancelled, "the conversion was cancelled"));
  }
}

ONNX2LITE_DETAIL_END

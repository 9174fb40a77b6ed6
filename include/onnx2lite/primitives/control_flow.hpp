// Branches and loops. What can be decided while converting leaves no IF or WHILE.
#pragma once

#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/random.hpp"
#include "onnx2lite/primitives/scatter.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kIfOptions =
    options_table(UnionTag{92}, option::kThen, option::kElse);
inline constexpr OptionsTable kWhileOptions =
    options_table(UnionTag{93}, option::kCond, option::kBody);

inline constexpr Primitive kIf = describe(Builtin::If).with_options(kIfOptions);
inline constexpr Primitive kWhile = describe(Builtin::While).with_options(kWhileOptions);

using Values = Span<const Value>;

namespace flow {

inline Block& new_block(Graph& graph) { return *graph.arena.make(Block(graph.arena)); }

/// Whether a size means something outside the bodies, where only atoms below `first_inner` exist.
inline bool is_outer(Dim dim, int first_inner) {
  if (dim.is_known()) return true;
  bool result = true;
  LeafWalk(*dim.formula().symbols).for_each_leaf(dim, [&](const Atom& leaf) {
    result &= leaf.id < first_inner;
  });
  return result;
}

inline void require_alike(Value a, Value b, const char* what) {
  if (a.type() == b.type() && a.rank() == b.rank() && a.type() != Type::Undefined) return;
  unsupported(a.graph(), {what, " must be tensors of one type and rank, not ", a.type(), a.shape(),
                          " and ", b.type(), b.shape()});
}

}  // namespace flow

/// The results of branch(true) or of branch(false).
inline Values choose(Value condition, FunctionRef<Values(bool)> branch) {
  Graph& graph = condition.graph();
  condition = reshape(pointwise::as_condition(condition), {});
  if (const auto known = uniform_number(condition)) return branch(*known != 0);
  if (kHasOpenSizes && condition.is_symbolic()) note_test_for_empty(graph, dims_in(condition)[0]);
  const int first_inner = graph.symbols.count;
  const Span<Block*> bodies = graph.arena.array<Block*>(2);
  for (int i = 0; i < 2; ++i) {
    bodies[i] = &flow::new_block(graph);
    emit_into(graph, *bodies[i], [&] { bodies[i]->outputs.append(branch(i == 0)); });
  }
  const Values yes = bodies[0]->outputs;
  const Values no = bodies[1]->outputs;
  require(graph, yes.size() == no.size() && !yes.empty(),
          {"the branches have different numbers of outputs"});
  const Span<TensorInfo> infos = graph.arena.array<TensorInfo>(yes.size());
  for (int i = 0; i < yes.size(); ++i) {
    // Exporters guard a Squeeze with an If. Pinning the size that it asks about settles it.
    if (yes[i].rank() != no[i].rank() && condition.is_symbolic()) elements(condition);
    flow::require_alike(yes[i], no[i], "the branches' results");
    infos[i] = *yes[i];
  }
  Node& node = new_node(graph, kIf, {condition}, infos);
  node.bodies = bodies;
  for (int i = 0; i < yes.size(); ++i) {
    for (int axis = 0; axis < yes[i].rank(); ++axis) {
      const Dim a = yes[i].dim(axis);
      const Dim b = no[i].dim(axis);
      if (a == b && flow::is_outer(a, first_inner)) continue;
      const int64_t least = std::max<int64_t>(std::min(bounds_of(a).low, bounds_of(b).low), 0);
      const int64_t most =
          std::min<int64_t>(std::max(bounds_of(a).high, bounds_of(b).high), INT32_MAX);
      open_axis(node.outputs[i], axis, {least, most}).acceptance.is_workload =
          try_exclude_empty(graph, a) && try_exclude_empty(graph, b);
    }
  }
  return emit(node);
}

/// What one iteration of a loop gives.
struct Iteration {
  Values state;
  Values scanned = {};    ///< Stacked along a new first axis over all iterations.
  Value keep_going = {};  ///< A bool; null stands for true.
};

/// Its arguments are the iteration's number, as an int32 scalar, and the state.
using LoopBody = FunctionRef<Iteration(Value, Values)>;

namespace flow {

/// Loops of up to this many iterations are unrolled. Longer ones would outgrow their weights.
inline constexpr int64_t kUnrolledIterations = 8;
/// Loops within loops are unrolled until a body would be built more often than this.
inline constexpr int64_t kUnrolledCopies = 64;

/// A target without loops unrolls so many times as far.
inline constexpr int64_t kSlackWithoutLoops = 512;

class WhileBuilder {
 public:
  WhileBuilder(Value trip_count, Value keep_going, Values state)
      : graph_(trip_count.graph()),
        trip_count_(trip_count),
        initial_(graph_.arena),
        open_(graph_.arena) {
    open_.resize(state.size() + 2);
    initial_.push_back(dim_scalar(graph_, 0));
    initial_.push_back(keep_going);
    initial_.append(state);
  }

  /// The final state, then the scanned results.
  Values build(LoopBody step) {
    const int first_inner = graph_.symbols.count;
    Iteration iteration;
    // An axis that an iteration changes is open from then on, so this ends.
    bool is_settled = false;
    while (!is_settled) is_settled = trace(step, iteration);
    const bool is_counted =
        is_all(body_->outputs[1], 1) && is_all(initial_[1], 1) && trip_count_->constant;
    const Span<bool> has_buffer = graph_.arena.array<bool>(iteration.scanned.size());
    for (int i = 0; i < has_buffer.size(); ++i) {
      has_buffer[i] = is_counted && all_of(iteration.scanned[i].shape(),
                                           [&](Dim dim) { return is_outer(dim, first_inner); });
      if (has_buffer[i]) {
        fill_buffer(iteration.scanned[i]);
      } else {
        append_to_list(iteration.scanned[i]);
      }
    }
    // WHILE overlooks a first axis that grows from 0 to 1 (kernels/while.cc). A spare variable that
    // grows from 1 to 2 makes it treat all shapes as changing.
    if (any_of(open_, [](const Axes& axes) { return !axes.empty(); })) {
      carry(dim_list(graph_, {0}), {0}, [&](Value) { return dim_list(graph_, {0, 0}); });
    }
    if (may_be_prepared_again()) for_each_seeded(body_->nodes, &drop_seed);
    body_->always_runs =
        is_all(initial_[1], 1) && trip_count_->constant && bounds_of(known_trip_count()).low > 0;
    Block& condition = new_block(graph_);
    emit_into(graph_, condition, [&] {
      for (int i = 0; i < initial_.size(); ++i) open(new_input(graph_, condition, *initial_[i]), i);
      const Value has_iterations_left = condition.inputs[0] < trip_count_;
      condition.outputs.push_back(
          is_counted ? has_iterations_left : logical_and(has_iterations_left, condition.inputs[1]));
    });
    const Span<TensorInfo> infos = graph_.arena.array<TensorInfo>(initial_.size());
    for (int i = 0; i < infos.size(); ++i) infos[i] = *initial_[i];
    Node& node = new_node(graph_, kWhile, initial_, infos);
    node.bodies = graph_.arena.array(2, &condition);
    node.bodies[1] = body_;
    for (int i = 0; i < infos.size(); ++i) open(node.outputs[i], i);
    const Values outputs = emit(node);
    Vector<Value> results(graph_.arena);
    results.append(outputs.from(2).first(iteration.state.size()));
    for (int i = 0, next = 2 + results.size(); i < has_buffer.size(); ++i) {
      results.push_back(outputs[next++]);
      if (has_buffer[i]) {
        results.back() = slice_axis(results.back(), 0, 0, known_trip_count());
        continue;
      }
      Shape shape = iteration.scanned[i].shape();
      const Span<const Dim> last_shape = dims_in(outputs[next++]);
      for (int axis = 0; axis < shape.size(); ++axis)
        shape[axis] =
            is_outer(shape[axis], first_inner) ? shape[axis] : maximum(last_shape[axis], 0);
      results.back() = reshape(results.back(), Shape{maximum(dims_in(outputs[0])[0], 0)} + shape);
    }
    return results;
  }

 private:
  /// Whether the body has a shape that the runtime works out in each iteration, or bodies of its
  /// own, which are allocated on each entry (kernels/while.cc, kernels/if.cc).
  bool may_be_prepared_again() const {
    const auto is_open = [](Value x) { return x && (x.is_symbolic() || !all_known(x.shape())); };
    return any_of(body_->outputs, is_open) || any_of(body_->nodes, [&](const Node* node) {
             return any_of(node->inputs, is_open) || node->kernel().has(Quirk::kSizesLate) ||
                    !node->bodies.empty();
           });
  }

  /// A generator starts over from its seed whenever it is prepared (kernels/random_ops.cc), which
  /// would give every iteration the same numbers.
  static void drop_seed(Node& generator) {
    warn(generator.graph(), WarningCode::RandomNumbers,
         {"a seed in this loop is dropped, since LiteRT would restart from it in each iteration"});
    set_option(generator, option::kSeed, 0);
    set_option(generator, option::kSeed2, 0);
  }

  /// Opens the axes that change.
  Value open(Value x, int index) {
    for (const int axis : open_[index]) open_axis(x, axis);
    return x;
  }

  /// Builds the body. False if that changed a shape that was taken to be fixed.
  bool trace(LoopBody step, Iteration& iteration) {
    body_ = &new_block(graph_);
    bool is_settled = true;
    emit_into(graph_, *body_, [&] {
      for (int i = 0; i < initial_.size(); ++i) open(new_input(graph_, *body_, *initial_[i]), i);
      iteration = step(body_->inputs[0], Values(body_->inputs).from(2));
      body_->outputs.push_back(body_->inputs[0] + 1);
      body_->outputs.push_back(iteration.keep_going ? reshape(iteration.keep_going, {})
                                                    : scalar(graph_, Type::Bool, 1));
      body_->outputs.append(iteration.state);
    });
    for (int i = 0; i < initial_.size(); ++i) {
      require_alike(initial_[i], body_->outputs[i], "a loop's variables");
      for (const int axis : other_axes(open_[i], initial_[i].rank())) {
        if (initial_[i].dim(axis) == body_->outputs[i].dim(axis)) continue;
        open_[i].push_back(axis);
        is_settled = false;
      }
    }
    return is_settled;
  }

  /// Adds a variable to the loop.
  void carry(Value first, const Axes& open_axes, FunctionRef<Value(Value)> next) {
    initial_.push_back(first);
    open_.push_back(open_axes);
    emit_into(graph_, *body_, [&] {
      body_->outputs.push_back(next(open(new_input(graph_, *body_, *first), open_.size() - 1)));
    });
  }

  Dim known_trip_count() const { return maximum(dims_in(trip_count_)[0], 0); }

  /// The body is prepared even if it never runs, and then too its element must fit the buffer.
  void fill_buffer(Value element) {
    const Dim rows = try_exclude_empty(graph_, known_trip_count()) ? known_trip_count()
                                                                   : maximum(known_trip_count(), 1);
    carry(full(graph_, element.type(), Shape{rows} + element.shape(), 0), {}, [&](Value buffer) {
      const Value corner =
          concat({flatten(body_->inputs[0]), dim_list(graph_, zeros(element.rank()))}, 0);
      return update_slice(buffer, unsqueeze(element, 0), corner);
    });
  }

  /// For when the number of iterations or the shape is not known beforehand.
  void append_to_list(Value element) {
    carry(full(graph_, element.type(), {0}, 0), {0}, [&](Value list) {
      return concat({list, flatten(element)}, 0);
    });
    carry(dim_list(graph_, zeros(element.rank() + 1)), {},
          [&](Value) { return dim_list(graph_, element.shape() + Shape{0}); });
  }

  Graph& graph_;
  Value trip_count_;
  Vector<Value> initial_;  ///< The iteration's number, whether to go on, the state, the buffers.
  Vector<Axes> open_;
  Block* body_ = nullptr;
};

/// The state, then each scanned result stacked. `scanned` holds them iteration by iteration.
inline Values gathered(Arena& arena, Values state, Values scanned, int trip_count) {
  Vector<Value> results(arena);
  results.append(state);
  const int count = scanned.size() / trip_count;
  for (int i = 0; i < count; ++i) {
    const Span<Value> parts = arena.array<Value>(trip_count);
    for (int iteration = 0; iteration < trip_count; ++iteration)
      parts[iteration] = scanned[iteration * count + i];
    results.push_back(stack(parts, 0));
  }
  return results;
}

/// Nothing if the data decides when the loop ends.
inline std::optional<Values> unrolled(Graph& graph, int64_t trip_count, Values state,
                                      LoopBody step) {
  Vector<Value> scanned(graph.arena);
  int done = 0;
  while (done < trip_count) {
    Iteration iteration;
    emit_iteration(graph, done, trip_count,
                   [&] { iteration = step(dim_scalar(graph, done), state); });
    ++done;
    state = iteration.state;
    scanned.append(iteration.scanned);
    if (done == trip_count || !iteration.keep_going || is_all(iteration.keep_going, 1)) continue;
    if (!iteration.keep_going.is_constant()) return {};
    break;
  }
  return gathered(graph.arena, state, scanned, done);
}

}  // namespace flow

// `step` runs at most `trip_count` times, an int32 scalar, and only while `keep_going`, which may
// be null. The results are the final state, then what was scanned.

inline std::optional<Values> try_unrolling(Value trip_count, Value keep_going, Values state,
                                           LoopBody step) {
  const int64_t count = truncate(uniform_number(trip_count).value_or(0));
  Graph& graph = trip_count.graph();
  const bool lacks_loops = graph.backend().has(Flaw::Missing, Builtin::While);
  const int64_t slack = lacks_loops ? flow::kSlackWithoutLoops : 1;
  const bool is_short = count >= 1 && count <= flow::kUnrolledIterations * slack;
  if (!is_short || (keep_going && !is_all(keep_going, 1))) return {};
  const int64_t outer_copies = graph.builder.unrolled_copies;
  if (outer_copies * count > flow::kUnrolledCopies * slack) return {};
  graph.builder.unrolled_copies = outer_copies * count;
  const std::optional<Values> results = flow::unrolled(graph, count, state, step);
  graph.builder.unrolled_copies = outer_copies;
  return results;
}

inline Values emit_while(Value trip_count, Value keep_going, Values state, LoopBody step) {
  keep_going = keep_going ? reshape(pointwise::as_condition(keep_going), {})
                          : scalar(trip_count.graph(), Type::Bool, 1);
  return flow::WhileBuilder(trip_count, keep_going, state).build(step);
}

inline Values repeat(Value trip_count, Value keep_going, Values state, LoopBody step) {
  const std::optional<Values> results = try_unrolling(trip_count, keep_going, state, step);
  return results ? *results : emit_while(trip_count, keep_going, state, step);
}

/// The part of `x` at a position along its first axis that a scalar gives.
inline Value row_at(Value x, Value position) { return gather(x, position, 0); }

ONNX2LITE_DETAIL_END

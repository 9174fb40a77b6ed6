// The parts of a quantized model that Options::integer_only computes in 16 bits.
#pragma once

#include "onnx2lite/passes/quantize/int16_softmax.hpp"
#include "onnx2lite/passes/quantize/integer_limits.hpp"
#include "onnx2lite/passes/quantize/node_quantizer.hpp"
#include "onnx2lite/passes/quantize/noise_forecast.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace int16 {

/// A region is the float nodes that tensors without a scale join. All of it has 16 bits if the
/// model rounds one of its operands or results to that.
class Regions {
 public:
  explicit Regions(Graph& graph) : graph_(graph), parents_(graph), is_wide_(graph) {}

  /// Gives those nodes Precision::Int16. False if there are none.
  bool mark() {
    for_each_node(graph_.main, [&](const Node& node) {
      if (node.is(Builtin::Quantize) && node.output().type() == Type::Int16) widen(node.data());
      if (!is_member(node)) return;
      for_each_data(node, [&](Value x) {
        const Value integers = before_dequantize(x);
        if (integers && integers.type() == Type::Int16) widen(node.output());
        if (!integers && !x->constant) join(x, node.output());
      });
    });
    bool has_any = false;
    for_each_node(graph_.main, [&](Node& node) {
      if (!is_member(node) || is_kept_float(node) || !is_wide_[root_of(node.output())]) return;
      node.precision = Precision::Int16;
      has_any = true;
    });
    return has_any;
  }

 private:
  static bool is_member(const Node& node) {
    return data_of(node).type() == Type::Float32 && !node.is(Builtin::Quantize) &&
           node.bodies.empty();
  }

  Value root_of(Value x) {
    while (const Value parent = parents_.get(x)) {
      if (const Value grandparent = parents_.get(parent)) parents_[x] = grandparent;
      x = parent;
    }
    return x;
  }

  void widen(Value x) { is_wide_[root_of(x)] = true; }

  void join(Value a, Value b) {
    const Value kept = root_of(a);
    const Value other = root_of(b);
    if (kept == other) return;
    if (is_wide_[other]) is_wide_[kept] = true;
    parents_[other] = kept;
  }

  Graph& graph_;
  TensorMap<Value> parents_;
  TensorMap<bool> is_wide_;
};

/// Finds the functions of one tensor that become tables: those with a step that has no kernel, and
/// those of so many steps that their roundings would add up, such as the polynomial of an Erf.
class Functions {
 public:
  explicit Functions(Graph& graph) : graph_(graph), facts_(graph) {
    for_each_node(graph.main, [&](const Node& node) { trace(node); });
    find_ends(graph.main);
  }

  /// Null unless `y` is the result of one.
  ScalarFunction* ending_in(Value y) const { return facts_.get(y).function; }

  /// Whether the table of a later tensor takes its place.
  bool is_inner(Value y) const { return facts_.get(y).is_inner(); }

 private:
  static constexpr int kMostRoundings = 3;
  static constexpr int kDeepest = 64;

  struct Facts {
    Value source;  ///< Null for a tensor that is no function of another.
    int depth = 0;
    int roundings = 0;
    bool lacks_kernel = false;
    bool is_read_by_table = false;
    bool is_read_otherwise = false;
    ScalarFunction* function = nullptr;

    bool is_inner() const { return is_read_by_table && !is_read_otherwise; }
  };

  void trace(const Node& node) {
    if (node.precision != Precision::Int16 || !ScalarFunction::is_step(node)) return;
    Facts own;
    for (const Value x : node.inputs) {
      if (x->constant) continue;
      const Facts operand = facts_.get(x).depth < kDeepest ? facts_.get(x) : Facts();
      const Value source = operand.source ? operand.source : x;
      if (source.type() != Type::Float32 || (own.source && own.source != source)) return;
      own.source = source;
      own.depth = std::max(own.depth, operand.depth + 1);
      own.roundings = std::max(own.roundings, operand.roundings);
      own.lacks_kernel |= operand.lacks_kernel;
    }
    own.roundings += commutes_with_rounding(node) ? 0 : 1;
    own.lacks_kernel |= lacks_kernel(node);
    if (own.source) facts_[node.output()] = own;
  }

  void find_ends(const Block& block) {
    for (const Value y : block.outputs) facts_[y].is_read_otherwise = true;
    for (int i = block.nodes.size(); i-- > 0;) {
      const Node& node = *block.nodes[i];
      for (const Block* body : node.bodies) find_ends(*body);
      const Value y = node.output();
      const Facts own = facts_.get(y);
      // A clamp at the end would put a bend into the table, which makes it long.
      const bool is_clamp = commutes_with_rounding(node) && !lacks_kernel(node);
      const bool is_end = own.is_read_otherwise && y.type() == Type::Float32 && !is_clamp &&
                          (own.lacks_kernel || own.roundings > kMostRoundings);
      if (is_end) facts_[y].function = graph_.arena.make(ScalarFunction(own.source, y));
      for (const Value x : node.inputs) {
        if (!x) continue;
        const bool is_tabled = (is_end || own.is_inner()) && x != own.source;
        (is_tabled ? facts_[x].is_read_by_table : facts_[x].is_read_otherwise) = true;
      }
    }
  }

  Graph& graph_;
  TensorMap<Facts> facts_;
};

inline bool moves_only_bytes(const Node& node) {
  bool has_bytes = true;
  for_each_data(node, [&](Value x) {
    const Value integers = before_dequantize(x);
    has_bytes &= is_encoded(x) || (integers && size_of(integers.type()) == 1);
  });
  return has_bytes && only_selects(node);
}

/// Bounds each tensor, and on the way replaces the nodes whose int16 form depends on the bounds.
class Lowering {
 public:
  Lowering(Graph& graph, QuantizationPlan& plan)
      : graph_(graph), plan_(plan), model_(graph, Type::Int16), functions_(graph), table_(graph) {
    model_.trace_demands(graph.main);
  }

  void visit(Node& node) {
    const Value y = node.output();
    if (const Value integers = before_dequantize(y)) widen_exactly(y, QParams::of(integers));
    if (y.type() != Type::Float32 || data_of(node).type() == Type::Int16) return;
    if (const QParams demanded = model_.demanded(y)) widen_exactly(y, demanded);
    if (const Value result = replacement(node)) {
      replace(node, result);
    } else if (data_of(node).type() == Type::Float32 && !plan_.range_of(y).is_finite()) {
      plan_.set_range(y, range_from_operands(node, [&](Value x) { return plan_.range_of(x); }));
    }
  }

 private:
  /// A 128th of the step holds 8 bits in 16 without rounding, whatever their zero point.
  void widen_exactly(Value x, QParams qparams) {
    if (size_of(qparams.type) == 1)
      plan_.set_int16_range(x, around_zero(qparams.scale() / 128 * INT16_MAX));
  }

  Value replacement(Node& node) {
    if (node.precision != Precision::Int16) return {};
    if (ScalarFunction* function = functions_.ending_in(node.output()))
      return looked_up(node, *function);
    if (functions_.is_inner(node.output())) return {};
    switch (node.builtin()) {
      case Builtin::Div:
        return divided(node);
      case Builtin::Gather:
        return lacks_kernel(node) && !moves_only_bytes(node) ? gathered_by_bytes(node) : Value();
      case Builtin::ResizeBilinear:
        return lacks_kernel(node) || !resizes_in_whole_steps(node) ? resized(node) : Value();
      case Builtin::Logistic:
      case Builtin::Tanh:
        return finely_looked_up(node);
      case Builtin::Softmax:
        return suits_softmax_kernel(node) ? Value() : softmax(node);
      case Builtin::LogSoftmax:
        return log_softmax(node);
      default:
        return {};
    }
  }

  QParams covering(Range range) const {
    const bool is_finite = range.is_finite() && range.magnitude() < kAsGoodAsInfinite;
    return is_finite ? QParams::covering(graph_.arena, range, Type::Int16) : QParams();
  }

  /// Null if it has neither a scale nor a range.
  Value operand(Node& node, Value x) {
    const Value integers = before_dequantize(x);
    if (integers && integers.type() == Type::Int16) return integers;
    const QParams qparams = plan_.covering(x, Type::Int16);
    if (qparams && !integers && !x->constant) warn_of("an input is not quantized", node);
    return qparams ? quantize_to(x, qparams) : Value();
  }

  /// As much of `range` as the next QUANTIZE does not saturate on and the samples have shown.
  Range needed(const Node& node, Range range) {
    for (const Range limit : {model_.range_of(node.output()), plan_.range_of(node.output())}) {
      if (limit.is_finite()) range = range.clamped(limit);
    }
    return range;
  }

  /// The model's scale, or one for what is needed of `range`.
  QParams result(Node& node, Range range) {
    const QParams demanded = model_.demanded(node.output());
    if (!demanded) return covering(needed(node, range));
    return demanded.type == Type::Int16 ? demanded : covering(demanded.range());
  }

  void warn_of(const char* loss, Node& node) const { NodeQuantizer{node, plan_}.may_lose(loss); }

  Value finished(Node& node, Value integers) {
    if (!model_.demanded(node.output())) warn_of("its result is not quantized", node);
    return dequantize(integers);
  }

  Value looked_up(Node& node, ScalarFunction& function) {
    Value x = function.source();
    const Value integers = before_dequantize(x);
    Range domain = integers ? range_of_rounded(x) : plan_.range_of(x);
    // A measured range is no bound, and its headroom moves both its ends away from 0.
    if (!integers && needs_calibration(graph_.options().quantize)) domain = domain.with(0);
    const QParams given = covering(plan_.range_of(x));
    if (!given) return {};
    const auto evaluate = [&](double at) { return function(at); };
    table_.evaluate(evaluate, given.scale(), domain);
    const QParams qparams = result(node, table_.results());
    if (!qparams) return {};
    table_.round_to(qparams);
    if (integers) {
      x = operand(node, x);
    } else {
      warn_of("an input is not quantized", node);
      x = quantize_to(x, covering(domain.clamped(table_.responsive())));
    }
    table_.evaluate(evaluate, scale_of(x), domain);
    table_.round_to(qparams);
    const Value steps = table_.look_up(as_int32(x.rank() > 4 ? flatten(x) : x));
    return finished(node, reshape(from_int32(steps, qparams), x.shape()));
  }

  /// The kernels of LOGISTIC, TANH and SOFTMAX give steps of 2^-15, however small the results are.
  static bool is_too_fine(QParams qparams) { return qparams && qparams.scale() < 0x1p-18; }

  Range bounded(const Node& node) const {
    const Range range = range_from_operands(node, [&](Value x) { return plan_.range_of(x); });
    return range.is_finite() ? range : kAllValues;
  }

  Value finely_looked_up(Node& node) {
    const QParams input = plan_.covering(node.data(), Type::Int16);
    if (!input || !ScalarFunction::is_step(node)) return {};
    if (!is_too_fine(result(node, bounded(node))) && !saturates_early(node, input)) return {};
    ScalarFunction function(node.data(), node.output());
    return looked_up(node, function);
  }

  bool suits_softmax_kernel(Node& node) {
    const QParams input = plan_.covering(node.data(), Type::Int16);
    return surely_at_most(node.data().dim(-1), kLongestFineSoftmax) &&
           !is_too_fine(result(node, {0, 1})) &&
           (!input || suits_softmax(input.scale(), Type::Int16));
  }

  std::optional<Lanes> lanes_of(Node& node) {
    if (!surely_at_most(node.data().dim(-1), Exponentials::kLongestLane)) {
      keep_float_because(node, kSumsTooMany);
      return {};
    }
    const Value scores = operand(node, node.data());
    if (!scores) return {};
    warn_of("its integer kernel errs by more than a step", node);
    return Lanes(scores);
  }

  Value softmax(Node& node) {
    QParams qparams = result(node, {0, 1});
    // The mean share of the longest lane needs no finer steps.
    if (qparams.scale() < 0x1p-32) {
      keep_float_because(node, "the scale of its result is too fine for a division in int32");
      return {};
    }
    if (qparams.range().high > 1) qparams = covering({0, 1});
    const std::optional<Lanes> lanes = lanes_of(node);
    if (!lanes) return {};
    const Value shares = lanes->exponentials(table_).shares(qparams);
    return finished(node, reshape(shares, node.data().shape()));
  }

  Value log_softmax(Node& node) {
    const std::optional<Lanes> lanes = lanes_of(node);
    if (!lanes) return {};
    const Value logs = dequantize(lanes->logarithms_of_sums(table_));
    const Value best = dequantize(from_int32(lanes->best, QParams::of(lanes->scores)));
    const Value below_best = dequantize(lanes->scores) - best;
    const Value rows = below_best - logs;
    const Value y = reshape(rows, node.data().shape());
    const Range scores = plan_.range_of(node.data());
    const double least = scores.low - scores.high - plan_.range_of(logs).high;
    const QParams demanded = model_.demanded(node.output());
    const Range range = (demanded ? demanded.range() : needed(node, {least, 0})).with(0);
    for (const Value x : {below_best, rows, y}) plan_.set_range(x, range);
    return y;
  }

  Value gathered_by_bytes(Node& node) {
    const Value x = operand(node, node.data());
    if (!x) return {};
    const Value steps = gathered(relabel(x, nullptr), [&](Value bytes) {
      return emit_like(node, with_data(node, bytes), shaped_like(bytes, node.output().shape()));
    });
    return dequantize(relabel(cast(steps, Type::Int16), x->quantization));
  }

  Value divided(Node& node) {
    const QParams qparams = result(node, bounded(node));
    const Value a = qparams ? operand(node, node.lhs()) : Value();
    const Value b = a ? operand(node, node.rhs()) : Value();
    if (!b) return {};
    warn_of("its integer kernel errs by more than a step", node);
    const Range bounds = bounds_of(node.activation());
    return clamp(finished(node, quotient(a, b, qparams)), bounds.low, bounds.high);
  }

  /// Interval arithmetic does not see that the products are averages.
  Value resized(Node& node) {
    const auto has_fixed_image = [](Value x) { return x.dim(1).is_known() && x.dim(2).is_known(); };
    if (!has_fixed_image(node.data()) || !has_fixed_image(node.output())) {
      keep_float_because(node, "its int16 kernel rounds the ratio of sizes; pin them with --dim");
      return {};
    }
    const Range range = plan_.range_of(node.data());
    Value x = node.data();
    for (const int axis : {1, 2}) {
      x = resized_along(node, x, axis);
      if (x == node.data()) continue;
      plan_.set_range(x, range);
      plan_.set_range(before_rearrangements(x), range);
    }
    return x;
  }

  Graph& graph_;
  QuantizationPlan& plan_;
  QuantizationPlan model_;  ///< What the model's own roundings demand.
  Functions functions_;
  Int16Table table_;
};

/// Its int8 kernel would round more coarsely than the model.
inline void refuse_without_kernel(Node& node) {
  if (!lacks_kernel(node) || data_of(node).type() != Type::Float32) return;
  if (node.is(Builtin::Quantize) || node.has(Trait::kGivesPositions) || moves_only_bytes(node))
    return;
  if (node.lacks_integer_form) return;
  const bool is_function = ScalarFunction::is_step(node) && !node.is(Builtin::SelectV2) &&
                           node.output().type() == Type::Float32;
  if (is_function || is_any_of(node, {Builtin::Div, Builtin::LogSoftmax}))
    return keep_float_because(node, "the range of an input or of its result is unknown");
  const bool has_open_terms = node.is(Builtin::Sum) && !count_of_terms(node).is_known();
  keep_float_because(
      node, has_open_terms ? kSumsTooMany : "the runtime has no kernel for it on 16-bit integers");
}

/// Leaves only nodes that have an int16 kernel in the regions that Regions::mark() found.
inline void prepare(Graph& graph, QuantizationPlan& plan) {
  plan.has_int16_nodes = true;
  apply_lowering(graph, &composed);
  Lowering lowering(graph, plan);
  rewrite(graph, [&](Node& node) { lowering.visit(node); });
  for_each_node(graph.main, [](Node& node) { refuse_without_kernel(node); });
}

}  // namespace int16
ONNX2LITE_DETAIL_END

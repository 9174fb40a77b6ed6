// Where a node rounds, and by how much it may.
#pragma once

#include "onnx2lite/ir/ports.hpp"
#include "onnx2lite/self_check/jitter.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// Whether the converter, and not the model, may have chosen the scale of an activation. It may
/// then clip what lies outside its range.
inline bool chooses_ranges(const Options& options) {
  return needs_calibration(options.quantize) || options.integer_only || !options.states.empty() ||
         converts_ports(options);
}

/// Whether the file's weights may differ from the model's.
inline bool rounds_weights(const Node& node) {
  const Options& options = node.graph().options();
  return options.quantize != Quantize::None || options.integer_only ||
         (options.kv_cache && options.kv_cache->is_for_litert_lm) ||
         (node.origin && node.origin->may_round_input);
}

class Roundings {
 public:
  Roundings(Arena& arena, Replica replica, const Node& node, bool is_written)
      : arena_(arena),
        replica_(replica),
        node_(node),
        has_rounded_weights_(is_written && rounds_weights(node)) {}

  Span<Value> shaken_results(interpreter::NodeEvaluator& evaluator) const {
    const Span<Value> operands = evaluator.node.inputs;
    const Value table_steps = looks_up() ? steps_of_rows(evaluator) : Value();
    for (int i = 0; i < operands.size() && !looks_up(); ++i) {
      if (operands[i] && is_float(operands[i].type())) operands[i] = shaken_operand(i, operands[i]);
    }
    Value unrounded;
    const Span<Value> results = evaluator.results([&](const Evaluation& e) {
      const Constant* elements = interpreter::evaluate_any(e);
      const Value y = e.node.outputs[e.output];
      if (elements && e.output == 0)
        unrounded = interpreter::held_as(arena_, y, y.shape(), elements);
      return elements;
    });
    Value& y = results[0];
    if (!y || !is_float(y.type()) || y.size() == 0) return results;
    if (table_steps) y = jitter(0).by_steps(y, floats_in(arena_, *table_steps->constant));
    if (looks_up() && is_rounded_to_halves(operands[0]))
      y = jitter(0).relative(y, bits_of(Type::Float16));
    y = shaken_result(y, unrounded);
    return results;
  }

 private:
  /// The bits of a float32 that a sum or a function of some library can be trusted with.
  static constexpr int kTrustedBits = 19;

  Jitter jitter(int place) const {
    return {arena_, replica_, int64_t{node_.output()->id} * lstm::kOperandCount + place};
  }

  static int bits_of(Type type) {
    return type == Type::Float16 ? 11 : type == Type::Bfloat16 ? 8 : kTrustedBits;
  }

  bool looks_up() const { return is_any_of(node_, {Builtin::Gather, Builtin::EmbeddingLookup}); }

  bool is_rounded_to_halves(Value x) const {
    return has_rounded_weights_ && x->constant->stored == Type::Float16;
  }

  bool is_exact() const {
    return commutes_with_rounding(node_) || only_copies(node_) || is_comparison(node_) ||
           is_rounding(node_) || picks_positions(node_) || looks_up() ||
           is_any_of(node_, {Builtin::Cast, Builtin::Bitcast, Builtin::Relabel, Builtin::Quantize,
                             Builtin::Dequantize, Builtin::Where, Builtin::Unique, Builtin::Neg,
                             Builtin::Abs, Builtin::Shape});
  }

  /// The step of each element of weights that are held as integers; null for others.
  Value steps_of_weights(Value weights) const {
    Constant steps = *weights->constant;
    if (!has_rounded_weights_ || !steps.scales || !is_integer(steps.stored)) return {};
    const Span<Stride> walk = arena_.copy(steps.walk);
    for (Stride& loop : walk) loop.step = 0;
    steps = {
        {Type::Float32, 0, 0, false, steps.scales}, array_of(arena_.array(1, 1.0F)).bytes(), walk};
    return interpreter::held_as(arena_, weights, weights.shape(), arena_.make(steps));
  }

  /// A table is too large to shake, so its steps are looked up as its rows are.
  Value steps_of_rows(const interpreter::NodeEvaluator& evaluator) const {
    Node lookup = evaluator.node;
    lookup.inputs = arena_.copy(lookup.inputs);
    Value& table = lookup.inputs[node_.is(Builtin::Gather) ? 0 : 1];
    table = steps_of_weights(table);
    const Value y = lookup.output();
    if (!table || y.size() == 0) return {};
    const auto operands = arena_.map(lookup.inputs, [](Value x) { return x->constant; });
    return interpreter::held_as(arena_, y, y.shape(),
                                interpreter::evaluate_any({arena_, lookup, operands}));
  }

  /// A hybrid kernel gives each row of its input a step of its own.
  Value shaken_rows(Value x) const {
    const Span<const float> numbers = floats_in(arena_, *x->constant);
    const int64_t length = interpreter::hybrid_row_length(node_, x);
    const Span<float> steps = new_floats(arena_, numbers.size() / length);
    for (int64_t row = 0; row < steps.size(); ++row)
      steps[row] = interpreter::hybrid_step(&numbers[row * length], length);
    return jitter(0).by_steps(x, steps, length);
  }

  /// Weights that are equal now were not before they were rounded.
  Value shaken_by_position(int index, Value x, Span<const float> steps) const {
    const Span<float> positions = new_floats(arena_, x.size().number());
    for (int i = 0; i < positions.size(); ++i) positions[i] = bits_as<float>(i);
    return jitter(index).by_steps(x, steps, 1, positions);
  }

  bool quantizes_dynamically() const {
    return node_.is(Builtin::Round) && node_.origin &&
           (node_.origin->is_dynamic || node_.origin->op_type == "DynamicQuantizeLinear");
  }

  Value shaken_operand(int index, Value x) const {
    if (x.size() == 0) return x;
    const std::optional<Weighted> at = weighted(node_);
    // Calibration moves a bias by what the rounding of the weights adds on its samples.
    if (has_rounded_weights_ && at && index == at->bias && node_.origin &&
        node_.origin->bias_correction > 0)
      return shaken_by_position(index, x, {2 * node_.origin->bias_correction});
    if (interpreter::is_hybrid(node_) && index == 0) return shaken_rows(x);
    if (quantizes_dynamically()) return jitter(index).by_steps(x, {1});
    if (const Value steps = steps_of_weights(x))
      return shaken_by_position(index, x, floats_in(arena_, *steps->constant));
    if (is_rounded_to_halves(x)) return jitter(index).relative(x, bits_of(Type::Float16));
    return is_exact() ? x : jitter(index).relative(x, kTrustedBits);
  }

  Value shaken_result(Value y, Value unrounded) const {
    const Value stated = node_.output();
    const Type from = node_.data().type();
    const Jitter last = jitter(lstm::kOperandCount - 1);
    const bool keeps_integers = is_quantized(node_.data()) && only_selects(node_);
    if (is_quantized(stated) && !keeps_integers && !node_.is(Builtin::Relabel))
      return last.by_steps(
          y, stated->quantization->scales.first(1), 1,
          unrounded ? floats_in(arena_, *unrounded->constant) : Span<const float>());
    const bool is_function = node_.primitive->element && node_.inputs.size() == 1;
    if (!node_.is(Builtin::Cast))
      return is_exact() ? y : last.relative(y, bits_of(y.type()), !is_function);
    // The rows of an 8-bit table, before they get their scales.
    if (has_rounded_weights_ && from == Type::Int8) return last.by_steps(y, {1});
    if (has_rounded_weights_ && from == Type::Float16) return last.relative(y, bits_of(from));
    return is_float(from) && size_of(y.type()) < size_of(from) ? last.relative(y, bits_of(y.type()))
                                                               : y;
  }

  Arena& arena_;
  Replica replica_;
  const Node& node_;
  bool has_rounded_weights_;
};

}  // namespace self_check
ONNX2LITE_DETAIL_END

// TFLite's own LSTM. It starts at zero, and keeps its state from one call to the next.
#pragma once

#include "onnx2lite/ir/emit.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace lstm {

/// The first operand of each kind. The gates lie in the order input, forget, cell, output.
enum Operand {
  kInputWeights = 1,
  kRecurrentWeights = 5,
  kBiases = 12,
  kHidden = 18,
  kCell = 19,
  kIntermediates = 24,
  kOperandCount = 29
};
inline constexpr int kGates = 4;
inline constexpr int kTanhInSchema = 4;

/// A tensor that the kernel owns, and that is therefore shared with no other.
inline Value variable(Graph& graph, const TensorInfo& info) {
  const Value x = new_tensor(graph, info);
  const Array zeros = Array::allocate(graph.arena, info.type, x.size().number());
  std::fill(zeros.at(0), zeros.at(zeros.size()), 0);
  x->constant = constant_of(graph.arena, zeros);
  x->is_variable = true;
  return x;
}

/// Adds a matrix times one row of `rows` to `sums`, each product within a limit.
inline void add_product(const Array& matrix, const Array& rows, int64_t row, double limit,
                        Span<double> sums) {
  const int64_t depth = matrix.size() / sums.size();
  for (int i = 0; i < sums.size(); ++i) {
    double sum = sums[i];
    for (int64_t k = 0; k < depth; ++k)
      sum += matrix.real(i * depth + k) * rows.real(row * depth + k);
    sums[i] = std::clamp(sum, -limit, limit);
  }
}

/// The integer form clips its cell, and its gates take sums up to 8 (micro/kernels/lstm_eval.h).
inline const Constant* evaluate(const Evaluation& e) {
  const double clip = e.node.option(option::kCellClip).real();
  const double most_cell = clip > 0 ? clip : HUGE_VAL;
  const double most_sum = clip > 0 ? 8 : HUGE_VAL;
  const int64_t batch = e.shape(kCell)[0].number();
  const int64_t size = e.shape(kCell)[1].number();
  const Array result = e.allocate();
  Array operands[kHidden];
  for (int i = 0; i < kHidden; ++i) operands[i] = e.operands[i] ? e.input(i) : Array();
  const Span<double> cells = e.arena.array<double>(batch * size);
  const Span<double> gates = e.arena.array<double>(kGates * size);
  const Span<double> recurred = e.arena.array<double>(size);
  for (int64_t row = 0; row * size < result.size(); ++row) {
    for (int gate = 0; gate < kGates; ++gate) {
      const Span<double> sums = gates.from(gate * recurred.size()).first(recurred.size());
      for (int i = 0; i < size; ++i) sums[i] = operands[kBiases + gate].real(i);
      std::fill(recurred.begin(), recurred.end(), 0);
      add_product(operands[kInputWeights + gate], operands[0], row, most_sum, sums);
      if (row >= batch)
        add_product(operands[kRecurrentWeights + gate], result, row - batch, most_sum, recurred);
      for (int i = 0; i < size; ++i) {
        const double sum = sums[i] + recurred[i];
        sums[i] = gate == 2 ? std::tanh(sum) : 1 / (1 + std::exp(-sum));
      }
    }
    for (int64_t i = 0; i < size; ++i) {
      double& cell = cells[row % batch * size + i];
      cell = std::clamp(gates[size + i] * cell + gates[i] * gates[2 * size + i], -most_cell,
                        most_cell);
      result.set_real(row * size + i, gates[3 * size + i] * std::tanh(cell));
    }
  }
  return e.finish(result);
}

}  // namespace lstm

inline constexpr OptionsTable kUnidirectionalSequenceLSTMOptions = options_table(
    UnionTag{71}, option::kCellActivation, option::kCellClip, option::kUnused, option::kTimeMajor);
inline constexpr Primitive kSequenceLstm = describe(Builtin::SequenceLstm)
                                               .with_options(kUnidirectionalSequenceLSTMOptions)
                                               .with_evaluator(lstm::evaluate);

/// The hidden state at each step of x, which is [steps, batch, inputs]. Each list has the gates in
/// TFLite's order.
inline Value sequence_lstm(Value x, Span<const Value> weights, Span<const Value> recurrence,
                           Span<const Value> biases) {
  using namespace lstm;
  Value inputs[kIntermediates] = {x};
  std::copy(weights.begin(), weights.end(), inputs + kInputWeights);
  std::copy(recurrence.begin(), recurrence.end(), inputs + kRecurrentWeights);
  std::copy(biases.begin(), biases.end(), inputs + kBiases);
  const Dim size = biases[0].size();
  for (const int state : {kHidden, kCell})
    inputs[state] = variable(x.graph(), {x.type(), {x.dim(1), size}});
  return emit(kSequenceLstm, {inputs, kIntermediates}, {x.type(), x.shape().with(2, size)},
              {{option::kCellActivation, kTanhInSchema}, {option::kTimeMajor, true}});
}

ONNX2LITE_DETAIL_END

// Gives embedding tables 8 bits. A table that is also a layer's weights is rounded once for both.
#pragma once

#include "onnx2lite/calibration/float_islands.hpp"
#include "onnx2lite/passes/quantize/plan.hpp"
#include "onnx2lite/passes/quantize/quantize_weights.hpp"

ONNX2LITE_DETAIL_BEGIN

class EmbeddingTables {
 public:
  /// `may_round` says whether a node may read its constants in 8 bits.
  EmbeddingTables(Graph& graph, FunctionRef<bool(const Node&)> may_round)
      : graph_(graph), has_floats_(may_keep_floats(graph)), integers_(graph), lookups_(graph) {
    TensorMap<bool> is_needed_as_floats(graph);
    for_each_node(graph.main, [&](const Node& node) {
      const bool takes_rows = node.is(Builtin::FullyConnected) || looks_up_embeddings(node);
      if (!takes_rows || !may_round(node)) is_needed_as_floats.set(node.inputs, true);
    });
    for_each_node(graph.main, [&](const Node& node) {
      if (!looks_up_embeddings(node) || !may_round(node)) return;
      const Value table = node.data();
      const int axis = node.option(option::kAxis).integer();
      if (is_encoded(table) || table.size() == 0 || !range_of_constant(table).is_finite()) return;
      if (has_floats_ && (is_needed_as_floats[table] || !shrinks(table, axis))) return;
      if (!integers_[table])
        integers_[table] =
            has_floats_ ? rounded_weights(table, axis) : rounded_for_integer_lookup(table, axis);
      if (integers_[table]->quantization->axis == axis) lookups_[node.output()] = integers_[table];
      has_lookups_ = true;
    });
  }

  /// The integers of a table that is also the weights of this layer, or null.
  Value tied_to(const Node& layer) const {
    const Value integers =
        layer.is(Builtin::FullyConnected) ? integers_.get(layer.weights()) : Value();
    return integers && integers->quantization->axis == 0 ? integers : Value();
  }

  void replace_lookups(QuantizationPlan& plan) const {
    if (!has_lookups_) return;
    rewrite(graph_, [&](Node& node) {
      const Value integers = lookups_.get(node.output());
      if (!integers) return;
      if (has_floats_) graph_.builder.precision = Precision::Sensitive;
      const Type type = node.precision == Precision::Int16 ? Type::Int16 : plan.type();
      const Value rows = has_floats_ ? rows_times_scales(node, integers)
                                     : quantized_rows_times_scales(node, integers, type);
      plan.inherit_ranges(rows, node.output());
      replace(node, rows);
    });
  }

 private:
  /// Each row's scale takes 4 bytes.
  static bool shrinks(Value table, int axis) {
    constexpr int64_t kShortestRow = 4;
    return is_worth_narrowing(table) &&
           table.size().number() >= kShortestRow * table.dim(axis).number();
  }

  Graph& graph_;
  bool has_floats_;  ///< Else the rows meet their scales in an integer kernel.
  bool has_lookups_ = false;
  TensorMap<Value> integers_;  ///< By table.
  TensorMap<Value> lookups_;   ///< The same, by the result of a lookup.
};

ONNX2LITE_DETAIL_END

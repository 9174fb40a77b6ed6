// Chooses the layers that run on weights of 4 bits, and rounds floats to those.
#pragma once

#include "onnx2lite/passes/quantize/blockwise_kernels.hpp"
#include "onnx2lite/passes/quantize/quantize_weights.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace pack_weights {

inline bool has_kernels(const Graph& graph) {
  return runtime_has(graph, kFullyConnected, When::Blockwise);
}

inline bool has_blocks(Value x) {
  return is_encoded(x) && x.rank() == 2 && common_block(x) > 1 && common_block(x) != x.dim(1);
}

class Packer {
 public:
  explicit Packer(Graph& graph)
      : graph_(graph),
        may_round_(rounds_inputs(graph.options().quantize) ||
                   (graph.options().kv_cache && graph.options().kv_cache->is_for_litert_lm)),
        forms_(graph.arena.array<std::optional<KernelForm>>(graph.tensor_count)),
        is_table_(graph) {
    for_each_node(graph.main, [&](const Node& node) {
      if (node.is(Builtin::Gather)) is_table_[node.data()] = true;
    });
  }

  Value dense_layer(const Node& node) {
    // The builtin kernel works on 4 rows at once (kernels/fully_connected.cc).
    constexpr int64_t kLeastRows = 4;
    const Value weights = node.input(1);
    if (!node.is(Builtin::FullyConnected) || !is_matrix(weights) || is_kept_float(node)) return {};
    if (weights.dim(0).number() < kLeastRows || !has_kernels(graph_)) return {};
    if (!may_round_ && !(node.origin && node.origin->may_round_input)) {
      if (has_few_bits(weights) && block_rounding::block_for(common_block(weights)) != 0)
        graph_.conversion.advice =
            "the 4-bit weights are decoded in every call, to be exact; --quantize dynamic runs "
            "them many times faster";
      return {};
    }
    const KernelForm& form = form_of(weights, gain_before(node));
    if (form.weights && !may_round_ && graph_.conversion.advice.empty())
      graph_.conversion.advice =
          "each 4-bit product takes its input in two rows and its scales in two parts, to be "
          "accurate; --quantize dynamic takes one of each, which is faster";
    return form.weights ? dense_with(node, form, may_round_) : Value();
  }

  /// A table that a dense layer has packed serves as it is, so that the file holds it once.
  Value lookup(const Node& node) {
    const Value table = node.input(0);
    if (!node.is(Builtin::Gather) || node.option(option::kAxis) != 0 || !is_matrix(table) ||
        !runtime_has(graph_, kEmbeddingLookup, When::Always))
      return {};
    const bool may_change = !is_kept_float(node) && !looks_up_whole_numbers(node) &&
                            (forms_[table->id] || !has_few_bits(table));
    // The tables of scales are not to be rounded in turn.
    graph_.builder.precision = Precision::KeptFloat;
    if (may_change && form_of(table).weights) {
      const Value corrections = may_round_ ? Value() : scale_corrections(table, form_of(table));
      if (may_round_ || corrections) return rows_of(node, form_of(table), corrections);
    }
    return has_few_bits(table) || has_blocks(table) ? exact_rows(node) : Value();
  }

 private:
  bool is_matrix(Value x) const {
    return x && x.is_constant() && x.type() == Type::Float32 && x.rank() == 2 && x.size() != 0 &&
           x->id < forms_.size();
  }

  /// The list of constants that a layer's input has just been multiplied by, or null.
  static Value gain_before(const Node& dense_layer) {
    const Node* scaling = dense_layer.data().made_by(Builtin::Mul);
    const Value gain = scaling ? scaling->rhs() : Value();
    if (!gain || !gain.is_constant()) return {};
    return gain.size() == dense_layer.weights().dim(1) && gain.size() == gain.dim(-1) ? gain
                                                                                      : Value();
  }

  /// Evening the columns out keeps a large one from coarsening its block. Trained models pair small
  /// columns with large inputs, too. The columns of an embedding are the residual stream of a
  /// transformer, and its errors lie where the gain is large.
  KernelForm rounded_form(Value x, int block, Value gain) const {
    const Value sizes = is_table_.get(x) ? Value() : column_sizes(x, gain);
    return rounded_to_four_bits(x, block, sizes, is_table_.get(x) ? gain : Value());
  }

  const KernelForm& form_of(Value x, Value gain = {}) {
    std::optional<KernelForm>& form = forms_[x->id];
    if (form) return *form;
    if (has_few_bits(x)) return form.emplace(kernel_form(x, !may_round_));
    const Options& options = graph_.options();
    const int block = block_rounding::block_for(x.dim(1).number(), options.block_size);
    const bool rounds =
        options.quantize == Quantize::Int4 && block != 0 && is_worth_narrowing(x, true);
    return form.emplace(rounds ? rounded_form(x, block, gain) : KernelForm());
  }

  Graph& graph_;
  bool may_round_;  ///< The options allow the kernel's own rounding of inputs and scales.
  Span<std::optional<KernelForm>> forms_;  ///< By tensor id.
  TensorMap<bool> is_table_;
};

inline void check_mode(Graph& graph) {
  const int block = graph.options().block_size;
  if (graph.options().quantize != Quantize::Int4) return;
  if (block != 32 && block != 64 && block != 128)
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"the block size must be 32, 64 or 128, not ", block});
  if (!has_kernels(graph))
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"4-bit kernels need LiteRT on a CPU, from runtime version 2.21 on; use --quantize "
            "dynamic"});
}

}  // namespace pack_weights

namespace passes {

struct PackWeights : Pass {
  static constexpr std::string_view name = "PackWeights";

  static void run(Graph& graph) {
    pack_weights::check_mode(graph);
    const auto reads_blocks = [](const Node& node) {
      return any_of(node.inputs, has_few_bits) ||
             (node.is(Builtin::Gather) && pack_weights::has_blocks(node.data()));
    };
    const bool has_work =
        graph.options().quantize == Quantize::Int4 || has_node(graph, reads_blocks);
    if (!has_work || !has_narrow_weights(graph) || !computes_constants(graph)) return;
    if (graph.options().quantize != Quantize::None) keep_exact_values(graph);
    pack_weights::Packer packer(graph);
    apply_lowering(graph, [&](Node& node) { return packer.dense_layer(node); });
    apply_lowering(graph, [&](Node& node) { return packer.lookup(node); });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

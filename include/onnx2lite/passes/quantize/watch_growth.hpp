// Says why a file is much larger than its model.
#pragma once

#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct WatchGrowth : Pass {
  static constexpr std::string_view name = "WatchGrowth";

  static void run(Graph& graph) {
    // Any small file has tables that outweigh its model.
    constexpr uint64_t kUsualOverhead = 16 << 10;
    const uint64_t file = graph.conversion.file_bytes;
    const uint64_t model = graph.conversion.model_bytes;
    if (file <= std::max(model * 3 / 2, model + kUsualOverhead) ||
        graph.conversion.is_growth_explained)
      return;
    warn(graph, WarningCode::FileGrew,
         {"the file takes ", file, " bytes, and the model ", model, ", mostly because ",
          main_cause(graph, static_cast<int64_t>(file - model))});
  }

 private:
  static const char* main_cause(Graph& graph, int64_t growth) {
    constexpr int64_t kBytesPerNode = 128;
    int64_t operators = 0;
    int64_t widened = 0;
    int64_t constants = 0;
    const Span<bool> is_counted = graph.arena.array<bool>(graph.tensor_count);
    for_each_node(graph.main, [&](const Node& node) {
      operators += kBytesPerNode;
      for (const Value x : node.inputs) {
        if (!x || !x->constant || std::exchange(is_counted[x->id], true)) continue;
        const Constant& source = *x->constant;
        const int64_t written = x->packing ? 4 : size_of(x.type()) * 8;
        const int64_t stored = source.is_sub_byte() ? source.bits : size_of(source.stored) * 8;
        widened += source.size() * std::max<int64_t>(written - stored, 0) / 8;
        constants += source.size() * std::min(written, stored) / 8;
      }
    });
    const int64_t added = constants - static_cast<int64_t>(graph.conversion.model_bytes);
    if (graph.options().signatures.size() > 1 && 2 * std::max({widened, operators, added}) < growth)
      return "each signature has operators, scales and folded tables of its own";
    if (widened >= std::max(operators, added))
      return "the runtime has no exact kernel for its narrow weights here, so they are widened";
    return added >= operators ? "tables that the model computes or compresses are stored in full"
                              : "its operators take many builtins each, or its loops are unrolled";
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

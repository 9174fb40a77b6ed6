// The signature `prefill_1`, which is `decode` without the logits.
#pragma once

#include "onnx2lite/language/cache_plan.hpp"
#include "onnx2lite/passes/interface/split_signatures.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct SingleTokenPrefill : Pass {
  static constexpr std::string_view name = "SingleTokenPrefill";

  static void run(Graph& graph) {
    const std::optional<CacheOptions>& cache = graph.options().kv_cache;
    if (!cache || !cache->is_for_litert_lm || !CachePlan(graph).prefills_single_tokens) return;
    Module& module = graph.conversion.module;
    Vector<Signature> signatures(graph.arena);
    signatures.append(module.signatures);
    for (const Signature& signature : module.signatures) {
      if (signature.name == "decode")
        signatures.push_back({"prefill_1", &part_of(*signature.graph, "decode", "logits")});
    }
    module.signatures = signatures;
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

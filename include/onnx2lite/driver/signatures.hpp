// Options::signatures. The pipeline runs once for each, so each is what a file of its own would be.
// In one graph the weights would have several readers, and nothing would be folded into them. The
// writer stores equal constants once.
#pragma once

#include "onnx2lite/driver/signature_pins.hpp"
#include "onnx2lite/passes/interface/share_packings.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/quantize/plan.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What is kept from one run of the pipeline to the next.
struct SignatureRounds {
  Span<Signature> signatures;  ///< As the options list them. One that is to come has no graph.
  Vector<Origin*> origins;     ///< Of the first signature, which the report describes.
  Vector<PassRecord> passes;   ///< The same.
  Span<void (*)(Graph&)> deferred = {};  ///< By the passes before the import.
  int current = 0;
  const Graph* leader = nullptr;  ///< The one that was finished first.
  uint64_t model_bytes = 0;
  int checked_tensors = 0;
  SelfCheckResult* self_check = nullptr;  ///< Of all together.
};

/// Whether another signature has been converted before this one.
inline bool follows_a_signature(const Graph& graph) {
  return graph.conversion.rounds && graph.conversion.rounds->leader;
}

namespace signature_rounds {

inline void check_settings(Graph& graph) {
  constexpr int kReleaseOfSubgraphIndex = 7;
  const Options& options = graph.options();
  for (const Named<Sizes>& signature : options.signatures) {
    require_option(graph, !signature.name.empty(), {"a signature has no name"});
    require_option(graph, setting_for(options.signatures, signature.name) == &signature.value,
                   {"two signatures are named ", Quoted{signature.name}});
  }
  require_option(graph, !options.kv_cache,
                 {"a cache has signatures of its own, so it takes no --signature"});
  if (options.signatures.size() == 1) return;
  require_option(graph, !graph.backend().is_short_of_ram,
                 {graph.backend().runtime, " runs one signature only; write a file for each size"});
  require_option(graph, graph.conversion.oldest_release >= kReleaseOfSubgraphIndex,
                 {"several signatures need a --runtime-version of 2.7 or later"});
}

/// Makes a new graph the one that the passes work on.
inline void begin_graph(Conversion& conversion) {
  Arena& arena = conversion.arena;
  auto* const graph = new (arena.allocate(sizeof(Graph))) Graph(conversion);
  conversion.module.signatures = arena.array(1, Signature{conversion.signature, graph});
  graph->builder.deferred.append(conversion.rounds->deferred);
  conversion.module.metadata.clear();
  conversion.origins = Vector<Origin*>(arena);
  conversion.model_bytes = 0;
  conversion.is_guarded = false;
  conversion.imported = nullptr;
  conversion.samples = {};
  conversion.self_check = nullptr;
  // As much again as the first had for copies of the weights.
  arena.element_budget += 4 * conversion.rounds->model_bytes;
}

inline Graph& import_signature(Conversion& conversion, int index) {
  SignatureRounds& rounds = *conversion.rounds;
  if (!conversion.signature.empty()) begin_graph(conversion);
  Graph& graph = conversion.module.first_graph();
  rounds.current = index;
  conversion.signature = rounds.signatures[index].name;
  if (!try_import_with(graph, conversion.options.signatures.data()[index].value))
    conversion.arena.fail(conversion.arena.failure());
  // External data is counted only when it is first read.
  conversion.model_bytes = rounds.model_bytes =
      std::max(rounds.model_bytes, conversion.model_bytes);
  return graph;
}

/// By the product of the sizes that they are given.
inline Span<int> largest_first(Conversion& conversion) {
  const auto size_of_signature = [&](int index) {
    int64_t size = 1;
    for (const auto& given : conversion.options.signatures.data()[index].value) {
      for (const int64_t n : given.value) size = saturating_multiply(size, std::max<int64_t>(n, 1));
    }
    return size;
  };
  const Span<int> order = conversion.scratch.array<int>(conversion.rounds->signatures.size());
  for (int i = 0; i < order.size(); ++i) order[i] = i;
  stable_sort(conversion.scratch, order,
              [&](int a, int b) { return size_of_signature(a) > size_of_signature(b); });
  return order;
}

/// The largest that the samples fit, if there are any. The others take over its layouts and scales.
inline void import_leader(Conversion& conversion) {
  const Span<int> order = largest_first(conversion);
  auto* const calibrator = static_cast<Calibrator*>(conversion.options.calibration);
  for (const int index : calibrator&& order.size() > 1 ? order : Span<int>()) {
    Graph& graph = import_signature(conversion, index);
    if (!conversion.errors.empty() || calibrator->has_samples_for(graph)) return;
  }
  import_signature(conversion, order[0]);
}

inline const Port* port_named(Span<const Port> ports, std::string_view name) {
  for (const Port& port : ports) {
    if (port.name == name) return &port;
  }
  return nullptr;
}

/// Visits each port of `graph` that the leader has too.
inline void for_each_shared_port(Graph& graph, FunctionRef<void(Port&, const Port&)> visit) {
  if (!follows_a_signature(graph)) return;
  const Graph& leader = *graph.conversion.rounds->leader;
  for (Port& port : graph.input_ports) {
    if (const Port* first = port_named(leader.input_ports, port.name)) visit(port, *first);
  }
  for (Port& port : graph.output_ports) {
    if (const Port* first = port_named(leader.output_ports, port.name)) visit(port, *first);
  }
}

inline void add_self_check(SelfCheckResult& all, const SelfCheckResult& one) {
  if (all.verdict != one.verdict) all.verdict = SelfCheckResult::Verdict::Partly;
  all.checked_operators += one.checked_operators;
  all.operators += one.operators;
  all.runs += one.runs;
  if (*all.reason == '\0') all.reason = one.reason;
}

inline bool take_same_shapes(const Graph& a, const Graph& b) {
  const auto same_size = [](Dim m, Dim n) { return m == n || (!m.is_known() && !n.is_known()); };
  const auto same_shape = [&](Value x, Value y) {
    return std::equal(x.shape().begin(), x.shape().end(), y.shape().begin(), y.shape().end(),
                      same_size);
  };
  return std::equal(a.main.inputs.begin(), a.main.inputs.end(), b.main.inputs.begin(),
                    b.main.inputs.end(), same_shape);
}

inline void keep_finished(Graph& graph) {
  Conversion& conversion = graph.conversion;
  SignatureRounds& rounds = *conversion.rounds;
  for_each_shared_port(graph, [&](const Port& port, const Port& first) {
    require_option(graph, port.is_channels_last == first.is_channels_last,
                   {Quoted{port.name}, " cannot have its channels last in all signatures; give ",
                    "--io-layout ", port.name, ":channels-first"});
  });
  for (const Signature& other : rounds.signatures) {
    if (other.graph && take_same_shapes(*other.graph, graph))
      warn(graph, WarningCode::OptionIgnored,
           {"the signatures ", Quoted{other.name}, " and ", Quoted{conversion.signature},
            " take the same shapes"});
  }
  rounds.signatures[rounds.current].graph = &graph;
  if (!rounds.leader) rounds.leader = &graph;
  if (rounds.current == 0) {
    rounds.origins = conversion.origins;
    rounds.passes = conversion.passes;
  }
  rounds.checked_tensors = std::max(rounds.checked_tensors, conversion.checked_tensors);
  if (!conversion.self_check) return;
  if (rounds.self_check) return add_self_check(*rounds.self_check, *conversion.self_check);
  rounds.self_check = graph.arena.make(*conversion.self_check);
}

/// -1 once all are finished.
inline int next_signature(const SignatureRounds& rounds) {
  for (int i = 0; i < rounds.signatures.size(); ++i) {
    if (!rounds.signatures[i].graph) return i;
  }
  return -1;
}

inline void make_module(Conversion& conversion) {
  const SignatureRounds& rounds = *conversion.rounds;
  conversion.signature = {};
  conversion.module.signatures = rounds.signatures;
  conversion.origins = rounds.origins;
  conversion.passes = rounds.passes;
  conversion.checked_tensors = rounds.checked_tensors;
  conversion.self_check = rounds.self_check;
  if (rounds.signatures.size() > 1) share_packings(conversion.arena, rounds.signatures);
}

}  // namespace signature_rounds

namespace passes {

/// The file has one list of the inputs and outputs whose channels are last.
struct SameLayouts : Pass {
  static constexpr std::string_view name = "SameLayouts";

  static void run(Graph& graph) {
    signature_rounds::for_each_shared_port(graph, [](Port& port, const Port& first) {
      port.is_channels_last = first.is_channels_last;
      port.has_settled_layout = true;
    });
  }
};

struct NextSignature : Pass {
  static constexpr std::string_view name = "NextSignature";

  static void run(Graph& graph) {
    using namespace signature_rounds;
    Conversion& conversion = graph.conversion;
    if (!conversion.rounds) return;
    keep_finished(graph);
    if (next_signature(*conversion.rounds) < 0) return make_module(conversion);
    conversion.passes = Vector<PassRecord>(graph.arena);
    conversion.next_pass = 0;
  }
};

struct Signatures : Pass {
  static constexpr std::string_view name = "Signatures";
  using Needs = Passes<SameLayouts, NextSignature>;

  static void run(Graph& graph) {
    using namespace signature_rounds;
    Conversion& conversion = graph.conversion;
    Arena& arena = graph.arena;
    if (graph.options().signatures.empty()) return;
    if (conversion.rounds) {
      import_signature(conversion, next_signature(*conversion.rounds));
      return;
    }
    check_settings(graph);
    const Span<Signature> signatures =
        arena.map(graph.options().signatures, [](const Named<Sizes>& one) {
          return Signature{one.name, nullptr};
        });
    conversion.rounds =
        arena.make(SignatureRounds{signatures, Vector<Origin*>(arena), Vector<PassRecord>(arena)});
    conversion.rounds->deferred = arena.copy(graph.builder.deferred);
    import_leader(conversion);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

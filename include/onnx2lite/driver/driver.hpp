// The course of one conversion, the same for every selection of operators and passes.
#pragma once

#include "onnx2lite/driver/pass_table.hpp"
#include "onnx2lite/driver/phases.hpp"
#include "onnx2lite/driver/port_descriptions.hpp"
#include "onnx2lite/ir/dump.hpp"
#include "onnx2lite/tflite/writer.hpp"

ONNX2LITE_DETAIL_BEGIN

using Verify = void (*)(Graph&, std::optional<Phase> ended);

#ifdef ONNX2LITE_VERIFY
inline constexpr Verify kDefaultVerifier = verify;
#else
inline constexpr Verify kDefaultVerifier = nullptr;
#endif

class Driver {
 public:
  /// `verifier`, if there is one, sees the graph after each pass.
  explicit Driver(const Options& options, Verify verifier = kDefaultVerifier)
      : arena_(options.allocator),
        scratch_(options.allocator, &arena_),
        kept_(options.allocator, &arena_),
        conversion_{arena_, options, Backends::of(options.target), scratch_},
        verifier_(verifier) {
    conversion_.module.signatures = {&signature_, 1};
  }

  /// With no sink, the file goes into the result.
  Result<Model> run(Bytes bytes, Sink* sink, OpTable ops, Span<const PassEntry> passes) {
    Model model;
    const Source source{bytes, ops, passes};
    conversion_.source = &source;
    conversion_.sink = sink;
    const bool is_converted = arena_.attempt([&] {
      if (!start(Phase::Check)) return;
      model = write(sink);
      run_passes(Phase::Report);
    });
    const Failure failure = arena_.failure();
    View<Error> errors;
    View<Warning> warnings;
    const bool is_described = arena_.attempt([&] {
      if (!is_converted) add_error(conversion_.module.first_graph(), failure);
      AnyObserver* const observer = graph_.options().observer;
      if (observer && is_of_this_mode(observer))
        static_cast<Observer*>(observer)->observe(conversion_.module.first_graph(), model);
      errors = keep(conversion_.errors);
      warnings = keep(conversion_.warnings);
    });
    static constexpr Error kOutOfMemory{ErrorCode::OutOfMemory, "out of memory", {}, {}};
    if (!is_described) return {{}, {&kOutOfMemory, 1}, {}, std::move(kept_.pool())};
    return {model, errors, warnings, std::move(kept_.pool())};
  }

  /// The graph as it is after a phase, or null if the model is refused. Nothing is written.
  Graph* preview(const Source& source, Phase last) {
    conversion_.source = &source;
    bool is_sound = false;
    return arena_.attempt([&] { is_sound = start(last); }) && is_sound ? &graph_ : nullptr;
  }

  const Conversion& conversion() const { return conversion_; }

  /// Why preview() gave no graph.
  Failure failure() const {
    return conversion_.errors.empty()
               ? arena_.failure()
               : Failure{conversion_.errors[0].code, conversion_.errors[0].message};
  }

 private:
  class ArenaSink final : public Sink {
   public:
    explicit ArenaSink(Arena& arena) : arena_(arena) {}

    bool begin(uint64_t size) override {
      start = next_ = static_cast<uint8_t*>(arena_.pool().allocate(std::max<uint64_t>(size, 128)));
      if (!start) arena_.fail({ErrorCode::OutOfMemory, "out of memory"});
      return true;
    }

    bool write(Bytes bytes) override {
      next_ = std::copy(bytes.begin(), bytes.end(), next_);
      return true;
    }

    uint8_t* start = nullptr;

   private:
    Arena& arena_;
    uint8_t* next_ = nullptr;
  };

  /// False if the pass left errors.
  bool run_pass(const PassEntry& pass, bool ends_phase) {
    if (pass.kind != PassEntry::Kind::Core) conversion_.passes.push_back({pass.name});
    const bool runs = (pass.targets & Backends::bit_of(conversion_.backend.target)) != 0;
    if (runs) pass.run(conversion_.module.first_graph());
    conversion_.module.first_graph().builder.work_for_no_node();
    if (!conversion_.errors.empty()) return false;
    const auto& dump_ir = conversion_.options.dump_ir;
    if (kExplains && runs && dump_ir && !graph_.main.outputs.empty())
      dump_ir(pass.name, dump(conversion_.module.first_graph()));
    for (const Signature& signature : conversion_.module.signatures) {
      if (verifier_)
        verifier_(*signature.graph, ends_phase ? std::optional(pass.phase) : std::nullopt);
    }
    scratch_.pool().clear();
    return true;
  }

  /// Runs the passes that are left, up to the end of a phase.
  bool run_passes(Phase last) {
    const Span<const PassEntry> passes = conversion_.source->passes;
    int& next = conversion_.next_pass;
    while (next < passes.size() && passes[next].phase <= last) {
      const PassEntry& pass = passes[next];
      // Once the file is written, it is too late to cancel.
      if (last != Phase::Report)
        report_progress(graph_, pass.name, static_cast<uint64_t>(next),
                        static_cast<uint64_t>(passes.size()));
      const bool ends_phase = ++next == passes.size() || passes[next].phase != pass.phase;
      if (!run_pass(pass, ends_phase)) return false;
    }
    return true;
  }

  bool start(Phase last) {
    validate_options(graph_);
    conversion_.passes.reserve(conversion_.source->passes.size());
    arena_.element_budget =
        conversion_.options.limits.folded_bytes + 4 * uint64_t{conversion_.source->bytes.size()};
    return run_passes(last);
  }

  /// Inlined, its stack would be taken while the passes run.
  ONNX2LITE_NOINLINE Model write(Sink* sink) {
    Graph& graph = conversion_.module.first_graph();
    const SampleSizes sizes(graph);
    const ArenaPlan* plan = conversion_.arena_plan;
    if (graph.backend().is_short_of_ram && !plan) order_for_memory(graph, sizes);
    Model model;
    model.peak_tensor_bytes = static_cast<uint64_t>(
        plan ? plan->tensor_bytes : peak_bytes(graph, graph.main.nodes, sizes));
    if (plan) model.arena = plan->size;
    if (conversion_.self_check) model.self_check = *conversion_.self_check;
    scratch_.pool().clear();
    ArenaSink own(kept_);
    model.size = conversion_.file_bytes = Writer(conversion_.module).write(sink ? *sink : own);
    scratch_.pool().clear();
    model.inputs = describe_ports(kept_, graph.main.inputs, graph.input_ports);
    model.outputs = describe_ports(kept_, graph.main.outputs, graph.output_ports);
    model.operators = count_operators(graph);
    if (kExplains) {
      model.advice = graph.options().strip
                         ? "it is stripped for TFLite Micro, so LiteRT will not load it"
                         : kept_.copy(conversion_.advice);
      model.additions = kept_.copy(conversion_.additions);
    }
    if (!sink) model.bytes = {own.start, static_cast<std::size_t>(model.size)};
    return model;
  }

  template <class Code>
  View<Diagnostic<Code>> keep(const Vector<Diagnostic<Code>>& list) {
    const Span<Diagnostic<Code>> copies =
        list.empty() ? Span<Diagnostic<Code>>() : kept_.copy(list);
    for (Diagnostic<Code>& copy : copies)
      copy = {copy.code, kept_.copy(copy.message), kept_.copy(copy.node), kept_.copy(copy.op_type)};
    return view_of(copies);
  }

  View<OperatorCount> count_operators(const Graph& graph) {
    Vector<Builtin> kinds(arena_);
    Vector<OperatorCount> counts(arena_);
    for_each_node(graph.main, [&](const Node& node) {
      if (!contains(kinds, node.builtin())) {
        kinds.push_back(node.builtin());
        counts.push_back({node.name()});
      }
      ++counts[index_of(kinds, node.builtin())].count;
    });
    return view_of(kept_.copy(counts));
  }

  Arena arena_;
  Arena scratch_;
  Arena kept_;  ///< Goes to the result.
  Conversion conversion_;
  Graph graph_{conversion_};
  Signature signature_{"serving_default", &graph_};  ///< Unless a pass makes others.
  Verify verifier_;
};

ONNX2LITE_DETAIL_END

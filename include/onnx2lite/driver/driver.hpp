// The course of one conversion, the same for every selection of operators and passes.
#pragma once

#include "onnx2lite/analysis/verify.hpp"
#include "onnx2lite/api/result.hpp"
#include "onnx2lite/api/sink.hpp"
#include "onnx2lite/backends/litert/open_sizes.hpp"
#include "onnx2lite/driver/check_options.hpp"
#include "onnx2lite/driver/last_check.hpp"
#include "onnx2lite/import/model.hpp"
#include "onnx2lite/ir/dump.hpp"
#include "onnx2lite/passes/schedule/finish.hpp"
#include "onnx2lite/passes/schedule/memory.hpp"
#include "onnx2lite/tflite/writer.hpp"

ONNX2LITE_DETAIL_BEGIN

#ifdef ONNX2LITE_VERIFY
inline constexpr void (*kDefaultVerifier)(Graph&) = verify;
#else
inline constexpr void (*kDefaultVerifier)(Graph&) = nullptr;
#endif

class Driver {
 public:
  /// `verifier`, if there is one, sees the graph behind each stage.
  explicit Driver(const Options& options, void (*verifier)(Graph&) = kDefaultVerifier)
      : arena_(options.allocator),
        kept_(options.allocator, &arena_),
        conversion_{arena_, options, profile_of(options.target)},
        graph_(conversion_),
        verifier_(verifier) {
    conversion_.module.signatures = {&signature_, 1};
  }

  /// With no sink, the file goes into the result.
  Result<Model> run(Bytes bytes, Sink* sink, OpTable ops, Span<const PassEntry> passes) {
    Result<Model> result;
    Model model;
    const Source source{bytes, ops, passes};
    conversion_.source = &source;
    const bool is_converted = arena_.attempt([&] {
      if (!transform()) return;
      model = write(sink);
      run_passes(Stage::Written);
    });
    const Failure failure = arena_.failure();
    const bool is_described = arena_.attempt([&] {
      if (!is_converted) add_error(graph_, failure);
      AnyObserver* const observer = graph_.options().observer;
      if (observer && is_of_this_mode(observer))
        static_cast<Observer*>(observer)->observe(conversion_.module.first_graph(), model);
      ResultAccess::set(result, model, keep(conversion_.errors), keep(conversion_.warnings));
    });
    if (!is_described) ResultAccess::set_out_of_memory(result);
    ResultAccess::memory(result) = std::move(kept_.pool());
    return result;
  }

  /// The graph as it is behind a stage, or null if the model is refused. Nothing is written.
  Graph* preview(const Source& source, Stage last) {
    conversion_.source = &source;
    bool is_sound = false;
    return arena_.attempt([&] { is_sound = prepare(last); }) && is_sound ? &graph_ : nullptr;
  }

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
      start = next_ = static_cast<uint8_t*>(arena_.pool().allocate(std::max<uint64_t>(size, 64)));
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

  /// False if the stage left errors.
  bool conclude(std::string_view stage) {
    graph_.builder.work_for_no_node();
    if (!conversion_.errors.empty()) return false;
    if (kExplains && graph_.options().dump_ir)
      graph_.options().dump_ir(stage, dump(conversion_.module.first_graph()));
    for (const Signature& signature : conversion_.module.signatures) {
      if (verifier_) verifier_(*signature.graph);
    }
    return true;
  }

  /// Runs the passes that are left, up to and with those of a stage.
  bool run_passes(Stage last) {
    const Span<const PassEntry> passes = conversion_.source->passes;
    for (; next_ < passes.size() && !runs_before(last, *passes[next_].stage); ++next_) {
      const PassEntry& pass = passes[next_];
      // Once the file is written, it is too late to cancel.
      if (last != Stage::Written)
        report_progress(graph_, pass.name, static_cast<uint64_t>(next_),
                        static_cast<uint64_t>(passes.size()));
      conversion_.passes.push_back({pass.name});
      pass.run(conversion_.module.first_graph());
      if (last != Stage::Import && !conclude(pass.name)) return false;
    }
    return true;
  }

  /// Imports the model, and runs the passes up to and with those of a stage.
  bool prepare(Stage last) {
    int services = 0;
    for (const PassEntry& pass : conversion_.source->passes) services |= pass.serves;
    validate_options(graph_, services);
    arena_.element_budget =
        graph_.options().limits.folded_bytes + 4 * uint64_t{conversion_.source->bytes.size()};
    run_passes(Stage::Import);
    if (!conversion_.has_own_cache) import_model(graph_);
    if (conversion_.errors.empty()) {
      prune(graph_);
      for (const auto work : graph_.builder.deferred) work(graph_);
    }
    if (!conclude("import") || !run_passes(Stage::Interface)) return false;
    validate_port_names(graph_);
    return run_passes(last);
  }

  bool transform() {
    if (!prepare(Stage::Sizes)) return false;
    finish(graph_);
    finish_open_sizes(graph_);
    check_against_target(graph_);
    return conclude("finish") && run_passes(Stage::Signatures);
  }

  Model write(Sink* sink) {
    Graph& graph = conversion_.module.first_graph();
    const SampleSizes sizes(graph);
    const ArenaPlan* plan = conversion_.arena_plan;
    if (graph.backend().is_short_of_ram && !plan) order_for_memory(graph, sizes);
    Model model;
    model.inputs = describe(graph.main.inputs, graph.input_ports);
    model.outputs = describe(graph.main.outputs, graph.output_ports);
    model.operators = count_operators(graph);
    model.peak_tensor_bytes = static_cast<uint64_t>(
        plan ? plan->tensor_bytes : peak_bytes(graph, graph.main.nodes, sizes));
    if (plan) model.arena = plan->size;
    ArenaSink own(kept_);
    model.size = conversion_.file_bytes = Writer(conversion_.module).write(sink ? *sink : own);
    model.advice = kExplains && graph.options().strip
                       ? "it is stripped for TFLite Micro, so LiteRT will not load it"
                       : conversion_.advice;
    if (!sink) model.bytes = {own.start, static_cast<std::size_t>(model.size)};
    return model;
  }

  template <class T>
  static View<T> view_of(Span<T> list) {
    return {list.data(), static_cast<std::size_t>(list.size())};
  }

  template <class Code>
  View<Diagnostic<Code>> keep(const Vector<Diagnostic<Code>>& list) {
    const Span<Diagnostic<Code>> copies =
        list.empty() ? Span<Diagnostic<Code>>() : kept_.copy(list);
    for (Diagnostic<Code>& copy : copies)
      copy = {copy.code, kept_.copy(copy.message), kept_.copy(copy.node), kept_.copy(copy.op_type)};
    return view_of(copies);
  }

  View<TensorDescription> describe(Span<const Value> values, Span<const Port> ports) {
    const Span<TensorDescription> list = kept_.array<TensorDescription>(values.size());
    for (int i = 0; i < list.size(); ++i) {
      const Value x = values[i];
      const Span<int32_t> shape = kept_.array<int32_t>(x.rank());
      for (int axis = 0; axis < x.rank(); ++axis)
        shape[axis] = x.dim(axis).is_known() ? static_cast<int32_t>(x.dim(axis).number()) : -1;
      list[i] = {kept_.copy(ports[i].name), x.type(), view_of(shape), ports[i].is_channels_last};
      list[i].is_normalized = ports[i].is_normalized;
      list[i].sqnr_db = ports[i].sqnr_db;
      if (!x->quantization) continue;
      list[i].scale = x->quantization->scales[0];
      list[i].zero_point = x->quantization->zero_points[0];
    }
    return view_of(list);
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
  Arena kept_;  ///< Goes to the result.
  Conversion conversion_;
  Graph graph_;
  Signature signature_{"serving_default", &graph_};  ///< Unless a pass makes others.
  void (*verifier_)(Graph&);

  int next_ = 0;  ///< The first pass that has not run.
};

ONNX2LITE_DETAIL_END

// The course of one conversion, the same for every selection of operators and passes.
#pragma once

#include "onnx2lite/import/model.hpp"
#include "onnx2lite/ir/dump.hpp"
#include "onnx2lite/result.hpp"
#include "onnx2lite/sink.hpp"
#include "onnx2lite/tflite/finish.hpp"
#include "onnx2lite/tflite/memory.hpp"
#include "onnx2lite/tflite/writer.hpp"

ONNX2LITE_DETAIL_BEGIN

struct PassEntry {
  std::string_view name;
  void (*run)(Graph&);
};

class Conversion {
 public:
  explicit Conversion(const Options& options)
      : arena_(options.allocator), kept_(options.allocator, &arena_), graph_(arena_, options) {}

  /// With no sink, the file goes into the result.
  Result<Model> run(Bytes bytes, Sink* sink, OpTable ops, Span<const PassEntry> passes) {
    Result<Model> result;
    Model model;
    const bool is_converted = arena_.attempt([&] {
      if (transform(bytes, ops, passes)) model = write(sink);
    });
    const Failure failure = arena_.failure();
    const bool is_described = arena_.attempt([&] {
      if (!is_converted) add_error(graph_, failure);
      if (Observer* observer = graph_.options.observer) observer->observe(graph_, model);
      ResultAccess::set(result, model, keep(graph_.errors), keep(graph_.warnings));
    });
    if (!is_described) ResultAccess::set_out_of_memory(result);
    ResultAccess::memory(result) = std::move(kept_.pool());
    return result;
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
    graph_.origin = nullptr;
    if (!graph_.errors.empty()) return false;
    if (graph_.options.dump_ir) graph_.options.dump_ir(stage, dump(graph_));
    return true;
  }

  bool transform(Bytes bytes, OpTable ops, Span<const PassEntry> passes) {
    arena_.element_budget = graph_.options.limits.folded_bytes + 4 * uint64_t{bytes.size()};
    import_model(graph_, bytes, ops);
    if (graph_.errors.empty()) prune(graph_);
    if (!conclude("import")) return false;
    for (int i = 0; i < passes.size(); ++i) {
      report_progress(graph_, passes[i].name, static_cast<uint64_t>(i),
                      static_cast<uint64_t>(passes.size()));
      graph_.passes.push_back({passes[i].name});
      passes[i].run(graph_);
      if (!conclude(passes[i].name)) return false;
    }
    finish(graph_);
    return conclude("finish");
  }

  Model write(Sink* sink) {
    const SampleSizes sizes(graph_);
    if (is_micro(graph_)) order_for_memory(graph_, sizes);
    Model model;
    model.inputs = describe(graph_.main.inputs, graph_.input_ports);
    model.outputs = describe(graph_.main.outputs, graph_.output_ports);
    model.operators = count_operators();
    model.peak_tensor_bytes = static_cast<uint64_t>(peak_bytes(graph_, graph_.main.nodes, sizes));
    ArenaSink own(kept_);
    model.size = Writer(graph_, sizes).write(sink ? *sink : own);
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
      if (x->quantization)
        list[i].scale = x->quantization->scales[0],
        list[i].zero_point = x->quantization->zero_points[0];
    }
    return view_of(list);
  }

  View<OperatorCount> count_operators() {
    Vector<Builtin> kinds(arena_);
    Vector<OperatorCount> counts(arena_);
    for_each_node(graph_.main, [&](const Node& node) {
      if (!contains(kinds, node.builtin()))
        kinds.push_back(node.builtin()), counts.push_back({name_of(node.builtin())});
      ++counts[index_of(kinds, node.builtin())].count;
    });
    return view_of(kept_.copy(counts));
  }

  Arena arena_;
  Arena kept_;  ///< Goes to the result.
  Graph graph_;
};

ONNX2LITE_DETAIL_END

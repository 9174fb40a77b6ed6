// From the bytes of a model to a graph with its interface.
#pragma once

#include "onnx2lite/import/importer.hpp"
#include "onnx2lite/import/inputs.hpp"
#include "onnx2lite/onnx/other_formats.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Refuses a name in Options::keep_float that no node has.
inline void check_kept_floats(Graph& graph, Span<const onnx::Function> functions) {
  if (graph.options().keep_float.empty()) return;
  Vector<std::string_view> names(graph.arena);
  for (const Origin* origin : graph.conversion.origins)
    names.append({origin->name, origin->op_type});
  for (const onnx::Function& function : functions) {
    for (const onnx::Node& node : function.body.nodes) names.append({name_of(node), node.op_type});
  }
  for (const std::string& name : graph.options().keep_float)
    require_known(graph, "node or operator type", name, names);
}

/// Adds an input of the file.
inline Value add_port(Graph& graph, InputShapes& shapes, const onnx::ValueInfo& input, Type type) {
  const Value x = shapes.add(input, type);
  graph.input_ports.push_back({input.name});
  set_label(x, input.name);
  return x;
}

class ModelImporter {
 public:
  /// `pins` has the shapes, dims and batch.
  ModelImporter(Graph& graph, onnx::Model& model, OpTable ops, const Options& pins)
      : graph_(graph), model_(model), importer_(graph, model, ops), pins_(pins) {}

  void run() {
    shapes_.learn_from(source_.inputs);
    check_names();
    if (pins_.batch) find_fixed_batch();
    for (const onnx::ValueInfo& input : source_.inputs) {
      if (is_stored(input)) continue;
      const Binding* stored = scope_.find(input.name);
      require(graph_, !stored || stored->initializer,
              {"the tensor ", Quoted{input.name}, " is defined twice"});
      const auto add = [&] {
        if (!collect_errors(graph_, [&] { add_input(input); }))
          scope_.define(input.name).is_lost = true;
      };
      // The part that is left after a cut may not need it.
      is_cut() ? as_trial(graph_.conversion, add) : add();
    }
    if (!cut_inputs_.empty()) cut_inputs();
    const Span<std::string_view> outputs =
        cut_outputs_.empty() ? names_of(graph_.arena, source_.outputs) : cut_outputs_;
    require(graph_, !outputs.empty(), {"the model has no outputs"});
    importer_.import_nodes(scope_, outputs);
    if (!graph_.conversion.errors.empty()) return;
    NameMap<const onnx::ValueInfo*> declarations(graph_.arena);
    for (const onnx::ValueInfo& info : source_.outputs) declarations[info.name] = &info;
    for (const std::string_view name : outputs) {
      const onnx::ValueInfo* declared = declarations[name];
      add_output(name, declared ? declared->element_type : 0);
      if (declared) shapes_.require_new_batch(*declared, graph_.main.outputs.back());
    }
    check_kept_floats(graph_, model_.functions);
    const auto reader_of = [&](int i) { return scope_.find(graph_.input_ports[i].name)->reader; };
    for (int i = 0; kHasOpenSizes && i < graph_.input_ports.size(); ++i)
      graph_.input_ports[i].only_reader = reader_of(i) == &graph_.main ? nullptr : reader_of(i);
    untie_inputs(graph_, [&](int i) { return !reader_of(i); });
    if (is_cut()) drop_unused_inputs();
  }

 private:
  bool is_cut() const { return !cut_inputs_.empty() || !cut_outputs_.empty(); }

  /// An initializer that is listed as an input is a constant, unless an option asks for more.
  bool is_stored(const onnx::ValueInfo& input) const {
    const Binding* stored = scope_.find(input.name);
    const bool is_asked_for =
        setting_for(options_.values, input.name) || contains(cut_inputs_, input.name);
    return stored && stored->initializer && !is_asked_for;
  }

  void find_fixed_batch() {
    Vector<onnx::ValueInfo> given(graph_.arena);
    for (const onnx::ValueInfo& input : source_.inputs) {
      if (!is_stored(input) && !setting_for(options_.values, input.name)) given.push_back(input);
    }
    shapes_.find_fixed_batch(given);
  }

  Span<std::string_view> views_of(const std::vector<std::string>& names) const {
    return graph_.arena.map(names, [](std::string_view name) { return name; });
  }

  void check_names() {
    Vector<std::string_view> inputs(graph_.arena);
    inputs.append(names_of(graph_.arena, source_.inputs));
    if (is_cut()) {
      Vector<std::string_view> tensors(graph_.arena);
      tensors.append(inputs);
      for (const onnx::Node& node : source_.nodes) tensors.append(node.outputs);
      for (const std::string_view name : cut_inputs_)
        require_known(graph_, "tensor", name, tensors);
      for (const std::string_view name : cut_outputs_)
        require_known(graph_, "tensor", name, tensors);
      inputs.append(cut_inputs_);
    }
    for (const auto& shape : options_.shapes) require_known(graph_, "input", shape.name, inputs);
    for (const auto& value : options_.values) require_known(graph_, "input", value.name, inputs);
    for (const auto& dim : options_.dims)
      require_known(graph_, "dimension", dim.name, shapes_.dim_names());
  }

  void add_input(const onnx::ValueInfo& input) {
    if (!input.is_tensor)
      unsupported(graph_, {"the input ", Quoted{input.name},
                           " is a sequence, map or optional; TFLite takes tensors only"});
    const Type type = element_type(graph_, input.element_type);
    Value x;
    if (const double* number = setting_for(options_.values, input.name)) {
      x = pinned_value(graph_, input, *number);
    } else if (graph_.conversion.adapt_input) {
      x = graph_.conversion.adapt_input(graph_, shapes_, input);
    } else {
      x = add_port(graph_, shapes_, input, type);
    }
    scope_.define(input.name) = {widened({x})};
  }

  /// Building what lies before a cut tells its type and shape. Failing that, the file may.
  onnx::ValueInfo describe_cut(std::string_view name) const {
    const Operand known = scope_.find(name)->operand;
    const onnx::ValueInfo* declared = onnx::declaration_of(graph_.arena, source_, name);
    if (!known.value && declared) return *declared;
    if (!known.value) return {name, true, false, static_cast<int64_t>(Type::Float32), {}};
    const auto shape = graph_.arena.map(known.value.shape(), [&](Dim dim) {
      const Atom* atom = as_atom(dim);
      const bool is_named = atom && contains(shapes_.dim_names(), atom->name);
      return onnx::Dimension{dim.is_known() ? dim.number() : -1, is_named ? atom->name : ""};
    });
    return {name, true, true, static_cast<int64_t>(known.declared), shape};
  }

  void cut_inputs() {
    as_trial(graph_.conversion, [&] { importer_.import_nodes(scope_, cut_inputs_); });
    Vector<onnx::ValueInfo> cuts(graph_.arena);
    for (const std::string_view name : cut_inputs_) {
      if (scope_.find(name)->producer >= 0) cuts.push_back(describe_cut(name));
    }
    for (const onnx::Node& node : source_.nodes) {
      for (const std::string_view name : node.outputs)
        scope_.define(name) = {{}, nullptr, scope_.define(name).producer};
    }
    shapes_.forget_open_sizes();
    for (const onnx::ValueInfo& cut : cuts) add_input(cut);
  }

  /// `declared_type` is 0 if the model gives none.
  void add_output(std::string_view name, int64_t declared_type) {
    const Binding* binding = scope_.find(name);
    if (binding && binding->is_lost)
      unsupported(graph_, {"the output ", Quoted{name},
                           " needs an input that has no shape or no supported type"});
    const Operand output = importer_.look_up(scope_, name);
    if (!output.value || output.value.type() == Type::Undefined) {
      unsupported(graph_, {"the output ", Quoted{name},
                           " is a sequence or optional; TFLite gives tensors only"});
    }
    Type type = output.declared;
    if (declared_type != 0 && output.value.type() == Type::Float32) {
      // The 16-bit floats are computed in float32, so the model's word decides among the three.
      const Type declared = element_type(graph_, declared_type);
      if (is_float(declared) && declared != Type::Float64) type = declared;
    } else if (declared_type > static_cast<int64_t>(Type::Bfloat16)) {
      element_type(graph_, declared_type);  // It refuses the types that only weights may have.
    }
    graph_.main.outputs.push_back(cast(output.value, type));
    graph_.output_ports.push_back({name});
  }

  void drop_unused_inputs() {
    prune(graph_);
    drop_inputs(graph_, [&](int i) {
      return graph_.main.inputs[i]->uses == 0 && !contains(cut_inputs_, graph_.input_ports[i].name);
    });
  }

  Graph& graph_;
  onnx::Model& model_;
  Importer importer_;
  const Options& pins_;
  const Options& options_ = graph_.options();
  onnx::Graph& source_ = model_.graph;
  Scope scope_{graph_, source_, nullptr};
  InputShapes shapes_{graph_, pins_};
  Span<std::string_view> cut_inputs_ = views_of(options_.inputs);
  Span<std::string_view> cut_outputs_ = views_of(options_.outputs);
};

struct PassEntry;

/// What a conversion starts from.
struct Source {
  Bytes bytes;
  OpTable ops;
  Span<const PassEntry> passes;
};

/// Reads the file, and takes over what it says of the model as a whole.
inline onnx::Model open_model(Graph& graph, Bytes bytes) {
  if (const char* what = kExplains ? onnx::describe_other_format(bytes) : nullptr)
    graph.arena.fail({ErrorCode::MalformedFile, what});
  graph.conversion.model_bytes += bytes.size();
  onnx::Model model = onnx::read_model(graph.scratch, bytes);
  for (const onnx::Opset& opset : model.opsets) {
    if (!opset.domain.empty() || opset.version <= kNewestOpset) continue;
    if (!graph.options().allow_newer_opset) {
      unsupported(graph, {"opset ", opset.version, " is newer than ", kNewestOpset,
                          ", the newest known; export for an older one, or pass ",
                          "--allow-newer-opset if its operators have not changed"});
    }
    warn(graph, WarningCode::NewerOpset,
         {"opset ", opset.version, " is newer than ", kNewestOpset,
          ", the newest known; its operators are taken to be unchanged"});
  }
  for (const onnx::Entry& entry : model.metadata)
    graph.conversion.module.metadata.push_back({entry.key, entry.value});
  if (graph.conversion.edit_model) graph.conversion.edit_model(graph, model);
  return model;
}

inline void import_model(Graph& graph) {
  onnx::Model model = open_model(graph, graph.conversion.source->bytes);
  ModelImporter(graph, model, graph.conversion.source->ops, graph.options()).run();
}

ONNX2LITE_DETAIL_END

// Runs the builders over an ONNX graph, its subgraphs and the functions that it calls.
#pragma once

#include "onnx2lite/import/scope.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The newest opset whose changes the builders know.
inline constexpr int kNewestOpset = 29;

inline Span<std::string_view> names_of(Arena& arena, Span<const onnx::ValueInfo> infos) {
  return arena.map(infos, [](const onnx::ValueInfo& info) { return info.name; });
}

inline void set_label(Value x, std::string_view name) {
  if (!x->label) x->label = x.graph().arena.make(Label{name, x.shape(), {}, {}, nullptr, x->id});
}

/// Brings 16-bit floats to float32, and remembers what they were.
inline Operand widened(Operand operand) {
  const Value x = operand.value;
  if (!x) return operand;
  if (operand.declared == Type::Undefined) operand.declared = x.type();
  if (is_float(x.type()) && size_of(x.type()) == 2) operand.value = cast(x, Type::Float32);
  return operand;
}

/// `x`, with each size that nests deeply read from the tensor at run time, since all work on
/// formulas is recursive. Later ones start anew from those, so a network may be of any depth.
inline Value with_shallow_sizes(Value x) {
  const auto is_deep = [](Dim size) {
    return !size.is_known() && size.formula().depth > algebra::kDeepestAtom / 2;
  };
  if (!any_of(x.shape(), is_deep)) return x;
  const Span<const Dim> measured = dims_in(runtime_shape(x));
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!is_deep(shape[axis])) continue;
    const Bounds known = bounds_of(shape[axis]);
    Bounds& bounds = as_atom(measured[axis])->bounds;
    bounds.high = std::clamp<int64_t>(known.high, 1, bounds.high);
    shape[axis] = maximum(measured[axis], known.low > 0 ? 1 : 0);
  }
  return reshape(x, shape);
}

/// A node without a name goes by that of its first output.
inline std::string_view name_of(const onnx::Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

class Importer {
 public:
  Importer(Graph& graph, const onnx::Model& model, OpTable ops)
      : graph_(graph), model_(model), ops_(ops) {}

  /// Builds what `targets` need. Refusals are collected, and what depends on them is lost.
  void import_nodes(Scope& scope, Span<const std::string_view> targets) {
    Origin* const caller = graph_.builder.origin;
    const Precision callers_precision = graph_.builder.precision;
    for (onnx::Node& node : scope.graph.nodes) {
      if (node.origin || scope.is_in_function) continue;
      node.origin = graph_.arena.make(Origin{name_of(node), node.op_type, node.domain});
      graph_.conversion.origins.push_back(node.origin);
    }
    const Vector<onnx::Node*> order = scope.schedule(targets);
    for (int i = 0; i < order.size(); ++i) {
      onnx::Node& node = *order[i];
      if (depth_ == 0 && i % 256 == 0)
        report_progress(graph_, "import", static_cast<uint64_t>(i),
                        static_cast<uint64_t>(order.size()));
      graph_.builder.origin = scope.is_in_function ? caller : node.origin;
      graph_.builder.precision = scope.is_in_function ? callers_precision : Precision::Any;
      if (is_kept_float(node)) graph_.builder.precision = Precision::KeptFloat;
      count_node(graph_);
      const int depth = depth_;
      const Block* const outermost_body = outermost_body_;
      if (!collect_errors(graph_, [&] { import_node(scope, node); })) {
        for (const std::string_view name : node.outputs) scope.define(name).is_lost = true;
      }
      depth_ = depth;
      outermost_body_ = outermost_body;
    }
    graph_.builder.origin = caller;
    graph_.builder.precision = callers_precision;
  }

  /// Null for an optional input that is left out.
  Operand look_up(const Scope& scope, std::string_view name) {
    if (name.empty()) return {};
    Binding* binding = scope.find(name);
    require(graph_, binding != nullptr, {"the tensor ", Quoted{name}, " is not defined"});
    if (binding->is_lost) graph_.arena.fail({ErrorCode::Unsupported, {}});
    const bool has_other_reader = binding->reader && binding->reader != outermost_body_;
    binding->reader = has_other_reader ? &graph_.main : outermost_body_;
    if (const onnx::Initializer* stored = binding->operand.value ? nullptr : binding->initializer) {
      binding->operand = stored->is_sparse
                             ? widened({load_sparse_tensor(graph_, stored->message)})
                             : widened({load_tensor(graph_, stored->message), Type::Undefined,
                                        stored_bits(graph_, stored->message)});
      set_label(binding->operand.value, name);
    }
    if (!binding->operand.value && binding->producer >= 0)
      unsupported(graph_, {Quoted{name}, " is an output that its operator does not give here"});
    return binding->operand;
  }

 private:
  Span<Operand> look_up_all(const Scope& scope, Span<const std::string_view> names) {
    return graph_.scratch.map(names, [&](std::string_view name) { return look_up(scope, name); });
  }

  bool is_kept_float(const onnx::Node& node) const {
    return any_of(graph_.options().keep_float, [&](const std::string& name) {
      return name == name_of(node) || name == node.op_type;
    });
  }

  const OpEntry* find_op(std::string_view domain, std::string_view op_type) const {
    for (const OpEntry& entry : ops_) {
      if (entry.info->op_type == op_type && entry.info->domain == domain) return &entry;
    }
    return nullptr;
  }

  onnx::Function* find_function(const onnx::Node& node) const {
    for (onnx::Function& function : model_.functions) {
      if (function.name == node.op_type && function.domain == node.domain &&
          function.overload == node.overload)
        return &function;
    }
    return nullptr;
  }

  [[noreturn]] void refuse_operator(const onnx::Node& node) const {
    const char* const scope = namespace_of(node.domain);
    if (!scope) {
      refuse(graph_.arena, ErrorCode::UnsupportedOperator,
             {"the domain ", Quoted{node.domain},
              " is not supported; --allow-custom writes a custom operator"});
    }
    if (find_op("", kAnyOperator)) {
      refuse(graph_.arena, ErrorCode::UnsupportedOperator,
             {"this operator is not supported; cut it off with --inputs or --outputs, or bring a "
              "kernel and use --allow-custom"});
    }
    refuse(graph_.arena, ErrorCode::UnsupportedOperator,
           {"this operator is outside the OpSet; add ops::", scope, node.op_type});
  }

  /// The node's attributes, with those that refer to a function's arguments filled in.
  Vector<onnx::Attribute*> attributes_of(const Scope& scope, const onnx::Node& node) const {
    Vector<onnx::Attribute*> attributes(graph_.scratch);
    for (onnx::Attribute& attribute : node.attributes) {
      if (attribute.reference.empty()) attributes.push_back(&attribute);
      for (const onnx::Attribute* argument : scope.arguments) {
        if (attribute.reference.empty() || argument->name != attribute.reference) continue;
        attributes.push_back(graph_.arena.make(*argument));
        attributes.back()->name = attribute.name;
        break;
      }
    }
    return attributes;
  }

  int64_t opset_of(const Scope& scope, std::string_view domain) const {
    for (const Span<onnx::Opset> opsets : {scope.opsets, model_.opsets}) {
      // Of a domain that is listed twice, the highest version binds.
      std::optional<int64_t> highest;
      for (const onnx::Opset& opset : opsets) {
        if (opset.domain == domain) highest = std::max(highest.value_or(INT64_MIN), opset.version);
      }
      if (highest) return *highest;
    }
    require(graph_, !domain.empty(), {"the model does not say which opset it uses"});
    return 1;
  }

  void import_node(Scope& scope, const onnx::Node& node) {
    const OpEntry* op = node.op_type == kAnyOperator ? nullptr : find_op(node.domain, node.op_type);
    onnx::Function* function = op && node.domain.empty() ? nullptr : find_function(node);
    if (!op && graph_.options().allow_custom) op = find_op("", kAnyOperator);
    if (!op && !function) refuse_operator(node);
    Vector<onnx::Attribute*> attributes = attributes_of(scope, node);
    const bool takes_any = function || op->info->op_type == kAnyOperator;
    for (const onnx::Attribute* attribute : attributes) {
      if (takes_any || attribute->name == "consumed_inputs") continue;
      if (!has_word(op->info->attributes, attribute->name))
        unsupported(graph_, {"the attribute ", Quoted{attribute->name}, " is not supported"});
    }
    const Span<Operand> inputs = look_up_all(scope, node.inputs);
    if (function) {
      Scope inner(graph_, function->body, nullptr);
      for (onnx::Attribute& preset : function->defaults) attributes.push_back(&preset);
      inner.opsets = function->opsets;
      inner.arguments = attributes;
      inner.is_in_function = true;
      return bind_outputs(scope, node, inputs, run(inner, inputs));
    }
    const auto run_subgraph = [&](onnx::Graph& body, Span<const Value> arguments) {
      return run_body(scope, body, arguments);
    };
    Call call(graph_, node, scope.graph, opset_of(scope, node.domain), attributes, inputs,
              run_subgraph);
    if (graph_.builder.precision == Precision::Any) graph_.builder.precision = op->info->precision;
    op->build(call);
    for (Operand& output : call.outputs()) {
      if (output.value) output.value = with_shallow_sizes(output.value);
    }
    bind_outputs(scope, node, inputs, call.outputs());
  }

  void bind_outputs(Scope& scope, const onnx::Node& node, Span<const Operand> inputs,
                    Span<const Operand> outputs) {
    Type precision = Type::Float32;
    for (int i = inputs.size(); i-- > 0;) {
      if (inputs[i].value && inputs[i].value.type() == Type::Float32)
        precision = inputs[i].declared;
    }
    bool is_folded = true;
    for (int i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty() || i >= outputs.size() || !outputs[i].value) continue;
      Operand output = outputs[i];
      if (output.declared == Type::Undefined && output.value.type() == Type::Float32)
        output.declared = precision;
      output = widened(output);
      graph_.builder.origin->computes_in_half =
          is_float(output.declared) && size_of(output.declared) == 2;
      scope.define(node.outputs[i]).operand = output;
      if (!scope.is_in_function) set_label(output.value, node.outputs[i]);
      is_folded &= output.value->constant != nullptr;
    }
    graph_.builder.origin->is_built = true;
    graph_.builder.origin->is_folded = is_folded;
  }

  Span<Operand> run(Scope& scope, Span<const Operand> arguments) {
    check_nesting(graph_, depth_++);
    const onnx::Graph& body = scope.graph;
    require(graph_, arguments.size() <= body.inputs.size(),
            {"its graph takes ", body.inputs.size(), " inputs, not ", arguments.size()});
    for (int i = 0; i < body.inputs.size(); ++i)
      scope.define(body.inputs[i].name).operand = i < arguments.size() ? arguments[i] : Operand();
    const Span<std::string_view> outputs = names_of(graph_.arena, body.outputs);
    import_nodes(scope, outputs);
    --depth_;
    return look_up_all(scope, outputs);
  }

  Span<Value> run_body(Scope& outer, onnx::Graph& body, Span<const Value> arguments) {
    Scope scope(graph_, body, &outer);
    const auto operands = graph_.arena.map(arguments, [](Value x) { return widened({x}); });
    const Block* const around = outermost_body_;
    if (around == &graph_.main) outermost_body_ = graph_.builder.block;
    const Span<Operand> results = run(scope, operands);
    outermost_body_ = around;
    const Span<Value> values = graph_.arena.array<Value>(results.size());
    for (int i = 0; i < values.size(); ++i) {
      values[i] = results[i].value;
      require(graph_, static_cast<bool>(values[i]), {"output ", i, " of its graph is not defined"});
    }
    return values;
  }

  Graph& graph_;
  const onnx::Model& model_;
  OpTable ops_;
  int depth_ = 0;
  const Block* outermost_body_ = &graph_.main;  ///< See Binding::reader.
};

ONNX2LITE_DETAIL_END

// Builds a decoder into a graph as one signature, with caches in the place of its past and present.
#pragma once

#include "onnx2lite/language/cache_plan.hpp"
#include "onnx2lite/language/decoder_ports.hpp"
#include "onnx2lite/language/padding.hpp"
#include "onnx2lite/passes/simplify/half_roundings.hpp"
#include "onnx2lite/passes/simplify/simplify.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A cache fills in chunks of any length, with padding after the last. That gives the model's
/// results only if no token attends to a later one. So this refuses attention over the past that no
/// mask tells apart by query. `data` are the inputs that a mask does not depend on.
inline void require_masked_attention(Graph& graph, const Growth& growth, Span<const Value> data) {
  enum class Kind : uint8_t { Positional, Data, Masked };
  TensorMap<Kind> kinds(graph);
  kinds.set(data, Kind::Data);
  for_each_node(graph.main, [&](const Node& node) {
    const Value y = node.output();
    Kind kind = Kind::Positional;
    bool has_mask = false;
    for (const Value x : node.inputs) {
      if (!x) continue;
      kind = std::max(kind, kinds[x]);
      has_mask |= kinds[x] == Kind::Positional && x.rank() >= 2 && x.dim(-2) != 1 &&
                  growth.grows(x.dim(-1));
    }
    if (kind == Kind::Data && has_mask) kind = Kind::Masked;
    if (node.is(Builtin::Softmax) && growth.grows(y.dim(-1)) && kind != Kind::Masked) {
      graph.builder.work_for(node);
      unsupported(graph,
                  {"its tokens attend to later ones, so a cache cannot be filled in chunks"});
    }
    const bool mixes = weighted(node) || node.is(Builtin::BatchMatMul);
    kinds.set(node.outputs, mixes ? std::min(kind, Kind::Data) : kind);
  });
}

class SignatureBuilder {
 public:
  /// A `length` of -1 leaves the number of tokens open.
  SignatureBuilder(Graph& graph, onnx::Model& model, const DecoderPorts& ports,
                   std::string_view signature, int64_t length)
      : graph_(graph),
        plan_(graph),
        model_(model),
        ports_(ports),
        signature_(signature),
        caches_(graph.arena) {
    tokens_ = add_input("tokens", {Type::Int32, {1, std::max<int64_t>(length, 1)}});
    if (length < 0) open_axis(tokens_, 1, {1, plan_.positions}).name = "tokens";
    length_ = tokens_.dim(1);
    past_ = first_position(add_input("input_pos", {Type::Int32, {length_}}));
    for (const DecoderPorts::Past& past : ports.pasts) add_cache(past);
    // The runtime reads the size of an open cache off a mask, which nothing else needs.
    if (plan_.is_open) add_input("mask", {Type::Float32, {1, 1, length_, positions_}});
  }

  /// The logits, if they are wanted, and the presents. Empty if the model was refused.
  Span<Value> import(bool wants_logits) {
    Importer importer(graph_, model_, graph_.conversion.source->ops);
    Scope scope(graph_, model_.graph, nullptr);
    for (const onnx::ValueInfo& input : model_.graph.inputs) {
      const Binding* stored = scope.find(input.name);
      if (stored && stored->initializer && !setting_for(graph_.options().values, input.name))
        continue;
      scope.define(input.name) = {
          widened({stand_in(input), element_type(graph_, input.element_type)})};
    }
    Vector<std::string_view> names(graph_.arena);
    if (wants_logits) names.push_back(ports_.logits);
    names.append(ports_.presents);
    importer.import_nodes(scope, names);
    const auto is_lost = [&](std::string_view name) {
      return scope.find(name) && scope.find(name)->is_lost;
    };
    if (!graph_.conversion.errors.empty() || any_of(names, is_lost)) return {};
    return graph_.arena.map(
        names, [&](std::string_view name) { return importer.look_up(scope, name).value; });
  }

  /// Adds the outputs. False if the model was refused.
  bool build(bool wants_logits) {
    const Span<Value> results = import(wants_logits);
    if (results.empty()) return false;
    const int first = graph_.main.outputs.size();
    graph_.main.outputs.append(results);
    if (wants_logits) {
      graph_.main.outputs[first] = last_logits(results[0]);
      graph_.output_ports.push_back({"logits", signature_});
    }
    half_roundings::skip_roundings(graph_);
    passes::Simplify::run(graph_);
    const Growth growth(past_, positions_ - length_);
    Vector<Value> data(graph_.arena);
    data.push_back(tokens_);
    data.append(caches_);
    if (length_ != 1) require_masked_attention(graph_, growth, data);
    const Span<Value> presents =
        graph_.arena.copy(Span<Value>(graph_.main.outputs).from(graph_.output_ports.size()));
    Padder(graph_, growth).run();
    for (int i = 0; i < presents.size(); ++i) name_cache(presents[i].shape(), ports_.presents[i]);
    return true;
  }

 private:
  Value add_input(std::string_view name, const TensorInfo& info) {
    graph_.input_ports.push_back({name, signature_});
    return new_input(graph_, graph_.main, info);
  }

  /// Padding has position 0, so only the first counts. The call fails unless all tokens fit.
  Dim first_position(Value positions) const {
    const Value first = slice_axis(positions, 0, 0, 1);
    const Value excess = maximum(first - dim_scalar(graph_, plan_.positions - length_), -first);
    const Value checked = first + gather(dim_list(graph_, {0}), maximum(excess, 0), 0);
    const Dim count = open_element(checked, 0, {0, plan_.positions - bounds_of(length_).low});
    as_atom(count)->name = "past";
    const_cast<Formula&>((count + length_).formula()).bounds.high = plan_.positions;
    assume_at_least(graph_, plan_.positions - count - length_, 0);
    return count;
  }

  void add_cache(const DecoderPorts::Past& past) {
    Shape shape = past.shape.with(past.time_axis, positions_);
    for (Dim& dim : shape) dim = dim == -1 ? 1 : dim;
    const Value cache = add_input(past.cache_name, {Type::Float32, shape});
    if (plan_.is_open && caches_.empty()) {
      open_axis(cache, past.time_axis, {1, INT32_MAX}).name = "positions";
      positions_ = cache.dim(past.time_axis);
    }
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (axis != past.time_axis && past.shape[axis] == -1) open_axis(cache, axis);
    }
    caches_.push_back(cache);
  }

  /// What the model gets for one of its inputs.
  Value stand_in(const onnx::ValueInfo& input) const {
    const Type type = element_type(graph_, input.element_type);
    const std::string_view name = input.name;
    for (int i = 0; i < caches_.size(); ++i) {
      if (ports_.pasts[i].input == &input)
        return slice_axis(caches_[i], ports_.pasts[i].time_axis, 0, past_);
    }
    if (const double* number = setting_for(graph_.options().values, name))
      return pinned_value(graph_, input, *number);
    if (name == "use_cache_branch") return pinned_value(graph_, input, 1);
    const auto positions = [&] { return cast(iota(graph_, length_) + past_, type); };
    if (name == "cache_position" && input.shape.size() == 1) return positions();
    if (input.shape.size() == 2) {
      if (name == "input_ids" || name == "tokens") return cast(tokens_, type);
      if (name == "position_ids") return unsqueeze(positions(), 0);
      if (name == "attention_mask") return full(graph_, type, {1, past_ + length_}, 1);
    }
    unsupported(graph_, {"with a cache, nothing feeds the input ", Quoted{name},
                         "; known are input_ids, attention_mask and position_ids as [batch, "
                         "length], and --value pins a scalar"});
  }

  Value last_logits(Value logits) const {
    if (logits.rank() == 0 || !is_float(logits.type()) || logits.size() != logits.dim(-1))
      unsupported(graph_, {"the output ", Quoted{ports_.logits}, " is ", logits.shape(),
                           " for one token, not a list of logits"});
    return reshape(cast(logits, Type::Float32), {1, 1, logits.dim(-1)});
  }

  /// The next output that has no name gets that of the cache which it updates.
  void name_cache(const Shape& real, std::string_view present) {
    const Value updated = graph_.main.outputs[graph_.output_ports.size()];
    Value x = updated;
    while (x->producer && is_any_of(*x->producer, {Builtin::DynamicUpdateSlice, Builtin::Cast,
                                                   Builtin::Pad, Builtin::Slice}))
      x = x->producer->data();
    const int index = index_of(caches_, x);
    const bool fits_cache =
        index >= 0 && updated.shape() == x.shape() && updated.type() == x.type();
    if (!fits_cache || real != x.shape().with(ports_.pasts[index].time_axis, past_ + length_))
      unsupported(graph_,
                  {"the output ", Quoted{present}, " is not a past with the new tokens after it, ",
                   "so it cannot be updated in place"});
    caches_[index] = {};
    graph_.output_ports.push_back({ports_.pasts[index].cache_name, signature_});
  }

  Graph& graph_;
  const CachePlan plan_;
  onnx::Model& model_;
  const DecoderPorts& ports_;
  std::string_view signature_;
  Value tokens_;
  Vector<Value> caches_;
  Dim length_;
  Dim past_;
  Dim positions_ = plan_.positions;
};

ONNX2LITE_DETAIL_END

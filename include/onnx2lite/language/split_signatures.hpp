// Gives each signature of a decoder a graph of its own, from the finished graph of them all.
#pragma once

#include "onnx2lite/language/cache_plan.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Copies a part of a finished graph, with its sizes. Constants share their elements.
class GraphExtractor {
 public:
  explicit GraphExtractor(const Graph& whole)
      : whole_(whole), part_(*new (arena_.allocate(sizeof(Graph))) Graph(whole.conversion)) {}

  /// The inputs and outputs at these positions, and the nodes that those outputs need.
  Graph* extract(int first_input, int input_count, int first_output, int output_count) {
    Block chosen(arena_);
    for (int i = first_input; i < first_input + input_count; ++i) {
      chosen.inputs.push_back(whole_.main.inputs[i]);
      part_.input_ports.push_back({whole_.input_ports[i].name});
    }
    for (int i = first_output; i < first_output + output_count; ++i) {
      chosen.outputs.push_back(whole_.main.outputs[i]);
      part_.output_ports.push_back({whole_.output_ports[i].name});
    }
    chosen.nodes = nodes_for(chosen.outputs);
    copy(chosen, part_.main);
    return &part_;
  }

 private:
  Vector<Node*> nodes_for(Span<const Value> outputs) const {
    TensorMap<bool> is_needed(whole_);
    is_needed.set(outputs, true);
    Vector<Node*> nodes(arena_);
    for (int i = whole_.main.nodes.size(); i-- > 0;) {
      Node* node = whole_.main.nodes[i];
      if (!any_of(node->outputs, [&](Value y) { return is_needed[y]; })) continue;
      is_needed.set(node->inputs, true);
      nodes.push_back(node);
    }
    std::reverse(nodes.begin(), nodes.end());
    return nodes;
  }

  void copy(const Block& block, Block& own) {
    own.always_runs = block.always_runs;
    for (const Value x : block.inputs) own.inputs.push_back(copy(x));
    for (const Node* original : block.nodes) {
      Node& node = *arena_.make(*original);
      node.block = &own;
      node.options = arena_.copy(node.options);
      for (Value& x : node.inputs = arena_.copy(node.inputs)) x = read(x, &node);
      for (Value& y : node.outputs = arena_.copy(node.outputs)) {
        y = copy(y);
        y->producer = &node;
      }
      for (Block*& body : node.bodies = arena_.copy(node.bodies)) {
        const Block& shared = *std::exchange(body, arena_.make(Block(arena_)));
        copy(shared, *body);
      }
      own.nodes.push_back(&node);
      ++part_.node_count;
    }
    for (const Value y : block.outputs) own.outputs.push_back(read(y, nullptr));
  }

  Value read(Value original, Node* reader) {
    const Value x = copy(original);
    if (x && x->uses++ == 0) x->reader = reader;
    return x;
  }

  Value copy(Value x) {
    if (!x) return x;
    Value& own = tensors_[x->id];
    if (own) return own;
    own = Value(arena_.make(*x));
    own->graph = &part_;
    own->id = part_.tensor_count++;
    own->producer = own->recipe = own->reader = nullptr;
    own->uses = 0;
    for (Dim& dim : own->shape) dim = copy(dim);
    if (x->packing) own->packing = copy(*x->packing);
    return own;
  }

  const Packing* copy(const Packing& packing) {
    Packing& own = *arena_.make(packing);
    if (!own.original) own.original = &packing;
    if (own.scales) own.scales = &*copy(Value(own.scales));
    return &own;
  }

  Dim copy(Dim dim) {
    const Dim own = substituted(dim, [&](const Atom& atom) { return copy(atom); });
    if (!own.is_known()) const_cast<Formula&>(own.formula()).bounds = bounds_of(dim);
    return own;
  }

  Dim copy(const Atom& atom) {
    std::optional<Dim>& own = atoms_[atom.id];
    if (own) return *own;
    if (!atom.is_leaf()) {
      const Dim a = copy(atom.a);
      return own.emplace(algebra::operation(atom.kind, a, copy(atom.b), atom.bounds));
    }
    Atom& leaf = *as_atom(own.emplace(new_symbol(part_.symbols, atom)));
    leaf.source = &*copy(Value(atom.source).current());
    return *own;
  }

  const Graph& whole_;
  Arena& arena_ = whole_.arena;
  Graph& part_;
  // The copies, by the id of their original.
  Span<Value> tensors_ = arena_.array<Value>(whole_.tensor_count);
  Span<std::optional<Dim>> atoms_ = arena_.array<std::optional<Dim>>(whole_.symbols.count);
};

namespace passes {

struct SplitSignatures : Pass {
  static constexpr std::string_view name = "SplitSignatures";

  /// Decode's inputs and outputs come first. Prefill has the same again, but for the logits.
  static void run(Graph& graph) {
    if (!graph.conversion.has_own_cache) return;
    const int inputs = graph.main.inputs.size() / 2;
    const int caches = graph.main.outputs.size() / 2;
    Vector<Signature> signatures(graph.arena);
    signatures.push_back({"decode", GraphExtractor(graph).extract(0, inputs, 0, 1 + caches)});
    signatures.push_back(
        {"prefill", GraphExtractor(graph).extract(inputs, inputs, 1 + caches, caches)});
    if (CachePlan(graph).prefills_single_tokens)
      signatures.push_back({"prefill_1", GraphExtractor(graph).extract(0, inputs, 1, caches)});
    graph.conversion.module.signatures = signatures;
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END

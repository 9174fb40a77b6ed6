// The names of one ONNX graph, and the order in which its nodes can run.
#pragma once

#include "onnx2lite/import/call.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Binding {
  Operand operand;
  const onnx::Initializer* initializer = nullptr;  ///< Loaded on first use.
  int producer = -1;                               ///< Its position among the graph's nodes.
  bool is_lost = false;                            ///< Its producer was refused.
  /// The body of the main block that alone reads it, or else the main block. Null while it is
  /// unread.
  const Block* reader = nullptr;
};

class Scope {
 public:
  /// `outer` is null for the model's graph and for a function.
  Scope(Graph& target, onnx::Graph& source, Scope* outer)
      : graph(source), target_(target), outer_(outer), names_(target.scratch) {
    if (outer) {
      opsets = outer->opsets;
      arguments = outer->arguments;
      is_in_function = outer->is_in_function;
    }
    for (const onnx::Initializer& initializer : graph.initializers)
      names_[initializer.name].initializer = &initializer;
    for (int i = 0; i < graph.nodes.size(); ++i) {
      for (const std::string_view name : graph.nodes[i].outputs) {
        if (name.empty()) continue;
        require(target, !names_.find(name), {"the tensor ", Quoted{name}, " is defined twice"});
        names_[name].producer = i;
      }
    }
  }

  onnx::Graph& graph;
  Span<onnx::Opset> opsets;
  Span<onnx::Attribute*> arguments;  ///< Those of the function's caller, then its defaults.
  bool is_in_function = false;

  Binding& define(std::string_view name) { return names_[name]; }

  ONNX2LITE_NOINLINE Binding* find(std::string_view name) const {
    Binding* binding = names_.find(name);
    return binding || !outer_ ? binding : outer_->find(name);
  }

  /// The nodes that `targets` need and that have not run, in the file's order as far as it is
  /// valid.
  Vector<onnx::Node*> schedule(Span<const std::string_view> targets) const {
    Arena& arena = target_.scratch;
    const Span<Span<int>> needs = arena.array<Span<int>>(graph.nodes.size());
    const Span<State> states = arena.array(graph.nodes.size(), State::Unneeded);
    Vector<int> stack(arena);
    const auto want = [&](std::string_view name, Vector<int>& list) {
      const Binding* binding = names_.find(name);
      if (binding && binding->producer >= 0 && !binding->operand.value)
        list.push_back(binding->producer);
    };
    for (const std::string_view name : targets) want(name, stack);
    while (!stack.empty()) {
      const int index = stack.pop_back();
      if (std::exchange(states[index], State::Needed) == State::Needed) continue;
      Vector<int> producers(arena);
      for_each_name_read(graph.nodes[index], 0,
                         [&](std::string_view name) { want(name, producers); });
      needs[index] = producers;
      stack.append(producers);
    }
    Vector<onnx::Node*> order(arena);
    for (int first = 0; first < graph.nodes.size(); ++first) {
      if (states[first] == State::Needed) stack.push_back(first);
      while (!stack.empty()) {
        const int index = stack.back();
        states[index] = State::Waiting;
        if (needs[index].empty()) {
          states[stack.pop_back()] = State::Scheduled;
          order.push_back(&graph.nodes[index]);
          continue;
        }
        const int producer = needs[index][0];
        needs[index] = needs[index].from(1);
        require(target_, states[producer] != State::Waiting,
                {"the graph has a cycle through the tensor ",
                 Quoted{graph.nodes[producer].outputs[0]}});
        if (states[producer] == State::Needed) stack.push_back(producer);
      }
    }
    return order;
  }

 private:
  enum class State : uint8_t { Unneeded, Needed, Waiting, Scheduled };

  /// A node's inputs, and what its subgraphs take from around them.
  void for_each_name_read(onnx::Node& node, int depth,
                          FunctionRef<void(std::string_view)> visit) const {
    for (const std::string_view name : node.inputs) visit(name);
    for (onnx::Attribute& attribute : node.attributes) {
      if (attribute.kind != onnx::Attribute::Kind::Graph) continue;
      check_nesting(target_, depth);
      onnx::Graph& body = onnx::graph_of(target_.arena, attribute);
      Scope inner(target_, body, nullptr);
      for (const onnx::ValueInfo& input : body.inputs) inner.define(input.name);
      const auto if_free = [&](std::string_view name) {
        if (!inner.find(name)) visit(name);
      };
      for (onnx::Node& inner_node : body.nodes) for_each_name_read(inner_node, depth + 1, if_free);
      for (const onnx::ValueInfo& output : body.outputs) if_free(output.name);
    }
  }

  Graph& target_;
  Scope* outer_;
  NameMap<Binding> names_;
};

ONNX2LITE_DETAIL_END

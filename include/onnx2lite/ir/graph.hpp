// A graph: blocks of nodes in running order, and the builder that adds to them.
#pragma once

#include "onnx2lite/ir/conversion.hpp"
#include "onnx2lite/ir/twins.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The model itself, or the body of an IF or WHILE. A body simply reads what it needs from the
/// blocks around it; those tensors become operands only when the file is prepared.
struct Block {
  explicit Block(Arena& arena) : inputs(arena), outputs(arena), nodes(arena) {}

  Vector<Value> inputs;
  Vector<Value> outputs;
  Vector<Node*> nodes;
  bool is_open = false;      ///< Being filled, so that its tensors are in reach.
  bool always_runs = false;  ///< A body that runs whenever its node does.
};

/// What the interface says of an input or output of the main block, at the same position.
struct Port {
  std::string_view name;
  std::string_view signature = {};  ///< Empty where the file has only one. See SplitSignatures.
  bool is_channels_last = false;
  bool has_settled_layout = false;  ///< By another signature.
  bool is_normalized = false;
  std::optional<float> sqnr_db = {};
  /// The body that alone reads an input, if one does. While another runs, it may be a dummy.
  const Block* only_reader = nullptr;

  /// The permutation from the model's axes to the file's.
  Axes layout(int rank) const {
    return is_channels_last ? moving_axis(rank, 1, rank - 1) : all_axes(rank);
  }
};

/// Finds formulas for elements that are no constants; see may_be_size().
struct SizeTracer {
  std::optional<Dim> (*formula_at)(Value x, int64_t index);
};

/// Where a graph's new nodes go, and what they inherit.
struct Builder {
  /// New nodes, warnings and refusals are from now on put down to `node`.
  void work_for(const Node& node) {
    origin = node.origin;
    precision = node.precision;
  }
  void work_for_no_node() {
    origin = nullptr;
    precision = Precision::Any;
  }
  /// For work of an operator that needs the whole graph. It is done once, after the import.
  void defer(void (*work)(Graph&)) {
    if (!contains(deferred, work)) deferred.push_back(work);
  }

  Arena& arena;
  Block* block;
  Origin* origin = nullptr;
  Precision precision = Precision::Any;
  bool is_saturating = false;
  int64_t unrolled_copies = 1;  ///< How often the loops around it repeat the node being built.
  SharedNodes shared_nodes{arena};
  HashSet<Tensor> shared_constants{arena};
  HashSet<Shape> shared_shapes{arena};
  Vector<void (*)(Graph&)> deferred{arena};
  SizeTracer* size_tracer = nullptr;
};

class RangeAnalysis;

struct Graph {
  explicit Graph(Conversion& owner) : conversion(owner), arena(owner.arena) { main.is_open = true; }
  Graph(const Graph&) = delete;  // Its tensors and nodes point to it.
  Graph& operator=(const Graph&) = delete;

  const Options& options() const { return conversion.options; }
  const Backend& backend() const { return conversion.backend; }

  Conversion& conversion;
  Arena& arena;
  Arena& scratch = conversion.scratch;
  Block main{arena};
  Vector<Port> input_ports{arena};
  Vector<Port> output_ports{arena};
  Vector<Value> checks{arena};  ///< Computed first, and read by nothing: they fail a bad call.
  Vector<Dim> margins{arena};   ///< Not negative in a valid call, although no node shows that.
  Symbols symbols{arena};
  int tensor_count = 0;
  int64_t node_count = 0;  ///< In all blocks; an upper bound between two calls of prune().
  int tensors_when_pruned = -1;
  RangeAnalysis* range_analyses = nullptr;  ///< A list, of what is known since then.
  Builder builder{arena, &main};
};

/// An entry for each tensor of a graph. It grows with the graph, which moves the entries.
template <class T>
class TensorMap {
 public:
  /// Unless it is given an arena, it lasts until the pass ends.
  explicit TensorMap(const Graph& graph, const T& initial = T{}, Arena* arena = nullptr)
      : entries_(arena ? *arena : graph.scratch), initial_(initial) {
    entries_.reserve(graph.tensor_count);
  }

  T& operator[](Value x) {
    if (x->id >= entries_.size()) entries_.resize(x->id + 1, initial_);
    return entries_[x->id];
  }

  /// This and set() also take an operand that is left out.
  T get(Value x) const { return x && x->id < entries_.size() ? entries_[x->id] : initial_; }

  void set(Span<const Value> tensors, const T& entry) {
    for (const Value x : tensors) {
      if (x) (*this)[x] = entry;
    }
  }

 private:
  Vector<T> entries_;
  T initial_;
};

/// Sees the graph as it was written, or as far as it came. See report.hpp.
class Observer : public AnyObserver {
 public:
  Observer() : AnyObserver{{ONNX2LITE_EXCEPTIONS != 0}} {}
  virtual void observe(Graph& graph, const Model& model) = 0;

 protected:
  ~Observer() = default;
};

/// nodes[index], in a walk that goes in `direction`. A large graph does not fit the cache, so this
/// asks for a later node, and for the operands and the result that new_node() puts after it.
inline Node* read_ahead(Span<Node* const> nodes, int index, int direction = 1) {
  constexpr int kDistance = 16;
  constexpr std::size_t kCacheLine = 64;
  const int later = index + kDistance * direction;
  if (sizeof(void*) >= 8 && later >= 0 && later < nodes.size()) {
    const auto address = reinterpret_cast<std::uintptr_t>(nodes[later]);
    for (std::size_t at = 0; at < sizeof(Node) + sizeof(Tensor) + 2 * kCacheLine; at += kCacheLine)
      __builtin_prefetch(reinterpret_cast<const void*>(address + at));  // NOLINT(*-int-to-ptr)
  }
  return nodes[index];
}

/// Visits the nodes in running order, each before those of its bodies.
inline void for_each_node(const Block& block, FunctionRef<void(Node&)> visit) {
  const Span<Node* const> nodes = block.nodes;
  for (int i = 0; i < nodes.size(); ++i) {
    Node* node = read_ahead(nodes, i);
    visit(*node);
    for (const Block* body : node->bodies) for_each_node(*body, visit);
  }
}

ONNX2LITE_DETAIL_END

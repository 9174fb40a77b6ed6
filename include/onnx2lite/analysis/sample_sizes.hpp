// A file states a size for every open dimension, and must be able to allocate with those.
#pragma once

#include "onnx2lite/analysis/shape_check.hpp"

ONNX2LITE_DETAIL_BEGIN

class SampleSizes {
 public:
  /// Looks for small sizes at which every operator works.
  explicit SampleSizes(Graph& graph) : graph_(graph), inputs_(graph.arena), nodes_(graph.arena) {
    if (!kHasOpenSizes || graph.symbols.count == 0) return;
    samples_ = graph.arena.array<Sample>(graph.symbols.count);
    for (const Value input : graph.main.inputs) {
      for (const Dim size : input.shape()) {
        const Atom* atom = as_atom(size);
        if (atom && !std::exchange(samples_[atom->id].is_chosen, true)) inputs_.push_back(atom);
      }
    }
    add_nodes(graph.main);
    if (!search(1)) search(0);
  }

  /// Changes to other sizes that work, none below `least`. False if it finds none, and the sizes
  /// are then of no use.
  bool choose_from(int64_t least, int64_t batch) {
    least_ = 1;
    for (int64_t size = least; size <= kLargestUsual; size += size < kMostTried ? 1 : 64) {
      for (const int64_t rows : {batch, int64_t{1}, size}) {
        choose(rows, size);
        if (first_misfit().step == step_count()) return true;
      }
      if (size > least) continue;
      choose(batch, size);
      if (repair()) return true;
    }
    return false;
  }

  /// How many sizes the caller chooses.
  int choices() const { return inputs_.size(); }

  /// Calls `use` while one of those is twice as large, if that works.
  void with_doubled(int choice, FunctionRef<void()> use) {
    const Atom& input = *inputs_[choice];
    const int64_t before = samples_[input.id].value;
    set(input, 2 * before);
    if (first_misfit().step == step_count()) use();
    set(input, before);
  }

  int64_t operator()(Dim dim) const {
    if (dim.is_known()) return dim.number();
    // An input is empty only if the model takes nothing else.
    const Atom* atom = as_atom(dim);
    const bool is_chosen = atom && atom->id < samples_.size() && samples_[atom->id].is_chosen;
    return std::clamp<int64_t>(evaluate(dim), is_chosen ? 0 : 1, INT32_MAX);
  }

  /// The shape that the file states. A bound serves only while a tensor can be that large.
  PerAxis<int32_t> shape_of(Value x) const {
    PerAxis<int32_t> samples;
    PerAxis<int32_t> largest;
    int64_t bytes = size_of(x.type());
    for (const Dim dim : x.shape()) {
      const int64_t bound = bounds_of(dim).high;
      samples.push_back(static_cast<int32_t>((*this)(dim)));
      largest.push_back(bound > samples.back() && bound < kNoBound ? static_cast<int32_t>(bound)
                                                                   : samples.back());
      bytes = saturating_multiply(bytes, largest.back());
    }
    return kHasOpenSizes && x->declares_bounds && bytes <= INT32_MAX ? largest : samples;
  }

  int64_t bytes(Value x) const {
    int64_t count = size_of(x.type());
    for (const Dim dim : x.shape()) count = saturating_multiply(count, (*this)(dim));
    return count;
  }

 private:
  struct Sample {
    int64_t value = 0;
    int64_t round = -1;      ///< The choice of sizes that `value` is for.
    bool is_chosen = false;  ///< It is a size of an input.
    bool is_guess = false;   ///< It follows from data, and LiteRT does not prepare that far.
  };

  /// The first step that does not work, and a comparison that fails there.
  struct Misfit {
    int step = 0;
    int passed = 0;  ///< The step's comparisons before that one.
    Dim larger;
    Dim smaller;

    /// A join of two images fits only once both its height and its width have been repaired.
    std::pair<int, int> progress() const { return {step, passed}; }
  };

  static constexpr int64_t kMostTried = 384;
  static constexpr int64_t kLargestUsual = 1024;
  static constexpr int kMostRepairs = 32;
  /// Larger bounds only say what int32 holds.
  static constexpr int64_t kNoBound = 1 << 24;

  /// Other bodies fit every size, or are prepared only when they run.
  void add_nodes(const Block& block) {
    for (const Node* node : block.nodes) {
      nodes_.push_back(node);
      for (const Block* body : node->bodies) {
        if (body->always_runs) add_nodes(*body);
      }
    }
  }

  /// For sizes at which no open axis is shorter than `least`. It leaves the best that it finds.
  bool search(int least) {
    least_ = least;
    struct Choice {
      int64_t batch;
      int64_t size;
      int progress;
    } best{1, 1, -1};
    const auto works_at = [&](int64_t size) {
      return any_of(Span<const int64_t>{1, size}, [&](int64_t batch) {
        choose(batch, size);
        const int progress = first_misfit().step;
        if (progress > best.progress) best = {batch, size, progress};
        return progress == step_count();
      });
    };
    if (any_of(Span<const int64_t>{1, 2, 4, 8, 16, 32, 64, 128, 224, 256, 512, 1024}, works_at))
      return true;
    // A reshape, or a constant beside the input, may ask for one size in particular.
    for (int64_t size = 3; size <= kMostTried; ++size) {
      if (works_at(size)) return true;
    }
    for (const Choice start : {Choice{1, 1, 0}, best}) {
      choose(start.batch, start.size);
      if (repair()) return true;
    }
    choose(1, 1);
    if (grow()) return true;
    choose(best.batch, best.size);
    return false;
  }

  void choose(int64_t batch, int64_t size) {
    for (const Atom* atom : inputs_) {
      const Acceptance& accepted = atom->acceptance;
      const int64_t usual = std::max<int64_t>(atom->index == 0 ? batch : size, accepted.least);
      set(*atom, accepted.declares_most ? accepted.most : usual);
    }
  }

  void set(const Atom& input, int64_t size) {
    samples_[input.id].value = size;
    ++round_;
  }

  /// For sizes that must differ, as a mask is as long as the past and the tokens. Each step changes
  /// the one size that takes the graph furthest.
  bool repair() {
    for (int i = 0; i < kMostRepairs; ++i) {
      const Misfit misfit = first_misfit();
      if (misfit.step == step_count()) return true;
      Vector<const Atom*> involved(graph_.arena);
      const LeafWalk walk(graph_.symbols);
      for (const Dim dim : {misfit.larger, misfit.smaller})
        walk.for_each_leaf(dim, [&](Atom& leaf) { involved.push_back(&leaf); });
      std::pair<int, int> furthest = misfit.progress();
      std::pair<const Atom*, int64_t> change{};
      for (const Atom* input : involved) {
        const int64_t before = samples_[input->id].value;
        for (const int64_t size : sizes_that_mend(misfit, *input)) {
          set(*input, size);
          const std::pair<int, int> progress = first_misfit().progress();
          if (progress > furthest) change = {input, size};
          furthest = std::max(furthest, progress);
        }
        set(*input, before);
      }
      if (!change.first) return false;
      set(*change.first, change.second);
    }
    return false;
  }

  /// For sizes that must change together, as those of a pyramid of images do. Each step raises the
  /// short side of the first comparison that fails, even if an earlier one then fails again.
  bool grow() {
    for (int i = 0; i < kMostTried; ++i) {
      const Misfit misfit = first_misfit();
      if (misfit.step == step_count()) return true;
      if (evaluate(misfit.larger) > kLargestUsual) return false;
      bool has_grown = false;
      LeafWalk(graph_.symbols).for_each_leaf(misfit.smaller, [&](Atom& leaf) {
        has_grown = has_grown || (samples_[leaf.id].is_chosen && grow_to_fit(leaf, misfit));
      });
      if (!has_grown) return false;
    }
    return false;
  }

  bool grow_to_fit(const Atom& input, const Misfit& misfit) {
    const int64_t before = samples_[input.id].value;
    for (int64_t size = before + 1; size <= before + kMostTried; ++size) {
      set(input, size);
      if (evaluate(misfit.larger) <= evaluate(misfit.smaller)) return true;
    }
    set(input, before);
    return false;
  }

  /// The first few small ones, the node's long axes, and where the sides of the comparison meet.
  PerAxis<int64_t> sizes_that_mend(const Misfit& misfit, const Atom& input) {
    constexpr int kEnough = 4;
    PerAxis<int64_t> sizes;
    const int64_t least = std::max(input.acceptance.least, 1);
    for (int64_t size = least; size < least + kMostTried && sizes.size() < kEnough; ++size) {
      set(input, size);
      if (works(misfit.step)) sizes.push_back(size);
    }
    for (const Dim size :
         misfit.step < nodes_.size() ? nodes_[misfit.step]->output().shape() : Shape()) {
      if (size.is_known() && size.number() > kMostTried) sizes.push_back(size.number());
    }
    if (least_ == 0 && input.acceptance.least == 0) sizes.push_back(0);
    const auto order_at = [&](int64_t size) {
      set(input, size);
      const int64_t gap = evaluate(misfit.larger) - evaluate(misfit.smaller);
      return (gap > 0 ? 1 : 0) - (gap < 0 ? 1 : 0);
    };
    const int first = order_at(least);
    int64_t last_same = least;
    for (int64_t step = kNoBound; step > 0; step /= 2)
      last_same += order_at(last_same + step) == first ? step : 0;
    if (last_same < kNoBound) sizes.push_back(last_same + 1);
    return sizes;
  }

  int64_t evaluate(const Atom& atom) const {
    const auto of_part = [&](const Atom& part) { return evaluate(part); };
    // A product of sizes may have made an atom since.
    if (atom.id >= samples_.size()) return number_at(atom, of_part);
    Sample& sample = samples_[atom.id];
    if (!sample.is_chosen && std::exchange(sample.round, round_) != round_) {
      const bool has_guessed = std::exchange(has_guessed_, atom.is_leaf());
      sample.value = atom.is_leaf() ? std::clamp<int64_t>(1, atom.bounds.low, atom.bounds.high)
                                    : number_at(atom, of_part);
      sample.is_guess = std::exchange(has_guessed_, has_guessed);
    }
    has_guessed_ |= sample.is_guess;
    return sample.value;
  }

  int64_t evaluate(Dim dim) const {
    return number_at(dim, [&](const Atom& atom) { return evaluate(atom); });
  }

  /// The nodes, and then the graph's margins.
  int step_count() const { return nodes_.size() + graph_.margins.size(); }

  bool works(int step) {
    int passed = 0;
    const auto at_most = [&](Dim a, Dim b) {
      has_guessed_ = false;
      const bool holds = evaluate(a) <= evaluate(b) || has_guessed_;
      misfit_.passed = passed++;
      if (holds) return true;
      misfit_.larger = a;
      misfit_.smaller = b;
      return false;
    };
    if (step >= nodes_.size()) return at_most(0, graph_.margins[step - nodes_.size()]);
    return ShapeCheck(at_most, least_).passes(*nodes_[step]);
  }

  Misfit first_misfit() {
    misfit_.step = 0;
    while (misfit_.step < step_count() && works(misfit_.step)) ++misfit_.step;
    return misfit_;
  }

  Graph& graph_;
  Vector<const Atom*> inputs_;
  Vector<const Node*> nodes_;
  Span<Sample> samples_;  ///< By atom.
  int64_t round_ = 0;
  int least_ = 1;
  Misfit misfit_;
  mutable bool has_guessed_ = false;
};

ONNX2LITE_DETAIL_END

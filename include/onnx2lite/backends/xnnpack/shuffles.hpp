// A layer can read its channels in any order, so a shuffle before it need not run. Each layer joins
// the pieces that it needs straight from where they were made, and its weights take up the order.
#pragma once

#include "onnx2lite/backends/xnnpack/channel_moves.hpp"
#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN

class ShuffleFolding {
 public:
  explicit ShuffleFolding(Graph& graph) : graph_(graph) {}

  /// Whether there is a shuffle to fold, at the cost of few pieces.
  bool plan() {
    for (const Node* node : graph_.main.nodes) classify(*node);
    count_backwards(&Facts::loose_uses, [](const Facts& y) { return y.kind == Kind::Mixes; });
    bool has_shuffle = false;
    for (const Node* node : graph_.main.nodes) has_shuffle |= mark_shuffled(*node);
    if (!has_shuffle) return false;
    count_backwards(&Facts::folded_uses, [](const Facts& y) { return y.gathers; });
    for (const Node* node : graph_.main.nodes) trace(*node);
    return all_of(graph_.main.nodes, [&](const Node* node) { return choose_orders(*node); });
  }

  /// The shuffles stay in the graph until nothing reads them.
  void apply() {
    rewrite(graph_, graph_.main, [&](Node& node) {
      Facts& y = of(node.output());
      if (!y.gathers && y.order.empty()) return;
      const Span<Value> inputs = graph_.arena.copy(node.inputs);
      if (y.gathers) inputs[0] = gathered(y.pieces, inputs[0].shape());
      if (y.gathers && weighted(node))
        inputs[1] = channels::reordered(inputs[1], inputs[1].rank() - 1, y.gathered_order);
      if (weighted(node) && !y.order.empty())
        inputs[2] = channels::reordered(inputs[2], 0, y.order);
      if (y.kind == Kind::Mixes && !y.order.empty())
        inputs[1] = channels::reordered(inputs[1], 0, y.order);
      y.stored = emit_like(node, inputs, *node.output());
      if (y.order.empty()) replace(node, y.stored);
    });
    prune(graph_);
  }

 private:
  static constexpr int kMostChannels = 4096;
  static constexpr int kMostPieces = 12;
  static constexpr int kMostJoined = 4;  // By XNNPACK in LiteRT 2.19.

  /// What the node that makes a tensor does with channels.
  enum class Kind : uint8_t { Other, Moves, KeepsApart, Mixes };

  /// Neighbouring channels of a tensor that is really computed.
  struct Piece {
    Value source;
    int first = 0;
    int count = 1;
  };

  struct Facts {
    Kind kind = Kind::Other;
    int width = 0;          ///< If moved: the elements of one pixel, however the shape cuts them.
    Span<const int> picks;  ///< From the operand's pixel; empty for a reshape or concatenation.
    int loose_uses = 0;     ///< By readers that could take any order.
    int folded_uses = 0;    ///< By readers that will not read this tensor any more.
    bool is_shuffled = false;
    bool gathers = false;       ///< Its node reads a shuffled tensor, and will read `pieces`.
    Span<const Piece> origins;  ///< Of each channel.
    Span<int> first_readers;    ///< Of each channel, as the id of the reader's result.
    Span<const Piece> pieces;
    Span<const int> gathered_order;
    Span<const int> order;  ///< The channel at each position of `stored`; empty if that is its own.
    Span<int> positions;    ///< The inverse.
    Value stored;
  };

  Facts& of(Value x) const {
    Facts*& facts = facts_[x->id];
    if (!facts) facts = graph_.arena.make(Facts());
    return *facts;
  }

  /// 0 if it has no channels to speak of.
  int width_of(Value x) const {
    if (of(x).kind == Kind::Moves) return of(x).width;
    const bool has_channels =
        x.rank() > 1 && x.dim(-1).is_known() && !x->constant && x.dim(-1).number() <= kMostChannels;
    return has_channels ? static_cast<int>(x.dim(-1).number()) : 0;
  }

  bool ends_in_its_pixel(Value x) const {
    return width_of(x) > 0 && x.rank() > 0 && x.dim(-1) == width_of(x);
  }

  static Span<const Value> data_operands(const Node& node) {
    return node.is(Builtin::Concatenation) ? node.inputs : node.inputs.first(1);
  }

  void classify(const Node& node) {
    const Value x = node.input(0);
    if (!x || node.outputs.size() != 1 || width_of(x) == 0) return;
    const Value result = node.output();
    Facts& y = of(result);
    const auto is_alike = [&](Value part) {
      return same_quantization(part->quantization, result->quantization);
    };
    y.picks = channels::picks_of(node, width_of(x));
    y.width = node.is(Builtin::Reshape) ? width_of(x) : y.picks.size();
    const bool joins_channels = node.is(Builtin::Concatenation) &&
                                node.option(option::kAxis) == x.rank() - 1 &&
                                node.activation() == Activation::None;
    if (joins_channels && all_of(node.inputs, [&](Value part) { return ends_in_its_pixel(part); }))
      y.width = width_of(result);
    if (y.width > 0 && all_of(data_operands(node), is_alike)) {
      y.kind = Kind::Moves;
    } else if (ends_in_its_pixel(x) && channels::are_kept_apart_by(node)) {
      y.kind = Kind::KeepsApart;
    } else if (ends_in_its_pixel(x) && channels::is_mixed_by(node)) {
      y.kind = Kind::Mixes;
    }
  }

  /// Counts the uses that lead to nothing but nodes that are `is_end`.
  template <class Predicate>
  void count_backwards(int Facts::*count, Predicate is_end) {
    for (int i = graph_.main.nodes.size(); i-- > 0;) {
      const Node& node = *graph_.main.nodes[i];
      const Facts& y = of(node.output());
      const bool passes_on =
          y.kind == Kind::Moves || (y.kind == Kind::KeepsApart && count == &Facts::loose_uses);
      if (!is_end(y) && !(passes_on && y.*count == node.output()->uses)) continue;
      for (const Value x : data_operands(node)) ++(of(x).*count);
    }
  }

  bool mark_shuffled(const Node& node) {
    Facts& y = of(node.output());
    if (y.kind == Kind::Other) return false;
    const bool reads_shuffled =
        any_of(data_operands(node), [&](Value x) { return of(x).is_shuffled; });
    const auto jumps = [](int a, int b) { return b != a + 1; };
    const bool shuffles =
        std::adjacent_find(y.picks.begin(), y.picks.end(), jumps) != y.picks.end();
    y.gathers = y.kind != Kind::Moves && reads_shuffled;
    y.is_shuffled = y.kind != Kind::Mixes &&
                    (reads_shuffled || (shuffles && y.loose_uses == node.output()->uses));
    return y.is_shuffled;
  }

  /// A concatenation or a slice that stays in the graph anyway is a source like any other.
  Span<const Piece> origins_of(Value x) {
    Facts& facts = of(x);
    if (!facts.origins.empty()) return facts.origins;
    const Span<Piece> own = graph_.arena.array<Piece>(width_of(x));
    for (int i = 0; i < own.size(); ++i) own[i] = {x, i};
    facts.first_readers = graph_.arena.array<int>(own.size(), -1);
    return facts.origins = own;
  }

  void trace(const Node& node) {
    const Value result = node.output();
    Facts& y = of(result);
    if (y.gathers) {
      for (const Piece& origin : origins_of(node.data())) {
        int& reader = of(origin.source).first_readers[origin.first];
        if (reader < 0) reader = result->id;
      }
    }
    if (y.kind != Kind::Moves || (y.folded_uses < result->uses && ends_in_its_pixel(result)))
      return;
    Vector<Piece> origins(graph_.arena);
    for (const int pick : y.picks) origins.push_back(origins_of(node.data())[pick]);
    for (int i = 0; y.picks.empty() && i < data_operands(node).size(); ++i)
      origins.append(origins_of(node.inputs[i]));
    y.origins = origins;
  }

  template <class Key>
  Span<const int> sorted_channels(int count, Key key) const {
    const Span<int> order = graph_.arena.array<int>(count);
    for (int i = 0; i < count; ++i) order[i] = i;
    stable_sort(graph_.arena, order, [&](int a, int b) { return key(a) < key(b); });
    return order;
  }

  void store_in_order(Facts& y, Span<const int> order) const {
    if (std::is_sorted(order.begin(), order.end())) return;
    y.order = order;
    y.positions = graph_.arena.array<int>(order.size());
    for (int i = 0; i < order.size(); ++i) y.positions[order[i]] = i;
  }

  /// Returns whether few pieces will do.
  bool choose_orders(const Node& node) {
    Facts& y = of(node.output());
    // A layer writes side by side what one reader takes.
    if (y.kind == Kind::Mixes && y.folded_uses == node.output()->uses) {
      const Span<const int> readers = y.first_readers;
      store_in_order(y, sorted_channels(readers.size(), [&](int c) { return -readers[c]; }));
    }
    if (!y.gathers) return true;
    const Span<const Piece> origins = origins_of(node.data());
    const auto position_of = [&](int channel) {
      const Piece& origin = origins[channel];
      const Span<const int> positions = of(origin.source).positions;
      return std::pair(origin.source->id,
                       positions.empty() ? origin.first : positions[origin.first]);
    };
    y.gathered_order = sorted_channels(origins.size(), position_of);
    if (y.kind == Kind::KeepsApart) store_in_order(y, y.gathered_order);
    Vector<Piece> pieces(graph_.arena);
    for (const int channel : y.gathered_order) {
      const Piece next{origins[channel].source, position_of(channel).second};
      if (!pieces.empty() && pieces.back().source == next.source &&
          pieces.back().first + pieces.back().count == next.first) {
        ++pieces.back().count;
      } else {
        pieces.push_back(next);
      }
    }
    y.pieces = pieces;
    return pieces.size() <= kMostPieces;
  }

  /// A slice of channels copies pixel by pixel. Thin pieces are cheaper as whole planes.
  static bool goes_by_planes(Span<const Piece> pieces, const Shape& shape) {
    constexpr int64_t kThinPiece = 16;
    constexpr int kFewPixels = 32;
    const bool cuts =
        any_of(pieces, [](const Piece& piece) { return piece.count != piece.source.dim(-1); });
    return cuts && pieces.size() > 2 && shape.back().number() < kThinPiece * pieces.size() &&
           !surely_less(product(shape.first(shape.size() - 1)), kFewPixels);
  }

  Value gathered(Span<const Piece> pieces, const Shape& shape) const {
    constexpr const char* kReason = "it is faster than slicing a few channels off each pixel";
    const bool by_planes = goes_by_planes(pieces, shape);
    const Shape pixels = shape.first(shape.size() - 1);
    const int axis = by_planes ? 0 : pixels.size();
    PerAxis<Value> parts;
    for (const Piece& piece : pieces) {
      const Value stored = of(piece.source).stored;
      Value whole = (stored ? stored : piece.source).current();
      whole = by_planes
                  ? channels::flipped(reshape(whole, {product(pixels), whole.dim(-1)}), kReason)
                  : reshape(whole, pixels + Shape{whole.dim(-1)});
      if (parts.size() == kMostJoined) parts = {concat(parts, axis)};
      parts.push_back(slice_axis(whole, axis, piece.first, piece.count));
    }
    return by_planes ? reshape(channels::flipped(concat(parts, axis), kReason), shape)
                     : concat(parts, axis);
  }

  Graph& graph_;
  Span<Facts*> facts_ = graph_.arena.array<Facts*>(graph_.tensor_count);  ///< By tensor id.
};

inline constexpr Rule kFoldShuffles{
    "fold_shuffles",
    "Drops channel shuffles: the weights of the layers around them take up the order"};

inline void fold_shuffles(Graph& graph) {
  prune_if_changed(graph);
  ShuffleFolding folding(graph);
  if (!may_apply(graph, kFoldShuffles.name) || !folding.plan()) return;
  graph.builder.shared_nodes.clear();
  folding.apply();
  note_applied(graph, kFoldShuffles.name);
  count_pattern(graph);
}

ONNX2LITE_DETAIL_END

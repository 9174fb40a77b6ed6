// The order in which a value's elements lie in memory. It is told in factors of the flat index, so
// it knows nothing of the value's shape, and a reshape leaves it as it is.
#pragma once

#include "onnx2lite/primitives/reshape.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace layout {

/// The transpose that takes the elements from ONNX's order to that in memory; null for none.
/// Each is kept once, so they compare by address.
using Order = const Shuffle*;

/// An order, cut at the axes of a shape. Axes of length 1 have no piece.
struct Pieces {
  Shape sizes;  ///< In ONNX's order.
  Axes axes;    ///< The axis that each is a piece of.
  Axes memory;  ///< The pieces in the order of memory.

  bool is_in_onnx_order() const { return keeps_order(sizes, memory); }
  /// Of what lies between two pieces in memory.
  Dim size_between(int first, int last) const {
    return product(pick(sizes, memory.range(index_of(memory, first) + 1, index_of(memory, last))));
  }
  int count_on(int axis) const {
    return static_cast<int>(std::count(axes.begin(), axes.end(), axis));
  }
};

/// The positions in `owners` of each of `keys`, one key after the other.
inline Axes grouped_by(const Axes& owners, const Axes& keys) {
  Axes result;
  for (const int key : keys)
    result.append(axes_where(owners.size(), [&](int i) { return owners[i] == key; }));
  return result;
}

/// Nothing if a factor straddles two axes without dividing them.
inline std::optional<Pieces> cut(Order order, const Shape& shape) {
  if (!order) {
    const Axes axes = axes_where(shape.size(), [&](int axis) { return shape[axis] != 1; });
    return Pieces{pick(shape, axes), axes, all_axes(axes.size())};
  }
  Pieces pieces;
  Axes factors;
  int factor = -1;
  Dim rest = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    for (Dim wanted = shape[axis]; wanted != 1;) {
      if (rest == 1 && ++factor == order->shape.size()) return {};
      if (rest == 1) rest = order->shape[factor];
      const std::optional<Dim> axis_left = exact_quotient(wanted, rest);
      const std::optional<Dim> factor_left = axis_left ? Dim(1) : exact_quotient(rest, wanted);
      if (!factor_left || pieces.sizes.overflowed()) return {};
      pieces.sizes.push_back(axis_left ? rest : wanted);
      pieces.axes.push_back(axis);
      factors.push_back(factor);
      rest = *factor_left;
      wanted = axis_left.value_or(1);
    }
  }
  if (rest != 1 || pieces.sizes.overflowed() || factor + 1 != order->shape.size()) return {};
  pieces.memory = grouped_by(factors, order->permutation);
  return pieces;
}

class Orders {
 public:
  explicit Orders(Arena& arena) : known_(arena), pieces_(arena) {}

  /// A search proposes the same few pieces again and again, so each is stored once.
  const Pieces* kept(const Pieces& pieces) {
    Hasher hasher;
    for (int i = 0; i < pieces.sizes.size(); ++i)
      hash_into(hasher, pieces.sizes[i]).add_signed(pieces.axes[i]).add_signed(pieces.memory[i]);
    const Pieces* twin = pieces_.find(hasher.finish(), [&](const Pieces& other) {
      return other.sizes == pieces.sizes && other.axes == pieces.axes &&
             other.memory == pieces.memory;
    });
    return twin ? twin : pieces_.insert(hasher.finish(), pieces_.arena().make(pieces));
  }

  Order of(const Shape& sizes, const Axes& memory) {
    if (keeps_order(sizes, memory) || contains(sizes, Dim(0))) return nullptr;
    const Shuffle shuffle = simplest_shuffle(sizes, memory);
    Hasher hasher;
    for (int i = 0; i < shuffle.shape.size(); ++i)
      hash_into(hasher, shuffle.shape[i]).add_signed(shuffle.permutation[i]);
    const Order twin = known_.find(hasher.finish(), [&](const Shuffle& other) {
      return other.shape == shuffle.shape && other.permutation == shuffle.permutation;
    });
    return twin ? twin : known_.insert(hasher.finish(), known_.arena().make(shuffle));
  }

  /// The order of the same memory, seen as the transpose of a value of this shape.
  std::optional<Order> transposed(Order order, const Shape& shape, const Axes& permutation) {
    const std::optional<Pieces> pieces = cut(order, shape);
    if (!pieces) return {};
    const Axes moved = grouped_by(pieces->axes, permutation);
    return of(pick(pieces->sizes, moved), pick(inverse(moved), pieces->memory));
  }

 private:
  HashSet<Shuffle> known_;
  HashSet<Pieces> pieces_;
};

/// The permutation of whole axes that `shuffle` is on this shape, with the axes of length 1 placed
/// as in `like`, if there is one.
inline std::optional<Axes> as_permutation(const Shuffle& shuffle, const Shape& shape,
                                          const Shape& like) {
  const std::optional<Pieces> pieces = cut(&shuffle, shape);
  if (!pieces || any_of(pieces->axes, [&](int axis) { return pieces->count_on(axis) > 1; }))
    return {};
  Axes permutation = pick(pieces->axes, pieces->memory);
  int place = 0;
  for (const int axis : other_axes(permutation, shape.size())) {
    while (like.size() == shape.size() && place < permutation.size() && like[place] != 1) ++place;
    permutation = permutation.inserted(place++, axis);
  }
  return permutation;
}

/// A transpose that moves a part of an NHWC image's channels between its rows and columns is a
/// DEPTH_TO_SPACE, but for the order of the channels. Piece 0 is the rows, and 1 the columns.
inline std::optional<Pieces> as_pixel_shuffle(const Shuffle& shuffle, const Shape& image) {
  if (image.size() != 4 || !image[3].is_known()) return {};
  const std::optional<Pieces> pieces = cut(&shuffle, {image[0] * image[1], image[2], image[3]});
  if (!pieces || pieces->count_on(0) != 1 || pieces->count_on(1) != 1 || pieces->memory[0] != 0)
    return {};
  const Dim block = pieces->size_between(0, 1);
  return block != 1 && exact_quotient(image[3], block * block) ? pieces : std::nullopt;
}

/// Emits the elements of `x`, which lie in the order `from`, in the order `to`.
inline Value reorder(Value x, Order from, Order to, const Shape& shape) {
  if (from == to || x.size() == 0) return reshape(x, shape);
  const std::optional<Pieces> pieces = cut(from, (to ? to : from)->shape);
  if (!pieces && (!from || !to)) {
    refuse(
        x.graph().arena, ErrorCode::OpenDimension,
        {"the axes of ", x.shape(), " cannot be told apart at every size; pin them with --shape"});
  }
  if (!pieces) return reorder(reorder(x, from, nullptr, {x.size()}), nullptr, to, shape);
  const Axes wanted =
      to ? grouped_by(pieces->axes, to->permutation) : all_axes(pieces->sizes.size());
  const Shuffle shuffle =
      simplest_shuffle(pick(pieces->sizes, pieces->memory), pick(inverse(pieces->memory), wanted));
  // The axes of either side may serve as they are, which saves a reshape.
  constexpr int kUsualRank = 5;
  if (const auto permutation =
          x.rank() <= kUsualRank ? as_permutation(shuffle, x.shape(), shape) : std::nullopt) {
    return reshape(transpose(x, *permutation), shape);
  }
  const Shuffle back{pick(shuffle.shape, shuffle.permutation), inverse(shuffle.permutation)};
  if (const auto permutation =
          shape.size() <= kUsualRank ? as_permutation(back, shape, shape) : std::nullopt) {
    return transpose(reshape(x, pick(shape, *permutation)), inverse(*permutation));
  }
  return reshape(transpose(reshape(x, shuffle.shape), shuffle.permutation), shape);
}

}  // namespace layout
ONNX2LITE_DETAIL_END

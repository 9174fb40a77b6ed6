// Runs a stretch of nodes on a few rows of an image at a time, with the same results.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/analysis/liveness.hpp"
#include "onnx2lite/backends/micro/arena/micro_kernels.hpp"
#include "onnx2lite/backends/micro/windows.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace strips {

/// From `first` up to, but without, `last`.
struct Rows {
  int64_t first = INT64_MAX;
  int64_t last = INT64_MIN;

  int64_t count() const { return last > first ? last - first : 0; }
  Rows with(Rows other) const { return {std::min(first, other.first), std::max(last, other.last)}; }
  Rows within(Value x) const {
    return {std::max<int64_t>(first, 0), std::min(last, x.dim(1).number())};
  }
};

inline bool has_window(const Node& node) { return node.has_option(option::kStrideH); }
inline bool is_pad(const Node& node) { return is_any_of(node, {Builtin::Pad, Builtin::PadV2}); }

/// Whether each row of the result needs only rows nearby.
inline bool is_local(const Node& node) {
  if (node.outputs.size() != 1 || node.output().rank() != 4) return false;
  if (is_pad(node)) return node.paddings().is_constant();
  if (node.is(Builtin::AveragePool2D)) return node.option(option::kPadding) == Padding::Valid;
  if (has_window(node)) return !node.is(Builtin::TransposeConv) && !node.data()->constant;
  if (node.primitive->axes == AxisRule::Join) return node.option(option::kAxis) != 1;
  return node.primitive->axes == AxisRule::Elementwise &&
         all_of(node.inputs, [](Value x) { return x.rank() != 3 || x.dim(0) == 1; });
}

/// Whether a strip of a local node needs only a strip of this operand.
inline bool is_cut(const Node& node, int operand) {
  const Value x = node.inputs[operand];
  return has_window(node) || is_pad(node) ? operand == 0
                                          : x.rank() == 4 && x.dim(1) == node.output().dim(1);
}

/// How a local node moves along the rows.
inline Slide row_slide_of(const Node& node) {
  if (is_pad(node)) return {1, 1, 1, widths_of(node).before[1], widths_of(node).after[1]};
  return has_window(node) ? slide_of(node, 1) : Slide();
}

/// The rows that those of a result read. They may reach into the padding.
inline Rows rows_read(const Slide& slide, Rows result) {
  return {result.first * slide.stride - slide.before.number(),
          (result.last - 1) * slide.stride + slide.extent() - slide.before.number()};
}

/// What running in strips takes.
struct Estimate {
  bool is_possible = true;
  int64_t bytes = 0;    ///< Of one strip's tensors at their peak.
  int64_t work = 0;     ///< Multiply-accumulates and copies beyond those of the whole.
  int64_t records = 0;  ///< Bytes that the interpreter keeps for the further operators.
};

/// Local nodes in running order, of which only the last has a result that others read.
class Stretch {
 public:
  /// `slides` are theirs along the rows.
  Stretch(Span<Node* const> nodes, Span<const Slide> slides, const Liveness& liveness)
      : nodes_(nodes), slides_(slides), liveness_(liveness) {}

  Value result() const { return nodes_.back()->output(); }

  Estimate estimate(int64_t height) const {
    const int64_t rows = result().dim(1).number();
    const int64_t count = (rows + height - 1) / height;
    const int64_t middle = (count - 1) / 2 * height;
    Estimate estimate;
    // Beside the border, a strip must not lie wholly in the padding.
    for (const int64_t first : {int64_t{0}, (count - 1) * height})
      estimate.is_possible &= trace({first, std::min(first + height, rows)}).has_value();
    const std::optional<PerAxis<Rows>> made = trace({middle, middle + height});
    if (!made) return {false};
    PerAxis<int64_t> alive = PerAxis<int64_t>::filled(nodes_.size(), 0);
    for (int i = 0; i < nodes_.size(); ++i) {
      const Node& node = *nodes_[i];
      const int64_t whole = node.output().dim(1).number();
      int64_t copies = 0;
      for (int k = 0; k < node.inputs.size(); ++k) {
        const Value x = node.inputs[k];
        if (is_cut(node, k) &&
            (maker_of(x) < 0 || slides_[i].extent() > 1 || slides_[i].before != 0))
          copies += row_bytes(x) * rows_read(slides_[i], (*made)[i]).count();
      }
      for (int j = i; j <= last_reader(i); ++j)
        alive[j] += row_bytes(node.output()) * (*made)[i].count();
      estimate.bytes = std::max(
          estimate.bytes, alive[i] + (is_pad(node) && maker_of(node.data()) >= 0 ? 0 : copies));
      estimate.work +=
          count * copies + multiply_accumulates(node) / whole *
                               std::max<int64_t>(count * (*made)[i].count() - whole, 0);
      constexpr int64_t kRecordBytes = 160;
      estimate.records += (count - 1) * (micro_kernels::lasting_bytes(node, true) +
                                         kRecordBytes * (copies > 0 ? 2 : 1));
    }
    return estimate;
  }

  /// Emits the strips, and gives the node that joins them.
  Node& emit_strips(int64_t height) const {
    Graph& graph = result().graph();
    Vector<Value> parts(graph.arena);
    for (int64_t first = 0; first < result().dim(1).number(); first += height)
      parts.push_back(emit_strip(*trace(Rows{first, first + height}.within(result()))));
    const int most = graph.backend().most_joined_tensors;
    Span<Value> left = parts;
    for (; left.size() > most; left = left.from(most - 1))
      left[most - 1] = concat(left.first(most), 1);
    return *concat(left, 1)->producer;
  }

  static constexpr int kLongest = kMaxRank;

 private:
  static int64_t row_bytes(Value x) { return micro_kernels::bytes_of(x) / x.dim(1).number(); }

  /// Negative for a tensor from outside.
  int maker_of(Value x) const {
    return liveness_.of(x).first - liveness_.of(nodes_[0]->output()).first;
  }

  int last_reader(int maker) const {
    int last = nodes_.size() - 1;
    while (last > maker && !contains(nodes_[last]->inputs, nodes_[maker]->output())) --last;
    return last;
  }

  /// The rows that each node has to make for these of the result.
  std::optional<PerAxis<Rows>> trace(Rows wanted) const {
    PerAxis<Rows> made = PerAxis<Rows>::filled(nodes_.size(), {}).with(nodes_.size() - 1, wanted);
    for (int i = nodes_.size(); i-- > 0;) {
      const Node& node = *nodes_[i];
      for (int k = 0; k < node.inputs.size(); ++k) {
        const Value x = node.inputs[k];
        if (!is_cut(node, k) && maker_of(x) >= 0) return {};
        if (!is_cut(node, k)) continue;
        const Rows read = rows_read(slides_[i], made[i]).within(x);
        if (read.count() == 0) return {};
        if (maker_of(x) >= 0) made[maker_of(x)] = made[maker_of(x)].with(read);
      }
    }
    return made;
  }

  static Value padded(const Node& node, Value x, Dim above, Dim below) {
    if (is_pad(node))
      return pad(x, widths_of(node).before.with(1, above), widths_of(node).after.with(1, below),
                 node.bias());
    const Slide across = slide_of(node, 2);
    Value filler;
    if (node.is(Builtin::MaxPool2D)) {
      const Value lowest = scalar_like(
          x, is_float(x.type()) ? -HUGE_VAL : static_cast<double>(lowest_integer(x.type())));
      filler = constant(x.graph(), shaped_like(x, {}), *lowest->constant);
    }
    return pad(x, {0, above, across.before, 0}, {0, below, across.after, 0}, filler);
  }

  Value emit_strip(const PerAxis<Rows>& made) const {
    PerAxis<Value> results;
    for (int i = 0; i < nodes_.size(); ++i) {
      const Node& node = *nodes_[i];
      node.graph().builder.work_for(node);
      const Span<Value> inputs = node.graph().arena.copy(node.inputs);
      const Rows wanted = rows_read(slides_[i], made[i]);
      for (int k = 0; k < inputs.size(); ++k) {
        if (!is_cut(node, k)) continue;
        const Rows read = wanted.within(inputs[k]);
        const int maker = maker_of(inputs[k]);
        inputs[k] =
            maker < 0 ? slice_axis(inputs[k], 1, read.first, read.count())
                      : slice_axis(results[maker], 1, read.first - made[maker].first, read.count());
        if (has_window(node) || is_pad(node))
          inputs[k] = padded(node, inputs[k], read.first - wanted.first, wanted.last - read.last);
      }
      if (is_pad(node)) {
        results.push_back(inputs[0]);
        continue;
      }
      Node& strip = copy_of(
          node, inputs, shaped_like(node.output(), node.output().shape().with(1, made[i].count())));
      if (has_window(node)) set_option(strip, option::kPadding, Padding::Valid);
      // A strip of one row takes another path through CMSIS-NN than the whole image.
      results.push_back(micro::misplaces_last_windows(strip) ? micro::on_one_column(strip)
                                                             : emit(strip)[0]);
    }
    return results.back();
  }

  Span<Node* const> nodes_;
  Span<const Slide> slides_;
  const Liveness& liveness_;
};

}  // namespace strips

ONNX2LITE_DETAIL_END

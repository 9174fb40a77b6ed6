// From a list of passes to the table that a conversion runs. All of it happens while compiling.
#pragma once

#include <array>

#include "onnx2lite/driver/pipeline.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace pipeline {

template <class T>
inline constexpr bool kIsOurs = std::is_base_of_v<Pass, T>;

template <class T>
using NeedsOf = typename std::conditional_t<kIsOurs<T>, T, Pass>::Needs;

/// The length of the list for a type that is not in it.
template <class T, class... List>
constexpr int position_in(Passes<List...> /*list*/) {
  const bool is_it[] = {std::is_same_v<T, List>..., true};
  int position = 0;
  while (!is_it[position]) ++position;
  return position;
}

template <class T>
inline constexpr int kPosition = position_in<T>(Order{});

template <class... Begins>
constexpr Phase phase_at(int position, Passes<Begins...> /*marks*/) {
  return static_cast<Phase>(((kPosition<Begins> < position ? 1 : 0) + ...) - 1);
}

/// A guard changes no value, so a user's pass may well take it out.
template <class T>
void run_foreign(Graph& graph) {
  const auto counts = [&] {
    prune(graph);
    return std::pair(graph.tensor_count, graph.node_count);
  };
  const auto before = counts();
  T::run(graph);
  if (counts() != before) graph.conversion.is_guarded = false;
}

template <class T>
constexpr PassEntry entry_of() {
  using Kind = PassEntry::Kind;
  if constexpr (kIsOurs<T>) {
    static_assert(kPosition<T> < kPosition<void>, "onnx2lite: the pipeline lacks this pass");
    return {T::name, T::run, Backends::targets_of<T>(), phase_at(kPosition<T>, Marks{}),
            T::is_core ? Kind::Core : Kind::Optional};
  } else {
    return {T::name, run_foreign<T>, UINT16_MAX, {}, Kind::Foreign};
  }
}

template <class... List>
constexpr std::array<PassEntry, sizeof...(List)> in_running_order() {
  PassEntry listed[] = {entry_of<List>()...};
  int positions[] = {kPosition<List>...};
  // A user's pass runs only where there is a graph that may be changed, and where the self-check
  // sees what it does.
  constexpr int kFirst = kPosition<CheckPortNames>;
  int last = kFirst;
  for (std::size_t i = 0; i < sizeof...(List); ++i) {
    if (listed[i].kind == PassEntry::Kind::Foreign) {
      positions[i] = last;
      listed[i].phase = phase_at(last, Marks{});
    } else if (positions[i] > kPosition<ImportModel> && positions[i] < kPosition<Finish>) {
      last = std::max(positions[i], kFirst);
    }
  }
  std::array<PassEntry, sizeof...(List)> sorted{};
  std::size_t count = 0;
  for (int position = 0; position < kPosition<void>; ++position) {
    for (std::size_t i = 0; i < sizeof...(List); ++i) {
      if (positions[i] == position) sorted[count++] = listed[i];
    }
  }
  return sorted;
}

template <class... List>
Span<const PassEntry> table_of_exactly(const Passes<List...>& /*list*/) {
  static constexpr auto kTable = in_running_order<List...>();
  return kTable;
}

}  // namespace pipeline

template <class... List>
Span<const PassEntry> table_of(const Passes<List...>& /*list*/) {
  return pipeline::table_of_exactly(
      Join<Passes<List...>, pipeline::NeedsOf<List>..., pipeline::Core>{});
}

ONNX2LITE_DETAIL_END

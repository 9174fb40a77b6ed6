// From a list of passes to the table that a conversion runs. All of it happens while compiling.
#pragma once

#include <array>

#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace pipeline {

template <class T>
inline constexpr bool kIsOurs = std::is_base_of_v<Pass, T>;

template <class T>
using NeedsOf = typename std::conditional_t<kIsOurs<T>, T, Pass>::Needs;

template <class T>
constexpr PassEntry entry_of() {
  if constexpr (kIsOurs<T>) {
    return {T::name, T::run, T::stage, T::serves};
  } else {
    return {T::name, T::run, std::nullopt, 0};
  }
}

/// By stage, and within a stage as they were listed.
template <class... List>
constexpr std::array<PassEntry, sizeof...(List)> in_running_order() {
  const std::array<PassEntry, sizeof...(List)> listed{entry_of<List>()...};
  std::array<PassEntry, sizeof...(List)> sorted{};
  std::size_t count = 0;
  for (const Stage stage : kStageOrder) {
    Stage current = Stage::Interface;
    for (const PassEntry& entry : listed) {
      // A user's pass runs only where there is a graph that may be changed.
      if (entry.stage && entry.stage != Stage::Import && runs_before(*entry.stage, Stage::Arena))
        current = *entry.stage;
      const Stage own = entry.stage.value_or(current);
      if (own == stage) sorted[count++] = {entry.name, entry.run, own, entry.serves};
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
  return pipeline::table_of_exactly(Join<Passes<List...>, pipeline::NeedsOf<List>...>{});
}

ONNX2LITE_DETAIL_END

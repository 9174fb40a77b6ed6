// Looks up the back ends. Each folder here that is a target has a `Definition` in its backend.hpp:
// the Backend, its Accelerator if it has one, and the passes that run for it alone.
#pragma once

#include "onnx2lite/backends/accelerator.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN

template <class... Definitions>
struct Registry {
  static constexpr const Backend* kAll[] = {&Definitions::kBackend...};
  using OwnPasses = Join<typename Definitions::OwnPasses...>;

  /// Where the target is a constant, a compiler folds this and links no other back end.
  static const Backend& of(Target target) {
    const Backend* found = kAll[0];  // For a target that is not here, which is then refused.
    ((found = target == Definitions::kBackend.target ? &Definitions::kBackend : found), ...);
    return *found;
  }

  /// Null for a CPU. It is no part of the Backend, so that only code that asks links its tables.
  static const Accelerator* accelerator_of(const Backend& backend) {
    const Accelerator* const accelerators[] = {Definitions::kAccelerator...};
    return accelerators[std::find(std::begin(kAll), std::end(kAll), &backend) - kAll];
  }

  /// A bit for each target that the pass runs for.
  template <class T>
  static constexpr std::uint16_t targets_of() {
    const int owners =
        ((has<T>(typename Definitions::OwnPasses{}) ? bit_of(Definitions::kBackend.target) : 0) |
         ...);
    return static_cast<std::uint16_t>(owners == 0 ? UINT16_MAX : owners);
  }

  static constexpr int bit_of(Target target) { return 1 << static_cast<int>(target); }

  template <Slot kSlot, class... List>
  static Join<Passes<>, std::conditional_t<List::slot == kSlot, Passes<List>, Passes<>>...> in_slot(
      Passes<List...>);

 private:
  template <class T, class... List>
  static constexpr bool has(Passes<List...> /*list*/) {
    return kIsAmong<T, List...>;
  }
};

ONNX2LITE_DETAIL_END

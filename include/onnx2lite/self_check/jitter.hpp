// Shakes numbers by as much as their rounding could. How far that moves a result is the bound for
// it, whatever lies between: a long sum, a cancellation or a tie. This is Monte Carlo arithmetic.
#pragma once

#include "onnx2lite/evaluate/rare_kernels.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// One way to run a graph. Replica 0 runs it as it is, and replica 1 leaves quantized activations
/// neither rounded nor clipped. The others shake, in pairs of opposite signs, so that one of each
/// pair crosses a threshold that is near.
struct Replica {
  static constexpr int kCount = 10;
  static constexpr int kPlain = 0;
  static constexpr int kUnrounded = 1;

  int number = kPlain;

  bool shakes() const { return number > kUnrounded; }
  /// The later pairs shake harder, to find the ties that the first ones missed.
  float strength() const { return number < 6 ? 1.0F : number < 8 ? 2.0F : 4.0F; }
};

class Jitter {
 public:
  /// Each `place` has numbers of its own.
  Jitter(Arena& arena, Replica replica, int64_t place)
      : arena_(arena),
        factor_(replica.number % 2 == 0 ? replica.strength() : -replica.strength()),
        stream_(Hasher().add_signed(replica.number / 2).add_signed(place)) {}

  /// For floats that have been rounded to `bits` significant bits. Arithmetic on whole numbers that
  /// fit those is exact, but a function may well have been rounded to one.
  Value relative(Value x, int bits, bool are_whole_exact = true) const {
    const float step = std::ldexp(1.0F, 1 - bits);
    const float largest_whole = are_whole_exact ? std::ldexp(1.0F, bits) : 0;
    return shaken(x, [&](int64_t, float number) {
      const float size = std::fabs(number);
      const bool is_whole =
          size <= largest_whole && size + kRoundingAddend - kRoundingAddend == size;
      return is_whole ? 0 : size * step;
    });
  }

  /// For numbers that have been rounded to steps. `steps` repeats along the elements, each for
  /// `run` of them. With `keys`, an element is shaken as those with the same key are.
  Value by_steps(Value x, Span<const float> steps, int64_t run = 1,
                 Span<const float> keys = {}) const {
    return shaken(
        x,
        [&](int64_t i, float) {
          return steps.size() == 1 ? steps[0] : steps[i / run % steps.size()];
        },
        keys);
  }

 private:
  /// Between a quarter and a half, of either sign. Equal numbers round alike, so that their errors
  /// add up and do not cancel.
  float share_for(float key) const {
    const uint32_t bits = interpreter::seeded_bits(stream_, bits_as<uint32_t>(key));
    return factor_ * bits_as<float>((bits & 0x807FFFFFU) | bits_as<uint32_t>(0.25F));
  }

  template <class Step>
  Value shaken(Value x, Step step_at, Span<const float> keys = {}) const {
    const Span<const float> numbers = floats_in(arena_, *x->constant);
    const Span<const float> key = keys.empty() ? numbers : keys;
    const Span<float> result = new_floats(arena_, numbers.size());
    for (int64_t i = 0; i < numbers.size(); ++i) {
      const float moved = numbers[i] + share_for(key[i]) * step_at(i, numbers[i]);
      result[i] = std::isfinite(moved) ? moved : numbers[i];
    }
    Tensor tensor = *x;
    tensor.shape = arena_.make(x.shape());
    tensor.constant = constant_of(arena_, array_of(result));
    return Value(arena_.make(tensor));
  }

  Arena& arena_;
  float factor_;
  Hasher stream_;
};

}  // namespace self_check
ONNX2LITE_DETAIL_END

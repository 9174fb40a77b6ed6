// The verifier of the arena's plan, on plans that are made by hand.
#include "fixture.hpp"
#include "onnx2lite/backends/micro/arena/plan_verifier.hpp"
#include "onnx2lite/passes/schedule/finish.hpp"
#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/slice.hpp"

namespace {

struct Plans : Fixture {
  struct Overlap {
    Value moved;
    Value onto;
    int32_t shift = 0;
  };

  /// Whether a plan passes in which every tensor lies apart, but for these.
  bool accepts(std::initializer_list<Overlap> overlaps, PlanVerifier::Reach reach = nullptr) {
    const Span<int32_t> offsets = arena.array<int32_t>(graph.tensor_count);
    for (int id = 0; id < offsets.size(); ++id) offsets[id] = 1024 * id;
    for (const Overlap& overlap : overlaps)
      offsets[overlap.moved->id] = offsets[overlap.onto->id] + overlap.shift;
    return refusal_of([&] { PlanVerifier(graph, offsets, reach).run(); }).empty();
  }
};

}  // namespace

TEST_CASE_FIXTURE(Plans, "a kernel writes only over what it reads last, element by element") {
  const Value x = input({4, 4});
  const Value a = exp(x);
  const Value b = transpose(a, {1, 0});
  const Value c = b + x;
  output(c);
  CHECK(accepts({}));
  CHECK(accepts({{c, b}}));
  CHECK(accepts({{c, a}}));
  CHECK(accepts({{b, a, 64}}));
  CHECK(!accepts({{b, a, 66}}));  // A float there is misaligned.
  CHECK(!accepts({{b, a, 48}}));
  CHECK(!accepts({{b, a}}));
  CHECK(!accepts({{a, x}}));
  CHECK(!accepts({{c, b, 16}}));
}

TEST_CASE_FIXTURE(Plans, "a reshape shares memory until either tensor is written over") {
  const Value x = input({4, 4});
  const Value list = flatten(x);
  const Value y = exp(x);
  output(list);
  output(y);
  CHECK(accepts({{list, x}}));
  CHECK(accepts({{y, x}}));
  CHECK(!accepts({{list, x}, {y, x}}));
  CHECK(!accepts({{list, x, 16}}));
}

TEST_CASE_FIXTURE(Plans, "the end of a tensor is free once no slice reaches it") {
  const Value x = input({1, 4, 2, 2});
  const Value lower = slice_axis(x, 1, 1, 3);
  const Value later = exp(lower);
  const Value upper = slice_axis(x, 1, 0, 2);
  output(later);
  output(upper);
  CHECK(accepts({{later, x, 32}}, bytes_reached));
  CHECK(accepts({{upper, x, 32}}, bytes_reached));
  CHECK(!accepts({{later, x, 28}}, bytes_reached));
  CHECK(!accepts({{upper, x, 28}}, bytes_reached));
  CHECK(!accepts({{lower, x, 48}}, bytes_reached));
  CHECK(!accepts({{later, x, -44}}, bytes_reached));
  CHECK(!accepts({{later, x, 32}}));
  output(x);
  CHECK(!accepts({{later, x, 32}}, bytes_reached));
}

TEST_CASE_FIXTURE(Plans, "the results of a branch outlive its last node") {
  const Value x = input({8});
  Value logits;
  Value scores;
  const Values results = choose(input({}, Type::Bool), [&](bool is_first) {
    logits = is_first ? exp(x) : tanh(x);
    scores = sigmoid(logits);
    return Values(arena.copy(Values{logits, scores}));
  });
  output(results[0]);
  output(results[1]);
  finish(graph);
  CHECK(accepts({}));
  CHECK(!accepts({{scores, logits}}));
  CHECK(!accepts({{results[0], scores}}));
}

TEST_CASE_FIXTURE(Plans, "a loop keeps what it hands on, and what waits outside") {
  const Value x = input({8});
  const Value waiting = exp(x);
  Value next;
  const Values results = emit_while(dim_scalar(graph, 20), {}, {x}, [&](Value, Values state) {
    next = state[0] + x;
    return Iteration{arena.array(1, next)};
  });
  output(waiting + results[0]);
  finish(graph);
  const Node& loop = *results[0]->producer;
  CHECK(accepts({{next, next->producer->inputs[0]}}));
  CHECK(!accepts({{next, next->producer->inputs[1]}}));
  CHECK(!accepts({{next, waiting}}));
  CHECK(!accepts({{loop.bodies[0]->outputs[0], results[0]}}));
}

TEST_CASE_FIXTURE(Plans, "no output lies on the input of a state") {
  const Value first = input({8});
  const Value second = input({8});
  const Value handed_on = reshape(first, {2, 4});
  output(exp(second));
  output(handed_on);
  CHECK(accepts({{handed_on, first}}));
  options.states = {{"x0", "y0"}};
  CHECK(accepts({}));
  CHECK(!accepts({{handed_on, first}}));
}

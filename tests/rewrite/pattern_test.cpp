// The matcher: what it demands unasked, and what a pattern can say.
#include "onnx2lite/rewrite/pattern.hpp"

#include "fixture.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/rewrite/rules.hpp"

namespace pattern_test {
using namespace pattern;

TEST_CASE_FIXTURE(Fixture,
                  "the matcher takes only ordinary nodes, unless the pattern allows more") {
  constexpr Pattern kForm = square(X + Y);
  const Value inner = input({3}) + input({3});
  const Value y = square(inner);
  Node& node = *inner->producer;
  Origin origin;
  node.origin = &origin;
  REQUIRE(match(kForm, y));
  int needed = 0;
  SUBCASE("type") {
    inner->type = Type::Float16;
    needed = kAnyType;
  }
  SUBCASE("fused activation") {
    set_option(node, option::kActivation, Activation::Relu);
    needed = kFusedActivation;
  }
  SUBCASE("second reader") {
    exp(inner);
    needed = kOtherReaders;
  }
  SUBCASE("output") {
    output(y);
    output(inner);
    prune(graph);
    needed = kOtherReaders;
  }
  SUBCASE("infinity") {
    origin.must_keep_infinity = true;
    needed = kKeptInfinity;
  }
  SUBCASE("roundings") {
    origin.keeps_roundings = true;
    needed = kKeptRoundings;
  }
  SUBCASE("kept node") {
    node.is_kept = true;
    needed = kKeptNode;
  }
  CHECK_FALSE(match(kForm, y));
  CHECK_FALSE(match(kForm.allowing(kAnyNode & ~needed), y));
  CHECK_FALSE(match(kForm.root_allowing(needed), y));
  CHECK(match(kForm.allowing(needed), y));
  // The root is held to the same, but for its readers.
  CHECK(static_cast<bool>(match(X + Y, inner)) == (needed == kOtherReaders));
  CHECK(match((X + Y).root_allowing(needed), inner));
}

TEST_CASE_FIXTURE(Fixture, "a name stands for one tensor") {
  const Value a = input({3});
  const Value b = input({3});
  const Value root = sqrt(b);
  const Match m = match(X / sqrt(Y).as(Z), a / root);
  REQUIRE(m);
  CHECK((m[X] == a && m[Y] == b && m[Z] == root));
  CHECK(m.node(Z).is(Builtin::Sqrt));
  CHECK(m.root().is(Builtin::Div));
  CHECK((match((kAny / kAny).as(X), m.result()).result() == m.result()));
  CHECK(match(X * X, a * a));
  CHECK_FALSE(match(X * X, a * b));
}

TEST_CASE_FIXTURE(Fixture, "a pattern names a builtin or traits, and may ask for constants") {
  const Value x = input({3});
  CHECK(match(op(Trait::kAdds | Trait::kScales, {X, kConstant}), x - 2));
  CHECK_FALSE(match(op(Trait::kScales), x - 2));
  CHECK_FALSE(match(X + kAny, x - 2));
  CHECK_FALSE(match(X + kConstant, x + x));
  CHECK(match(X + exactly(2), x + 2));
  CHECK_FALSE(match(X + exactly(2), x + 3));
  CHECK_FALSE(match(X + exactly(2), x + noise({3})));
  CHECK_FALSE(match(any_op(), x));
  CHECK_FALSE(match(any_op({X, Y}), exp(x)));
}

TEST_CASE_FIXTURE(Fixture, "a pattern may leave open the order of operands, and a node") {
  const Value x = input({2, 3});
  const Value y = square(x) * x;
  CHECK_FALSE(match(X * square(X), y));
  CHECK((match((X * square(X)).in_either_order(), y)[X] == x));
  constexpr Pattern kForm = sqrt(reshape(relu(X)).if_any());
  CHECK((match(kForm, sqrt(reshape(relu(x), {6})))[X] == x));
  CHECK(match(kForm, sqrt(relu(y))));
  CHECK_FALSE(match(kForm, sqrt(reshape(exp(x), {6}))));
}

TEST_CASE_FIXTURE(Fixture, "a rule tries each way until its condition holds") {
  static constexpr Rule kKeepLonger{"keep_longer", "", (X + Y).in_either_order(),
                                    [](const Match& m) { return m[X].rank() > m[Y].rank(); },
                                    [](const Match& m) { return exp(m[X]); }};
  const Value matrix = input({2, 3});
  output(input({3}) + matrix);
  output(matrix + matrix);
  apply_rules(graph, kKeepLonger);
  CHECK(nodes() == "EXP ADD");
  CHECK((graph.main.nodes[0]->data() == matrix));
}

}  // namespace pattern_test

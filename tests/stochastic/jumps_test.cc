// Jumps, from C++. The Python tests have every kind, and the sweep of operators.
#include <torch/csrc/autograd/autograd.h>

#include <numbers>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using ::testing::HasSubstr;

TEST(Jumps, ADefaultDrawIsScored) {
  at::manual_seed(0);
  const Plate runs("runs", 20'000);
  const Tensor means = at::zeros(runs.size(), at::kDouble).requires_grad_();
  Graph graph;
  const Tensor z = graph.sample("z", Normal(wrap(means, {runs}), 1.0));
  graph.add_cost("cost", z + 5 * (z > 0));
  EXPECT_THAT(graph.credit_table(), HasSubstr("aten::gt"));
  graph.backward();
  const Tensor slopes = means.grad() * runs.size();
  const double tolerance = 4.5 * slopes.std().item<double>() / std::sqrt(runs.size());
  const double of_the_jump = 5 / std::sqrt(2 * std::numbers::pi);
  EXPECT_NEAR(slopes.mean().item<double>(), 1 + of_the_jump, tolerance);
  EXPECT_LT(tolerance, of_the_jump / 10);
}

TEST(Jumps, WhatNoScoreCanFollowIsRefusedAndEachWayOutWorks) {
  const Tensor level = leaf(0.25);
  const auto cost_in = [&](Graph& graph) {
    const Tensor z = graph.sample("z", Normal(scalar(0), 1e-9));
    graph.add_cost("cost", level + (z < level));
    return torch::autograd::grad({graph.surrogate()}, {level})[0];
  };
  Graph refused;
  EXPECT_TRUE(fails([&] { cost_in(refused); }, {"aten::lt", "soften", "[jump]"}));
  {
    Graph graph;
    const Softening soft = graph.soften(0.5, Enumerate());
    const Tensor p = scalar(0.5).sigmoid();
    EXPECT_TRUE(close(cost_in(graph), 1 + p * (1 - p) / 0.5));
  }
  Graph graph;
  const IgnoreJumps meant;
  EXPECT_TRUE(close(cost_in(graph), scalar(1)));
}

TEST(Jumps, ASecondDerivativeThroughAKinkIsRefused) {
  const Tensor mean = leaf(9);
  Graph graph;
  graph.add_cost("cost", mean * graph.sample("z", Normal(mean, 1.0)).relu());
  const Tensor slope = torch::autograd::grad({graph.surrogate()}, {mean}, {}, true, true)[0];
  EXPECT_TRUE(fails([&] { slope.backward(); }, {"kink"}));
}

TEST(Tails, TakeANumber) {
  const Exponential life(scalar(2));
  EXPECT_TRUE(close(life.log_survival(1000), scalar(-2000)));
  EXPECT_TRUE(close(life.log_cdf(1e-30), scalar(2e-30).log()));
  EXPECT_TRUE(close(life.log_prob(1), scalar(2).log() - 2));
}

}  // namespace
}  // namespace aleator::test

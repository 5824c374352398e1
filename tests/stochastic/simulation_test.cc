// Coupled, Smoothed and the checker's choice, as a C++ program uses them.
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

// Births and deaths, with a cost at each step.
void simulate(Graph& graph, const Tensor& theta, const Estimator& estimator) {
  Tensor alive = scalar(2);
  for (int step = 0; step < 5; ++step) {
    const Tensor born = graph.sample("born", Bernoulli::from_logits(theta - alive), estimator);
    alive = merge(born + graph.sample("left", Binomial::from_logits(alive, 2 * theta), estimator));
    graph.add_cost("cost", (alive * theta).sin());
  }
}

TEST(Simulation, CoupledAgreesWithTheDynamicProgramme) {
  at::manual_seed(0);
  const Tensor theta = leaf(0.7);
  Graph exact;
  simulate(exact, theta, Marginalize());
  const auto expected = derivative(exact.surrogate(), theta).item<double>();

  const Plate paths("paths", 20'000);
  const Tensor each = at::full(paths.size(), 0.7, at::kDouble).requires_grad_();
  Graph graph;
  simulate(graph, wrap(each, paths), Coupled({.lanes = 2}));
  graph.backward();
  EXPECT_TRUE(has_mean(each.grad() * paths.size(), expected));
  EXPECT_FALSE(has_mean(each.grad() * paths.size(), 1.1 * expected));
}

TEST(Simulation, ABranchOnLanesIsRefused) {
  Graph graph;
  const Tensor z = graph.sample("z", Bernoulli::from_logits(leaf(0)), Coupled());
  EXPECT_TRUE(fails([&] { z.item<double>(); }, {"lanes of Coupled", "where()"}));
}

TEST(Simulation, SmoothedCarriesADerivativeThroughTotalCount) {
  const Tensor rate = leaf(40);
  Graph graph;
  const Tensor born = graph.sample("born", Poisson(rate), Smoothed());
  const Tensor left = graph.sample("left", Binomial::from_probs(born, 0.5), Smoothed());
  graph.add_cost("left", left);
  const Tensor count = graph.backward();
  EXPECT_GT(count.item<double>(), 0);
  EXPECT_TRUE(close(rate.grad(), count / 40));
}

TEST(Simulation, TheCheckerChoosesWithNoList) {
  at::manual_seed(0);
  const Tensor theta = leaf(0.7);
  const auto model = [&](Graph& graph, const Estimator& estimator) {
    simulate(graph, theta, estimator);
  };
  const CheckReport report =
      check_estimators(model, {theta}, std::nullopt, {.runs = 20, .warmup = 0, .budget = 100});
  EXPECT_EQ(report.best.value_or(EstimatorCheck()).name, "Marginalize");
  const CheckReport moved =
      check_estimators(model, {theta}, {}, {.runs = 40, .particles = 500, .differences = true});
  EXPECT_LT((moved.reference - report.reference).abs().item<double>(),
            5 * moved.reference_error.item<double>());
  EXPECT_LT(moved.reference_error.item<double>(), 0.05 * report.reference.abs().item<double>());
}

}  // namespace
}  // namespace aleator::test

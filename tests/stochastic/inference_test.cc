// Particle filters, bounds and densities from C++. The Python tests have the wider cases.
#include <numbers>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

// A level with the prior Normal(start, 1), which two readings with the noise 1 share.
void level_model(Graph& graph, const Tensor& start, const Tensor& readings) {
  const Tensor level = graph.sample("level", Normal(start, 1.0));
  for (const Tensor& reading : readings.unbind()) {
    graph.observe("reading", Normal(level, 1.0), reading);
    graph.resample();
  }
}

Tensor log_evidence_of_level(const Tensor& start, const Tensor& readings) {
  return MultivariateNormal::from_covariance(start.expand(2), at::eye(2, at::kDouble) + 1)
      .log_prob(readings);
}

TEST(Inference, AFiltersLikelihoodAndItsGradientAreUnbiased) {
  at::manual_seed(0);
  const Tensor readings = values({1.5, 0.7});
  const Plate runs("runs", 50'000);
  const Tensor starts = at::full(runs.size(), 0.2, at::kDouble).requires_grad_();
  Graph graph(3);
  level_model(graph, independent(starts, 0, runs), readings);
  const Tensor found = unwrap(graph.log_marginal()).exp();

  const Tensor start = leaf(0.2);
  const Tensor exact = log_evidence_of_level(start, readings).exp();
  const auto slope = derivative(exact, start).item<double>();
  EXPECT_TRUE(has_mean(found, exact.item<double>()));
  EXPECT_TRUE(has_mean(derivative(found, starts), slope));
  EXPECT_FALSE(has_mean(derivative(found, starts), 1.05 * slope));
}

TEST(Inference, AFilterFreesALongAncestryWithoutRecursion) {
  Graph graph(2);
  const Tensor level = graph.sample("level", Normal(0.0, 1.0));
  for (int step = 0; step < 20'000; ++step) {
    graph.factor("tilt", level * 1e-4);
    graph.resample({.below = 0});
  }
  const Tensor both = unwrap(level);
  EXPECT_NEAR(graph.expect(level).item<double>(), (2 * both).softmax(0).dot(both).item<double>(),
              1e-2);
}

TEST(Inference, TheExactPosteriorMakesTheBoundTight) {
  const Tensor start = leaf(0.2);
  const Tensor readings = values({1.5, 0.7});
  const auto guide = [](Graph& graph, const Tensor& prior, const Tensor& seen) {
    graph.sample("level", Normal((prior + seen.sum()).detach() / 3, 1 / std::numbers::sqrt3));
  };
  Graph graph(4);
  elbo(graph, &level_model, guide, start, readings);
  EXPECT_TRUE(close(-graph.surrogate(), log_evidence_of_level(start, readings)));
  EXPECT_TRUE(fails(
      [&] {
        Graph other;
        elbo(other, &level_model, [](auto&&... /*inputs*/) {}, start, readings);
      },
      {"the guide lacks the model's draw 'level'"}));
}

TEST(Inference, ADensityIsCompiledHasItsJacobianAndTouchesNoGradient) {
  const Tensor rate = leaf(2);
  const LogDensity density([&](Graph& graph) {
    const Tensor scale = graph.sample("scale", Exponential(rate));
    graph.observe("y", Normal(0.0, scale - 0.5), scalar(1));
  });
  ASSERT_EQ(density.dimension(), 1);
  for (const double point : {0.1, 0.4, -3.0, 0.9, -0.2, -1.0, 1.3}) {
    const auto [value, gradient] = density(values({point}));
    if (std::exp(point) < 0.5) {
      EXPECT_EQ(value.item<double>(), -std::numeric_limits<double>::infinity());
      continue;
    }
    const Tensor u = leaf(point);
    const Tensor exact = std::log(2) - 2 * u.exp() + u + Normal(0.0, u.exp() - 0.5).log_prob(1);
    EXPECT_TRUE(close(value, exact));
    EXPECT_TRUE(close(gradient[0], derivative(exact, u)));
  }
  EXPECT_EQ(density.why_uncompiled(), "");
  EXPECT_FALSE(rate.grad().defined());
  EXPECT_TRUE(close(std::get<Tensor>(density.constrain(values({0})).at("scale")), scalar(1)));
}

}  // namespace
}  // namespace aleator::test

// Means and variances that are known in closed form, with the real samplers.
#include "tests/support/exact.h"

namespace aleator::test {
namespace {

constexpr int64_t kRuns = 200'000;

// Liu et al., "Rao-Blackwellized Stochastic Gradients for Discrete Distributions", 2019.
Tensor three_coins_cost(const Tensor& coins) {
  return (coins - values({0.6, 0.51, 0.48})).square().sum();
}

void three_coins(Graph& graph, const Tensor& eta, const Estimator& estimator) {
  const Tensor coins = graph.sample("b", Bernoulli::from_logits(eta.expand({3})), estimator);
  graph.add_cost("cost", three_coins_cost(coins));
}

struct Estimates {
  Tensor first;
  Tensor second;
};

// Independent runs side by side on a data plate, each with its own copy of the parameter.
Estimates run_many(double parameter, const std::function<void(Graph&, const Tensor&)>& model,
                   int64_t particles = 1) {
  const Tensor copies = at::full({kRuns}, parameter, at::kDouble).requires_grad_();
  Graph graph(particles);
  model(graph, independent(copies, 0, "runs"));
  const Tensor first = derivative(graph.surrogate() * kRuns, copies);
  return {first.detach(), derivative(first, copies).detach()};
}

struct Row {
  double eta, gradient, plain_variance, paired_variance, second;
};

const std::vector<Row> kThreeCoins = {{0, -0.045, 0.43842, 0.007275, 0},
                                      {-4, -0.0031793, 0.033557, 0.00038102, -0.0030649}};

TEST(Variance, ThreeCoinsExactly) {
  for (const Row& row : kThreeCoins) {
    for (const int64_t samples : {1, 2}) {
      const Tensor moments = Script::expectation([&](Script& script) {
        const Tensor eta = leaf(row.eta);
        Graph graph;
        const Tensor coins =
            graph.sample("b", Coin(script, eta.expand({3})), ScoreFunction(samples));
        graph.add_cost("cost", three_coins_cost(coins));
        const Tensor all = with_derivatives(graph.surrogate(), eta);
        return at::stack({all[1], (all[1] - row.gradient).square(), all[2]});
      });
      const double variance = samples == 1 ? row.plain_variance : row.paired_variance;
      // The figures have five digits.
      EXPECT_NEAR(moments[0].item<double>() / row.gradient, 1, 5e-5);
      EXPECT_NEAR(moments[1].item<double>() / variance, 1, 5e-5);
      EXPECT_NEAR(moments[2].item<double>(), row.second, 1e-7);
    }
  }
}

// The variance also shows that each datum is credited with its own cost alone.
TEST(Variance, ThreeCoinsOnADataPlate) {
  for (const Row& row : kThreeCoins) {
    const auto run = [&](const Estimator& estimator, int64_t particles) {
      const auto model = [&](Graph& graph, const Tensor& eta) {
        three_coins(graph, eta, estimator);
      };
      return run_many(row.eta, model, particles);
    };
    for (const auto& [estimates, variance] :
         {std::pair(run(ScoreFunction(), 1), row.plain_variance),
          std::pair(run(ScoreFunction({.samples = 2}), 1), row.paired_variance),
          std::pair(run(ScoreFunction(), 2), row.paired_variance)}) {
      EXPECT_TRUE(has_mean(estimates.first, row.gradient));
      EXPECT_TRUE(has_variance(estimates.first, variance));
      EXPECT_TRUE(has_mean(estimates.second, row.second));
    }
  }
}

TEST(Variance, TheCheckCatchesAPlantedBias) {
  const Estimates estimates = run_many(
      0, [](Graph& graph, const Tensor& eta) { three_coins(graph, eta * 1.05, ScoreFunction(2)); });
  EXPECT_FALSE(has_mean(estimates.first, kThreeCoins[0].gradient));
  EXPECT_FALSE(has_variance(estimates.first, kThreeCoins[0].paired_variance));
}

TEST(Variance, Normal) {
  const auto run = [](const Estimator& estimator) {
    return run_many(-2.77, [&](Graph& graph, const Tensor& mu) {
      graph.add_cost("cost", 2 * graph.sample("e", Normal(mu, 1.0), estimator).square());
    });
  };
  for (const auto& [estimates, variance] :
       {std::pair(run(Pathwise()), 16.0), std::pair(run(Pathwise({.samples = 4})), 4.0),
        std::pair(run(ScoreFunction()), 725.18)}) {
    EXPECT_TRUE(has_mean(estimates.first, -11.08));
    EXPECT_TRUE(has_variance(estimates.first, variance));
    EXPECT_TRUE(has_mean(estimates.second, 4));
  }
}

// x ~ Normal(mu, 1), y ~ Normal(x mu, 1), k from logits (mu, 0), so the expected cost y^2 k is
// (mu^4 + mu^2 + 1) sigmoid(-mu).
TEST(Variance, PathwiseScoreAndEnumerationMix) {
  const Tensor mu = leaf(0.5);
  const Tensor expected = with_derivatives((mu.pow(4) + mu.pow(2) + 1) * (-mu).sigmoid(), mu);
  const auto check = [&](const Estimator& for_x, const Estimator& for_y, const Estimator& for_k) {
    const Estimates estimates = run_many(0.5, [&](Graph& graph, const Tensor& m) {
      const Tensor x = graph.sample("x", Normal(m, 1.0), for_x);
      const Tensor y = graph.sample("y", Normal(x * m, 1.0), for_y);
      const Tensor k = graph.sample("k", Categorical::from_logits(m * values({1, 0})), for_k);
      graph.add_cost("cost", y.square() * k);
    });
    EXPECT_TRUE(has_mean(estimates.first, expected[1].item<double>()));
    EXPECT_TRUE(has_mean(estimates.second, expected[2].item<double>()));
  };
  check(Pathwise(), ScoreFunction(2), Enumerate());
  check(ScoreFunction(2), Pathwise(), ScoreFunction());
}

TEST(Variance, AMovingAverageNeverIncludesTheCurrentCost) {
  const ScoreFunction estimator({.baseline = MovingAverage(0.5)});
  std::optional<double> average;
  for (int step = 0; step < 20; ++step) {
    const Tensor eta = leaf(0);
    Graph graph;
    const Tensor z = graph.sample("z", Bernoulli::from_logits(eta), estimator);
    const auto coin = unwrap(z).item<double>();
    // Half the steps skip the cost, and must still subtract the baseline.
    if (z.is_nonzero()) graph.add_cost("cost", scalar(step));
    const double cost = coin * step;
    for (int again = 0; again < 2; ++again) {
      EXPECT_TRUE(close(derivative(graph.surrogate(), eta),
                        scalar((cost - average.value_or(0)) * (coin - 0.5))));
    }
    average = 0.5 * average.value_or(cost) + 0.5 * cost;
  }
}

TEST(Variance, LeaveOneOutTakesTheMeanOfTheOthers) {
  at::manual_seed(0);
  const Tensor eta = leaf(0);
  Graph graph;
  const Tensor z = graph.sample("z", Bernoulli::from_logits(eta), ScoreFunction(3));
  const Tensor costs = values({1, 2, 6});
  graph.add_cost("cost", z * 0 + wrap(costs, plates(z)));
  EXPECT_TRUE(close(graph.backward(), scalar(3)));
  ASSERT_GT(unwrap(z).std().item<double>(), 0);
  EXPECT_TRUE(close(eta.grad(), ((costs - values({4, 3.5, 1.5})) * (unwrap(z) - 0.5)).mean()));
}

}  // namespace
}  // namespace aleator::test

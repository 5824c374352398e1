// The plain loops of Note [Short cuts], against the general path and against formulas.
#include <random>

#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

// Draws on random plates with random baselines, and costs that mix some of the plates.
void add_random_model(Graph& graph, const Tensor& theta, const Tensor& critic, uint64_t seed) {
  std::mt19937_64 engine(seed);
  const auto below = [&](size_t limit) { return static_cast<int64_t>(engine() % limit); };
  Tensors known = {theta[0], theta[1], independent(random({3}), 0, "data"),
                   independent(random({2}), 0, "other")};
  const auto some_value = [&] {
    const Tensor& first = known[below(known.size())];
    Tensor value = (first + theta[0] * known[below(known.size())]).sin();
    const std::vector<Plate> all = plates(value);
    return all.empty() || below(4) > 0 ? value : logsumexp(value, all[below(all.size())]);
  };
  const std::vector<Baseline> baselines = {
      Baseline(), NoBaseline(), Learned([&](const Tensor& x) { return (critic * x).sum(); }),
      Baseline([](const Site&, const std::optional<Plate>&) {
        return [](c10::ArrayRef<Credit>) { return scalar(3); };
      })};
  for (int step = 0; step < 4; ++step) {
    const Tensor logits = some_value() * values({1, -1});
    const std::string name = std::to_string(step);
    const int64_t samples = 1 + below(2);
    const ScoreFunction estimator(samples, baselines[below(baselines.size())]);
    const int64_t kind = below(3);
    known.push_back(kind == 0 ? graph.sample(name, Bernoulli::from_logits(logits), estimator).sum()
                    : kind == 1 ? graph.sample(name, Categorical::from_logits(logits), estimator)
                                : graph.sample(name, Normal(logits, scalar(1))).sum());
    for (int64_t costs = below(3); costs >= 0; --costs) graph.add_cost("cost", some_value());
  }
}

TEST(ShortCuts, BackwardAgreesWithTheSurrogate) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const auto run = [&](bool general) {
      at::manual_seed(seed);
      const Tensor theta = start();
      const Tensor critic = leaf(0.7);
      Graph graph(1 + static_cast<int64_t>(seed % 2));
      add_random_model(graph, theta, critic, seed);
      const Tensor loss = general ? graph.surrogate() : graph.backward();
      if (general) loss.backward();
      return at::cat(
          {theta.grad(),
           at::stack({loss.detach(), critic.grad().defined() ? critic.grad() : scalar(0)})});
    };
    ASSERT_TRUE(close(run(false), run(true))) << "seed " << seed;
  }
}

// Shows what the site gave it.
struct Witness : Estimator {
  Draw draw(const Site& site) const override {
    const auto [value, log_prob] = site.sample_with_log_prob(site.sample_plate(samples));
    fused = unwrap(log_prob);
    general = unwrap(site.log_prob(value));
    return {.value = value};
  }
  int64_t samples = 3;
  mutable Tensor fused;
  mutable Tensor general;
};

TEST(ShortCuts, FusedLogProbabilitiesAndTheirDerivatives) {
  const double infinity = std::numeric_limits<double>::infinity();
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const Tensor table = (3 * random({5, 4, 2})).to(dtype);
    table[0][0] = values({50, -infinity});
    table.requires_grad_();
    for (int kind = 0; kind < 4; ++kind) {
      Graph graph(2);
      const Tensor logits = independent(table, 1, "data");
      const Witness witness;
      if (kind == 0) graph.sample("z", Bernoulli::from_logits(logits), witness);
      if (kind == 1) graph.sample("z", Categorical::from_logits(logits), witness);
      if (kind == 2) graph.sample("z", OneHotCategorical::from_logits(logits), witness);
      if (kind == 3) graph.sample("z", OneHotCategorical::from_probs(logits.sigmoid()), witness);
      const double tolerance = dtype == at::kFloat ? 1e-4 : 1e-10;
      EXPECT_TRUE(close(witness.fused, witness.general, tolerance));
      const Tensor weights = random({2, 4, 3}).to(dtype);
      const Tensor expected = derivative(witness.general * weights, table);
      const Tensor first = derivative(witness.fused * weights, table);
      EXPECT_TRUE(close(first, expected, tolerance));
      EXPECT_TRUE(close(derivative(first.square(), table).slice(0, 1),
                        derivative(expected.square(), table).slice(0, 1), tolerance));
      table.mutable_grad().reset();
      witness.fused.backward(weights);
      EXPECT_TRUE(close(table.grad(), expected, tolerance));
    }
  }
}

TEST(ShortCuts, FusedDrawsHaveTheirDistribution) {
  at::manual_seed(0);
  Graph graph;
  const ScoreFunction many(100'000);
  const Tensor p = values({0.5, 0.02, 0, 0.48});
  const Tensor coins = unwrap(graph.sample("b", Bernoulli::from_logits((1 - p).logit()), many));
  const Tensor classes = unwrap(graph.sample("c", OneHotCategorical::from_logits(p.log()), many));
  for (int64_t i = 0; i < 4; ++i) {
    EXPECT_TRUE(has_mean(1 - coins.select(1, i), p[i].item<double>()));
    EXPECT_TRUE(has_mean(classes.select(1, i), p[i].item<double>()));
  }
  EXPECT_TRUE(has_mean(coins.select(1, 0) * coins.select(1, 3), 0.5 * 0.52));
  EXPECT_FALSE(has_mean(classes.select(1, 0), 0.5 * 1.05));
}

TEST(ShortCuts, LaterWritesChangeNothingAndAreNoticed) {
  const Tensor theta = leaf(2);
  Graph graph;
  Tensor total = wrap(theta * theta, {});
  graph.add_cost("first", total);
  total *= 3;
  graph.add_cost("second", total);
  EXPECT_TRUE(close(graph.backward(), scalar(16)));
  EXPECT_TRUE(close(theta.grad(), scalar(16)));

  Tensor x = independent(random({2, 3}), 0, "a");
  const Tensor product = unwrap(x * independent(random({4, 3}).requires_grad_(), 0, "b"));
  x += 1;
  EXPECT_TRUE(fails([&] { product.sum().backward(); }, {"modified by an inplace operation"}));
}

}  // namespace
}  // namespace aleator::test

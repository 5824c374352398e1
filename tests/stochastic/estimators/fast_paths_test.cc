// The kernels of Note [Fast paths], against the operators beside them and against formulas.
#include "aleator/dispatch/internal/fast_paths.h"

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

// A masked rollout with several episodes in a row, whose actions choose among large matrices.
void add_rollout(Graph& graph, const Tensor& theta, const Tensor& critic, uint64_t seed) {
  const Plate row("row", 3);
  const Plate time("time", 6 + static_cast<int64_t>(seed % 7), {.ordered = true});
  const auto noise = [&] { return wrap(random({row.size(), time.size()}), {row, time}); };
  const Graph::Mask mask = graph.mask(noise() > -1);
  const Critic baseline(critic * noise(), {.discount = 0.9,
                                           .gae_lambda = 0.8,
                                           .bootstrap = noise(),
                                           .terminated = noise() > 1,
                                           .truncated = noise() > 1});
  const Tensor action =
      graph.sample("action", Categorical::from_logits(theta[0] * noise() * values({1, -1})),
                   ScoreFunction(1, baseline));
  // The operator itself, since libtorch 2.7's `Tensor::index` reads a 0-dim index.
  const Tensor chosen = at::index(theta[1] * random({2, 48, 48}), {action});
  graph.add_cost("step", chosen.matmul(noise() * random({48})).mean());
}

// A hidden Markov model with two kinds of observation, some of them of a pathwise draw.
void add_evidence(Graph& graph, const Tensor& theta, const Tensor& critic, uint64_t seed) {
  const auto states = static_cast<int64_t>(2 + seed % 5);
  const Plate data("data", 3);
  const Tensor moves = theta[0] * random({states, states});
  const Tensor means = theta[1] * random({states, 2});
  Tensor logits = expand(moves[0], data);
  for (int step = 0; step < 4; ++step) {
    const Tensor z = graph.sample("z", Categorical::from_logits(logits), Marginalize());
    const Tensor x = graph.sample("x", Normal(wrap(random({3, 2}), data), critic));
    graph.observe("x", Normal(at::index(means, {z}), seed % 2 == 0 ? critic : x.exp()), x);
    logits = at::index(moves, {z});
    graph.observe("class", Categorical::from_logits(logits), wrap(at::randint(states, {3}), data));
  }
  graph.add_cost("nll", -graph.log_marginal());
}

// Counts from counts, with chances on both sides of 1/2, whose parameters have different plates.
void add_counts(Graph& graph, const Tensor& theta, const Tensor& critic, uint64_t seed) {
  const Tensor shift = seed % 3 == 0 ? independent(random({3, 2}), 0, "data") : random({2});
  Tensor trials = seed % 5 == 0 ? scalar(5000) : values({0, 9});
  for (int step = 0; step < 4; ++step) {
    const Tensor logits = step < 2 ? theta + shift : theta[0] + trials.sum().cos();
    const Binomial counts = step % 2 == 0 ? Binomial::from_logits(trials, logits)
                                          : Binomial::from_probs(trials, logits.sigmoid());
    const Tensor z = seed % 7 == 0 ? graph.sample("z", counts, Smoothed())
                                   : graph.sample("z", counts, ScoreFunction(1 + step / 3));
    graph.add_cost("cost", (z * critic).sin().sum());
    if (seed % 7 != 0) graph.add_cost("entropy", graph.log_prob(z));
    trials = z + 3;
  }
}

using internal::FastPath;
using internal::FastPathScope;

TEST(FastPaths, OnAgreesWithOffAndBackwardWithTheSurrogate) {
  std::map<FastPath, int64_t> runs;
  for (uint64_t seed = 0; seed < 740; ++seed) {
    const auto run = [&](bool fast, bool by_surrogate) {
      const FastPathScope scope(fast);
      at::manual_seed(seed);
      const Tensor theta = start();
      const Tensor critic = leaf(0.7);
      Graph graph(1 + static_cast<int64_t>(seed % 2));
      (seed < 300   ? add_random_model
       : seed < 460 ? add_rollout
       : seed < 640 ? add_evidence
                    : add_counts)(graph, theta, critic, seed);
      const Tensor loss = by_surrogate ? graph.surrogate() : graph.backward();
      if (by_surrogate) loss.backward();
      for (FastPath path{}; path != FastPath::kCount; path = FastPath(static_cast<int>(path) + 1)) {
        runs[path] += scope.runs(path);
      }
      return at::cat(
          {theta.grad(),
           at::stack({loss.detach(), critic.grad().defined() ? critic.grad() : scalar(0)})});
    };
    const Tensor expected = run(false, true);
    ASSERT_TRUE(close(run(false, false), expected)) << "seed " << seed;
    ASSERT_TRUE(close(run(true, true), expected)) << "seed " << seed;
    ASSERT_TRUE(close(run(true, false), expected)) << "seed " << seed;
  }
  for (const auto& [path, count] : runs) EXPECT_GT(count, 300) << static_cast<int>(path);
}

TEST(FastPaths, NoEstimatorNotices) {
  const auto estimators = [] {
    return std::vector<Candidate>{ScoreFunction(3),
                                  ScoreFunction(1, MovingAverage()),
                                  ScoreFunction(2, Learned()),
                                  Enumerate(),
                                  DisArm(),
                                  Rebar(),
                                  Relax(),
                                  UnorderedSet(2),
                                  SumAndSample(),
                                  Indecater(),
                                  Deduplicated(3),
                                  GumbelSoftmax(),
                                  ReinMax(),
                                  StraightThrough()};
  };
  for (size_t i = 0; i < estimators().size(); ++i) {
    const auto run = [&](bool fast) {
      const FastPathScope scope(fast);
      at::manual_seed(i);
      const Tensor theta = start();
      const Candidate candidate = estimators()[i];
      for (int step = 0; step < 3; ++step) {
        Graph graph(2);
        problems().at("chain")(theta, moves_in(graph, [&](size_t) -> const Estimator& {
                                 return *candidate.estimator;
                               }));
        graph.backward();
      }
      return theta.grad();
    };
    EXPECT_TRUE(close(run(true), run(false), 1e-8)) << estimators()[i].name;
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

TEST(FastPaths, FusedLogProbabilitiesAndTheirDerivatives) {
  const double infinity = std::numeric_limits<double>::infinity();
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const Tensor table = (3 * random({5, 4, 2})).to(dtype);
    table[0][0] = values({50, -infinity});
    table.requires_grad_();
    for (int kind = 0; kind < 4; ++kind) {
      Graph graph(2);
      const Tensor logits = independent(table, 1, "data");
      const Witness witness;
      const FastPathScope scope(true);
      if (kind == 0) graph.sample("z", Bernoulli::from_logits(logits), witness);
      if (kind == 1) graph.sample("z", Categorical::from_logits(logits), witness);
      if (kind == 2) graph.sample("z", OneHotCategorical::from_logits(logits), witness);
      if (kind == 3) graph.sample("z", OneHotCategorical::from_probs(logits.sigmoid()), witness);
      ASSERT_EQ(scope.runs(kind == 0 ? FastPath::kBernoulli : FastPath::kCategorical), 1);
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

TEST(FastPaths, FusedDrawsHaveTheirDistribution) {
  at::manual_seed(0);
  const FastPathScope scope(true);
  Graph graph;
  const ScoreFunction many(100'000);
  const Tensor p = values({0.5, 0.02, 0, 0.48});
  // The kernel takes only so many coins at once.
  Tensors parts(2000);
  for (Tensor& part : parts) {
    part = unwrap(graph.sample("b", Bernoulli::from_logits((1 - p).logit()), ScoreFunction(50)));
  }
  const Tensor coins = at::cat(parts);
  ASSERT_EQ(scope.runs(FastPath::kBernoulli), 2000);
  const Tensor classes = unwrap(graph.sample("c", OneHotCategorical::from_logits(p.log()), many));
  ASSERT_EQ(scope.runs(FastPath::kCategorical), 1);
  for (int64_t i = 0; i < 4; ++i) {
    EXPECT_TRUE(has_mean(1 - coins.select(1, i), p[i].item<double>()));
    EXPECT_TRUE(has_mean(classes.select(1, i), p[i].item<double>()));
  }
  EXPECT_TRUE(has_mean(coins.select(1, 0) * coins.select(1, 3), 0.5 * 0.52));
  EXPECT_FALSE(has_mean(classes.select(1, 0), 0.5 * 1.05));
}

TEST(FastPaths, LaterWritesChangeNothingAndAreNoticed) {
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

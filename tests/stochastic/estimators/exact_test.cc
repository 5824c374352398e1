// Where an estimator's randomness is finite, its mean over all of it is the gradient, to 1e-10.
#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

// Its coins come from a script.
Tensor scripted_mean(const Problem& problem,
                     const std::function<Candidate(Script&, const Tensor&)>& make, bool second) {
  return Script::expectation([&](Script& script) {
    const Tensor theta = start();
    Graph graph;
    Moves moves = moves_in(graph, nullptr);
    moves.flip = [&](const Tensor& logits) {
      return graph.sample("z", Coin(script, logits), *make(script, logits).estimator);
    };
    problem(theta, moves);
    const Tensor first = derivative(graph.surrogate(), theta);
    return (second ? at::stack({first, derivative(first[0], theta)}) : first).detach();
  });
}

TEST(Exact, OverScripts) {
  for (const char* name : {"one_node", "interacting", "extreme"}) {
    const Problem& problem = problems().at(name);
    const Tensor expected = exact_derivatives(problem);
    const auto check = [&](const Candidate& candidate, bool second) {
      const Tensor mean =
          scripted_mean(problem, [&](Script&, const Tensor&) { return candidate; }, second);
      EXPECT_TRUE(close(mean, second ? expected : expected[0])) << candidate.name << " on " << name;
    };
    check(Indecater(), false);
    check(MeasureValued(), false);
    check(Deduplicated(name == std::string("extreme") ? 1 : 2), true);
    if (name == std::string("extreme")) continue;
    const auto proposed = [](Script& script, const Tensor& logits) -> Candidate {
      return ImportanceSampling(Coin(script, 1 - logits), 2);
    };
    EXPECT_TRUE(close(scripted_mean(problem, proposed, true), expected)) << name;
  }
  const Problem& single = problems().at("one_node");
  EXPECT_TRUE(
      close(scripted_mean(
                single, [](Script&, const Tensor&) -> Candidate { return Deduplicated(5); }, true),
            exact_derivatives(single)));
}

Tensor log_weight(const Tensor& theta, const Tensor& z) {
  return (2 * z - theta[1]).square() - Bernoulli::from_logits(theta[0]).log_prob(z);
}

TEST(Exact, VimcoAndItsVariance) {
  constexpr int64_t kSamples = 3;
  for (const double scale : {1.0, -0.5}) {
    const Tensor expected = exact_derivatives([&](const Tensor& theta, const Moves& m) {
      const Tensor z = m.flip(theta[0].expand({kSamples}));
      m.pay(scale * (std::log(kSamples) - log_weight(theta, z).logsumexp(0)) + 0.1 * z.mean());
    });
    const auto moments = [&](const Estimator& estimator) {
      return Script::expectation([&](Script& script) {
        const Tensor theta = start();
        Graph graph;
        const Tensor z = graph.sample("z", Coin(script, theta[0]), estimator);
        graph.add_cost("bound", scale * (std::log(kSamples) -
                                         logsumexp(log_weight(theta, z), plates(z).back())));
        graph.add_cost("linear", 0.1 * z);
        const Tensor first = derivative(graph.surrogate(), theta);
        return at::stack({first, derivative(first[0], theta), (first - expected[0]).square()})
            .detach();
      });
    };
    const Tensor vimco = moments(Vimco(kSamples));
    EXPECT_TRUE(close(vimco.slice(0, 0, 2), expected));
    if (scale == 1) {
      EXPECT_LT(vimco[2][0].item<double>(),
                moments(ScoreFunction(kSamples))[2][0].item<double>() / 4);
    }
  }
}

TEST(Exact, VimcoOverTwoLayers) {
  const Tensor expected = exact_derivatives([&](const Tensor& theta, const Moves& m) {
    const Tensor u = m.flip(theta[0].expand({2}));
    m.pay(-(log_weight(theta, u) * m.flip(u + theta[1])).logsumexp(0));
  });
  EXPECT_TRUE(close(Script::expectation([&](Script& script) {
                      const Tensor theta = start();
                      Graph graph;
                      const Tensor u = graph.sample("u", Coin(script, theta[0]), Vimco(2));
                      const Tensor v = graph.sample("v", Coin(script, u + theta[1]), Vimco(2));
                      graph.add_cost("bound",
                                     -logsumexp(log_weight(theta, u) * v, plates(u).back()));
                      return derivative(graph.surrogate(), theta).detach();
                    }),
                    expected[0]));
}

// The chance of these samples, each [variables], where each variable is 1 with these chances.
using Chance = std::function<double(const Tensor& samples, const Tensor& ones)>;

Tensor joint(const Tensor& samples, const Tensor& ones) {
  return (samples * ones + (1 - samples) * (1 - ones)).prod(-1);
}

double in_turn(const Tensor& p) { return (p / (1 - p.cumsum(0) + p)).prod().item<double>(); }

// Runs until every set of samples has been seen, and weighs each one's estimate by its chance.
Tensor mean_over_outcomes(const Problem& problem, const Estimator& estimator, const Chance& chance,
                          bool second) {
  at::manual_seed(0);
  constexpr int64_t kRuns = 20'000;
  const Tensor copies = start().detach().repeat({kRuns, 1}).requires_grad_();
  Graph graph;
  Moves moves = moves_in(graph, [&](size_t) -> const Estimator& { return estimator; });
  Tensor drawn;
  Tensor ones;
  moves.flip = [&, flip = moves.flip](const Tensor& logits) {
    const Tensor z = flip(logits);
    drawn = unwrap(z.flatten());
    ones = unwrap(logits.flatten())[0].detach().sigmoid();
    return z;
  };
  problem(independent(copies, 0, "runs"), moves);
  Tensor estimates = derivative(graph.surrogate() * kRuns, copies);
  if (second) estimates = at::stack({estimates, derivative(estimates.select(1, 0), copies)}, 1);

  const auto [distinct, numbers, counts] = at::unique_dim(drawn, 0, true, true);
  const Tensor runs = at::zeros(distinct.size(0), at::kLong).scatter(0, numbers, at::arange(kRuns));
  std::vector<double> chances;
  for (const Tensor& samples : distinct.unbind()) chances.push_back(chance(samples, ones));
  EXPECT_TRUE(close(values(chances).sum(), scalar(1)));
  return at::tensordot(values(chances), estimates.detach().index_select(0, runs), 0, 0);
}

TEST(Exact, OverOutcomes) {
  const Problem& problem = problems().at("interacting");
  const Tensor expected = exact_derivatives(problem);
  const Chance antithetic = [](const Tensor& pair, const Tensor& ones) {
    return at::where(pair[0] == pair[1], (2 * ones - 1).abs(), ones.minimum(1 - ones))
        .prod()
        .item<double>();
  };
  EXPECT_TRUE(close(mean_over_outcomes(problem, DisArm(), antithetic, false), expected[0]));
  const Chance no_replacement = [](const Tensor& samples, const Tensor& ones) {
    return in_turn(joint(samples, ones));
  };
  for (const int64_t samples : {1, 2, 3}) {
    EXPECT_TRUE(
        close(mean_over_outcomes(problem, UnorderedSet(samples), no_replacement, true), expected))
        << samples;
  }
  for (const auto& [summed, samples] : {std::pair(1, 1), std::pair(3, 1), std::pair(2, 2)}) {
    const Chance from_the_rest = [&](const Tensor& all, const Tensor& ones) {
      const Tensor p = joint(all, ones);
      EXPECT_GE(p.slice(0, 0, summed).min().item<double>(),
                p.slice(0, summed).max().item<double>());
      return (p.slice(0, summed) / (1 - p.slice(0, 0, summed).sum())).prod().item<double>();
    };
    EXPECT_TRUE(close(
        mean_over_outcomes(problem, SumAndSample(summed, samples), from_the_rest, true), expected))
        << summed;
  }
}

TEST(Exact, OnceTheSamplesCoverTheSupport) {
  for (const auto& [name, problem] : problems()) {
    for (const Candidate& candidate :
         std::vector<Candidate>{UnorderedSet(32), WithoutReplacement(32), SumAndSample(32, 1),
                                StochasticBeamSearch(32)}) {
      const Tensor theta = start();
      Graph graph;
      problem(theta,
              moves_in(graph, [&](size_t) -> const Estimator& { return *candidate.estimator; }));
      EXPECT_TRUE(close(derivative(graph.surrogate(), theta), exact_derivatives(problem)[0]))
          << candidate.name << " on " << name;
    }
  }
}

TEST(Exact, DistinctSamplesOfAVastSupport) {
  at::manual_seed(0);
  const Tensor logits = at::randn({40, 10}).requires_grad_();
  const auto q = Categorical::from_logits(logits);
  Graph graph;
  const Tensor z = graph.sample("z", q, UnorderedSet(50));
  EXPECT_EQ(std::get<0>(at::unique_dim(unwrap(z), 0)).size(0), 50);
  EXPECT_TRUE(close(plates(z)[0].weights().sum(), at::ones({}), 1e-6));
  graph.add_cost("cost", z.sum());
  graph.backward();
  EXPECT_TRUE(logits.grad().isfinite().all().item<bool>());
  EXPECT_TRUE(fails([&] { graph.sample("all", q, Enumerate()); }, {"all", "max_elements"}));
}

TEST(Exact, DuplicatesAreEvaluatedOnce) {
  at::manual_seed(0);
  Graph graph;
  const Tensor z = graph.sample("z", Bernoulli::from_probs(values({0.5, 0.9})), Deduplicated(1000));
  EXPECT_EQ(plates(z)[0].size(), 4);
  EXPECT_TRUE(close(unwrap(mean(z, plates(z)[0])), values({0.5, 0.9}), 5 * 0.5 / std::sqrt(1000)));
}

}  // namespace
}  // namespace aleator::test

// What would be biased throws, and says why.
#include <ATen/core/grad_mode.h>

#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

using Cost = std::function<Tensor(const Tensor&)>;

Tensor gradient_of(const Distribution& distribution, const Estimator& estimator, const Cost& cost) {
  Graph graph;
  graph.add_cost("mine", cost(graph.sample("z", distribution, estimator)));
  return derivative(graph.surrogate(), distribution.parameters()[0]);
}

Tensor total(const Tensor& z) { return z.square().sum(); }

TEST(Refusals, SecondDerivatives) {
  for (const Candidate& candidate :
       std::vector<Candidate>{Arm(), DisArm(), Rebar(), Relax(), Indecater(), MeasureValued(),
                              StraightThrough(), ReinMax(), GumbelSoftmax(1, true)}) {
    const Tensor theta = start();
    const Tensor first = gradient_of(Bernoulli::from_logits(theta), *candidate.estimator, total);
    EXPECT_TRUE(
        fails([&] { derivative(first, theta); }, {candidate.name, "'z'", "first derivatives"}));
  }
  // Nothing is wrong if the distribution is not differentiated.
  const Tensor weight = leaf(2);
  Graph graph;
  graph.add_cost("cost",
                 graph.sample("z", Bernoulli::from_logits(scalar(0)), Arm()) * weight.square());
  EXPECT_TRUE(close(derivative(derivative(graph.surrogate(), weight), weight), scalar(1)));
}

TEST(Refusals, DistributionsThatDoNotFit) {
  const Normal normal(start(), scalar(1));
  for (const Candidate& candidate : std::vector<Candidate>{
           Arm(), DisArm(), Rebar(), Relax(), Indecater(), UnorderedSet(), WithoutReplacement(),
           SumAndSample(), Deduplicated(), StochasticBeamSearch(), StraightThrough(), ReinMax(),
           GumbelSoftmax(), GumbelSparsemax(), GumbelEntmax()}) {
    EXPECT_TRUE(fails([&] { gradient_of(normal, *candidate.estimator, total); },
                      {"'z'", candidate.name, "Normal", "use "}));
  }
  const auto index = Categorical::from_logits(values({1, 2, 3}));
  EXPECT_TRUE(fails([&] { gradient_of(index, Arm(), total); }, {"two values"}));
  EXPECT_TRUE(fails([&] { gradient_of(index, GumbelSoftmax(), total); }, {"OneHotCategorical"}));
  EXPECT_TRUE(fails([&] { gradient_of(index, Lax(), total); }, {"Lax", "Relax"}));
  EXPECT_TRUE(
      fails([&] { gradient_of(Exponential(leaf(1)), MeasureValued(), total); }, {"Exponential"}));
  EXPECT_TRUE(
      fails([&] { gradient_of(Uniform(leaf(0), leaf(1)), Lax(), total); }, {"Lax", "moves"}));
}

TEST(Refusals, ProposalsWithGaps) {
  const auto refuses = [](const Distribution& target, const AnyDistribution& proposal) {
    return fails([&] { gradient_of(target, ImportanceSampling(proposal, 100), total); },
                 {"does not cover"});
  };
  EXPECT_TRUE(refuses(Bernoulli::from_logits(leaf(-9)), Bernoulli::from_probs(scalar(0))));
  EXPECT_TRUE(refuses(Normal(leaf(9), scalar(1)), Exponential(scalar(1))));
  EXPECT_TRUE(refuses(Exponential(leaf(1)), Uniform(scalar(0), scalar(1))));
  EXPECT_TRUE(refuses(Poisson(leaf(1)), Exponential(scalar(1))));
  EXPECT_TRUE(fails(
      [] {
        gradient_of(Normal(leaf(0), scalar(1)), ImportanceSampling(Normal(start(), scalar(1))),
                    total);
      },
      {"shape"}));
}

TEST(Refusals, ReductionsOverCoupledSamples) {
  const auto coins = Bernoulli::from_logits(start());
  const Cost bound = [](const Tensor& z) { return logsumexp(z.sum(), plates(z).back()); };
  for (const Candidate& candidate : std::vector<Candidate>{
           Arm(), DisArm(), Rebar(), Indecater(), UnorderedSet(2), WithoutReplacement(2),
           SumAndSample(), Deduplicated(), StochasticBeamSearch(2), ImportanceSampling(coins, 2)}) {
    EXPECT_TRUE(fails([&] { gradient_of(coins, *candidate.estimator, bound); },
                      {"'mine'", candidate.name, "biased", "reduction"}));
    const Plate data("data", 2);
    const auto each = Bernoulli::from_logits(independent(random({2, 2}).requires_grad_(), 0, data));
    EXPECT_TRUE(fails(
        [&] {
          gradient_of(each, *candidate.estimator,
                      [&](const Tensor& z) { return total(sum(z, data)); });
        },
        {"data (2)", "weights"}));
  }
  EXPECT_TRUE(fails([&] { gradient_of(coins, Vimco(), total); }, {"Vimco", "log_mean_exp"}));
  // Each particle has a coin of its own, which one list of outcomes does not cover.
  Graph graph(2);
  const Tensor z = graph.sample("z", coins, Enumerate());
  EXPECT_TRUE(fails([&] { sum(z, *graph.particles()); }, {"particles (2)"}));
}

TEST(Refusals, SecondDerivativesAcrossAKink) {
  const auto second_derivative = [](const Estimator& estimator) {
    Graph graph;
    const Tensor loc = leaf(0);
    graph.add_cost("cost", graph.sample("z", Laplace(loc, 1), estimator).square());
    return derivative(derivative(graph.surrogate(), loc), loc);
  };
  EXPECT_TRUE(fails([&] { second_derivative(ScoreFunction(4)); }, {"'z'", "kink", "Pathwise"}));
  EXPECT_TRUE(close(second_derivative(Pathwise(4)), scalar(2)));
}

TEST(Refusals, AFiniteProposalForAnInfiniteSupport) {
  Graph graph;
  const ImportanceSampling estimator(Binomial::from_probs(50, 0.1), 4);
  EXPECT_TRUE(fails([&] { graph.sample("z", Poisson(leaf(2)), estimator); }, {"finite"}));
}

const std::map<std::string, Cost> kSteps = {
    {"comparison", [](const Tensor& z) { return (z > 0.5).sum() * leaf(2); }},
    {"where", [](const Tensor& z) { return at::where(z[0] > 0.5, leaf(1), leaf(2)); }},
    {"argmax", [](const Tensor& z) { return values({1, 2}).take(z.argmax()); }},
    {"round", [](const Tensor& z) { return z.round().sum(); }},
    {"cast", [](const Tensor& z) { return z.to(at::kLong).sum(); }},
    {"type_as", [](const Tensor& z) { return (z > 0.5).type_as(z).sum(); }},
    {"to", [](const Tensor& z) { return (z > 0.5).to(z).sum(); }},
    {"view_as", [](const Tensor& z) { return z.floor().view_as(z).sum(); }},
    {"round_", [](const Tensor& z) { return z.clone().round_().sum(); }},
    {"gt_", [](const Tensor& z) { return z.clone().gt_(0.5).sum(); }},
    {"copysign", [](const Tensor& z) { return scalar(1).copysign(z - 0.5).sum(); }},
    {"angle", [](const Tensor& z) { return (z - 0.5).angle().sum(); }},
    {"black box", deterministic([](const Tensor& z) { return z.detach().sum(-1); })},
};

TEST(Refusals, APathwiseGradientWithNoPath) {
  for (const auto& [name, cost] : kSteps) {
    EXPECT_TRUE(fails([&] { gradient_of(Normal(start(), scalar(1)), Pathwise(2), cost); },
                      {"'mine'", "'z'", "no differentiable path", "ScoreFunction"}))
        << name;
    for (const Candidate& candidate :
         std::vector<Candidate>{Rebar(), GumbelSoftmax(), StraightThrough()}) {
      EXPECT_TRUE(
          fails([&] { gradient_of(Bernoulli::from_logits(start()), *candidate.estimator, cost); },
                {candidate.name, "no differentiable path"}))
          << name;
    }
  }
  Graph graph;
  const Tensor z = graph.sample("z", Normal(leaf(0), scalar(1)), Pathwise());
  const Tensor coin = graph.sample("coin", Bernoulli::from_probs(0.1 + 0.8 * (z > 0) * leaf(1)));
  EXPECT_TRUE(fails([&] { graph.add_cost("later", coin); }, {"'later'", "'z'"}));
  EXPECT_TRUE(
      fails([&] { graph.add_cost("read", scalar(z.item<double>())); }, {"'read'", "aten::item"}));
}

TEST(Refusals, AStepBesideAPathButNotAStopGradient) {
  const std::map<std::string, Cost> allowed = {
      {"detach", [](const Tensor& z) { return (z.detach() > 0).sum(); }},
      {"detached step", [](const Tensor& z) { return z.sign().detach().sum(); }},
      {"no_grad",
       [](const Tensor& z) {
         const at::NoGradGuard no_grad;
         return (z > 0).sum().detach();
       }},
      {"shape", [](const Tensor& z) { return at::ones_like(z * (z > 0)).sum(); }},
  };
  for (const auto& [name, cost] : allowed) {
    EXPECT_TRUE(close(gradient_of(Normal(start(), scalar(1)), Pathwise(2), cost), values({0, 0})))
        << name;
  }
  const Cost ramp = [](const Tensor& z) { return (z * (z > -99)).sum(); };
  const auto slope = [&] { return gradient_of(Normal(start(), scalar(1)), Pathwise(), ramp); };
  EXPECT_TRUE(fails(slope, {"aten::gt", "ignore_jumps"}));
  {
    const IgnoreJumps continuous;
    EXPECT_TRUE(close(slope(), values({1, 1})));
  }
  Graph graph;
  const Tensor z = graph.sample("z", Normal(start(), scalar(1)));
  EXPECT_NO_THROW(
      graph.add_cost("index", graph.sample("i", Categorical::from_logits(z * (z > 0)))));
  EXPECT_NO_THROW(graph.add_cost("fixed", graph.sample("x", Normal(scalar(0), scalar(1))) > 0));
}

TEST(Refusals, RebarNeedsTheTrueGradient) {
  const Cost half = [](const Tensor& z) { return (z * z.detach()).sum(); };
  EXPECT_TRUE(fails([&] { gradient_of(Bernoulli::from_logits(start()), Rebar(), half); },
                    {"Rebar", "detached", "Relax"}));
}

TEST(Refusals, ANonFiniteCostIsNamed) {
  const ScoreFunction estimator(1, MovingAverage());
  for (const double bad : {std::nan(""), std::numeric_limits<double>::infinity()}) {
    Graph graph;
    const Tensor z = graph.sample("z", Bernoulli::from_logits(leaf(0)), estimator);
    graph.add_cost("good", z);
    graph.add_cost("bad", z + bad);
    EXPECT_TRUE(fails([&] { graph.backward(); }, {"'bad'", "NaN or infinite"}));
  }
  EXPECT_EQ(estimator.state_dict().size(), 1);
  // Only the evaluation of weight 0 is infinite.
  const Cost zero_only = [](const Tensor& n) { return 1 / (1 - n); };
  EXPECT_TRUE(fails([&] { gradient_of(Poisson(leaf(0)), MeasureValued(), zero_only); },
                    {"'mine'", "infinite"}));
}

TEST(Refusals, BadOptions) {
  EXPECT_TRUE(fails([] { Arm(0); }, {"Arm", "samples"}));
  EXPECT_TRUE(fails([] { Vimco(1); }, {"Vimco", "at least 2"}));
  EXPECT_TRUE(fails([] { SumAndSample(0, 1); }, {"summed"}));
  EXPECT_TRUE(fails([] { GumbelSoftmax(0.0); }, {"GumbelSoftmax", "temperature"}));
  EXPECT_TRUE(fails([] { Relax({.learning_rate = std::nan("")}); }, {"Relax", "learning_rate"}));
  EXPECT_TRUE(fails([] { Learned({.hidden = 0}); }, {"Learned", "hidden"}));
}

}  // namespace
}  // namespace aleator::test

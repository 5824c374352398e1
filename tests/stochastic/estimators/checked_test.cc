// Every unbiased estimator passes the checker, to within 5%, on every problem that it fits.
#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

constexpr int64_t kReplicas = 600;

// Its proposal fits whatever it is given.
struct Tempered : Estimator {
  Draw draw(const Site& site) const override {
    const Tensor logits = site.distribution().parameters()[0].clamp(-2, 2) / 2;
    if (site.distribution().name() == "Bernoulli")
      return ImportanceSampling(Bernoulli::from_logits(logits), 2).draw(site);
    return ImportanceSampling(OneHotCategorical::from_logits(logits), 2).draw(site);
  }
};

std::vector<Candidate> unbiased_estimators() {
  return {{ScoreFunction(1, Learned()), "Learned"},
          Arm(),
          DisArm(),
          Rebar(),
          {Rebar(2), "Rebar2"},
          Relax(),
          {Relax(2), "Relax2"},
          WithoutReplacement(5),
          UnorderedSet(2),
          SumAndSample(),
          {SumAndSample(2, 2), "SumAndSample22"},
          {Tempered(), "ImportanceSampling"},
          MeasureValued(),
          Indecater(),
          Deduplicated(3)};
}

class Checked : public ::testing::TestWithParam<size_t> {
 protected:
  static Candidate candidate() { return unbiased_estimators()[GetParam()]; }
};

TEST_P(Checked, OnEveryProblem) {
  for (const auto& [name, problem] : problems()) {
    if (name == "categoricals" && candidate().name.ends_with("Arm")) continue;
    const Tensor theta = start();
    const auto model = [&](Graph& graph, const Estimator& estimator) {
      problem(replicated(theta, kReplicas),
              moves_in(graph, [&](size_t) -> const Estimator& { return estimator; }));
    };
    EXPECT_TRUE(is_unbiased(model, theta, exact_derivatives(problem)[0], candidate())) << name;
  }
}

TEST_P(Checked, BeforeAndAfterOthersWithParticles) {
  const Problem& problem = problems().at("chain");
  const Tensor reference = exact_derivatives(problem)[0];
  for (const Candidate& other :
       std::vector<Candidate>{ScoreFunction(), DisArm(), Rebar(), Enumerate()}) {
    for (const size_t place : {0, 1}) {
      const Tensor theta = start();
      const auto model = [&](Graph& graph, const Estimator& estimator) {
        problem(theta, moves_in(graph, [&](size_t draw) -> const Estimator& {
                  return draw == place ? estimator : *other.estimator;
                }));
      };
      EXPECT_TRUE(is_unbiased(model, theta, reference, candidate(), kReplicas))
          << other.name << place;
    }
  }
}

// Three Bernoullis share a logit, which is also part of the cost.
TEST_P(Checked, CountsADirectGradientOnce) {
  const Tensor eta = leaf(0);
  const auto model = [&](Graph& graph, const Estimator& estimator) {
    const Tensor b = graph.sample(
        "b", Bernoulli::from_logits(replicated(eta, kReplicas).expand({3})), estimator);
    graph.add_cost("cost", (b - values({0.6, 0.51, 0.48})).square().sum() + eta);
  };
  const EstimatorCheck check =
      check_estimators(model, {eta}, {candidate()},
                       {.runs = 100, .reference = {scalar(0.955)}, .tolerance = 0.02})
          .checks[0];
  EXPECT_EQ(check.finding, Finding::kUnbiased) << check.mean << check.standard_error;
}

INSTANTIATE_TEST_SUITE_P(, Checked, ::testing::Range<size_t>(0, unbiased_estimators().size()),
                         [](const auto& info) { return unbiased_estimators()[info.param].name; });

TEST(CheckedContinuous, NormalWithAStep) {
  // E[x^2 + 3 * (x > 0)] for x ~ Normal(m, s) is m^2 + s^2 + 3 Phi(m / s).
  const Tensor theta = values({0.5, 1.5}).requires_grad_();
  const Tensor reference =
      derivative(theta.square().sum() + 3 * at::special_ndtr(theta[0] / theta[1]), theta).detach();
  const auto model = [&](Graph& graph, const Estimator& estimator) {
    const Tensor own = replicated(theta, kReplicas);
    const Tensor x = graph.sample("x", Normal(own[0].expand({2}), own[1]), estimator);
    graph.add_cost("square", x[0].square());
    graph.add_cost("step", 3 * (x[1] > 0));
  };
  for (const Candidate& candidate :
       std::vector<Candidate>{Lax(), Lax(2), MeasureValued(), MeasureValued(2),
                              ImportanceSampling(StudentT(scalar(5), scalar(0), scalar(2)), 3)}) {
    EXPECT_TRUE(is_unbiased(model, theta, reference, candidate));
  }
}

TEST(CheckedContinuous, PoissonAndGamma) {
  const Tensor theta = values({2, 0.7}).requires_grad_();
  const auto counts = [&](Graph& graph, const Estimator& estimator) {
    const Tensor n = graph.sample("n", Poisson(replicated(theta, kReplicas)), estimator);
    graph.add_cost("cost", n[0] * n[1] + n[1].square());
  };
  // a b + b + b^2.
  EXPECT_TRUE(is_unbiased(counts, theta, values({0.7, 2 + 1 + 1.4}), MeasureValued()));
  EXPECT_TRUE(is_unbiased(counts, theta, values({0.7, 2 + 1 + 1.4}), Deduplicated(4)));
  const auto waits = [&](Graph& graph, const Estimator& estimator) {
    const Tensor own = replicated(theta, kReplicas);
    graph.add_cost("cost", graph.sample("x", Gamma(own[0], own[1]), estimator));
  };
  EXPECT_TRUE(is_unbiased(waits, theta, values({1 / 0.7, -2 / 0.49}), Lax()));
}

TEST(CheckedContinuous, APathwiseDrawDecidesADiscreteOne) {
  // E[sigmoid(x)] by quadrature.
  const Tensor mu = leaf(0.4);
  const Tensor grid = at::linspace(-10, 10, 2001, at::kDouble);
  const Tensor reference =
      derivative(((-grid.square() / 2).softmax(0) * (mu + grid).sigmoid()).sum(), mu).detach();
  const auto model = [&](Graph& graph, const Estimator& estimator) {
    const Tensor x = graph.sample("x", Normal(replicated(mu, kReplicas), scalar(1)));
    graph.add_cost("cost", graph.sample("b", Bernoulli::from_logits(x), estimator).square());
  };
  for (const Candidate& candidate : unbiased_estimators())
    EXPECT_TRUE(is_unbiased(model, mu, reference, candidate));
}

TEST(CheckedFinite, IndicesAndCounts) {
  const Tensor theta = start();
  const Tensor table = values({1, -2, 0.5, 3});
  const auto logits = [](const Tensor& t) { return at::cat({t, -t}); };
  const auto indices = [&](Graph& graph, const Estimator& estimator) {
    const Tensor z = graph.sample(
        "z", Categorical::from_logits(logits(replicated(theta, kReplicas))), estimator);
    graph.add_cost("cost", table.take(z));
  };
  const Tensor expected = derivative(logits(theta).softmax(0).dot(table), theta).detach();
  const auto counts = [&](Graph& graph, const Estimator& estimator) {
    const Independent both(Binomial::from_logits(3, replicated(theta, kReplicas)), 1);
    graph.add_cost("cost", graph.sample("n", both, estimator).prod());
  };
  const Tensor product = derivative(9 * theta.sigmoid().prod(), theta).detach();
  for (const Candidate& candidate :
       std::vector<Candidate>{Enumerate(), Relax(), UnorderedSet(2), SumAndSample(2, 1),
                              Indecater(), Deduplicated()}) {
    EXPECT_TRUE(is_unbiased(indices, theta, expected, candidate));
    EXPECT_TRUE(is_unbiased(counts, theta, product, candidate));
  }
}

}  // namespace
}  // namespace aleator::test

// Estimators made as a user would make them, from the public tools alone.
#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

// The score function on a finite support, with a constant baseline that it learns.
struct FromTools : Estimator {
  FromTools() : Estimator(EstimatorState("FromTools")) {}

  Draw draw(const Site& site) const override {
    const FiniteSupport support(site, name());
    const Tensor outcome = support.sample(1)[0];
    const Learner learner(state(), site, 1, [] { return values({0}); }, 0.1);
    return {.value = support.values(outcome),
            .log_prob = support.log_prob(outcome),
            .baseline = [learner](c10::ArrayRef<Credit> credits) {
              const Tensor guess = learner.parameters()[0];
              const Tensor cost = total_cost(credits, {});
              learner.learn((guess - cost).square(), cost);
              return guess.detach();
            }};
  }
};

TEST(Tools, MakeAnUnbiasedEstimator) {
  for (const auto& [name, problem] : problems()) {
    const Tensor theta = start();
    const auto model = [&](Graph& graph, const Estimator& estimator) {
      problem(replicated(theta, 600),
              moves_in(graph, [&](size_t) -> const Estimator& { return estimator; }));
    };
    EXPECT_TRUE(is_unbiased(model, theta, exact_derivatives(problem)[0], FromTools())) << name;
  }
}

TEST(Tools, SharedStateIsOneForEachTypeAndGraph) {
  struct Count {
    double draws = 0;
  };
  struct Counting : Estimator {
    Draw draw(const Site& site) const override { return {scalar(++site.shared<Count>().draws)}; }
  };
  for (int step = 0; step < 2; ++step) {
    Graph graph;
    graph.sample("a", Normal(0, 1), Counting());
    EXPECT_TRUE(close(unwrap(graph.sample("b", Normal(0, 1), Counting())), scalar(2)));
  }
}

TEST(Tools, BadArgumentsAreNamed) {
  struct Using : Estimator {
    explicit Using(std::function<void(const Site&)> use) : use(std::move(use)) {}
    Draw draw(const Site& site) const override { return use(site), Draw{site.sample({})}; }
    std::function<void(const Site&)> use;
  };
  const auto refused = [](const std::function<void(const Site&)>& use, const std::string& part) {
    return fails([&] { Graph().sample("z", Categorical::from_logits(random({3})), Using(use)); },
                 {part});
  };
  using Need = FiniteSupport::Need;
  EXPECT_TRUE(refused([](const Site& s) { FiniteSupport(s, "Mine", Need::kBinary); }, "Mine"));
  EXPECT_TRUE(refused([](const Site& s) { FiniteSupport(s, "Mine").values(scalar(1)); }, "int64"));
  EXPECT_TRUE(refused([](const Site& s) { FiniteSupport(s, "Mine").sample(0); }, "samples"));
  EXPECT_TRUE(refused(
      [](const Site& s) { Learner(EstimatorState("Mine"), s, 2, [] { return values({0}); }, 0.1); },
      "size 2"));
}

}  // namespace
}  // namespace aleator::test

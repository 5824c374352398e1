// Marginalize, evidence, merge and the variational tools, as a C++ program uses them.
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

Tensor row_of(const Tensor& table, const Tensor& z) { return at::index(table, {z}); }

// The value, the gradient, and the gradient of the gradient's squared norm.
Tensor up_to_second_order(const Tensor& loss, const Tensor& theta) {
  const Tensor slope = derivative(loss, theta);
  return at::cat({loss.view(1), slope.flatten(), derivative(slope.square(), theta).flatten()});
}

TEST(Elimination, AChainWithAGlobalGivesEnumeratesAnswers) {
  const Tensor theta = random({3, 3}).requires_grad_();
  const Tensor x = wrap(random({2}), Plate("data", 2, {.total = 9}));
  const auto run = [&](const Estimator& estimator) {
    Graph graph;
    const Tensor shared = graph.sample("shared", Bernoulli::from_logits(theta[0][0]), estimator);
    Tensor logits = theta[0] * x;
    for (int step = 0; step < 4; ++step) {
      const Tensor z = graph.sample("z", Categorical::from_logits(logits), estimator);
      graph.add_cost("cost", (z * x).sin());
      logits = row_of(theta, z) * (1 + shared);
    }
    return up_to_second_order(graph.surrogate(), theta);
  };
  EXPECT_TRUE(close(run(Marginalize()), run(Enumerate())));
}

TEST(Elimination, EvidenceAgreesWithTheTableOfAllPaths) {
  const Tensor theta = random({3, 3}).requires_grad_();
  const Tensor seen = random({3});
  Graph graph;
  Tensors states;
  for (const Tensor& x : seen.unbind()) {
    const Tensor logits = states.empty() ? theta[0] : row_of(theta, states.back());
    states.push_back(graph.sample("z", Categorical::from_logits(logits), Marginalize()));
    graph.observe("x", Normal(row_of(theta[1], states.back()), 1), x);
  }

  const Tensor moves = theta.log_softmax(1);
  const Tensor emitted = -((seen.unsqueeze(1) - theta[1]).square() + std::log(2 * M_PI)) / 2;
  const Tensor paths = (moves[0] + emitted[0]).view({3, 1, 1}) +
                       (moves + emitted[1]).view({3, 3, 1}) + (moves + emitted[2]);
  const Tensor total = paths.flatten().logsumexp(0);
  EXPECT_TRUE(close(up_to_second_order(unwrap(graph.log_marginal()), theta),
                    up_to_second_order(total, theta)));
  EXPECT_TRUE(close(unwrap(graph.posterior(states[1])), (paths - total).exp().sum(0).sum(1)));
  const Tensors best = graph.decode().at("z");
  EXPECT_TRUE(close(unwrap(9 * best[0] + 3 * best[1] + best[2]), paths.argmax()));
}

TEST(Elimination, AMergedCountIsBinomial) {
  const Tensor p = leaf(0.3);
  Graph graph;
  Tensor count = scalar(0);
  for (int step = 0; step < 200; ++step)
    count = merge(count + graph.sample("coin", Bernoulli::from_probs(p), Marginalize()));
  EXPECT_EQ(plates(count)[0].size(), 201);
  graph.add_cost("square", count.square());
  EXPECT_TRUE(close(up_to_second_order(graph.surrogate(), p),
                    up_to_second_order(200 * p * (1 - p) + (200 * p).square(), p)));
}

TEST(Elimination, AValueOfALongChainMayOutliveItsGraph) {
  Tensor z = at::zeros({}, at::kLong);
  {
    Graph graph;
    for (int step = 0; step < 20000; ++step)
      z = graph.sample("z", Categorical::from_probs(row_of(at::eye(2), z)), Marginalize());
  }
  EXPECT_EQ(plates(z).size(), 1);
  z.reset();
}

TEST(Variational, LogProbOutlivesATemporaryDistribution) {
  const Tensor mean = leaf(0.5);
  Graph graph;
  const Tensor z = graph.sample("z", Laplace(mean, 2), Pathwise(3));
  const Tensor distance = unwrap(z).detach() - 0.5;
  EXPECT_TRUE(close(unwrap(graph.log_prob(z)), -distance.abs() / 2 - std::log(4)));
  EXPECT_TRUE(close(derivative(unwrap(graph.log_prob(z)), mean), scalar(0)));
  EXPECT_TRUE(close(derivative(unwrap(graph.log_prob(z, {.detach_parameters = true})), mean),
                    -distance.sign().sum() / 2));
  EXPECT_EQ(graph.plate_of(z), plates(z)[0]);
}

TEST(Variational, ASubclassIsNeverKeptAsItsBase) {
  struct Shifted : Normal {
    using Normal::Normal;
    Tensor log_prob(const Tensor& value) const override { return Normal::log_prob(value) + 1; }
  };
  Graph graph;
  const Tensor z = graph.sample("z", Shifted(0, 1));
  EXPECT_TRUE(fails([&] { graph.log_prob(z); }, {"log_prob", "shared_copy()"}));
}

}  // namespace
}  // namespace aleator::test

// The estimators that are biased by design, against their definitions.
#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

const Tensor kPrices = values({1, -2, 0.5, 4});

// The same noise for every estimator: the draws, and the gradient of a linear cost.
std::pair<Tensor, Tensor> relax(const Estimator& estimator, const Tensor& logits) {
  at::manual_seed(0);
  const Tensor leaf = logits.clone().requires_grad_();
  Graph graph;
  const Tensor z = graph.sample("z", OneHotCategorical::from_logits(leaf), estimator);
  graph.add_cost("cost", (z * kPrices).sum());
  return {unwrap(z).detach(), derivative(graph.surrogate(), leaf).detach()};
}

// max(x - threshold, 0)^power, adding up to 1, by bisection.
Tensor by_bisection(const Tensor& x, double power) {
  Tensor low = x.amax(-1, true) - 1;
  for (int halvings = 1; halvings <= 53; ++halvings) {
    const double step = std::ldexp(1, -halvings);
    low = low + step * ((x - low - step).relu().pow(power).sum(-1, true) >= 1).to(at::kDouble);
  }
  return (x - low).relu().pow(power);
}

TEST(Relaxations, AreTheirProjectionsOfOneNoise) {
  Tensor logits = random({50, 4});
  logits[0][1] = -std::numeric_limits<double>::infinity();
  const Tensor scores = relax(GumbelSoftmax(), logits).first.log() / 2;
  const std::vector<std::pair<std::function<Candidate(bool)>, Tensor>> cases = {
      {[](bool hard) { return GumbelSoftmax(2, hard); }, scores.softmax(-1)},
      {[](bool hard) { return GumbelSparsemax(2, hard); }, by_bisection(scores, 1)},
      {[](bool hard) { return GumbelEntmax(2, hard); }, by_bisection(scores / 2, 2)}};
  for (const auto& [make, expected] : cases) {
    const auto soft = make(false).estimator;
    const auto [points, gradient] = relax(*soft, logits);
    EXPECT_TRUE(soft->biased());
    EXPECT_TRUE(close(points, expected)) << soft->name();
    const Tensor nudge = 1e-6 * values({0, 0, 1, 0});
    const Tensor change = relax(*soft, logits + nudge).first - relax(*soft, logits - nudge).first;
    EXPECT_TRUE(close(gradient.select(1, 2), change.matmul(kPrices) / 2e-6, 1e-7)) << soft->name();
    const auto [corners, same] = relax(*make(true).estimator, logits);
    EXPECT_TRUE(corners.equal(at::one_hot(scores.argmax(-1), 4).to(at::kDouble)));
    EXPECT_TRUE(close(same, gradient));
  }
}

TEST(Relaxations, HardDrawsAreExact) {
  at::manual_seed(0);
  for (const Candidate& candidate :
       std::vector<Candidate>{GumbelSoftmax({.hard = true, .samples = 20'000}),
                              StraightThrough(20'000), ReinMax(20'000)}) {
    Graph graph;
    const Tensor z =
        unwrap(graph.sample("z", Bernoulli::from_probs(leaf(0.3)), *candidate.estimator));
    EXPECT_TRUE(((z == 0) | (z == 1)).all().item<bool>());
    EXPECT_TRUE(has_mean(z.detach(), 0.3));
  }
}

TEST(Relaxations, AnnealWhileTraining) {
  const Tensor logits = random({1, 4});
  const GumbelSoftmax annealed(
      {.temperature = 2, .anneal_rate = std::log(2), .min_temperature = 0.4});
  for (const double temperature : {2.0, 1.0, 0.5, 0.4, 0.4}) {
    Graph().sample("z", OneHotCategorical::from_logits(logits), annealed);
    EXPECT_TRUE(
        close(relax(annealed, logits).first, relax(GumbelSoftmax(temperature), logits).first));
  }
}

TEST(Relaxations, StraightThroughIsRightToFirstOrderAndReinMaxToSecond) {
  const Tensor logits = values({0.5, -1, 0, 0.2}).requires_grad_();
  const auto finding = [&](const Candidate& candidate, double power) {
    at::manual_seed(0);
    const auto model = [&](Graph& graph, const Estimator& estimator) {
      const Tensor z = graph.sample("z", OneHotCategorical::from_logits(logits), estimator);
      graph.add_cost("cost", z.dot(kPrices).pow(power));
    };
    return check_estimators(model, {logits}, {candidate}, {.runs = 100, .particles = 1000})
        .checks[0]
        .finding;
  };
  EXPECT_EQ(finding(StraightThrough(), 1), Finding::kUnbiased);
  EXPECT_EQ(finding(StraightThrough(), 2), Finding::kBiased);
  EXPECT_EQ(finding(ReinMax(), 2), Finding::kUnbiased);
  EXPECT_EQ(finding(ReinMax(), 3), Finding::kBiased);
  EXPECT_EQ(finding(GumbelSoftmax(), 1), Finding::kBiased);
}

}  // namespace
}  // namespace aleator::test

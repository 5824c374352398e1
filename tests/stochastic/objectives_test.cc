// Losses, given advantages and step weights, from C++. The Python tests have each named objective.
#include <torch/csrc/autograd/autograd.h>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

TEST(Objectives, ACompiledStepOfPpoMatchesItsFormulaAndReports) {
  at::manual_seed(0);
  const Tensor log_prob = at::randn(8, at::kDouble).requires_grad_();
  const Tensor old = log_prob.detach() + at::randn(8, at::kDouble) / 3;
  const Tensor advantage = at::randn(8, at::kDouble);
  const CompiledStep step = compile([&](Graph& graph, const std::vector<Tensor>& inputs) {
    const Plate row("row", 8);
    const Tensor z = graph.score("action", wrap(log_prob, row),
                                 {.baseline = Advantage(wrap(advantage, row)),
                                  .behavior_log_prob = wrap(old, row),
                                  .clip = Clip(inputs[0], 0.3)});
    graph.add_loss("decay", log_prob.square().sum());
    return std::vector{graph.advantage(z)};
  });
  for (const double low : {0.2, 0.1, 0.0}) {
    log_prob.mutable_grad().reset();
    step({scalar(low)});
    const Tensor ratio = (log_prob - old).exp();
    const Tensor decay = log_prob.square().sum();
    const Tensor loss =
        at::maximum(ratio * advantage, ratio.clamp(1 - low, 1.3) * advantage).mean() + decay;
    EXPECT_TRUE(close(log_prob.grad(), torch::autograd::grad({loss}, {log_prob})[0]));
    EXPECT_TRUE(close(step.costs().at("decay"), decay.detach()));
    EXPECT_TRUE(close(step.result().at(0), advantage));
  }
  EXPECT_EQ(step.recordings(), 1);
}

TEST(Objectives, AWeightMultipliesEachScoreAndAdvantage) {
  const Plate row("row", 2);
  const Tensor log_prob = values({-1, -2}).requires_grad_();
  const StepWeight doubled = [](const Tensor& log_ratio, const Tensor& /*advantage*/) {
    return 2 + log_ratio;
  };
  Graph graph;
  EXPECT_TRUE(
      fails([&] { graph.score("a", wrap(log_prob, row), {.clip = 0.2, .weight = doubled}); },
            {"only one"}));
  graph.score("a", wrap(log_prob, row), {.weight = doubled});
  graph.add_cost("cost", wrap(values({3, 5}), row));
  EXPECT_TRUE(close(graph.backward(), scalar(4)));
  EXPECT_TRUE(close(log_prob.grad(), values({3, 5})));
}

}  // namespace
}  // namespace aleator::test

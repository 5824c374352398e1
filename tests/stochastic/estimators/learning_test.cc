// Estimators that keep state: it lowers the variance, stays apart from the model, and can be
// stored.
#include <malloc.h>

#include <fstream>

#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

std::vector<Candidate> stateful() {
  return {{ScoreFunction(1, MovingAverage(0.5)), "MovingAverage"},
          {ScoreFunction(1, Learned()), "Learned"},
          Rebar(),
          Relax(),
          Lax(),
          GumbelSoftmax({.anneal_rate = 0.1})};
}

void add_model(Graph& graph, const Tensor& theta, const Estimator& estimator) {
  const Tensor z = estimator.name() == "Lax"
                       ? graph.sample("z", Normal(theta, scalar(1)), estimator)
                       : graph.sample("z", Bernoulli::from_logits(theta), estimator);
  graph.add_cost("cost", (z - values({0.1, 1.5})).square().sum() + 3);
}

Tensor descend(Tensor theta, const Estimator& estimator, int64_t steps) {
  for (int64_t step = 0; step < steps; ++step) {
    Graph graph;
    add_model(graph, theta.requires_grad_(), estimator);
    graph.backward();
    theta = (theta - 0.01 * theta.grad()).detach();
  }
  return theta;
}

TEST(Learning, TrainingLowersTheVariance) {
  const Tensor theta = start();
  const auto model = [&](Graph& graph, const Estimator& estimator) {
    add_model(graph, replicated(theta, 50), estimator);
  };
  const auto variance = [&](const Candidate& candidate) {
    at::manual_seed(0);
    return check_estimators(model, {theta}, {candidate},
                            {.runs = 300, .warmup = 600, .reference = {theta}})
        .checks[0]
        .variance;
  };
  // The frozen ones still have a running mean as a baseline. An estimate is good to about 8%.
  EXPECT_LT(variance(Relax()), 0.5 * variance(Relax({.learning_rate = 0})));
  EXPECT_LT(variance(Lax()), 0.5 * variance(Lax({.learning_rate = 0})));
  EXPECT_LT(variance(Rebar({.temperature = 0.05})),
            0.5 * variance(Rebar({.temperature = 0.05, .learning_rate = 0})));
}

TEST(Learning, ABaselineLearnsFromItsInput) {
  const Tensor theta = leaf(0);
  const Learned baseline;
  const auto variance = [&](bool shown) {
    const auto model = [&](Graph& graph, const Estimator& /*estimator*/) {
      const Tensor x = independent(at::randn(50, at::kDouble), 0, "data");
      const Tensor z = graph.sample("z", Bernoulli::from_logits(theta + 0 * x),
                                    ScoreFunction(1, baseline.given(shown ? x : 0 * x)));
      graph.add_cost("cost", z + 100 + 10 * x);
    };
    at::manual_seed(0);
    return check_estimators(model, {theta}, {ScoreFunction()},
                            {.runs = 200, .warmup = 400, .reference = {scalar(0.25)}})
        .checks[0]
        .variance;
  };
  EXPECT_LT(variance(true), 0.05 * variance(false));
}

TEST(Learning, AUsersBaselineLeavesTheModelsGradientAlone) {
  const Tensor theta = leaf(0);
  const Tensor weight = leaf(2);
  const Learned baseline([&](const Tensor& input) { return weight * input; });
  Graph graph;
  const Tensor z =
      graph.sample("z", Bernoulli::from_logits(theta), ScoreFunction(1, baseline.given(theta + 1)));
  graph.add_cost("cost", 0 * z + 5);
  EXPECT_TRUE(close(graph.backward(), scalar(5)));
  EXPECT_TRUE(close(theta.grad(), (unwrap(z) - 0.5) * (5 - 2)));
  EXPECT_TRUE(close(weight.grad(), scalar(2 * (2 - 5))));
}

TEST(Learning, TwoGraphsStayApart) {
  for (const Candidate& candidate : stateful()) {
    const auto gradient = [&](bool with_another) {
      candidate.estimator->load_state_dict(Enumerate().state_dict());
      at::manual_seed(0);
      const Tensor theta = descend(start(), *candidate.estimator, 5).requires_grad_();
      Graph waiting;
      add_model(waiting, theta, *candidate.estimator);
      if (with_another) descend(start(), *candidate.estimator, 3);
      EXPECT_FALSE(theta.grad().defined());
      waiting.backward();
      return theta.grad();
    };
    EXPECT_TRUE(gradient(true).equal(gradient(false))) << candidate.name;
  }
}

TEST(Learning, TenThousandStepsInFlatMemory) {
  at::manual_seed(0);
  const Relax relax;
  Tensor theta = descend(start(), relax, 100);
  const size_t before = mallinfo2().uordblks;
  theta = descend(theta, relax, 10'000);
  EXPECT_LT(mallinfo2().uordblks, before + 100'000);
  EXPECT_LT(theta[0].item<double>(), -2);
  EXPECT_GT(theta[1].item<double>(), 2);
  EXPECT_EQ(relax.state_dict().at("Relax/0/z")[0].item<double>(), 10'100);
}

TEST(Stored, AResumedRunContinuesExactly) {
  const std::string path = ::testing::TempDir() + "state.safetensors";
  for (size_t i = 0; i < stateful().size(); ++i) {
    const auto original = stateful()[i].estimator;
    const Tensor middle = descend(start(), *original, 10);
    original->save(path);
    const StateDict kept = original->state_dict();
    const auto finish = [&](const Estimator& estimator) {
      at::manual_seed(1);
      return descend(middle.detach(), estimator, 10);
    };
    const Tensor expected = finish(*original);
    const auto resumed = stateful()[i].estimator;
    EXPECT_FALSE(finish(*resumed).equal(expected)) << i;
    resumed->load(path);
    EXPECT_TRUE(finish(*resumed).equal(expected)) << i;
    resumed->load_state_dict(kept);
    EXPECT_TRUE(finish(*resumed).equal(expected)) << i;
  }
}

constexpr const char* kSample = "tests/stochastic/estimators/estimator_v1.safetensors";

TEST(Stored, Version1Opens) {
  const ScoreFunction estimator(1, MovingAverage());
  estimator.load(kSample);
  const Tensor theta = leaf(0);
  Graph graph;
  const Tensor z = graph.sample("z", Bernoulli::from_logits(theta), estimator);
  graph.add_cost("cost", 0 * z + 5);
  graph.backward();
  // The file holds an average of 3.
  EXPECT_TRUE(close(theta.grad(), (unwrap(z) - 0.5) * (5 - 3)));
}

TEST(Stored, ALoadThatFailsChangesNothing) {
  const Relax relax;
  descend(start(), relax, 2);
  const StateDict good = relax.state_dict();
  const auto with = [&](const std::string& key, const Tensor& value) {
    StateDict changed = good;
    changed[key] = value;
    return [&relax, changed] { relax.load_state_dict(changed); };
  };
  EXPECT_TRUE(fails([&] { relax.load(kSample); }, {"MovingAverage/0/z", "another kind"}));
  EXPECT_TRUE(fails([&] { relax.load("absent"); }, {"Estimator::load", "absent"}));
  EXPECT_TRUE(fails([&] { relax.load_state_dict({}); }, {"version"}));
  EXPECT_TRUE(fails(with("version", scalar(2)), {"upgrade"}));
  EXPECT_TRUE(fails(with("Relax/1/z", values({std::nan("")})), {"finite"}));
  EXPECT_TRUE(relax.state_dict().at("Relax/0/z").equal(good.at("Relax/0/z")));
  const Relax narrower({.hidden = 2});
  narrower.load_state_dict(good);
  EXPECT_TRUE(fails([&] { descend(start(), narrower, 1); }, {"Relax/0/z", "other options"}));
}

}  // namespace
}  // namespace aleator::test

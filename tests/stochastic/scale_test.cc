// Long graphs: who is credited with what, and how the work grows. Work is counted in operator
// calls.
#include <random>
#include <set>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

TEST(Scale, EachDrawIsCreditedOnceWithEachCostThatDependsOnIt) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::mt19937_64 engine(seed);
    at::manual_seed(seed);
    constexpr int64_t kDraws = 70;
    const Tensor logits = random({kDraws}).requires_grad_();
    Graph graph;
    std::vector<std::pair<Tensor, std::set<int64_t>>> known = {{scalar(1), {}}};
    const auto combined = [&] {
      auto [value, draws] = known[engine() % known.size()];
      const auto& [other, more] =
          known[known.size() - 1 - engine() % std::min<size_t>(4, known.size())];
      draws.insert(more.begin(), more.end());
      return std::pair((value + 2 * other).cos(), draws);
    };
    const Tensor slopes = at::zeros(kDraws, at::kDouble);
    const Tensor credits = at::zeros(kDraws, at::kDouble);
    for (int64_t i = 0; i < kDraws; ++i) {
      auto [parent, draws] = combined();
      const Tensor z = graph.sample("z", Bernoulli::from_logits(logits[i] + parent));
      slopes[i] = average(z - (logits[i] + parent).sigmoid());
      draws.insert(i);
      known.emplace_back(z, draws);
      const auto [cost, credited] = known.emplace_back(combined());
      graph.add_cost("cost", cost);
      for (const int64_t draw : credited) credits[draw] += average(cost);
    }
    if (seed % 2 == 0) graph.backward();
    if (seed % 2 == 1) graph.surrogate().backward();
    ASSERT_TRUE(close(logits.grad(), slopes * credits)) << seed;
  }
}

// How many times as many calls ten times the size takes.
double growth_in_calls(const std::function<void(int64_t)>& work, int64_t size) {
  struct Counter : Mode {
    Values handle(const Call& call) override {
      ++calls;
      return call.run();
    }
    double calls = 0;
  };
  const auto calls = [&](int64_t steps) {
    Counter counter;
    const ModeScope scope(counter);
    work(steps);
    return counter.calls;
  };
  return calls(10 * size) / calls(size);
}

TEST(Scale, TheSurrogateOfInterleavedChainsGrowsLinearly) {
  const auto work = [](int64_t steps) {
    const Tensor theta = leaf(0.1);
    Graph graph(2);
    Tensors states(3, scalar(0));
    for (int64_t step = 0; step < steps; ++step) {
      for (Tensor& state : states) state = graph.sample("z", Bernoulli::from_logits(theta + state));
      graph.add_cost("cost", states[step % 3] - states[(step + 1) % 3]);
    }
    EXPECT_TRUE(graph.surrogate().requires_grad());
  };
  EXPECT_LT(growth_in_calls(work, 30), 13);
}

TEST(Scale, ViewsKeptOfABufferLearnOfLaterWrites) {
  const Tensor buffer = wrap(at::zeros(50, at::kDouble), {});
  Tensors kept;
  for (int64_t i = 0; i < 50; ++i) {
    kept.push_back(buffer[i]);
    kept.back().copy_(tag(scalar(1), std::to_string(i)));
  }
  EXPECT_EQ(tags(kept[0]).size(), 50);
  EXPECT_EQ(tags(buffer * 2).size(), 50);
  EXPECT_TRUE(close(unwrap(buffer.sum()), scalar(50)));
}

TEST(Scale, ADiagramOfAChainHasOneArrowForEachNode) {
  Graph graph;
  Tensor z = scalar(0);
  for (int step = 0; step < 300; ++step) {
    z = graph.sample("z", Bernoulli::from_logits(z));
    graph.add_cost("cost", z);
  }
  EXPECT_EQ(std::ranges::count(graph.dot(), '>'), 299 + 300);
}

TEST(Scale, AResultOverTooManyPlatesIsRefused) {
  Graph graph({.max_elements = 100});
  const auto draw = [&](const std::string& name) {
    return graph.sample(name, Bernoulli::from_logits(leaf(0)), ScoreFunction(5));
  };
  const Tensor pair = draw("a") + draw("b");
  const Tensor third = draw("c");
  const std::vector<std::string> message = {"125 samples", "limit of 100", "particles"};
  EXPECT_TRUE(fails([&] { (void)(pair + third); }, message));
  EXPECT_TRUE(fails([&] { (void)at::stack({pair, third}); }, message));
  EXPECT_TRUE(fails([&] { expand(pair, plates(third)[0]); }, message));
  EXPECT_TRUE(fails(
      [&] { deterministic([](const auto& a, const auto&) { return a; })(pair, third); }, message));
  // Only the plates count.
  EXPECT_EQ(unwrap(pair * at::ones(1000)).numel(), 25'000);
}

TEST(Scale, TokensStackedAtEachStepAreThoseStackedAtTheEnd) {
  const auto search = [](bool at_each_step) {
    at::manual_seed(0);
    const Tensor table = random({4, 4});
    Graph graph;
    Tensors tokens = {at::zeros({}, at::kLong)};
    for (int step = 0; step < 30; ++step) {
      const Tensor logits = table.index_select(0, tokens.back().unsqueeze(0))[0];
      tokens.push_back(
          graph.sample("t", Categorical::from_logits(logits), StochasticBeamSearch(3)));
      if (at_each_step) (void)at::stack(tokens);
    }
    return unwrap(at::stack(tokens));
  };
  EXPECT_TRUE(close(search(true), search(false)));
}

TEST(Scale, ALargeUnorderedSetHasWeightsThatAddUpToOne) {
  at::manual_seed(0);
  const Tensor logits = (2 * random({1000})).requires_grad_();
  const Tensor table = random({1000});
  Graph graph;
  const Tensor z = graph.sample("z", Categorical::from_logits(logits), UnorderedSet(990));
  EXPECT_TRUE(close(unwrap(plates(z)[0].weights()).sum().detach(), scalar(1), 1e-8));
  graph.add_cost("cost", table.take(z));
  // The ten outcomes that are left out have next to no probability.
  const Tensor exact = logits.softmax(0).dot(table);
  EXPECT_TRUE(close(graph.backward(), exact.detach(), 1e-4));
  EXPECT_TRUE(close(logits.grad(), derivative(exact, logits).detach(), 1e-4));
}

TEST(Scale, AProposalOverManyClassesIsCheckedForGaps) {
  const Tensor logits = at::zeros(20'000).requires_grad_();
  const Tensor gap = at::zeros(20'000);
  gap[777] = -std::numeric_limits<double>::infinity();
  const auto draw = [&](const Tensor& proposal) {
    return Graph().sample("z", OneHotCategorical::from_logits(logits),
                          ImportanceSampling(OneHotCategorical::from_logits(proposal), 2));
  };
  EXPECT_EQ(unwrap(draw(logits.detach())).sum().item<double>(), 2);
  EXPECT_TRUE(fails([&] { draw(gap); }, {"ImportanceSampling", "proposal"}));
}

}  // namespace
}  // namespace aleator::test

#include <ATen/core/grad_mode.h>
#include <pthread.h>

#include <thread>

#include "benchmarks/steps.h"
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

Bernoulli coin(const Tensor& logit) { return Bernoulli::from_logits(logit); }

TEST(Graph, DrawsOnceForEachIndexAndAddsAPlateForSeveralSamples) {
  const Plate data("data", 3);
  Graph graph;
  const Tensor logits = independent(random({3, 5}), 0, data);
  const Tensor one = graph.sample("one", coin(logits));
  const Tensor four = graph.sample("four", coin(one), ScoreFunction({.samples = 4}));
  EXPECT_THAT(plates(one), ElementsAre(data));
  EXPECT_THAT(four.sizes(), ElementsAre(5));
  EXPECT_THAT(unwrap(four).sizes(), ElementsAre(3, 4, 5));
  EXPECT_THAT(tags(four), ElementsAre("four", "one"));
}

TEST(Graph, ParticlesShareOnePlate) {
  Graph graph({.particles = 8});
  const Tensor a = graph.sample("a", Normal(0.0, 1.0));
  const Tensor b = graph.sample("b", Normal(a, 1.0));
  const Tensor c = graph.sample("c", coin(scalar(0)));
  EXPECT_THAT(plates(a + b + c), ElementsAre(*graph.particles()));
  EXPECT_EQ(std::get<0>(at::_unique(unwrap(b - a))).numel(), 8);
}

TEST(Graph, AUsersDistributionGetsNoiseForEachIndex) {
  struct Shifted : Distribution {
    Shifted(Tensor loc, std::function<Tensor(at::IntArrayRef)> noise)
        : Distribution({}), loc(std::move(loc)), noise(std::move(noise)) {}
    std::string name() const override { return "Shifted"; }
    Tensors parameters() const override { return {loc}; }
    bool has_rsample() const override { return true; }
    Tensor log_prob(const Tensor& value) const override { return Normal(loc, 1.0).log_prob(value); }
    Tensor draw(at::IntArrayRef shape, const OptionalGenerator& /*generator*/) const override {
      return loc + noise(shape);
    }
    Tensor loc;
    std::function<Tensor(at::IntArrayRef)> noise;
  };
  const Tensor loc = independent(at::zeros(10'000), 0, "data");
  Graph graph;
  for (const Shifted& shifted :
       {Shifted(loc, [](at::IntArrayRef shape) { return at::randn(shape); }),
        Shifted(loc, [](at::IntArrayRef shape) { return at::empty(shape).normal_(); }),
        Shifted(loc, [](at::IntArrayRef shape) { return at::normal(at::zeros(shape), 1.0); })}) {
    EXPECT_TRUE(has_variance(unwrap(graph.sample("z", shifted)), 1));
  }
}

TEST(Graph, ACostCreditsOnlyTheDrawsItDependsOn) {
  const Tensor a = leaf(0);
  const Tensor b = leaf(0);
  Graph graph;
  const Tensor u = graph.sample("u", coin(a));
  const Tensor v = graph.sample("v", coin(b));
  graph.add_cost("small", u + 1);
  graph.add_cost("large", v + 100);
  graph.add_cost("plain", scalar(1000));
  EXPECT_TRUE(close(graph.backward(), unwrap(u + v + 1101)));
  EXPECT_TRUE(close(a.grad(), unwrap((u + 1) * (u - 0.5))));
  EXPECT_TRUE(close(b.grad(), unwrap((v + 100) * (v - 0.5))));
}

TEST(Graph, OnlyReadingAValueIsControlFlow) {
  Graph graph;
  const Tensor z = graph.sample("z", coin(leaf(0)));
  const auto next_tags = [&] { return tags(graph.sample("next", coin(scalar(0)))); };
  (void)to_string(z);
  (void)unwrap(z).item<double>();
  (void)Bernoulli::from_probs(z).log_prob(z);
  (void)z.view(1).index({at::tensor({1}).to(at::kBool)});
  EXPECT_THAT(next_tags(), ElementsAre("next"));
  (void)z.item<double>();
  EXPECT_THAT(next_tags(), ElementsAre("next", "z"));
}

TEST(Graph, DetachEndsThePathwiseGradientButNotTheScore) {
  const Tensor mu = leaf(1);
  Graph pathwise;
  pathwise.add_cost("cost", pathwise.sample("z", Normal(mu, 1.0)).detach());
  pathwise.backward();
  EXPECT_FALSE(mu.grad().defined());

  Graph score;
  const Tensor z = score.sample("z", Normal(mu, 1.0), ScoreFunction());
  score.add_cost("cost", z.detach());
  score.backward();
  EXPECT_TRUE(close(mu.grad(), unwrap(z * (z - 1))));
}

TEST(Graph, ACostKeepsTheValueItHadWhenAdded) {
  Graph graph;
  Tensor total = values({1});
  graph.add_cost("first", total);
  total += 1;
  graph.add_cost("second", total);
  graph.add_cost("count", at::scalar_tensor(4, at::kLong));
  EXPECT_TRUE(close(graph.surrogate(), scalar(7)));
}

TEST(Enumerate, WeighsALaterDrawByAnEarlierOne) {
  for (const double probability : {0.3, 0.0, 1.0}) {
    const Tensor p = leaf(probability);
    Graph graph;
    const Tensor u = graph.sample("u", Bernoulli::from_probs(p), Enumerate());
    graph.add_cost("v", graph.sample("v", Bernoulli::from_probs(0.2 + 0.7 * u), Enumerate()));
    EXPECT_TRUE(close(graph.backward(), scalar(0.2 + 0.7 * probability)));
    EXPECT_TRUE(close(p.grad(), scalar(0.7)));
  }
}

TEST(Enumerate, IgnoresTheCostOfAnImpossibleOutcome) {
  const Tensor theta = leaf(0);
  Graph graph;
  const Tensor k = graph.sample("k", Categorical::from_probs(values({1, 0})), Enumerate());
  const Tensor z = graph.sample("z", coin(theta), ScoreFunction(2));
  graph.add_cost("cost", values({2, INFINITY}).take(k) + 0 * z);
  EXPECT_TRUE(close(graph.backward(), scalar(2)));
  EXPECT_TRUE(close(theta.grad(), scalar(0)));
}

TEST(Enumerate, CoversTheJointSupportOfOneHotVectors) {
  const Tensor logits = random({2, 3}).requires_grad_();
  const Tensor table = random({3, 3});
  Graph graph;
  const Tensor z = graph.sample("z", OneHotCategorical::from_logits(logits), Enumerate());
  graph.add_cost("cost", z[0].matmul(table).dot(z[1]));
  EXPECT_EQ(plates(z).at(0).size(), 9);
  const Tensor expected = logits.softmax(1)[0].matmul(table).dot(logits.softmax(1)[1]);
  EXPECT_TRUE(close(derivative(graph.surrogate(), logits), derivative(expected, logits)));
}

TEST(Enumerate, RefusesToCoupleData) {
  const Plate data("data", 2);
  Graph graph;
  const Tensor z = graph.sample("z", coin(independent(values({0, 1}), 0, data)), Enumerate());
  EXPECT_TRUE(fails([&] { sum(z, data); }, {"data (2)", "reduce z first"}));
}

TEST(Graph, BadInputIsNamed) {
  Graph graph({.max_elements = 100});
  const auto z = coin(leaf(0));
  EXPECT_TRUE(fails([] { Graph(0); }, {"Graph", "particles"}));
  EXPECT_TRUE(fails([] { ScoreFunction(0); }, {"ScoreFunction", "samples"}));
  EXPECT_TRUE(fails([] { Pathwise(-1); }, {"Pathwise", "samples"}));
  EXPECT_TRUE(fails([] { MovingAverage(1); }, {"MovingAverage", "decay"}));
  EXPECT_TRUE(fails([&] { (void)graph.surrogate(); }, {"no cost"}));
  EXPECT_TRUE(fails([&] { graph.add_cost("c", random({2})); }, {"'c'", "[2]", "sum()"}));
  EXPECT_TRUE(
      fails([&] { graph.sample("z", z, Pathwise()); }, {"'z'", "Bernoulli", "ScoreFunction"}));
  EXPECT_TRUE(fails([&] { graph.sample("z", Normal(0.0, 1.0), Enumerate()); }, {"'z'", "Normal"}));
  EXPECT_TRUE(fails([&] { graph.sample("z", z, ScoreFunction(1, LeaveOneOut())); }, {"2 samples"}));
  EXPECT_TRUE(
      fails([&] { graph.sample("z", coin(random({2000})), Enumerate()); }, {"limit of 100"}));
  const Tensor first = graph.sample("first", z, ScoreFunction(11));
  EXPECT_TRUE(fails([&] { graph.sample("second", coin(first), ScoreFunction(10)); },
                    {"'second'", "first (11)", "particles"}));
  graph.add_cost("c", first);
  EXPECT_TRUE(close(graph.surrogate(), unwrap(first).mean()));
  const at::NoGradGuard no_grad;
  EXPECT_TRUE(fails([&] { graph.backward(); }, {"backward", "surrogate()"}));
}

TEST(Graph, TwoAliveLeaveEachOtherAlone) {
  const Tensor a = leaf(0);
  const Tensor b = leaf(0);
  Graph first;
  Graph second;
  const Tensor u = first.sample("z", coin(a));
  const Tensor v = second.sample("z", coin(b));
  (void)u.item<double>();
  first.add_cost("cost", u + 1);
  second.add_cost("cost", v + 1);
  EXPECT_TRUE(
      fails([&] { second.add_cost("both", u + v); }, {"'both'", "another graph", "unwrap"}));
  first.backward();
  EXPECT_FALSE(b.grad().defined());
  second.backward();
  EXPECT_TRUE(close(a.grad(), unwrap((u + 1) * (u - 0.5))));
  EXPECT_TRUE(close(b.grad(), unwrap((v + 1) * (v - 0.5))));
}

TEST(Graph, OnSeparateThreadsGiveWhatTheyGiveAlone) {
  const Tensor shared = tag(independent(random({4, 3}), 0, "data"), "shared");
  const auto train = [&](uint64_t seed) {
    const at::Generator generator = at::detail::createCPUGenerator(seed);
    Tensor theta = values({0, 0, 0});
    for (int step = 0; step < 200; ++step) {
      theta.requires_grad_();
      Graph graph({.generator = generator});
      const Tensor z = graph.sample("z", coin(theta + shared.view({3})), ScoreFunction(3));
      graph.add_cost("cost", (z.flip(0).roll(1).diag() - shared[0]).square().sum());
      graph.backward();
      theta = (theta - 0.1 * theta.grad()).detach();
    }
    return theta;
  };
  Tensors together(2);
  std::thread other([&] { together[0] = train(1); });
  together[1] = train(2);
  other.join();
  EXPECT_TRUE(close(together[0], train(1), 0));
  EXPECT_TRUE(close(together[1], train(2), 0));
  EXPECT_FALSE(close(together[0], together[1]));
}

void* long_chain(void* /*unused*/) {
  constexpr int kSteps = 10'000;
  const Tensor theta = leaf(0);
  Graph graph;
  Tensor state = scalar(0);
  double score = 0;
  double expected = 0;
  for (int step = 0; step < kSteps; ++step) {
    state = graph.sample("z", coin(theta + 0 * state));
    graph.add_cost("cost", state);
    const auto value = unwrap(state).item<double>();
    score += value - 0.5;
    expected += value * score;
  }
  graph.backward();
  EXPECT_TRUE(close(theta.grad(), scalar(expected)));
  return nullptr;
}

TEST(Graph, ALongChainFitsASmallStack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} * 1024);
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, &long_chain, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Graph, StepsMatchTheHandWrittenOnesWithoutLooping) {
  const LoopLog log({.forbid = true});
  at::manual_seed(0);
  EXPECT_LT(benchmarks::three_coins_step()->gradient_mismatch(), 1e-3);
  EXPECT_LT(benchmarks::vae_step()->gradient_mismatch(), 1e-3);
  EXPECT_LT(benchmarks::ppo_step()->gradient_mismatch(), 1e-3);
  using enum benchmarks::Shape;
  for (const auto shape : {kIndependent, kChain, kTwoChains, kFanIn, kReversedSum}) {
    EXPECT_LT(benchmarks::sequence_step(50, shape)->gradient_mismatch(), 1e-3);
  }
}

}  // namespace
}  // namespace aleator::test

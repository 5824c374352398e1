#include <torch/csrc/autograd/autograd.h>

#include <thread>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using ::testing::Contains;
using ::testing::Not;

std::vector<std::string> names_in(const Trace& trace) {
  std::vector<std::string> names;
  for (const TracedCall& call : trace.calls) names.emplace_back(call.name);
  return names;
}

TEST(Trace, RecordsCallsAsTheUserMadeThem) {
  const Tensor x = random({4, 3});
  const Tensor weight = random({2, 3}).requires_grad_();
  Trace trace;
  const Tensor y = at::linear(x, weight).add(x.sum(), 2.5);
  trace.stop();
  (void)y.neg();

  ASSERT_THAT(names_in(trace),
              ::testing::UnorderedElementsAre("aten::linear", "aten::sum", "aten::add"));
  const TracedCall& linear = *std::ranges::find(trace.calls, "aten::linear", &TracedCall::name);
  const TracedCall& add = trace.calls.back();
  EXPECT_EQ(add.overload, "Tensor");
  EXPECT_EQ(add.arguments()[2].name, "alpha");
  EXPECT_EQ(add.arguments()[2].value.toDouble(), 2.5);
  EXPECT_EQ(add.inputs()[0].id, linear.outputs()[0].id);
  EXPECT_THAT(linear.outputs()[0].shape, ElementsAre(4, 2));
  EXPECT_EQ(linear.outputs()[0].dtype, at::kDouble);
  EXPECT_FALSE(linear.inputs()[0].requires_grad);
  EXPECT_TRUE(linear.inputs()[1].requires_grad);
  EXPECT_GT(linear.duration.count(), 0);
  EXPECT_GE(add.start, linear.start + linear.duration);
}

TEST(Trace, ShowsPlatesAndTagsAsTheyWereAtEachCall) {
  const Plate plate("n", 3);
  const Tensor x = tag(wrap(random({3, 2}), plate), "x").clone();
  const Tensor y = tag(random({2}), "y");
  Trace trace;
  x.add_(y);
  x.unsqueeze_(0);

  const TracedCall& write = trace.calls[0];
  EXPECT_THAT(write.inputs()[0].property("tags"), ElementsAre("x"));
  EXPECT_THAT(write.outputs()[0].property("tags"), ElementsAre("x", "y"));
  EXPECT_THAT(write.inputs()[0].property("plates"), ElementsAre("n (3)"));
  EXPECT_THAT(write.inputs()[0].wrappers, ElementsAre("tracked"));
  EXPECT_THAT(trace.calls[1].inputs()[0].shape, ElementsAre(2));
  EXPECT_THAT(trace.calls[1].outputs()[0].shape, ElementsAre(1, 2));
}

TEST(Trace, FollowsWritesThroughAliases) {
  const Tensor base = random({4});
  Trace trace;
  base.slice(0, 0, 2).zero_();
  at::_foreach_mul_({base}, 2);
  (void)base.sum();
  EXPECT_EQ(trace.calls[1].inputs()[0].writer, std::nullopt);
  EXPECT_EQ(trace.calls[2].inputs()[0].writer, 1);
  EXPECT_EQ(trace.calls[3].inputs()[0].writer, 2);
}

TEST(Trace, NeverTakesANewTensorForADeadOne) {
  std::array<double, 1> memory = {1};
  Trace trace;
  for (int i = 0; i < 200; ++i) (void)at::from_blob(memory.data(), {1}, at::kDouble).neg();
  std::set<int64_t> ids;
  for (const TracedCall& call : trace.calls)
    ids.insert({call.inputs()[0].id, call.outputs()[0].id});
  EXPECT_EQ(ids.size(), 400);
}

TEST(Trace, CallsThatDifferInOneDetailAreToldApart) {
  const Tensor x = random({2});
  const std::vector<at::Scalar> numbers = {0.0, -0.0, 1, 1.0, true, 1.0000000000000002};
  Trace trace;
  for (int round = 0; round < 2; ++round) {
    for (const at::Scalar& number : numbers) (void)x.mul(number);
  }
  std::vector<std::string> texts;
  for (size_t i = 6; i < 12; ++i) texts.push_back(trace.calls[i].arguments()[1].text);
  EXPECT_THAT(texts, ElementsAre("0.0", "-0.0", "1", "1.0", "True", "1.0000000000000002"));
}

TEST(Trace, KeepsNoTensorAliveUnlessAsked) {
  int freed = 0;
  std::array<double, 2> memory = {0.25, 0.75};
  const auto step = [&] {
    const Tensor x = at::from_blob(memory.data(), {2}, [&](void*) { ++freed; }, at::kDouble);
    (void)mean(wrap(x, Plate("weighted", 2, x)).exp(), Plate("other", 2));
    (void)at::cat({x, x.mul_(1)});
  };
  Trace light;
  step();
  EXPECT_EQ(freed, 1);
  EXPECT_FALSE(light.calls.back().inputs()[0].value.defined());

  const Tensor x = values({1, 2});
  Trace heavy({.keep_tensors = true});
  x.mul_(3);
  heavy.stop();
  EXPECT_TRUE(close(heavy.calls[0].inputs()[0].value, values({1, 2})));
  EXPECT_TRUE(close(heavy.calls[0].outputs()[0].value, values({3, 6})));
}

TEST(Trace, ACallOutlivesItsTrace) {
  const Tensor x = tag(random({2}), "x");
  std::optional<TracedCall> kept;
  {
    const Trace trace;
    const NamedScope scope("inner");
    (void)x.exp();
    kept = trace.calls[0];
  }
  EXPECT_EQ(c10::str(*kept), "aten::exp(%0) -> %1: float64[2] {tags: x}");
  EXPECT_THAT(kept->scopes(), ElementsAre("inner"));
}

TEST(Trace, FiltersAndKeepsTheNewest) {
  const Tensor x = random({2});
  const auto work = [&] { (void)x.sin().sinh().cos().cosh().exp(); };
  const auto kept = [&](const Trace::Options& options) {
    const Trace trace(options);
    work();
    return names_in(trace);
  };
  EXPECT_THAT(kept({.only = {"aten::sin*", "*exp"}, .skip = {"*h"}}),
              ElementsAre("aten::sin", "aten::exp"));
  EXPECT_THAT(kept({.filter = [](const TracedCall& call) { return call.index % 4 == 0; }}),
              ElementsAre("aten::sin", "aten::exp"));

  const Trace ring({.capacity = 2});
  work();
  EXPECT_THAT(names_in(ring), ElementsAre("aten::cosh", "aten::exp"));
  EXPECT_EQ(ring.dropped, 3);
  EXPECT_EQ(ring.calls[0].index, 3);
  EXPECT_TRUE(fails([] { Trace({.capacity = 0}); }, {"Trace", "capacity"}));
}

TEST(Trace, RecordsACallThatThrewAndGoesOn) {
  const Tensor x = random({2});
  const Tensor y = random({3});
  const Trace trace;
  EXPECT_THROW((void)x.add(y), c10::Error);
  EXPECT_THROW((void)wrap(x, Plate("n", 5)), c10::Error);
  (void)x.neg();
  ASSERT_THAT(names_in(trace), ElementsAre("aten::add", "aleator::wrap", "aten::neg"));
  EXPECT_TRUE(trace.calls[0].failed && trace.calls[1].failed && !trace.calls[2].failed);
}

TEST(Trace, IncludesTheBackwardPassOnRequest) {
  const Tensor x = leaf(2);
  const Trace forward;
  const Trace both({.backward = true});
  Graph graph;
  graph.add_cost("c", x.sin());
  graph.backward();

  EXPECT_THAT(names_in(forward),
              ElementsAre("aten::sin", "aleator::add_cost", "aleator::backward"));
  const auto cosine = std::ranges::find(both.calls, "aten::cos", &TracedCall::name);
  ASSERT_NE(cosine, both.calls.end());
  EXPECT_TRUE(cosine->in_backward);
  EXPECT_THAT(cosine->scopes(), ElementsAre("SinBackward0"));
  EXPECT_EQ(cosine->inputs()[0].id, both.calls[0].inputs()[0].id);
}

TEST(Trace, RecordsOtherThreadsOnlyIfTheyJoin) {
  const Tensor x = random({2});
  Trace trace({.filter = [](const TracedCall& /*call*/) { return true; }});
  std::vector<std::thread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&] {
      (void)x.exp();
      const Trace::Join join(trace);
      for (int k = 0; k < 500; ++k) (void)x.neg();
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(names_in(trace),
              ::testing::AllOf(::testing::SizeIs(1500), ::testing::Each("aten::neg")));
  EXPECT_TRUE(std::ranges::is_sorted(trace.calls, {}, &TracedCall::index));
  std::map<int32_t, int> counts;
  for (const TracedCall& call : trace.calls) ++counts[call.thread];
  EXPECT_EQ(counts, (std::map<int32_t, int>{{1, 500}, {2, 500}, {3, 500}}));
}

TEST(Trace, ChangesNoResultAndNoRandomStream) {
  const auto step = [] {
    at::manual_seed(5);
    const Tensor weight = random({3, 3}).requires_grad_();
    Graph graph;
    const Tensor x = at::dropout(independent(random({4, 3}), 0, "data"), 0.5, true);
    const Tensor z =
        graph.sample("z", Bernoulli::from_logits(at::linear(x, weight)), ScoreFunction(3));
    graph.add_cost("c", graph.sample("e", Normal(z.matmul(weight), 1.0)).square().sum());
    return at::cat({graph.backward().view(1), weight.grad().flatten(), random({4})});
  };
  const Tensor plain = step();
  Trace trace({.backward = true, .keep_tensors = true});
  const Tensor traced = step();
  trace.stop();
  EXPECT_TRUE(at::equal(plain, traced));
  EXPECT_THAT(names_in(trace), Contains("aleator::sample").Times(2));
  EXPECT_THAT(names_in(trace), Not(Contains("aleator::rand_like")));
}

}  // namespace
}  // namespace aleator::test

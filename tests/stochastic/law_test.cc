// The gradient law, a graph's scope, and the ways back in, from C++. The Python tests have more
// models.
#include <thread>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using ::testing::HasSubstr;

struct Heard : c10::WarningHandler {
  void process(const c10::Warning& warning) override { messages.push_back(warning.msg()); }
  std::vector<std::string> messages;
  c10::WarningUtils::WarningHandlerGuard guard{this};
};

TEST(GradientLaw, ThrowsOrOnRequestWarnsOnceThroughTorchsHandler) {
  const auto model = [](Graph graph) {
    const Tensor theta = leaf(0.3);
    const Tensor z = graph.sample("z", Bernoulli::from_logits(theta), ScoreFunction(4));
    for (int i = 0; i < 3; ++i) graph.add_cost("cost", wrap(unwrap(z) * 2, plates(z)));
    graph.backward();
  };
  const Heard heard;
  model(Graph({.strict = false}));
  EXPECT_THAT(heard.messages, ElementsAre(HasSubstr("depends_on")));
  EXPECT_TRUE(fails([&] { model(Graph()); }, {"'z'", "depends_on"}));
}

TEST(GradientLaw, TheWaysBackInGiveTheGradientOfTrackedCode) {
  const auto gradient = [](const std::function<Tensor(const Tensor&, const Tensor&)>& add) {
    at::manual_seed(0);
    const Tensor theta = leaf(0.3);
    Graph graph({.particles = 16, .strict = true});
    graph.add_cost("constant", 2);
    const Tensor a = graph.sample("a", Bernoulli::from_logits(theta));
    graph.add_cost("cost", add(a, graph.sample("b", Bernoulli::from_logits(2 * theta))));
    EXPECT_TRUE(close(graph.costs().at("cost") + 2, graph.backward()));
    return theta.grad();
  };
  const Tensor expected = gradient([](const Tensor& a, const Tensor& b) { return a + b; });
  EXPECT_TRUE(close(gradient([](const Tensor& a, const Tensor& b) {
                      return depends_on(wrap(unwrap(a) + unwrap(b), plates(a)), a, b);
                    }),
                    expected));
  EXPECT_TRUE(close(gradient([](const Tensor& a, const Tensor& b) {
                      const auto step = stateful([total = scalar(0)](const Tensor& x) mutable {
                        return total = total + x;
                      });
                      step(a);
                      return step(b);
                    }),
                    expected));
}

TEST(GraphScope, ScoresTorchsSamplersAndOurOwn) {
  at::manual_seed(0);
  const Tensor p = values({0.3, 0.6}).requires_grad_();
  Graph graph({.strict = true});
  Tensor coins;
  Tensor wait;
  {
    const GraphScope scope(graph);
    coins = at::bernoulli(p);
    wait = Exponential(p[0]).sample();
    graph.add_cost("cost", coins.sum() + wait);
  }
  const Tensor cost = graph.backward();
  Tensor score = (unwrap(coins) - p) / (p * (1 - p));
  score[0] += 1 / p[0] - unwrap(wait);
  EXPECT_TRUE(close(p.grad(), (cost * score).detach()));
  EXPECT_THAT(tags(at::bernoulli(p)), IsEmpty());
}

TEST(GraphScope, NoiseIsIndependentAlongThePlatesThatItMeets) {
  at::manual_seed(0);
  const Tensor scale = leaf(2);
  Graph graph({.strict = true});
  Tensor z;
  {
    const GraphScope scope(graph);
    z = at::randn({}, at::kDouble) * scale + independent(at::zeros(4000, at::kDouble), 0, "data");
    graph.add_cost("cost", z.square());
  }
  const Tensor cost = graph.backward();
  EXPECT_TRUE(has_variance(unwrap(z).detach(), 4));
  EXPECT_TRUE(close(scale.grad(), cost));
  EXPECT_TRUE(close(average(z.square()), cost));
}

TEST(GraphScope, MayOutliveItsGraph) {
  auto graph = std::make_unique<Graph>();
  const GraphScope scope(*graph);
  graph.reset();
  EXPECT_THAT(tags(at::bernoulli(leaf(0.5))), ElementsAre("Bernoulli"));
}

TEST(Threads, MayWriteToOneBuffer) {
  const Tensor buffer = wrap(at::zeros(4, at::kDouble), {});
  {
    std::vector<std::jthread> threads;
    for (int row = 0; row < 4; ++row) {
      threads.emplace_back([&buffer, row] {
        for (int i = 0; i < 300; ++i) buffer[row].add_(tag(scalar(1), c10::str(row, " ", i % 20)));
      });
    }
  }
  EXPECT_TRUE(close(unwrap(buffer), values({300, 300, 300, 300})));
  EXPECT_EQ(tags(buffer).size(), 80);
}

}  // namespace
}  // namespace aleator::test

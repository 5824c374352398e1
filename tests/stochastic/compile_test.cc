// Compiled steps against the same steps uncompiled, which are libtorch's own kernels.
#include <torch/nn/modules/dropout.h>

#include <array>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

TEST(Compile, AReplayReadsParametersAndDrawsAsTheStepWould) {
  const auto train = [](bool compiles) {
    at::manual_seed(0);
    const Tensor theta = leaf(0.2);
    const ScoreFunction scored(1, MovingAverage());
    const Coupled coupled;
    const std::array<const Estimator*, 2> estimators{&scored, &coupled};
    int runs = 0;
    const CompiledStep::Model model = [&](Graph& graph, const Tensors& inputs) {
      ++runs;
      Tensor x = inputs[0];
      for (int step = 0; step < 20; ++step) {
        x = x + graph.sample("count", Poisson((theta - x / 9).exp()), *estimators.at(step % 2));
        graph.add_cost("x", x.sin());
      }
    };
    const CompiledStep step = compile(model, {.particles = 3});
    Tensors seen;
    for (int number = 0; number < 8; ++number) {
      Graph graph(3);
      if (!compiles) model(graph, {scalar(number)});
      seen.push_back(compiles ? step({scalar(number)}) : graph.backward());
      seen.push_back(theta.grad().clone());
      theta.data().sub_(theta.grad().tanh(), 0.1);
    }
    EXPECT_EQ(runs, compiles ? 3 : 8);
    return at::stack(seen);
  };
  EXPECT_TRUE(close(train(true), train(false), 1e-6));
}

TEST(Compile, AModuleInAnotherModeRecordsAgain) {
  torch::nn::Dropout dropout(0.5);
  const Tensor theta = at::ones(1000, at::kDouble).requires_grad_();
  const CompiledStep step =
      compile([&](Graph& graph, const Tensors&) { graph.add_cost("c", dropout(theta).amax(0)); },
              {.modules = {dropout.ptr()}});
  for (const bool trains : {true, false, true, false}) {
    dropout->train(trains);
    EXPECT_EQ(step().item<double>(), trains ? 2 : 1);
  }
  EXPECT_EQ(step.recordings(), 2);
}

TEST(Compile, ATensorThatNoOperatorFilledIsNeverFrozen) {
  const Tensor theta = leaf(1);
  double number = 0;
  const CompiledStep step = compile([&](Graph& graph, const Tensors&) {
    graph.add_cost("c", (theta * values({++number, 1})).sum());
  });
  for (int call = 1; call < 4; ++call) EXPECT_EQ(step().item<double>(), call + 1);
  EXPECT_THAT(step.why_uncompiled(), ::testing::HasSubstr("filled without an operator"));
  EXPECT_FALSE(step.verify());
}

// Calls a step until it throws, and returns the error.
std::string first_error(const CompiledStep& step) {
  try {
    for (int call = 0; call < 1'000'000; ++call) step();
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  }
  return "";
}

TEST(Compile, AVariableThatChangesUnseenIsFound) {
  const Tensor theta = at::ones(1 << 12, at::kDouble).requires_grad_();
  const Tensor first = scalar(1);
  Tensor scale;
  double number = 0;
  torch::nn::Dropout dropout(0.5);
  const std::vector<std::pair<std::function<void()>, std::string>> changes = {
      {[&] { number = 2.5; }, "2.5"},
      {[&] { scale = scalar(2); }, "reads another tensor"},
      {[&] { dropout->train(); }, "it calls"}};
  for (const auto& [change, words] : changes) {
    scale = first;
    number = 1;
    dropout->eval();
    const CompiledStep::Model model = [&](Graph& graph, const Tensors&) {
      graph.add_cost("c", dropout(theta * scale * number).sum());
    };
    const CompiledStep step = compile(model);
    for (int call = 0; call < 5; ++call) step();
    change();
    EXPECT_THAT(first_error(step), ::testing::AllOf(::testing::HasSubstr("may have been stale"),
                                                    ::testing::HasSubstr(words)));
    Graph graph;
    at::manual_seed(0);
    model(graph, {});
    at::manual_seed(0);
    EXPECT_TRUE(close(step(), graph.backward()));
  }
}

TEST(Compile, ANumberThatChangesInEachStepIsNeverReplayed) {
  const Tensor theta = leaf(1);
  int calls = 0;
  const CompiledStep step =
      compile([&](Graph& graph, const Tensors&) { graph.add_cost("c", theta * (++calls / 2)); });
  for (int call = 1; call < 50; ++call) EXPECT_EQ(step().item<int>(), call / 2);
}

TEST(Compile, AWriteThroughAPointerIsFoundAtOnce) {
  const Tensor theta = leaf(1);
  const CompiledStep step = compile([&](Graph& graph, const Tensors& inputs) {
    const Tensor out = at::zeros({}, at::kDouble);
    *out.data_ptr<double>() = *inputs[0].data_ptr<double>();
    graph.add_cost("c", theta * out);
  });
  for (const double x : {1, 1, 1, 2}) EXPECT_EQ(step({scalar(x)}).item<double>(), x);
  EXPECT_THAT(step.why_uncompiled(), ::testing::HasSubstr("through a pointer"));
}

TEST(Compile, ASavedStepGoesOnAsTheStepDoes) {
  const Tensor theta = leaf(0.2);
  const CompiledStep step = compile(
      [&](Graph& graph, const Tensors& inputs) {
        const Tensor z = graph.sample("z", Bernoulli::from_logits(theta));
        graph.add_cost("c", z * inputs[0]);
        return Tensors{z};
      },
      {.particles = 8});
  ASSERT_TRUE(step.verify({scalar(1)}));
  const std::string path = ::testing::TempDir() + "step";
  EXPECT_TRUE(fails([&] { step.save(path, {{"x"}, {{"theta", theta}}}); }, {"1 results, but 0"}));
  step.save(path, {{"x"}, {{"theta", theta}}, {"z"}});
  const LoadedStep loaded = LoadedStep::load(path);
  for (int call = 0; call < 3; ++call) {
    at::manual_seed(call);
    const Tensor cost = step({scalar(call)});
    at::manual_seed(call);
    EXPECT_TRUE(close(loaded({{"x", scalar(call)}}), cost));
    EXPECT_TRUE(close(loaded.results().at("z"), step.result()[0]));
  }
  EXPECT_TRUE(close(loaded.trained()[0].grad(), theta.grad()));
  EXPECT_TRUE(fails([&] { loaded({{"y", scalar(1)}}); }, {"no input \"y\""}));
}

// The sample was saved from Python after two steps, and must never be made again. Its model draws
// z from Bernoulli(logits=theta * x) by Enumerate and u by `randn`, adds 1 to the buffer
// `steps`, has the cost (z * [1, 2]).sum(), and returns u.
TEST(Compile, AStepOfVersion1Opens) {
  const LoadedStep step = LoadedStep::load("tests/stochastic/step_v1.safetensors");
  const Tensor theta = at::tensor({0.5F, -1.0F}).requires_grad_();
  const Tensor x = at::tensor({2.0F, 3.0F});
  const Tensor expected = ((theta * x).sigmoid() * at::tensor({1.0F, 2.0F})).sum();
  for (int call = 0; call < 3; ++call) {
    at::manual_seed(call);
    EXPECT_TRUE(close(step({{"x", x}}), expected.detach(), 1e-6));
    at::manual_seed(call);
    EXPECT_TRUE(close(step.results().at("result"), at::randn({}), 1e-6));
  }
  EXPECT_TRUE(close(step.parameters().at("theta").grad(), 3 * derivative(expected, theta), 1e-5));
  EXPECT_EQ(step.parameters().at("steps").item<int>(), 5);
  EXPECT_EQ(step.costs().count("cost"), 1);
}

TEST(Compile, AnIndexOutOfRangeGivesTorchsError) {
  const Tensor table = random({3}).requires_grad_();
  const CompiledStep step = compile([&](Graph& graph, const Tensors& inputs) {
    graph.add_cost("c", table.gather(0, inputs[0]));
  });
  for (const int64_t index : {0, 2})
    EXPECT_TRUE(close(step({at::full(1, index, at::kLong)}), table[index].detach()));
  for (const int64_t index : {3, -1})
    EXPECT_TRUE(fails([&] { step({at::full(1, index, at::kLong)}); }, {"out of bounds"}));
  EXPECT_TRUE(close(table.grad(), values({1, 0, 1})));
}

}  // namespace
}  // namespace aleator::test

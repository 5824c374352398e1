// Compiled steps against the same steps uncompiled, which are libtorch's own kernels.
#include <torch/nn/modules/dropout.h>

#include <array>
#include <random>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using Operation = std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>;

#define OPERATION(...)                                                                      \
  [](const Tensor& a, [[maybe_unused]] const Tensor& b, [[maybe_unused]] const Tensor& c) { \
    return Tensor(__VA_ARGS__);                                                             \
  }

// Indices along a dimension of `t` that follow the values of `like`.
Tensor places(const Tensor& like, int64_t size) {
  return like.detach().to(at::kDouble).nan_to_num(0, 0, 0).mul(7.3).to(at::kLong).remainder(size);
}

// Every operator that has a loop, the views, and a few that stay calls.
std::vector<Operation> operations() {
  return {OPERATION(-a),
          OPERATION(a.abs()),
          OPERATION(a.sgn()),
          OPERATION(a.relu()),
          OPERATION(a.reciprocal()),
          OPERATION(a.isnan()),
          OPERATION(a.logical_not()),
          OPERATION((a * 1.37).floor()),
          OPERATION(a.sqrt()),
          OPERATION(a.exp()),
          OPERATION(a.expm1()),
          OPERATION(a.log()),
          OPERATION(a.log1p()),
          OPERATION(a.abs().lgamma()),
          OPERATION(a.sin()),
          OPERATION(a.cos()),
          OPERATION(a.tanh()),
          OPERATION(a.sigmoid()),
          OPERATION(at::log_sigmoid(a)),
          OPERATION(a.square()),
          OPERATION(a.pow(3)),
          OPERATION(a.pow(0.5)),
          OPERATION(a.pow(b)),
          OPERATION(at::pow(2, a)),
          OPERATION(a + b),
          OPERATION(a - b),
          OPERATION(a * b),
          OPERATION(a / b),
          OPERATION(a / 3),
          OPERATION(a * 0.3),
          OPERATION(a.add(b, 2)),
          OPERATION(a.sub(b, 0.5)),
          OPERATION(at::rsub(a, 1, -2)),
          OPERATION(a.div(2, "floor")),
          OPERATION(a.maximum(b)),
          OPERATION(a.minimum(b)),
          OPERATION(a.clamp(-0.5, 1)),
          OPERATION(a.clamp(b, c)),
          OPERATION(a.clamp(std::nullopt, 1)),
          OPERATION(a.clamp_min(0)),
          OPERATION(a.clamp_max(b)),
          OPERATION(a.addcmul(b, c)),
          OPERATION(a == b),
          OPERATION(a != 0),
          OPERATION(a < b),
          OPERATION(a <= 0.5),
          OPERATION(a > b),
          OPERATION(a >= 1),
          OPERATION(a.logical_and(b)),
          OPERATION((a > 0) | (b > 0)),
          OPERATION(a.logical_xor(b)),
          OPERATION(a & b),
          OPERATION(at::where(a > 0, b, c)),
          OPERATION(a.masked_fill(b > 0, 2)),
          OPERATION(a.clone().add_(b)),
          OPERATION(a.clone().mul_(2).sub_(a)),
          OPERATION(a.clone().copy_(b)),
          OPERATION(a.clone().gt_(b)),
          OPERATION(a.clone().select(0, 0).fill_(3)._base()),
          OPERATION(a.to(at::kDouble)),
          OPERATION(a.to(at::kFloat)),
          OPERATION(a.to(at::kBool)),
          OPERATION(a.sum()),
          OPERATION(a.sum(0)),
          OPERATION(a.sum(-1, true)),
          OPERATION(a.sum(at::IntArrayRef{0, 2})),
          OPERATION(a.mean(-1)),
          OPERATION(a.mean()),
          OPERATION(a.amax(0)),
          OPERATION(a.amin({0, -1}, true)),
          OPERATION(a.any()),
          OPERATION(a.all(0)),
          OPERATION(a.argmax(-1)),
          OPERATION(a.argmax(0, true)),
          OPERATION(a.cumsum(0)),
          OPERATION(a.softmax(-1)),
          OPERATION(a.log_softmax(0)),
          OPERATION(a.logsumexp(-1)),
          OPERATION(a.matmul(b.mT())),
          OPERATION(at::addmm(b.sum(-1).type_as(a), a, b.t().type_as(a))),
          OPERATION(at::stack({a, b}, -1)),
          OPERATION(at::cat({a, b, a})),
          OPERATION(a.gather(0, places(b, a.size(0)))),
          OPERATION(a.scatter_add(-1, places(b, a.size(-1)), c)),
          OPERATION(at::index(a, {places(b, a.size(0))})),
          OPERATION(at::index(a, {places(b, a.size(0)) - 1})),
          OPERATION(at::searchsorted(at::ones_like(a).cumsum(-1), b.contiguous() * 2, false, true)),
          OPERATION(at::rand_like(a)),
          OPERATION(at::empty_like(a).uniform_(-1, 2)),
          OPERATION(at::randn_like(a)),
          OPERATION(at::binomial(at::full_like(a, 50), a.detach().nan_to_num().sigmoid()) + 0.5),
          OPERATION(at::one_hot(places(a, 3), 3)),
          OPERATION(a.mT()),
          OPERATION(a.select(-1, 1)),
          OPERATION(a.slice(0, 1)),
          OPERATION(a.slice(-1, 0, 9, 2)),
          OPERATION(a.flatten()),
          OPERATION(a.unsqueeze(0)),
          OPERATION(a.expand_as(b)),
          OPERATION(a.detach()),
          OPERATION(a.flip(0)),
          OPERATION(a.erf()),
          OPERATION(at::zeros_like(a) + 1)};
}

// Of each dtype and rank, with some numbers that are special, and sometimes one that is large.
Tensors random_inputs(uint64_t seed) {
  const int64_t rows = seed % 10 == 0 ? 700 : 3;
  const Tensor odd = random({rows, 5});
  odd[0].copy_(values({0, -0.0, NAN, INFINITY, -INFINITY}));
  Tensors inputs = {random({rows, 5}),    random({rows, 5}).to(at::kFloat),
                    random({2, rows, 5}), random({5}).to(at::kFloat),
                    random({rows, 1}),    random({}),
                    random({5, 5})};
  for (const Tensor& input : inputs) input.requires_grad_();
  inputs.insert(inputs.end(), {odd, odd.to(at::kFloat), at::randint(-2, 3, {rows, 5}, at::kLong),
                               random({5}) > 0});
  return inputs;
}

TEST(Compile, RandomProgramsAgreeWithLibtorch) {
  const std::vector<Operation> all = operations();
  std::vector<int> uses(all.size());
  for (uint64_t seed = 0; seed < 300; ++seed) {
    at::manual_seed(seed);
    std::mt19937_64 engine(seed);
    const Tensors inputs = random_inputs(seed);
    // An operation and its three arguments. Those that torch refuses, or that blow up, are left
    // out.
    std::vector<std::array<size_t, 4>> program;
    Tensors buffers;
    for (Tensors known = inputs; program.size() < 10;) {
      const std::array<size_t, 4> call = {engine() % all.size(), engine() % known.size(),
                                          engine() % known.size(), engine() % known.size()};
      Tensor result;
      try {
        result = all[call[0]](known[call[1]], known[call[2]], known[call[3]]);
        if (result.numel() > 20'000 ||
            result.to(at::kDouble).nan_to_num(0, 0, 0).abs().gt(100).any().item<bool>())
          continue;
        for (const Tensor& input : inputs) {
          if (input.requires_grad()) derivative(result, input);
        }
      } catch (const c10::Error&) {
        continue;
      }
      program.push_back(call);
      known.push_back(result);
      buffers.push_back(at::zeros(result.sizes(), result.scalar_type()));
      ++uses[call[0]];
    }
    const CompiledStep step = compile([&](Graph& graph, Tensors known) {
      for (size_t i = 0; const auto& [operation, a, b, c] : program) {
        const Tensor result = known.emplace_back(all[operation](known[a], known[b], known[c]));
        buffers[i++].copy_(result.detach());
        graph.add_cost("c", result.to(at::kDouble).nan_to_num(0, 0, 0).sin().sum());
      }
    });
    const Verdict verdict = step.verify(inputs);
    ASSERT_TRUE(verdict) << "seed " << seed << ": " << verdict << "\n"
                         << (step.program() ? step.program()->listing() : "");
  }
  EXPECT_THAT(uses, ::testing::Each(::testing::Gt(0)));
}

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

// Modules in traces, and hooks on their results. The oracle is each layer called by itself.
#include <torch/nn.h>

#include <thread>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

namespace nn = torch::nn;

struct Network : nn::Module {
  Tensor forward(const Tensor& x) { return head(norm(body->forward(x))).relu(); }

  nn::Sequential body = register_module("body", nn::Sequential(nn::Linear(3, 4), nn::Tanh()));
  nn::LayerNorm norm = register_module("norm", nn::LayerNorm(nn::LayerNormOptions({4})));
  nn::Linear head = register_module("head", nn::Linear(nn::LinearOptions(4, 2).bias(false)));
};

TEST(Names, ACallIsInTheModuleOfItsParameters) {
  Network network;
  const Tensor x = at::randn({5, 3});
  const NamedModules names(network);
  Trace trace({.only = {"aten::addmm", "aten::tanh", "aten::mm", "aten::neg"}, .backward = true});
  const Tensor y = network.body->forward(x);
  {
    const ModuleScope scope("own");
    y.neg().sum().backward();
  }
  std::vector<std::string> seen;
  for (const TracedCall& call : trace.calls)
    seen.push_back(
        c10::str(call.name, " ", call.module, " ", call.forward ? call.forward->name : ""));
  EXPECT_THAT(seen, ElementsAre("aten::addmm body.0 ", "aten::tanh  ", "aten::neg own ",
                                "aten::neg own aten::neg", "aten::mm body.0 aten::addmm"));
  EXPECT_THAT(trace.calls[0].parameters(), ElementsAre("body.0.bias", "body.0.weight"));
  EXPECT_EQ(trace.calls[0].flops, 2 * 5 * 3 * 4);
  EXPECT_EQ(trace.calls[0].bytes, 4 * (4 + 15 + 12 + 20));
  EXPECT_EQ(trace.calls[0].peak_bytes, 4 * 20);
  EXPECT_THAT(trace.table(),
              ::testing::ContainsRegex("\nbody +1 +[0-9.]+ +[0-9.]+ +120 +204 +80\n"));
}

TEST(ForwardHooks, ReadAndReplaceAResult) {
  at::manual_seed(0);
  Network network;
  // With three dimensions, a linear layer adds its bias in place.
  for (const Tensor& x : {at::randn({5, 3}), at::randn({2, 5, 3})}) {
    const std::vector<std::pair<std::string, std::function<Tensor(const Tensor&)>>> stages = {
        {"body.0", [&](const Tensor& t) { return network.body[0]->as<nn::Linear>()->forward(t); }},
        {"body", [](const Tensor& t) { return t.tanh(); }},
        {"norm", [&](const Tensor& t) { return network.norm(t); }},
        {"head", [&](const Tensor& t) { return network.head(t); }}};
    for (const auto& [name, ignored] : stages) {
      Tensor expected = x, expected_result;
      for (const auto& [other, stage] : stages) {
        expected = stage(expected);
        if (other == name) expected = (expected_result = expected).sin();
      }
      Tensors seen;
      const ForwardHook hook(network, name,
                             [&](const Tensor& y) { return seen.emplace_back(y).sin(); });
      const Tensor actual = network.forward(x);
      const Tensor first = network.parameters()[0];
      EXPECT_TRUE(close(derivative(actual, first), derivative(expected.relu(), first), 1e-5))
          << name;
      EXPECT_TRUE(close(actual, expected.relu(), 1e-6)) << name;
      std::thread([&] { network.forward(x); }).join();
      ASSERT_EQ(seen.size(), 1) << name;
      EXPECT_TRUE(close(seen[0], expected_result, 1e-6)) << name;
    }
  }
  EXPECT_NE(network.body[1]->as<nn::Tanh>(), nullptr);
}

TEST(ForwardHooks, EndInAnyOrder) {
  nn::Sequential model{nn::Identity()};
  auto doubles = std::make_unique<ForwardHook>(*model, "0", [](const Tensor& y) { return 2 * y; });
  auto adds = std::make_unique<ForwardHook>(*model, "", [](const Tensor& y) { return y + 1; });
  EXPECT_TRUE(close(model->forward(scalar(3)), scalar(7)));
  doubles.reset();
  EXPECT_TRUE(close(model->forward(scalar(3)), scalar(4)));
  adds.reset();
  EXPECT_NE(model[0]->as<nn::Identity>(), nullptr);
}

TEST(ForwardHooks, RefuseAResultThatTheyCannotFind) {
  Network network;
  const auto hook = [&](const char* name) {
    const ForwardHook none(network, name, [](const Tensor& y) { return y; });
  };
  EXPECT_TRUE(fails([&] { hook("tail"); }, {"no module 'tail'", "body, norm, head"}));
  EXPECT_TRUE(fails([&] { hook(""); }, {"Network", "Sequential"}));
  network.register_module("twin", network.head);
  EXPECT_TRUE(fails([&] { hook("head"); }, {"weights of its own"}));
}

}  // namespace
}  // namespace aleator::test

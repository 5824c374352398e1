// The transforms as C++ users call them, against loops over autograd. test_func.py compares their
// core with torch.func.
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/nn.h>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

namespace nn = torch::nn;

nn::Sequential small_network() {
  nn::Sequential model(nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Tanh(), nn::Linear(4, 2));
  model->to(at::kDouble);
  return model;
}

TEST(Func, PerSampleGradientsOfAModule) {
  at::manual_seed(0);
  nn::Sequential model = small_network();
  model->eval();
  const Tensor xs = random({5, 1, 3}), ys = at::randint(2, {5, 1}, at::kLong);
  const auto loss = [&](const Tensors& parameters, const Tensor& x, const Tensor& y) {
    return at::cross_entropy_loss(functional_call(model, parameters, x), y);
  };
  const Tensors each = vmap(grad(loss), {std::nullopt, 0, 0})(model->parameters(), xs, ys);
  for (int64_t i = 0; i < 5; ++i) {
    const Tensors expected = torch::autograd::grad(
        {at::cross_entropy_loss(model->forward(xs[i]), ys[i])}, model->parameters());
    for (size_t p = 0; p < expected.size(); ++p) EXPECT_TRUE(close(each[p][i], expected[p]));
  }
  for (const Tensor& parameter : model->parameters()) EXPECT_FALSE(parameter.grad().defined());
}

TEST(Func, AnEnsembleTrainsEachMemberAndItsStatistics) {
  at::manual_seed(0);
  std::vector<nn::Sequential> models = {small_network(), small_network(), small_network()};
  const Tensors state = stack_module_state(models);
  const Tensor x = random({6, 3});
  const Tensor all =
      vmap([&](const Tensors& one) { return functional_call(models[0], one, x); })(state);
  all.square().sum().backward();
  const size_t count = models[0]->parameters().size();
  for (int64_t i = 0; i < 3; ++i) {
    const Tensor expected = models[i]->forward(x);
    expected.square().sum().backward();
    EXPECT_TRUE(close(all[i], expected));
    for (size_t p = 0; p < count; ++p)
      EXPECT_TRUE(close(state[p].grad()[i], models[i]->parameters()[p].grad()));
    for (size_t b = 0; b < 3; ++b)
      EXPECT_TRUE(close(state[count + b][i], models[i]->buffers()[b])) << b;
  }
}

TEST(Func, ResultsHaveTheFormOfTheArguments) {
  const Tensor a = values({1, 2}), b = values({3, 4, 5});
  const auto f = [](const Tensor& p, int power, const Tensors& q) {
    return p.pow(power).sum() * q[0].sum();
  };
  const auto [by_q, by_p] = grad<2, 0>(f)(a, 3, Tensors{b, a});
  EXPECT_TRUE(close(by_p, 36 * a.square()));
  EXPECT_TRUE(close(by_q[0], values({9, 9, 9})));
  EXPECT_TRUE(close(by_q[1], values({0, 0})));
  const auto blocks = hessian<0, 2>(f)(a, 3, Tensors{b});
  EXPECT_TRUE(close(std::get<0>(std::get<0>(blocks)), (72 * a).diag()));
  EXPECT_TRUE(
      close(std::get<1>(std::get<0>(blocks))[0], (3 * a.square()).unsqueeze(1).expand({2, 3})));
  const auto two = [](const Tensor& p) { return std::tuple(p.exp(), Tensors{p.sum()}); };
  const auto [of_exp, of_sum] = jacobian(two)(a);
  EXPECT_TRUE(close(of_exp, a.exp().diag()));
  EXPECT_TRUE(close(of_sum[0], values({1, 1})));
  const auto [mapped, sums] = vmap(two, {1}, -1)(at::stack({b, b.neg()}));
  EXPECT_TRUE(close(mapped, at::stack({b, b.neg()}).exp()));
  EXPECT_TRUE(close(sums[0], values({0, 0, 0})));
}

TEST(Func, RefusesAParameterThatItCannotReplace) {
  struct Identity : torch::autograd::Function<Identity> {
    static Tensor forward(torch::autograd::AutogradContext* /*context*/, const Tensor& t) {
      return t * 1;
    }
    static Tensors backward(torch::autograd::AutogradContext* /*context*/, Tensors g) { return g; }
  };
  struct Odd : nn::Module {
    Tensor forward(int way) const {
      if (way == 0) return w;
      if (way == 4) return view * 1;
      return way == 1 ? Identity::apply(w.alias()) : way == 2 ? Identity::apply(w) : w.data() * 1;
    }
    Tensor w = register_parameter("w", scalar(1));
    Tensor view = w.alias();
  };
  const auto odd = std::make_shared<Odd>();
  const Tensor other = leaf(5);
  for (const int way : {0, 1})
    EXPECT_TRUE(close(derivative(functional_call(odd, other, way).square(), other), scalar(10)));
  EXPECT_TRUE(
      fails([&] { functional_call(odd, other, 2); }, {"custom autograd Function", "alias()"}));
  EXPECT_TRUE(fails([&] { functional_call(odd, other, 3); }, {"data()"}));
  const auto through_view = grad([&](const Tensor& w) { return functional_call(odd, w, 4); });
  EXPECT_TRUE(fails([&] { through_view(odd->w); }, {"made beforehand"}));
  EXPECT_TRUE(
      fails([&] { functional_call(odd, {other, other}, 0); }, {"state has 2", "1 parameters"}));
  EXPECT_TRUE(fails([&] { functional_call(odd, values({1, 2}), 0); }, {"state[0]", "vmap"}));
  EXPECT_TRUE(fails([] { stack_module_state(std::vector{nn::Linear(1, 2), nn::Linear(2, 2)}); },
                    {"differ"}));
}

TEST(Func, AnArgumentIsNotReplacedAndHooksAndNamesStay) {
  nn::Linear layer(nn::LinearOptions(2, 2).bias(false));
  const Tensor weights = at::randn({3, 2, 2});
  const NamedModules names(*layer, "layer");
  const ForwardHook hook(*layer, "", [](const Tensor& y) { return y.neg(); });
  const Trace trace({.only = {"aten::matmul"}});
  const Tensor found =
      vmap([&](const Tensor& w) { return functional_call(layer, w, layer->weight); })(weights);
  EXPECT_EQ(trace.calls.at(0).module, "layer");
  EXPECT_TRUE(close(found, layer->weight.detach().clone().matmul(weights.mT()).neg(), 1e-6));
}

TEST(Func, OptionalTensorsAndPairsAreMapped) {
  const Tensor a = random({3, 2});
  const auto f = [](const std::pair<Tensor, int>& p, const std::optional<Tensor>& mask) {
    return std::pair(mask ? p.first * *mask : p.first * p.second, mask);
  };
  EXPECT_TRUE(close(vmap(f)(std::pair(a, 2), std::optional(a)).first, a * a));
  EXPECT_TRUE(close(vmap(f)(std::pair(a, 2), std::optional<Tensor>()).first, 2 * a));
}

TEST(Func, RefusesBadArguments) {
  const Tensor a = random({2, 3});
  const auto add = [](const Tensor& p, const Tensor& q) { return p + q; };
  EXPECT_TRUE(fails([&] { vmap(add, {0})(a, a); }, {"vmap", "1 entries", "2 arguments"}));
  EXPECT_TRUE(fails([&] { vmap(add, {0, 1})(a, a); }, {"argument 1 has 3", "has 2"}));
  EXPECT_TRUE(fails([&] { vmap(add, {0, 2})(a, a); }, {"argument 1", "no dimension 2"}));
  EXPECT_TRUE(
      fails([&] { vmap(add, {std::nullopt, std::nullopt})(a, a); }, {"no tensor is mapped"}));
  EXPECT_TRUE(fails([&] { vmap(add, {}, 2)(a, a); }, {"out_dim is 2"}));
  EXPECT_TRUE(fails([&] { vmap([](const Tensor& p, int) { return p; }, {0, 0})(a, 1); },
                    {"argument 1 is no tensor"}));
  EXPECT_TRUE(fails([&] { grad(add)(a, a); }, {"grad", "no dimension", "jacobian"}));
  EXPECT_TRUE(
      fails([&] { jacobian<1>(add)(a, a.to(at::kLong)); }, {"argument 1", "floating-point"}));
  EXPECT_TRUE(fails([&] { jacobian<1, 1>(add)(a, a); }, {"twice"}));
  EXPECT_TRUE(
      fails([&] { jacobian([](const Tensor& p) { return p > 0; })(a); }, {"floating-point"}));
  // Nothing is left behind.
  EXPECT_TRUE(close(vmap(add)(a, a), 2 * a));
  const c10::InferenceMode inference;
  EXPECT_TRUE(fails([&] { jacobian(add)(a, a); }, {"inference mode"}));
}

}  // namespace
}  // namespace aleator::test

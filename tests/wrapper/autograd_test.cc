// The parts of autograd that look at a wrapper itself.
#include <torch/csrc/autograd/custom_function.h>

#include "tests/support/per_sample.h"

namespace aleator::test {
namespace {

using torch::autograd::AutogradContext;

struct TimesSeven : torch::autograd::Function<TimesSeven> {
  static Tensor forward(AutogradContext* /*context*/, const Tensor& x) { return x; }
  static Tensors backward(AutogradContext* /*context*/, Tensors g) { return {g[0] * 7}; }
};

// Two inputs, and two outputs that need not have the same plates.
struct ExpAndProduct : torch::autograd::Function<ExpAndProduct> {
  static Tensors forward(AutogradContext* context, const Tensor& x, const Tensor& y) {
    const Tensor exp = x.exp();
    context->save_for_backward({x, y, exp});
    return {exp, (x * y).sum(0)};
  }
  static Tensors backward(AutogradContext* context, Tensors g) {
    const Tensors saved = context->get_saved_variables();
    return {g[0] * saved[2] + g[1] * saved[1], g[1] * saved[0]};
  }
};

TEST(CustomFunctions, KeepTheirOwnGradient) {
  const Tensor all = random({2, 3}).requires_grad_();
  const Tensor y = TimesSeven::apply(wrap(all, Plate("plate", 2)));
  EXPECT_TRUE(close(derivative(unwrap(y), all), at::full_like(all, 7)));
}

TEST(CustomFunctions, GiveWhatEachSampleGives) {
  expect_per_sample(
      [](const Tensors& t) {
        const Tensors outputs = ExpAndProduct::apply(t[0], t[1]);
        return outputs[0] * outputs[1];
      },
      {random({3}), random({3})});
}

TEST(CustomFunctions, HaveSecondDerivatives) {
  const Tensor all = random({2, 3}).requires_grad_();
  const Tensor y = ExpAndProduct::apply(wrap(all, Plate("plate", 2)), random({3}))[0];
  EXPECT_TRUE(close(derivative(derivative(unwrap(y), all), all), all.exp()));
}

TEST(Autograd, RequiresGradFollowsTheValue) {
  const Tensor all = random({2});
  const Tensor x = wrap(all, Plate("plate", 2));
  EXPECT_FALSE(x.requires_grad());
  EXPECT_TRUE((x * leaf(1)).requires_grad());
  x.requires_grad_();
  unwrap(x * x).sum().backward();
  EXPECT_TRUE(close(unwrap(x.grad()), 2 * all));
}

TEST(Autograd, BackwardOnAWrapperWorksOrExplains) {
  const Tensor w = leaf(3);
  (tag(values({1, 2}), "x") * w).sum().backward();
  EXPECT_TRUE(close(w.grad(), scalar(3)));

  const Tensor plated = wrap(values({1, 2}), Plate("plate", 2)) * w;
  EXPECT_TRUE(fails([&] { plated.backward(); }, {"plate (2)", "graph.backward"}));
  EXPECT_TRUE(fails([&] { plated.grad(); }, {"not a leaf"}));
  plated.register_hook([](const Tensor& gradient) { return gradient; });
  EXPECT_TRUE(fails([&] { plated.neg(); }, {"register_hook", "plain one: unwrap it"}));

  Graph graph;
  const Tensor z = graph.sample("z", Bernoulli::from_logits(w));
  EXPECT_TRUE(fails([&] { (z * w).backward(); }, {"graph.backward"}));
}

}  // namespace
}  // namespace aleator::test

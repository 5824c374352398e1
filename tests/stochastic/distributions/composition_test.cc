// Transforms, the KL registry, and what a graph makes of unusual supports.
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

TEST(Transforms, InvertAndGiveTheirJacobians) {
  const std::vector<AnyTransform> transforms = {
      AffineTransform(values({1, 2, 3}), -2.0, 1),
      ExpTransform(),
      PowerTransform(-1.5),
      SigmoidTransform(),
      TanhTransform(),
      SoftplusTransform(),
      StickBreakingTransform(),
      ComposeTransform({ExpTransform(), StickBreakingTransform(), PowerTransform(1.0)})};
  const Tensor x = values({0.3, 1.2, 2.5}).requires_grad_();
  for (const AnyTransform& transform : transforms) {
    SCOPED_TRACE(transform->name());
    const Tensor y = (*transform)(x);
    EXPECT_TRUE(close(transform->inverse(y), x));
    const Tensor jacobian =
        at::stack({derivative(y[0], x), derivative(y[1], x), derivative(y[2], x)});
    const Tensor log_det = transform->log_abs_det_jacobian(x, y);
    EXPECT_EQ(log_det.dim(), 1 - transform->event_dim());
    EXPECT_TRUE(close(log_det.sum(), jacobian.det().abs().log()));
  }
  EXPECT_TRUE(
      fails([] { TransformedDistribution(Normal(0, 1), {PowerTransform(2.0)}); }, {"positive"}));
  EXPECT_TRUE(fails([] { AffineTransform(0.0, 0.0); }, {"AffineTransform", "scale", "not be 0"}));
  EXPECT_TRUE(fails([] { PowerTransform(2.0)(scalar(-1)); }, {"PowerTransform", "negative"}));
  EXPECT_TRUE(fails([] { TransformedDistribution(Poisson(1.0), {ExpTransform()}); },
                    {"Poisson", "discrete"}));
  EXPECT_TRUE(
      fails([] { TransformedDistribution(Normal(0, 1), {ExpTransform()}).log_prob(scalar(-1)); },
            {"range of ExpTransform"}));
}

TEST(GraphDraws, BiasedEstimatorsAreRefused) {
  const Tensor theta = leaf(0.5);
  const std::vector<AnyDistribution> moving = {
      Uniform(0.0, theta),
      Pareto(theta, 2.0),
      GeneralizedPareto(0.0, theta, -0.5),
      Independent(Uniform(0.0, theta.view(1)), 1),
      TransformedDistribution(Exponential(scalar(1)), {AffineTransform(theta, 1.0)}),
      TransformedDistribution(Normal(scalar(0), 1.0),
                              {TanhTransform(), AffineTransform(0.0, theta)})};
  for (const AnyDistribution& d : moving) {
    EXPECT_TRUE(fails([&] { Graph().sample("z", *d, ScoreFunction()); }, {"support", "Pathwise"}))
        << d->name();
  }
  const Tensor logits = values({0, 1}).requires_grad_();
  const auto straight = OneHotCategoricalStraightThrough::from_logits(logits);
  EXPECT_TRUE(
      close(derivative(straight.rsample()[0], logits), derivative(logits.softmax(0)[0], logits)));
  EXPECT_FALSE(Graph().sample("z", straight).requires_grad());
}

struct Shifted : Normal {
  explicit Shifted(double by) : Normal(scalar(by), 1.0) {}
  std::string name() const override { return "Shifted"; }
};

TEST(KlRegistry, TakesUsersFormulasForExactTypes) {
  const Normal standard(at::zeros({2}, at::kDouble), 1.0);
  EXPECT_TRUE(
      fails([&] { kl_divergence(Shifted(3), standard); }, {"Shifted", "Normal", "register_kl"}));
  register_kl<Shifted, Normal>(
      [](const Shifted& p, const Normal& /*q*/) { return p.loc().square() / 2; });
  EXPECT_TRUE(close(kl_divergence(Shifted(3), standard), values({4.5, 4.5})));

  const auto scaled = [](double loc, const Parameter& scale) {
    return TransformedDistribution(Normal(scalar(loc), 1.0), {AffineTransform(0.0, scale)});
  };
  const Tensor scales = values({2, 3});
  EXPECT_TRUE(close(kl_divergence(scaled(1, scales), scaled(0, scales)), values({0.5, 0.5})));
  EXPECT_TRUE(
      fails([&] { kl_divergence(scaled(1, 2.0), scaled(0, 3.0)); }, {"share their transforms"}));
  EXPECT_TRUE(fails([] { kl_divergence(Dirichlet(at::ones(2)), Dirichlet(at::ones(3))); },
                    {"event shape"}));
}

}  // namespace
}  // namespace aleator::test

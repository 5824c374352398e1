// Infinite logits, probabilities of 0 and 1, tiny concentrations and far tails.
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

bool all_finite(const Tensor& t) { return t.isfinite().all().item<bool>(); }
Tensor single(double number) { return at::scalar_tensor(number, at::kFloat); }
Tensor many(double number) { return at::full({10'000}, number, at::kFloat).requires_grad_(); }

TEST(Extremes, BinomialAtLargeAndZeroLogits) {
  EXPECT_NEAR(Binomial::from_logits(4, single(100)).log_prob(single(4)).item<float>(), 0, 1e-30);
  const Tensor logit = leaf(0);
  EXPECT_EQ(derivative(Binomial::from_logits(4, logit).log_prob(scalar(3)), logit).item<double>(),
            1);
  // One failure in 2 x 10^17 trials, which 1 - p cannot tell from none.
  EXPECT_TRUE(has_mean(1e15 - Binomial::from_logits(1e15, scalar(38)).sample({20'000}),
                       1e15 * std::exp(-38)));
  const Tensor p = leaf(0);
  Graph graph;
  graph.add_cost("c", graph.sample("k", Binomial::from_probs(3, p), Enumerate()).square());
  const Tensor slope = derivative(graph.surrogate(), p);  // Of 3 p + 6 p^2.
  EXPECT_TRUE(close(at::stack({slope, derivative(slope, p)}), values({3, 12})));
}

TEST(Extremes, CertainOutcomesHaveLogProbabilityZeroAndAFiniteGradient) {
  const Tensor ends = values({-INFINITY, INFINITY}).to(at::kFloat).requires_grad_();
  const Tensor masked = values({-INFINITY, 1}).to(at::kFloat).requires_grad_();
  const Tensor zero = single(0).requires_grad_();
  const Tensor one = single(1).requires_grad_();
  const std::vector<std::pair<AnyDistribution, Tensor>> certain = {
      {Binomial::from_logits(4, ends), ends},
      {Binomial::from_probs(4, one), one},
      {Binomial::from_probs(0, one / 2), one},
      {ContinuousBernoulli::from_logits(ends), ends},
      {ContinuousBernoulli::from_probs(zero), zero},
      {RelaxedBernoulli::from_logits(0.5, ends), ends},
      {RelaxedBernoulli::from_probs(one / 2, one), one},
      {Geometric::from_probs(one), one},
      {Geometric::from_logits(ends[1]), ends},
      {NegativeBinomial::from_probs(3, zero), zero},
      {NegativeBinomial::from_probs(zero, 0.5), zero},
      {Poisson(zero), zero},
      {Multinomial::from_logits(5, masked), masked},
      {RelaxedOneHotCategorical::from_logits(0.5, masked), masked}};
  for (const auto& [d, parameter] : certain) {
    SCOPED_TRACE(d->name());
    const Tensor draws = d->sample({50});
    EXPECT_TRUE(at::equal(draws, draws[0].expand_as(draws)));
    const Tensor log_prob = d->log_prob(draws[0]);
    EXPECT_TRUE(close(log_prob, at::zeros_like(log_prob), 1e-12));
    EXPECT_TRUE(all_finite(derivative(log_prob, parameter)));
    if (d->has_rsample()) {
      EXPECT_TRUE(all_finite(derivative(d->rsample(), parameter)));
    }
  }
  EXPECT_EQ(Poisson(zero).log_prob(one).item<float>(), -INFINITY);
  EXPECT_EQ(RelaxedBernoulli::from_probs(0.5, zero).log_prob(single(0.5)).item<float>(), -INFINITY);
  EXPECT_EQ(Binomial::from_logits(4, ends).entropy().abs().max().item<float>(), 0);
  EXPECT_EQ(Geometric::from_probs(one).entropy().item<float>(), 0);
}

TEST(Extremes, ALargeBernoulliDrawResolvesTinyChances) {
  struct LowestBits : Mode {
    Values handle(const Call& call) override {
      Values results = call.run();
      if (call.name() != "aleator::rand_like") return results;
      return {results[0].toTensor().mul(0x1p31).frac().mul(0x1p-31)};
    }
  } lowest;
  // Given the lowest of 2^31 steps, a quarter of a step comes up a quarter of the time.
  const Tensor chances = wrap(at::full({1000}, 0x1p-33, at::kDouble), Plate("runs", 1000));
  const ModeScope scope(lowest);
  EXPECT_TRUE(has_mean(unwrap(Bernoulli::from_probs(chances).sample({4096})[0]), 0.25));
}

TEST(Extremes, TinyBetaPutsHalfAtEachEnd) {
  const Tensor draws = Beta(0.001, 0.001).sample({1'000'000});
  EXPECT_TRUE(has_mean(draws > 0.5, 0.5));
  EXPECT_TRUE(has_mean((draws > 0.4) & (draws < 0.6), 0.001 * std::log(1.5)));
  const Tensor corners = Dirichlet(values({0.001, 0.002, 0.001}).to(at::kFloat)).sample({100'000});
  EXPECT_TRUE(has_mean(corners.select(1, 1) > 0.5, 0.5));
}

// Most of these draws round to an end of the support.
TEST(Extremes, RoundedDrawsHaveFiniteGradientsAndAnUnbiasedScore) {
  const auto pair = [](const Tensor& t) { return at::stack({t, at::full_like(t, 0.01)}, -1); };
  const std::vector<std::pair<double, std::function<AnyDistribution(const Tensor&)>>> families = {
      {-6, [](const Tensor& t) { return RelaxedBernoulli::from_logits(0.02, t); }},
      {-1, [&](const Tensor& t) { return RelaxedOneHotCategorical::from_logits(0.005, pair(t)); }},
      {0.01, [](const Tensor& t) { return Beta(t, 0.01); }},
      {0.01, [](const Tensor& t) { return Kumaraswamy(0.01, t); }},
      {0.01, [&](const Tensor& t) { return Dirichlet(pair(t)); }},
      {0.01, [](const Tensor& t) { return Gamma(t, 2); }},
      {0.02,
       [&](const Tensor& t) {
         return MixtureSameFamily(Categorical::from_logits(at::zeros(2)), Beta(0.02, pair(t)));
       }},
      {0.01, [](const Tensor& t) { return InverseGamma(t, 2); }},
      {0.01, [](const Tensor& t) { return FisherSnedecor(t, 0.01); }},
      {0.01, [](const Tensor& t) { return Weibull(1, t); }},
      {0.01, [](const Tensor& t) { return Pareto(1, t); }},
      {0.01, [](const Tensor& t) { return LKJCholesky(3, t); }},
      {1.01, [](const Tensor& t) { return Wishart::from_covariance(t, at::eye(2)); }},
      {200, [](const Tensor& t) { return LogNormal(0, t); }},
      {200, [](const Tensor& t) { return LogisticNormal(0, t.unsqueeze(-1)); }},
      {20, [](const Tensor& t) {
         return TransformedDistribution(Normal(0, 1), {AffineTransform(0, t), TanhTransform()});
       }}};
  for (const auto& [given, make] : families) {
    const Tensor parameter = many(given);
    const AnyDistribution d = make(parameter);
    SCOPED_TRACE(d->name());
    const Tensor draws = d->has_rsample() ? d->rsample() : d->sample();
    EXPECT_TRUE(all_finite(draws));
    EXPECT_TRUE(all_finite(derivative(draws.clamp(-1e3, 1e3), parameter)));
    const Tensor log_prob = d->log_prob(draws.detach());
    EXPECT_TRUE(all_finite(log_prob) && all_finite(derivative(log_prob, parameter)));

    Graph graph;
    const Tensor z = graph.sample("z", *make(independent(parameter, 0, "trial")), ScoreFunction());
    graph.add_cost("constant", z.detach().isfinite().all());
    EXPECT_TRUE(has_mean(derivative(graph.surrogate(), parameter) * 10'000, 0));
  }
  // The planted bias: the score of the rounded draw.
  const Tensor a = many(0.01);
  EXPECT_FALSE(has_mean(derivative(Beta(a, 0.01).log_prob(Beta(a, 0.01).sample()), a), 0));
}

TEST(Extremes, ATermOfZeroKeepsItsDerivative) {
  const Tensor one = leaf(1);
  Graph graph;
  graph.add_cost("c", graph.sample("k", Binomial::from_probs(5000, one), Enumerate()));
  EXPECT_TRUE(close(derivative(graph.surrogate(), one), scalar(5000), 1e-7));

  const Tensor p = values({0.5, 0.5, 0}).requires_grad_();
  EXPECT_TRUE(close(derivative(Multinomial::from_probs(4, p).log_prob(values({2, 2, 0})), p),
                    values({0, 0, -4})));
  const Tensor w = values({1, 0}).requires_grad_();
  const MixtureSameFamily normals(Categorical::from_probs(w), Normal(values({0, 1}), 1.0));
  EXPECT_TRUE(close(derivative(normals.log_prob(scalar(1)), w), values({0, std::expm1(0.5)})));
  const Categorical even = Categorical::from_probs(values({1, 1}));
  const MixtureSameFamily coins(even, Bernoulli::from_probs(w / 2));
  EXPECT_TRUE(close(derivative(coins.log_prob(scalar(1)), w), values({1, 1})));
}

TEST(Extremes, AFarComponentOrAnEndPassesNoNan) {
  const Categorical even = Categorical::from_probs(at::ones(2));
  const Tensor t = at::tensor({1.0F, 100.0F}).requires_grad_();
  const Tensor edges = at::tensor({0.0F, 1.5F, INFINITY}).unsqueeze(1);
  for (const Tensor& result :
       {MixtureSameFamily(even, Gumbel(t, 1)).log_prob(single(0)),
        MixtureSameFamily(even, Weibull(t, 30)).log_prob(single(100)), HalfNormal(t / 2).cdf(edges),
        TransformedDistribution(Normal(0, 1), {AffineTransform(0, t), ExpTransform()})
            .cdf(edges)}) {
    EXPECT_TRUE(all_finite(result) && all_finite(derivative(result, t)));
  }
  const MixtureSameFamily apart(even, Uniform(t, t + 2));
  EXPECT_TRUE(
      close(apart.log_prob(at::tensor({2.0F, 50.0F})), at::tensor({0.25F, 0.0F}).log(), 1e-6));
  const auto point = ContinuousBernoulli::from_probs(1);
  EXPECT_EQ(kl_divergence(point, Normal(1, 0.01)).item<float>(), INFINITY);
  EXPECT_EQ(kl_divergence(point, ContinuousBernoulli::from_probs(0.9)).item<float>(), INFINITY);
  EXPECT_EQ(kl_divergence(point, point).item<float>(), 0);
}

TEST(Extremes, HalfPrecisionIsRightOrRefused) {
  const at::TensorOptions half = at::dtype(at::kBFloat16);
  EXPECT_TRUE(has_mean(
      Wishart::from_covariance(60, at::eye(20, half)).sample({500}).diagonal(0, 1, 2), 60));
  const Uniform uniform(at::zeros({1}, half), 0.999);
  EXPECT_TRUE(all_finite(uniform.log_prob(uniform.sample({10'000}))));
  const Tensor p = at::full({2}, 0.5, half);
  EXPECT_TRUE(
      fails([&] { Binomial::from_probs(999, p).sample(); }, {"Binomial", "total_count", "wider"}));
  EXPECT_TRUE(fails([&] { Binomial::from_probs(999, p).enumerate_support(); }, {"wider"}));
  EXPECT_TRUE(fails([&] { Multinomial::from_probs(999, p).sample(); }, {"Multinomial", "wider"}));
}

TEST(Extremes, ASecondDerivativeOfAGammaDrawIsRefused) {
  for (const double shape : {0.1, 2.0}) {
    const Tensor a = leaf(shape);
    for (const Tensor& draw :
         {Gamma(a, 1).rsample(), Beta(a, 1).rsample(), StudentT(a).rsample()}) {
      EXPECT_TRUE(fails([&] { derivative(derivative(draw, a), a); },
                        {"derivative", "gamma", "not implemented"}));
    }
  }
}

TEST(Extremes, FloatsKeepFarTailsAndLargeParameters) {
  const auto near = [](const Tensor& actual, double expected) {
    return close(actual.to(at::kDouble) / expected, scalar(1), 2e-5);
  };
  const double pi = std::numbers::pi;
  EXPECT_TRUE(near(Normal(0, 1).cdf(single(-10)), 7.619853e-24));
  EXPECT_TRUE(near(Cauchy(0, 1).cdf(single(-1e20)), 1e-20 / pi));
  EXPECT_TRUE(near(Cauchy(0, 1).icdf(single(1e-20)), -1e20 / pi));
  EXPECT_TRUE(near(Cauchy(0, 1).log_prob(single(1e30)), -std::log(pi * 1e60)));
  EXPECT_TRUE(near(StudentT(1).log_prob(single(1e30)), -std::log(pi * 1e60)));
  EXPECT_TRUE(near(StudentT(1e15).log_prob(single(1)), -0.5 - std::log(2 * pi) / 2));
  EXPECT_TRUE(near(StudentT(1e15).entropy(), 0.5 + std::log(2 * pi) / 2));
  EXPECT_TRUE(near(Laplace(0, 1).cdf(single(-50)), std::exp(-50) / 2));
  EXPECT_TRUE(near(Laplace(0, 1).icdf(single(1e-20)), std::log(2e-20)));
  EXPECT_TRUE(near(Logistic(0, 1).log_prob(single(-500)), -500));
  EXPECT_TRUE(near(Gumbel(0, 1).log_prob(single(500)), -500));
  EXPECT_TRUE(near(Exponential(1).cdf(single(1e-20)), 1e-20));
  EXPECT_TRUE(near(HalfNormal(1).cdf(single(1e-20)), 1e-20 * std::sqrt(2 / pi)));
  EXPECT_TRUE(near(Weibull(1, 2).cdf(single(1e-10)), 1e-20));
  EXPECT_TRUE(near(GeneralizedPareto(0, 1, 1e-12).cdf(single(1)), -std::expm1(-1)));
  EXPECT_TRUE(near(ContinuousBernoulli::from_logits(-1e4).mean(), 1e-4));
  EXPECT_TRUE(near(VonMises(0, 1e8).variance(), 0.5e-8));
  EXPECT_TRUE(has_mean(VonMises(0, 1e12).sample({10'000}).square() * 1e12, 1));
  EXPECT_TRUE(has_variance((Poisson(scalar(1e20)).sample({10'000}) - 1e20) / 1e10, 1));
  EXPECT_TRUE(has_mean(Geometric::from_logits(-30).sample({10'000}), std::exp(30)));
  // Each is Normal to this accuracy, at its mean.
  const auto peak = [&](double variance) { return -std::log(2 * pi * variance) / 2; };
  EXPECT_TRUE(near(Poisson(1e6).log_prob(single(1e6)), peak(1e6)));
  EXPECT_TRUE(near(Gamma(1e6, 1).log_prob(single(1e6)), peak(1e6)));
  EXPECT_TRUE(near(Binomial::from_probs(1e6, 0.5).log_prob(single(5e5)), peak(2.5e5)));
  EXPECT_TRUE(near(Beta(1e6, 1e6).log_prob(single(0.5)), peak(1.25e-7)));
  EXPECT_TRUE(near(Dirichlet(at::full({2}, 1e6)).log_prob(at::full({2}, 0.5)), peak(1.25e-7)));
  EXPECT_TRUE(near(kl_divergence(Normal(0, 1), Normal(0, 1e30)), std::log(1e30) - 0.5));
  EXPECT_EQ(kl_divergence(Bernoulli::from_logits(-200), Bernoulli::from_probs(0)).item<float>(),
            INFINITY);
}

TEST(Noise, NeverReachesAnEnd) {
  for (const at::ScalarType dtype : {at::kBFloat16, at::kHalf, at::kFloat, at::kDouble}) {
    const Tensor like = at::empty({200'000}, dtype);
    const Tensor uniform = uniform_noise_like(like);
    EXPECT_EQ(uniform.scalar_type(), dtype);
    EXPECT_TRUE(((uniform > 0) & (uniform < 1)).all().item<bool>());
    EXPECT_TRUE(has_mean(uniform, 0.5) && has_variance(uniform.to(at::kDouble), 1.0 / 12));
    const Tensor gumbel = gumbel_noise_like(like);
    EXPECT_TRUE(all_finite(gumbel) && has_mean(gumbel, std::numbers::egamma));
    EXPECT_TRUE(has_mean(gumbel > 7, -std::expm1(-std::exp(-7))));
  }
  // torch's uniform can give exactly 0, though never in a test's time.
  struct AlwaysZero : Mode {
    Values handle(const Call& call) override {
      return call.name() == "aleator::rand_like" ? Values{call.arguments()[0].toTensor().zero_()}
                                                 : call.run();
    }
  } zero;
  const ModeScope scope(zero);
  EXPECT_GT(uniform_noise_like(scalar(0)).item<double>(), 0);
  EXPECT_TRUE(all_finite(gumbel_noise_like(scalar(0))));
}

}  // namespace
}  // namespace aleator::test

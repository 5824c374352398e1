#include <numbers>

#include "tests/support/per_sample.h"

namespace aleator::test {
namespace {

constexpr int64_t kDraws = 100'000;
const double kInfinity = std::numeric_limits<double>::infinity();

bool finite(const Tensor& t) { return t.isfinite().all().item<bool>(); }

TEST(Normal, MatchesItsFormulas) {
  const Normal normal(scalar(1), 2.0);
  const double density = std::exp(-0.5 * 1.5 * 1.5) / (2 * std::sqrt(2 * std::numbers::pi));
  EXPECT_TRUE(close(normal.log_prob(scalar(4)), scalar(std::log(density))));
  EXPECT_TRUE(
      close(normal.entropy(), scalar(0.5 * std::log(8 * std::numbers::pi * std::numbers::e))));
  EXPECT_TRUE(close(normal.cdf(scalar(3)), scalar(0.8413447460685429)));
  EXPECT_TRUE(close(normal.icdf(normal.cdf(scalar(-19))), scalar(-19)));
  const Tensor draws = normal.sample({kDraws});
  EXPECT_TRUE(has_mean(draws, normal.mean().item<double>()));
  EXPECT_TRUE(has_variance(draws, normal.variance().item<double>()));
  EXPECT_TRUE(has_mean(draws < 3, 0.8413447460685429));
}

TEST(Normal, OnlyRsampleHasAGradient) {
  const Tensor scale = leaf(2);
  const Tensor draws = Normal(1.0, scale).rsample({5});
  EXPECT_TRUE(close(derivative(draws, scale), (draws - 1).sum() / 2));
  EXPECT_FALSE(Normal(1.0, scale).sample().requires_grad());
}

TEST(Normal, DrawsIndependentlyAlongThePlatesOfBothParameters) {
  const Tensor loc = wrap(at::zeros(3), Plate("a", 3));
  const Tensor scale = wrap(at::ones(4), Plate("b", 4));
  EXPECT_EQ(std::get<0>(at::_unique(unwrap(Normal(loc, scale).sample()))).numel(), 12);
}

TEST(Bernoulli, MatchesItsFormulas) {
  const Tensor p = values({0.2, 0.9});
  for (const Bernoulli& coin : {Bernoulli::from_probs(p), Bernoulli::from_logits(p.logit())}) {
    EXPECT_TRUE(close(coin.log_prob(values({1, 0})), values({0.2, 0.1}).log()));
    EXPECT_TRUE(close(coin.log_prob(scalar(0)), (1 - p).log()));
    EXPECT_TRUE(close(coin.prob(coin.enumerate_support()), at::stack({1 - p, p})));
    EXPECT_TRUE(close(coin.logits(), p.logit()));
    EXPECT_TRUE(close(coin.variance(), p * (1 - p)));
    EXPECT_TRUE(close(coin.mode(), values({0, 1})));
    EXPECT_TRUE(close(coin.entropy(), -p * p.log() - (1 - p) * (1 - p).log()));
    EXPECT_TRUE(has_mean(coin.sample({kDraws}).select(1, 0), 0.2));
  }
}

TEST(Bernoulli, CertaintyIsExact) {
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const Tensor p = values({0, 1}).to(dtype).requires_grad_();
    const Tensor logits = values({-kInfinity, kInfinity}).to(dtype).requires_grad_();
    for (const Bernoulli& coin : {Bernoulli::from_probs(p), Bernoulli::from_logits(logits)}) {
      const Tensor sure = coin.log_prob(p.detach());
      EXPECT_TRUE(close(sure, at::zeros(2, dtype), 0));
      EXPECT_TRUE(close(coin.log_prob(1 - p.detach()), at::full(2, -kInfinity, dtype), 0));
      EXPECT_TRUE(close(coin.entropy(), at::zeros(2, dtype), 0));
      EXPECT_TRUE(close(coin.sample({100}), p.expand({100, 2}), 0));
      EXPECT_TRUE(finite(derivative(sure + coin.entropy(), coin.parameters()[0])));
    }
  }
}

TEST(Categorical, MatchesItsFormulas) {
  const Tensor p = values({0.1, 0.6, 0.3, 0.5, 0.25, 0.25}).view({2, 3});
  for (const Categorical& die :
       {Categorical::from_probs(5 * p), Categorical::from_logits(p.log() + 7)}) {
    EXPECT_TRUE(close(die.log_prob(at::tensor({2L, 0L})), values({0.3, 0.5}).log()));
    EXPECT_TRUE(close(die.prob(die.enumerate_support()), p.t()));
    EXPECT_TRUE(close(die.entropy(), -(p * p.log()).sum(1)));
    EXPECT_TRUE(close(die.mode(), at::tensor({1L, 0L})));
    const Tensor draws = die.sample({2, kDraws});
    ASSERT_THAT(draws.sizes(), ElementsAre(2, kDraws, 2));
    for (int64_t i = 0; i < 6; ++i) {
      EXPECT_TRUE(has_mean(draws.select(2, i / 3) == i % 3, p.flatten()[i].item<double>()));
    }
  }
}

TEST(Categorical, AnImpossibleClassIsNeverDrawn) {
  const Tensor logits = values({1, 1, -kInfinity}).requires_grad_();
  const auto die = Categorical::from_logits(logits);
  EXPECT_TRUE(close(die.entropy(), scalar(std::numbers::ln2)));
  EXPECT_TRUE(finite(derivative(die.entropy(), logits)));
  EXPECT_EQ(die.sample({kDraws}).max().item<int64_t>(), 1);
  EXPECT_EQ(Categorical::from_probs(values({0, 1, 0})).sample({1000}).ne(1).sum().item<int64_t>(),
            0);
}

TEST(OneHotCategorical, IsACategoricalInAnotherCode) {
  const Tensor p = values({0.1, 0.6, 0.3, 0});
  const auto die = OneHotCategorical::from_probs(p);
  EXPECT_THAT(die.event_shape(), ElementsAre(4));
  EXPECT_TRUE(close(die.enumerate_support(), at::eye(4, at::kDouble)));
  EXPECT_TRUE(close(die.log_prob(die.enumerate_support()), p.log()));
  EXPECT_TRUE(close(die.mode(), values({0, 1, 0, 0})));
  const Tensor second = die.sample({kDraws}).select(1, 1);
  EXPECT_TRUE(has_mean(second, die.mean()[1].item<double>()));
  EXPECT_TRUE(has_variance(second, die.variance()[1].item<double>()));
}

TEST(KlDivergence, IsTheMeanLogRatio) {
  const auto check = [](const Distribution& p, const Distribution& q) {
    const Tensor draws = p.sample({kDraws});
    EXPECT_TRUE(has_mean(p.log_prob(draws) - q.log_prob(draws), kl_divergence(p, q).item<double>()))
        << p.name();
  };
  check(Normal(scalar(1), 2.0), Normal(scalar(-1), 1.5));
  check(Bernoulli::from_logits(scalar(1)), Bernoulli::from_probs(scalar(0.2)));
  check(Categorical::from_probs(values({0, 1, 3})), Categorical::from_logits(values({0, 2, 1})));
  check(OneHotCategorical::from_logits(random({4})), OneHotCategorical::from_logits(random({4})));
}

TEST(KlDivergence, HoldsAtTheExtremes) {
  const Tensor logits = at::tensor({-6.0F, 30.0F}).requires_grad_();
  const auto fair = Bernoulli::from_probs(at::scalar_tensor(0.5));
  const Tensor kl = kl_divergence(Bernoulli::from_logits(logits), fair);
  EXPECT_TRUE(close(kl, at::tensor({0.6758F, 0.6931F}), 1e-4));
  EXPECT_TRUE(finite(derivative(kl, logits)));
  EXPECT_EQ(kl_divergence(fair, Bernoulli::from_probs(at::zeros({}))).item<double>(), kInfinity);
  EXPECT_THAT(kl_divergence(Categorical::from_logits(random({1, 3})),
                            Categorical::from_logits(random({4, 3})))
                  .sizes()
                  .vec(),
              ElementsAre(4));
}

TEST(Distributions, TakePlatedParametersWithoutLooping) {
  const LoopLog log({.forbid = true});
  expect_per_sample([](const Tensors& t) { return Normal(t[0], t[1].exp()).log_prob(t[2]); },
                    {random({3}), random({}), random({2, 3})});
  expect_per_sample(
      [](const Tensors& t) {
        const auto coin = Bernoulli::from_logits(t[0]);
        return coin.log_prob(t[1]) +
               kl_divergence(coin, Bernoulli::from_probs(t[0].cos().square()));
      },
      {random({3}), at::tensor({1L, 0L, 1L})});
  expect_per_sample(
      [](const Tensors& t) {
        const auto die = OneHotCategorical::from_logits(t[0]);
        return die.log_prob(at::one_hot(t[1], 3)) + die.categorical().prob(t[1]) + die.entropy();
      },
      {random({2, 3}), at::tensor({2L, 0L})});
}

TEST(Distributions, AGeneratorMakesDrawsRepeatable) {
  const auto draw = [](uint64_t seed) {
    const at::Generator generator = at::detail::createCPUGenerator(seed);
    return at::cat(
        {Normal(scalar(0), 1.0).sample({50}, generator),
         Bernoulli::from_logits(scalar(0)).sample({50}, generator),
         OneHotCategorical::from_logits(values({0, 0})).sample({50}, generator).flatten()});
  };
  EXPECT_TRUE(close(draw(1), draw(1), 0));
  EXPECT_FALSE(close(draw(1), draw(2)));
}

TEST(Distributions, BadInputIsNamed) {
  const auto coin = Bernoulli::from_probs(values({0.5, 0.5}));
  const auto die = OneHotCategorical::from_logits(values({0, 0}));
  const Tensor one_bad_sample = wrap(values({1, -1}), Plate("plate", 2));
  EXPECT_TRUE(fails([&] { Normal(0.0, one_bad_sample); }, {"Normal", "scale", "positive"}));
  EXPECT_TRUE(fails([] { Normal(random({2}), at::ones(3)); }, {"Normal", "broadcast"}));
  EXPECT_TRUE(fails([] { Normal(Tensor(), 1.0); }, {"Normal", "loc"}));
  EXPECT_TRUE(fails([] { Bernoulli::from_probs(scalar(1.5)); }, {"Bernoulli", "probs", "[0, 1]"}));
  EXPECT_TRUE(fails([] { Bernoulli::from_logits(scalar(NAN)); }, {"Bernoulli", "logits", "NaN"}));
  EXPECT_TRUE(fails([] { Bernoulli::from_logits(at::tensor({1L})); }, {"floating-point"}));
  EXPECT_TRUE(fails([] { Categorical::from_logits(scalar(0)); }, {"Categorical", "dimension"}));
  EXPECT_TRUE(fails([] { Categorical::from_logits(Tensor()); }, {"Categorical", "logits"}));
  EXPECT_TRUE(fails([] { Categorical::from_logits(values({-kInfinity})); }, {"a finite one"}));
  EXPECT_TRUE(fails([] { OneHotCategorical::from_probs(values({-1, -1})); }, {"OneHot", "probs"}));
  EXPECT_TRUE(fails([&] { coin.log_prob(values({0.5, 1})); }, {"Bernoulli", "value", "0 or 1"}));
  EXPECT_TRUE(fails([&] { coin.log_prob(values({0, 1, 0})); }, {"Bernoulli", "shape [3]"}));
  EXPECT_TRUE(fails([&] { coin.rsample(); }, {"Bernoulli", "rsample"}));
  EXPECT_TRUE(fails([&] { coin.sample({-1}); }, {"Bernoulli", "sample_shape"}));
  EXPECT_TRUE(fails([&] { die.log_prob(values({1, 1})); }, {"one-hot"}));
  EXPECT_TRUE(fails([&] { die.categorical().log_prob(scalar(2)); }, {"value", "class"}));
  EXPECT_TRUE(fails([&] { kl_divergence(coin, die); }, {"Bernoulli", "OneHotCategorical"}));
  {
    const NoValidation unchecked;
    EXPECT_TRUE(close(coin.log_prob(values({0.25, 1})), values({0.5, 0.5}).log()));
  }
  EXPECT_TRUE(fails([&] { coin.log_prob(values({0.25, 1})); }, {"0 or 1"}));
}

}  // namespace
}  // namespace aleator::test

// Noise from a counter: the cipher, each sampler's law, and the independence of what it draws.
#include "aleator/dispatch/kernels/internal/counter.h"

#include <ATen/Parallel.h>

#include <numbers>

#include "aleator/dispatch/kernels/internal/draws.h"
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using namespace internal;

struct Case {
  std::string name;
  // Draws for each element of a tensor of this shape.
  std::function<Tensor(at::IntArrayRef)> draw;
  // The chance of a value of at most this, in closed form or by a sum.
  std::function<double(double)> cdf;
};

double sum_up_to(double most, const std::function<double(double)>& log_probability) {
  double total = 0;
  for (int count = 0; count <= most; ++count) total += std::exp(log_probability(count));
  return total;
}

std::vector<Case> sampler_cases() {
  std::vector<Case> all;
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    all.push_back({c10::str("uniform ", dtype),
                   [=](auto shape) { return counter_rand_like(at::empty(shape, dtype), {}); },
                   [](double x) { return x; }});
    all.push_back({c10::str("normal ", dtype),
                   [=](auto shape) { return counter_randn_like(at::empty(shape, dtype), {}); },
                   [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }});
  }
  // Each side of the mean of 10, at which the method changes.
  for (const double rate : {0.3, 9.9, 10.0, 40.0, 3000.0}) {
    all.push_back(
        {c10::str("Poisson ", rate),
         [=](auto shape) { return counter_poisson(at::full(shape, rate, at::kDouble), {}); },
         [=](double x) {
           return sum_up_to(
               x, [&](double k) { return k * std::log(rate) - rate - std::lgamma(k + 1); });
         }});
  }
  for (const auto& pair :
       {std::pair(3.0, 0.4), {990.0, 0.01}, {50.0, 0.2}, {40.0, 0.9}, {1e4, 0.5}}) {
    const double n = pair.first;
    const double p = pair.second;
    all.push_back({c10::str("binomial ", n, " ", p),
                   [=](auto shape) {
                     return counter_binomial(at::full(shape, n, at::kDouble), scalar(p), {});
                   },
                   [=](double x) {
                     return sum_up_to(x, [&](double k) {
                       return std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1) +
                              k * std::log(p) + (n - k) * std::log1p(-p);
                     });
                   }});
  }
  return all;
}

// At several quantiles, the share of draws up to there is within 5 standard errors.
::testing::AssertionResult follows(const Tensor& draws, const std::function<double(double)>& cdf) {
  const Tensor sorted = std::get<0>(draws.to(at::kDouble).sort());
  const auto count = static_cast<double>(draws.numel());
  for (const double level : {1e-3, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999}) {
    const auto x = sorted[static_cast<int64_t>(level * count)].item<double>();
    const double share = sorted.le(x).sum().item<double>() / count;
    const double chance = std::min(cdf(x), 1.0);
    if (std::abs(share - chance) > 5 * std::sqrt(chance * (1 - chance) / count) + 1e-9)
      return ::testing::AssertionFailure() << share << " are at most " << x << ", not " << chance;
  }
  return ::testing::AssertionSuccess();
}

// Both in the values, and in their distances from the mean.
::testing::AssertionResult are_uncorrelated(const Tensor& a, const Tensor& b) {
  const auto centred = [](const Tensor& x) { return (x - x.mean()).flatten(); };
  const Tensor x = centred(a.to(at::kDouble));
  const Tensor y = centred(b.to(at::kDouble));
  const ::testing::AssertionResult in_values = has_mean(x * y, 0);
  return in_values ? has_mean(centred(x.abs()) * centred(y.abs()), 0) : in_values;
}

// From the file kat_vectors of Random123.
TEST(Counter, TheCipherGivesItsKnownAnswers) {
  const auto block = [](uint64_t key, uint32_t first, uint32_t second) {
    const auto bits = primitives::threefry(key, first, second);
    return std::pair(bits.first, bits.second);
  };
  EXPECT_EQ(block(0, 0, 0), std::pair(0x9d1c5ec6U, 0x8bd50731U));
  EXPECT_EQ(block(~uint64_t{0}, ~0U, ~0U), std::pair(0xfd36d048U, 0x2d17272cU));
  EXPECT_EQ(block(0x0370734413198a2e, 0x243f6a88, 0x85a308d3), std::pair(0xba3e4725U, 0xf27d669eU));
}

TEST(Counter, NoiseStaysInsideItsRangeAtTheEndsOfItsBits) {
  for (const uint32_t first : {0U, ~0U}) {
    for (const uint32_t second : {0U, ~0U}) {
      const primitives::Block<uint32_t> bits{first, second};
      EXPECT_LT(primitives::uniform<float>(bits), 1);
      EXPECT_LT(primitives::uniform<double>(bits), 1);
      EXPECT_LT(std::abs(primitives::normal<float>(bits, bits)), 7.6);
      EXPECT_LT(std::abs(primitives::normal<double>(bits, bits)), 8.7);
    }
  }
  // All 53 bits count, so that a rare outcome is as rare as it should be.
  EXPECT_EQ(primitives::uniform<double>(primitives::Block<uint32_t>{0, 1 << 10}), 0x1p-53);
  EXPECT_LT(primitives::normal<float>(primitives::Block<uint32_t>{}, {}), -7.5);
}

TEST(Counter, EachSamplerHasItsLaw) {
  at::manual_seed(0);
  for (const Case& one : sampler_cases())
    EXPECT_TRUE(follows(one.draw({400'000}), one.cdf)) << one.name;
  const Case normal = sampler_cases()[1];
  EXPECT_FALSE(follows(normal.draw({400'000}) * 1.02, normal.cdf));
}

TEST(Counter, ParticlesAreIndependent) {
  at::manual_seed(1);
  for (const Case& one : sampler_cases()) {
    // Neighbours, lanes of successive vectors, and the shares of threads.
    for (const int64_t distance : {1, 2, 4, 8, 4096}) {
      const Tensor pairs = one.draw({65'536 / distance, 2, distance});
      EXPECT_TRUE(are_uncorrelated(pairs.select(1, 0), pairs.select(1, 1))) << one.name << distance;
    }
  }
  const Tensor x = sampler_cases()[1].draw({2, 65'536});
  EXPECT_FALSE(are_uncorrelated(x[0], x[1] + 0.04 * x[0]));
  EXPECT_FALSE(are_uncorrelated(x[0], x[1] * (1 + 0.1 * x[0].abs())));
}

TEST(Counter, SuccessiveDrawsAreIndependent) {
  at::manual_seed(2);
  const Case uniform = sampler_cases()[0];
  for (const Case& one : sampler_cases()) {
    const Tensor first = one.draw({65'536});
    const Tensor second = one.draw({65'536});
    EXPECT_TRUE(are_uncorrelated(first, second)) << one.name;
    EXPECT_TRUE(are_uncorrelated(first.slice(0, 1), second.slice(0, 0, -1))) << one.name;
    EXPECT_TRUE(are_uncorrelated(second, uniform.draw({65'536}))) << one.name;
    // A long simulation of few particles.
    Tensors steps(4000);
    for (Tensor& step : steps) step = one.draw({4});
    const Tensor pairs = at::stack(steps).view({-1, 2, 4});
    EXPECT_TRUE(are_uncorrelated(pairs.select(1, 0), pairs.select(1, 1))) << one.name;
  }
}

TEST(Counter, ADrawIsTheSameOnAnyNumberOfThreads) {
  const int before = at::get_num_threads();
  for (const Case& one : sampler_cases()) {
    Tensors draws;
    for (const int threads : {1, 3}) {
      at::set_num_threads(threads);
      at::manual_seed(3);
      draws.push_back(one.draw({20'001}));
    }
    EXPECT_TRUE(draws[0].equal(draws[1])) << one.name;
  }
  at::set_num_threads(before);
}

TEST(Counter, CountsEndForAnyParameters) {
  for (const double odd : {double{NAN}, double{INFINITY}}) {
    EXPECT_TRUE(std::isnan(binomial_element(1, 0, odd, 0.3)));
    EXPECT_FALSE(std::isfinite(poisson_element(1, 0, odd, 0)));
  }
  EXPECT_TRUE(std::isnan(binomial_element(1, 0, 5, NAN)));
  EXPECT_EQ(binomial_element(1, 0, 5, 1), 5);
  EXPECT_EQ(binomial_element(1, 0, 0, 0.5), 0);
  EXPECT_EQ(poisson_element(1, 0, 0, 0), 0);
  EXPECT_TRUE(fails([] { counter_poisson(values({1, -1}), {}); }, {"poisson", "negative"}));
}

}  // namespace
}  // namespace aleator::test

#include <gtest/gtest.h>

#include "aleator/stochastic/distributions/distributions.h"

TEST(Distributions, NeedNoGraphAndNoHook) {
  const aleator::Gamma gamma(3.0, 2.0);
  EXPECT_FLOAT_EQ(gamma.mean().item<float>(), 1.5);
  EXPECT_GT(gamma.sample().item<float>(), 0);
  EXPECT_GT(kl_divergence(gamma, aleator::Exponential(1.0)).item<float>(), 0);
}

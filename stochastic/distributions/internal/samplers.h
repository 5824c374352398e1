// torch's samplers, made safe at the ends of their ranges. Each draws once for each element of its
// first argument.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator::internal {

// From this many elements on, a Bernoulli draw saves random bits.
inline constexpr int64_t kManyCoins = 4096;

// Gamma(concentration, 1), and its logarithm, which cannot underflow. Both are in the widest dtype,
// and differentiable once. The first needs `gamma_is_safe`.
bool gamma_is_safe(const at::Tensor& concentration);
at::Tensor gamma_draw(const at::Tensor& concentration, const OptionalGenerator& generator);
at::Tensor log_gamma_draw(const at::Tensor& concentration, const OptionalGenerator& generator);

// While one lives on this thread, a coin or a count is the quantile of one uniform number. That is
// slower, but the same noise then gives near values for near parameters.
class [[nodiscard]] ByInversion {
 public:
  // Of a Binomial with chances up to 1/2; or without trials, of a Poisson with that rate. It has to
  // read the values beneath any plates, which is beyond a distribution.
  using Quantile = at::Tensor (*)(const at::Tensor& uniform, const at::Tensor& chance,
                                  const at::Tensor& trials);

  explicit ByInversion(Quantile quantile) : outer_(std::exchange(quantile_, quantile)) {}
  ~ByInversion() { quantile_ = outer_; }
  ByInversion(const ByInversion&) = delete;
  ByInversion& operator=(const ByInversion&) = delete;

  // Null if none lives.
  static Quantile quantile() { return quantile_; }

 private:
  static inline thread_local Quantile quantile_ = nullptr;
  Quantile outer_;
};

at::Tensor poisson_draw(const at::Tensor& rate, const OptionalGenerator& generator);
// `q` is 1 - p, with its own precision.
at::Tensor binomial_draw(const at::Tensor& trials, const at::Tensor& p, const at::Tensor& q,
                         const OptionalGenerator& generator);

}  // namespace aleator::internal

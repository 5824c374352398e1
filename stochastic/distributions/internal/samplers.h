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
// slower, but the same noise then gives near values for near parameters, as the lanes of Coupled
// and the two runs of a central difference need.
class [[nodiscard]] ByInversion {
 public:
  // With false, it changes nothing.
  explicit ByInversion(bool applies = true) : was_on_(std::exchange(is_on_, is_on_ || applies)) {}
  ~ByInversion() { is_on_ = was_on_; }
  ByInversion(const ByInversion&) = delete;
  ByInversion& operator=(const ByInversion&) = delete;

  static bool is_on() { return is_on_; }

 private:
  static inline thread_local bool is_on_ = false;
  bool was_on_;
};

at::Tensor poisson_draw(const at::Tensor& rate, const OptionalGenerator& generator);
// `q` is 1 - p, with its own precision.
at::Tensor binomial_draw(const at::Tensor& trials, const at::Tensor& p, const at::Tensor& q,
                         const OptionalGenerator& generator);

}  // namespace aleator::internal

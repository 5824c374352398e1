// The Poisson distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The Poisson distribution of a count, whose mean and variance are `rate`. An event is one whole
// number from 0 upwards, in the dtype of the parameters. The distribution has no `rsample`,
// `entropy`, `icdf` or `enumerate_support`.
class Poisson : public internal::Family {
 public:
  // `rate` is the mean, and must be finite and not negative. Throws `c10::Error` if it is invalid.
  explicit Poisson(const Parameter& rate);

  // The mean.
  at::Tensor rate() const { return shown(0); }

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override { return rate(); }
  at::Tensor variance() const override { return rate(); }
  at::Tensor mode() const override;
  at::Tensor cdf(const at::Tensor& point) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  bool is_count() const override { return true; }
  Neighbours neighbours(const at::Tensor& drawn, Flatten flatten) const override;
  bool has_neighbours() const override { return true; }
  std::vector<WeakTerm> weak_derivative(const at::Tensor& drawn,
                                        c10::function_ref<at::Tensor()> uniform) const override;
  int64_t most_weak_terms() const override { return 1; }

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator

// Student's t distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// Student's t distribution, shifted by `loc` and stretched by `scale`. An event is one real number,
// in the dtype of the parameters. The mean and the variance are NaN for `df <= 1`, and the variance
// is infinite for `1 < df <= 2`. `rsample` uses torch's approximate derivative of a Gamma draw, so
// a second derivative throws. The distribution has no `cdf`, `icdf` or `enumerate_support`.
class StudentT : public internal::Family {
 public:
  // `df` is the number of degrees of freedom, and must be positive and finite. It may be an integer
  // tensor. `loc` is the median, and must be finite. `scale` must be positive and finite. Throws
  // `c10::Error` if a parameter is invalid, or if their shapes do not broadcast.
  explicit StudentT(const Parameter& df, const Parameter& loc = 0.0, const Parameter& scale = 1.0);

  // The number of degrees of freedom.
  at::Tensor df() const { return shown(0); }
  // The median.
  at::Tensor loc() const { return shown(1); }
  // The scale.
  at::Tensor scale() const { return shown(2); }

  bool has_rsample() const override { return true; }
  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override { return loc(); }
  at::Tensor entropy() const override;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator

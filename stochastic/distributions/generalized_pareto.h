// The generalised Pareto distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The generalised Pareto distribution, which is exponential at a concentration of 0. An event is
// one number from `loc` upwards, in the dtype of the parameters. If `concentration` is negative,
// the support ends at `loc - scale / concentration`. The mean is infinite for `concentration >= 1`
// and the variance for `concentration >= 0.5`, where torch's are NaN. The distribution has no
// `enumerate_support`.
class GeneralizedPareto : public internal::Family {
 public:
  // `loc` is the lower end of the support, and must be finite. `scale` must be positive and finite.
  // `concentration` is the shape parameter, and must be finite. Throws `c10::Error` if a parameter
  // is invalid, or if their shapes do not broadcast.
  GeneralizedPareto(const Parameter& loc, const Parameter& scale, const Parameter& concentration);

  SupportKind support_kind() const override { return SupportKind::kBounded; }
  bool has_moving_support() const override;

  // The lower end of the support.
  at::Tensor loc() const { return shown(0); }
  // The scale.
  at::Tensor scale() const { return shown(1); }
  // The shape parameter.
  at::Tensor concentration() const { return shown(2); }

  bool has_rsample() const override { return true; }
  std::shared_ptr<const Transform> bijection() const override;

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor standardised(const at::Tensor& x) const;
  // -log(1 - cdf), and its inverse.
  at::Tensor hazard(const at::Tensor& z) const;
  at::Tensor at_hazard(const at::Tensor& total) const;
  at::Tensor upper_end() const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator

// The Pareto distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The Pareto distribution, whose CDF is `1 - (scale / x)^alpha`. An event is one number from
// `scale` upwards, in the dtype of the parameters. The mean is infinite for `alpha <= 1` and the
// variance for `alpha <= 2`. The distribution has no `enumerate_support`.
//
// Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.
class Pareto final : public internal::PositiveFamily {
 public:
  // `scale` is the lower end of the support, and must be positive and finite. `alpha` is the
  // exponent of the tail, and must be positive and finite. Throws `c10::Error` if a parameter is
  // invalid, or if their shapes do not broadcast.
  Pareto(const Parameter& scale, const Parameter& alpha);

  bool has_moving_support() const override;

  // The lower end of the support.
  at::Tensor scale() const { return shown(0); }
  // The exponent of the tail.
  at::Tensor alpha() const { return shown(1); }

  std::shared_ptr<const Transform> bijection() const override;

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override { return scale(); }
  at::Tensor entropy() const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const override;
  at::Tensor cumulative(const at::Tensor& x) const override;
  at::Tensor log_cumulative(const at::Tensor& x, Tail tail) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
};

}  // namespace aleator

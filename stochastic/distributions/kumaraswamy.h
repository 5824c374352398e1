// The Kumaraswamy distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The Kumaraswamy distribution, which resembles `Beta` but has a CDF in closed form. An event is
// one number in [0, 1], in the dtype of the parameters. The CDF is
// `1 - (1 - x^concentration1)^concentration0`. The distribution has no `enumerate_support`.
//
// The mode is the density's maximum, or NaN if there is no single one; torch's is NaN at ordinary
// parameters too. Unlike torch's, this class is not a `TransformedDistribution`, and has no
// `base_dist`.
class Kumaraswamy final : public internal::UnitFamily {
 public:
  // `concentration1` is the concentration that pulls towards 1, and must be positive and finite.
  // `concentration0` is the concentration that pulls towards 0, and must be positive and finite.
  // Throws `c10::Error` if a parameter is invalid, or if their shapes do not broadcast.
  Kumaraswamy(const Parameter& concentration1, const Parameter& concentration0);

  // The concentration that pulls towards 1.
  at::Tensor concentration1() const { return shown(0); }
  // The concentration that pulls towards 0.
  at::Tensor concentration0() const { return shown(1); }

  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor log_moment(int order) const;
  at::Tensor log_density(const at::Tensor& log_x, const at::Tensor& log_rest) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
};

}  // namespace aleator

#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// On [loc, inf); or up to loc - scale / concentration, if the concentration is negative. At a
// concentration of 0 it is exponential.
class GeneralizedPareto : public internal::Family {
 public:
  GeneralizedPareto(const Parameter& loc, const Parameter& scale, const Parameter& concentration);

  SupportKind support_kind() const override { return SupportKind::kBounded; }
  bool has_moving_support() const override;

  at::Tensor loc() const { return shown(0); }
  at::Tensor scale() const { return shown(1); }
  at::Tensor concentration() const { return shown(2); }

  bool has_rsample() const override { return true; }
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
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

#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// An angle. Draws lie in [-pi, pi], and `log_prob` takes any. The mean and variance are circular.
//
// Best and Fisher, "Efficient Simulation of the von Mises Distribution", 1979.
class VonMises : public internal::Family {
 public:
  VonMises(const Parameter& loc, const Parameter& concentration);

  SupportKind support_kind() const override { return SupportKind::kBounded; }

  at::Tensor loc() const { return shown(0); }
  at::Tensor concentration() const { return shown(1); }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator

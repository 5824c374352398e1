// The von Mises distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The von Mises distribution of an angle, in radians. An event is one angle, in the dtype of the
// parameters. Draws lie in [-pi, pi], and `log_prob` takes any finite angle. The mean and the
// variance are the circular ones. The distribution has no `rsample`, `cdf`, `icdf` or
// `enumerate_support`.
//
// The Bessel functions are exact, where torch uses polynomials that are good to about 1e-8.
//
// Best and Fisher, "Efficient Simulation of the von Mises Distribution", 1979.
class VonMises : public internal::Family {
 public:
  // `loc` is the mean angle, and must be finite. `concentration` is the concentration about that
  // angle, and must be positive and finite. Throws `c10::Error` if a parameter is invalid, or if
  // their shapes do not broadcast.
  VonMises(const Parameter& loc, const Parameter& concentration);

  SupportKind support_kind() const override { return SupportKind::kBounded; }

  // The mean angle.
  at::Tensor loc() const { return shown(0); }
  // The concentration about the mean angle.
  at::Tensor concentration() const { return shown(1); }

  std::shared_ptr<const Transform> bijection() const override;

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override { return loc(); }
  at::Tensor variance() const override;
  at::Tensor mode() const override { return loc(); }
  at::Tensor entropy() const override;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator

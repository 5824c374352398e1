// The Dirichlet distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The Dirichlet distribution, whose mean is `concentration` divided by its sum. An event is a
// vector on the simplex, with one element for each class, in the dtype of `concentration`. The mode
// is NaN if the density has no single maximum. `rsample` uses torch's approximate derivative of a
// Gamma draw, so a second derivative throws. The distribution has no `cdf`, `icdf` or
// `enumerate_support`.
class Dirichlet final : public internal::LatentFamily {
 public:
  // `concentration` is the concentration of each class, along the last dimension. It must be
  // positive and finite. Throws `c10::Error` if it is invalid.
  explicit Dirichlet(const at::Tensor& concentration);

  // The concentration of each class, along the last dimension.
  at::Tensor concentration() const { return shown(0, 1); }

  std::shared_ptr<const Transform> bijection() const override;

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 private:
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
  Encoding encoding() const override { return Encoding::kLog; }
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

namespace internal {
at::Tensor simplex_mode(const at::Tensor& concentration);
}

}  // namespace aleator

#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The F distribution: the ratio of two Chi2 draws, each divided by its degrees of freedom.
class FisherSnedecor final : public internal::PositiveFamily {
 public:
  FisherSnedecor(const Parameter& df1, const Parameter& df2);

  at::Tensor df1() const { return shown(0); }
  at::Tensor df2() const { return shown(1); }

  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 private:
  at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
};

}  // namespace aleator

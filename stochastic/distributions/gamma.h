#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// Its mean is concentration / rate. Draws are differentiable once.
class Gamma : public internal::PositiveFamily {
 public:
  Gamma(const Parameter& concentration, const Parameter& rate);

  at::Tensor concentration() const { return shown(0); }
  at::Tensor rate() const { return shown(1); }

  // Final, like `draw`, because `scored_draw` would not follow a change to either.
  at::Tensor log_prob(const at::Tensor& value) const final {
    return PositiveFamily::log_prob(value);
  }
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 protected:
  Gamma(const char* name, const internal::Argument& concentration, const Parameter& rate);

 private:
  at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const override;
  at::Tensor cumulative(const at::Tensor& x) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const final;
};

}  // namespace aleator

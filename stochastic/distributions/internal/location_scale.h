// A family of `loc + scale * z`, for one standard distribution of z on the real line.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator::internal {

class LocationScale : public Family {
 public:
  at::Tensor loc() const { return shown(0); }
  at::Tensor scale() const { return shown(1); }

  bool has_rsample() const override { return true; }
  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override { return loc(); }
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 protected:
  struct Standard {
    double mean;
    double variance;
    double entropy;
  };

  LocationScale(const FamilyName& name, const Parameter& loc, const Parameter& scale)
      : Family(name, {{"loc", loc, kFinite}, {"scale", scale, kPositive}}, kFinite) {}

  virtual Standard standard() const = 0;
  virtual at::Tensor standard_log_prob(const at::Tensor& z) const = 0;
  virtual at::Tensor standard_cdf(const at::Tensor& z) const = 0;
  virtual at::Tensor standard_log_tail(const at::Tensor& z, Tail tail) const = 0;
  virtual at::Tensor standard_icdf(const at::Tensor& u) const = 0;
  virtual at::Tensor standard_draw(at::IntArrayRef sample_shape,
                                   const OptionalGenerator& generator) const;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator::internal

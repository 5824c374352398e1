#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/stochastic/distributions/parameter.h"

namespace aleator {

class Normal : public Distribution {
 public:
  // `scale` is the standard deviation.
  Normal(const Parameter& loc, const Parameter& scale);

  at::Tensor loc() const { return loc_.expand(batch_shape()); }
  at::Tensor scale() const { return scale_.expand(batch_shape()); }

  std::string name() const override { return "Normal"; }
  std::vector<at::Tensor> parameters() const override { return {loc_, scale_}; }
  bool has_rsample() const override { return true; }
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override { return loc(); }
  at::Tensor variance() const override { return scale().square(); }
  at::Tensor mode() const override { return loc(); }
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  struct Checked;
  explicit Normal(const Checked& checked);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
  at::Tensor standardised(const at::Tensor& value) const;

  at::Tensor loc_;
  at::Tensor scale_;
};

}  // namespace aleator

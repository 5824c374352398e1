// The normal distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/location_scale.h"

namespace aleator {

// The normal, or Gaussian, distribution. An event is one real number, in the dtype of the
// parameters. The distribution has no `enumerate_support`.
//
// `loc()` and `scale()` return the parameters.
//
// Example:
//
//   Normal normal(at::zeros({3}).requires_grad_(), 2.0);
//   at::Tensor x = normal.rsample({5});  // [5, 3], differentiable in the mean
class Normal : public internal::LocationScale {
 public:
  // `loc` is the mean, and must be finite. `scale` is the standard deviation, and must be positive
  // and finite. Throws `c10::Error` if a parameter is invalid, or if their shapes do not broadcast.
  Normal(const Parameter& loc, const Parameter& scale)
      : LocationScale({this, "Normal"}, loc, scale) {}

  std::vector<WeakTerm> weak_derivative(const at::Tensor& drawn,
                                        c10::function_ref<at::Tensor()> uniform) const override;
  int64_t most_weak_terms() const override { return 4; }
  Kernel kernel() const override { return is_subclass() ? Kernel::kNone : Kernel::kNormal; }

 protected:
  // For a subclass, whose errors give `name`. The string must outlive the distribution.
  Normal(const char* name, const Parameter& loc, const Parameter& scale)
      : LocationScale({this, name}, loc, scale) {}

 private:
  Standard standard() const override;
  at::Tensor standard_log_prob(const at::Tensor& z) const override;
  at::Tensor standard_cdf(const at::Tensor& z) const override;
  at::Tensor standard_log_tail(const at::Tensor& z, Tail tail) const override;
  at::Tensor standard_icdf(const at::Tensor& u) const override;
  at::Tensor standard_draw(at::IntArrayRef sample_shape,
                           const OptionalGenerator& generator) const override;
};

}  // namespace aleator

// The chi-squared distribution.
#pragma once

#include "aleator/stochastic/distributions/gamma.h"

namespace aleator {

// The chi-squared distribution, which is `Gamma(df / 2, 1 / 2)`. An event is one number in
// [0, inf), in the dtype of the parameters. `rsample` uses torch's approximate derivative of a
// Gamma draw, so a second derivative throws. So does a derivative of `cdf` by `df`. The
// distribution has no `icdf` or `enumerate_support`.
class Chi2 : public Gamma {
 public:
  // `df` is the number of degrees of freedom, and must be positive and finite. It may be an integer
  // tensor. Throws `c10::Error` if it is invalid.
  explicit Chi2(const Parameter& df)
      : Gamma("Chi2", {"df", df, internal::kPositive, 0, /*counts=*/true}, 0.5) {
    replace(0, derived(0).then([](const at::Tensor& df) { return df.div(2); }));
  }

  // The number of degrees of freedom.
  at::Tensor df() const { return concentration().mul(2); }

  std::shared_ptr<Distribution> shared_copy() const override {
    return internal::copy_unless_subclass(*this);
  }
  const std::type_info& density_type() const override {
    return typeid(*this) == typeid(Chi2) ? typeid(Gamma) : typeid(*this);
  }
};

}  // namespace aleator

// The continuous uniform distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The uniform distribution between `low` and `high`. An event is one number in `[low, high]`, in
// the dtype of the parameters. The mode is NaN. The distribution has no `enumerate_support`.
//
// Both ends are included, whereas torch's `log_prob(high)` is -inf.
class Uniform : public internal::Family {
 public:
  // `low` is the lower end, and must be finite. `high` is the upper end, and must be finite and
  // greater than `low`. Throws `c10::Error` if a parameter is invalid, or if their shapes do not
  // broadcast.
  Uniform(const Parameter& low, const Parameter& high);

  SupportKind support_kind() const override { return SupportKind::kBounded; }
  bool has_moving_support() const override;

  // The lower end.
  at::Tensor low() const { return shown(0); }
  // The upper end.
  at::Tensor high() const { return shown(1); }

  bool has_rsample() const override { return true; }
  std::shared_ptr<const Transform> bijection() const override;

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override { return per_element(internal::kNan); }
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor width() const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator

// What the distributions over k of n items share.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator::internal {

// The items lie along the last dimension of `logits`. One whose logit is -inf is never chosen.
class TopKFamily : public Family {
 public:
  at::Tensor logits() const { return shown(0, 1); }
  int64_t k() const { return k_; }
  int64_t items() const { return given(0).size(-1); }
  bool has_enumerate_support() const override { return true; }

 protected:
  TopKFamily(const FamilyName& name, const at::Tensor& logits, int64_t k, bool ordered);

  // For the logarithm of 0, where sums of many must stay finite and have finite derivatives.
  static constexpr double kNever = -1e30;
  // The logits in the widest dtype, less the greatest, with kNever for -inf.
  at::Tensor scores() const;
  // `log_p`, or -inf if it has met a kNever.
  at::Tensor as_log_prob(const at::Tensor& log_p) const;
  // Every choice of k items, as indices of the shape [choices, k]. Throws if there are too many.
  at::Tensor all_choices() const;

 private:
  int64_t k_;
  bool ordered_;
};

}  // namespace aleator::internal

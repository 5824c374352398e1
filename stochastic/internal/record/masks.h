// Masks: the handler, and log-probabilities of values with padding.
#pragma once

#include "aleator/stochastic/site.h"

namespace aleator::internal {

class Masking final : public Handler {
 public:
  explicit Masking(const at::Tensor& alive);

  at::Tensor handle(const Site& site) override;
  std::vector<Plate> plates() const override;
  bool only_changes_sites() const override { return true; }

 private:
  at::Tensor alive_;
};

// The total log-probability of `value`, which may be anything where `mask` does not hold. The
// result means nothing there. `mask` may be undefined.
at::Tensor log_prob_under(const at::Tensor& mask, const Distribution& distribution,
                          const at::Tensor& value, const char* operation, const std::string& name);

}  // namespace aleator::internal

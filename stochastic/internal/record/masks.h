// Masks: the handler, and log-probabilities of values with padding.
#pragma once

#include "aleator/dispatch/internal/hidden_samples.h"
#include "aleator/stochastic/internal/record/graph_state.h"
#include "aleator/stochastic/site.h"

namespace aleator::internal {

class Masking final : public Handler {
 public:
  // For as long as it lives, parameters on this thread need be valid only where `alive` holds.
  Masking(const at::Tensor& alive, const std::shared_ptr<GraphState>& graph);

  at::Tensor handle(const Site& site) override;
  std::vector<Plate> plates() const override;
  bool only_changes_sites() const override { return true; }

 private:
  void check_not_shared(const Site& site) const;

  at::Tensor alive_;
  std::shared_ptr<HiddenSamples> hidden_;
};

// The total log-probability of `value`, which may be anything where `mask` does not hold. The
// result means nothing there. `mask` may be undefined.
at::Tensor log_prob_under(const at::Tensor& mask, const Distribution& distribution,
                          const at::Tensor& value, const char* operation, const std::string& name);

// `value`, with one from the support in place of its padding.
at::Tensor padded_from_support(const at::Tensor& value, const at::Tensor& mask,
                               const Distribution& distribution);

}  // namespace aleator::internal

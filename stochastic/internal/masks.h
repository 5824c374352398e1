// The masks that a graph is under.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/wrapper/tracked/internal/tensor/dependence.h"

namespace aleator::internal {

class Masks {
 public:
  // Returns the number by which to remove it, and any that were added after it.
  uint64_t add(const at::Tensor& alive);
  void remove(uint64_t number);

  // Where they all hold, with its dependence kept apart; undefined if there is none.
  const at::Tensor& alive() const { return masks_.back().alive; }
  const Dependence& dependence() const { return masks_.back().dependence; }

 private:
  // Each includes those before it. The first stands for no mask.
  struct Mask {
    uint64_t number;
    at::Tensor alive;
    Dependence dependence;
  };
  c10::SmallVector<Mask, 2> masks_ = {Mask()};
};

// `t`, with no gradient where `mask` does not hold. It must have the mask's plates.
at::Tensor detached_outside(const at::Tensor& t, const at::Tensor& mask);

// The total log-probability of `value`, which may be anything where `mask` does not hold. The
// result means nothing there. `mask` may be undefined.
at::Tensor log_prob_under(const at::Tensor& mask, const Distribution& distribution,
                          const at::Tensor& value, const std::string& operation);

}  // namespace aleator::internal

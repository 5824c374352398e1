// What the callers of a distribution tell it on this thread, apart from its arguments.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "aleator/dispatch/internal/scoped_value.h"

namespace aleator::internal {

class SampleHandler;

struct DistributionContext {
  // Each flag is explained at its guard.
  bool no_validation = false;
  bool as_components = false;
  bool by_inversion = false;
  bool unrounded = false;
  // The parameters of the distributions that the one now drawing is a part of.
  std::vector<at::Tensor> enclosing_parameters;
  std::vector<SampleHandler*> sample_handlers;
};

DistributionContext& distribution_context();

// Turns a flag on for as long as it lives. If `applies` is false, it changes nothing.
template <bool DistributionContext::* kFlag>
class [[nodiscard]] FlagGuard : ScopedValue<bool> {
 public:
  explicit FlagGuard(bool applies = true)
      : ScopedValue(distribution_context().*kFlag, applies || is_on()) {}
  static bool is_on() { return distribution_context().*kFlag; }
};

// A value may lie outside the bounds of some members of a batch, as it may in a mixture.
using AsComponents = FlagGuard<&DistributionContext::as_components>;

// A coin or a count is the quantile of one uniform number. That is slower, but the same noise then
// gives near values for near parameters, as the lanes of Coupled and the two runs of a central
// difference need.
using ByInversion = FlagGuard<&DistributionContext::by_inversion>;

// Results stay in the working dtype, and autocast is off. A score needs that: its gradient is a
// difference of large terms, which half precision would bias.
class [[nodiscard]] Unrounded : public FlagGuard<&DistributionContext::unrounded> {
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
};

}  // namespace aleator::internal

#include "aleator/stochastic/distributions/internal/range.h"

#include "aleator/dispatch/ignore_jumps.h"

namespace aleator::internal {

at::Tensor lies_in(const at::Tensor& t, const Range& range) {
  const IgnoreJumps only_checks;
  at::Tensor inside = range.has_low ? t.ge(range.low) : t.gt(range.low);
  if (!range.has_high || range.high < kInf) {
    inside = inside.logical_and(range.has_high ? t.le(range.high) : t.lt(range.high));
  }
  return range.whole && t.is_floating_point() ? inside.logical_and(t.detach().floor().eq(t))
                                              : inside;
}

}  // namespace aleator::internal

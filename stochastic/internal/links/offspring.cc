#include "aleator/stochastic/internal/links/offspring.h"

#include <c10/util/DimVector.h>

namespace aleator::internal {

void Offspring::check(Use use, const Plate& /*own*/, const Plate& other,
                      std::string_view operation) const {
  ALEATOR_REQUIRE(use != Use::kRemember, operation,
                  ": the function's memory cannot follow the particles through resample(); pass "
                  "the state in and out of a deterministic() function");
  ALEATOR_REQUIRE(use != Use::kReduceParent, operation, ": cannot reduce the plate ", other,
                  ", since each of its indices has a particle filter of its own; reduce ",
                  "graph.expect(value) instead, or for one joint filter, make the plate a "
                  "dimension of the state");
  ALEATOR_REQUIRE(use != Use::kMeetAncestor, operation,
                  ": particles from before and after a resample() meet where the older cannot ",
                  "follow their ancestors, as in a write to a view or a custom autograd Function; "
                  "read graph.particles again after each resample(), and move older values first, "
                  "with `value = expand(value, graph.particles)`");
}

// Particle i has the children from ends[i - 1] up to ends[i], so the parent of child j is the
// number of ends up to j.
at::Tensor systematic_parents(const at::Tensor& shares, const at::Tensor& offset) {
  const int64_t count = shares.size(-1);
  // The clamps matter only for rounding, and for weights whose check a device has yet to report.
  const at::Tensor ends = offset.add(shares, count).to(at::kLong).clamp(0, count);
  c10::DimVector sizes(ends.sizes());
  ++sizes.back();
  const at::Tensor ending =
      ends.new_zeros(sizes).scatter_add_(-1, ends, ends.new_ones({}).expand_as(ends));
  return ending.narrow(-1, 0, count).cumsum(-1).clamp_max(count - 1);
}

}  // namespace aleator::internal

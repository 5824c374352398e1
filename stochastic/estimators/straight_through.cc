#include "aleator/stochastic/estimators/straight_through.h"

#include "aleator/stochastic/finite_support.h"

namespace aleator {

Draw StraightThrough::draw(const Site& site) const {
  const FiniteSupport support(site, "StraightThrough", FiniteSupport::Need::kRelaxable);
  const at::Tensor drawn = site.sample(site.sample_plate(samples()));
  return {.value = drawn.add(support.relaxed(gradient_only(support.p()))),
          .first_order_only = true};
}

}  // namespace aleator

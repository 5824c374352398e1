#include "aleator/stochastic/estimators/straight_through.h"

#include "aleator/stochastic/estimators/choices.h"

namespace aleator {

Draw StraightThrough::draw(const Site& site) const {
  const internal::Choices choices(site, "StraightThrough", internal::Choices::Need::kRelaxable);
  const at::Tensor drawn = site.sample(site.sample_plate(samples_));
  return {.value = drawn.add(choices.relaxed(gradient_only(choices.p()))),
          .first_order_only = true};
}

}  // namespace aleator

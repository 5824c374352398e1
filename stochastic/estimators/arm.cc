#include "aleator/stochastic/estimators/arm.h"

#include "aleator/stochastic/estimators/internal/antithetic.h"

namespace aleator {

Draw Arm::draw(const Site& site) const {
  return internal::draw_pairs(site, "Arm", samples(),
                              [](const internal::Pairs& pairs) { return pairs.noise.sub(0.5); });
}

}  // namespace aleator

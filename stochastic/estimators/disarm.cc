#include "aleator/stochastic/estimators/disarm.h"

#include "aleator/stochastic/estimators/internal/antithetic.h"

namespace aleator {

Draw DisArm::draw(const Site& site) const {
  return internal::draw_pairs(site, "DisArm", samples(), [](const internal::Pairs& pairs) {
    return pairs.logits.abs().sigmoid().mul(0.5).mul(pairs.first.sub(pairs.second));
  });
}

}  // namespace aleator

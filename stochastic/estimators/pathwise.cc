#include "aleator/stochastic/estimators/pathwise.h"

namespace aleator {

Draw Pathwise::draw(const Site& site) const {
  TORCH_CHECK(fits(site.distribution()), "sample '", site.name(),
              "': Pathwise needs draws that are differentiable in the parameters, which ",
              site.distribution().name(),
              " lacks; use ScoreFunction, or Enumerate if it has few outcomes");
  return {.value = site.rsample(site.sample_plate(samples()))};
}

}  // namespace aleator

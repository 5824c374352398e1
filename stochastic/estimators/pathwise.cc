#include "aleator/stochastic/estimators/pathwise.h"

namespace aleator {

Pathwise::Pathwise(int64_t samples)
    : samples_(internal::at_least(1, "Pathwise", "samples", samples)) {}

Draw Pathwise::draw(const Site& site) const {
  TORCH_CHECK(fits(site.distribution()), "sample '", site.name(),
              "': Pathwise needs draws that are differentiable in the parameters, which ",
              site.distribution().name(),
              " lacks; use ScoreFunction, or Enumerate if it has few outcomes");
  return {.value = site.rsample(site.sample_plate(samples_))};
}

}  // namespace aleator

#include "aleator/stochastic/estimators/enumerate.h"

#include <c10/util/accumulate.h>

#include "aleator/stochastic/finite_support.h"

namespace aleator {

Draw Enumerate::draw(const Site& site) const {
  if (c10::multiply_integers(site.family().batch_shape()) == 0) return {.value = site.sample({})};
  const FiniteSupport support(site, "Enumerate");
  site.check_size(support.size());
  const at::Tensor outcomes = support.all_outcomes();
  return {.value = site.weighted(support.values(outcomes), support.prob(outcomes)), .exact = true};
}

}  // namespace aleator

#include "aleator/stochastic/estimators/unordered_set.h"

#include "aleator/stochastic/estimators/internal/beams.h"

namespace aleator {

Draw UnorderedSet::draw(const Site& site) const {
  return internal::draw_distinct(site, "UnorderedSet", samples(),
                                 &internal::Beams::unordered_weights);
}

}  // namespace aleator

#include "aleator/stochastic/estimators/without_replacement.h"

#include "aleator/stochastic/estimators/internal/beams.h"

namespace aleator {

Draw WithoutReplacement::draw(const Site& site) const {
  return internal::draw_distinct(site, "WithoutReplacement", samples(),
                                 &internal::Beams::priority_weights);
}

}  // namespace aleator

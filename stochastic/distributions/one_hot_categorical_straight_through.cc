#include "aleator/stochastic/distributions/one_hot_categorical_straight_through.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

OneHotCategoricalStraightThrough::OneHotCategoricalStraightThrough(const at::Tensor& chances,
                                                                   ChanceForm form)
    : OneHotCategorical("OneHotCategoricalStraightThrough", chances, form) {}

at::Tensor OneHotCategoricalStraightThrough::draw(at::IntArrayRef sample_shape,
                                                  const OptionalGenerator& generator) const {
  const at::Tensor p = probs();
  return OneHotCategorical::draw(sample_shape, generator) + (p - p.detach());
}

}  // namespace aleator

#include "aleator/stochastic/estimators/smoothed.h"

namespace aleator {

Draw Smoothed::draw(const Site& site) const {
  const Distribution& family = site.family();
  TORCH_CHECK(
      family.is_count(), "sample '", site.name(),
      "': Smoothed needs a Binomial, Poisson, Geometric, ",
      "NegativeBinomial or Multinomial, which this ", family.name(),
      " is not; use ScoreFunction, Coupled for a choice, or Pathwise for a continuous draw");
  const at::Tensor drawn = site.sample(site.sample_plate(samples()));
  if (!site.differentiated()) return {.value = drawn};
  const ext::Unrounded precise;
  const at::Tensor mean = family.mean();
  const ext::PlateSet& plates = ext::plates_of(drawn);
  // A mean that is this small gives the count 0, and so no derivative.
  const at::Tensor positive = ext::aligned(ext::follow(mean, plates), plates, drawn.dim())
                                  .clamp_min(std::numeric_limits<float>::min());
  const at::Tensor value = ext::physical_of(drawn).mul(positive.div(positive.detach()));
  return {.value = ext::from_physical(value.to(drawn.scalar_type()), plates, drawn),
          .first_order_only = true};
}

}  // namespace aleator

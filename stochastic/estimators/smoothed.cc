#include "aleator/stochastic/estimators/smoothed.h"

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"

namespace aleator {

Draw Smoothed::draw(const Site& site) const {
  const Distribution& family = site.family();
  TORCH_CHECK(
      family.is_count(), "sample '", site.name(),
      "': Smoothed needs a Binomial, Poisson, Geometric, ",
      "NegativeBinomial or Multinomial, which this ", family.name(),
      " is not; use ScoreFunction, Coupled for a choice, or Pathwise for a continuous draw");
  const at::Tensor drawn = site.sample(site.sample_plate(samples_));
  if (!site.differentiated()) return {.value = drawn};
  const internal::Unrounded precise;
  const at::Tensor mean = family.mean();
  const internal::PlateSet& plates = internal::plates_of(drawn);
  // A mean that is this small gives the count 0, and so no derivative.
  const at::Tensor positive = internal::aligned(internal::follow(mean, plates), plates, drawn.dim())
                                  .clamp_min(std::numeric_limits<float>::min());
  const at::Tensor value = internal::physical_of(drawn).mul(positive.div(positive.detach()));
  return {.value = internal::fresh_result(value.to(drawn.scalar_type()), plates,
                                          internal::dependence_of(drawn)),
          .first_order_only = true};
}

}  // namespace aleator

#include "aleator/stochastic/estimators/smoothed.h"

#include "aleator/stochastic/distributions/binomial.h"
#include "aleator/stochastic/distributions/geometric.h"
#include "aleator/stochastic/distributions/multinomial.h"
#include "aleator/stochastic/distributions/negative_binomial.h"
#include "aleator/stochastic/distributions/poisson.h"

namespace aleator {
namespace {

template <class... Families>
bool is_one_of(const Distribution& distribution) {
  return (... || (dynamic_cast<const Families*>(&distribution) != nullptr));
}

}  // namespace

Draw Smoothed::draw(const Site& site) const {
  const Distribution& family = site.family();
  TORCH_CHECK((is_one_of<Binomial, Poisson, Geometric, NegativeBinomial, Multinomial>(family)),
              "sample '", site.name(), "': Smoothed needs a Binomial, Poisson, Geometric, ",
              "NegativeBinomial or Multinomial, which this ", family.name(),
              " is not; use Pathwise, Coupled or ScoreFunction");
  const at::Tensor drawn = site.sample(site.sample_plate(samples_));
  if (!site.differentiated()) return {.value = drawn};
  const internal::Unrounded precise;
  // A mean that is this small gives the count 0, and so no derivative.
  const at::Tensor mean = family.mean().clamp_min(std::numeric_limits<float>::min());
  return {.value = drawn.mul(mean.div(mean.detach())).to(drawn.scalar_type()),
          .first_order_only = true};
}

}  // namespace aleator

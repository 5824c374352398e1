#include "aleator/stochastic/estimators/coupled.h"

#include "aleator/stochastic/links.h"

namespace aleator {

Draw Coupled::draw(const Site& site) const {
  const Distribution* one_hot = site.family().hot_index();
  const Distribution& family = one_hot != nullptr ? *one_hot : site.family();
  TORCH_CHECK(family.has_neighbours(), "sample '", site.name(),
              "': Coupled needs a Bernoulli, Categorical, Binomial, ",
              "Poisson or Geometric, which this ", family.name(),
              " is not; use Pathwise or ScoreFunction, which share their noise across its lanes");
  const auto trials = family.trials();
  TORCH_CHECK(!trials || !ext::is_variable(trials->count), "sample '", site.name(),
              "': total_count has a gradient, which Coupled cannot follow; draw this count with ",
              "Smoothed, or the one that total_count comes from with Coupled");
  site.check_size(1);
  const at::Tensor drawn = site.sample({});
  if (!site.differentiated() || ext::physical_of(drawn).numel() == 0) return {.value = drawn};
  if (!family.has_enumerate_support()) ext::check_successors(site, "Coupled", drawn);
  at::Tensor value =
      ext::with_lanes(site, lanes_, family, one_hot != nullptr ? drawn.argmax(-1) : drawn);
  if (one_hot != nullptr)
    value = value.unsqueeze(-1).eq(ext::counting(drawn.size(-1), drawn)).to(drawn.scalar_type());
  return {.value = value, .first_order_only = true};
}

}  // namespace aleator

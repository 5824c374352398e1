#include "aleator/stochastic/estimators/coupled.h"

#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/credit/records.h"
#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/stochastic/internal/reservoir.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"

namespace aleator::internal {
namespace {

// The neighbours of the main path's draw, as physical tensors: [context..., changes].
Distribution::Neighbours neighbours_of(const Site& site, const Distribution& family,
                                       const at::Tensor& drawn) {
  const PlateSet context = without_lanes(site.state().plates);
  return family.neighbours(drawn, [&](const at::Tensor& t, at::IntArrayRef trailing) {
    c10::DimVector shape(family.batch_shape());
    shape.append(trailing.begin(), trailing.end());
    c10::DimVector flattened = context.sizes(c10::multiply_integers(family.batch_shape()));
    flattened.append(trailing.begin(), trailing.end());
    const at::Tensor main = aligned(main_path(t), context, std::ssize(shape));
    const c10::DimVector whole = context.sizes(shape);
    return (main.sizes() == at::IntArrayRef(whole) ? main : main.expand(whole)).reshape(flattened);
  });
}

void check_coupled(const Site& site, const Distribution& family) {
  TORCH_CHECK(family.has_neighbours(), "sample '", site.name(),
              "': Coupled needs a Bernoulli, Categorical, Binomial, ",
              "Poisson or Geometric, which this ", family.name(),
              " is not; use Pathwise or ScoreFunction, which share their noise across its lanes");
  const auto trials = family.trials();
  TORCH_CHECK(!trials || !is_variable(trials->count), "sample '", site.name(),
              "': total_count has a gradient, which Coupled cannot follow; draw this count with ",
              "Smoothed, or the one that total_count comes from with Coupled");
  const PlateSet& plates = site.state().plates;
  const auto* summed = std::ranges::find_if(plates, &is_summed_out);
  TORCH_CHECK(summed == plates.end(), "sample '", site.name(),
              "': Coupled cannot depend on the marginalized draw '", summed->name(),
              "'; make both draws with Coupled, or both with Marginalize");
}

// `drawn`, with one variable changed in each lane that restarts.
at::Tensor with_changes(const at::Tensor& drawn, const at::Tensor& outcomes,
                        const Reservoir& reservoir, const Reservoir::Choice& choice) {
  PlateSet plates = reservoir.context();
  plates.add(reservoir.plate(), "sample");
  at::Tensor changed = choice.restarts;
  if (drawn.numel() > 1) {
    const at::Tensor variables = counting(drawn.numel(), outcomes);
    changed = changed.unsqueeze(-1)
                  .logical_and(choice.change.remainder(drawn.numel()).unsqueeze(-1) == variables)
                  .view(plates.sizes(drawn.sizes()));
  }
  changed = for_the_record(changed, plates);
  // Only the main path of any other lanes was asked what it could become.
  for (const Plate& other : plates_of(drawn).where(&is_lanes)) {
    if (state_of(other).ancestry != state_of(reservoir.plate()).ancestry)
      changed =
          changed.logical_and(hide_dims(counting(other.size(), outcomes) == 0, other, "sample"));
  }
  const at::Tensor chosen = choice.change.defined() ? outcomes.gather(-1, choice.change)
                                                    : outcomes.expand(plates.sizes());
  return for_the_record(chosen, plates).where(changed, drawn);
}

}  // namespace
}  // namespace aleator::internal

aleator::Draw aleator::Coupled::draw(const Site& site) const {
  using namespace internal;
  const Distribution* one_hot = site.family().hot_index();
  const Distribution& family = one_hot != nullptr ? *one_hot : site.family();
  check_coupled(site, family);
  site.check_size(1);
  const at::Tensor drawn = site.sample({});
  if (!site.differentiated() || physical_of(drawn).numel() == 0) return {.value = drawn};

  if (!family.has_enumerate_support()) check_successors(site, "Coupled", drawn);
  const at::Tensor outcome = one_hot != nullptr ? drawn.argmax(-1) : drawn;
  Reservoir& reservoir = Reservoir::of(site, lanes_, drawn.device());
  auto [importance, weight, outcomes] = neighbours_of(site, family, outcome);
  if (site.mask().defined()) {
    const at::Tensor counts = aligned(main_path(site.mask()), reservoir.context(), 1);
    importance = importance.where(counts.to(drawn.device()), 0);
  }
  at::Tensor value = with_changes(outcome, outcomes, reservoir,
                                  reservoir.offer({importance, weight}, site.generator()));
  if (one_hot != nullptr)
    value = value.unsqueeze(-1).eq(counting(drawn.size(-1), outcomes)).to(drawn.scalar_type());
  return {.value = value, .first_order_only = true};
}

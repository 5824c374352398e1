#include "aleator/stochastic/estimators/vimco.h"

#include "aleator/stochastic/estimator_tools.h"

namespace aleator {
namespace {

// Where the graph could not follow the bound to a cost, the cost is taken to be minus the bound.
std::vector<ext::Bounds::InCost> costs_of(const ext::Bounds& bounds, const Plate& plate) {
  if (!bounds.in_costs.empty() && !bounds.branched) return bounds.in_costs;
  if (!bounds.first.defined()) return {};
  return {{bounds.first, ext::physical_of(bounds.first).new_full({}, -1),
           static_cast<double>(bounds.first.numel()) * std::log(plate.size())}};
}

// It is `LeaveOneOut` over its plate, but insists on a bound.
Estimate vimco_estimate(const Site& site, const Plate& plate) {
  ext::PlateSet plates = site.plate_set();
  plates.add(plate, "Vimco");
  const std::function<ext::Bounds()> bounds = site.bounds(plate);
  const Estimate others =
      OtherSamples{.plates = {plate}, .draw = site.name(), .of_group = [=] {
                     return ext::objective_of_others(costs_of(bounds(), plate), plate, plates);
                   }};
  return [=, name = site.name()](c10::ArrayRef<Credit> credits) {
    const ext::Bounds known = bounds();
    TORCH_CHECK(known.first.defined() || known.branched, "surrogate: Vimco, which drew '", name,
                "', needs a cost made by log_mean_exp(log_weight, plate) over its plate; add the "
                "bound as a cost, or use ScoreFunction");
    return others(credits);
  };
}

}  // namespace

Draw Vimco::draw(const Site& site) const {
  ext::check_fixed_support(site, "Vimco");
  const Plate plate = site.bound_plate(samples());
  const auto [value, log_prob] = site.sample_with_log_prob(
      site.plate_set().contains(plate) ? std::nullopt : std::optional(plate));
  return scored_draw(value, log_prob, vimco_estimate(site, plate));
}

}  // namespace aleator

#include "aleator/stochastic/estimators/vimco.h"

#include <ATen/ops/cat.h>

#include "aleator/stochastic/estimators/baselines.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

// For each element, the scans of those before it and of those after it. Taking it out of the total
// instead would leave a trace of it.
template <class Scan>
std::pair<at::Tensor, at::Tensor> either_side(const at::Tensor& x, double nothing, Scan scan) {
  const auto before = [&](const at::Tensor& t) {
    return scan(
        at::cat({t.slice(0, 0, 1).new_full(t.slice(0, 0, 1).sizes(), nothing), t.slice(0, 0, -1)}));
  };
  return {before(x), before(x.flip(0)).flip(0)};
}

// The cost, for each sample with its log-weight replaced by the mean of the others'.
at::Tensor cost_without_each(const ext::Bounds::InCost& cost, const Plate& plate) {
  const at::Tensor x = ext::revealed(ext::wide(cost.exponents.detach()), plate, "Vimco");
  const auto count = static_cast<double>(plate.size());
  const auto [left_sum, right_sum] =
      either_side(x, 0, [](const at::Tensor& t) { return t.cumsum(0); });
  const auto [left, right] =
      either_side(x, -ext::kInf, [](const at::Tensor& t) { return t.logcumsumexp(0); });
  const at::Tensor total = left.logaddexp(right).logaddexp((left_sum + right_sum) / (count - 1));
  return (wrap(total, plate).sum() * cost.factor + cost.intercept).nan_to_num(0, 0, 0);
}

// Where the graph could not follow the bound to a cost, the cost is taken to be minus the bound.
std::vector<ext::Bounds::InCost> costs_of(const ext::Bounds& bounds, const Plate& plate) {
  if (!bounds.in_costs.empty() && !bounds.branched) return bounds.in_costs;
  if (!bounds.first.defined()) return {};
  return {{bounds.first, ext::physical_of(bounds.first).new_full({}, -1),
           static_cast<double>(bounds.first.numel()) * std::log(plate.size())}};
}

// The other costs get leave-one-out.
Estimate vimco_estimate(const Site& site, const Plate& plate) {
  ext::PlateSet plates = site.plate_set();
  plates.add(plate, "Vimco");
  return [bounds = site.bounds(plate), plate, plates, linear = Baseline().prepare(site, plate),
          name = site.name()](c10::ArrayRef<Credit> credits) {
    const ext::Bounds known = bounds();
    TORCH_CHECK(known.first.defined() || known.branched, "surrogate: Vimco, which drew '", name,
                "', needs a cost made by log_mean_exp(log_weight, plate) over its plate; add the "
                "bound as a cost, or use ScoreFunction");
    std::vector<Credit> unmixed;
    std::ranges::copy_if(credits, std::back_inserter(unmixed), [&](const Credit& credit) {
      return std::ranges::count(credit.mixed, plate) == 0;
    });
    at::Tensor baseline = linear(unmixed);
    for (const ext::Bounds::InCost& cost : costs_of(known, plate)) {
      const at::Tensor each = ext::mean_except(cost_without_each(cost, plate), plates);
      // Scores are summed over the plates that the cost lacks, and baselines are averaged.
      const ext::PlateSet lacking = plates.without(ext::plates_of(each));
      const at::Tensor term = each * (static_cast<double>(plate.size()) / lacking.equal_weight());
      baseline = baseline.defined() ? baseline + term : term;
    }
    return baseline;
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

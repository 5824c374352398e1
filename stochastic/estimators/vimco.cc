#include "aleator/stochastic/estimators/vimco.h"

#include <ATen/ops/cat.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/estimators/internal/shared_samples.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

// The importance-weighted bound over a plate of samples.
struct Bound {
  // Takes the first `logsumexp` in which one sample's log-weight says nothing of another sample.
  void see(std::string_view operation, const at::Tensor& t) {
    if (operation == "logsumexp" && !log_weights.defined() && !has_branched() &&
        !internal::any_mixed_along(internal::dependence_of(t).sources(), plate)) {
      log_weights = t.detach().clone();
    }
  }
  bool has_branched() const { return internal::has_branched_on(plate, *graph->owner); }

  Plate plate;
  // It outlives the use of this.
  internal::GraphContext* graph;
  at::Tensor log_weights;
};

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
at::Tensor cost_without_each(const internal::BoundInCost& cost, const Plate& plate) {
  const at::Tensor x = internal::revealed(internal::wide(cost.exponents.detach()), plate, "Vimco");
  const auto count = static_cast<double>(plate.size());
  const auto [left_sum, right_sum] =
      either_side(x, 0, [](const at::Tensor& t) { return t.cumsum(0); });
  const auto [left, right] =
      either_side(x, -internal::kInf, [](const at::Tensor& t) { return t.logcumsumexp(0); });
  const at::Tensor total = left.logaddexp(right).logaddexp((left_sum + right_sum) / (count - 1));
  return (wrap(total, plate).sum() * cost.slope + cost.intercept).nan_to_num(0, 0, 0);
}

// Where the graph could not follow the bound to a cost, the cost is taken to be minus the bound.
std::vector<internal::BoundInCost> costs_of(const Bound& bound) {
  const std::vector<internal::BoundInCost>& known = bound.graph->bounds[bound.plate.id()];
  if (!known.empty() && !bound.has_branched()) return known;
  if (!bound.log_weights.defined()) return {};
  const at::Tensor& like = internal::physical_of(bound.log_weights);
  return {{bound.log_weights, like.new_full({}, -1),
           static_cast<double>(bound.log_weights.numel()) * std::log(bound.plate.size())}};
}

// The other costs get leave-one-out.
Baseline::Estimate vimco_estimate(const Site& site, const std::shared_ptr<Bound>& bound) {
  internal::PlateSet plates = site.state().plates;
  plates.add(bound->plate, "Vimco");
  return [bound, plates, linear = Baseline().prepare(site, bound->plate),
          name = site.name()](c10::ArrayRef<Credit> credits) {
    TORCH_CHECK(bound->log_weights.defined() || bound->has_branched(),
                "surrogate: Vimco, which drew '", name,
                "', needs a cost made by log_mean_exp(log_weight, plate) over its plate; add the ",
                "bound as a cost, or use ScoreFunction");
    std::vector<Credit> unmixed;
    std::ranges::copy_if(credits, std::back_inserter(unmixed), [&](const Credit& credit) {
      return std::ranges::count(credit.mixed, bound->plate) == 0;
    });
    at::Tensor baseline = linear(unmixed);
    for (const internal::BoundInCost& cost : costs_of(*bound)) {
      const at::Tensor each = internal::mean_except(cost_without_each(cost, bound->plate), plates);
      // Scores are summed over the plates that the cost lacks, and baselines are averaged.
      const internal::PlateSet lacking = plates.without(internal::plates_of(each));
      const at::Tensor term =
          each * (static_cast<double>(bound->plate.size()) / lacking.equal_weight());
      baseline = baseline.defined() ? baseline + term : term;
    }
    return baseline;
  };
}

}  // namespace

Draw Vimco::draw(const Site& site) const {
  // By the ids of their plates.
  auto& bounds = site.shared<std::map<uint64_t, std::shared_ptr<Bound>>>();
  const std::optional<Plate> shared = internal::plate_of_bound(site, samples_);
  const Baseline baseline([&](const Site& /*site*/, const std::optional<Plate>& samples) {
    const Plate& plate = samples ? *samples : *shared;
    std::shared_ptr<Bound>& bound = bounds[plate.id()];
    if (!bound) {
      bound = std::make_shared<Bound>(plate, site.state().graph);
      internal::state_of(plate).wants_slopes = true;
      site.state().graph->owner->listen(plate, std::bind_front(&Bound::see, bound));
    }
    return vimco_estimate(site, bound);
  });
  internal::check_fixed_support(site, "Vimco");
  return ScoreFunction(shared ? 1 : samples_, baseline).draw(site);
}

}  // namespace aleator

#include "aleator/stochastic/estimators/vimco.h"

#include <ATen/ops/cat.h>

#include "aleator/stochastic/distributions/numerics.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/tracked.h"
#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator {
namespace {

// Watches a plate for the `logsumexp` that makes the bound.
struct Bound {
  explicit Bound(Plate samples) : plate(std::move(samples)) {}

  void see(const at::Tensor& t) {
    // One sample's log-weight must say nothing of another sample.
    const auto mixed = internal::dependence_of(t).mixed();
    if (log_weights.defined() ||
        std::ranges::count(mixed, plate.id(), &internal::Dependence::Mixed::plate) > 0)
      return;
    log_weights = internal::wide(t.detach()).clone();
  }

  Plate plate;
  at::Tensor log_weights;
  internal::LogsumexpWatcher watcher = [this](const at::Tensor& t) { see(t); };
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

at::Tensor cost_without_each(const Bound& bound) {
  const at::Tensor x = internal::revealed(bound.log_weights, bound.plate, "Vimco");
  const auto count = static_cast<double>(bound.plate.size());
  const auto [left_sum, right_sum] =
      either_side(x, 0, [](const at::Tensor& t) { return t.cumsum(0); });
  const auto [left, right] =
      either_side(x, -internal::kInf, [](const at::Tensor& t) { return t.logcumsumexp(0); });
  const at::Tensor total = left.logaddexp(right).logaddexp((left_sum + right_sum) / (count - 1));
  return wrap((std::log(count) - total).nan_to_num(0, 0, 0), bound.plate).sum();
}

// The other costs get leave-one-out.
Baseline::Estimate vimco_estimate(const Site& site, const std::shared_ptr<Bound>& bound) {
  return [bound, linear = Baseline().prepare(site, bound->plate),
          name = site.name()](c10::ArrayRef<Credit> credits) {
    TORCH_CHECK(bound->log_weights.defined(), "surrogate: Vimco, which drew '", name,
                "', needs a cost made by logsumexp(log_weight, plate) over its plate; add the ",
                "bound as a cost, or use ScoreFunction");
    std::vector<Credit> unmixed;
    std::ranges::copy_if(credits, std::back_inserter(unmixed), [&](const Credit& credit) {
      return std::ranges::count(credit.mixed, bound->plate) == 0;
    });
    // Scores are summed over the plate, and baselines are averaged.
    const at::Tensor baseline = cost_without_each(*bound) * bound->plate.size();
    const at::Tensor more = linear(unmixed);
    return more.defined() ? baseline + more : baseline;
  };
}

}  // namespace

Draw Vimco::draw(const Site& site) const {
  const auto shared = [&](const Plate& plate) -> std::any& {
    return site.shared(c10::str("Vimco/", plate.id()));
  };
  std::shared_ptr<Bound> bound;
  for (const Plate& plate : site.plates()) {
    if (!shared(plate).has_value() || plate.size() != samples_) continue;
    bound = std::any_cast<std::shared_ptr<Bound>>(shared(plate));
  }
  const Baseline baseline([&](const Site& /*site*/, const std::optional<Plate>& samples) {
    if (samples) {
      shared(*samples) = bound = std::make_shared<Bound>(*samples);
      internal::state_of(*samples).watcher =
          std::shared_ptr<internal::LogsumexpWatcher>(bound, &bound->watcher);
    }
    return vimco_estimate(site, bound);
  });
  internal::check_fixed_support(site, "Vimco");
  return ScoreFunction(bound ? 1 : samples_, baseline).draw(site);
}

}  // namespace aleator

#include "aleator/stochastic/estimators/vimco.h"

#include <ATen/ops/cat.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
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
    if (operation != "logsumexp" || log_weights.defined()) return;
    bool mixed = false;
    const auto look = [&](const auto& source) { mixed |= is_mixed(source, plate); };
    internal::for_each_source(internal::dependence_of(t).sources(), look);
    if (!mixed && !has_branched()) log_weights = internal::wide(t.detach()).clone();
  }

  // After a branch on the samples, each has had a say in how the others' log-weights are computed.
  bool has_branched() const {
    bool mixed = false;
    internal::for_each_source(owner->control_flow().sources(),
                              [&](const auto& source) { mixed |= is_mixed(source, plate); });
    return mixed;
  }

  Plate plate;
  // The graph's, which outlives the use of this.
  internal::DrawOwner* owner;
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
    TORCH_CHECK(bound->log_weights.defined() || bound->has_branched(),
                "surrogate: Vimco, which drew '", name,
                "', needs a cost made by logsumexp(log_weight, plate) over its plate; add the ",
                "bound as a cost, or use ScoreFunction");
    std::vector<Credit> unmixed;
    std::ranges::copy_if(credits, std::back_inserter(unmixed), [&](const Credit& credit) {
      return std::ranges::count(credit.mixed, bound->plate) == 0;
    });
    if (!bound->log_weights.defined()) return linear(unmixed);
    // Scores are summed over the plate, and baselines are averaged.
    const at::Tensor baseline = cost_without_each(*bound) * bound->plate.size();
    const at::Tensor more = linear(unmixed);
    return more.defined() ? baseline + more : baseline;
  };
}

}  // namespace

Draw Vimco::draw(const Site& site) const {
  // By the ids of their plates.
  auto& bounds = site.shared<std::map<uint64_t, std::shared_ptr<Bound>>>();
  std::shared_ptr<Bound> bound;
  for (const Plate& plate : site.plates()) {
    if (bounds.contains(plate.id()) && plate.size() == samples_) bound = bounds[plate.id()];
  }
  const Baseline baseline([&](const Site& /*site*/, const std::optional<Plate>& samples) {
    if (samples) {
      bounds[samples->id()] = bound =
          std::make_shared<Bound>(*samples, site.state().graph->owner.get());
      site.state().graph->owner->listen(*samples, std::bind_front(&Bound::see, bound));
    }
    return vimco_estimate(site, bound);
  });
  internal::check_fixed_support(site, "Vimco");
  return ScoreFunction(bound ? 1 : samples_, baseline).draw(site);
}

}  // namespace aleator

#include "aleator/stochastic/estimators/baselines.h"

#include <ATen/ops/zeros.h>

#include "aleator/stochastic/internal/credit/leave_one_out.h"
#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/stochastic/internal/site_tensors.h"
#include "aleator/wrapper/tracked/internal/tensor/lanes.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator {
namespace {

Baseline::Estimate leave_one_out(const Site& site, const std::optional<Plate>& samples,
                                 bool required) {
  c10::SmallVector<Plate, 2> choices;
  if (samples) choices.push_back(*samples);
  if (site.particles()) choices.push_back(*site.particles());
  TORCH_CHECK(!required || !choices.empty(), "sample '", site.name(),
              "': LeaveOneOut needs at least 2 samples or particles; ask for more, or use ",
              "MovingAverage or NoBaseline");
  if (choices.empty()) return nullptr;
  return internal::LeaveOneOutEstimate{std::move(choices), required, site.name()};
}

const Plate& comparable(const char* baseline, const Plate& over) {
  TORCH_CHECK(
      !over.ordered(), baseline, ": over is the ordered plate ", over,
      ", whose steps depend on each other; use a plate of independent episodes, or a Critic");
  TORCH_CHECK(over.size() >= 2, baseline, ": over must have at least 2 indices to compare, but is ",
              over, "; use a larger plate, or MovingAverage");
  return over;
}

void check_has(const Site& site, const char* baseline, const Plate& over) {
  TORCH_CHECK(site.state().plates.contains(over), baseline, ": the draw '", site.name(),
              "' lacks the plate ", over, ", and has [", site.state().plates,
              "]; use the same Plate for both, or expand() the parameters along it",
              internal::plate_table(internal::tensors_of(site.distribution(), site.mask())));
}

// The mean cost of one step that counts, in float64 on the host; NaN if none does.
at::Tensor typical_cost(c10::ArrayRef<Credit> credits, const at::Tensor& mask) {
  const auto mean = [](at::Tensor t) {
    for (const Plate& plate : internal::PlateSet(internal::plates_of(t))) {
      if (plate.ordered())
        t = internal::to_sequence(t, plate).sum().div(std::max<int64_t>(1, plate.size()));
      // The guess is for one datum of a minibatch.
      if (plate.total()) t = t.div(*plate.total());
    }
    return internal::physical_of(internal::mean_except(t, {})).detach().to(at::kCPU, at::kDouble);
  };
  at::Tensor cost = at::zeros({}, at::kDouble);
  for (const Credit& credit : credits)
    cost = cost.add(mean(internal::masked(credit.cost, mask)), credit.scale());
  return mask.defined() ? cost.div(mean(mask.to(at::kFloat))) : cost;
}

// By operators alone, so that a compiled step goes on learning.
Baseline::Prepare moving_average(double decay, const EstimatorState& state) {
  TORCH_CHECK(decay >= 0 && decay < 1, "MovingAverage: decay must lie in [0, 1), but is ", decay);
  return [decay, state](const Site& site, const std::optional<Plate>& /*samples*/) {
    const EstimatorState::Slot slot = state.slot(site, 1);
    // Read now and updated once, so that a second `surrogate()` does not see this step's cost.
    const at::Tensor known = slot.get();
    return [decay, slot, known, mask = internal::main_path(site.mask()),
            updated = false](c10::ArrayRef<Credit> credits) mutable {
      if (!std::exchange(updated, true)) {
        const at::Tensor cost = typical_cost(credits, mask).view(1);
        const at::Tensor now = slot.get();
        slot.set(now.defined() ? now.where(cost.isnan(), now.mul(decay).add(cost, 1 - decay))
                               : cost);
      }
      return known.defined() ? known[0] : at::zeros({}, at::kDouble);
    };
  };
}

}  // namespace

Baseline::Baseline()
    : prepare_([](const Site& site, const std::optional<Plate>& samples) {
        return leave_one_out(site, samples, /*required=*/false);
      }) {}

NoBaseline::NoBaseline()
    : Baseline([](const Site& /*site*/, const std::optional<Plate>& /*samples*/) {
        return Estimate();
      }) {}

LeaveOneOut::LeaveOneOut()
    : Baseline([](const Site& site, const std::optional<Plate>& samples) {
        return leave_one_out(site, samples, /*required=*/true);
      }) {}

LeaveOneOut::LeaveOneOut(const Plate& over)
    : Baseline([over = comparable("LeaveOneOut", over)](const Site& site,
                                                        const std::optional<Plate>& /*samples*/) {
        check_has(site, "LeaveOneOut", over);
        return internal::LeaveOneOutEstimate{
            {over}, /*required=*/true, site.name(), /*is_named=*/true};
      }) {}

Standardized::Standardized(const Plate& over)
    : Baseline(
          [over = comparable("Standardized", over)](const Site& site,
                                                    const std::optional<Plate>& /*samples*/) {
            check_has(site, "Standardized", over);
            return internal::StandardizedEstimate{over};
          },
          {}, /*biased=*/true) {}

MovingAverage::MovingAverage(double decay, const EstimatorState& state)
    : Baseline(moving_average(decay, state), state) {}

}  // namespace aleator

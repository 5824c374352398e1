#include "aleator/stochastic/estimators/baselines.h"

#include <ATen/ops/full.h>
#include <ATen/ops/scalar_tensor.h>

#include "aleator/stochastic/internal/credit/leave_one_out.h"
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

Baseline::Prepare moving_average(double decay, const EstimatorState& state) {
  TORCH_CHECK(decay >= 0 && decay < 1, "MovingAverage: decay must lie in [0, 1), but is ", decay);
  return [decay, state](const Site& site, const std::optional<Plate>& /*samples*/) {
    const EstimatorState::Slot slot = state.slot(site, 1);
    // Read now and updated once, so that a second `surrogate()` does not see this step's cost.
    const at::Tensor known = slot.get();
    const double average = known.defined() ? known.item<double>() : 0;
    return [decay, slot, average, updated = false](c10::ArrayRef<Credit> credits) mutable {
      if (!std::exchange(updated, true)) {
        double cost = 0;
        for (const Credit& credit : credits) {
          const at::Tensor mean = internal::mean_except(credit.cost, {});
          cost += credit.scale() * internal::physical_of(mean).item<double>();
        }
        const at::Tensor now = slot.get();
        if (now.defined()) cost = decay * now.item<double>() + (1 - decay) * cost;
        slot.set(at::full(1, cost, at::kDouble));
      }
      return at::scalar_tensor(average, at::kDouble);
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

MovingAverage::MovingAverage(double decay, const EstimatorState& state)
    : Baseline(moving_average(decay, state), state) {}

}  // namespace aleator

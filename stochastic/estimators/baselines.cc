#include "aleator/stochastic/estimators/baselines.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/wrapper/tracked/reduce.h"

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
  return OtherSamples{std::move(choices), site.name(), required};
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
  TORCH_CHECK(site.plate_set().contains(over), baseline, ": the draw '", site.name(),
              "' lacks the plate ", over, ", and has [", site.plate_set(),
              "]; use the same Plate for both, or expand() the parameters along it", site.table());
}

Advantages standardized(const Plate& over, const Rollout& rollout) {
  constexpr double kEpsilon = 1e-4;
  at::Tensor cost = ext::sums_to_go(rollout.costs);
  if (rollout.final_cost.defined()) cost = cost + rollout.final_cost;
  const at::Tensor& members = rollout.members;
  // In float64, or the rounding of a mean of equal costs would be divided by that epsilon.
  const at::Tensor own = ext::masked(ext::wide(cost), members);
  const at::Tensor count = members.defined() ? sum(members.to(own.options()), over)
                                             : ext::physical_of(own).new_full({}, over.size());
  const at::Tensor centred = ext::masked(own - sum(own, over) / count.clamp_min(1), members);
  const at::Tensor spread = (sum(centred.square(), over) / (count - 1).clamp_min(1)).sqrt();
  return {(centred / (spread + kEpsilon)).to(cost.scalar_type())};
}

// The mean cost of one step that counts, in float64; NaN if none does.
at::Tensor typical_cost(c10::ArrayRef<Credit> credits, const at::Tensor& mask, at::Device device) {
  const auto mean = [&](at::Tensor t) {
    for (const Plate& plate : ext::PlateSet(ext::plates_of(t))) {
      if (plate.ordered()) t = sum(t, plate).div(std::max<int64_t>(1, plate.size()));
      // The guess is for one datum of a minibatch.
      if (plate.total()) t = t.div(*plate.total());
    }
    return ext::physical_of(ext::mean_except(t, {})).detach().to(device, at::kDouble);
  };
  at::Tensor cost = at::zeros({}, at::device(device).dtype(at::kDouble));
  for (const Credit& credit : credits)
    cost = cost.add(mean(ext::masked(credit.cost, mask)), credit.scale());
  return mask.defined() ? cost.div(mean(mask.to(at::kFloat))) : cost;
}

// By operators alone, so that a compiled step goes on learning.
Baseline::Prepare moving_average(double decay, const EstimatorState& state) {
  TORCH_CHECK(decay >= 0 && decay < 1, "MovingAverage: decay must lie in [0, 1), but is ", decay);
  return [decay, state](const Site& site, const std::optional<Plate>& /*samples*/) {
    const EstimatorState::Slot slot = state.slot(site, 1);
    // Read now and updated once, so that a second `surrogate()` does not see this step's cost.
    const at::Tensor known = slot.get_on_device();
    return [decay, slot, known, mask = ext::main_path(site.mask()),
            updated = false](c10::ArrayRef<Credit> credits) mutable {
      if (!std::exchange(updated, true)) {
        const at::Tensor cost = typical_cost(credits, mask, slot.device()).view(1);
        const at::Tensor now = slot.get_on_device();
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
        const auto of_group = [over, bounds = site.bounds(over), plates = site.plate_set()] {
          const ext::Bounds known = bounds();
          return known.branched ? at::Tensor()
                                : ext::objective_of_others(known.in_costs, over, plates);
        };
        return OtherSamples{{over}, site.name(), /*required=*/true, /*padded=*/true, of_group};
      }) {}

Standardized::Standardized(const Plate& over)
    : Baseline(
          [over = comparable("Standardized", over)](const Site& site,
                                                    const std::optional<Plate>& /*samples*/) {
            check_has(site, "Standardized", over);
            return AdvantageRule{.name = "Standardized",
                                 .advantages = std::bind_front(&standardized, over),
                                 .joins_loops = false};
          },
          {}, /*biased=*/true) {}

MovingAverage::MovingAverage(double decay, const EstimatorState& state)
    : Baseline(moving_average(decay, state), state) {}

}  // namespace aleator

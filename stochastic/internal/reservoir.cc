#include "aleator/stochastic/internal/reservoir.h"

#include <ATen/ops/rand.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/credit/records.h"
#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"

namespace aleator::internal {

Reservoir::Reservoir(const Site& site, int64_t lanes, at::Device device)
    : owner_(site.state().graph->owner.get()),
      context_(without_lanes(site.state().plates)),
      slope_(at::zeros(context_.sizes(lanes + 1), at::device(device).dtype(at::kFloat))) {
  total_ = wide(slope_);
  numbers_ = counting(lanes + 1, slope_);
  is_main_ = numbers_.eq(0).to(at::kFloat);
}

Reservoir& Reservoir::of(const Site& site, int64_t lanes, at::Device device) {
  const PlateSet context = without_lanes(site.state().plates);
  using Key = std::tuple<std::vector<uint64_t>, int64_t, at::DeviceType, at::DeviceIndex>;
  Key key({}, lanes, device.type(), device.index());
  for (const Plate& plate : context) std::get<0>(key).push_back(plate.id());
  std::shared_ptr<Reservoir>& found = site.shared<std::map<Key, std::shared_ptr<Reservoir>>>()[key];
  const bool is_there = found && found->plate_ &&
                        (site.state().plates.contains(*found->plate_) ||
                         site.state().plates.relative(*found->plate_) != nullptr);
  site.check_size(is_there ? 1 : static_cast<double>(lanes) + 1);
  if (!found) found = std::make_shared<Reservoir>(site, lanes, device);
  return *found;
}

std::shared_ptr<Reservoir> Reservoir::of(const Plate& lanes) {
  return std::static_pointer_cast<Reservoir>(state_of(lanes).reservoir.lock());
}

Reservoir::Choice Reservoir::offer(const Changes& changes, const OptionalGenerator& generator) {
  const int64_t count = changes.importance.size(-1);
  const at::Tensor sums =
      count == 1 ? wide(changes.importance) : changes.importance.cumsum(-1, total_.scalar_type());
  const at::Tensor offered = count == 1 ? sums : sums.narrow(-1, count - 1, 1);
  total_ = total_.add(offered);
  // The main path's point lies past the total, so it takes nothing.
  const at::Tensor points =
      at::rand(total_.sizes(), generator, total_.options()).add_(is_main_).mul_(total_);
  Choice choice{.restarts = points.lt(offered)};
  at::Tensor slope = changes.slope;
  if (count > 1) {
    choice.change = at::searchsorted(sums.contiguous(), points, /*out_int32=*/false, /*right=*/true)
                        .clamp_max_(count - 1);
    slope = slope.gather(-1, choice.change);
  }
  slope_ = at::where(choice.restarts, slope, slope_);
  const at::Tensor own =
      slope_.sub(slope_.detach()).mul(total_.to(slope_.scalar_type()).div(numbers_.size(0) - 1));
  // The main path gives up what the lanes gain.
  const at::Tensor weights = own.addcmul(is_main_, at::rsub(own.sum(-1, /*keepdim=*/true), 1));
  advance(choice.restarts, {}, for_the_record(weights, context_));
  return choice;
}

at::Tensor Reservoir::free_rejoined(const at::Tensor& state) {
  const at::Tensor now = follow(state, plate());
  const at::Tensor own = main_path(now, &plate());
  PlateSet plates = plates_of(own);
  // Lanes that several data share have rejoined only if they have for them all.
  at::Tensor same = agrees_with_main(own, plate()).movedim(plates.position(plate()), -1);
  plates = plates.without(plate());
  for (int64_t i = plates.size() - 1; i >= 0; --i) {
    if (!context_.contains(plates[i])) same = same.all(i);
  }
  same = spread(for_the_record(same, plates.without(plates.without(context_))), context_)
             .to(total_.device());
  total_ = total_.masked_fill(same, 0);
  // A lane that agrees with the main path adds nothing, whatever it weighs.
  advance(same, same, plate().weights());
  return follow(now, plate());
}

void Reservoir::advance(const at::Tensor& restarts, const at::Tensor& freed,
                        const at::Tensor& weights) {
  if (plate_) {
    const at::Tensor parents = numbers_.masked_fill(restarts, 0);
    plate_ = successor(*plate_,
                       {for_the_record(parents, context_),
                        freed.defined() ? for_the_record(freed, context_) : freed},
                       weights);
  } else {
    plate_.emplace("lanes", numbers_.size(0), weights);
  }
  PlateState& state = state_of(*plate_);
  state.of_samples = state.of_outcomes = state.of_lanes = true;
  state.reservoir = weak_from_this();
}

at::Tensor over_lanes(const std::string& name, at::Tensor cost) {
  for (const Plate& plate : plates_of(cost)) {
    TORCH_CHECK(has_equal_weights(plate) || !has_lanes(parents_of(plate)), "add_cost '", name,
                "': the weights of the plate ", plate, " differ between the lanes of Coupled; ",
                "multiply the cost by them, on a plate without weights");
  }
  if (!has_lanes(plates_of(cost))) return cost;
  for (const Plate& lanes : plates_of(cost).where(&is_lanes)) {
    PlateSet weighted = parents_of(lanes);
    weighted.add(lanes, "add_cost");
    PlateSet all = plates_of(cost);
    all.add(weighted, "add_cost");
    const at::Tensor weights =
        aligned(for_the_record(physical_of(lanes.weights()), weighted), all, 0);
    const at::Tensor terms = aligned(cost, all, 0).mul(weights.to(cost.options()));
    cost = for_the_record(terms.sum(all.position(lanes) - all.size()), all.without(lanes));
  }
  return cost;
}

}  // namespace aleator::internal

#include "aleator/stochastic/internal/links/reservoir.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {

Reservoir::Reservoir(PlateSet context, int64_t lanes, at::Device device,
                     std::weak_ptr<SourceOwner> owner)
    : owner_(std::move(owner)),
      context_(std::move(context)),
      held_(at::zeros(context_.sizes(lanes + 1), at::device(device).dtype(at::kFloat))) {
  total_ = wide(held_);
  numbers_ = counting(lanes + 1, held_);
  is_main_ = numbers_.eq(0).to(at::kFloat);
}

at::Tensor Reservoir::offer(const at::Tensor& drawn, const Distribution::Neighbours& changes,
                            const OptionalGenerator& generator) {
  const int64_t count = changes.importance.size(-1);
  const at::Tensor sums =
      count == 1 ? wide(changes.importance) : changes.importance.cumsum(-1, total_.scalar_type());
  const at::Tensor offered = count == 1 ? sums : sums.narrow(-1, count - 1, 1);
  total_ = total_.add(offered);
  // The main path's point lies past the total, so it takes nothing.
  const at::Tensor points =
      at::rand(total_.sizes(), generator, total_.options()).add_(is_main_).mul_(total_);
  const at::Tensor restarts = points.lt(offered);
  // Which change a lane that restarts takes; undefined if there is only one.
  at::Tensor change;
  at::Tensor weight = changes.weight;
  if (count > 1) {
    change = at::searchsorted(sums.contiguous(), points, /*out_int32=*/false, /*right=*/true)
                 .clamp_max_(count - 1);
    weight = weight.gather(-1, change);
  }
  held_ = at::where(restarts, weight, held_);
  const at::Tensor own =
      held_.sub(held_.detach()).mul(total_.to(held_.scalar_type()).div(numbers_.size(0) - 1));
  // The main path gives up what the lanes gain.
  const at::Tensor weights = own.addcmul(is_main_, at::rsub(own.sum(-1, /*keepdim=*/true), 1));
  advance(restarts, {}, for_the_record(weights, context_));
  return with_changes(drawn, changes.outcomes, restarts, change);
}

at::Tensor Reservoir::with_changes(const at::Tensor& drawn, const at::Tensor& outcomes,
                                   at::Tensor changed, const at::Tensor& change) const {
  const PlateSet plates = context_.with_new(*plate_, "sample");
  if (drawn.numel() > 1) {
    const at::Tensor variables = counting(drawn.numel(), outcomes);
    changed = changed.unsqueeze(-1)
                  .logical_and(change.remainder(drawn.numel()).unsqueeze(-1) == variables)
                  .view(plates.sizes(drawn.sizes()));
  }
  changed = for_the_record(changed, plates);
  // Only the main path of any other lanes was asked what it could become.
  for (const Plate& other : plates_of(drawn).where(&is_lanes)) {
    if (state_of(other).ancestry != state_of(*plate_).ancestry)
      changed =
          changed.logical_and(hide_dims(counting(other.size(), outcomes) == 0, other, "sample"));
  }
  const at::Tensor chosen =
      change.defined() ? outcomes.gather(-1, change) : outcomes.expand(plates.sizes());
  return for_the_record(chosen, plates).where(changed, drawn);
}

at::Tensor Reservoir::free_rejoined(const at::Tensor& state) {
  const auto newest = [&] { return PlateSet().with_new(*plate_, "merge"); };
  const at::Tensor now = follow(state, newest());
  const at::Tensor own = on_main_path(now, &*plate_);
  PlateSet plates = plates_of(own);
  // Lanes that several data share have rejoined only if they have for them all.
  at::Tensor same = agrees_with_main(own, *plate_).movedim(plates.position(*plate_), -1);
  plates = plates.without(*plate_);
  for (int64_t i = plates.size() - 1; i >= 0; --i) {
    if (!context_.contains(plates[i])) same = same.all(i);
  }
  same = spread(for_the_record(same, plates.without(plates.without(context_))), context_)
             .to(total_.device());
  total_ = total_.masked_fill(same, 0);
  // A lane that agrees with the main path adds nothing, whatever it weighs.
  advance(same, same, plate_->weights());
  return follow(now, newest());
}

void Reservoir::advance(const at::Tensor& restarts, const at::Tensor& freed,
                        const at::Tensor& weights) {
  Descent descent;
  if (plate_) descent.parents = for_the_record(numbers_.masked_fill(restarts, 0), context_);
  if (freed.defined()) descent.freed = for_the_record(freed, context_);
  plate_ = Resampled::plate(
      std::make_shared<Lanes>(plate_, descent, weak_from_this()),
      {.name = "lanes", .size = numbers_.size(0), .weights = weights, .owner = owner_});
}

}  // namespace aleator::internal

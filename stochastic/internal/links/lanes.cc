#include "aleator/stochastic/internal/links/lanes.h"

#include <ATen/ops/ones_like.h>

#include "aleator/dispatch/internal/operators.h"

namespace aleator::internal {

namespace {

// Whether its result is its first argument times noise.
bool is_dropout(const Call& call) {
  std::string_view name = aten_name(call);
  if (name.ends_with('_')) name.remove_suffix(1);
  return (name == "dropout" || name == "feature_dropout") &&
         argument_named(call, "train")->toBool();
}

Values run_dropout(const Call& call) {
  const at::Tensor& input = call.arguments()[0].toTensor();
  Values arguments = call.arguments().vec();
  arguments[0] = at::ones_like(on_main_path(input));
  const at::Tensor noise = Call(call.op(), arguments).run()[0].toTensor();
  return {call.writes(0) ? input.mul_(noise) : input.mul(noise)};
}

// Tracked: where the sampler's parameters are those of the main path. Undefined for everywhere.
at::Tensor same_parameters(const Call& call, const Plate& lanes) {
  at::Tensor all;
  for (const size_t place : sampler_parameters(call)) {
    const at::Tensor& parameter = call.arguments()[place].toTensor();
    if (!plates_of(parameter).contains(lanes)) continue;
    const at::Tensor same =
        make_tracked(agrees_with_main(parameter, lanes), plates_of(parameter), {});
    all = all.defined() ? all.logical_and(same) : same;
  }
  return all;
}

}  // namespace

Values Lanes::run_random(const Call& call, const PlateSet& plates,
                         c10::function_ref<Values()> run) const {
  if (is_dropout(call)) return run_dropout(call);
  if (!traits_of(call.op()).sampler) return run();
  // Before a write can change them.
  c10::SmallVector<std::pair<Plate, at::Tensor>, 1> shared;
  for (const Plate& lanes : plates.where(&is_lanes))
    shared.emplace_back(lanes, same_parameters(call, lanes));
  Values results = run();
  const at::Tensor drawn = results[0].toTensor();
  at::Tensor physical = physical_of(drawn);
  for (const auto& [lanes, same] : shared) {
    const at::Tensor main = physical.narrow(plates.position(lanes), 0, 1);
    physical = same.defined()
                   ? main.where(aligned(same, plates, drawn.dim()).to(drawn.device()), physical)
                   : main.expand(physical.sizes()).clone(at::MemoryFormat::Contiguous);
  }
  if (!call.schema().is_mutable()) return {fresh_result(physical, plates, dependence_of(drawn))};
  drawn.copy_(make_tracked(physical, plates, {}));
  return results;
}

void Lanes::check(Use use, const Plate& /*own*/, const Plate& other,
                  std::string_view operation) const {
  ALEATOR_REQUIRE(
      use != Use::kRead, operation,
      ": there is one value for each sample, which may differ between the lanes of Coupled; ",
      "branch with where(); end a loop with graph.mask(alive) and any_sample(alive); log with "
      "average(); or draw with ScoreFunction");
  ALEATOR_REQUIRE(use != Use::kRemember, operation,
                  ": the function's memory cannot follow the lanes of Coupled; pass the ",
                  "state in and out of a deterministic() function, or draw with ScoreFunction");
  ALEATOR_REQUIRE(use != Use::kReduceParent, operation, ": cannot reduce the plate ", other,
                  ", since each of its indices has lanes of its own under Coupled; leave ",
                  "the plate on the cost, make it a dimension of the distribution, or draw with "
                  "ScoreFunction or Smoothed");
  ALEATOR_REQUIRE(use != Use::kMeetAncestor, operation,
                  ": values from before and after a Coupled draw meet where the older cannot ",
                  "follow its lanes, as in a write to a view or a custom autograd Function; move "
                  "it first, with `value = expand(value, graph.plate_of(that draw))`");
}

void Lanes::may_drop(const at::Tensor& t, const Plate& older, const at::Tensor& freed) const {
  const at::Tensor own = on_main_path(t, &older);
  const at::Tensor agrees = make_tracked(agrees_with_main(own, older), plates_of(own), {});
  const at::Tensor lost = hide_dims(freed, older, "merge").to(t.device()).gt(agrees);
  ALEATOR_REQUIRE(
      t.is_meta() || !physical_of(lost)._is_any_true().item<bool>(),
      "merge: a value from before a merge is used after it, and differs from the main path in a ",
      "lane that was freed, though merge declared that only its state matters from then on; give ",
      "each step's term to add_cost instead of keeping a total, use the value before the merge, "
      "or make it part of the state with stack(); a mask is such a value, so merge after its "
      "block");
}

at::Tensor on_main_path(const at::Tensor& t, const Plate* kept) {
  const PlateSet& plates = plates_of(t);
  if (!has_lanes(plates)) return t;
  const auto stays = [&](const Plate& plate) {
    return !is_lanes(plate) || (kept != nullptr && plate == *kept);
  };
  at::Tensor physical = physical_of(t);
  for (int64_t i = plates.size() - 1; i >= 0; --i) {
    if (!stays(plates[i])) physical = physical.select(i, 0);
  }
  return make_tracked(std::move(physical), plates.where(stays), dependence_of(t));
}

at::Tensor agrees_with_main(const at::Tensor& t, const Plate& lanes) {
  const at::Tensor all = physical_of(t).detach();
  const at::Tensor main = all.narrow(plates_of(t).position(lanes), 0, 1);
  at::Tensor same = all.eq(main);
  if (!at::isIntegralType(t.scalar_type(), /*includeBool=*/true))
    same = same.logical_or(all.isnan().logical_and(main.isnan()));
  return t.dim() == 0 ? same : same.flatten(plates_of(t).size()).all(-1);
}

at::Tensor over_lanes(at::Tensor cost) {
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

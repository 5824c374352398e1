#include "aleator/stochastic/merge.h"

#include <ATen/ops/_unique2.h>
#include <ATen/ops/cat.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/elimination/factor.h"
#include "aleator/stochastic/internal/links/reservoir.h"
#include "aleator/stochastic/internal/messages/combinations.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"
#include "aleator/stochastic/internal/record/draw_handle.h"

namespace aleator::internal {
namespace {

// The distinct rows of a matrix in ascending order, and for each row its place among them.
std::pair<at::Tensor, at::Tensor> distinct_rows(const at::Tensor& rows) {
  at::Tensor places = rows.new_zeros({rows.size(0)}, at::kLong);
  int64_t count = 1;
  for (int64_t column = 0; column < rows.size(1); ++column) {
    auto [values, ranks, unused] = at::_unique2(rows.select(1, column).to(at::kLong), true, true);
    if (column > 0)
      std::tie(values, ranks, unused) = at::_unique2(ranks.add(places, values.size(0)), true, true);
    places = ranks;
    count = values.size(0);
  }
  const at::Tensor some_row =
      places.new_zeros({count}).scatter_(0, places, counting(rows.size(0), rows));
  return {rows.index_select(0, some_row), places};
}

// Where the probabilities of these plates say that a path to the state exists; undefined if it is
// everywhere. Such probabilities as are 0 are added to `zeros`.
at::Tensor reachable(const PlateSet& plates, std::vector<at::Tensor>& zeros) {
  at::Tensor all;
  for (const Plate& plate : plates) {
    if (!is_conditional(plate) || is_merged(plate)) continue;
    const Factor table = Factor::of_plate(plate, Semiring::kLogSum);
    if (always_in(table.table, kFinite)) continue;
    at::Tensor possible = table.table.detach().ne(-kInf);
    zeros.push_back(table.probabilities.masked_select(possible.logical_not()));
    for (int64_t i = table.plates.size() - 1; i >= 0; --i) {
      if (!plates.contains(table.plates[i])) possible = possible.any(i);
    }
    possible = make_tracked(possible, table.plates.without(table.plates.without(plates)), {});
    all = all.defined() ? all.logical_and(possible.to(all.device())) : possible;
  }
  return all.defined() ? spread(all, plates) : all;
}

// A state that only an impossible path reaches is left out, so that the model never meets it,
// unless that path's probability has a derivative. It may be one that no distribution would accept.
std::pair<at::Tensor, at::Tensor> distinct_states(const at::Tensor& state, DrawOwner& owner) {
  const PlateSet& plates = plates_of(state);
  const at::Tensor rows =
      physical_of(state).detach().reshape({static_cast<int64_t>(plates.count()), state.numel()});
  auto [states, places] = distinct_rows(rows);
  std::vector<at::Tensor> zeros;
  const at::Tensor possible = reachable(plates, zeros);
  if (!possible.defined()) return {states, places};
  const at::Tensor reached =
      places.new_zeros({states.size(0)}, at::kBool)
          .index_fill_(0, places.masked_select(possible.flatten().to(places.device())), true);
  if (always(reached)) return {states, places};
  // A backward pass now would make a checkpoint run this code again.
  if (may_be_recomputed()) {
    owner.assume_constant(at::cat(zeros));
  } else if (has_nonzero_derivative(at::cat(zeros))) {
    return {states, places};
  }
  // A path to a state that is left out has probability 0, so any other state will do for it.
  return {states.index_select(0, reached.nonzero().squeeze(1)),
          reached.cumsum(0).sub(1).clamp_min(0).index_select(0, places)};
}

at::Tensor on_new_plate(const at::Tensor& state, const std::shared_ptr<DrawOwner>& owner) {
  const PlateSet& plates = plates_of(state);
  const auto [states, places] = distinct_states(state, *owner);
  const auto conditional = std::make_shared<Conditional>(plates, with_contexts(plates));
  conditional->index = places.view(plates.sizes());
  conditional->dependence = dependence_of(state);
  int64_t occurrence = 0;
  for (const Plate& plate : plates.where(&is_conditional)) {
    conditional->dependence.add(conditional_of(plate)->dependence.without_paths());
    if (is_merged(plate)) occurrence = std::max(occurrence, state_of(plate).occurrence + 1);
  }
  const Plate plate(PlateSpec{.name = "merge",
                              .size = states.size(0),
                              .role = Role::kOutcomes,
                              .link = conditional,
                              .owner = owner,
                              .occurrence = occurrence});
  for (const Plate& parent : plates.where(&is_conditional)) {
    uint64_t never = 0;
    conditional_of(parent)->first_merge.compare_exchange_strong(never, plate.id());
  }
  const PlateSet own = PlateSet().with_new(plate, "merge");
  at::Tensor merged =
      make_tracked(states.view(own.sizes(state.sizes())).clone(), own, conditional->dependence);
  const auto handle = std::make_shared<DrawHandle>();
  handle->owner = owner.get();
  handle->own_plate = plate;
  set_origin(merged, handle);
  return merged;
}

at::Tensor with_lanes_freed(const at::Tensor& state) {
  at::Tensor merged = state;
  for (const Plate& lanes : plates_of(state).where(&is_lanes)) {
    if (const auto reservoir = static_cast<const Lanes*>(link_of(lanes))->reservoir.lock())
      merged = reservoir->free_rejoined(merged);
  }
  return make_tracked(physical_of(merged).clone(), plates_of(merged), dependence_of(merged));
}

// Null if there is nothing to merge.
std::shared_ptr<DrawOwner> owner_of_plates(const PlateSet& plates) {
  check_combination("merge", "", {Combination::Action::kMerge, plates});
  const Plate* linked =
      plates.find([](const Plate& plate) { return is_lanes(plate) || is_conditional(plate); });
  if (linked == nullptr || plates.count() == 0) return nullptr;
  return std::static_pointer_cast<DrawOwner>(state_of(*linked).owner.lock());
}

}  // namespace
}  // namespace aleator::internal

at::Tensor aleator::merge(const at::Tensor& state) {
  using namespace internal;
  // An alias that no write can change the plates of, since `distinct_states` may run a backward
  // pass, during which no lock may be held.
  const at::Tensor held = [&] {
    const TensorLock lock(state);
    check_readable(state, "merge");
    return make_tracked(physical_of(state), plates_of(state), dependence_of(state));
  }();
  TORCH_CHECK(!state.is_complex(), "merge: state must hold whole numbers or booleans, but is ",
              state.scalar_type());
  FunctionScope scope("aleator::merge", state);
  if (state.is_floating_point()) {
    validate("merge", "state", physical_of(held),
             {-0x1p62, 0x1p62, true, true, true,
              "hold whole numbers or booleans; merge the counts that it is computed from"});
  }
  const std::shared_ptr<DrawOwner> owner = owner_of_plates(plates_of(held));
  if (owner == nullptr) return scope.returns(state);
  TORCH_CHECK(!state.requires_grad(),
              "merge: state has a gradient, which paths that become one cannot keep; merge the ",
              "counts that it is computed from; or if those have one too, as under Smoothed, leave "
              "merge out");

  return scope.returns(owner->checkpoints().merge_once(held, [&] {
    return has_lanes(plates_of(held)) ? with_lanes_freed(held) : on_new_plate(held, owner);
  }));
}

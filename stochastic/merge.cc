#include "aleator/stochastic/merge.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_unique2.h>
#include <ATen/ops/cat.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/credit/autograd_graph.h"
#include "aleator/stochastic/internal/draw_handle.h"
#include "aleator/stochastic/internal/elimination/factor.h"
#include "aleator/stochastic/internal/recomputation.h"
#include "aleator/stochastic/internal/reservoir.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"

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
    possible = Tracked::make(possible, table.plates.without(table.plates.without(plates)), {});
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

at::Tensor on_new_plate(const at::Tensor& state, DrawOwner& owner) {
  const PlateSet& plates = plates_of(state);
  const auto [states, places] = distinct_states(state, owner);
  auto conditional = std::make_shared<Conditional>();
  conditional->parents = plates;
  conditional->context = with_contexts(plates).where(std::not_fn(&is_conditional));
  conditional->index = places.view(plates.sizes());
  conditional->dependence = dependence_of(state);
  int64_t occurrence = 0;
  for (const Plate& plate : plates.where(&is_conditional)) {
    conditional->dependence.add(conditional_of(plate)->dependence.without_paths());
    if (is_merged(plate)) occurrence = std::max(occurrence, state_of(plate).occurrence + 1);
  }
  const Dependence dependence = conditional->dependence;
  const Plate plate("merge", states.size(0));
  make_conditional(plate, std::move(conditional), occurrence);
  PlateSet own;
  own.add(plate, "merge");
  owner.own(plate);
  return Tracked::make(states.view(own.sizes(state.sizes())), own, dependence);
}

at::Tensor with_lanes_freed(const at::Tensor& state) {
  at::Tensor merged = state;
  for (const Plate& lanes : plates_of(state).where(&is_lanes)) {
    if (const auto reservoir = Reservoir::of(lanes)) merged = reservoir->free_rejoined(merged);
  }
  return merged;
}

// Null if there is nothing to merge.
DrawOwner* owner_of_plates(const PlateSet& plates) {
  const auto* marginalized = std::ranges::find_if(plates, &is_conditional);
  const auto* lanes = std::ranges::find_if(plates, &is_lanes);
  if (lanes != plates.end()) {
    TORCH_CHECK(marginalized == plates.end(), "merge: state depends on the marginalized draw '",
                marginalized->name(), "' and on one made with Coupled; merge the two parts apart");
    const auto reservoir = Reservoir::of(*lanes);
    return reservoir ? &reservoir->owner() : nullptr;
  }
  if (marginalized == plates.end()) return nullptr;
  const SourceSet& sources = conditional_of(*marginalized)->dependence.sources();
  return static_cast<DrawOwner*>(newest_source(sources).owner.get());
}

}  // namespace
}  // namespace aleator::internal

at::Tensor aleator::merge(const at::Tensor& state) {
  using namespace internal;
  const TensorLock lock(state);
  check_readable(state, "merge");
  TORCH_CHECK(!state.is_complex(), "merge: state must hold whole numbers or booleans, but is ",
              state.scalar_type());
  FunctionScope scope("aleator::merge", state);
  if (state.is_floating_point()) {
    validate("merge", "state", physical_of(state),
             {-0x1p62, 0x1p62, true, true, true,
              "hold whole numbers or booleans; merge the counts that it is computed from"});
  }
  const PlateSet& plates = plates_of(state);
  DrawOwner* found = plates.count() > 0 ? owner_of_plates(plates) : nullptr;
  if (found == nullptr) return scope.returns(state);
  TORCH_CHECK(!state.requires_grad(),
              "merge: state has a gradient, which paths that become one cannot keep; merge the ",
              "counts that it is computed from; or if those have one too, as under Smoothed, leave "
              "merge out");

  DrawOwner& owner = *found;
  const uint64_t newest = plates[plates.size() - 1].id();
  at::Tensor merged;
  for (const auto& [before, after] : owner.merges_of(newest)) {
    if (plates_of(before) == plates && before.dtype() == state.dtype() &&
        physical_of(before).equal(physical_of(state))) {
      merged = after;
    }
  }
  if (!merged.defined()) {
    std::optional<OutsideCheckpoint> outside;
    if (may_be_recomputed()) outside.emplace();
    merged = has_lanes(plates) ? with_lanes_freed(state) : on_new_plate(state, owner);
    if (outside)
      owner.remember_merge(newest, Tracked::make(physical_of(state).clone(), plates, {}), merged);
  }
  const at::Tensor result =
      Tracked::make(physical_of(merged).clone(), plates_of(merged), dependence_of(merged));
  if (has_lanes(plates)) return scope.returns(result);
  const auto handle = std::make_shared<DrawHandle>();
  handle->owner = &owner;
  handle->own_plate = plates_of(merged)[0];
  Tracked::of(result)->origin = handle;
  return scope.returns(result);
}

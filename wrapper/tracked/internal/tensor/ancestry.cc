#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"

#include <c10/core/InferenceMode.h>

#include <mutex>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

namespace aleator::internal {
namespace {

using Ancestors = decltype(PlateState::ancestors);

// A thread takes the cache out while it uses it, so that no operator runs under the lock.
Ancestors exchange_ancestors(const Plate& plate, Ancestors ancestors) {
  constinit static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return std::exchange(state_of(plate).ancestors, std::move(ancestors));
}

// For each index of `plate`, the index of `older` that it continues.
at::Tensor ancestors_in(const Plate& older, const Plate& plate) {
  const PlateState& state = state_of(plate);
  const int64_t generations = state.generation - state_of(older).generation;
  Ancestors known = exchange_ancestors(plate, {});
  if (known.empty()) known.emplace_back(state.previous.get(), state.parents);
  while (std::ssize(known) < generations) {
    const c10::InferenceMode usable_in_training(false);
    const auto [ancestor, indices] = known.back();
    known.emplace_back(ancestor->previous.get(), ancestor->parents.gather(0, indices));
  }
  at::Tensor indices = known[generations - 1].second;
  exchange_ancestors(plate, std::move(known));
  return indices;
}

}  // namespace

Plate successor(const Plate& previous, const at::Tensor& parents, const at::Tensor& weights) {
  Plate plate(previous.name(), parents.size(0), weights);
  PlateState& state = state_of(plate);
  state.ancestry = state_of(previous).ancestry;
  state.generation = state_of(previous).generation + 1;
  exchange_ancestors(previous, {});
  state.previous = c10::intrusive_ptr<PlateState>::reclaim_copy(&state_of(previous));
  // What the choice of parents depends on comes with the weights.
  state.parents = Tracked::make(physical_of(parents), plates_of(parents), {});
  return plate;
}

at::Tensor follow(const at::Tensor& t, const Plate& plate) {
  const Plate* older = plates_of(t).relative(plate);
  if (older == nullptr || older->id() > plate.id()) return t;
  const at::Tensor all = revealed(t, *older, "beam search");
  const at::Tensor hidden =
      hide_dims(all.index_select(0, ancestors_in(*older, plate)), plate, "beam search");
  return fresh_result(physical_of(hidden), plates_of(hidden), dependence_of(t));
}

at::Tensor follow(at::Tensor t, const PlateSet& plates) {
  // Newest first, since a plate cannot move while the weights of a later one vary over it.
  for (int64_t i = plates.size() - 1; i >= 0; --i) t = follow(t, plates[i]);
  return t;
}

std::optional<Values> with_ancestry_followed(const Call& call) {
  // The newest plate of each ancestry that has several.
  PlateSet newest;
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    for (const Plate& plate : plates_of(tensor)) {
      if (!state_of(plate).previous) continue;
      const Plate* relative = newest.relative(plate);
      if (relative != nullptr && relative->id() > plate.id()) continue;
      if (relative != nullptr) newest = newest.without(*relative);
      newest.add(plate, call.name());
    }
  });
  if (newest.empty()) return std::nullopt;

  bool moved = false;
  Values arguments = call.arguments().vec();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (changes(call, i)) continue;
    arguments[i] = map_tensors(arguments[i], [&](const at::Tensor& tensor) {
      at::Tensor followed = follow(tensor, newest);
      moved |= !followed.is_same(tensor);
      return followed;
    })[0];
  }
  return moved ? std::optional(std::move(arguments)) : std::nullopt;
}

}  // namespace aleator::internal

#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"

#include <ATen/core/grad_mode.h>
#include <c10/core/InferenceMode.h>

#include <mutex>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/wrapper/tracked/internal/tensor/lanes.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

namespace aleator::internal {
namespace {

constinit std::mutex descents_mutex;

// A thread takes a cache out while it uses it, so that no operator runs under the lock.
template <class Cache>
Cache exchange_cache(Cache& cache, Cache other = {}) {
  const std::lock_guard lock(descents_mutex);
  return std::exchange(cache, std::move(other));
}

Descent composed(const Descent& first, const Descent& second) {
  const c10::InferenceMode usable_in_training(false);
  Descent both{first.parents.gather(0, second.parents), first.freed};
  if (!second.freed.defined()) return both;
  // A lane that restarted in between is no longer the older one.
  const at::Tensor later = second.freed.logical_and(first.parents);
  both.freed = first.freed.defined() ? first.freed.logical_or(later) : later;
  return both;
}

Descent descent_from(int64_t generation, const Plate& plate) {
  PlateState& state = state_of(plate);
  const int64_t generations = state.generation - generation;
  if (generations == 1) return state.descent;
  auto known = exchange_cache(state.ancestors);
  if (known.empty()) known.emplace_back(state.previous.get(), state.descent);
  while (std::ssize(known) < generations) {
    const auto [ancestor, descent] = known.back();
    known.emplace_back(ancestor->previous.get(), composed(ancestor->descent, descent));
  }
  Descent descent = known[generations - 1].second;
  exchange_cache(state.ancestors, std::move(known));
  return descent;
}

// The first cache serves many values that meet one plate, and the second one value that meets many.
Descent descent_between(const Plate& older, const Plate& plate) {
  const int64_t wanted = state_of(plate).generation;
  auto [reached, descent] = exchange_cache(state_of(older).followed);
  if (!descent.parents.defined() || reached > wanted) {
    descent = descent_from(state_of(older).generation, plate);
  } else if (reached < wanted) {
    descent = composed(descent, descent_from(reached, plate));
  }
  exchange_cache(state_of(older).followed, {wanted, descent});
  return descent;
}

void check_freed_lanes(const at::Tensor& t, const Plate& lanes, const at::Tensor& freed) {
  const at::Tensor own = main_path(t, &lanes);
  const at::Tensor agrees = Tracked::make(agrees_with_main(own, lanes), plates_of(own), {});
  const at::Tensor lost = hide_dims(freed, lanes, "merge").to(t.device()).gt(agrees);
  ALEATOR_REQUIRE(
      t.is_meta() || !physical_of(lost)._is_any_true().item<bool>(),
      "merge: a value from before a merge is used after it, and differs from the main path in a ",
      "lane that was freed, though merge declared that only its state matters from then on; give ",
      "each step's term to add_cost instead of keeping a total, use the value before the merge, "
      "or ",
      "make it part of the state with stack(); a mask is such a value, so merge after its block");
}

}  // namespace

Plate successor(const Plate& previous, const Descent& descent, const at::Tensor& weights) {
  Plate plate(previous.name(), descent.parents.size(0), weights);
  PlateState& state = state_of(plate);
  PlateState& before = state_of(previous);
  state.ancestry = before.ancestry;
  state.generation = before.generation + 1;
  exchange_cache(before.ancestors);
  state.previous = c10::intrusive_ptr<PlateState>::reclaim_copy(&before);
  // What the choice of parents depends on comes with the weights.
  const auto bare = [](const at::Tensor& t) {
    return t.defined() ? Tracked::make(physical_of(t), plates_of(t), {}) : t;
  };
  state.descent = {bare(descent.parents), bare(descent.freed)};
  return plate;
}

at::Tensor follow(const at::Tensor& t, const Plate& plate) {
  const Plate* older = plates_of(t).relative(plate);
  if (older == nullptr || older->id() > plate.id()) return t;
  const Descent descent = descent_between(*older, plate);
  if (descent.freed.defined()) check_freed_lanes(t, *older, descent.freed);
  // One search may run inside the beams of another.
  const at::Tensor parents = follow(descent.parents, plates_of(t));
  const at::Tensor value = follow(t, plates_of(parents));
  const std::string_view operation = is_lanes(plate) ? "Coupled" : "beam search";
  PlateSet all = plates_to_reduce(value, *older, operation);
  all.add(plates_of(parents), operation);
  PlateSet result = all.without(*older);
  const int64_t last = result.size();
  const auto moved = [](const at::Tensor& x, int64_t from, int64_t to) {
    return from == to ? x : x.movedim(from, to);
  };
  // Over logical [3]:  [others..., older, 3], gathered by [others..., newer, 3].
  at::Tensor index = spread(parents, result).to(t.device());
  if (t.dim() > 0) {
    c10::DimVector sizes(index.sizes());
    sizes.append(t.dim(), 1);
    index = index.view(sizes);
    std::ranges::copy(t.sizes(), sizes.end() - t.dim());
    index = index.expand(sizes);
  }
  const at::Tensor gathered =
      moved(spread(value, all), all.position(*older), last).gather(last, index);
  result.add(plate, operation);
  return fresh_result(moved(gathered, last, result.position(plate)), result, dependence_of(t));
}

at::Tensor follow(at::Tensor t, const PlateSet& plates) {
  // Newest first, since a plate cannot move while the weights of a later one vary over it.
  for (int64_t i = plates.size() - 1; i >= 0; --i) t = follow(t, plates[i]);
  return t;
}

std::optional<Values> with_ancestry_followed(const Call& call) {
  // The newest plate of each ancestry that has several.
  PlateSet newest;
  const auto has_ancestor = [](const Plate& plate) { return state_of(plate).generation > 0; };
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    if (std::ranges::any_of(plates_of(tensor), has_ancestor))
      newest.add_newest(plates_of(tensor).where(has_ancestor), call.name());
  });
  if (newest.empty()) return std::nullopt;

  bool moved = false;
  Values arguments = call.arguments().vec();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_target = changes(call, i);
    arguments[i] = map_tensors(arguments[i], [&](const at::Tensor& tensor) {
      Tracked* target = is_target ? Tracked::of(tensor) : nullptr;
      if (target != nullptr && !target->is_alone()) return tensor;
      const at::AutoGradMode keep_history(is_target || at::GradMode::is_enabled());
      at::Tensor followed = follow(tensor, newest);
      if (followed.is_same(tensor)) return tensor;
      moved |= target == nullptr;
      if (target == nullptr) return followed;
      target->become(physical_of(followed), plates_of(followed));
      target->forget_plain_base();
      return tensor;
    })[0];
  }
  return moved ? std::optional(std::move(arguments)) : std::nullopt;
}

}  // namespace aleator::internal

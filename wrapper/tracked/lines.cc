#include "aleator/wrapper/tracked/lines.h"

#include "aleator/dispatch/effects.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/stacking.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator::internal {

Plate successor(const Plate& previous, const at::Tensor& parents, const at::Tensor& weights) {
  Plate plate(previous.name(), parents.size(0), weights);
  PlateState& state = state_of(plate);
  state.line = state_of(previous).line;
  state.previous = c10::intrusive_ptr<PlateState>::reclaim_copy(&state_of(previous));
  // What the choice of parents depends on comes with the weights.
  state.parents = Tracked::make(stacked_of(parents), plates_of(parents), {});
  return plate;
}

at::Tensor follow(const at::Tensor& t, const Plate& plate) {
  const Plate* older = plates_of(t).relative(plate);
  if (older == nullptr || older->id() > plate.id()) return t;
  const PlateState* step = &state_of(plate);
  at::Tensor ancestors = step->parents;
  for (step = step->previous.get(); step->id != older->id(); step = step->previous.get()) {
    ancestors = step->parents.gather(0, ancestors);
  }
  const at::Tensor hidden =
      wrap(revealed(t, *older, "beam search").index_select(0, ancestors), plate);
  return fresh_result(stacked_of(hidden), plates_of(hidden), dependence_of(t));
}

at::Tensor follow(at::Tensor t, const PlateSet& plates) {
  for (const Plate& plate : plates) t = follow(t, plate);
  return t;
}

std::optional<Values> with_lines_followed(const Call& call) {
  c10::SmallVector<const Plate*, 2> successors;
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    for (const Plate& plate : plates_of(tensor)) {
      if (state_of(plate).previous) successors.push_back(&plate);
    }
  });
  if (successors.empty()) return std::nullopt;
  std::ranges::sort(successors, std::greater(), &Plate::id);

  bool moved = false;
  Values arguments = call.arguments().vec();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (changes(call, i)) continue;
    arguments[i] = map_tensors(arguments[i], [&](const at::Tensor& tensor) {
      at::Tensor followed = tensor;
      for (const Plate* plate : successors) followed = follow(followed, *plate);
      moved |= !followed.is_same(tensor);
      return followed;
    })[0];
  }
  return moved ? std::optional(std::move(arguments)) : std::nullopt;
}

}  // namespace aleator::internal

#include "aleator/wrapper/tracked/internal/call/lookups.h"

#include <ATen/core/grad_mode.h>

namespace aleator::internal {

Dependence on_unwrapped_samples(const PlatedCall& call) {
  Dependence all;
  const at::Tensor& table = call.tensor(0);
  if (dependence_of(table).has_owner()) return all;
  for (const Plate& plate : call.plates()) {
    const Role role = state_of(plate).role;
    if ((role != Role::kSamples && role != Role::kBound) || is_weighted(plate) ||
        std::ranges::count(table.sizes(), plate.size()) == 0)
      continue;
    if (const auto owner = state_of(plate).owner.lock()) {
      Dependence unwrapped(owner->exported());
      if (unwrapped.has_owner()) unwrapped.mix(plate);
      all.add(unwrapped);
    }
  }
  return all;
}

std::optional<Values> with_wide_table(const PlatedCall& call) {
  const at::Tensor& table = call.tensor(0);
  const c10::IValue* sparse = call.named("sparse");
  if (!table.requires_grad() || !table.is_floating_point() || table.element_size() >= 4 ||
      !at::GradMode::is_enabled() || call.traits().writes || plates_of(table) == call.plates() ||
      (sparse != nullptr && sparse->toBool()))
    return std::nullopt;
  Values arguments = call.arguments().vec();
  const at::Tensor wide = physical_of(table).to(at::kFloat);
  arguments[0] = is_tracked(table) ? make_tracked(wide, plates_of(table), {}) : wide;
  return arguments;
}

}  // namespace aleator::internal

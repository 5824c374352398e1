#include "aleator/wrapper/tracked/internal/call/traps.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/torch_internals.h"

namespace aleator::internal {

void warn_of_traps(const PlatedCall& call) {
  if (!call.traits().writes || !call.name().ends_with("batch_norm")) return;
  const c10::IValue* training = call.named("training");
  const at::Tensor& input = call.tensor(0);
  if (training == nullptr || !training->toBool() || input.dim() < 2 || input.size(0) != 1) return;
  for (const Plate& plate : plates_of(input)) {
    if (plate.size() < 2 || (!state_of(plate).of_data && call.dependence().has_owner())) continue;
    return warn(
        call.dependence(),
        c10::str(call.name(), ": it sees a batch of one datum, so it normalises each index of ",
                 "the plate '", plate.name(), "' by its own statistics; apply it before ",
                 "independent(), or use its evaluation mode, or normalise with mean() and ",
                 "variance() over the plate"));
  }
}

bool loses_derivative(const PlatedCall& call) {
  if (!call.traits().takes_parameters || in_custom_forward()) return false;
  if (aten_name(call) == "_standard_gamma" && at::GradMode::is_enabled()) return false;
  return std::ranges::any_of(sampler_parameters(call),
                             [&](size_t place) { return call.tensor(place).requires_grad(); });
}

}  // namespace aleator::internal

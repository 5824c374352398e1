#include "aleator/wrapper/tracked/internal/call/warnings.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/torch_internals.h"

namespace aleator::internal {

std::optional<std::string> warning_for(const PlatedCall& call) {
  if (!call.traits().writes || !call.name().ends_with("batch_norm")) return std::nullopt;
  const c10::IValue* training = call.named("training");
  const at::Tensor& input = call.tensor(0);
  if (training == nullptr || !training->toBool() || input.dim() < 2 || input.size(0) != 1)
    return std::nullopt;
  for (const Plate& plate : plates_of(input)) {
    if (plate.size() < 2 || (is_of_samples(plate) && call.dependence().has_owner())) continue;
    return c10::str(call.name(), ": it sees a batch of one datum, so it normalises each index of ",
                    "the plate '", plate.name(), "' by its own statistics; apply it before ",
                    "independent(), or use its evaluation mode, or normalise with mean() and ",
                    "variance() over the plate [batch-of-one]");
  }
  return std::nullopt;
}

bool loses_derivative(const PlatedCall& call) {
  if (!call.traits().takes_parameters || in_custom_forward()) return false;
  if (aten_name(call) == "_standard_gamma" && at::GradMode::is_enabled()) return false;
  return std::ranges::any_of(sampler_parameters(call),
                             [&](size_t place) { return call.tensor(place).requires_grad(); });
}

}  // namespace aleator::internal

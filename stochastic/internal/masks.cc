#include "aleator/stochastic/internal/masks.h"

#include <ATen/Context.h>

#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/program/internal/recording/step_recorder.h"
#include "aleator/stochastic/distributions/categorical.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/cpu/densities.h"
#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/plate_table.h"

namespace aleator::internal {
namespace {

// `value`, with one from the support in place of its padding.
at::Tensor padded_from_support(const at::Tensor& value, const at::Tensor& mask,
                               const Distribution& distribution) {
  if (dynamic_cast<const Categorical*>(&distribution) != nullptr) return masked(value, mask);
  // A copy of the generator, so that padding takes no random number from the model.
  at::Generator generator;
  at::Generator shared = at::globalContext().defaultGenerator(
      distribution.parameters().empty() ? value.device() : distribution.parameters()[0].device());
  {
    const ModesVisible no_modes(nullptr);
    const std::lock_guard lock(shared.mutex());
    generator = shared.clone();
  }
  if (StepRecorder* recorder = StepRecorder::current())
    generator = recorder->spare_generator(generator);
  const at::Tensor drawn = distribution.sample({}, generator);
  const at::Tensor possible = Tracked::make(physical_of(drawn).detach(), plates_of(drawn), {});
  return value.where(mask.to(value.device()), possible.to(value.options()));
}

}  // namespace

uint64_t Masks::add(const at::Tensor& alive) {
  const TensorLock lock(alive);
  check_readable(alive, "mask");
  TORCH_CHECK(alive.scalar_type() == at::kBool, "mask: alive must be boolean, but is ",
              alive.scalar_type(), "; compare it, as in alive != 0");
  TORCH_CHECK(alive.numel() == 1,
              "mask: alive must be one boolean for each sample, but has the shape ", alive.sizes(),
              "; hide its dimensions as plates, with wrap() or independent()",
              plate_table({{"alive", alive}}));
  // A copy, because the caller may update it in place for the next step.
  const at::Tensor copy =
      physical_of(alive).clone(at::MemoryFormat::Contiguous).view(plates_of(alive).sizes());
  Mask mask{next_id(), Tracked::make(copy, plates_of(alive), {}), dependence_of(alive)};
  if (const at::Tensor& outer = this->alive(); outer.defined()) {
    const at::Device device = outer.is_cpu() ? alive.device() : outer.device();
    mask.alive = outer.to(device).logical_and(mask.alive.to(device));
    mask.dependence.add(dependence());
  }
  return masks_.emplace_back(std::move(mask)).number;
}

void Masks::remove(uint64_t number) {
  masks_.erase(std::ranges::find(masks_, number, &Mask::number), masks_.end());
}

at::Tensor detached_outside(const at::Tensor& t, const at::Tensor& mask) {
  const at::Tensor& physical = physical_of(t);
  if (!physical.requires_grad() && !physical._fw_grad(0).defined()) return t;
  PlateSet plates = plates_of(t);
  plates.add(plates_of(mask), "mask");
  const at::Tensor all = spread(t, plates);
  return fresh_result(all.where(aligned(mask, plates, t.dim()).to(t.device()), all.detach()),
                      plates, dependence_of(t));
}

at::Tensor log_prob_under(const at::Tensor& mask, const Distribution& distribution,
                          const at::Tensor& value, const std::string& operation) {
  const at::Tensor possible =
      mask.defined() ? padded_from_support(value, mask, distribution) : value;
  if (at::Tensor fast = cpu::total_log_prob(distribution, possible); fast.defined()) return fast;
  try {
    const Unrounded precise;
    const at::Tensor terms = distribution.log_prob(possible);
    return terms.dim() == 0 ? terms : terms.sum();
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(c10::str(operation, ": ", error.msg(), "; if it is padding, ",
                                   operation.substr(0, operation.find(' ')), " it under a mask"));
  }
}

}  // namespace aleator::internal

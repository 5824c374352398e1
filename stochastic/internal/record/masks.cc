#include "aleator/stochastic/internal/record/masks.h"

#include <ATen/Context.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/program/internal/recording/step_recorder.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/cpu/densities.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

class Masked final : public HiddenSamples {
 public:
  Masked(at::Tensor alive, std::weak_ptr<GraphState> graph)
      : alive_(std::move(alive)), graph_(std::move(graph)) {}

 private:
  // A checkpoint repeats its code without the mask, and must do the same both times.
  bool applies() const override { return !may_be_recomputed(); }
  at::Tensor where() const override { return alive_.logical_not(); }
  void note_replaced(const at::Tensor& parameter) override {
    const std::shared_ptr<GraphState> graph = graph_.lock();
    if (graph != nullptr && parameter.requires_grad())
      graph->cleared.emplace_back("a distribution's parameter", physical_of(parameter));
  }

  at::Tensor alive_;
  std::weak_ptr<GraphState> graph_;
};

}  // namespace

at::Tensor padded_from_support(const at::Tensor& value, const at::Tensor& mask,
                               const Distribution& distribution) {
  if (distribution.pads_with_zero()) return masked(value, mask);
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
  const at::Tensor possible = make_tracked(physical_of(drawn).detach(), plates_of(drawn), {});
  at::Tensor padded = value.where(mask.to(value.device()), possible.to(value.options()));
  follow_unrounded(value, padded, [&](const at::Tensor& latent) {
    return latent.where(mask.to(value.device()), 0);
  });
  return padded;
}

Masking::Masking(const at::Tensor& alive, const std::shared_ptr<GraphState>& graph) {
  FunctionScope scope("aleator::mask", alive);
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
  alive_ = make_tracked(copy, plates_of(alive), dependence_of(alive));
  hidden_ = std::make_shared<Masked>(without_dependence(alive_), graph);
  HiddenSamples::add(hidden_);
  scope.returns(c10::IValue());
}

// The mask's plates would undo the caller's word that the other plates of data share the draw.
void Masking::check_not_shared(const Site& site) const {
  if (!site.state().states_plates || site.value().defined()) return;
  PlateSet own = site.plate_set();
  for (const at::Tensor& parameter : site.distribution().parameters())
    own.add_newest(plates_of(parameter), "sample");
  for (const Plate& plate : with_contexts(plates_of(alive_)).without(with_contexts(own))) {
    TORCH_CHECK(!site.state().graph->owner->is_data(plate), "sample '", site.name(),
                "': the indices of ", plate,
                " are to share this draw, but the mask has that plate, so each would get its own",
                "; draw it outside the mask, or give it that plate in its plates");
  }
}

at::Tensor Masking::handle(const Site& site) {
  check_not_shared(site);
  SiteState state = site.state();
  if (state.mask.defined()) {
    const at::Device device = alive_.is_cpu() ? state.mask.device() : alive_.device();
    state.mask = alive_.to(device).logical_and(state.mask.to(device));
  } else {
    state.mask = alive_;
  }
  return Site(std::move(state)).run();
}

std::vector<Plate> Masking::plates() const {
  return {plates_of(alive_).begin(), plates_of(alive_).end()};
}

at::Tensor log_prob_under(const at::Tensor& mask, const Distribution& distribution,
                          const at::Tensor& value, const char* operation, const std::string& name) {
  const at::Tensor possible =
      mask.defined() ? padded_from_support(value, mask, distribution) : value;
  if (at::Tensor fast = cpu::total_log_prob(distribution, possible); fast.defined()) return fast;
  try {
    const Unrounded precise;
    const at::Tensor terms = distribution.log_prob(possible);
    return terms.dim() == 0 ? terms : terms.sum();
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(c10::str(operation, " '", name, "': ", error.msg(),
                                   "; if it is padding, ", operation, " it under a mask"));
  }
}

}  // namespace aleator::internal

#include "aleator/stochastic/estimators/critic.h"

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/stochastic/internal/credit/critic_estimate.h"
#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/stochastic/internal/site_tensors.h"
#include "aleator/wrapper/tracked/internal/tensor/lanes.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator {
namespace {

using internal::CriticEstimate;
using internal::plates_of;

// A copy with no dependence, since the caller may fill its buffer again.
at::Tensor kept_scalar(const char* argument, const at::Tensor& t, bool is_flag,
                       bool detach = true) {
  if (!t.defined()) return t;
  const internal::TensorLock lock(t);
  internal::check_readable(t, "Critic");
  TORCH_CHECK(is_flag ? t.scalar_type() == at::kBool : t.is_floating_point(), "Critic: ", argument,
              " must be ", is_flag ? "boolean" : "floating-point", ", but is ", t.scalar_type(),
              "; convert it");
  TORCH_CHECK(t.numel() == 1, "Critic: ", argument,
              " must be one scalar for each sample, but has the shape ", t.sizes(),
              "; hide its dimensions as the draw's plates, with wrap()",
              internal::plate_table({{argument, t}}));
  const at::Tensor& physical = internal::physical_of(t);
  at::Tensor copy =
      internal::cpu::clone(internal::at_least_float(detach ? physical.detach() : physical));
  if (t.dim() > 0) copy = copy.reshape(plates_of(t).sizes());
  return internal::main_path(internal::Tracked::make(std::move(copy), plates_of(t), {}));
}

double fraction(const char* option, double number) {
  TORCH_CHECK(number >= 0 && number <= 1, "Critic: ", option, " must lie in [0, 1], but is ",
              number);
  return number;
}

void check_fits(const CriticEstimate& critic, const Site& site) {
  const internal::PlateSet& own = site.state().plates;
  const auto* time = std::ranges::find_if(own, &Plate::ordered);
  for (const auto& [argument, t] : {std::pair("value", critic.value),
                                    {"bootstrap", critic.bootstrap},
                                    {"terminated", critic.terminated},
                                    {"truncated", critic.truncated}}) {
    const auto table = [&] {
      return internal::plate_table(
          internal::tensors_of(site.distribution(), site.mask(), {{argument, t}}));
    };
    for (const Plate& plate : plates_of(t)) {
      TORCH_CHECK(
          own.contains(plate), "Critic: ", argument, " has the plate ", plate, ", which the draw '",
          site.name(),
          "' lacks; use the same Plate for both, or expand() the draw's parameters along it",
          table());
    }
    const bool is_flag = t.defined() && t.scalar_type() == at::kBool;
    TORCH_CHECK(!is_flag || time == own.end() || plates_of(t).contains(*time), "Critic: ", argument,
                " lacks the ordered plate ", *time,
                "; give it for each step, true only where an episode ends", table());
  }
  if (!critic.truncated.defined() || time == own.end() || plates_of(critic.bootstrap).empty() ||
      plates_of(critic.bootstrap).contains(*time)) {
    return;
  }
  internal::validate("Critic", "bootstrap",
                     "have the ordered plate, since an episode follows one that is truncated", [&] {
                       const at::Tensor cut = internal::to_sequence(critic.truncated, *time);
                       const at::Tensor alive =
                           site.mask().defined()
                               ? internal::to_sequence(
                                     internal::main_path(site.mask()).to(cut.device()), *time)
                               : cut.new_ones(cut.sizes());
                       return cut.logical_and(alive)
                           .logical_and(internal::sums_to_go(alive.to(at::kLong)).gt(1))
                           .logical_not();
                     });
}

Baseline::Prepare prepare_critic(const at::Tensor& value, const Critic::Options& options) {
  TORCH_CHECK(value.defined(), "Critic: value is undefined");
  TORCH_CHECK(!options.truncated.defined() || options.bootstrap.defined(),
              "Critic: a truncated episode needs the value of the state that it reached; give that "
              "as bootstrap");
  CriticEstimate critic{kept_scalar("value", value, false, /*detach=*/options.loss_weight == 0),
                        kept_scalar("bootstrap", options.bootstrap, false),
                        kept_scalar("terminated", options.terminated, true),
                        kept_scalar("truncated", options.truncated, true),
                        fraction("discount", options.discount),
                        fraction("gae_lambda", options.gae_lambda),
                        internal::not_negative("Critic", "loss_weight", options.loss_weight)};
  const internal::TensorLock lock(value);
  const bool reaches_draws =
      critic.value.requires_grad() && internal::dependence_of(value).paths().attached;
  return [critic, reaches_draws](const Site& site, const std::optional<Plate>& /*samples*/) {
    check_fits(critic, site);
    if (reaches_draws) {
      site.state().graph->owner->warn(
          "critic " + site.name(), c10::str("Critic: the gradient may be biased: the value for '",
                                            site.name(), "' has a differentiable path to an ",
                                            "earlier draw, along which its loss would train the "
                                            "model; compute it from state.detach()"));
    }
    return critic;
  };
}

}  // namespace

Critic::Critic(const at::Tensor& value, const Options& options)
    : Baseline(prepare_critic(value, options), {},
               options.discount != 1 || options.gae_lambda != 1 || options.bootstrap.defined()) {}

}  // namespace aleator

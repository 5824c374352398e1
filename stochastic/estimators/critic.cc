#include "aleator/stochastic/estimators/critic.h"

#include "aleator/stochastic/advantages.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

at::Tensor checked_input(const char* argument, const at::Tensor& t, bool is_flag,
                         bool learns = false) {
  if (!t.defined()) return t;
  TORCH_CHECK(is_flag ? t.scalar_type() == at::kBool : t.is_floating_point(), "Critic: ", argument,
              " must be ", is_flag ? "boolean" : "floating-point", ", but is ", t.scalar_type(),
              "; convert it");
  return learns || !t.requires_grad() ? t : t.detach();
}

double fraction(const char* option, double number) {
  TORCH_CHECK(number >= 0 && number <= 1, "Critic: ", option, " must lie in [0, 1], but is ",
              number);
  return number;
}

void check_episodes(const AdvantageRule& critic, const Site& site) {
  const Plate* time = site.plate_set().find(&Plate::ordered);
  if (time == nullptr) return;
  for (const auto& [argument, t] : critic.inputs) {
    TORCH_CHECK(t.scalar_type() != at::kBool || ext::plates_of(t).contains(*time),
                "Critic: ", argument, " lacks the ordered plate ", *time,
                "; give it for each step, true only where an episode ends",
                site.table({{argument, t}}));
  }
  if (!critic.inputs.contains("truncated")) return;
  const ext::PlateSet& bootstrap = ext::plates_of(critic.inputs.at("bootstrap"));
  if (bootstrap.empty() || bootstrap.contains(*time)) return;
  ext::validate("Critic", "bootstrap",
                "have the ordered plate, since an episode follows one that is truncated", [&] {
                  const at::Tensor cut = reveal(critic.inputs.at("truncated"), *time);
                  const at::Tensor alive =
                      site.mask().defined()
                          ? reveal(ext::main_path(site.mask()).to(cut.device()), *time)
                          : cut.new_ones(cut.sizes());
                  return cut.logical_and(alive)
                      .logical_and(ext::sums_to_go(alive.to(at::kLong)).gt(1))
                      .logical_not();
                });
}

Baseline::Prepare prepare_critic(const at::Tensor& value, const Critic::Options& options) {
  TORCH_CHECK(value.defined(), "Critic: value is undefined");
  TORCH_CHECK(!options.truncated.defined() || options.bootstrap.defined(),
              "Critic: a truncated episode needs the value of the state that it reached; give that "
              "as bootstrap");
  const double discount = fraction("discount", options.discount);
  const double gae_lambda = fraction("gae_lambda", options.gae_lambda);
  const double weight = ext::not_negative("Critic", "loss_weight", options.loss_weight);
  const bool sums_all = discount == 1 && gae_lambda == 1;
  const bool has_ends = options.bootstrap.defined() || options.terminated.defined();
  Estimate estimate = AdvantageRule{
      .name = "Critic",
      .advantages =
          [=](const Rollout& rollout) {
            return ext::generalized_advantages(rollout, discount, gae_lambda, weight);
          },
      .inputs = {{"value", checked_input("value", value, false, /*learns=*/weight > 0)},
                 {"bootstrap", checked_input("bootstrap", options.bootstrap, false)},
                 {"terminated", checked_input("terminated", options.terminated, true)},
                 {"truncated", checked_input("truncated", options.truncated, true)}},
      .settings = {{"discount", discount}, {"gae_lambda", gae_lambda}, {"loss_weight", weight}},
      .only_subtracts = sums_all && !has_ends,
      // Its advantage stops at an episode's end, or goes past the last cost, which only a first
      // derivative follows.
      .first_order_only = sums_all && has_ends,
      .expects_steps = gae_lambda != 1 || (discount != 1 && !options.bootstrap.defined())};
  return [estimate](const Site& site, const std::optional<Plate>& /*samples*/) {
    check_episodes(*estimate.rule(), site);
    return estimate;
  };
}

}  // namespace

Critic::Critic(const at::Tensor& value, const Options& options)
    : Baseline(prepare_critic(value, options), {},
               options.discount != 1 || options.gae_lambda != 1 || options.bootstrap.defined()) {}

}  // namespace aleator

#include "aleator/stochastic/estimators/learned.h"

#include <ATen/TensorOperators.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/estimators/internal/network.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

Learned::Network present(Learned::Network network) {
  TORCH_CHECK(network != nullptr, "Learned: network is empty");
  return network;
}

// A NaN that is masked must not reach the network's gradient. Only the main path has a score.
at::Tensor without_padding(const at::Tensor& input, const Site& site) {
  return ext::main_path(input.is_floating_point() ? ext::masked(input, site.mask()) : input);
}

}  // namespace

Learned::Learned(Options options) : Learned(options, EstimatorState("Learned")) {
  ext::at_least(1, "Learned", "hidden", options.hidden);
  ext::not_negative("Learned", "learning_rate", options.learning_rate);
}

Learned::Learned(Options options, const EstimatorState& state)
    : Learned(
          [options, state](const Site& site, const at::Tensor& input) -> Estimate {
            const at::Tensor features = without_padding(
                internal::features_of(input.defined() ? std::vector{input}
                                                      : site.distribution().parameters()),
                site);
            const internal::SmallNetwork network(features.size(0), options.hidden);
            const Learner learner = network.learner(state, site, options.learning_rate);
            const at::Tensor guess = network(learner, features) + learner.centre_tensor();
            return [learner, guess,
                    mask = ext::main_path(site.mask())](c10::ArrayRef<Credit> credits) {
              const at::Tensor cost = total_cost(credits, plates(guess));
              learner.learn(ext::masked(guess - cost, mask).square(), cost);
              return guess.detach();
            };
          },
          state, {}) {}

Learned::Learned(Network network, double loss_weight)
    : Learned(
          [network = present(std::move(network)),
           weight = ext::not_negative("Learned", "loss_weight", loss_weight)](
              const Site& site, const at::Tensor& input) -> Estimate {
            const std::vector<at::Tensor> parameters = site.distribution().parameters();
            TORCH_CHECK(input.defined() || parameters.size() == 1, "sample '", site.name(),
                        "': this distribution has no single parameter to show to the Learned ",
                        "baseline's network; give it an input with given(input)");
            const at::Tensor shown = (input.defined() ? input : parameters[0]).detach();
            at::Tensor guess = network(without_padding(shown, site));
            TORCH_CHECK(guess.defined() && guess.numel() == 1 && guess.is_floating_point(),
                        "sample '", site.name(),
                        "': the Learned baseline's network must return one real number");
            if (weight != 1) guess = guess.detach().add(gradient_only(guess), weight);
            return [guess = guess.sum()](c10::ArrayRef<Credit> /*credits*/) { return guess; };
          },
          {}, {}) {}

Learned::Learned(Predict predict, const EstimatorState& state, const at::Tensor& input)
    : Baseline(
          [predict, input](const Site& site, const std::optional<Plate>& /*samples*/) {
            return site.differentiated() ? predict(site, input) : nullptr;
          },
          state),
      predict_(std::move(predict)) {}

Learned Learned::given(const at::Tensor& input) const {
  TORCH_CHECK(input.defined(), "Learned::given: the tensor is undefined");
  return {predict_, state(), input};
}

}  // namespace aleator

#include "aleator/stochastic/estimators/learned.h"

#include <ATen/TensorOperators.h>

#include "aleator/stochastic/estimators/internal/network.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

Learned::Network present(Learned::Network network) {
  TORCH_CHECK(network != nullptr, "Learned: network is empty");
  return network;
}

}  // namespace

Learned::Learned(Options options) : Learned(options, EstimatorState("Learned")) {
  internal::at_least(1, "Learned", "hidden", options.hidden);
  internal::not_negative("Learned", "learning_rate", options.learning_rate);
}

Learned::Learned(Options options, const EstimatorState& state)
    : Learned(
          [options, state](const Site& site, const at::Tensor& input) -> Estimate {
            const at::Tensor features = internal::features_of(
                input.defined() ? std::vector{input} : site.distribution().parameters());
            const internal::SmallNetwork network(features.size(0), options.hidden);
            const Learner learner = network.learner(state, site, options.learning_rate);
            const at::Tensor guess = network(learner, features) + learner.centre();
            return [learner, guess](c10::ArrayRef<Credit> credits) {
              const at::Tensor cost = total_cost(credits, plates(guess));
              learner.learn((guess - cost).square(), cost);
              return guess.detach();
            };
          },
          state, {}) {}

Learned::Learned(Network network)
    : Learned(
          [network = present(std::move(network))](const Site& site,
                                                  const at::Tensor& input) -> Estimate {
            const std::vector<at::Tensor> parameters = site.distribution().parameters();
            TORCH_CHECK(input.defined() || parameters.size() == 1, "sample '", site.name(),
                        "': this distribution has no single parameter to show to the Learned ",
                        "baseline's network; give it an input with given(input)");
            const at::Tensor guess = network((input.defined() ? input : parameters[0]).detach());
            TORCH_CHECK(guess.defined() && guess.numel() == 1 && guess.is_floating_point(),
                        "sample '", site.name(),
                        "': the Learned baseline's network must return one real number");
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
  internal::check_readable(input, "Learned::given");
  return {predict_, state(), input};
}

}  // namespace aleator

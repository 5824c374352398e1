// A hidden Markov model and an epidemic, with Aleator and by hand.
#include <ATen/TensorOperators.h>
#include <ATen/ops/binomial.h>
#include <ATen/ops/full.h>
#include <ATen/ops/index.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/stack.h>

#include <numbers>

#include "aleator/aleator.h"
#include "benchmarks/steps.h"

namespace benchmarks {
namespace {

namespace al = aleator;

class HiddenMarkov final : public TrainingStep {
 public:
  HiddenMarkov() {
    parameters_ = {at::randn(kStates), at::randn({kStates, kStates}), at::randn(kStates)};
    for (const at::Tensor& parameter : parameters_) parameter.requires_grad_();
  }

  void model(al::Graph& graph) override {
    const al::Plate data("sequences", series_.size(0));
    at::Tensor logits = al::expand(parameters_[kStart], data);
    for (const at::Tensor& x : al::independent(series_, 0, data).unbind()) {
      const at::Tensor z =
          graph.sample("z", al::Categorical::from_logits(logits), al::Marginalize());
      graph.observe("x", al::Normal(at::index(parameters_[kMeans], {z}), 1), x);
      logits = at::index(parameters_[kMoves], {z});
    }
    graph.add_cost("nll", -graph.log_marginal());
  }

  // All the observations are scored at once.
  at::Tensor by_hand() override {
    clear_gradients();
    const std::vector<at::Tensor> emitted =
        ((series_.unsqueeze(2) - parameters_[kMeans]).square().add(std::log(2 * std::numbers::pi)) *
         -0.5)
            .unbind(1);
    const at::Tensor moves = parameters_[kMoves].log_softmax(1);
    at::Tensor alpha = parameters_[kStart].log_softmax(0) + emitted[0];
    for (size_t t = 1; t < emitted.size(); ++t)
      alpha = (alpha.unsqueeze(2) + moves).logsumexp(1) + emitted[t];
    const at::Tensor loss = -alpha.logsumexp(1).mean();
    loss.backward();
    return loss.detach();
  }

 private:
  static constexpr int64_t kStates = 16;
  enum Parameter : uint8_t { kStart, kMoves, kMeans };

  at::Tensor series_ = at::randn({32, 100});
};

class Epidemic final : public TrainingStep {
 public:
  Epidemic() {
    particles_ = 4;
    parameters_ = {at::full({}, 0.25).requires_grad_()};
  }

  void model(al::Graph& graph) override {
    run(
        {},
        [&](const at::Tensor& trials, const at::Tensor& chance) {
          return note(
              graph.sample("count", al::Binomial::from_probs(trials, chance), al::Smoothed()));
        },
        [&](const at::Tensor& cost) { graph.add_cost("infected", cost); });
  }

  at::Tensor by_hand() override {
    clear_gradients();
    std::vector<at::Tensor> costs;
    run(
        particles_,
        [&](const at::Tensor& trials, const at::Tensor& chance) {
          const at::Tensor mean = (trials * chance).clamp_min(1e-30);
          return or_noted(at::binomial(trials.detach(), chance.detach())).detach() *
                 (mean / mean.detach());
        },
        [&](const at::Tensor& cost) { costs.push_back(cost); });
    const at::Tensor loss = at::stack(costs).sum() / particles_;
    loss.backward();
    return loss.detach();
  }

 private:
  template <class Count, class Pay>
  void run(at::IntArrayRef shape, const Count& count, const Pay& pay) const {
    constexpr double kPeople = 1000;
    const at::Tensor recovery = at::full(shape, -std::expm1(-0.1));
    at::Tensor infected = at::full(shape, 10.0);
    at::Tensor susceptible = kPeople - infected;
    for (int day = 0; day < 100; ++day) {
      const at::Tensor ill = count(susceptible, -(parameters_[0] * infected / -kPeople).expm1());
      infected = infected + ill - count(infected, recovery);
      susceptible = susceptible - ill;
      pay(infected / kPeople);
    }
  }
};

}  // namespace

std::unique_ptr<TrainingStep> hidden_markov_step() { return std::make_unique<HiddenMarkov>(); }
std::unique_ptr<TrainingStep> epidemic_step() { return std::make_unique<Epidemic>(); }

}  // namespace benchmarks

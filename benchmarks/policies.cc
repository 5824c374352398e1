// One epoch of the update in examples/cartpole.cc, without the optimiser, which both would share.
#include <ATen/TensorOperators.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include "aleator/aleator.h"
#include "benchmarks/steps.h"

namespace benchmarks {
namespace {

class Ppo final : public TrainingStep {
 public:
  Ppo() {
    for (const int64_t outputs : {2, 1}) {
      for (const auto& [from, to] : {std::pair<int64_t, int64_t>(4, 64), {64, 64}, {64, outputs}}) {
        parameters_.push_back(at::randn({to, from}).div(8).requires_grad_());
        parameters_.push_back(at::randn(to).div(8).requires_grad_());
      }
    }
  }

  void model(aleator::Graph& graph) override {
    const auto each = [&](const at::Tensor& t) { return aleator::wrap(t, {time_, cart_}); };
    const at::Tensor state = each(state_);
    const aleator::Critic critic(network(kCritic, state), {.discount = kDiscount,
                                                           .gae_lambda = kLambda,
                                                           .bootstrap = each(bootstrap_),
                                                           .terminated = each(terminated_),
                                                           .truncated = each(truncated_)});
    graph.score("push", aleator::Categorical::from_logits(network(kActor, state)), each(action_),
                {critic, each(log_prob_), kClip});
    graph.add_cost("cost", each(cost_));
  }

  at::Tensor by_hand() override {
    clear_gradients();
    const at::Tensor value = network(kCritic, state_).squeeze(2);
    const at::Tensor advantage = advantages(value.detach());
    const at::Tensor log_prob =
        network(kActor, state_).log_softmax(2).gather(2, action_.unsqueeze(2)).squeeze(2);
    const at::Tensor ratio = (log_prob - log_prob_).exp();
    const at::Tensor clipped =
        (ratio * advantage).maximum(ratio.clamp(1 - kClip, 1 + kClip) * advantage);
    const at::Tensor loss =
        clipped.add((value - (value.detach() + advantage)).square(), 0.5).sum() / kCarts;
    loss.backward();
    return loss;
  }

 private:
  static constexpr int64_t kSteps = 32;
  static constexpr int64_t kCarts = 8;
  static constexpr size_t kActor = 0;
  static constexpr size_t kCritic = 3;
  static constexpr float kDiscount = 0.98;
  static constexpr float kLambda = 0.8;
  static constexpr double kClip = 0.2;

  at::Tensor network(size_t first, at::Tensor x) const {
    for (size_t layer = first; layer < first + 3; ++layer)
      x = at::linear(layer == first ? x : x.tanh(), parameters_[2 * layer],
                     parameters_[2 * layer + 1]);
    return x;
  }

  // In a plain loop, which no operator could beat.
  at::Tensor advantages(const at::Tensor& values) const {
    at::Tensor result = values.new_empty(values.sizes());
    auto* advantage = result.data_ptr<float>();
    const auto* value = values.const_data_ptr<float>();
    const auto* cost = cost_.const_data_ptr<float>();
    const auto* bootstrap = bootstrap_.const_data_ptr<float>();
    const auto* terminated = terminated_.const_data_ptr<bool>();
    const auto* truncated = truncated_.const_data_ptr<bool>();
    for (int64_t i = kSteps * kCarts - 1; i >= 0; --i) {
      float next = 0;
      if (!terminated[i]) {
        const bool stops = truncated[i] || i + kCarts >= kSteps * kCarts;
        next = stops ? bootstrap[i] : value[i + kCarts] + kLambda * advantage[i + kCarts];
      }
      advantage[i] = cost[i] + kDiscount * next - value[i];
    }
    return result;
  }

  aleator::Plate time_{"time", kSteps, {.ordered = true}};
  aleator::Plate cart_{"cart", kCarts};
  at::Tensor state_ = at::randn({kSteps, kCarts, 4});
  at::Tensor action_ = at::randint(2, {kSteps, kCarts}, at::kLong);
  at::Tensor log_prob_ = (0.3 + 0.4 * at::rand({kSteps, kCarts})).log();
  at::Tensor cost_ = at::randn({kSteps, kCarts});
  at::Tensor bootstrap_ = at::randn({kSteps, kCarts});
  at::Tensor terminated_ = at::rand({kSteps, kCarts}) < 0.05;
  at::Tensor truncated_ = at::rand({kSteps, kCarts}) < 0.05;
};

}  // namespace

std::unique_ptr<TrainingStep> ppo_step() { return std::make_unique<Ppo>(); }

}  // namespace benchmarks

// Gradient steps, each with Aleator and by hand. Those with a score, but for PPO's, have a
// leave-one-out baseline.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

#include "aleator/stochastic/compile.h"

namespace benchmarks {

class TrainingStep {
 public:
  virtual ~TrainingStep() = default;

  // Each replaces the gradients and returns the loss.
  at::Tensor with_aleator();
  at::Tensor compiled();
  virtual at::Tensor by_hand() = 0;

  // The largest difference between the gradients of `with_aleator` and `by_hand` from the same
  // draws, relative to the largest gradient of that tensor. Both are taken over a few rounds.
  double gradient_mismatch();
  void clear_gradients();
  // The first call of this or of `compiled` records it.
  const aleator::CompiledStep& compiled_step();

 protected:
  virtual void model(aleator::Graph& graph) = 0;

  // Both return the draw. While the gradients are compared, the second gives what the first got.
  const at::Tensor& note(const at::Tensor& draw);
  at::Tensor or_noted(const at::Tensor& draw);

  std::vector<at::Tensor> parameters_;
  int64_t particles_ = 1;

 private:
  std::optional<aleator::CompiledStep> compiled_;
  bool comparing_ = false;
  std::vector<at::Tensor> noted_;
};

// Three Bernoullis that share a logit, with 4 samples.
std::unique_ptr<TrainingStep> three_coins_step();
// 784-512-256, 20 latents of 10 classes, a batch of 100, and 5 samples.
std::unique_ptr<TrainingStep> vae_step();

// 16 states, and 32 sequences of 100 steps, under Marginalize.
std::unique_ptr<TrainingStep> hidden_markov_step();
// 100 days of 1,000 people, under Smoothed, for 4 particles.
std::unique_ptr<TrainingStep> epidemic_step();

// Actor and critic of 4-64-64, on 32 steps of 8 carts.
std::unique_ptr<TrainingStep> ppo_step();

enum class Shape : uint8_t {
  // A cost at each draw.
  kIndependent,
  // The same, and each draw moves the next one's logit.
  kChain,
  // Two such chains, drawn in turn, with a cost on both at each step.
  kTwoChains,
  // Independent draws, added up into one cost: from the first on, and from the last back.
  kFanIn,
  kReversedSum,
};
// This many Bernoulli draws, for 4 particles.
std::unique_ptr<TrainingStep> sequence_step(int64_t draws, Shape shape);

}  // namespace benchmarks

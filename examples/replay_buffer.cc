// A replay buffer of Bernoulli draws at one bit each. They are scored again later, to judge a new
// policy by what an old one did.
#include <ATen/ATen.h>

#include <iostream>

#include "aleator/aleator.h"

namespace al = aleator;

int main() try {
  at::manual_seed(0);
  constexpr int64_t kRounds = 100;
  constexpr int64_t kBatch = 500;
  constexpr int64_t kSwitches = 16;
  const auto old_policy = al::Bernoulli::from_probs(at::full(kSwitches, 0.5));

  const at::Tensor buffer = al::packed_zeros({kRounds, kBatch, kSwitches}, 1);
  for (int64_t round = 0; round < kRounds; ++round) {
    al::Graph graph;
    buffer[round].copy_(
        al::unwrap(graph.sample("switches", old_policy, al::ScoreFunction(kBatch))));
  }
  std::cout << buffer.numel() << " draws in " << al::packed_bytes(buffer).numel() << " bytes\n";

  // Code that is written for one draw, on a plate over the packed bytes.
  const at::Tensor logits = at::full(kSwitches, 0.2).requires_grad_();
  const auto new_policy = al::Bernoulli::from_logits(logits);
  const al::Plate replayed("replayed", kRounds * kBatch);
  const at::Tensor switches = al::independent(buffer.flatten(0, 1), 0, replayed).to(at::kFloat);
  const at::Tensor ratio =
      (new_policy.log_prob(switches) - old_policy.log_prob(switches)).sum().exp();
  const at::Tensor expected = al::unwrap(al::mean(ratio * switches.sum(), replayed));
  expected.backward();
  // Exactly, 16 sigmoid(0.2) = 8.80, and its derivative by each logit is 0.25.
  std::cout << "switches on under the new policy: " << expected.item<double>() << "\n"
            << "mean gradient: " << logits.grad().mean().item<double>() << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

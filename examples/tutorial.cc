// The program of docs/latents.md: it learns three switches that tell eight patterns apart.
#include <aleator/aleator.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>
#include <torch/utils.h>

#include <iostream>

namespace al = aleator;

int main() try {
  torch::manual_seed(0);
  // Each row holds the three bits of its number, twice.
  const at::Tensor bits = at::arange(8).unsqueeze(1).bitwise_right_shift(at::arange(3)) % 2;
  const at::Tensor patterns = bits.repeat({1, 2}).to(at::kFloat);
  torch::nn::Linear encoder(6, 3);
  torch::nn::Linear decoder(3, 6);
  torch::optim::Adam optimiser({encoder->weight, encoder->bias, decoder->weight, decoder->bias},
                               0.05);

  const auto model = [&](al::Graph& graph, const al::Estimator& estimator) {
    const at::Tensor x = al::independent(patterns, 0, "data");
    const at::Tensor z = graph.sample("z", al::Bernoulli::from_logits(encoder(x)), estimator);
    graph.add_cost("error", (decoder(z) - x).square().sum());
  };

  std::cout << al::check_estimators(model, {encoder->weight},
                                    {al::ScoreFunction(4), al::DisArm(2), al::StraightThrough(4)},
                                    {.particles = 50});

  double error = 0;
  for (int step = 0; step < 500; ++step) {
    al::Graph graph;
    model(graph, al::ScoreFunction({.samples = 4}));
    optimiser.zero_grad();
    error = graph.backward().item<double>();
    optimiser.step();
  }
  // Without the switches, the least error is 1.5.
  std::cout << (error < 0.75 ? "learned" : "failed") << ", with an error of " << error << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

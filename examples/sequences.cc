// A recurrent network learns to spell a word, from a cost on whole sequences, with distinct
// sequences from stochastic beam search.
#include <ATen/ATen.h>
#include <absl/strings/str_format.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/rnn.h>
#include <torch/optim/adam.h>

#include "aleator/aleator.h"

namespace al = aleator;

namespace {

// The first is the end token.
constexpr std::string_view kLetters = ".abc";
constexpr int64_t kLongest = 5;
constexpr int64_t kWidth = 16;

struct Speller : torch::nn::Module {
  // Written for one sequence: `state` and `tokens` follow their beams by themselves.
  at::Tensor write(al::Graph& graph, const al::Estimator& estimator) {
    at::Tensor state = at::zeros(kWidth);
    std::vector<at::Tensor> tokens;
    for (int64_t step = 0; step < kLongest; ++step) {
      tokens.push_back(graph.sample("token", al::Categorical::from_logits(head(state)), estimator));
      state = cell(embedding(tokens.back()), state);
    }
    return at::stack(tokens);
  }

  torch::nn::Embedding embedding =
      register_module("embedding", torch::nn::Embedding(kLetters.size(), kWidth));
  torch::nn::GRUCell cell = register_module("cell", torch::nn::GRUCell(kWidth, kWidth));
  torch::nn::Linear head = register_module("head", torch::nn::Linear(kWidth, kLetters.size()));
};

}  // namespace

int main() try {
  at::manual_seed(0);
  Speller speller;
  torch::optim::Adam optimiser(speller.parameters(), 0.01);
  const al::StochasticBeamSearch beams({.samples = 8, .end_token = 0});
  const at::Tensor word = at::tensor({3, 1, 2, 0, 0});

  for (int step = 0; step < 150; ++step) {
    al::Graph graph;
    const at::Tensor written = speller.write(graph, beams);
    // Padding that happens to be right earns nothing, or the network would learn to stop early.
    graph.add_cost("letters from the first mistake on", (written != word).cumsum(0).gt(0).sum());
    optimiser.zero_grad();
    const auto wrong = graph.backward().item<double>();
    optimiser.step();
    if (step % 30 == 0)
      absl::PrintF("step %3d: %.2f letters from the first mistake on\n", step, wrong);
  }

  al::Graph graph;
  const at::Tensor written = speller.write(graph, beams);
  const at::Tensor best = al::unwrap(al::plates(written)[0].weights()).argmax();
  std::string text;
  for (const at::Tensor& token : al::unwrap(written)[best].unbind())
    text += kLetters[token.item<int64_t>()];
  absl::PrintF("likeliest: %s\n", text);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

// A step that is recorded once, backward pass and all, and then replayed with almost no overhead.
//
//   const CompiledStep step = compile([&](Graph& graph, const std::vector<at::Tensor>& inputs) {
//     const at::Tensor z = graph.sample("z", Bernoulli::from_logits(encoder(inputs[0])));
//     graph.add_cost("cost", f(z));
//   }, {.particles = 4, .modules = {encoder.ptr()}});
//   for (const at::Tensor& batch : batches) {
//     optimiser.zero_grad();
//     step({batch});
//     optimiser.step();
//   }
//
// A replay reads the tensors that the model refers to as they are then, and draws anew. It does not
// run the model's C++, so it sees no other variable change. docs/compile.md has the limits.
#pragma once

#include "aleator/dispatch/program/program.h"
#include "aleator/dispatch/program/verify.h"
#include "aleator/stochastic/graph.h"

namespace torch::nn {
class Module;
}

namespace aleator {

struct CompileOptions {
  // These four are each graph's.
  int64_t particles = 1;
  int64_t max_elements = Graph::Options().max_elements;
  OptionalGenerator generator;
  bool strict = false;
  // How many recordings it keeps, for inputs of other shapes and the like.
  int64_t max_recordings = 8;
  // It records again when one of these, or a part of one, is switched by `train` or `eval`.
  std::vector<std::shared_ptr<torch::nn::Module>> modules;
};

// Copies are the same step. Threads may call it at once.
class CompiledStep {
 public:
  using Model = std::function<void(Graph&, const std::vector<at::Tensor>&)>;

  CompiledStep(Model model, CompileOptions options);

  // As a new graph, the model and `backward`: adds to the gradients, and returns the estimated
  // cost. A model that cannot be replayed runs uncompiled, and one warning says why.
  at::Tensor operator()(const std::vector<at::Tensor>& inputs = {}) const;

  // Runs a step compiled and uncompiled from the same random numbers, and compares the cost, each
  // gradient and all that was written. Each agrees if the norm of its difference is at most
  // `tolerance` of its own. It leaves the gradients alone. It is false for a step that is not
  // compiled.
  [[nodiscard]] Verdict verify(const std::vector<at::Tensor>& inputs = {},
                               double tolerance = 1e-3) const;

  // Of the last call: its program, if it has one; and otherwise why not.
  std::optional<Program> program() const;
  std::string why_uncompiled() const;
  // How many times it has recorded.
  int64_t recordings() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

inline CompiledStep compile(CompiledStep::Model model, CompileOptions options = {}) {
  return {std::move(model), std::move(options)};
}

}  // namespace aleator

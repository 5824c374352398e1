// Lets a graph find the random choices in code that samples for itself.
#pragma once

#include "aleator/stochastic/graph.h"

namespace aleator {

namespace internal {
class SamplerMode;
}

// While it lives, torch's own samplers on this thread make draws of a graph.
//
//   Graph graph;
//   {
//     const GraphScope scope(graph);
//     graph.add_cost("cost", f(at::bernoulli(probabilities)));
//   }
//   graph.backward();
//
// A sampler whose parameters need a gradient or depend on a draw becomes a draw, by the score
// function. Other noise is independent along the plates that it meets. The scope is a mode, so it
// sees every operator. docs/scopes.md has the details.
class [[nodiscard]] GraphScope {
 public:
  // Opens the scope of `graph`. Throws inside a `torch.func` transform.
  explicit GraphScope(Graph& graph);
  ~GraphScope();
  GraphScope(const GraphScope&) = delete;
  GraphScope& operator=(const GraphScope&) = delete;

 private:
  std::unique_ptr<internal::SamplerMode> mode_;
};

}  // namespace aleator

// A model as a function of one real vector, for samplers and optimisers.
#pragma once

#include "aleator/stochastic/graph.h"

namespace aleator {

// The log joint density of a model's continuous draws and its evidence, at a flat vector of real
// numbers. Each draw is the image of its part of the vector under `Distribution::bijection`, whose
// Jacobian the density includes. Finite draws are summed out, and plates of data are summed.
//
//   const LogDensity density(model, readings);
//   const auto [value, gradient] = density(at::zeros(density.dimension()));
//
// It is compiled, as by `compile`, and adds to no tensor's `grad()`. Copies are the same density,
// and threads may call it at once.
class LogDensity {
 public:
  // Keeps `model` and `inputs`, and runs `model(graph, inputs...)` to find its draws. Throws if the
  // model adds a cost, a loss or a given draw; if a draw is neither finite nor has a bijection, or
  // is made for each index of a minibatch; if the model is random, or reads a draw as a number; or
  // if its parameters are invalid at every point that is tried.
  template <class Model, class... Inputs>
    requires std::invocable<const Model&, Graph&, const Inputs&...>
  explicit LogDensity(Model model, Inputs... inputs)
      : state_(state_for([model = std::move(model), ... inputs = std::move(inputs)](Graph& graph) {
          (void)model(graph, inputs...);
        })) {}

  // Returns the length of the vector. It holds the draws in the order in which they are made.
  int64_t dimension() const;

  // Returns the log-density at `u`, and its gradient, in the dtype of `u`. Autograd can take
  // the first derivative of the log-density too. Where a distribution's
  // parameter is invalid, or the density is 0 or NaN, those are -inf and zeros. Throws unless `u`
  // is a floating-point vector of `dimension` elements, or if the model makes other draws than at
  // first.
  std::pair<at::Tensor, at::Tensor> operator()(const at::Tensor& u) const;

  // Returns the value of each continuous draw at `u`, by name: a plain tensor whose leading
  // dimensions are its plates of data, or for a name that repeats, a vector of them. `u` may have
  // leading dimensions, as a sampler's chains and draws, which then come first. Throws unless it is
  // floating-point and ends in `dimension`.
  Substitutes constrain(const at::Tensor& u) const;

  // Returns the reason why the last call ran uncompiled, or an empty string.
  std::string why_uncompiled() const;

 private:
  struct State;
  static std::shared_ptr<const State> state_for(std::function<void(Graph&)> model);
  std::shared_ptr<const State> state_;
};

}  // namespace aleator

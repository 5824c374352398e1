// Sampling without replacement across the steps of an autoregressive model.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// Makes a graph's draws with this estimator one sequence. After each draw, the plate holds distinct
// sequences, with the weights of `UnorderedSet`. An earlier value follows its beams when it meets a
// later one, as `state` does here:
//
//   const StochasticBeamSearch beams({.samples = 4, .end_token = 0});
//   for (int step = 0; step < length; ++step) {
//     tokens.push_back(graph.sample("token", Categorical::from_logits(head(state)), beams));
//     state = cell(embedding(tokens.back()), state);
//   }
//
// `Graph::sample` throws unless the distribution has a finite support, if `end_token` is not a
// class of a single variable, if the steps are on different devices, or if a step after the first
// is under a mask.
//
// Kool, van Hoof and Welling, "Stochastic Beams and Where to Find Them", 2019.
class StochasticBeamSearch final : public Estimator {
 public:
  // The settings of `StochasticBeamSearch`.
  struct Options {
    // The most sequences to keep.
    int64_t samples = 4;
    // The class that ends a sequence. One that has drawn it draws it again at every later step.
    std::optional<int64_t> end_token;
    // The name of the plate. Draws with another name form another sequence.
    std::string sequence = "beams";
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit StochasticBeamSearch(int64_t samples = 4)
      : StochasticBeamSearch(Options{.samples = samples}) {}
  // Makes the estimator. Throws if `samples` is less than 1, or `end_token` is negative.
  explicit StochasticBeamSearch(Options options);

  Draw draw(const Site& site) const override;
  Guarantee guarantee() const override { return Guarantee::kAnyCost; }

 private:
  Options options_;
};

}  // namespace aleator

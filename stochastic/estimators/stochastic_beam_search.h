// Sampling without replacement across the steps of an autoregressive model.
//
//   const StochasticBeamSearch beams({.samples = 4, .end_token = 0});
//   for (int step = 0; step < length; ++step) {
//     tokens.push_back(graph.sample("token", Categorical::from_logits(head(state)), beams));
//     state = cell(embedding(tokens.back()), state);
//   }
//
// A graph's draws with this estimator are one sequence. After each, the plate holds distinct
// sequences, with the weights of `UnorderedSet`. An earlier value follows its beams when it meets a
// later one, as `state` does here.
//
// Kool, van Hoof and Welling, "Stochastic Beams and Where to Find Them", 2019.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class StochasticBeamSearch final : public Estimator {
 public:
  struct Options {
    int64_t samples = 4;
    // A sequence that has drawn this class draws it again at every later step.
    std::optional<int64_t> end_token;
    // Names the plate. Draws with another name form another sequence.
    std::string sequence = "beams";
  };

  explicit StochasticBeamSearch(int64_t samples = 4)
      : StochasticBeamSearch(Options{.samples = samples}) {}
  explicit StochasticBeamSearch(Options options);

  Draw draw(const Site& site) const override;

 private:
  Options options_;
};

}  // namespace aleator

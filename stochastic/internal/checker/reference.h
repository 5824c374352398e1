// The gradient that an estimator is judged against.
//
// It must be that of the same objective. A cost that reduces a draw's samples, as an
// importance-weighted bound does, is another objective for each number of samples. And it must be
// unbiased in the model's other draws too, whatever they were made with.
#pragma once

#include "aleator/stochastic/internal/checker/measurement.h"

namespace aleator::internal {

// What one run shows of how a model uses the estimator that it is given.
struct Usage {
  // If the model throws, `draws` is left with the number that it had made by then.
  void find(const Experiment& experiment, const Estimator& estimator);

  int64_t draws = 0;
  // The sizes of the plates of samples that it added and that a cost reduces.
  std::vector<int64_t> reduced;
  // Whether it was summed out of a `log_marginal`, where other estimators stay outside the
  // logarithm.
  bool is_eliminated = false;
  // Whether the model has evidence; and draws that were made elsewhere.
  bool observes = false;
  bool has_given = false;
  // Names another draw whose estimator is biased by design; or is empty.
  std::string other_bias;
  // Likewise one whose estimator is unbiased only for some costs.
  std::string other_doubt;
};

// A draw with the same objective as under `used`: an exact sum stays one, and anything else becomes
// as many plain samples, scored if there is a gradient to take.
Draw draw_scored(const Site& site, const Estimator& used);

// The ways to measure the reference, best first. `given` is the user's reference estimator, or
// null.
std::vector<Measurement> ways_to_reference(const Usage& usage, const Estimator& candidate,
                                           const Estimator* given);

}  // namespace aleator::internal

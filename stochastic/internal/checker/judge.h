// Compares what was measured of estimators with a reference, and with each other.
#pragma once

#include "aleator/stochastic/internal/checker/differences.h"

namespace aleator::internal {

// Just one of the three kinds of reference is set.
struct Reference {
  at::Tensor given;
  std::optional<Measurement> measured;
  std::optional<Differences> differences;
  // For `measured`.
  int64_t particles = 1;
  // Whether `measured` only takes as many samples as its estimator does.
  bool takes_plain_samples = false;

  at::Tensor mean() const;
  at::Tensor error() const;
  at::Tensor is_informative() const;
  at::Tensor directions() const { return differences ? differences->directions() : at::Tensor(); }
  bool is_sampled() const {
    return measured && measured->gradient.variance().max().item<double>() > 0;
  }
  // Infinite for a given gradient.
  double runs() const;
  double cost() const;
  std::string description() const;
};

// Fills in the finding, and the figures behind it. `epsilon` is that of the parameters.
void judge(const Measurement& measured, const Reference& reference, const CheckOptions& options,
           double epsilon, double false_alarms, EstimatorCheck& result);

struct Outcome {
  EstimatorCheck check;
  Measurement measured;
  // Null if it was refused.
  const Reference* reference = nullptr;
};

// Gives the report its checks, with their squared errors for its budget, and the best of them.
void choose_best(std::vector<Outcome> outcomes, CheckReport& report);

}  // namespace aleator::internal

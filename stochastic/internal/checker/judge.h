// Compares what was measured of estimators with a reference, and with each other.
#pragma once

#include "aleator/stochastic/internal/checker/differences.h"

namespace aleator::internal {

// It has one of the three.
struct Reference {
  at::Tensor given;
  std::optional<Measurement> measured;
  std::optional<Differences> differences;
  // For `measured`.
  int64_t particles = 1;

  at::Tensor mean() const;
  at::Tensor error() const;
  at::Tensor is_informative() const;
  at::Tensor directions() const { return differences ? differences->directions() : at::Tensor(); }
  bool is_sampled() const {
    return measured && measured->gradient.variance().max().item<double>() > 0;
  }
  double cost() const;
  std::string description() const;
};

// Fills in the finding, and the figures behind it. `epsilon` is that of the parameters.
void judge(const Measurement& measured, const Reference& reference, const CheckOptions& options,
           double epsilon, double false_alarms, EstimatorCheck& result);

// The square of the bias of a check that was judged, erring high by one standard error. It is taken
// against the most precise of its reference and some measurements that are known to be unbiased.
double squared_bias(const EstimatorCheck& check, const Measurement& measured,
                    c10::ArrayRef<const Measurement*> unbiased);

}  // namespace aleator::internal

// Which of the library's estimators fit a model.
#pragma once

#include "aleator/stochastic/checker_types.h"
#include "aleator/stochastic/internal/checker/measurement.h"

namespace aleator::internal {

// Is shown each estimator before the model is, so that a language's bindings can keep it alive.
using OnEstimator = std::function<void(const std::shared_ptr<const Estimator>&)>;

struct Fitting {
  struct Entry {
    Candidate candidate;
    int64_t samples = 1;
  };
  std::vector<Entry> entries;
  // The names of the others, each with the reason.
  std::vector<std::pair<std::string, std::string>> left_out;
};

// Those that the model accepts, that have one objective, and that are not hopelessly slow. Throws
// if there is none.
Fitting fitting_estimators(const Experiment& experiment, const OnEstimator& on_estimator);

// `check_estimators` on those.
CheckReport check_fitting(const std::function<void(Graph&, const Estimator&)>& model,
                          const std::vector<at::Tensor>& parameters, const CheckOptions& options,
                          const OnEstimator& on_estimator);

}  // namespace aleator::internal

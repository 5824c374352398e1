// Comparisons as draws, which gives a threshold a gradient.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

namespace internal {
struct GraphState;
class SoftComparisons;
}  // namespace internal

// The guard that `Graph::soften` returns. It is a mode, so it serves the thread that made it.
class [[nodiscard]] Softening {
 public:
  ~Softening();
  Softening(const Softening&) = delete;
  Softening& operator=(const Softening&) = delete;

  Softening(std::shared_ptr<internal::GraphState> graph, double width,
            std::shared_ptr<const Estimator> estimator);

 private:
  std::unique_ptr<internal::SoftComparisons> mode_;
};

}  // namespace aleator

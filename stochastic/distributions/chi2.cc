#include "aleator/stochastic/distributions/chi2.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

Chi2::Chi2(const Parameter& df) : Gamma("Chi2", {"df", df, kPositive, 0, /*counts=*/true}, 0.5) {
  replace(0, given(0) / 2);
}

}  // namespace aleator

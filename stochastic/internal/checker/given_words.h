// Tests what `Graph::score` takes the user's word for: that a given value was drawn from its
// distribution, and that a critic has not seen it. Every estimator and the reference would share
// the bias of a false word, so comparing them cannot show it.
#pragma once

#include "aleator/stochastic/internal/checker/measurement.h"

namespace aleator::internal {

// Runs the model for as long as `goes_on`, which is given the number of runs so far. Returns the
// word that is false, or "".
std::string false_word(const Experiment& experiment, const Estimator& estimator,
                       double false_alarms, c10::function_ref<bool(int64_t)> goes_on);

}  // namespace aleator::internal

// Lets a torch.distributions object stand where one of Aleator's does.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "python/bindings.h"

namespace aleator::python {

// Both need Python's lock. `role` is for errors.
AnyDistribution distribution_from(const py::object& object, const std::string& role);
py::object object_of(const Distribution& distribution);

}  // namespace aleator::python

// Makes a surrogate refuse the derivatives that its estimators would get wrong.
#pragma once

#include "aleator/stochastic/internal/record/record.h"

namespace aleator::internal {

at::Tensor limit_derivatives(at::Tensor surrogate, const Record& record);

}  // namespace aleator::internal

// Makes a surrogate refuse the derivatives that its estimators would get wrong.
#pragma once

#include "aleator/stochastic/internal/record/record.h"

namespace aleator::internal {

at::Tensor limit_derivatives(at::Tensor surrogate, const Record& record);

// A copy of `value`, whose second derivatives throw the message.
at::Tensor first_order_only(const at::Tensor& value, const std::string& message);

}  // namespace aleator::internal

#pragma once

#include "aleator/stochastic/checker_types.h"

namespace aleator::internal {

// What `report.table()` says, for a notebook.
std::string html_of(const CheckReport& report);

}  // namespace aleator::internal

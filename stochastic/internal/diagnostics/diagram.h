// A graph's draws and costs, for people. `Graph` says what each view is.
#pragma once

#include "aleator/stochastic/internal/record/record.h"

namespace aleator::internal {

std::string plate_diagram(const std::vector<DrawRecord>& draws,
                          const std::vector<Observation>& observations,
                          const std::vector<CostRecord>& costs);
std::string credit_table(const std::vector<DrawRecord>& draws,
                         const std::vector<CostRecord>& costs);

}  // namespace aleator::internal

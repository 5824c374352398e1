// A graph's draws and costs, for people. `Graph` says what each view is.
#pragma once

#include "aleator/stochastic/internal/credit/records.h"

namespace aleator::internal {

std::string plate_diagram(const std::vector<DrawRecord>& draws,
                          const std::vector<Observation>& observations,
                          const std::vector<CostRecord>& costs);
std::string credit_table(const std::vector<DrawRecord>& draws,
                         const std::vector<CostRecord>& costs);

// Their names, each once: "z x 3, y".
std::string summary_of(const std::vector<DrawRecord>& draws);
std::string summary_of(const std::vector<Observation>& observations);
std::string summary_of(const std::vector<CostRecord>& costs);

}  // namespace aleator::internal

// The costs and losses by name, as a graph reports them.
#pragma once

#include "aleator/stochastic/internal/objective/objective.h"

namespace aleator::internal {

using Logged = std::map<std::string, at::Tensor>;

// Adds up each name's means. The weights of a plate of data along which draws were given, such as
// one over an answer's length, only shape the gradient, so there every index whose weight is not 0
// counts alike.
class Log {
 public:
  explicit Log(const Objective& objective);

  // Whether its totals are the means by the weights after all.
  bool is_weighted() const { return shaping_.empty(); }
  void add(const std::string& name, const PlatedScalar& value);
  const std::map<std::string, PlatedScalar>& totals() const { return totals_; }
  Logged result() const;

 private:
  std::vector<Plate> shaping_;
  std::map<std::string, PlatedScalar> totals_;
};

Logged logged_costs(const Objective& objective);

}  // namespace aleator::internal

// Tables over plates, and the one step of elimination: multiply some, and sum plates out.
#pragma once

#include "aleator/stochastic/internal/links/conditional.h"

namespace aleator::internal {

// What "multiply" and "sum" mean. The tables of the last two hold logarithms.
enum class Semiring : uint8_t { kSum, kLogSum, kMax };

struct Factor {
  // A tracked scalar's physical tensor and plates.
  static Factor of(const at::Tensor& t);
  // The weights of a plate that is summed out, as the semiring holds them.
  static Factor of_plate(const Plate& plate, Semiring semiring);

  // With no dependence.
  at::Tensor tensor() const;
  // All the plates that it is a function of.
  PlateSet scope() const;
  // Those of them that are to be summed out.
  PlateSet variables() const { return scope().where(&is_summed_out); }
  Factor spread_over(const PlateSet& more) const;
  // With `plate` set to `index`, a table of integers.
  Factor at(const Plate& plate, const Factor& index) const;

  // With a dimension for each plate.
  at::Tensor table;
  PlateSet plates;
  // If set, `table` holds indices of this plate, and the factor is 1 there and 0 elsewhere.
  std::optional<Plate> target;
  // The exponential of a table of log-probabilities, where that is at hand.
  at::Tensor probabilities;
};

Factor multiply(const Factor& a, const Factor& b, Semiring semiring);
// Multiplies each factor into another that has all its plates, where there is one.
void absorb(std::vector<Factor>& factors, Semiring semiring);
// Makes the factors that mention a target functions of its parents instead. Returns those that have
// the targets, and leaves the others.
std::vector<Factor> substitute_targets(std::vector<Factor>& factors);

// The product of the factors, summed over `gone`. A table of logarithms is kept near 0, so that a
// long chain loses no precision: what was taken out of it is added to `shifts`, as factors with no
// variable and no gradient.
Factor contract(std::vector<Factor> factors, const PlateSet& gone, Semiring semiring,
                std::vector<Factor>& shifts);

// The table with the dimensions of each group joined. Together the groups are its plates.
// Plates (a, b, c), groups (c) and (a, b):  [A, B, C] -> [C, A * B].
at::Tensor grouped(const at::Tensor& table, const PlateSet& plates,
                   std::initializer_list<const PlateSet*> groups);

}  // namespace aleator::internal

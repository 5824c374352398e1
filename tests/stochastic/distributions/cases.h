// What the fixture needs to know of each family.
#pragma once

#include "tests/support/checks.h"

namespace aleator::test {

using Numbers = std::vector<double>;

struct FamilyCase {
  std::string name;
  // Unbatched and flat, but for a square matrix.
  std::vector<Numbers> parameters;
  // For each: how many dimensions it has.
  std::vector<int64_t> dims;
  std::function<AnyDistribution(const Tensors&)> make;
  // The textbook density or mass, of all the parameters' numbers in a row, and of one flat value.
  std::function<double(const Numbers& p, const Numbers& x)> density;
  // Parameters that take no derivative, or with which the support moves.
  std::vector<size_t> whole;
  std::vector<size_t> bounds;
  // Whether the mean and variance exist, and are what a sample estimates.
  bool moments = true;

  Tensors tensors() const;
  Numbers flat() const;
};

std::ostream& operator<<(std::ostream& out, const FamilyCase& family);

const std::vector<FamilyCase>& family_cases();

}  // namespace aleator::test

// Random programs of several operators, and a check of both laws on them.
#pragma once

#include "tests/support/checks.h"

namespace aleator::test {

// One operator. It appends its result to the program's values; a write appends its target.
struct Step {
  std::string op;
  // Indices into the values so far.
  size_t a = 0;
  size_t b = 0;
  // A dimension, or whatever else the operator takes.
  int64_t n = 0;
};

struct ProgramInput {
  std::vector<int64_t> sizes;
  // Bit 0 and bit 1 are the two plates.
  int plates = 0;
};

struct Program {
  std::vector<ProgramInput> inputs;
  std::vector<Step> steps;
};

std::ostream& operator<<(std::ostream& out, const Program& program);

std::vector<std::string> operator_names();

Program random_program(uint64_t seed);

struct Verdict {
  // False if one sample cannot run it, or a write would need a plate that an alias lacks.
  bool ran = false;
  // Empty if both laws hold.
  std::string violation;
};

// Compares every value with a loop over samples. Then changes each input in turn, and requires its
// tag on every value that changed.
Verdict check_laws(const Program& program);

// The program less every step that `fails` can do without.
Program shrink(Program program, const std::function<bool(const Program&)>& fails);

}  // namespace aleator::test

// The exact mean of an estimate, by running it once for every way that its coins can fall.
#pragma once

#include "tests/support/checks.h"

namespace aleator::test {

// An estimate's value, first derivative and second derivative.
Tensor with_derivatives(const Tensor& value, const Tensor& parameter);

// Decides the coins of one run.
class Script {
 public:
  // The mean of what `run` returns, over all scripts.
  static Tensor expectation(const std::function<Tensor(Script&)>& run);

  bool flip(double probability_of_one);

 private:
  std::vector<bool> outcomes_;
  size_t next_ = 0;
  double probability_ = 1;
};

// A Bernoulli whose draws come from a script.
class Coin : public Bernoulli {
 public:
  Coin(Script& script, const Tensor& logits) : Bernoulli(from_logits(logits)), script_(&script) {}

 private:
  Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
  Script* script_;
};

}  // namespace aleator::test

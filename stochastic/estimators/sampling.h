// The base of the estimators whose one option is a number of samples.
#pragma once

#include "aleator/stochastic/estimator.h"
#include "aleator/stochastic/estimator_tools.h"

namespace aleator {

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): `Kind` inherits them, with their access.

// Gives the estimator `Kind` its constructors and its guarantee. Without one, it is biased.
template <class Kind, Guarantee kGuarantee, int64_t kDefault = 1, int64_t kLeast = 1>
class Sampling : public Estimator {
 public:
  // The settings of the estimator.
  struct Options {
    // How many samples to draw. The estimator says what it counts.
    int64_t samples = kDefault;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than `kLeast`.
  explicit Sampling(int64_t samples = kDefault)
      : samples_(ext::at_least(kLeast, name_of_class(typeid(Kind)), "samples", samples)) {}
  // Does the same, from `options`.
  explicit Sampling(Options options) : Sampling(options.samples) {}

  // Returns the number of samples.
  int64_t samples() const { return samples_; }
  bool biased() const final { return kGuarantee == Guarantee::kNone; }
  Guarantee guarantee() const final { return kGuarantee; }

 private:
  int64_t samples_;
};

// NOLINTEND(bugprone-crtp-constructor-accessibility)

}  // namespace aleator

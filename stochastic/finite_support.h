// A tool for estimators of distributions with finitely many outcomes.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// A draw with a finite support, seen as independent variables that each choose one of the same
// classes. An *outcome* is an int64 vector with a class for each variable.
//
//   const FiniteSupport support(site, "MyEstimator");  // Bernoulli logits of shape [3]
//   at::Tensor outcomes = support.sample(5);           // [5, 3], of classes 0 and 1
//   at::Tensor log_prob = support.log_prob(outcomes);  // [5]
//   at::Tensor values = support.values(outcomes);      // [5, 3], as the model expects
//
// The methods that take `outcomes` accept any leading dimensions. Except for `look_up`, they throw
// unless `outcomes` is int64 and ends in a dimension of `variables()`.
class FiniteSupport {
 public:
  // What an estimator requires of the distribution.
  enum class Need : uint8_t {
    // Any finite support.
    kFinite,
    // Variables with two classes.
    kBinary,
    // A `coin` or a `hot_index`, as `relaxed` requires.
    kRelaxable
  };

  // Returns whether the distribution of `site` has a finite support.
  static bool fits(const Site& site) { return site.family().has_enumerate_support(); }
  // Describes the draw at `site`, which must outlive it. Throws, naming `estimator`, if the
  // distribution does not meet the `need` or has no variables.
  FiniteSupport(const Site& site, std::string_view estimator, Need need = Need::kFinite);

  // Returns the number of variables, which is the size of the distribution's batch.
  int64_t variables() const { return variables_; }
  // Returns the number of classes of each variable.
  int64_t classes() const { return classes_; }
  // Returns the number of joint outcomes.
  double size() const;

  // Returns each class's log-probability, as float64 of shape [variables, classes].
  const at::Tensor& log_p() const;
  // Returns each class's probability, likewise. Unlike `log_p`, it has a derivative at 0.
  at::Tensor p() const;
  // Returns `log_p` with no gradient and no infinity.
  at::Tensor scores() const;
  // Returns `scores` plus Gumbel noise, which is independent for each index of `samples`.
  at::Tensor perturbed(const std::optional<Plate>& samples) const;

  // Returns `outcomes` as values of the distribution. A class whose probability and its derivative
  // are both 0 shows as a possible class, so that the model never meets it.
  at::Tensor values(const at::Tensor& outcomes) const;
  // Returns `outcomes` as booleans of shape [..., variables, classes].
  at::Tensor one_hot(const at::Tensor& outcomes) const;
  // Returns the log-probability of each joint outcome.
  at::Tensor log_prob(const at::Tensor& outcomes) const;
  // Returns the entry of `table`, which is [variables, classes], for each class in `outcomes`.
  static at::Tensor look_up(const at::Tensor& table, const at::Tensor& outcomes);

  // Returns what `values` does, but the same for all outcomes of the marginalized draws above. So
  // it replaces only a class that they all rule out, and a count past a Binomial's own total.
  at::Tensor shared_values(const at::Tensor& outcomes) const;
  // Returns the probability of each joint outcome, as a product and not from logarithms, which
  // keeps the derivative where a probability is 0.
  at::Tensor prob(const at::Tensor& outcomes) const;

  // Returns every outcome, counting as digits do, with the shape [size, variables]. It does not
  // check the size: call `Site::check_size` first.
  at::Tensor all_outcomes() const;
  // Draws independent outcomes, with the shape [samples, variables]. Throws if `samples` is less
  // than 1, or would pass the graph's `max_elements`.
  at::Tensor sample(int64_t samples) const;
  // Returns the values for `points` of the simplex, which are [..., variables, classes]. Throws
  // unless the distribution has a `coin` or a `hot_index`.
  at::Tensor relaxed(const at::Tensor& points) const;

 private:
  enum class Code : uint8_t { kBit, kIndex, kOneHot, kOther };

  void check_outcomes(const char* operation, const at::Tensor& outcomes) const;
  at::Tensor shaped(const at::Tensor& t, at::IntArrayRef leading) const;
  // The classes that `values` replaces, as [variables, classes]; undefined if it is known that
  // there is none.
  at::Tensor impossible() const;
  at::Tensor values_but(const at::Tensor& never, const at::Tensor& outcomes) const;
  // Each class as one event, flattened.
  at::Tensor events() const;

  const Site* site_;
  const Distribution* family_;
  const BinaryProbability* coin_;
  const ClassProbabilities* table_;
  Code code_ = Code::kOther;
  at::ScalarType dtype_;
  int64_t variables_;
  int64_t classes_ = 2;
  at::Tensor support_;
  mutable at::Tensor log_p_;
};

}  // namespace aleator

// A draw with a finite support, seen as independent variables that each choose one of the same
// classes. An *outcome* is an int64 vector with a class for each variable.
//
//   const FiniteSupport support(site, "MyEstimator");     // Bernoulli logits of shape [3]
//   const at::Tensor outcomes = support.sample(5);        // [5, 3], of classes 0 and 1
//   support.log_prob(outcomes), support.values(outcomes)  // [5]; and [5, 3], as the model expects
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class FiniteSupport {
 public:
  // Any finite support; two classes; or a Bernoulli or OneHotCategorical, for `relaxed`.
  enum class Need : uint8_t { kFinite, kBinary, kRelaxable };

  static bool fits(const Site& site) { return site.family().has_enumerate_support(); }
  // Throws, naming the estimator, if the distribution does not fit. Must not outlive the site.
  FiniteSupport(const Site& site, std::string_view estimator, Need need = Need::kFinite);

  int64_t variables() const { return variables_; }
  int64_t classes() const { return classes_; }
  // How many joint outcomes there are.
  double size() const;

  // float64 [variables, classes]. Only `p` has a derivative where a probability is 0.
  const at::Tensor& log_p() const;
  at::Tensor p() const;
  // `log_p` with no gradient and no infinity; and that plus Gumbel noise, for each of `samples`.
  at::Tensor scores() const;
  at::Tensor perturbed(const std::optional<Plate>& samples) const;

  // These take outcomes with any leading dimensions. In `values`, a class whose probability and its
  // derivative are both 0 shows as a possible one, so that the model never meets it.
  at::Tensor values(const at::Tensor& outcomes) const;
  at::Tensor one_hot(const at::Tensor& outcomes) const;
  at::Tensor log_prob(const at::Tensor& outcomes) const;
  // The entry of `table`, which is [variables, classes], for each class of the outcomes.
  static at::Tensor look_up(const at::Tensor& table, const at::Tensor& outcomes);

  // As `values`, but the same for all outcomes of the marginalized draws above. So it replaces only
  // a class that they all rule out, and a count past a Binomial's own total.
  at::Tensor shared_values(const at::Tensor& outcomes) const;
  // A product, not a sum of logarithms, which keeps the derivative where a probability is 0.
  at::Tensor prob(const at::Tensor& outcomes) const;

  // Every outcome, counting as digits do: [size, variables].
  at::Tensor all_outcomes() const;
  // Independent outcomes: [samples, variables].
  at::Tensor sample(int64_t samples) const;
  // The value for points of the simplex, [..., variables, classes].
  at::Tensor relaxed(const at::Tensor& points) const;

 private:
  enum class Code : uint8_t { kBit, kIndex, kOneHot, kOther };

  void check_outcomes(const char* operation, const at::Tensor& outcomes) const;
  at::Tensor shaped(const at::Tensor& t, at::IntArrayRef leading) const;
  // Which those classes are, as [variables, classes]; undefined if it is known that there is none.
  at::Tensor impossible() const;
  at::Tensor values_but(const at::Tensor& never, const at::Tensor& outcomes) const;
  // Each class as one event, flattened.
  at::Tensor events() const;

  const Site* site_;
  const Distribution* family_;
  Code code_ = Code::kOther;
  at::ScalarType dtype_;
  int64_t variables_;
  int64_t classes_ = 2;
  at::Tensor support_;
  mutable at::Tensor log_p_;
};

}  // namespace aleator

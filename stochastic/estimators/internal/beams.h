// Distinct joint outcomes without listing the support: variables are added one at a time, and only
// the prefixes that arrive first are kept.
//
// Give every outcome an exponential arrival time whose rate is its probability. The first k to
// arrive are a sample without replacement. A prefix arrives with the first of its outcomes, so its
// time can be drawn before theirs. Times are kept as logarithms.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator::internal {

class Beams {
 public:
  // One empty prefix, for each index of the plates of `like`.
  Beams(const at::Tensor& like, const OptionalGenerator& generator);

  int64_t size() const { return times_.size(0); }

  struct Extension {
    // For each new beam, the old one that it continues, and its class for each new variable.
    at::Tensor parents;
    at::Tensor outcomes;
  };
  // `log_p` is [beams, variables, classes].
  Extension extend(const at::Tensor& log_p, int64_t width, const OptionalGenerator& generator);

  // Weights that make a sum over the beams unbiased, with a baseline in their derivatives: given
  // when the first prefix that was dropped arrived, and averaged over that time.
  at::Tensor priority_weights() const;
  at::Tensor unordered_weights() const;

 private:
  at::Tensor log_chances(const at::Tensor& deadlines) const;
  at::Tensor weights_given(const at::Tensor& log_chances, const at::Tensor& density) const;

  at::Tensor times_;
  // With a gradient; and with none, and finite.
  at::Tensor log_p_;
  at::Tensor scores_;
  // Of the dropped prefixes: the first time, and the log of their total probability.
  at::Tensor deadline_;
  at::Tensor log_rest_;
};

// All of a draw's variables, with one of the two kinds of weights.
Draw draw_distinct(const Site& site, std::string_view estimator, int64_t samples,
                   at::Tensor (Beams::*weights)() const);

// `t`, with every plate of the site but `except`.
at::Tensor over_site(at::Tensor t, const Site& site, const Plate* except = nullptr);

}  // namespace aleator::internal

// Note [Objective]
// The one description of a graph's gradient: who is credited with what. Let s be a draw's score,
// log_prob - detach(log_prob), and dice(draws) = exp(the sum of their s), the DiCE operator of
// Foerster et al. (2018). The objective is the mean, over all plates, of
//
//   sum over costs c of  dice(draws that c depends on) * c
//   - sum over draws d of  (dice(d) - 1) * d's baseline   +   the corrections   +   the losses.
//
// Along an ordered plate, a cost depends on a draw's steps up to its own, and the baselines of the
// steps add up. For a draw by another policy, dice also has the likelihood ratio as a factor. A
// *reshaped* draw is left out of the first line, and has minus its advantage as its baseline.
//
// A cost on marginalized draws first becomes its mean over them: Note [Expectations].
//
// gradient.h derives both the surrogate and the backward pass from it. A new kind of downstream
// cost belongs here, and one of baseline in assignment.h; either reaches both.
#pragma once

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/objective/expectation.h"
#include "aleator/stochastic/internal/objective/plated_scalar.h"
#include "aleator/stochastic/internal/objective/score_sums.h"

namespace aleator::internal {

class Objective {
 public:
  struct Cost {
    at::Tensor value;
    ScoreSums::Id draws;
  };

  // The record must outlive it.
  Objective(const Record& graph, int64_t max_elements, std::optional<uint64_t> defers_since = {});

  const std::vector<LossRecord>& losses() const { return *losses_; }
  const std::vector<at::Tensor>& anchors() const { return *anchors_; }
  const std::vector<DrawRecord>& draws() const { return *draws_; }
  const std::vector<CostRecord>& cost_records() const { return *records_; }
  const std::vector<Cost>& costs() const { return costs_; }
  const ScoreSums& sums() const { return sums_; }
  // The value of each of the sums; undefined where it has no score.
  const std::vector<at::Tensor>& scores() const;

  // `t`, averaged over any marginalized draws that it is on.
  at::Tensor summed_out(const at::Tensor& t) const {
    return expectation_ ? expectation_->of(t) : t;
  }
  // The downstream costs of an inner draw that have its score already.
  c10::ArrayRef<Credit> inner_credits(size_t draw) const {
    return expectation_ && (*draws_)[draw].is_inner() ? expectation_->credits_of(draw)
                                                      : c10::ArrayRef<Credit>();
  }

  // Returns this estimate of the expected cost. Throws, naming the cost to blame, unless it is
  // finite; but with `defers_since`, see Note [Deferred checks].
  at::Tensor checked(const at::Tensor& total) const;
  // Whether that total may yet turn out to show a failed check.
  bool has_unread_checks() const;
  // `total` is what `checked` returned. If it shows a failed check, backward passes from these
  // plain tensors give every leaf 0.
  void withhold_if_failed(c10::ArrayRef<at::Tensor> roots, const at::Tensor& total) const;

  // Throws the complaint unless `t` lies in the range; later, on a device.
  void require(const at::Tensor& t, const Range& range,
               c10::function_ref<std::string()> complaint) const;

  // For each leaf of the sums, the costs that depend on it, averaged down to its plates. They have
  // the likelihood ratios of the other draws, but not of its own; and a gradient only if some draw
  // `differentiates_credits`.
  std::vector<PlatedScalar> downstream_costs() const;

 private:
  void check_total(const at::Tensor& total) const;
  // The value of each of the sums, from a term for each draw, which may be undefined.
  std::vector<at::Tensor> add_up(c10::function_ref<at::Tensor(const DrawRecord&)> term_of) const;

  const std::vector<DrawRecord>* draws_;
  const std::vector<CostRecord>* records_;
  const std::vector<LossRecord>* losses_;
  const std::vector<at::Tensor>* anchors_;
  std::optional<uint64_t> defers_since_;
  // Where costs and scores meet, if they are on several.
  at::Device device_ = at::kCPU;
  // Null if nothing is marginalized.
  std::unique_ptr<Expectation> expectation_;
  ScoreSums sums_;
  std::vector<Cost> costs_;
  // The likelihood ratio of each of the sums, if any draw weighs costs; and the costs without it.
  std::vector<at::Tensor> ratios_;
  std::vector<Cost> unweighted_;
  mutable std::vector<at::Tensor> scores_;
};

// `t`, summed without weights over those of these plates that it has.
at::Tensor summed_over(const at::Tensor& t, c10::ArrayRef<Plate> plates);
// log_prob - detach(log_prob).
at::Tensor score_of(const at::Tensor& log_prob);
}  // namespace aleator::internal

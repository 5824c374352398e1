// Note [Objective]
// The one description of a graph's gradient: who is credited with what. Let s be a draw's score,
// log_prob - detach(log_prob), and dice(draws) = exp(the sum of their s), the DiCE operator of
// Foerster et al. (2018). The objective is the mean, over all plates, of
//
//   sum over costs c of  dice(draws that c depends on) * c
//   - sum over draws d of  (dice(d) - 1) * d's baseline   +   the corrections.
//
// gradient.h derives both the surrogate and the backward pass from it. A new kind of baseline or of
// downstream cost belongs here, and reaches both.
#pragma once

#include "aleator/stochastic/internal/credit/plated_scalar.h"
#include "aleator/stochastic/internal/credit/score_sums.h"

namespace aleator::internal {

class Objective {
 public:
  struct Cost {
    at::Tensor value;
    ScoreSums::Id draws;
  };

  // Both must outlive it.
  Objective(const std::vector<DrawRecord>& draws, const std::vector<CostRecord>& costs,
            std::optional<uint64_t> defers_since = {});

  const std::vector<DrawRecord>& draws() const { return *draws_; }
  const std::vector<Cost>& costs() const { return costs_; }
  const ScoreSums& sums() const { return sums_; }
  // The value of each of the sums; undefined where it has no score.
  const std::vector<at::Tensor>& scores() const;

  // Returns this estimate of the expected cost. Throws, naming the cost to blame, unless it is
  // finite; but with `defers_since`, see Note [Deferred checks].
  at::Tensor checked(const at::Tensor& total) const;

  // What one draw is credited with. None of it has a gradient but the corrections.
  struct Terms {
    const DrawRecord& draw;
    // The costs downstream of the draw, added up: one total for each of the draw's leaves.
    c10::ArrayRef<ScoreSums::Leaf> leaves;
    c10::SmallVector<PlatedScalar, 1> downstream;
    // Undefined for none.
    PlatedScalar baseline;
    // Each has the value 0.
    c10::SmallVector<at::Tensor, 1> corrections;
  };
  // Estimators learn from this, so call it once, after `checked`.
  void assign_credit(c10::function_ref<void(const Terms&)> visit) const;

 private:
  void check_total(const at::Tensor& total) const;
  std::vector<PlatedScalar> downstream_costs(bool differentiable) const;

  const std::vector<DrawRecord>* draws_;
  const std::vector<CostRecord>* records_;
  std::optional<uint64_t> defers_since_;
  // Where costs and scores meet, if they are on several.
  at::Device device_ = at::kCPU;
  ScoreSums sums_;
  std::vector<Cost> costs_;
  mutable std::vector<at::Tensor> scores_;
};

// log_prob - detach(log_prob), summed over those of these plates that it has.
at::Tensor score_of(const at::Tensor& log_prob, c10::ArrayRef<Plate> mixed = {});
void check_finite(std::string_view operation, const std::string& name, const at::Tensor& cost);

}  // namespace aleator::internal

#include "aleator/stochastic/internal/objective/gradient.h"

#include <ATen/ops/ones.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/dispatch/internal/scoped_value.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/internal/objective/assignment.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"

namespace aleator::internal {
namespace {

at::Tensor plain_mean(const at::Tensor& t) { return physical_of(mean_except(t, {})); }

at::Tensor add_up(std::vector<at::Tensor> terms) {
  if (terms.empty()) return at::zeros({});
  if (terms.size() == 1) return terms[0];
  const auto on_device = std::ranges::find_if_not(terms, &at::Tensor::is_cpu);
  if (on_device != terms.end()) {
    const at::Device device = on_device->device();
    for (at::Tensor& term : terms) term = term.to(device);
  }
  return at::stack(terms).sum();
}

// The mean of a draw's scores times a factor. Its steps add up, whatever their weights.
at::Tensor mean_of_term(const at::Tensor& scores, const at::Tensor& factor, const DrawRecord& draw,
                        const Objective& objective) {
  const at::Tensor term = objective.summed_out(scores.mul(factor));
  return plain_mean(draw.time ? summed_over(term, *draw.time) : term);
}

// 1 - p(z; new) / p(z; old) has mean 0 for all parameters, so every derivative of it has too.
at::Tensor baseline_term(const Terms& terms, const Objective& objective) {
  const at::Tensor& log_prob = terms.draw.log_prob();
  return mean_of_term(score_of(log_prob).expm1(),
                      terms.baseline.tensor().to(log_prob.options()).neg(), terms.draw, objective);
}

void learn_and_assign(const Objective& objective, const at::Tensor& total,
                      c10::function_ref<void(const Terms&)> visit) {
  const ScopedValue step(cost_of_unchecked_step(),
                         objective.has_unread_checks() ? total : at::Tensor());
  assign_credit(objective, visit);
}

// A root's gradient stays in float32 until a scaler has had its turn. Autograd then narrows it.
at::ScalarType wide_enough(at::ScalarType dtype) { return dtype == at::kHalf ? at::kFloat : dtype; }

// A sample's share of a mean starts its backward pass, and below 2^-14 float16 loses its digits.
void check_shares_survive(const Objective& objective, c10::ArrayRef<at::Tensor> roots) {
  constexpr int64_t kMostSamples = 1 << 14;
  const auto check = [&](const std::string& name, const at::Tensor& value) {
    const PlateSet& plates = plates_of(value);
    if (plates.count() <= kMostSamples) return;
    if (plates.has_equal_weights() && plates.equal_weight() * kMostSamples >= 1) return;
    TORCH_CHECK(!takes_gradient_in(at::kHalf, roots), "backward: '", name, "' is a mean of ",
                plates.count(),
                " values, whose shares of the gradient would underflow in float16; "
                "give backward or compile a GradScaler as its scaler, or use bfloat16");
  };
  for (size_t i = 0; const Objective::Cost& cost : objective.costs())
    check(objective.cost_records()[i++].name, cost.value);
  for (const LossRecord& loss : objective.losses()) check(loss.name, loss.value);
}

// The tensors that a backward pass starts from. Each term is a mean over plates; where the plates
// have equal weights, its gradient is known without computing it.
class Roots {
 public:
  // Returns the mean's value.
  PlatedScalar add_mean(const at::Tensor& t) {
    if (!plates_of(t).has_equal_weights() || !FastPathScope::take(FastPath::kGradientOfMean)) {
      return PlatedScalar::constant(add(plain_mean(t)));
    }
    if (const at::Tensor& physical = physical_of(t); physical.requires_grad()) {
      const double share = plates_of(t).equal_weight();
      add(physical, cpu::can_read(physical) && FastPathScope::take(FastPath::kArithmetic)
                        ? cpu::Field(plates_of(t), t.scalar_type(), share).physical()
                        : physical.new_full(physical.sizes(), share,
                                            at::dtype(wide_enough(physical.scalar_type()))));
    }
    return PlatedScalar::constant(t);
  }

  void add_score(const Terms& terms, const Objective& objective) {
    const at::Tensor& log_prob = terms.draw.log_prob();
    const bool has_baseline = terms.baseline.defined();
    const PlateSet& plates = plates_of(log_prob);
    if (!plates.has_equal_weights() || plates != terms.draw.plates ||
        !FastPathScope::take(FastPath::kGradientOfMean)) {
      for (size_t i = 0; i < terms.leaves.size(); ++i) {
        add(mean_of_term(summed_over(score_of(log_prob), terms.leaves[i].mixed),
                         terms.downstream[i].tensor(), terms.draw, objective));
      }
      if (has_baseline) add(baseline_term(terms, objective));
      return;
    }
    PlatedScalar gradient;
    for (size_t i = 0; i < terms.leaves.size(); ++i) {
      const double scale = product_of_sizes(terms.leaves[i].mixed);
      gradient.add_mean(terms.downstream[i], plates, scale * plates.equal_weight());
    }
    if (has_baseline) gradient.add_mean(terms.baseline, plates, -plates.equal_weight());
    if (!gradient.defined()) return;
    const cpu::Field* field = gradient.field();
    const at::Tensor& root = physical_of(log_prob);
    add(root,
        field != nullptr && field->plates() == plates && cpu::can_read(root)
            ? field->physical(root.scalar_type())
            : spread(gradient.tensor(), plates).to(root.device(), wide_enough(root.scalar_type())));
  }

  const std::vector<at::Tensor>& tensors() const { return tensors_; }

  void scale(const LossScaler& scaler) {
    const auto on_device = std::ranges::find_if_not(tensors_, &at::Tensor::is_cpu);
    const at::Device device = on_device != tensors_.end() ? on_device->device() : at::kCPU;
    const at::Tensor factor = scaler(at::ones({}, at::device(device).dtype(at::kFloat)));
    TORCH_CHECK(factor.defined() && factor.dim() == 0,
                "backward: scaler must return the scalar that it is given, times its factor");
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const at::Tensor own = factor.to(tensors_[i].device());
      at::Tensor& gradient = gradients_[i];
      gradient = gradient.defined() ? gradient.mul(own) : own.expand(tensors_[i].sizes());
    }
  }

  void backward(const BackwardPass& instead) const {
    if (instead) return instead(tensors_, gradients_);
    if (!tensors_.empty()) torch::autograd::backward(tensors_, gradients_);
  }

 private:
  const at::Tensor& add(const at::Tensor& tensor, at::Tensor gradient = {}) {
    if (tensor.requires_grad()) {
      tensors_.push_back(tensor);
      gradients_.push_back(std::move(gradient));
    }
    return tensor;
  }

  std::vector<at::Tensor> tensors_;
  std::vector<at::Tensor> gradients_;
};

}  // namespace

at::Tensor build_surrogate(const Objective& objective) {
  std::vector<PlatedScalar> costs(objective.sums().sums().size());
  for (const auto& [value, id] : objective.costs()) {
    costs[id].add_mean(PlatedScalar(value), objective.sums().plates(id));
  }
  std::vector<at::Tensor> parts;
  for (size_t id = 0; id < costs.size(); ++id) {
    if (!costs[id].defined()) continue;
    const at::Tensor& score = objective.scores()[id];
    const at::Tensor cost = costs[id].tensor();
    parts.push_back(plain_mean(score.defined() ? score.exp().mul(cost) : cost));
  }
  for (const LossRecord& loss : objective.losses()) parts.push_back(plain_mean(loss.value));
  parts.insert(parts.end(), objective.anchors().begin(), objective.anchors().end());
  at::Tensor total = objective.checked(add_up(parts));
  if (std::ranges::none_of(objective.draws(), &DrawRecord::wants_credits)) return total;

  parts.clear();
  learn_and_assign(objective, total, [&](const Terms& terms) {
    if (terms.baseline.defined()) parts.push_back(baseline_term(terms, objective));
    for (const at::Tensor& correction : terms.corrections) {
      const at::Tensor mean = plain_mean(objective.summed_out(correction));
      parts.push_back(mean.sub(mean.detach()));
    }
  });
  return parts.empty() ? total : total.add(add_up(parts).to(total.options()));
}

at::Tensor back_propagate(const Objective& objective, const LossScaler& scaler,
                          const BackwardPass& instead, Logged* logged) {
  Roots roots;
  PlatedScalar sum;
  std::optional<Log> log;
  if (logged != nullptr) log.emplace(objective);
  // Where it can, the total comes from the log, which then takes no more operators.
  const bool sums_the_log = log && log->is_weighted();
  const auto add = [&](const std::string& name, const at::Tensor& value) {
    const PlatedScalar mean = roots.add_mean(value);
    if (!sums_the_log) sum.add_mean(mean, {});
    if (log) log->add(name, sums_the_log ? mean : PlatedScalar::constant(value));
  };
  for (size_t i = 0; const Objective::Cost& cost : objective.costs())
    add(objective.cost_records()[i++].name, cost.value);
  for (const LossRecord& loss : objective.losses()) add(loss.name, loss.value);
  if (log) *logged = log->result();
  if (sums_the_log) {
    for (const auto& [name, total] : log->totals()) sum.add(total);
  }
  for (size_t i = 0; i < objective.draws().size(); ++i) {
    // As in the surrogate, a score adds 0 in its own dtype, or NaN if it is not finite.
    const at::Tensor& log_prob = objective.draws()[i].log_prob();
    if (!log_prob.defined() || objective.sums().leaves(i).empty()) continue;
    const bool is_inner = objective.draws()[i].is_inner();
    sum.add_mean(PlatedScalar::constant(is_inner ? physical_of(log_prob).mean() : log_prob), {}, 0);
  }
  at::Tensor total = objective.checked(sum.defined() ? sum.physical() : at::zeros({}));
  learn_and_assign(objective, total, [&](const Terms& terms) {
    if (terms.draw.log_prob().defined()) roots.add_score(terms, objective);
    for (const at::Tensor& correction : terms.corrections)
      roots.add_mean(objective.summed_out(correction));
  });
  for (const at::Tensor& anchor : objective.anchors()) roots.add_mean(anchor);
  scaler ? roots.scale(scaler) : check_shares_survive(objective, roots.tensors());
  objective.withhold_if_failed(roots.tensors(), total);
  roots.backward(instead);
  return total;
}

}  // namespace aleator::internal

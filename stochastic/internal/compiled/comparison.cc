#include "aleator/stochastic/internal/compiled/comparison.h"

#include <ATen/ops/zeros_like.h>

#include "aleator/dispatch/trace/internal/literal.h"
#include "aleator/stochastic/internal/compiled/stand_ins.h"

namespace aleator::internal {
namespace {

double norm_of(const at::Tensor& t) { return t.nan_to_num(0, 0, 0).norm().item<double>(); }

at::Tensor widened(const at::Tensor& t) {
  return t.detach().to(at::kCPU, t.is_complex() ? at::kComplexDouble : at::kDouble);
}

// Zeros if it has none.
at::Tensor gradient_in(const StepOutcome& outcome, const at::Tensor& of) {
  for (const StepResult::Gradient& gradient : outcome.result.gradients) {
    if (gradient.of.is_same(of)) return gradient.value;
  }
  return at::zeros_like(of);
}

}  // namespace

std::vector<at::Tensor> copies_of(const std::vector<at::Tensor>& inputs) {
  std::vector<at::Tensor> copies;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t first = first_place(inputs, i);
    copies.push_back(first < i ? copies[first]
                               : copy_alike(inputs[i]).requires_grad_(inputs[i].requires_grad()));
  }
  return copies;
}

Verdict compare_steps(const StepOutcome& compiled, const StepOutcome& expected, double tolerance) {
  const std::vector<at::Tensor> reported = compiled.result.report.tensors();
  const std::vector<at::Tensor> due = expected.result.report.tensors();
  if (!std::ranges::equal(reported, due, {}, &at::Tensor::sizes, &at::Tensor::sizes))
    return {.agree = false, .message = "its costs or results differ in number or in shape"};
  Verdict verdict;
  const auto compare = [&](const char* role, const at::Tensor& found, const at::Tensor& wanted,
                           double least) {
    const at::Tensor a = widened(found);
    const at::Tensor b = widened(wanted);
    const double distance = norm_of(a.sub(b));
    const bool same_elsewhere = a.isfinite()
                                    .logical_and(b.isfinite())
                                    .logical_or(a.eq(b))
                                    .logical_or(a.isnan().logical_and(b.isnan()))
                                    .all()
                                    .item<bool>();
    if (!verdict || (same_elsewhere && distance <= tolerance * std::max(norm_of(b), least))) return;
    verdict = {
        .agree = false,
        .message = c10::str(
            role, " ", tensor_text(wanted.scalar_type(), wanted.sizes()), " differs by ", distance,
            " from the uncompiled one, whose norm is ", norm_of(b),
            "; unless that is rounding, the model depends on state that a replay cannot see")};
  };
  // A gradient that should be 0 is only rounding, so it is judged beside the others and the cost.
  double scale = norm_of(widened(expected.result.cost));
  for (const StepResult::Gradient& gradient : expected.result.gradients)
    scale = std::max(scale, norm_of(widened(gradient.value)));
  const double least = 1e-3 * scale;
  compare("the cost", compiled.result.cost, expected.result.cost, least);
  for (const StepOutcome* outcome : {&compiled, &expected}) {
    for (const StepResult::Gradient& gradient : outcome->result.gradients) {
      // A leaf that only its own run still holds was made by the step.
      if (gradient.is_input || (outcome == &expected && gradient.of.use_count() == 1)) continue;
      compare("the gradient of a parameter", gradient_in(compiled, gradient.of),
              gradient_in(expected, gradient.of), least);
    }
  }
  for (size_t i = 0; i < expected.inputs.size(); ++i) {
    compare("an input", compiled.inputs[i], expected.inputs[i], 0);
    compare("the gradient of an input", gradient_in(compiled, compiled.inputs[i]),
            gradient_in(expected, expected.inputs[i]), least);
  }
  for (size_t i = 0; i < expected.written.size(); ++i)
    compare("a buffer or an estimator's state", compiled.written[i], expected.written[i], 0);
  for (size_t i = 0; i < due.size(); ++i) compare("a cost or a result", reported[i], due[i], least);
  return verdict;
}

}  // namespace aleator::internal

#include "aleator/stochastic/learner.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/dispatch/wrapper.h"
#include "aleator/stochastic/estimator_tools.h"

namespace aleator {
namespace {

// The state is these three, then the parameters, then Adam's two moments.
enum LearnerField : uint8_t { kSteps, kCentre, kVariance, kFields };

}  // namespace

Learner::Learner(const EstimatorState& state, const Site& site, int64_t size,
                 c10::function_ref<at::Tensor()> initial, double learning_rate)
    : slot_(state.slot(site, kFields + 3 * internal::at_least(1, "Learner", "size", size))),
      start_(slot_.get_on_device()),
      learning_rate_(internal::not_negative("Learner", "learning_rate", learning_rate)),
      user_(c10::str("sample '", site.name(), "': ", state.kind())) {
  if (!start_.defined()) {
    const at::Tensor first = initial();
    TORCH_CHECK(first.defined() && Wrapper::of(first) == nullptr && first.sizes().equals(size),
                "Learner: initial must give a plain vector of size ", size);
    start_ = at::cat({at::zeros(kFields, at::kDouble), first.detach().to(at::kCPU, at::kDouble),
                      at::zeros(2 * size, at::kDouble)})
                 .to(slot_.device());
  }
  parameters_ = start_.narrow(0, kFields, size).clone().requires_grad_();
}

at::Tensor Learner::centre_tensor() const { return start_[kCentre]; }
at::Tensor Learner::spread_tensor() const { return start_[kVariance].clamp_min(0).sqrt(); }

void Learner::learn(const at::Tensor& loss, const at::Tensor& signal) const {
  TORCH_CHECK(loss.defined() && signal.defined(), "Learner::learn: loss or signal is undefined");
  if (std::exchange(*learned_, true) || !loss.requires_grad()) return;
  at::Tensor gradient;
  try {
    if (learning_rate_ > 0) {
      gradient = torch::autograd::grad({internal::physical_of(loss).mean()}, {parameters_}, {},
                                       /*retain_graph=*/true, /*create_graph=*/false,
                                       /*allow_unused=*/true)[0];
    }
  } catch (const std::exception& error) {
    if (!internal::is_missing_derivative(error)) throw;
    const std::string_view what = error.what();
    TORCH_CHECK_NOT_IMPLEMENTED(
        false, user_, " learns from a second derivative of the model, which this one lacks (",
        what.substr(0, what.find('\n')), "); use Relax or ScoreFunction, or learning_rate=0");
  }
  const at::NoGradGuard no_grad;
  const at::Tensor values = internal::physical_of(signal).detach().to(slot_.device());
  // Another graph may have taken a step since this one drew.
  const at::Tensor stored = slot_.get_on_device();
  const at::Tensor next = stored.defined() ? stored : start_.clone();
  const at::Tensor steps = next[kSteps].clamp_min_(0).add_(1);
  const at::Tensor share = steps.reciprocal().clamp_min(0.05);
  const auto approach = [&](const at::Tensor& field, const at::Tensor& target) {
    return field.addcmul_(share, target - field);
  };
  const at::Tensor centre = approach(next[kCentre], values.mean());
  approach(next[kVariance], (values - centre).square().mean());

  if (gradient.defined()) {
    // The kernel of torch.optim.Adam, which works on the stored vector in place.
    const std::vector<at::Tensor> parts = next.slice(0, kFields).chunk(3);
    at::_fused_adam_(parts[0], gradient.contiguous(), parts[1], parts[2], {}, steps.to(at::kFloat),
                     learning_rate_, /*beta1=*/0.9, /*beta2=*/0.99,
                     /*weight_decay=*/0,
                     /*eps=*/1e-30, /*amsgrad=*/false, /*maximize=*/false);
  }
  slot_.set(next);
}

}  // namespace aleator

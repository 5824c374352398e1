#include "aleator/wrapper/tracked/reduce.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/real.h>
#include <ATen/ops/result_type.h>

#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/wrapper/tracked/interface/jumps.h"
#include "aleator/wrapper/tracked/interface/link.h"
#include "aleator/wrapper/tracked/interface/tensors.h"
#include "aleator/wrapper/tracked/internal/tensor/centring.h"
#include "aleator/wrapper/tracked/internal/tensor/layout.h"
#include "aleator/wrapper/tracked/internal/tensor/linear_form.h"

namespace aleator {

using namespace internal;

namespace {

FunctionScope announce(std::string_view name, const at::Tensor& t, const Plate& plate) {
  return {name, [&] { return FunctionScope::Arguments{{"t", t}, {"plate", plate.name()}}; }};
}

at::Tensor logsumexp_along(const at::Tensor& physical, int64_t dim) {
  return physical.logsumexp(dim);
}

at::Tensor with_form(at::Tensor result, std::optional<LinearForm> form) {
  set_linear_form(result, std::move(form));
  return result;
}

at::Tensor unweighted_logsumexp(const at::Tensor& t, const Plate& plate) {
  const at::Tensor result = reduce(t, plate, "logsumexp", &logsumexp_along);
  dependence_of(t).report_logsumexp(t, plate);
  return with_form(result, form_of_group(t, plate, result, /*is_max=*/false));
}

// Equal, fixed weights would only shift a logsumexp by a constant.
bool has_telling_weights(const Plate& plate) {
  if (has_equal_weights(plate) || plate.size() == 0) return false;
  const at::Tensor& weights = physical_of(plate.weights());
  return weights.requires_grad() ||
         !weights.eq(weights.slice(-1, 0, 1))._is_all_true().item<bool>();
}

}  // namespace

at::Tensor expand(const at::Tensor& t, const Plate& plate) {
  const TensorLock lock(t);
  if (const Plate* relative = plates_of(t).relative(plate)) {
    if (relative->id() > plate.id()) return t;
    return announce("aleator::expand", t, plate)
        .returns(follow(t, PlateSet().with_new(plate, "expand")));
  }
  const PlateSet all = plates_with(t, plate, "expand");
  if (all == plates_of(t)) return t;
  check_plates(dependence_of(t), all, "expand");
  FunctionScope scope = announce("aleator::expand", t, plate);
  at::Tensor copies = spread(t, all).clone(at::MemoryFormat::Contiguous);
  return scope.returns(make_tracked(std::move(copies), all, dependence_of(t)));
}

at::Tensor sum(const at::Tensor& t, const Plate& plate) {
  const TensorLock lock(t);
  FunctionScope scope = announce("aleator::sum", t, plate);
  const at::Tensor total = reduce(t, plate, "sum", &sum_along);
  set_mean(total, t, plate, static_cast<double>(plate.size()));
  return scope.returns(with_form(total, form_of_sum(t, plate, 1)));
}

at::Tensor max(const at::Tensor& t, const Plate& plate) {
  const TensorLock lock(t);
  FunctionScope scope = announce("aleator::max", t, plate);
  TORCH_CHECK(plate.size() > 0, "max: the plate ", plate,
              " is empty, so there is no largest value");
  const at::Tensor largest = reduce(
      t, plate, "max", [](const at::Tensor& physical, int64_t dim) { return physical.amax(dim); });
  Dependence dependence = dependence_of(largest);
  if (largest.requires_grad()) note_kink(dependence);
  const at::Tensor result =
      make_tracked(physical_of(largest), plates_of(largest), std::move(dependence));
  return scope.returns(with_form(result, form_of_group(t, plate, result, /*is_max=*/true)));
}

at::Tensor logsumexp(const at::Tensor& t, const Plate& plate) {
  const TensorLock lock(t);
  FunctionScope scope = announce("aleator::logsumexp", t, plate);
  at::Tensor result = unweighted_logsumexp(t, plate);
  if (has_telling_weights(plate)) {
    Tracked::of(result)->complain(
        c10::str("logsumexp: it ignores the weights of the plate '", plate.name(),
                 "', and so their gradient; use log_mean_exp, which for a draw from q takes ",
                 "log p(x, z) - log q(z) to log p(x) [ignored-weights]"),
        /*is_advice=*/true);
  }
  return scope.returns(std::move(result));
}

at::Tensor log_mean_exp(const at::Tensor& t, const Plate& plate) {
  const TensorLock lock(t);
  FunctionScope scope = announce("aleator::log_mean_exp", t, plate);
  check_readable(t, "log_mean_exp");
  const IgnoreJumps smooth_as_a_whole;
  const at::Tensor weights = weights_of(plate);
  if (!weights.defined() || plate.size() == 0) {
    return scope.returns(unweighted_logsumexp(t, plate) -
                         std::log(std::max<int64_t>(1, plate.size())));
  }
  const at::Tensor x = at_least_float(t.is_floating_point() ? t : t.to(weights.scalar_type()));
  const at::Tensor counted =
      x.detach().where((weights != 0).to(x.device()), -std::numeric_limits<double>::infinity());
  const at::Tensor largest =
      reduce(counted, plate, "log_mean_exp", [](const at::Tensor& physical, int64_t dim) {
        return physical.amax(dim).nan_to_num(0, 0, 0);
      });
  const at::Tensor shift = make_tracked(physical_of(largest).detach(), plates_of(largest), {});
  // Only an index of weight 0 can lie above the shift, and it must not overflow.
  constexpr double kMost = 80;
  const at::Tensor mean = weighted_mean((x - shift).clamp_max(kMost).exp(), plate, "log_mean_exp");
  return scope.returns((mean.log() + shift).to(at::result_type(t, weights)));
}

bool any_sample(const at::Tensor& condition) {
  const TensorLock lock(condition);
  check_readable(condition, "any_sample");
  TORCH_CHECK(condition.scalar_type() == at::kBool, "any_sample: the condition must be boolean, ",
              "but is ", condition.scalar_type(), "; compare it, as in x != 0");
  FunctionScope scope("aleator::any_sample", condition);
  const bool answer = physical_of(condition).any().item<bool>();
  const Dependence& dependence = dependence_of(condition);
  plates_of(condition).empty() ? dependence.report_read() : dependence.report_any_sample(answer);
  return scope.returns(answer);
}

at::Tensor average(const at::Tensor& t) {
  const TensorLock lock(t);
  check_readable(t, "average");
  FunctionScope scope("aleator::average", t);
  const at::NoGradGuard no_grad;
  const at::Tensor& physical = physical_of(t);
  const at::Tensor values = t.is_floating_point() || t.is_complex()
                                ? physical.detach()
                                : physical.to(c10::get_default_dtype());
  const at::Tensor mean = mean_except(make_tracked(at_least_float(values), plates_of(t), {}), {});
  return scope.returns(physical_of(mean).clone());
}

at::Tensor mean(const at::Tensor& t, const Plate& plate) {
  const TensorLock lock(t);
  FunctionScope scope = announce("aleator::mean", t, plate);
  const at::Tensor result = weighted_mean(t, plate, "mean");
  set_mean(result, t, plate, 1);
  const double weight = 1 / inverse_weight(plate);
  return scope.returns(with_form(result, form_of_sum(t, plate, weight)));
}

at::Tensor variance(const at::Tensor& t, const Plate& plate) {
  const TensorLock lock(t);
  FunctionScope scope = announce("aleator::variance", t, plate);
  TORCH_CHECK(!plate.total(), "variance: the weights of the minibatch ", plate,
              " add up to its total, not to 1, so they give no variance; compute it from ",
              "sum(t, plate) / size");
  // Weights that the user gave, and those of time steps, need not add up to 1.
  const auto mean_of = [&](const at::Tensor& values) {
    at::Tensor total = weighted_mean(values, plate, "variance");
    if (!is_weighted(plate) || is_of_samples(plate) || plate.size() == 0) return total;
    return total / plate.weights().sum().to(total.device());
  };
  const at::Tensor centre = mean_of(t);
  const at::Tensor distance = t.to(centre.scalar_type()) - centre;
  return scope.returns(
      mean_of(distance.is_complex() ? at::real(distance * distance.conj()) : distance.square()));
}

}  // namespace aleator

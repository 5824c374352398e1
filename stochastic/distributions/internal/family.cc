#include "aleator/stochastic/distributions/internal/family.h"

#include <ATen/OpMathType.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>

#include "aleator/dispatch/internal/hidden_samples.h"
#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/distributions/noise.h"
#include "aleator/stochastic/distributions/transforms.h"

namespace aleator::internal {
namespace {

at::Tensor in_dtype(const at::Tensor& t, at::ScalarType dtype) {
  if (t.scalar_type() == dtype) return t;
  at::Tensor cast = t.to(dtype);
  follow_unrounded(t, cast, [](const at::Tensor& latent) { return latent; });
  return cast;
}

at::Tensor in_shape(const at::Tensor& t, at::IntArrayRef shape) {
  return t.sizes() == shape ? t : t.expand(shape);
}

// By torch's rule: a tensor with dimensions outranks a 0-dim one.
at::TensorOptions common_options(const char* family, std::initializer_list<Argument> arguments) {
  std::array<std::optional<at::ScalarType>, 2> dtypes;
  at::Device device = at::kCPU;
  for (const Argument& argument : arguments) {
    const at::Tensor* t = argument.value.tensor();
    TORCH_CHECK(t == nullptr || (t->defined() &&
                                 (t->is_floating_point() || (argument.counts && !t->is_complex()))),
                family, ": ", argument.name, " must be a floating-point tensor");
    TORCH_CHECK((t != nullptr ? t->dim() : 0) >= argument.event_dims, family, ": ", argument.name,
                " must be a tensor with at least ", argument.event_dims, " dimension");
    if (t == nullptr) continue;
    if (!t->is_cpu()) device = t->device();
    std::optional<at::ScalarType>& dtype = dtypes[t->dim() > 0 ? 0 : 1];
    if (t->is_floating_point())
      dtype = c10::promoteTypes(dtype.value_or(t->scalar_type()), t->scalar_type());
  }
  return at::device(device).dtype(
      dtypes[0].value_or(dtypes[1].value_or(c10::get_default_dtype_as_scalartype())));
}

}  // namespace

Argument chance_argument(const Parameter& value, ChanceForm form) {
  return form == ChanceForm::kLogits ? Argument{"logits", value, kAnyNumber}
                                     : Argument{"probs", value, kUnit};
}

// With no range, because `ClassProbabilities` checks whole rows.
Argument classes_argument(const at::Tensor& value, ChanceForm form) {
  return {form == ChanceForm::kLogits ? "logits" : "probs", value, {}, 1};
}

std::pair<at::Tensor, at::Tensor> variance_and_logit(const BinaryProbability& chance) {
  const BinaryProbability fixed = chance.with(chance.given().detach());
  at::Tensor variance = fixed.p() * fixed.q();
  return {variance, chance.is_logit() ? chance.given() : chance.given().div(above_zero(variance))};
}

void validate_simplex(std::string_view family, const at::Tensor& value) {
  if (!validating()) return;
  const double slack = simplex_slack(value);
  const at::Tensor sums =
      value.detach().sum(-1, false, c10::promoteTypes(value.scalar_type(), at::kFloat));
  validate(family, "value", sums,
           {1 - slack, 1 + slack, true, true, false, "sum to 1 along its last dimension"});
}

Family::Family(const FamilyName& name, std::initializer_list<Argument> arguments,
               const Range& support)
    : Distribution({}), name_(name), support_(support) {
  const at::TensorOptions common = common_options(name.text, arguments);
  dtype_ = common.dtype().toScalarType();
  const at::TensorOptions working = common.dtype(at::toOpMathType(dtype_));
  c10::DimVector batch;
  for (const Argument& argument : arguments) {
    const at::Tensor* tensor = argument.value.tensor();
    at::Tensor t =
        tensor != nullptr ? *tensor : at::scalar_tensor(argument.value.number(), working);
    TORCH_CHECK(t.dim() == 0 || t.device() == working.device(), name.text, ": ", argument.name,
                " is on ", t.device(), ", but another parameter is on ", working.device(),
                "; move them to one device");
    // Rounds the parameter to half precision first, or a rounded draw could lie beyond its bound.
    const bool rounds = !argument.counts && common.dtype() != working.dtype();
    Derived given(t);
    if (rounds || t.dtype() != working.dtype() || t.device() != working.device()) {
      given = given.then([=, dtype = dtype_](const at::Tensor& x) {
        return (rounds ? in_dtype(x, dtype) : x).to(working);
      });
      t = given.first();
    }
    const std::optional<c10::DimVector> both =
        broadcast(batch, t.sizes().slice(0, t.dim() - argument.event_dims));
    TORCH_CHECK(both, name.text, ": ", argument.name, " has the shape ", t.sizes(),
                ", which does not broadcast ", "against the batch shape ", at::IntArrayRef(batch),
                " of the parameters before it");
    batch = *both;
    if (const Range& range = argument.range;
        range.constraint != nullptr && may_be_excused(t, range)) {
      const at::Tensor valid = lies_in(t, range);
      const at::Tensor harmless = t.new_full({}, range.high <= 1 ? 0.5 : 1);
      validate(name.text, argument.name,
               t.where(HiddenSamples::excusing(valid).eq(valid), harmless), range);
      given = replaced_unless(valid, t, harmless);
    } else if (range.constraint != nullptr) {
      validate(name.text, argument.name, t, range);
    }
    given_.push_back(std::move(given));
  }
  set_shapes(batch, {});
}

std::vector<at::Tensor> Family::parameters() const {
  std::vector<at::Tensor> all;
  all.reserve(given_.size());
  for (const Derived& parameter : given_) all.push_back(parameter.get());
  return all;
}

SupportKind Family::support_kind() const {
  if (support_.whole) return SupportKind::kDiscrete;
  return support_.low == -kInf && support_.high == kInf ? SupportKind::kReal
                                                        : SupportKind::kBounded;
}

std::shared_ptr<const Transform> Family::bijection() const {
  if (support_.whole || support_.low != 0 || !event_shape().empty()) return nullptr;
  return support_.high == 1 ? composed_of({SigmoidTransform()}) : composed_of({ExpTransform()});
}

at::Tensor Family::shown(size_t argument, int64_t event_dims) const {
  const at::Tensor t = given(argument);
  c10::DimVector shape(batch_shape());
  shape.append(t.sizes().end() - event_dims, t.sizes().end());
  return in_shape(rounded(t), shape);
}

at::Tensor Family::checked(const at::Tensor& value, const Range& range) const {
  check_shape(value);
  if (validate_args()) validate(name_.text, "value", value, range);
  return in_dtype(value, c10::promoteTypes(value.scalar_type(), working_dtype()));
}

void Family::require_value_within(const char* constraint, const at::Tensor& inside) const {
  if (!AsComponents::is_on()) require("value", constraint, [&] { return inside; });
}

void Family::check_countable(const at::Tensor& most) const {
  const double limit = 2 / epsilon_of(dtype_);
  TORCH_CHECK(always_in(most, {-kInf, limit, true, false}), name(), ": total_count must be below ",
              limit, " for ", dtype_, " to hold every count; give the parameter a wider dtype");
}

// A continuous draw is scored as it was before it was rounded to half precision.
Distribution::ScoredDraw Family::scored_draw(at::IntArrayRef sample_shape,
                                             const OptionalGenerator& generator,
                                             bool differentiable) const {
  if (dtype_ == working_dtype() || support_kind() == SupportKind::kDiscrete) {
    return Distribution::scored_draw(sample_shape, generator, differentiable);
  }
  ScoredDraw drawn = [&] {
    const Unrounded precise;
    return Distribution::scored_draw(sample_shape, generator, differentiable);
  }();
  return {moved_into(rounded(drawn.value), support_),
          [this, precise = std::move(drawn.log_prob)] { return rounded(precise()); }, drawn.value};
}

at::ScalarType Family::result_dtype() const {
  return dtype_ != working_dtype() && Unrounded::is_on() ? working_dtype() : dtype_;
}

at::Tensor Family::rounded(const at::Tensor& t) const { return in_dtype(t, result_dtype()); }

at::Tensor Family::result_for(const at::Tensor& value, const at::Tensor& t) const {
  return in_dtype(t, c10::promoteTypes(value.scalar_type(), result_dtype()));
}

at::Tensor Family::per_batch(const at::Tensor& t) const {
  return in_shape(rounded(t), batch_shape());
}

at::Tensor Family::per_element(const at::Tensor& t) const {
  return in_shape(rounded(t), draw_shape({}));
}

at::Tensor Family::per_batch_of(size_t index, const at::Tensor& t) const {
  const at::Tensor& parameter = given_[index].first();
  return per_batch(is_plain(parameter) ? t : t + parameter.new_zeros({}));
}

at::Tensor Family::per_element(double number) const {
  return per_element(given_[0].first().new_full({}, number));
}

at::Tensor Family::tail_for(const at::Tensor& value, Tail tail, const at::Tensor& inside,
                            const at::Tensor& x, double harmless,
                            c10::function_ref<at::Tensor(const at::Tensor&)> formula,
                            const at::Tensor& is_above) const {
  const at::Tensor is_certain = tail == Tail::kLower ? is_above : is_above.logical_not();
  return result_for(value,
                    only_where(inside, x, harmless, formula, is_certain.to(x.scalar_type()).log()));
}

at::Tensor Family::uniform(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  return open_uniform(empty_noise(draw_shape(sample_shape), widest_dtype(given_[0].first())),
                      generator);
}

at::Tensor Family::normal(at::IntArrayRef shape, const OptionalGenerator& generator) const {
  return counter_randn_like(empty_noise(shape, working_dtype()), generator);
}

at::Tensor Family::spread(const at::Tensor& t, at::IntArrayRef shape) const {
  const at::Tensor carrier = empty_noise({}, t.scalar_type());
  return in_shape(is_plain(carrier) ? t : t + carrier.zero_(), shape);
}

Distribution::ScoredDraw LatentFamily::scored_draw(at::IntArrayRef sample_shape,
                                                   const OptionalGenerator& generator,
                                                   bool differentiable) const {
  const at::AutoGradMode grad_mode(differentiable && at::GradMode::is_enabled());
  at::Tensor latent = draw_latent(sample_shape, generator);
  if (!differentiable) latent = latent.detach();
  const at::Tensor value = value_at(latent);
  return {differentiable ? value : value.detach(),
          [this, latent] { return rounded(log_prob_at(latent)); }, latent, encoding()};
}

at::Tensor PositiveFamily::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = checked(value);
  return result_for(value, log_density(x, log_of(x)));
}

at::Tensor PositiveFamily::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = checked(value, kAnyNumber);
  const auto inside = [&](const at::Tensor& y) { return cumulative(y); };
  return result_for(value, only_where((x > 0) & (x < kInf), x, 1, inside, x > 0));
}

at::Tensor PositiveFamily::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const auto inside = [&](const at::Tensor& y) { return log_cumulative(y, tail); };
  return tail_for(value, tail, (x > 0) & (x < kInf), x, 1, inside, x > 0);
}

at::Tensor PositiveFamily::value_at(const at::Tensor& latent) const {
  return moved_into(rounded(exp_or_infinity(latent)), kPositive);
}

at::Tensor UnitFamily::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = wide(checked(value));
  return result_for(value, log_density(log_of(x), log_of_complement(x)));
}

at::Tensor UnitFamily::value_at(const at::Tensor& latent) const {
  return moved_into(rounded(latent.sigmoid()), kOpenUnit);
}

at::Tensor UnitFamily::log_prob_at(const at::Tensor& latent) const {
  const at::Tensor logit = wide(latent);
  return log_density(at::log_sigmoid(logit), at::log_sigmoid(logit.neg()));
}

}  // namespace aleator::internal

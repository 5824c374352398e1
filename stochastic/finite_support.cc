#include "aleator/stochastic/finite_support.h"

#include <ATen/ops/pow.h>
#include <ATen/ops/stack.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/links/conditional.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator {

using namespace internal;

namespace {

// Whether `condition` holds at every index of its plates that are summed out.
at::Tensor at_all_summed_out(const at::Tensor& condition) {
  const PlateSet& plates = plates_of(condition);
  at::Tensor all = physical_of(condition);
  for (int64_t i = plates.size() - 1; i >= 0; --i) {
    if (is_summed_out(plates[i])) all = all.all(i);
  }
  return make_tracked(all, plates.where(std::not_fn(&is_summed_out)), dependence_of(condition));
}

}  // namespace

FiniteSupport::FiniteSupport(const Site& site, std::string_view estimator, Need need)
    : site_(&site),
      family_(&site.family()),
      variables_(c10::multiply_integers(family_->batch_shape())) {
  const auto require = [&](bool holds, const char* what, const char* instead) {
    TORCH_CHECK(holds, "sample '", site.name(), "': ", estimator, " needs ", what, ", which this ",
                family_->name(), " lacks; use ", instead);
  };
  require(fits(site), "a finite support", "ScoreFunction, or Pathwise for a continuous draw");
  require(variables_ > 0, "at least one variable", "ScoreFunction");
  const Distribution& index = family_->hot_index() != nullptr ? *family_->hot_index() : *family_;
  coin_ = family_->coin();
  table_ = index.class_table();
  if (coin_ != nullptr) {
    code_ = Code::kBit;
    dtype_ = family_->dtype();
  } else if (table_ != nullptr) {
    code_ = &index == family_ ? Code::kIndex : Code::kOneHot;
    dtype_ = &index == family_ ? at::kLong : index.dtype();
    classes_ = table_->classes();
  } else {
    // The counts past a variable's own total are outcomes of probability 0.
    support_ = family_->enumerate_union();
    dtype_ = support_.scalar_type();
    classes_ = support_.size(0);
  }
  require(need != Need::kBinary || classes_ == 2, "variables with two values",
          "ScoreFunction, UnorderedSet or Indecater");
  require(need != Need::kRelaxable || code_ == Code::kBit || code_ == Code::kOneHot,
          "values that can be relaxed", "Bernoulli or OneHotCategorical, or else ScoreFunction");
}

double FiniteSupport::size() const { return std::pow(static_cast<double>(classes_), variables_); }

const at::Tensor& FiniteSupport::log_p() const {
  if (log_p_.defined()) return log_p_;
  if (code_ == Code::kBit) {
    const BinaryProbability chance = coin_->widened();
    return log_p_ = at::stack({chance.log_q(), chance.log_p()}, -1).reshape({variables_, 2});
  }
  const NoValidation own_support;
  const Unrounded precise;
  const at::Tensor table = code_ == Code::kOther
                               ? family_->log_prob(support_).reshape({classes_, variables_}).t()
                               : table_->log_p();
  // Normalised again, since sampling without replacement takes differences from 1.
  return log_p_ = wide(table).reshape({variables_, classes_}).log_softmax(-1);
}

at::Tensor FiniteSupport::p() const {
  if (code_ == Code::kBit) {
    const BinaryProbability chance = coin_->widened();
    return at::stack({chance.q(), chance.p()}, -1).reshape({variables_, 2});
  }
  const NoValidation own_support;
  const Unrounded precise;
  return code_ == Code::kOther ? wide(family_->prob(support_)).reshape({classes_, variables_}).t()
                               : table_->wide_p().reshape({variables_, classes_});
}

at::Tensor FiniteSupport::scores() const { return log_p().detach().clamp_min(kImpossible); }

at::Tensor FiniteSupport::perturbed(const std::optional<Plate>& samples) const {
  const at::Tensor uniform = site_->uniform({variables_, classes_}, samples);
  return scores() - uniform.clamp_min(0x1p-55).log().neg().log();
}

at::Tensor FiniteSupport::shaped(const at::Tensor& t, at::IntArrayRef leading) const {
  c10::DimVector shape(leading);
  shape.append(family_->batch_shape().begin(), family_->batch_shape().end());
  shape.append(family_->event_shape().begin(), family_->event_shape().end());
  return t.reshape(shape).to(dtype_);
}

at::Tensor FiniteSupport::events() const {
  return support_.reshape({classes_, variables_, -1}).select(1, 0);
}

void FiniteSupport::check_outcomes(const char* operation, const at::Tensor& outcomes) const {
  TORCH_CHECK(outcomes.defined() && outcomes.scalar_type() == at::kLong && outcomes.dim() > 0 &&
                  outcomes.size(-1) == variables_,
              "FiniteSupport::", operation, ": outcomes must be int64, with a class for each of ",
              variables_, " variables along its last dimension");
}

at::Tensor FiniteSupport::impossible() const {
  if (const auto trials = family_->trials()) {
    return counting(classes_, support_) >
           trials->count.expand(family_->batch_shape()).reshape({-1, 1});
  }
  // A probability of 0 may have a derivative, for which its outcome's cost counts. A logit has
  // none.
  const bool from_logits =
      coin_ != nullptr ? coin_->is_logit() : table_ != nullptr && table_->is_logit();
  if (from_logits ? on_host_in(family_->parameters()[0], kFinite) : site_->differentiated()) {
    return {};
  }
  return log_p().detach().isneginf();
}

at::Tensor FiniteSupport::values(const at::Tensor& outcomes) const {
  return values_but(impossible(), outcomes);
}

at::Tensor FiniteSupport::shared_values(const at::Tensor& outcomes) const {
  at::Tensor never = impossible();
  if (never.defined() && !family_->trials()) never = at_all_summed_out(never);
  if (never.defined() && never.is_cpu() && always(never.logical_not())) never.reset();
  return values_but(never, outcomes);
}

at::Tensor FiniteSupport::prob(const at::Tensor& outcomes) const {
  check_outcomes("prob", outcomes);
  const at::Tensor chances = look_up(p(), outcomes);
  if (variables_ == 1) return chances.squeeze(-1);
  if (variables_ == 0 || chances.is_cpu()) return chances.prod(-1);
  // The derivative of `prod` reads whether any factor is 0.
  const std::vector<at::Tensor> factors = chances.unbind(-1);
  at::Tensor product = factors[0];
  for (const at::Tensor& factor : c10::ArrayRef(factors).slice(1)) product = product.mul(factor);
  return product;
}

at::Tensor FiniteSupport::all_outcomes() const {
  const std::vector<at::Tensor> parameters = family_->parameters();
  const at::Tensor& beside = parameters.empty() ? support_ : parameters[0];
  at::Tensor numbers = counting(std::llround(size()), beside).unsqueeze(1);
  if (variables_ == 1) return numbers;
  const at::Tensor places = counting(variables_, beside).flip(0);
  return numbers.div(at::pow(classes_, places), "floor").remainder(classes_);
}

at::Tensor FiniteSupport::values_but(const at::Tensor& never, const at::Tensor& outcomes) const {
  check_outcomes("values", outcomes);
  const at::Tensor possible =
      never.defined() ? never.to(at::kByte).argmin(-1).where(look_up(never, outcomes), outcomes)
                      : outcomes;
  const at::Tensor coded = code_ == Code::kOneHot  ? one_hot(possible)
                           : code_ == Code::kOther ? events().index_select(0, possible.flatten())
                                                   : possible;
  return shaped(coded, outcomes.sizes().slice(0, outcomes.dim() - 1));
}

at::Tensor FiniteSupport::one_hot(const at::Tensor& outcomes) const {
  check_outcomes("one_hot", outcomes);
  return outcomes.unsqueeze(-1) == counting(classes_, outcomes);
}

at::Tensor FiniteSupport::look_up(const at::Tensor& table, const at::Tensor& outcomes) {
  const at::Tensor columns = outcomes.reshape({-1, table.size(0)}).t();
  return table.gather(1, columns).t().reshape(outcomes.sizes());
}

at::Tensor FiniteSupport::log_prob(const at::Tensor& outcomes) const {
  check_outcomes("log_prob", outcomes);
  return look_up(log_p(), outcomes).sum(-1);
}

at::Tensor FiniteSupport::sample(int64_t samples) const {
  at_least(1, "FiniteSupport::sample", "samples", samples);
  const at::Tensor drawn =
      site_->with(*family_).sample_stack(samples).reshape({samples, variables_, -1});
  if (code_ == Code::kOneHot) return drawn.argmax(-1);
  if (code_ != Code::kOther) return drawn.squeeze(-1).to(at::kLong);
  return (drawn.unsqueeze(-2) == events()).all(-1).to(at::kByte).argmax(-1);
}

at::Tensor FiniteSupport::relaxed(const at::Tensor& points) const {
  TORCH_CHECK(
      (code_ == Code::kBit || code_ == Code::kOneHot) && points.defined() && points.dim() >= 2,
      "FiniteSupport::relaxed: needs a Bernoulli or OneHotCategorical, and points of the shape "
      "[..., ",
      variables_, ", ", classes_, "]");
  return shaped(code_ == Code::kBit ? points.select(-1, 1) : points,
                points.sizes().slice(0, points.dim() - 2));
}

}  // namespace aleator

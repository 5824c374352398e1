#include "aleator/stochastic/distributions/categorical.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/numerics.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator {
namespace {

at::IntArrayRef batch_of(const char* family, const char* argument, const at::Tensor& parameter) {
  internal::floating(family, argument, parameter, 1);
  TORCH_CHECK(parameter.size(-1) > 0, family, ": ", argument,
              " must have at least one class, but has the shape ", parameter.sizes());
  return parameter.sizes().slice(0, parameter.dim() - 1);
}

c10::DimVector with_last(at::IntArrayRef shape, int64_t last) {
  c10::DimVector longer(shape);
  longer.push_back(last);
  return longer;
}

}  // namespace

Categorical Categorical::from_logits(const at::Tensor& logits) {
  return {"Categorical", logits, Kind::kLogits};
}

Categorical Categorical::from_probs(const at::Tensor& probs) {
  return {"Categorical", probs, Kind::kProbs};
}

Categorical::Categorical(const char* family, const at::Tensor& parameter, Kind kind)
    : Distribution(batch_of(family, kind == Kind::kLogits ? "logits" : "probs", parameter)),
      family_(family),
      parameter_(kind == Kind::kLogits ? parameter.log_softmax(-1)
                                       : parameter.div(parameter.sum(-1, /*keepdim=*/true))),
      kind_(kind) {
  // Normalising turns every other fault into NaN.
  if (kind == Kind::kLogits) {
    internal::validate(family, "logits", "be finite or -inf, with a finite one in each row",
                       [&] { return parameter_.eq(parameter_); });
  } else {
    internal::validate(family, "probs",
                       "be finite and not negative, with a positive one in each row",
                       [&] { return parameter.ge(0).logical_and(parameter_.eq(parameter_)); });
  }
}

at::Tensor Categorical::logits() const {
  return kind_ == Kind::kLogits ? parameter_ : internal::log_of(parameter_);
}

at::Tensor Categorical::probs() const {
  return kind_ == Kind::kLogits ? parameter_.exp() : parameter_;
}

// By the inverse CDF: one uniform for each draw, in double so that rare classes keep their share.
at::Tensor Categorical::draw(at::IntArrayRef sample_shape,
                             const OptionalGenerator& generator) const {
  const at::Tensor wide = parameter_.to(at::kDouble);
  const at::Tensor cdf = (kind_ == Kind::kLogits ? wide.exp() : wide).cumsum(-1);
  const int64_t draws = c10::multiply_integers(sample_shape);
  const at::Tensor points = empty_noise(with_last(batch_shape(), draws), at::kDouble)
                                .uniform_(0, 1, generator)
                                .mul(cdf.slice(-1, -1));
  return at::searchsorted(cdf.contiguous(), points, /*out_int32=*/false, /*right=*/true)
      .movedim(-1, 0)
      .reshape(draw_shape(sample_shape))
      .contiguous();
}

at::Tensor Categorical::pick(const at::Tensor& table, const at::Tensor& value) const {
  check_shape(value);
  const at::Tensor index = value.to(at::kLong);
  internal::validate(family_, "value", "be a whole number from 0 to the last class", [&] {
    return index.eq(value).logical_and(index.ge(0)).logical_and(index.lt(classes()));
  });
  const c10::DimVector shape = internal::broadcast(index.sizes(), batch_shape()).value();
  return table.expand(with_last(shape, classes()))
      .gather(-1, index.expand(shape).unsqueeze(-1))
      .squeeze(-1);
}

at::Tensor Categorical::entropy() const { return internal::weigh(probs(), logits()).sum(-1).neg(); }

at::Tensor Categorical::enumerate_support() const {
  return over_batch(at::arange(classes(), parameter_.options().dtype(at::kLong)));
}

}  // namespace aleator

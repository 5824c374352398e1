#include "aleator/stochastic/distributions/one_hot_categorical.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/rsub.h>

#include "aleator/stochastic/distributions/validation.h"

namespace aleator {

OneHotCategorical OneHotCategorical::from_logits(const at::Tensor& logits) {
  return OneHotCategorical({"OneHotCategorical", logits, Categorical::Kind::kLogits});
}

OneHotCategorical OneHotCategorical::from_probs(const at::Tensor& probs) {
  return OneHotCategorical({"OneHotCategorical", probs, Categorical::Kind::kProbs});
}

at::Tensor OneHotCategorical::encode(const at::Tensor& index) const {
  return at::one_hot(index, categorical_.classes()).to(categorical_.parameter_.scalar_type());
}

at::Tensor OneHotCategorical::decode(const at::Tensor& value) const {
  check_shape(value);
  const at::Tensor index = (value.is_floating_point() ? value : value.to(at::kFloat)).argmax(-1);
  internal::validate(name(), "value", "be one-hot", [&] { return value.eq(encode(index)); });
  return index;
}

at::Tensor OneHotCategorical::draw(at::IntArrayRef sample_shape,
                                   const OptionalGenerator& generator) const {
  return encode(categorical_.sample(sample_shape, generator));
}

at::Tensor OneHotCategorical::log_prob(const at::Tensor& value) const {
  return categorical_.log_prob(decode(value));
}

at::Tensor OneHotCategorical::prob(const at::Tensor& value) const {
  return categorical_.prob(decode(value));
}

at::Tensor OneHotCategorical::variance() const {
  const at::Tensor p = probs();
  return p.mul(at::rsub(p, 1));
}

at::Tensor OneHotCategorical::enumerate_support() const {
  const at::TensorOptions options = categorical_.parameter_.options().dtype(at::kLong);
  return over_batch(encode(at::arange(categorical_.classes(), options)));
}

}  // namespace aleator

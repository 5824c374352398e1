#include "aleator/stochastic/distributions/one_hot_categorical.h"

#include <ATen/ops/arange.h>

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

OneHotCategorical::OneHotCategorical(const char* name, const at::Tensor& chances, ChanceForm form)
    : Distribution({}), categorical_(name, chances, form) {
  set_shapes(categorical_.batch_shape(), categorical_.classes());
}

at::Tensor OneHotCategorical::encode(const at::Tensor& index) const {
  const IgnoreJumps trusted;
  const at::Tensor classes = at::arange(categorical_.classes(), index.options());
  return (index.unsqueeze(-1) == classes).to(categorical_.dtype());
}

at::Tensor OneHotCategorical::decode(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  check_shape(value);
  const at::Tensor index = (value.is_floating_point() ? value : value.to(at::kFloat)).argmax(-1);
  if (validate_args())
    validate(name(), "value", "be one-hot", [&] { return value.eq(encode(index)); });
  return index;
}

at::Tensor OneHotCategorical::log_prob(const at::Tensor& value) const {
  const at::Tensor index = decode(value);
  const NoValidation decoded;
  return categorical_.log_prob(index);
}

at::Tensor OneHotCategorical::prob(const at::Tensor& value) const {
  return categorical_.prob(decode(value));
}

at::Tensor OneHotCategorical::variance() const {
  const at::Tensor p = probs();
  return p * at::rsub(p, 1);
}

at::Tensor OneHotCategorical::mode() const { return encode(categorical_.mode()); }

at::Tensor OneHotCategorical::enumerate_support() const {
  return over_batch(
      encode(at::arange(categorical_.classes(), parameters()[0].options().dtype(at::kLong))));
}

at::Tensor OneHotCategorical::draw(at::IntArrayRef sample_shape,
                                   const OptionalGenerator& generator) const {
  return encode(categorical_.sample(sample_shape, generator));
}

}  // namespace aleator

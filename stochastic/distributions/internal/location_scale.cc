#include "aleator/stochastic/distributions/internal/location_scale.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {

at::Tensor LocationScale::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  return result_for(value,
                    standard_log_prob((checked(value) - given(0)) / given(1)) - given(1).log());
}

at::Tensor LocationScale::mean() const {
  return per_element(given(0) + given(1) * standard().mean);
}

at::Tensor LocationScale::variance() const {
  return per_element(given(1).square() * standard().variance);
}

at::Tensor LocationScale::entropy() const {
  return per_batch_of(0, given(1).log() + standard().entropy);
}

at::Tensor LocationScale::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = checked(value, kAnyNumber);
  const auto inside = [&](const at::Tensor& y) { return standard_cdf((y - given(0)) / given(1)); };
  return result_for(value, only_where(x.isfinite(), x, 0, inside, x > 0));
}

at::Tensor LocationScale::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const auto inside = [&](const at::Tensor& y) {
    return standard_log_tail((y - wide(given(0))) / wide(given(1)), tail);
  };
  return tail_for(value, tail, x.isfinite(), x, 0, inside, x > 0);
}

at::Tensor LocationScale::icdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  return result_for(value, given(0) + given(1) * standard_icdf(checked(value, kUnit)));
}

at::Tensor LocationScale::standard_draw(at::IntArrayRef sample_shape,
                                        const OptionalGenerator& generator) const {
  return standard_icdf(uniform(sample_shape, generator));
}

at::Tensor LocationScale::draw(at::IntArrayRef sample_shape,
                               const OptionalGenerator& generator) const {
  return moved_into(rounded(given(0) + given(1) * standard_draw(sample_shape, generator)), kFinite);
}

}  // namespace aleator::internal

#include "aleator/stochastic/distributions/independent.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

Independent::Independent(AnyDistribution base, int64_t reinterpreted_batch_ndims)
    : Distribution({}), base_(std::move(base)), dims_(reinterpreted_batch_ndims) {
  const at::IntArrayRef batch = base_->batch_shape();
  TORCH_CHECK(dims_ >= 0 && dims_ <= std::ssize(batch),
              "Independent: reinterpreted_batch_ndims must lie between 0 and the length of the "
              "batch shape ",
              batch, ", but is ", dims_);
  c10::DimVector event(batch.slice(batch.size() - dims_));
  event.append(base_->event_shape().begin(), base_->event_shape().end());
  set_shapes(batch.slice(0, batch.size() - dims_), event);
}

Distribution::ScoredDraw Independent::scored_draw(at::IntArrayRef sample_shape,
                                                  const OptionalGenerator& generator,
                                                  bool differentiable) const {
  const ScoredDraw drawn = base_->scored_draw(sample_shape, generator, differentiable);
  return {drawn.value, [drawn, dims = dims_] { return sum_last(drawn.log_prob(), dims); },
          drawn.latent, drawn.encoding};
}

at::Tensor Independent::log_prob_at(const at::Tensor& latent) const {
  return sum_last(base_->log_prob_at(latent), dims_);
}

at::Tensor Independent::log_prob(const at::Tensor& value) const {
  check_shape(value);
  const NoValidation if_asked(!validate_args());
  return sum_last(base_->log_prob(value), dims_);
}

at::Tensor Independent::prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  check_shape(value);
  const NoValidation if_asked(!validate_args());
  return dims_ == 0 ? base_->prob(value) : base_->prob(value).flatten(-dims_).prod(-1);
}

at::Tensor Independent::entropy() const { return sum_last(base_->entropy(), dims_); }

at::Tensor Independent::enumerate_support() const {
  TORCH_CHECK(dims_ == 0,
              "Independent: has no enumerate_support; enumerate the base distribution, whose batch "
              "a graph takes as one joint outcome");
  return base_->enumerate_support();
}

at::Tensor Independent::draw(at::IntArrayRef sample_shape,
                             const OptionalGenerator& generator) const {
  return has_rsample() ? base_->rsample(sample_shape, generator)
                       : base_->sample(sample_shape, generator);
}

}  // namespace aleator

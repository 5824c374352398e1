// Turns batch dimensions into event dimensions.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator {

// Makes the last batch dimensions of a distribution part of its event. The draws are those of the
// base distribution, and `log_prob` and `entropy` are summed over those dimensions. It has
// `rsample`, `mean`, `variance`, `mode` and `entropy` if the base has them. It has no `cdf` or
// `icdf`, and has `enumerate_support` only if `reinterpreted_batch_ndims` is 0.
//
// Example:
//
//   Independent diagonal(Normal(at::zeros({8, 3}), 1.0), 1);
//   at::Tensor log_prob = diagonal.log_prob(diagonal.sample());  // [8]
class Independent final : public Distribution {
 public:
  // Moves the last `reinterpreted_batch_ndims` batch dimensions of `base` into its event. Throws
  // `c10::Error` if that number is negative, or more than `base` has.
  Independent(AnyDistribution base, int64_t reinterpreted_batch_ndims);

  // The base distribution.
  const AnyDistribution& base_dist() const { return base_; }
  // The number of batch dimensions that join the event.
  int64_t reinterpreted_batch_ndims() const { return dims_; }

  std::string name() const override { return "Independent"; }
  std::vector<at::Tensor> parameters() const override { return base_->parameters(); }
  std::shared_ptr<Distribution> shared_copy() const override {
    return internal::copy_unless_subclass(*this);
  }
  bool has_rsample() const override { return base_->has_rsample(); }
  bool has_enumerate_support() const override {
    return dims_ == 0 && base_->has_enumerate_support();
  }
  SupportKind support_kind() const override { return base_->support_kind(); }
  bool has_kink() const override { return base_->has_kink(); }
  std::shared_ptr<const Transform> bijection() const override { return base_->bijection(); }
  bool has_moving_support() const override { return base_->has_moving_support(); }
  const Distribution* equivalent() const override { return &*base_; }
  ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                         bool differentiable) const override;

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  void follow_draw(const at::Tensor& value, const at::Tensor& copy, Same same) const override {
    base_->follow_draw(value, copy, same);
  }
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mean() const override { return base_->mean(); }
  at::Tensor variance() const override { return base_->variance(); }
  at::Tensor mode() const override { return base_->mode(); }
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  AnyDistribution base_;
  int64_t dims_;
};

}  // namespace aleator

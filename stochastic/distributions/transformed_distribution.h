#pragma once

#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

// A continuous distribution, sent through these transforms in order. It remembers where each of its
// draws came from, for as long as that lives, so `log_prob` of one is right where a transform
// saturates.
class TransformedDistribution : public Distribution {
 public:
  TransformedDistribution(AnyDistribution base, const std::vector<AnyTransform>& transforms);

  const AnyDistribution& base_dist() const { return base_; }
  // With any composition taken apart.
  const std::vector<AnyTransform>& transforms() const { return all_.parts(); }
  // That of the base distribution, broadcast against the transforms' parameters.
  at::IntArrayRef base_batch_shape() const { return base_batch_; }

  std::string name() const override { return "TransformedDistribution"; }
  std::vector<at::Tensor> parameters() const override;
  bool has_rsample() const override { return base_->has_rsample(); }
  SupportKind support_kind() const override;
  bool has_kink() const override { return base_->has_kink(); }
  bool has_moving_support() const override;
  ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                         bool differentiable) const override;

  void follow_draw(const at::Tensor& value, const at::Tensor& copy, Same same) const override;
  at::Tensor log_prob(const at::Tensor& value) const final;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  class Origins;

  // Of a value that has been through the first `count` transforms.
  int64_t event_dims_after(size_t count) const;
  // `start`, and what each transform in turn makes of it.
  std::vector<at::Tensor> stages_from(const at::Tensor& start, bool differentiable) const;
  // The log-density of the last stage, from that of the first.
  at::Tensor pushed_forward(const std::vector<at::Tensor>& stages, const at::Tensor& base_log_prob,
                            bool differentiable) const;
  // The log-density of `y`, which has been through the first `count` transforms.
  at::Tensor pulled_back(at::Tensor y, size_t count) const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const final;

  AnyDistribution base_;
  ComposeTransform all_;
  c10::DimVector base_batch_;
  std::shared_ptr<Origins> origins_;
};

}  // namespace aleator

#pragma once

#include "aleator/stochastic/distributions/categorical.h"

namespace aleator {

// Draws a class from `mixture`, then from that one of `components`, which lie along the last
// dimension of its batch. The rest of the two batch shapes broadcast.
class MixtureSameFamily final : public Distribution {
 public:
  MixtureSameFamily(Categorical mixture, AnyDistribution components);

  const Categorical& mixture_distribution() const { return mixture_; }
  const AnyDistribution& component_distribution() const { return components_; }

  std::string name() const override { return "MixtureSameFamily"; }
  std::vector<at::Tensor> parameters() const override;
  SupportKind support_kind() const override { return components_->support_kind(); }
  bool has_kink() const override { return components_->has_kink(); }
  bool has_moving_support() const override { return components_->has_moving_support(); }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
  ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                         bool differentiable) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor cdf(const at::Tensor& value) const override;

 private:
  // Where the classes lie in a tensor of the components' events.
  int64_t class_dim() const { return -1 - std::ssize(event_shape()); }
  at::Tensor over_events(at::Tensor t) const;
  // `each` is the components' log-probabilities, and `exact` gives their probabilities.
  at::Tensor mixed(const at::Tensor& each, const std::function<at::Tensor()>& exact) const;
  at::Tensor average(const at::Tensor& each) const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  Categorical mixture_;
  AnyDistribution components_;
};

}  // namespace aleator

// Finite mixtures.
#pragma once

#include "aleator/stochastic/distributions/categorical.h"

namespace aleator {

// A mixture, which draws a class and then draws from the component of that class. The components
// lie along the last batch dimension of one distribution, and an event has their shape and dtype.
// The mixture has `mean`, `variance` and `cdf` if the components have them. It has no `rsample`,
// `mode`, `entropy`, `icdf` or `enumerate_support`.
//
// Unlike in torch, the rest of the two batch shapes broadcast, and a value may lie beyond the
// bounds of some components.
//
// Example:
//
//   MixtureSameFamily mixture(Categorical::from_logits(at::zeros({4})),
//                             Normal(at::randn({4}), 1.0));
//   at::Tensor x = mixture.sample({5});  // [5]
class MixtureSameFamily final : public Distribution {
 public:
  // `mixture` is the distribution of the class. Throws `c10::Error` unless the batch shape of
  // `components` ends in the number of classes, and otherwise broadcasts against that of `mixture`.
  MixtureSameFamily(Categorical mixture, AnyDistribution components);

  // The distribution of the class.
  const Categorical& mixture_distribution() const { return mixture_; }
  // The components, along the last batch dimension.
  const AnyDistribution& component_distribution() const { return components_; }

  std::string name() const override { return "MixtureSameFamily"; }
  std::vector<at::Tensor> parameters() const override;
  std::shared_ptr<Distribution> shared_copy() const override {
    return internal::copy_unless_subclass(*this);
  }
  SupportKind support_kind() const override { return components_->support_kind(); }
  bool has_kink() const override { return components_->has_kink(); }
  bool has_moving_support() const override { return components_->has_moving_support(); }

  std::shared_ptr<const Transform> bijection() const override;

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
  ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                         bool differentiable) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;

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

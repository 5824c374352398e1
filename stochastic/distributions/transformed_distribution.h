// A distribution whose draws are sent through transforms.
#pragma once

#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

namespace internal {
class Origins;
}

// A continuous distribution whose draws are sent through transforms, in order. The support, shape
// and dtype are what the transforms make of the base's. It has `rsample` if the base has it, and
// likewise `cdf` and `icdf` if an event is one number. It has no `mean`, `variance`, `mode`,
// `entropy` or `enumerate_support`.
//
// It remembers the base's draw behind each tensor that it returned, for up to 256 tensors that are
// still alive and have not been written to. So `log_prob` of that very tensor is right even where a
// transform saturates, though there it has no gradient by the value itself. `log_prob` of a copy is
// that of the rounded value, and may be infinite.
//
// Unlike torch's, it refuses a discrete base, and `kl_divergence` needs the very same tensors in
// the transforms of both sides.
//
// Example:
//
//   TransformedDistribution action(Normal(at::zeros({3}), 1.0),
//                                  {TanhTransform(), AffineTransform(0.0, 2.0)});
//   auto [value, log_prob] = action.rsample_with_log_prob();  // value lies in (-2, 2)
class TransformedDistribution : public Distribution {
 public:
  // Draws from `base`, and applies `transforms` from first to last. Throws `c10::Error` if `base`
  // is discrete, if its shape does not suit the transforms, or if a `PowerTransform` would be given
  // the whole real line.
  TransformedDistribution(AnyDistribution base, const std::vector<AnyTransform>& transforms);

  // The base distribution.
  const AnyDistribution& base_dist() const { return base_; }
  // The transforms, with each `ComposeTransform` replaced by its parts.
  const std::vector<AnyTransform>& transforms() const { return all_.parts(); }
  // The batch shape of the base distribution, broadcast against the transforms' parameters.
  at::IntArrayRef base_batch_shape() const { return base_batch_; }

  std::string name() const override { return "TransformedDistribution"; }
  std::vector<at::Tensor> parameters() const override;
  std::shared_ptr<Distribution> shared_copy() const override {
    return internal::copy_unless_subclass(*this);
  }
  bool has_rsample() const override { return base_->has_rsample(); }
  SupportKind support_kind() const override;
  bool has_kink() const override { return base_->has_kink(); }
  bool has_moving_support() const override;
  std::shared_ptr<const Transform> bijection() const override;
  ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                         bool differentiable) const override;

  void follow_draw(const at::Tensor& value, const at::Tensor& copy, Same same) const override;
  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const final;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  // Of a value that has been through the first `count` transforms.
  int64_t event_dims_after(size_t count) const;
  // What the transforms would make this number of, or the nearest that they can.
  at::Tensor base_value(const at::Tensor& value) const;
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
  // The base distribution's value behind each draw.
  std::shared_ptr<internal::Origins> origins_;
};

}  // namespace aleator

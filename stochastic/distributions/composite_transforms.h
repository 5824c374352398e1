// Transforms that are made of other transforms, or of a distribution; and a change of shape.
#pragma once

#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

// The inverse of another transform.
class InverseTransform : public Transform {
 public:
  // Inverts `base`.
  explicit InverseTransform(AnyTransform base) : base_(std::move(base)) {}

  // The transform that is inverted.
  const AnyTransform& base_transform() const { return base_; }

  std::string name() const override { return "InverseTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override { return base_->inverse(x); }
  at::Tensor inverse(const at::Tensor& y) const override { return (*base_)(y); }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override {
    return base_->log_abs_det_jacobian(y, x).neg();
  }
  std::vector<at::Tensor> parameters() const override { return base_->parameters(); }
  int64_t event_dim() const override { return base_->image_event_dim(); }
  int64_t image_event_dim() const override { return base_->event_dim(); }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override {
    return base_->inverse_shape(shape);
  }
  c10::DimVector inverse_shape(at::IntArrayRef shape) const override {
    return base_->forward_shape(shape);
  }
  bool equals(const Transform& other) const override;
  bool is_onto() const override { return base_->is_onto(); }
  at::Tensor increases(const at::Tensor& like) const override { return base_->increases(like); }

 private:
  AnyTransform base_;
};

// The same map as another transform, with more of the last dimensions as its event.
// `log_abs_det_jacobian` is summed over those dimensions.
class IndependentTransform : public Transform {
 public:
  // Adds `reinterpreted_batch_ndims` dimensions to the event of `base`. Throws `c10::Error` if that
  // number is negative.
  IndependentTransform(AnyTransform base, int64_t reinterpreted_batch_ndims);

  // The transform that is applied.
  const AnyTransform& base_transform() const { return base_; }
  // How many dimensions join the event.
  int64_t reinterpreted_batch_ndims() const { return dims_; }

  std::string name() const override { return "IndependentTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  std::vector<at::Tensor> parameters() const override { return base_->parameters(); }
  int64_t event_dim() const override { return base_->event_dim() + dims_; }
  int64_t image_event_dim() const override { return base_->image_event_dim() + dims_; }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override {
    return base_->forward_shape(shape);
  }
  c10::DimVector inverse_shape(at::IntArrayRef shape) const override {
    return base_->inverse_shape(shape);
  }
  bool equals(const Transform& other) const override;
  bool is_onto() const override { return base_->is_onto(); }
  at::Tensor in_range(const at::Tensor& y) const override { return base_->in_range(y); }
  at::Tensor increases(const at::Tensor& like) const override { return base_->increases(like); }

 private:
  AnyTransform base_;
  int64_t dims_;
};

// Gives the last dimensions another shape.
class ReshapeTransform : public Transform {
 public:
  // Takes tensors that end in `in_shape` to ones that end in `out_shape`. Throws `c10::Error` if
  // the two differ in their number of elements, or a size is negative.
  ReshapeTransform(at::IntArrayRef in_shape, at::IntArrayRef out_shape);

  // The shape in which `x` ends.
  at::IntArrayRef in_shape() const { return in_shape_; }
  // The shape in which `y` ends.
  at::IntArrayRef out_shape() const { return out_shape_; }

  std::string name() const override { return "ReshapeTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override {
    return x.reshape(forward_shape(x.sizes()));
  }
  at::Tensor inverse(const at::Tensor& y) const override {
    return y.reshape(inverse_shape(y.sizes()));
  }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  int64_t event_dim() const override { return std::ssize(in_shape_); }
  int64_t image_event_dim() const override { return std::ssize(out_shape_); }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override;
  c10::DimVector inverse_shape(at::IntArrayRef shape) const override;
  bool equals(const Transform& other) const override;
  bool is_onto() const override { return true; }

 private:
  c10::DimVector in_shape_;
  c10::DimVector out_shape_;
};

// Applies each of several transforms to its own stretch of one dimension. Each transform must keep
// the shape of its stretch.
class CatTransform : public Transform {
 public:
  // `parts[i]` takes the next `lengths[i]` indices of the dimension `dim`. If `lengths` is empty,
  // each length is 1. Throws `c10::Error` if there is no part, if a part changes the number of
  // dimensions, or if `lengths` has the wrong count or a negative length.
  explicit CatTransform(std::vector<AnyTransform> parts, int64_t dim = 0,
                        std::vector<int64_t> lengths = {});

  // The transforms, in the order of their stretches.
  const std::vector<AnyTransform>& parts() const { return parts_; }
  // The dimension that is split.
  int64_t dim() const { return dim_; }
  // The length of each stretch.
  const std::vector<int64_t>& lengths() const { return lengths_; }

  std::string name() const override { return "CatTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  std::vector<at::Tensor> parameters() const override;
  int64_t event_dim() const override;
  c10::DimVector forward_shape(at::IntArrayRef shape) const override {
    return c10::DimVector(shape);
  }
  bool equals(const Transform& other) const override;
  bool is_onto() const override;
  at::Tensor in_range(const at::Tensor& y) const override;
  at::Tensor increases(const at::Tensor& like) const override;
  at::Tensor into_range(const at::Tensor& y) const override;

 protected:
  // Whether each part sees its stretch without the dimension `dim`, as in `StackTransform`.
  virtual bool squeezes() const { return false; }

 private:
  std::vector<at::Tensor> split(const at::Tensor& t) const;
  // Joins what `map` makes of each part's stretch, which must keep its shape.
  at::Tensor by_parts(const at::Tensor& t,
                      c10::function_ref<at::Tensor(const Transform&, const at::Tensor&)> map) const;

  std::vector<AnyTransform> parts_;
  int64_t dim_;
  std::vector<int64_t> lengths_;
};

// Applies transform i to index i of one dimension. Each transform sees its slice without that
// dimension, and must keep the slice's shape. The event has as many dimensions as the largest of
// the parts' events, where torch takes one more for a negative `dim`.
class StackTransform : public CatTransform {
 public:
  // `parts[i]` takes index i of the dimension `dim`, which must lie before the parts' event
  // dimensions. Throws `c10::Error` if there is no part, or a part changes the number of
  // dimensions.
  explicit StackTransform(std::vector<AnyTransform> parts, int64_t dim = 0)
      : CatTransform(std::move(parts), dim) {}

  std::string name() const override { return "StackTransform"; }

 private:
  bool squeezes() const override { return true; }
};

// The map `y = distribution.cdf(x)` onto (0, 1), as in a copula.
class CumulativeDistributionTransform : public internal::IntervalTransform {
 public:
  // `distribution` must have `cdf`, and `inverse` needs its `icdf`.
  explicit CumulativeDistributionTransform(AnyDistribution distribution)
      : IntervalTransform(0, 1), distribution_(std::move(distribution)) {}

  // The distribution whose CDF is applied.
  const AnyDistribution& distribution() const { return distribution_; }

  std::string name() const override { return "CumulativeDistributionTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override { return distribution_->icdf(y); }
  // Returns the distribution's `log_prob` of `x`.
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& /*y*/) const override {
    return distribution_->log_prob(x);
  }
  std::vector<at::Tensor> parameters() const override { return distribution_->parameters(); }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override;

 private:
  AnyDistribution distribution_;
};

}  // namespace aleator

// Transforms that are made of other transforms, or of a distribution; and a change of shape.
#pragma once

#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

class InverseTransform : public Transform {
 public:
  explicit InverseTransform(AnyTransform base) : base_(std::move(base)) {}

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

// The same map, with more of the last dimensions as its event.
class IndependentTransform : public Transform {
 public:
  IndependentTransform(AnyTransform base, int64_t reinterpreted_batch_ndims);

  const AnyTransform& base_transform() const { return base_; }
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
  ReshapeTransform(at::IntArrayRef in_shape, at::IntArrayRef out_shape);

  at::IntArrayRef in_shape() const { return in_shape_; }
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

// Each part takes its own stretch of the dimension `dim`, of length 1 unless `lengths` are given.
// The parts must keep the number of dimensions.
class CatTransform : public Transform {
 public:
  explicit CatTransform(std::vector<AnyTransform> parts, int64_t dim = 0,
                        std::vector<int64_t> lengths = {});

  const std::vector<AnyTransform>& parts() const { return parts_; }
  int64_t dim() const { return dim_; }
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
  // Whether a part sees its stretch without that dimension.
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

// Part i takes index i of the dimension `dim`.
class StackTransform : public CatTransform {
 public:
  explicit StackTransform(std::vector<AnyTransform> parts, int64_t dim = 0)
      : CatTransform(std::move(parts), dim) {}

  std::string name() const override { return "StackTransform"; }

 private:
  bool squeezes() const override { return true; }
};

// A distribution's `cdf`, as for a copula.
class CumulativeDistributionTransform : public internal::IntervalTransform {
 public:
  explicit CumulativeDistributionTransform(AnyDistribution distribution)
      : IntervalTransform(0, 1), distribution_(std::move(distribution)) {}

  const AnyDistribution& distribution() const { return distribution_; }

  std::string name() const override { return "CumulativeDistributionTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override { return distribution_->icdf(y); }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& /*y*/) const override {
    return distribution_->log_prob(x);
  }
  std::vector<at::Tensor> parameters() const override { return distribution_->parameters(); }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override;

 private:
  AnyDistribution distribution_;
};

}  // namespace aleator

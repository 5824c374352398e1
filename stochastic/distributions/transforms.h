// One-to-one maps, for TransformedDistribution.
//
//   TransformedDistribution squashed(Normal(loc, scale), {TanhTransform(), AffineTransform(0, 2)});
//
// One whose range is open never returns an end of it, so the inverse of its result is finite.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/stochastic/distributions/parameter.h"

namespace aleator {

class Transform {
 public:
  virtual ~Transform() = default;

  // As in errors: "ExpTransform".
  virtual std::string name() const = 0;
  virtual at::Tensor operator()(const at::Tensor& x) const = 0;
  virtual at::Tensor inverse(const at::Tensor& y) const = 0;
  // At x, whose image is y: one value for each event.
  virtual at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const = 0;

  // Every tensor that it uses.
  virtual std::vector<at::Tensor> parameters() const { return {}; }
  // How many of the last dimensions it takes together, and how many it makes of them.
  virtual int64_t event_dim() const { return 0; }
  virtual int64_t image_event_dim() const { return event_dim(); }
  // By default, both broadcast the shape against the parameters.
  virtual c10::DimVector forward_shape(at::IntArrayRef shape) const;
  virtual c10::DimVector inverse_shape(at::IntArrayRef shape) const { return forward_shape(shape); }

  // Whether it is known to be the same map, whatever values their tensors take.
  virtual bool equals(const Transform& other) const { return this == &other; }

  // Whether it maps the whole real line onto itself.
  virtual bool is_onto() const { return false; }
  // Boolean tensors. The second is for an elementwise transform, and is on the device of `like`.
  virtual at::Tensor in_range(const at::Tensor& y) const { return y.isfinite(); }
  virtual at::Tensor increases(const at::Tensor& like) const;
  // The nearest value in its range or at an end of it.
  virtual at::Tensor into_range(const at::Tensor& y) const { return y; }

 protected:
  [[noreturn]] void lacks_jacobian() const;

  template <class Exact>
  bool both(const Transform& other) const {
    return typeid(*this) == typeid(Exact) ? typeid(other) == typeid(Exact) : this == &other;
  }
};

// Converts from any transform, or a shared_ptr to one.
using AnyTransform = internal::Shared<Transform>;

// loc + scale * x.
class AffineTransform : public Transform {
 public:
  AffineTransform(const Parameter& loc, const Parameter& scale, int64_t event_dim = 0);

  const Parameter& loc() const { return loc_; }
  const Parameter& scale() const { return scale_; }

  std::string name() const override { return "AffineTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  std::vector<at::Tensor> parameters() const override;
  int64_t event_dim() const override { return event_dim_; }
  bool equals(const Transform& other) const override;
  bool is_onto() const override { return true; }
  at::Tensor increases(const at::Tensor& like) const override;

 private:
  Parameter loc_;
  Parameter scale_;
  int64_t event_dim_;
};

namespace internal {

// An elementwise transform onto an open interval.
class IntervalTransform : public Transform {
 public:
  at::Tensor in_range(const at::Tensor& y) const override {
    return y.gt(low_).logical_and(y.lt(high_));
  }
  at::Tensor into_range(const at::Tensor& y) const override { return y.clamp(low_, high_); }

 protected:
  // By default, the positive numbers.
  IntervalTransform() = default;
  IntervalTransform(double low, double high) : low_(low), high_(high) {}

 private:
  double low_ = 0;
  double high_ = std::numeric_limits<double>::infinity();
};

}  // namespace internal

// x^exponent, for positive x.
class PowerTransform : public internal::IntervalTransform {
 public:
  explicit PowerTransform(const Parameter& exponent);

  const Parameter& exponent() const { return exponent_; }

  std::string name() const override { return "PowerTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  std::vector<at::Tensor> parameters() const override;
  bool equals(const Transform& other) const override;
  at::Tensor increases(const at::Tensor& like) const override;

 private:
  Parameter exponent_;
};

class ExpTransform : public internal::IntervalTransform {
 public:
  std::string name() const override { return "ExpTransform"; }
  bool equals(const Transform& other) const override { return both<ExpTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override { return y.log(); }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& /*y*/) const override {
    return x;
  }
};

// log(1 + exp(x)).
class SoftplusTransform : public internal::IntervalTransform {
 public:
  std::string name() const override { return "SoftplusTransform"; }
  bool equals(const Transform& other) const override { return both<SoftplusTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
};

class SigmoidTransform : public internal::IntervalTransform {
 public:
  SigmoidTransform() : IntervalTransform(0, 1) {}

  std::string name() const override { return "SigmoidTransform"; }
  bool equals(const Transform& other) const override { return both<SigmoidTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override { return y.logit(); }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
};

class TanhTransform : public internal::IntervalTransform {
 public:
  TanhTransform() : IntervalTransform(-1, 1) {}

  std::string name() const override { return "TanhTransform"; }
  bool equals(const Transform& other) const override { return both<TanhTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override { return y.atanh(); }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
};

// From n reals onto the simplex of n + 1 classes, with zeros going to its centre.
class StickBreakingTransform : public Transform {
 public:
  std::string name() const override { return "StickBreakingTransform"; }
  bool equals(const Transform& other) const override { return both<StickBreakingTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  int64_t event_dim() const override { return 1; }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override;
  c10::DimVector inverse_shape(at::IntArrayRef shape) const override;
  at::Tensor in_range(const at::Tensor& y) const override;
};

// These two are not one-to-one, so a distribution that uses one has draws but no density.
class AbsTransform : public Transform {
 public:
  std::string name() const override { return "AbsTransform"; }
  bool equals(const Transform& other) const override { return both<AbsTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override { return x.abs(); }
  at::Tensor inverse(const at::Tensor& y) const override { return y; }
  at::Tensor log_abs_det_jacobian(const at::Tensor& /*x*/, const at::Tensor& /*y*/) const override {
    lacks_jacobian();
  }
  at::Tensor increases(const at::Tensor& /*like*/) const override { lacks_jacobian(); }
};

class SoftmaxTransform : public Transform {
 public:
  std::string name() const override { return "SoftmaxTransform"; }
  bool equals(const Transform& other) const override { return both<SoftmaxTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override { return x.softmax(-1); }
  at::Tensor inverse(const at::Tensor& y) const override { return y.log(); }
  at::Tensor log_abs_det_jacobian(const at::Tensor& /*x*/, const at::Tensor& /*y*/) const override {
    lacks_jacobian();
  }
  int64_t event_dim() const override { return 1; }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override;
};

// The parts, first to last.
class ComposeTransform : public Transform {
 public:
  explicit ComposeTransform(const std::vector<AnyTransform>& parts);

  // With any composition among them taken apart.
  const std::vector<AnyTransform>& parts() const { return parts_; }

  std::string name() const override { return "ComposeTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  std::vector<at::Tensor> parameters() const override;
  int64_t event_dim() const override;
  int64_t image_event_dim() const override;
  bool equals(const Transform& other) const override;
  c10::DimVector forward_shape(at::IntArrayRef shape) const override;
  c10::DimVector inverse_shape(at::IntArrayRef shape) const override;
  bool is_onto() const override;
  at::Tensor increases(const at::Tensor& like) const override;

 private:
  std::vector<AnyTransform> parts_;
};

namespace internal {
// How many event dimensions it adds.
inline int64_t growth_of(const Transform& t) { return t.image_event_dim() - t.event_dim(); }
bool all_equal(const std::vector<AnyTransform>& a, const std::vector<AnyTransform>& b);
}  // namespace internal

}  // namespace aleator

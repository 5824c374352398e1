// The base class of transforms, the elementwise transforms, and their composition.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/stochastic/distributions/parameter.h"

namespace aleator {

// A map, usually one-to-one, for `TransformedDistribution`. Each of Aleator's transforms whose
// range is open never returns an end of it, so the inverse of its result is finite.
//
// For a map of your own, override `name`, `operator()`, `inverse` and `log_abs_det_jacobian`. The
// defaults of the other methods describe an increasing, elementwise map that holds no tensor.
//
// Example:
//
//   TransformedDistribution squashed(Normal(at::zeros({3}), 1.0),
//                                    {TanhTransform(), AffineTransform(0.0, 2.0)});
class Transform {
 public:
  virtual ~Transform() = default;

  // The name that errors give, such as "ExpTransform".
  virtual std::string name() const = 0;
  // Applies the map to `x`.
  virtual at::Tensor operator()(const at::Tensor& x) const = 0;
  // Applies the inverse of the map to `y`.
  virtual at::Tensor inverse(const at::Tensor& y) const = 0;
  // The logarithm of the absolute determinant of the Jacobian at `x`, whose image is `y`: one
  // number for each event. Throws `c10::NotImplementedError` if the map is not one-to-one.
  virtual at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const = 0;

  // Every tensor that the map uses.
  virtual std::vector<at::Tensor> parameters() const { return {}; }
  // How many of the last dimensions of `x` the map takes together.
  virtual int64_t event_dim() const { return 0; }
  // How many dimensions of `y` the map makes of those.
  virtual int64_t image_event_dim() const { return event_dim(); }
  // The shape of `y`, for an `x` of this `shape`. By default it is `shape` broadcast against the
  // parameters. Throws `c10::Error` if the map cannot take that shape.
  virtual c10::DimVector forward_shape(at::IntArrayRef shape) const;
  // The shape of `x`, for a `y` of this `shape`. By default it is what `forward_shape` gives.
  virtual c10::DimVector inverse_shape(at::IntArrayRef shape) const { return forward_shape(shape); }

  // Whether `other` is known to be the same map, whatever values their tensors take.
  virtual bool equals(const Transform& other) const { return this == &other; }

  // Whether it maps the whole real line onto itself.
  virtual bool is_onto() const { return false; }
  // Whether it takes only positive values.
  virtual bool needs_positive() const { return false; }
  // Returns a boolean tensor that says where `y` lies in the range of the map.
  virtual at::Tensor in_range(const at::Tensor& y) const { return y.isfinite(); }
  // Returns a boolean tensor, on the device of `like`, that says where an elementwise map is
  // increasing.
  virtual at::Tensor increases(const at::Tensor& like) const;
  // The value nearest to `y` that lies in the range of the map, or at an end of it.
  virtual at::Tensor into_range(const at::Tensor& y) const { return y; }

 protected:
  // Throws a `c10::NotImplementedError` which says that the map is not one-to-one.
  [[noreturn]] void lacks_jacobian() const;

  // A test for `equals`: whether this transform and `other` both have exactly the type `Exact`. If
  // this one is of a subclass, which may hold more, it matches only itself.
  template <class Exact>
  bool both(const Transform& other) const {
    return typeid(*this) == typeid(Exact) ? typeid(other) == typeid(Exact) : this == &other;
  }
};

// Holds a transform of any class. It converts implicitly from a transform, which it copies, or from
// a `std::shared_ptr` to one, which must not be null. `*` and `->` give the `Transform`.
using AnyTransform = internal::Shared<Transform>;

// The map `y = loc + scale * x`.
class AffineTransform : public Transform {
 public:
  // `log_abs_det_jacobian` is summed over the last `event_dim` dimensions. Throws `c10::Error` if
  // `loc` or `scale` is not finite, if `scale` is 0, or if `event_dim` is negative.
  AffineTransform(const Parameter& loc, const Parameter& scale, int64_t event_dim = 0);

  // The shift, as it was given.
  const Parameter& loc() const { return loc_; }
  // The factor, as it was given.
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

// The map `y = x^exponent`, on the positive numbers. Applying it to a negative `x` throws
// `c10::Error`.
class PowerTransform : public internal::IntervalTransform {
 public:
  // Throws `c10::Error` if `exponent` is 0 or not finite.
  explicit PowerTransform(const Parameter& exponent);

  // The power, as it was given.
  const Parameter& exponent() const { return exponent_; }

  std::string name() const override { return "PowerTransform"; }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  std::vector<at::Tensor> parameters() const override;
  bool equals(const Transform& other) const override;
  bool needs_positive() const override { return true; }
  at::Tensor increases(const at::Tensor& like) const override;

 private:
  Parameter exponent_;
};

// The map `y = exp(x)`, onto the positive numbers.
class ExpTransform : public internal::IntervalTransform {
 public:
  std::string name() const override { return "ExpTransform"; }
  bool equals(const Transform& other) const override { return both<ExpTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override { return y.log(); }
  // Returns `x`.
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& /*y*/) const override {
    return x;
  }
};

// The map `y = log(1 + exp(x))`, onto the positive numbers.
class SoftplusTransform : public internal::IntervalTransform {
 public:
  std::string name() const override { return "SoftplusTransform"; }
  bool equals(const Transform& other) const override { return both<SoftplusTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
};

// The map `y = sigmoid(x)`, onto (0, 1).
class SigmoidTransform : public internal::IntervalTransform {
 public:
  // The map has no parameters.
  SigmoidTransform() : IntervalTransform(0, 1) {}

  std::string name() const override { return "SigmoidTransform"; }
  bool equals(const Transform& other) const override { return both<SigmoidTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override { return y.logit(); }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
};

// The map `y = tanh(x)`, onto (-1, 1).
class TanhTransform : public internal::IntervalTransform {
 public:
  // The map has no parameters.
  TanhTransform() : IntervalTransform(-1, 1) {}

  std::string name() const override { return "TanhTransform"; }
  bool equals(const Transform& other) const override { return both<TanhTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override { return y.atanh(); }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
};

// Maps n real numbers onto the simplex of n + 1 classes, along the last dimension. A vector of
// zeros goes to the centre of the simplex.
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

// The map `y = abs(x)`. `inverse` returns `y` itself. The map is not one-to-one, so
// `log_abs_det_jacobian` throws `c10::NotImplementedError`, and a distribution that uses it has
// draws but no density.
class AbsTransform : public Transform {
 public:
  std::string name() const override { return "AbsTransform"; }
  bool equals(const Transform& other) const override { return both<AbsTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override { return x.abs(); }
  at::Tensor inverse(const at::Tensor& y) const override { return y; }
  // Always throws, since the map is not one-to-one.
  at::Tensor log_abs_det_jacobian(const at::Tensor& /*x*/, const at::Tensor& /*y*/) const override {
    lacks_jacobian();
  }
  // Always throws, since the map is not monotone.
  at::Tensor increases(const at::Tensor& /*like*/) const override { lacks_jacobian(); }
};

// The map `y = softmax(x)`, along the last dimension. `inverse` returns `log(y)`. The map is not
// one-to-one, so `log_abs_det_jacobian` throws `c10::NotImplementedError`, and a distribution that
// uses it has draws but no density.
class SoftmaxTransform : public Transform {
 public:
  std::string name() const override { return "SoftmaxTransform"; }
  bool equals(const Transform& other) const override { return both<SoftmaxTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override { return x.softmax(-1); }
  at::Tensor inverse(const at::Tensor& y) const override { return y.log(); }
  // Always throws, since the map is not one-to-one.
  at::Tensor log_abs_det_jacobian(const at::Tensor& /*x*/, const at::Tensor& /*y*/) const override {
    lacks_jacobian();
  }
  int64_t event_dim() const override { return 1; }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override;
};

// Applies several transforms in turn, first to last. With no parts, it is the identity.
class ComposeTransform : public Transform {
 public:
  // Applies `parts[0]` first.
  explicit ComposeTransform(const std::vector<AnyTransform>& parts);

  // The transforms, with each `ComposeTransform` among them replaced by its parts.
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
inline std::shared_ptr<const Transform> composed_of(const std::vector<AnyTransform>& parts) {
  return std::make_shared<ComposeTransform>(parts);
}
// Its `bijection`, or the identity for a support that is all real.
inline std::shared_ptr<const Transform> bijection_of(const Distribution& distribution) {
  return distribution.support_kind() == SupportKind::kReal ? composed_of({})
                                                           : distribution.bijection();
}
bool all_equal(const std::vector<AnyTransform>& a, const std::vector<AnyTransform>& b);
}  // namespace internal

}  // namespace aleator

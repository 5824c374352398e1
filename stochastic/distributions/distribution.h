// The base of every distribution. Shapes follow `torch.distributions`: a draw has the shape
// sample_shape + batch_shape + event_shape, and `log_prob` has one value for each event.
//
// Distributions are cheap to copy, and their parameters may have plates and tags.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>
#include <c10/util/FunctionRef.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace aleator {

// Without one, torch's default generator is used.
using OptionalGenerator = std::optional<at::Generator>;

enum class SupportKind : uint8_t {
  kDiscrete,
  // Every real number, vector or matrix.
  kReal,
  // Any other continuous support.
  kBounded,
};

class Distribution {
 public:
  virtual ~Distribution() = default;

  // As in errors: "Bernoulli".
  virtual std::string name() const = 0;
  // Every tensor that draws depend on. A graph takes a draw's plates from them.
  virtual std::vector<at::Tensor> parameters() const = 0;

  at::IntArrayRef batch_shape() const { return batch_shape_; }
  at::IntArrayRef event_shape() const { return event_shape_; }

  // Whether it checks the values that it is given, outside a NoValidation scope. At first it does.
  bool validate_args() const { return validate_args_; }
  void set_validate_args(bool validate) { validate_args_ = validate; }

  // Has no gradient.
  at::Tensor sample(at::IntArrayRef sample_shape = {},
                    const OptionalGenerator& generator = {}) const;
  // Differentiable in the parameters. Throws unless `has_rsample`.
  at::Tensor rsample(at::IntArrayRef sample_shape = {},
                     const OptionalGenerator& generator = {}) const;
  virtual bool has_rsample() const { return false; }

  // The same draws, each with the log-probability that it had before it was rounded to its dtype.
  // Half the draws of Beta(0.01, 0.01) round to an end, where `log_prob` of them is far off.
  std::pair<at::Tensor, at::Tensor> sample_with_log_prob(
      at::IntArrayRef sample_shape = {}, const OptionalGenerator& generator = {}) const;
  std::pair<at::Tensor, at::Tensor> rsample_with_log_prob(
      at::IntArrayRef sample_shape = {}, const OptionalGenerator& generator = {}) const;

  virtual at::Tensor log_prob(const at::Tensor& value) const = 0;
  // Where the probability is 0 this can still have a derivative, which `log_prob` cannot.
  virtual at::Tensor prob(const at::Tensor& value) const { return log_prob(value).exp(); }

  // The rest throw for a distribution that lacks them.
  virtual at::Tensor mean() const { lacks("mean"); }
  virtual at::Tensor variance() const { lacks("variance"); }
  at::Tensor stddev() const { return variance().sqrt(); }
  virtual at::Tensor mode() const { lacks("mode"); }
  virtual at::Tensor entropy() const { lacks("entropy"); }
  virtual at::Tensor cdf(const at::Tensor& /*value*/) const { lacks("cdf"); }
  virtual at::Tensor icdf(const at::Tensor& /*value*/) const { lacks("icdf"); }
  // Each value of one event, along a new first dimension, repeated over the batch.
  virtual at::Tensor enumerate_support() const { lacks("enumerate_support"); }
  virtual bool has_enumerate_support() const { return false; }

  virtual SupportKind support_kind() const {
    return has_enumerate_support() ? SupportKind::kDiscrete : SupportKind::kBounded;
  }
  // Whether the ends of the support depend on a tensor that requires grad, as a Uniform's can.
  virtual bool has_moving_support() const { return false; }
  // Whether the density has a corner, as a Laplace's does, which second derivatives would miss.
  virtual bool has_kink() const { return false; }

  // A plainer distribution with the same draws and the same probability of a whole draw, for
  // estimators that need to know the family; or null. It lives as long as this one.
  virtual const Distribution* equivalent() const { return nullptr; }

  // What the two `..._with_log_prob` are made of. Override it if rounding can spoil a draw's
  // log-probability. The function may refer to this distribution.
  struct ScoredDraw {
    at::Tensor value;
    std::function<at::Tensor()> log_prob;
    // The draw before rounding, shaped like it, in a code that is the same for all parameters.
    at::Tensor latent = value;
  };
  virtual ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                                 bool differentiable) const;
  // The log-probability of the value that has this latent, which a mixture asks of each component.
  virtual at::Tensor log_prob_at(const at::Tensor& latent) const { return log_prob(latent); }

  // For a distribution that remembers more of a draw than its value can hold. `copy` now stands for
  // the draw `value`, and `same` makes of any tensor what was made of that.
  using Same = c10::function_ref<at::Tensor(const at::Tensor&)>;
  virtual void follow_draw(const at::Tensor& /*value*/, const at::Tensor& /*copy*/,
                           Same /*same*/) const {}

  // A copy with its own type, which `Graph::log_prob` keeps. Null for a class of yours, unless you
  // override it.
  virtual std::shared_ptr<Distribution> shared_copy() const;

 protected:
  explicit Distribution(at::IntArrayRef batch_shape, at::IntArrayRef event_shape = {})
      : batch_shape_(batch_shape), event_shape_(event_shape) {}
  void set_shapes(at::IntArrayRef batch_shape, at::IntArrayRef event_shape);

  // Serves `sample`, and `rsample` too if `has_rsample`.
  virtual at::Tensor draw(at::IntArrayRef sample_shape,
                          const OptionalGenerator& generator) const = 0;

  c10::DimVector draw_shape(at::IntArrayRef sample_shape) const;
  // Uninitialised, with the plates of all the parameters, so that noise drawn into it is
  // independent along them.
  at::Tensor empty_noise(at::IntArrayRef shape, at::ScalarType dtype) const;
  // Throws unless `value` ends in the event shape and broadcasts against the batch shape.
  void check_shape(const at::Tensor& value) const;
  // `values`, of shape [count] + event_shape, as `enumerate_support` returns them.
  at::Tensor over_batch(const at::Tensor& values) const;

  // Draws from a part of this distribution, whose batch shape broadcasts to `batch`: independently
  // over all of `batch`, and over the plates of this one's parameters.
  ScoredDraw draw_part(const Distribution& part, at::IntArrayRef sample_shape,
                       at::IntArrayRef batch, const OptionalGenerator& generator,
                       bool differentiable) const;

  [[noreturn]] void lacks(const char* method) const;

 private:
  void check_draw(at::IntArrayRef sample_shape, bool differentiable) const;

  c10::DimVector batch_shape_;
  c10::DimVector event_shape_;
  bool validate_args_ = true;
};

namespace internal {

// While one is set on this thread, `sample` and `rsample` ask it first. It may return nothing.
class SampleHandler {
 public:
  virtual ~SampleHandler() = default;
  virtual at::Tensor sample(const Distribution& distribution, at::IntArrayRef sample_shape,
                            const OptionalGenerator& generator, bool differentiable) = 0;
  static std::vector<SampleHandler*>& stack();
};

// Keeps a copy of a distribution or a transform, with its own type.
template <class Base>
class Shared {
 public:
  template <std::derived_from<Base> Concrete>
  Shared(Concrete value) : value_(std::make_shared<Concrete>(std::move(value))) {}
  template <std::derived_from<Base> Concrete>
  Shared(std::shared_ptr<Concrete> value) : value_(std::move(value)) {
    TORCH_CHECK(value_ != nullptr, "a distribution or a transform is null");
  }

  const Base& operator*() const { return *value_; }
  const Base* operator->() const { return value_.get(); }
  const std::shared_ptr<const Base>& pointer() const { return value_; }

 private:
  std::shared_ptr<const Base> value_;
};

}  // namespace internal

// Converts from any distribution, or a shared_ptr to one.
using AnyDistribution = internal::Shared<Distribution>;

}  // namespace aleator

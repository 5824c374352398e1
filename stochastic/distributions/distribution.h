// The base class of every distribution.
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

#include "aleator/stochastic/distributions/parameter.h"
#include "aleator/stochastic/distributions/probabilities.h"

namespace aleator {

class Transform;

// A source of randomness. If it is empty, torch's default generator is used.
using OptionalGenerator = std::optional<at::Generator>;

// The kind of set that a distribution's draws lie in.
enum class SupportKind : uint8_t {
  // A finite or countable set.
  kDiscrete,
  // Every real number, vector or matrix.
  kReal,
  // Any other continuous support.
  kBounded,
};

// One side of a value.
enum class Tail : uint8_t {
  // The draws that are at most the value.
  kLower,
  // Those that are greater.
  kUpper,
};

// A batch of probability distributions. Shapes follow `torch.distributions`: a draw has the shape
// `sample_shape + batch_shape + event_shape`, and `log_prob` gives one number for each event.
// Distributions are cheap to copy, and their parameters may have plates and tags.
//
// In Aleator's families, the parameters broadcast against each other, and their accessors return
// them expanded over the batch. Tensors must be floating-point, except for counts and degrees of
// freedom. Half-precision parameters are computed with in float32. An invalid parameter or value
// throws a `c10::Error` that names the distribution, the argument and the constraint. On a GPU, a
// check inside a graph's step may throw some steps later. A method that a family lacks throws
// `c10::NotImplementedError`.
//
// For a family of your own, override `name`, `parameters`, `log_prob` and `draw`, and whichever of
// the other virtual methods apply.
//
// Example:
//
//   Gamma gamma(at::ones({3}), 2.0);          // The batch shape is [3].
//   at::Tensor x = gamma.rsample({5});        // [5, 3]
//   at::Tensor log_prob = gamma.log_prob(x);  // [5, 3]
class Distribution {
 public:
  virtual ~Distribution() = default;

  // The name that errors give, such as "Bernoulli".
  virtual std::string name() const = 0;
  // Every tensor that draws depend on. A graph takes a draw's plates from these.
  virtual std::vector<at::Tensor> parameters() const = 0;

  // The shape of the batch of independent distributions.
  at::IntArrayRef batch_shape() const { return batch_shape_; }
  // The shape of one event, which is empty for a single number.
  at::IntArrayRef event_shape() const { return event_shape_; }

  // Whether the distribution checks the values that its methods are given, outside a `NoValidation`
  // scope. At first it does.
  bool validate_args() const { return validate_args_; }
  // Turns those checks on or off. To skip the checks of the parameters too, construct the
  // distribution in a `NoValidation` scope.
  void set_validate_args(bool validate) { validate_args_ = validate; }

  // Draws values that have no gradient, in the shape `sample_shape + batch_shape + event_shape`.
  // The noise comes from `generator`. Throws `c10::Error` if a size in `sample_shape` is negative.
  at::Tensor sample(at::IntArrayRef sample_shape = {},
                    const OptionalGenerator& generator = {}) const;
  // As `sample`, but the draws are differentiable in the parameters. Throws
  // `c10::NotImplementedError` unless `has_rsample`.
  at::Tensor rsample(at::IntArrayRef sample_shape = {},
                     const OptionalGenerator& generator = {}) const;
  // Whether `rsample` is available.
  virtual bool has_rsample() const { return false; }

  // Draws as `sample` does, and also returns the log-probability that each draw had before it was
  // rounded to its dtype. That is differentiable in the parameters, with the draws held fixed.
  //
  // Half the draws of `Beta(0.01, 0.01)` lie closer to an end of the support than a float can hold.
  // Each is returned as the nearest value inside the support, and `log_prob` of that value is far
  // from the truth.
  std::pair<at::Tensor, at::Tensor> sample_with_log_prob(
      at::IntArrayRef sample_shape = {}, const OptionalGenerator& generator = {}) const;
  // As `sample_with_log_prob`, but with the draws of `rsample`, through which the gradient of the
  // log-probability also passes. Throws `c10::NotImplementedError` unless `has_rsample`.
  std::pair<at::Tensor, at::Tensor> rsample_with_log_prob(
      at::IntArrayRef sample_shape = {}, const OptionalGenerator& generator = {}) const;

  // The logarithm of the probability, or of the density, of each event in `value`. Throws
  // `c10::Error` unless `value` ends in the event shape, broadcasts against the batch shape, and
  // lies in the support.
  virtual at::Tensor log_prob(const at::Tensor& value) const = 0;
  // The same for a number. A subclass needs `using Distribution::log_prob;` to show this overload.
  at::Tensor log_prob(double value) const { return log_prob(as_value(value)); }
  // The exponential of `log_prob`, with the same checks. Where the probability is 0 this can still
  // have a derivative, which `log_prob` cannot.
  virtual at::Tensor prob(const at::Tensor& value) const { return log_prob(value).exp(); }

  // The mean, of the shape `batch_shape + event_shape`. Throws if the family has none.
  virtual at::Tensor mean() const { lacks("mean"); }
  // The variance of each element, shaped like `mean`. Throws if the family has none.
  virtual at::Tensor variance() const { lacks("variance"); }
  // The square root of `variance`.
  at::Tensor stddev() const { return variance().sqrt(); }
  // The most probable event, which may be an end of the support. A continuous family gives NaN if
  // its density has no single maximum. Throws if the family has none.
  virtual at::Tensor mode() const { lacks("mode"); }
  // The entropy in nats, of the shape `batch_shape`. Throws if the family has none.
  virtual at::Tensor entropy() const { lacks("entropy"); }
  // The probability that a draw is at most `value`, which is 0 or 1 outside the support. Throws if
  // the family has no CDF, or if `value` is NaN or has the wrong shape.
  virtual at::Tensor cdf(const at::Tensor& /*value*/) const { lacks("cdf"); }
  // The logarithm of `cdf`, which stays precise far into either tail. Throws where `cdf` does.
  at::Tensor log_cdf(const Parameter& value) const;
  // The logarithm of the probability that a draw is greater than `value`, as for a censored datum.
  // It is as precise as `log_cdf`, and throws where that does.
  at::Tensor log_survival(const Parameter& value) const;
  // Serves those two. By default it takes the logarithm of `cdf`, or of its complement, so override
  // it to be precise in the tails.
  virtual at::Tensor log_tail(const at::Tensor& value, Tail tail) const;
  // Returns `value` as a tensor. A number gets the parameters' device and dtype, but at least
  // float32.
  at::Tensor as_value(const Parameter& value) const;
  // Returns the whole part of `value` if the draws are counts, and otherwise `value`. Their `cdf`
  // jumps, which a graph must see.
  at::Tensor stepped(const at::Tensor& value) const;
  // The quantile at each probability in `value`: the inverse of `cdf`. Throws if the family has
  // none, or if `value` lies outside [0, 1] or has the wrong shape.
  virtual at::Tensor icdf(const at::Tensor& /*value*/) const { lacks("icdf"); }
  // Lists every value of one event along a new first dimension, repeated over the batch. Throws
  // unless `has_enumerate_support`.
  virtual at::Tensor enumerate_support() const { lacks("enumerate_support"); }
  // Whether `enumerate_support` is available.
  virtual bool has_enumerate_support() const { return false; }
  // As `enumerate_support`, but where the supports differ within the batch it lists their union.
  virtual at::Tensor enumerate_union() const { return enumerate_support(); }

  // The dtype of its statistics and log-probabilities, or `Undefined` if it does not say.
  virtual at::ScalarType dtype() const { return at::ScalarType::Undefined; }
  // The kind of the support. By default it is discrete if it can be enumerated, and otherwise
  // bounded.
  virtual SupportKind support_kind() const {
    return has_enumerate_support() ? SupportKind::kDiscrete : SupportKind::kBounded;
  }
  // Whether the ends of the support depend on a tensor that requires grad, as those of a `Uniform`
  // can.
  virtual bool has_moving_support() const { return false; }
  // Whether the density has a corner, as that of a `Laplace` does, which second derivatives would
  // miss.
  virtual bool has_kink() const { return false; }
  // Returns a one-to-one map from all real tensors of some shape onto the support, for
  // `LogDensity`; or null. A support of the kind `kReal` needs none.
  virtual std::shared_ptr<const Transform> bijection() const { return nullptr; }

  // Returns a plainer distribution with the same draws and the same probability of a whole draw, or
  // null. It serves estimators that need to know the family, and lives as long as this
  // distribution. An `Independent` returns its base.
  virtual const Distribution* equivalent() const { return nullptr; }
  // The type whose formulas `kl_divergence` uses if this distribution's own type has none. It must
  // be a base class with the same density.
  virtual const std::type_info& density_type() const { return typeid(*this); }

  // What the `latent` of a `ScoredDraw` is. Other families can read the last two.
  enum class Encoding : uint8_t {
    // The value itself, or a code of the family's own.
    kOther,
    // The logarithm of each element.
    kLog,
    // The logit of each element.
    kLogit
  };
  // A draw, with the means to compute its log-probability.
  struct ScoredDraw {
    // The draw, rounded to its dtype.
    at::Tensor value;
    // Computes the draw's log-probability. It may refer to the distribution, so call it only while
    // that is alive.
    std::function<at::Tensor()> log_prob;
    // The draw before rounding, with the shape of `value`. It may be encoded, for example as a
    // logarithm, in a way that is the same for all parameters.
    at::Tensor latent = value;
    // What `latent` is.
    Encoding encoding = Encoding::kOther;
  };
  // Makes the draws of `sample_with_log_prob` or, if `differentiable`, of `rsample_with_log_prob`.
  // Override it if rounding can spoil a draw's log-probability.
  virtual ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                                 bool differentiable) const;
  // The log-probability of the value that `latent` encodes, as in `ScoredDraw`. A mixture asks this
  // of each component.
  virtual at::Tensor log_prob_at(const at::Tensor& latent) const { return log_prob(latent); }

  // A function that does to any tensor what was done to a draw to make its copy.
  using Same = c10::function_ref<at::Tensor(const at::Tensor&)>;
  // Tells a distribution that remembers more of a draw than its value can hold that `copy` now
  // stands for the draw `value`. `same` turns what is remembered of `value` into its counterpart
  // for `copy`. By default this passes on the draw's `latent`.
  virtual void follow_draw(const at::Tensor& value, const at::Tensor& copy, Same same) const;

  // Returns a copy of the same dynamic type, which `Graph::log_prob` keeps. For a class of your own
  // it returns null, unless you override it.
  virtual std::shared_ptr<Distribution> shared_copy() const { return nullptr; }
  // Swaps each of `parameters` for what `same` makes of it, which has the same values. It lets a
  // kept copy drop what its parameters keep alive. By default this does nothing.
  virtual void replace_parameters(Same /*same*/) {}

  // If a draw is 0 or 1, the chance of a 1, with the shape `batch_shape`. Otherwise null. A
  // distribution with a coin must state its `dtype`.
  virtual const BinaryProbability* coin() const { return nullptr; }
  // If a draw is the int64 index of a class, the chances of the classes, with the shape
  // `batch_shape + [classes]`. Otherwise null.
  virtual const ClassProbabilities* class_table() const { return nullptr; }
  // If a draw is a one-hot vector, the distribution of the index of its 1, which must have a
  // `class_table` and a `dtype`. Otherwise null.
  virtual const Distribution* hot_index() const { return nullptr; }
  // Independent trials with one chance of success. Both members broadcast to the batch shape.
  struct Trials {
    // The chance that one trial succeeds.
    BinaryProbability chance;
    // The number of trials.
    at::Tensor count;
  };
  // If a draw is the number of successes in some trials, those trials.
  virtual std::optional<Trials> trials() const { return std::nullopt; }
  // Whether each element of a draw counts something, and has a `mean`, as `Smoothed` needs.
  virtual bool is_count() const { return false; }
  // Whether zeros are a valid argument of `log_prob`, and so can replace padding at no cost.
  virtual bool pads_with_zero() const { return class_table() != nullptr; }

  // The draws that differ from one draw in a single variable, which is a member of the batch. Each
  // tensor is [..., changes]. With V variables, change c is to the variable c % V.
  struct Neighbours {
    // How often to try each change, in proportion. It has no gradient, and is not negative.
    at::Tensor importance;
    // Its derivative, times `importance`, weighs what the change does to a cost in the derivative
    // of the expected cost. Its value means nothing.
    at::Tensor weight;
    // What the variable becomes.
    at::Tensor outcomes;
  };
  // Lays out a tensor that broadcasts to `batch_shape + trailing` as [..., variables] + trailing.
  using Flatten = c10::function_ref<at::Tensor(const at::Tensor&, at::IntArrayRef trailing)>;
  // The neighbours of `drawn`, for `Coupled`. Pass `drawn` and each parameter through `flatten`
  // before any arithmetic. Throws unless `has_neighbours`.
  virtual Neighbours neighbours(const at::Tensor& /*drawn*/, Flatten /*flatten*/) const {
    lacks("neighbours");
  }
  // Whether `neighbours` is available. An event must then be one number.
  virtual bool has_neighbours() const { return false; }

  // A term of a weak derivative. The derivative of an expected cost is the sum, over the terms and
  // the variables, of the derivative of `weight` times what it does to the cost when that one
  // variable takes its value from `values`.
  struct WeakTerm {
    // The other values, as [samples, variables], with no gradient.
    at::Tensor values;
    // One number for each variable, in float64. Its value means nothing.
    at::Tensor weight;
  };
  // The weak derivative at `drawn`, which is [samples, variables], for `MeasureValued`. Each call
  // of `uniform` gives new noise of that shape in [0, 1). Throws if `most_weak_terms` is 0.
  virtual std::vector<WeakTerm> weak_derivative(const at::Tensor& /*drawn*/,
                                                c10::function_ref<at::Tensor()> /*uniform*/) const {
    lacks("weak_derivative");
  }
  // How many terms `weak_derivative` may return. Unless it is 0, an event must be one number.
  virtual int64_t most_weak_terms() const { return 0; }

  // The plain CPU loops that a graph can run in place of `draw` and `log_prob`.
  enum class Kernel : uint8_t {
    // None: the distribution's own methods are always called.
    kNone,
    // Those of a `Bernoulli` with this `coin`.
    kCoin,
    // Those of a `Categorical` with this `class_table`, or a `OneHotCategorical` with this
    // `hot_index`.
    kClasses,
    // Those of a `Binomial` with these `trials`.
    kTrials,
    // Those of a `Normal` whose loc and scale are the `parameters`.
    kNormal
  };
  // The loop that gives exactly this distribution's draws and log-probabilities, in its `dtype`. A
  // subclass of one of Aleator's families may change either, so it gets `kNone` unless it overrides
  // this.
  virtual Kernel kernel() const { return Kernel::kNone; }

 protected:
  // Starts a distribution with these shapes.
  explicit Distribution(at::IntArrayRef batch_shape, at::IntArrayRef event_shape = {})
      : batch_shape_(batch_shape), event_shape_(event_shape) {}
  // Replaces the shapes, for a constructor that works them out in its body.
  void set_shapes(at::IntArrayRef batch_shape, at::IntArrayRef event_shape);

  // Draws a tensor of the shape `draw_shape(sample_shape)`, with noise from `generator`. This
  // serves `sample`, and `rsample` too if `has_rsample`.
  virtual at::Tensor draw(at::IntArrayRef sample_shape,
                          const OptionalGenerator& generator) const = 0;

  // Returns `sample_shape + batch_shape + event_shape`.
  c10::DimVector draw_shape(at::IntArrayRef sample_shape) const;
  // Returns an uninitialised tensor of this `shape` and `dtype`. It has the plates of all the
  // parameters, so that noise drawn into it is independent along them. Throws `c10::Error` if there
  // is no parameter to take a device from.
  at::Tensor empty_noise(at::IntArrayRef shape, at::ScalarType dtype) const;
  // Throws `c10::Error` unless `value` is a real tensor that ends in the event shape and broadcasts
  // against the batch shape.
  void check_shape(const at::Tensor& value) const;
  // Repeats `values` over the batch, as `enumerate_support` returns them: `[count] + event_shape`
  // becomes `[count] + batch_shape + event_shape`.
  at::Tensor over_batch(const at::Tensor& values) const;

  // Draws from `part`, a distribution inside this one whose batch shape broadcasts to `batch`. The
  // draws are independent over all of `batch`, and over the plates of this distribution's
  // parameters. The other arguments are those of `scored_draw`.
  ScoredDraw draw_part(const Distribution& part, at::IntArrayRef sample_shape,
                       at::IntArrayRef batch, const OptionalGenerator& generator,
                       bool differentiable) const;

  // Throws a `c10::NotImplementedError` which says that this distribution has no `method`.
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

// False if its chances are given as logits, whose derivative is 0 where a probability is.
bool has_plain_probs(const Distribution& family);

// Null for an object of a subclass of `Exact`, which must never be copied as its base.
template <class Exact>
std::shared_ptr<Distribution> copy_unless_subclass(const Exact& distribution) {
  return typeid(distribution) == typeid(Exact) ? std::make_shared<Exact>(distribution) : nullptr;
}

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

// Holds a distribution of any class. It converts implicitly from a distribution, which it copies,
// or from a `std::shared_ptr` to one, which must not be null. `*` and `->` give the `Distribution`.
using AnyDistribution = internal::Shared<Distribution>;

}  // namespace aleator

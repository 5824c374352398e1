// The base of every distribution. Shapes follow `torch.distributions`: a draw has the shape
// sample_shape + batch_shape + event_shape, and `log_prob` has one value for each event.
//
// Distributions are cheap to copy, and their parameters may have plates and tags.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>

#include <optional>
#include <string>
#include <vector>

namespace aleator {

// Without one, torch's default generator is used.
using OptionalGenerator = std::optional<at::Generator>;

class Distribution {
 public:
  virtual ~Distribution() = default;

  // As in errors: "Bernoulli".
  virtual std::string name() const = 0;
  // Every tensor that draws depend on. A graph takes a draw's plates from them.
  virtual std::vector<at::Tensor> parameters() const = 0;

  at::IntArrayRef batch_shape() const { return batch_shape_; }
  at::IntArrayRef event_shape() const { return event_shape_; }

  // Has no gradient.
  at::Tensor sample(at::IntArrayRef sample_shape = {},
                    const OptionalGenerator& generator = {}) const;
  // Differentiable in the parameters. Throws unless `has_rsample`.
  at::Tensor rsample(at::IntArrayRef sample_shape = {},
                     const OptionalGenerator& generator = {}) const;
  virtual bool has_rsample() const { return false; }

  virtual at::Tensor log_prob(const at::Tensor& value) const = 0;
  // Where the probability is 0 this can still have a derivative, which `log_prob` cannot.
  virtual at::Tensor prob(const at::Tensor& value) const { return log_prob(value).exp(); }

  // The rest throw for a distribution that lacks them.
  virtual at::Tensor mean() const { lacks("mean"); }
  virtual at::Tensor variance() const { lacks("variance"); }
  virtual at::Tensor mode() const { lacks("mode"); }
  virtual at::Tensor entropy() const { lacks("entropy"); }
  virtual at::Tensor cdf(const at::Tensor& /*value*/) const { lacks("cdf"); }
  virtual at::Tensor icdf(const at::Tensor& /*value*/) const { lacks("icdf"); }
  // Each value of one event, along a new first dimension, repeated over the batch.
  virtual at::Tensor enumerate_support() const { lacks("enumerate_support"); }
  virtual bool has_enumerate_support() const { return false; }

  // Whether the ends of the support depend on a tensor that requires grad, as a Uniform's can.
  virtual bool has_moving_support() const { return false; }

 protected:
  explicit Distribution(at::IntArrayRef batch_shape, at::IntArrayRef event_shape = {})
      : batch_shape_(batch_shape), event_shape_(event_shape) {}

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

 private:
  [[noreturn]] void lacks(const char* method) const;
  at::Tensor checked_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const;

  c10::DimVector batch_shape_;
  c10::DimVector event_shape_;
};

}  // namespace aleator

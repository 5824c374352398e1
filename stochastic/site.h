// One call of `Graph::sample`, as its estimator sees it.
#pragma once

#include <c10/util/FunctionRef.h>

#include <any>
#include <map>

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator {

class Site {
 public:
  const std::string& name() const { return name_; }
  // How many earlier draws of this graph have the same name. With the name, a key for state.
  int64_t occurrence() const { return occurrence_; }
  const Distribution& distribution() const { return *distribution_; }
  // The last of its chain of `equivalent` distributions.
  const Distribution& family() const;
  // Whether a derivative with respect to its parameters may be asked for.
  bool differentiated() const;
  const OptionalGenerator& generator() const { return generator_; }
  // The graph's plate of particles, if it has several.
  const std::optional<Plate>& particles() const { return particles_; }
  // The draw is made once for each index of these: the parameters' plates and the particles.
  std::vector<Plate> plates() const { return {plates_.begin(), plates_.end()}; }

  // The same draw, from another distribution, which must outlive the result.
  Site with(const Distribution& distribution) const;
  // A place that all draws of this graph share; at first, empty.
  std::any& shared(const std::string& key) const { return (*shared_)[key]; }

  // Throws if this many samples for each index would pass the graph's `max_elements`.
  void check_size(double samples) const;
  // A plate for this many samples of equal weight, after `check_size`; none for one sample.
  std::optional<Plate> sample_plate(int64_t samples) const;

  // Draws independently for each index of `plates()` and of `samples`.
  at::Tensor sample(const std::optional<Plate>& samples) const;
  at::Tensor rsample(const std::optional<Plate>& samples) const;
  // As these two, with the log-probability of the whole draw before it was rounded to its dtype.
  // No gradient reaches that through the value.
  std::pair<at::Tensor, at::Tensor> sample_with_log_prob(const std::optional<Plate>& samples,
                                                         bool pathwise = false) const;
  // As `sample`, but with the samples along a first, visible dimension.
  at::Tensor sample_stack(int64_t samples) const;
  // Independent too: float64 noise in [0, 1), with this shape for each sample.
  at::Tensor uniform(at::IntArrayRef shape, const std::optional<Plate>& samples = {}) const;

  // The log-probability of the whole draw: a scalar, or a vector for a stack of draws.
  at::Tensor log_prob(const at::Tensor& value) const;

  // `t` in float64 if a parameter is, and otherwise in float32: for weights and log-probabilities.
  at::Tensor in_dtype(const at::Tensor& t) const;
  // Hides the first dimension of `values` as a plate with these weights, which may require grad.
  at::Tensor weighted(const at::Tensor& values, const at::Tensor& weights) const;

 private:
  friend class Graph;
  Site() = default;
  void set_distribution(const Distribution& distribution);
  // The plates that the parameters lack.
  std::vector<Plate> added_plates(const std::optional<Plate>& samples) const;
  at::Tensor draw(const std::optional<Plate>& samples,
                  c10::function_ref<at::Tensor(at::IntArrayRef)> sampler) const;

  std::string name_;
  int64_t occurrence_ = 0;
  const Distribution* distribution_ = nullptr;
  OptionalGenerator generator_;
  std::optional<Plate> particles_;
  internal::PlateSet parameter_plates_;
  internal::PlateSet plates_;
  int64_t max_elements_ = 0;
  std::map<std::string, std::any>* shared_ = nullptr;
};

}  // namespace aleator

// One call of `Graph::sample`, as its estimator sees it.
#pragma once

#include <c10/util/FunctionRef.h>

#include <any>
#include <map>
#include <memory>
#include <typeindex>

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/wrapper/tracked/plate.h"

namespace aleator {

namespace internal {
class GraphState;
struct SiteState;
}  // namespace internal

class Site {
 public:
  const std::string& name() const;
  // How many earlier draws of this graph have the same name. With the name, a key for state.
  int64_t occurrence() const;
  const Distribution& distribution() const;
  // The last of its chain of `equivalent` distributions.
  const Distribution& family() const;
  // Whether a derivative with respect to its parameters may be asked for.
  bool differentiated() const;
  const OptionalGenerator& generator() const;
  // The graph's plate of particles, if it has several.
  const std::optional<Plate>& particles() const;
  // The draw is made once for each index of these: the plates of the parameters and of the mask,
  // and the particles. Below a marginalized draw, also those that it was made for.
  std::vector<Plate> plates() const;
  // Where the draw counts; undefined for everywhere. The graph applies it to all that a `Draw` has,
  // so it matters only to what an estimator learns by itself.
  const at::Tensor& mask() const;

  // The same draw, from another distribution, which must outlive the result.
  Site with(const Distribution& distribution) const;
  // The graph's one `T`, which all its draws share. It is made on first use, so use a type of your
  // own.
  template <class T>
  T& shared() const {
    std::shared_ptr<void>& place = shared_place(typeid(T));
    if (!place) place = std::make_shared<T>();
    return *static_cast<T*>(place.get());
  }
  // The same without a type; at first, empty.
  std::any& shared(const std::string& key) const {
    return shared<std::map<std::string, std::any>>()[key];
  }

  // Throws if this many samples for each index would pass the graph's `max_elements`.
  void check_size(double samples) const;
  // A plate for this many samples of equal weight, after `check_size`; none for one sample.
  std::optional<Plate> sample_plate(int64_t samples) const;

  // Draws independently for each index of `plates()` and of `samples`, though lanes share noise.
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

  // For Aleator's own estimators.
  const internal::SiteState& state() const { return *state_; }

 private:
  friend class internal::GraphState;
  Site(internal::SiteState state, const Distribution& distribution);
  std::shared_ptr<void>& shared_place(std::type_index type) const;
  // The plates that the parameters lack.
  std::vector<Plate> added_plates(const std::optional<Plate>& samples) const;
  at::Tensor draw(const std::optional<Plate>& samples,
                  c10::function_ref<at::Tensor(at::IntArrayRef)> sampler) const;

  std::shared_ptr<const internal::SiteState> state_;
};

}  // namespace aleator

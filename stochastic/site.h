// What an estimator is told about a draw.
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

// One call of `Graph::sample`, as its estimator sees it. Do not keep it past `Estimator::draw`.
//
// Where a method takes `samples` as an optional plate, pass what `sample_plate` returned, or `{}`
// for one sample.
class Site {
 public:
  // Returns the draw's name.
  const std::string& name() const;
  // Returns how many earlier draws of this graph have the same name. With the name, that makes a
  // key for state.
  int64_t occurrence() const;
  // Returns the distribution to draw from.
  const Distribution& distribution() const;
  // Returns the last of the distribution's chain of `equivalent` ones, which is the plainest.
  const Distribution& family() const;
  // Returns whether a derivative with respect to the distribution's parameters may be asked for.
  bool differentiated() const;
  // Returns the graph's generator.
  const OptionalGenerator& generator() const;
  // Returns the graph's plate of particles, if it has several.
  const std::optional<Plate>& particles() const;
  // Returns the plates for each index of which the draw is made: those of the parameters and of the
  // mask, and the particles. Below a marginalized draw, also those that it was made for.
  std::vector<Plate> plates() const;
  // Returns where the draw counts, or an undefined tensor for everywhere. The graph applies the
  // mask to all that a `Draw` has, so it matters only to what an estimator learns by itself.
  const at::Tensor& mask() const;

  // Returns the same site with another `distribution`, which must outlive the result.
  Site with(const Distribution& distribution) const;
  // Returns the graph's one `T`, which all its draws share. It is made on first use, and is found
  // by its type, so use a type of your own.
  template <class T>
  T& shared() const {
    std::shared_ptr<void>& place = shared_place(typeid(T));
    if (!place) place = std::make_shared<T>();
    return *static_cast<T*>(place.get());
  }
  // Returns the value that all the graph's draws share under `key`. It is empty at first.
  std::any& shared(const std::string& key) const {
    return shared<std::map<std::string, std::any>>()[key];
  }

  // Throws if this many `samples` for each index would pass the graph's `max_elements`.
  void check_size(double samples) const;
  // Returns a new plate for this many `samples` of equal weight, or nothing for one sample. Throws
  // for none, and where `check_size` would.
  std::optional<Plate> sample_plate(int64_t samples) const;

  // Draws with no gradient, independently for each index of `plates()` and of `samples`, except
  // that the lanes of `Coupled` share their noise. Throws if the draw has a plate that none of the
  // distribution's `parameters` has.
  at::Tensor sample(const std::optional<Plate>& samples) const;

  // Draws as `sample` does, differentiably. Throws if the distribution has no `rsample`.
  at::Tensor rsample(const std::optional<Plate>& samples) const;

  // Draws as `sample` does, or with `pathwise` as `rsample` does. Also returns the log-probability
  // of the whole draw before it was rounded to its dtype, which no gradient reaches through the
  // value.
  std::pair<at::Tensor, at::Tensor> sample_with_log_prob(const std::optional<Plate>& samples,
                                                         bool pathwise = false) const;

  // Draws as `sample` does, with this many `samples` along a first, visible dimension. Throws where
  // `check_size` would.
  at::Tensor sample_stack(int64_t samples) const;
  // Returns float64 noise in [0, 1), of this `shape` for each sample, and as independent as a draw.
  at::Tensor uniform(at::IntArrayRef shape, const std::optional<Plate>& samples = {}) const;

  // Returns the log-probability of the whole draw `value`: a scalar, or a vector for a stack of
  // draws. It does not check that `value` lies in the support.
  at::Tensor log_prob(const at::Tensor& value) const;

  // Returns `t` in float64 if a parameter is float64, and otherwise in float32. Use it for weights
  // and log-probabilities.
  at::Tensor in_dtype(const at::Tensor& t) const;
  // Hides the first dimension of `values` as a new plate with these `weights`, which may require
  // grad. Throws unless `weights` is a vector with one element for each of the values.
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

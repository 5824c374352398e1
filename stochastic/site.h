// One call of `Graph::sample`, as its estimator sees it.
#pragma once

#include <c10/util/FunctionRef.h>

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator {

class Site {
 public:
  const std::string& name() const { return name_; }
  // How many earlier draws of this graph have the same name. With the name, a key for state.
  int64_t occurrence() const { return occurrence_; }
  const Distribution& distribution() const { return *distribution_; }
  const OptionalGenerator& generator() const { return generator_; }
  // The graph's plate of particles, if it has several.
  const std::optional<Plate>& particles() const { return particles_; }
  // The draw is made once for each index of these: the parameters' plates and the particles.
  std::vector<Plate> plates() const { return {plates_.begin(), plates_.end()}; }

  // Throws if this many samples for each index would pass the graph's `max_elements`.
  void check_size(double samples) const;
  // A plate for this many samples of equal weight, after `check_size`; none for one sample.
  std::optional<Plate> sample_plate(int64_t samples) const;

  // Draws independently for each index of `plates()` and of `samples`.
  at::Tensor sample(const std::optional<Plate>& samples) const;
  at::Tensor rsample(const std::optional<Plate>& samples) const;
  // As `sample`, with the log-probability of the whole draw before it was rounded to its dtype.
  std::pair<at::Tensor, at::Tensor> sample_with_log_prob(const std::optional<Plate>& samples) const;
  // Independent too: float64 noise in [0, 1), with this shape for each sample.
  at::Tensor uniform(at::IntArrayRef shape, const std::optional<Plate>& samples) const;

  // The log-probability of the whole draw: one scalar for each sample.
  at::Tensor log_prob(const at::Tensor& value) const;

 private:
  friend class Graph;
  Site() = default;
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
};

}  // namespace aleator

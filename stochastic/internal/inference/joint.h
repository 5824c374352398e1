// A model's log joint density, term by term, at given values of its latent draws. Any other finite
// draw is summed out. `elbo` takes those values from a guide, and `LogDensity` from a vector.
#pragma once

#include "aleator/stochastic/internal/inference/evidence.h"
#include "aleator/stochastic/internal/inference/particle_filter.h"

namespace aleator::internal {

// The plates of data among these and their contexts.
PlateSet data_plates_in(const GraphContext& graph, const PlateSet& plates);

// Whether its indices are only some of the data.
inline bool is_subsampled(const Plate& plate) {
  return plate.total().value_or(plate.size()) != plate.size();
}

// It must be the outermost handler, so that it sees what `condition` and masks have made of a site.
class Joint : public Handler {
 public:
  struct Term {
    std::string name;
    // One scalar for each sample, with its dependence.
    at::Tensor log_density;
    // Where it counts; undefined for everywhere.
    at::Tensor mask;
  };

  Joint(GraphState& graph, const char* operation) : graph_(&graph), operation_(operation) {}

  at::Tensor handle(const Site& site) override;

  // Once the model has run. A latent draw's term has its `Latent::log_weight` too.
  std::vector<Term> terms();

 protected:
  struct Latent {
    // Undefined to have the draw summed out.
    at::Tensor value;
    // A scalar to add to its log-density: less the guide's, or that of a Jacobian.
    at::Tensor log_weight;
    // Whether a mask may leave its term out. A flat density would be improper, so only if the value
    // is drawn.
    bool may_be_masked = false;
  };
  virtual Latent latent_for(const Site& draw) = 0;
  // Sees each sum over draws, with the observations that it took.
  virtual void check_sum(const Evidence& /*sum*/, c10::ArrayRef<Observation> /*taken*/) const {}

  GraphState& graph() const { return *graph_; }
  // Those for each index of which the model makes this draw.
  PlateSet data_plates_of(const Site& draw) const;

 private:
  struct Entry {
    Observation seen;
    // With its dependence. `seen` has had it applied, unless it `waits_for_mask`.
    at::Tensor mask;
    bool waits_for_mask = false;
    Latent latent;
  };

  bool is_models(const Plate& plate) const { return plate.id() > start_ && is_summed_out(plate); }
  at::Tensor run_as_evidence(const Site& site, Entry entry);
  void widen_masks();
  std::vector<std::vector<Observation>> connected(const std::vector<Observation>& all) const;
  Term summed_out(const std::vector<Observation>& observations) const;

  GraphState* graph_;
  const char* operation_;
  // The marginalized draws from before this are a guide's, and stay outside the logarithm.
  uint64_t start_ = next_id();
  ScopedValue<bool> no_filter_ = ParticleFilter::of(*graph_).suspended();
  std::vector<Entry> entries_;
};

}  // namespace aleator::internal

// The draws that a particle filter has taken over from the objective: which it can take, for which
// plates it is run apart, and their scores. See Note [Particle filter].
#pragma once

#include "aleator/stochastic/internal/record/graph_state.h"

namespace aleator::internal {

// Whether it is one of the generations of the graph's particles.
bool is_particles(const GraphContext& graph, const Plate& plate);
bool has_particles(const GraphContext& graph, const at::Tensor& t);
// Throws, after `where`, if `t` is on a marginalized draw from before the last resampling.
void check_not_summed_yet(const GraphContext& graph, const at::Tensor& t, const std::string& where);

class FilteredDraws {
 public:
  // There is a filter for each index of the plates of data that all these draws have, unmixed.
  FilteredDraws(GraphState& graph, const SourceSet& first);

  const PlateSet& context() const { return context_; }

  // Takes the draws among `sources` that it lacks, or throws after `where`. `joined` are the plates
  // of data along which their evidence multiplies. Returns the scores that are new, each over the
  // context and some generation of the particles.
  std::vector<at::Tensor> take(const SourceSet& sources, const PlateSet& joined,
                               const std::string& where);
  // An answer with a gradient has left the filter, so no draw so far can be scored after all.
  void fix_estimators();

 private:
  void check(const Source& source, const PlateSet& joined, const std::string& where) const;
  void take_score(DrawRecord& draw, std::vector<at::Tensor>& scores) const;

  GraphState* graph_;
  PlateSet context_;
  std::unordered_set<SourceSet> seen_;
  // By their places: those that were pathwise by default, and those that were scored after all.
  std::vector<size_t> undecided_;
  absl::flat_hash_set<size_t> rescored_;
};

}  // namespace aleator::internal

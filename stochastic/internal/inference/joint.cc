#include "aleator/stochastic/internal/inference/joint.h"

#include <numeric>
#include <ranges>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/estimators/marginalize.h"

namespace aleator::internal {

PlateSet data_plates_in(const GraphContext& graph, const PlateSet& plates) {
  return with_contexts(plates).where(
      [&](const Plate& plate) { return graph.owner->is_data(plate); });
}

PlateSet Joint::data_plates_of(const Site& draw) const {
  PlateSet plates = draw.plate_set();
  plates.add_newest(plates_of(draw.mask()), operation_);
  for (const at::Tensor& parameter : draw.distribution().parameters())
    plates.add_newest(plates_of(parameter), operation_);
  return data_plates_in(*graph_, plates);
}

at::Tensor Joint::run_as_evidence(const Site& site, Entry entry) {
  at::Tensor value = site.run();
  entry.seen = graph_->observations.back();
  entries_.push_back(std::move(entry));
  return value;
}

at::Tensor Joint::handle(const Site& site) {
  if (site.kind() == SiteKind::kEvidence) return run_as_evidence(site, {.mask = site.mask()});
  if (site.kind() != SiteKind::kDraw || site.value().defined()) return site.run();
  Latent latent = latent_for(site);
  if (!latent.value.defined()) return site.with(Marginalize()).run();
  SiteState state = site.observed(latent.value).state();
  Entry entry{.mask = latent.may_be_masked ? site.mask() : at::Tensor()};
  entry.waits_for_mask = entry.mask.defined() && !dependence_of(entry.mask).has_owner();
  if (entry.waits_for_mask || !latent.may_be_masked) state.mask.reset();
  entry.latent = std::move(latent);
  return run_as_evidence(Site(std::move(state)), std::move(entry));
}

// A masked draw is still made. If the mask is data, as for a missing reading, a later term may
// count where the draw's own does not, and then the draw's term must count there too. A mask that
// is itself drawn says which draws exist.
void Joint::widen_masks() {
  if (std::ranges::none_of(entries_, &Entry::waits_for_mask)) return;
  SourceSet everywhere;
  at::Tensor later;
  for (Entry& entry : std::views::reverse(entries_)) {
    at::Tensor& mask = entry.mask;
    if (entry.waits_for_mask) {
      if (contains(everywhere, newest_source(dependence_of(entry.latent.value).sources()))) {
        mask.reset();
      } else if (later.defined()) {
        const PlateSet plates = with_contexts(plates_of(entry.latent.value));
        mask = mask.logical_or(any_except(later, plates).to(mask.device()));
      }
    }
    const SourceSet& sources = without_tags(entry.seen.dependence.sources());
    if (!mask.defined() || dependence_of(mask).has_owner() || (sources && sources->any_mixed)) {
      everywhere = unite(everywhere, sources);
    } else {
      later = later.defined() ? mask.logical_or(later.to(mask.device())) : mask;
    }
  }
}

// Terms that share no summed-out draw stay apart, so that each credits only its own guide's draws.
std::vector<std::vector<Observation>> Joint::connected(const std::vector<Observation>& all) const {
  absl::flat_hash_set<uint64_t> seen;
  const std::vector<Plate> variables = with_ancestors(all, {}, operation_, seen);
  std::vector<size_t> leaders(variables.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](const Plate& plate) {
    size_t i = std::ranges::lower_bound(variables, plate.id(), {}, &Plate::id) - variables.begin();
    while (leaders[i] != i) i = leaders[i] = leaders[leaders[i]];
    return i;
  };
  const auto join = [&](const Plate& first, const PlateSet& others) {
    for (const Plate& other : others.where(&is_summed_out))
      leaders[leader_of(other)] = leader_of(first);
  };
  for (const Plate& variable : variables) {
    TORCH_CHECK(is_models(variable), operation_, ": a draw that the model sums out depends on '",
                variable.name(), "', which the guide marginalizes; give that one Enumerate");
    join(variable, parents_of(variable));
  }
  const auto first_of = [](const Observation& one) -> const Plate& {
    return *plates_of(one.log_weight).find(&is_summed_out);
  };
  for (const Observation& one : all) join(first_of(one), plates_of(one.log_weight));
  std::map<size_t, std::vector<Observation>> groups;
  for (const Observation& one : all) groups[leader_of(first_of(one))].push_back(one);
  return {std::views::values(groups).begin(), std::views::values(groups).end()};
}

Joint::Term Joint::summed_out(const std::vector<Observation>& observations) const {
  const Evidence evidence(*graph_, observations, {},
                          query_of(*graph_, Semiring::kLogSum, operation_));
  check_sum(evidence, observations);
  return {observations.back().name,
          fresh_result(evidence.log_weight.table, evidence.log_weight.plates, evidence.dependence)};
}

std::vector<Joint::Term> Joint::terms() {
  widen_masks();
  std::vector<Term> terms;
  std::vector<Observation> on_variables;
  for (auto& [seen, mask, waits_for_mask, latent] : entries_) {
    const auto is_own = std::bind_front(&Joint::is_models, this);
    if (std::ranges::none_of(plates_of(seen.log_weight), is_own)) {
      const at::Tensor own =
          make_tracked(physical_of(seen.log_weight), plates_of(seen.log_weight), seen.dependence);
      terms.push_back({seen.name, latent.value.defined() ? own.add(latent.log_weight) : own, mask});
      continue;
    }
    if (waits_for_mask) seen.log_weight = masked(seen.log_weight, mask);
    on_variables.push_back(seen);
    if (latent.value.defined()) terms.push_back({seen.name, latent.log_weight, mask});
  }
  for (const std::vector<Observation>& group : connected(on_variables))
    terms.push_back(summed_out(group));
  return terms;
}

}  // namespace aleator::internal

#include "aleator/stochastic/internal/checker/reference.h"

#include <ATen/ops/pow.h>
#include <c10/util/Type.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/estimators/enumerate.h"
#include "aleator/stochastic/estimators/marginalize.h"
#include "aleator/stochastic/finite_support.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator::internal {
namespace {

constexpr double kMostOutcomes = 4096;

// The plate of equally weighted samples that the draw added, if any.
std::optional<Plate> samples_of(const Draw& draw, const Site& site) {
  for (const Plate& plate : plates_of(draw.value)) {
    if (!is_weighted(plate) && !site.plate_set().contains(plate)) return plate;
  }
  return std::nullopt;
}

// The plain score function, on the plate of samples that `other` has.
Draw score_like(const Site& site, const Draw& other) {
  const std::optional<Plate> samples = samples_of(other, site);
  check_fixed_support(site, "the reference");
  const auto [value, log_prob] = site.sample_with_log_prob(samples);
  return {.value = value, .log_prob = log_prob, .baseline = Baseline().prepare(site, samples)};
}

// Every way for this many samples to fall, on a weighted plate before that of the samples.
Draw enumerate_samples(const Site& site, int64_t samples) {
  const FiniteSupport support(site, "the reference");
  const double ways = std::pow(support.size(), samples);
  TORCH_CHECK(ways <= kMostOutcomes, "there are too many ways for the samples to fall");
  const at::Tensor p = support.p();
  const at::Tensor outcomes =
      counting(std::llround(ways), p)
          .unsqueeze(1)
          .div(at::pow(support.classes(), counting(samples * support.variables(), p)), "floor")
          .remainder(support.classes())
          .view({-1, samples, support.variables()});
  const at::Tensor all = site.weighted(support.values(outcomes),
                                       FiniteSupport::look_up(p, outcomes).flatten(1).prod(1));
  return {
      .value = wrap(all, site.state().graph->plate_of_samples(site.name() + " samples", samples)),
      .exact = true};
}

}  // namespace

Draw draw_scored(const Site& site, const Estimator& used) {
  Draw draw = used.draw(site);
  const bool is_plain =
      !draw.correction &&
      std::ranges::none_of(plates_of(draw.value).without(site.plate_set()), &is_weighted);
  return used.guarantee() != Guarantee::kNone && (draw.exact || is_plain) ? draw
                                                                          : score_like(site, draw);
}

void Usage::find(const Experiment& experiment, const Estimator& estimator) {
  std::vector<Plate> added;
  bool marginalizes = false;
  Measurement measurement{
      &estimator, [&](const Site& site, const Estimator& used) {
        Draw draw = used.draw(site);
        if (&used == &estimator) {
          ++draws;
          marginalizes |=
              std::ranges::any_of(plates_of(draw.value).without(site.plate_set()), &is_conditional);
          if (const std::optional<Plate> samples = samples_of(draw, site))
            added.push_back(*samples);
        } else if (used.biased() && site.differentiated()) {
          other_bias = c10::str("the draw '", site.name(), "' is made with ", used.name(),
                                ", which is biased");
        } else if (used.guarantee() != Guarantee::kAnyCost && site.differentiated()) {
          other_doubt =
              c10::str("the draw '", site.name(), "' is made with ", used.name(),
                       ", which a jump or a detach() that the graph cannot see would bias");
        }
        return draw;
      }};
  measurement.run(experiment, [&](const GraphState& graph) {
    observes = !graph.observations.empty();
    has_given = !graph.given.empty();
    is_eliminated = marginalizes && observes;
    for (const Plate& plate : added) {
      bool mixed = false;
      std::unordered_set<SourceSet> seen;
      for (const CostRecord& cost : graph.costs) {
        if (!cost.dependence.sources() || !cost.dependence.sources()->any_mixed) continue;
        for_each_source(
            cost.dependence.sources(),
            [&](const Source& source) { mixed |= is_mixed(source, plate); }, &seen);
      }
      if (mixed) reduced.push_back(plate.size());
    }
  });
}

std::vector<Measurement> ways_to_reference(const Usage& usage, const Estimator& candidate,
                                           const Estimator* given) {
  using DrawTested = std::function<Draw(const Site&)>;
  std::vector<Measurement> ways;
  const auto add = [&](const Estimator& passed, const DrawTested& tested) {
    // Other draws are enumerated where that is cheap and the model allows it.
    for (const bool enumerate : {true, false}) {
      ways.push_back(
          {&passed, [&passed, tested, enumerate](const Site& site, const Estimator& used) {
             if (&used == &passed && tested) return tested(site);
             // A pathwise draw may share the bias of a jump that the graph cannot see.
             const bool is_sure =
                 used.guarantee() == Guarantee::kAnyCost ||
                 (used.guarantee() == Guarantee::kSmoothCosts &&
                  (!site.differentiated() || site.distribution().has_moving_support()));
             if (&used == &passed || is_sure) return used.draw(site);
             const Draw other = used.draw(site);
             const bool small = enumerate && FiniteSupport::fits(site) &&
                                !samples_of(other, site) &&
                                FiniteSupport(site, "the reference").size() <= kMostOutcomes;
             return small ? Enumerate().draw(site) : score_like(site, other);
           }});
    }
  };
  static const auto* const enumerate = new Enumerate();
  static const auto* const marginalize = new Marginalize();
  if (given != nullptr || usage.reduced.empty()) {
    const Estimator& exact =
        usage.is_eliminated ? static_cast<const Estimator&>(*marginalize) : *enumerate;
    add(given != nullptr ? *given : exact, nullptr);
    return ways;
  }
  if (usage.draws == 1)
    add(candidate, [samples = usage.reduced[0]](const Site& site) {
      return enumerate_samples(site, samples);
    });
  add(candidate, [&candidate](const Site& site) { return score_like(site, candidate.draw(site)); });
  return ways;
}

}  // namespace aleator::internal

#include "aleator/stochastic/internal/messages/combinations.h"

#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/messages/messages.h"

namespace aleator::internal {

void check_combination(std::string_view operation, const std::string& name,
                       const Combination& use) {
  using enum Combination::Action;
  const auto refuse = [&](const Message& message, const auto&... arguments) {
    const std::string where = name.empty() ? std::string(operation) : call_named(operation, name);
    Diagnostic{&message, where, {c10::str(arguments)...}}.raise();
  };
  const PlateSet& plates = use.plates;
  if (use.action == kAddCost) {
    for (const Plate& plate : plates) {
      if (!has_equal_weights(plate) && has_lanes(parents_of(plate)))
        refuse(kWeightsOverLanes, plate);
    }
    return;
  }
  const bool in_lanes = has_lanes(plates);
  if (const Plate* marginalized = plates.find(&is_summed_out)) {
    if (use.action == kAddLanes) refuse(kLanesBelowMarginalized, marginalized->name());
    if (use.action == kMerge && in_lanes) refuse(kMergeOfBoth, marginalized->name());
    if (use.action == kAskEvidence && in_lanes) refuse(kEvidenceOfBoth, marginalized->name());
  }
  if (use.draw == nullptr) return;

  const Draw& draw = *use.draw;
  const bool given = use.action == kGivenDraw;
  const AdvantageRule* rule = draw.log_prob.defined() ? draw.baseline.rule() : nullptr;
  if (rule != nullptr && draw.correction) refuse(kRuleWithCorrection, rule->name, use.estimator);
  if (given && in_lanes) refuse(kGivenInLanes);
  // Lanes need one value each, and take the score of the main path alone.
  if (in_lanes && draw.correction) refuse(kBelowLanes, use.estimator);
  for (const Plate& added : plates_of(draw.value)) {
    if (plates.contains(added) || !is_weighted(added) || is_lanes(added)) continue;
    if (in_lanes) refuse(kBelowLanes, use.estimator);
    if (use.masked && has_ancestor(added)) refuse(kMaskedBeams);
  }
  const Plate* time = plates.find(&Plate::ordered);
  if (const Plate* second =
          plates.find([&](const Plate& plate) { return plate.ordered() && plate != *time; }))
    refuse(kTwoTimes, *time, *second);
  if (!draw.log_prob.defined() && !draw.correction) return;

  if (const Plate* marginalized = plates.find(&is_summed_out)) {
    if (given) refuse(kBelowMarginalized, "a given value", marginalized->name());
    if (draw.differentiates_credits)
      refuse(kBelowMarginalized, use.estimator, marginalized->name());
    if (rule != nullptr) refuse(kBelowMarginalized, rule->name, marginalized->name());
  } else if (time != nullptr && (given || rule != nullptr)) {
    const PlateSet scored = without_lanes(plates);
    if (const Plate* weighted = weighted_over(scored, *time))
      refuse(kWeightsOverTime, *time, *weighted);
  }
}

}  // namespace aleator::internal

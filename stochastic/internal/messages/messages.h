// Note [Gradient law]
// A graph's gradient is that of the expected cost, without bias, or comes from an option that says
// it is biased. Otherwise the graph throws. It judges by the program's structure, so a right
// program never throws by chance. This is the table of its reasons. A code never changes.
//
// Those that are *reported* become warnings under `strict = false`, once for each draw and cause.
#pragma once

#include <string>
#include <vector>

namespace aleator::internal {

struct Message {
  const char* code;
  // `$0`, `$1` and so on are a diagnostic's arguments. `$lost` is a common opening.
  const char* text;
};

struct Diagnostic {
  const Message* message;
  // As in "add_cost 'loss'". If it is empty, the audit puts in the call that ran it.
  std::string where;
  std::vector<std::string> arguments;
  // A `plate_table`, if there is one.
  std::string table;

  std::string text() const;
  [[noreturn]] void raise() const;
};

// "sample 'z'".
inline std::string call_named(std::string_view operation, const std::string& name) {
  return std::string(operation) + " '" + name + "'";
}

// Reports of a gradient that may be lost.
inline constexpr Message kDrawnWithoutGrad{
    "drawn-without-grad",
    "$lost it was drawn under no_grad, from parameters that need a gradient; draw it with "
    "gradients on, or detach() the parameters to treat it as data"};
inline constexpr Message kDrawnInFunction{
    "drawn-in-function",
    "$lost it was drawn inside a reentrant checkpoint or a custom autograd Function, where "
    "gradients are off; checkpoint with use_reentrant=False, or draw outside"};
inline constexpr Message kMovingSupport{
    "moving-support",
    "$lost the support of its distribution moves with the parameters, which the score function "
    "cannot follow; use rsample()"};
inline constexpr Message kNoGradient{
    "no-gradient",
    "$lost it was drawn under no_grad, and nothing else in the graph has a gradient either; "
    "compute its parameters and draw it with gradients on"};
inline constexpr Message kExported{
    "exported",
    "$lost its value was unwrapped or printed, and a later cost that may have been computed from "
    "that does not depend on it; run outside code under deterministic() or stateful(), or bring "
    "its result back with depends_on(result, value); log with average(), or after the gradient is "
    "taken"};
inline constexpr Message kNoPath{
    "no-path",
    "$lost it needs a differentiable path to the cost, but its value left torch or was used under "
    "no_grad; draw with ScoreFunction, and use deterministic() or stateful() for outside code"};
inline constexpr Message kCutNoise{
    "cut-noise",
    "$lost this noise reaches the cost only through a comparison, an integer or rounding, as in a "
    "Gumbel argmax; draw the outcome itself, with bernoulli, multinomial or a distribution's "
    "sample()"};
inline constexpr Message kJump{
    "jump",
    "the gradient would be biased: the cost depends on a jump, $0, and a parameter reaches that by "
    "a way that no draw's score can follow; put the parameter in the distribution of a draw, and "
    "in a scope call sample(), not rsample(); write the jump as a comparison under "
    "graph.soften(width); or, if the jump is to give no gradient, use ignore_jumps() or detach()"};
inline constexpr Message kJumpAfterDraw{
    "jump-after-draw",
    "$2 would be biased, because the cost has no differentiable path to '$1' through a jump, $0; "
    "$3; write the jump as a comparison under graph.soften(width); or, if the jump is to give no "
    "gradient, use ignore_jumps() or detach()"};
inline constexpr Message kSpentNoise{
    "spent-noise",
    "the gradient would be biased: this uniform noise was compared with a probability, which made "
    "a Bernoulli draw of it, and is now used again; draw new noise for each use, and choose among "
    "several outcomes with multinomial"};
inline constexpr Message kUnmaskedLoop{
    "unmasked-loop",
    "'$0' is added in a loop that runs for as long as any sample goes on, and so also counts for "
    "the samples that are done; add it under graph.mask() of the loop's condition"};
inline constexpr Message kNoiseAfterScope{
    "noise-after-scope",
    "noise that the scope drew again along a plate is still held in a plain tensor, which has only "
    "its first value now that the scope has ended; finish the model inside the scope, or draw that "
    "noise with randn_like of a tensor that has the plates"};
inline constexpr Message kImpossibleOutcome{
    "impossible-outcome",
    "a probability of exactly 0 has a derivative here, which its logarithm loses; give logits, or "
    "keep the probability above 0"};
inline constexpr Message kCaughtError{
    "caught-error",
    "$lost an error that depends on its value was caught, which is a branch that the graph cannot "
    "see; test the value first, with where() or an if"};
inline constexpr Message kCentredCost{
    "centred-cost",
    "$lost the cost averages to 0 across that draw's own samples or data, whatever the parameters; "
    "add the cost as it was before it was centred, and leave the baseline to the estimator"};
inline constexpr Message kDroppedScore{
    "dropped-score",
    "$lost log_prob with detach_parameters drops a term that has mean 0 in an ELBO, but not in an "
    "importance-weighted bound; draw with DoublyReparameterized, or leave detach_parameters out"};
inline constexpr Message kOutsideSampler{
    "outside-sampler",
    "the gradient may be biased: the cost depends on a value from one of torch's samplers or a "
    "distribution's sample(), whose parameters need a gradient; draw it with graph.sample or "
    "inside the graph's scope, give it to graph.score first, or detach() the parameters to treat "
    "it as data"};
inline constexpr Message kSamplerInFunction{
    "sampler-in-function",
    "the gradient may be biased: it was called inside a reentrant checkpoint or a custom autograd "
    "Function, where it cannot be scored; checkpoint with use_reentrant=False, or draw outside, "
    "with StraightThrough if you mean that"};
inline constexpr Message kCostWithoutGrad{
    "cost-without-grad",
    "it was called under no_grad or inside a reentrant checkpoint, so the cost's own gradient is "
    "lost; call it with gradients on, and checkpoint with use_reentrant=False"};
inline constexpr Message kEvidenceInFunction{
    "evidence-in-function",
    "it was called inside a reentrant checkpoint, so its gradient is lost; checkpoint with "
    "use_reentrant=False"};
inline constexpr Message kMergedAway{
    "merged-away",
    "merge left out a state of probability 0, though that probability has a derivative, which is "
    "lost; call merge outside the checkpoint"};
inline constexpr Message kMaskedNan{
    "masked-nan",
    "a gradient is NaN or infinite, as $0 is at an index that is masked or has weight 0: that "
    "clears the value, but not autograd's 0 * NaN; replace the bad inputs with where() before "
    "computing with them"};

// Reports of a gradient of something else.
inline constexpr Message kGivenWithPath{
    "given-with-path",
    "the gradient through '$0' may be counted twice: it is scored, and a cost also has a gradient "
    "through its value; compute costs from what score() returns"};
inline constexpr Message kScoredStraightThrough{
    "scored-straight-through",
    "the gradient through '$0' may be counted twice: the scope scores this draw, and the code also "
    "passes a gradient straight through it; remove that, or draw with graph.sample and "
    "StraightThrough"};
inline constexpr Message kCriticWithPath{
    "critic-with-path",
    "the gradient may be biased: the $1 for '$0' has a differentiable path to an earlier draw, "
    "along which its loss would train the model; compute it from state.detach()"};
inline constexpr Message kSingleStep{
    "single-step",
    "the $1 of '$0' looks ahead, as with a discount or a gae_lambda, but only one step, since none "
    "of the plates [$2] is ordered; make the plate of time with ordered set"};
inline constexpr Message kUnsharedPlate{
    "unshared-plate",
    "the cost '$0' and the draw '$1' each have a plate of their own named '$2', so every index of "
    "the cost is credited to every index of the draw; make one Plate, and use it for both"};
inline constexpr Message kObservesAll{
    "observes-all",
    "each index of the plate $0 observes all $1 values; hide their first dimension as that plate, "
    "with independent(), or expand() them along it"};
inline constexpr Message kUnusedEvidence{
    "unused-evidence",
    "the evidence '$0' counts for nothing, since costs are not conditioned on it; add "
    "-log_marginal() as a cost, after the last observation and with gradients on"};
inline constexpr Message kSharedDraw{
    "shared-draw",
    "the $2 draw '$0' lacks the plate $1 of this evidence, so all its indices would "
    "share one outcome; give sample() that plate in its plates, for an outcome each, or no plates "
    "at all, as in plates=[], to share it"};
inline constexpr Message kSampledInMarginal{
    "sampled-in-marginal",
    "the evidence depends on the draw '$0', which has finitely many outcomes but was given no "
    "estimator, so it is sampled and not summed out; draw it with graph.sample and Marginalize, or "
    "with ScoreFunction to keep it outside the logarithm"};
inline constexpr Message kGuideInMarginal{
    "guide-in-marginal",
    "a cost has the log_prob of '$0', as for a guide's draw, yet log_marginal() sums that draw out "
    "inside the logarithm, as the model's; draw a guide with Enumerate; for a penalty on the "
    "model's own draw, use its distribution's log_prob"};
inline constexpr Message kNeverEntered{
    "never-entered", "a $0 was made but never entered, so it does nothing; write `with graph.$1:`"};

// Errors of an estimator that would be biased.
inline constexpr Message kMixedLanes{
    "mixed-lanes",
    "Coupled would be biased, because the cost depends on a reduction over the lanes of '$0', "
    "which are alternatives to one path and no samples; leave their plate on the cost, and log "
    "with average()"};
inline constexpr Message kMixedSamples{
    "mixed-samples",
    "$1 would be biased, because the cost depends on a reduction over the samples of '$0', which "
    "are not independent draws of equal weight; leave their plate on the cost, and log with "
    "average(), or draw with ScoreFunction; for -log of a probability, draw with Marginalize, and "
    "use factor() and log_marginal()"};
inline constexpr Message kCutPath{
    "cut-path",
    "$1 would be biased, because the cost has no differentiable path to '$0', which reaches it "
    "only through a comparison, an integer, rounding, a black box or item(); draw with "
    "ScoreFunction; to stop the gradient on purpose, detach() the value, and log it with "
    "average()"};
inline constexpr Message kDetachedCost{
    "detached-cost",
    "$1 would be biased, because it needs the cost's true gradient, and a value that depends on "
    "'$0' was detached; draw with Relax or ScoreFunction"};

// Errors of features that do not combine.
inline constexpr Message kTwoTimes{"two-times",
                                   "the draw has two ordered plates, $0 and $1, so no one order of "
                                   "steps; flatten the two dimensions into one plate"};
inline constexpr Message kWeightsOverTime{
    "weights-over-time",
    "costs cannot add up along $0 while the weights of the plate $1 vary over it; make that draw "
    "with ScoreFunction"};
inline constexpr Message kBelowMarginalized{
    "below-marginalized",
    "$0 cannot depend on the marginalized draw '$1'; make that draw with ScoreFunction, or this "
    "one with graph.sample, ScoreFunction and the default baseline"};
inline constexpr Message kGivenInLanes{
    "given-in-lanes",
    "a given value cannot differ between the lanes of Coupled; draw it with graph.sample, or the "
    "earlier ones with ScoreFunction"};
inline constexpr Message kBelowLanes{"below-lanes",
                                     "$0 cannot depend on a draw made with Coupled; make this one "
                                     "with Coupled, ScoreFunction or Pathwise"};
inline constexpr Message kLanesBelowMarginalized{
    "lanes-below-marginalized",
    "Coupled cannot depend on the marginalized draw '$0'; make both draws with Coupled, or both "
    "with Marginalize"};
inline constexpr Message kMergeOfBoth{"merge-of-both",
                                      "state depends on the marginalized draw '$0' and on one made "
                                      "with Coupled; merge the two parts apart"};
inline constexpr Message kEvidenceOfBoth{
    "evidence-of-both",
    "the evidence depends on a draw made with Coupled, beside the marginalized draw '$0'; make "
    "that first draw with ScoreFunction or Marginalize"};
inline constexpr Message kWeightsOverLanes{
    "weights-over-lanes",
    "the weights of the plate $0 differ between the lanes of Coupled; multiply the cost by them, "
    "on a plate without weights"};
inline constexpr Message kMaskedBeams{
    "masked-beams", "a mask cannot follow the beams of a search; end its sequences with end_token"};
inline constexpr Message kCostOnParticles{
    "cost-on-particles",
    "the cost '$0' has or reduces the particles, which resample() or expect() has made a filter's, "
    "so that they stand neither for the prior nor for the posterior; give add_cost "
    "graph.expect(value), the posterior mean, or add the cost in a graph that does not filter"};
inline constexpr Message kReducedParticles{
    "reduced-particles",
    "it depends on a reduction of '$0' over the particles, whose weights and ancestors that "
    "ignores; use graph.expect(value)"};
inline constexpr Message kBesideParticles{
    "beside-particles",
    "a particle filter cannot take the draw '$0' by $1, $2; draw it with graph.sample and no "
    "estimator, or with one sample of Pathwise, ScoreFunction or Smoothed"};
inline constexpr Message kAcrossResampling{
    "across-resampling",
    "it depends on the marginalized draw '$0' from before a resample(), which sums such draws out; "
    "draw a state that lasts with the particles, without Marginalize"};
inline constexpr Message kJoinedFilters{
    "joined-filters",
    "each index of the plate $1 has a filter of its own, but this depends on the draw '$0', which "
    "they share or which was reduced along that plate; give sample() that plate in its plates; for "
    "one joint filter, make the plate a dimension of the state"};
inline constexpr Message kRuleWithCorrection{
    "rule-with-correction",
    "$0 replaces the costs that the correction of $1 is for; give a Draw only one of the two"};

}  // namespace aleator::internal

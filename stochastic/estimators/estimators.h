// Includes every estimator and baseline. docs/estimators.md says which to choose.
#pragma once

#include "aleator/stochastic/estimators/advantage.h"
#include "aleator/stochastic/estimators/arm.h"
#include "aleator/stochastic/estimators/coupled.h"
#include "aleator/stochastic/estimators/critic.h"
#include "aleator/stochastic/estimators/deduplicated.h"
#include "aleator/stochastic/estimators/disarm.h"
#include "aleator/stochastic/estimators/doubly_reparameterized.h"
#include "aleator/stochastic/estimators/enumerate.h"
#include "aleator/stochastic/estimators/gumbel_entmax.h"
#include "aleator/stochastic/estimators/gumbel_softmax.h"
#include "aleator/stochastic/estimators/gumbel_sparsemax.h"
#include "aleator/stochastic/estimators/importance_sampling.h"
#include "aleator/stochastic/estimators/indecater.h"
#include "aleator/stochastic/estimators/lax.h"
#include "aleator/stochastic/estimators/learned.h"
#include "aleator/stochastic/estimators/marginalize.h"
#include "aleator/stochastic/estimators/measure_valued.h"
#include "aleator/stochastic/estimators/pathwise.h"
#include "aleator/stochastic/estimators/rebar.h"
#include "aleator/stochastic/estimators/reinmax.h"
#include "aleator/stochastic/estimators/relax.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/estimators/smoothed.h"
#include "aleator/stochastic/estimators/stochastic_beam_search.h"
#include "aleator/stochastic/estimators/straight_through.h"
#include "aleator/stochastic/estimators/sum_and_sample.h"
#include "aleator/stochastic/estimators/unordered_set.h"
#include "aleator/stochastic/estimators/vimco.h"
#include "aleator/stochastic/estimators/without_replacement.h"

namespace aleator::internal {

// The models on which the checker tries an estimator: none, those with few draws, or chains too.
// Unless it is taken as it is, its options must have `samples`.
enum class Fit : uint8_t { kNever, kFewDraws, kFewDrawsAsItIs, kChains, kChainsAsItIs };

template <class Type, Fit kFit>
struct Listed {};

// The one list of estimators. The checker's candidates and the Python classes come from it.
template <class Visit>
void for_each_estimator(Visit visit) {
  using enum Fit;
  [&]<class... Types, Fit... kFits>(Listed<Types, kFits>... /*all*/) {
    (visit.template operator()<Types, kFits>(), ...);
  }(Listed<ScoreFunction, kChains>(), Listed<Pathwise, kChains>(),
    Listed<Enumerate, kChainsAsItIs>(), Listed<Marginalize, kChainsAsItIs>(),
    Listed<Coupled, kChainsAsItIs>(), Listed<StochasticBeamSearch, kChainsAsItIs>(),
    Listed<Relax, kChains>(), Listed<Lax, kChains>(), Listed<Arm, kFewDraws>(),
    Listed<DisArm, kFewDraws>(), Listed<Rebar, kFewDraws>(), Listed<Indecater, kFewDrawsAsItIs>(),
    Listed<MeasureValued, kFewDrawsAsItIs>(), Listed<Deduplicated, kFewDraws>(),
    Listed<UnorderedSet, kFewDraws>(), Listed<WithoutReplacement, kFewDraws>(),
    Listed<SumAndSample, kFewDraws>(), Listed<Vimco, kFewDraws>(),
    Listed<DoublyReparameterized, kFewDraws>(), Listed<ImportanceSampling, kNever>(),
    Listed<Smoothed, kChains>(), Listed<StraightThrough, kChains>(), Listed<ReinMax, kChains>(),
    Listed<GumbelSoftmax, kChains>(), Listed<GumbelSparsemax, kChains>(),
    Listed<GumbelEntmax, kChains>());
}

}  // namespace aleator::internal

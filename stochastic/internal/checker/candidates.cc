#include "aleator/stochastic/internal/checker/candidates.h"

#include "aleator/stochastic/estimators/estimators.h"
#include "aleator/stochastic/internal/checker/reference.h"

namespace aleator::internal {
namespace {

// Samples multiply from draw to draw, so only a model with few draws is given several.
constexpr int64_t kFewDraws = 2;
constexpr int64_t kSeveralSamples = 4;
// Times the quickest.
constexpr double kSlowestTrial = 50;

struct Kind {
  Candidate (*make)(int64_t samples);
  // Whether it can draw one value at a time, or else keeps a chain small in its own way.
  bool suits_chains;
  bool takes_samples = true;
};

template <class Type, Fit kFit>
Candidate make_listed(int64_t samples) {
  if constexpr (kFit == Fit::kFewDraws || kFit == Fit::kChains) {
    return Type(typename Type::Options{.samples = samples});
  } else {
    return Type();
  }
}

// Where the first fails, its error is the one to show.
std::vector<Kind> all_kinds() {
  std::vector<Kind> kinds;
  for_each_estimator([&]<class Type, Fit kFit>() {
    if constexpr (kFit != Fit::kNever) {
      kinds.push_back({&make_listed<Type, kFit>, kFit == Fit::kChains || kFit == Fit::kChainsAsItIs,
                       kFit == Fit::kFewDraws || kFit == Fit::kChains});
    }
  });
  const auto with_moving_average = [](int64_t /*samples*/) {
    return Candidate(ScoreFunction(1, MovingAverage()), "ScoreFunction with MovingAverage");
  };
  kinds.insert(kinds.begin() + 1, {with_moving_average, true, false});
  return kinds;
}

struct Trial {
  Fitting::Entry entry;
  Usage usage;
  double seconds = 0;
  std::optional<std::string> error;
  std::exception_ptr foreign;
};

Trial try_kind(const Kind& kind, int64_t samples, const Experiment& experiment,
               const OnEstimator& on_estimator) {
  Trial trial{{kind.make(samples), kind.takes_samples ? samples : 1}};
  if (on_estimator) on_estimator(trial.entry.candidate.estimator);
  Experiment small = experiment.small();
  // The model may rely on having particles.
  if (experiment.particles > 1) small.particles = 2;
  const double start = seconds_now();
  trial.error =
      error_of([&] { trial.usage.find(small, *trial.entry.candidate.estimator); }, &trial.foreign);
  trial.seconds = seconds_now() - start;
  return trial;
}

}  // namespace

Fitting fitting_estimators(const Experiment& experiment, const OnEstimator& on_estimator) {
  const std::vector<Kind> kinds = all_kinds();
  // This also warms up whatever is slow on first use.
  Trial first = try_kind(kinds[0], 1, experiment, on_estimator);
  const int64_t scored_draws = first.usage.draws;
  if (first.error && experiment.particles <= 1) {
    // Its objective may depend on their number, so that cannot be chosen for each estimator.
    const Experiment two{experiment.model, experiment.parameters, 2};
    TORCH_CHECK(try_kind(kinds[0], 1, two, on_estimator).error,
                "check_estimators: the model needs several particles; give the number that you "
                "train with as particles");
  }
  if (first.error)
    first = try_kind({&make_listed<Pathwise, Fit::kChains>}, 1, experiment, on_estimator);
  TORCH_CHECK(first.error || first.usage.draws > 0, "check_estimators: the model makes no draw ",
              "with the estimator that it is given; pass that to graph.sample");
  const bool is_chain = std::max(scored_draws, first.usage.draws) > kFewDraws;
  Fitting fitting;
  std::vector<Trial> trials;
  for (const Kind& kind : kinds) {
    if (is_chain && !kind.suits_chains) {
      fitting.left_out.emplace_back(kind.make(kSeveralSamples).name,
                                    "its samples would multiply from draw to draw");
      continue;
    }
    Trial trial = try_kind(kind, is_chain ? 1 : kSeveralSamples, experiment, on_estimator);
    // A draw that steers a branch must have one value.
    if (trial.error && trial.entry.samples > 1 && kind.suits_chains)
      trial = try_kind(kind, 1, experiment, on_estimator);
    // A Python exception keeps all the tensors of the run that raised it.
    if (!trials.empty()) trial.foreign = nullptr;
    trials.push_back(std::move(trial));
  }
  double quickest = kInf;
  bool any_eliminated = false;
  bool any_reduced = false;
  for (const Trial& trial : trials) {
    if (trial.error) continue;
    quickest = std::min(quickest, trial.seconds);
    any_eliminated |= trial.usage.is_eliminated;
    any_reduced |= !trial.usage.reduced.empty();
  }
  if (quickest == kInf && trials[0].foreign) std::rethrow_exception(trials[0].foreign);
  TORCH_CHECK(quickest < kInf, "check_estimators: the model fails under every estimator; under ",
              "ScoreFunction: ", trials[0].error.value_or(""));
  for (Trial& trial : trials) {
    const Usage& usage = trial.usage;
    if (!trial.error &&
        (any_eliminated ? !usage.is_eliminated : any_reduced && usage.reduced.empty()))
      trial.error = "it would give the model another objective";
    if (!trial.error && !usage.is_eliminated &&
        trial.seconds > std::max(0.1, kSlowestTrial * quickest))
      trial.error = "it is too slow";
    if (trial.error) {
      fitting.left_out.emplace_back(trial.entry.candidate.name, *trial.error);
    } else {
      fitting.entries.push_back(std::move(trial.entry));
    }
  }
  return fitting;
}

}  // namespace aleator::internal

#include "aleator/stochastic/checker.h"

#include <ATen/core/grad_mode.h>
#include <absl/strings/str_format.h>
#include <unistd.h>

#include <iostream>

#include "aleator/dispatch/internal/text.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/estimators/enumerate.h"
#include "aleator/stochastic/estimators/marginalize.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/internal/checker/candidates.h"
#include "aleator/stochastic/internal/checker/given_words.h"
#include "aleator/stochastic/internal/checker/judge.h"
#include "aleator/stochastic/internal/checker/reference.h"

namespace aleator {

using namespace internal;

namespace {

using Model = std::function<void(Graph&, const Estimator&)>;

constexpr const char* kDisagreement =
    "it disagrees with central differences; either the model has a jump or a path that the graph "
    "cannot see, or the two differ on purpose, as they do through detach(), for a baseline's own "
    "loss, and for what is narrower than their step; to tell which, leave such parameters out, "
    "give a smaller step, or give ScoreFunction as the reference";

// Why there is no reference.
struct Failure {
  [[noreturn]] void raise(const std::string& under, const std::string& more = "") const {
    if (foreign) std::rethrow_exception(foreign);
    TORCH_CHECK(false, "check_estimators: the model fails under ", under, " (",
                message.value_or(""), ")", more,
                "; give a reference: the gradients, or an estimator such as ScoreFunction");
  }

  std::optional<std::string> message;
  std::exception_ptr foreign;
};

class Checker {
 public:
  Checker(Experiment experiment, const CheckOptions& options)
      : experiment_(std::move(experiment)),
        options_(options),
        end_(seconds_now() + options.seconds) {
    for (const at::Tensor& parameter : experiment_.parameters) {
      epsilon_ = std::max(epsilon_, epsilon_of(parameter.scalar_type()));
    }
  }

  CheckReport check_all(const std::vector<Candidate>& candidates) {
    std::vector<Outcome> outcomes;
    for (const Candidate& candidate : candidates) {
      left_ = candidates.size() - outcomes.size();
      start_turn(absl::StrFormat("%d/%d %s", outcomes.size() + 1, candidates.size(),
                                 printable(candidate.name)),
                 static_cast<double>(left_));
      const bool is_over = is_overdue() && seconds_now() > end_ + options_.seconds * kGrace &&
                           std::ranges::any_of(outcomes, &Outcome::reference);
      outcomes.push_back(is_over ? refused(candidate, "no time was left for it; raise seconds")
                                 : check(candidate));
    }
    const auto judged = std::ranges::find_if(outcomes, &Outcome::reference);
    const Reference& reference =
        judged != outcomes.end() ? *judged->reference : reference_for({}, Enumerate());
    if (options_.progress && last_shown_ > 0) options_.progress("");
    const bool is_judged = judged != outcomes.end();
    CheckReport report{is_judged ? judged->check.reference : reference.mean(),
                       is_judged ? judged->check.reference_error : reference.error()};
    report.directions = reference.directions();
    report.reference_method = reference.description();
    report.budget = options_.budget;
    choose_best(std::move(outcomes), report);
    return report;
  }

 private:
  static constexpr int64_t kFirstLook = 500;
  // Sampled draws may agree a few times by chance.
  static constexpr int64_t kTrialRuns = 100;
  // With fewer, nothing is concluded.
  static constexpr int64_t kFewestRuns = 20;
  // The share by which a turn may run over, to reach that many.
  static constexpr double kGrace = 0.25;

  bool is_fixed() const { return options_.runs != CheckOptions::kUntilDecided; }
  bool is_late() const { return !is_fixed() && seconds_now() > deadline_; }
  bool is_overdue() const {
    return !is_fixed() && seconds_now() > deadline_ + (deadline_ - start_) * kGrace;
  }
  bool must_stop(double runs) const {
    return runs >= kFewestRuns ? is_late() : runs >= 2 && is_overdue();
  }
  bool chooses_particles() const { return options_.particles == CheckOptions::kChooseParticles; }
  Experiment with_particles(int64_t particles) const {
    return {experiment_.model, experiment_.parameters, particles};
  }

  // The measurement gets one of this many equal parts of the time that is left.
  void start_turn(std::string label, double parts) {
    label_ = std::move(label);
    start_ = seconds_now();
    deadline_ = start_ + (end_ - start_) / parts;
  }

  void show_progress(double runs) {
    constexpr double kPause = 0.2;
    constexpr int kWidth = 20;
    if (!options_.progress || seconds_now() < std::max(last_shown_, start_) + kPause) return;
    last_shown_ = seconds_now();
    const double share = is_fixed() ? runs / static_cast<double>(options_.runs)
                                    : (seconds_now() - start_) / (deadline_ - start_);
    const int done = static_cast<int>(std::clamp(share, 0.0, 1.0) * kWidth);
    options_.progress(absl::StrFormat("[%s%s] %s: %.0f runs", std::string(done, '#'),
                                      std::string(kWidth - done, '.'), label_, runs));
  }

  void run_to(int64_t runs, Measurement& measured, int64_t particles) {
    const Experiment experiment = with_particles(particles);
    while (measured.gradient.count() < runs && !must_stop(measured.gradient.count())) {
      measured.run(experiment);
      show_progress(measured.gradient.count());
    }
  }

  // An exact gradient gains nothing from more than one.
  int64_t particles_for(const Measurement& blank) const {
    if (!chooses_particles()) return options_.particles;
    Measurement trial = blank;
    for (int run = 0; run < 4; ++run) {
      trial.run(with_particles(1));
      // The search takes about as many runs as a finding does.
      if (!is_fixed() &&
          (run + 1) * (deadline_ - start_) < 2 * kFewestRuns * (seconds_now() - start_) && run > 0)
        return 1;
    }
    const std::string name = blank.estimator->name();
    if ((name == "Enumerate" || name == "Marginalize") &&
        !trial.gradient.variance().any().item<bool>())
      return 1;
    // Enough for a standard error.
    constexpr double kRuns = 50;
    return cheap_particles([&](int64_t particles) { trial.run(with_particles(particles)); },
                           std::min(0.8 * options_.budget, (deadline_ - start_) / kRuns));
  }

  // Until its error is a small part of the tolerance, or for up to half the time.
  Reference by_differences(const Estimator& estimator) {
    const std::string label = label_;
    start_turn("central differences", 2);
    Differences differences(with_particles(options_.particles), estimator, options_);
    const auto is_done = [&] {
      const Moments& derivatives = differences.derivatives();
      if (is_fixed()) return derivatives.count() >= static_cast<double>(options_.runs);
      if (must_stop(derivatives.count())) return true;
      return derivatives.count() >= kTrialRuns && differences.is_informative().all().item<bool>() &&
             (differences.error().norm() < options_.tolerance / 16 * derivatives.mean().norm())
                 .item<bool>();
    };
    while (!is_done()) {
      differences.run();
      show_progress(differences.derivatives().count());
    }
    start_turn(label, static_cast<double>(left_));
    return {.differences = std::move(differences)};
  }

  // Nullopt if the model fails in every way, which `failure` then says.
  std::optional<Reference> by_estimator(const Usage& usage, const Estimator& candidate,
                                        const Estimator* given, Failure& failure) {
    for (Measurement& way : ways_to_reference(usage, candidate, given)) {
      int64_t particles = 1;
      failure.message = error_of(
          [&] {
            particles = particles_for(way);
            run_to(std::min(kTrialRuns, options_.runs), way, particles);
          },
          &failure.foreign);
      if (!failure.message)
        return Reference{.measured = std::move(way),
                         .particles = particles,
                         .takes_plain_samples = given == nullptr && !usage.reduced.empty()};
    }
    return std::nullopt;
  }

  bool is_too_large(const Estimator& exact) const {
    const auto error = error_of([&] { Measurement{&exact}.run(experiment_.small()); });
    return error && error->find("past the limit of") != std::string::npos;
  }

  // The same for all estimators: exact if that is cheap, and otherwise by differences.
  Reference shared_reference(const Usage& usage, const Estimator& candidate) {
    static const auto* const enumerate = new Enumerate();
    static const auto* const marginalize = new Marginalize();
    static const auto* const score = new ScoreFunction();
    if (options_.differences) return by_differences(*score);
    Failure exactly;
    Failure otherwise;
    std::optional<Reference> found;
    const bool is_large = is_too_large(*enumerate);
    if (!is_large) found = by_estimator(usage, candidate, enumerate, exactly);
    // With evidence, it would give another objective.
    if (!found && !usage.observes && !is_too_large(*marginalize))
      found = by_estimator(usage, candidate, marginalize, otherwise);
    if (!found) otherwise.message = error_of([&] { found = by_differences(*score); });
    if (!found && is_large) found = by_estimator(usage, candidate, enumerate, exactly);
    if (found) return std::move(*found);
    exactly.raise("Enumerate",
                  c10::str(" and by central differences (", otherwise.message.value_or(""), ")"));
  }

  Reference& reference_for(const Usage& usage, const Estimator& candidate) {
    const bool is_own = options_.reference.empty() && !options_.reference_estimator &&
                        (!usage.reduced.empty() || usage.is_eliminated);
    const auto [place, is_new] = references_.try_emplace(is_own ? &candidate : nullptr);
    Reference& reference = place->second;
    if (!is_new) return reference;
    if (!options_.reference.empty()) return reference = {joined(options_.reference)};
    const Estimator* given =
        options_.reference_estimator ? options_.reference_estimator->estimator.get() : nullptr;
    if (given == nullptr && !is_own) return reference = shared_reference(usage, candidate);
    if (options_.differences) return reference = by_differences(candidate);
    Failure failure;
    if (std::optional<Reference> found = by_estimator(usage, candidate, given, failure))
      return reference = std::move(*found);
    failure.raise(given != nullptr ? given->name() : "the score function");
  }

  static Outcome refused(const Candidate& candidate, const std::string& error) {
    return {{.name = candidate.name,
             .error = error,
             .biased_by_design = candidate.estimator->biased()}};
  }

  // Once for all the estimators, in up to a quarter of the first one's turn.
  const std::string& false_word_in(const Experiment& experiment, const Estimator& estimator) {
    constexpr int64_t kMostRuns = 1000;
    const double until = seconds_now() + (deadline_ - start_) / 4;
    if (false_word_) return *false_word_;
    return false_word_.emplace(
        false_word(experiment, estimator, options_.false_alarms, [&](int64_t runs) {
          return runs < std::min(kMostRuns, options_.runs) && (is_fixed() || seconds_now() < until);
        }));
  }

  Outcome check(const Candidate& candidate) {
    const Estimator& estimator = *candidate.estimator;
    EstimatorCheck result{.name = candidate.name, .biased_by_design = estimator.biased()};
    Usage usage;
    std::string untrue;
    Measurement measured{&estimator};
    if (const auto error = error_of([&] {
          result.particles = particles_for(measured);
          const Experiment experiment = with_particles(result.particles);
          usage.find(experiment, estimator);
          if (usage.has_given) untrue = false_word_in(experiment, estimator);
          for (Measurement warmup{&estimator};
               warmup.gradient.count() + 1 < options_.warmup && !is_late();)
            warmup.run(experiment);
        })) {
      return refused(candidate, *error);
    }
    Reference& reference = reference_for(usage, estimator);
    measured.directions = reference.directions();
    // The looks share the false alarms: 1/2, 1/6, 1/12 and so on.
    for (int64_t look = 1, runs = is_fixed() ? options_.runs : kFirstLook;; ++look, runs *= 2) {
      if (const auto error = error_of([&] { run_to(runs, measured, result.particles); }))
        return refused(candidate, *error);
      if (reference.is_sampled()) run_to(runs, *reference.measured, reference.particles);
      const double share = is_fixed() ? 1 : 1 / static_cast<double>(look * (look + 1));
      judge(measured, reference, options_, epsilon_, share * options_.false_alarms, result);
      if (is_fixed() || result.finding != Finding::kInconclusive || is_late()) break;
    }
    result.runs = static_cast<int64_t>(measured.gradient.count());
    result.variance = measured.gradient.variance().sum().item<double>();
    const auto middle = measured.seconds.begin() + result.runs / 2;
    std::ranges::nth_element(measured.seconds, middle);
    result.seconds = *middle;
    result.variance_times_seconds = result.variance * result.seconds;
    // The reference may have lost the same gradient.
    result.note = measured.warning.empty() ? usage.other_bias : measured.warning;
    result.reference_method = reference.description();
    if (!is_fixed() && std::min(measured.gradient.count(), reference.runs()) < kFewestRuns)
      result.finding = Finding::kInconclusive;
    if (result.finding == Finding::kBiased && result.note.empty()) result.note = usage.other_doubt;
    if (reference.differences && result.finding == Finding::kBiased && result.note.empty() &&
        estimator.guarantee() != Guarantee::kNone) {
      result.note = kDisagreement;
      if (estimator.guarantee() == Guarantee::kAnyCost) result.finding = Finding::kInconclusive;
    }
    if (!untrue.empty()) {
      result.finding = Finding::kBiased;
      result.note = untrue;
    }
    if (!measured.warning.empty() && result.finding == Finding::kUnbiased)
      result.finding = Finding::kInconclusive;
    return {std::move(result), std::move(measured), &reference};
  }

  Experiment experiment_;
  CheckOptions options_;
  double end_;
  double epsilon_ = 0;
  // By the estimator whose number of samples makes the objective its own; null for all others.
  std::map<const Estimator*, Reference> references_;
  std::optional<std::string> false_word_;
  // How many estimators have yet to finish their turn.
  size_t left_ = 1;
  std::string label_;
  double start_ = 0;
  double deadline_ = std::numeric_limits<double>::infinity();
  double last_shown_ = 0;
};

void check_arguments(const Model& model, const std::vector<at::Tensor>& parameters,
                     const CheckOptions& options) {
  constexpr std::string_view kName = "check_estimators";
  TORCH_CHECK(model != nullptr, kName, ": model is empty");
  int64_t elements = 0;
  for (const at::Tensor& parameter : parameters) {
    TORCH_CHECK(parameter.defined() && is_plain(parameter) && parameter.is_floating_point() &&
                    parameter.requires_grad(),
                kName, ": each of the parameters must be a plain, real tensor that requires grad");
    elements += parameter.numel();
  }
  TORCH_CHECK(elements > 0, kName, ": parameters is empty; give the tensors to differentiate by");
  const auto matches = [](const at::Tensor& gradient, const at::Tensor& parameter) {
    return gradient.defined() && is_plain(gradient) && gradient.sizes() == parameter.sizes() &&
           always_in(gradient, kFinite);
  };
  TORCH_CHECK(
      options.reference.empty() || std::ranges::equal(options.reference, parameters, matches),
      kName, ": reference must hold one finite gradient for each parameter, of its shape");
  TORCH_CHECK(options.reference.empty() || !options.reference_estimator, kName,
              ": reference and reference_estimator are both given; give one");
  TORCH_CHECK(
      !options.reference_estimator || !options.reference_estimator->estimator->biased(), kName,
      ": the reference estimator is biased by design; give an unbiased one, such as ScoreFunction");
  positive(kName, "seconds", options.seconds);
  at_least(2, kName, "runs", options.runs);
  at_least(0, kName, "warmup", options.warmup);
  if (options.particles != CheckOptions::kChooseParticles)
    at_least(1, kName, "particles", options.particles);
  TORCH_CHECK(!options.differences || (options.reference.empty() && !options.reference_estimator),
              kName, ": differences and another reference are both asked for; give one");
  if (options.step) positive(kName, "step", *options.step);
  at_least(1, kName, "directions", options.directions);
  positive(kName, "budget", options.budget);
  not_negative(kName, "tolerance", options.tolerance);
  not_negative(kName, "absolute_tolerance", options.absolute_tolerance);
  TORCH_CHECK(options.false_alarms > 0 && options.false_alarms < 1, kName,
              ": false_alarms must lie in (0, 1), but is ", options.false_alarms);
}

}  // namespace

Candidate::Candidate(std::shared_ptr<const Estimator> estimator, std::string name)
    : estimator(std::move(estimator)), name(std::move(name)) {
  TORCH_CHECK(this->estimator != nullptr, "Candidate: the estimator is null");
  if (this->name.empty()) this->name = this->estimator->name();
}

CheckReport check_estimators(const Model& model, const std::vector<at::Tensor>& parameters,
                             const std::vector<Candidate>& candidates,
                             const CheckOptions& options) {
  check_arguments(model, parameters, options);
  const at::AutoGradMode gradients(true);
  return Checker({&model, parameters, options.particles}, options).check_all(candidates);
}

CheckReport check_estimators(const Model& model, const std::vector<at::Tensor>& parameters,
                             std::nullopt_t /*candidates*/, const CheckOptions& options) {
  return check_fitting(model, parameters, options, nullptr);
}

CheckReport internal::check_fitting(const Model& model, const std::vector<at::Tensor>& parameters,
                                    const CheckOptions& options, const OnEstimator& on_estimator) {
  check_arguments(model, parameters, options);
  const at::AutoGradMode gradients(true);
  const Experiment experiment{&model, parameters, options.particles};
  Checker checker(experiment, options);
  Fitting fitting = fitting_estimators(experiment, on_estimator);
  std::vector<Candidate> candidates;
  candidates.reserve(fitting.entries.size());
  for (const Fitting::Entry& entry : fitting.entries) candidates.push_back(entry.candidate);
  CheckReport report = checker.check_all(candidates);
  for (size_t i = 0; i < candidates.size(); ++i) {
    report.checks[i].samples = fitting.entries[i].samples;
    if (report.best && report.best->name == candidates[i].name) report.best = report.checks[i];
  }
  report.left_out = std::move(fitting.left_out);
  std::erase_if(report.checks, [&](const EstimatorCheck& check) {
    if (check.finding == Finding::kRefused) report.left_out.emplace_back(check.name, check.error);
    return check.finding == Finding::kRefused;
  });
  return report;
}

void show_on_terminal(const std::string& line) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << "\r\x1b[K" << line << std::flush;
}

}  // namespace aleator

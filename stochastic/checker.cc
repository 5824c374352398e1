#include "aleator/stochastic/checker.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/special_ndtri.h>
#include <absl/strings/str_format.h>
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/trace/internal/text.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/estimators/enumerate.h"
#include "aleator/stochastic/internal/checker/reference.h"

namespace aleator {
namespace {

using internal::Measurement;
using Model = std::function<void(Graph&, const Estimator&)>;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The message of whatever `action` throws, but for an interrupt; or nullopt.
// An error that is not torch's or ours is also put in `foreign`.
std::optional<std::string> error_of(c10::function_ref<void()> action,
                                    std::exception_ptr* foreign = nullptr) {
  try {
    action();
  } catch (const c10::Error& error) {
    return error.msg();
  } catch (const std::exception& error) {
    if (internal::host.is_interrupt(error)) throw;
    if (foreign != nullptr) *foreign = std::current_exception();
    const std::string_view message = error.what();
    // Python's traceback follows a blank line.
    return std::string(message.substr(0, message.find("\n\nAt:")));
  }
  return std::nullopt;
}

struct Reference {
  at::Tensor mean() const { return measured ? measured->gradient.mean() : given; }
  at::Tensor error() const {
    return measured ? measured->gradient.standard_error() : at::zeros_like(given);
  }
  bool is_sampled() const {
    return measured && measured->gradient.variance().max().item<double>() > 0;
  }
  double cost() const { return measured ? measured->cost.mean().item<double>() : internal::kNan; }

  at::Tensor given;
  std::optional<Measurement> measured;
};

// Compares one estimator's measurement with its reference.
class Judge {
 public:
  Judge(const Measurement& measured, const Reference& reference, const CheckOptions& options,
        double epsilon)
      : measured_(&measured),
        reference_(reference.mean()),
        reference_error_(reference.error()),
        exact_cost_(reference.cost()),
        options_(&options),
        epsilon_(epsilon) {}

  void fill(EstimatorCheck& result, double false_alarms) const {
    result.reference = reference_;
    result.reference_error = reference_error_;
    result.mean = measured_->gradient.mean();
    result.standard_error = measured_->gradient.standard_error();
    const double limit = threshold(false_alarms);
    const double size = reference_.norm().item<double>();
    const at::Tensor distance = result.mean - reference_;
    const at::Tensor error = result.standard_error.hypot(reference_error_);
    // No mean is known better than rounding, or than one more run could move it.
    const double floor = std::max(rounding() + size / measured_->gradient.count(),
                                  options_->absolute_tolerance / limit) +
                         std::numeric_limits<double>::min();
    result.z = distance / error.clamp_min(floor);
    result.worst_z = result.z.abs().max().item<double>();
    const at::Tensor suspects = result.z.abs() > limit;
    if (suspects.any().item<bool>()) {
      result.finding = can_convict(suspects) ? Finding::kBiased : Finding::kInconclusive;
      return;
    }
    const double most = (distance.abs() + limit * error).norm().item<double>();
    const bool ruled_out = most <= options_->tolerance * size + options_->absolute_tolerance;
    result.finding = ruled_out ? Finding::kUnbiased : Finding::kInconclusive;
  }

 private:
  // The |z| that all the elements stay under but for a false alarm, widened as Student's t is.
  double threshold(double false_alarms) const {
    const double tail = false_alarms / 2 / static_cast<double>(reference_.numel());
    const double z = at::special_ndtri(at::scalar_tensor(tail, at::kDouble)).item<double>();
    const double freedom = measured_->gradient.count() - 1;
    return std::sqrt(freedom * std::expm1(z * z / (freedom - 0.5)));
  }

  // A rare outcome that was never drawn also looks like a precise, wrong mean.
  bool can_convict(const at::Tensor& suspects) const {
    constexpr double kEnough = 10;
    if ((suspects & (measured_->gradient.informative_runs() >= kEnough)).any().item<bool>())
      return true;
    if (!(suspects & (measured_->gradient.standard_error() <= rounding())).any().item<bool>())
      return false;
    // The gradient never changed. That is telling if the draws did, or if they are all there.
    return measured_->cost.informative_runs().item<double>() >= kEnough ||
           std::abs(measured_->cost.mean().item<double>() - exact_cost_) <=
               epsilon_ * std::abs(exact_cost_);
  }

  double rounding() const { return 64 * epsilon_ * reference_.abs().max().item<double>(); }

  const Measurement* measured_;
  at::Tensor reference_;
  at::Tensor reference_error_;
  double exact_cost_;
  const CheckOptions* options_;
  double epsilon_;
};

class Checker {
 public:
  Checker(const Model& model, const std::vector<at::Tensor>& parameters,
          const CheckOptions& options)
      : experiment_{&model, parameters, options.particles}, options_(options) {
    for (const at::Tensor& parameter : parameters) {
      epsilon_ = std::max(epsilon_, internal::epsilon_of(parameter.scalar_type()));
    }
  }

  CheckReport check_all(const std::vector<Candidate>& candidates) {
    CheckReport report;
    const double end = now() + options_.seconds;
    for (const Candidate& candidate : candidates) {
      start_ = now();
      deadline_ =
          start_ + (end - start_) / static_cast<double>(candidates.size() - report.checks.size());
      label_ = absl::StrFormat("%d/%d %s", report.checks.size() + 1, candidates.size(),
                               internal::printable(candidate.name));
      report.checks.push_back(check(candidate));
    }
    if (options_.progress && last_shown_ > 0) options_.progress("");
    const auto judged = std::ranges::find_if(
        report.checks, [](const EstimatorCheck& c) { return c.reference.defined(); });
    if (judged != report.checks.end())
      return {judged->reference, judged->reference_error, report.checks};
    const Reference& reference = reference_for({}, Enumerate());
    return {reference.mean(), reference.error(), report.checks};
  }

 private:
  static constexpr int64_t kFirstLook = 500;
  // Sampled draws may agree a few times by chance.
  static constexpr int64_t kTrialRuns = 100;
  static constexpr int64_t kFewestRuns = 20;

  bool is_fixed() const { return options_.runs != CheckOptions::kUntilDecided; }
  bool is_late() const { return !is_fixed() && now() > deadline_; }

  void show_progress(double runs) {
    constexpr double kPause = 0.2;
    constexpr int kWidth = 20;
    if (!options_.progress || now() < std::max(last_shown_, start_) + kPause) return;
    last_shown_ = now();
    const double share = is_fixed() ? runs / static_cast<double>(options_.runs)
                                    : (now() - start_) / (deadline_ - start_);
    const int done = static_cast<int>(std::clamp(share, 0.0, 1.0) * kWidth);
    options_.progress(absl::StrFormat("[%s%s] %s: %.0f runs", std::string(done, '#'),
                                      std::string(kWidth - done, '.'), label_, runs));
  }

  void run_to(int64_t runs, Measurement& measured) {
    while (measured.gradient.count() < runs &&
           !(is_late() && measured.gradient.count() >= kFewestRuns)) {
      measured.run(experiment_);
      show_progress(measured.gradient.count());
    }
  }

  Reference& reference_for(const internal::Usage& usage, const Estimator& candidate) {
    const bool is_own = options_.reference.empty() && !options_.reference_estimator &&
                        (!usage.reduced.empty() || usage.is_eliminated);
    const auto [place, is_new] = references_.try_emplace(is_own ? &candidate : nullptr);
    Reference& reference = place->second;
    if (!is_new) return reference;
    if (!options_.reference.empty()) return reference = {internal::joined(options_.reference)};
    const Estimator* given =
        options_.reference_estimator ? options_.reference_estimator->estimator.get() : nullptr;
    std::optional<std::string> error;
    std::exception_ptr foreign;
    for (Measurement& way : internal::ways_to_reference(usage, candidate, given)) {
      error = error_of([&] { run_to(std::min(kTrialRuns, options_.runs), way); }, &foreign);
      if (!error) return reference = {.measured = std::move(way)};
    }
    if (foreign) std::rethrow_exception(foreign);
    TORCH_CHECK(false, "check_estimators: the model fails under ",
                given != nullptr ? given->name()
                : is_own         ? "the score function"
                                 : "Enumerate",
                " (", *error,
                "); if it cannot be enumerated, give a reference: the gradients, or an estimator "
                "such as ScoreFunction");
  }

  EstimatorCheck check(const Candidate& candidate) {
    const Estimator& estimator = *candidate.estimator;
    EstimatorCheck result{.name = candidate.name, .biased_by_design = estimator.biased()};
    const auto refused = [&](const std::string& error) {
      return EstimatorCheck{
          .name = result.name, .error = error, .biased_by_design = result.biased_by_design};
    };
    internal::Usage usage;
    Measurement measured{&estimator};
    if (const auto error = error_of([&] {
          usage = internal::Usage::of(experiment_, estimator);
          for (Measurement warmup{&estimator}; warmup.gradient.count() + 1 < options_.warmup;)
            warmup.run(experiment_);
        })) {
      return refused(*error);
    }
    Reference& reference = reference_for(usage, estimator);
    // The looks share the false alarms: 1/2, 1/6, 1/12 and so on.
    for (int64_t look = 1, runs = is_fixed() ? options_.runs : kFirstLook;; ++look, runs *= 2) {
      if (const auto error = error_of([&] { run_to(runs, measured); })) return refused(*error);
      if (reference.is_sampled()) run_to(runs, *reference.measured);
      const double share = is_fixed() ? 1 : 1 / static_cast<double>(look * (look + 1));
      Judge(measured, reference, options_, epsilon_).fill(result, share * options_.false_alarms);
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
    if (!measured.warning.empty() && result.finding == Finding::kUnbiased)
      result.finding = Finding::kInconclusive;
    return result;
  }

  internal::Experiment experiment_;
  CheckOptions options_;
  double epsilon_ = 0;
  // By the estimator whose number of samples makes the objective its own; null for all others.
  std::map<const Estimator*, Reference> references_;
  std::string label_;
  double start_ = 0;
  double deadline_ = std::numeric_limits<double>::infinity();
  double last_shown_ = 0;
};

void check_arguments(const std::vector<at::Tensor>& parameters, const CheckOptions& options) {
  constexpr std::string_view kName = "check_estimators";
  int64_t elements = 0;
  for (const at::Tensor& parameter : parameters) {
    TORCH_CHECK(parameter.defined() && internal::is_plain(parameter) &&
                    parameter.is_floating_point() && parameter.requires_grad(),
                kName, ": each of the parameters must be a plain, real tensor that requires grad");
    elements += parameter.numel();
  }
  TORCH_CHECK(elements > 0, kName, ": parameters is empty; give the tensors to differentiate by");
  const auto matches = [](const at::Tensor& gradient, const at::Tensor& parameter) {
    return gradient.defined() && internal::is_plain(gradient) &&
           gradient.sizes() == parameter.sizes() &&
           internal::always_in(gradient, internal::kFinite);
  };
  TORCH_CHECK(
      options.reference.empty() || std::ranges::equal(options.reference, parameters, matches),
      kName, ": reference must hold one finite gradient for each parameter, of its shape");
  TORCH_CHECK(options.reference.empty() || !options.reference_estimator, kName,
              ": reference and reference_estimator are both given; give one");
  TORCH_CHECK(
      !options.reference_estimator || !options.reference_estimator->estimator->biased(), kName,
      ": the reference estimator is biased by design; give an unbiased one, such as ScoreFunction");
  internal::positive(kName, "seconds", options.seconds);
  internal::at_least(2, kName, "runs", options.runs);
  internal::at_least(0, kName, "warmup", options.warmup);
  internal::at_least(1, kName, "particles", options.particles);
  internal::not_negative(kName, "tolerance", options.tolerance);
  internal::not_negative(kName, "absolute_tolerance", options.absolute_tolerance);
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
  TORCH_CHECK(model != nullptr, "check_estimators: model is empty");
  check_arguments(parameters, options);
  const at::AutoGradMode gradients(true);
  return Checker(model, parameters, options).check_all(candidates);
}

void show_on_terminal(const std::string& line) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << "\r\x1b[K" << line << std::flush;
}

std::string CheckReport::table() const {
  std::vector<std::vector<std::string>> rows = {{"estimator", "finding", "element", "reference",
                                                 "mean", "std. error", "z", "variance", "us/step",
                                                 "variance x us"}};
  const auto figure = [](double number) { return absl::StrFormat("%.4g", number); };
  std::string errors;
  for (const EstimatorCheck& check : checks) {
    const std::string name = internal::printable(check.name);
    rows.push_back(
        {name + (check.biased_by_design ? " (biased by design)" : ""), c10::str(check.finding)});
    std::vector<std::string>& row = rows.back();
    if (check.finding == Finding::kRefused) {
      row.resize(rows[0].size());
      errors += name + ": " + internal::printable(check.error) + "\n";
      continue;
    }
    if (!check.note.empty()) errors += name + ": " + internal::printable(check.note) + "\n";
    const auto worst = check.z.abs().argmax().item<int64_t>();
    const auto at_worst = [&](const at::Tensor& t) { return t[worst].item<double>(); };
    row.insert(row.end(), {std::to_string(worst), figure(at_worst(check.reference)),
                           figure(at_worst(check.mean)), figure(at_worst(check.standard_error)),
                           absl::StrFormat("%.1f", at_worst(check.z)), figure(check.variance),
                           absl::StrFormat("%.0f", check.seconds * 1e6),
                           figure(check.variance_times_seconds * 1e6)});
  }
  return internal::format_table(rows, 2) + errors;
}

std::ostream& operator<<(std::ostream& out, Finding finding) {
  constexpr std::array kWords = {"unbiased", "biased", "inconclusive", "refused"};
  return out << kWords.at(static_cast<size_t>(finding));
}

std::ostream& operator<<(std::ostream& out, const CheckReport& report) {
  return out << report.table();
}

}  // namespace aleator

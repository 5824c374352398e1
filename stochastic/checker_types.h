// What `check_estimators` is given and returns.
#pragma once

#include "aleator/stochastic/graph.h"

namespace aleator {

// An estimator to be measured, and its name in the report. Any estimator converts to one.
struct Candidate {
  // Keeps a copy of `estimator`. Without a `name`, it takes the estimator's own.
  template <std::derived_from<Estimator> Kind>
  Candidate(Kind estimator, std::string name = "")
      : Candidate(std::make_shared<Kind>(std::move(estimator)), std::move(name)) {}
  // Shares `estimator`. Throws if that is null.
  Candidate(std::shared_ptr<const Estimator> estimator, std::string name = "");

  // The estimator to measure.
  std::shared_ptr<const Estimator> estimator;
  // Its name in the report.
  std::string name;
};

// Replaces the last line of standard error with `line`, if standard error is a terminal.
void show_on_terminal(const std::string& line);

// The settings of `check_estimators`.
struct CheckOptions {
  // For `runs`: doubles their number until there is a finding, or `seconds` are used up.
  static constexpr int64_t kUntilDecided = std::numeric_limits<int64_t>::max();
  // For `particles`: gives each estimator as many as cost it little time.
  static constexpr int64_t kChooseParticles = std::numeric_limits<int64_t>::min();

  // How many graphs to measure for each estimator; at least 2.
  int64_t runs = kUntilDecided;
  // How many graphs to run before measuring, for estimators that learn.
  int64_t warmup = 10;
  // The particles of each graph. They make a run more precise at little cost, and the reported
  // variance is then that of a whole run.
  int64_t particles = 1;

  // The true gradient: one finite tensor for each parameter, of its shape. By default it is the
  // model's gradient under `Enumerate` or `Marginalize`, or else central differences. Where a cost
  // reduces an estimator's samples, it is that of the same number of independent samples.
  std::vector<at::Tensor> reference;

  // The bias to rule out, as a share of the reference's norm. An estimator is unbiased if the norm
  // of its bias is shown to be under `tolerance * norm(reference) + absolute_tolerance`.
  double tolerance = 0.05;
  // The bias to allow beside that. Set it for a gradient near 0.
  double absolute_tolerance = 1e-9;
  // The chance of calling an unbiased estimator biased, and at most that of the opposite mistake.
  // It must lie in (0, 1).
  double false_alarms = 1e-4;
  // The time that the estimators share, if no number of `runs` is given. An estimator for which
  // none is left is refused.
  double seconds = 60;
  // An estimator whose mean is the reference, for a model with too many outcomes to enumerate. It
  // must not be biased by design.
  std::optional<Candidate> reference_estimator;
  // Is given a line with a progress bar now and then, and an empty line at the end. It may be null.
  std::function<void(const std::string&)> progress = &show_on_terminal;
  // Whether the reference is central differences, even if the model can be enumerated. They move
  // the parameters in place and put them back, so those must be float32 or float64.
  bool differences = false;
  // The step of central differences. By default, they choose one.
  std::optional<double> step;
  // If the parameters have more elements than this, central differences move them along this many
  // random directions.
  int64_t directions = 4;
  // The seconds that one gradient may take, for `EstimatorCheck::squared_error`. A small budget
  // favours biased estimators.
  double budget = 1;
};

// What the checker concluded about one estimator.
enum class Finding : uint8_t {
  // A bias as large as the tolerance is ruled out.
  kUnbiased,
  // The mean lies further from the reference than chance explains.
  kBiased,
  // Neither was shown, or the model gave a warning. Raise `seconds` or `particles`.
  kInconclusive,
  // The estimator or the model threw.
  kRefused
};

// The measurements of one estimator. Its tensors are float64 vectors over the elements of all the
// parameters, in order, or over the report's `directions` if it has any.
struct EstimatorCheck {
  // The candidate's name.
  std::string name;
  // The conclusion.
  Finding finding = Finding::kRefused;
  // For `Finding::kRefused`, the error. The figures are then unset.
  std::string error;
  // The estimator's own `Estimator::biased`.
  bool biased_by_design = false;
  // The mean gradient over the runs.
  at::Tensor mean;
  // The standard error of `mean`.
  at::Tensor standard_error;
  // How far `mean` lies from `reference`, in standard errors. An error counts as no less than the
  // reference's norm over the number of runs.
  at::Tensor z;
  // The largest absolute value in `z`.
  double worst_z = 0;
  // The variance of one run's gradient, summed over the elements.
  double variance = 0;
  // The median time of one graph and its backward pass.
  double seconds = 0;
  // The product of those two, by which to compare unbiased estimators.
  double variance_times_seconds = 0;
  // How many graphs were measured.
  int64_t runs = 0;
  // The gradient that the estimator was judged against. See `CheckOptions::reference`.
  at::Tensor reference;
  // The standard error of `reference`.
  at::Tensor reference_error;
  // How `reference` was found, in words.
  std::string reference_method;
  // A warning that the model gave, another of its draws that may be biased, a given draw that is
  // not as the model says, or what a disagreement with central differences may mean. It is empty if
  // there is nothing to say.
  std::string note;
  // The particles of each run.
  int64_t particles = 1;
  // The samples that the checker chose for the estimator; 1 for a candidate that you gave.
  int64_t samples = 1;
  // The squared bias, summed over the elements. It is 0 for an estimator that is not biased by
  // design and lies within noise of the reference, and otherwise errs high.
  double squared_bias = 0;
  // The squared error of the mean of as many runs as fit in the budget, summed over the elements:
  // `squared_bias + variance_times_seconds / budget`.
  double squared_error = 0;
};

// What `check_estimators` found.
struct CheckReport {
  // The reference gradient of the first estimator that was not refused.
  at::Tensor reference;
  // The standard error of `reference`, which is 0 if the reference is exact.
  at::Tensor reference_error;
  // One check for each estimator, in order.
  std::vector<EstimatorCheck> checks;
  // The check with the least `squared_error`, or nothing if all were refused. One that gave a
  // warning, or whose single run is past the budget, is a last resort.
  std::optional<EstimatorCheck> best;
  // The `CheckOptions::budget` that `best` was chosen for.
  double budget = 0;
  // How that first reference was found, in words.
  std::string reference_method;
  // The rows of 1 and -1 along which central differences were taken; otherwise undefined.
  at::Tensor directions;
  // If no candidates were given, the name of each estimator that was not measured, and the reason.
  std::vector<std::pair<std::string, std::string>> left_out;

  // Returns the report as text, with a row for each estimator at its element of largest `z`.
  std::string table() const;
};

// Prints "unbiased", "biased", "inconclusive" or "refused".
std::ostream& operator<<(std::ostream& out, Finding finding);
// Prints `report.table()`.
std::ostream& operator<<(std::ostream& out, const CheckReport& report);

}  // namespace aleator

// What `check_estimators`, in checker.h, is given and returns.
#pragma once

#include "aleator/stochastic/graph.h"

namespace aleator {

struct Candidate {
  // Without a name, the estimator's own.
  template <std::derived_from<Estimator> Kind>
  Candidate(Kind estimator, std::string name = "")
      : Candidate(std::make_shared<Kind>(std::move(estimator)), std::move(name)) {}
  Candidate(std::shared_ptr<const Estimator> estimator, std::string name = "");

  std::shared_ptr<const Estimator> estimator;
  std::string name;
};

// Rewrites the last line of standard error, if that is a terminal.
void show_on_terminal(const std::string& line);

struct CheckOptions {
  static constexpr int64_t kUntilDecided = std::numeric_limits<int64_t>::max();
  static constexpr int64_t kChooseParticles = std::numeric_limits<int64_t>::min();

  // Graphs to measure, and graphs to run before that, for estimators that learn.
  int64_t runs = kUntilDecided;
  int64_t warmup = 10;
  // Of each graph. They make a run more precise at little cost, and variance is then that of a run.
  // `kChooseParticles` gives each estimator as many as cost it little time.
  int64_t particles = 1;
  // The true gradient of each parameter. By default, the model's under `Enumerate` or
  // `Marginalize`, or else central differences; or where a cost reduces an estimator's samples,
  // that of the same number of independent ones.
  std::vector<at::Tensor> reference;
  // A bias is ruled out if its norm is shown to be under tolerance * |reference| +
  // absolute_tolerance.
  double tolerance = 0.05;
  double absolute_tolerance = 1e-9;
  // The chance of calling an unbiased estimator biased, and at most that of the opposite mistake.
  double false_alarms = 1e-4;
  // Without a number of `runs`, the time that the estimators share.
  double seconds = 60;
  // An unbiased estimator to use in place of `Enumerate`, where there are too many outcomes.
  std::optional<Candidate> reference_estimator;
  // Is given a line with a progress bar now and then, and at the end an empty one. May be null.
  std::function<void(const std::string&)> progress = &show_on_terminal;
  // Whether the reference is central differences, even if the model can be enumerated. They move
  // the parameters in place, and put them back. Without a `step`, they choose one.
  bool differences = false;
  std::optional<double> step;
  // If the parameters have more elements than this, they move along so many random directions.
  int64_t directions = 4;
  // The seconds that one gradient may take, for `squared_error`.
  double budget = 1;
};

enum class Finding : uint8_t { kUnbiased, kBiased, kInconclusive, kRefused };

struct EstimatorCheck {
  std::string name;
  Finding finding = Finding::kRefused;
  // For kRefused, the error; the figures are then unset.
  std::string error;
  bool biased_by_design = false;
  // float64 vectors: the elements of all the parameters, in order; or the report's `directions`.
  at::Tensor mean;
  at::Tensor standard_error;
  at::Tensor z;
  // The largest |z|.
  double worst_z = 0;
  // Summed over the elements.
  double variance = 0;
  // The median for one graph and its backward pass.
  double seconds = 0;
  double variance_times_seconds = 0;
  int64_t runs = 0;
  // What it was judged against. See `CheckOptions::reference`.
  at::Tensor reference;
  at::Tensor reference_error;
  // A warning that the model gave, or another of its draws that is biased; or empty.
  std::string note;
  // Of each run. The samples are those that the checker chose, and 1 for an estimator of yours.
  int64_t particles = 1;
  int64_t samples = 1;
  // Of the mean of as many runs as fit in the budget, summed over the elements. The first is 0 for
  // an estimator that is not biased by design and lies within noise of the reference, and otherwise
  // errs high.
  double squared_bias = 0;
  double squared_error = 0;
};

struct CheckReport {
  // That of the first estimator that was not refused.
  at::Tensor reference;
  // Not 0 if the model has randomness that `Enumerate` did not remove.
  at::Tensor reference_error;
  std::vector<EstimatorCheck> checks;
  // The check with the least `squared_error`; none if all were refused.
  std::optional<EstimatorCheck> best;
  double budget = 0;
  // In words.
  std::string reference_method;
  // The rows of 1 and -1 along which central differences were taken; otherwise undefined.
  at::Tensor directions;
  // With no list of estimators: the names of those that were not measured, and why.
  std::vector<std::pair<std::string, std::string>> left_out;

  std::string table() const;
};

std::ostream& operator<<(std::ostream& out, Finding finding);
std::ostream& operator<<(std::ostream& out, const CheckReport& report);

}  // namespace aleator

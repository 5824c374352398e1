#include "aleator/stochastic/checker.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/special_ndtri.h>
#include <ATen/ops/zeros_like.h>
#include <absl/strings/str_format.h>
#include <torch/csrc/autograd/autograd.h>

#include <chrono>

#include "aleator/dispatch/trace/internal/text.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/estimators/enumerate.h"

namespace aleator {
namespace {

using Model = std::function<void(Graph&, const Estimator&)>;

at::Tensor joined(const std::vector<at::Tensor>& parts) {
  std::vector<at::Tensor> flat;
  for (const at::Tensor& part : parts)
    flat.push_back(part.detach().to(at::kCPU, at::kDouble).flatten());
  return at::cat(flat);
}

// Running sums of the first four powers of each element's distance from its first value.
class Moments {
 public:
  void add(const at::Tensor& x) {
    if (count_++ == 0) {
      origin_ = x;
      for (at::Tensor& sum : sums_) sum = at::zeros_like(x);
    }
    const at::Tensor distance = x - origin_;
    at::Tensor power = distance;
    for (at::Tensor& sum : sums_) {
      sum.add_(power);
      power = power * distance;
    }
  }

  double count() const { return static_cast<double>(count_); }
  at::Tensor mean() const { return origin_ + raw(1); }
  at::Tensor variance() const { return central_second() * (count() / std::max(1.0, count() - 1)); }
  at::Tensor standard_error() const { return (variance() / count()).sqrt(); }
  // How many runs the variance rests on, in effect.
  at::Tensor informative_runs() const {
    const at::Tensor m = raw(1);
    const at::Tensor fourth = raw(4) - 4 * m * raw(3) + 6 * m.square() * raw(2) - 3 * m.pow(4);
    return (count() * central_second().square() / fourth).nan_to_num(0, 0, 0);
  }

 private:
  at::Tensor raw(size_t power) const { return sums_.at(power - 1) / count(); }
  at::Tensor central_second() const { return (raw(2) - raw(1).square()).clamp_min(0); }

  int64_t count_ = 0;
  at::Tensor origin_;
  std::array<at::Tensor, 4> sums_;
};

struct Measurement {
  Moments gradient;
  Moments cost;
  std::vector<double> seconds;
};

class Checker {
 public:
  Checker(const Model& model, const std::vector<at::Tensor>& parameters,
          const CheckOptions& options)
      : model_(&model), parameters_(parameters), options_(options) {
    for (const at::Tensor& parameter : parameters) {
      epsilon_ = std::max(epsilon_, internal::epsilon_of(parameter.scalar_type()));
    }
    find_reference();
  }

  const at::Tensor& reference() const { return reference_; }
  const at::Tensor& reference_error() const { return reference_error_; }

  EstimatorCheck check(const Candidate& candidate) const {
    EstimatorCheck result{.name = candidate.name,
                          .biased_by_design = candidate.estimator->biased()};
    Measurement measured;
    try {
      run(*candidate.estimator, options_.warmup, measured);
      run(*candidate.estimator, options_.runs, measured = {});
    } catch (const c10::Error& error) {
      result.error = error.msg();
      return result;
    }
    result.mean = measured.gradient.mean();
    result.standard_error = measured.gradient.standard_error();
    result.variance = measured.gradient.variance().sum().item<double>();
    const auto middle = measured.seconds.begin() + options_.runs / 2;
    std::ranges::nth_element(measured.seconds, middle);
    result.seconds = *middle;
    result.variance_times_seconds = result.variance * result.seconds;
    judge(measured, result);
    return result;
  }

 private:
  void run(const Estimator& estimator, int64_t runs, Measurement& measured) const {
    for (int64_t i = 0; i < runs; ++i) {
      const auto start = std::chrono::steady_clock::now();
      Graph graph(options_.particles);
      (*model_)(graph, estimator);
      const at::Tensor surrogate = graph.surrogate();
      std::vector<at::Tensor> gradients(parameters_.size());
      if (surrogate.requires_grad()) {
        // The model may reuse values that it computed beforehand.
        gradients = torch::autograd::grad({surrogate}, parameters_, {}, /*retain_graph=*/true,
                                          /*create_graph=*/false, /*allow_unused=*/true);
      }
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      for (size_t k = 0; k < gradients.size(); ++k) {
        if (!gradients[k].defined()) gradients[k] = at::zeros_like(parameters_[k]);
      }
      const at::Tensor gradient = joined(gradients);
      TORCH_CHECK(internal::always_in(gradient, internal::kFinite),
                  "check_estimators: ", estimator.name(),
                  " gave a gradient that is NaN or infinite");
      measured.gradient.add(gradient);
      measured.cost.add(joined({surrogate}));
      measured.seconds.push_back(taken.count());
    }
  }

  void find_reference() {
    if (!options_.reference.empty()) {
      reference_ = joined(options_.reference);
      reference_error_ = at::zeros_like(reference_);
      return;
    }
    Measurement exact;
    try {
      // Other draws of the model may be sampled, and may agree a few times by chance.
      constexpr int64_t kTrial = 100;
      run(Enumerate(), std::min(kTrial, options_.runs), exact);
      if (exact.gradient.variance().max().item<double>() > 0) {
        run(Enumerate(), options_.runs - kTrial, exact);
      }
    } catch (const c10::Error& error) {
      TORCH_CHECK(false, "check_estimators: the model fails under Enumerate (", error.msg(),
                  "); if it cannot be enumerated, give a reference");
    }
    reference_ = exact.gradient.mean();
    reference_error_ = exact.gradient.standard_error();
    exact_cost_ = exact.cost.mean().item<double>();
  }

  // The |z| that all the elements stay under but for a false alarm, widened as Student's t is.
  double threshold() const {
    const double tail = options_.false_alarms / 2 / static_cast<double>(reference_.numel());
    const double z = at::special_ndtri(at::scalar_tensor(tail, at::kDouble)).item<double>();
    const auto freedom = static_cast<double>(options_.runs - 1);
    return std::sqrt(freedom * std::expm1(z * z / (freedom - 0.5)));
  }

  // A rare outcome that was never drawn also looks like a precise, wrong mean.
  bool can_convict(const Measurement& measured, const at::Tensor& suspects) const {
    constexpr double kEnough = 10;
    if ((suspects & (measured.gradient.informative_runs() >= kEnough)).any().item<bool>())
      return true;
    if (!(suspects & (measured.gradient.standard_error() <= rounding())).any().item<bool>())
      return false;
    // The gradient never changed. That is telling if the draws did, or if they are all there.
    return measured.cost.informative_runs().item<double>() >= kEnough ||
           std::abs(measured.cost.mean().item<double>() - exact_cost_) <=
               epsilon_ * std::abs(exact_cost_);
  }

  double rounding() const { return 64 * epsilon_ * reference_.abs().max().item<double>(); }

  void judge(const Measurement& measured, EstimatorCheck& result) const {
    const double size = reference_.norm().item<double>();
    const at::Tensor distance = result.mean - reference_;
    const at::Tensor error = result.standard_error.hypot(reference_error_);
    // No mean is known better than rounding, or than one more run could move it.
    const double floor = std::max(rounding() + size / measured.gradient.count(),
                                  options_.absolute_tolerance / threshold()) +
                         std::numeric_limits<double>::min();
    result.z = distance / error.clamp_min(floor);
    result.worst_z = result.z.abs().max().item<double>();
    const at::Tensor suspects = result.z.abs() > threshold();
    if (suspects.any().item<bool>()) {
      result.finding = can_convict(measured, suspects) ? Finding::kBiased : Finding::kInconclusive;
      return;
    }
    const double most = (distance.abs() + threshold() * error).norm().item<double>();
    const bool ruled_out = most <= options_.tolerance * size + options_.absolute_tolerance;
    result.finding = ruled_out ? Finding::kUnbiased : Finding::kInconclusive;
  }

  const Model* model_;
  std::vector<at::Tensor> parameters_;
  CheckOptions options_;
  double epsilon_ = 0;
  at::Tensor reference_;
  at::Tensor reference_error_;
  double exact_cost_ = internal::kNan;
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
  const Checker checker(model, parameters, options);
  CheckReport report{checker.reference(), checker.reference_error()};
  for (const Candidate& candidate : candidates) report.checks.push_back(checker.check(candidate));
  return report;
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
    const auto worst = check.z.abs().argmax().item<int64_t>();
    const auto at_worst = [&](const at::Tensor& t) { return t[worst].item<double>(); };
    row.insert(row.end(),
               {std::to_string(worst), figure(at_worst(reference)), figure(at_worst(check.mean)),
                figure(at_worst(check.standard_error)), absl::StrFormat("%.1f", at_worst(check.z)),
                figure(check.variance), absl::StrFormat("%.0f", check.seconds * 1e6),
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

#include "aleator/stochastic/internal/checker/judge.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/special_ndtri.h>

#include "aleator/stochastic/distributions/validation.h"

namespace aleator::internal {
namespace {

class Judge {
 public:
  Judge(const Measurement& measured, const Reference& reference, const CheckOptions& options,
        double epsilon)
      : measured_(&measured),
        reference_(reference.mean()),
        reference_error_(reference.error()),
        is_informative_(reference.is_informative()),
        exact_cost_(reference.cost()),
        options_(&options),
        epsilon_(epsilon) {}

  void fill(EstimatorCheck& result, double false_alarms) const {
    result.reference = reference_;
    result.reference_error = reference_error_;
    result.mean = measured_->compared().mean();
    result.standard_error = measured_->compared().standard_error();
    const double limit = threshold(false_alarms);
    const double size = reference_.norm().item<double>();
    const at::Tensor distance = result.mean - reference_;
    const at::Tensor error = result.standard_error.hypot(reference_error_);
    // No mean is known better than rounding, or than one more run could move it.
    const double floor = std::max(rounding() + size / measured_->compared().count(),
                                  options_->absolute_tolerance / limit) +
                         std::numeric_limits<double>::min();
    result.z = distance / error.clamp_min(floor);
    result.worst_z = result.z.abs().max().item<double>();
    const at::Tensor suspects = result.z.abs() > limit;
    if (suspects.any().item<bool>()) {
      result.finding =
          can_convict(suspects & is_informative_) ? Finding::kBiased : Finding::kInconclusive;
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
    const double freedom = measured_->compared().count() - 1;
    return std::sqrt(freedom * std::expm1(z * z / (freedom - 0.5)));
  }

  // A rare outcome that was never drawn also looks like a precise, wrong mean.
  bool can_convict(const at::Tensor& suspects) const {
    if ((suspects & (measured_->compared().informative_runs() >= Moments::kEnough))
            .any()
            .item<bool>())
      return true;
    if (!(suspects & (measured_->compared().standard_error() <= rounding())).any().item<bool>())
      return false;
    // The gradient never changed. That is telling if the draws did, or if they are all there.
    return measured_->cost.informative_runs().item<double>() >= Moments::kEnough ||
           std::abs(measured_->cost.mean().item<double>() - exact_cost_) <=
               epsilon_ * std::abs(exact_cost_);
  }

  double rounding() const { return 64 * epsilon_ * reference_.abs().max().item<double>(); }

  const Measurement* measured_;
  at::Tensor reference_;
  at::Tensor reference_error_;
  at::Tensor is_informative_;
  double exact_cost_;
  const CheckOptions* options_;
  double epsilon_;
};

// It errs high by one standard error, and is taken against the most precise of the check's
// reference and some measurements that are known to be unbiased.
double squared_bias(const EstimatorCheck& check, const Measurement& measured,
                    c10::ArrayRef<const Measurement*> unbiased) {
  at::Tensor distance = check.mean - check.reference;
  at::Tensor noise = check.standard_error.square() + check.reference_error.square();
  // Along a random direction, a vector's square is on average its squared length.
  double share = measured.directions.defined() ? 1 / static_cast<double>(noise.numel()) : 1;
  for (const Measurement* other : unbiased) {
    const at::Tensor others_noise =
        measured.gradient.standard_error().square() + other->gradient.standard_error().square();
    if (others_noise.sum().item<double>() >= share * noise.sum().item<double>()) continue;
    distance = measured.gradient.mean() - other->gradient.mean();
    noise = others_noise;
    share = 1;
  }
  const double estimate = std::max(0.0, (distance.square() - noise).sum().item<double>());
  const auto variance = (noise * (2 * noise + 4 * distance.square())).sum().item<double>();
  return share * (estimate + std::sqrt(variance));
}

// An inconclusive check may still lie further off than noise would put any of its elements.
bool seems_unbiased(const EstimatorCheck& check) {
  const double usual = std::sqrt(2 * std::log(static_cast<double>(check.z.numel()))) + 3.5;
  return !check.biased_by_design && check.note.empty() && check.finding != Finding::kBiased &&
         check.worst_z < usual;
}

// Whether only the rest of the model can bias it.
bool is_sure(const Outcome& outcome) {
  return outcome.reference != nullptr &&
         outcome.measured.estimator->guarantee() == Guarantee::kAnyCost;
}

double squared_bias_among(const Outcome& outcome, const std::vector<Outcome>& all) {
  if (seems_unbiased(outcome.check)) return 0;
  const auto noise = [](const Outcome& one) {
    return one.check.standard_error.norm().item<double>();
  };
  // All the sure ones have one mean, so the most precise speaks for each.
  const Outcome* speaker = &outcome;
  std::vector<const Measurement*> unbiased;
  for (const Outcome& other : all) {
    if (other.reference != outcome.reference || !is_sure(other)) continue;
    if (is_sure(outcome) && noise(other) < noise(*speaker)) speaker = &other;
    if (other.reference->differences && seems_unbiased(other.check))
      unbiased.push_back(&other.measured);
  }
  return seems_unbiased(speaker->check) ? 0
                                        : squared_bias(speaker->check, speaker->measured, unbiased);
}

}  // namespace

at::Tensor Reference::mean() const {
  return measured      ? measured->gradient.mean()
         : differences ? differences->derivatives().mean()
                       : given;
}

at::Tensor Reference::error() const {
  return measured      ? measured->gradient.standard_error()
         : differences ? differences->error()
                       : at::zeros_like(given);
}

at::Tensor Reference::is_informative() const {
  return differences ? differences->is_informative() : at::scalar_tensor(true, at::kBool);
}

double Reference::runs() const {
  return measured      ? measured->gradient.count()
         : differences ? differences->derivatives().count()
                       : kInf;
}

double Reference::cost() const { return measured ? measured->cost.mean().item<double>() : kNan; }

std::string Reference::description() const {
  if (measured && takes_plain_samples)
    return "the gradient for as many independent samples as it takes";
  return measured      ? "the gradient under " + measured->estimator->name()
         : differences ? differences->description()
                       : "the given gradient";
}

void judge(const Measurement& measured, const Reference& reference, const CheckOptions& options,
           double epsilon, double false_alarms, EstimatorCheck& result) {
  Judge(measured, reference, options, epsilon).fill(result, false_alarms);
}

void choose_best(std::vector<Outcome> outcomes, CheckReport& report) {
  // One that the graph warned of, or whose single run is past the budget, is a last resort.
  const auto rank = [&](const Outcome& outcome) {
    const EstimatorCheck& check = outcome.check;
    return std::tuple(!outcome.measured.warning.empty(), check.seconds > report.budget,
                      check.squared_error, check.seconds);
  };
  const Outcome* best = nullptr;
  for (Outcome& outcome : outcomes) {
    EstimatorCheck& check = outcome.check;
    if (outcome.reference != nullptr) {
      check.squared_bias = squared_bias_among(outcome, outcomes);
      check.squared_error = check.squared_bias + check.variance_times_seconds / report.budget;
      if (best == nullptr || rank(outcome) < rank(*best)) best = &outcome;
    }
    report.checks.push_back(check);
  }
  if (best != nullptr) report.best = best->check;
}

}  // namespace aleator::internal

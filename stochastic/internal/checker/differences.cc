#include "aleator/stochastic/internal/checker/differences.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/SequenceNumber.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/randint.h>
#include <absl/strings/str_format.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/hash.h>
#include <torch/csrc/autograd/variable.h>

#include <ranges>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/checker/reference.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"

namespace aleator::internal {
namespace {

constexpr double kFirstStep = 0.04;
constexpr int kMostHalvings = 24;
// The first runs also try twice the step, and after them one in so many.
constexpr double kFirstWideRuns = 6;
constexpr int64_t kRunsForEachWide = 4;

// Seeds the default generators of the CPU and of some tensors' devices, and puts them back.
class Seeding {
 public:
  explicit Seeding(const std::vector<at::Tensor>& tensors) {
    keep(at::detail::getDefaultCPUGenerator());
    for (const at::Tensor& t : tensors) keep(at::globalContext().defaultGenerator(t.device()));
  }
  ~Seeding() {
    for (auto& [generator, state] : kept_) {
      const std::lock_guard lock(generator.mutex());
      generator.set_state(state);
    }
  }
  Seeding(const Seeding&) = delete;
  Seeding& operator=(const Seeding&) = delete;

  void seed(uint64_t seed) {
    for (auto& [generator, state] : kept_) {
      const std::lock_guard lock(generator.mutex());
      generator.set_current_seed(seed = c10::twang_mix64(seed));
    }
  }

 private:
  void keep(at::Generator generator) {
    if (std::ranges::count(kept_, generator, &decltype(kept_)::value_type::first) > 0) return;
    const std::lock_guard lock(generator.mutex());
    kept_.emplace_back(generator, generator.get_state());
  }

  std::vector<std::pair<at::Generator, at::Tensor>> kept_;
};

// What was computed from a parameter beforehand would not move with it.
void check_computed_inside(const Experiment& experiment, const Estimator& estimator) {
  const uint64_t start = at::sequence_number::peek();
  const at::Tensor surrogate = experiment.graph_for(estimator, &draw_scored).surrogate();
  absl::flat_hash_set<torch::autograd::Node*> own;
  for (const at::Tensor& parameter : experiment.parameters)
    own.insert(torch::autograd::impl::gradient_edge(parameter).function.get());
  for (torch::autograd::Node* node : nodes_behind(surrogate)) {
    for (const torch::autograd::Edge& edge : node->next_edges()) {
      TORCH_CHECK(node->sequence_nr() >= start || !own.contains(edge.function.get()),
                  "check_estimators: central differences move the parameters, but the model uses ",
                  "a value that was computed from them beforehand; compute it inside the model");
    }
  }
}

}  // namespace

Differences::Differences(Experiment experiment, const Estimator& estimator,
                         const CheckOptions& options)
    : experiment_(std::move(experiment)),
      estimator_(&estimator),
      halvings_left_(options.step ? 0 : kMostHalvings) {
  for (const at::Tensor& parameter : experiment_.parameters) {
    TORCH_CHECK(parameter.element_size() >= 4, "check_estimators: central differences cannot move ",
                "a parameter of ", parameter.scalar_type(),
                " by a small step; keep it in float32, ", "and cast it inside the model");
    TORCH_CHECK(at::has_internal_overlap(parameter) != at::MemOverlap::Yes,
                "check_estimators: central differences cannot move one element of an expanded "
                "parameter alone; ",
                "give the tensor that it was expanded from, and expand that inside the model");
    epsilon_ = std::max(epsilon_, epsilon_of(parameter.scalar_type()));
  }
  const bool chooses = experiment_.particles == CheckOptions::kChooseParticles;
  if (chooses) experiment_.particles = 1;
  check_computed_inside(experiment_, estimator);
  const at::Tensor all = joined(experiment_.parameters);
  if (all.numel() <= options.directions) {
    steps_ = all.abs().clamp_min(1) * kFirstStep;
  } else {
    directions_ = at::randint(2, {options.directions, all.numel()}, at::kDouble) * 2 - 1;
    const double size = all.square().mean().sqrt().item<double>();
    steps_ = all.new_full(options.directions, (size > 0 ? size : 1) * kFirstStep);
  }
  if (options.step) steps_.fill_(*options.step);
  if (!chooses) return;
  // A standard error needs many runs, however precise each is.
  constexpr double kEvaluations = 600;
  experiment_.particles = cheap_particles(
      [&](int64_t particles) {
        experiment_.particles = particles;
        cost_at(at::zeros_like(all), 0);
      },
      options.seconds / kEvaluations / static_cast<double>(steps_.numel()));
}

double Differences::cost_at(const at::Tensor& move, uint64_t seed) const {
  const at::NoGradGuard no_grad;
  std::vector<std::pair<at::Tensor, at::Tensor>> moved;
  const auto put_back = c10::make_scope_exit([&] {
    for (const auto& [data, was] : std::views::reverse(moved)) data.copy_(was);
  });
  for (int64_t first = 0; const at::Tensor& parameter : experiment_.parameters) {
    // Its version stays, so a graph that has saved it can still be differentiated.
    const at::Tensor data = parameter.variable_data();
    moved.emplace_back(data, data.clone());
    data.add_(move.narrow(0, first, data.numel()).view(data.sizes()).to(data.options()));
    first += data.numel();
  }
  Seeding generators(experiment_.parameters);
  generators.seed(seed);
  const ByInversion common;
  // Each draw has a seed of its own, so that a sampler which rejects puts only itself out of step.
  const auto draw = [&](const Site& site, const Estimator& used) {
    generators.seed(c10::get_hash(seed, site.name(), site.occurrence()));
    return draw_scored(site, used);
  };
  return experiment_.graph_for(*estimator_, draw).surrogate().item<double>();
}

double Differences::derivative_along(int64_t direction, double step, uint64_t seed) {
  const at::Tensor move =
      step * (directions_.defined()
                  ? directions_[direction]
                  : counting(steps_.numel(), steps_).eq(direction).to(at::kDouble));
  const double up = cost_at(move, seed);
  largest_cost_ = std::max(largest_cost_, std::abs(up));
  return (up - cost_at(-move, seed)) / (2 * step);
}

void Differences::run() {
  const bool is_wide = derivatives_.count() < kFirstWideRuns ||
                       static_cast<int64_t>(derivatives_.count()) % kRunsForEachWide == 0;
  const at::Tensor derivatives = at::zeros_like(steps_);
  const at::Tensor wide_derivatives = at::zeros_like(steps_);
  for (int64_t i = 0; i < steps_.numel(); ++i) {
    const auto seed =
        at::randint(std::numeric_limits<int64_t>::max(), {}, at::kLong).item<int64_t>();
    const auto step = steps_[i].item<double>();
    const std::optional<std::string> error = error_of([&] {
      derivatives[i] = derivative_along(i, step, seed);
      if (is_wide) wide_derivatives[i] = derivative_along(i, 2 * step, seed);
    });
    if (!error) continue;
    TORCH_CHECK(halvings_left_ > 0, "check_estimators: the model fails once central differences ",
                "move its parameters by up to ", 2 * step, " (", *error,
                "); give a smaller step, or parameters that are not at an end of their range");
    return halve(counting(steps_.numel(), steps_) == i);
  }
  derivatives_.add(derivatives);
  if (!is_wide) return;
  truncation_.add((wide_derivatives - derivatives) / 3);
  if (halvings_left_ == 0 || truncation_.count() < kFirstWideRuns) return;
  const at::Tensor size = truncation_.mean().abs();
  const at::Tensor too_long = (size > 4 * truncation_.standard_error() + rounding()) &
                              (size > 0.005 * derivatives_.mean().square().mean().sqrt());
  if (too_long.any().item<bool>()) halve(too_long);
}

void Differences::halve(const at::Tensor& which) {
  steps_ = directions_.defined() ? steps_ / 2 : at::where(which, steps_ / 2, steps_);
  --halvings_left_;
  derivatives_ = truncation_ = {};
}

at::Tensor Differences::rounding() const { return epsilon_ * largest_cost_ / steps_; }

at::Tensor Differences::error() const {
  return derivatives_.standard_error().hypot(truncation_.mean()).hypot(rounding());
}

at::Tensor Differences::is_informative() const {
  const at::Tensor is_smooth =
      (derivatives_.standard_error() <= rounding()) & (derivatives_.mean() != 0);
  return is_smooth | (derivatives_.informative_runs() >= Moments::kEnough);
}

std::string Differences::description() const {
  return absl::StrFormat(
      "central differences%s, with steps up to %.3g, from %.0f runs of %d particles",
      directions_.defined() ? absl::StrFormat(" along %d random directions", steps_.numel()) : "",
      steps_.max().item<double>(), derivatives_.count(), experiment_.particles);
}

}  // namespace aleator::internal

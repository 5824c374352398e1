#include "aleator/stochastic/internal/checker/measurement.h"

#include <ATen/ops/cat.h>
#include <torch/csrc/autograd/autograd.h>

#include <chrono>

#include "aleator/dispatch/internal/host.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/record/defaults.h"

namespace aleator::internal {

namespace {

// The handler that has each draw made by a function, under the name of the model's own estimator.
class Swap final : public Handler {
 public:
  explicit Swap(DrawInstead instead) : instead_(std::move(instead)) {}

  at::Tensor handle(const Site& site) override {
    if (site.kind() != SiteKind::kDraw) return site.run();
    const Estimator* used = site.estimator();
    return site
        .with(Swapped(used != nullptr ? used : &default_estimator(site.distribution()), &instead_))
        .run();
  }

 private:
  struct Swapped final : Estimator {
    Swapped(const Estimator* used, const DrawInstead* instead) : used(used), instead(instead) {}
    std::string name() const override { return used->name(); }
    bool biased() const override { return used->biased(); }
    Draw draw(const Site& site) const override { return (*instead)(site, *used); }
    const Estimator* used;
    const DrawInstead* instead;
  };

  DrawInstead instead_;
};

}  // namespace

at::Tensor joined(const std::vector<at::Tensor>& parts) {
  std::vector<at::Tensor> flat;
  for (const at::Tensor& part : parts)
    flat.push_back(part.detach().to(at::kCPU, at::kDouble).flatten());
  return at::cat(flat);
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::optional<std::string> error_of(c10::function_ref<void()> action, std::exception_ptr* foreign) {
  try {
    action();
  } catch (const c10::Error& error) {
    return without_plate_table(error.msg());
  } catch (const std::exception&) {
    try {
      std::rethrow_exception(host.take_exception());
    } catch (const std::exception& error) {
      if (host.is_interrupt(error)) throw;
      if (foreign != nullptr) *foreign = std::current_exception();
      const std::string_view message = error.what();
      // Python's traceback follows a blank line.
      return without_plate_table(std::string(message.substr(0, message.find("\n\nAt:"))));
    }
  }
  return std::nullopt;
}

Graph Experiment::graph_for(const Estimator& estimator, const DrawInstead& draw_instead) const {
  return graph_with(estimator, draw_instead ? std::make_shared<Swap>(draw_instead) : nullptr);
}

Graph Experiment::graph_with(const Estimator& estimator, std::shared_ptr<Handler> handler) const {
  host.check_interrupt();
  Graph graph({.particles = particles, .max_elements = max_elements});
  if (handler) {
    const Graph::Guard guard = graph.handle(std::move(handler));
    (*model)(graph, estimator);
  } else {
    (*model)(graph, estimator);
  }
  return graph;
}

int64_t cheap_particles(c10::function_ref<void(int64_t)> run, double seconds) {
  constexpr int64_t kMost = 4096;
  constexpr double kSlowest = 4;
  const auto seconds_with = [&](int64_t particles) {
    double least = kInf;
    for (int turn = 0; turn < 2; ++turn) {
      const double start = seconds_now();
      if (error_of([&] { run(particles); })) return kInf;
      least = std::min(least, seconds_now() - start);
    }
    return least;
  };
  const double alone = seconds_with(1);
  const double most_seconds = std::clamp(seconds, 1.5 * alone, kSlowest * alone);
  int64_t particles = 1;
  for (const int64_t factor : {8, 2}) {
    while (factor * particles <= kMost && seconds_with(factor * particles) < most_seconds)
      particles *= factor;
  }
  return particles;
}

void Measurement::run(const Experiment& experiment,
                      c10::function_ref<void(const GraphState&)> look) {
  const double start = seconds_now();
  Graph graph = experiment.graph_for(*estimator, draw_instead);
  const at::Tensor surrogate = graph.surrogate();
  std::vector<at::Tensor> gradients(experiment.parameters.size());
  if (surrogate.requires_grad()) {
    // The model may reuse values that it computed beforehand.
    gradients = torch::autograd::grad({surrogate}, experiment.parameters, {}, /*retain_graph=*/true,
                                      /*create_graph=*/false, /*allow_unused=*/true);
  }
  const double taken = seconds_now() - start;
  for (size_t k = 0; k < gradients.size(); ++k) {
    if (!gradients[k].defined()) gradients[k] = at::zeros_like(experiment.parameters[k]);
  }
  const at::Tensor all = joined(gradients);
  TORCH_CHECK(always_in(all, kFinite), "check_estimators: ", estimator->name(),
              " gave a gradient that is NaN or infinite");
  if (look) look(*state_of(graph));
  gradient.add(all);
  if (directions.defined()) projected.add(directions.mv(all));
  cost.add(joined({surrogate}));
  seconds.push_back(taken);
  if (warning.empty()) warning = state_of(graph)->owner->first_warning();
}

}  // namespace aleator::internal

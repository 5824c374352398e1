// Tunes a queue's policy: when is the fast server, which costs more, worth its price?
//
// Coupled differentiates the simulation. Since its state is small, Marginalize can also score any
// policy exactly, which shows how near the learned one comes to the best threshold.
//
// Usage: queue [PICTURE]
#include <absl/strings/str_format.h>
#include <torch/optim/adam.h>

#include <iostream>

#include "aleator/aleator.h"
#include "examples/support/chart.h"

namespace {

namespace al = aleator;

constexpr int kSlots = 60;
constexpr int64_t kRoom = 8;
constexpr double kArrival = 0.5;
constexpr double kSlowService = 0.4;
constexpr double kFastService = 0.8;
// For a slot of the fast server, and one with no room. Each waiting customer costs 1.
constexpr double kPrice = 6;
constexpr double kFine = 30;

// `policy` has the logit of using the fast server for each length of the queue.
void simulate(al::Graph& graph, const at::Tensor& policy, const al::Estimator& estimator) {
  at::Tensor length = at::zeros({}, at::kLong);
  for (int slot = 0; slot < kSlots; ++slot) {
    const at::Tensor fast =
        graph.sample("fast", al::Bernoulli::from_logits(at::index(policy, {length})), estimator);
    graph.add_cost("cost", (length + kPrice * fast + kFine * (length == kRoom)) / kSlots);
    const at::Tensor service = kSlowService + (kFastService - kSlowService) * fast;
    const at::Tensor leaves = graph.sample("leaves", al::Bernoulli::from_probs(service), estimator);
    const at::Tensor comes = graph.sample("comes", al::Bernoulli::from_probs(kArrival), estimator);
    length = al::merge(((length - leaves).clamp_min(0) + comes).clamp_max(kRoom).to(at::kLong));
  }
}

double exact_cost(const at::Tensor& policy) {
  al::Graph graph;
  simulate(graph, policy.detach(), al::Marginalize());
  return graph.surrogate().item<double>();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string picture = argc > 1 ? argv[1] : "queue.svg";
  at::manual_seed(0);
  const at::Tensor policy = at::zeros(kRoom + 1).requires_grad_();
  torch::optim::Adam optimiser({policy}, torch::optim::AdamOptions(0.2).betas({0.9, 0.95}));
  std::vector<examples::Series> series = {{"learned policy"}, {"best threshold"}};
  constexpr int kSteps = 100;
  for (int step = 0; step <= kSteps; ++step) {
    if (step % 5 == 0) series[0].points.emplace_back(step, exact_cost(policy));
    al::Graph graph(256);
    simulate(graph, policy, al::Coupled());
    optimiser.zero_grad();
    graph.backward();
    optimiser.step();
  }

  std::pair<double, int64_t> best(std::numeric_limits<double>::infinity(), 0);
  for (int64_t from = 0; from <= kRoom + 1; ++from)
    best =
        std::min(best, {exact_cost(at::where(at::arange(kRoom + 1) >= from, 30.0, -30.0)), from});
  series[1].points = {{0, best.first}, {kSteps, best.first}};
  absl::PrintF("chance of the fast server, by length:");
  for (const at::Tensor& chance : policy.sigmoid().unbind())
    absl::PrintF(" %.2f", chance.item<double>());
  absl::PrintF("\ncost at first: %.3f\ncost at last: %.3f\n", series[0].points[0].second,
               exact_cost(policy));
  absl::PrintF("cost of the best threshold: %.3f, from the length %d on\n", best.first,
               best.second);
  examples::replace_file(picture, examples::line_chart("steps", "cost of a slot", series));
  absl::PrintF("picture: %s\n", picture);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

// Fits a stochastic epidemic to the influenza of 1978 in an English boarding school, by maximum
// likelihood with a particle filter.
//
// Usage: outbreak [PICTURE.svg]
#include <ATen/ATen.h>
#include <absl/strings/str_format.h>
#include <torch/optim/adam.h>

#include <iostream>

#include "aleator/aleator.h"
#include "examples/support/chart.h"

namespace al = aleator;

namespace {

constexpr double kBoys = 763;
constexpr double kIllAtFirst = 3;
constexpr int kStepsADay = 4;
// Boys in bed on each day from 23 January. See data/README.md.
constexpr std::array kInBed = {8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4};

// Returns how many are ill on each day. `rates` has those of contact and of recovery, for a day.
std::vector<at::Tensor> model(al::Graph& graph, const at::Tensor& rates) {
  const at::Tensor contact = rates[0] / (kBoys * kStepsADay);
  const at::Tensor recovers = -at::expm1(-rates[1] / kStepsADay);
  at::Tensor infected = at::scalar_tensor(kIllAtFirst);
  at::Tensor susceptible = kBoys - infected;
  std::vector<at::Tensor> days;
  for (const int in_bed : kInBed) {
    for (int step = 0; step < kStepsADay; ++step) {
      const at::Tensor catches = -at::expm1(-contact * infected);
      const at::Tensor ill = graph.sample("ill", al::Binomial::from_probs(susceptible, catches));
      const at::Tensor well = graph.sample("well", al::Binomial::from_probs(infected, recovers));
      susceptible = susceptible - ill;
      infected = infected + ill - well;
    }
    // About one boy is in bed with something else.
    graph.observe("in bed", al::Poisson(infected + 1), at::scalar_tensor(in_bed));
    graph.resample();
    days.push_back(infected);
  }
  return days;
}

void show_progress(int done, int steps) {
  constexpr int kWidth = 40;
  absl::FPrintF(stderr, "\r[%-*s] %d/%d%s", kWidth, std::string(kWidth * done / steps, '#'), done,
                steps, done == steps ? "\n" : "");
}

at::Tensor fit() {
  const at::Tensor log_rates = at::tensor({1.5F, 0.3F}).log().requires_grad_();
  const auto loss = [&](al::Graph& graph, const std::vector<at::Tensor>& /*inputs*/) {
    model(graph, log_rates.exp());
    graph.add_cost("nll", -graph.log_marginal());
  };
  const al::CompiledStep step = al::compile(loss, {.particles = 1000});
  constexpr int kSteps = 100;
  constexpr double kFirstRate = 0.04;
  torch::optim::Adam optimiser({log_rates}, torch::optim::AdamOptions().betas({0.8, 0.9}));
  for (int done = 0; done < kSteps; show_progress(++done, kSteps)) {
    optimiser.param_groups()[0].options().set_lr(kFirstRate * (kSteps - done) / kSteps);
    optimiser.zero_grad();
    step();
    optimiser.step();
  }
  return log_rates.detach().exp();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string picture = argc > 1 ? argv[1] : "outbreak.svg";
  at::manual_seed(0);
  const at::Tensor rates = fit();
  const auto [contact, recovery] = std::pair(rates[0].item<double>(), rates[1].item<double>());
  absl::PrintF("contacts a day: %.3f\ndays in bed: %.3f\nreproduction number: %.2f\n", contact,
               1 / recovery, contact / recovery);

  al::Graph graph(50'000);
  const at::Tensor smoothed = graph.expect(at::stack(model(graph, rates)));
  absl::PrintF("log-likelihood: %.2f\n", graph.log_marginal().item<double>());
  std::vector<examples::Series> series = {{"in bed"}, {"ill, given all the days"}};
  for (int day = 0; const int in_bed : kInBed) {
    series[0].points.emplace_back(day + 1, in_bed);
    series[1].points.emplace_back(day + 1, smoothed[day].item<double>());
    ++day;
  }
  examples::replace_file(picture,
                         examples::line_chart("days since 22 January 1978", "boys", series));
  absl::PrintF("picture: %s\n", picture);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

// A hidden Markov model finds the recessions of the United States, from GDP and unemployment.
//
// Usage, from the repository's root: recessions [PICTURE.svg]
#include <ATen/ATen.h>
#include <absl/strings/str_format.h>
#include <torch/optim/adam.h>

#include <fstream>

#include "aleator/aleator.h"
#include "examples/support/chart.h"

namespace al = aleator;

namespace {

// A row for each quarter: its date, its growth and its change in unemployment, in percent.
at::Tensor economy() {
  constexpr const char* kFile = "examples/data/us_economy.txt";
  std::ifstream file(kFile);
  std::string header;
  TORCH_CHECK(std::getline(file, header), "cannot read ", kFile,
              "; run from the repository's root");
  std::vector<double> numbers;
  for (double year = 0, quarter = 0, gdp = 0, jobless = 0;
       file >> year >> quarter >> gdp >> jobless;)
    numbers.insert(numbers.end(), {year + (quarter - 1) / 4, 100 * std::log(gdp), jobless});
  const at::Tensor levels = at::tensor(numbers).view({-1, 3});
  return at::cat({levels.slice(0, 1).slice(1, 0, 1), levels.slice(1, 1).diff(1, 0)}, 1)
      .to(at::kFloat);
}

struct Regimes {
  std::vector<at::Tensor> run(al::Graph& graph, const at::Tensor& quarters) const {
    at::Tensor logits = at::zeros(2);
    std::vector<at::Tensor> regimes;
    for (const at::Tensor& quarter : quarters.unbind()) {
      const at::Tensor regime =
          graph.sample("regime", al::Categorical::from_logits(logits), al::Marginalize());
      graph.observe("quarter", al::Normal(at::index(means, {regime}), log_scales.exp()), quarter);
      logits = at::index(moves, {regime});
      regimes.push_back(regime);
    }
    return regimes;
  }

  at::Tensor moves = at::eye(2).requires_grad_();
  // The second regime starts with less growth, so it becomes the recession.
  at::Tensor means = at::tensor({1.0F, 0.0F, 0.0F, 0.0F}).view({2, 2}).requires_grad_();
  at::Tensor log_scales = at::zeros(2).requires_grad_();
};

}  // namespace

int main(int argc, char** argv) try {
  const std::string picture = argc > 1 ? argv[1] : "recessions.svg";
  const at::Tensor table = economy();
  const at::Tensor quarters = table.slice(1, 1);
  const Regimes model;
  torch::optim::Adam optimiser({model.moves, model.means, model.log_scales}, 0.1);
  for (int step = 0; step < 150; ++step) {
    al::Graph graph;
    model.run(graph, quarters);
    graph.add_cost("nll", -graph.log_marginal());
    optimiser.zero_grad();
    graph.backward();
    optimiser.step();
  }

  const at::NoGradGuard no_grad;
  al::Graph graph;
  const std::vector<at::Tensor> regimes = model.run(graph, quarters);
  const at::Tensor history = al::unwrap(at::stack(graph.decode().at("regime")));
  absl::PrintF("log-likelihood: %.1f\nrecessions began in:", graph.log_marginal().item<double>());
  std::vector<examples::Series> series = {{"chance of recession"}, {"likeliest history"}};
  for (int64_t t = 0; t < history.size(0); ++t) {
    const auto date = table[t][0].item<double>();
    const double chance = al::unwrap(graph.posterior(regimes[t]))[1].item<double>();
    series[0].points.emplace_back(date - 1959, 100 * chance);
    series[1].points.emplace_back(date - 1959, 100 * history[t].item<double>());
    if (t > 0 && history[t].gt(history[t - 1]).item<bool>())
      absl::PrintF(" %d", static_cast<int>(date));
  }
  examples::replace_file(picture, examples::line_chart("years since 1959", "percent", series));
  absl::PrintF("\npicture: %s\n", picture);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

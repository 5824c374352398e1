// Plots gradient variance against evaluations of the cost, for three Bernoullis that share a logit
// of -4. The problem is from Liu et al., "Rao-Blackwellized Stochastic Gradients for Discrete
// Distributions", 2019.
//
// Usage: three_coins [FILE.svg]
#include <ATen/ATen.h>
#include <absl/strings/str_format.h>

#include "aleator/aleator.h"
#include "examples/support/chart.h"

namespace al = aleator;

namespace {

// Many runs side by side, each with its own copy of the logit.
double variance_of(const al::Estimator& estimator) {
  constexpr int64_t kRuns = 10'000;
  const at::Tensor copies = at::full(kRuns, -4, at::kDouble).requires_grad_();
  const at::Tensor logit = al::independent(copies, 0, "runs");
  al::Graph graph;
  const at::Tensor coins =
      graph.sample("b", al::Bernoulli::from_logits(logit.expand(3)), estimator);
  graph.add_cost("cost", (coins - at::tensor({0.6, 0.51, 0.48}, at::kDouble)).square().sum());
  graph.backward();
  const auto variance = (copies.grad() * kRuns).var().item<double>();
  return variance < 1e-30 ? 0 : variance;  // What is left is rounding.
}

void plot(const char* path) {
  at::manual_seed(0);
  std::vector<examples::Series> all;
  const auto add = [&](const std::string& label, int64_t step, const auto& make) {
    all.push_back({label});
    for (int64_t evaluations = 2; evaluations <= 8; evaluations += step) {
      const double variance = variance_of(make(evaluations));
      absl::PrintF("%s, %d: %.3g\n", label, evaluations, variance);
      all.back().points.emplace_back(evaluations, variance);
    }
  };
  add("no baseline", 1, [](int64_t n) { return al::ScoreFunction(n, al::NoBaseline()); });
  add("leave-one-out", 1, [](int64_t n) { return al::ScoreFunction(n); });
  add("DisARM", 2, [](int64_t n) { return al::DisArm(n / 2); });
  add("sum-and-sample", 1, [](int64_t n) { return al::SumAndSample(n - 1, 1); });
  add("unordered set", 1, [](int64_t n) { return al::UnorderedSet(n); });
  examples::replace_file(path, examples::line_chart("evaluations", "variance of the gradient", all,
                                                    examples::Scale::kLogarithmic));
}

}  // namespace

int main(int argc, char** argv) try {
  plot(argc > 1 ? argv[1] : "three_coins.svg");
} catch (const std::exception& error) {
  absl::FPrintF(stderr, "three_coins: %s\n", error.what());
  return 1;
}

// A model without jumps, beside the same where nothing looks for any.
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include "aleator/aleator.h"
#include "benchmarks/compare.h"

namespace benchmarks {
namespace {

// A walk of 100 steps with a kink at each, for the number of particles that is its argument.
void watching_for_jumps(benchmark::State& state) {
  seed();
  const at::Tensor drift = at::randn({}).requires_grad_();
  const aleator::Pathwise pathwise;
  const auto step = [&](bool watches) {
    std::optional<aleator::IgnoreJumps> ignored;
    if (!watches) ignored.emplace();
    aleator::Graph graph({.particles = state.range(0)});
    at::Tensor x = at::zeros({});
    for (int t = 0; t < 100; ++t) {
      const aleator::Normal next(x.relu() / 2 + drift, 1.0);
      x = watches ? graph.sample("x", next) : graph.sample("x", next, pathwise);
      graph.add_cost("distance", x.square());
    }
    return graph.backward();
  };
  compare(state, 1, [&] { return step(true); }, [&] { return step(false); });
}

BENCHMARK(watching_for_jumps)->Arg(4)->Arg(4096)->Iterations(300);

}  // namespace
}  // namespace benchmarks

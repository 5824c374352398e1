// Aleator beside hand-written libtorch. Each benchmark times the two in alternating short blocks,
// so that both meet the same machine, and reports the medians of their times and of their ratio.
#include <ATen/Parallel.h>
#include <ATen/ops/rand.h>
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>

#include "aleator/aleator.h"
#include "benchmarks/vae_step.h"

namespace benchmarks {
namespace {

namespace al = aleator;

template <class Work>
double seconds_for_one(int calls, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) benchmark::DoNotOptimize(work());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <class Ours, class Theirs>
void compare(benchmark::State& state, int block, const Ours& aleator, const Theirs& by_hand) {
  std::vector<double> ours;
  std::vector<double> theirs;
  std::vector<double> ratios;
  for ([[maybe_unused]] auto iteration : state) {
    const bool ours_first = ratios.size() % 2 == 0;
    if (ours_first) ours.push_back(seconds_for_one(block, aleator));
    theirs.push_back(seconds_for_one(block, by_hand));
    if (!ours_first) ours.push_back(seconds_for_one(block, aleator));
    ratios.push_back(ours.back() / theirs.back());
  }
  state.counters["aleator_s"] = median(ours);
  state.counters["by_hand_s"] = median(theirs);
  state.counters["ratio"] = median(ratios);
}

// 16 floats in all: 4 samples of 4.
template <class Operation>
void elementwise(benchmark::State& state, Operation operation) {
  const at::Tensor a = at::rand({4, 4});
  const at::Tensor b = at::rand({4, 4});
  const al::Plate plate("samples", 4);
  const at::Tensor x = al::tag(al::wrap(a, plate), "x");
  const at::Tensor y = al::wrap(b, plate);
  compare(state, 1000, [&] { return operation(x, y); }, [&] { return operation(a, b); });
}

void add(benchmark::State& state) {
  elementwise(state, [](const at::Tensor& a, const at::Tensor& b) { return a.add(b); });
}

void exp(benchmark::State& state) {
  elementwise(state, [](const at::Tensor& a, const at::Tensor& /*b*/) { return a.exp(); });
}

// An elementwise operator that has no fast kernel.
void atan2_boxed(benchmark::State& state) {
  elementwise(state, [](const at::Tensor& a, const at::Tensor& b) { return a.atan2(b); });
}

void vae_step(benchmark::State& state) {
  VaeStep step;
  const double mismatch = step.gradient_mismatch();
  if (!(mismatch < 1e-3)) return state.SkipWithError("the two steps give different gradients");
  state.counters["gradient_mismatch"] = mismatch;
  compare(state, 1, [&] { return step.with_aleator(); }, [&] { return step.by_hand(); });
}

BENCHMARK(add)->Iterations(1000);
BENCHMARK(exp)->Iterations(1000);
BENCHMARK(atan2_boxed)->Iterations(1000);
BENCHMARK(vae_step)->Iterations(200);

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  at::set_num_threads(1);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
}

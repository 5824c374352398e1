// Aleator beside hand-written libtorch. Each benchmark times the two in alternating short blocks,
// so that both meet the same machine, and reports the medians of their times and of their ratio.
#include <ATen/Parallel.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rand.h>
#include <benchmark/benchmark.h>
#include <malloc.h>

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

// Six calls, half of them on a tracked tensor.
struct Layer {
  at::Tensor operator()() const {
    const at::Tensor plain = at::linear(x, weight, bias).add(x).relu();
    return at::linear(tracked, weight, bias).mul(plain).sum(-1);
  }

  static constexpr int kCalls = 6;
  at::Tensor x = at::rand({4});
  at::Tensor weight = at::rand({4, 4});
  at::Tensor bias = at::rand({4});
  at::Tensor tracked = al::tag(al::independent(at::rand({4, 4}), 0, "data"), "x");
};

// The baseline is a mode that only passes calls on.
template <class Work>
void trace_time(benchmark::State& state, int calls, const Work& work) {
  struct Empty : al::Mode {
    al::Values handle(const al::Call& call) override { return call.run(); }
  } empty;
  const int repeats = 12'000 / calls;
  const auto repeat = [&] { return seconds_for_one(repeats, work); };
  const auto traced = [&] {
    const al::Trace trace;
    return repeat();
  };
  const auto passed_on = [&] {
    const al::ModeScope scope(empty);
    return repeat();
  };
  compare(state, 1, traced, passed_on);
  const double extra = state.counters["aleator_s"] - state.counters["by_hand_s"];
  state.counters["extra_s_per_call"] = extra / (repeats * calls);
}

void trace_add(benchmark::State& state) {
  const at::Tensor x = at::rand({16});
  trace_time(state, 1, [&] { return x.add(x); });
}

void trace_layer(benchmark::State& state) { trace_time(state, Layer::kCalls, Layer()); }

// New plates and tags every 60 calls, as in a training loop.
void trace_memory(benchmark::State& state) {
  const auto heap = [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  for ([[maybe_unused]] auto iteration : state) {
    const double before = heap();
    const al::Trace trace;
    while (trace.calls.size() < 1'000'000) seconds_for_one(10, Layer());
    state.counters["bytes_per_call"] = (heap() - before) / static_cast<double>(trace.calls.size());
  }
}

BENCHMARK(add)->Iterations(1000);
BENCHMARK(exp)->Iterations(1000);
BENCHMARK(atan2_boxed)->Iterations(1000);
BENCHMARK(vae_step)->Iterations(200);
BENCHMARK(trace_add)->Iterations(100);
BENCHMARK(trace_layer)->Iterations(100);
BENCHMARK(trace_memory)->Iterations(1);

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  at::set_num_threads(1);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
}

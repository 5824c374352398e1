// What a trace costs.
#include <ATen/ops/linear.h>
#include <ATen/ops/rand.h>

#include "aleator/aleator.h"
#include "benchmarks/compare.h"

namespace benchmarks {
namespace {

namespace al = aleator;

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
  for ([[maybe_unused]] auto iteration : state) {
    const double before = heap_bytes();
    const al::Trace trace;
    while (trace.calls.size() < 1'000'000) seconds_for_one(10, Layer());
    state.counters["bytes_per_call"] =
        (heap_bytes() - before) / static_cast<double>(trace.calls.size());
  }
}

BENCHMARK(trace_add)->Iterations(100);
BENCHMARK(trace_layer)->Iterations(100);
BENCHMARK(trace_memory)->Iterations(1);

}  // namespace
}  // namespace benchmarks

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

struct Empty : al::Mode {
  al::Values handle(const al::Call& call) override { return call.run(); }
};

// A network of three layers of 32, on a batch of 8, with new gradients if the argument is 1.
void empty_mode(benchmark::State& state) {
  const at::Tensor x = at::rand({8, 32});
  std::vector<at::Tensor> parameters;
  for (int layer = 0; layer < 3; ++layer) {
    parameters.push_back(at::rand({32, 32}).div(32).requires_grad_());
    parameters.push_back(at::rand({32}).requires_grad_());
  }
  const auto step = [&] {
    at::Tensor y = x;
    for (size_t i = 0; i < parameters.size(); i += 2)
      y = at::linear(y, parameters[i], parameters[i + 1]).relu();
    if (state.range(0) == 0) return y;
    for (const at::Tensor& parameter : parameters) parameter.mutable_grad().reset();
    y.sum().backward();
    return y;
  };
  const auto repeat = [&] { return seconds_for_one(100, step); };
  const auto passed_on = [&] {
    Empty empty;
    const al::ModeScope scope(empty);
    return repeat();
  };
  compare(state, 1, passed_on, repeat);
}

// The baseline is a mode that only passes calls on. The trace keeps lines if the argument is 1.
template <class Work>
void trace_time(benchmark::State& state, int calls, const Work& work) {
  Empty empty;
  const int repeats = 12'000 / calls;
  const auto repeat = [&] { return seconds_for_one(repeats, work); };
  const auto traced = [&] {
    const al::Trace trace({.lines = state.range(0) == 1});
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

BENCHMARK(empty_mode)->DenseRange(0, 1)->Iterations(200);
BENCHMARK(trace_add)->DenseRange(0, 1)->Iterations(100);
BENCHMARK(trace_layer)->DenseRange(0, 1)->Iterations(100);
BENCHMARK(trace_memory)->Iterations(1);

}  // namespace
}  // namespace benchmarks

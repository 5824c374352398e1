// Whole gradient steps: their time, their memory, and how both grow.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <c10/core/CPUAllocator.h>

#include <thread>

#include "aleator/stochastic/distributions/bernoulli.h"
#include "benchmarks/compare.h"
#include "benchmarks/steps.h"

namespace benchmarks {
namespace {

// The most that the heap grows during `work`, as seen whenever a tensor is allocated.
template <class Work>
double peak_bytes(const Work& work) {
  struct Watcher final : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
      c10::DataPtr data = c10::GetDefaultCPUAllocator()->allocate(bytes);
      // Asking the heap is slow, and small tensors change little.
      if (bytes > 4096 || ++small % 512 == 0) peak = std::max(peak, heap_bytes());
      return data;
    }
    c10::DeleterFnPtr raw_deleter() const override {
      return c10::GetDefaultCPUAllocator()->raw_deleter();
    }
    void copy_data(void* to, const void* from, size_t bytes) const override {
      default_copy_data(to, from, bytes);
    }
    double peak = 0;
    int64_t small = 0;
  };
  // Tensors keep its address.
  static Watcher watcher;
  const double before = watcher.peak = heap_bytes();
  c10::SetCPUAllocator(&watcher);
  work();
  c10::SetCPUAllocator(c10::GetDefaultCPUAllocator());
  return watcher.peak - before;
}

// Fails the benchmark unless Aleator's step and the hand-written one give the same gradients.
bool check_gradients(benchmark::State& state, TrainingStep& step) {
  const double mismatch = step.gradient_mismatch();
  if (mismatch < 1e-3) return true;
  fail(state, c10::str("the two steps' gradients differ by ", mismatch, " of their size"));
  return false;
}

void compare_steps(benchmark::State& state, int block, TrainingStep& step) {
  if (!check_gradients(state, step)) return;
  compare(state, block, [&] { return step.with_aleator(); }, [&] { return step.by_hand(); });
}

void three_coins(benchmark::State& state) {
  seed();
  compare_steps(state, 50, *three_coins_step());
}

void ppo(benchmark::State& state) {
  seed();
  compare_steps(state, 10, *ppo_step());
}

void vae(benchmark::State& state) {
  seed();
  const std::unique_ptr<TrainingStep> step = vae_step();
  compare_steps(state, 1, *step);
  step->clear_gradients();
  const double ours = peak_bytes([&] { step->with_aleator(); });
  step->clear_gradients();
  state.counters["memory_ratio"] = ours / peak_bytes([&] { step->by_hand(); });
}

void sequence(benchmark::State& state, Shape shape) {
  seed();
  compare_steps(state, 1, *sequence_step(1000, shape));
}

// Here both sides are Aleator's: 10,000 draws, and as the baseline 1,000.
void growth(benchmark::State& state, Shape shape) {
  seed();
  const std::unique_ptr<TrainingStep> longer = sequence_step(10'000, shape);
  const std::unique_ptr<TrainingStep> shorter = sequence_step(1000, shape);
  if (!check_gradients(state, *longer) || !check_gradients(state, *shorter)) return;
  compare(
      state, 1, [&] { return longer->with_aleator(); }, [&] { return shorter->with_aleator(); });
  state.counters["memory_ratio"] =
      peak_bytes([&] { longer->with_aleator(); }) / peak_bytes([&] { shorter->with_aleator(); });
  // Hand-written code outgrows the caches too.
  std::vector<double> ratios(10);
  for (double& ratio : ratios) {
    ratio = seconds_for_one(1, [&] { return longer->by_hand(); }) /
            seconds_for_one(1, [&] { return shorter->by_hand(); });
  }
  state.counters["by_hand_ratio"] = median(ratios);
}

void memory_over_100000_steps(benchmark::State& state) {
  const std::unique_ptr<TrainingStep> step = three_coins_step();
  const auto work = [&] { return step->with_aleator(); };
  for ([[maybe_unused]] auto iteration : state) {
    seconds_for_one(1000, work);
    const double before = heap_bytes();
    seconds_for_one(100'000, work);
    state.counters["bytes_gained"] = heap_bytes() - before;
  }
}

// Two threads that each train their own graph, and as the baseline one of them alone.
void two_threads(benchmark::State& state) {
  const auto train = [] {
    const std::unique_ptr<TrainingStep> step = three_coins_step();
    return seconds_for_one(1000, [&] { return step->with_aleator(); });
  };
  const auto both = [&] {
    const std::jthread other(train);
    return train();
  };
  compare(state, 1, both, train);
}

using MakeStep = std::unique_ptr<TrainingStep> (*)();
std::unique_ptr<TrainingStep> chain_step() { return sequence_step(1000, Shape::kChain); }

// The two calls before it record.
at::Tensor first_replay(TrainingStep& step) {
  step.compiled();
  step.compiled();
  return step.compiled();
}

void compiled(benchmark::State& state, MakeStep make, int block) {
  seed();
  const std::unique_ptr<TrainingStep> step = make();
  if (!check_gradients(state, *step)) return;
  step->clear_gradients();
  const double before = heap_bytes();
  state.counters["compile_s"] = seconds_for_one(1, [&] { return first_replay(*step); });
  step->clear_gradients();
  const double kept = heap_bytes() - before;
  if (const aleator::Verdict verdict = step->compiled_step().verify(); !verdict)
    return fail(state, verdict.message);
  compare(state, block, [&] { return step->compiled(); }, [&] { return step->by_hand(); });
  step->clear_gradients();
  const double ours = kept + peak_bytes([&] { step->compiled(); });
  step->clear_gradients();
  state.counters["memory_ratio"] = ours / std::max(1.0, peak_bytes([&] { step->by_hand(); }));
}

// Of 10,000 draws, and as the baseline 1,000.
void compile_time_growth(benchmark::State& state) {
  const auto record = [](int64_t draws) {
    return first_replay(*sequence_step(draws, Shape::kChain));
  };
  compare(state, 1, [&] { return record(10'000); }, [&] { return record(1000); });
}

// Each has a generator of its own. The baseline is one of them alone.
void two_compiled_threads(benchmark::State& state) {
  const auto make = [] {
    const at::Tensor weight = at::full({}, 0.5).requires_grad_();
    const auto chain = [weight](aleator::Graph& graph, const auto& /*inputs*/) {
      at::Tensor x = weight;
      for (int i = 0; i < 300; ++i)
        x = (graph.sample("z", aleator::Bernoulli::from_logits(x * weight)) - x).tanh();
      graph.add_cost("x", x);
    };
    return aleator::compile(chain, {.particles = 4, .generator = at::detail::createCPUGenerator()});
  };
  const std::array steps = {make(), make()};
  const auto train = [&](size_t i) { return seconds_for_one(200, [&] { return steps.at(i)(); }); };
  const auto both = [&] {
    const std::jthread other(train, 1);
    return train(0);
  };
  compare(state, 1, both, [&] { return train(0); });
}

BENCHMARK(three_coins)->Iterations(500);
BENCHMARK(ppo)->Iterations(200);
BENCHMARK(vae)->Iterations(300);
BENCHMARK_CAPTURE(sequence, chain, Shape::kChain)->Iterations(50);
BENCHMARK_CAPTURE(sequence, two_chains, Shape::kTwoChains)->Iterations(50);
BENCHMARK_CAPTURE(sequence, fan_in, Shape::kFanIn)->Iterations(50);
BENCHMARK_CAPTURE(sequence, reversed_sum, Shape::kReversedSum)->Iterations(50);
BENCHMARK_CAPTURE(sequence, independent, Shape::kIndependent)->Iterations(50);
BENCHMARK_CAPTURE(growth, chain, Shape::kChain)->Iterations(10);
BENCHMARK_CAPTURE(growth, two_chains, Shape::kTwoChains)->Iterations(10);
BENCHMARK_CAPTURE(growth, fan_in, Shape::kFanIn)->Iterations(10);
BENCHMARK_CAPTURE(growth, reversed_sum, Shape::kReversedSum)->Iterations(10);
BENCHMARK_CAPTURE(growth, independent, Shape::kIndependent)->Iterations(10);
BENCHMARK(memory_over_100000_steps)->Iterations(1);
BENCHMARK(two_threads)->Iterations(20);
BENCHMARK_CAPTURE(compiled, chain, &chain_step, 2)->Iterations(50);
BENCHMARK_CAPTURE(compiled, three_coins, &three_coins_step, 50)->Iterations(500);
BENCHMARK_CAPTURE(compiled, hidden_markov, &hidden_markov_step, 1)->Iterations(100);
BENCHMARK_CAPTURE(compiled, epidemic, &epidemic_step, 2)->Iterations(100);
BENCHMARK_CAPTURE(compiled, vae, &vae_step, 1)->Iterations(200);
BENCHMARK(compile_time_growth)->Iterations(3);
BENCHMARK(two_compiled_threads)->Iterations(20);

}  // namespace
}  // namespace benchmarks

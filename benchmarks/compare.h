// Times Aleator and a baseline in alternating short blocks, so that both meet the same machine, and
// reports the medians of their times and of their ratio.
#pragma once

#include <ATen/Context.h>
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

namespace benchmarks {

// Becomes the program's exit status.
inline bool any_failed = false;

// Use this in place of `SkipWithError`, which only prints, and leaves the exit status 0.
inline void fail(benchmark::State& state, const std::string& reason) {
  any_failed = true;
  state.SkipWithError(reason);
}

// Gives a benchmark the same weights and draws whichever ran before it, so that a failure repeats.
inline void seed() { at::manual_seed(0); }

template <class Work>
double seconds_for_one(int calls, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) benchmark::DoNotOptimize(work());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

inline double median(std::vector<double> values) {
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

inline double heap_bytes() {
  return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd);
}

}  // namespace benchmarks

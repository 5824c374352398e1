#include <ATen/Parallel.h>
#include <benchmark/benchmark.h>

#include "benchmarks/compare.h"

int main(int argc, char** argv) {
  at::set_num_threads(1);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
  return benchmarks::any_failed ? 1 : 0;
}

// What the hook adds to one operator.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/rand.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aleator/aleator.h"
#include "benchmarks/compare.h"

namespace benchmarks {
namespace {

namespace al = aleator;

// Plain tensors, beside a twin process that never installed the hook. Both take turns on one core.
void no_wrapper(benchmark::State& state) {
  if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(al::internal::kKey)) {
    return fail(state, "it must run first, and once");
  }
  const at::Tensor x = at::rand({16});
  const auto block = [&] {
    return seconds_for_one(2000, [&] { return x.add(x).to(at::kDouble); });
  };
  cpu_set_t before;
  cpu_set_t one{};
  sched_getaffinity(0, sizeof before, &before);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  std::array<int, 2> ends{};
  TORCH_CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  char signal = 0;
  if (fork() == 0) {
    close(ends[0]);
    while (read(ends[1], &signal, 1) == 1 && block() > 0 && write(ends[1], &signal, 1) == 1) {
    }
    _exit(0);
  }
  close(ends[1]);
  benchmark::DoNotOptimize(al::tag(x, "installs the hook"));
  compare(state, 1, block, [&] { return write(ends[0], &signal, 1) + read(ends[0], &signal, 1); });
  close(ends[0]);
  wait(nullptr);
  sched_setaffinity(0, sizeof before, &before);
}

constexpr const char* kResultsDiffer = "the two give different results";

bool agree(const at::Tensor& ours, const at::Tensor& by_hand) {
  const at::Tensor plain = al::unwrap(ours);
  return plain.sizes() == by_hand.sizes() && plain.allclose(by_hand);
}

// 16 floats in all: 4 samples of 4.
template <class Operation>
void elementwise(benchmark::State& state, Operation operation) {
  const at::Tensor a = at::rand({4, 4});
  const at::Tensor b = at::rand({4, 4});
  const al::Plate plate("samples", 4);
  const at::Tensor x = al::tag(al::wrap(a, plate), "x");
  const at::Tensor y = al::wrap(b, plate);
  if (!agree(operation(x, y), operation(a, b))) return fail(state, kResultsDiffer);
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

// The baseline's operands are lined up beforehand.
void add_two_plates(benchmark::State& state) {
  const at::Tensor a = at::rand({2, 1, 4});
  const at::Tensor b = at::rand({2, 4});
  const at::Tensor x = al::tag(al::independent(a.squeeze(1), 0, "first"), "x");
  const at::Tensor y = al::independent(b, 0, "second");
  if (!agree(x.add(y), a.add(b))) return fail(state, kResultsDiffer);
  compare(state, 1000, [&] { return x.add(y); }, [&] { return a.add(b); });
}

// Plain tensors inside a graph's scope, beside the same outside it.
void add_in_scope(benchmark::State& state) {
  const at::Tensor x = at::rand({16});
  const auto block = [&] { return seconds_for_one(2000, [&] { return x.add(x); }); };
  const auto in_scope = [](const auto& work) {
    al::Graph graph;
    const al::GraphScope scope(graph);
    return work();
  };
  if (!agree(in_scope([&] { return x.add(x); }), x.add(x))) return fail(state, kResultsDiffer);
  compare(state, 1, [&] { return in_scope(block); }, block);
}

BENCHMARK(no_wrapper)->Iterations(300);
BENCHMARK(add)->Iterations(1000);
BENCHMARK(exp)->Iterations(1000);
BENCHMARK(atan2_boxed)->Iterations(500);
BENCHMARK(add_two_plates)->Iterations(1000);
BENCHMARK(add_in_scope)->Iterations(300);

}  // namespace
}  // namespace benchmarks

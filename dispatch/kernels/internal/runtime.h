// What generated code and the library know of each other. See Note [Portable primitives].
#pragma once

#include "aleator/dispatch/kernels/internal/vectors.h"

namespace aleator::internal::primitives {

// The functions that return a bool return whether a guard has failed.
struct Runtime {
  bool (*run_chunks)(I64 count, bool (*run)(void* context, I64 chunk), void* context);
  double (*binomial)(U64 key, I64 element, double trials, double chance);
  double (*poisson)(U64 key, I64 element, double rate, double unused);
};

using Entry = bool (*)(char* const* arguments, const Runtime& runtime);

template <class Run>
bool in_chunks(const Runtime& runtime, I64 count, Run run) {
  return runtime.run_chunks(
      count, [](void* context, I64 chunk) { return (*static_cast<Run*>(context))(chunk); }, &run);
}

}  // namespace aleator::internal::primitives

// Note [Three tiers]
// A call with plates is served by the first of these that can: a direct rule of ours (rules/), one
// of libtorch's batching rules, or a loop over the samples. The loop is the per-sample law itself,
// so the first two may give up for any reason, and an error that reaches the user is the one that a
// single sample raises. Each returns physical results that have all the call's plates.
#pragma once

#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

// For a call that changes no argument.
std::optional<Values> run_direct(const PlatedCall& call);

// These two change no argument, and return results as `PlatedCall::evaluate` does.
std::optional<Values> run_batched(const PlatedCall& call);
Values run_loop(const PlatedCall& call);
// Likewise, where a plate is empty.
Values run_on_no_samples(const PlatedCall& call);

inline Values run_batched_or_loop(const PlatedCall& call) {
  if (call.plates().count() == 0) return run_on_no_samples(call);
  std::optional<Values> results = run_batched(call);
  return results ? std::move(*results) : run_loop(call);
}

// Returns what `attempt` does, or an empty value if torch refuses it.
template <class Attempt>
auto unless_refused(Attempt attempt) -> decltype(attempt()) {
  try {
    return attempt();
  } catch (const c10::Error& error) {
    // A slower tier would only take longer to run out of memory.
    if (is_out_of_memory(error)) throw;
    return {};
  }
}

}  // namespace aleator::internal

// The one boxed fallback, and the table of fast kernels in front of it.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>
#include <map>

#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {

// Throws unless these, as libtorch reports them, are of the version that Aleator was built for.
void check_torch_version(const std::map<std::string, std::string>& build_options);

// Routes a call as Note [Handler order] says.
void hook(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Values* stack);

// The dispatcher's callers trust the results, so a handler's mistake must not reach them.
void check_results(const Call& call, const Values& results);
// Puts a handler's results on the stack, in place of the call's arguments.
void return_results(const Call& call, Values results, Values& stack);

// The fast kernels of one operator. They are only ever added, so calls read them without a lock.
class FastKernels {
 public:
  using Erased = void (*)();
  using MakeEntry = c10::KernelFunction (*)(const c10::OperatorHandle&, const FastKernels&);

  // Registers `make_entry`'s result with the dispatcher if the operator has no entry yet. With
  // no `type` it adds no kernel, and the entry only speeds up modes.
  static void add(const c10::OperatorHandle& op, const WrapperType* type, Erased kernel,
                  MakeEntry make_entry);

  Erased find(const WrapperType* type) const {
    const Link* link = first_.load(std::memory_order_acquire);
    while (link != nullptr && link->type != type) link = link->next;
    return link != nullptr ? link->kernel : nullptr;
  }

 private:
  struct Link {
    const WrapperType* type;
    Erased kernel;
    const Link* next;
  };
  std::atomic<const Link*> first_ = nullptr;
};

}  // namespace aleator::internal

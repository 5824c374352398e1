// Shows a handler the calls that reach torch's own kernels: after wrappers, autocast and autograd
// have done their work, and those of a backward pass too.
//
// A factory such as `zeros` or `to` picks its kernel by itself, so the handler sees only what that
// does to the new tensor: `zero_` or `copy_`.
#pragma once

#include "aleator/dispatch/mode.h"

namespace aleator::internal {

// For this thread, while it lives. With null, it hides the calls from any handler outside it.
class [[nodiscard]] BeneathAutograd {
 public:
  // `run` calls the kernel, out of the handler's sight.
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual Values handle_kernel(const Call& call, c10::function_ref<Values()> run) = 0;
  };

  explicit BeneathAutograd(Handler* handler);
  ~BeneathAutograd();
  BeneathAutograd(const BeneathAutograd&) = delete;
  BeneathAutograd& operator=(const BeneathAutograd&) = delete;

  // Null if there is none.
  static Handler* handler();
  // For an operator that may have been defined since the handler began.
  static void cover(const c10::OperatorHandle& op);

 private:
  Handler* outer_;
};

}  // namespace aleator::internal

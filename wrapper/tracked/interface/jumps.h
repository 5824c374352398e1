// Note [Jumps]
// Autograd gives `z > 0` the derivative 0, though moving the mean of z moves the chance that it
// holds. So a value knows whether it *varies* continuously with some noise. Where such a value
// needs a gradient and meets a discontinuous operator, the result gets a *jump*, which all that
// depends on it inherits. The jump keeps autograd's nodes of the operands, from which whoever takes
// a gradient can tell by which way the parameters reach it.
//
// Equality holds with the probability 0, so it is a jump only for a value that has been through a
// *kink*, as `relu(z) == 0` has. A kink itself spoils only second derivatives, so a flag serves.
#pragma once

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

// Its label is as in "aten::gt at model.py:12".
struct Jump final : Source {
  c10::SmallVector<NodePtr, 2> operands;
  // Whether a forward-mode derivative reaches it.
  bool has_tangent = false;
  // The value was read as a number, perhaps only to be logged.
  bool is_read = false;
};

// Adds a jump to `dependence`, that of the operands, if it varies and one of them needs a gradient.
void note_jump(std::string_view operation, c10::ArrayRef<at::Tensor> operands,
               Dependence& dependence, bool is_read = false);
// For a kink in a value with this dependence, which needs a gradient.
void note_kink(Dependence& dependence);

// For a `result` with no gradient that code outside torch made of the operands.
void pass_black_box(std::string_view operation, c10::ArrayRef<at::Tensor> operands,
                    const at::Tensor& result, Dependence& dependence);

// Tells the owners that the program has read the operands, and may branch on them.
void report_read(std::string_view operation, c10::ArrayRef<at::Tensor> operands);
// If it is set, it hears of each such read on this thread, even of a tensor with no owner.
inline constinit thread_local std::add_pointer_t<void(const at::Tensor&)> on_read = nullptr;

}  // namespace aleator::internal

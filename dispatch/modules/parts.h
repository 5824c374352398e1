// Keeps a wrapper in a module by the tensors that it holds.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>

namespace torch::nn {
class Module;
}

namespace aleator {

// Adds `wrapper`, a compound or a packed tensor, to `module`, and returns it. Use it in place of
// `register_parameter` or `register_buffer`.
//
//   weight = register_parts(*this, "weight", quantized);  // has "weight.codes" and "weight.scale"
//
// A part that requires grad becomes a parameter, and any other a buffer, so optimisers,
// `zero_grad`, `clone`, `torch::save` and `torch::load` work as usual. `to` moves all the parts,
// and casts only the floating-point ones. `torch::load` throws, and leaves the wrapper as it was,
// if a stored part has another shape, or is of whole numbers and has another dtype.
//
// Throws if `wrapper` is plain or tracked, or if a part that requires grad is no leaf.
at::Tensor register_parts(torch::nn::Module& module, const std::string& name,
                          const at::Tensor& wrapper);

namespace internal {
// Undefined unless `register_parts` made this module.
at::Tensor wrapper_kept_by(const torch::nn::Module& module);
}  // namespace internal

}  // namespace aleator

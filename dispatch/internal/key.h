// The dispatch keys that Aleator hooks, named here and nowhere else.
#pragma once

#include <c10/core/DispatchKeySet.h>

namespace aleator::internal {

// The dispatcher's list of keys is closed, so we borrow one. DeferredInit is set aside for an
// out-of-tree library, has no kernels in core, and sits above autograd, autocast and vmap, so a
// fallback there sees `aten::linear` before it decomposes.
inline constexpr c10::DispatchKey kKey = c10::DispatchKey::DeferredInit;

// torch.func's transforms sit above that key, and take a tensor that is not theirs for a constant.
// So a wrapper around one of their tensors also has this key, which sits above them.
inline constexpr c10::DispatchKey kKeyAboveTransforms =
    c10::DispatchKey::TESTING_ONLY_GenericWrapper;

// A compiled step is recorded beneath autograd, on the key that is set aside for other libraries'
// random generators. It lies just above the CPU's and the devices' kernels.
inline constexpr c10::DispatchKey kKeyBeneathAutograd = c10::DispatchKey::CustomRNGKeyId;

// Registers the fallback, once. Throws if another library holds the key.
void install_hook();
void install_hook_above_transforms();
// Installs the hook, and once, unboxed entries to it for the commonest operators of a network.
void install_hook_for_modes();

}  // namespace aleator::internal

// What Aleator assumes of libtorch's behaviour, where libtorch promises nothing. Each has a test of
// its own in tests/dispatch/torch_internals_test.cc, which names it if a new torch differs.
#pragma once

#include <c10/core/AutogradState.h>
#include <c10/core/DispatchKeySet.h>
#include <c10/util/Exception.h>

namespace aleator::internal {

// Indexing calls `item()` on a 0-dim integer before it dispatches anything, unless the integer has
// a batching key. No call on a wrapper gets as far as this one.
inline constexpr c10::DispatchKeySet kUnreadIndexKey(c10::DispatchKey::BatchedNestedTensor);

// How `torch.tensor([x[0], x[1]])` reads values, with our key switched off.
inline constexpr std::string_view kUnhookedRead = "aten::item";
// `tolist` and `numpy` read the memory of this operator's result.
inline constexpr std::string_view kLastCallBeforeExport = "aten::resolve_neg";
// `a.set_data(b)` asks this, and then calls `shallow_copy_from` with no further operator.
inline constexpr std::string_view kAskedBySetData = "aten::_has_compatible_shallow_copy_type";
// Autograd's node for a reentrant checkpoint, whose backward is a whole backward pass of its own.
inline constexpr std::string_view kCheckpointNode = "CheckpointFunctionBackward";
// And the node that DistributedDataParallel puts on its module's results.
inline constexpr std::string_view kDistributedSinkNode = "_DDPSinkBackward";
// The node that FSDP2 puts on a module's inputs. It frees the memory of the module's weights.
inline constexpr std::string_view kReshardingNode = "RegisterPostBackwardFunctionBackward";

// Whether the forward pass of a custom Function written in Python is running, as that of a
// reentrant checkpoint is. Nothing else but inference mode switches off both modes of autograd.
inline bool in_custom_forward() {
  const c10::AutogradState& state = c10::AutogradState::get_tls_state();
  return !state.get_fw_grad_mode() && !state.get_grad_mode() && !state.get_inference_mode();
}

// The CPU's allocator throws a plain error.
inline bool is_out_of_memory(const c10::Error& error) {
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         error.msg().find("you tried to allocate") != std::string::npos;
}

// Whether autograd is saying that an operator, or a `once_differentiable` Function, has no
// derivative.
inline bool is_missing_derivative(const std::exception& error) {
  const std::string_view text = error.what();
  return (text.find("derivative for") != text.npos && text.find("not implemented") != text.npos) ||
         text.find("once_differentiable") != text.npos;
}

// Whether vmap is saying that it has no rule for an operator, and loops over the batch.
inline bool is_vmap_loop(const c10::Warning& warning) {
  return warning.msg().find("batching rule") != std::string::npos;
}

}  // namespace aleator::internal

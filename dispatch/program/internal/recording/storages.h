// Note [Recorded memory]
// Beneath autograd, many tensors come from no operator: what autograd saved, `.data`, a wrapper's
// inner tensor. So a recording knows tensors only by their storage. A view is no call at all, and
// each tensor that a call uses is `as_strided` of its storage's first slot.
//
// A storage that no recorded call returned is judged at the end. If it still lives, it lies
// *outside*, as a parameter does, and is an input of the program. If not, it was a new tensor.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <deque>

#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/trace/internal/weak_map.h"

namespace aleator::internal {

using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

// A storage that a program reads or writes where it lies.
class Outside {
 public:
  // `holders` are tensors on it; those that are gone already do not count.
  Outside(at::Tensor whole, const std::vector<WeakTensor>& holders, bool is_written);

  // A vector over all of it.
  const at::Tensor& whole() const { return whole_; }
  bool is_written() const { return is_written_; }
  // Whether a tensor that was seen on it is gone or has moved, for good.
  bool is_stale() const;
  // Whether each tensor that was seen on it still requires grad as it did.
  bool is_as_recorded() const;
  // Bumps the version of each of those tensors, so that autograd notices a write.
  void bump_versions() const;

 private:
  struct Holder {
    WeakTensor tensor;
    c10::DimVector sizes;
    c10::DimVector strides;
    int64_t offset;
    bool requires_grad;
  };

  at::Tensor whole_;
  const void* data_;
  std::vector<Holder> holders_;
  bool is_written_;
};

// Why a recording cannot be replayed.
struct GraphBreak {
  std::string reason;
  // Whether the reason may hold for the first step alone, as when that step makes a parameter.
  bool may_be_one_off = false;
};

class Storages {
 public:
  enum class Use : uint8_t { kForm, kRead, kOverwrite };

  explicit Storages(Code& code) : code_(&code) {}

  bool knows(const at::Tensor& tensor);
  // Whether it is new, and no operator has used its values.
  bool is_blank(const at::Tensor& tensor);
  // Notes a use of `tensor`. Call it before the operator `user` runs.
  void touch(const at::Tensor& tensor, Use use, std::string_view user);
  // A factory has just returned it. If it is `filled`, that was with the same numbers every time.
  void note_new(const at::Tensor& tensor, bool filled);
  // These two return the tensor's slot.
  int64_t add_result(const at::Tensor& tensor, bool varies);
  int64_t slot_of(const at::Tensor& tensor);
  // Whether it may differ from step to step.
  bool varies(const at::Tensor& tensor) { return memory(tensor).varies; }
  void note_write(const at::Tensor& tensor, bool varies);

  // Whether a new tensor is still alive, so that the model must have kept it.
  bool any_kept() const;
  // Makes the inputs and constants of the code, and returns the former.
  std::vector<Outside> finish();
  const std::optional<GraphBreak>& graph_break() const { return graph_break_; }

 private:
  struct Memory {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    int64_t first_slot;
    // The instruction that will make it, unless it is a call's result or lies outside.
    std::optional<size_t> placeholder;
    std::optional<Use> first_use;
    std::string first_user;
    bool is_new = false;
    bool varies = true;
    bool is_written = false;
    // All of it, as it was first read, if it may turn out to be a constant.
    at::Tensor snapshot;
    std::vector<WeakTensor> holders;
  };

  Memory& memory(const at::Tensor& tensor);
  Memory& add(const at::Tensor& tensor, Slot slot);
  void define(Memory& memory, std::vector<Outside>& outside);
  void note_break(std::string reason, bool may_be_one_off = false);

  Code* code_;
  std::deque<Memory> memories_;
  WeakMap<c10::StorageImpl, size_t> places_;
  absl::flat_hash_set<const c10::TensorImpl*> holders_;
  // By the first slot, the offset, the sizes and the strides.
  absl::flat_hash_map<std::vector<int64_t>, int64_t> views_;
  std::optional<GraphBreak> graph_break_;
};

// A plain tensor on this storage, made without a call.
at::Tensor tensor_on(c10::Storage storage, at::ScalarType dtype, at::IntArrayRef sizes,
                     at::IntArrayRef strides, int64_t offset);

}  // namespace aleator::internal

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
#include "aleator/dispatch/program/internal/recording/outside.h"
#include "aleator/dispatch/trace/internal/weak_map.h"

namespace aleator::internal {

inline constexpr const char* kWritesThroughPointer =
    "something writes to a tensor through a pointer, as a Triton kernel does; make that kernel an "
    "operator with torch.library";

inline constexpr const char* kChangesLayout =
    "it changes the shape or the memory of a tensor from outside in place, as t_ and an assignment "
    "to data do; use the form that returns a new tensor";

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
  // An operator has just filled it. Its next reader checks that nothing else has written to it.
  void seal(const at::Tensor& tensor);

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
    std::vector<Holder> holders;
    // Of what the last operator left in it, until the next one reads it.
    std::optional<int64_t> checksum;
  };

  Memory& memory(const at::Tensor& tensor);
  Memory& add(const at::Tensor& tensor, Slot slot);
  void define(Memory& memory, std::vector<Outside>& outside);
  void trim_heap(size_t bytes_made);
  void note_break(std::string reason, bool may_be_one_off = false);

  Code* code_;
  std::deque<Memory> memories_;
  WeakMap<c10::StorageImpl, size_t> places_;
  absl::flat_hash_set<const c10::TensorImpl*> holders_;
  // By the first slot, the offset, the sizes and the strides.
  absl::flat_hash_map<std::vector<int64_t>, int64_t> views_;
  std::optional<GraphBreak> graph_break_;
  size_t bytes_made_ = 0;
  size_t next_trim_ = 0;
};

}  // namespace aleator::internal

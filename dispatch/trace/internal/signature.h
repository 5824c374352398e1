// The part of a call's arguments, or of its results, that a loop repeats: everything but which
// tensors they are. Calls share signatures, which is what keeps a trace small.
#pragma once

#include <array>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/trace/traced_call.h"

namespace aleator::internal {

struct Signature : c10::intrusive_ptr_target {
  struct Slot {
    std::string name;
    // With an undefined tensor in place of each tensor.
    c10::IValue skeleton;
    c10::TypeKind kind;
    bool is_default;
  };

  std::string name;
  std::string overload;
  const CallStyle* style = nullptr;
  std::vector<Slot> slots;
  // Only the fields that do not tell one tensor from another.
  std::vector<TracedTensor> tensors;
  std::vector<int64_t> key;
  bool may_write = false;
};

// Values, and what to call them.
struct Labelled {
  std::string_view name;
  std::string_view overload;
  c10::ArrayRef<c10::IValue> values;
  // An operator has the first and a function's arguments the second.
  c10::ArrayRef<c10::Argument> schema;
  c10::ArrayRef<std::string_view> names;
  const CallStyle* style = nullptr;
};

// Remembers recent signatures, in constant space.
class Signatures {
 public:
  // Also appends the tensors among the values, but for wrapped numbers, which count as numbers.
  c10::intrusive_ptr<Signature> find(const Labelled& labelled,
                                     c10::SmallVectorImpl<const at::Tensor*>& tensors);

 private:
  static constexpr int kPlaceBits = 12;
  std::array<c10::intrusive_ptr<Signature>, 1 << kPlaceBits> recent_;
};

}  // namespace aleator::internal

// Finds the `Signature` of a call's arguments or results, among those that were met lately.
#pragma once

#include <array>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/trace/traced_call.h"

namespace aleator::internal {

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

// Which module and parameter a call is in. In C++, `NamedModules` gives the names.
#pragma once

#include <memory>
#include <string>

#include "aleator/dispatch/call.h"
#include "aleator/dispatch/description.h"

namespace aleator {

// Returns the name of the module that a call on these `arguments` is in, or "". That is the
// innermost open `ModuleScope`, or else the module of the first named parameter or buffer among the
// arguments. The text lives as long as the program.
std::string_view module_of(c10::ArrayRef<c10::IValue> arguments);

// Says that the calls on this thread are in a module, for as long as it lives. Python opens one
// around each `forward`. libtorch has no such hook, so in C++ open one in a `forward` whose calls
// should all count as that module's.
class [[nodiscard]] ModuleScope {
 public:
  // Enters the module with this full `name`, as in "encoder.0".
  explicit ModuleScope(std::string_view name);
  ~ModuleScope();
  ModuleScope(const ModuleScope&) = delete;
  ModuleScope& operator=(const ModuleScope&) = delete;

 private:
  friend std::string_view module_of(c10::ArrayRef<c10::IValue> arguments);
  std::string_view name_;
};

namespace internal {

// Names for the parameters and buffers of modules, on this thread, while it lives. It keeps none of
// them alive.
class TensorNames {
 public:
  TensorNames();
  ~TensorNames();
  TensorNames(const TensorNames&) = delete;
  TensorNames& operator=(const TensorNames&) = delete;

  // A tensor that has a name keeps it.
  void add(const at::Tensor& tensor, std::string_view module, std::string_view name,
           bool is_buffer) const;

  // Has the property "parameter" or "buffer". Null unless the tensor, or its base, has a name.
  static c10::intrusive_ptr<Description> describe(const at::Tensor& tensor);

  struct Table;

 private:
  std::unique_ptr<Table> table_;
};

// "a.b", or the one that is not empty.
std::string dotted(std::string_view outer, std::string_view inner);

}  // namespace internal
}  // namespace aleator

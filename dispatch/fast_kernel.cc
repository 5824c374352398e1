#include "aleator/dispatch/fast_kernel.h"

namespace aleator::internal {
namespace {

template <class... Arguments>
void add_entries(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    FastKernels::add(find_for_fast_kernel(c10::str("aten::", name)), nullptr, nullptr,
                     &FastEntry<Arguments...>::make);
  }
}

void add_common_entries() {
  using Tensor = const at::Tensor&;
  using Scalar = const at::Scalar&;
  add_entries<Tensor>({"t", "detach", "relu", "tanh", "sigmoid"});
  add_entries<Tensor, Tensor>({"mm", "matmul", "mul.Tensor", "tanh_backward", "sigmoid_backward"});
  add_entries<Tensor, Tensor, Scalar>({"add.Tensor", "sub.Tensor", "threshold_backward"});
  add_entries<Tensor, Tensor, const std::optional<at::Tensor>&>({"linear"});
  add_entries<Tensor, Tensor, Tensor, Scalar, Scalar>({"addmm"});
  add_entries<Tensor, c10::SymIntArrayRef>({"view"});
  add_entries<Tensor, at::OptionalIntArrayRef, bool, std::optional<at::ScalarType>>(
      {"sum.dim_IntList"});
}

}  // namespace

void install_hook_for_modes() {
  [[maybe_unused]] static const bool added = (add_common_entries(), true);
}

c10::OperatorHandle find_for_fast_kernel(std::string_view name) {
  const size_t dot = name.find('.');
  const std::string_view overload = dot == std::string_view::npos ? "" : name.substr(dot + 1);
  const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(
      {std::string(name.substr(0, dot)), std::string(overload)});
  TORCH_CHECK(op.has_value(), "register_fast_kernel: there is no operator '", name,
              "'; name one as in \"aten::add.Tensor\"");
  TORCH_CHECK(!op->schema().is_mutable(), "register_fast_kernel: ", name,
              " writes to an argument; serve it in WrapperType::handle");
  return *op;
}

}  // namespace aleator::internal

#include "aleator/dispatch/fast_kernel.h"

namespace aleator::internal {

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

#include "aleator/dispatch/program/backend.h"

#include "aleator/dispatch/mode.h"

namespace aleator {

TensorFunction with_backend(std::shared_ptr<const Backend> backend, TensorFunction function) {
  TORCH_CHECK(backend && function, "with_backend: the back end or the function is null");
  return internal::OnBackend{std::move(backend), std::move(function)};
}

namespace internal {

std::vector<at::Tensor> OnBackend::operator()(const std::vector<at::Tensor>& inputs) const {
  return run_on(*backend, function, inputs);
}

std::vector<at::Tensor> run_on(const Backend& backend, const TensorFunction& function,
                               const std::vector<at::Tensor>& inputs) {
  struct Redirect final : Mode {
    Values handle(const Call& call) override { return target->run(call); }
    const Backend* target = nullptr;
  } redirect;
  redirect.target = &backend;
  const ModeScope scope(redirect);
  return function(inputs);
}

}  // namespace internal
}  // namespace aleator

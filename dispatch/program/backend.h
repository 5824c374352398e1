// Back ends, which compute the calls of a program or of any other function.
#pragma once

#include <concepts>
#include <functional>
#include <memory>

#include "aleator/dispatch/call.h"

namespace aleator {

// A function from tensors to tensors. A `Program` converts to one.
using TensorFunction = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;

// The base of a back end, which takes and returns torch's tensors.
class Backend {
 public:
  virtual ~Backend() = default;

  // Computes the results of `call`. It must return views and write to targets as the operator does,
  // and throw for a call that it cannot serve.
  virtual Values run(const Call& call) const = 0;
};

// The default back end, which leaves every call to libtorch.
class LibtorchBackend : public Backend {
 public:
  Values run(const Call& call) const override { return call.run(); }
};

// Returns `function`, which may be a `Program`, with each of its calls sent to `backend`. Throws if
// either is null.
TensorFunction with_backend(std::shared_ptr<const Backend> backend, TensorFunction function);

// Does the same, with a copy of `backend`.
//
//   TensorFunction reference = with_backend(Float64Backend(), program);
template <std::derived_from<Backend> Concrete>
TensorFunction with_backend(Concrete backend, TensorFunction function) {
  return with_backend(std::make_shared<Concrete>(std::move(backend)), std::move(function));
}

namespace internal {

// What `with_backend` returns, so that `verify` can stand between the two.
struct OnBackend {
  std::vector<at::Tensor> operator()(const std::vector<at::Tensor>& inputs) const;

  std::shared_ptr<const Backend> backend;
  TensorFunction function;
};

std::vector<at::Tensor> run_on(const Backend& backend, const TensorFunction& function,
                               const std::vector<at::Tensor>& inputs);

}  // namespace internal
}  // namespace aleator

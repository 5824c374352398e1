// What computes a program's calls.
//
//   TensorFunction reference = with_backend(Float64Backend(), program);
#pragma once

#include <concepts>
#include <functional>
#include <memory>

#include "aleator/dispatch/call.h"

namespace aleator {

using TensorFunction = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;

// Torch tensors are the common currency. A back end must return views and write to targets as the
// operator does, and throw for a call that it cannot serve.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Values run(const Call& call) const = 0;
};

class LibtorchBackend : public Backend {
 public:
  Values run(const Call& call) const override { return call.run(); }
};

// `function`, which may be a Program, with each of its calls sent to `backend`.
TensorFunction with_backend(std::shared_ptr<const Backend> backend, TensorFunction function);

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

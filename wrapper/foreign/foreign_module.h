// Modules from other frameworks, as nodes in a graph.
#pragma once

#include <string>
#include <vector>

#include "aleator/wrapper/foreign/dlpack.h"

namespace aleator {

// How a foreign module is shown samples. Under `kStack` and `kFold` it must treat each sample on
// its own, and every input, plain ones too, is repeated over the plates that it lacks.
enum class Batching : uint8_t {
  // One call for each sample, which is right for any module.
  kLoop,
  // One call, with one new first dimension for all the samples; of size 1 if there are no plates.
  kStack,
  // One call, with the samples joined along their own first dimension, which must be a batch.
  kFold,
};

// The base of a module from another framework, whose tensors go in and come out through DLPack.
//
//   class Policy : public ForeignModule {
//    public:
//     Policy() : ForeignModule("policy", Batching::kStack) {}
//
//    private:
//     std::vector<Dlpack> forward(std::vector<Dlpack> inputs) override;
//   } policy;
//   graph.add_cost("loss", policy({z})[0].sum());
//
// Its results carry the plates and tags of its inputs, so a score function reaches the draws before
// it. torch cannot differentiate it: a gradient that would pass through it throws. For code that is
// written in torch, use `deterministic`.
class ForeignModule {
 public:
  // Makes a module that is shown samples as `batching` says. `name` is for errors and traces.
  explicit ForeignModule(std::string name, Batching batching = Batching::kLoop)
      : name_(std::move(name)), batching_(batching) {}
  virtual ~ForeignModule() = default;

  // Returns the name.
  const std::string& name() const { return name_; }

  // Runs `forward` on `inputs`, and returns its results with the inputs' plates and dependence.
  //
  // Throws if the results differ between samples in number, shape or dtype, if they lack the batch
  // that the module was given, or if under `Batching::kFold` the inputs differ in their first
  // dimension. If an input requires grad, the backward pass throws; or this call does, if all the
  // results are integers.
  std::vector<at::Tensor> operator()(const std::vector<at::Tensor>& inputs);

  // Returns the registered parameters under their own names. They share the module's memory, so a
  // write to one changes the module.
  const std::vector<std::pair<std::string, at::Tensor>>& named_parameters() const {
    return parameters_;
  }

 protected:
  // Computes the module's results. The `inputs` are contiguous, and must not be written to. A
  // result may be an input or a parameter; any other result must not be written to later.
  virtual std::vector<Dlpack> forward(std::vector<Dlpack> inputs) = 0;

  // Adds `parameter` to `named_parameters`. Throws if `name` is taken, or if `parameter` is null or
  // has a negative stride.
  void register_parameter(std::string name, Dlpack parameter);

 private:
  std::vector<at::Tensor> run_once(std::vector<at::Tensor> inputs);
  std::vector<at::Tensor> run_each(const std::vector<at::Tensor>& samples, int64_t count);
  std::vector<at::Tensor> run_together(std::vector<at::Tensor> samples, int64_t count);
  void block_gradients(std::vector<at::Tensor> sources, std::vector<at::Tensor>& results) const;

  std::string name_;
  Batching batching_;
  std::vector<std::pair<std::string, at::Tensor>> parameters_;
};

}  // namespace aleator

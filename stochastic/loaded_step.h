// A compiled step that was saved, and now runs without its model.
#pragma once

#include "aleator/stochastic/compile.h"

namespace aleator {

// What `CompiledStep::save` wrote, in either language. It has its own copies of the parameters, and
// of the buffers, data and estimators' state that the step used.
//
//   const LoadedStep step = LoadedStep::load("step.safetensors");
//   torch::optim::Adam optimiser(step.trained());
//   for (const at::Tensor& batch : batches) {
//     optimiser.zero_grad();
//     step({{"images", batch}});
//     optimiser.step();
//   }
//   step.save("step.safetensors");
//
// Copies are the same step. Threads that call it at once take turns.
class LoadedStep {
 public:
  // What `load` accepts.
  struct Options {
    // As `Program::LoadOptions::max_bytes`.
    int64_t max_bytes = Program::LoadOptions().max_bytes;
    // As `Program::LoadOptions::allow`.
    std::vector<std::string> allow;
    // What the step draws from; by default, torch's own generator.
    OptionalGenerator generator;
  };

  // Reads the file, and runs nothing. Running the step is not a sandbox, so load only what you
  // trust.
  //
  // Throws as `Program::load` does.
  static LoadedStep load(const std::filesystem::path& path, const Options& options);
  // Reads a file with the default options.
  static LoadedStep load(const std::filesystem::path& path) { return load(path, {}); }
  // Writes the step with its present values to the file `path`, atomically.
  void save(const std::filesystem::path& path) const;

  // Does what the saved step did: adds to the gradients, and returns the estimated cost.
  //
  // Throws, having changed nothing, if an input is missing or unknown, or has another shape, dtype
  // or device; if one requires grad and did not when the step was saved; if a parameter was given
  // other memory; or if one of the model's checks fails.
  at::Tensor operator()(const TensorsByName& inputs = {}) const;

  // Returns the named tensors. Those that the step gives a gradient require grad. Change them in
  // place, as an optimiser or `copy_` does.
  TensorsByName parameters() const;
  // Returns each of those that requires grad, once, for an optimiser.
  std::vector<at::Tensor> trained() const;
  // Returns, for each input, a meta tensor with its shape and dtype.
  TensorsByName input_types() const;
  // Returns the same for each result.
  TensorsByName result_types() const;

  // Returns the last call's costs and losses; nothing before the first.
  TensorsByName costs() const;
  // Returns what the model would have returned in the last call; nothing before the first.
  TensorsByName results() const;

 private:
  struct State;
  explicit LoadedStep(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace aleator

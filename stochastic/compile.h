// Steps that are recorded once, backward pass and all, and then replayed with almost no overhead.
#pragma once

#include "aleator/dispatch/program/program.h"
#include "aleator/dispatch/program/verify.h"
#include "aleator/stochastic/graph.h"

namespace torch::nn {
class Module;
}

namespace aleator {

// The settings of `compile`.
struct CompileOptions {
  // Each step's `Graph::Options::particles`.
  int64_t particles = 1;
  // Each step's `Graph::Options::max_elements`.
  int64_t max_elements = Graph::Options().max_elements;
  // Each step's `Graph::Options::generator`. Give steps that run on several threads one each, or
  // they wait for each other's random numbers.
  OptionalGenerator generator;
  // Each step's `Graph::Options::strict`.
  std::optional<bool> strict;
  // How many recordings the step keeps, for inputs of other shapes and the like.
  int64_t max_recordings = 8;
  // The modules to watch. The step records again when `train` or `eval` switches one of them, or a
  // part of one.
  std::vector<std::shared_ptr<torch::nn::Module>> modules;
  // Whether the system's C++ compiler makes fused kernels of the step, if there is such a compiler.
  // By default it does for the parts that repeat or are large.
  std::optional<bool> fuse;
};

// Tensors under their names.
using TensorsByName = std::map<std::string, at::Tensor>;

// The names under which a step is saved.
struct StepNames {
  // One for each input, in order.
  std::vector<std::string> inputs;
  // Each tensor that the step gives a gradient, and any other that is to be found by name.
  TensorsByName parameters;
  // One for each tensor that the model returns, in order.
  std::vector<std::string> results;
};

// What `compile` returns. Copies are the same step, and threads may call it at once.
class CompiledStep {
 public:
  // A function that adds one step's draws and costs to the graph, given the step's inputs.
  using Model = std::function<void(Graph&, const std::vector<at::Tensor>&)>;

  // A model that also returns tensors, for `result`.
  struct ModelWithResult {
    // The model.
    std::function<std::vector<at::Tensor>(Graph&, const std::vector<at::Tensor>&)> function;
  };

  // Does what `compile(model, options)` does.
  CompiledStep(Model model, CompileOptions options);
  // Does the same.
  CompiledStep(ModelWithResult model, CompileOptions options);

  // Does what a new graph, the model on `inputs`, and `Graph::backward` would: adds to the
  // gradients, and returns the estimated cost. It takes the same random numbers too, and throws
  // what they would throw. With gradients off it takes none, and a model with no cost gives 0. A
  // model that cannot be replayed runs uncompiled, and one warning says why.
  //
  // Also throws if a cost depends on a sampler of torch's, outside a scope, whose parameters need a
  // gradient; and if recording again shows that earlier calls may have been stale.
  at::Tensor operator()(const std::vector<at::Tensor>& inputs = {}) const;

  // Runs a step on `inputs` compiled and uncompiled, from the same random numbers, and compares the
  // cost, each gradient and all that was written. Each agrees if the norm of its difference is at
  // most `tolerance` of its own norm. The verdict is false for a step that runs uncompiled.
  //
  // It leaves the gradients alone, but buffers and estimators move on as in a step. Rounding can
  // flip a draw, so a failure that does not repeat means little. Throws if `tolerance` is negative
  // or not finite.
  [[nodiscard]] Verdict verify(const std::vector<at::Tensor>& inputs = {},
                               double tolerance = 1e-3) const;

  // Writes the recording of the last call to the file `path`, atomically, for `LoadedStep`. The
  // file has the present values of all the tensors that the step uses, but for its inputs.
  //
  // Throws if the step runs uncompiled, has not been called twice, or has a loop that `any_sample`
  // ends; if an input, a result or a tensor that gets a gradient has no name; or if the file cannot
  // be written.
  void save(const std::filesystem::path& path, const StepNames& names) const;

  // Returns what `Graph::costs` would have after the last call; nothing before the first.
  std::map<std::string, at::Tensor> costs() const;
  // Returns the tensors that the model returned in the last call: plain copies with no gradient,
  // with any plates as their leading dimensions.
  std::vector<at::Tensor> result() const;

  // Returns the recording of the last call, if it has one. The program's inputs are the storages of
  // the tensors outside the step.
  std::optional<Program> program() const;
  // Returns the reason why the last call ran uncompiled, or an empty string.
  std::string why_uncompiled() const;
  // Returns what replays the recording of the last call: "fused", "loops" or "device graph". It is
  // empty if there is no recording, or that has not been replayed yet.
  std::string backend() const;
  // Returns the reason why that is "loops", or an empty string.
  std::string why_unfused() const;
  // Returns how many times the step has needed a new recording. Those that only check one do not
  // count.
  int64_t recordings() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Makes a step that records `model` in its first two calls, and replays it from then on.
//
//   const auto model = [&](Graph& graph, const std::vector<at::Tensor>& inputs) {
//     const at::Tensor z = graph.sample("z", Bernoulli::from_logits(encoder(inputs[0])));
//     graph.add_cost("cost", f(z));
//   };
//   const CompiledStep step = compile(model, {.particles = 4, .modules = {encoder.ptr()}});
//   for (const at::Tensor& batch : batches) {
//     optimiser.zero_grad();
//     step({batch});
//     optimiser.step();
//   }
//
// A replay reads the tensors that the model refers to as they are then, and draws anew. The step
// records again when a tensor's shape, dtype, device, memory or `requires_grad` changes. It cannot
// see another variable change, so it records again now and then, and compares: give whatever
// changes as a tensor. docs/compile.md has the details.
//
// Throws if `model` is empty, if one of the `modules` is null, or if `particles`, `max_elements` or
// `max_recordings` is less than 1.
inline CompiledStep compile(CompiledStep::Model model, CompileOptions options = {}) {
  return {std::move(model), std::move(options)};
}

// Does the same for a model that returns a vector of tensors, which `CompiledStep::result` reports.
template <class Function>
  requires std::is_invocable_r_v<std::vector<at::Tensor>, Function&, Graph&,
                                 const std::vector<at::Tensor>&>
CompiledStep compile(Function model, CompileOptions options = {}) {
  return {CompiledStep::ModelWithResult{std::move(model)}, std::move(options)};
}

}  // namespace aleator

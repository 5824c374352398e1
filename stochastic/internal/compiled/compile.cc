#include "aleator/stochastic/compile.h"

#include <torch/nn/module.h>

#include "aleator/stochastic/internal/compiled/step_cache.h"

namespace aleator {

struct CompiledStep::State final : internal::StepHost {
  State(Model model, CompileOptions options)
      : model(std::move(model)), modules(options.modules), cache(std::move(options)) {}

  using Modes = std::vector<std::pair<std::shared_ptr<torch::nn::Module>, bool>>;

  std::shared_ptr<Graph> run_model(const Graph::Options& options,
                                   const std::vector<at::Tensor>& inputs) override {
    auto graph = std::make_shared<Graph>(options);
    model(*graph, inputs);
    return graph;
  }

  Watch watch(c10::function_ref<void()> step) override {
    Modes modes;
    for (const std::shared_ptr<torch::nn::Module>& module : modules) {
      for (const auto& part : module->modules()) modes.emplace_back(part, part->is_training());
    }
    step();
    return {std::move(modes)};
  }

  bool holds(const std::any& state) override {
    return std::ranges::all_of(std::any_cast<const Modes&>(state), [](const auto& mode) {
      return mode.first->is_training() == mode.second;
    });
  }

  Model model;
  std::vector<std::shared_ptr<torch::nn::Module>> modules;
  internal::StepCache cache;
};

CompiledStep::CompiledStep(Model model, CompileOptions options) {
  TORCH_CHECK(model != nullptr, "compile: model is empty");
  TORCH_CHECK(std::ranges::count(options.modules, nullptr) == 0,
              "compile: one of the modules is null");
  state_ = std::make_shared<State>(std::move(model), std::move(options));
}

at::Tensor CompiledStep::operator()(const std::vector<at::Tensor>& inputs) const {
  return state_->cache.run(*state_, inputs);
}

Verdict CompiledStep::verify(const std::vector<at::Tensor>& inputs, double tolerance) const {
  return state_->cache.verify(*state_, inputs, tolerance);
}

std::optional<Program> CompiledStep::program() const { return state_->cache.program(); }
std::string CompiledStep::why_uncompiled() const { return state_->cache.why_uncompiled(); }
int64_t CompiledStep::recordings() const { return state_->cache.recordings(); }

}  // namespace aleator

#include "aleator/stochastic/compile.h"

#include <torch/nn/module.h>

#include "aleator/stochastic/internal/compiled/step_cache.h"

namespace aleator {

struct CompiledStep::State final : internal::StepHost {
  State(ModelWithResult model, CompileOptions options)
      : model(std::move(model)), modules(options.modules), cache(std::move(options)) {}

  using Modes = std::vector<std::pair<std::shared_ptr<torch::nn::Module>, bool>>;

  std::shared_ptr<Graph> run_model(const Graph::Options& options,
                                   const std::vector<at::Tensor>& inputs,
                                   internal::StepReport& report) override {
    auto graph = std::make_shared<Graph>(options);
    report.results = model.function(*graph, inputs);
    return graph;
  }

  Watch watch(c10::function_ref<void()> step, const std::any& /*earlier*/) override {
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

  ModelWithResult model;
  std::vector<std::shared_ptr<torch::nn::Module>> modules;
  internal::StepCache cache;
};

namespace {

CompiledStep::ModelWithResult with_no_result(CompiledStep::Model model) {
  if (model == nullptr) return {};
  return {[model = std::move(model)](Graph& graph, const std::vector<at::Tensor>& inputs) {
    model(graph, inputs);
    return std::vector<at::Tensor>();
  }};
}

}  // namespace

CompiledStep::CompiledStep(Model model, CompileOptions options)
    : CompiledStep(with_no_result(std::move(model)), std::move(options)) {}

CompiledStep::CompiledStep(ModelWithResult model, CompileOptions options) {
  TORCH_CHECK(model.function != nullptr, "compile: model is empty");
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

void CompiledStep::save(const std::filesystem::path& path, const StepNames& names) const {
  state_->cache.save(*state_, path, names);
}

std::map<std::string, at::Tensor> CompiledStep::costs() const { return state_->cache.costs(); }
std::vector<at::Tensor> CompiledStep::result() const { return state_->cache.report().results; }
std::optional<Program> CompiledStep::program() const { return state_->cache.program(); }
std::string CompiledStep::why_uncompiled() const { return state_->cache.why_uncompiled(); }
std::string CompiledStep::backend() const { return state_->cache.backend().first; }
std::string CompiledStep::why_unfused() const { return state_->cache.backend().second; }
int64_t CompiledStep::recordings() const { return state_->cache.recordings(); }

}  // namespace aleator

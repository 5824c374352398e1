#include "aleator/stochastic/internal/compiled/running.h"

#include <ATen/SequenceNumber.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/program/internal/recording/step_recorder.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/internal/compiled/unscoped_samplers.h"
#include "aleator/stochastic/internal/graph_passes.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator::internal {
namespace {

using Tensors = std::vector<at::Tensor>;

std::shared_ptr<Graph> run_model(StepHost& step_host, const Graph::Options& options,
                                 const Tensors& inputs, StepReport& report) {
  std::shared_ptr<Graph> graph = step_host.run_model(options, inputs, report);
  for (at::Tensor& result : report.results) {
    TORCH_CHECK(result.defined(), "compile: the model returned an undefined tensor");
    result = peek(result).detach().clone();
  }
  return graph;
}

at::Tensor finish_step(StepHost& step_host, Graph& graph, StepReport& report,
                       const BackwardPass& instead) {
  at::Tensor cost;
  if (at::GradMode::is_enabled()) {
    const Graph::Scaler scaler = step_host.scaler();
    host.wait([&] { cost = backward(graph, scaler, instead, &report.costs); });
    return cost;
  }
  FunctionScope scope("aleator::costs", [] { return FunctionScope::Arguments(); });
  report.costs = graph.costs();
  return scope.returns(report.costs.empty() ? at::zeros({}) : graph.surrogate());
}

Tensors gradients_of(const Tensors& roots, const Tensors& leaves, const Tensors& gradients) {
  if (leaves.empty()) return {};
  return torch::autograd::grad(roots, leaves, gradients, /*retain_graph=*/false,
                               /*create_graph=*/false, /*allow_unused=*/true);
}

// One run of `record_step`.
class Taping {
 public:
  Taping(const Tensors& inputs, bool may_deliver)
      : inputs_(&inputs), may_deliver_(may_deliver), stand_ins_(inputs) {}

  void run(StepHost& step_host, const Graph::Options& options) {
    recorder_.emplace(
        options.generator, [this](const at::Tensor& written) { stand_ins_.follow(written); },
        &DeferrableCheck::complaint);
    try {
      std::optional<UnscopedSamplers> samplers;
      if (at::GradMode::is_enabled()) samplers.emplace();
      const auto graph = run_model(step_host, options, stand_ins_.shown(), report_);
      if (samplers) samplers->check(*graph);
      samplers.reset();
      at::Tensor cost =
          finish_step(step_host, *graph, report_, std::bind_front(&Taping::backward, this));
      outputs_[0] = std::move(cost);
      std::ranges::move(report_.tensors(), std::back_inserter(outputs_));
      report_ = report_.without_tensors();
    } catch (...) {
      recorder_.reset();
      throw;
    }
    outputs_ = recorder_->stop(std::move(outputs_));
  }

  Attempt finish(StepHost::Watch watch) && {
    Attempt attempt{.watch = std::move(watch)};
    for (size_t i = 0; const at::Tensor& shown : stand_ins_.shown()) {
      if (first_place(*inputs_, i) == i && shown.is_leaf() && shown.grad().defined())
        attempt.result.gradients.push_back({(*inputs_)[i], shown.grad(), true});
      ++i;
    }
    Recording recording = end_recording(attempt.watch);
    attempt.graph_break = recording.graph_break;
    attempt.result.cost = outputs_[0];
    attempt.result.report = report_.with(c10::ArrayRef(outputs_).slice(1 + targets_.size()));
    std::vector<int64_t>& slots = recording.code.outputs;
    std::vector<StepProgram::Target> living;
    for (size_t i = 0; i < targets_.size(); ++i) {
      const auto& [leaf, input] = targets_[i];
      const at::Tensor of = input >= 0 ? (*inputs_)[input] : at::Tensor(leaf.lock());
      // Any other leaf was the step's own, as an estimator's parameters are.
      if (of.defined()) {
        attempt.result.gradients.push_back({of, outputs_[i + 1], input >= 0});
        living.push_back(targets_[i]);
      } else if (!attempt.graph_break) {
        slots.erase(slots.begin() + 1 + std::ssize(living));
      }
    }
    if (attempt.graph_break) return attempt;
    Code code = merge_duplicates(remove_dead_code(std::move(recording.code), &may_throw));
    code.differentiable = at::GradMode::is_enabled();
    attempt.step = {program_of(remove_dead_code(std::move(code), &may_throw)),
                    std::move(recording.outside),
                    std::move(stand_ins_.copies),
                    std::move(stand_ins_.effects),
                    std::move(living),
                    std::move(report_)};
    return attempt;
  }

 private:
  void backward(const Tensors& roots, const Tensors& seeds) {
    const Leaves leaves = leaves_behind(roots, since_);
    if (leaves.graph_break) recorder_->note_break(*leaves.graph_break);
    if (recorder_->is_broken()) {
      if (may_deliver_ && !roots.empty()) torch::autograd::backward(roots, seeds);
      return;
    }
    for (size_t i = 0; const at::Tensor& gradient : gradients_of(roots, leaves.all, seeds)) {
      const at::Tensor& leaf = leaves.all[i++];
      if (!gradient.defined()) continue;
      targets_.push_back({WeakTensor(leaf.getIntrusivePtr()), stand_ins_.place_of(leaf)});
      // Autograd gives some zeros, such as the gradient of `sgn`, without memory.
      outputs_.push_back(gradient._is_zerotensor() ? at::zeros(gradient.sizes(), gradient.options())
                                                   : gradient);
    }
  }

  Recording end_recording(const StepHost::Watch& watch) {
    stand_ins_.finish();
    if (!watch.graph_break.empty()) recorder_->note_break({watch.graph_break});
    if (stand_ins_.changed_layout) recorder_->note_break({kChangesLayout});
    if (!recorder_->is_broken() && (recorder_->any_kept() || stand_ins_.any_kept()))
      host.collect_garbage();
    if (stand_ins_.any_kept()) {
      recorder_->note_break(
          {"it keeps one of its inputs, which a replay would not; keep it outside the model",
           /*may_be_one_off=*/true});
    }
    Recording recording = std::move(*recorder_).finish();
    if (!recording.graph_break && !watch.side_effect.empty())
      recording.graph_break = {watch.side_effect, /*may_be_one_off=*/true};
    return recording;
  }

  const Tensors* inputs_;
  bool may_deliver_;
  uint64_t since_ = at::sequence_number::peek();
  StandIns stand_ins_;
  std::vector<StepProgram::Target> targets_;
  // The cost, a gradient for each target, and the report's tensors.
  Tensors outputs_{at::Tensor()};
  StepReport report_;
  std::optional<StepRecorder> recorder_;
};

}  // namespace

StepResult run_uncompiled(StepHost& step_host, const Graph::Options& options, const Tensors& inputs,
                          bool delivers) {
  StepResult result;
  if (delivers) {
    result.cost = finish_step(step_host, *run_model(step_host, options, inputs, result.report),
                              result.report, nullptr);
    return result;
  }
  StandIns stand_ins(inputs);
  const auto collect = [&](const Tensors& roots, const Tensors& seeds) {
    const Tensors leaves = leaves_behind(roots, 0).all;
    for (size_t i = 0; const at::Tensor& gradient : gradients_of(roots, leaves, seeds)) {
      const at::Tensor& leaf = leaves[i++];
      const int64_t input = stand_ins.place_of(leaf);
      if (gradient.defined())
        result.gradients.push_back({input < 0 ? leaf : inputs[input], gradient, input >= 0});
    }
  };
  result.cost =
      finish_step(step_host, *run_model(step_host, options, stand_ins.shown(), result.report),
                  result.report, collect);
  stand_ins.finish();
  return result;
}

Attempt record_step(StepHost& step_host, const Graph::Options& options, const Tensors& inputs,
                    bool may_deliver, const std::any& earlier) {
  // Otherwise the read of earlier steps' checks could become a part of this one.
  read_deferred_checks();
  // A cast that autocast had cached would come from before the step, or outlive it.
  const auto cache_again = c10::make_scope_exit([was = at::autocast::is_autocast_cache_enabled()] {
    at::autocast::set_autocast_cache_enabled(was);
  });
  at::autocast::set_autocast_cache_enabled(false);
  at::autocast::clear_cache();
  Taping taping(inputs, may_deliver);
  StepHost::Watch watch = step_host.watch([&] { taping.run(step_host, options); }, earlier);
  return std::move(taping).finish(std::move(watch));
}

}  // namespace aleator::internal

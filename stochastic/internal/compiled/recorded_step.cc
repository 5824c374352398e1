#include "aleator/stochastic/internal/compiled/recorded_step.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/SequenceNumber.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/stochastic/internal/graph_passes.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator::internal {
namespace {

using Tensors = std::vector<at::Tensor>;

// Of two tensors with one shape and dtype.
void copy_values(const at::Tensor& to, const at::Tensor& from) {
  if (is_plain_memory(to) && is_plain_memory(from) && !from.is_conj() && to.is_contiguous() &&
      from.is_contiguous() && to.numel() > 0) {
    std::memcpy(to.mutable_data_ptr(), from.const_data_ptr(), to.nbytes());
    return;
  }
  const at::NoGradGuard no_grad;
  to.copy_(from);
}

at::Tensor step_on(StepHost& step_host, const Graph::Options& options, const Tensors& inputs,
                   StepReport& report, const BackwardPass& instead) {
  const std::shared_ptr<Graph> graph = step_host.run_model(options, inputs, report);
  for (at::Tensor& result : report.results) {
    TORCH_CHECK(result.defined(), "compile: the model returned an undefined tensor");
    result = peek(result).detach().clone();
  }
  at::Tensor cost;
  host.wait([&] { cost = backward(*graph, instead, &report.costs); });
  return cost;
}

Tensors gradients_of(const Tensors& roots, const Tensors& leaves, const Tensors& gradients) {
  if (leaves.empty()) return {};
  return torch::autograd::grad(roots, leaves, gradients, /*retain_graph=*/false,
                               /*create_graph=*/false, /*allow_unused=*/true);
}

// The model is given copies of its inputs, which stay where they are from step to step.
struct StandIns {
  explicit StandIns(const Tensors& inputs) {
    for (const at::Tensor& input : inputs) {
      copies.push_back(input.detach().clone());
      shown.push_back(copies.back().variable_data().requires_grad_(input.requires_grad()));
    }
  }

  int64_t place_of(const at::Tensor& leaf) const {
    const auto found =
        std::ranges::find_if(shown, [&](const at::Tensor& t) { return t.is_same(leaf); });
    return found == shown.end() ? -1 : found - shown.begin();
  }

  // Passes a write on at once, since the model may also reach an input's memory another way.
  void follow(const at::Tensor& written, const Tensors& inputs) const {
    at::Tensor changed = written;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (share_memory(written, copies[i])) changed = inputs[i].variable_data().copy_(copies[i]);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (share_memory(changed, inputs[i]))
        copies[i].variable_data().copy_(inputs[i].variable_data());
    }
  }

  void write_back(const Tensors& inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (shown[i]._version() > 0) inputs[i].copy_(copies[i]);
    }
  }

  Tensors copies;
  Tensors shown;
};

}  // namespace

struct Rollback::Random {
  // The CPU's own `get_state` takes longer than a whole small step.
  at::CPUGeneratorImpl* on_cpu() const {
    return generator.device().is_cpu() ? generator.get<at::CPUGeneratorImpl>() : nullptr;
  }

  at::Generator generator;
  at::mt19937 engine;
  std::optional<float> next_float;
  std::optional<double> next_double;
  at::Tensor state;
};

Rollback::Rollback(const std::vector<at::Generator>& generators,
                   const std::vector<Outside>& outside, const Tensors& except) {
  for (const at::Generator& generator : generators) random_.push_back({generator, at::mt19937()});
  for (const Outside& one : outside) {
    const auto is_it = [&](const at::Tensor& t) { return share_memory(t, one.whole()); };
    if (one.is_written() && std::ranges::none_of(except, is_it))
      storages_.emplace_back(one.whole(), one.whole().clone());
  }
}

Rollback::~Rollback() = default;

void Rollback::save() {
  for (Random& random : random_) {
    const std::lock_guard lock(random.generator.mutex());
    if (at::CPUGeneratorImpl* cpu = random.on_cpu()) {
      random.engine = cpu->engine();
      random.next_float = cpu->next_float_normal_sample();
      random.next_double = cpu->next_double_normal_sample();
    } else {
      random.state = random.generator.get_state();
    }
  }
  for (const auto& [storage, backup] : storages_) copy_values(backup, storage);
}

void Rollback::restore() {
  for (Random& random : random_) {
    const std::lock_guard lock(random.generator.mutex());
    if (at::CPUGeneratorImpl* cpu = random.on_cpu()) {
      cpu->set_engine(random.engine);
      cpu->set_next_float_normal_sample(random.next_float);
      cpu->set_next_double_normal_sample(random.next_double);
    } else {
      random.generator.set_state(random.state);
    }
  }
  for (const auto& [storage, backup] : storages_) copy_values(storage, backup);
}

Tensors Rollback::written() const {
  Tensors copies;
  copies.reserve(storages_.size());
  for (const auto& [storage, backup] : storages_) copies.push_back(storage.clone());
  return copies;
}

StepResult run_uncompiled(StepHost& step_host, const Graph::Options& options, const Tensors& inputs,
                          bool delivers) {
  StepResult result;
  if (delivers) {
    result.cost = step_on(step_host, options, inputs, result.report, nullptr);
    return result;
  }
  const StandIns stand_ins(inputs);
  result.cost = step_on(
      step_host, options, stand_ins.shown, result.report,
      [&](const Tensors& roots, const Tensors& seeds) {
        const Tensors leaves = leaves_behind(roots, 0).all;
        for (size_t i = 0; const at::Tensor& gradient : gradients_of(roots, leaves, seeds)) {
          const at::Tensor& leaf = leaves[i++];
          const int64_t input = stand_ins.place_of(leaf);
          if (gradient.defined())
            result.gradients.push_back({input < 0 ? leaf : inputs[input], gradient, input >= 0});
        }
      });
  stand_ins.write_back(inputs);
  return result;
}

RecordedStep::Attempt RecordedStep::record(StepHost& step_host, const Graph::Options& options,
                                           const Tensors& inputs, bool may_deliver) {
  // A cast that autocast had cached would come from before the step, or outlive it.
  const auto cache_again = c10::make_scope_exit([was = at::autocast::is_autocast_cache_enabled()] {
    at::autocast::set_autocast_cache_enabled(was);
  });
  at::autocast::set_autocast_cache_enabled(false);
  at::autocast::clear_cache();
  StandIns stand_ins(inputs);
  std::vector<Target> targets;
  // The cost, a gradient for each target, and the report's tensors.
  Tensors outputs(1);
  StepReport report;
  std::optional<StepRecorder> recorder;
  const auto backward = [&, since = at::sequence_number::peek()](const Tensors& roots,
                                                                 const Tensors& seeds) {
    const Leaves leaves = leaves_behind(roots, since);
    if (leaves.graph_break) recorder->note_break(*leaves.graph_break);
    if (recorder->is_broken()) {
      if (may_deliver && !roots.empty()) torch::autograd::backward(roots, seeds);
      return;
    }
    for (size_t i = 0; const at::Tensor& gradient : gradients_of(roots, leaves.all, seeds)) {
      const at::Tensor& leaf = leaves.all[i++];
      if (!gradient.defined()) continue;
      targets.push_back({WeakTensor(leaf.getIntrusivePtr()), stand_ins.place_of(leaf)});
      // Autograd gives some zeros, such as the gradient of `sgn`, without memory.
      outputs.push_back(gradient._is_zerotensor() ? at::zeros(gradient.sizes(), gradient.options())
                                                  : gradient);
    }
  };
  Attempt attempt;
  attempt.watch = step_host.watch([&] {
    recorder.emplace(options.generator,
                     [&](const at::Tensor& written) { stand_ins.follow(written, inputs); });
    try {
      at::Tensor cost = step_on(step_host, options, stand_ins.shown, report, backward);
      outputs[0] = std::move(cost);
      std::ranges::move(report.tensors(), std::back_inserter(outputs));
      report = report.without_tensors();
    } catch (...) {
      recorder.reset();
      throw;
    }
    outputs = recorder->stop(std::move(outputs));
  });
  if (!attempt.watch.graph_break.empty()) recorder->note_break({attempt.watch.graph_break});

  for (size_t i = 0; i < inputs.size(); ++i) {
    const at::Tensor& shown = stand_ins.shown[i];
    if (shown.requires_grad() && shown.grad().defined())
      attempt.result.gradients.push_back({inputs[i], shown.grad(), true});
  }
  stand_ins.write_back(inputs);
  stand_ins.shown.clear();
  const auto is_kept = [](const at::Tensor& copy) { return copy.storage().use_count() > 1; };
  if (!recorder->is_broken() &&
      (recorder->any_kept() || std::ranges::any_of(stand_ins.copies, is_kept)))
    host.collect_garbage();
  if (std::ranges::any_of(stand_ins.copies, is_kept))
    recorder->note_break(
        {"it keeps one of its inputs, which a replay would not; keep it outside the model", true});
  Recording recording = std::move(*recorder).finish();
  if (!recording.graph_break && !attempt.watch.doubt.empty())
    recording.graph_break = {attempt.watch.doubt, /*may_be_one_off=*/true};

  attempt.result.cost = outputs[0];
  attempt.result.report = report.with(c10::ArrayRef(outputs).slice(1 + targets.size()));
  std::vector<Target> living;
  std::vector<int64_t> slots = {recording.graph_break ? 0 : recording.code.outputs[0]};
  for (size_t i = 0; i < targets.size(); ++i) {
    // Any other leaf was the step's own, as an estimator's parameters are.
    const bool is_input = targets[i].input >= 0;
    const at::Tensor of = is_input ? inputs[targets[i].input] : at::Tensor(targets[i].leaf.lock());
    if (!of.defined()) continue;
    attempt.result.gradients.push_back({of, outputs[i + 1], is_input});
    living.push_back(targets[i]);
    if (!recording.graph_break) slots.push_back(recording.code.outputs[i + 1]);
  }
  attempt.graph_break = recording.graph_break;
  if (attempt.graph_break) return attempt;
  slots.insert(slots.end(), recording.code.outputs.end() - static_cast<int64_t>(report.size()),
               recording.code.outputs.end());
  recording.code.outputs = std::move(slots);
  attempt.step = std::make_unique<RecordedStep>(std::move(recording), std::move(stand_ins.copies),
                                                std::move(living), std::move(report));
  return attempt;
}

RecordedStep::RecordedStep(Recording recording, Tensors copies, std::vector<Target> targets,
                           StepReport report)
    : program_(program_of(
          remove_dead_code(merge_duplicates(remove_dead_code(std::move(recording.code)))))),
      outside_(std::move(recording.outside)),
      copies_(std::move(copies)),
      targets_(std::move(targets)),
      report_(std::move(report)),
      rollback_(recording.generators, outside_, copies_) {
  for (size_t i = 0; i < copies_.size(); ++i) {
    const auto writes_it = [&](const Outside& one) {
      return one.is_written() && share_memory(one.whole(), copies_[i]);
    };
    if (std::ranges::any_of(outside_, writes_it)) written_inputs_.push_back(i);
  }
}

void RecordedStep::prepare(StepHost& step_host) {
  Tensors storages;
  storages.reserve(outside_.size());
  for (const Outside& one : outside_) storages.push_back(one.whole());
  executable_ = step_host.make_executable(program_, storages);
}

bool RecordedStep::is_stale() const {
  const auto is_gone = [](const Target& target) {
    return target.input < 0 && target.leaf.expired();
  };
  return std::ranges::any_of(outside_, &Outside::is_stale) ||
         std::ranges::any_of(targets_, is_gone);
}

bool RecordedStep::is_as_recorded() const {
  const auto is_plain_leaf = [](const Target& target) {
    const at::Tensor leaf(target.leaf.lock());
    return target.input >= 0 ||
           (leaf.defined() && leaf.requires_grad() && !has_gradient_hooks(leaf));
  };
  return std::ranges::all_of(outside_, &Outside::is_as_recorded) &&
         std::ranges::all_of(targets_, is_plain_leaf);
}

bool RecordedStep::writes_shared_memory(const Tensors& inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_written = std::ranges::count(written_inputs_, i) > 0;
    const auto is_shared = [&](const at::Tensor& t) { return share_memory(t, inputs[i]); };
    const auto clashes = [&](const Outside& one) {
      return (is_written || one.is_written()) && is_shared(one.whole());
    };
    if (std::ranges::any_of(outside_, clashes) ||
        (is_written && std::ranges::count_if(inputs, is_shared) > 1))
      return true;
  }
  return false;
}

StepResult RecordedStep::replay(const Tensors& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) copy_values(copies_[i], inputs[i]);
  rollback_.save();
  Tensors outputs;
  try {
    outputs = executable_->run();
  } catch (...) {
    rollback_.restore();
    throw;
  }
  for (const Outside& one : outside_) {
    if (one.is_written()) one.bump_versions();
  }
  for (const size_t i : written_inputs_) inputs[i].copy_(copies_[i]);
  StepResult result{.cost = std::move(outputs[0]),
                    .report = report_.with(c10::ArrayRef(outputs).slice(1 + targets_.size()))};
  for (size_t i = 1; const auto& [leaf, input] : targets_) {
    at::Tensor of = input < 0 ? at::Tensor(leaf.lock()) : inputs[input];
    at::Tensor& gradient = outputs[i++];
    if (of.defined()) result.gradients.push_back({std::move(of), std::move(gradient), input >= 0});
  }
  return result;
}

}  // namespace aleator::internal

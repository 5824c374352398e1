#include "aleator/dispatch/program/internal/device/device_graph.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/record_function.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/device/emitter.h"
#include "aleator/dispatch/program/internal/device/host_part.h"

namespace aleator::internal {
namespace {

// What the program itself shows to stand in the way of a capture; empty if nothing does.
std::string why_not_captured(const Code& code, at::Device device) {
  if (!AcceleratorGraph::exists_for(device)) return "this torch has no graphs for the device";
  const auto is_elsewhere = [&](const Slot& slot) {
    return !slot.device.is_cpu() && slot.device != device;
  };
  if (std::ranges::any_of(code.slots, is_elsewhere)) return "it uses several devices";
  for (const Instruction& call : code.instructions) {
    const std::string& name = call.op.name;
    if (reads_device(code, call)) return "the host reads the device in " + name;
    if (!is_built_in(name)) return name + " may do work on the host";
    const std::optional<at::Generator> used = generator_of(code, call);
    if (!used || used->device().is_cpu()) continue;
    if (*used != at::globalContext().defaultGenerator(device))
      return name + " draws from another generator than the device's default";
    if (name == "aleator::poisson" || name == "aleator::binomial")
      return name + " moves the generator on from the host";
  }
  return {};
}

// Runs `work`, and returns the name of a call that made the host wait for the device, or else an
// empty text. A kernel may make one inside, and a capture that met it could not be undone cleanly.
std::string first_wait_in(c10::function_ref<void()> work) {
  thread_local std::string found;
  const auto see = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    const std::string_view name = call.name();
    const auto is_on_host = [&](size_t place) { return call.inputs()[place].toTensor().is_cpu(); };
    const bool reads =
        name == "aten::_local_scalar_dense" || name == "aten::nonzero" || name == "aten::equal";
    if ((reads && !is_on_host(0)) || (name == "aten::copy_" && is_on_host(0) != is_on_host(1)))
      found = name;
    return nullptr;
  };
  found.clear();
  const at::RecordFunctionGuard enabled(true);
  const auto handle = at::addThreadLocalCallback(
      at::RecordFunctionCallback(see).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
  const auto remove = c10::make_scope_exit([&] { at::removeCallback(handle); });
  work();
  return found;
}

class DeviceGraph final : public Executable {
 public:
  DeviceGraph(const Code& code, const Surroundings& surroundings, at::Device device)
      : device_(device), around_device_part_(surroundings) {
    SplitCode split = split_host_part(code);
    for (const int64_t slot : code.outputs)
      is_from_host_.push_back(code.slots[slot].device.is_cpu());
    for (const auto& [slot, varies] : split.crossings) {
      const Slot& to = split.device.slots[slot];
      crossings_.emplace_back(at::empty(to.sizes, at::device(to.device).dtype(to.dtype)), varies);
      around_device_part_.inputs.push_back(crossings_.back().first);
    }
    host_part_ = make_native(program_of(std::move(split.host)), surroundings, std::nullopt);
    device_part_ = make_checked(program_of(std::move(split.device)), around_device_part_);
    backend = "loops";
  }

  std::vector<at::Tensor> run() override {
    const std::vector<at::Tensor> from_host = host_part_->run();
    const size_t first_crossing = from_host.size() - crossings_.size();
    for (size_t i = 0; const auto& [buffer, varies] : crossings_) {
      if (varies || !has_run_) buffer.copy_(from_host[first_crossing + i], /*non_blocking=*/true);
      ++i;
    }
    const std::vector<at::Tensor> from_device = run_device_part();
    std::vector<at::Tensor> outputs;
    outputs.reserve(is_from_host_.size());
    auto next_of_host = from_host.begin();
    auto next_of_device = from_device.begin();
    for (const bool is_from_host : is_from_host_)
      outputs.push_back(is_from_host ? *next_of_host++ : *next_of_device++);
    return outputs;
  }

 private:
  std::vector<at::Tensor> run_device_part() {
    std::vector<at::Tensor> outputs;
    if (graph_) {
      graph_->replay();
      for (const at::Tensor& output : captured_outputs_) outputs.push_back(output.clone());
      return outputs;
    }
    if (has_run_) return device_part_->run();
    // This run also makes what kernels make only once, such as cuBLAS's handle.
    const std::string wait = first_wait_in([&] { outputs = device_part_->run(); });
    has_run_ = true;
    if (wait.empty()) {
      capture();
    } else {
      why_unfused = "one of its kernels waits for the device, in " + wait;
    }
    return outputs;
  }

  // A capture runs no kernel, and takes no random number.
  void capture() {
    try {
      const c10::impl::VirtualGuardImpl streams(device_.type());
      streams.getStream(device_).synchronize();
      // The default stream cannot be captured.
      const c10::StreamGuard aside(streams.getStreamFromGlobalPool(device_));
      auto graph = std::make_unique<AcceleratorGraph>();
      graph->capture([&] { captured_outputs_ = device_part_->run(); });
      graph_ = std::move(graph);
      backend = "device graph";
    } catch (const c10::Error& error) {
      captured_outputs_.clear();
      why_unfused = "its capture failed: " + error.msg().substr(0, error.msg().find('\n'));
    }
  }

  at::Device device_;
  Surroundings around_device_part_;
  std::vector<bool> is_from_host_;
  // The device's part reads each from this tensor; and whether it differs from run to run.
  std::vector<std::pair<at::Tensor, bool>> crossings_;
  std::unique_ptr<Executable> host_part_;
  std::unique_ptr<Executable> device_part_;
  bool has_run_ = false;
  std::unique_ptr<AcceleratorGraph> graph_;
  // In the graph's own memory, where each replay leaves them.
  std::vector<at::Tensor> captured_outputs_;
};

}  // namespace

std::unique_ptr<Executable> make_device_graph(const Program& program,
                                              const Surroundings& surroundings,
                                              std::optional<bool> fuse) {
  const Code& code = code_of(program);
  const at::Device device =
      std::ranges::find_if_not(code.slots, &at::Device::is_cpu, &Slot::device)->device;
  std::string reason = fuse == false ? "fuse is false" : why_not_captured(code, device);
  if (reason.empty()) return std::make_unique<DeviceGraph>(code, surroundings, device);
  std::unique_ptr<Executable> made = make_native(program, surroundings, fuse);
  if (!made->why_unfused.empty()) made->why_unfused = std::move(reason);
  return made;
}

}  // namespace aleator::internal

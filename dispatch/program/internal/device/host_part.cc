#include "aleator/dispatch/program/internal/device/host_part.h"

#include <absl/container/flat_hash_set.h>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/device/emitter.h"

namespace aleator::internal {
namespace {

// The device of a call's tensors, if any of them has one.
at::Device device_of(const Code& code, const Instruction& call) {
  at::Device device = at::kCPU;
  const auto see = [&](int64_t slot) {
    if (!code.slots[slot].device.is_cpu()) device = code.slots[slot].device;
  };
  for_each_slot(call.arguments, see);
  for_each_slot(call.results, see);
  return device;
}

class Splitter {
 public:
  explicit Splitter(const Code& code) : code_(&code), split_{code, code} {
    for (Code* part : {&split_.host, &split_.device}) {
      part->instructions.clear();
      part->outputs.clear();
    }
    for (const int64_t slot : code.inputs) varying_.insert(code.slots[slot].memory);
    for (const int64_t slot : code.outputs)
      (code.slots[slot].device.is_cpu() ? split_.host : split_.device).outputs.push_back(slot);
  }

  void add(Instruction call) {
    const at::Device device = device_of(*code_, call);
    if (device.is_cpu()) return add_to_host(std::move(call));
    const bool takes_scalars = traits_of(find_operator("compile", call.op)).pointwise &&
                               call.op.name != "aten::copy_" && call.op.name != "aten::where";
    for_each_slot(call.arguments, [&](int64_t& slot) {
      if (code_->slots[slot].device.is_cpu()) slot = cross(slot, device, takes_scalars);
    });
    split_.device.instructions.push_back(std::move(call));
  }

  SplitCode finish() && { return std::move(split_); }

 private:
  bool varies(int64_t slot) const { return varying_.contains(code_->slots[slot].memory); }

  void add_to_host(Instruction call) {
    bool differs = call.pinned;
    for_each_slot(call.arguments, [&](int64_t slot) { differs |= varies(slot); });
    if (differs) {
      varying_.insert(call.writes.begin(), call.writes.end());
      for_each_slot(call.results,
                    [&](int64_t slot) { varying_.insert(code_->slots[slot].memory); });
    }
    split_.host.instructions.push_back(std::move(call));
  }

  int64_t cross(int64_t slot, at::Device device, bool takes_scalars) {
    const Slot& from = code_->slots[slot];
    // A copy, since the host's part may write to it later.
    split_.host.outputs.push_back(emit(split_.host, {"aten::clone", ""},
                                       {{.slot = slot}, {.literal = at::MemoryFormat::Contiguous}},
                                       slot));
    // A kernel takes a scalar of the host's by value, so one that never changes may stay there.
    const bool stays = takes_scalars && from.sizes.empty() && !varies(slot);
    const int64_t input =
        add_slot(split_.device, from.sizes, from.dtype, stays ? at::kCPU : device);
    split_.device.inputs.push_back(input);
    split_.crossings.push_back({input, varies(slot)});
    return input;
  }

  const Code* code_;
  SplitCode split_;
  // Memories.
  absl::flat_hash_set<int64_t> varying_;
};

}  // namespace

SplitCode split_host_part(const Code& code) {
  Splitter splitter(code);
  for (const Instruction& call : code.instructions) splitter.add(call);
  return std::move(splitter).finish();
}

}  // namespace aleator::internal

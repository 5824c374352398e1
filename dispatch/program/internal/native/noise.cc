#include "aleator/dispatch/program/internal/native/noise.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <c10/util/ScopeExit.h>

#include "aleator/dispatch/internal/operators.h"

namespace aleator::internal {
namespace {

// The CPU's own `get_state` takes longer than a whole small step.
void copy_state(const at::Generator& from, at::Generator& to) {
  if (!from.device().is_cpu()) return to.set_state(from.get_state());
  auto* source = from.get<at::CPUGeneratorImpl>();
  auto* target = to.get<at::CPUGeneratorImpl>();
  target->set_engine(source->engine());
  target->set_next_float_normal_sample(source->next_float_normal_sample());
  target->set_next_double_normal_sample(source->next_double_normal_sample());
}

at::Generator locked_clone(at::Generator generator) {
  const std::lock_guard lock(generator.mutex());
  return generator.clone();
}

}  // namespace

std::optional<at::Generator> generator_of(const Code& code, const Instruction& call) {
  if (!call.pinned) return std::nullopt;
  if (is_built_in(call.op.name) && !traits_of(find_operator("compile", call.op)).random)
    return std::nullopt;
  for (const Operand& argument : call.arguments) {
    if (argument.literal.isGenerator()) return argument.literal.toGenerator();
  }
  at::Device device = at::kCPU;
  for_each_slot(call.arguments, [&](int64_t slot) {
    if (!code.slots[slot].device.is_cpu()) device = code.slots[slot].device;
  });
  return at::globalContext().defaultGenerator(device);
}

struct Noise::Stream {
  bool has_stand_in() const { return own != shared; }

  at::Generator shared;
  at::Generator own;
  at::Generator start;
  at::Generator marked;
};

Noise::Noise(const Code& code) {
  for (const Instruction& call : code.instructions) {
    const std::optional<at::Generator> used = generator_of(code, call);
    if (!used || std::ranges::count(streams_, *used, &Stream::shared) > 0) continue;
    streams_.push_back({*used, used->device().is_cpu() ? locked_clone(*used) : *used,
                        locked_clone(*used), locked_clone(*used)});
  }
  // Every replay takes the locks in one order.
  std::ranges::sort(streams_, {},
                    [](const Stream& stream) { return stream.shared.unsafeGetGeneratorImpl(); });
}

Noise::~Noise() = default;

const at::Generator& Noise::stand_in(const at::Generator& generator) const {
  return std::ranges::find(streams_, generator, &Stream::shared)->own;
}

void Noise::acquire() {
  for (Stream& stream : streams_) {
    if (!stream.has_stand_in()) continue;
    stream.shared.mutex().lock();
    copy_state(stream.shared, stream.own);
  }
}

void Noise::release(bool moves_on) {
  for (Stream& stream : streams_) {
    if (!stream.has_stand_in()) continue;
    if (moves_on) copy_state(stream.own, stream.shared);
    stream.shared.mutex().unlock();
  }
}

void Noise::begin() {
  was_lent_ = false;
  for (Stream& stream : streams_) {
    if (stream.has_stand_in()) continue;
    const std::lock_guard lock(stream.shared.mutex());
    copy_state(stream.shared, stream.start);
  }
  acquire();
}

void Noise::keep() { release(/*moves_on=*/true); }

void Noise::undo() {
  for (Stream& stream : streams_) {
    if (stream.has_stand_in() && !was_lent_) continue;
    const std::lock_guard lock(stream.own.mutex());
    copy_state(stream.start, stream.own);
  }
  release(/*moves_on=*/was_lent_);
}

void Noise::lend(c10::function_ref<void()> call) {
  for (Stream& stream : streams_) {
    if (stream.has_stand_in() && !was_lent_) copy_state(stream.shared, stream.start);
  }
  was_lent_ = true;
  release(/*moves_on=*/true);
  const auto take_back = c10::make_scope_exit([&] { acquire(); });
  call();
}

void Noise::mark() {
  for (Stream& stream : streams_) {
    const std::lock_guard lock(stream.own.mutex());
    copy_state(stream.own, stream.marked);
  }
}

void Noise::return_to_mark() {
  for (Stream& stream : streams_) {
    const std::lock_guard lock(stream.own.mutex());
    copy_state(stream.marked, stream.own);
  }
}

std::vector<at::Tensor> Noise::own_states() const {
  std::vector<at::Tensor> states;
  states.reserve(streams_.size());
  for (const Stream& stream : streams_) states.push_back(locked_clone(stream.own).get_state());
  return states;
}

std::vector<at::Tensor> Noise::shared_states() const {
  std::vector<at::Tensor> states;
  states.reserve(streams_.size());
  for (const Stream& stream : streams_) states.push_back(locked_clone(stream.shared).get_state());
  return states;
}

}  // namespace aleator::internal

#include "aleator/dispatch/program/internal/native/executable.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <deque>

#include "aleator/dispatch/program/internal/native/memory_plan.h"
#include "aleator/dispatch/program/internal/recording/storages.h"

namespace aleator::internal {
namespace {

struct Nest {
  Loop row;
  c10::SmallVector<Task::Outer, 1> outer;

  void run(Loop loop, size_t depth) const {
    const auto& [size, strides] = outer[depth];
    const bool is_innermost = depth + 1 == outer.size();
    for (int64_t left = size;;) {
      is_innermost ? loop.run(loop) : run(loop, depth + 1);
      if (--left == 0) return;
      for (size_t k = 0; k < strides.size(); ++k) loop.data[k] += strides[k];
    }
  }
};

class Native final : public Executable {
 public:
  Native(Program program, const Surroundings& surroundings, bool uses_loops)
      : program_(std::move(program)),
        surroundings_(&surroundings),
        schedule_(lower(code_of(program_), surroundings.inputs, *surroundings.noise, uses_loops)),
        plan_(schedule_, output_buffers()),
        arena_(at::detail::empty_cpu(plan_.arena_bytes, at::kByte).storage()),
        transient_(schedule_.buffers.size()) {
    const Beneath plain;
    for (int64_t place = 0; const Task& task : schedule_.tasks) {
      const Loop loop = task.call != nullptr ? bound_call(task, place) : bound_loop(task);
      plan_.runs_once(task) ? loop.run(loop) : loops_.push_back(loop);
      ++place;
    }
    schedule_.tasks = {};
  }

  std::vector<at::Tensor> run() override {
    const Beneath plain;
    try {
      for (const Loop& loop : loops_) loop.run(loop);
    } catch (...) {
      std::ranges::fill(transient_, c10::Storage());
      throw;
    }
    const std::vector<int64_t>& slots = code_of(program_).outputs;
    std::vector<at::Tensor> outputs;
    outputs.reserve(slots.size());
    for (const int64_t slot : slots) outputs.push_back(output(slot));
    for (const int64_t slot : slots) transient_[schedule_.views[slot].buffer] = {};
    return outputs;
  }

 private:
  // The recording has the work of autograd and autocast in it already.
  struct Beneath {
    at::AutoDispatchBelowADInplaceOrView no_autograd;
    c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
  };

  struct BoundCall {
    Native* owner;
    const Instruction* instruction;
    c10::OperatorHandle op;
    // Empty if some argument is transient.
    Values arguments;
    c10::SmallVector<int64_t, 2> last_used;
    // For a random call: what to give it as its generator, or else that it takes none.
    std::optional<at::Generator> generator;
    bool borrows_noise = false;
  };

  std::vector<int64_t> output_buffers() const {
    std::vector<int64_t> buffers;
    for (const int64_t slot : code_of(program_).outputs)
      buffers.push_back(schedule_.views[slot].buffer);
    return buffers;
  }

  bool is_transient(int64_t slot) const {
    return plan_.homes[plan_.resolved({schedule_.views[slot].buffer}).buffer].is_transient;
  }

  // The storage that holds a place, and how many bytes into it.
  std::pair<const c10::Storage*, int64_t> location(Task::Place place) {
    const auto [number, byte] = plan_.resolved(place);
    const Buffer& buffer = schedule_.buffers[number];
    if (buffer.fixed.defined()) return {&buffer.fixed.storage(), byte};
    if (!plan_.homes[number].is_transient) return {&arena_, plan_.homes[number].address + byte};
    if (!transient_[number])
      transient_[number] =
          at::empty(buffer.bytes, at::device(buffer.device).dtype(at::kByte)).storage();
    return {&transient_[number], byte};
  }

  char* address(Task::Place place) {
    const auto [storage, byte] = location(place);
    return static_cast<char*>(storage->mutable_data()) + byte;
  }

  char* address(const View& view) {
    return address(
        Task::Place{view.buffer, view.offset * static_cast<int64_t>(c10::elementSize(view.dtype))});
  }

  at::Tensor tensor_in(int64_t slot) {
    const View& view = schedule_.views[slot];
    const auto [storage, byte] = location({view.buffer});
    return tensor_on(*storage, view.dtype, view.sizes, view.strides,
                     view.offset + byte / static_cast<int64_t>(c10::elementSize(view.dtype)));
  }

  Loop bound_loop(const Task& task) {
    Loop loop = task.loop;
    for (size_t i = 0; i < task.places.size(); ++i) {
      if (task.places[i].buffer >= 0) loop.data[i] = address(task.places[i]);
    }
    if (task.outer.empty()) return loop;
    const auto run_nest = [](const Loop& outer) {
      const Nest& nest = *reinterpret_cast<const Nest*>(outer.data[0]);
      nest.run(nest.row, 0);
    };
    return {run_nest, {reinterpret_cast<char*>(&nests_.emplace_back(Nest{loop, task.outer}))}};
  }

  Values arguments_of(const BoundCall& call) {
    Values values;
    for (size_t i = 0; const c10::Argument& argument : call.op.schema().arguments()) {
      values.push_back(value_of(call.instruction->arguments[i++], argument.type(),
                                [&](int64_t slot) { return tensor_in(slot); }));
      if (call.generator && argument.name() == "generator") values.back() = *call.generator;
    }
    return values;
  }

  Loop bound_call(const Task& task, int64_t place) {
    BoundCall& call =
        calls_.emplace_back(BoundCall{this, task.call, find_operator("compile", task.call->op)});
    if (const std::optional<at::Generator> used = generator_of(code_of(program_), *task.call)) {
      call.borrows_noise = !task.call->op.name.starts_with("aten::") ||
                           !call.op.schema().argumentIndexWithName("generator");
      if (!call.borrows_noise) call.generator = surroundings_->noise->stand_in(*used);
    }
    bool any_transient = false;
    const auto note = [&](int64_t slot) {
      const int64_t buffer = plan_.resolved({schedule_.views[slot].buffer}).buffer;
      any_transient |= is_transient(slot);
      if (is_transient(slot) && plan_.homes[buffer].last_use == place)
        call.last_used.push_back(buffer);
    };
    for_each_slot(task.call->arguments, note);
    if (!any_transient) call.arguments = arguments_of(call);
    for_each_slot(task.call->results, note);
    const auto run_call = [](const Loop& loop) {
      const BoundCall& bound = *reinterpret_cast<const BoundCall*>(loop.data[0]);
      bound.owner->execute(bound);
    };
    return {run_call, {reinterpret_cast<char*>(&call)}};
  }

  void execute(const BoundCall& call) {
    Values stack = call.arguments.empty() ? arguments_of(call) : call.arguments;
    {
      // Some kernels save more for the backward pass when gradients are on.
      const at::AutoGradMode grad_mode(!call.instruction->no_grad);
      const auto run = [&] { call.op.callBoxed(&stack); };
      call.borrows_noise ? surroundings_->noise->lend(run) : run();
    }
    call.instruction->op.name == kLoopTest ? surroundings_->on_loop_test(stack[0].toBool())
                                           : store(call.instruction->results, stack);
    for (const int64_t buffer : call.last_used) transient_[buffer] = {};
  }

  void store(const std::vector<Operand>& expected, c10::ArrayRef<c10::IValue> results) {
    if (results.size() != expected.size()) throw GuardFailed();
    for (size_t i = 0; i < results.size(); ++i) {
      if (expected[i].is_slot()) {
        store(expected[i].slot, results[i].toTensor());
      } else if (!expected[i].items.empty()) {
        store(expected[i].items, results[i].toListRef());
      } else if (!results[i].isTensor() && !same_literal(results[i], expected[i].literal)) {
        throw GuardFailed();
      }
    }
  }

  void store(int64_t slot, const at::Tensor& result) {
    const View& view = schedule_.views[slot];
    if (!result.defined() || result.sizes() != at::IntArrayRef(view.sizes) ||
        result.scalar_type() != view.dtype) {
      throw GuardFailed();
    }
    const bool lies_alike =
        result.strides() == at::IntArrayRef(view.strides) && result.storage_offset() == 0;
    if (lies_alike && is_transient(slot)) {
      transient_[view.buffer] = result.storage();
    } else if (lies_alike && result.numel() > 0) {
      std::memcpy(address(view), result.const_data_ptr(), schedule_.buffers[view.buffer].bytes);
    } else {
      tensor_in(slot).copy_(result);
    }
  }

  at::Tensor output(int64_t slot) {
    const View& view = schedule_.views[slot];
    if (is_transient(slot)) {
      const at::Tensor tensor = tensor_in(slot);
      const bool is_own =
          tensor.storage().use_count() == 2 && tensor.is_non_overlapping_and_dense();
      return is_own ? tensor : tensor.clone();
    }
    if (!view.is_contiguous() || view.numel() == 0 ||
        !schedule_.buffers[view.buffer].device.is_cpu())
      return tensor_in(slot).clone();
    const at::Tensor copy = at::detail::empty_cpu(view.sizes, view.dtype);
    std::memcpy(copy.mutable_data_ptr(), address(view), copy.nbytes());
    return copy;
  }

  Program program_;
  const Surroundings* surroundings_;
  Schedule schedule_;
  MemoryPlan plan_;
  c10::Storage arena_;
  // By buffer.
  std::vector<c10::Storage> transient_;
  std::vector<Loop> loops_;
  std::deque<Nest> nests_;
  std::deque<BoundCall> calls_;
};

}  // namespace

std::unique_ptr<Executable> make_native(const Program& program, const Surroundings& surroundings,
                                        bool uses_loops) {
  return std::make_unique<Native>(program, surroundings, uses_loops);
}

}  // namespace aleator::internal

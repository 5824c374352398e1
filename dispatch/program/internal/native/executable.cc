#include "aleator/dispatch/program/internal/native/executable.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <deque>
#include <span>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/fusion/fusion.h"
#include "aleator/dispatch/program/internal/native/bound_loop.h"
#include "aleator/dispatch/program/internal/native/idle_rounds.h"
#include "aleator/dispatch/program/internal/native/lowering.h"
#include "aleator/dispatch/program/internal/native/memory_plan.h"
#include "aleator/dispatch/program/internal/recording/outside.h"

namespace aleator::internal {
namespace {

// Compiling takes a second or so, which a step must be long enough to repay.
bool is_worth_fusing(const Code& code) {
  // In elements; starting a loop costs as much as 10 do.
  constexpr int64_t kLeastLoad = 20'000;
  int64_t load = 0;
  for (const Instruction& call : code.instructions) {
    if (call.op.name == "aten::as_strided") continue;
    for_each_slot(call.results, [&](int64_t slot) {
      if (code.slots[slot].device.is_cpu())
        load += 10 + c10::multiply_integers(code.slots[slot].sizes);
    });
  }
  return load >= kLeastLoad;
}

class Native final : public Executable {
 public:
  Native(Program program, const Surroundings& surroundings, Schedule schedule,
         KernelEntries entries)
      : program_(std::move(program)),
        surroundings_(&surroundings),
        schedule_(std::move(schedule)),
        entries_(std::move(entries)),
        plan_(schedule_),
        idle_(schedule_),
        arena_(at::detail::empty_cpu(plan_.arena_bytes, at::kByte).storage()),
        transient_(schedule_.buffers.size()) {
    const Beneath plain;
    auto round = idle_.rounds().begin();
    for (int64_t place = 0; const Task& task : schedule_.tasks) {
      const bool is_before_end = round != idle_.rounds().end();
      if (is_before_end && place == round->first) {
        rounds_.emplace_back(loops_.size(), 0);
        open_ = nullptr;
      }
      if (task.kind != Task::Kind::kFused) open_ = nullptr;
      if (task.kind == Task::Kind::kCall) {
        add_call(task, place);
      } else if (task.kind == Task::Kind::kFused) {
        add_launch(task, place);
      } else {
        add_loop(task);
      }
      if (++place; is_before_end && place == round->end) {
        rounds_.back().second = loops_.size();
        open_ = nullptr;
        ++round;
      }
    }
    schedule_.tasks = {};
  }

  std::vector<at::Tensor> run() override {
    const Beneath plain;
    try {
      run_loops();
    } catch (...) {
      std::ranges::fill(transient_, c10::Storage());
      throw;
    }
    std::vector<at::Tensor> outputs;
    outputs.reserve(schedule_.outputs.size());
    for (const Array& array : schedule_.outputs) outputs.push_back(output(array));
    for (const Array& array : schedule_.outputs) transient_[array.buffer] = {};
    // A skipped task frees nothing.
    if (!rounds_.empty()) std::ranges::fill(transient_, c10::Storage());
    return outputs;
  }

 private:
  // The recording has the work of autograd and autocast in it already.
  struct Beneath {
    at::AutoDispatchBelowADInplaceOrView no_autograd;
    c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
  };
  using Buffers = c10::SmallVector<int64_t, 2>;

  struct BoundCall {
    void run() { owner->execute(*this); }

    Native* owner;
    Task task;
    c10::OperatorHandle op;
    Buffers last_used;
    // Empty if some argument is transient.
    Values arguments;
    // For a random call: what to give it as its generator, or else that it takes none.
    std::optional<at::Generator> generator;
    bool borrows_noise = false;
  };

  // Successive launches of one kernel: a rolled loop.
  struct Launches {
    void run() {
      for (const auto& [place, array] : transient) table[place] = owner->address(array);
      const primitives::Runtime& runtime = kernel_runtime();
      const size_t width = table.size() / rounds;
      for (size_t round = 0; round < rounds; ++round) {
        if (entry(table.data() + round * width, runtime)) throw GuardFailed();
      }
      for (const int64_t buffer : last_used) owner->transient_[buffer] = {};
    }

    Native* owner;
    primitives::Entry entry;
    size_t rounds = 0;
    // A row of arguments for each round.
    std::vector<char*> table;
    // The places in the table whose addresses are new in each run.
    std::vector<std::pair<size_t, Array>> transient;
    Buffers last_used;
  };

  template <class Work>
  void add(Work& work) {
    loops_.push_back({[](const Loop& loop) { reinterpret_cast<Work*>(loop.data[0])->run(); },
                      {reinterpret_cast<char*>(&work)}});
  }

  void run_loops() {
    size_t next = 0;
    const auto run_until = [&](size_t end) {
      for (const Loop& loop : std::span(loops_).subspan(next, end - next)) loop.run(loop);
      next = end;
    };
    idle_.begin();
    for (int64_t round = 0; round < std::ssize(rounds_); ++round) {
      run_until(rounds_[round].first);
      const int64_t first = round;
      for (; round < std::ssize(rounds_) && idle_.is_skipped(round); ++round) {
        for (int64_t i = 0; i < idle_.rounds()[round].tests; ++i) test_loop(false);
      }
      if (round == first) continue;
      idle_.skip(first, round, schedule_.buffers, [&](int64_t buffer) { return address(buffer); });
      next = rounds_[--round].second;
    }
    run_until(loops_.size());
  }

  void test_loop(bool goes_on) { idle_.note_test(surroundings_->on_loop_test(goes_on)); }

  bool is_transient(const Array& array) const { return plan_.homes[array.buffer].is_transient; }

  void note_last_uses(const Task& task, int64_t place, Buffers& last_used) const {
    for (const Array& array : task.arrays) {
      if (is_transient(array) && plan_.homes[array.buffer].last_use == place)
        last_used.push_back(array.buffer);
    }
  }

  // The storage that holds a buffer, and how many bytes into it.
  std::pair<const c10::Storage*, int64_t> location(int64_t number) {
    const Buffer& buffer = schedule_.buffers[number];
    if (buffer.fixed.defined()) return {&buffer.fixed.storage(), 0};
    if (!plan_.homes[number].is_transient) return {&arena_, plan_.homes[number].address};
    if (!transient_[number])
      transient_[number] =
          at::empty(buffer.bytes, at::device(buffer.device).dtype(at::kByte)).storage();
    return {&transient_[number], 0};
  }

  char* address(int64_t buffer) {
    const auto [storage, byte] = location(buffer);
    return static_cast<char*>(storage->mutable_data()) + byte;
  }
  char* address(const Array& array) { return address(array.buffer) + array.byte(); }

  at::Tensor tensor_in(const Array& array) {
    const Layout& layout = *array.layout;
    const auto [storage, byte] = location(array.buffer);
    return tensor_on(*storage, layout.dtype, layout.sizes, layout.strides,
                     array.offset + byte / static_cast<int64_t>(c10::elementSize(layout.dtype)));
  }

  void add_loop(const Task& task) {
    BoundLoop loop(task, [&](const Array& array) { return address(array); });
    loop.single_row() != nullptr ? loops_.push_back(*loop.single_row())
                                 : add(nests_.emplace_back(std::move(loop)));
  }

  void add_launch(const Task& task, int64_t place) {
    const primitives::Entry entry = entries_.get()[task.extent];
    if (open_ == nullptr || open_->entry != entry) {
      open_ = &launches_.emplace_back(Launches{this, entry});
      add(*open_);
    }
    Launches& launches = *open_;
    ++launches.rounds;
    for (const Array& array : task.arrays) {
      if (is_transient(array)) launches.transient.emplace_back(launches.table.size(), array);
      launches.table.push_back(is_transient(array) ? nullptr : address(array));
    }
    note_last_uses(task, place, launches.last_used);
    // Otherwise the buffers of all the rounds would live at once.
    if (!launches.transient.empty()) open_ = nullptr;
  }

  Values arguments_of(const BoundCall& call) {
    Values values;
    const Array* next = call.task.operands().begin();
    for (size_t i = 0; const c10::Argument& argument : call.op.schema().arguments()) {
      values.push_back(value_of(call.task.call->arguments[i++], argument.type(),
                                [&](int64_t /*slot*/) { return tensor_in(*next++); }));
      if (call.generator && argument.name() == "generator") values.back() = *call.generator;
    }
    return values;
  }

  void add_call(const Task& task, int64_t place) {
    BoundCall& call =
        calls_.emplace_back(BoundCall{this, task, find_operator("compile", task.call->op)});
    if (const std::optional<at::Generator> used = generator_of(code_of(program_), *task.call)) {
      call.borrows_noise =
          !is_built_in(task.call->op.name) || !call.op.schema().argumentIndexWithName("generator");
      if (!call.borrows_noise) call.generator = surroundings_->noise->stand_in(*used);
    }
    note_last_uses(task, place, call.last_used);
    if (std::ranges::none_of(task.operands(), [&](const Array& one) { return is_transient(one); }))
      call.arguments = arguments_of(call);
    add(call);
  }

  void execute(const BoundCall& call) {
    const Instruction& instruction = *call.task.call;
    Values stack = call.arguments.empty() ? arguments_of(call) : call.arguments;
    {
      // Some kernels save more for the backward pass when gradients are on.
      const at::AutoGradMode grad_mode(!instruction.no_grad);
      const auto run = [&] { call.op.callBoxed(&stack); };
      call.borrows_noise ? surroundings_->noise->lend(run) : run();
    }
    const Array* next = call.task.arrays.begin();
    call.task.is_loop_test() ? test_loop(stack[0].toBool())
                             : store(instruction.results, stack, next);
    for (const int64_t buffer : call.last_used) transient_[buffer] = {};
  }

  void store(const std::vector<Operand>& expected, c10::ArrayRef<c10::IValue> results,
             const Array*& next) {
    if (results.size() != expected.size()) throw GuardFailed();
    for (size_t i = 0; i < results.size(); ++i) {
      if (expected[i].is_slot()) {
        store(*next++, results[i].toTensor());
      } else if (!expected[i].items.empty()) {
        store(expected[i].items, results[i].toListRef(), next);
      } else if (!results[i].isTensor() && !same_literal(results[i], expected[i].literal)) {
        throw GuardFailed();
      }
    }
  }

  void store(const Array& array, const at::Tensor& result) {
    const Layout& layout = *array.layout;
    if (!result.defined() || result.sizes() != at::IntArrayRef(layout.sizes) ||
        result.scalar_type() != layout.dtype) {
      throw GuardFailed();
    }
    // Efficient attention's seed is on the CPU, but on the device while that captures a graph.
    const bool lies_alike = result.strides() == at::IntArrayRef(layout.strides) &&
                            result.storage_offset() == 0 &&
                            result.device() == schedule_.buffers[array.buffer].device;
    if (lies_alike && is_transient(array)) {
      transient_[array.buffer] = result.storage();
    } else if (lies_alike && result.numel() > 0) {
      std::memcpy(address(array), result.const_data_ptr(), schedule_.buffers[array.buffer].bytes);
    } else {
      tensor_in(array).copy_(result);
    }
  }

  at::Tensor output(const Array& array) {
    const Layout& layout = *array.layout;
    if (is_transient(array)) {
      const at::Tensor tensor = tensor_in(array);
      const bool is_own =
          tensor.storage().use_count() == 2 && tensor.is_non_overlapping_and_dense();
      return is_own ? tensor : tensor.clone();
    }
    if (!View{.sizes = layout.sizes, .strides = layout.strides}.is_contiguous() ||
        layout.numel == 0 || !schedule_.buffers[array.buffer].device.is_cpu())
      return tensor_in(array).clone();
    const at::Tensor copy = at::detail::empty_cpu(layout.sizes, layout.dtype);
    std::memcpy(copy.mutable_data_ptr(), address(array), copy.nbytes());
    return copy;
  }

  Program program_;
  const Surroundings* surroundings_;
  Schedule schedule_;
  KernelEntries entries_;
  MemoryPlan plan_;
  IdleRounds idle_;
  c10::Storage arena_;
  // By buffer.
  std::vector<c10::Storage> transient_;
  std::vector<Loop> loops_;
  // For each of the rounds of `idle_`, where it starts and ends among the loops.
  std::vector<std::pair<size_t, size_t>> rounds_;
  // The launches that the next one may join.
  Launches* open_ = nullptr;
  std::deque<BoundLoop> nests_;
  std::deque<Launches> launches_;
  std::deque<BoundCall> calls_;
};

Schedule lowered(const Program& program, const Surroundings& surroundings, const Limits& limits) {
  return lower(code_of(program), surroundings.inputs, *surroundings.noise, limits);
}

}  // namespace

std::unique_ptr<Executable> make_native(const Program& program, const Surroundings& surroundings,
                                        std::optional<bool> fuse) {
  std::string why_unfused =
      fuse ? "fuse is false" : "it has too little work on the CPU to repay compiling";
  if (fuse ? *fuse : is_worth_fusing(code_of(program))) {
    try {
      const Compiler compiler;
      Schedule schedule = lowered(program, surroundings, kForFusion);
      KernelEntries entries = internal::fuse(schedule, compiler, fuse.has_value());
      auto made =
          std::make_unique<Native>(program, surroundings, std::move(schedule), std::move(entries));
      made->backend = "fused";
      return made;
    } catch (const CannotFuse& reason) {
      why_unfused = reason.what();
    }
  }
  auto made = std::make_unique<Native>(program, surroundings,
                                       lowered(program, surroundings, kForLoops), nullptr);
  made->backend = "loops";
  made->why_unfused = std::move(why_unfused);
  return made;
}

std::unique_ptr<Executable> make_checked(const Program& program, const Surroundings& surroundings) {
  return std::make_unique<Native>(program, surroundings, lowered(program, surroundings, kOnlyCalls),
                                  nullptr);
}

}  // namespace aleator::internal

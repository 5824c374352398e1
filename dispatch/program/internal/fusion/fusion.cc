#include "aleator/dispatch/program/internal/fusion/fusion.h"

#include <absl/container/flat_hash_map.h>

#include <atomic>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/dispatch/kernels/internal/threads.h"
#include "aleator/dispatch/program/internal/fusion/blocks.h"
#include "aleator/dispatch/program/internal/fusion/code_cache.h"
#include "aleator/dispatch/program/internal/fusion/motion.h"
#include "aleator/dispatch/program/internal/fusion/source.h"

namespace aleator::internal {
namespace {

// A kernel's *load* is the time that loops would take for all its launches, counted in elements.
constexpr double kLoadOfStarting = 10;
// Each task costs about the same to compile, so it must save this much; and its kernel must have
// this share of the whole load.
constexpr double kLeastLoadOfTask = 100;
constexpr double kLeastShare = 0.001;
// Compiling this many tasks takes some five seconds.
constexpr int64_t kMostCompiledTasks = 1500;
constexpr double kMostShareLeft = 0.2;

// A kernel, and the places of its launches among the tasks.
struct Candidate {
  int64_t task_count() const {
    int64_t count = 0;
    for (const Nest& nest : kernel.nests) count += std::ssize(nest);
    return count;
  }

  double load() const {
    double each = 0;
    for (const Nest& nest : kernel.nests)
      each += (kLoadOfStarting + static_cast<double>(nest[0].domain().numel)) *
              static_cast<double>(nest.size());
    return each * static_cast<double>(launches.size());
  }

  FusedKernel kernel;
  std::vector<size_t> launches;
  // Among those that are compiled, or -1.
  int32_t number = -1;
};

class Fuser {
 public:
  explicit Fuser(Schedule& schedule) : schedule_(&schedule) {
    hoist_reductions(schedule);
    std::vector<int64_t> starts = block_starts(schedule);
    recompute_cheap_values(schedule, starts);
    readers_.resize(schedule.buffers.size());
    for (const Task& task : schedule.tasks) {
      for (const Array& operand : task.operands()) ++readers_[operand.buffer];
    }
    for (const Array& output : schedule.outputs) ++readers_[output.buffer];
    for (size_t i = 0; i + 1 < starts.size(); ++i) add_block(starts[i], starts[i + 1]);
  }

  // Chooses the kernels to compile, and puts their launches in place of their tasks.
  std::vector<FusedKernel> finish(bool fuses_all) && {
    std::vector<FusedKernel> kernels;
    for (Candidate* candidate : chosen(fuses_all)) {
      candidate->number = static_cast<int32_t>(kernels.size());
      make_literals(*candidate);
      kernels.push_back(std::move(candidate->kernel));
    }
    std::vector<Task> tasks;
    auto next = schedule_->tasks.begin();
    for (Run& run : runs_) {
      if (run.candidate >= 0 && candidates_[run.candidate].number >= 0) {
        run.launch.extent = candidates_[run.candidate].number;
        tasks.push_back(std::move(run.launch));
      } else {
        std::move(next, next + run.count, std::back_inserter(tasks));
      }
      next += run.count;
    }
    schedule_->tasks = std::move(tasks);
    return kernels;
  }

 private:
  // Consecutive tasks, and the launch that could stand for them.
  struct Run {
    int64_t count = 0;
    int64_t candidate = -1;
    Task launch;
  };

  // Puts the block's tasks in the order of their nests, and adds its runs.
  void add_block(int64_t first, int64_t end) {
    host.check_interrupt();
    std::vector<Nest> nests =
        nests_of(c10::ArrayRef(schedule_->tasks).slice(first, end - first), schedule_->buffers);
    const auto can_fuse = [](const Nest& nest) { return nest[0].can_fuse(); };
    for (auto nest = nests.begin(); nest != nests.end();) {
      Run& run = runs_.emplace_back();
      const auto last = can_fuse(*nest) ? std::find_if_not(nest, nests.end(), can_fuse) : nest + 1;
      if (can_fuse(*nest)) {
        Launch launch({&*nest, static_cast<size_t>(last - nest)}, schedule_->buffers, readers_);
        const auto [place, is_new] =
            places_.try_emplace(launch.signature(), std::ssize(candidates_));
        if (is_new) candidates_.push_back({std::move(launch.kernel)});
        candidates_[place->second].launches.push_back(runs_.size() - 1);
        run = {0, place->second, std::move(launch.task)};
      }
      for (; nest != last; ++nest) {
        run.count += std::ssize(*nest);
        for (Task& task : *nest) schedule_->tasks[first++] = std::move(task);
      }
    }
  }

  std::vector<Candidate*> chosen(bool fuses_all) {
    const auto load_of_task = [](const Candidate* one) {
      return one->load() / static_cast<double>(one->task_count());
    };
    double total = 0;
    for (const Candidate& candidate : candidates_) total += candidate.load();
    std::vector<Candidate*> all;
    for (Candidate& one : candidates_) {
      if (fuses_all ||
          (load_of_task(&one) >= kLeastLoadOfTask && one.load() >= kLeastShare * total))
        all.push_back(&one);
    }
    if (all.empty())
      throw CannotFuse("none of its work can be fused, or none that repeats or is large");
    if (fuses_all) return all;
    std::ranges::stable_sort(all, std::greater(), load_of_task);
    int64_t tasks = 0;
    double left = 0;
    std::erase_if(all, [&](const Candidate* one) {
      tasks += one->task_count();
      if (tasks > kMostCompiledTasks) left += one->load();
      return tasks > kMostCompiledTasks;
    });
    if (left > kMostShareLeft * total)
      throw CannotFuse(
          "too little of it repeats, so compiling would take long; set fuse to true to wait");
    return all;
  }

  // An argument that is the same constant number in every launch becomes part of the code.
  void make_literals(Candidate& candidate) {
    std::vector<bool> is_number(candidate.kernel.variables.size(), true);
    for (const Nest& nest : candidate.kernel.nests) {
      for (const Task& task : nest) {
        for (size_t i = 0; i < task.arrays.size(); ++i) {
          const c10::DimVector& strides = task.arrays[i].layout->strides;
          if (std::ranges::count(strides, 0) < std::ssize(strides) ||
              (task.kind == Task::Kind::kGather && i == 1))
            is_number[task.arrays[i].buffer] = false;
        }
      }
    }
    int64_t kept = 0;
    for (size_t i = 0; i < is_number.size(); ++i) {
      Variable& variable = candidate.kernel.variables[i];
      if (variable.home != Variable::Home::kArgument) continue;
      const auto argument_in = [&](size_t run) {
        return runs_[run].launch.arrays[variable.number];
      };
      const Array first = argument_in(candidate.launches[0]);
      const Buffer& buffer = schedule_->buffers[first.buffer];
      if (is_number[i] && buffer.is_constant &&
          std::ranges::all_of(candidate.launches,
                              [&](size_t run) { return argument_in(run) == first; })) {
        variable = {Variable::Home::kLiteral, variable.dtype};
        std::memcpy(&variable.number,
                    static_cast<const char*>(buffer.fixed.const_data_ptr()) + first.byte(),
                    c10::elementSize(variable.dtype));
        continue;
      }
      for (const size_t run : candidate.launches) runs_[run].launch.arrays[kept] = argument_in(run);
      variable.number = kept++;
    }
    for (const size_t run : candidate.launches) runs_[run].launch.arrays.resize(kept);
  }

  Schedule* schedule_;
  std::vector<int> readers_;
  std::vector<Run> runs_;
  std::vector<Candidate> candidates_;
  // By signature.
  absl::flat_hash_map<std::vector<int64_t>, int64_t> places_;
};

}  // namespace

KernelEntries fuse(Schedule& schedule, const Compiler& compiler, bool fuses_all) {
  const std::vector<FusedKernel> kernels = Fuser(schedule).finish(fuses_all);
  return std::static_pointer_cast<const primitives::Entry>(
      load_compiled(compiler, source_of(kernels, compiler.vector_bytes()), "aleator_kernels"));
}

const primitives::Runtime& kernel_runtime() {
  static constexpr primitives::Runtime kRuntime{
      [](int64_t count, bool (*run)(void*, int64_t), void* context) -> bool {
        std::atomic<bool> has_failed = false;
        for_each_chunk(count, [&](int64_t chunk) {
          if (run(context, chunk)) has_failed = true;
        });
        return has_failed;
      },
      &binomial_element, &poisson_element};
  return kRuntime;
}

}  // namespace aleator::internal

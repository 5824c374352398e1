#include "aleator/dispatch/program/internal/fusion/nests.h"

#include <absl/container/flat_hash_map.h>

#include <map>

namespace aleator::internal {
namespace {

// Tasks get stages. Within a stage, those that cannot be fused run first, in order, and then one
// nest for each domain, from the smallest up. So a scalar needs no earlier stage than the vectors
// that use it.
class Stages {
 public:
  Stages(c10::ArrayRef<Task> block, const std::vector<Buffer>& buffers)
      : block_(block), buffers_(&buffers), stages_(block.size()), followers_(block.size()) {
    for (size_t i = 0; i < block.size(); ++i) place_early(i);
    for (size_t i = block.size(); i-- > 0;) delay(i);
  }

  int64_t operator[](size_t task) const { return stages_[task]; }

 private:
  struct Follower {
    size_t task;
    bool in_register;
  };

  int64_t size_of(size_t task) const {
    return block_[task].can_fuse() ? block_[task].domain().numel : 0;
  }

  void follow(size_t earlier, size_t later, bool in_register = false) {
    const bool is_in_order =
        in_register || size_of(earlier) == 0 || size_of(earlier) < size_of(later);
    stages_[later] = std::max(stages_[later], stages_[earlier] + (is_in_order ? 0 : 1));
    followers_[earlier].push_back({later, in_register});
  }

  void place_early(size_t i) {
    const Task& task = block_[i];
    for (size_t place = 0; place < task.arrays.size(); ++place) {
      const int64_t buffer = task.arrays[place].buffer;
      const bool is_mutable = (*buffers_)[buffer].is_mutable;
      if (const auto writer = writers_.find(buffer); writer != writers_.end()) {
        follow(writer->second, i,
               !is_mutable && passes_in_register(block_[writer->second], task, place));
      }
      if (is_mutable && std::cmp_less(place, task.written)) {
        for (const size_t reader : std::exchange(readers_[buffer], {})) follow(reader, i);
      }
    }
    for (const Array& operand : task.operands()) {
      if ((*buffers_)[operand.buffer].is_mutable) readers_[operand.buffer].push_back(i);
    }
    for (const Array& result : task.results()) writers_[result.buffer] = i;
    // libtorch is not given what a guard before it would have refused.
    if (task.is_ordered()) {
      for (const size_t earlier : std::exchange(ordered_, {})) follow(earlier, i);
    }
    if (task.is_ordered() || task.kind == Task::Kind::kCheck) ordered_.push_back(i);
  }

  // A task that needs nothing large, as a draw of noise, moves into the nest that uses it.
  void delay(size_t i) {
    const Task& task = block_[i];
    const std::vector<Follower>& followers = followers_[i];
    if (!task.can_fuse() || followers.empty()) return;
    const auto is_large = [&](const Array& one) {
      return (*buffers_)[one.buffer].bytes >= task.domain().numel && writers_.contains(one.buffer);
    };
    const auto shares_nest = [&](const Follower& one) {
      return one.in_register && stages_[one.task] == stages_[followers[0].task];
    };
    const auto is_key = task.kind == Task::Kind::kDraw ? 1 : 0;
    if (std::ranges::count_if(task.operands().slice(is_key), is_large) <= 1 &&
        std::ranges::all_of(followers, shares_nest))
      stages_[i] = stages_[followers[0].task];
  }

  c10::ArrayRef<Task> block_;
  const std::vector<Buffer>* buffers_;
  std::vector<int64_t> stages_;
  std::vector<std::vector<Follower>> followers_;
  // By buffer: its last writer, and who has read it since.
  absl::flat_hash_map<int64_t, size_t> writers_;
  absl::flat_hash_map<int64_t, std::vector<size_t>> readers_;
  // The last ordered task, and the guards since.
  std::vector<size_t> ordered_;
};

bool reduce_alike(const Task& a, const Task& b) {
  const auto is_reduced = [](int64_t stride) { return stride == 0; };
  return std::ranges::equal(a.domain().strides, b.domain().strides, {}, is_reduced, is_reduced);
}

}  // namespace

bool passes_in_register(const Task& writer, const Task& reader, size_t place) {
  const bool is_table = reader.kind == Task::Kind::kGather && place == 1;
  return writer.can_fuse() && reader.can_fuse() && writer.kind != Task::Kind::kReduce &&
         !is_table && writer.arrays[0] == reader.arrays[place];
}

std::vector<Nest> nests_of(c10::ArrayRef<Task> block, const std::vector<Buffer>& buffers) {
  const Stages stages(block, buffers);
  // By the stage, the domain's size, and its shape or else the task's place.
  std::map<std::array<int64_t, 3>, std::vector<Nest>> all;
  for (size_t i = 0; i < block.size(); ++i) {
    const Task& task = block[i];
    std::vector<Nest>& nests = task.can_fuse()
                                   ? all[{stages[i], task.domain().numel, task.domain().shape}]
                                   : all[{stages[i], 0, static_cast<int64_t>(i)}];
    const auto has_room = [&](const Nest& nest) {
      if (task.kind != Task::Kind::kReduce) return true;
      const auto other = std::ranges::find(nest, Task::Kind::kReduce, &Task::kind);
      return other == nest.end() || reduce_alike(task, *other);
    };
    const auto found = std::ranges::find_if(nests, has_room);
    (found == nests.end() ? nests.emplace_back() : *found).push_back(task);
  }
  std::vector<Nest> ordered;
  for (auto& [key, nests] : all) std::ranges::move(nests, std::back_inserter(ordered));
  return ordered;
}

}  // namespace aleator::internal

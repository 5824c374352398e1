#include "aleator/dispatch/program/internal/fusion/kernel.h"

#include <absl/container/flat_hash_map.h>

namespace aleator::internal {
namespace {

// A compiler can keep such a value in registers from one nest to the next.
constexpr int64_t kMostStackBytes = 256;

// A value that the nests make.
struct Made {
  const Nest* nest;
  const Task* writer;
  int readers = 0;
  bool needs_memory = false;
};

absl::flat_hash_map<int64_t, Made> values_made(c10::ArrayRef<Nest> nests,
                                               const std::vector<Buffer>& buffers) {
  absl::flat_hash_map<int64_t, Made> values;
  for (const Nest& nest : nests) {
    for (const Task& task : nest) {
      for (size_t place = task.written; place < task.arrays.size(); ++place) {
        const auto found = values.find(task.arrays[place].buffer);
        if (found == values.end()) continue;
        Made& made = found->second;
        ++made.readers;
        made.needs_memory |= made.nest != &nest || !passes_in_register(*made.writer, task, place);
      }
      if (task.written > 0 && !buffers[task.arrays[0].buffer].is_mutable)
        values.try_emplace(task.arrays[0].buffer, Made{&nest, &task});
    }
  }
  return values;
}

}  // namespace

Launch::Launch(c10::ArrayRef<Nest> nests, const std::vector<Buffer>& buffers,
               const std::vector<int>& readers)
    : kernel{nests.vec()}, task{.kind = Task::Kind::kFused, .written = 0} {
  const absl::flat_hash_map<int64_t, Made> values = values_made(nests, buffers);
  absl::flat_hash_map<std::pair<int64_t, int64_t>, int64_t> numbers;
  const auto rename = [&](Array& array) {
    const auto made = values.find(array.buffer);
    // Where a part of any other buffer starts is for the launch to say.
    const int64_t start = made == values.end() ? array.offset : 0;
    const auto [place, is_new] =
        numbers.try_emplace({array.buffer, start}, std::ssize(kernel.variables));
    if (is_new) {
      const int64_t bytes = buffers[array.buffer].bytes;
      const bool is_private = made != values.end() && made->second.readers == readers[array.buffer];
      Variable variable{Variable::Home::kArgument, array.layout->dtype, std::ssize(task.arrays)};
      if (is_private && !made->second.needs_memory) {
        variable = {Variable::Home::kRegister, variable.dtype};
      } else if (is_private && bytes <= kMostStackBytes) {
        variable = {Variable::Home::kStack, variable.dtype, bytes};
      } else {
        task.arrays.push_back({array.buffer, start, array.layout});
      }
      kernel.variables.push_back(variable);
    }
    array = {place->second, array.offset - start, array.layout};
  };
  for (Nest& nest : kernel.nests) {
    for (Task& one : nest) std::ranges::for_each(one.arrays, rename);
  }
}

std::vector<int64_t> Launch::signature() const {
  std::vector<int64_t> all;
  for (const Nest& nest : kernel.nests) {
    for (const Task& one : nest) {
      all.insert(all.end(), {static_cast<int64_t>(one.kind), static_cast<int64_t>(one.row),
                             reinterpret_cast<intptr_t>(one.formula), one.extent, one.stride});
      for (const Array& array : one.arrays)
        all.insert(all.end(), {array.buffer, array.offset, array.layout->number});
    }
    all.push_back(-1);
  }
  for (const Variable& variable : kernel.variables)
    all.push_back(static_cast<int64_t>(variable.home));
  return all;
}

}  // namespace aleator::internal

// Adds tasks to a schedule, as operations on values. The same work on the same values is added only
// once, and small work on constants is done at once. See Note [Tasks].
#pragma once

#include <absl/container/flat_hash_map.h>

#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

class Builder {
 public:
  explicit Builder(Schedule& schedule) : schedule_(&schedule) {}

  Buffer& buffer(const View& view) { return schedule_->buffers[view.buffer]; }
  Array array_of(const View& view);

  // A buffer that no task has written to yet.
  View temporary(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype,
                 at::Device device = at::kCPU);
  View temporary(at::IntArrayRef sizes, at::ScalarType dtype);
  View number(const at::Scalar& value, at::ScalarType dtype);
  // Of a dense tensor that loops can read, at the start of its storage.
  View constant(const at::Tensor& value);
  // The integers from 0.
  View counting(int64_t count);

  // Operands broadcast, and have the type that the formula computes in, but for its condition. A
  // result may have the stride 0 where all of them have.
  View map(const Formula& formula, c10::ArrayRef<View> operands);
  View map(std::string_view name, c10::ArrayRef<View> operands);
  // These two return `view` itself if they can.
  View as_type(const View& view, at::ScalarType dtype);
  View contiguous(const View& view);
  // A dense copy with these strides; or, with none, with any.
  View copy(const View& view, at::IntArrayRef strides);
  // The result keeps the reduced dimensions, with the size 1.
  View reduce(Row row, View source, at::IntArrayRef dims);
  // The element that lies `index * stride` past that of `source`. `extent` is as in `Loop`.
  View gather(const View& source, const View& index, int64_t extent, int64_t stride);
  // Note [Noise from a counter].
  View draw(Row sampler, at::IntArrayRef sizes, at::ScalarType dtype, c10::GeneratorImpl* generator,
            c10::ArrayRef<View> parameters);
  // A guard: all the booleans have this value.
  void check(const View& flags, bool expected);

  // Makes the target's buffer mutable, and fills the target.
  void store(const View& target, const View& source);
  // Announces that a task will write to a buffer that has or will have other writers.
  void will_change(const View& target);
  // A loop along `dim`, for each index of the other dimensions. The views have one shape.
  void along(Task task, c10::ArrayRef<View> views, int64_t dim);
  void add(Task task);
  // Ends a run of draws. Call it once all tasks are added.
  void close_keys();

 private:
  using Key = std::array<int64_t, 12>;
  // What the builder knows of a buffer.
  struct History {
    int64_t version = 0;
    int64_t producer = -1;
  };

  View define(Task task, c10::ArrayRef<View> operands, at::ScalarType dtype,
              at::IntArrayRef reduced = {}, at::IntArrayRef strides = {});
  void set_arrays(Task& task, c10::ArrayRef<View> views, at::IntArrayRef order);
  Key key_of(const Task& task) const;
  bool fold(const Task& task);

  Schedule* schedule_;
  std::vector<History> histories_;
  absl::flat_hash_map<Key, int64_t> known_;
  absl::flat_hash_map<std::pair<int, std::string>, int64_t> constants_;
  absl::flat_hash_map<std::tuple<int, bool, int64_t>, View> numbers_;
  absl::flat_hash_map<int64_t, View> countings_;
  absl::flat_hash_map<std::string, const Layout*> layouts_;
  absl::flat_hash_map<std::vector<int64_t>, int32_t> shapes_;
  // The task that takes keys from a generator, until something else may draw from one.
  int64_t open_keys_ = -1;
};

}  // namespace aleator::internal

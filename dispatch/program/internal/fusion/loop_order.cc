#include "aleator/dispatch/program/internal/fusion/loop_order.h"

#include <bit>

namespace aleator::internal {
namespace {

// In elements times tasks: what repays waking the other threads.
constexpr int64_t kLeastSharedWork = 1 << 16;
constexpr int64_t kMostChunks = 64;
constexpr int64_t kChunkElements = 1 << 10;

int64_t work_of(const Task& task) {
  constexpr int64_t kCount = 200;
  constexpr int64_t kCostly = 10;
  if (task.kind == Task::Kind::kDraw) return task.arrays.size() > 2 ? kCount : 2 * kCostly;
  const bool is_cheap = task.formula == nullptr || task.formula->cost == Formula::Cost::kCheap;
  return is_cheap ? 1 : kCostly;
}

}  // namespace

LoopOrder::LoopOrder(const Nest& nest, c10::ArrayRef<const Layout*> in_memory,
                     int64_t vector_bytes) {
  const Layout& domain = nest[0].domain();
  const auto reduction = std::ranges::find(nest, Task::Kind::kReduce, &Task::kind);
  for (size_t dim = 0; dim < domain.sizes.size(); ++dim) {
    Axis axis{domain.sizes[dim], dim,
              reduction != nest.end() && reduction->domain().strides[dim] == 0};
    const auto continues = [&](const Layout* one) {
      return one->strides[dim - 1] == one->strides[dim] * domain.sizes[dim];
    };
    if (dim > 0 && std::ranges::all_of(in_memory, continues)) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  std::ranges::stable_partition(axes, std::logical_not(), &Axis::is_reduced);

  bool has_floats = false;
  bool has_wide = false;
  int64_t work = 0;
  for (const Task& task : nest) {
    work += work_of(task);
    for (const Array& array : task.arrays) {
      has_floats |= array.layout->dtype == at::kFloat;
      has_wide |= c10::elementSize(array.layout->dtype) == 8;
    }
  }
  if (has_wide && !has_floats) mask_bytes = 8;

  // The cost of an element, in instructions: lanes that do not lie side by side move one by one.
  double least = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    const auto width = static_cast<int64_t>(
        std::bit_floor(static_cast<uint64_t>(std::min(axis.size, vector_bytes / mask_bytes))));
    const auto is_strided = [&](const Layout* one) { return one->strides[axis.dim] > 1; };
    const int64_t each = work + 2 * width * std::ranges::count_if(in_memory, is_strided);
    const int64_t vectors = (axis.size + width - 1) / width;
    constexpr int64_t kFold = 6;
    const double cost = static_cast<double>(each * vectors + (axis.is_reduced ? kFold : 0)) /
                        static_cast<double>(axis.size);
    if (cost <= least) std::tie(least, vector_axis, lanes) = std::tuple(cost, i, width);
  }

  constexpr int64_t kLeastTile = 4;
  if (!axes.empty() && trips(axes.size() - 1) >= kLeastTile) {
    bool is_long = false;
    for (size_t i = 0; i < nest.size(); ++i) {
      if (work_of(nest[i]) > 1 && std::exchange(is_long, true)) splits.push_back(i);
    }
  }

  if (!axes.empty() && work * domain.numel >= kLeastSharedWork) {
    const int64_t wanted = std::clamp<int64_t>(domain.numel / kChunkElements, 8, kMostChunks);
    chunks =
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(wanted, trips(0)))));
  }
}

int64_t LoopOrder::trips(size_t axis) const {
  return axis == vector_axis ? (axes[axis].size + lanes - 1) / lanes : axes[axis].size;
}

}  // namespace aleator::internal

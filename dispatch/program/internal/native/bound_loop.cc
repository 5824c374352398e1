#include "aleator/dispatch/program/internal/native/bound_loop.h"

#include <ATen/CPUGeneratorImpl.h>

namespace aleator::internal {
namespace {

Kernel kernel_of(const Task& task, const Loop& loop) {
  const at::ScalarType first = task.domain().dtype;
  const at::ScalarType last = task.arrays.back().layout->dtype;
  if (task.kind != Task::Kind::kMap) {
    const bool gives_index = task.row == Row::kArgmax || task.row == Row::kUpperBound;
    return find_row(task.row, gives_index ? last : first);
  }
  const Formula::Kernels& kernels =
      task.formula->kernels.at(loop_type(task.formula->gives_bool ? last : first));
  size_t scalars = 0;
  bool is_dense = loop.strides[0] == 1;
  for (size_t i = 1; i < task.arrays.size(); ++i) {
    is_dense &= loop.strides.at(i) <= 1;
    if (loop.strides.at(i) == 0) scalars |= size_t{1} << (i - 1);
  }
  return is_dense && kernels.dense.at(scalars) != nullptr ? kernels.dense.at(scalars)
                                                          : kernels.strided;
}

}  // namespace

BoundLoop::BoundLoop(const Task& task, c10::function_ref<char*(const Array&)> address) {
  const c10::DimVector& sizes = task.domain().sizes;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    Dimension inner{sizes[dim]};
    for (size_t i = 0; i < task.arrays.size(); ++i)
      inner.strides.at(i) = task.arrays[i].layout->strides[dim];
    const auto continues = [&](int64_t outer, int64_t own) { return outer == own * sizes[dim]; };
    const bool is_row = task.kind == Task::Kind::kRow && dim + 1 == sizes.size();
    if (!is_row && !outer_.empty() &&
        std::ranges::equal(outer_.back().strides, inner.strides, continues))
      inner.size *= outer_.pop_back_val().size;
    outer_.push_back(inner);
  }
  if (outer_.empty()) outer_.push_back({1});
  // Starting a loop costs as much as a few elements do.
  constexpr int64_t kShort = 4;
  auto* row = &outer_.back();
  if (task.kind == Task::Kind::kReduce) {
    row = std::ranges::find(outer_, 0, [](const Dimension& one) { return one.strides[0]; });
  } else if (task.kind != Task::Kind::kRow && row->size < kShort) {
    row = std::ranges::max_element(outer_, {}, &Dimension::size);
  }
  row_.count = static_cast<int32_t>(row->size);
  row_.extent = task.extent;
  row_.strides[3] = task.stride;
  row_.data[3] = reinterpret_cast<char*>(static_cast<at::CPUGeneratorImpl*>(task.generator));
  for (size_t i = 0; i < task.arrays.size(); ++i) {
    row_.strides.at(i) = static_cast<int32_t>(row->strides.at(i));
    row_.data.at(i) = address(task.arrays[i]);
    for (Dimension& one : outer_)
      one.strides.at(i) *= static_cast<int64_t>(c10::elementSize(task.arrays[i].layout->dtype));
  }
  outer_.erase(row);
  row_.run = kernel_of(task, row_);
}

void BoundLoop::run(Loop loop, size_t depth) const {
  const auto& [size, strides] = outer_[depth];
  const bool is_innermost = depth + 1 == outer_.size();
  for (int64_t left = size;;) {
    is_innermost ? loop.run(loop) : run(loop, depth + 1);
    if (--left == 0) return;
    for (size_t k = 0; k < strides.size(); ++k) loop.data[k] += strides[k];
  }
}

}  // namespace aleator::internal

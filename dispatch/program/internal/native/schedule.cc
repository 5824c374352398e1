#include "aleator/dispatch/program/internal/native/schedule.h"

#include <ATen/ops/scalar_tensor.h>
#include <c10/util/strides.h>

#include <bit>

#include "aleator/dispatch/internal/memory.h"

namespace aleator::internal {
namespace {

struct Dimension {
  int64_t size;
  // In elements, for each array.
  std::array<int64_t, 4> strides{};
};
using Dimensions = c10::SmallVector<Dimension, 4>;

Dimension dimension_of(c10::ArrayRef<View> arrays, int64_t dim) {
  Dimension found{arrays[0].sizes[dim]};
  for (size_t i = 0; i < arrays.size(); ++i) found.strides.at(i) = arrays[i].strides[dim];
  return found;
}

// Outermost first in the result's memory, and joined wherever all arrays allow it.
Dimensions joined_dimensions(c10::ArrayRef<View> arrays, std::optional<int64_t> left_out) {
  Dimensions all;
  for (const int64_t dim : memory_order(arrays[0].strides)) {
    if (dim == left_out || arrays[0].sizes[dim] == 1) continue;
    Dimension inner = dimension_of(arrays, dim);
    const auto continues = [&](int64_t outer, int64_t stride) {
      return outer == stride * inner.size;
    };
    if (!all.empty() && std::ranges::equal(all.back().strides, inner.strides, continues))
      inner.size *= all.pop_back_val().size;
    all.push_back(inner);
  }
  return all;
}

}  // namespace

bool View::is_contiguous() const {
  int64_t expected = 1;
  for (int64_t i = dim() - 1; i >= 0; expected *= sizes[i--]) {
    if (sizes[i] != 1 && strides[i] != expected) return false;
  }
  return true;
}

View View::expanded(at::IntArrayRef shape) const {
  View all{buffer, offset, c10::DimVector(shape), c10::DimVector(shape.size(), 0), dtype};
  for (int64_t i = 1; i <= dim(); ++i) {
    if (sizes.end()[-i] != 1) all.strides.end()[-i] = strides.end()[-i];
  }
  return all;
}

View View::unsqueezed(int64_t dim) const {
  View view = *this;
  view.sizes.insert(view.sizes.begin() + dim, 1);
  view.strides.insert(view.strides.begin() + dim, 0);
  return view;
}

View View::narrowed(int64_t dim, int64_t start, int64_t length) const {
  View view = *this;
  view.offset += start * strides[dim];
  view.sizes[dim] = length;
  return view;
}

View Schedule::temporary(at::IntArrayRef sizes, at::ScalarType dtype) {
  buffers.push_back(
      {c10::multiply_integers(sizes) * static_cast<int64_t>(c10::elementSize(dtype))});
  return {std::ssize(buffers) - 1, 0, c10::DimVector(sizes), c10::contiguous_strides(sizes), dtype};
}

View Schedule::number(const at::Scalar& value, at::ScalarType dtype) {
  const bool is_real = value.isFloatingPoint();
  const int64_t bits = is_real ? std::bit_cast<int64_t>(value.toDouble()) : value.toLong();
  const auto [place, is_new] = numbers_.try_emplace({loop_type(dtype), is_real, bits});
  if (!is_new) return place->second;
  place->second = temporary({}, dtype);
  // By way of a wide type, since `scalar_tensor` refuses a number that would round to infinity.
  buffers.back().fixed = at::scalar_tensor(value, is_real ? at::kDouble : at::kLong).to(dtype);
  return place->second;
}

View Schedule::as_type(const View& view, at::ScalarType dtype) {
  if (view.dtype == dtype) return view;
  View distinct = view;
  for (int64_t i = 0; i < view.dim(); ++i)
    distinct.sizes[i] = view.strides[i] == 0 ? 1 : view.sizes[i];
  const View result = temporary(distinct.sizes, dtype);
  copy(result, distinct);
  return result.expanded(view.sizes);
}

Task& Schedule::add_loop(c10::ArrayRef<View> arrays, std::optional<int64_t> row_dim) {
  Dimensions outer = joined_dimensions(arrays, row_dim);
  Dimension row{1};
  if (row_dim) {
    row = dimension_of(arrays, *row_dim);
  } else if (!outer.empty()) {
    // Starting a loop costs as much as a few elements do.
    constexpr int64_t kShort = 4;
    auto* chosen = outer.back().size >= kShort
                       ? &outer.back()
                       : std::ranges::max_element(outer, {}, &Dimension::size);
    row = *chosen;
    outer.erase(chosen);
  }
  Task& task = tasks.emplace_back();
  task.loop.count = static_cast<int32_t>(row.size);
  for (const Dimension& dimension : outer)
    task.outer.push_back({dimension.size, dimension.strides});
  for (size_t i = 0; i < arrays.size(); ++i) {
    const auto width = static_cast<int64_t>(c10::elementSize(arrays[i].dtype));
    task.loop.strides.at(i) = static_cast<int32_t>(row.strides.at(i));
    task.places.at(i) = {arrays[i].buffer, arrays[i].offset * width};
    for (Task::Outer& dimension : task.outer) dimension.strides.at(i) *= width;
    i == 0 ? task.writes.push_back(arrays[i].buffer) : task.reads.push_back(arrays[i].buffer);
  }
  return task;
}

void Schedule::map(const Elementwise& formula, const View& result, c10::ArrayRef<View> operands) {
  c10::SmallVector<View, 4> arrays = {result};
  for (const View& operand : operands) arrays.push_back(operand.expanded(result.sizes));
  Loop& loop = add_loop(arrays, std::nullopt).loop;
  const at::ScalarType dtype = formula.gives_bool ? operands.back().dtype : result.dtype;
  const Elementwise::Kernels& kernels = formula.kernels.at(loop_type(dtype));
  size_t scalars = 0;
  bool is_dense = loop.strides[0] == 1;
  for (size_t i = 0; i < operands.size(); ++i) {
    is_dense &= loop.strides.at(i + 1) <= 1;
    if (loop.strides.at(i + 1) == 0) scalars |= size_t{1} << i;
  }
  loop.run = is_dense && kernels.dense.at(scalars) != nullptr ? kernels.dense.at(scalars)
                                                              : kernels.strided;
}

View Schedule::map(std::string_view name, const View& result, c10::ArrayRef<View> operands) {
  map(*find_elementwise(name, static_cast<int>(operands.size())), result, operands);
  return result;
}

void Schedule::copy(const View& result, const View& source) {
  map(copying_from(source.dtype), result, source);
  Task& task = tasks.back();
  const Loop& loop = task.loop;
  task.is_plain_copy = result.dtype == source.dtype && task.outer.empty() &&
                       (loop.count == 1 || (loop.strides[0] == 1 && loop.strides[1] == 1)) &&
                       loop.count * static_cast<int64_t>(c10::elementSize(result.dtype)) ==
                           buffers[result.buffer].bytes;
}

Task& Schedule::along(Kernel kernel, c10::ArrayRef<View> views, int64_t dim, size_t counted) {
  Task& task = add_loop(views, dim);
  task.loop.run = kernel;
  task.loop.count = static_cast<int32_t>(views[counted].sizes[dim]);
  return task;
}

void Schedule::reduce(Row row, const View& result, const View& source) {
  // The reduced dimensions go last, and become one.
  View from{source.buffer, source.offset, {}, {}, source.dtype};
  View to{result.buffer, result.offset, {}, {}, result.dtype};
  View gone = from;
  for (int64_t i = 0; i < source.dim(); ++i) {
    const bool is_kept = result.sizes[i] == source.sizes[i];
    (is_kept ? from : gone).sizes.push_back(source.sizes[i]);
    (is_kept ? from : gone).strides.push_back(source.strides[i]);
    if (!is_kept) continue;
    to.sizes.push_back(result.sizes[i]);
    to.strides.push_back(result.strides[i]);
  }
  if (gone.sizes.empty() && row != Row::kArgmax) return copy(result, source);
  const Dimensions joined = joined_dimensions(gone, std::nullopt);
  int64_t stride = joined.empty() ? 0 : joined[0].strides[0];
  if (joined.size() > 1) {
    from.sizes.append(gone.sizes);
    from.strides.append(gone.strides);
    const View dense = temporary(from.sizes, from.dtype);
    copy(dense, from);
    from = dense;
    from.sizes.resize(to.dim());
    from.strides.resize(to.dim());
    stride = 1;
  }
  from.sizes.push_back(gone.numel());
  from.strides.push_back(stride);
  along(find_row(row, source.dtype), {to.unsqueezed(to.dim()), from}, to.dim(), 1);
}

}  // namespace aleator::internal

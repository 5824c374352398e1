#include "aleator/dispatch/program/internal/native/builder.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/arange.h>
#include <c10/util/strides.h>

#include <bit>
#include <numeric>
#include <ranges>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/program/internal/native/bound_loop.h"

namespace aleator::internal {
namespace {

constexpr int64_t kMostFoldedElements = 1 << 12;

int64_t width_of(at::ScalarType dtype) { return static_cast<int64_t>(c10::elementSize(dtype)); }

c10::DimVector usual_order(int64_t rank) {
  c10::DimVector order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// That of the first view which is not broadcast, so that loops walk memory forwards.
c10::DimVector order_among(c10::ArrayRef<View> views) {
  for (const View& view : views) {
    const auto is_broadcast = [&](int64_t dim) {
      return view.sizes[dim] > 1 && view.strides[dim] == 0;
    };
    if (std::ranges::none_of(usual_order(view.dim()), is_broadcast))
      return memory_order(view.strides);
  }
  return usual_order(views[0].dim());
}

}  // namespace

Array Builder::array_of(const View& view) {
  std::string key(1, static_cast<char>(view.dtype));
  for (const c10::DimVector* numbers : {&view.sizes, &view.strides})
    key.append(reinterpret_cast<const char*>(numbers->data()), numbers->size_in_bytes());
  const Layout*& layout = layouts_[key];
  if (layout == nullptr) {
    const auto shape = shapes_.try_emplace(std::vector(view.sizes.begin(), view.sizes.end()),
                                           static_cast<int32_t>(shapes_.size()));
    layout = &schedule_->layouts.emplace_back(
        Layout{view.sizes, view.strides, view.dtype,
               static_cast<int32_t>(schedule_->layouts.size()), shape.first->second, view.numel()});
  }
  return {view.buffer, view.offset, layout};
}

View Builder::temporary(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype,
                        at::Device device) {
  schedule_->buffers.push_back({extent_of(sizes, strides) * width_of(dtype), device});
  histories_.emplace_back();
  return {std::ssize(histories_) - 1, 0, c10::DimVector(sizes), c10::DimVector(strides), dtype};
}

View Builder::temporary(at::IntArrayRef sizes, at::ScalarType dtype) {
  return temporary(sizes, c10::contiguous_strides(sizes), dtype);
}

View Builder::number(const at::Scalar& value, at::ScalarType dtype) {
  const bool is_real = value.isFloatingPoint();
  const int64_t bits = is_real ? std::bit_cast<int64_t>(value.toDouble()) : value.toLong();
  const std::tuple key(loop_type(dtype), is_real, bits);
  if (const auto found = numbers_.find(key); found != numbers_.end()) return found->second;
  // By way of a wide type, so that a number too large for the dtype rounds as a tensor's would.
  const at::Tensor wide = at::detail::empty_cpu({}, is_real ? at::kDouble : at::kLong);
  std::memcpy(wide.mutable_data_ptr(), &bits, sizeof(bits));
  const View view = as_type(constant(wide), dtype);
  return numbers_[key] = view;
}

View Builder::constant(const at::Tensor& value) {
  View view{-1, 0, c10::DimVector(value.sizes()), c10::DimVector(value.strides()),
            value.scalar_type()};
  std::string_view bytes(static_cast<const char*>(value.const_data_ptr()), value.nbytes());
  const auto width = static_cast<size_t>(value.element_size());
  if (bytes.substr(width) == bytes.substr(0, bytes.size() - width)) {
    std::ranges::fill(view.strides, 0);
    bytes = bytes.substr(0, width);
  }
  int64_t own = -1;
  int64_t& place =
      bytes.size() > kMostFoldedElements * width
          ? own
          : constants_.try_emplace({loop_type(view.dtype), std::string(bytes)}, -1).first->second;
  if (place < 0) {
    place = temporary(view.sizes, view.strides, view.dtype).buffer;
    schedule_->buffers.back().fixed = value;
    schedule_->buffers.back().is_constant = true;
  }
  view.buffer = place;
  return view;
}

View Builder::counting(int64_t count) {
  const auto [place, is_new] = countings_.try_emplace(count);
  if (is_new) place->second = constant(at::arange(count, at::kLong));
  return place->second;
}

void Builder::set_arrays(Task& task, c10::ArrayRef<View> views, at::IntArrayRef order) {
  for (const View& view : views) {
    View domain{view.buffer, view.offset, {}, {}, view.dtype};
    for (const int64_t dim : order) {
      if (view.sizes[dim] == 1 && (task.kind != Task::Kind::kRow || dim != order.back())) continue;
      domain.sizes.push_back(view.sizes[dim]);
      domain.strides.push_back(view.strides[dim]);
    }
    task.arrays.push_back(array_of(domain));
  }
}

Builder::Key Builder::key_of(const Task& task) const {
  Key key = {static_cast<int64_t>(task.kind) << 8 | static_cast<int64_t>(task.row),
             reinterpret_cast<intptr_t>(task.formula), int64_t{task.extent} << 32 | task.stride};
  if (task.written > 0) key[0] |= int64_t{task.domain().number} << 16;
  for (size_t i = 3; const Array& operand : task.operands()) {
    key.at(i++) = operand.buffer;
    key.at(i++) = operand.offset;
    key.at(i++) = histories_[operand.buffer].version << 32 | (operand.layout->number + 1);
  }
  return key;
}

bool Builder::fold(const Task& task) {
  const auto is_constant = [&](const Array& one) {
    return schedule_->buffers[one.buffer].is_constant;
  };
  if (task.domain().numel > kMostFoldedElements ||
      !std::ranges::all_of(task.operands(), is_constant))
    return false;
  at::Tensor result;
  if (task.written > 0) {
    result = at::detail::empty_cpu(schedule_->buffers.back().bytes / width_of(task.domain().dtype),
                                   task.domain().dtype);
  }
  const auto address = [&](const Array& one) {
    const at::Tensor& fixed = schedule_->buffers[one.buffer].fixed;
    return static_cast<char*>((fixed.defined() ? fixed : result).data_ptr()) + one.byte();
  };
  try {
    BoundLoop(task, address).run();
  } catch (const GuardFailed&) {
    // Then each run fails, where its caller is ready for that.
    return false;
  }
  if (task.written > 0) {
    schedule_->buffers.back().fixed = result;
    schedule_->buffers.back().is_constant = true;
  }
  return true;
}

// The operands have one shape. Without `strides`, the result lies in memory as they do.
View Builder::define(Task task, c10::ArrayRef<View> operands, at::ScalarType dtype,
                     at::IntArrayRef reduced, at::IntArrayRef strides) {
  c10::SmallVector<View, 4> views(1);
  views.append(operands.begin(), operands.end());
  c10::DimVector whole = operands[0].sizes;
  c10::DimVector distinct = whole;
  for (size_t dim = 0; dim < whole.size(); ++dim) {
    const auto repeats = [&](const View& view) { return view.strides[dim] == 0; };
    if (std::ranges::count(reduced, static_cast<int64_t>(dim)) > 0) {
      whole[dim] = distinct[dim] = 1;
    } else if (strides.empty() && std::ranges::all_of(operands, repeats)) {
      distinct[dim] = 1;
      for (size_t i = 1; i < views.size(); ++i) views[i].sizes[dim] = 1;
    }
  }
  // A reduction has chosen its dimensions by the order of its whole source.
  const c10::DimVector order = !strides.empty()  ? memory_order(strides)
                               : reduced.empty() ? order_among(c10::ArrayRef<View>(views).slice(1))
                                                 : order_among(operands);
  View result{-1, 0, distinct, distinct, dtype};
  for (int64_t stride = 1; const int64_t dim : std::views::reverse(order))
    result.strides[dim] = std::exchange(stride, stride * distinct[dim]);
  views[0] = result.expanded(views[1].sizes);
  set_arrays(task, views, order);
  const auto [place, is_new] = known_.try_emplace(key_of(task), std::ssize(histories_));
  result.buffer = place->second;
  if (is_new) {
    task.arrays[0].buffer = temporary(distinct, result.strides, dtype).buffer;
    if (!fold(task)) add(std::move(task));
  }
  return result.expanded(whole);
}

View Builder::map(const Formula& formula, c10::ArrayRef<View> operands) {
  c10::DimVector shape;
  for (const View& operand : operands) shape = at::infer_size_dimvector(shape, operand.sizes);
  c10::SmallVector<View, 3> all;
  for (const View& operand : operands) all.push_back(operand.expanded(shape));
  return define({.formula = &formula}, all, formula.gives_bool ? at::kBool : operands.back().dtype);
}

View Builder::map(std::string_view name, c10::ArrayRef<View> operands) {
  const Formula* formula =
      find_formula(name, static_cast<int>(operands.size()), operands.back().dtype);
  TORCH_INTERNAL_ASSERT(formula != nullptr, name);
  return map(*formula, operands);
}

View Builder::as_type(const View& view, at::ScalarType dtype) {
  return view.dtype == dtype ? view
                             : define({.formula = &conversion_from(view.dtype)}, view, dtype);
}

View Builder::contiguous(const View& view) {
  return view.is_contiguous() ? view : copy(view, c10::contiguous_strides(view.sizes));
}

View Builder::copy(const View& view, at::IntArrayRef strides) {
  return define({.formula = &conversion_from(view.dtype)}, view, view.dtype, {}, strides);
}

// A loop reduces one row, so each task takes the dimensions that continue each other in memory.
View Builder::reduce(Row row, View source, at::IntArrayRef dims) {
  bool is_reduced = false;
  while (true) {
    c10::DimVector joined;
    const c10::DimVector order = order_among(source);
    for (const int64_t dim : std::views::reverse(order)) {
      if (source.sizes[dim] == 1) continue;
      const bool is_named = std::ranges::count(dims, dim) > 0;
      if (!joined.empty() && (!is_named || source.strides[dim] != source.strides[joined.back()] *
                                                                      source.sizes[joined.back()]))
        break;
      if (is_named) joined.push_back(dim);
    }
    if (joined.empty()) break;
    source = define({.kind = Task::Kind::kReduce, .row = row}, source, source.dtype, joined);
    is_reduced = true;
  }
  // Any sum starts from 0, and so is never -0.
  return is_reduced || row != Row::kSum ? source : map("add", {source, number(0, source.dtype)});
}

View Builder::gather(const View& source, const View& index, int64_t extent, int64_t stride) {
  // The gather's own guard would go with it, if nothing read its result.
  const View inside =
      map("logical_and", {map("ge", {index, number(std::min<int64_t>(extent, 0), at::kLong)}),
                          map("lt", {index, number(std::abs(extent), at::kLong)})});
  check(inside, true);
  return define({.kind = Task::Kind::kGather,
                 .row = Row::kGather,
                 .extent = static_cast<int32_t>(extent),
                 .stride = static_cast<int32_t>(stride)},
                {source, index}, source.dtype);
}

View Builder::draw(Row sampler, at::IntArrayRef sizes, at::ScalarType dtype,
                   c10::GeneratorImpl* generator, c10::ArrayRef<View> parameters) {
  // One task takes the keys of a whole run of draws, so that no draw interrupts a kernel.
  if (open_keys_ < 0 || schedule_->tasks[open_keys_].generator != generator) {
    add({.kind = Task::Kind::kRow,
         .row = Row::kKeys,
         .generator = generator,
         .arrays = {array_of(temporary({0}, at::kLong))}});
    open_keys_ = std::ssize(schedule_->tasks) - 1;
  }
  const int64_t keys = schedule_->tasks[open_keys_].arrays[0].buffer;
  const View key{keys, schedule_->buffers[keys].bytes / width_of(at::kLong), {}, {}, at::kLong};
  schedule_->buffers[keys].bytes += width_of(at::kLong);

  c10::SmallVector<View, 4> views = {temporary(sizes, dtype), key.expanded(sizes)};
  for (const View& parameter : parameters) {
    const View all = parameter.expanded(sizes);
    views.push_back(all.has_strides(c10::DimVector(sizes.size(), 0)) ? all : contiguous(all));
  }
  Task task{.kind = Task::Kind::kDraw, .row = sampler};
  set_arrays(task, views, usual_order(std::ssize(sizes)));
  add(std::move(task));
  return views[0];
}

void Builder::check(const View& flags, bool expected) {
  // `all` and `any` need not be worked out, so the guard joins the kernel that makes the flags.
  if (const int64_t place = histories_[flags.buffer].producer; place >= 0) {
    const Task& task = schedule_->tasks[place];
    if (task.kind == Task::Kind::kReduce && task.row == (expected ? Row::kMin : Row::kMax) &&
        flags.is_dense() && flags.numel() == buffer(flags).bytes &&
        !schedule_->buffers[task.arrays[1].buffer].is_mutable) {
      const Array& all = task.arrays[1];
      return check({all.buffer, all.offset, all.layout->sizes, all.layout->strides, at::kBool},
                   expected);
    }
  }
  View holds = expected ? flags : map("logical_not", flags);
  for (int64_t dim = 0; dim < holds.dim(); ++dim) {
    if (holds.strides[dim] == 0) holds.sizes[dim] = 1;
  }
  Task task{.kind = Task::Kind::kCheck, .row = Row::kCheck, .written = 0};
  set_arrays(task, holds, order_among(holds));
  if (known_.try_emplace(key_of(task)).second && !fold(task)) add(std::move(task));
}

void Builder::will_change(const View& target) {
  buffer(target).is_mutable = true;
  ++histories_[target.buffer].version;
}

void Builder::store(const View& target, const View& source) {
  const View own = source.buffer == target.buffer ? copy(source, {}) : source;
  const std::array views = {target, own.expanded(target.sizes)};
  Task task{.formula = &conversion_from(source.dtype)};
  set_arrays(task, views, order_among(views));
  will_change(target);
  add(std::move(task));
}

void Builder::along(Task task, c10::ArrayRef<View> views, int64_t dim) {
  c10::DimVector order = usual_order(views[0].dim());
  std::rotate(order.begin() + dim, order.begin() + dim + 1, order.end());
  task.kind = Task::Kind::kRow;
  set_arrays(task, views, order);
  add(std::move(task));
}

void Builder::add(Task task) {
  if (task.is_ordered() && (task.generator != nullptr || task.call->pinned)) close_keys();
  if (task.written > 0) histories_[task.arrays[0].buffer].producer = std::ssize(schedule_->tasks);
  schedule_->tasks.push_back(std::move(task));
}

void Builder::close_keys() {
  if (open_keys_ < 0) return;
  Array& keys = schedule_->tasks[std::exchange(open_keys_, -1)].arrays[0];
  const int64_t count = schedule_->buffers[keys.buffer].bytes / width_of(at::kLong);
  keys = array_of({keys.buffer, 0, {count}, {1}, at::kLong});
}

}  // namespace aleator::internal

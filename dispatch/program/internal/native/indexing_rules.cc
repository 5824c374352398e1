// Operators that move elements: joins, lookups, and their derivatives.
#include <ATen/ops/arange.h>
#include <c10/core/WrapDimMinimal.h>

#include "aleator/dispatch/program/internal/native/rules.h"

namespace aleator::internal {
namespace {

bool lower_join(Lowering& op) {
  const int64_t dim = op.dim_at(1, op.rank());
  const View whole =
      op.builder.temporary(op.result().sizes, op.result().strides, op.result().dtype);
  for (int64_t start = 0; const Operand& item : op.call.arguments[0].items) {
    View part = op.memories.read(item.slot);
    if (op.name() == "stack") part = part.unsqueezed(dim);
    op.builder.store(whole.narrowed(dim, start, part.sizes[dim]), part);
    start += part.sizes[dim];
  }
  return op.give(whole);
}

// As a choice, which can be fused with the sum that usually follows.
bool lower_unselect(Lowering& op) {
  const int64_t dim = op.dim_at(2, op.rank());
  const int64_t size = op.result().sizes[dim];
  c10::DimVector column(op.rank(), 1);
  column[dim] = size;
  const View is_selected = op.map("eq", {op.builder.counting(size).reshaped(column),
                                         op.builder.number(op.dim_at(3, size), at::kLong)});
  return op.give(op.map("where", {is_selected, op.tensor(0).unsqueezed(dim), op.number(0)}));
}

bool lower_unslice(Lowering& op) {
  const int64_t dim = op.dim_at(2, op.rank());
  const int64_t size = op.result().sizes[dim];
  const int64_t start = op.literal(3).toInt();
  const View whole =
      op.builder.temporary(op.result().sizes, op.result().strides, op.result().dtype);
  View part = whole.narrowed(dim, std::clamp<int64_t>(start < 0 ? start + size : start, 0, size),
                             op.slot(0).sizes[dim]);
  if (part.sizes[dim] > 1) part.strides[dim] *= op.literal(5).toInt();
  op.builder.store(whole, op.number(0));
  op.builder.store(part, op.tensor(0));
  return op.give(whole);
}

// The widths come in pairs, from the last dimension back. A negative one cuts.
bool lower_pad(Lowering& op) {
  if (!op.fits(op.limits.row_elements) || !op.literal(1).isList() || !op.is_operand(2))
    return false;
  const c10::DimVector widths = op.literal(1).toDimVector();
  const View whole =
      op.builder.temporary(op.result().sizes, op.result().strides, op.result().dtype);
  View source = op.tensor(0);
  View part = whole;
  for (int64_t pair = 0; 2 * pair < std::ssize(widths); ++pair) {
    const int64_t dim = op.rank() - 1 - pair;
    const auto [before, after] = std::pair(widths[2 * pair], widths[2 * pair + 1]);
    const int64_t cut = std::max<int64_t>(0, -before);
    const int64_t length = source.sizes[dim] - cut - std::max<int64_t>(0, -after);
    if (length <= 0) return false;
    source = source.narrowed(dim, cut, length);
    part = part.narrowed(dim, before + cut, length);
  }
  op.builder.store(whole, op.operand(2, whole.dtype));
  op.builder.store(part, source);
  return op.give(whole);
}

// `table[..., index, ...]`, with the table and the index broadcast to the shape of the result. The
// table stays at the start of the indexed dimension.
struct Lookup {
  Lookup(const View& whole, int64_t dim, const View& places)
      : table(whole), index(places), size(whole.sizes[dim]), stride(whole.strides[dim]) {
    table.sizes.erase(table.sizes.begin() + dim);
    table.strides.erase(table.strides.begin() + dim);
    table.sizes.insert(table.sizes.begin() + dim, places.sizes.begin(), places.sizes.end());
    table.strides.insert(table.strides.begin() + dim, places.dim(), 0);
    for (int64_t i = dim + 1; i < whole.dim(); ++i) index = index.unsqueezed(index.dim());
    index = index.expanded(table.sizes);
  }

  View table;
  View index;
  int64_t size;
  int64_t stride;
};

// The dimension and the index, if argument 1 is a list with just one tensor, of integers.
std::optional<std::pair<int64_t, View>> only_index(Lowering& op) {
  const std::vector<Operand>& indices = op.call.arguments[1].items;
  if (std::ranges::count_if(indices, &Operand::is_slot) != 1) return std::nullopt;
  const auto found = std::ranges::find_if(indices, &Operand::is_slot);
  View index = op.memories.read(found->slot);
  if (index.dtype != at::kLong) return std::nullopt;
  return std::pair(found - indices.begin(), std::move(index));
}

// Whether the index lists a dimension's places in order, as that of a marginalized draw does.
bool lists_all(Lowering& op, const View& index, int64_t size) {
  const Buffer& buffer = op.builder.buffer(index);
  if (index.dim() != 1 || index.numel() != size || !buffer.is_constant) return false;
  const int64_t* first = buffer.fixed.const_data_ptr<int64_t>() + index.offset;
  for (int64_t i = 0; i < size; ++i) {
    if (first[i * index.strides[0]] != i) return false;
  }
  return true;
}

bool look_up(Lowering& op, int64_t dim, const View& index, bool counts_from_end) {
  const View table = op.tensor(0);
  if (index.dtype != at::kLong || table.dim() == 0) return false;
  if (lists_all(op, index, table.sizes[dim])) return op.give(table);
  const Lookup lookup(table, dim, index);
  // libtorch copies long rows whole.
  constexpr int64_t kLongRow = 64;
  if (!op.fits(op.limits.row_elements) &&
      c10::multiply_integers(at::IntArrayRef(table.sizes).slice(dim + 1)) >= kLongRow)
    return false;
  return op.give(op.builder
                     .gather(lookup.table, lookup.index,
                             counts_from_end ? -lookup.size : lookup.size, lookup.stride)
                     .reshaped(op.result().sizes));
}

bool lower_flip(Lowering& op) {
  if (!op.fits(op.limits.row_elements) || op.rank() == 0) return false;
  View flipped = op.tensor(0);
  for (const int64_t given : op.literal(1).toDimVector()) {
    const int64_t dim = c10::maybe_wrap_dim(given, op.rank());
    const Lookup lookup(flipped, dim,
                        op.builder.constant(at::arange(flipped.sizes[dim] - 1, -1, -1, at::kLong)));
    flipped = op.builder.gather(lookup.table, lookup.index, lookup.size, lookup.stride);
  }
  return op.give(flipped);
}

bool lower_index(Lowering& op) {
  const auto found = only_index(op);
  return found && look_up(op, found->first, found->second, /*counts_from_end=*/true);
}

bool lower_index_select(Lowering& op) {
  return look_up(op, op.dim_at(1, op.rank()), op.tensor(2), /*counts_from_end=*/false);
}

bool has_index_of_same_rank(const Lowering& op) {
  return op.rank() > 0 && op.slot(0).sizes.size() == op.slot(2).sizes.size() &&
         op.slot(2).dtype == at::kLong;
}

// The table at the start of `dim`, with the shape of the index.
View beside(View table, int64_t dim, const View& index) {
  table.sizes = index.sizes;
  table.strides[dim] = 0;
  return table;
}

bool lower_gather(Lowering& op) {
  if (!has_index_of_same_rank(op)) return false;
  const int64_t dim = op.dim_at(1, op.rank());
  const View table = op.tensor(0);
  const View index = op.tensor(2);
  return op.give(
      op.builder.gather(beside(table, dim, index), index, table.sizes[dim], table.strides[dim]));
}

// The result, holding the first argument's values, for a loop to add to.
View scatter_target(Lowering& op) {
  if (!op.is_in_place()) op.give(op.tensor(0));
  return op.memories.writable(op.result_slot());
}

void scatter(Lowering& op, const View& target, View source, const View& index, int64_t extent,
             int64_t stride) {
  if (source.buffer == target.buffer) source = op.builder.copy(source, {});
  // The longest loop goes innermost.
  const View one_more = target.unsqueezed(0);
  const int64_t row = std::ranges::max_element(one_more.sizes) - one_more.sizes.begin();
  op.builder.along({.row = Row::kScatterAdd,
                    .extent = static_cast<int32_t>(extent),
                    .stride = static_cast<int32_t>(stride)},
                   {one_more, source.unsqueezed(0), index.unsqueezed(0)}, row);
  op.builder.will_change(target);
}

// A loop that scatters is serial, and soon loses to libtorch's where each index brings a long row.
bool suits_scatter(const Lowering& op, int64_t values, int64_t indices) {
  constexpr int64_t kShortRow = 8;
  return find_row(Row::kScatterAdd, op.result().dtype) != nullptr &&
         (op.fits(op.limits.row_elements) || values <= kShortRow * indices);
}

bool lower_scatter_add(Lowering& op) {
  if (!has_index_of_same_rank(op) || std::ssize(op.slot(3).sizes) != op.rank() ||
      !suits_scatter(op, 1, 1))
    return false;
  const int64_t dim = op.dim_at(1, op.rank());
  const View index = op.tensor(2);
  View source = op.tensor(3);
  source.sizes = index.sizes;
  const View target = scatter_target(op);
  scatter(op, beside(target, dim, index), source, index, target.sizes[dim], target.strides[dim]);
  return true;
}

bool lower_index_add(Lowering& op) {
  const auto found = only_index(op);
  if (!found || !op.is_tensor(2) || !op.literal(3).toBool() ||
      op.slot(2).dtype != op.result().dtype)
    return false;
  const auto& [dim, index] = *found;
  const View values = op.tensor(2);
  const Lookup shapes({.sizes = op.result().sizes, .strides = op.result().strides}, dim, index);
  if (values.dim() > shapes.table.dim() || !suits_scatter(op, shapes.table.numel(), index.numel()))
    return false;
  if (lists_all(op, index, shapes.size)) return op.give(op.map("add", {op.tensor(0), values}));
  const Lookup lookup(scatter_target(op), dim, index);
  scatter(op, lookup.table, values.expanded(lookup.table.sizes), lookup.index, -lookup.size,
          lookup.stride);
  return true;
}

// `searchsorted` to the right, as draws of classes call it.
bool lower_search(Lowering& op) {
  if (!op.is_tensor(1) || op.slot(1).dtype != op.slot(0).dtype || op.result().dtype != at::kLong ||
      op.slot(1).sizes.size() != op.slot(0).sizes.size() || !op.literal(3).toBool() ||
      !op.has_defaults_from(4) || find_row(Row::kUpperBound, op.slot(0).dtype) == nullptr) {
    return false;
  }
  View sorted = op.tensor(0);
  const View values = op.tensor(1);
  const int64_t last = op.rank() - 1;
  const int64_t size = sorted.sizes[last];
  // To count a short row beats bisecting it, and can be fused.
  constexpr int64_t kShort = 16;
  if (size <= kShort && op.limits.elements[0] > op.limits.row_elements) {
    const View is_above = op.map("gt", {sorted.unsqueezed(last), values.unsqueezed(last + 1)});
    const View above =
        op.builder.reduce(Row::kSum, op.builder.as_type(is_above, at::kLong), last + 1);
    return op.give(op.map("sub", {op.number(size), above}).reshaped(values.sizes));
  }
  const View places = op.builder.temporary(values.sizes, at::kLong);
  sorted.sizes = values.sizes;
  op.builder.along({.row = Row::kUpperBound, .extent = static_cast<int32_t>(size)},
                   {places, sorted, values}, last);
  return op.give(places);
}

}  // namespace

std::vector<LoweringRule> indexing_rules() {
  return {{"cat stack", &lower_join},
          {"select_backward", &lower_unselect},
          {"slice_backward", &lower_unslice},
          {"constant_pad_nd", &lower_pad},
          {"flip", &lower_flip},
          {"index", &lower_index},
          {"index_select", &lower_index_select},
          {"gather", &lower_gather},
          {"scatter_add", &lower_scatter_add},
          {"_index_put_impl", &lower_index_add},
          {"searchsorted", &lower_search}};
}

}  // namespace aleator::internal

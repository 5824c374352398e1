// Operators that combine the elements along a dimension: sums, softmax and small products.
#include <c10/core/WrapDimMinimal.h>

#include "aleator/dispatch/program/internal/native/rules.h"

namespace aleator::internal {
namespace {

// The dimensions that argument 1 names, or all. Nothing for an empty list, whose meaning varies.
std::optional<c10::DimVector> named_dims(const Lowering& op) {
  const auto rank = std::ssize(op.slot(0).sizes);
  const c10::IValue named = op.argument_count() > 2 ? op.literal(1) : c10::IValue();
  c10::DimVector dims = named.isInt()    ? c10::DimVector{named.toInt()}
                        : named.isList() ? named.toDimVector()
                                         : c10::DimVector();
  if (named.isList() && dims.empty()) return std::nullopt;
  for (int64_t& dim : dims) dim = c10::maybe_wrap_dim(dim, rank);
  for (int64_t dim = 0; named.isNone() && dim < rank; ++dim) dims.push_back(dim);
  return dims;
}

// A nest would walk down a large table once for each vector of columns, and miss the cache at each
// row. libtorch goes along the rows.
bool goes_down_columns(const Slot& source, at::IntArrayRef dims) {
  constexpr int64_t kManyRows = 64;
  constexpr int64_t kWideRow = 64;
  constexpr int64_t kCachedElements = 1 << 15;
  return c10::multiply_integers(source.sizes) > kCachedElements &&
         std::ranges::any_of(dims,
                             [&](int64_t dim) {
                               return source.sizes[dim] > kManyRows &&
                                      source.strides[dim] >= kWideRow;
                             }) &&
         std::ranges::none_of(
             dims, [&](int64_t dim) { return source.sizes[dim] > 1 && source.strides[dim] == 1; });
}

template <Row kRow>
bool lower_reduction(Lowering& op) {
  const at::ScalarType dtype = op.result().dtype;
  const std::optional<c10::DimVector> dims = named_dims(op);
  if (!dims || find_row(kRow, dtype) == nullptr || goes_down_columns(op.slot(0), *dims))
    return false;
  const View source = op.operand(0, dtype);
  View total = op.builder.reduce(kRow, source, *dims);
  if (op.name() == "mean")
    total = op.map("div", {total, op.number(source.numel() / total.numel())});
  return op.give(total.reshaped(op.result().sizes));
}

// `max` and `min` of a whole tensor. Their other forms take a dimension or a second tensor.
template <Row kRow>
bool lower_extreme(Lowering& op) {
  return op.argument_count() == 1 && lower_reduction<kRow>(op);
}

bool lower_guard(Lowering& op) {
  if (!op.is_tensor(0) || op.slot(0).dtype != at::kBool) return false;
  op.builder.check(op.tensor(0), op.call.results[0].literal.toBool());
  return true;
}

bool is_real_and_fits(const Lowering& op) {
  return op.fits(Formula::Cost::kCostly) && !op.slot(0).sizes.empty() &&
         op.slot(0).dtype == op.result().dtype && c10::isFloatingType(op.result().dtype);
}

bool lower_softmax(Lowering& op) {
  if (!is_real_and_fits(op) || goes_down_columns(op.slot(0), op.dim_at(1, op.rank()))) return false;
  const View x = op.tensor(0);
  const int64_t dim = op.dim_at(1, x.dim());
  const View shifted = op.map("sub", {x, op.builder.reduce(Row::kMax, x, dim)});
  const View terms = op.map("exp", shifted);
  const View total = op.builder.reduce(Row::kSum, terms, dim);
  return op.give(op.name() == "_softmax" ? op.map("div", {terms, total})
                                         : op.map("sub", {shifted, op.map("log", total)}));
}

bool lower_softmax_backward(Lowering& op) {
  if (!is_real_and_fits(op) || op.slot(1).dtype != op.result().dtype) return false;
  const View gradient = op.tensor(0);
  const View output = op.tensor(1);
  const auto sum = [&](const View& x) {
    return op.builder.reduce(Row::kSum, x, op.dim_at(2, op.rank()));
  };
  if (op.name() == "_log_softmax_backward_data")
    return op.give(op.map("sub", {gradient, op.map("exp", output), sum(gradient)}));
  return op.give(
      op.map("mul", {output, op.map("sub", {gradient, sum(op.map("mul", {gradient, output}))})}));
}

bool lower_logsumexp(Lowering& op) {
  const std::optional<c10::DimVector> dims = named_dims(op);
  if (!dims || !is_real_and_fits(op) || goes_down_columns(op.slot(0), *dims)) return false;
  const View x = op.tensor(0);
  const View most = op.builder.reduce(Row::kMax, x, *dims);
  const View shift = op.map("where", {op.map("isinf", most), op.number(0), most});
  const View total = op.builder.reduce(Row::kSum, op.map("exp", op.map("sub", {x, shift})), *dims);
  return op.give(op.map("add", {op.map("log", total), shift}).reshaped(op.result().sizes));
}

// libtorch is slow to start each row, so a loop wins on any number of short ones.
bool suits_rows(const Lowering& op, int64_t length) {
  constexpr int64_t kShort = 32;
  return op.fits(op.limits.row_elements) || length <= kShort;
}

bool lower_argmax(Lowering& op) {
  if (!op.literal(1).isInt() || op.slot(0).sizes.empty() ||
      find_row(Row::kArgmax, op.slot(0).dtype) == nullptr)
    return false;
  const View x = op.tensor(0);
  const int64_t dim = op.dim_at(1, x.dim());
  if (!suits_rows(op, x.sizes[dim])) return false;
  const View places = op.builder.temporary(x.narrowed(dim, 0, 1).sizes, at::kLong);
  op.builder.along({.row = Row::kArgmax}, {places.expanded(x.sizes), x}, dim);
  return op.give(places.reshaped(op.result().sizes));
}

bool lower_cumsum(Lowering& op) {
  const at::ScalarType dtype = op.result().dtype;
  if (find_row(Row::kCumsum, dtype) == nullptr || op.rank() == 0) return false;
  const int64_t dim = op.dim_at(1, op.rank());
  if (!suits_rows(op, op.result().sizes[dim])) return false;
  const View sums = op.builder.temporary(op.result().sizes, dtype);
  op.builder.along({.row = Row::kCumsum}, {sums, op.operand(0, dtype)}, dim);
  return op.give(sums);
}

// A product is a sum over the domain [batch, rows, inner, columns].
bool lower_product(Lowering& op) {
  const size_t first = op.name().starts_with("add") ? 1 : 0;
  if (op.is_in_place() || !c10::isFloatingType(op.result().dtype) ||
      !op.has_defaults_from(first + 2))
    return false;
  View left = op.tensor(first);
  View right = op.tensor(first + 1);
  if (left.dim() == 1) left = left.unsqueezed(0);
  if (right.dim() == 1) right = right.unsqueezed(1);
  // With rows this short, libtorch's blocks are nearly empty however many rows there are.
  constexpr int64_t kTiny = 16;
  const int64_t products = left.numel() * right.sizes.back();
  const bool is_tiny =
      right.sizes.back() * left.sizes.back() <= kTiny && products <= op.limits.elements[0] / kTiny;
  if (products > op.limits.products && !is_tiny) return false;
  if (right.sizes.back() > 1) right = op.builder.contiguous(right);
  const View terms =
      op.map("mul", {left.unsqueezed(left.dim()), right.unsqueezed(right.dim() - 2)});
  const View sums =
      op.builder.reduce(Row::kSum, terms, terms.dim() - 2).reshaped(op.result().sizes);
  return op.give(first == 0 ? sums : op.map("add", {sums, op.tensor(0)}));
}

}  // namespace

std::vector<LoweringRule> reduction_rules() {
  return {{"sum mean", &lower_reduction<Row::kSum>},
          {"amax any _is_any_true", &lower_reduction<Row::kMax>},
          {"amin all _is_all_true", &lower_reduction<Row::kMin>},
          {"max", &lower_extreme<Row::kMax>},
          {"min", &lower_extreme<Row::kMin>},
          {"_local_scalar_dense", &lower_guard},
          {"_softmax _log_softmax", &lower_softmax},
          {"_softmax_backward_data _log_softmax_backward_data", &lower_softmax_backward},
          {"logsumexp", &lower_logsumexp},
          {"argmax", &lower_argmax},
          {"cumsum", &lower_cumsum},
          {"addmm addmv bmm dot mm mv", &lower_product}};
}

}  // namespace aleator::internal

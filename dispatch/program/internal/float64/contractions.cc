#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/float64/array.h"
#include "aleator/dispatch/program/internal/float64/operators.h"

namespace aleator::internal::float64 {
namespace {

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// NumPy's rules: a vector is a matrix for the moment, and leading dimensions broadcast.
Array multiply(Array a, Array b) {
  TORCH_CHECK(!a.shape.empty() && !b.shape.empty(),
              "Float64Backend: cannot multiply a 0-dim tensor as a matrix");
  const bool row = a.shape.size() == 1;
  const bool column = b.shape.size() == 1;
  if (row) a.shape.insert(a.shape.begin(), 1);
  if (column) b.shape.push_back(1);
  const int64_t rows = a.shape.end()[-2];
  const int64_t inner = a.shape.back();
  const int64_t columns = b.shape.back();
  TORCH_CHECK(b.shape.end()[-2] == inner, "Float64Backend: cannot multiply the shapes ",
              at::IntArrayRef(a.shape), " and ", at::IntArrayRef(b.shape));
  const Shape batch =
      broadcast({a.shape.data(), a.shape.size() - 2}, {b.shape.data(), b.shape.size() - 2});
  a = expanded(a, joined(batch, {rows, inner}));
  b = expanded(b, joined(batch, {inner, columns}));

  Array product{batch};
  if (!row) product.shape.push_back(rows);
  if (!column) product.shape.push_back(columns);
  for (int64_t n = 0; n < c10::multiply_integers(batch); ++n) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        double& sum = product.data.emplace_back(0);
        for (int64_t k = 0; k < inner; ++k) {
          sum += a.data[(n * rows + i) * inner + k] * b.data[(n * inner + k) * columns + j];
        }
      }
    }
  }
  return product;
}

Array linear(c10::ArrayRef<c10::IValue> arguments) {
  Array weight = read(arguments[1].toTensor());
  if (weight.shape.size() == 2) {
    Array transposed{{weight.shape[1], weight.shape[0]}};
    for (const int64_t offset : offsets_of(transposed.shape, {1, weight.shape[1]})) {
      transposed.data.push_back(weight.data[offset]);
    }
    weight = std::move(transposed);
  }
  Array result = multiply(read(arguments[0].toTensor()), std::move(weight));
  for_each_tensor(arguments[2], [&](const at::Tensor& bias) {
    const Array terms = expanded(read(bias), result.shape);
    for (size_t i = 0; i < terms.data.size(); ++i) result.data[i] += terms.data[i];
  });
  return result;
}

at::Tensor total(const Call& call, bool as_mean) {
  const at::Tensor& self = call.arguments()[0].toTensor();
  const c10::IValue* dims = argument_named(call, "dim");
  const c10::IValue* keep = argument_named(call, "keepdim");
  const c10::IValue& given = *argument_named(call, "dtype");
  const bool all = dims == nullptr || dims->isNone() || dims->toListRef().empty();
  std::vector<bool> reduced(self.dim() + 1, all);
  for (const int64_t dim : all ? Shape() : dims->toIntVector())
    reduced[dimension(dim, self.dim())] = true;

  Shape kept = self.sizes().vec();
  Array result;
  double terms = 1;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (reduced[dim]) terms *= static_cast<double>(std::exchange(kept[dim], 1));
    if (!reduced[dim] || (keep != nullptr && keep->toBool())) result.shape.push_back(kept[dim]);
  }
  const at::ScalarType dtype = !given.isNone()            ? given.toScalarType()
                               : self.is_floating_point() ? self.scalar_type()
                                                          : at::kLong;
  TORCH_CHECK(!as_mean || c10::isFloatingType(dtype),
              "Float64Backend: a mean needs a floating dtype");
  result.data.resize(c10::multiply_integers(kept));
  const Array values = read(self);
  check_exact(largest_in(values) * terms, dtype);
  const std::vector<int64_t> places =
      offsets_of(self.sizes(), repeating(kept, row_major(kept), self.sizes()));
  for (size_t i = 0; i < places.size(); ++i)
    result.data[places[i]] += rounded(values.data[i], dtype);
  for (double& value : result.data) value /= as_mean ? terms : 1;
  return tensor_of(result, dtype);
}

}  // namespace

std::optional<c10::IValue> contraction(const Call& call) {
  const std::string_view name = aten_name(call);
  if (call.schema().is_mutable() || argument_named(call, "out_dtype") != nullptr)
    return std::nullopt;
  if (name == "sum" || name == "mean") return total(call, name == "mean");
  const bool product =
      name == "matmul" || name == "mm" || name == "bmm" || name == "mv" || name == "dot";
  if (!product && name != "linear") return std::nullopt;
  const at::Tensor& a = call.arguments()[0].toTensor();
  const at::Tensor& b = call.arguments()[1].toTensor();
  TORCH_CHECK(a.dtype() == b.dtype(), "Float64Backend: ", call.name(), " needs one dtype, but has ",
              a.dtype(), " and ", b.dtype());
  check_exact(largest_in(read(a)) * largest_in(read(b)) * static_cast<double>(a.numel()),
              a.scalar_type());
  return tensor_of(product ? multiply(read(a), read(b)) : linear(call.arguments()),
                   a.scalar_type());
}

}  // namespace aleator::internal::float64

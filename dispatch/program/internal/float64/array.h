// Row-major doubles, and their way in and out of tensors.
#pragma once

#include <c10/util/accumulate.h>

#include "aleator/dispatch/call.h"

namespace aleator::internal::float64 {

using Shape = std::vector<int64_t>;

struct Array {
  Shape shape;
  std::vector<double> data;
};

Shape row_major(at::IntArrayRef shape);
Shape broadcast(at::IntArrayRef a, at::IntArrayRef b);
// The strides that repeat a view over `target`.
Shape repeating(at::IntArrayRef shape, at::IntArrayRef strides, at::IntArrayRef target);
// Where each element of a view lies, in row-major order.
std::vector<int64_t> offsets_of(at::IntArrayRef shape, at::IntArrayRef strides);
// A dimension counted from the front. A 0-dim tensor has dimensions 0 and -1, as in torch.
int64_t dimension(int64_t dim, int64_t dims);

Array read(const at::Tensor& tensor);
Array expanded(const Array& array, at::IntArrayRef shape);
// `value` as a tensor of this dtype would hold it.
double rounded(double value, at::ScalarType dtype);
void write(const Array& array, const at::Tensor& target);
// Row-major; or, given an elementwise call's operands, laid out as torch would its result.
at::Tensor tensor_of(const Array& array, at::ScalarType dtype, at::TensorList operands = {});
// Throws if this dtype is an integer one, and a double might not hold a total as large as `bound`.
void check_exact(double bound, at::ScalarType dtype);
double largest_in(const Array& array);

}  // namespace aleator::internal::float64

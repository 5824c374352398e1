// Tracked tensors: ordinary `at::Tensor`s that also carry plates (hidden dimensions) and tags.
//
//   at::Tensor x = tag(independent(batch, 0, "data"), "input");  // code now sees one datum
//   at::Tensor y = model(x);                                     // tags(y) is {"input"}
//   at::Tensor all = unwrap(y);                                  // plain, one row a datum
//
// Every operator on them gives what it gives on each sample, or throws; and a result depends on
// whatever its inputs depend on. docs/tracked.md has the details.
#pragma once

#include <string>
#include <vector>

#include "aleator/wrapper/tracked/plate.h"

namespace aleator {

// Hides `t`'s leading dimensions as these plates. With none, `t` is only tracked. The result shares
// `t`'s memory, but a write that brings tags or plates never reaches a plain `t`.
at::Tensor wrap(const at::Tensor& t, c10::ArrayRef<Plate> plates);

// A plain tensor with these plates leading, in this order, expanded over any that `t` lacks. Throws
// if a plate of `t` is left out. Autograd goes through it; dependence does not, so bring
// what you compute from it back with `depends_on`.
at::Tensor unwrap(const at::Tensor& t, c10::ArrayRef<Plate> plates);
at::Tensor unwrap(const at::Tensor& t);

// Hides `dim` as a plate of independent data. Inputs and labels must share one `Plate`.
at::Tensor independent(const at::Tensor& t, int64_t dim, const Plate& plate);
at::Tensor independent(const at::Tensor& t, int64_t dim, const std::string& name);

// An alias of `t` that also depends on `label`.
at::Tensor tag(const at::Tensor& t, std::string label);

// An alias of `t` that also depends on all that these values depend on: index by index along the
// plates that `t` has, and on every index of the others.
at::Tensor depends_on(const at::Tensor& t, c10::ArrayRef<at::Tensor> values);
template <std::convertible_to<at::Tensor>... Values>
at::Tensor depends_on(const at::Tensor& t, const Values&... values) {
  return depends_on(t, c10::ArrayRef<at::Tensor>(std::vector<at::Tensor>{values...}));
}

// The labels of the tags and other sources that `t` depends on, sorted, each once.
std::vector<std::string> tags(const at::Tensor& t);

// The plates of `t`, oldest first.
std::vector<Plate> plates(const at::Tensor& t);

namespace internal {
// `unwrap`, for the library's own use, of which no owner is told.
at::Tensor peek(const at::Tensor& t, std::optional<c10::ArrayRef<Plate>> plates = {});
}  // namespace internal

}  // namespace aleator

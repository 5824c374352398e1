// Tracked tensors: ordinary tensors that also carry plates (hidden dimensions) and tags.
//
//   at::Tensor x = tag(independent(batch, 0, "data"), "input");  // code now sees one datum
//   at::Tensor y = model(x);                                     // tags(y) is {"input"}
//   at::Tensor all = unwrap(y);                                  // plain, one row a datum
//
// Every operator on them gives what it gives on each sample, or throws; and a result depends on
// whatever its inputs depend on. docs/tracked.md has the details. The functions here throw for a
// tensor that is undefined, and those that track one throw if it is sparse, quantized or nested.
#pragma once

#include <string>
#include <vector>

#include "aleator/wrapper/tracked/plate.h"

namespace aleator {

// Hides the leading dimensions of `t` as these `plates`. With no plates, `t` is only tracked. The
// result shares the memory of `t`, but a write that brings tags or plates never reaches a plain
// `t`.
//
//   const Plate prompt("prompt", 8), answer("answer", 4);
//   at::Tensor x = wrap(at::zeros({8, 4, 3}), {prompt, answer});  // seen as [3]
//
// Throws if a plate's size is not that of its dimension, or if a plate would occur twice.
at::Tensor wrap(const at::Tensor& t, c10::ArrayRef<Plate> plates = {});

// Returns `t` as a plain tensor with these `plates` leading, in this order, and expanded over any
// that `t` lacks. Autograd goes through it, but dependence does not, so bring back what you compute
// from the result with `depends_on`.
//
//   at::Tensor plain = unwrap(x, {answer, prompt});  // [4, 8, 3]
//
// Throws if a plate of `t` is left out, or if a plate is listed twice.
at::Tensor unwrap(const at::Tensor& t, c10::ArrayRef<Plate> plates);

// Returns `t` as a plain tensor with its own plates leading, oldest first.
at::Tensor unwrap(const at::Tensor& t);

// Hides the dimension `dim` of `t` as a `plate` of independent data. Inputs and their labels must
// share one plate.
//
//   const Plate data("data", images.size(0));
//   at::Tensor x = independent(images, 0, data), y = independent(labels, 0, data);
//
// Throws if `t` has no such dimension, if its size is not the plate's, or if `t` has the plate.
at::Tensor independent(const at::Tensor& t, int64_t dim, const Plate& plate);

// Hides `dim` as a new plate of independent data, with this `name`. An operator throws if it meets
// that plate and another of the same name, since those are nearly always meant to be one.
at::Tensor independent(const at::Tensor& t, int64_t dim, const std::string& name);

// The inverse of `independent`: returns a copy of `t` with `plate` as its dimension `dim`. Unlike
// `unwrap`, it keeps dependence, on every index of the plate.
//
//   at::Tensor own = reveal(theta, groups).index({group});  // each datum's group's theta
//
// A tensor that lacks the plate counts as the same at every index. Throws if `dim` is out of range,
// or while `t` has another plate whose weights vary over `plate`.
at::Tensor reveal(const at::Tensor& t, const Plate& plate, int64_t dim = 0);

// Returns an alias of `t` that also depends on `label`, as will all that is computed from it.
at::Tensor tag(const at::Tensor& t, std::string label);

// Returns an alias of `t` that also depends on all that `values` depend on: index by index along
// the plates that `t` has, and on every index of the others. It is the way back in after `unwrap`.
//
//   at::Tensor reward = depends_on(wrap(simulate(unwrap(action)), plates(action)), action);
at::Tensor depends_on(const at::Tensor& t, c10::ArrayRef<at::Tensor> values);

// Does the same, with the `values` as separate arguments.
template <std::convertible_to<at::Tensor>... Values>
at::Tensor depends_on(const at::Tensor& t, const Values&... values) {
  return depends_on(t, c10::ArrayRef<at::Tensor>(std::vector<at::Tensor>{values...}));
}

// Returns the labels of the tags and the names of the draws that `t` depends on, sorted, each once.
std::vector<std::string> tags(const at::Tensor& t);

// Returns the plates of `t`, oldest first.
std::vector<Plate> plates(const at::Tensor& t);

namespace internal {
// `unwrap`, for the library's own use, of which no owner is told.
at::Tensor peek(const at::Tensor& t, std::optional<c10::ArrayRef<Plate>> plates = {});
}  // namespace internal

}  // namespace aleator

// Note [Draws near an end]
// A draw can lie closer to an end of its support than a float can say, and a density there follows
// the draw's logarithm. So the tensor that a graph returns keeps the latent that it was rounded
// from, with its gradient, and `log_of` and `log_of_complement` read that where the value is near
// an end. So a density of the draw is right, and so is a likelihood whose probability or rate it
// is.
#pragma once

#include <c10/util/FunctionRef.h>

#include "aleator/dispatch/internal/see_through.h"

namespace aleator::internal {

// Does to a latent what was done to its draw.
using SameChange = c10::function_ref<at::Tensor(const at::Tensor&)>;

// Null unless `value` keeps a latent, and has not been written to since.
const UnroundedDraw* unrounded_of(const at::Tensor& value);
// Makes `value`, if it is a wrapper, keep `same(latent)`. It was once rounded to `dtype`.
void set_unrounded(const at::Tensor& value, const at::Tensor& latent, bool is_logit,
                   at::ScalarType dtype, SameChange same);
// The same, for the latent of a `Distribution::ScoredDraw`.
void keep_unrounded(const at::Tensor& value, const auto& drawn, SameChange same) {
  using Encoding = decltype(drawn.encoding);
  if (drawn.encoding != Encoding::kOther)
    set_unrounded(value, drawn.latent, drawn.encoding == Encoding::kLogit, value.scalar_type(),
                  same);
}
// Makes `copy` keep what `same` makes of the latent that `value` keeps, if there is one.
void follow_unrounded(const at::Tensor& value, const at::Tensor& copy, SameChange same);
// `same(value)`, which keeps the latent too.
at::Tensor with_unrounded(const at::Tensor& value, SameChange same);

// `value / total`, for a positive `total`, which keeps the latent too if that is a logarithm.
at::Tensor divided(const at::Tensor& value, const at::Tensor& total);

}  // namespace aleator::internal

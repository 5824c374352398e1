// Noise that never reaches an end of its range, in any dtype, so its logarithms are finite.
//
// It is made from 53 random bits and then rounded, so a float's tails are as long as a double's.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator {

// Draws uniform noise on (0, 1) from `generator`, with the shape, dtype, device and plates of
// `like`. It is never 0 or 1. Throws `c10::Error` unless `like` is floating-point.
at::Tensor uniform_noise_like(const at::Tensor& like, const OptionalGenerator& generator = {});
// As `uniform_noise_like`, but draws standard Gumbel noise, which is never infinite.
at::Tensor gumbel_noise_like(const at::Tensor& like, const OptionalGenerator& generator = {});

namespace internal {

// Both take uninitialised noise of the widest dtype, and return that dtype.
at::Tensor open_uniform(const at::Tensor& empty, const OptionalGenerator& generator);
at::Tensor standard_gumbel(const at::Tensor& empty, const OptionalGenerator& generator);

}  // namespace internal
}  // namespace aleator

#include "aleator/stochastic/distributions/noise.h"

#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {
namespace {

at::Tensor empty_wide_like(const char* operation, const at::Tensor& like) {
  TORCH_CHECK(like.defined() && like.is_floating_point(), operation,
              ": like must be a floating-point tensor");
  return like.new_empty(like.sizes(), like.options().dtype(internal::widest_dtype(like)));
}

}  // namespace

at::Tensor uniform_noise_like(const at::Tensor& like, const OptionalGenerator& generator) {
  const at::Tensor noise =
      internal::open_uniform(empty_wide_like("uniform_noise_like", like), generator);
  return internal::moved_into(noise.to(like.scalar_type()), internal::kOpenUnit);
}

at::Tensor gumbel_noise_like(const at::Tensor& like, const OptionalGenerator& generator) {
  return internal::standard_gumbel(empty_wide_like("gumbel_noise_like", like), generator)
      .to(like.scalar_type());
}

namespace internal {

at::Tensor open_uniform(const at::Tensor& empty, const OptionalGenerator& generator) {
  // A draw of 0 moves halfway to the next number that can be drawn.
  return counter_rand_like(empty, generator).clamp_min(epsilon_of(empty.scalar_type()) / 4);
}

at::Tensor standard_gumbel(const at::Tensor& empty, const OptionalGenerator& generator) {
  return open_uniform(empty, generator).log().neg().log().neg();
}

}  // namespace internal
}  // namespace aleator

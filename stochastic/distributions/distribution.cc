#include "aleator/stochastic/distributions/distribution.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "aleator/stochastic/distributions/validation.h"

namespace aleator {

at::Tensor Distribution::checked_draw(at::IntArrayRef sample_shape,
                                      const OptionalGenerator& generator) const {
  TORCH_CHECK(std::ranges::all_of(sample_shape, [](int64_t size) { return size >= 0; }), name(),
              ": sample_shape must have no negative size, but is ", sample_shape);
  return draw(sample_shape, generator);
}

at::Tensor Distribution::sample(at::IntArrayRef sample_shape,
                                const OptionalGenerator& generator) const {
  const at::NoGradGuard no_grad;
  return checked_draw(sample_shape, generator);
}

at::Tensor Distribution::rsample(at::IntArrayRef sample_shape,
                                 const OptionalGenerator& generator) const {
  TORCH_CHECK(has_rsample(), name(), ": has no rsample, because its draws are not differentiable ",
              "in its parameters; use sample");
  return checked_draw(sample_shape, generator);
}

c10::DimVector Distribution::draw_shape(at::IntArrayRef sample_shape) const {
  c10::DimVector shape(sample_shape);
  shape.append(batch_shape_);
  shape.append(event_shape_);
  return shape;
}

at::Tensor Distribution::empty_noise(at::IntArrayRef shape, at::ScalarType dtype) const {
  const std::vector<at::Tensor> all = parameters();
  at::Tensor carrier = all.at(0);
  for (size_t i = 1; i < all.size(); ++i) carrier = carrier.new_zeros({}).add(all[i].new_zeros({}));
  return carrier.new_empty(shape, carrier.options().dtype(dtype));
}

void Distribution::check_shape(const at::Tensor& value) const {
  TORCH_CHECK(value.defined(), name(), ": value is undefined");
  const int64_t batch_dims = value.dim() - static_cast<int64_t>(event_shape_.size());
  TORCH_CHECK(batch_dims >= 0 && value.sizes().slice(batch_dims) == event_shape() &&
                  internal::broadcast(value.sizes().slice(0, batch_dims), batch_shape_),
              name(), ": value has the shape ", value.sizes(), ", but must end in the event shape ",
              event_shape(), " and broadcast against the batch shape ", batch_shape());
}

at::Tensor Distribution::over_batch(const at::Tensor& values) const {
  c10::DimVector shape = {values.size(0)};
  shape.append(batch_shape_.size(), 1);
  shape.append(event_shape_);
  return values.view(shape).expand(draw_shape(values.size(0)));
}

void Distribution::lacks(const char* method) const {
  TORCH_CHECK(false, name(), ": has no ", method);
}

}  // namespace aleator

#include "aleator/stochastic/site.h"

#include <ATen/ops/rand.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/wrapper/tracked/independent_noise.h"
#include "aleator/wrapper/tracked/tracked.h"
#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator {

void Site::check_size(double samples) const {
  double elements = samples;
  for (const at::IntArrayRef shape : {distribution_->batch_shape(), distribution_->event_shape()}) {
    elements *= static_cast<double>(c10::multiply_integers(shape));
  }
  for (const Plate& plate : plates_) elements *= static_cast<double>(plate.size());
  TORCH_CHECK(elements <= static_cast<double>(max_elements_), "sample '", name_, "': ", samples,
              " values for each index of the plates [", plates_, "] would be ", elements,
              " elements, past the limit of ", max_elements_,
              "; draw one sample at each step of a ",
              "graph with several particles, or raise the graph's max_elements");
}

std::optional<Plate> Site::sample_plate(int64_t samples) const {
  check_size(static_cast<double>(samples));
  return samples == 1 ? std::nullopt : std::optional(Plate(name_, samples));
}

at::Tensor Site::draw(const std::optional<Plate>& samples, bool differentiable) const {
  std::vector<Plate> added;
  if (particles_ && !parameter_plates_.contains(*particles_)) added.push_back(*particles_);
  if (samples) added.push_back(*samples);
  c10::DimVector shape;
  for (const Plate& plate : added) shape.push_back(plate.size());

  at::Tensor value;
  {
    // A user's distribution may take its noise from a factory such as `randn`.
    internal::IndependentNoise noise(parameter_plates_);
    std::optional<ModeScope> scope;
    if (!parameter_plates_.empty()) scope.emplace(noise);
    value = differentiable ? distribution_->rsample(shape, generator_)
                           : distribution_->sample(shape, generator_);
  }
  for (const Plate& plate : internal::plates_of(value)) {
    TORCH_CHECK(parameter_plates_.contains(plate), "sample '", name_, "': the draw has the plate ",
                plate, ", which no parameter of ", distribution_->name(), " has, so its noise may ",
                "be shared along it; keep every tensor that it uses among its parameters");
  }
  return wrap(value, added);
}

at::Tensor Site::sample(const std::optional<Plate>& samples) const { return draw(samples, false); }

at::Tensor Site::rsample(const std::optional<Plate>& samples) const { return draw(samples, true); }

at::Tensor Site::uniform(at::IntArrayRef shape, const std::optional<Plate>& samples) const {
  internal::PlateSet all = plates_;
  if (samples) all.add(*samples, "sample");
  const std::vector<at::Tensor> parameters = distribution_->parameters();
  const at::Device device = parameters.empty() ? at::kCPU : parameters[0].device();
  return wrap(at::rand(all.sizes(shape), generator_, at::device(device).dtype(at::kDouble)),
              {all.begin(), all.end()});
}

at::Tensor Site::log_prob(const at::Tensor& value) const {
  const NoValidation own_draw;
  const at::Tensor terms = distribution_->log_prob(value);
  return terms.dim() == 0 ? terms : terms.sum();
}

}  // namespace aleator

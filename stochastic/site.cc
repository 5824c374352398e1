#include "aleator/stochastic/site.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/rand.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/numerics.h"
#include "aleator/stochastic/fused_draws.h"
#include "aleator/wrapper/tracked/independent_noise.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/tracked.h"
#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator {
namespace {

at::Tensor total_of(const at::Tensor& terms) { return terms.dim() == 0 ? terms : terms.sum(); }

}  // namespace

void Site::set_distribution(const Distribution& distribution) {
  distribution_ = &distribution;
  parameter_plates_ = {};
  for (const at::Tensor& parameter : distribution.parameters()) {
    internal::check_readable(parameter, "sample");
    parameter_plates_.add(internal::plates_of(parameter), "sample");
  }
  plates_.add(parameter_plates_, "sample");
}

Site Site::with(const Distribution& distribution) const {
  Site other = *this;
  other.set_distribution(distribution);
  return other;
}

const Distribution& Site::family() const {
  const Distribution* plainest = distribution_;
  while (const Distribution* plainer = plainest->equivalent()) plainest = plainer;
  return *plainest;
}

bool Site::differentiated() const {
  return internal::has_tangents() ||
         (at::GradMode::is_enabled() &&
          std::ranges::any_of(distribution_->parameters(), &at::Tensor::requires_grad));
}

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

std::vector<Plate> Site::added_plates(const std::optional<Plate>& samples) const {
  std::vector<Plate> added;
  for (const Plate& plate : plates_) {
    if (!parameter_plates_.contains(plate)) added.push_back(plate);
  }
  if (samples) added.push_back(*samples);
  return added;
}

at::Tensor Site::draw(const std::optional<Plate>& samples,
                      c10::function_ref<at::Tensor(at::IntArrayRef)> sampler) const {
  const std::vector<Plate> added = added_plates(samples);
  c10::DimVector shape;
  for (const Plate& plate : added) shape.push_back(plate.size());

  at::Tensor value;
  {
    // A user's distribution may take its noise from a factory such as `randn`.
    internal::IndependentNoise noise(parameter_plates_);
    std::optional<ModeScope> scope;
    if (!parameter_plates_.empty()) scope.emplace(noise);
    value = sampler(shape);
  }
  for (const Plate& plate : internal::plates_of(value)) {
    TORCH_CHECK(parameter_plates_.contains(plate), "sample '", name_, "': the draw has the plate ",
                plate, ", which no parameter of ", distribution_->name(), " has, so its noise may ",
                "be shared along it; keep every tensor that it uses among its parameters");
  }
  return wrap(value, added);
}

at::Tensor Site::sample(const std::optional<Plate>& samples) const {
  return draw(samples,
              [&](at::IntArrayRef shape) { return distribution_->sample(shape, generator_); });
}

at::Tensor Site::rsample(const std::optional<Plate>& samples) const {
  return draw(samples,
              [&](at::IntArrayRef shape) { return distribution_->rsample(shape, generator_); });
}

std::pair<at::Tensor, at::Tensor> Site::sample_with_log_prob(const std::optional<Plate>& samples,
                                                             bool pathwise) const {
  internal::PlateSet all = plates_;
  if (samples) all.add(*samples, "sample");
  if (auto fused =
          pathwise ? std::nullopt : internal::fused_draw(*distribution_, all, generator_)) {
    return {internal::Tracked::make(std::move(fused->first), all, {}),
            internal::Tracked::make(std::move(fused->second), all, {})};
  }
  Distribution::ScoredDraw drawn;
  at::Tensor value = draw(samples, [&](at::IntArrayRef shape) {
    drawn = distribution_->scored_draw(shape, generator_, pathwise);
    return drawn.value;
  });
  const NoValidation own_draw;
  const at::Tensor terms =
      pathwise ? distribution_->log_prob_at(drawn.latent.detach()) : drawn.log_prob();
  return {std::move(value), total_of(wrap(terms, added_plates(samples)))};
}

at::Tensor Site::sample_stack(int64_t samples) const {
  check_size(static_cast<double>(samples));
  return draw(std::nullopt, [&](at::IntArrayRef shape) {
    return distribution_->sample(internal::with_last(shape, samples), generator_);
  });
}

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
  return internal::sum_last(distribution_->log_prob(value),
                            std::ssize(distribution_->batch_shape()));
}

at::Tensor Site::in_dtype(const at::Tensor& t) const {
  const bool wide =
      std::ranges::count(distribution_->parameters(), at::kDouble, &at::Tensor::scalar_type) > 0;
  return t.to(wide ? at::kDouble : at::kFloat);
}

at::Tensor Site::weighted(const at::Tensor& values, const at::Tensor& weights) const {
  TORCH_CHECK(values.defined() && weights.defined() && weights.dim() == 1 && values.dim() > 0 &&
                  values.size(0) == weights.size(0),
              "sample '", name_, "': weights must be a vector, with one for each of the values");
  // Weights that vary over a plate keep a cost from pairing sample i of one index with sample i of
  // another, which are not a joint sample.
  internal::PlateSet all = plates_;
  all.add(internal::plates_of(values), "sample");
  at::Tensor spread = in_dtype(weights);
  for (const Plate& plate : all) spread = expand(spread, plate);
  return wrap(values, Plate(name_, values.size(0), spread));
}

}  // namespace aleator

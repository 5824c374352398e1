#include "aleator/stochastic/site.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/rand.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/internal/family.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"
#include "aleator/stochastic/internal/cpu/counts.h"
#include "aleator/stochastic/internal/cpu/draws.h"
#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/stochastic/internal/site_tensors.h"
#include "aleator/wrapper/tracked/internal/call/independent_noise.h"
#include "aleator/wrapper/tracked/internal/tensor/conditional.h"
#include "aleator/wrapper/tracked/internal/tensor/lanes.h"
#include "aleator/wrapper/tracked/internal/tensor/plate_table.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

// They draw each index of the plates on its own, and from the parameters as they lie.
bool suits_fast_paths(const Site& site) {
  const internal::PlateSet& plates = site.state().plates;
  const auto is_plain = [](const Plate& plate) {
    return !internal::is_lanes(plate) && internal::state_of(plate).generation == 0;
  };
  if (internal::ByInversion::is_on()) return false;
  if (std::ranges::all_of(plates, is_plain)) return true;
  const auto has_followed = [&](const at::Tensor& t) {
    return plates.includes(internal::plates_of(t));
  };
  return !internal::has_lanes(plates) &&
         std::ranges::all_of(site.distribution().parameters(), has_followed);
}

// Of the value, and of its log-probability if it is `scored`; or nullopt.
std::optional<std::pair<at::Tensor, at::Tensor>> draw_fast(const Site& site,
                                                           const std::optional<Plate>& samples,
                                                           bool scored) {
  if (!suits_fast_paths(site)) return std::nullopt;
  internal::PlateSet all = site.state().plates;
  if (samples) all.add(*samples, "sample");
  auto drawn = internal::cpu::draw_counts(site.distribution(), all, site.generator(), scored);
  if (!drawn && scored)
    drawn = internal::cpu::sample_with_log_prob(site.distribution(), all, site.generator());
  if (!drawn) return drawn;
  drawn->first = internal::Tracked::make(std::move(drawn->first), all, {});
  if (scored) drawn->second = internal::Tracked::make(std::move(drawn->second), all, {});
  return drawn;
}

at::Tensor total_of(const at::Tensor& terms) { return terms.dim() == 0 ? terms : terms.sum(); }

}  // namespace

Site::Site(internal::SiteState state, const Distribution& distribution) {
  state.distribution = &distribution;
  state.parameter_plates = {};
  const auto gather = [&] {
    for (const at::Tensor& parameter : distribution.parameters()) {
      const internal::TensorLock lock(parameter);
      internal::check_readable(parameter, "sample");
      state.parameter_plates.add_newest(internal::plates_of(parameter), "sample");
    }
    state.plates.add_newest(state.parameter_plates, "sample");
  };
  internal::showing_plates(gather, [&] { return internal::tensors_of(distribution, state.mask); });
  state.plates = internal::with_contexts(std::move(state.plates));
  state.scored = {};
  state_ = std::make_shared<internal::SiteState>(std::move(state));
}

const std::string& Site::name() const { return state_->name; }
int64_t Site::occurrence() const { return state_->occurrence; }
const Distribution& Site::distribution() const { return *state_->distribution; }
const OptionalGenerator& Site::generator() const { return state_->graph->generator; }
const at::Tensor& Site::mask() const { return state_->mask; }
std::vector<Plate> Site::plates() const { return {state_->plates.begin(), state_->plates.end()}; }
Site Site::with(const Distribution& distribution) const { return {*state_, distribution}; }

const std::optional<Plate>& Site::particles() const {
  static const std::optional<Plate> none;
  const std::optional<Plate>& particles = state_->graph->particles;
  return particles && state_->plates.contains(*particles) ? particles : none;
}

std::shared_ptr<void>& Site::shared_place(std::type_index type) const {
  return state_->graph->shared[type];
}

const Distribution& Site::family() const {
  const Distribution* plainest = state_->distribution;
  while (const Distribution* plainer = plainest->equivalent()) plainest = plainer;
  return *plainest;
}

bool Site::differentiated() const {
  return internal::has_tangents() ||
         (at::GradMode::is_enabled() &&
          std::ranges::any_of(distribution().parameters(), &at::Tensor::requires_grad));
}

void Site::check_size(double samples) const {
  const int64_t most = state_->graph->owner->max_elements();
  double elements = samples * state_->plates.count();
  for (const at::IntArrayRef shape : {distribution().batch_shape(), distribution().event_shape()}) {
    elements *= static_cast<double>(c10::multiply_integers(shape));
  }
  TORCH_CHECK(elements <= static_cast<double>(most), "sample '", name(), "': ", samples,
              " values for each index of the plates [", state_->plates, "] would be ", elements,
              " elements, past the limit of ", most, "; ",
              state_->plates.count() * samples <= 1 || samples > static_cast<double>(most)
                  ? "draw fewer samples or variables at once; in place of Enumerate, hide the "
                    "variables as a plate and use Marginalize; or raise the graph's max_elements"
                  : internal::way_to_shrink(state_->plates),
              internal::plate_table(internal::tensors_of(distribution(), mask())));
}

std::optional<Plate> Site::sample_plate(int64_t samples) const {
  TORCH_CHECK(samples >= 1, "sample_plate: samples must be at least 1, but is ", samples);
  check_size(static_cast<double>(samples));
  return samples == 1 ? std::nullopt : std::optional(Plate(name(), samples));
}

std::vector<Plate> Site::added_plates(const std::optional<Plate>& samples) const {
  std::vector<Plate> added;
  for (const Plate& plate : state_->plates) {
    if (!state_->parameter_plates.contains(plate) && !internal::is_lanes(plate))
      added.push_back(plate);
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
    internal::IndependentNoise noise(state_->parameter_plates);
    std::optional<ModeScope> scope;
    if (!state_->parameter_plates.empty()) scope.emplace(noise);
    const internal::ByInversion common(internal::has_lanes(state_->parameter_plates));
    value = sampler(shape);
  }
  for (const Plate& plate : internal::plates_of(value)) {
    TORCH_CHECK(state_->parameter_plates.contains(plate) ||
                    state_->parameter_plates.relative(plate) != nullptr,
                "sample '", name(), "': the draw has the plate ", plate, ", which no parameter of ",
                distribution().name(), " has, so its noise may ",
                "be shared along it; keep every tensor that it uses among its parameters");
  }
  const auto hide = [&](const at::Tensor& t) { return wrap(t, added); };
  at::Tensor hidden = hide(value);
  distribution().follow_draw(value, hidden, hide);
  return hidden;
}

at::Tensor Site::sample(const std::optional<Plate>& samples) const {
  if (auto fast = draw_fast(*this, samples, /*scored=*/false)) return std::move(fast->first);
  return draw(samples,
              [&](at::IntArrayRef shape) { return distribution().sample(shape, generator()); });
}

at::Tensor Site::rsample(const std::optional<Plate>& samples) const {
  return draw(samples,
              [&](at::IntArrayRef shape) { return distribution().rsample(shape, generator()); });
}

std::pair<at::Tensor, at::Tensor> Site::sample_with_log_prob(const std::optional<Plate>& samples,
                                                             bool pathwise) const {
  if (auto fast = pathwise ? std::nullopt : draw_fast(*this, samples, /*scored=*/true))
    return state_->scored = std::move(*fast);
  Distribution::ScoredDraw drawn;
  at::Tensor value = draw(samples, [&](at::IntArrayRef shape) {
    drawn = distribution().scored_draw(shape, generator(), pathwise);
    return drawn.value;
  });
  const NoValidation own_draw;
  const internal::Unrounded precise;
  const at::Tensor terms =
      pathwise ? distribution().log_prob_at(drawn.latent.detach()) : drawn.log_prob();
  std::pair scored(std::move(value), total_of(wrap(terms, added_plates(samples))));
  if (!pathwise) state_->scored = scored;
  return scored;
}

at::Tensor Site::sample_stack(int64_t samples) const {
  check_size(static_cast<double>(samples));
  return draw(std::nullopt, [&](at::IntArrayRef shape) {
    return distribution().sample(internal::with_last(shape, samples), generator());
  });
}

at::Tensor Site::uniform(at::IntArrayRef shape, const std::optional<Plate>& samples) const {
  internal::PlateSet all = internal::without_lanes(state_->plates);
  if (samples) all.add(*samples, "sample");
  const std::vector<at::Tensor> parameters = distribution().parameters();
  const at::Device device = parameters.empty() ? at::kCPU : parameters[0].device();
  return wrap(at::rand(all.sizes(shape), generator(), at::device(device).dtype(at::kDouble)),
              {all.begin(), all.end()});
}

at::Tensor Site::log_prob(const at::Tensor& value) const {
  const NoValidation own_draw;
  const internal::Unrounded precise;
  return internal::sum_last(distribution().log_prob(value),
                            std::ssize(distribution().batch_shape()));
}

at::Tensor Site::in_dtype(const at::Tensor& t) const {
  const bool wide =
      std::ranges::count(distribution().parameters(), at::kDouble, &at::Tensor::scalar_type) > 0;
  return t.to(wide ? at::kDouble : at::kFloat);
}

at::Tensor Site::weighted(const at::Tensor& values, const at::Tensor& weights) const {
  TORCH_CHECK(values.defined() && weights.defined() && weights.dim() == 1 && values.dim() > 0 &&
                  values.size(0) == weights.size(0),
              "sample '", name(), "': weights must be a vector, with one for each of the values");
  // Weights that vary over a plate keep a cost from pairing sample i of one index with sample i of
  // another, which are not a joint sample.
  internal::PlateSet all = state_->plates;
  all.add_newest(internal::plates_of(values), "sample");
  at::Tensor spread = in_dtype(weights);
  for (const Plate& plate : all) spread = expand(spread, plate);
  const Plate plate(name(), values.size(0), spread);
  internal::state_of(plate).of_outcomes = true;
  return wrap(values, plate);
}

}  // namespace aleator

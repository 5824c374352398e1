// The methods of `Site` with which an estimator draws.
#include <ATen/ops/rand.h>
#include <c10/util/accumulate.h>

#include <ranges>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/cpu/counts.h"
#include "aleator/stochastic/internal/cpu/draws.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/record/context.h"
#include "aleator/wrapper/tracked/interface/independent_noise.h"
#include "aleator/wrapper/tracked/interface/tensors.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {

using namespace internal;

namespace {

// They draw each index of the plates on its own, and from the parameters as they lie.
bool suits_fast_paths(const Site& site) {
  if (site.state().drawing == nullptr) return false;
  const PlateSet& plates = site.plate_set();
  const auto is_plain = [](const Plate& plate) { return !is_lanes(plate) && !has_ancestor(plate); };
  if (ByInversion::is_on()) return false;
  if (std::ranges::all_of(plates, is_plain)) return true;
  const auto has_followed = [&](const at::Tensor& t) { return plates.includes(plates_of(t)); };
  return !has_lanes(plates) && std::ranges::all_of(site.distribution().parameters(), has_followed);
}

// Of the value, and of its log-probability if it is `scored`; or nullopt.
std::optional<std::pair<at::Tensor, at::Tensor>> draw_fast(const Site& site,
                                                           const std::optional<Plate>& samples,
                                                           bool scored) {
  if (!suits_fast_paths(site)) return std::nullopt;
  PlateSet all = site.state().plates;
  if (samples) all.add(*samples, "sample");
  auto drawn = cpu::draw_counts(site.distribution(), all, site.generator(), scored);
  if (!drawn && scored)
    drawn = cpu::sample_with_log_prob(site.distribution(), all, site.generator());
  if (!drawn) return drawn;
  drawn->first = make_tracked(std::move(drawn->first), all, {});
  if (scored) drawn->second = make_tracked(std::move(drawn->second), all, {});
  return drawn;
}

at::Tensor total_of(const at::Tensor& terms) { return terms.dim() == 0 ? terms : terms.sum(); }

}  // namespace

const PlateSet& Site::drawing_plates() const {
  TORCH_CHECK(state_.drawing != nullptr, "Site: only an estimator may draw at '", name(),
              "'; in a handler, give the site another estimator, and run it");
  return state_.plates;
}

void Site::note_scored(const std::pair<at::Tensor, at::Tensor>& scored) const {
  Drawing& drawing = *state_.drawing;
  if (drawing.distribution == state_.distribution)
    std::tie(drawing.value, drawing.log_prob) = scored;
}

void Site::check_size(double samples) const {
  const int64_t most = max_elements();
  double elements = samples * drawing_plates().count();
  for (const at::IntArrayRef shape : {distribution().batch_shape(), distribution().event_shape()}) {
    elements *= static_cast<double>(c10::multiply_integers(shape));
  }
  TORCH_CHECK(elements <= static_cast<double>(most), "sample '", name(), "': ", samples,
              " values for each index of the plates [", state_.plates, "] would be ", elements,
              " elements, past the limit of ", most, "; ",
              state_.plates.count() * samples <= 1 || samples > static_cast<double>(most)
                  ? "draw fewer samples or variables at once; in place of Enumerate, hide the "
                    "variables as a plate and use Marginalize; or raise the graph's max_elements"
                  : way_to_shrink(state_.plates),
              table());
}

std::optional<Plate> Site::sample_plate(int64_t samples) const {
  TORCH_CHECK(samples >= 1, "sample_plate: samples must be at least 1, but is ", samples);
  check_size(static_cast<double>(samples));
  return samples == 1 ? std::nullopt
                      : std::optional(state_.graph->plate_of_samples(name(), samples));
}

Plate Site::bound_plate(int64_t samples) const {
  for (const Plate& plate : std::views::reverse(drawing_plates())) {
    if (state_of(plate).role == Role::kBound && plate.size() == samples) return plate;
  }
  check_size(static_cast<double>(at_least(1, "bound_plate", "samples", samples)));
  return state_.graph->plate_of_samples(name(), samples, Role::kBound);
}

std::function<Bounds()> Site::bounds(const Plate& plate) const {
  return [owner = state_.graph->owner, plate] { return owner->bounds_over(plate); };
}

std::vector<Plate> Site::added_plates(const std::optional<Plate>& samples) const {
  std::vector<Plate> added;
  for (const Plate& plate : drawing_plates()) {
    if (!state_.parameter_plates.contains(plate) && !is_lanes(plate)) added.push_back(plate);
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
    IndependentNoise noise(state_.parameter_plates);
    std::optional<ModeScope> scope;
    if (!state_.parameter_plates.empty()) scope.emplace(noise);
    const ByInversion common(has_lanes(state_.parameter_plates));
    value = sampler(shape);
  }
  for (const Plate& plate : plates_of(value)) {
    TORCH_CHECK(state_.parameter_plates.contains(plate) ||
                    state_.parameter_plates.relative(plate) != nullptr,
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
  TORCH_CHECK_NOT_IMPLEMENTED(distribution().has_rsample(), distribution().name(),
                              ": has no rsample, because its draws are not differentiable in its ",
                              "parameters; use sample");
  Distribution::ScoredDraw drawn;
  at::Tensor value = draw(samples, [&](at::IntArrayRef shape) {
    drawn = distribution().scored_draw(shape, generator(), /*differentiable=*/true);
    return drawn.value;
  });
  const auto hide = [&](const at::Tensor& t) { return wrap(t, added_plates(samples)); };
  keep_unrounded(value, drawn, hide);
  if (state_.drawing->is_default && !drawn.latent.is_same(drawn.value) && value.requires_grad())
    state_.drawing->latent = hide(drawn.latent.detach());
  return value;
}

std::pair<at::Tensor, at::Tensor> Site::sample_with_log_prob(const std::optional<Plate>& samples,
                                                             bool pathwise) const {
  if (auto fast = pathwise ? std::nullopt : draw_fast(*this, samples, /*scored=*/true)) {
    note_scored(*fast);
    return std::move(*fast);
  }
  Distribution::ScoredDraw drawn;
  at::Tensor value = draw(samples, [&](at::IntArrayRef shape) {
    drawn = distribution().scored_draw(shape, generator(), pathwise);
    return drawn.value;
  });
  keep_unrounded(value, drawn, [&](const at::Tensor& t) { return wrap(t, added_plates(samples)); });
  const NoValidation own_draw;
  const Unrounded precise;
  const at::Tensor terms =
      pathwise ? distribution().log_prob_at(drawn.latent.detach()) : drawn.log_prob();
  std::pair scored(std::move(value), total_of(wrap(terms, added_plates(samples))));
  if (!pathwise) note_scored(scored);
  return scored;
}

at::Tensor Site::sample_stack(int64_t samples) const {
  check_size(static_cast<double>(samples));
  return draw(std::nullopt, [&](at::IntArrayRef shape) {
    return distribution().sample(with_last(shape, samples), generator());
  });
}

at::Tensor Site::uniform(at::IntArrayRef shape, const std::optional<Plate>& samples) const {
  PlateSet all = without_lanes(drawing_plates());
  if (samples) all.add(*samples, "sample");
  const std::vector<at::Tensor> parameters = distribution().parameters();
  const at::Device device = parameters.empty() ? at::kCPU : parameters[0].device();
  return wrap(at::rand(all.sizes(shape), generator(), at::device(device).dtype(at::kDouble)),
              {all.begin(), all.end()});
}

at::Tensor Site::log_prob(const at::Tensor& value) const {
  const NoValidation own_draw;
  const Unrounded precise;
  return sum_last(distribution().log_prob(value), std::ssize(distribution().batch_shape()));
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
  PlateSet all = drawing_plates();
  all.add_newest(plates_of(values), "sample");
  at::Tensor spread = in_dtype(weights);
  for (const Plate& plate : all) spread = expand(spread, plate);
  return wrap(values, state_.graph->plate_of_samples(name(), values.size(0), Role::kOutcomes,
                                                     std::move(spread)));
}

}  // namespace aleator

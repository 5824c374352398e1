#include "aleator/stochastic/links.h"

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/links/conditional.h"
#include "aleator/stochastic/internal/links/reservoir.h"
#include "aleator/stochastic/internal/messages/combinations.h"
#include "aleator/stochastic/internal/record/context.h"

namespace aleator::ext {

using namespace internal;

namespace {

int64_t count_of_weights(std::string_view operation, const at::Tensor& weights) {
  TORCH_CHECK(weights.defined() && weights.dim() == 1 && weights.is_floating_point(), operation,
              ": the weights must be a floating-point vector");
  return weights.size(0);
}

// The neighbours of the main path's draw, as physical tensors: [context..., changes].
Distribution::Neighbours neighbours_of(const Distribution& family, const at::Tensor& drawn,
                                       const PlateSet& context) {
  return family.neighbours(drawn, [&](const at::Tensor& t, at::IntArrayRef trailing) {
    c10::DimVector shape(family.batch_shape());
    shape.append(trailing.begin(), trailing.end());
    c10::DimVector flattened = context.sizes(c10::multiply_integers(family.batch_shape()));
    flattened.append(trailing.begin(), trailing.end());
    const at::Tensor main = aligned(follow(main_path(t), context), context, std::ssize(shape));
    const c10::DimVector whole = context.sizes(shape);
    return (main.sizes() == at::IntArrayRef(whole) ? main : main.expand(whole)).reshape(flattened);
  });
}

}  // namespace

Plate resampled(const Site& site, const std::string& name, const at::Tensor& weights) {
  const int64_t size = count_of_weights("resampled", weights);
  return Resampled::plate(
      std::make_shared<Resampled>(std::nullopt, Descent()),
      {.name = name, .size = size, .weights = weights, .owner = site.state().graph->owner});
}

Plate resampled(const Plate& previous, const at::Tensor& parents, const at::Tensor& weights) {
  const int64_t size = count_of_weights("resampled", weights);
  TORCH_CHECK(link_of(previous) != nullptr && !is_conditional(previous) && !is_lanes(previous) &&
                  state_of(previous).role == Role::kOutcomes,
              "resampled: previous must be a plate that resampled() made, but is ", previous);
  TORCH_CHECK(
      parents.defined() && parents.scalar_type() == at::kLong && parents.sizes().equals(size),
      "resampled: parents must be an int64 vector, with one index for each weight");
  return Resampled::plate(std::make_shared<Resampled>(previous, Descent{parents}),
                          {.name = previous.name(),
                           .size = size,
                           .weights = weights,
                           .owner = state_of(previous).owner});
}

at::Tensor marginalized(const Site& site, const at::Tensor& values, const at::Tensor& p,
                        const at::Tensor& log_p) {
  const int64_t size = count_of_weights("marginalized", p);
  TORCH_CHECK(count_of_weights("marginalized", log_p) == size && values.defined() &&
                  values.dim() > 0 && values.size(0) == size,
              "marginalized: p and log_p must have one element for each of the values");
  const at::Tensor weights = follow(p, site.plate_set());
  const auto link = std::make_shared<Conditional>(plates_of(weights), site.plate_set());
  link->may_be_zero = is_variable(p) && has_plain_probs(site.family());
  link->is_shared_on_purpose = site.state().states_plates;
  link->log_probabilities = follow(log_p, site.plate_set());
  link->mask = site.mask();
  const Plate plate(PlateSpec{.name = site.name(),
                              .size = size,
                              .role = Role::kOutcomes,
                              .weights = weights,
                              .link = link,
                              .owner = site.state().graph->owner,
                              .occurrence = site.occurrence()});
  // The newest plate comes last, as the outcomes do already.
  return fresh_result(physical_of(values), plates_with(values, plate, "sample"),
                      dependence_of(values));
}

at::Tensor with_lanes(const Site& site, int64_t lanes, const Distribution& family,
                      const at::Tensor& drawn) {
  const PlateSet& plates = site.plate_set();
  check_combination("sample", site.name(), {Combination::Action::kAddLanes, plates});
  // A draw for all the data and one for each datum have separate lanes, or the first would come to
  // differ between the data.
  const PlateSet context = without_lanes(plates);
  using Key = std::tuple<std::vector<uint64_t>, int64_t, at::DeviceType, at::DeviceIndex>;
  Key key({}, at_least(1, "with_lanes", "lanes", lanes), drawn.device().type(),
          drawn.device().index());
  for (const Plate& plate : context) std::get<0>(key).push_back(plate.id());
  std::shared_ptr<Reservoir>& found = site.shared<std::map<Key, std::shared_ptr<Reservoir>>>()[key];
  site.check_size(found && found->is_among(plates) ? 1 : static_cast<double>(lanes) + 1);
  if (!found)
    found = std::make_shared<Reservoir>(context, lanes, drawn.device(), site.state().graph->owner);

  return found->offer(drawn, neighbours_of(family, drawn, context), site.generator());
}

}  // namespace aleator::ext

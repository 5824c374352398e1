#include "aleator/stochastic/estimators/marginalize.h"

#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/one_hot_categorical.h"
#include "aleator/stochastic/finite_support.h"
#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/stochastic/internal/masks.h"
#include "aleator/wrapper/tracked/internal/tensor/conditional.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"

namespace aleator {
namespace {

// Unlike other draws, it is not made for each index of all the site's plates.
void check_table_size(const Site& site, const FiniteSupport& support) {
  internal::PlateSet plates = site.state().parameter_plates;
  plates.add(internal::plates_of(site.mask()), "sample");
  const double elements = plates.count() * support.size() * static_cast<double>(support.variables());
  const int64_t most = site.state().graph->owner->max_elements();
  TORCH_CHECK(elements <= static_cast<double>(most), "sample '", site.name(), "': a table of its ",
              support.size(), " joint outcomes for each index of the plates [", plates,
              "] would be ", elements, " elements, past the limit of ", most, "; ",
              support.variables() > 1
                  ? "draw its variables one by one, hide them as a plate with independent(), or "
                    "raise the graph's max_elements"
                  : "merge() the draws that it depends on into one state, draw it with "
                    "ScoreFunction, or raise the graph's max_elements");
}

// The probability of each outcome, and its logarithm.
std::pair<at::Tensor, at::Tensor> tables_of(const Site& site, const FiniteSupport& support,
                                            const at::Tensor& outcomes) {
  const auto* one_hot = dynamic_cast<const OneHotCategorical*>(&site.family());
  const auto* categorical = one_hot != nullptr ? &one_hot->categorical()
                                               : dynamic_cast<const Categorical*>(&site.family());
  if (categorical != nullptr && categorical->batch_shape().empty())
    return {categorical->chances().p(), categorical->chances().log_p()};
  return {site.in_dtype(support.prob(outcomes)), site.in_dtype(support.log_prob(outcomes))};
}

}  // namespace

Draw Marginalize::draw(const Site& site) const {
  if (c10::multiply_integers(site.family().batch_shape()) == 0) return {.value = site.sample({})};
  const FiniteSupport support(site, "Marginalize");
  check_table_size(site, support);
  const at::Tensor outcomes = support.all_outcomes();
  auto [p, log_p] = tables_of(site, support, outcomes);
  if (site.mask().defined()) {
    p = internal::detached_outside(p, site.mask());
    log_p = internal::detached_outside(log_p, site.mask());
  }
  auto conditional = std::make_shared<internal::Conditional>();
  conditional->parents = internal::plates_of(p);
  conditional->context = site.state().plates.where(std::not_fn(&internal::is_conditional));
  conditional->log_weights = internal::spread(log_p, conditional->parents);
  conditional->mask = site.mask();
  conditional->occurrence = site.occurrence();
  const Plate plate(site.name(), outcomes.size(0), p);
  internal::make_conditional(plate, std::move(conditional));
  return {.value = internal::hide_dims(support.shared_values(outcomes), plate, "sample"),
          .exact = true};
}

}  // namespace aleator

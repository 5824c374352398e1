#include "aleator/stochastic/estimators/marginalize.h"

#include <c10/util/accumulate.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/finite_support.h"
#include "aleator/stochastic/links.h"

namespace aleator {
namespace {

// Unlike other draws, it is not made for each index of all the site's plates.
void check_table_size(const Site& site, const FiniteSupport& support) {
  ext::PlateSet plates = ext::plates_of(site.mask());
  for (const at::Tensor& t : site.distribution().parameters())
    plates.add_newest(ext::plates_of(t), "sample");
  const double elements =
      plates.count() * support.size() * static_cast<double>(support.variables());
  const int64_t most = site.max_elements();
  TORCH_CHECK(elements <= static_cast<double>(most), "sample '", site.name(), "': a table of its ",
              support.size(), " joint outcomes for each index of the plates [", plates,
              "] would be ", elements, " elements, past the limit of ", most, "; ",
              support.variables() > 1
                  ? "draw its variables one by one, hide them as a plate with independent(), or "
                    "raise the graph's max_elements"
                  : "merge() the draws that it depends on into one state, draw it with "
                    "ScoreFunction, or raise the graph's max_elements");
}

// Each has a first dimension for the outcomes.
struct Tables {
  at::Tensor values;
  at::Tensor p;
  at::Tensor log_p;
};

// A single choice of a class has its tables at hand.
Tables tables_of(const Distribution& family, const Site& site, const FiniteSupport& support) {
  const Distribution* one_hot = family.hot_index();
  const ClassProbabilities* table = (one_hot != nullptr ? *one_hot : family).class_table();
  if (table == nullptr || !family.batch_shape().empty()) {
    const at::Tensor outcomes = support.all_outcomes();
    return {support.shared_values(outcomes), site.in_dtype(support.prob(outcomes)),
            site.in_dtype(support.log_prob(outcomes))};
  }
  const at::Tensor log_p = table->log_p();
  const bool are_numbers = one_hot == nullptr && ext::known_finite(log_p);
  return {are_numbers ? ext::counting(support.classes(), log_p)
                      : support.shared_values(support.all_outcomes()),
          table->p(), log_p};
}

}  // namespace

Draw Marginalize::draw(const Site& site) const {
  const Distribution& family = site.family();
  if (c10::multiply_integers(family.batch_shape()) == 0) return {.value = site.sample({})};
  const FiniteSupport support(site, "Marginalize");
  check_table_size(site, support);
  const auto [values, p, log_p] = tables_of(family, site, support);
  return {.value = ext::marginalized(site, values, p, log_p), .exact = true};
}

}  // namespace aleator

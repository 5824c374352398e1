#include "aleator/stochastic/estimators/stochastic_beam_search.h"

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/estimators/internal/beams.h"
#include "aleator/stochastic/finite_support.h"
#include "aleator/stochastic/links.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

// One sequence of a graph, so far.
struct Search {
  internal::Beams beams;
  Plate plate;
  // For each beam; undefined without an end token.
  at::Tensor ended;
};

}  // namespace

StochasticBeamSearch::StochasticBeamSearch(Options options) : options_(std::move(options)) {
  ext::at_least(1, "StochasticBeamSearch", "samples", options_.samples);
  ext::at_least(0, "StochasticBeamSearch", "end_token", options_.end_token.value_or(0));
}

Draw StochasticBeamSearch::draw(const Site& site) const {
  const FiniteSupport support(site, "StochasticBeamSearch");
  const std::optional<int64_t> end = options_.end_token;
  TORCH_CHECK(
      !end || (support.variables() == 1 && *end < support.classes()), "sample '", site.name(),
      "': an end_token must be a class of a single variable, but this draw has ",
      support.variables(), " of ", support.classes(), " classes; hide a batch with independent()");
  auto& searches = site.shared<std::map<std::string, Search>>();
  const auto found = searches.find(options_.sequence);
  const Search* search = found != searches.end() ? &found->second : nullptr;

  at::Tensor log_p =
      internal::over_site(support.log_p(), site, search != nullptr ? &search->plate : nullptr);
  TORCH_CHECK(search == nullptr || search->plate.weights().device() == log_p.device(), "sample '",
              site.name(), "': this step of the beam search is on ", log_p.device(),
              ", and the one before is not; move its parameters to that device");
  const double before = search != nullptr ? static_cast<double>(search->plate.size()) : 1;
  const double after = std::min(static_cast<double>(options_.samples), before * support.size());
  site.check_size(search != nullptr ? after / before : after);
  log_p = search == nullptr
              ? log_p.unsqueeze(0)
              : ext::revealed(expand(log_p, search->plate), search->plate, "beam search");
  const bool may_have_ended = end && search != nullptr && search->ended.defined();
  if (may_have_ended) {
    const at::Tensor only_end =
        (ext::counting(support.classes(), log_p) == *end).to(log_p.scalar_type()).log();
    log_p = at::where(search->ended.view({-1, 1, 1}), only_end, log_p);
  }

  internal::Beams beams =
      search != nullptr ? search->beams : internal::Beams(log_p, site.generator());
  const auto [parents, outcomes] = beams.extend(log_p, options_.samples, site.generator());
  const at::Tensor values = support.values(outcomes);
  const at::Tensor weights = site.in_dtype(beams.unordered_weights());
  const Plate plate = search != nullptr ? ext::resampled(search->plate, parents, weights)
                                        : ext::resampled(site, options_.sequence, weights);
  // A step of another kind, without the token, lies between steps that have it.
  at::Tensor ended = search != nullptr && search->ended.defined() ? search->ended.gather(0, parents)
                                                                  : at::Tensor();
  if (end) ended = outcomes.squeeze(1) == *end;
  searches.insert_or_assign(options_.sequence, Search{std::move(beams), plate, std::move(ended)});
  return {.value = wrap(values, plate)};
}

}  // namespace aleator

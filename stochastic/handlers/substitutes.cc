#include "aleator/stochastic/handlers/substitutes.h"

namespace aleator {

Substitution::Substitution(const char* operation, Substitutes values)
    : operation_(operation), values_(std::move(values)) {
  for (const auto& [name, given] : values_) {
    const auto all =
        std::visit([](const auto& some) { return c10::ArrayRef<at::Tensor>(some); }, given);
    TORCH_CHECK(std::ranges::all_of(all, &at::Tensor::defined), operation_, ": a value of '", name,
                "' is undefined; leave the name out to have it drawn");
  }
}

at::Tensor Substitution::handle(const Site& site) {
  const auto found = site.is_drawn() && site.kind() != SiteKind::kGiven ? values_.find(site.name())
                                                                        : values_.end();
  if (found == values_.end()) return site.run();
  const auto* list = std::get_if<std::vector<at::Tensor>>(&found->second);
  const size_t turn = drawn_[site.name()]++;
  TORCH_CHECK(list == nullptr || turn < list->size(), operation_, ": the list for '", site.name(),
              "' has ", turn, " values, but there are more draws of that name; give one for each");
  if (site.value().defined()) return site.run();
  return substituted(site, list != nullptr ? (*list)[turn] : std::get<at::Tensor>(found->second))
      .run();
}

void Substitution::finish() {
  for (const auto& [name, given] : values_) {
    const auto* list = std::get_if<std::vector<at::Tensor>>(&given);
    TORCH_CHECK(list != nullptr || drawn_[name] > 0, operation_, ": '", name,
                "' was never drawn; give only the names of graph.sample calls in the block");
    TORCH_CHECK(list == nullptr || drawn_[name] == list->size(), operation_, ": the list for '",
                name, "' has ", list->size(), " values, but it was drawn ", drawn_[name],
                " times; give one for each draw");
  }
}

}  // namespace aleator

#include "aleator/wrapper/tracked/internal/batching/rules/rules.h"

#include "aleator/wrapper/tracked/internal/batching/rules/pointwise.h"
#include "aleator/wrapper/tracked/internal/batching/tiers.h"

namespace aleator::internal {

void RuleTable::add(Rule rule, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) rules_.emplace(name, rule);
}

Rule RuleTable::find(const Call& call) const {
  const auto found = rules_.find(aten_name(call));
  return found == rules_.end() ? nullptr : found->second;
}

std::optional<Values> run_direct(const PlatedCall& call) {
  static const RuleTable* const table = [] {
    auto* rules = new RuleTable();
    add_dimension_rules(*rules);
    add_shape_rules(*rules);
    add_lookup_rules(*rules);
    add_product_rules(*rules);
    add_layer_rules(*rules);
    add_loss_rules(*rules);
    return rules;
  }();
  const Rule rule = is_pointwise(call) ? &run_pointwise : table->find(call);
  if (rule == nullptr) return std::nullopt;
  return unless_refused([&] { return rule(call); });
}

}  // namespace aleator::internal

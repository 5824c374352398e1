// The first tier of Note [Three tiers]: direct rules, one family a file.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <initializer_list>

#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

// Returns physical results with all the call's plates, or nullopt to leave it to the next tier. It
// must not succeed where one sample would fail.
using Rule = std::optional<Values> (*)(const PlatedCall& call);

class RuleTable {
 public:
  // `names` lack "aten::", and cover every overload that changes no argument.
  void add(Rule rule, std::initializer_list<std::string_view> names);
  // Null if there is none.
  Rule find(const Call& call) const;

 private:
  absl::flat_hash_map<std::string_view, Rule> rules_;
};

void add_dimension_rules(RuleTable& table);
void add_shape_rules(RuleTable& table);
void add_lookup_rules(RuleTable& table);
void add_product_rules(RuleTable& table);
void add_layer_rules(RuleTable& table);
void add_loss_rules(RuleTable& table);

}  // namespace aleator::internal

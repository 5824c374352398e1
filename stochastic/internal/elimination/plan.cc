#include "aleator/stochastic/internal/elimination/plan.h"

#include <absl/container/flat_hash_map.h>

#include <set>

#include "aleator/dispatch/internal/host.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator::internal {
namespace {

// The first does well on chains and trees. On a grid, the order of the program can do better.
enum class Order : uint8_t { kSmallestFirst, kOldestFirst, kNewestFirst };

[[noreturn]] void refuse_table(const PlateSet& plates, std::string_view operation, int64_t limit) {
  TORCH_CHECK(false, operation, ": summing out the marginalized draws needs a table of ",
              plates.count(), " elements, over the plates [", plates, "], past the limit of ",
              limit,
              "; draw some of these with ScoreFunction, merge() them into one state as they are ",
              "drawn, or raise the graph's max_elements");
}

// Tensor variable elimination (Obermeyer et al., 2019): variables that are chosen for each datum go
// before those that the data share.
class Planner {
 public:
  Planner(const std::vector<Factor>& factors, const Query& query, Order order)
      : query_(&query), order_(order) {
    for (const Factor& factor : factors) add_scope(factor.scope(), factor.target);
    for (auto& [id, variable] : variables_) rank(variable);
  }

  // Nullopt if a table would be too large, and then `too_large` has its plates.
  std::optional<std::vector<PlannedStep>> run(PlateSet& too_large) {
    std::vector<PlannedStep> steps;
    while (!queue_.empty()) {
      host.check_interrupt();
      auto [step, largest, result] =
          step_for(variables_.find(std::get<2>(*queue_.begin()))->second);
      if (query_->is_data) check_nested(step, result);
      if (largest.count() > static_cast<double>(query_->max_elements)) {
        too_large = largest;
        return std::nullopt;
      }
      for (const size_t input : step.inputs) {
        for_each_variable(scopes_[input].first, [&](Variable& v) { v.factors.erase(input); });
      }
      for_each_variable(step.gone, [&](const Variable& gone) { queue_.erase(gone.rank); });
      add_scope(result, std::nullopt);
      for_each_variable(result, [&](Variable& neighbour) { rank(neighbour); });
      steps.push_back(std::move(step));
    }
    return steps;
  }

 private:
  using Rank = std::tuple<int64_t, double, uint64_t>;
  struct Variable {
    Plate plate;
    PlateSet data;
    std::set<size_t> factors;
    Rank rank;
  };
  struct Candidate {
    PlannedStep step;
    PlateSet largest;
    PlateSet result;
  };

  template <class Visit>
  void for_each_variable(const PlateSet& plates, Visit visit) {
    for (const Plate& plate : plates) {
      if (const auto found = variables_.find(plate.id()); found != variables_.end())
        visit(found->second);
    }
  }

  void add_scope(const PlateSet& scope, const std::optional<Plate>& target) {
    for (const Plate& plate : scope) {
      if (!is_summed_out(plate) || query_->kept.contains(plate)) continue;
      auto found = variables_.find(plate.id());
      if (found == variables_.end()) {
        Variable variable{plate, query_->is_data ? query_->data_context(plate) : PlateSet()};
        found = variables_.emplace(plate.id(), std::move(variable)).first;
      }
      found->second.factors.insert(scopes_.size());
    }
    scopes_.emplace_back(scope, target);
  }

  void rank(Variable& variable) {
    // Or a variable above a whole chain would be measured in full at each step of that chain.
    constexpr size_t kManyFactors = 64;
    double cost = 0;
    if (order_ == Order::kNewestFirst) {
      cost = -static_cast<double>(variable.plate.id());
    } else if (order_ == Order::kSmallestFirst) {
      cost = variable.factors.size() > kManyFactors ? kInf : step_for(variable).largest.count();
    }
    queue_.erase(variable.rank);
    variable.rank = {-variable.data.size(), cost, variable.plate.id()};
    queue_.insert(variable.rank);
  }

  Candidate step_for(const Variable& variable) {
    PlannedStep step{{variable.factors.begin(), variable.factors.end()}, {}, variable.data};
    PlateSet all = variable.data;
    PlateSet targets;
    for (const size_t input : step.inputs) {
      all.add(scopes_[input].first, query_->operation);
      if (scopes_[input].second) targets.add(*scopes_[input].second, query_->operation);
    }
    if (query_->is_data) {
      all = all.where([&](const Plate& plate) {
        return !query_->is_data(plate) || variable.data.contains(plate);
      });
    }
    // A variable that no other factor has goes along for free.
    for_each_variable(all, [&](const Variable& other) {
      if (other.data == variable.data && other.factors.size() <= variable.factors.size() &&
          std::ranges::includes(variable.factors, other.factors)) {
        step.gone.add(other.plate, query_->operation);
      }
    });
    const PlateSet product = all.without(targets);
    const PlateSet result = all.without(step.gone);
    return {std::move(step), product.count() >= result.count() ? product : result, result};
  }

  void check_nested(const PlannedStep& step, const PlateSet& result) {
    for_each_variable(result, [&](const Variable& other) {
      TORCH_CHECK(step.data.includes(other.data), query_->operation, ": '", step.gone[0].name(),
                  "' is marginalized for each index of [", step.data, "], and '",
                  other.plate.name(), "' for each of [", other.data,
                  "]; evidence joins the two across those plates, which cannot be eliminated ",
                  "exactly; draw one of them with ScoreFunction");
    });
  }

  const Query* query_;
  Order order_;
  // The plates and the target of each factor and result.
  std::vector<std::pair<PlateSet, std::optional<Plate>>> scopes_;
  absl::flat_hash_map<uint64_t, Variable> variables_;
  std::set<Rank> queue_;
};

}  // namespace

std::vector<PlannedStep> plan(const std::vector<Factor>& factors, const Query& query) {
  std::optional<PlateSet> first_failure;
  for (const Order order : {Order::kSmallestFirst, Order::kOldestFirst, Order::kNewestFirst}) {
    PlateSet too_large;
    if (auto steps = Planner(factors, query, order).run(too_large)) return std::move(*steps);
    if (!first_failure) first_failure = too_large;
  }
  refuse_table(*first_failure, query.operation, query.max_elements);
}

void check_table(const PlateSet& plates, std::string_view operation, int64_t max_elements) {
  if (plates.count() > static_cast<double>(max_elements))
    refuse_table(plates, operation, max_elements);
}

}  // namespace aleator::internal

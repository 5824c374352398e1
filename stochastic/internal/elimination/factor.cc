#include "aleator/stochastic/internal/elimination/factor.h"

#include <ATen/ops/full.h>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/cpu/chain_step.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

PlateSet both_of(PlateSet a, const PlateSet& b) {
  a.add(b, "Marginalize");
  return a;
}

c10::DimVector dims_of(const PlateSet& some, const PlateSet& all) {
  c10::DimVector dims;
  for (const Plate& plate : some) dims.push_back(all.position(plate));
  return dims;
}

// As `aligned`.
at::Tensor lined_up(const Factor& factor, const PlateSet& all) {
  if (factor.plates.empty() || all.position(factor.plates[0]) + factor.plates.size() == all.size())
    return factor.table;
  c10::DimVector sizes;
  for (const Plate& plate : all) sizes.push_back(factor.plates.contains(plate) ? plate.size() : 1);
  return factor.table.view(sizes);
}

at::Tensor in_sizes(const at::Tensor& t, at::IntArrayRef sizes) {
  return t.sizes() == sizes ? t : t.reshape(sizes);
}

// The reverse of `grouped`.
Factor ungrouped(const at::Tensor& table, std::initializer_list<const PlateSet*> groups) {
  Factor factor;
  c10::SmallVector<Plate, 4> order;
  c10::DimVector sizes;
  for (const PlateSet* group : groups) {
    factor.plates.add(*group, "Marginalize");
    order.append(group->begin(), group->end());
    sizes.append(group->sizes());
  }
  factor.table = in_sizes(table, sizes);
  const c10::DimVector dims = order_of(order, factor.plates, std::ssize(sizes));
  if (!std::ranges::is_sorted(dims)) factor.table = unpermute(factor.table, dims);
  return factor;
}

Factor summed(const Factor& factor, const PlateSet& gone) {
  if (gone.empty()) return factor;
  return {factor.table.sum(dims_of(gone, factor.plates)), factor.plates.without(gone)};
}

// The largest value over these plates, with no gradient; 0 where all are -inf.
Factor largest_of(const Factor& factor, const PlateSet& over) {
  const at::Tensor table = factor.table.detach();
  const at::Tensor largest = over.empty() ? table : table.amax(dims_of(over, factor.plates));
  return {on_host_in(largest, kFinite) ? largest : largest.nan_to_num(0, 0, 0),
          factor.plates.without(over)};
}

Factor less(const Factor& factor, const Factor& part) {
  return {factor.table.sub(lined_up(part, factor.plates)), factor.plates};
}

// The sum of the product of two tables, without making that product.
Factor matrix_product(Factor a, Factor b, const PlateSet& gone) {
  const PlateSet only_in_b = gone.without(a.plates);
  a = summed(a, gone.without(b.plates));
  b = summed(b, only_in_b);
  // A table that only counts a merge's paths has no dtype of its own.
  if (a.table.dtype() != b.table.dtype()) {
    const at::ScalarType dtype = c10::promoteTypes(a.table.scalar_type(), b.table.scalar_type());
    a.table = a.table.to(dtype);
    b.table = b.table.to(dtype);
  }
  const PlateSet rows = a.plates.without(b.plates);
  const PlateSet columns = b.plates.without(a.plates);
  const PlateSet batch = a.plates.without(rows).without(gone);
  const PlateSet inner = a.plates.without(rows).without(batch);
  if (batch.empty()) {
    return ungrouped(grouped(a.table, a.plates, {&rows, &inner})
                         .mm(grouped(b.table, b.plates, {&inner, &columns})),
                     {&rows, &columns});
  }
  return ungrouped(grouped(a.table, a.plates, {&batch, &rows, &inner})
                       .bmm(grouped(b.table, b.plates, {&batch, &inner, &columns})),
                   {&batch, &rows, &columns});
}

// Below this, a term of a sum of exponentials may have underflowed, or its second derivative
// overflow.
double least_safe_sum(const at::Tensor& like) {
  return like.scalar_type() == at::kDouble ? 1e-100 : 1e-15;
}

// The commonest step: a table from `gone` to other variables, and factors on `gone` and some data.
std::optional<Factor> as_chain_step(const std::vector<Factor>& factors, const PlateSet& gone,
                                    std::vector<Factor>& shifts) {
  const auto table = std::ranges::find_if(factors, [&](const Factor& factor) {
    return factor.probabilities.defined() && factor.plates != gone;
  });
  if (table == factors.end() || factors.size() < 2 || !table->table.is_cpu()) return std::nullopt;
  const PlateSet& plates = factors[table == factors.begin() ? 1 : 0].plates;
  const PlateSet rows = plates.without(gone);
  const PlateSet columns = table->plates.without(gone);
  const auto fits = [&](const Factor& factor) {
    return !factor.target && factor.plates.includes(gone) &&
           (&factor == &*table || factor.plates == plates);
  };
  if (!std::ranges::all_of(factors, fits) || std::ranges::any_of(rows, &is_summed_out) ||
      !std::ranges::all_of(columns, &is_summed_out)) {
    return std::nullopt;
  }
  c10::SmallVector<at::Tensor, 3> terms;
  for (const Factor& factor : factors) {
    if (&factor != &*table) terms.push_back(grouped(factor.table, plates, {&rows, &gone}));
  }
  const std::optional<cpu::ChainStep> step =
      cpu::chain_step(terms, grouped(table->table, table->plates, {&gone, &columns}),
                      grouped(table->probabilities, table->plates, {&gone, &columns}),
                      least_safe_sum(table->table));
  if (!step) return std::nullopt;
  shifts.push_back(ungrouped(step->shift, {&rows}));
  return ungrouped(step->result, {&rows, &columns});
}

// By a matrix product of exponentials; nullopt if a sum is not safe.
std::optional<Factor> log_matrix_product(const Factor& a, const Factor& b, const PlateSet& gone,
                                         std::vector<Factor>& shifts) {
  const size_t known = shifts.size();
  const auto exponential = [&](const Factor& factor) -> Factor {
    if (factor.probabilities.defined()) return {factor.probabilities, factor.plates};
    const Factor& shift = shifts.emplace_back(largest_of(factor, factor.variables()));
    return {less(factor, shift).table.exp_(), factor.plates};
  };
  Factor left = exponential(a);
  const Factor product = matrix_product(std::move(left), exponential(b), gone);
  if (always_in(product.table, {least_safe_sum(product.table), kInf, true, false}))
    return Factor{product.table.log(), product.plates};
  shifts.resize(known);
  return std::nullopt;
}

at::Tensor logarithm(const at::Tensor& sums) {
  return on_host_in(sums, kPositive) ? sums.log() : log_of(sums);
}

// `largest`, which has no gradient, less its own largest value over its variables.
Factor normalised(const Factor& largest, std::vector<Factor>& shifts) {
  return less(largest, shifts.emplace_back(largest_of(largest, largest.variables())));
}

Factor reduced(const Factor& product, const PlateSet& gone, Semiring semiring,
               std::vector<Factor>& shifts) {
  if (gone.empty() || semiring == Semiring::kSum) return summed(product, gone);
  const Factor largest{product.table.detach().amax(dims_of(gone, product.plates)),
                       product.plates.without(gone)};
  if (semiring == Semiring::kMax) return normalised(largest, shifts);
  const Factor finite = largest_of(largest, {});
  const at::Tensor sums = summed({less(product, finite).table.exp_(), product.plates}, gone).table;
  if (largest.variables().empty()) {
    shifts.push_back(finite);
    return {logarithm(sums), largest.plates};
  }
  return {logarithm(sums).add(normalised(largest, shifts).table), largest.plates};
}

// Sums `product` over `gone`, apart for each index that the maps give their targets.
Factor scattered(const Factor& product, const std::vector<Factor>& maps, const PlateSet& gone,
                 Semiring semiring, std::vector<Factor>& shifts) {
  const PlateSet batch = product.plates.without(gone);
  const PlateSet inner = product.plates.without(batch);
  PlateSet targets;
  at::Tensor index;
  for (const Factor& map : maps) {
    targets.add(*map.target, "merge");
    const at::Tensor own = lined_up(map, product.plates);
    index = index.defined() ? own.add(index, map.target->size()) : own;
  }
  const at::Tensor terms = grouped(product.table, product.plates, {&batch, &inner});
  index = grouped(index.expand(product.plates.sizes()), product.plates, {&batch, &inner});
  const auto filled = [&](double value) {
    return terms.new_full({terms.size(0), static_cast<int64_t>(targets.count())}, value);
  };
  const auto factor = [&](const at::Tensor& table) { return ungrouped(table, {&batch, &targets}); };
  if (semiring == Semiring::kSum) return factor(filled(0).scatter_add(1, index, terms));
  const at::Tensor largest = filled(-kInf).scatter_reduce(1, index, terms.detach(), "amax");
  Factor rest = normalised(factor(largest), shifts);
  if (semiring == Semiring::kMax) return rest;
  const at::Tensor shares = terms.sub(largest.nan_to_num(0, 0, 0).gather(1, index)).exp();
  return multiply(factor(logarithm(filled(0).scatter_add(1, index, shares))), rest, semiring);
}

void multiply_smallest_pair(std::vector<Factor>& factors, Semiring semiring) {
  std::tuple<double, size_t, size_t> best = {kInf, 0, 1};
  for (size_t i = 0; i < factors.size(); ++i) {
    for (size_t j = i + 1; j < factors.size(); ++j)
      best = std::min(best, {both_of(factors[i].plates, factors[j].plates).count(), i, j});
  }
  const auto [size, i, j] = best;
  factors[i] = multiply(factors[i], factors[j], semiring);
  factors.erase(factors.begin() + static_cast<int64_t>(j));
  absorb(factors, semiring);
}

}  // namespace

Factor Factor::of(const at::Tensor& t) { return {physical_of(t), plates_of(t)}; }

Factor Factor::of_plate(const Plate& plate, Semiring semiring) {
  if (is_merged(plate)) return {conditional_of(plate)->index, parents_of(plate), plate};
  const Conditional* conditional = semiring == Semiring::kSum ? nullptr : conditional_of(plate);
  Factor factor = of(conditional != nullptr ? conditional->log_probabilities : plate.weights());
  if (conditional != nullptr) factor.probabilities = spread(plate.weights(), factor.plates);
  factor.plates.add(plate, "Marginalize");
  return factor;
}

at::Tensor Factor::tensor() const { return make_tracked(table, plates, {}); }

PlateSet Factor::scope() const {
  PlateSet all = plates;
  if (target) all.add(*target, "merge");
  return all;
}

Factor Factor::spread_over(const PlateSet& more) const {
  if (plates.includes(more)) return *this;
  const PlateSet all = both_of(plates, more);
  return {lined_up(*this, all).expand(all.sizes()), all, target};
}

Factor Factor::at(const Plate& plate, const Factor& index) const {
  Factor result = of(picked(tensor(), plate, index.tensor()));
  result.target = target;
  return result;
}

at::Tensor grouped(const at::Tensor& table, const PlateSet& plates,
                   std::initializer_list<const PlateSet*> groups) {
  c10::DimVector order;
  c10::DimVector sizes;
  for (const PlateSet* group : groups) {
    order.append(dims_of(*group, plates));
    sizes.push_back(static_cast<int64_t>(group->count()));
  }
  return in_sizes(std::ranges::is_sorted(order) ? table : table.permute(order), sizes);
}

Factor multiply(const Factor& a, const Factor& b, Semiring semiring) {
  PlateSet all = both_of(a.plates, b.plates);
  const at::Tensor left = lined_up(a, all);
  const at::Tensor right = lined_up(b, all);
  return {semiring == Semiring::kSum ? left.mul(right) : left.add(right), std::move(all)};
}

void absorb(std::vector<Factor>& factors, Semiring semiring) {
  std::ranges::stable_sort(factors, {}, [](const Factor& factor) { return factor.plates.size(); });
  std::vector<Factor> left;
  for (auto factor = factors.begin(); factor != factors.end(); ++factor) {
    const auto larger = std::find_if(factor + 1, factors.end(), [&](const Factor& other) {
      return !factor->target && !other.target && other.plates.includes(factor->plates);
    });
    if (larger == factors.end()) {
      left.push_back(std::move(*factor));
    } else {
      *larger = multiply(*larger, *factor, semiring);
    }
  }
  factors = std::move(left);
}

std::vector<Factor> substitute_targets(std::vector<Factor>& factors) {
  if (std::ranges::none_of(factors, [](const Factor& factor) { return factor.target.has_value(); }))
    return {};
  for (const Factor& map : factors) {
    for (Factor& other : factors) {
      if (map.target && other.plates.contains(*map.target)) other = other.at(*map.target, map);
    }
  }
  const auto rest =
      std::ranges::stable_partition(factors, [](const Factor& factor) { return !factor.target; });
  std::vector<Factor> maps(rest.begin(), rest.end());
  factors.erase(rest.begin(), rest.end());
  std::ranges::sort(maps, {}, [](const Factor& map) { return map.target->id(); });
  return maps;
}

Factor contract(std::vector<Factor> factors, const PlateSet& gone, Semiring semiring,
                std::vector<Factor>& shifts) {
  if (semiring == Semiring::kLogSum) {
    if (std::optional<Factor> step = as_chain_step(factors, gone, shifts)) return std::move(*step);
  }
  std::vector<Factor> maps = substitute_targets(factors);
  PlateSet all;
  for (const Factor& map : maps) all.add(map.plates, "merge");
  if (factors.empty()) {
    const at::TensorOptions options = maps[0].table.options().dtype(at::kFloat);
    factors.push_back({at::full({}, semiring == Semiring::kSum ? 1 : 0, options)});
  }
  std::erase_if(maps, [&](const Factor& map) { return gone.contains(*map.target); });
  absorb(factors, semiring);
  while (factors.size() > 2) multiply_smallest_pair(factors, semiring);

  const PlateSet present = both_of(factors[0].plates, factors.back().plates);
  const PlateSet summed_out = gone.without(gone.without(present));
  if (factors.size() == 2 && maps.empty() && !summed_out.empty()) {
    const auto& [a, b] = std::tie(factors[0], factors[1]);
    std::optional<Factor> result;
    if (semiring == Semiring::kSum) {
      result = matrix_product(a, b, summed_out);
    } else if (semiring == Semiring::kLogSum && a.table.is_cpu()) {
      result = log_matrix_product(a, b, summed_out, shifts);
    }
    if (result) return result->spread_over(all.without(gone));
  }
  const Factor product =
      factors.size() == 1 ? factors[0] : multiply(factors[0], factors[1], semiring);
  return maps.empty()
             ? reduced(product, summed_out, semiring, shifts).spread_over(all.without(gone))
             : scattered(product.spread_over(all), maps, gone, semiring, shifts);
}

}  // namespace aleator::internal

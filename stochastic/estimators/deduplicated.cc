#include "aleator/stochastic/estimators/deduplicated.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/unique_dim.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

// `rows` is [groups, samples, elements]. For each sample, a number that its group's equal samples
// share, counting from 0 in each group.
at::Tensor number_distinct(const at::Tensor& rows) {
  const int64_t groups = rows.size(0);
  const int64_t samples = rows.size(1);
  const at::Tensor group = ext::counting(groups, rows).view({-1, 1, 1}).expand({-1, samples, 1});
  const at::Tensor keyed = at::cat({ext::wide(group), ext::wide(rows)}, 2).flatten(0, 1);
  const at::Tensor numbers =
      std::get<1>(at::unique_dim(keyed, 0, true, /*return_inverse=*/true)).view({groups, samples});
  return numbers - numbers.amin(1, /*keepdim=*/true);
}

}  // namespace

Draw Deduplicated::draw(const Site& site) const {
  TORCH_CHECK(site.family().support_kind() == SupportKind::kDiscrete, "sample '", site.name(),
              "': Deduplicated needs a discrete support, which this ", site.family().name(),
              " lacks; use Pathwise or ScoreFunction");
  ext::check_fixed_support(site, "Deduplicated");
  const at::Tensor drawn = site.sample_stack(samples());
  const at::Tensor all = unwrap(drawn);
  const at::IntArrayRef leading = all.sizes().slice(0, plates(drawn).size() + 1);
  const int64_t groups = c10::multiply_integers(leading) / samples();
  if (groups == 0) return {.value = site.sample({})};
  const at::Tensor plain_numbers =
      number_distinct(all.reshape({groups, samples(), drawn.numel() / samples()}));
  const at::Tensor numbers = wrap(plain_numbers.view(leading), plates(drawn));

  // Places that a group does not fill repeat its first sample, with weight 0.
  const at::Tensor none = numbers.new_zeros(plain_numbers.max().item<int64_t>() + 1);
  const at::Tensor positions = ext::counting(samples(), numbers) + numbers.new_zeros({});
  const at::Tensor values = drawn.index_select(0, none.scatter(0, numbers, positions));
  const at::Tensor counts = none.scatter_add(0, numbers, numbers.new_ones(samples()));

  const at::Tensor change = gradient_only(ext::wide(site.log_prob(values))).expm1();
  at::Tensor weights = 1 + change;
  if (samples() > 1) weights = weights - ((counts * change).sum() - change) / (samples() - 1);
  return {.value = site.weighted(values, counts * weights / samples())};
}

}  // namespace aleator

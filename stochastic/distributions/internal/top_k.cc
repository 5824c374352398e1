#include "aleator/stochastic/distributions/internal/top_k.h"

#include <ATen/ops/tensor.h>

#include <numeric>

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {

TopKFamily::TopKFamily(const FamilyName& name, const at::Tensor& logits, int64_t k, bool ordered)
    : Family(name, {{"logits", logits, {-kInf, kInf, true, false, false, "be finite or -inf"}, 1}},
             kCount),
      k_(k),
      ordered_(ordered) {
  require_shape(k >= 1 && k <= items(), name.text, ": k must be from 1 to the number of items, ",
                items(), ", but is ", k);
  set_shapes(batch_shape(), ordered ? k : items());
  // The lowest float is a common stand-in for -inf.
  constexpr double kLeast = kNever / 4;
  if (known_in(given(0), {kLeast, kInf, false, false})) return;
  validate(name.text, "logits", "have at least k finite ones in each row",
           [&] { return (given(0) > kLeast).sum(-1) >= k; });
}

at::Tensor TopKFamily::scores() const {
  const IgnoreJumps trusted;
  const at::Tensor logits = wide(given(0));
  return (logits - logits.detach().amax(-1, /*keepdim=*/true)).clamp_min(kNever);
}

at::Tensor TopKFamily::as_log_prob(const at::Tensor& log_p) const {
  const IgnoreJumps trusted;
  return rounded(at::where(log_p <= kNever / 2, -kInf, log_p));
}

at::Tensor TopKFamily::all_choices() const {
  const IgnoreJumps trusted;
  constexpr double kMostElements = 1 << 26;
  const int64_t n = items();
  const double log_count =
      std::lgamma(n + 1) - std::lgamma(n - k_ + 1) - (ordered_ ? 0 : std::lgamma(k_ + 1));
  TORCH_CHECK(log_count + std::log(event_shape()[0]) <= std::log(kMostElements), name(),
              ": there are too many ways to choose ", k_, " of ", n,
              " items to list them; draw with ScoreFunction");
  std::vector<int64_t> choices;
  std::vector<int64_t> subset(k_);
  std::iota(subset.begin(), subset.end(), 0);
  for (int64_t place = 0; place >= 0;) {
    // After the last permutation, the subset is in ascending order again.
    for (bool more = true; more; more = ordered_ && std::ranges::next_permutation(subset).found)
      choices.insert(choices.end(), subset.begin(), subset.end());
    for (place = k_ - 1; place >= 0 && subset[place] == n - k_ + place;) --place;
    if (place >= 0) std::iota(subset.begin() + place, subset.end(), subset[place] + 1);
  }
  return at::tensor(choices).view({-1, k_}).to(given(0).device());
}

}  // namespace aleator::internal

// Losses: compute every term of every sample, then reduce each sample's own.
#include <ATen/core/Reduction.h>

#include "aleator/wrapper/tracked/internal/batching/rules/rules.h"

namespace aleator::internal {
namespace {

Values unreduced(const PlatedCall& call, Values arguments) {
  arguments[*call.schema().argumentIndexWithName("reduction")] = at::Reduction::None;
  return arguments;
}

at::Tensor rows_of(const at::Tensor& physical, const PlateSet& plates) {
  return physical.unsqueeze(-1).flatten(plates.size());
}

// A mean divides by the sum of `weights` if they are given, and otherwise by the number of terms.
at::Tensor reduced(const PlatedCall& call, const at::Tensor& terms,
                   const at::Tensor& weights = {}) {
  const int64_t reduction = call.named("reduction")->toInt();
  if (reduction == at::Reduction::None) return terms;
  const at::Tensor rows = rows_of(terms, call.plates());
  if (reduction == at::Reduction::Sum) return rows.sum(-1);
  if (!weights.defined()) return rows.mean(-1);
  return rows.sum(-1).div(rows_of(weights, call.plates()).sum(-1).to(rows.scalar_type()));
}

// For a loss that is a sum or mean of one term for each element of its first two arguments.
std::optional<Values> elementwise_loss(const PlatedCall& call) {
  const at::Tensor& input = call.tensor(0);
  bool regular = input.sizes() == call.tensor(1).sizes();
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    regular = regular && tensor.dim() <= input.dim() && tensor.dtype() == input.dtype();
  });
  if (!regular) return std::nullopt;
  Values arguments = map_tensors(call.arguments(), [&](const at::Tensor& tensor) {
    return aligned(tensor, call.plates(), input.dim());
  });
  for (size_t i = 0; i < 2; ++i) arguments[i] = spread(call.tensor(i), call.plates());
  const at::Tensor terms = call.run(unreduced(call, std::move(arguments)))[0].toTensor();
  return Values{reduced(call, terms)};
}

// `cross_entropy` and `nll_loss`, whose targets are classes or, for the first, probabilities.
std::optional<Values> classification_loss(const PlatedCall& call) {
  const at::Tensor& input = call.tensor(0);
  const at::Tensor& target = call.tensor(1);
  const at::Tensor weight = call.arguments()[2].isTensor() ? call.tensor(2) : at::Tensor();
  const bool has_classes = target.scalar_type() == at::kLong && target.dim() == input.dim() - 1;
  if (input.numel() == 0 || input.dim() == 0 || !plates_of(weight).empty() ||
      !(has_classes || (target.is_floating_point() && target.sizes() == input.sizes()))) {
    return std::nullopt;
  }
  const bool batched = input.dim() > 1;
  Values arguments = call.physical_arguments();
  for (size_t i = 0; i < 2; ++i) {
    arguments[i] = fold(batched ? call.tensor(i) : call.tensor(i).unsqueeze(0), call.plates(), 0);
  }
  at::Tensor terms =
      unfold(call.run(unreduced(call, std::move(arguments)))[0].toTensor(), call.plates(), 0);
  if (!batched) terms = terms.squeeze(-1);
  if (!has_classes) return Values{reduced(call, terms)};

  const at::Tensor classes = spread(target, call.plates());
  const at::Tensor counted = classes.ne(call.named("ignore_index")->toInt());
  if (!weight.defined()) return Values{reduced(call, terms, counted)};
  return Values{
      reduced(call, terms, physical_of(weight).detach().take(classes.mul(counted)).mul(counted))};
}

}  // namespace

void add_loss_rules(RuleTable& table) {
  table.add(&classification_loss, {"cross_entropy_loss", "nll_loss", "nll_loss_nd"});
  table.add(&elementwise_loss, {"binary_cross_entropy", "binary_cross_entropy_with_logits",
                                "huber_loss", "l1_loss", "mse_loss", "smooth_l1_loss"});
}

}  // namespace aleator::internal

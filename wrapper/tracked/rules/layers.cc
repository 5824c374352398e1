// Matrix products, layers and losses: the plates become part of the batch.
#include <ATen/core/Reduction.h>

#include "aleator/wrapper/tracked/rules/rules.h"

namespace aleator::internal {
namespace {

// For operators that take any leading dimensions before the last `kRank` of one argument.
template <size_t kArgument, int64_t kRank>
std::optional<Values> leading(const PlatedCall& call) {
  if (!call.only_plated(kArgument) || call.tensor(kArgument).dim() < kRank) return std::nullopt;
  return call.run(call.stacked_arguments());
}

std::optional<Values> linear(const PlatedCall& call) {
  const c10::IValue& bias = call.arguments()[2];
  // A bias of more dimensions could broadcast against the plates.
  if (bias.isTensor() && bias.toTensor().dim() > 1) return std::nullopt;
  return call.tensor(1).dim() == 2 ? leading<0, 1>(call) : std::nullopt;
}

std::optional<Values> embedding(const PlatedCall& call) {
  // The frequencies would be counted over all samples.
  return call.named("scale_grad_by_freq")->toBool() ? std::nullopt : leading<1, 0>(call);
}

std::optional<Values> one_hot(const PlatedCall& call) {
  // Without a number of classes, each sample would count its own.
  return call.arguments()[1].toInt() < 0 ? std::nullopt : leading<0, 0>(call);
}

std::optional<Values> searchsorted(const PlatedCall& call) {
  const std::vector<at::Tensor> tensors = tensors_in(call.arguments());
  if (tensors.size() != 2 || !call.named("sorter")->isNone() || tensors[0].dim() == 0 ||
      tensors[0].dim() != tensors[1].dim()) {
    return std::nullopt;
  }
  return call.run(map_tensors(call.arguments(), [&](const at::Tensor& tensor) {
    return spread(tensor, call.plates()).contiguous();
  }));
}

std::optional<Values> layer_norm(const PlatedCall& call) {
  const auto normalised = static_cast<int64_t>(call.arguments()[1].toListRef().size());
  return call.tensor(0).dim() < normalised ? std::nullopt : leading<0, 0>(call);
}

std::optional<Values> matmul(const PlatedCall& call) {
  const at::Tensor& a = call.tensor(0);
  const at::Tensor& b = call.tensor(1);
  if (a.dim() == 0 || b.dim() == 0) return std::nullopt;
  // One large product rather than many small ones, where the other side is a shared matrix.
  if (call.only_plated(0) && b.dim() <= 2) return Values{stacked_of(a).matmul(stacked_of(b))};
  if (call.only_plated(1) && a.dim() == 2 && b.dim() == 1) {
    return Values{stacked_of(b).matmul(stacked_of(a).t())};
  }
  const int64_t rank = std::max<int64_t>({a.dim(), b.dim(), 2});
  const at::Tensor left = aligned(a.dim() == 1 ? a.unsqueeze(0) : a, call.plates(), rank);
  const at::Tensor right = aligned(b.dim() == 1 ? b.unsqueeze(1) : b, call.plates(), rank);
  at::Tensor product = left.matmul(right);
  if (a.dim() == 1) product = product.squeeze(-2);
  if (b.dim() == 1) product = product.squeeze(-1);
  return Values{product};
}

// `mm` and `bmm`: `matmul` without its broadcasting.
template <int64_t kRank>
std::optional<Values> strict_matmul(const PlatedCall& call) {
  if (call.arguments().size() != 2) return std::nullopt;
  const at::Tensor& a = call.tensor(0);
  const at::Tensor& b = call.tensor(1);
  const bool fits = a.dim() == kRank && b.dim() == kRank && (kRank == 2 || a.size(0) == b.size(0));
  return fits ? matmul(call) : std::nullopt;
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
  c10::IValue& reduction = arguments[*call.schema().argumentIndexWithName("reduction")];
  const int64_t wanted = std::exchange(reduction, at::Reduction::None).toInt();
  const at::Tensor terms = call.run(std::move(arguments))[0].toTensor();
  if (wanted == at::Reduction::None || input.dim() == 0) return Values{terms};
  const at::Tensor rows = terms.flatten(call.plates().size());
  return Values{wanted == at::Reduction::Sum ? rows.sum(-1) : rows.mean(-1)};
}

}  // namespace

void add_layer_rules(RuleTable& table) {
  table.add(&linear, {"linear"});
  table.add(&matmul, {"matmul"});
  table.add(&strict_matmul<2>, {"mm"});
  table.add(&strict_matmul<3>, {"bmm"});
  table.add(&embedding, {"embedding"});
  table.add(&one_hot, {"one_hot"});
  table.add(&searchsorted, {"searchsorted"});
  table.add(&layer_norm, {"layer_norm"});
  table.add(&leading<0, 0>, {"view_as_real"});
  table.add(&leading<0, 1>, {"view_as_complex"});
  table.add(&leading<0, 2>, {"tril", "triu"});
  table.add(&elementwise_loss, {"binary_cross_entropy", "binary_cross_entropy_with_logits",
                                "huber_loss", "l1_loss", "mse_loss", "smooth_l1_loss"});
}

}  // namespace aleator::internal

// Layers: the plates become part of the batch.
#include <ATen/ops/cat.h>

#include "aleator/wrapper/tracked/internal/batching/rules/rules.h"

namespace aleator::internal {
namespace {

// For operators that take any leading dimensions before the last `kRank` of one argument.
template <size_t kArgument, int64_t kRank>
std::optional<Values> leading(const PlatedCall& call) {
  if (!call.only_plated(kArgument) || call.tensor(kArgument).dim() < kRank) return std::nullopt;
  return call.run(call.physical_arguments());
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

std::optional<Values> convolution(const PlatedCall& call) {
  const at::Tensor& input = call.tensor(0);
  const bool batched = input.dim() == call.tensor(1).dim();
  const bool unbatched =
      input.dim() == call.tensor(1).dim() - 1 && aten_name(call) != "convolution";
  const bool own_filters = plates_of(call.tensor(1)) == call.plates();
  if (!(call.only_plated(0) || own_filters) || !(batched || unbatched) || input.dim() < 2)
    return std::nullopt;
  Values arguments = call.physical_arguments();
  // With filters of their own, the samples become groups of channels instead.
  const int64_t dim = own_filters ? 1 : 0;
  arguments[0] = fold(batched ? input : input.unsqueeze(0), call.plates(), dim);
  if (own_filters) {
    const bool has_bias = arguments[2].isTensor() && call.tensor(2).defined();
    if (call.tensor(1).dim() == 0 || (has_bias && call.tensor(2).dim() != 1)) return std::nullopt;
    arguments[1] = fold(call.tensor(1), call.plates(), 0);
    if (has_bias) arguments[2] = fold(call.tensor(2), call.plates(), 0);
    c10::IValue& groups = arguments[*call.schema().argumentIndexWithName("groups")];
    groups = groups.toInt() * static_cast<int64_t>(call.plates().count());
  }
  const at::Tensor output =
      unfold(call.run(std::move(arguments))[0].toTensor(), call.plates(), dim);
  return Values{batched ? output : output.squeeze(call.plates().size())};
}

// For layers and cells alike: the input, then the state, then the weights.
std::optional<Values> recurrent(const PlatedCall& call) {
  const c10::IValue* batch_first = call.named("batch_first");
  const bool is_cell = call.name().ends_with("_cell");
  if (!is_cell && batch_first == nullptr) return std::nullopt;  // A packed sequence.
  const int64_t input_dim = is_cell || batch_first->toBool() ? 0 : 1;
  const int64_t state_dim = is_cell ? 0 : 1;

  bool regular = true;
  for_each_tensor(call.arguments().slice(0, 2),
                  [&](const at::Tensor& t) { regular &= t.dim() == (is_cell ? 2 : 3); });
  for_each_tensor(call.arguments().slice(2),
                  [&](const at::Tensor& weight) { regular &= plates_of(weight).empty(); });
  if (!regular) return std::nullopt;

  Values arguments = call.physical_arguments();
  arguments[0] = fold(call.tensor(0), call.plates(), input_dim);
  arguments[1] = map_tensors(call.arguments()[1], [&](const at::Tensor& state) {
    return fold(state, call.plates(), state_dim).contiguous();
  })[0];
  Values results = call.run(std::move(arguments));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = unfold(results[i].toTensor(), call.plates(), i == 0 ? input_dim : state_dim);
  }
  return results;
}

// CUDA's fused kernels take a batch of 65,535 at most, which folded plates can pass.
at::Tensor attend_in_parts(const PlatedCall& call, const Values& folded) {
  constexpr int64_t kMost = 65'535;
  const at::Tensor& query = folded[0].toTensor();
  if (query.is_cpu() || query.size(0) <= kMost) return call.run(folded)[0].toTensor();
  std::vector<at::Tensor> parts;
  for (int64_t start = 0; start < query.size(0); start += kMost) {
    const auto part = [&](const at::Tensor& t) {
      const bool has_batch = t.dim() == query.dim() && t.size(0) == query.size(0);
      return has_batch ? t.slice(0, start, start + kMost) : t;
    };
    parts.push_back(call.run(map_tensors(folded, part))[0].toTensor());
  }
  return at::cat(parts);
}

std::optional<Values> attention(const PlatedCall& call) {
  const at::Tensor& query = call.tensor(0);
  const int64_t rank = query.dim();
  if (rank < 3 || call.named("enable_gqa")->toBool()) return std::nullopt;
  Values arguments = call.physical_arguments();
  for (size_t i = 0; i < 3; ++i) {
    const at::Tensor& operand = call.tensor(i);
    if (operand.dim() != rank || operand.size(0) != query.size(0)) return std::nullopt;
    arguments[i] = fold(operand, call.plates(), 0);
  }
  if (arguments[3].isTensor()) {
    const at::Tensor& mask = call.tensor(3);
    if (mask.dim() < 2 || mask.dim() > rank) return std::nullopt;
    if (!plates_of(mask).empty() || (mask.dim() == rank && mask.size(0) != 1)) {
      c10::DimVector sizes(rank - mask.dim(), 1);
      sizes.append(mask.sizes().begin(), mask.sizes().end());
      sizes[0] = query.size(0);
      arguments[3] = fold(mask.expand(sizes), call.plates(), 0);
    }
  }
  return Values{unfold(attend_in_parts(call, arguments), call.plates(), 0)};
}

}  // namespace

void add_layer_rules(RuleTable& table) {
  table.add(&convolution, {"conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
                           "conv_transpose3d", "convolution"});
  table.add(&recurrent, {"gru", "gru_cell", "lstm", "lstm_cell", "rnn_relu", "rnn_relu_cell",
                         "rnn_tanh", "rnn_tanh_cell"});
  table.add(&attention, {"scaled_dot_product_attention"});
  table.add(&embedding, {"embedding"});
  table.add(&one_hot, {"one_hot"});
  table.add(&searchsorted, {"searchsorted"});
  table.add(&layer_norm, {"layer_norm"});
  table.add(&leading<0, 0>, {"view_as_real"});
  table.add(&leading<0, 1>, {"view_as_complex"});
  table.add(&leading<0, 2>, {"tril", "triu"});
}

}  // namespace aleator::internal

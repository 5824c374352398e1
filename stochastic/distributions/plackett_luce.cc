#include "aleator/stochastic/distributions/plackett_luce.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/noise.h"

namespace aleator {

using namespace internal;

at::Tensor PlackettLuce::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  check_shape(value);
  if (validate_args()) {
    validate(name(), "value", value,
             {0, static_cast<double>(items()), true, false, true,
              "hold whole numbers from 0 to the last item"});
  }
  const c10::DimVector batch =
      broadcast(value.sizes().slice(0, value.dim() - 1), batch_shape()).value();
  at::Tensor index = value.to(at::kLong).expand(with_last(batch, k()));
  // On a device a bad value may not have been noticed yet, and would end the process.
  if (!index.is_cpu()) index = index.clamp(0, items() - 1);
  require("value", "name no item twice", [&] { return std::get<0>(index.sort()).diff() > 0; });

  const at::Tensor all = scores().expand(with_last(batch, items()));
  const at::Tensor chosen = all.gather(-1, index);
  const at::Tensor rest = all.scatter(-1, index, kNever).logsumexp(-1, /*keepdim=*/true);
  // At each place, the logsumexp from there on. torch's logcumsumexp has no finite second
  // derivative where a gradient is 0, so this doubles the reach of each place instead.
  at::Tensor left = at::cat({chosen, rest}, -1);
  for (int64_t reach = 1; reach <= k(); reach *= 2) {
    left = at::stack({left, at::constant_pad_nd(left, {-reach, reach}, kNever)}, -1).logsumexp(-1);
  }
  return as_log_prob((chosen - left.slice(-1, 0, k())).sum(-1));
}

at::Tensor PlackettLuce::mode() const { return std::get<1>(given(0).topk(k())); }

// The order of the logits plus Gumbel noise.
at::Tensor PlackettLuce::draw(at::IntArrayRef sample_shape,
                              const OptionalGenerator& generator) const {
  c10::DimVector shape = draw_shape(sample_shape);
  shape.back() = items();
  const at::Tensor noise = standard_gumbel(empty_noise(shape, widest_dtype(given(0))), generator);
  return std::get<1>((scores() + noise).topk(k()));
}

}  // namespace aleator

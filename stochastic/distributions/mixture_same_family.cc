#include "aleator/stochastic/distributions/mixture_same_family.h"

#include "aleator/stochastic/distributions/numerics.h"

namespace aleator {

using namespace internal;

MixtureSameFamily::MixtureSameFamily(Categorical mixture, AnyDistribution components)
    : Distribution({}), mixture_(std::move(mixture)), components_(std::move(components)) {
  const at::IntArrayRef all = components_->batch_shape();
  const auto batch = all.empty() || all.back() != mixture_.classes()
                         ? std::nullopt
                         : broadcast(mixture_.batch_shape(), all.slice(0, all.size() - 1));
  TORCH_CHECK(batch, "MixtureSameFamily: the components have the batch shape ", all,
              ", which must end in the ", mixture_.classes(),
              " classes of the mixture and otherwise broadcast against its batch shape ",
              mixture_.batch_shape());
  set_shapes(*batch, components_->event_shape());
}

std::vector<at::Tensor> MixtureSameFamily::parameters() const {
  std::vector<at::Tensor> all = components_->parameters();
  all.push_back(mixture_.parameters()[0]);
  return all;
}

at::Tensor MixtureSameFamily::over_events(at::Tensor t) const {
  for (size_t i = 0; i < event_shape().size(); ++i) t = t.unsqueeze(-1);
  return t;
}

at::Tensor MixtureSameFamily::average(const at::Tensor& each) const {
  return weigh(over_events(mixture_.probs()), each).sum(class_dim());
}

at::Tensor MixtureSameFamily::log_prob(const at::Tensor& value) const {
  check_shape(value);
  const NoValidation if_asked(!validate_args());
  const at::Tensor each = components_->log_prob(value.unsqueeze(class_dim()));
  const at::Tensor weights = mixture_.logits();
  const at::Tensor terms = weights + at::where(weights > -kInf, each, 0);
  // The gradient of logsumexp is NaN where every term is -inf.
  const at::Tensor possible = (terms != -kInf).any(-1);
  return at::where(possible, at::where(possible.unsqueeze(-1), terms, 0).logsumexp(-1), -kInf);
}

at::Tensor MixtureSameFamily::mean() const { return average(components_->mean()); }

at::Tensor MixtureSameFamily::variance() const {
  const at::Tensor within = average(components_->variance());
  const at::Tensor between =
      average((components_->mean() - mean().unsqueeze(class_dim())).square());
  return at::where(within.isinf(), within, within + between);
}

at::Tensor MixtureSameFamily::cdf(const at::Tensor& value) const {
  check_shape(value);
  return average(components_->cdf(value.unsqueeze(class_dim())));
}

at::Tensor MixtureSameFamily::draw(at::IntArrayRef sample_shape,
                                   const OptionalGenerator& generator) const {
  const at::Tensor chosen =
      draw_part(mixture_, sample_shape, batch_shape(), generator, false).value;
  const at::Tensor all = draw_part(*components_, sample_shape,
                                   with_last(batch_shape(), mixture_.classes()), generator, false)
                             .value;
  const at::Tensor index =
      over_events(chosen).expand(draw_shape(sample_shape)).unsqueeze(class_dim());
  return all.gather(class_dim(), index).squeeze(class_dim());
}

}  // namespace aleator

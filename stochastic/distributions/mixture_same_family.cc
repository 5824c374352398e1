#include "aleator/stochastic/distributions/mixture_same_family.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/distributions/transforms.h"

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

std::shared_ptr<const Transform> MixtureSameFamily::bijection() const {
  // A map that has parameters differs between the components, as their supports do.
  std::shared_ptr<const Transform> common = components_->bijection();
  return common != nullptr && common->parameters().empty() ? common : nullptr;
}

at::Tensor MixtureSameFamily::over_events(at::Tensor t) const {
  for (size_t i = 0; i < event_shape().size(); ++i) t = t.unsqueeze(-1);
  return t;
}

at::Tensor MixtureSameFamily::average(const at::Tensor& each) const {
  return weigh(over_events(mixture_.probs()), each).sum(class_dim());
}

at::Tensor MixtureSameFamily::mixed(const at::Tensor& each,
                                    const std::function<at::Tensor()>& exact) const {
  const IgnoreJumps trusted;
  const at::Tensor log_weights = mixture_.chances().log_p();
  const at::Tensor terms = log_weights + at::where(log_weights > -kInf, each, 0);
  if (on_host_in(terms, kFinite)) return terms.logsumexp(-1);

  const at::Tensor peak = terms.detach().amax(-1, /*keepdim=*/true);
  const at::Tensor usable = peak.isfinite();
  const at::Tensor shift = peak.where(usable, 0);
  // A term of 0 can still have a derivative, by its weight or by its component's parameters.
  const at::Tensor weights = mixture_.chances().p();
  at::Tensor zeros = weights * moved_into(exp_or_infinity(each - shift), kFinite);
  if (support_kind() == SupportKind::kDiscrete) {
    zeros = at::where(each == -kInf,
                      weights * exact() * moved_into(exp_or_infinity(-shift), kFinite), zeros);
  }
  const at::Tensor shares =
      at::where(terms == -kInf, zeros, (terms.where(usable, 0) - shift).exp());
  return (shares.where(usable, 1).sum(-1, /*keepdim=*/true).log() + peak).squeeze(-1);
}

at::Tensor MixtureSameFamily::log_prob(const at::Tensor& value) const {
  check_shape(value);
  const NoValidation if_asked(!validate_args());
  const AsComponents any_bounds;
  const at::Tensor x =
      with_unrounded(value, [&](const at::Tensor& t) { return t.unsqueeze(class_dim()); });
  const at::Tensor each = components_->log_prob(x);
  return mixed(each, [&] { return components_->prob(x); })
      .to(c10::promoteTypes(each.scalar_type(), mixture_.dtype()));
}

at::Tensor MixtureSameFamily::log_prob_at(const at::Tensor& latent) const {
  const at::Tensor x = latent.unsqueeze(class_dim());
  return mixed(components_->log_prob_at(x), [&] { return components_->prob(x); });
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

at::Tensor MixtureSameFamily::log_tail(const at::Tensor& value, Tail tail) const {
  check_shape(value);
  const at::Tensor each = components_->log_tail(value.unsqueeze(class_dim()), tail);
  return mixed(each, [&] { return each.exp(); })
      .to(c10::promoteTypes(each.scalar_type(), mixture_.dtype()));
}

Distribution::ScoredDraw MixtureSameFamily::scored_draw(at::IntArrayRef sample_shape,
                                                        const OptionalGenerator& generator,
                                                        bool /*differentiable*/) const {
  const at::Tensor chosen =
      draw_part(mixture_, sample_shape, batch_shape(), generator, false).value;
  const ScoredDraw all = draw_part(*components_, sample_shape,
                                   with_last(batch_shape(), mixture_.classes()), generator, false);
  const at::Tensor index =
      over_events(chosen).expand(draw_shape(sample_shape)).unsqueeze(class_dim());
  const auto pick = [&](const at::Tensor& t) {
    return t.gather(class_dim(), index).squeeze(class_dim());
  };
  const at::Tensor value = pick(all.value);
  const at::Tensor latent = pick(all.latent);
  const auto log_prob = [this, latent,
                         dtype = c10::promoteTypes(value.scalar_type(), mixture_.dtype())] {
    const NoValidation own_draw;
    return log_prob_at(latent).to(dtype);
  };
  return {value, log_prob, latent, all.encoding};
}

at::Tensor MixtureSameFamily::draw(at::IntArrayRef sample_shape,
                                   const OptionalGenerator& generator) const {
  return scored_draw(sample_shape, generator, /*differentiable=*/false).value;
}

}  // namespace aleator

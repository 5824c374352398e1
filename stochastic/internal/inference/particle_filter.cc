#include "aleator/stochastic/internal/inference/particle_filter.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/diagnostics/audit.h"
#include "aleator/stochastic/internal/inference/posterior.h"
#include "aleator/stochastic/internal/links/offspring.h"

namespace aleator::internal {
namespace {

constexpr Range kLargestLogWeight{
    -kInf,
    kInf,
    false,
    false,
    false,
    "be finite; at -inf every particle has the weight 0, so use more particles, or a proposal or a "
    "noise of observation that covers the evidence; for NaN, give padding under a mask"};

// The filter's weights keep their history under no_grad too, for the answers that come later.
class [[nodiscard]] Weighing {
  at::AutoGradMode keeps_history_{true};
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
};

// A refusal may leave some of the draws taken, so it must end the graph's use.
void or_fail_for_good(GraphState& graph, c10::function_ref<void()> action) {
  try {
    action();
  } catch (const c10::Error& error) {
    graph.failure = error.msg();
    throw;
  }
}

}  // namespace

ParticleFilter& ParticleFilter::of(GraphState& graph) {
  ParticleFilter& filter = graph.shared_as<ParticleFilter>();
  filter.graph_ = &graph;
  return filter;
}

bool ParticleFilter::is_sampled(const at::Tensor& t, const Dependence& dependence) const {
  return dependence.is_random() || has_particles(*graph_, t);
}

bool ParticleFilter::is_on_particles(const at::Tensor& cost, const Dependence& dependence) const {
  const auto is_particle = std::bind_front(&is_particles, std::cref(*graph_));
  const PlateSet& plates = plates_of(cost);
  return std::ranges::any_of(plates, is_particle) ||
         any_mixed_along(dependence.sources(), *graph_->particles) ||
         (dependence.is_random() && std::ranges::any_of(plates, &is_conditional));
}

const CostRecord* ParticleFilter::cost_on_particles() const {
  const auto found = std::ranges::find_if(graph_->costs, [&](const CostRecord& cost) {
    return is_on_particles(cost.value, cost.dependence);
  });
  return found != graph_->costs.end() ? &*found : nullptr;
}

bool ParticleFilter::answers(const char* operation, const at::Tensor& value) {
  if (!draws_ && is_suspended_) return false;
  if (!draws_ && !is_asked_for_ &&
      (!value.defined() || !graph_->particles || cost_on_particles() != nullptr))
    return false;
  const std::vector<Observation>& all = graph_->observations;
  TORCH_CHECK(
      !graph_->particles_share_noise || all.empty(), operation,
      ": the graph's scope has drawn noise that all the particles share, so they may follow "
      "one path; draw the states with graph.sample, and data or minibatches outside the scope");
  if (draws_) return true;
  while (looked_at_ < all.size() &&
         !is_sampled(all[looked_at_].log_weight, all[looked_at_].dependence))
    ++looked_at_;
  if (looked_at_ == all.size() && !(value.defined() && is_sampled(value, dependence_of(value))))
    return false;
  start(operation, value);
  return true;
}

void ParticleFilter::start(const char* operation, const at::Tensor& value) {
  TORCH_CHECK(graph_->particles, operation,
              ": a particle filter needs several particles, but this graph has one; make it with "
              "more, as in Graph(1000), or draw with Marginalize");
  if (const CostRecord* cost = cost_on_particles())
    Diagnostic{&kCostOnParticles, operation, {cost->name}}.raise();
  SourceSet first = dependence_of(value).sources();
  for (const Observation& seen : graph_->observations)
    first = unite(first, seen.dependence.sources());
  graph_->push_outermost({std::shared_ptr<void>(), this}, operation);
  draws_.emplace(*graph_, first);
}

at::Tensor ParticleFilter::handle(const Site& site) {
  const std::string where = call_named(operation_of(site.state()), site.name());
  std::vector<at::Tensor> tensors =
      site.has_distribution() ? site.distribution().parameters() : std::vector<at::Tensor>();
  tensors.insert(tensors.end(), {site.value(), site.mask()});
  for (const at::Tensor& t : tensors) {
    check_not_summed_yet(*graph_, t, where);
    if (site.kind() == SiteKind::kCost && is_on_particles(t, dependence_of(t)))
      Diagnostic{&kCostOnParticles, where, {site.name()}}.raise();
    if (site.kind() == SiteKind::kGiven && has_particles(*graph_, t))
      Diagnostic{&kBesideParticles, where, {site.name(), "score", "which was made elsewhere"}}
          .raise();
  }
  return site.run();
}

PlateSet ParticleFilter::with_particles() const {
  return draws_->context().with_new(*graph_->particles, "resample");
}

at::Tensor ParticleFilter::with_term(const at::Tensor& log_weight, const at::Tensor& term) const {
  const PlateSet own = with_particles();
  const Factor now = Factor::of(follow(term, own));
  const at::Tensor joined =
      shared_along(product_along(now, now.plates.without(own), "resample"), draws_->context())
          .tensor();
  return log_weight.defined() ? log_weight.add(joined) : joined;
}

void ParticleFilter::take_scores(const SourceSet& sources, const PlateSet& joined,
                                 const std::string& where) {
  for (const at::Tensor& score : draws_->take(sources, joined, where))
    log_weight_ = with_term(log_weight_, score);
}

void ParticleFilter::take(const Observation& seen) {
  const char* operation = seen.distribution.empty() ? "factor" : "observe";
  // As a cost does, evidence depends on the draws that ended a loop.
  Dependence all = seen.dependence;
  all.add(graph_->owner->events().ruled_out);
  const std::string where = call_named(operation, seen.name);
  const PlateSet joined = plates_of(seen.log_weight).where([&](const Plate& plate) {
    return graph_->owner->is_data(plate) && !draws_->context().contains(plate);
  });
  take_scores(all.sources(), joined, where);
  if (is_sampled(seen.log_weight, all)) {
    audit_cost(*graph_,
               {.name = seen.name,
                .value = seen.log_weight,
                .dependence = all,
                .made_without_grad = !seen.made_with_grad,
                .operation = operation},
               seen.dependence, std::nullopt);
    // The audit may have had draws scored after all.
    take_scores(nullptr, joined, where);
  }
  dependence_.add(all);
  if (std::ranges::none_of(plates_of(seen.log_weight), &is_conditional)) {
    log_weight_ = with_term(log_weight_, seen.log_weight);
    return;
  }
  on_marginalized_.emplace_back(seen).log_weight = follow(seen.log_weight, with_particles());
}

void ParticleFilter::catch_up(const char* operation, const at::Tensor& value) {
  const Weighing weighing;
  or_fail_for_good(*graph_, [&] {
    for (; taken_ < graph_->observations.size(); ++taken_) take(graph_->observations[taken_]);
    take_scores(unite(dependence_of(value).sources(), graph_->owner->events().ruled_out.sources()),
                {}, operation);
  });
}

std::pair<at::Tensor, at::Tensor> ParticleFilter::log_weights(const char* operation) {
  at::Tensor all = log_weight_;
  if (!on_marginalized_.empty()) {
    const Evidence evidence(*graph_, on_marginalized_, {},
                            query_of(*graph_, Semiring::kLogSum, operation));
    check_zeros(*graph_, evidence, on_marginalized_);
    all = with_term(all, evidence.log_weight.tensor());
  }
  if (!all.defined()) all = at::zeros({}, graph_->draws.back().device);
  const PlateSet plates = with_particles();
  const at::Tensor rows = physical_of(
      revealed(for_the_record(spread(all, plates), plates), *graph_->particles, operation));
  const at::Tensor largest = rows.detach().amax(-1, /*keepdim=*/true);
  const ScopedValue always_checks(distribution_context().no_validation, false);
  validate(
      operation,
      c10::str(
          "at step ", step_, ", the largest log-weight",
          taken_ > 0 ? " after the evidence '" + graph_->observations[taken_ - 1].name + "'" : ""),
      for_the_record(largest.squeeze(-1), draws_->context()), kLargestLogWeight);
  return {rows, largest};
}

at::Tensor ParticleFilter::resample(double below, double discount) {
  is_asked_for_ |= !is_suspended_;
  if (!answers("resample")) {
    ++step_;
    return at::scalar_tensor(graph_->particles ? graph_->particles->size() : 1);
  }
  catch_up("resample");
  const Weighing weighing;
  auto [rows, largest] = log_weights("resample");
  const int64_t count = rows.size(-1);
  const at::Tensor fixed = rows.detach();
  const at::Tensor weights = fixed.sub(largest).exp();
  const at::Tensor sums = wide(weights).cumsum(-1);
  const at::Tensor total = sums.narrow(-1, count - 1, 1);
  const at::Tensor size = total.square().div(weights.square().sum(-1, /*keepdim=*/true));
  at::Tensor parents =
      systematic_parents(sums.div(total), counter_rand_like(total, graph_->generator));

  // Without a discount, the derivatives of each step's mean weight would cancel in the next step.
  at::Tensor log_mean = total.div(count).log().add(largest);
  const at::Tensor fixed_log_mean = log_mean;
  if (discount < 1) {
    const at::Tensor change = gradient_only(rows.logsumexp(-1, /*keepdim=*/true));
    log_mean = log_mean.add(change);
    rows = rows.sub(change);
  }
  at::Tensor kept;
  if (below < 1) {
    const at::Tensor resamples = size.lt(below * static_cast<double>(count));
    parents = parents.where(resamples, counting(count, parents));
    kept = fixed.sub(fixed_log_mean.to(fixed.scalar_type())).masked_fill(resamples, 0);
  }
  at::Tensor carried = rows.gather(-1, parents);
  // A parent's log-weight is finite, unless each particle is its own.
  carried = kept.defined() ? gradient_only(carried) : carried.sub(carried.detach());
  if (discount < 1) carried = carried.mul(discount);
  if (kept.defined()) carried = carried.add(kept);

  const PlateSet& context = draws_->context();
  const at::Tensor shares = kept.defined()
                                ? kept.exp().div(count)
                                : fixed.new_full(fixed.sizes(), 1 / static_cast<double>(count));
  graph_->particles = Resampled::plate(
      std::make_shared<Offspring>(*graph_->particles, for_the_record(parents, context)),
      {.name = "particles",
       .size = count,
       .weights = context.empty() ? shares : for_the_record(shares, context),
       .owner = graph_->owner});
  graph_->owner->note_resampled(*graph_->particles);
  log_weight_ = for_the_record(carried, with_particles());
  on_marginalized_.clear();
  log_likelihood_ = log_likelihood_.defined() ? log_likelihood_.add(log_mean) : log_mean;
  ++step_;
  const at::Tensor effective = size.squeeze(-1).to(fixed.scalar_type());
  return context.empty() ? effective : make_tracked(effective, context, {});
}

ParticleFilter::Answer ParticleFilter::answer(at::Tensor value, Dependence dependence) {
  if (physical_of(value).requires_grad() || has_tangents()) draws_->fix_estimators();
  dependence.add(dependence_);
  return {std::move(value), std::move(dependence)};
}

ParticleFilter::Answer ParticleFilter::log_marginal() {
  // Otherwise a call of `expect` that only logs would change the objective.
  TORCH_CHECK(is_asked_for_,
              "log_marginal: expect() has weighed the particles, so they can no longer be kept "
              "apart; call resample(below=0) first for the estimate that sums over them, or ask "
              "expect() of another graph");
  catch_up("log_marginal");
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const at::Tensor rows = log_weights("log_marginal").first;
  at::Tensor total = wide(rows.logsumexp(-1)).sub(std::log(rows.size(-1)));
  if (log_likelihood_.defined()) total = total.add(log_likelihood_.squeeze(-1));
  return answer(for_the_record(total.to(rows.scalar_type()), draws_->context()), {});
}

ParticleFilter::Answer ParticleFilter::expect(const at::Tensor& value) {
  check_not_summed_yet(*graph_, value, "expect");
  catch_up("expect", value);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const PlateSet plates = with_particles();
  at::Tensor each = follow(without_dependence(value), plates);
  if (const PlateSet variables = plates_of(value).where(&is_summed_out); !variables.empty()) {
    std::vector<Observation> observations = on_marginalized_;
    observations.push_back(joining(variables));
    each = Marginals({*graph_,
                      observations,
                      {variables.begin(), variables.end()},
                      query_of(*graph_, Semiring::kLogSum, "expect")})
               .mean_of(each);
  }
  const Plate& particles = *graph_->particles;
  const at::Tensor chances =
      hide_dims(for_the_record(log_weights("expect").first.softmax(-1), draws_->context()),
                particles, "expect");
  return answer(weighted_sum(each, chances, plates.without(draws_->context())),
                dependence_of(value));
}

}  // namespace aleator::internal

#include "aleator/stochastic/internal/record/draw_handle.h"

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimator.h"
#include "aleator/wrapper/tracked/interface/release.h"

namespace aleator::internal {
namespace {

bool has_handle(const at::Tensor& t) { return origin_of(t) != nullptr; }

// Without this, in a chain of Normal(x, 1), each draw would keep all those before it.
at::Tensor without_handle(const at::Tensor& t) {
  return has_handle(t) ? make_tracked(physical_of(t), plates_of(t), dependence_of(t)) : t;
}

}  // namespace

int64_t versions_of(const Distribution& distribution) {
  uint64_t total = 0;
  for (const at::Tensor& parameter : distribution.parameters())
    total += write_count(parameter) + (plates_of(parameter).size() << 32);
  return static_cast<int64_t>(total);
}

at::Tensor held_fixed(const Distribution& distribution, const at::Tensor& value) {
  const auto constant = [](const at::Tensor& t) {
    return make_tracked(physical_of(t).detach(), plates_of(t), {});
  };
  at::Tensor fixed = constant(value);
  distribution.follow_draw(value, fixed, constant);
  return fixed;
}

void DrawHandle::drop_density() {
  log_prob.reset();
  if (distribution) release_iteratively(std::move(distribution));
}

void DrawHandle::keep_density(const Site& site, const at::Tensor& drawn) {
  if (const Drawing& drawing = *site.state().drawing; drawing.value.is_same(drawn)) {
    log_prob = drawing.log_prob;
    return;
  }
  const bool follows_a_draw = std::ranges::any_of(site.distribution().parameters(), &has_handle);
  const std::shared_ptr<Distribution> copy =
      (follows_a_draw ? site.family() : site.distribution()).shared_copy();
  if (copy && follows_a_draw) copy->replace_parameters(&without_handle);
  if (copy) versions = versions_of(*copy);
  distribution = copy;
}

at::Tensor DrawHandle::log_prob_of(const at::Tensor& value, bool without_score) const {
  const IgnoreJumps trusted;
  if (log_prob.defined()) {
    const at::Tensor copy = at_least_float(
        make_tracked(spread(follow(log_prob, plates_of(value)), plates_of(value)).clone(),
                     plates_of(value), dependence));
    return without_score ? copy.detach() : copy;
  }
  TORCH_CHECK(distribution != nullptr,
              "log_prob: the graph could not keep this draw's distribution; use its own ",
              "log_prob(z).sum(), or override its shared_copy()");
  TORCH_CHECK(versions_of(*distribution) == versions && write_count(value) == 0,
              "log_prob: the draw or a parameter of its distribution has been changed in place ",
              "since; call log_prob before that");
  const NoValidation own_draw;
  const Unrounded precise;
  const auto at_value = [&](const at::Tensor& t) {
    return at_least_float(distribution->log_prob(t)).sum();
  };
  at::Tensor whole = at_value(value);
  if (!without_score) return whole;
  return whole.sub(gradient_only(at_value(held_fixed(*distribution, value))));
}

const DrawHandle& handle_of(const at::Tensor& value, const DrawOwner& owner,
                            std::string_view operation) {
  check_readable(value, operation);
  const auto* handle = static_cast<const DrawHandle*>(origin_of(value).get());
  TORCH_CHECK(handle != nullptr, operation,
              ": z must be the very tensor that sample() returned, not one computed from it");
  TORCH_CHECK(handle->owner == &owner, operation,
              ": z is a draw of another graph; ask the graph that drew it");
  return *handle;
}

}  // namespace aleator::internal

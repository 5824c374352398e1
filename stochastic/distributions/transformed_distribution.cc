#include "aleator/stochastic/distributions/transformed_distribution.h"

#include <ranges>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/origins.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

namespace {

bool is_learned(const AnyTransform& transform) {
  return std::ranges::any_of(transform->parameters(), is_variable);
}

}  // namespace

TransformedDistribution::TransformedDistribution(AnyDistribution base,
                                                 const std::vector<AnyTransform>& transforms)
    : Distribution({}),
      base_(std::move(base)),
      all_(transforms),
      origins_(std::make_shared<Origins>()) {
  TORCH_CHECK(base_->support_kind() != SupportKind::kDiscrete,
              "TransformedDistribution: ", base_->name(),
              " is discrete, so it has no density to change; transform its draws instead");
  bool real = base_->support_kind() == SupportKind::kReal;
  for (const AnyTransform& transform : all_.parts()) {
    TORCH_CHECK(!real || !transform->needs_positive(),
                "TransformedDistribution: ", transform->name(),
                " needs positive values, but is given the "
                "whole real line; start from a positive distribution");
    real &= transform->is_onto();
  }
  const at::IntArrayRef base_event = base_->event_shape();
  c10::DimVector shape(base_->batch_shape());
  shape.append(base_event.begin(), base_event.end());
  const auto event_dims = std::max<size_t>(base_event.size(), all_.event_dim());
  TORCH_CHECK(shape.size() >= event_dims, "TransformedDistribution: the transforms need ",
              event_dims, " dimensions, but the base distribution's draws have the shape ",
              at::IntArrayRef(shape));
  const c10::DimVector after = all_.forward_shape(shape);
  const c10::DimVector before = all_.inverse_shape(after);
  const size_t batch_dims = before.size() - base_event.size();
  TORCH_CHECK(at::IntArrayRef(before).slice(batch_dims) == base_event,
              "TransformedDistribution: the transforms' parameters would widen the base "
              "distribution's event shape ",
              base_event, "; give the base that shape");
  base_batch_.assign(before.begin(), before.begin() + batch_dims);
  const at::IntArrayRef whole = after;
  const size_t batch = whole.size() - event_dims - growth_of(all_);
  set_shapes(whole.slice(0, batch), whole.slice(batch));
}

int64_t TransformedDistribution::event_dims_after(size_t count) const {
  auto dims = std::ssize(event_shape());
  for (size_t i = count; i < transforms().size(); ++i) dims -= growth_of(*transforms()[i]);
  return dims;
}

std::vector<at::Tensor> TransformedDistribution::parameters() const {
  std::vector<at::Tensor> all = base_->parameters();
  std::ranges::copy(all_.parameters(), std::back_inserter(all));
  return all;
}

SupportKind TransformedDistribution::support_kind() const {
  return all_.is_onto() ? base_->support_kind() : SupportKind::kBounded;
}

std::shared_ptr<const Transform> TransformedDistribution::bijection() const {
  const std::shared_ptr<const Transform> first = bijection_of(*base_);
  return first != nullptr ? composed_of({first, all_}) : nullptr;
}

// Only on the whole line is it certain that a parameter moves no end.
bool TransformedDistribution::has_moving_support() const {
  bool real = base_->support_kind() == SupportKind::kReal;
  for (const AnyTransform& transform : transforms()) {
    real &= transform->is_onto();
    if (!real && is_learned(transform)) return true;
  }
  return base_->has_moving_support();
}

at::Tensor TransformedDistribution::pulled_back(at::Tensor y, size_t count) const {
  int64_t dims = event_dims_after(count);
  at::Tensor log_det = y.new_zeros({});
  for (const AnyTransform& transform :
       transforms() | std::views::take(count) | std::views::reverse) {
    if (validate_args())
      validate(name(), "value", c10::str("lie in the range of ", transform->name()),
               [&] { return transform->in_range(y); });
    const at::Tensor x = transform->inverse(y);
    dims -= growth_of(*transform);
    log_det =
        log_det + sum_last(transform->log_abs_det_jacobian(x, y), dims - transform->event_dim());
    y = x;
  }
  return sum_last(base_->log_prob(y), dims - std::ssize(base_->event_shape())) - log_det;
}

std::vector<at::Tensor> TransformedDistribution::stages_from(const at::Tensor& start,
                                                             bool differentiable) const {
  std::vector<at::Tensor> stages = {start};
  for (const AnyTransform& transform : transforms()) {
    const at::Tensor next = (*transform)(stages.back());
    stages.push_back(differentiable ? next : next.detach());
  }
  return stages;
}

// The score holds the draw fixed, so it must go back through each transform that has a gradient.
// The ones after those are followed forwards, where nothing is lost to rounding.
at::Tensor TransformedDistribution::pushed_forward(const std::vector<at::Tensor>& stages,
                                                   const at::Tensor& base_log_prob,
                                                   bool differentiable) const {
  size_t learned = 0;
  for (size_t i = 0; i < transforms().size() && !differentiable; ++i) {
    if (is_learned(transforms()[i])) learned = i + 1;
  }
  int64_t dims = event_dims_after(0);
  at::Tensor total = sum_last(base_log_prob, dims - std::ssize(base_->event_shape()));
  for (size_t i = 0; i < transforms().size(); ++i) {
    const Transform& transform = *transforms()[i];
    total = total - sum_last(transform.log_abs_det_jacobian(stages[i], stages[i + 1]),
                             dims - transform.event_dim());
    dims += growth_of(transform);
    if (i + 1 != learned) continue;
    const at::Tensor back = pulled_back(stages[learned], learned);
    total = total.detach() + at::where(back.isfinite(), back - back.detach(), 0);
  }
  return total;
}

Distribution::ScoredDraw TransformedDistribution::scored_draw(at::IntArrayRef sample_shape,
                                                              const OptionalGenerator& generator,
                                                              bool differentiable) const {
  const ScoredDraw start = draw_part(*base_, sample_shape, base_batch_, generator, differentiable);
  const std::vector<at::Tensor> stages = stages_from(start.value, differentiable);
  origins_->add(stages.back(), start.value);
  return {stages.back(), [this, start, stages, differentiable] {
            const NoValidation own_draw;
            return pushed_forward(stages, start.log_prob(), differentiable);
          }};
}

void TransformedDistribution::follow_draw(const at::Tensor& value, const at::Tensor& copy,
                                          Same same) const {
  const at::Tensor start = origins_->find(value);
  if (start.defined() && !copy.is_same(value)) origins_->add(copy, same(start));
}

at::Tensor TransformedDistribution::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  check_shape(value);
  const at::Tensor start = origins_->find(value);
  const NoValidation if_asked(!validate_args() || start.defined());
  if (!start.defined()) return pulled_back(value, transforms().size());
  const std::vector<at::Tensor> stages = stages_from(start, value.requires_grad());
  // A transform's parameters may have been trained since the draw.
  if (!always(stages.back().eq(value))) return pulled_back(value, transforms().size());
  at::Tensor exact = pushed_forward(stages, base_->log_prob(start), value.requires_grad());
  if (!is_variable(value)) return exact;
  // Only the way back has a derivative by the value itself, so it serves where it loses nothing.
  const at::Tensor back = pulled_back(value, transforms().size());
  if (!always(back.isfinite())) return exact;
  const double tolerance = std::sqrt(epsilon_of(exact.scalar_type()));
  const at::Tensor agrees = (back - exact).abs() <= tolerance * (1 + exact.abs());
  return at::where(agrees, exact.detach() + (back - back.detach()), exact);
}

at::Tensor TransformedDistribution::base_value(const at::Tensor& value) const {
  if (!event_shape().empty()) lacks("cdf");
  check_shape(value);
  if (validate_args()) validate(name(), "value", value, kAnyNumber);
  at::Tensor x = value;
  for (const AnyTransform& transform : std::views::reverse(transforms())) {
    const at::Tensor inside = transform->in_range(x);
    const at::Tensor harmless = (*transform)(x.new_ones(x.sizes()) * 1.0).detach();
    x = at::where(inside, transform->inverse(at::where(inside, x, harmless)),
                  transform->inverse(transform->into_range(x)).detach());
  }
  return x;
}

at::Tensor TransformedDistribution::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = base_value(value);
  const at::Tensor below = base_->cdf(x);
  return at::where(all_.increases(x), below, 1 - below);
}

at::Tensor TransformedDistribution::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = base_value(value);
  return at::where(all_.increases(x), base_->log_tail(x, tail), base_->log_tail(x, opposite(tail)));
}

at::Tensor TransformedDistribution::icdf(const at::Tensor& value) const {
  if (!event_shape().empty()) lacks("icdf");
  check_shape(value);
  return all_(base_->icdf(at::where(all_.increases(value), value, 1 - value)));
}

at::Tensor TransformedDistribution::draw(at::IntArrayRef sample_shape,
                                         const OptionalGenerator& generator) const {
  const at::Tensor start =
      draw_part(*base_, sample_shape, base_batch_, generator, has_rsample()).value;
  at::Tensor value = all_(start);
  origins_->add(value, start);
  return value;
}

}  // namespace aleator

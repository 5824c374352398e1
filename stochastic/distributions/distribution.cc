#include "aleator/stochastic/distributions/distribution.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>

#include "aleator/dispatch/internal/see_through.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator {
namespace {

at::Tensor ask_handler(const Distribution& distribution, at::IntArrayRef sample_shape,
                       const OptionalGenerator& generator, bool differentiable) {
  const auto& handlers = internal::SampleHandler::stack();
  return handlers.empty()
             ? at::Tensor()
             : handlers.back()->sample(distribution, sample_shape, generator, differentiable);
}

}  // namespace

std::vector<internal::SampleHandler*>& internal::SampleHandler::stack() {
  return distribution_context().sample_handlers;
}

bool internal::has_plain_probs(const Distribution& family) {
  const Distribution& index = family.hot_index() != nullptr ? *family.hot_index() : family;
  if (index.class_table() != nullptr) return !index.class_table()->is_logit();
  if (family.coin() != nullptr) return !family.coin()->is_logit();
  const std::optional<Distribution::Trials> trials = family.trials();
  return trials ? !trials->chance.is_logit() : family.support_kind() == SupportKind::kDiscrete;
}

void Distribution::set_shapes(at::IntArrayRef batch_shape, at::IntArrayRef event_shape) {
  batch_shape_ = c10::DimVector(batch_shape);
  event_shape_ = c10::DimVector(event_shape);
}

at::Tensor Distribution::as_value(const Parameter& value) const {
  if (value.tensor() != nullptr) return *value.tensor();
  const std::vector<at::Tensor> all = parameters();
  if (all.empty()) return at::scalar_tensor(value.number());
  return at::scalar_tensor(
      value.number(),
      at::device(all[0].device()).dtype(c10::promoteTypes(all[0].scalar_type(), at::kFloat)));
}

at::Tensor Distribution::log_cdf(const Parameter& value) const {
  const at::Tensor point = stepped(as_value(value));
  const IgnoreJumps trusted;
  return log_tail(point, Tail::kLower);
}

at::Tensor Distribution::log_survival(const Parameter& value) const {
  const at::Tensor point = stepped(as_value(value));
  const IgnoreJumps trusted;
  return log_tail(point, Tail::kUpper);
}

at::Tensor Distribution::stepped(const at::Tensor& value) const {
  return value.defined() && value.requires_grad() && is_count() ? value.floor() : value;
}

at::Tensor Distribution::log_tail(const at::Tensor& value, Tail tail) const {
  return tail == Tail::kLower ? internal::log_of(cdf(value))
                              : internal::log_of_complement(cdf(value));
}

void Distribution::check_draw(at::IntArrayRef sample_shape, bool differentiable) const {
  TORCH_CHECK_NOT_IMPLEMENTED(!differentiable || has_rsample(), name(),
                              ": has no rsample, because its draws are ",
                              "not differentiable in its parameters; use sample");
  TORCH_CHECK(std::ranges::all_of(sample_shape, [](int64_t size) { return size >= 0; }), name(),
              ": sample_shape must have no negative size, but is ", sample_shape);
}

at::Tensor Distribution::sample(at::IntArrayRef sample_shape,
                                const OptionalGenerator& generator) const {
  check_draw(sample_shape, /*differentiable=*/false);
  if (at::Tensor handled = ask_handler(*this, sample_shape, generator, false); handled.defined())
    return handled;
  const at::NoGradGuard no_grad;
  const IgnoreJumps trusted;
  at::Tensor value = draw(sample_shape, generator);
  if (auto* wrapper = dynamic_cast<internal::SeeThrough*>(value.unsafeGetTensorImpl());
      wrapper != nullptr && internal::SampleHandler::stack().empty() &&
      std::ranges::any_of(parameters(), &at::Tensor::requires_grad)) {
    wrapper->note_lost_derivative();
  }
  // That guard leaves forward-mode derivatives on.
  return internal::has_tangents() ? value.detach() : value;
}

at::Tensor Distribution::rsample(at::IntArrayRef sample_shape,
                                 const OptionalGenerator& generator) const {
  check_draw(sample_shape, /*differentiable=*/true);
  const at::Tensor handled = ask_handler(*this, sample_shape, generator, true);
  const IgnoreJumps trusted;
  return handled.defined() ? handled : draw(sample_shape, generator);
}

Distribution::ScoredDraw Distribution::scored_draw(at::IntArrayRef sample_shape,
                                                   const OptionalGenerator& generator,
                                                   bool differentiable) const {
  const at::Tensor value =
      differentiable ? rsample(sample_shape, generator) : sample(sample_shape, generator);
  return {value, [this, value] {
            const NoValidation own_draw;
            return log_prob(value);
          }};
}

std::pair<at::Tensor, at::Tensor> Distribution::sample_with_log_prob(
    at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  check_draw(sample_shape, /*differentiable=*/false);
  const IgnoreJumps trusted;
  const ScoredDraw drawn = scored_draw(sample_shape, generator, /*differentiable=*/false);
  return {drawn.value, drawn.log_prob()};
}

std::pair<at::Tensor, at::Tensor> Distribution::rsample_with_log_prob(
    at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  check_draw(sample_shape, /*differentiable=*/true);
  const IgnoreJumps trusted;
  const ScoredDraw drawn = scored_draw(sample_shape, generator, /*differentiable=*/true);
  return {drawn.value, drawn.log_prob()};
}

Distribution::ScoredDraw Distribution::draw_part(const Distribution& part,
                                                 at::IntArrayRef sample_shape,
                                                 at::IntArrayRef batch,
                                                 const OptionalGenerator& generator,
                                                 bool differentiable) const {
  std::vector<at::Tensor>& enclosing = internal::distribution_context().enclosing_parameters;
  const internal::ScopedValue with_own(enclosing, enclosing);
  std::ranges::copy(parameters(), std::back_inserter(enclosing));

  // The dimensions that the part lacks are drawn as samples, then swapped into their places.
  const at::IntArrayRef own = part.batch_shape();
  const size_t missing = batch.size() - own.size();
  c10::DimVector shape(sample_shape);
  shape.append(batch.begin(), batch.begin() + missing);
  const auto first = std::ssize(shape);
  c10::DimVector widened;
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i] == batch[missing + i]) continue;
    widened.push_back(static_cast<int64_t>(i));
    shape.push_back(batch[missing + i]);
  }
  const auto in_place = [first, widened](at::Tensor t) {
    for (int64_t left = std::ssize(widened); const int64_t dim : widened) {
      t = t.transpose(first, first + left-- + dim).squeeze(first);
    }
    return t;
  };
  const ScoredDraw drawn = part.scored_draw(shape, generator, differentiable);
  return {in_place(drawn.value).contiguous(), [=] { return in_place(drawn.log_prob()); },
          in_place(drawn.latent), drawn.encoding};
}

void Distribution::follow_draw(const at::Tensor& value, const at::Tensor& copy, Same same) const {
  internal::follow_unrounded(value, copy, same);
}

c10::DimVector Distribution::draw_shape(at::IntArrayRef sample_shape) const {
  c10::DimVector shape(sample_shape);
  shape.append(batch_shape_);
  shape.append(event_shape_);
  return shape;
}

at::Tensor Distribution::empty_noise(at::IntArrayRef shape, at::ScalarType dtype) const {
  std::vector<at::Tensor> all = parameters();
  TORCH_CHECK(!all.empty(), name(), ": empty_noise needs a parameter to take its device from");
  std::ranges::copy(internal::distribution_context().enclosing_parameters, std::back_inserter(all));
  at::Tensor carrier = all[0];
  for (const at::Tensor& other : c10::ArrayRef(all).slice(1)) {
    if (!internal::is_plain(other)) carrier = carrier.new_zeros({}).add(other.new_zeros({}));
  }
  return carrier.new_empty(shape, carrier.options().dtype(dtype));
}

void Distribution::check_shape(const at::Tensor& value) const {
  TORCH_CHECK(value.defined() && !value.is_complex(), name(), ": value is undefined or complex");
  const int64_t batch_dims = value.dim() - static_cast<int64_t>(event_shape_.size());
  internal::require_shape(batch_dims >= 0 && value.sizes().slice(batch_dims) == event_shape() &&
                              internal::broadcast(value.sizes().slice(0, batch_dims), batch_shape_),
                          name(), ": value has the shape ", value.sizes(),
                          ", but must end in the event shape ", event_shape(),
                          " and broadcast against the batch shape ", batch_shape());
}

at::Tensor Distribution::over_batch(const at::Tensor& values) const {
  c10::DimVector shape = {values.size(0)};
  shape.append(batch_shape_.size(), 1);
  shape.append(event_shape_);
  return values.view(shape).expand(draw_shape(values.size(0)));
}

void Distribution::lacks(const char* method) const {
  TORCH_CHECK_NOT_IMPLEMENTED(false, name(), ": has no ", method, "; estimate it from samples");
}

}  // namespace aleator

#include "aleator/stochastic/distributions/internal/unrounded.h"

#include "aleator/stochastic/distributions/internal/range.h"

namespace aleator::internal {
namespace {

SeeThrough* wrapper_of_draw(const at::Tensor& t) {
  return is_plain(t) ? nullptr : dynamic_cast<SeeThrough*>(t.unsafeGetTensorImpl());
}

uint32_t version_of_draw(const at::Tensor& t) { return t.is_inference() ? 0 : t._version(); }

}  // namespace

const UnroundedDraw* unrounded_of(const at::Tensor& value) {
  const SeeThrough* wrapper = wrapper_of_draw(value);
  const UnroundedDraw* kept = wrapper != nullptr ? wrapper->unrounded.get() : nullptr;
  return kept != nullptr && kept->version == version_of_draw(value) ? kept : nullptr;
}

void set_unrounded(const at::Tensor& value, const at::Tensor& latent, bool is_logit,
                   at::ScalarType dtype, SameChange same) {
  SeeThrough* wrapper = wrapper_of_draw(value);
  if (wrapper == nullptr || !value.is_floating_point()) return;
  if (value.element_size() < static_cast<int64_t>(c10::elementSize(dtype)))
    dtype = value.scalar_type();
  wrapper->unrounded = std::make_shared<UnroundedDraw>(
      UnroundedDraw{same(latent), is_logit, dtype, version_of_draw(value)});
}

void follow_unrounded(const at::Tensor& value, const at::Tensor& copy, SameChange same) {
  const UnroundedDraw* kept = copy.is_same(value) ? nullptr : unrounded_of(value);
  if (kept != nullptr) set_unrounded(copy, kept->latent, kept->is_logit, kept->dtype, same);
}

at::Tensor with_unrounded(const at::Tensor& value, SameChange same) {
  at::Tensor copy = same(value);
  follow_unrounded(value, copy, same);
  return copy;
}

at::Tensor divided(const at::Tensor& value, const at::Tensor& total) {
  at::Tensor shares = value.div(total);
  if (const UnroundedDraw* kept = unrounded_of(value); kept != nullptr && !kept->is_logit)
    follow_unrounded(value, shares,
                     [&](const at::Tensor& latent) { return latent.sub(total.log()); });
  return shares;
}

}  // namespace aleator::internal

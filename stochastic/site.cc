#include "aleator/stochastic/site.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/grad_mode.h>

#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/record/context.h"
#include "aleator/wrapper/tracked/interface/link.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {

using namespace internal;

namespace {

// A tracked copy of `value`, with the shape, dtype and device of a draw at the site.
at::Tensor as_draw(const Site& site, const at::Tensor& value) {
  const c10::DimVector shape = site.draw_shape();
  TORCH_CHECK(at::is_expandable_to(value.sizes(), shape), "sample '", site.name(),
              "': its value has the shape ", value.sizes(), ", but a draw of this ",
              site.distribution().name(), " has ", at::IntArrayRef(shape),
              "; hide the same dimensions of both as plates, with independent()",
              site.table({{"value", value}}));
  const Distribution& family = site.family();
  const std::vector<at::Tensor> parameters = family.parameters();
  at::ScalarType dtype = value.scalar_type();
  if (family.class_table() != nullptr) {
    if (value.is_floating_point())
      validate(c10::str("sample '", site.name(), "'"), "its value",
               "be the whole number of a class", [&] { return value.eq(value.floor()); });
    dtype = at::kLong;
  } else if (!parameters.empty() &&
             (value.is_floating_point() || family.support_kind() != SupportKind::kDiscrete ||
              family.coin() != nullptr || family.hot_index() != nullptr || family.is_count())) {
    dtype = family.dtype() != at::ScalarType::Undefined
                ? family.dtype()
                : c10::promoteTypes(parameters[0].scalar_type(), at::kHalf);
  }
  const at::Device device = parameters.empty() ? value.device() : parameters[0].device();
  at::Tensor copy = wrap(value.expand(shape).to(device, dtype)).clone(at::MemoryFormat::Contiguous);
  follow_unrounded(value, copy,
                   [&](const at::Tensor& latent) { return latent.expand(shape).to(device); });
  return copy;
}

}  // namespace

int64_t Site::occurrence() const {
  const auto found = state_.graph->occurrences.find(name());
  return found == state_.graph->occurrences.end() ? 0 : found->second;
}

const Distribution& Site::distribution() const {
  TORCH_CHECK(has_distribution(), "Site: the cost or factor '", name(),
              "' has no distribution; look at its kind first");
  return *state_.distribution;
}

const Distribution& Site::family() const {
  const Distribution* plainest = &distribution();
  while (const Distribution* plainer = plainest->equivalent()) plainest = plainer;
  return *plainest;
}

c10::DimVector Site::draw_shape() const {
  c10::DimVector shape(distribution().batch_shape());
  shape.append(distribution().event_shape().begin(), distribution().event_shape().end());
  return shape;
}

bool Site::differentiated() const {
  return has_tangents() ||
         (at::GradMode::is_enabled() &&
          std::ranges::any_of(distribution().parameters(), &at::Tensor::requires_grad));
}

const OptionalGenerator& Site::generator() const { return state_.graph->generator; }
int64_t Site::max_elements() const { return state_.graph->owner->max_elements(); }

const std::optional<Plate>& Site::particles() const {
  static const std::optional<Plate> none;
  const std::optional<Plate>& particles = state_.graph->particles;
  return particles && state_.plates.contains(*particles) ? particles : none;
}

std::shared_ptr<void>& Site::shared_place(std::type_index type) const {
  return state_.graph->shared[type];
}

std::string Site::table(const NamedTensors& others) const {
  return plate_table(tensors_of(distribution(), mask(), others));
}

at::Tensor Site::run() const {
  GraphContext& graph = *state_.graph;
  const DrawOwner::Use use(*graph.owner, "run", /*at_work=*/false);
  std::shared_ptr<HandlerNode> node = graph.handlers;
  TORCH_CHECK(node != nullptr, "Site: '", name(),
              "' comes in the middle of another site's draw; tell the graph everything in the "
              "model or in a handler, and return a Draw from an estimator");
  while (node->handler == nullptr) node = node->outer;
  const ScopedValue outside(graph.handlers, node->outer);
  // A copy, since the handler may switch itself off.
  return std::shared_ptr(node->handler)->handle(*this);
}

void Site::check_is_draw(const char* method) const {
  TORCH_CHECK(kind() == SiteKind::kDraw, "Site: ", method, " is for a draw, which '", name(),
              "' is not; look at its kind first");
}

Site Site::with(const Distribution& distribution) const {
  (void)this->distribution();
  Site site = *this;
  site.state_.distribution = &distribution;
  if (state_.drawing != nullptr) site.gather_plates(distribution.parameters());
  return site;
}

Site Site::with(const Estimator& estimator) const {
  check_is_draw("an estimator");
  Site site = *this;
  site.state_.estimator = &estimator;
  return site;
}

Site Site::named(std::string name) const {
  Site site = *this;
  site.state_.name = std::move(name);
  return site;
}

Site Site::with_value(const at::Tensor& value) const {
  TORCH_CHECK(value.defined(), "Site: the new value of '", name(), "' is undefined");
  Site site = *this;
  site.state_.value = kind() == SiteKind::kDraw ? as_draw(*this, value) : value;
  return site;
}

Site Site::observed(const at::Tensor& value) const {
  check_is_draw("observed");
  Site site = with_value(value);
  site.state_.kind = SiteKind::kEvidence;
  return site;
}

Site Site::over(c10::ArrayRef<Plate> plates) const {
  Site site = *this;
  site.state_.plates.add_newest(PlateSet().with_new(plates, "sample"), "sample");
  return site;
}

Site Site::for_estimator(Drawing& drawing, c10::ArrayRef<at::Tensor> parameters) const {
  Site site = *this;
  SiteState& state = site.state_;
  drawing.distribution = state.distribution;
  state.drawing = &drawing;

  if (mask().defined()) state.mask = make_tracked(physical_of(mask()), plates_of(mask()), {});
  if (kind() == SiteKind::kGiven) {
    state.plates = plates_of(value());
  } else {
    state.plates.add_newest(plates_of(mask()), "sample");
  }
  site.gather_plates(parameters);
  return site;
}

void Site::gather_plates(c10::ArrayRef<at::Tensor> parameters) {
  state_.parameter_plates = {};
  const auto gather = [&] {
    for (const at::Tensor& parameter : parameters) {
      const TensorLock lock(parameter);
      check_readable(parameter, "sample");
      state_.parameter_plates.add_newest(plates_of(parameter), "sample");
    }
    state_.plates.add_newest(state_.parameter_plates, "sample");
    // The noise is drawn on the newest plate of each ancestry. A parameter that follows there gains
    // the plates that the parents vary over.
    for (const Plate& plate : PlateSet(state_.plates)) {
      if (state_.parameter_plates.relative(plate) == nullptr) continue;
      state_.parameter_plates.add_newest(parents_of(plate).with_new(plate, "sample"), "sample");
      state_.plates.add_newest(state_.parameter_plates, "sample");
    }
  };
  showing_plates(gather, [&] { return tensors_of(distribution(), mask()); });
  state_.plates = with_contexts(std::move(state_.plates));
}

}  // namespace aleator

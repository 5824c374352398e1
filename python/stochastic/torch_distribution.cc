#include "python/stochastic/torch_distribution.h"

#include <c10/core/GradMode.h>

#include "aleator/dispatch/internal/hidden_samples.h"
#include "aleator/dispatch/mode.h"
#include "aleator/stochastic/distributions/internal/origins.h"
#include "aleator/stochastic/distributions/transforms.h"
#include "aleator/stochastic/internal/scope/own_generator.h"
#include "python/held.h"

namespace aleator::python {
namespace {

py::module_ replacements() { return py::module_::import("aleator._replacements"); }
py::module_ helpers() { return py::module_::import("aleator._torch_distributions"); }

// One of torch's maps onto a support. It has only what `Distribution::bijection` is used for.
class TorchBijection final : public Transform {
 public:
  explicit TorchBijection(const py::object& object) : object_(object) {}

  std::string name() const override { return "biject_to"; }
  at::Tensor operator()(const at::Tensor& x) const override {
    return ask<at::Tensor>("__call__", x);
  }
  at::Tensor inverse(const at::Tensor& y) const override { return ask<at::Tensor>("inv", y); }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override {
    return ask<at::Tensor>("log_abs_det_jacobian", x, y);
  }
  c10::DimVector inverse_shape(at::IntArrayRef shape) const override {
    const py::gil_scoped_acquire lock;
    const auto sizes = ask<std::vector<int64_t>>("inverse_shape", py::tuple(py::cast(shape.vec())));
    return {sizes.begin(), sizes.end()};
  }

 private:
  template <class Result, class... Arguments>
  Result ask(const char* method, const Arguments&... arguments) const {
    const py::gil_scoped_acquire lock;
    return object_.get().attr(method)(arguments...).template cast<Result>();
  }

  HeldObject object_;
};

// Operators call into it with Python's lock released.
class TorchDistribution final : public Distribution {
 public:
  explicit TorchDistribution(const py::object& object)
      : Distribution(object.attr("batch_shape").cast<std::vector<int64_t>>(),
                     object.attr("event_shape").cast<std::vector<int64_t>>()),
        object_(object),
        name_(py::str(py::type::of(object).attr("__name__"))),
        parameters_(ask<std::vector<at::Tensor>>("tensors_in")) {}

  py::object object() const { return object_.get(); }

  std::string name() const override { return name_; }
  std::vector<at::Tensor> parameters() const override { return parameters_; }
  bool has_rsample() const override { return ask<bool>("has_rsample"); }
  bool has_moving_support() const override { return ask<bool>("has_moving_support"); }
  bool has_kink() const override { return ask<bool>("has_kink"); }
  bool has_enumerate_support() const override { return ask<bool>("has_enumerate_support"); }
  SupportKind support_kind() const override {
    const auto kind = ask<std::string>("support_kind");
    if (kind == "discrete") return SupportKind::kDiscrete;
    return kind == "real" ? SupportKind::kReal : SupportKind::kBounded;
  }
  std::shared_ptr<const Transform> bijection() const override {
    const py::gil_scoped_acquire lock;
    const py::object map = helpers().attr("bijection")(object());
    const Keeping no_owner(nullptr);
    return map.is_none() ? nullptr : std::make_shared<TorchBijection>(map);
  }
  const Distribution* equivalent() const override {
    const py::gil_scoped_acquire lock;
    if (!equivalent_) {
      const py::object plainer = replacements().attr("equivalent")(object());
      if (plainer.is_none()) return nullptr;
      // It lasts as long as this does, which may be longer than the graph that asks.
      const Keeping no_owner(nullptr);
      equivalent_ = distribution_from(plainer, "base_dist").pointer();
    }
    return equivalent_.get();
  }
  std::shared_ptr<Distribution> shared_copy() const override {
    return std::make_shared<TorchDistribution>(*this);
  }
  at::Tensor log_prob(const at::Tensor& value) const override {
    const at::Tensor known = densities_->find(value);
    return known.defined() ? ask<at::Tensor>("log_prob_of_flow", value, known)
                           : ask<at::Tensor>("log_prob", value);
  }
  void follow_draw(const at::Tensor& value, const at::Tensor& copy, Same same) const override {
    const at::Tensor known = densities_->find(value);
    if (known.defined() && !copy.is_same(value)) densities_->add(copy, same(known));
  }
  at::Tensor enumerate_support() const override { return ask<at::Tensor>("enumerate_support"); }

 private:
  template <class Result, class... Arguments>
  Result ask(const char* helper, const Arguments&... arguments) const {
    const py::gil_scoped_acquire lock;
    return helpers().attr(helper)(object(), arguments...).template cast<Result>();
  }

  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override {
    const std::string method = has_rsample() && c10::GradMode::is_enabled() ? "rsample" : "sample";
    {
      const internal::OwnGenerator own(generator);
      if (auto drawn =
              ask<std::optional<at::Tensor>>("draw_together", method, sample_shape.vec())) {
        if (const auto known = ask<std::optional<at::Tensor>>("cached_log_prob", *drawn))
          densities_->add(*drawn, *known);
        return *drawn;
      }
    }
    // The graph's mode would give each sample's noise all the plates again.
    const internal::ModesVisible no_modes(nullptr);
    const internal::OwnGenerator own(generator);
    return ask<at::Tensor>("draw_one_by_one", method, sample_shape.vec());
  }

  HeldObject object_;
  std::string name_;
  std::vector<at::Tensor> parameters_;
  mutable std::shared_ptr<const Distribution> equivalent_;
  // For a flow, which may have no inverse: the log-density of each draw.
  std::shared_ptr<internal::Origins> densities_ = std::make_shared<internal::Origins>();
};

}  // namespace

AnyDistribution distribution_from(const py::object& object, const std::string& role) {
  if (py::isinstance<Distribution>(object)) return object.cast<std::shared_ptr<Distribution>>();
  TORCH_CHECK_TYPE(
      py::isinstance(object, py::module_::import("torch.distributions").attr("Distribution")), role,
      " must come from aleator.distributions or torch.distributions, but is a ",
      Py_TYPE(object.ptr())->tp_name);
  const py::object ours =
      replacements().attr("replacement")(object, internal::HiddenSamples::any());
  if (ours.is_none()) return std::make_shared<TorchDistribution>(object);
  // The Python object lives as long, so that `object_of` finds an owner that may be kept.
  const Keeping no_owner(nullptr);
  return std::shared_ptr<Distribution>(std::make_shared<HeldObject>(ours),
                                       ours.cast<Distribution*>());
}

py::object object_of(const Distribution& distribution) {
  const auto* foreign = dynamic_cast<const TorchDistribution*>(&distribution);
  if (foreign != nullptr) return foreign->object();
  if (py::object known = known_object(distribution)) return known;
  // The library made it for one call, which Python's object may outlive.
  const std::shared_ptr<Distribution> copy = distribution.shared_copy();
  TORCH_CHECK(copy != nullptr, "Site: Python has no class for the distribution of this ",
              distribution.name(), "; draw it with graph.sample to see it");
  return py::cast(copy);
}

}  // namespace aleator::python

#include "python/stochastic/torch_distribution.h"

#include <c10/core/GradMode.h>

#include "aleator/dispatch/mode.h"

namespace aleator::python {
namespace {

py::module_ replacements() { return py::module_::import("aleator._replacements"); }

class TorchDistribution final : public Distribution {
 public:
  explicit TorchDistribution(const py::object& object)
      : Distribution(object.attr("batch_shape").cast<std::vector<int64_t>>(),
                     object.attr("event_shape").cast<std::vector<int64_t>>()),
        object_(object),
        helpers_(py::module_::import("aleator._torch_distributions")),
        parameters_(helpers_.attr("tensors_in")(object).cast<std::vector<at::Tensor>>()) {}

  const py::object& object() const { return object_; }

  std::string name() const override { return py::str(py::type::of(object_).attr("__name__")); }
  std::vector<at::Tensor> parameters() const override { return parameters_; }
  bool has_rsample() const override { return py::bool_(helpers_.attr("has_rsample")(object_)); }
  bool has_moving_support() const override {
    return py::bool_(helpers_.attr("has_moving_support")(object_));
  }
  bool has_kink() const override { return py::bool_(helpers_.attr("has_kink")(object_)); }
  bool has_enumerate_support() const override {
    return py::bool_(object_.attr("has_enumerate_support"));
  }
  SupportKind support_kind() const override {
    const std::string kind = py::str(helpers_.attr("support_kind")(object_));
    if (kind == "discrete") return SupportKind::kDiscrete;
    return kind == "real" ? SupportKind::kReal : SupportKind::kBounded;
  }
  const Distribution* equivalent() const override {
    if (!equivalent_) {
      const py::object plainer = replacements().attr("equivalent")(object_);
      if (plainer.is_none()) return nullptr;
      equivalent_ = distribution_from(plainer, "base_dist").pointer();
    }
    return equivalent_.get();
  }
  at::Tensor log_prob(const at::Tensor& value) const override {
    return helpers_.attr("log_prob")(object_, value).cast<at::Tensor>();
  }
  at::Tensor enumerate_support() const override {
    return object_.attr("enumerate_support")().cast<at::Tensor>();
  }

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override {
    TORCH_CHECK(!generator, "sample: torch.distributions.", name(), " cannot take the graph's ",
                "generator; seed with torch.manual_seed, or use aleator.distributions");
    const char* method = has_rsample() && c10::GradMode::is_enabled() ? "rsample" : "sample";
    const py::object drawn = helpers_.attr("draw_together")(object_, method, sample_shape.vec());
    if (!drawn.is_none()) return drawn.cast<at::Tensor>();
    // The graph's mode would give each sample's noise all the plates again.
    const internal::ModesVisible no_modes(nullptr);
    return helpers_.attr("draw_one_by_one")(object_, method, sample_shape.vec()).cast<at::Tensor>();
  }

  py::object object_;
  py::module_ helpers_;
  std::vector<at::Tensor> parameters_;
  mutable std::shared_ptr<const Distribution> equivalent_;
};

}  // namespace

AnyDistribution distribution_from(const py::object& object, const std::string& role) {
  if (py::isinstance<Distribution>(object)) return object.cast<std::shared_ptr<Distribution>>();
  TORCH_CHECK_TYPE(
      py::isinstance(object, py::module_::import("torch.distributions").attr("Distribution")), role,
      " must come from aleator.distributions or torch.distributions, but is a ",
      Py_TYPE(object.ptr())->tp_name);
  const py::object ours = replacements().attr("replacement")(object);
  if (!ours.is_none()) return ours.cast<std::shared_ptr<Distribution>>();
  return std::make_shared<TorchDistribution>(object);
}

py::object object_of(const Distribution& distribution) {
  const auto* foreign = dynamic_cast<const TorchDistribution*>(&distribution);
  return foreign != nullptr ? foreign->object()
                            : py::cast(&distribution, py::return_value_policy::reference);
}

}  // namespace aleator::python

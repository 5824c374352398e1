#include "python/stochastic/site.h"

#include <c10/util/ScopeExit.h>

#include "python/stochastic/tensor_argument.h"
#include "python/stochastic/torch_distribution.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

struct SharedDict {
  HeldObject dict{py::dict()};
};

py::object estimator_of(const SiteHandle& site) {
  const Estimator* estimator = site->estimator();
  if (estimator == nullptr) return py::none();
  py::object known = known_object(*estimator);
  // Python has no object for the score function of a scope's draw, or of `sample_posterior`.
  return known ? known : py::module_::import("aleator").attr("ScoreFunction")();
}

SiteHandle replaced(SiteHandle changed, const std::optional<std::string>& name,
                    const py::object& distribution, const py::object& estimator,
                    const std::vector<Plate>& plates, const py::object& value) {
  Site& site = changed.site;
  site = changed->over(plates);
  if (name) site = site.named(*name);
  if (!distribution.is_none()) {
    changed.distribution = distribution_from(distribution, "replace: distribution").pointer();
    site = site.with(*changed.distribution);
  }
  if (!estimator.is_none()) {
    TORCH_CHECK_TYPE(py::isinstance<Estimator>(estimator),
                     "replace: estimator must be an Estimator; make one by calling its class");
    changed.estimator = estimator;
    site = site.with(estimator.cast<const Estimator&>());
  }
  if (value.is_none()) return changed;
  at::Tensor given = tensor_from(value, "replace: value");
  // A number has no dtype of its own.
  if (!THPVariable_Check(value.ptr()) && site.value().defined())
    given = given.to(site.value().options());
  site =
      site.with_value(site.kind() == SiteKind::kDraw ? value_from(value, "replace: value") : given);
  return changed;
}

}  // namespace

py::object with_handle(const Site& site, c10::function_ref<py::object(const py::object&)> use) {
  const py::object handle = py::cast(SiteHandle{site});
  const auto expire = c10::make_scope_exit([&] { *handle.cast<SiteHandle&>().is_valid = false; });
  return use(handle);
}

decltype(Draw::correction) from_python(const OfCredits& function) {
  if (!function) return nullptr;
  return [held = HeldObject(*function)](c10::ArrayRef<Credit> credits) {
    const py::gil_scoped_acquire lock;
    return held.get()(credits.vec()).cast<std::optional<at::Tensor>>().value_or(at::Tensor());
  };
}

void bind_site(py::module_& module) {
  using Handle = const SiteHandle&;
  using Samples = const std::optional<Plate>&;
  const py::arg_v samples = "samples"_a = py::none();
  py::class_<SiteHandle>(module, "Site")
      .def_property_readonly("name", [](Handle site) { return site->name(); })
      .def_property_readonly("distribution",
                             [](Handle site) {
                               return site->has_distribution() ? object_of(site->distribution())
                                                               : py::none();
                             })
      .def_property_readonly("kind",
                             [](Handle site) {
                               constexpr std::array kNames = {"draw", "given", "evidence", "cost",
                                                              "loss"};
                               return kNames.at(static_cast<size_t>(site->kind()));
                             })
      .def_property_readonly("is_drawn", [](Handle site) { return site->is_drawn(); })
      .def_property_readonly("value", [](Handle site) { return site->value(); })
      .def_property_readonly("estimator", &estimator_of)
      .def("run", [](Handle site) { return site->run(); })
      .def("replace", &replaced, py::kw_only(), "name"_a = py::none(),
           "distribution"_a = py::none(), "estimator"_a = py::none(), "plates"_a = py::tuple(),
           "value"_a = py::none())
      .def(
          "observed",
          [](SiteHandle changed, const py::object& value) {
            changed.site = changed->observed(value_from(value, "observed: value"));
            return changed;
          },
          "value"_a)
      .def_property_readonly("occurrence", [](Handle site) { return site->occurrence(); })
      .def_property_readonly("differentiated", [](Handle site) { return site->differentiated(); })
      .def_property_readonly("generator", [](Handle site) { return site->generator(); })
      .def_property_readonly("shared",
                             [](Handle site) { return site->shared<SharedDict>().dict.get(); })
      .def(
          "check_size", [](Handle site, double count) { site->check_size(count); }, "samples"_a)
      .def(
          "sample_with_log_prob",
          [](Handle site, Samples plate, bool pathwise) {
            return site->sample_with_log_prob(plate, pathwise);
          },
          samples, "pathwise"_a = false)
      .def_property_readonly("plates", [](Handle site) { return site->plates(); })
      .def_property_readonly("mask", [](Handle site) { return site->mask(); })
      .def_property_readonly("particles", [](Handle site) { return site->particles(); })
      .def(
          "sample_plate", [](Handle site, int64_t count) { return site->sample_plate(count); },
          "samples"_a)
      .def(
          "sample", [](Handle site, Samples plate) { return site->sample(plate); }, samples)
      .def(
          "rsample", [](Handle site, Samples plate) { return site->rsample(plate); }, samples)
      .def(
          "sample_stack", [](Handle site, int64_t count) { return site->sample_stack(count); },
          "samples"_a)
      .def(
          "uniform",
          [](Handle site, const std::vector<int64_t>& shape, Samples plate) {
            return site->uniform(shape, plate);
          },
          "shape"_a, samples)
      .def(
          "log_prob", [](Handle site, const at::Tensor& value) { return site->log_prob(value); },
          "value"_a)
      .def(
          "weighted",
          [](Handle site, const at::Tensor& values, const at::Tensor& weights) {
            return site->weighted(values, weights);
          },
          "values"_a, "weights"_a);
}

}  // namespace aleator::python

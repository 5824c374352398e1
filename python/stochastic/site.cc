#include "python/stochastic/site.h"

#include <c10/util/ScopeExit.h>

#include "python/stochastic/torch_distribution.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

struct SharedDict {
  HeldObject dict{py::dict()};
};

}  // namespace

py::object with_handle(const Site& site, c10::function_ref<py::object(const py::object&)> use) {
  const py::object handle = py::cast(SiteHandle{&site});
  const auto expire = c10::make_scope_exit([&] { handle.cast<SiteHandle&>().site = nullptr; });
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
                             [](Handle site) { return object_of(site->distribution()); })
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

#include "aleator/stochastic/distributions/kl_divergence.h"
#include "aleator/stochastic/distributions/noise.h"
#include "aleator/stochastic/distributions/validation.h"
#include "python/distributions/casters.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

std::type_index family_of(const py::type& type) {
  const py::detail::type_info* info =
      py::detail::get_type_info(reinterpret_cast<PyTypeObject*>(type.ptr()));
  TORCH_CHECK_TYPE(info != nullptr && type.ptr() == reinterpret_cast<PyObject*>(info->type) &&
                       PyObject_IsSubclass(type.ptr(), py::type::of<Distribution>().ptr()) == 1,
                   "register_kl: ", std::string(py::str(py::handle(type))),
                   " is not a class of aleator.distributions; ",
                   "for one of torch's, use torch.distributions.register_kl");
  return *info->cpptype;
}

void register_python_kl(const py::type& p, const py::type& q, const py::function& formula) {
  // Never released: the registry outlives Python, and copies formulas without its lock.
  const py::handle kept = formula.inc_ref();
  internal::register_kl(family_of(p), family_of(q),
                        [kept](const Distribution& a, const Distribution& b) {
                          const py::gil_scoped_acquire locked;
                          return kept(&a, &b).cast<at::Tensor>();
                        });
}

}  // namespace

void bind_distributions(py::module_& module) {
  py::class_<Distribution, Held<Distribution>> base(module, "Distribution", py::dynamic_attr());
  const auto sampler = [&](const char* name, auto method) {
    base.def(name, method, "sample_shape"_a = py::tuple(), "generator"_a = py::none());
  };
  sampler("sample", &Distribution::sample);
  sampler("rsample", &Distribution::rsample);
  sampler("sample_with_log_prob", &Distribution::sample_with_log_prob);
  sampler("rsample_with_log_prob", &Distribution::rsample_with_log_prob);
  const auto of_value = [&](const char* name,
                            at::Tensor (Distribution::*method)(const at::Tensor&) const) {
    base.def(
        name,
        [method](const Distribution& d, const Parameter& value) {
          return (d.*method)(d.as_value(value));
        },
        "value"_a);
  };
  of_value("log_prob", &Distribution::log_prob);
  of_value("prob", &Distribution::prob);
  of_value("cdf", &Distribution::cdf);
  of_value("icdf", &Distribution::icdf);
  base.def_property_readonly("batch_shape",
                             [](const Distribution& d) { return as_size(d.batch_shape()); })
      .def_property_readonly("event_shape",
                             [](const Distribution& d) { return as_size(d.event_shape()); })
      .def_property_readonly("has_rsample", &Distribution::has_rsample)
      .def_property_readonly("has_enumerate_support", &Distribution::has_enumerate_support)
      .def_property_readonly("mean", &Distribution::mean)
      .def_property_readonly("variance", &Distribution::variance)
      .def_property_readonly("stddev", &Distribution::stddev)
      .def_property_readonly("mode", &Distribution::mode)
      .def_property_readonly("_validate_args", &Distribution::validate_args)
      .def("_parameters", &Distribution::parameters)
      .def_static(
          "set_default_validate_args", [](bool value) { validates_by_default = value; },
          py::arg("value").noconvert())
      .def("log_cdf", &Distribution::log_cdf, "value"_a)
      .def("log_survival", &Distribution::log_survival, "value"_a)
      .def("entropy", &Distribution::entropy)
      .def("perplexity", [](const Distribution& d) { return d.entropy().exp(); })
      .def(
          "enumerate_support",
          [](const Distribution& d, bool expand) {
            at::Tensor values = d.enumerate_support();
            for (size_t dim = 1; !expand && dim <= d.batch_shape().size(); ++dim)
              values = values.slice(dim, 0, 1);
            return values;
          },
          "expand"_a = true)
      .def("__repr__", [](const Distribution& d) {
        return c10::str(d.name(), "(batch_shape=", d.batch_shape(),
                        ", event_shape=", d.event_shape(), ")");
      });

  bind_transforms(module);
  bind_families(module);
  module.def("kl_divergence", &kl_divergence, "p"_a, "q"_a);
  module.def("register_kl", &register_python_kl);
  module.def("uniform_noise_like", &uniform_noise_like, "like"_a, "generator"_a = py::none());
  module.def("gumbel_noise_like", &gumbel_noise_like, "like"_a, "generator"_a = py::none());
  py::class_<Entered<NoValidation>>(module, "NoValidation")
      .def(py::init<>())
      .def("__enter__", &Entered<NoValidation>::enter<>)
      .def("__exit__",
           [](Entered<NoValidation>& scope, const py::args& /*error*/) { scope.exit(); });
}

}  // namespace aleator::python

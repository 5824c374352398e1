#include "aleator/stochastic/distributions/distributions.h"

#include <torch/csrc/autograd/python_variable.h>

#include "python/bindings.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

Parameter parameter(const py::object& value) {
  return THPVariable_Check(value.ptr()) ? Parameter(value.cast<at::Tensor>())
                                        : Parameter(py::float_(value).cast<double>());
}

py::object as_size(at::IntArrayRef shape) {
  return py::module_::import("torch").attr("Size")(shape.vec());
}

template <class Family>
void bind_discrete(py::module_& module, const char* name, const char* doc) {
  py::class_<Family, Distribution>(module, name, doc)
      .def(py::init([name](const py::object& probs, const py::object& logits) {
             TORCH_CHECK_VALUE(probs.is_none() != logits.is_none(), name,
                               ": give either probs or logits");
             const Parameter given = parameter(probs.is_none() ? logits : probs);
             return probs.is_none() ? Family::from_logits(given.beside(given))
                                    : Family::from_probs(given.beside(given));
           }),
           "probs"_a = py::none(), "logits"_a = py::none())
      .def_static("from_probs", &Family::from_probs, "probs"_a)
      .def_static("from_logits", &Family::from_logits, "logits"_a)
      .def_property_readonly("probs", &Family::probs)
      .def_property_readonly("logits", &Family::logits);
}

}  // namespace

void bind_distributions(py::module_& module) {
  py::class_<Distribution>(module, "Distribution",
                           "The base of Aleator's distributions, whose shapes and methods follow "
                           "torch.distributions.")
      .def_property_readonly("batch_shape",
                             [](const Distribution& d) { return as_size(d.batch_shape()); })
      .def_property_readonly("event_shape",
                             [](const Distribution& d) { return as_size(d.event_shape()); })
      .def_property_readonly("has_rsample", &Distribution::has_rsample)
      .def_property_readonly("has_enumerate_support", &Distribution::has_enumerate_support)
      .def_property_readonly("mean", &Distribution::mean)
      .def_property_readonly("variance", &Distribution::variance)
      .def_property_readonly("mode", &Distribution::mode)
      .def("sample", &Distribution::sample, "sample_shape"_a = py::tuple(),
           "generator"_a = py::none(), "A draw, without a gradient.")
      .def("rsample", &Distribution::rsample, "sample_shape"_a = py::tuple(),
           "generator"_a = py::none(), "A draw that is differentiable in the parameters.")
      .def("log_prob", &Distribution::log_prob, "value"_a)
      .def("prob", &Distribution::prob, "value"_a)
      .def("entropy", &Distribution::entropy)
      .def("cdf", &Distribution::cdf, "value"_a)
      .def("icdf", &Distribution::icdf, "value"_a)
      .def("enumerate_support", &Distribution::enumerate_support);

  py::class_<Normal, Distribution>(module, "Normal", "`scale` is the standard deviation.")
      .def(py::init([](const py::object& loc, const py::object& scale) {
             return Normal(parameter(loc), parameter(scale));
           }),
           "loc"_a, "scale"_a)
      .def_property_readonly("loc", &Normal::loc)
      .def_property_readonly("scale", &Normal::scale);
  bind_discrete<Bernoulli>(module, "Bernoulli", "Draws 0 or 1, in the dtype of its parameter.");
  bind_discrete<Categorical>(module, "Categorical", "Draws an index into the last dimension.");
  bind_discrete<OneHotCategorical>(module, "OneHotCategorical", "Draws a one-hot vector.");
  module.def("kl_divergence", &kl_divergence, "p"_a, "q"_a, "KL(p || q), in closed form.");

  py::class_<Entered<NoValidation>>(module, "NoValidation",
                                    "Under `with`, Aleator's distributions do not check values.")
      .def(py::init<>())
      .def("__enter__", &Entered<NoValidation>::enter<>)
      .def("__exit__",
           [](Entered<NoValidation>& scope, const py::args& /*error*/) { scope.exit(); });
}

}  // namespace aleator::python

#include "python/distributions/casters.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

template <class Concrete>
auto transform_class(py::module_& module, const char* name, const char* doc) {
  return py::class_<Concrete, Transform, Held<Concrete>>(module, name, doc, py::is_final());
}

}  // namespace

std::vector<AnyTransform> from_python(const Transforms& transforms) {
  if (const auto* one = std::get_if<1>(&transforms)) return {*one};
  return {std::get<0>(transforms).begin(), std::get<0>(transforms).end()};
}

std::vector<Held<Transform>> to_python(const std::vector<AnyTransform>& transforms) {
  std::vector<Held<Transform>> all;
  for (const AnyTransform& transform : transforms) all.push_back(held(transform));
  return all;
}

void bind_transforms(py::module_& module) {
  py::class_<Transform, Held<Transform>>(module, "Transform", "A one-to-one map.")
      .def("__call__", &Transform::operator(), "x"_a)
      .def("inverse", &Transform::inverse, "y"_a)
      .def("inv", &Transform::inverse, "y"_a, "torch's name for `inverse`.")
      .def("log_abs_det_jacobian", &Transform::log_abs_det_jacobian, "x"_a, "y"_a)
      .def_property_readonly("event_dim", &Transform::event_dim);
  transform_class<AffineTransform>(module, "AffineTransform", "loc + scale * x.")
      .def(py::init<const Parameter&, const Parameter&, int64_t>(), "loc"_a, "scale"_a,
           "event_dim"_a = 0);
  transform_class<PowerTransform>(module, "PowerTransform", "x ** exponent, for positive x.")
      .def(py::init<const Parameter&>(), "exponent"_a);
  transform_class<ExpTransform>(module, "ExpTransform", "exp(x).").def(py::init<>());
  transform_class<SoftplusTransform>(module, "SoftplusTransform", "log(1 + exp(x)).")
      .def(py::init<>());
  transform_class<SigmoidTransform>(module, "SigmoidTransform", "sigmoid(x).").def(py::init<>());
  transform_class<TanhTransform>(module, "TanhTransform", "tanh(x).").def(py::init<>());
  transform_class<StickBreakingTransform>(module, "StickBreakingTransform",
                                          "From n reals onto the simplex of n + 1 classes.")
      .def(py::init<>());
  transform_class<ComposeTransform>(module, "ComposeTransform", "The parts, first to last.")
      .def(py::init([](const Transforms& parts) { return ComposeTransform(from_python(parts)); }),
           "parts"_a)
      .def_property_readonly("parts",
                             [](const ComposeTransform& all) { return to_python(all.parts()); });
}

}  // namespace aleator::python

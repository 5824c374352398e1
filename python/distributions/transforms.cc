#include "aleator/stochastic/distributions/composite_transforms.h"
#include "aleator/stochastic/distributions/matrix_transforms.h"
#include "python/distributions/casters.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

py::object object_of(const Parameter& parameter) {
  return parameter.tensor() != nullptr ? py::cast(*parameter.tensor())
                                       : py::cast(parameter.number());
}

// `arguments` gives what would make it again, by keyword. Python makes properties of them.
template <class Concrete, class... Arguments, class Make, class Describe, class... Keywords>
void bind_transform(py::module_& module, const char* name, Make make, Describe arguments,
                    const Keywords&... keywords) {
  // Nothing is cached: a TransformedDistribution remembers its draws by itself.
  const auto construct = [make](Arguments... given, int64_t /*cache_size*/) -> Concrete {
    return make(given...);
  };
  const std::function<py::dict(const Transform&)> describe = [arguments](const Transform& t) {
    return arguments(dynamic_cast<const Concrete&>(t));
  };
  py::class_<Concrete, Transform, Held<Concrete>>(module, name, py::is_final())
      .def(py::init(construct), keywords..., "cache_size"_a = 0)
      .def("_arguments", describe);
}

template <class Concrete>
void bind_fixed_transform(py::module_& module) {
  bind_transform<Concrete>(
      module, Concrete().name().c_str(), [] { return Concrete(); },
      [](const Concrete& /*t*/) { return py::dict(); });
}

template <class Concrete>
constexpr auto kConstruct = [](const auto&... arguments) { return Concrete(arguments...); };

void bind_composite_transforms(py::module_& module) {
  using Part = const Held<Transform>&;
  using Shape = const std::vector<int64_t>&;
  bind_transform<ComposeTransform, const Transforms&>(
      module, "ComposeTransform",
      [](const Transforms& parts) { return ComposeTransform(from_python(parts)); },
      [](const auto& t) { return py::dict("parts"_a = to_python(t.parts())); }, "parts"_a);
  bind_transform<InverseTransform, Part>(
      module, "InverseTransform", kConstruct<InverseTransform>,
      [](const auto& t) { return py::dict("base_transform"_a = held(t.base_transform())); },
      "base_transform"_a);
  bind_transform<IndependentTransform, Part, int64_t>(
      module, "IndependentTransform", kConstruct<IndependentTransform>,
      [](const auto& t) {
        return py::dict("base_transform"_a = held(t.base_transform()),
                        "reinterpreted_batch_ndims"_a = t.reinterpreted_batch_ndims());
      },
      "base_transform"_a, "reinterpreted_batch_ndims"_a);
  bind_transform<ReshapeTransform, Shape, Shape>(
      module, "ReshapeTransform", kConstruct<ReshapeTransform>,
      [](const auto& t) {
        return py::dict("in_shape"_a = as_size(t.in_shape()),
                        "out_shape"_a = as_size(t.out_shape()));
      },
      "in_shape"_a, "out_shape"_a);
  bind_transform<CatTransform, const Transforms&, int64_t,
                 const std::optional<std::vector<int64_t>>&>(
      module, "CatTransform",
      [](const Transforms& parts, int64_t dim, const auto& lengths) {
        return CatTransform(from_python(parts), dim, lengths.value_or(std::vector<int64_t>()));
      },
      [](const auto& t) {
        return py::dict("tseq"_a = to_python(t.parts()), "dim"_a = t.dim(),
                        "lengths"_a = t.lengths());
      },
      "tseq"_a, "dim"_a = 0, "lengths"_a = py::none());
  bind_transform<StackTransform, const Transforms&, int64_t>(
      module, "StackTransform",
      [](const Transforms& parts, int64_t dim) { return StackTransform(from_python(parts), dim); },
      [](const auto& t) { return py::dict("tseq"_a = to_python(t.parts()), "dim"_a = t.dim()); },
      "tseq"_a, "dim"_a = 0);
  using Cumulative = CumulativeDistributionTransform;
  bind_transform<Cumulative, const Held<Distribution>&>(
      module, "CumulativeDistributionTransform", kConstruct<Cumulative>,
      [](const auto& t) { return py::dict("distribution"_a = held(t.distribution())); },
      "distribution"_a);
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
  using Shape = const std::vector<int64_t>&;
  py::class_<Transform, Held<Transform>>(module, "Transform", py::dynamic_attr())
      .def("__call__", &Transform::operator(), "x"_a)
      .def("inverse", &Transform::inverse, "y"_a)
      .def("log_abs_det_jacobian", &Transform::log_abs_det_jacobian, "x"_a, "y"_a)
      .def(
          "forward_shape", [](const Transform& t, Shape s) { return as_size(t.forward_shape(s)); },
          "shape"_a)
      .def(
          "inverse_shape", [](const Transform& t, Shape s) { return as_size(t.inverse_shape(s)); },
          "shape"_a)
      .def_property_readonly("event_dim", &Transform::event_dim)
      .def("_equals", &Transform::equals)
      .def("_parameters", &Transform::parameters);
  bind_transform<AffineTransform, const Parameter&, const Parameter&, int64_t>(
      module, "AffineTransform", kConstruct<AffineTransform>,
      [](const auto& t) {
        return py::dict("loc"_a = object_of(t.loc()), "scale"_a = object_of(t.scale()),
                        "event_dim"_a = t.event_dim());
      },
      "loc"_a, "scale"_a, "event_dim"_a = 0);
  bind_transform<PowerTransform, const Parameter&>(
      module, "PowerTransform", kConstruct<PowerTransform>,
      [](const auto& t) { return py::dict("exponent"_a = object_of(t.exponent())); }, "exponent"_a);
  bind_fixed_transform<AbsTransform>(module);
  bind_fixed_transform<ExpTransform>(module);
  bind_fixed_transform<SoftplusTransform>(module);
  bind_fixed_transform<SigmoidTransform>(module);
  bind_fixed_transform<TanhTransform>(module);
  bind_fixed_transform<SoftmaxTransform>(module);
  bind_fixed_transform<StickBreakingTransform>(module);
  bind_fixed_transform<CorrCholeskyTransform>(module);
  bind_fixed_transform<LowerCholeskyTransform>(module);
  bind_fixed_transform<PositiveDefiniteTransform>(module);
  bind_composite_transforms(module);
}

}  // namespace aleator::python

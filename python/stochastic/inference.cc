#include <ATen/ops/from_blob.h>
#include <pybind11/numpy.h>
#include <torch/csrc/autograd/python_variable.h>

#include "aleator/stochastic/elbo.h"
#include "aleator/stochastic/internal/graph_passes.h"
#include "aleator/stochastic/internal/inference/unconstrained.h"
#include "python/bindings.h"
#include "python/compiled/compile.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;
using internal::Unconstrained;

void run_elbo(const py::object& graph, const py::object& model, const py::object& guide,
              const py::args& inputs, const py::kwargs& keywords) {
  TORCH_CHECK_TYPE(py::isinstance<Graph>(graph), "elbo: graph must be a Graph, but is a ",
                   Py_TYPE(graph.ptr())->tp_name);
  TORCH_CHECK_TYPE(PyCallable_Check(model.ptr()) != 0 && PyCallable_Check(guide.ptr()) != 0,
                   "elbo: model and guide must be functions of the graph and the inputs");
  internal::add_elbo(
      graph.cast<Graph&>(), [&] { model(graph, *inputs, **keywords); },
      [&] { guide(graph, *inputs, **keywords); });
}

// As torch's distributions and factorisations say that a parameter is invalid.
bool is_invalid_in_python(const std::exception& error) {
  const auto* raised = dynamic_cast<const py::error_already_set*>(&error);
  return raised != nullptr &&
         (raised->matches(PyExc_ValueError) ||
          raised->matches(py::module_::import("torch.linalg").attr("LinAlgError")));
}

// The model may keep its graph.
auto on_shared_graph(const py::object& model) {
  return [&model](Graph& graph) { model(internal::sharing(graph)); };
}

// A sampler calls this millions of times, so an array makes no tensor of Python's on the way.
py::tuple density_at(const Unconstrained& vector, const py::object& u, const py::object& step) {
  const auto at_point = [&](const at::Tensor& point) {
    return vector.call(point,
                       [&](const std::vector<at::Tensor>& inputs) { run_compiled(step, inputs); });
  };
  if (THPVariable_Check(u.ptr())) return py::cast(at_point(THPVariable_Unpack(u.ptr())));
  const py::array_t<double, py::array::c_style | py::array::forcecast> array(u);
  const c10::DimVector sizes(array.shape(), array.shape() + array.ndim());
  const auto [value, gradient] =
      at_point(at::from_blob(const_cast<double*>(array.data()), sizes, at::kDouble));
  return py::make_tuple(*value.const_data_ptr<double>(),
                        py::array_t<double>(gradient.numel(), gradient.const_data_ptr<double>()));
}

}  // namespace

void bind_inference(py::module_& module) {
  module.def("elbo", &run_elbo, "graph"_a, "model"_a, "guide"_a);
  py::class_<Unconstrained>(module, "Unconstrained")
      .def(py::init([](const py::object& model) {
        return Unconstrained(on_shared_graph(model), &is_invalid_in_python);
      }))
      .def("dimension", &Unconstrained::dimension)
      .def("evaluate",
           [](const Unconstrained& self, Graph& graph, const py::object& model,
              const std::vector<at::Tensor>& inputs) {
             self.evaluate(graph, on_shared_graph(model), inputs);
           })
      .def("call", &density_at)
      .def("constrain",
           [](const Unconstrained& self, const py::object& model, const at::Tensor& u) {
             return self.constrain(on_shared_graph(model), u);
           });
}

}  // namespace aleator::python

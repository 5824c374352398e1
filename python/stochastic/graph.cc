#include "aleator/stochastic/graph.h"

#include "python/stochastic/torch_distribution.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

at::Tensor sample(Graph& graph, const std::string& name, const py::object& distribution,
                  const Estimator* estimator) {
  const AnyDistribution any =
      distribution_from(distribution, c10::str("sample '", name, "': distribution"));
  return estimator != nullptr ? graph.sample(name, *any, *estimator) : graph.sample(name, *any);
}

}  // namespace

void bind_graph(py::module_& module) {
  const Graph::Options defaults;
  py::class_<Graph>(
      module, "Graph",
      "One step's draws and costs.\n\nWith several `particles`, every draw is made "
      "once for each, on one shared plate. A draw of more than `max_elements` raises.")
      .def(py::init([](int64_t particles, int64_t max_elements, OptionalGenerator generator) {
             return Graph({particles, max_elements, std::move(generator)});
           }),
           "particles"_a = defaults.particles, py::kw_only(),
           "max_elements"_a = defaults.max_elements, "generator"_a = py::none())
      .def("sample", &sample, "name"_a, "distribution"_a, "estimator"_a = py::none(),
           "A tracked draw. Without an estimator: Pathwise where possible, else ScoreFunction.")
      .def("add_cost", &Graph::add_cost, "name"_a, "cost"_a,
           "Adds one scalar for each sample. Costs add up, each averaged over its plates.")
      // Autograd refuses to start while Python's lock is held.
      .def("surrogate", &Graph::surrogate, py::call_guard<py::gil_scoped_release>(),
           "A plain scalar whose value and derivatives estimate those of the expected cost.")
      .def("backward", &Graph::backward, py::call_guard<py::gil_scoped_release>(),
           "Back-propagates the surrogate, and returns its value.")
      .def("dot", &Graph::dot,
           "The draws, costs and plates so far, in plate notation, for Graphviz.")
      .def("credit_table", &Graph::credit_table, "Which cost credits which draw.")
      .def_property_readonly(
          "particles", [](const Graph& graph) { return graph.particles(); },
          "The plate of particles, or None.");
}

}  // namespace aleator::python

#include "aleator/stochastic/graph.h"

#include <c10/core/GradMode.h>

#include "aleator/dispatch/mode.h"
#include "aleator/stochastic/estimators/enumerate.h"
#include "aleator/stochastic/estimators/pathwise.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "python/bindings.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;
using Shape = std::vector<int64_t>;

// A torch.distributions object, for the length of one `Graph.sample`.
class TorchDistribution final : public Distribution {
 public:
  explicit TorchDistribution(const py::object& object)
      : Distribution(object.attr("batch_shape").cast<Shape>(),
                     object.attr("event_shape").cast<Shape>()),
        object_(object),
        helpers_(py::module_::import("aleator._torch_distributions")),
        parameters_(helpers_.attr("tensors_in")(object).cast<std::vector<at::Tensor>>()) {}

  std::string name() const override { return py::str(py::type::of(object_).attr("__name__")); }
  std::vector<at::Tensor> parameters() const override { return parameters_; }
  bool has_rsample() const override { return py::bool_(helpers_.attr("has_rsample")(object_)); }
  bool has_moving_support() const override {
    return py::bool_(helpers_.attr("has_moving_support")(object_));
  }
  bool has_enumerate_support() const override {
    return py::bool_(object_.attr("has_enumerate_support"));
  }
  at::Tensor log_prob(const at::Tensor& value) const override {
    return helpers_.attr("log_prob")(object_, value).cast<at::Tensor>();
  }
  at::Tensor prob(const at::Tensor& value) const override {
    return helpers_.attr("prob")(object_, value).cast<at::Tensor>();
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
};

at::Tensor sample(Graph& graph, const std::string& name, const py::object& distribution,
                  const Estimator* estimator) {
  const auto from = [&](const Distribution& d) {
    return estimator != nullptr ? graph.sample(name, d, *estimator) : graph.sample(name, d);
  };
  if (py::isinstance<Distribution>(distribution)) return from(distribution.cast<Distribution&>());
  TORCH_CHECK_TYPE(
      py::isinstance(distribution, py::module_::import("torch.distributions").attr("Distribution")),
      "sample '", name, "': distribution must come from aleator.distributions or ",
      "torch.distributions, but is a ", Py_TYPE(distribution.ptr())->tp_name);
  return from(TorchDistribution(distribution));
}

void bind_estimators(py::module_& module) {
  const py::class_<Baseline> baseline(module, "Baseline", "The base of ScoreFunction's baselines.");
  py::class_<NoBaseline, Baseline>(module, "NoBaseline", "Subtracts nothing.").def(py::init<>());
  py::class_<LeaveOneOut, Baseline>(module, "LeaveOneOut",
                                    "The mean cost of the other samples, or else particles.")
      .def(py::init<>());
  py::class_<MovingAverage, Baseline>(
      module, "MovingAverage", "An average of earlier steps' costs. Make it outside the loop.")
      .def(py::init<double>(), "decay"_a = MovingAverage::Options().decay);

  py::class_<Estimator>(module, "Estimator", "The base of the gradient estimators.")
      .def("parameters", &Estimator::parameters, "Its own tensors, for the optimiser to train.");
  py::class_<Pathwise, Estimator>(
      module, "Pathwise", "Differentiates through the draw. Costs must be continuous in it.")
      .def(py::init<int64_t>(), "samples"_a = 1);
  py::class_<Enumerate, Estimator>(module, "Enumerate", "Sums exactly over every joint outcome.")
      .def(py::init<>());
  py::class_<ScoreFunction, Estimator>(module, "ScoreFunction",
                                       "REINFORCE, for any cost and any distribution whose support "
                                       "is fixed.\n\nThe default baseline is leave-one-out where "
                                       "that is possible, and otherwise none.")
      .def(py::init([](int64_t samples, const Baseline* given) {
             return ScoreFunction(samples, given != nullptr ? *given : Baseline());
           }),
           "samples"_a = 1, "baseline"_a = py::none());
}

}  // namespace

void bind_graph(py::module_& module) {
  bind_estimators(module);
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
      .def("surrogate", &Graph::surrogate,
           "A plain scalar whose value and derivatives estimate those of the expected cost.")
      // Autograd refuses to start while Python's lock is held.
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

#include "aleator/stochastic/checker.h"

#include <torch/csrc/autograd/python_variable.h>

#include "aleator/stochastic/estimators/enumerate.h"
#include "python/bindings.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

// Python may keep both arguments, so it gets objects of its own. Returns the graph's, which keeps
// the graph's callbacks alive.
py::object run_model(const py::function& model, Graph& graph, const Estimator& estimator) {
  py::object lent = py::cast(std::move(graph));
  const bool temporary = dynamic_cast<const Enumerate*>(&estimator) != nullptr;
  try {
    model(lent,
          temporary ? py::module_::import("aleator").attr("Enumerate")() : py::cast(&estimator));
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
    TORCH_CHECK(false, std::string(py::str(error.value())));
  }
  graph = std::move(lent.cast<Graph&>());
  return lent;
}

// The caller keeps the estimator alive.
Candidate borrowed(py::handle estimator, std::string name) {
  return {std::shared_ptr<const Estimator>(std::shared_ptr<void>(), estimator.cast<Estimator*>()),
          std::move(name)};
}

CheckReport check(const py::function& model, const py::object& parameters,
                  const py::iterable& estimators, std::optional<int64_t> runs, int64_t warmup,
                  int64_t particles, const py::object& reference, double tolerance,
                  double absolute_tolerance, double false_alarms, double seconds,
                  std::optional<bool> progress) {
  const bool named = py::isinstance<py::dict>(estimators);
  const py::list keys(estimators);
  const py::list objects = named ? py::list(estimators.attr("values")()) : keys;
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < objects.size(); ++i) {
    TORCH_CHECK_TYPE(py::isinstance<Estimator>(objects[i]),
                     "check_estimators: estimators must be a ",
                     "list of estimators, or a dict of them by name");
    candidates.push_back(borrowed(objects[i], named ? std::string(py::str(keys[i])) : ""));
  }
  std::vector<at::Tensor> tensors;
  for (const py::handle parameter :
       THPVariable_Check(parameters.ptr()) ? py::make_tuple(parameters) : py::tuple(parameters)) {
    TORCH_CHECK_TYPE(THPVariable_Check(parameter.ptr()),
                     "check_estimators: parameters must be tensors");
    tensors.push_back(parameter.cast<at::Tensor>());
  }
  CheckOptions options{runs.value_or(CheckOptions::kUntilDecided),
                       warmup,
                       particles,
                       {},
                       tolerance,
                       absolute_tolerance,
                       false_alarms,
                       seconds};
  if (py::isinstance<Estimator>(reference)) {
    options.reference_estimator = borrowed(reference, "");
  } else if (!reference.is_none()) {
    for (const py::handle gradient :
         THPVariable_Check(reference.ptr()) ? py::make_tuple(reference) : py::tuple(reference)) {
      TORCH_CHECK_TYPE(
          THPVariable_Check(gradient.ptr()),
          "check_estimators: reference must be an estimator, or a gradient for each parameter");
      options.reference.push_back(gradient.cast<at::Tensor>());
    }
  }
  const py::module_ host = py::module_::import("aleator._host");
  options.progress = nullptr;
  if (progress.value_or(host.attr("wants_progress")().cast<bool>())) {
    options.progress = [&](const std::string& line) {
      const py::gil_scoped_acquire lock;
      host.attr("show_progress")(line);
    };
  }
  py::object last_graph;
  const py::gil_scoped_release unlocked;
  return check_estimators(
      [&](Graph& graph, const Estimator& estimator) {
        const py::gil_scoped_acquire lock;
        last_graph = run_model(model, graph, estimator);
      },
      tensors, candidates, options);
}

}  // namespace

void bind_checker(py::module_& module) {
  py::class_<EstimatorCheck>(module, "EstimatorCheck",
                             "What check_estimators found of one estimator.")
      .def_readonly("name", &EstimatorCheck::name)
      .def_property_readonly(
          "finding", [](const EstimatorCheck& self) { return c10::str(self.finding); },
          "'unbiased', 'biased', 'inconclusive' or 'refused'.")
      .def_readonly("error", &EstimatorCheck::error)
      .def_readonly("biased_by_design", &EstimatorCheck::biased_by_design)
      .def_readonly("mean", &EstimatorCheck::mean)
      .def_readonly("standard_error", &EstimatorCheck::standard_error)
      .def_readonly("z", &EstimatorCheck::z)
      .def_readonly("worst_z", &EstimatorCheck::worst_z)
      .def_readonly("variance", &EstimatorCheck::variance)
      .def_readonly("runs", &EstimatorCheck::runs)
      .def_readonly("reference", &EstimatorCheck::reference)
      .def_readonly("reference_error", &EstimatorCheck::reference_error)
      .def_readonly("note", &EstimatorCheck::note)
      .def_readonly("seconds", &EstimatorCheck::seconds)
      .def_readonly("variance_times_seconds", &EstimatorCheck::variance_times_seconds);
  py::class_<CheckReport>(module, "CheckReport",
                          "The result of check_estimators. It prints as a table.")
      .def_readonly("reference", &CheckReport::reference)
      .def_readonly("reference_error", &CheckReport::reference_error)
      .def_readonly("checks", &CheckReport::checks)
      .def("table", &CheckReport::table)
      .def("__repr__", &CheckReport::table);
  const CheckOptions defaults;
  module.def(
      "check_estimators", &check, "model"_a, "parameters"_a, "estimators"_a, py::kw_only(),
      "runs"_a = py::none(), "warmup"_a = defaults.warmup, "particles"_a = defaults.particles,
      "reference"_a = py::none(), "tolerance"_a = defaults.tolerance,
      "absolute_tolerance"_a = defaults.absolute_tolerance,
      "false_alarms"_a = defaults.false_alarms, "seconds"_a = defaults.seconds,
      "progress"_a = py::none(),
      "Measures each estimator's bias, variance and time on `model(graph, estimator)`.\n\nThe "
      "reference is the model's gradient under Enumerate, unless gradients or an estimator are "
      "given. Without `runs`, it goes on until it can decide, or `seconds` have passed. By "
      "default, `progress` shows in a terminal or a notebook.");
}

}  // namespace aleator::python

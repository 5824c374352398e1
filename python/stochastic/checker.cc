#include "aleator/stochastic/checker.h"

#include <torch/csrc/autograd/python_variable.h>

#include "aleator/stochastic/estimators/enumerate.h"
#include "python/bindings.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

// Python may keep both arguments, so it gets objects of its own.
void run_model(const py::function& model, Graph& graph, const Estimator& estimator) {
  const py::gil_scoped_acquire lock;
  const py::object lent = py::cast(std::move(graph));
  const bool temporary = dynamic_cast<const Enumerate*>(&estimator) != nullptr;
  try {
    model(lent, temporary ? py::cast(Enumerate()) : py::cast(&estimator));
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
    TORCH_CHECK(false, std::string(py::str(error.value())));
  }
  graph = std::move(lent.cast<Graph&>());
}

CheckReport check(const py::function& model, const py::object& parameters,
                  const py::iterable& estimators, int64_t runs, int64_t warmup, int64_t particles,
                  const std::optional<std::vector<at::Tensor>>& reference, double tolerance,
                  double absolute_tolerance, double false_alarms) {
  const bool named = py::isinstance<py::dict>(estimators);
  const py::list keys(estimators);
  const py::list objects = named ? py::list(estimators.attr("values")()) : keys;
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < objects.size(); ++i) {
    TORCH_CHECK_TYPE(py::isinstance<Estimator>(objects[i]),
                     "check_estimators: estimators must be a ",
                     "list of estimators, or a dict of them by name");
    candidates.emplace_back(
        std::shared_ptr<const Estimator>(std::shared_ptr<void>(), objects[i].cast<Estimator*>()),
        named ? std::string(py::str(keys[i])) : "");
  }
  std::vector<at::Tensor> tensors;
  for (const py::handle parameter :
       THPVariable_Check(parameters.ptr()) ? py::make_tuple(parameters) : py::tuple(parameters)) {
    TORCH_CHECK_TYPE(THPVariable_Check(parameter.ptr()),
                     "check_estimators: parameters must be tensors");
    tensors.push_back(parameter.cast<at::Tensor>());
  }
  const CheckOptions options{runs,        warmup,
                             particles,   reference.value_or(std::vector<at::Tensor>()),
                             tolerance,   absolute_tolerance,
                             false_alarms};
  const py::gil_scoped_release unlocked;
  return check_estimators(
      [&](Graph& graph, const Estimator& estimator) { run_model(model, graph, estimator); },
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
      "runs"_a = defaults.runs, "warmup"_a = defaults.warmup, "particles"_a = defaults.particles,
      "reference"_a = py::none(), "tolerance"_a = defaults.tolerance,
      "absolute_tolerance"_a = defaults.absolute_tolerance,
      "false_alarms"_a = defaults.false_alarms,
      "Measures each estimator's bias, variance and time on `model(graph, estimator)`.\n\nThe "
      "reference is the model's gradient under Enumerate, unless one is given.");
}

}  // namespace aleator::python

#include "aleator/stochastic/checker.h"

#include <torch/csrc/autograd/python_variable.h>

#include "aleator/stochastic/internal/checker/candidates.h"
#include "aleator/stochastic/internal/checker/report_html.h"
#include "python/bindings.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

// Python may keep the graph, as a checkpoint does, so it gets an object of its own. Returns the
// graph's, which keeps the graph's callbacks alive.
py::object run_model(const py::function& model, Graph& graph, const Estimator& estimator) {
  py::object lent = py::cast(internal::sharing(graph));
  try {
    model(lent, py::cast(&estimator));
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
    TORCH_CHECK(false, std::string(py::str(error.value())));
  }
  return lent;
}

// The object that the model will be given for it, and may keep.
py::object owning(const std::shared_ptr<const Estimator>& estimator) {
  using Owner = std::shared_ptr<const Estimator>;
  py::object object = py::cast(estimator.get(), py::return_value_policy::reference);
  object.attr("_kept") =
      py::capsule(new Owner(estimator), [](void* owner) { delete static_cast<Owner*>(owner); });
  return object;
}

// The caller keeps the estimator alive.
Candidate borrowed(py::handle estimator, std::string name) {
  return {std::shared_ptr<const Estimator>(std::shared_ptr<void>(), estimator.cast<Estimator*>()),
          std::move(name)};
}

CheckReport check(const py::function& model, const py::object& parameters,
                  const std::optional<py::iterable>& estimators, std::optional<int64_t> runs,
                  int64_t warmup, std::optional<int64_t> particles, const py::object& reference,
                  double tolerance, double absolute_tolerance, double false_alarms, double seconds,
                  std::optional<bool> progress, std::optional<double> step, int64_t directions,
                  double budget) {
  const bool named = estimators && py::isinstance<py::dict>(*estimators);
  const py::list keys = estimators ? py::list(*estimators) : py::list();
  py::list objects = named ? py::list(estimators->attr("values")()) : keys;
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
                       particles.value_or(estimators ? 1 : CheckOptions::kChooseParticles),
                       {},
                       tolerance,
                       absolute_tolerance,
                       false_alarms,
                       seconds};
  options.step = step;
  options.directions = directions;
  options.budget = budget;
  if (py::isinstance<py::str>(reference) && reference.equal(py::str("differences"))) {
    options.differences = true;
  } else if (py::isinstance<Estimator>(reference)) {
    options.reference_estimator = borrowed(reference, "");
  } else if (!reference.is_none()) {
    for (const py::handle gradient :
         THPVariable_Check(reference.ptr()) ? py::make_tuple(reference) : py::tuple(reference)) {
      TORCH_CHECK_TYPE(THPVariable_Check(gradient.ptr()),
                       "check_estimators: reference must be 'differences', an estimator, or a "
                       "gradient for each parameter");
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
  const auto run = [&](Graph& graph, const Estimator& estimator) {
    const py::gil_scoped_acquire lock;
    last_graph = run_model(model, graph, estimator);
  };
  const py::gil_scoped_release unlocked;
  if (estimators) return check_estimators(run, tensors, candidates, options);
  return internal::check_fitting(run, tensors, options, [&](const auto& estimator) {
    const py::gil_scoped_acquire lock;
    objects.append(owning(estimator));
  });
}

}  // namespace

void bind_checker(py::module_& module) {
  py::class_<EstimatorCheck>(module, "EstimatorCheck")
      .def("__repr__",
           [](const EstimatorCheck& self) {
             return py::str(
                        "EstimatorCheck(name={!r}, finding={!r}, samples={}, particles={}, "
                        "squared_error={:.3g})")
                 .format(self.name, c10::str(self.finding), self.samples, self.particles,
                         self.squared_error);
           })
      .def_readonly("name", &EstimatorCheck::name)
      .def_property_readonly("finding",
                             [](const EstimatorCheck& self) { return c10::str(self.finding); })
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
      .def_readonly("reference_method", &EstimatorCheck::reference_method)
      .def_readonly("note", &EstimatorCheck::note)
      .def_readonly("particles", &EstimatorCheck::particles)
      .def_readonly("samples", &EstimatorCheck::samples)
      .def_readonly("squared_bias", &EstimatorCheck::squared_bias)
      .def_readonly("squared_error", &EstimatorCheck::squared_error)
      .def_readonly("seconds", &EstimatorCheck::seconds)
      .def_readonly("variance_times_seconds", &EstimatorCheck::variance_times_seconds);
  py::class_<CheckReport>(module, "CheckReport")
      .def_readonly("reference", &CheckReport::reference)
      .def_readonly("reference_error", &CheckReport::reference_error)
      .def_readonly("checks", &CheckReport::checks)
      .def_readonly("best", &CheckReport::best)
      .def_readonly("budget", &CheckReport::budget)
      .def_readonly("reference_method", &CheckReport::reference_method)
      .def_readonly("directions", &CheckReport::directions)
      .def_readonly("left_out", &CheckReport::left_out)
      .def("table", &CheckReport::table)
      .def("_repr_html_", &internal::html_of)
      .def("__repr__", &CheckReport::table);
  const CheckOptions defaults;
  module.def("check_estimators", &check, "model"_a, "parameters"_a, "estimators"_a = py::none(),
             py::kw_only(), "runs"_a = py::none(), "warmup"_a = defaults.warmup,
             "particles"_a = py::none(), "reference"_a = py::none(),
             "tolerance"_a = defaults.tolerance,
             "absolute_tolerance"_a = defaults.absolute_tolerance,
             "false_alarms"_a = defaults.false_alarms, "seconds"_a = defaults.seconds,
             "progress"_a = py::none(), "step"_a = py::none(), "directions"_a = defaults.directions,
             "budget"_a = defaults.budget);
}

}  // namespace aleator::python

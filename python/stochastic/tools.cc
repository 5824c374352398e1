// The tools that Aleator's own estimators are made of, for those written in Python.
#include "aleator/stochastic/estimators/baselines.h"
#include "aleator/stochastic/finite_support.h"
#include "aleator/stochastic/learner.h"
#include "python/stochastic/site.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

struct SupportHandle {
  SupportHandle(const SiteHandle& handle, const std::string& estimator, const std::string& need)
      : site(&handle), support(*handle, estimator, need_named(need)) {}

  static FiniteSupport::Need need_named(const std::string& name) {
    if (name == "finite") return FiniteSupport::Need::kFinite;
    if (name == "binary") return FiniteSupport::Need::kBinary;
    TORCH_CHECK_VALUE(name == "relaxable", "FiniteSupport: need must be 'finite', 'binary' or ",
                      "'relaxable', but is '", name, "'");
    return FiniteSupport::Need::kRelaxable;
  }

  const SiteHandle* site;
  FiniteSupport support;
};

// The method, called once the site is known to be alive.
template <class Result, class... Arguments>
auto while_valid(Result (FiniteSupport::*method)(Arguments...) const) {
  return [method](const SupportHandle& self, Arguments... arguments) -> std::decay_t<Result> {
    (void)**self.site;
    return (self.support.*method)(arguments...);
  };
}

void bind_finite_support(py::module_& module) {
  using Support = FiniteSupport;
  py::class_<SupportHandle>(module, "FiniteSupport")
      .def(py::init<const SiteHandle&, const std::string&, const std::string&>(), "site"_a,
           "estimator"_a = "the estimator", "need"_a = "finite", py::keep_alive<1, 2>())
      .def_static(
          "fits", [](const SiteHandle& site) { return Support::fits(*site); }, "site"_a)
      .def_property_readonly("variables", while_valid(&Support::variables))
      .def_property_readonly("classes", while_valid(&Support::classes))
      .def_property_readonly("size", while_valid(&Support::size))
      .def("log_p", while_valid(&Support::log_p))
      .def("p", while_valid(&Support::p))
      .def("scores", while_valid(&Support::scores))
      .def("perturbed", while_valid(&Support::perturbed), "samples"_a = py::none())
      .def("sample", while_valid(&Support::sample), "samples"_a)
      .def("values", while_valid(&Support::values), "outcomes"_a)
      .def("one_hot", while_valid(&Support::one_hot), "outcomes"_a)
      .def("log_prob", while_valid(&Support::log_prob), "outcomes"_a)
      .def("relaxed", while_valid(&Support::relaxed), "points"_a);
}

Baseline make_baseline(const py::function& prepare, const std::optional<EstimatorState>& state,
                       bool biased) {
  return Baseline(
      [function = HeldObject(prepare)](const Site& site, const std::optional<Plate>& samples) {
        const py::gil_scoped_acquire lock;
        const py::object estimate = with_handle(
            site, [&](const py::object& handle) { return function.get()(handle, samples); });
        return estimate_from(
            estimate, c10::str("sample '", site.name(), "': what a Baseline's prepare returns"));
      },
      state.value_or(EstimatorState()), biased);
}

py::object prepare_baseline(const Baseline& baseline, const SiteHandle& site,
                            const std::optional<Plate>& samples) {
  const Baseline::Estimate estimate = baseline.prepare(*site, samples);
  return estimate ? py::cast(estimate) : py::none();
}

}  // namespace

void bind_estimator_tools(py::module_& module) {
  bind_finite_support(module);
  py::class_<Baseline>(module, "Baseline", py::dynamic_attr())
      .def(py::init(&make_baseline), "prepare"_a, "state"_a = py::none(), py::kw_only(),
           "biased"_a = false)
      .def("prepare", &prepare_baseline, "site"_a, "samples"_a = py::none())
      .def_property_readonly("biased", &Baseline::biased)
      .def_property_readonly("state", [](const Baseline& self) { return self.state(); })
      .def_property_readonly("_estimator_state", [](const Baseline& self) { return self.state(); });
  py::class_<Learner>(module, "Learner")
      .def(py::init([](const EstimatorState& state, const SiteHandle& site,
                       const at::Tensor& initial, double rate) {
             return Learner(state, *site, initial.numel(), [&] { return initial; }, rate);
           }),
           "state"_a, "site"_a, "initial"_a, "learning_rate"_a = 0.01)
      .def_property_readonly("parameters", &Learner::parameters)
      .def_property_readonly("centre", &Learner::centre)
      .def_property_readonly("spread", &Learner::spread)
      .def("learn", &Learner::learn, "loss"_a, "signal"_a,
           py::call_guard<py::gil_scoped_release>());
  module.def(
      "total_cost",
      [](const std::vector<Credit>& credits, const std::vector<Plate>& plates) {
        return total_cost(credits, plates);
      },
      "credits"_a, "plates"_a = py::tuple());
}

}  // namespace aleator::python

// Rules of advantages, written in Python.
#include "aleator/stochastic/estimator_tools.h"
#include "python/stochastic/site.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;
using Maybe = std::optional<at::Tensor>;

// A Python class for the one kind of estimate that Python makes.
struct RuleEstimate : Estimate {};

RuleEstimate make_rule(std::string name, const py::function& advantages,
                       const std::map<std::string, Maybe>& inputs,
                       std::map<std::string, double> settings, bool joins_loops, bool weighs_ratios,
                       bool only_subtracts, bool first_order_only, bool expects_steps) {
  const auto call = [name, held = HeldObject(advantages)](const Rollout& rollout) {
    const py::gil_scoped_acquire lock;
    const py::object result = held.get()(py::cast(rollout, py::return_value_policy::copy));
    TORCH_CHECK_TYPE(py::isinstance<Advantages>(result), name,
                     ": the rule must return Advantages, as in Advantages(values)");
    return result.cast<Advantages>();
  };
  std::map<std::string, at::Tensor> given;
  for (const auto& [key, t] : inputs) given[key] = t.value_or(at::Tensor());
  return {AdvantageRule{std::move(name), call, std::move(given), std::move(settings), joins_loops,
                        weighs_ratios, only_subtracts, first_order_only, expects_steps}};
}

}  // namespace

Estimate estimate_from(const py::object& given, std::string_view role) {
  if (py::isinstance<Estimate>(given)) return given.cast<Estimate>();
  TORCH_CHECK_TYPE(given.is_none() || PyCallable_Check(given.ptr()), role,
                   " must be a function of credits, an AdvantageRule or None");
  return from_python(given.cast<OfCredits>());
}

void bind_advantages(py::module_& module) {
  // A baseline may learn, and autograd refuses to start while Python's lock is held.
  py::class_<Estimate>(module, "Estimate")
      .def(
          "__call__",
          [](const Estimate& self, const std::vector<Credit>& credits) { return self(credits); },
          "credits"_a, py::call_guard<py::gil_scoped_release>());
  py::class_<RuleEstimate, Estimate>(module, "AdvantageRule")
      .def(py::init(&make_rule), "name"_a, "advantages"_a, "inputs"_a = py::dict(), py::kw_only(),
           "settings"_a = py::dict(), "joins_loops"_a = true, "weighs_ratios"_a = false,
           "only_subtracts"_a = false, "first_order_only"_a = false, "expects_steps"_a = false);
  py::class_<Rollout>(module, "Rollout")
      .def_readonly("costs", &Rollout::costs)
      .def_readonly("final_cost", &Rollout::final_cost)
      .def_readonly("alive", &Rollout::alive)
      .def_readonly("members", &Rollout::members)
      .def_readonly("log_ratio", &Rollout::log_ratio)
      .def_readonly("inputs", &Rollout::inputs);
  py::class_<Advantages>(module, "Advantages")
      .def(py::init([](const at::Tensor& values, const Maybe& carry, const Maybe& loss) {
             return Advantages{values, carry.value_or(at::Tensor()), loss.value_or(at::Tensor())};
           }),
           "values"_a, "carry"_a = py::none(), "loss"_a = py::none());
  module.def(
      "sums_to_go",
      [](const at::Tensor& terms, const Maybe& carry) {
        return ext::sums_to_go(terms, carry.value_or(at::Tensor()));
      },
      "terms"_a, "carry"_a = py::none());
}

}  // namespace aleator::python

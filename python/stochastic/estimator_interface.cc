// The base class `Estimator`, and what a subclass written in Python needs.
#include <pybind11/stl/filesystem.h>

#include "python/stochastic/site.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

class PythonEstimator final : public Estimator {
 public:
  using Estimator::Estimator;

  Draw draw(const Site& site) const override {
    const py::gil_scoped_acquire lock;
    const py::function method = py::get_override(static_cast<const Estimator*>(this), "draw");
    TORCH_CHECK_TYPE(method, "sample '", site.name(), "': ", name(), " must define draw(site)");
    const py::object drawn = with_handle(site, method);
    TORCH_CHECK_TYPE(py::isinstance<Draw>(drawn), "sample '", site.name(), "': ", name(),
                     ".draw must return a Draw");
    return drawn.cast<Draw>();
  }
  std::string name() const override {
    const py::gil_scoped_acquire lock;
    return py::str(own_class().attr("__name__"));
  }
  bool biased() const override {
    const py::gil_scoped_acquire lock;
    return own_class().attr("biased").ptr() == Py_True;
  }

 private:
  py::type own_class() const { return py::type::of(py::cast(static_cast<const Estimator*>(this))); }
};

Draw make_draw(const at::Tensor& value, const std::optional<at::Tensor>& log_prob,
               const OfCredits& correction, const py::object& baseline, bool differentiates_credits,
               bool first_order_only, bool exact, bool probes) {
  TORCH_CHECK(baseline.is_none() || log_prob,
              "Draw: a baseline needs a log_prob; give one, or use a correction");
  return {value,
          log_prob.value_or(at::Tensor()),
          from_python(correction),
          estimate_from(baseline, "Draw: baseline"),
          differentiates_credits,
          first_order_only,
          exact,
          probes};
}

}  // namespace

void bind_estimator_interface(py::module_& module) {
  bind_site(module);
  py::class_<Credit>(module, "Credit")
      .def(py::init<at::Tensor, std::vector<Plate>>(), "cost"_a, "mixed"_a = py::tuple())
      .def_property_readonly("scale", &Credit::scale)
      .def_readonly("cost", &Credit::cost)
      .def_readonly("mixed", &Credit::mixed);
  py::class_<Draw>(module, "Draw")
      .def(py::init(&make_draw), "value"_a, "log_prob"_a = py::none(), "correction"_a = py::none(),
           py::kw_only(), "baseline"_a = py::none(), "differentiates_credits"_a = false,
           "first_order_only"_a = false, "exact"_a = false, "probes"_a = false);

  using Slot = EstimatorState::Slot;
  py::class_<EstimatorState> state(module, "EstimatorState");
  py::class_<Slot>(state, "Slot")
      .def("get",
           [](const Slot& slot) {
             const at::Tensor numbers = slot.get();
             return numbers.defined() ? std::optional(numbers.clone()) : std::nullopt;
           })
      .def("get_on_device",
           [](const Slot& slot) {
             const at::Tensor numbers = slot.get_on_device();
             return numbers.defined() ? std::optional(numbers) : std::nullopt;
           })
      .def("set", &Slot::set, "numbers"_a);
  state.def(py::init<std::string>(), "kind"_a)
      .def_property_readonly("kind", &EstimatorState::kind)
      .def("state_dict", &EstimatorState::state_dict)
      .def("load_state_dict", &EstimatorState::load_state_dict, "state"_a)
      .def(
          "slot",
          [](const EstimatorState& self, const SiteHandle& site, int64_t size) {
            return self.slot(*site, size);
          },
          "site"_a, "size"_a);

  py::class_<Estimator, PythonEstimator>(module, "Estimator", py::dynamic_attr())
      .def(py::init<>())
      .def(py::init<EstimatorState>(), "state"_a)
      .def_property_readonly("biased", &Estimator::biased)
      .def_property_readonly("_estimator_state", [](const Estimator& self) { return self.state(); })
      .def("save", &Estimator::save, "path"_a)
      .def("load", &Estimator::load, "path"_a);
  bind_advantages(module);
  bind_estimator_tools(module);
  module.def("keeping", [](const py::object& owner, const py::function& init, const py::tuple& args,
                           const py::dict& kwargs) {
    const Keeping keeping(owner);
    init(owner, *args, **kwargs);
  });
  module.def("gradient_only", &gradient_only, "t"_a);
}

}  // namespace aleator::python

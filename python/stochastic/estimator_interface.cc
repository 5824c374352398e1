// The base class `Estimator`, and what a subclass written in Python needs.
#include <c10/util/ScopeExit.h>
#include <pybind11/functional.h>
#include <pybind11/stl/filesystem.h>

#include "aleator/stochastic/estimator.h"
#include "python/stochastic/torch_distribution.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

// Python may keep it for longer than the site lives.
struct SiteHandle {
  const Site* operator->() const {
    TORCH_CHECK(site != nullptr, "Site: it is valid only during draw(); take what the correction ",
                "needs from it beforehand");
    return site;
  }
  const Site* site;
};

class PythonEstimator final : public Estimator {
 public:
  using Estimator::Estimator;

  Draw draw(const Site& site) const override {
    const py::gil_scoped_acquire lock;
    const py::object handle = py::cast(SiteHandle{&site});
    const auto expire = c10::make_scope_exit([&] { handle.cast<SiteHandle&>().site = nullptr; });
    const py::function method = py::get_override(static_cast<const Estimator*>(this), "draw");
    TORCH_CHECK_TYPE(method, "sample '", site.name(), "': ", name(), " must define draw(site)");
    const py::object drawn = method(handle);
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

using Correction = std::function<std::optional<at::Tensor>(std::vector<Credit>)>;

Draw make_draw(const at::Tensor& value, const std::optional<at::Tensor>& log_prob,
               const Correction& correction, bool differentiates_credits, bool first_order_only,
               bool exact, bool probes) {
  Draw draw{value,
            log_prob.value_or(at::Tensor()),
            nullptr,
            nullptr,
            differentiates_credits,
            first_order_only,
            exact,
            probes};
  if (correction) {
    draw.correction = [correction](c10::ArrayRef<Credit> credits) {
      return correction(credits.vec()).value_or(at::Tensor());
    };
  }
  return draw;
}

void bind_site(py::module_& module) {
  using Handle = const SiteHandle&;
  using Samples = const std::optional<Plate>&;
  const py::arg_v samples = "samples"_a = py::none();
  py::class_<SiteHandle>(module, "Site", "One call of Graph.sample, as its estimator sees it.")
      .def_property_readonly("name", [](Handle site) { return site->name(); })
      .def_property_readonly("distribution",
                             [](Handle site) { return object_of(site->distribution()); })
      .def_property_readonly("plates", [](Handle site) { return site->plates(); })
      .def_property_readonly("particles", [](Handle site) { return site->particles(); })
      .def(
          "sample_plate", [](Handle site, int64_t count) { return site->sample_plate(count); },
          "samples"_a, "A plate for this many samples; None for one.")
      .def(
          "sample", [](Handle site, Samples plate) { return site->sample(plate); }, samples,
          "Independent draws for each index of its plates, and of this one.")
      .def(
          "rsample", [](Handle site, Samples plate) { return site->rsample(plate); }, samples,
          "As sample, but differentiable.")
      .def(
          "sample_stack", [](Handle site, int64_t count) { return site->sample_stack(count); },
          "samples"_a, "As sample, with the samples along a first dimension.")
      .def(
          "uniform",
          [](Handle site, const std::vector<int64_t>& shape, Samples plate) {
            return site->uniform(shape, plate);
          },
          "shape"_a, samples, "Independent float64 noise in [0, 1).")
      .def(
          "log_prob", [](Handle site, const at::Tensor& value) { return site->log_prob(value); },
          "value"_a, "Of the whole draw: a scalar, or a vector for a stack.")
      .def(
          "weighted",
          [](Handle site, const at::Tensor& values, const at::Tensor& weights) {
            return site->weighted(values, weights);
          },
          "values"_a, "weights"_a, "Hides the first dimension as a plate with these weights.");
}

}  // namespace

void bind_estimator_interface(py::module_& module) {
  bind_site(module);
  py::class_<Credit>(module, "Credit", "Some of the costs that depend on a draw, added up.")
      .def_readonly("cost", &Credit::cost)
      .def_readonly("mixed", &Credit::mixed, "The draw's plates that were reduced on the way.");
  py::class_<Draw>(module, "Draw", "What an estimator makes of a site.")
      .def(py::init(&make_draw), "value"_a, "log_prob"_a = py::none(), "correction"_a = py::none(),
           py::kw_only(), "differentiates_credits"_a = false, "first_order_only"_a = false,
           "exact"_a = false, "probes"_a = false);

  using Slot = EstimatorState::Slot;
  py::class_<EstimatorState> state(module, "EstimatorState",
                                   "A float64 vector for each draw that an estimator serves.");
  py::class_<Slot>(state, "Slot", "One draw's vector.")
      .def("get",
           [](const Slot& slot) {
             const at::Tensor numbers = slot.get();
             return numbers.defined() ? std::optional(numbers.clone()) : std::nullopt;
           })
      .def("set", &Slot::set, "numbers"_a);
  state.def(py::init<std::string>(), "kind"_a)
      .def(
          "slot",
          [](const EstimatorState& self, const SiteHandle& site, int64_t size) {
            return self.slot(*site.operator->(), size);
          },
          "site"_a, "size"_a);

  py::class_<Estimator, PythonEstimator>(
      module, "Estimator", "The base of the gradient estimators. A subclass defines draw(site).")
      .def(py::init<>())
      .def(py::init<EstimatorState>(), "state"_a)
      .def_property_readonly("biased", &Estimator::biased, "Whether it is biased by design.")
      .def("state_dict", &Estimator::state_dict, "What it has learned, for a checkpoint.")
      .def("load_state_dict", &Estimator::load_state_dict, "state"_a,
           "Replaces what it has learned.")
      .def("save", &Estimator::save, "path"_a, "Writes what it has learned to a file.")
      .def("load", &Estimator::load, "path"_a, "Replaces what it has learned from a file.");
  module.def("gradient_only", &gradient_only, "t"_a,
             "0 in value, even where `t` is infinite, with the derivatives of `t`.");
}

}  // namespace aleator::python

#include "aleator/wrapper/tracked/tracked.h"

#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/wrapper/tracked/deterministic.h"
#include "aleator/wrapper/tracked/interface/jumps.h"
#include "aleator/wrapper/tracked/interface/tensors.h"
#include "aleator/wrapper/tracked/internal/tensor/layout.h"
#include "aleator/wrapper/tracked/loop_log.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "python/tensor_class.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;
using Plates = std::variant<std::vector<Plate>, Plate>;

c10::ArrayRef<Plate> listed(const Plates& plates) {
  return std::visit([](const auto& some) { return c10::ArrayRef<Plate>(some); }, plates);
}

// A descriptor whose value is `inside` to the Python code in `codes`, and `outside` to all other.
struct ByCaller {
  static PyObject* get(PyObject* /*self*/, PyObject* /*instance*/, PyObject* /*type*/) {
    PyFrameObject* frame = PyEval_GetFrame();
    const auto code = py::reinterpret_steal<py::object>(
        frame != nullptr ? reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)) : nullptr);
    const bool listed = std::ranges::find(codes, code.ptr()) != codes.end();
    return Py_NewRef(listed ? inside : outside);
  }

  static py::object make(std::vector<py::object> callers, py::object for_them,
                         py::object for_others) {
    for (py::object& caller : callers) codes.push_back(caller.release().ptr());
    inside = for_them.release().ptr();
    outside = for_others.release().ptr();
    static PyType_Slot slots[] = {{Py_tp_descr_get, reinterpret_cast<void*>(&get)}, {0, nullptr}};
    static PyType_Spec spec = {"aleator.ByCaller", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots};
    return py::reinterpret_steal<py::object>(PyType_FromSpec(&spec))();
  }

  static inline std::vector<PyObject*> codes;
  static inline PyObject* inside = nullptr;
  static inline PyObject* outside = nullptr;
};

at::Tensor wrap_depending(const at::Tensor& t, const std::vector<Plate>& plates,
                          const std::vector<at::Tensor>& sources, bool mixed) {
  std::vector<at::Tensor> all = sources;
  all.push_back(t);
  const internal::TensorLock lock(all);
  internal::check_readable(t, "wrap");
  internal::FunctionScope scope("aleator::wrap", t);
  const at::Tensor hidden = internal::hide_dims(t, plates, "wrap");
  internal::Dependence dependence = internal::dependence_of(hidden);
  for (const at::Tensor& source : sources) dependence.add(internal::dependence_of(source));
  if (mixed) {
    for (const Plate& plate : plates) dependence.mix(plate);
    // The derivative of a kink jumps.
    if (dependence.continuity().is_kinked && t.requires_grad())
      internal::note_jump("grad", sources, dependence);
  }
  return scope.returns(internal::alias_result(
      internal::physical_of(hidden), internal::plates_of(hidden), std::move(dependence), hidden));
}

struct PythonLoopLog {
  LoopLog::Options options;
  Entered<LoopLog> scope;
  std::map<std::string, int64_t> calls;
};

void bind_plate(py::module_& module) {
  py::class_<Plate>(module, "Plate")
      .def(py::init([](std::string name, int64_t size, const std::optional<at::Tensor>& weights,
                       bool ordered, std::optional<int64_t> total) {
             return Plate(std::move(name), size,
                          Plate::Options{ordered, weights.value_or(at::Tensor()), total});
           }),
           "name"_a, "size"_a, "weights"_a = py::none(), py::kw_only(), "ordered"_a = false,
           "total"_a = py::none())
      .def_property_readonly("total", &Plate::total)
      .def_property_readonly("ordered", &Plate::ordered)
      .def_property_readonly("name", &Plate::name)
      .def_property_readonly("size", &Plate::size)
      .def_property_readonly("weights", &Plate::weights)
      .def(
          "__eq__", [](const Plate& a, const Plate& b) { return a == b; }, py::is_operator())
      .def("__hash__", &Plate::id)
      .def("__deepcopy__", [](const Plate& plate, const py::object& /*memo*/) { return plate; })
      .def("__repr__", [](const Plate& plate) {
        return py::str("Plate({!r}, {}{})")
            .format(plate.name(), plate.size(),
                    plate.total()     ? c10::str(", total=", *plate.total())
                    : plate.ordered() ? ", ordered=True"
                                      : "");
      });
}

void bind_loop_log(py::module_& module) {
  py::class_<PythonLoopLog>(module, "LoopLog")
      .def(py::init([](bool forbid) { return PythonLoopLog{{.forbid = forbid}}; }),
           "forbid"_a = false)
      .def("__enter__",
           [](PythonLoopLog& log) -> PythonLoopLog& {
             log.scope.enter(log.options);
             return log;
           })
      .def("__exit__",
           [](PythonLoopLog& log, const py::args& /*error*/) {
             if (log.scope.get() != nullptr) log.calls = log.scope.get()->calls();
             log.scope.exit();
           })
      .def_property_readonly("calls", [](const PythonLoopLog& log) {
        return log.scope.get() != nullptr ? log.scope.get()->calls() : log.calls;
      });
}

}  // namespace

void bind_tracked(py::module_& module) {
  bind_plate(module);
  bind_loop_log(module);
  module.def(
      "wrap", [](const at::Tensor& t, const Plates& plates) { return wrap(t, listed(plates)); },
      "t"_a, "plates"_a = py::tuple());
  module.def(
      "unwrap",
      [](const at::Tensor& t, const std::optional<Plates>& plates) {
        return plates ? unwrap(t, listed(*plates)) : unwrap(t);
      },
      "t"_a, "plates"_a = py::none());
  module.def(
      "independent",
      [](const at::Tensor& t, int64_t dim, const std::variant<std::string, Plate>& name) {
        return std::visit([&](const auto& plate) { return independent(t, dim, plate); }, name);
      },
      "t"_a, "dim"_a, "name"_a);
  module.def("reveal", &reveal, "t"_a, "plate"_a, "dim"_a = 0);
  module.def("tag", &tag, "t"_a, "label"_a);
  module.def("tags", &tags, "t"_a);
  module.def("plates", &plates, "t"_a);

  const auto over_plate = [&](const char* name,
                              at::Tensor (*function)(const at::Tensor&, const Plate&)) {
    module.def(name, function, "t"_a, "plate"_a);
  };
  over_plate("expand", &expand);
  over_plate("sum", &sum);
  over_plate("max", &max);
  over_plate("logsumexp", &logsumexp);
  over_plate("log_mean_exp", &log_mean_exp);
  module.def("any_sample", &any_sample, "condition"_a);
  module.def("average", &average, "t"_a);
  module.def("depends_on", [](const at::Tensor& t, const std::vector<at::Tensor>& values) {
    return depends_on(t, c10::ArrayRef(values));
  });
  over_plate("mean", &mean);
  over_plate("variance", &variance);

  py::class_<Entered<IgnoreJumps>>(module, "IgnoreJumps")
      .def(py::init<>())
      .def("enter", &Entered<IgnoreJumps>::enter<>)
      .def("exit", &Entered<IgnoreJumps>::exit);

  // For the package's own Python code.
  py::class_<internal::BlackBox>(module, "BlackBox")
      .def(py::init<>())
      .def("next_call", &internal::BlackBox::next_call)
      .def("see", &internal::BlackBox::see)
      .def("reveal", &internal::BlackBox::reveal)
      .def("hide", &internal::BlackBox::hide);
  module.def("wrap_depending", &wrap_depending, "t"_a, "plates"_a, "sources"_a, "mixed"_a = false);
  module.def(
      "peek",
      [](const at::Tensor& t, const std::optional<Plates>& plates) {
        return plates ? internal::peek(t, listed(*plates)) : internal::peek(t);
      },
      "t"_a, "plates"_a = py::none());
  const auto on_dependence = [&](const char* name, auto method) {
    module.def(name, [method](const at::Tensor& t) {
      const internal::TensorLock lock(t);
      return (internal::dependence_of(t).*method)();
    });
  };
  on_dependence("depends_on_draw", &internal::Dependence::has_owner);
  on_dependence("is_random", &internal::Dependence::is_random);
  module.def("report_read", [](const at::Tensor& t, const std::string& operation) {
    const internal::TensorLock lock(t);
    internal::report_read(operation, t);
  });
  module.def("has_lanes", [](const at::Tensor& t) {
    const internal::TensorLock lock(t);
    return internal::has_lanes(internal::plates_of(t));
  });
  module.def("plate_table",
             [](const at::Tensor& t) { return internal::plate_table({{"self", t}}); });
  module.def("by_caller", &ByCaller::make);
  module.def("set_tracked_class", &TensorClass<&internal::tracked_type>::set);
  module.def("on_first_tracked_tensor", &TensorClass<&internal::tracked_type>::on_first_use);
}

}  // namespace aleator::python

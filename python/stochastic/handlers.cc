#include "python/stochastic/handlers.h"

#include "aleator/stochastic/handlers/collect.h"
#include "aleator/stochastic/internal/record/graph_state.h"
#include "aleator/stochastic/internal/record/masks.h"
#include "python/stochastic/site.h"
#include "python/stochastic/tensor_argument.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

// For the time that a handler is on, which no cycle outlasts.
HeldObject held_strongly(const py::object& object) {
  const Keeping no_owner(nullptr);
  return HeldObject(object);
}

class PythonHandler final : public Handler {
 public:
  explicit PythonHandler(const py::object& handler) : handler_(held_strongly(handler)) {}

  at::Tensor handle(const Site& site) override {
    const py::gil_scoped_acquire lock;
    const py::object answer = with_handle(site, handler_.get().attr("handle"));
    TORCH_CHECK_TYPE(THPVariable_Check(answer.ptr()) || (answer.is_none() && !site.is_drawn()),
                     Py_TYPE(handler_.get().ptr())->tp_name, ".handle must return a tensor for '",
                     site.name(), "', such as that of site.run()");
    return answer.is_none() ? at::Tensor() : THPVariable_Unpack(answer.ptr());
  }
  void finish() override { handler_.get().attr("finish")(); }
  std::vector<Plate> plates() const override {
    const py::gil_scoped_acquire lock;
    return handler_.get().attr("plates")().cast<std::vector<Plate>>();
  }
  bool only_changes_sites() const override {
    return handler_.get().attr("only_changes_sites").cast<bool>();
  }

 private:
  HeldObject handler_;
};

// A context manager. Until it is first entered, its graph has a report noted for it.
class PythonGuard {
 public:
  // `make` is given what `with` yields. `call` is how the method that returns this is written.
  using Make = std::function<std::shared_ptr<Handler>(py::object& yielded)>;
  PythonGuard(const Graph& graph, const char* kind, const char* call, Make make)
      : graph_(internal::state_of(graph)), make_(std::move(make)) {
    if (graph_->owner->checkpoints().is_repeating()) return;
    const internal::DrawOwner::Use use(*graph_->owner, kind);
    graph_->noted.emplace(note_, internal::Diagnostic{&internal::kNeverEntered, "", {kind, call}});
  }

  py::object enter() {
    TORCH_CHECK(!thread_, "with: this scope is already entered; make a new one");
    if (!graph_->owner->checkpoints().is_repeating()) {
      const internal::DrawOwner::Use use(*graph_->owner, "with");
      graph_->noted.erase(note_);
    }
    py::object yielded = py::none();
    node_ = graph_->push(make_(yielded));
    thread_ = std::this_thread::get_id();
    return yielded;
  }

  void exit(const py::args& error) {
    TORCH_CHECK(thread_ == std::this_thread::get_id(),
                "with: a scope must be left once, on the thread that entered it");
    thread_.reset();
    if (node_ == nullptr) return;
    const std::shared_ptr<Handler> handler = node_->handler;
    graph_->remove(*std::exchange(node_, nullptr));
    if (error.empty() || error[0].is_none()) handler->finish();
  }

 private:
  std::shared_ptr<internal::GraphState> graph_;
  Make make_;
  uint64_t note_ = internal::next_id();
  std::shared_ptr<internal::HandlerNode> node_;
  std::optional<std::thread::id> thread_;
};

template <class Kind>
auto substitution(const char* kind, const char* call) {
  return [kind, call](const Graph& graph, const py::object& values) {
    TORCH_CHECK_TYPE(py::hasattr(values, "items"), kind,
                     ": values must be a dict from names to values, as in {'z': value}");
    Substitutes all;
    for (const auto& [key, given] : py::dict(values)) {
      TORCH_CHECK_TYPE(py::isinstance<py::str>(key), kind,
                       ": each key must be the name of a draw, but one is ",
                       std::string(py::repr(key)));
      const auto name = py::cast<std::string>(key);
      const auto one = [&](py::handle value) {
        return value_from(py::reinterpret_borrow<py::object>(value),
                          c10::str(kind, ": the value of '", name, "'"));
      };
      if (py::isinstance<py::list>(given) || py::isinstance<py::tuple>(given)) {
        std::vector<at::Tensor> list;
        for (const py::handle value : given) list.push_back(one(value));
        all[name] = std::move(list);
      } else {
        all[name] = one(given);
      }
    }
    return PythonGuard(graph, kind, call,
                       [all](py::object& /*yielded*/) { return std::make_shared<Kind>(all); });
  };
}

PythonGuard handle(const Graph& graph, const py::object& handler) {
  TORCH_CHECK_TYPE(py::isinstance(handler, py::module_::import("aleator").attr("Handler")),
                   "handle: handler must be an instance of a subclass of Handler, but is ",
                   std::string(py::repr(handler)));
  return {graph, "handler", "handle(handler)", [handler](py::object& yielded) {
            yielded = handler;
            return std::make_shared<PythonHandler>(handler);
          }};
}

PythonGuard mask(const Graph& graph, const py::object& alive) {
  return {
      graph, "mask", "mask(alive)",
      [alive = tensor_from(alive, "mask: alive"), state = internal::state_of(graph)](
          py::object& /*yielded*/) { return std::make_shared<internal::Masking>(alive, state); }};
}

PythonGuard collect(const Graph& graph) {
  return {graph, "collector", "collect() as values", [](py::object& yielded) {
            yielded = py::dict();
            return std::make_shared<Collect>([values = held_strongly(yielded)](
                                                 const std::string& name, const at::Tensor& value) {
              const py::gil_scoped_acquire lock;
              values.get().attr("setdefault")(name, py::list()).attr("append")(value);
            });
          }};
}

}  // namespace

void bind_handlers(py::module_& module, py::class_<Graph>& graph) {
  py::class_<PythonGuard>(module, "Guard")
      .def("__enter__", &PythonGuard::enter)
      .def("__exit__", &PythonGuard::exit);
  // The graph's Python object keeps its callbacks alive.
  const py::keep_alive<0, 1> keeps_graph{};
  graph.def("handle", &handle, "handler"_a, keeps_graph)
      .def("mask", &mask, "alive"_a, keeps_graph)
      .def("condition", substitution<Condition>("condition", "condition(values)"), "values"_a,
           keeps_graph)
      .def("intervene", substitution<Intervene>("intervene", "intervene(values)"), "values"_a,
           keeps_graph)
      .def("collect", &collect, keeps_graph);
}

}  // namespace aleator::python

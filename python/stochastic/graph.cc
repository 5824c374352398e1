#include "aleator/stochastic/graph.h"

#include <pybind11/functional.h>
#include <torch/csrc/autograd/python_cpp_function.h>
#include <torch/csrc/autograd/python_variable.h>

#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/graph_scope.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"
#include "aleator/stochastic/internal/record/graph_state.h"
#include "aleator/stochastic/internal/scope/sampler_mode.h"
#include "aleator/stochastic/merge.h"
#include "python/held.h"
#include "python/stochastic/handlers.h"
#include "python/stochastic/tensor_argument.h"
#include "python/stochastic/torch_distribution.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

at::Tensor sample(const py::object& self, const std::string& name, const py::object& distribution,
                  const py::object& estimator, const py::object& plates) {
  TORCH_CHECK_TYPE(py::isinstance<Graph>(self), "sample: self must be a Graph");
  py::detail::make_caster<const Estimator*> given;
  TORCH_CHECK_TYPE(given.load(estimator, true), "sample '", name,
                   "': estimator must be an Estimator, but is ", std::string(py::repr(estimator)),
                   "; make one by calling its class, as in ScoreFunction(4)");
  auto& graph = self.cast<Graph&>();
  const AnyDistribution any =
      distribution_from(distribution, c10::str("sample '", name, "': distribution"));
  Graph::SampleOptions options;
  if (py::isinstance<Plate>(plates)) {
    options.plates.push_back(plates.cast<Plate>());
  } else if (!plates.is_none()) {
    py::detail::make_caster<std::vector<Plate>> list;
    TORCH_CHECK_TYPE(list.load(plates, false), "sample '", name,
                     "': plates must be a list of Plate objects, but is ",
                     std::string(py::repr(plates)));
    options.plates = std::move(static_cast<std::vector<Plate>&>(list));
    options.shared = true;
  }
  const Keeping keeping(self);
  return estimator.is_none() ? graph.sample(name, *any, options)
                             : graph.sample(name, *any, static_cast<Estimator&>(given), options);
}

Parameter bound_from(const py::object& bound) {
  if (py::isinstance(bound, py::module_::import("numbers").attr("Real")))
    return bound.cast<double>();
  return tensor_from(bound, "score: clip");
}

std::optional<Clip> clip_from(const py::object& clip, const std::string& name) {
  if (clip.is_none()) return std::nullopt;
  const std::string operation = c10::str("score '", name, "'");
  if (!py::isinstance<py::tuple>(clip) && !py::isinstance<py::list>(clip))
    return Clip(bound_from(clip), bound_from(clip), operation);
  const py::tuple pair(clip);
  TORCH_CHECK(pair.size() == 2, operation,
              ": clip must be one width or the pair (low, high), but has ", pair.size(), " items");
  return Clip(bound_from(pair[0]), bound_from(pair[1]), operation);
}

StepWeight weight_from(const py::object& weight) {
  if (weight.is_none()) return nullptr;
  TORCH_CHECK_TYPE(PyCallable_Check(weight.ptr()) != 0,
                   "score: weight must be a function of log_ratio and advantage, but is a ",
                   Py_TYPE(weight.ptr())->tp_name);
  return [held = HeldObject(weight)](const at::Tensor& log_ratio, const at::Tensor& advantage) {
    const py::gil_scoped_acquire lock;
    return tensor_from(held.get()(log_ratio, advantage), "score: the result of weight");
  };
}

at::Tensor score(const py::object& self, const std::string& name, const py::object& distribution,
                 const std::optional<at::Tensor>& value, const py::object& given,
                 const py::object& behavior_log_prob, const py::object& clip,
                 const std::optional<at::Tensor>& log_prob, const py::object& weight) {
  TORCH_CHECK_TYPE(py::isinstance<Graph>(self), "score: self must be a Graph");
  py::detail::make_caster<const Baseline*> caster;
  TORCH_CHECK_TYPE(caster.load(given, true), "score '", name,
                   "': baseline must be a Baseline, such as LeaveOneOut(over), but is ",
                   std::string(py::repr(given)), "; a given draw always uses the score function");
  TORCH_CHECK(log_prob ? distribution.is_none() && !value : !distribution.is_none() && value,
              "score '", name, "': give either a distribution and a value, or log_prob alone");
  const Baseline* baseline = caster;
  auto& graph = self.cast<Graph&>();
  const std::optional<AnyDistribution> any =
      log_prob ? std::nullopt
               : std::optional(
                     distribution_from(distribution, c10::str("score '", name, "': distribution")));
  const Keeping keeping(self);
  const Graph::ScoreOptions options{baseline != nullptr ? *baseline : Baseline(),
                                    tensor_from(behavior_log_prob, "score: behavior_log_prob"),
                                    clip_from(clip, name), weight_from(weight)};
  return any ? graph.score(name, **any, value.value_or(at::Tensor()), options)
             : graph.score(name, log_prob.value_or(at::Tensor()), options);
}

void observe(Graph& graph, const std::string& name, const py::object& distribution,
             const py::object& value) {
  const AnyDistribution any =
      distribution_from(distribution, c10::str("observe '", name, "': distribution"));
  at::Tensor observed = tensor_from(value, "observe: value");
  // A number has no dtype of its own.
  if (observed.defined() && !THPVariable_Check(value.ptr()) && observed.dim() == 0 &&
      !any->parameters().empty()) {
    observed = observed.to(any->parameters()[0].device(),
                           c10::promoteTypes(any->parameters()[0].scalar_type(), at::kFloat));
  }
  graph.observe(name, *any, observed);
}

void add_cost(Graph& graph, const std::string& name, const py::object& cost) {
  if (THPVariable_Check(cost.ptr())) return graph.add_cost(name, THPVariable_Unpack(cost.ptr()));
  const bool is_number = py::isinstance(cost, py::module_::import("numbers").attr("Real"));
  TORCH_CHECK_TYPE(is_number || py::hasattr(cost, "__array__"), "add_cost '", name,
                   "': the cost must be a tensor or a number, but is a ",
                   Py_TYPE(cost.ptr())->tp_name);
  if (is_number) return graph.add_cost(name, cost.cast<double>());
  graph.add_cost(name, py::module_::import("torch").attr("as_tensor")(cost).cast<at::Tensor>());
}

class PythonSoftening {
 public:
  PythonSoftening(const Graph& graph, double width, const py::object& estimator)
      : graph_(internal::state_of(graph)),
        width_(ext::positive("soften", "width", width)),
        estimator_(estimator) {
    TORCH_CHECK_TYPE(estimator.is_none() || py::isinstance<Estimator>(estimator),
                     "soften: estimator must be an Estimator, but is ",
                     std::string(py::repr(estimator)),
                     "; make one by calling its class, as in Coupled()");
  }

  void enter() {
    // The `with` block keeps this object, and so the estimator, alive.
    const auto* estimator = estimator_.cast<const Estimator*>();
    scope_.enter(graph_, width_,
                 std::shared_ptr<const Estimator>(std::shared_ptr<void>(), estimator));
  }
  void exit(const py::args& /*error*/) { scope_.exit(); }

 private:
  std::shared_ptr<internal::GraphState> graph_;
  double width_;
  py::object estimator_;
  Entered<Softening> scope_;
};

// This thread's. One that is never left is leaked, because the garbage collector may run on
// another.
std::vector<std::pair<const internal::GraphState*, GraphScope*>>& open_scopes() {
  thread_local std::vector<std::pair<const internal::GraphState*, GraphScope*>> scopes;
  return scopes;
}

void leave_scope(const Graph& graph, const py::args& /*error*/) {
  auto& scopes = open_scopes();
  const auto found =
      std::ranges::find(scopes.rbegin(), scopes.rend(), internal::state_of(graph).get(),
                        [](const auto& scope) { return scope.first; });
  TORCH_CHECK(found != scopes.rend(), "Graph: it must be left on the thread that entered it");
  const std::unique_ptr<GraphScope> scope(found->second);
  scopes.erase(std::next(found).base());
}

std::optional<internal::CompoundSampler> find_compound_sampler() {
  const py::gil_scoped_acquire lock;
  const py::object found =
      py::module_::import("aleator._torch_distributions").attr("compound_sampler")();
  if (found.is_none()) return std::nullopt;
  const Keeping no_owner(nullptr);
  const auto [distribution, again] = found.cast<std::pair<py::object, py::object>>();
  // Its score is taken with gradients on, though this call has them off.
  const at::AutoGradMode grad_mode(!c10::InferenceMode::is_enabled());
  const internal::OutsideCheckpoint outside;
  if (again.is_none()) return internal::CompoundSampler{distribution_from(distribution, "rsample")};
  return internal::CompoundSampler{distribution_from(distribution, "sample"),
                                   [held = HeldObject(again)] {
                                     const py::gil_scoped_acquire inner_lock;
                                     return held.get()().cast<at::Tensor>();
                                   }};
}

at::Tensor anchor_for_site(const at::Tensor& value) {
  const py::gil_scoped_acquire lock;
  // This runs at every site, and most programs never import FSDP.
  static PyObject* const fsdp = PyUnicode_InternFromString("torch.distributed.fsdp");
  if (PyDict_Contains(PyImport_GetModuleDict(), fsdp) != 1) return {};
  const py::object anchor = py::module_::import("aleator._fully_sharded").attr("anchor")(value);
  return anchor.is_none() ? at::Tensor() : anchor.cast<at::Tensor>();
}

bool expects_one_backward(const internal::NodePtr& node) {
  if (node->name() != internal::kDistributedSinkNode) return false;
  const py::gil_scoped_acquire lock;
  const auto context = py::reinterpret_steal<py::object>(torch::autograd::functionToPyObject(node));
  return py::module_::import("aleator._torch_internals")
      .attr("is_static_sink")(context)
      .cast<bool>();
}

}  // namespace

void bind_graph(py::module_& module) {
  module.def("oldest_failure", &internal::oldest_failure);
  internal::expects_one_backward = &expects_one_backward;
  internal::anchor_for_site = &anchor_for_site;
  internal::find_compound_sampler = &find_compound_sampler;
  module.def("mark_as_state", &internal::SamplerMode::mark_as_state, "tensor"_a);
  // It may run a backward pass.
  module.def("merge", &merge, "state"_a, py::call_guard<py::gil_scoped_release>());
  py::class_<PythonSoftening>(module, "Softening")
      .def("__enter__", &PythonSoftening::enter)
      .def("__exit__", &PythonSoftening::exit);
  const Graph::Options defaults;
  py::class_<Graph> graph_class(module, "Graph", py::dynamic_attr());
  bind_handlers(module, graph_class);
  graph_class
      .def(py::init([](int64_t particles, int64_t max_elements, OptionalGenerator generator,
                       std::optional<bool> strict) {
             return Graph({particles, max_elements, std::move(generator), strict});
           }),
           "particles"_a = defaults.particles, py::kw_only(),
           "max_elements"_a = defaults.max_elements, "generator"_a = py::none(),
           "strict"_a = py::none())
      .def(
          "__enter__",
          [](Graph& graph) -> Graph& {
            py::module_::import("aleator._host").attr("watch_modules")();
            open_scopes().emplace_back(internal::state_of(graph).get(), new GraphScope(graph));
            return graph;
          },
          py::return_value_policy::reference)
      .def("__exit__", &leave_scope)
      .def("__repr__", [](const Graph& graph) { return c10::str(graph); })
      .def("costs", &Graph::costs)
      .def_static("check", &Graph::check)
      .def("sample", &sample, "name"_a, "distribution"_a, "estimator"_a = py::none(), py::kw_only(),
           "plates"_a = py::none())
      .def("score", &score, "name"_a, "distribution"_a = py::none(), "value"_a = py::none(),
           "baseline"_a = py::none(), "behavior_log_prob"_a = py::none(), "clip"_a = py::none(),
           py::kw_only(), "log_prob"_a = py::none(), "weight"_a = py::none())
      .def("advantage", &Graph::advantage, "z"_a)
      .def(
          "add_loss",
          [](Graph& graph, const std::string& name, const py::object& loss) {
            graph.add_loss(name, tensor_from(loss, "add_loss: loss"));
          },
          "name"_a, "loss"_a)
      .def(
          "soften",
          [](const Graph& graph, double width, const py::object& estimator) {
            return PythonSoftening(graph, width, estimator);
          },
          "width"_a, "estimator"_a = py::none(), py::keep_alive<0, 1>())
      .def("add_cost", &add_cost, "name"_a, "cost"_a)
      .def("plate_of", &Graph::plate_of, "z"_a)
      .def(
          "log_prob",
          [](Graph& graph, const at::Tensor& z, bool detach) {
            return graph.log_prob(z, {detach});
          },
          "z"_a, "detach_parameters"_a = false)
      .def("observe", &observe, "name"_a, "distribution"_a, "value"_a)
      .def(
          "factor",
          [](Graph& graph, const std::string& name, const py::object& log_weight) {
            graph.factor(name, tensor_from(log_weight, "factor: log_weight"));
          },
          "name"_a, "log_weight"_a)
      .def(
          "resample",
          [](Graph& graph, double below, double discount) {
            return graph.resample({below, discount});
          },
          "below"_a = 1.0, "discount"_a = 1.0)
      .def("expect", &Graph::expect, "value"_a)
      .def("log_marginal", &Graph::log_marginal)
      .def("posterior", &Graph::posterior, "z"_a)
      .def("decode", &Graph::decode)
      .def("sample_posterior", &Graph::sample_posterior)
      // Autograd refuses to start while Python's lock is held.
      .def("surrogate", &Graph::surrogate, py::call_guard<py::gil_scoped_release>())
      .def(
          "backward",
          [](Graph& graph, const py::object& scaler) {
            TORCH_CHECK_TYPE(scaler.is_none() || py::hasattr(scaler, "scale"),
                             "backward: scaler must be a torch.amp.GradScaler, but is a ",
                             Py_TYPE(scaler.ptr())->tp_name);
            const auto scale =
                scaler.is_none() ? nullptr : scaler.attr("scale").cast<Graph::Scaler>();
            const py::gil_scoped_release unlocked;
            return graph.backward(scale);
          },
          "scaler"_a = py::none())
      .def("dot", &Graph::dot)
      .def(
          "_repr_mimebundle_",
          [](const py::object& graph, const py::object& /*include*/,
             const py::object& /*exclude*/) {
            return py::module_::import("aleator._notebook").attr("display_of")(graph);
          },
          "include"_a = py::none(), "exclude"_a = py::none())
      .def("credit_table", &Graph::credit_table)
      .def_property_readonly("particles", [](const Graph& graph) { return graph.particles(); });
}

}  // namespace aleator::python

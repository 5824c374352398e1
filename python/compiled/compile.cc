#include "python/compiled/compile.h"

#include <pybind11/functional.h>
#include <pybind11/stl/filesystem.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/program/internal/native/loops.h"
#include "aleator/dispatch/trace/internal/literal.h"
#include "aleator/stochastic/internal/compiled/step_cache.h"
#include "aleator/stochastic/loaded_step.h"
#include "python/held.h"

namespace aleator::python {
namespace {

using Inputs = std::vector<at::Tensor>;

// A slot is its number in a tuple.
py::object operand_object(const internal::Operand& operand, c10::TypeKind kind) {
  if (operand.is_slot()) return py::make_tuple(operand.slot);
  if (!operand.items.empty()) {
    py::list items;
    for (const internal::Operand& item : operand.items) items.append(operand_object(item, kind));
    return items;
  }
  const std::vector<std::string>& names = internal::enum_names(kind);
  if (names.empty() || !operand.literal.isInt()) return torch::jit::toPyObject(operand.literal);
  if (kind == c10::TypeKind::ScalarTypeType) return py::cast(operand.literal.toScalarType());
  if (kind == c10::TypeKind::LayoutType) return py::module_::import("torch").attr("strided");
  return py::cast(operand.literal.toMemoryFormat());
}

// The inputs' slots, the constants, the calls and the outputs' slots.
py::tuple program_object(const Program& program) {
  const internal::Code& code = internal::code_of(program);
  py::dict constants;
  for (const auto& [slot, value] : code.constants) constants[py::int_(slot)] = value;
  py::list calls;
  for (const internal::Instruction& call : code.instructions) {
    const c10::FunctionSchema& schema = internal::find_operator("compile", call.op).schema();
    py::list arguments;
    py::dict keywords;
    for (size_t i = 0; const c10::Argument& argument : schema.arguments()) {
      const py::object value = operand_object(
          call.arguments[i++], internal::without_optional(argument.real_type())->kind());
      argument.kwarg_only() ? void(keywords[py::str(argument.name())] = value)
                            : arguments.append(value);
    }
    py::list results;
    for (const internal::Operand& result : call.results)
      results.append(operand_object(result, c10::TypeKind::AnyType));
    calls.append(py::make_tuple(call.op.name, call.op.overload_name, arguments, keywords, results));
  }
  return py::make_tuple(code.inputs, constants, calls, code.outputs);
}

// A function that returns the outputs, or None if a guard fails.
class PythonExecutable final : public internal::Executable {
 public:
  explicit PythonExecutable(const py::object& function) : function_(function) {
    backend = "inductor";
  }

  Inputs run() override {
    const py::gil_scoped_acquire lock;
    const py::object outputs = function_.get()();
    if (outputs.is_none()) throw internal::GuardFailed();
    return outputs.cast<Inputs>();
  }

 private:
  HeldObject function_;
};

// A `Watch` that the step keeps, where the garbage collector sees it.
struct WatchedState {
  int64_t number;
  bool has_parallel_modules;
};

// One call of an `aleator.CompiledStep`. `form` is its `Call`, or None. It is used
// under Python's lock.
class PythonStep final : public internal::StepHost {
 public:
  PythonStep(py::handle step, py::handle form) : step_(step), form_(form) {}

  std::shared_ptr<Graph> run_model(const Graph::Options& options, const Inputs& inputs,
                                   internal::StepReport& report) override {
    const auto graph = std::make_shared<py::object>(py::cast(Graph(options)));
    const py::tuple returned = step_.attr("_run_model")(*graph, inputs, form_);
    const Keeping no_owner(nullptr);
    report.form = HeldObject(returned[0]);
    report.results = returned[1].cast<Inputs>();
    return {graph, graph->cast<Graph*>()};
  }

  Graph::Scaler scaler() override { return step_.attr("_scale").cast<Graph::Scaler>(); }

  bool same_form(const internal::StepReport& a, const internal::StepReport& b) override {
    const auto form = [](const auto& report) {
      return std::any_cast<const HeldObject&>(report.form).get();
    };
    return py::module_::import("aleator._state").attr("is_same")(form(a), form(b)).cast<bool>();
  }

  Watch watch(c10::function_ref<void()> step, const std::any& earlier) override {
    const py::object watch =
        step_.attr("_watch")(py::cpp_function([step] { step(); }), form_, watch_of(earlier));
    const auto text = [&](const char* name) { return watch.attr(name).cast<std::string>(); };
    return {WatchedState{watch.attr("number").cast<int64_t>(), py::len(watch.attr("parallel")) > 0},
            text("graph_break"), text("side_effect"), watch.attr("ran_more").cast<bool>(),
            watch.attr("size").cast<int64_t>()};
  }

  bool holds(const std::any& state) override {
    return step_.attr("_holds")(std::any_cast<WatchedState>(state).number, form_).cast<bool>();
  }

  std::string what_changed(const std::any& state) override {
    const py::object watch = watch_of(state);
    return watch.is_none() ? "" : watch.attr("what_changed")().cast<std::string>();
  }

  void before_replay(const std::any& state) override {
    if (std::any_cast<WatchedState>(state).has_parallel_modules)
      watch_of(state).attr("before_replay")();
  }

  void after_failure(const std::any& state) override {
    if (std::any_cast<WatchedState>(state).has_parallel_modules)
      watch_of(state).attr("after_failure")();
  }

  std::unique_ptr<internal::Executable> make_executable(const Program& program,
                                                        const internal::Surroundings& surroundings,
                                                        const std::any& state) override {
    const py::object backend = step_.attr("_backend");
    if (backend.is_none()) return nullptr;
    const py::object watch = watch_of(state);
    const Keeping keeping(watch);
    return std::make_unique<PythonExecutable>(
        backend(*program_object(program), surroundings.inputs));
  }

  // None if there is none.
  py::object watch_of(const std::any& state) const {
    if (!state.has_value()) return py::none();
    return step_.attr("_watches").attr("get")(std::any_cast<WatchedState>(state).number);
  }

  void warn(const std::string& message) override {
    py::module_::import("aleator._host")
        .attr("warn")(py::bytes(message).attr("decode")("utf-8", "replace"),
                      py::handle(PyExc_UserWarning));
  }

 private:
  py::handle step_;
  py::handle form_;
};

bool has_emptied_hook(const at::Tensor& leaf) {
  const py::gil_scoped_acquire lock;
  return py::module_::import("aleator._torch_internals")
      .attr("has_emptied_hook")(leaf)
      .cast<bool>();
}

void bind_loaded_step(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> unlocked;
  py::class_<LoadedStep>(module, "SavedStep")
      .def_static("load",
                  [](const std::filesystem::path& path, int64_t max_bytes,
                     std::vector<std::string> allow, OptionalGenerator generator) {
                    return LoadedStep::load(path,
                                            {max_bytes, std::move(allow), std::move(generator)});
                  })
      .def("save", &LoadedStep::save, unlocked)
      .def("__call__", &LoadedStep::operator(), unlocked)
      .def("parameters", &LoadedStep::parameters)
      .def("trained", &LoadedStep::trained)
      .def("input_types", &LoadedStep::input_types)
      .def("result_types", &LoadedStep::result_types)
      .def("costs", &LoadedStep::costs, unlocked)
      .def("results", &LoadedStep::results, unlocked);
}

}  // namespace

at::Tensor run_compiled(py::handle step, const Inputs& inputs) {
  PythonStep host(step, Py_None);
  return step.attr("_cache").cast<internal::StepCache&>().run(host, inputs);
}

void bind_compile(py::module_& module) {
  internal::has_emptied_hook = &has_emptied_hook;
  bind_loaded_step(module);
  using internal::StepCache;
  py::class_<StepCache>(module, "StepCache")
      .def(py::init([](int64_t particles, int64_t max_elements, OptionalGenerator generator,
                       std::optional<bool> strict, int64_t max_recordings,
                       std::optional<bool> fuse) {
        return std::make_unique<StepCache>(CompileOptions{
            particles, max_elements, std::move(generator), strict, max_recordings, {}, fuse});
      }))
      .def("run",
           [](StepCache& cache, py::handle step, py::handle form, const Inputs& inputs) {
             PythonStep host(step, form);
             return cache.run(host, inputs);
           })
      .def("verify",
           [](StepCache& cache, py::handle step, py::handle form, const Inputs& inputs,
              double tolerance) {
             PythonStep host(step, form);
             return cache.verify(host, inputs, tolerance);
           })
      .def("save",
           [](const StepCache& cache, py::handle step, py::handle form,
              const std::filesystem::path& path, std::vector<std::string> inputs,
              TensorsByName parameters, std::vector<std::string> results) {
             PythonStep host(step, form);
             cache.save(host, path, {std::move(inputs), std::move(parameters), std::move(results)});
           })
      .def("last_call",
           [](const StepCache& cache, py::handle step) -> py::object {
             const auto [state, recorded] = cache.last_call();
             if (!recorded) return py::make_tuple(py::none(), 0, py::none());
             return py::make_tuple(PythonStep(step, py::none()).watch_of(state),
                                   recorded->copies.size(),
                                   std::any_cast<const HeldObject&>(recorded->report.form).get());
           })
      .def("watches",
           [](const StepCache& cache) {
             std::vector<int64_t> numbers;
             for (const std::any& state : cache.states()) {
               if (state.has_value()) numbers.push_back(std::any_cast<WatchedState>(state).number);
             }
             return numbers;
           })
      .def("costs", &StepCache::costs)
      .def("result",
           [](const StepCache& cache) {
             const internal::StepReport report = cache.report();
             const auto* form = std::any_cast<HeldObject>(&report.form);
             return py::make_tuple(form != nullptr ? form->get() : py::none(), report.results);
           })
      .def("program", &StepCache::program)
      .def("why_uncompiled", &StepCache::why_uncompiled)
      .def("backend", &StepCache::backend)
      .def("recordings", &StepCache::recordings);
}

}  // namespace aleator::python

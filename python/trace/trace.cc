#include "aleator/dispatch/trace/trace.h"

#include <pybind11/functional.h>
#include <pybind11/native_enum.h>

#include "python/bindings.h"

namespace aleator::python {
namespace {

using Unlocked = py::call_guard<py::gil_scoped_release>;

double seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

std::optional<std::string> unless_empty(std::string text) {
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

py::object constant_of(const c10::IValue& value) {
  if (value.isBool()) return py::bool_(value.toBool());
  if (value.isInt()) return py::int_(value.toInt());
  if (value.isDouble()) return py::float_(value.toDouble());
  if (value.isComplexDouble()) return py::cast(value.toComplexDouble());
  if (value.isString()) return py::str(value.toStringRef());
  if (value.isDevice()) return py::cast(value.toDevice());
  if (!value.isList()) return py::none();
  py::list items;
  for (const c10::IValue& item : value.toListRef()) items.append(constant_of(item));
  return items;
}

void bind_traced_values(py::module_& module) {
  using Tensor = TracedTensor;
  py::class_<Tensor>(module, "TracedTensor")
      .def_readonly("id", &Tensor::id)
      .def_readonly("writer", &Tensor::writer)
      .def_property_readonly(
          "shape",
          [](const Tensor& t) { return py::module_::import("torch").attr("Size")(t.shape); })
      .def_property_readonly("dtype", [](const Tensor& t) { return t.dtype; })
      .def_property_readonly("device", [](const Tensor& t) { return t.device; })
      .def_readonly("requires_grad", &Tensor::requires_grad)
      .def_readonly("wrappers", &Tensor::wrappers)
      .def_property_readonly("properties",
                             [](const Tensor& t) {
                               py::dict all;
                               for (const Property& property : t.properties)
                                 all[py::str(property.name)] = property.values;
                               return all;
                             })
      .def_property_readonly("plates", [](const Tensor& t) { return t.property("plates"); })
      .def_property_readonly("tags", [](const Tensor& t) { return t.property("tags"); })
      .def_property_readonly("value", [](const Tensor& t) { return t.value; })
      .def("__repr__", [](const Tensor& t) { return c10::str(t); });

  py::class_<TracedArgument>(module, "TracedArgument")
      .def_readonly("name", &TracedArgument::name)
      .def_readonly("text", &TracedArgument::text)
      .def_property_readonly("value", [](const TracedArgument& a) { return constant_of(a.value); })
      .def_readonly("tensors", &TracedArgument::tensors)
      .def_readonly("is_default", &TracedArgument::is_default)
      .def("__repr__",
           [](const TracedArgument& a) { return a.name.empty() ? a.text : a.name + "=" + a.text; });
}

void bind_traced_call(py::module_& module) {
  py::native_enum<CallKind>(module, "CallKind", "enum.Enum")
      .value("operator", CallKind::kOperator)
      .value("function", CallKind::kFunction)
      .value("draw", CallKind::kDraw)
      .value("cost", CallKind::kCost)
      .finalize();
  py::class_<TracedCall>(module, "TracedCall")
      .def_readonly("name", &TracedCall::name)
      .def_readonly("overload", &TracedCall::overload)
      .def_readonly("index", &TracedCall::index)
      .def_property_readonly("start", [](const TracedCall& call) { return seconds(call.start); })
      .def_property_readonly("duration",
                             [](const TracedCall& call) { return seconds(call.duration); })
      .def_readonly("thread", &TracedCall::thread)
      .def_property_readonly("kind", [](const TracedCall& call) { return call.kind; })
      .def_readonly("in_backward", &TracedCall::in_backward)
      .def_readonly("failed", &TracedCall::failed)
      .def_property_readonly(
          "module", [](const TracedCall& call) { return unless_empty(std::string(call.module)); })
      .def_property_readonly("line",
                             [](const TracedCall& call) { return unless_empty(call.line.text()); })
      .def_property_readonly("forward",
                             [](const TracedCall& call) {
                               return call.forward ? std::optional(*call.forward) : std::nullopt;
                             })
      .def_readonly("flops", &TracedCall::flops)
      .def_readonly("bytes", &TracedCall::bytes)
      .def_readonly("peak_bytes", &TracedCall::peak_bytes)
      .def_property_readonly("parameters", &TracedCall::parameters)
      .def_property_readonly("arguments", &TracedCall::arguments)
      .def_property_readonly("results", &TracedCall::results)
      .def_property_readonly("inputs", &TracedCall::inputs)
      .def_property_readonly("outputs", &TracedCall::outputs)
      .def_property_readonly("scopes", &TracedCall::scopes)
      .def("__repr__", [](const TracedCall& call) { return c10::str(call); });
}

}  // namespace

void bind_trace(py::module_& module) {
  bind_traced_values(module);
  bind_traced_call(module);
  using Patterns = std::vector<std::string>;
  // By value, since Python may keep the call.
  using Filter = std::function<bool(TracedCall)>;
  py::class_<Trace>(module, "Recording")
      .def(py::init([](Patterns only, Patterns skip, const Filter& filter,
                       std::optional<int64_t> capacity, bool backward, bool keep_tensors,
                       bool lines) {
        Trace::Options options{std::move(only), std::move(skip), filter, capacity,
                               backward,        keep_tensors,    lines};
        return std::make_unique<Trace>(std::move(options), internal::Unjoined());
      }))
      .def_property_readonly("dropped", [](const Trace& trace) { return trace.dropped; })
      .def("stop", &Trace::stop, Unlocked())
      .def("snapshot", &Trace::snapshot, Unlocked())
      .def("listing", &Trace::listing, Unlocked())
      .def("table", &Trace::table, Unlocked())
      .def("chrome_json", &Trace::chrome_json, Unlocked())
      .def("dot", &Trace::dot, Unlocked());
  bind_scope<Trace::Join, const Trace&>(module, "TraceJoin");
  bind_scope<NamedScope, std::string>(module, "ScopeEntry");
}

}  // namespace aleator::python

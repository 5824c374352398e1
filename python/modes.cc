#include <torch/csrc/jit/python/pybind_utils.h>

#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/program/backend.h"
#include "python/bindings.h"
#include "python/user_line.h"

namespace aleator::python {
namespace {

// A boxed dtype, layout or memory format is a bare integer, which only the schema tells apart.
py::object to_python(const c10::IValue& value, const c10::Argument& slot) {
  c10::TypePtr type = slot.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  if (value.isInt()) {
    if (type->kind() == c10::TypeKind::ScalarTypeType) return py::cast(value.toScalarType());
    if (type->kind() == c10::TypeKind::LayoutType) return py::cast(value.toLayout());
    if (type->kind() == c10::TypeKind::MemoryFormatType) return py::cast(value.toMemoryFormat());
  }
  return torch::jit::toPyObject(value);
}

py::tuple to_python(c10::ArrayRef<c10::IValue> values, const std::vector<c10::Argument>& slots) {
  py::tuple objects(values.size());
  for (size_t i = 0; i < values.size(); ++i) objects[i] = to_python(values[i], slots[i]);
  return objects;
}

Values from_python(const py::sequence& objects, const std::vector<c10::Argument>& slots,
                   const std::string& operation, const char* kind) {
  TORCH_CHECK(objects.size() == slots.size(), operation, ": a mode gave ", objects.size(), " ",
              kind, "s; give the ", slots.size(), " of the schema");
  // torch passes `x * 2` a tensor for the 2, which Python sees as a number.
  const torch::jit::ToIValueAllowNumbersAsTensors allow_numbers(true);
  Values values;
  for (size_t i = 0; i < slots.size(); ++i) {
    try {
      values.push_back(torch::jit::toIValue(objects[i], slots[i].real_type(), slots[i].N()));
    } catch (const py::cast_error&) {
      TORCH_CHECK_TYPE(false, operation, ": a mode gave ", std::string(py::repr(objects[i])),
                       " for ", kind, " ", i, "; give a ", slots[i].real_type()->repr_str());
    }
  }
  return values;
}

class Handling : public Mode {
 public:
  explicit Handling(py::object handler) : handler_(std::move(handler)) {}

  Values handle(const Call& call) override {
    return call_handler(handler_, call, /*is_mode=*/true);
  }

 private:
  py::object handler_;
};

// Unlike a Call it owns its arguments, since Python may keep it.
struct OwnedCall {
  py::object run(const std::optional<py::sequence>& given) const {
    const c10::FunctionSchema& schema = op.schema();
    Values values =
        given ? from_python(*given, schema.arguments(), schema.name(), "argument") : arguments;
    {
      const py::gil_scoped_release unlocked;
      values = Call(op, arguments).run(std::move(values));
    }
    return returned(values);
  }

  py::object decompose() const {
    TORCH_CHECK(mode, op.schema().name(), ": decompose() is for a mode's handler; use run()");
    if (!is_composite) return run(std::nullopt);
    Handling parts(mode);
    Values values;
    {
      const py::gil_scoped_release unlocked;
      values = Call(op, arguments).decompose(parts);
    }
    return returned(values);
  }

  py::object returned(const Values& values) const {
    const py::tuple results = to_python(values, op.schema().returns());
    if (results.empty()) return py::none();
    return results.size() == 1 ? py::object(results[0]) : py::object(results);
  }

  c10::OperatorHandle op;
  Values arguments;
  bool is_composite;
  // The handler that was given the call, if that is a mode's.
  py::object mode;
};

class PythonMode final : public Handling {
 public:
  using Handling::Handling;

 private:
  ModeScope scope_{*this};
};

class PythonBackend final : public Backend {
 public:
  explicit PythonBackend(py::object handler) : handler_(std::move(handler)) {}

  Values run(const Call& call) const override { return call_handler(handler_, call); }

 private:
  py::object handler_;
};

}  // namespace

Values call_handler(const py::object& handler, const Call& call, bool is_mode) {
  const py::gil_scoped_acquire locked;
  const InHandler in_handler;
  const py::object result = handler(OwnedCall{
      call.op(), call.arguments().vec(), call.is_composite(), is_mode ? handler : py::object()});
  const std::vector<c10::Argument>& slots = call.schema().returns();
  if (slots.empty()) return {};
  // torch would take None for an undefined tensor, and hide a forgotten `return`.
  TORCH_CHECK(!result.is_none() || slots[0].real_type()->kind() == c10::TypeKind::OptionalType,
              call.name(), ": a handler returned None; return the result of call.run()");
  const bool several = slots.size() > 1 && py::isinstance<py::sequence>(result);
  return from_python(several ? result : py::object(py::make_tuple(result)), slots, call.name(),
                     "result");
}

void bind_modes(py::module_& module) {
  py::class_<OwnedCall>(module, "Call")
      .def_property_readonly("name", [](const OwnedCall& call) { return call.op.schema().name(); })
      .def_property_readonly("schema",
                             [](const OwnedCall& call) { return c10::str(call.op.schema()); })
      .def_property_readonly("arguments",
                             [](const OwnedCall& call) {
                               return to_python(call.arguments, call.op.schema().arguments());
                             })
      .def_readonly("is_composite", &OwnedCall::is_composite)
      .def("decompose", &OwnedCall::decompose)
      .def("run", &OwnedCall::run, py::arg("arguments") = py::none());

  py::class_<Backend, std::shared_ptr<Backend>>(module, "Backend")
      .def(py::init([](py::object handler) -> std::shared_ptr<Backend> {
        return std::make_shared<PythonBackend>(std::move(handler));
      }))
      .def("run", [](const Backend& backend, const OwnedCall& call) {
        return call.returned(backend.run(Call(call.op, call.arguments)));
      });

  bind_scope<PythonMode, py::object>(module, "ModeScope");
}

}  // namespace aleator::python

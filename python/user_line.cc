#include "python/user_line.h"

#include <absl/container/flat_hash_map.h>

#include "python/bindings.h"

namespace aleator::python {
namespace {

// As `_host.author_of` returns them.
enum class Author : uint8_t { kUser, kLibrary, kDistribution };

// Remembered for each code object, since this runs for each frame at each jump. Python's lock
// guards it.
Author author_of(const py::object& frame, const py::object& code) {
  constexpr size_t kMostKnown = 1 << 14;
  static auto* const known = new absl::flat_hash_map<PyObject*, std::pair<py::object, Author>>();
  if (const auto found = known->find(code.ptr()); found != known->end())
    return found->second.second;
  const auto author = static_cast<Author>(
      py::module_::import("aleator._host").attr("author_of")(frame).cast<int>());
  if (known->size() >= kMostKnown) std::exchange(*known, {});
  known->try_emplace(code.ptr(), code, author);
  return author;
}

template <class Object>
py::object stolen(Object* object) {
  return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(object));
}

// The frame that called the outermost handler, which stays on the stack while that runs.
thread_local PyFrameObject* handlers_caller = nullptr;

std::optional<std::string> innermost_line(py::object frame, bool stops_at_distribution) {
  std::string line;
  while (frame && (line.empty() || stops_at_distribution)) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const py::object code = stolen(PyFrame_GetCode(raw));
    const Author author = author_of(frame, code);
    if (author == Author::kDistribution && stops_at_distribution) return std::nullopt;
    if (author == Author::kUser && line.empty()) {
      const py::object file = stolen(PyUnicode_AsEncodedString(
          reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename, "utf-8", "replace"));
      line = file.cast<std::string>() + ":" + std::to_string(PyFrame_GetLineNumber(raw));
    }
    frame = stolen(PyFrame_GetBack(raw));
  }
  return line;
}

}  // namespace

std::optional<std::string> user_line() {
  const py::gil_scoped_acquire lock;
  return innermost_line(stolen(PyThreadState_GetFrame(PyThreadState_Get())), true);
}

std::string calling_line() {
  const py::gil_scoped_acquire lock;
  PyFrameObject* frame = handlers_caller != nullptr ? handlers_caller : PyEval_GetFrame();
  return *innermost_line(py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(frame)),
                         false);
}

InHandler::InHandler() : is_outermost_(handlers_caller == nullptr) {
  if (is_outermost_) handlers_caller = PyEval_GetFrame();
}

InHandler::~InHandler() {
  if (is_outermost_) handlers_caller = nullptr;
}

}  // namespace aleator::python

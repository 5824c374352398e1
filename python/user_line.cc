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

}  // namespace

std::optional<std::string> user_line() {
  const py::gil_scoped_acquire lock;
  std::string line;
  for (py::object frame = stolen(PyThreadState_GetFrame(PyThreadState_Get())); frame;) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const py::object code = stolen(PyFrame_GetCode(raw));
    const Author author = author_of(frame, code);
    if (author == Author::kDistribution) return std::nullopt;
    if (author == Author::kUser && line.empty()) {
      const py::object file = code.attr("co_filename").attr("encode")("utf-8", "replace");
      line = file.cast<std::string>() + ":" + std::to_string(PyFrame_GetLineNumber(raw));
    }
    frame = stolen(PyFrame_GetBack(raw));
  }
  return line;
}

}  // namespace aleator::python

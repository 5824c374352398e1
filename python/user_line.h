#pragma once

#include <optional>
#include <string>

namespace aleator::python {

// `Host::user_line`, from this thread's Python frames.
std::optional<std::string> user_line();

}  // namespace aleator::python

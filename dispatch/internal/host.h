// What the library asks of the language that it runs under. Bindings fill it in as they load.
#pragma once

#include <c10/util/FunctionRef.h>

#include <exception>
#include <optional>
#include <string>

namespace aleator::internal {

struct Host {
  // Null for torch's warning handler.
  void (*warn)(const std::string& message) = nullptr;
  // Long loops call this. It throws if the user has asked them to stop.
  void (*check_interrupt)() = [] {};
  // The exception that is being handled, with nothing of it left pending in the language.
  std::exception_ptr (*take_exception)() = &std::current_exception;
  bool (*is_interrupt)(const std::exception& error) = [](const std::exception&) { return false; };
  // Runs a function that waits for another thread, which may need the interpreter's lock.
  void (*wait)(c10::function_ref<void()> block) = [](c10::function_ref<void()> block) { block(); };
  // Whether one of this thread's hooks on saved tensors is that of an activation checkpoint.
  bool (*in_checkpoint)() = [] { return false; };
  // The innermost line of the user's, as "model.py:12", or "" if that is unknown. Nothing if the
  // language's own distributions or transforms are at work.
  std::optional<std::string> (*user_line)() = [] { return std::optional<std::string>(""); };
  // That line, whoever is at work. Null in C++, whose own stack then serves.
  std::string (*calling_line)() = nullptr;
  // Frees what only a cycle keeps alive.
  void (*collect_garbage)() = [] {};
};

inline constinit Host host;

// Warns through the host, or else through torch.
void emit_warning(const std::string& message);

}  // namespace aleator::internal

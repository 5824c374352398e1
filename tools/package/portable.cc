// The two functions that GCC's code needs from a libstdc++ newer than Debian 12's. With them built
// in, the packages run beside a torch that has already loaded the system's.
#include <cxxabi.h>

#include <exception>
#include <string>

template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}

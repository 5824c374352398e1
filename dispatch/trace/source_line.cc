// libtorch's unwinder takes the stack, and binutils' addr2line names it. libtorch's own symbolizer
// would not do: a call of an operator is inlined, so it would name a line of torch's headers.
#include "aleator/dispatch/trace/source_line.h"

#include <absl/container/node_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <c10/util/ArrayRef.h>
#include <c10/util/Type.h>
#include <torch/csrc/profiler/unwind/unwind.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/process.h"

namespace aleator {

struct internal::CallStack {
  // Return addresses, innermost first; or none, if the host language gave the line.
  std::vector<void*> addresses;
  std::string line;
};

namespace {

// One function at an address. There are several where calls were inlined, innermost first.
struct StackFrame {
  std::string symbol;
  // Empty without debugging information.
  std::string line;
};
using StackFrames = std::map<void*, std::vector<StackFrame>>;

// A program has only so many paths to its calls, so these are kept for good.
struct KnownStacks {
  std::mutex mutex;
  absl::node_hash_map<std::vector<void*>, internal::CallStack> by_addresses;
  absl::node_hash_map<std::string, internal::CallStack> by_line;
  StackFrames frames;
  // The addresses that have no frames yet.
  std::vector<void*> unnamed;
};

KnownStacks& known_stacks() {
  static auto* const known = new KnownStacks();
  return *known;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view one) { return text.starts_with(one); });
}

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](std::string_view one) { return text.find(one) != text.npos; });
}

// For each address, addr2line prints that, and then a symbol and a line for each function.
void name_addresses(const std::string& file, c10::ArrayRef<std::pair<void*, uint64_t>> addresses,
                    StackFrames& frames) {
  std::vector<std::string> command = {internal::find_program("addr2line"), "-afie", file};
  // Less 1, since a return address may belong to the line after the call.
  for (const auto& [address, offset] : addresses)
    command.push_back(absl::StrCat(absl::Hex(offset - 1)));
  const std::vector<std::string> lines =
      absl::StrSplit(internal::run_program(command).output, '\n');
  size_t seen = 0;
  for (size_t i = 0; i + 1 < lines.size(); ++i) {
    if (lines[i].starts_with("0x")) {
      ++seen;
    } else if (seen > 0 && seen <= addresses.size() && !lines[i].starts_with("addr2line:")) {
      const std::string line = lines[i + 1].substr(0, lines[i + 1].rfind(" (discriminator "));
      const bool is_known = !line.ends_with(":?") && !line.ends_with(":0");
      frames[addresses[seen - 1].first].push_back({lines[i++], is_known ? line : ""});
    }
  }
}

// All at once, since starting addr2line takes far longer than naming an address.
StackFrames frames_of(const std::vector<void*>& addresses) {
  constexpr size_t kMostAtOnce = 4096;
  StackFrames frames;
  std::map<std::string, std::vector<std::pair<void*, uint64_t>>> by_file;
  for (void* address : addresses) {
    if (!frames.try_emplace(address).second) continue;
    const auto place = torch::unwind::libraryFor(address);
    if (place && !starts_with_any(std::filesystem::path(place->first).filename().string(),
                                  {"libtorch", "libc10", "libc.so", "libstdc++"}))
      by_file[place->first].emplace_back(address, place->second);
  }
  for (const auto& [file, all] : by_file) {
    for (size_t i = 0; i < all.size(); i += kMostAtOnce)
      name_addresses(file, {all.data() + i, std::min(kMostAtOnce, all.size() - i)}, frames);
  }
  return frames;
}

// `root` is the folder of Aleator's sources, where that is known.
bool is_a_librarys(const StackFrame& frame, const std::string& root) {
  const std::string_view symbol = frame.symbol;
  const std::string_view name =
      symbol.substr(std::min(symbol.size(), symbol.find_first_not_of("_ZNK")));
  for (const char* folder : {"dispatch/", "wrapper/", "stochastic/"}) {
    if ((!root.empty() && frame.line.starts_with(root + folder)) ||
        contains_any(frame.line, {absl::StrCat("/aleator/", folder)}))
      return true;
  }
  return symbol == "??" ||
         contains_any(frame.line, {"/ATen/", "/c10/", "/torch/csrc/", "/include/c++/"}) ||
         (symbol.starts_with("_Z") &&
          starts_with_any(name, {"2at", "3c10", "5torch", "7aleator", "St"}));
}

std::string users_line(std::vector<StackFrame> frames) {
  std::string root;
  for (const StackFrame& frame : frames) {
    const size_t end = frame.line.rfind("dispatch/trace/source_line.cc");
    if (end != std::string::npos) root = frame.line.substr(0, end);
  }
  // Inside the hook there are only handlers, which pass the call on and did not make it.
  const auto hook = std::find_if(frames.rbegin(), frames.rend(), [](const StackFrame& frame) {
    return contains_any(frame.symbol, {"7aleator8internal4hook"});
  });
  const auto found = std::find_if(hook.base(), frames.end(), [&](const StackFrame& frame) {
    return !is_a_librarys(frame, root);
  });
  if (found == frames.end()) return "";
  if (!found->line.empty()) return found->line;
  return found->symbol.starts_with("_Z") ? c10::demangle(found->symbol.c_str()) : found->symbol;
}

}  // namespace

SourceLine SourceLine::here() {
  KnownStacks& known = known_stacks();
  SourceLine here;
  if (internal::host.calling_line != nullptr) {
    const std::string line = internal::host.calling_line();
    const std::lock_guard lock(known.mutex);
    const auto [place, is_new] = known.by_line.try_emplace(line);
    if (is_new) place->second.line = line;
    here.stack_ = &place->second;
    return here;
  }
  // Enough for the handlers of several modes, and a bound on what recursion can add.
  constexpr size_t kMostFrames = 96;
  std::vector<void*> addresses = torch::unwind::unwind();
  addresses.resize(std::min(addresses.size(), kMostFrames));
  const std::lock_guard lock(known.mutex);
  const auto [place, is_new] = known.by_addresses.try_emplace(addresses);
  if (is_new) {
    for (void* address : addresses) {
      if (!known.frames.contains(address)) known.unnamed.push_back(address);
    }
    place->second.addresses = std::move(addresses);
  }
  here.stack_ = &place->second;
  return here;
}

std::string SourceLine::text() const {
  if (stack_ == nullptr) return "";
  if (stack_->addresses.empty()) return stack_->line;
  KnownStacks& known = known_stacks();
  const std::lock_guard lock(known.mutex);
  known.frames.merge(frames_of(std::exchange(known.unnamed, {})));
  std::vector<StackFrame> frames;
  for (void* address : stack_->addresses)
    std::ranges::copy(known.frames[address], std::back_inserter(frames));
  return users_line(std::move(frames));
}

}  // namespace aleator

#include "aleator/dispatch/program/internal/fusion/code_cache.h"

#include <absl/strings/str_cat.h>
#include <dlfcn.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "aleator/dispatch/files/internal/crc32c.h"
#include "aleator/dispatch/internal/text.h"

namespace aleator::internal {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMostCacheBytes = uintmax_t{64} << 20;
// Only files with these in their names are ever removed.
constexpr const char* kEntryExtension = ".aleator-kernels";
constexpr std::string_view kScratchPrefix = "aleator-compiling-";

fs::path from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Empty if it cannot be made, or if another user could put code in it.
fs::path cache_folder() {
  fs::path folder = from_environment("ALEATOR_KERNEL_CACHE");
  const fs::path caches = from_environment("XDG_CACHE_HOME");
  const fs::path home = from_environment("HOME");
  if (folder.empty() && caches.is_absolute()) folder = caches / "aleator/kernels";
  if (folder.empty() && home.is_absolute()) folder = home / ".cache/aleator/kernels";
  if (folder.empty()) return {};
  std::error_code ignored;
  folder = fs::absolute(folder, ignored).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat found = {};
  const bool is_private = stat(folder.c_str(), &found) == 0 && S_ISDIR(found.st_mode) &&
                          found.st_uid == geteuid() && (found.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_private && access(folder.c_str(), W_OK) == 0 ? folder : fs::path();
}

// PyPI's torch 2.11 exports a copy of `fs::remove_all` that crashes, and that would be called.
void remove_tree(const fs::path& folder) {
  const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
    return std::remove(path);
  };
  nftw(folder.c_str(), remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

// A new private folder, which is removed with all that is in it.
class Scratch {
 public:
  explicit Scratch(fs::path parent) {
    std::error_code ignored;
    if (parent.empty()) parent = fs::temp_directory_path(ignored);
    std::string name = (parent / kScratchPrefix).string() + "XXXXXX";
    if (parent.empty() || mkdtemp(name.data()) == nullptr)
      throw CannotFuse("it has no folder to compile in; set ALEATOR_KERNEL_CACHE to one");
    path = name;
  }
  ~Scratch() { remove_tree(path); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  fs::path path;
};

std::string header_of(const std::string& key, std::string_view library) {
  return absl::StrCat(key, absl::Hex(extend_crc32c(0, library), absl::kZeroPad8));
}

// Empty unless the entry is whole, and is for this key.
std::string library_in(const fs::path& entry, const std::string& key) {
  const std::string all = contents_of(entry);
  std::string library = all.substr(std::min(all.size(), header_of(key, "").size()));
  return all.starts_with(header_of(key, library)) ? library : "";
}

bool write_file(const fs::path& path, const std::string& bytes) {
  std::ofstream file(path, std::ios::binary);
  std::error_code ignored;
  fs::permissions(path, fs::perms::owner_all, ignored);
  return static_cast<bool>(file << bytes << std::flush);
}

// Removes the entries that were used longest ago, and what a killed process has left.
void trim(const fs::path& folder) {
  std::error_code error;
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  const auto yesterday = fs::file_time_type::clock::now() - std::chrono::hours(24);
  for (fs::directory_iterator it(folder, error); it != fs::directory_iterator();
       it.increment(error)) {
    const fs::path& path = it->path();
    const fs::file_time_type used = fs::last_write_time(path, error);
    if (error) continue;
    if (path.filename().string().starts_with(kScratchPrefix) && used < yesterday) remove_tree(path);
    if (path.extension() != kEntryExtension) continue;
    if (const uintmax_t bytes = fs::file_size(path, error); !error)
      entries.emplace_back(used, bytes, path);
  }
  std::ranges::sort(entries, std::greater());
  for (uintmax_t total = 0; const auto& [used, bytes, path] : entries) {
    total += bytes;
    if (total > kMostCacheBytes) fs::remove(path, error);
  }
}

}  // namespace

std::shared_ptr<const void> load_compiled(const Compiler& compiler, const std::string& source,
                                          const char* symbol) {
  const std::string key = compiler.identity() + source;
  const fs::path folder = cache_folder();
  const fs::path entry =
      folder / absl::StrCat(absl::Hex(std::hash<std::string>()(key)), kEntryExtension);
  const Scratch scratch(folder);
  std::string library = folder.empty() ? "" : library_in(entry, key);
  const bool is_new = library.empty();
  if (is_new) library = compiler.compile(source, scratch.path);

  const fs::path copy = scratch.path / "loaded.so";
  if (!write_file(copy, library))
    throw CannotFuse("it cannot write to " + printable(copy.string()));
  void* const handle = dlopen(copy.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw CannotFuse("the compiled code cannot be loaded (" + printable(dlerror()) +
                     "); set ALEATOR_KERNEL_CACHE to a folder from which programs may run");
  }
  const std::shared_ptr<void> loaded(handle, &dlclose);
  const void* const address = dlsym(handle, symbol);
  if (address == nullptr)
    throw CannotFuse("the compiler made other code; set ALEATOR_CXX to GCC or Clang");

  std::error_code ignored;
  if (!is_new) {
    fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
  } else if (!folder.empty() &&
             write_file(scratch.path / "entry", header_of(key, library) + library)) {
    fs::rename(scratch.path / "entry", entry, ignored);
    trim(folder);
  }
  return {loaded, address};
}

}  // namespace aleator::internal

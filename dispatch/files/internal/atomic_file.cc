#include "aleator/dispatch/files/internal/atomic_file.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/error.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

namespace aleator::internal {

void write_atomically(std::string_view operation, const std::filesystem::path& path,
                      c10::ArrayRef<std::string_view> parts) {
  const auto check = [&](bool worked) {
    const int error = errno;
    TORCH_CHECK(worked, operation, ": cannot write ", path, ": ", c10::utils::str_error(error),
                "; the file is unchanged, so give another path or make room");
  };
  // Through any symbolic link, which a rename would replace.
  std::error_code unresolved;
  std::filesystem::path target = std::filesystem::weakly_canonical(path, unresolved);
  if (unresolved) target = path;
  struct stat old{};
  const bool exists = stat(target.c_str(), &old) == 0;
  TORCH_CHECK(target.has_filename() && (!exists || S_ISREG(old.st_mode)), operation, ": ", path,
              " is not a regular file; give the path of one");
  check(!exists || access(target.c_str(), W_OK) == 0);

  const std::filesystem::path partial =
      target.parent_path() / c10::str(".aleator-", getpid(), "-", std::random_device()());
  const int file = open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  check(file >= 0);
  const auto closer = c10::make_scope_exit([&] { close(file); });
  auto remover = c10::make_scope_exit([&] { unlink(partial.c_str()); });
  check(!exists || fchmod(file, old.st_mode & 0777) == 0);
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const ssize_t written = write(file, part.data(), part.size());
      check(written >= 0 || errno == EINTR);
      if (written > 0) part.remove_prefix(written);
    }
  }
  check(fsync(file) == 0 && rename(partial.c_str(), target.c_str()) == 0);
  remover.release();
}

}  // namespace aleator::internal

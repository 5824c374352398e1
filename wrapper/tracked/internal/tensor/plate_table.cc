// The table with which an error about plates ends.
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "aleator/dispatch/internal/text.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {
namespace {

// A `stack` may have thousands.
constexpr size_t kMostTableRows = 8;
constexpr const char* kTableStart = "\n  tensor  ";

std::vector<std::string> table_lines(const NamedTensors& tensors) {
  std::vector<at::Tensor> defined;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.defined()) defined.push_back(tensor);
  }
  const TensorLock lock(defined);
  std::map<std::string, std::vector<uint64_t>> namesakes;
  for (const at::Tensor& tensor : defined) {
    for (const Plate& plate : plates_of(tensor)) {
      std::vector<uint64_t>& ids = namesakes[plate.name()];
      if (std::ranges::find(ids, plate.id()) == ids.end()) ids.push_back(plate.id());
    }
  }
  const auto append = [&](std::string* out, const Plate& plate) {
    const std::vector<uint64_t>& ids = namesakes[plate.name()];
    *out += c10::str(plate);
    if (ids.size() > 1)
      *out += c10::str(" #", std::ranges::find(ids, plate.id()) - ids.begin() + 1);
  };
  std::vector<std::vector<std::string>> rows = {{"tensor", "shape", "plates"}};
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) continue;
    const PlateSet& plates = plates_of(tensor);
    rows.push_back({name, tensor.is_nested() ? "nested" : c10::str(tensor.sym_sizes()),
                    plates.empty() ? "none" : absl::StrJoin(plates, ", ", append)});
  }
  // The last is the likeliest to differ from the others.
  if (rows.size() > kMostTableRows + 1) {
    rows[kMostTableRows - 1] = {"..."};
    rows.erase(rows.begin() + kMostTableRows, rows.end() - 1);
  }
  return absl::StrSplit(format_table(rows, 3), '\n', absl::SkipEmpty());
}

}  // namespace

void add_plate_table(c10::Error& error, const NamedTensors& tensors) {
  const std::string message = error.what_without_backtrace();
  if (without_plate_table(message) != message) return;
  // Context keeps the error's type, and is printed as `plate_table` is.
  for (std::string& line : table_lines(tensors)) error.add_context(std::move(line));
}

std::string without_plate_table(const std::string& message) {
  return message.substr(0, message.find(kTableStart));
}

}  // namespace aleator::internal

std::string aleator::ext::plate_table(const NamedTensors& tensors) {
  return "\n  " + absl::StrJoin(internal::table_lines(tensors), "\n  ");
}

// What an estimator keeps between steps.
#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>

namespace aleator {

class Site;

// An estimator's state, by key. docs/files.md describes the keys.
using StateDict = std::map<std::string, at::Tensor>;

// A float64 vector for each draw that an estimator serves, by the draw's name and occurrence. Give
// one to the constructor of `Estimator`, whose `state_dict` and `save` then cover it.
//
// It is a handle: copies share the numbers, and threads may use them at once.
class EstimatorState {
  struct Numbers;

 public:
  // One draw's vector. A slot may outlive the site and the estimator.
  class Slot {
   public:
    // Returns a copy of the vector on the CPU, or an undefined tensor before the first `set`.
    // Throws if the stored vector has another size, as when it was learned for another shape.
    at::Tensor get() const;
    // Returns such a copy on `device()`. The vector then stays there, so the host reads nothing.
    at::Tensor get_on_device() const;
    // Returns the device of the draw's parameters.
    at::Device device() const { return device_; }
    // Stores `numbers`, unless one of them is not finite, so that one bad step cannot spoil the
    // rest. Throws unless they are a plain float64 vector of the slot's size.
    void set(const at::Tensor& numbers) const;

   private:
    friend class EstimatorState;
    at::Tensor stored() const;

    std::shared_ptr<Numbers> numbers_;
    std::string key_;
    int64_t size_ = 0;
    at::Device device_ = at::kCPU;
  };

  // Makes the state of an estimator that keeps nothing.
  EstimatorState() = default;
  // Makes an empty state. `kind` starts each key, so that another kind of estimator refuses it.
  explicit EstimatorState(const std::string& kind);

  // Returns the slot of the draw at `site`, for `size` numbers. Throws if the state has no kind.
  Slot slot(const Site& site, int64_t size) const;

  // Returns the kind, which is empty for a state that keeps nothing.
  std::string kind() const;
  // Returns a copy of every vector on the CPU, and the format's version.
  StateDict state_dict() const;
  // Replaces every vector with those of `state`. Throws, and changes nothing, if `state` has no
  // version or a newer one, is of another kind, or holds anything but finite float64 vectors.
  void load_state_dict(const StateDict& state) const;
  // Writes the state to the file `path`, atomically. Throws if that cannot be written.
  void save(const std::filesystem::path& path) const;
  // Reads a file that `save` wrote. Throws, and changes nothing, if the file is unreadable, corrupt
  // or past 4 GiB, and where `load_state_dict` would.
  void load(const std::filesystem::path& path) const;

 private:
  std::shared_ptr<Numbers> numbers_;
};

}  // namespace aleator

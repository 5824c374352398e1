// What an estimator keeps between steps: a float64 vector for each draw that it serves, by name.
//
// It is a handle: copies share the numbers, and threads may use them at once.
#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>

namespace aleator {

class Site;

// docs/files.md describes its keys.
using StateDict = std::map<std::string, at::Tensor>;

class EstimatorState {
  struct Numbers;

 public:
  // One draw's vector. It may outlive the site and the estimator.
  class Slot {
   public:
    // A copy; undefined at first.
    at::Tensor get() const;
    // Numbers that are not all finite are ignored, so that one bad step cannot spoil the rest.
    void set(const at::Tensor& numbers) const;

   private:
    friend class EstimatorState;
    std::shared_ptr<Numbers> numbers_;
    std::string key_;
    int64_t size_ = 0;
  };

  // Of an estimator that keeps nothing.
  EstimatorState() = default;
  // State that was stored under another `kind` is refused.
  explicit EstimatorState(const std::string& kind);

  Slot slot(const Site& site, int64_t size) const;

  // Empty if it keeps nothing.
  std::string kind() const;
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state) const;
  void save(const std::filesystem::path& path) const;
  void load(const std::filesystem::path& path) const;

 private:
  std::shared_ptr<Numbers> numbers_;
};

}  // namespace aleator

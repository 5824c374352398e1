// Which samples count for nothing just now, so that checks of arguments need not hold for them. It
// needs no hook, so the distributions can use it.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

namespace aleator::internal {

class HiddenSamples {
 public:
  virtual ~HiddenSamples() = default;

  // It applies on this thread for as long as it lives. It may be freed on any thread.
  static void add(const std::shared_ptr<HiddenSamples>& hidden) { living().push_back(hidden); }
  static bool any() { return newest() != nullptr; }
  // `holds`, and also true for each sample that is hidden.
  static at::Tensor excusing(at::Tensor holds) {
    for (const std::weak_ptr<HiddenSamples>& weak : living()) {
      const auto hidden = weak.lock();
      if (hidden != nullptr && hidden->applies())
        holds = holds.logical_or(hidden->where().to(holds.device()));
    }
    return holds;
  }
  // The hidden samples of this parameter, which may be NaN, are about to be replaced.
  static void replace(const at::Tensor& parameter) { newest()->note_replaced(parameter); }

 protected:
  virtual bool applies() const = 0;
  // One boolean for each sample.
  virtual at::Tensor where() const = 0;
  virtual void note_replaced(const at::Tensor& parameter) = 0;

 private:
  static std::vector<std::weak_ptr<HiddenSamples>>& living() {
    thread_local std::vector<std::weak_ptr<HiddenSamples>> all;
    while (!all.empty() && all.back().expired()) all.pop_back();
    return all;
  }
  static std::shared_ptr<HiddenSamples> newest() {
    const auto& all = living();
    const auto hidden = all.empty() ? nullptr : all.back().lock();
    return hidden != nullptr && hidden->applies() ? hidden : nullptr;
  }
};

}  // namespace aleator::internal

// What a graph shares with its sites, and with the tensors that depend on its draws.
#pragma once

#include <functional>
#include <map>
#include <typeindex>

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/wrapper/tracked/internal/tensor/dependence.h"

namespace aleator::internal {

class DrawOwner final : public SourceOwner {
 public:
  using ReductionListener = std::function<void(std::string_view operation, const at::Tensor& t)>;

  explicit DrawOwner(int64_t max_elements) : max_elements_(max_elements) {}

  int64_t max_elements() const { return max_elements_; }
  // Everything that the program has read, and so may have branched on.
  Dependence control_flow();
  // Shows the listener each value that depends on a draw and is reduced over this plate.
  void listen(const Plate& plate, ReductionListener listener);
  // Breaks the cycles from here through the draws, when the graph ends.
  void close();

 private:
  void on_read(const Dependence& dependence) override;
  void on_reduction(std::string_view operation, const at::Tensor& t, const Plate& plate) override;
  void check_plates(const PlateSet& plates, std::string_view operation) const override;

  int64_t max_elements_;
  // No tensor is freed under it, since that may wait for Python's lock.
  std::mutex mutex_;
  bool open_ = true;
  Dependence read_;
  std::map<uint64_t, std::shared_ptr<ReductionListener>> listeners_;
};

inline constexpr std::string_view kUseParticles =
    "draw one sample at each step of a graph with several particles, or raise the graph's "
    "max_elements";

struct GraphContext {
  OptionalGenerator generator;
  std::optional<Plate> particles;
  std::shared_ptr<DrawOwner> owner;
  // For `Site::shared`.
  std::map<std::type_index, std::shared_ptr<void>> shared;
};

struct SiteState {
  GraphContext* graph;
  std::string name;
  int64_t occurrence;
  const Distribution* distribution = nullptr;
  PlateSet parameter_plates;
  // Those, and the particles.
  PlateSet plates;
};

}  // namespace aleator::internal

// Note [Dependence]
// A value knows the set of sources that it depends on. Normally index i of a plate depends only on
// index i of a source. Reducing the plate ends that, so it marks the sources as *mixed* along it.
//
// Note [Paths]
// A gradient that flows through a source's value is silently 0 if the value then meets something
// piecewise constant, such as a comparison. So a value also knows, of those sources, the ones that
// it is *attached* to by a differentiable path, and the ones that reach it by a path that was *cut*
// or deliberately *detached*. The first set may be too large and the second too small, so that no
// right program is refused.
#pragma once

#include "aleator/wrapper/tracked/internal/tensor/plate_set.h"
#include "aleator/wrapper/tracked/internal/tensor/source_set.h"

namespace aleator::internal {

class Dependence;

// Whoever made some sources, and must know what the program does with values that depend on them.
// Tensors can outlive it and be used on any thread, so they share it.
class SourceOwner : public SourceFamily {
 public:
  // The program read the value, and may branch on it.
  virtual void on_read(const Dependence& dependence) = 0;
  virtual void on_reduction(std::string_view operation, const at::Tensor& t,
                            const Plate& plate) = 0;
  // Throws if a result may not have these plates.
  virtual void check_plates(const PlateSet& plates, std::string_view operation) const = 0;
};

struct Paths {
  SourceSet attached;
  SourceSet cut;
  SourceSet detached;

  void add(const Paths& other);
  // The value went through something piecewise constant; through a stop-gradient; or was used in a
  // way that needs no gradient, such as for its shape.
  void cut_all() { cut = unite(cut, std::exchange(attached, {})); }
  void detach_all() { *this = {.detached = unite(detached, unite(attached, cut))}; }
  void end() { *this = {.cut = lost(), .detached = detached}; }
  SourceSet lost() const { return subtract(cut, attached); }

  friend bool operator==(const Paths&, const Paths&) = default;
};

class Dependence {
 public:
  Dependence() = default;
  explicit Dependence(SourceSet sources) : sources_(std::move(sources)) {}

  bool empty() const { return !sources_; }
  const SourceSet& sources() const { return sources_; }
  bool has_owner() const { return sources_ && sources_->has_owner(); }
  Paths& paths() { return paths_; }
  const Paths& paths() const { return paths_; }
  Dependence without_paths() const { return Dependence(sources_); }

  void add(const Dependence& other) {
    if (!sources_) {
      *this = other;
    } else if (other.sources_ && *this != other) {
      sources_ = unite(sources_, other.sources_);
      paths_.add(other.paths_);
    }
  }
  // Records that a plate was reduced, by the id of its ancestry.
  void mix(uint64_t ancestry) { sources_ = mixed_along(sources_, ancestry); }
  void mix(const Plate& plate) { mix(state_of(plate).ancestry); }

  // These call their namesakes on each owner.
  void report_read() const;
  void report_reduction(std::string_view operation, const at::Tensor& t, const Plate& plate) const;
  void check_plates(const PlateSet& plates, std::string_view operation) const;

  friend bool operator==(const Dependence&, const Dependence&) = default;

 private:
  SourceSet sources_;
  Paths paths_;
};

bool is_mixed(const Source& source, const Plate& plate);
// Sorted, each once.
std::vector<std::string> labels_of(const SourceSet& sources);

}  // namespace aleator::internal

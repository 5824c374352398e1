// Note [Dependence]
// A value knows the set of sources that it depends on. Normally index i of a plate depends only on
// index i of a source. Reducing the plate ends that, so it marks the sources as *mixed* along it.
// The value keeps a mark of the plate too, since it may have come from sources that nobody tracked.
//
// Note [Paths]
// A gradient that flows through a source's value is silently 0 if the value is then read as a
// number, or is discrete and meets a comparison. So a value also knows, of those sources, the ones
// that it is *attached* to by a differentiable path, and the ones that reach it by a path that was
// *cut* or deliberately *detached*. The first set may be too large and the second too small, so
// that no right program is refused.
//
// Note [Doubts]
// Some losses of a gradient may be meant: work under no_grad, a plain tensor wrapped on a plate
// whose values had been unwrapped, a sampler whose parameter needs a gradient. The value then
// carries the sources concerned as *doubts*, which add no dependence, and whoever takes a gradient
// judges them. A doubt that has no owner is advice, whose label is the message.
#pragma once

#include "aleator/wrapper/tracked/interface/refusal.h"
#include "aleator/wrapper/tracked/interface/source_set.h"
#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::internal {

class Dependence;

// Whoever made some sources, and must know what the program does with values that depend on them.
// Tensors can outlive it and be used on any thread, so they share it.
class SourceOwner : public SourceFamily {
 public:
  // The program read the value, and may branch on it.
  virtual void on_read(const Dependence& dependence) = 0;
  // `t` holds the exponents of a `logsumexp` over the plate.
  virtual void on_logsumexp(const at::Tensor& t, const Plate& plate) = 0;
  // The value left as a plain tensor or as text, with no dependence; or made an operator throw.
  virtual void on_export(const SourceSet& sources) = 0;
  virtual void on_failure(const Dependence& dependence) = 0;
  // The sources that a plain tensor may have come from, if it is wrapped on the owner's plates.
  virtual SourceSet exported() = 0;
  // Whether it has taken its gradient, or ended.
  virtual bool is_closed() const = 0;
  // The program asked whether a condition with plates holds for any sample.
  virtual void on_any_sample(const Dependence& dependence, bool answer) = 0;
  // Throws, unless the owner was told only to warn. Advice is of a result that is right as written.
  virtual void complain(const std::string& message, bool is_advice) = 0;
  // The plate that has taken the place of one of its plates of samples, for new noise; or that one.
  virtual Plate present(const Plate& plate) = 0;
  // Throws if a result over these plates would be too large.
  virtual void check_size(const PlateSet& plates, std::string_view operation) const = 0;

  size_t next_jump() { return jumps_++; }

 private:
  std::atomic<size_t> jumps_ = 0;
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

// How a value follows continuous noise. See Note [Jumps].
struct Continuity {
  // It varies continuously with some noise; and has then been through a kink, so may have ties.
  bool varies = false;
  bool has_ties = false;
  // It depends, in any way, on a kink.
  bool is_kinked = false;

  friend bool operator==(const Continuity&, const Continuity&) = default;
};

class Dependence {
 public:
  Dependence() = default;
  explicit Dependence(SourceSet sources) : sources_(std::move(sources)) {}

  bool empty() const { return !sources_ && !doubts_ && !jumps_ && continuity_ == Continuity(); }
  const SourceSet& sources() const { return sources_; }
  bool has_owner() const { return sources_ && sources_->has_owner(); }
  Paths& paths() { return paths_; }
  const Paths& paths() const { return paths_; }
  // Whether it depends on a random choice, so that its own gradient is not that of its mean.
  bool is_random() const { return sources_ && sources_->any_random; }
  // For a value that depends on this one, but not differentiably.
  Dependence without_paths() const {
    Dependence bare(sources_);
    bare.jumps_ = jumps_;
    bare.continuity_.is_kinked = continuity_.is_kinked;
    return bare;
  }

  Continuity& continuity() { return continuity_; }
  const Continuity& continuity() const { return continuity_; }
  bool varies() const { return continuity_.varies; }
  // Each is a `Jump`.
  const SourceSet& jumps() const { return jumps_; }
  void add_jumps(const SourceSet& jumps) { jumps_ = unite(jumps_, jumps); }
  // The value went through something piecewise constant. If it varied, a jump stands for the loss.
  void cut() {
    varies() ? paths_.attached.reset() : paths_.cut_all();
    continuity_.varies = continuity_.has_ties = false;
  }
  // The user has stopped its gradient, and so what its jumps and kinks would add to that.
  void forgive_jumps() {
    jumps_.reset();
    continuity_.is_kinked = false;
  }
  // Takes the paths, the continuity and the jumps of `other`, and keeps its own sources.
  void take_gradient_of(const Dependence& other) {
    paths_ = other.paths_;
    continuity_ = other.continuity_;
    jumps_ = other.jumps_;
  }

  const SourceSet& doubts() const { return doubts_; }
  void doubt(const SourceSet& sources) { doubts_ = unite(doubts_, sources); }
  void dispel(const SourceSet& sources) { doubts_ = subtract(doubts_, sources); }

  void add(const Dependence& other) {
    if (empty()) {
      *this = other;
    } else if (!other.empty() && *this != other) {
      sources_ = unite(sources_, other.sources_);
      if (other.doubts_) doubt(other.doubts_);
      if (other.jumps_) add_jumps(other.jumps_);
      paths_.add(other.paths_);
      continuity_.varies |= other.continuity_.varies;
      continuity_.has_ties |= other.continuity_.has_ties;
      continuity_.is_kinked |= other.continuity_.is_kinked;
    }
  }
  // Records that a plate was reduced, by the id of its ancestry.
  void mix(uint64_t ancestry) { sources_ = mixed_along(sources_, ancestry); }
  void mix(const Plate& plate);
  // Whether that was done, for a plate of data or to a value with no owner.
  bool has_reduced(const Plate& plate) const { return contains(sources_, plate.id()); }

  // These tell each owner: see `SourceOwner`.
  void report_read() const;
  void report_export() const;
  void report_failure() const;
  void report_any_sample(bool answer) const;
  void report_logsumexp(const at::Tensor& t, const Plate& plate) const;
  void check_size(const PlateSet& plates, std::string_view operation) const;

  friend bool operator==(const Dependence&, const Dependence&) = default;

 private:
  SourceSet sources_;
  Paths paths_;
  SourceSet doubts_;
  SourceSet jumps_;
  Continuity continuity_;
};

// The doubt of a sampler's result, which is no source of any owner.
const SourceSet& lost_derivative();
// Whether one of the owners of these sources is closed.
bool has_closed_owner(const Dependence& dependence);

bool is_mixed(const Source& source, const Plate& plate);
bool any_mixed_along(const SourceSet& sources, const Plate& plate);
// Sorted, each once.
std::vector<std::string> labels_of(const SourceSet& sources);

}  // namespace aleator::internal

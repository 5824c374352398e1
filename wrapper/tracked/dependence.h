// What a value depends on.
//
// Note [Dependence]
// A set of sources is an immutable list, newest first, that shares its tail with the sets it came
// from. Along a chain of draws each step adds one cell, and most unions return an operand as it is.
// Normally index i of a plate depends only on index i of a source. Reducing the plate ends that, so
// a value also keeps, for each plate reduced on the way to it, the sources that were *mixed* by it.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/intrusive_ptr.h>

#include <memory>
#include <string>
#include <vector>

namespace aleator::internal {

class Dependence;

// Whoever must know when the program reads a value that depends on one of its sources.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void on_read(const Dependence& dependence) = 0;
};

struct Source : c10::intrusive_ptr_target {
  uint64_t id = 0;
  std::string label;
  // Null for a mere tag.
  std::shared_ptr<Observer> owner;
  // For the owner's use.
  size_t index = 0;
};

struct SourceCell;
using SourceList = c10::intrusive_ptr<SourceCell>;

struct SourceCell : c10::intrusive_ptr_target {
  SourceCell(c10::intrusive_ptr<Source> newest, SourceList older);
  ~SourceCell() override;

  c10::intrusive_ptr<Source> source;
  SourceList rest;
  // The list's length, and a later cell, spaced so that any cell is a logarithmic number of steps
  // away (Myers, "An applicative random-access stack", 1983).
  int64_t length;
  const SourceCell* jump;
  // The owner of the newest source that has one, and whether another source has a different one.
  Observer* owner;
  bool several_owners;
};

// The first cell whose source is no newer than `id`, or null.
const SourceCell* seek(const SourceCell* cell, uint64_t id);

// Sorted, each once.
std::vector<std::string> labels_of(const SourceList& sources);

// Note [Paths]
// A gradient that flows through a draw's value is silently 0 if the value then meets a step, such
// as a comparison. So a value also knows, of those draws, the ones that it is *attached* to by a
// differentiable path, and the ones that reach it by a path that was *cut* or deliberately
// *detached*. The first may be too large and the second too small: no right program is refused.
struct Paths {
  SourceList attached;
  SourceList cut;
  SourceList detached;

  void add(const Paths& other);
  // The value went through a step; through a stop-gradient; or was used only for its shape or as a
  // draw's parameter.
  void cut_all();
  void detach_all();
  void end();
  // The sources that are cut and not attached.
  SourceList lost() const;

  friend bool operator==(const Paths&, const Paths&) = default;
};

class Dependence {
 public:
  struct Mixed {
    uint64_t plate;
    SourceList sources;
    friend bool operator==(const Mixed&, const Mixed&) = default;
  };

  Dependence() = default;
  // A dependence on one new source.
  explicit Dependence(std::string label, std::shared_ptr<Observer> owner = nullptr,
                      size_t index = 0);

  bool empty() const { return !sources_; }
  const SourceList& sources() const { return sources_; }
  // In order of plate id.
  c10::ArrayRef<Mixed> mixed() const { return mixed_ ? *mixed_ : c10::ArrayRef<Mixed>(); }
  bool has_owner() const { return sources_ && sources_->owner != nullptr; }
  // A source that belongs to someone other than `owner`, or null.
  const Source* foreign_source(const Observer* owner) const;

  Paths& paths() { return paths_; }
  const Paths& paths() const { return paths_; }
  // Records that the gradient flows through the value of the newest source.
  void attach_newest();
  Dependence without_paths() const;

  void add(const Dependence& other) {
    if (!sources_) {
      *this = other;
    } else if (other.sources_ && *this != other) {
      merge(other);
    }
  }
  // Records that the plate with this id was reduced.
  void mix(uint64_t plate);
  // Tells the sources' owners that the program read the value.
  void report_read() const;

  friend bool operator==(const Dependence&, const Dependence&) = default;

 private:
  void merge(const Dependence& other);
  void add_mixed(c10::ArrayRef<Mixed> more);

  SourceList sources_;
  std::shared_ptr<const std::vector<Mixed>> mixed_;
  Paths paths_;
};

}  // namespace aleator::internal

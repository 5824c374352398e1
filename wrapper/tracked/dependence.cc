#include "aleator/wrapper/tracked/dependence.h"

#include <c10/util/SmallVector.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "aleator/wrapper/tracked/plate.h"

namespace aleator::internal {
namespace {

SourceList unite(const SourceList& a, const SourceList& b) {
  c10::SmallVector<const SourceCell*, 8> front;
  const SourceList* x = &a;
  const SourceList* y = &b;
  bool a_covers = true;
  bool b_covers = true;
  while (*x && *y && *x != *y) {
    const uint64_t x_id = (*x)->source->id;
    const uint64_t y_id = (*y)->source->id;
    front.push_back(x_id >= y_id ? x->get() : y->get());
    a_covers &= x_id >= y_id;
    b_covers &= y_id >= x_id;
    if (x_id >= y_id) x = &(*x)->rest;
    if (y_id >= x_id) y = &(*y)->rest;
  }
  if (a_covers && (*x || !*y)) return a;
  if (b_covers && (*y || !*x)) return b;
  SourceList united = *x ? *x : *y;
  for (const SourceCell* cell : std::views::reverse(front)) {
    united = c10::make_intrusive<SourceCell>(cell->source, std::move(united));
  }
  return united;
}

}  // namespace

SourceCell::SourceCell(c10::intrusive_ptr<Source> newest, SourceList older)
    : source(std::move(newest)), rest(std::move(older)) {
  Observer* older_owner = rest ? rest->owner : nullptr;
  owner = source->owner ? source->owner.get() : older_owner;
  several_owners = older_owner != nullptr && (rest->several_owners || owner != older_owner);
}

SourceCell::~SourceCell() {
  // A loop, because recursion would overflow the stack on a long chain.
  while (rest && rest.use_count() == 1) {
    SourceList next = std::move(rest->rest);
    rest = std::move(next);
  }
}

std::vector<std::string> labels_of(const SourceList& sources) {
  std::set<std::string> labels;
  for (const SourceCell* cell = sources.get(); cell != nullptr; cell = cell->rest.get()) {
    labels.insert(cell->source->label);
  }
  return {labels.begin(), labels.end()};
}

void Paths::add(const Paths& other) {
  if (other.attached) attached = unite(attached, other.attached);
  if (other.cut) cut = unite(cut, other.cut);
  if (other.detached) detached = unite(detached, other.detached);
}

void Paths::cut_all() { cut = unite(cut, std::exchange(attached, {})); }

void Paths::detach_all() { *this = {.detached = unite(detached, unite(attached, cut))}; }

void Paths::end() {
  cut = lost();
  attached = {};
}

SourceList Paths::lost() const {
  if (!attached) return cut;
  c10::SmallVector<const SourceCell*, 4> missing;
  const SourceCell* known = attached.get();
  for (const SourceCell* cell = cut.get(); cell != nullptr; cell = cell->rest.get()) {
    while (known != nullptr && known->source->id > cell->source->id) known = known->rest.get();
    if (known == cell) break;
    if (known == nullptr || known->source != cell->source) missing.push_back(cell);
  }
  SourceList list;
  for (const SourceCell* cell : std::views::reverse(missing)) {
    list = c10::make_intrusive<SourceCell>(cell->source, std::move(list));
  }
  return list;
}

void Dependence::attach_newest() {
  paths_.attached = paths_.attached == sources_->rest
                        ? sources_
                        : c10::make_intrusive<SourceCell>(sources_->source, paths_.attached);
}

Dependence Dependence::without_paths() const {
  Dependence copy = *this;
  copy.paths_ = {};
  return copy;
}

Dependence::Dependence(std::string label, std::shared_ptr<Observer> owner, size_t index) {
  auto source = c10::make_intrusive<Source>();
  source->id = next_id();
  source->label = std::move(label);
  source->owner = std::move(owner);
  source->index = index;
  sources_ = c10::make_intrusive<SourceCell>(std::move(source), SourceList());
}

const Source* Dependence::foreign_source(const Observer* owner) const {
  if (!has_owner() || (sources_->owner == owner && !sources_->several_owners)) return nullptr;
  const SourceCell* cell = sources_.get();
  while (!cell->source->owner || cell->source->owner.get() == owner) cell = cell->rest.get();
  return cell->source.get();
}

void Dependence::merge(const Dependence& other) {
  sources_ = unite(sources_, other.sources_);
  paths_.add(other.paths_);
  if (!mixed_) {
    mixed_ = other.mixed_;
  } else if (other.mixed_ && other.mixed_ != mixed_) {
    add_mixed(other.mixed());
  }
}

void Dependence::mix(uint64_t plate) {
  if (has_owner()) add_mixed({Mixed{plate, sources_}});
}

void Dependence::add_mixed(c10::ArrayRef<Mixed> more) {
  std::vector<Mixed> all = mixed().vec();
  for (const Mixed& entry : more) {
    const auto place = std::ranges::lower_bound(all, entry.plate, std::less(), &Mixed::plate);
    if (place != all.end() && place->plate == entry.plate) {
      place->sources = unite(place->sources, entry.sources);
    } else {
      all.insert(place, entry);
    }
  }
  if (!mixed_ || all != *mixed_) mixed_ = std::make_shared<std::vector<Mixed>>(std::move(all));
}

void Dependence::report_read() const {
  c10::SmallVector<Observer*, 2> told;
  for (const SourceCell* cell = sources_.get(); cell != nullptr && cell->owner != nullptr;
       cell = cell->rest.get()) {
    if (std::ranges::find(told, cell->owner) == told.end()) {
      cell->owner->on_read(*this);
      told.push_back(cell->owner);
    }
    if (!cell->several_owners) break;
  }
}

}  // namespace aleator::internal

#include "aleator/wrapper/tracked/dependence.h"

#include <c10/util/SmallVector.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "aleator/wrapper/tracked/plate.h"

namespace aleator::internal {
namespace {

bool covers(const SourceCell* whole, const SourceCell* part) {
  for (; part != nullptr && part != whole; part = part->rest.get(), whole = whole->rest.get()) {
    whole = seek(whole, part->source->id);
    if (whole == part) return true;
    if (whole == nullptr || whole->source != part->source) return false;
  }
  return true;
}

SourceList unite(const SourceList& a, const SourceList& b) {
  if (!a || !b) return a ? a : b;
  const bool a_longer = a->length >= b->length;
  if (a_longer ? covers(a.get(), b.get()) : covers(b.get(), a.get())) return a_longer ? a : b;
  c10::SmallVector<const SourceCell*, 8> front;
  const SourceList* x = &a;
  const SourceList* y = &b;
  while (*x && *y && *x != *y) {
    const uint64_t x_id = (*x)->source->id;
    const uint64_t y_id = (*y)->source->id;
    front.push_back(x_id >= y_id ? x->get() : y->get());
    if (x_id >= y_id) x = &(*x)->rest;
    if (y_id >= x_id) y = &(*y)->rest;
  }
  SourceList united = *x ? *x : *y;
  for (const SourceCell* cell : std::views::reverse(front)) {
    united = c10::make_intrusive<SourceCell>(cell->source, std::move(united));
  }
  return united;
}

}  // namespace

SourceCell::SourceCell(c10::intrusive_ptr<Source> newest, SourceList older)
    : source(std::move(newest)),
      rest(std::move(older)),
      length(rest ? rest->length + 1 : 1),
      jump(rest.get()) {
  if (jump != nullptr && jump->jump != nullptr && jump->jump->jump != nullptr &&
      jump->length - jump->jump->length == jump->jump->length - jump->jump->jump->length) {
    jump = jump->jump->jump;
  }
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

const SourceCell* seek(const SourceCell* cell, uint64_t id) {
  while (cell != nullptr && cell->source->id > id) {
    cell = cell->jump != nullptr && cell->jump->source->id >= id ? cell->jump : cell->rest.get();
  }
  return cell;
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
    known = seek(known, cell->source->id);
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

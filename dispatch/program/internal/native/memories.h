// What each storage of a recorded step holds, as lowering goes through its instructions.
//
// A storage is usually just a name for a value, so a clone costs nothing, and an operator that
// overwrites all of a storage gives the name a new value. Only a write to a part of a storage, or
// by libtorch, needs a buffer that lies as the recorded storage did. See Note [Recorded memory].
#pragma once

#include <absl/container/flat_hash_set.h>

#include "aleator/dispatch/program/internal/native/builder.h"

namespace aleator::internal {

class Memories {
 public:
  // `inputs` are where the code's inputs lie.
  Memories(const Code& code, const std::vector<at::Tensor>& inputs, Builder& builder);

  // Whether loops can work on a slot of any size.
  bool suits_loops(int64_t slot) const;

  void define_view(int64_t slot, int64_t base, int64_t offset);
  // A new storage, with no values yet.
  void define_blank(int64_t slot);
  // A new storage, which is dense. The value broadcasts to the slot.
  void define(int64_t slot, const View& value);
  void write(int64_t slot, const View& value);

  // The slot's values, with any strides; and with the slot's own.
  View read(int64_t slot);
  View exact(int64_t slot);
  // As `exact`, in a buffer that the next task may write to.
  View writable(int64_t slot);

 private:
  struct Place {
    int64_t base = -1;
    int64_t offset = 0;
  };
  struct Storage {
    // With the shape of the storage's first slot. It has no buffer while it is blank.
    View value;
    bool is_input = false;
  };

  View as_recorded(int64_t slot, const View& base) const;
  Storage& storage_of(int64_t slot);

  const Code* code_;
  Builder* builder_;
  std::vector<Place> places_;
  absl::flat_hash_map<int64_t, Storage> storages_;
  // The buffers that one storage alone refers to.
  absl::flat_hash_set<int64_t> owned_;
};

}  // namespace aleator::internal

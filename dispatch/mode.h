// Modes see every operator call on their thread, on plain tensors too.
//
//   struct Count : Mode {
//     int calls = 0;
//     Values handle(const Call& call) override { ++calls; return call.run(); }
//   } count;
//   ModeScope scope(count);
//
// Note [Handler order]
// A call goes to the innermost mode, then outwards, then to the wrapper types among its arguments,
// then to torch. A mode's handler runs with that mode and those inside it switched off; wrapper
// types and torch run with all modes off. So each mode sees a call once, as the user made it.
#pragma once

#include "aleator/dispatch/call.h"

namespace aleator {

class Mode {
 public:
  virtual ~Mode() = default;

  // Returns the call's results, usually from `call.run()`.
  virtual Values handle(const Call& call) = 0;
};

namespace internal {
class ModesVisible;
}

// Switches `mode` on for this thread until the scope ends. The mode must outlive the scope.
class [[nodiscard]] ModeScope {
 public:
  explicit ModeScope(Mode& mode);
  ~ModeScope();
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;

 private:
  friend class internal::ModesVisible;
  Mode& mode_;
  ModeScope* outer_;
};

namespace internal {

bool any_mode_active();

// Hides modes while a handler runs. See Note [Handler order].
class [[nodiscard]] ModesVisible {
 public:
  // Leaves `innermost` and the scopes outside it visible; none if it is null.
  explicit ModesVisible(ModeScope* innermost);
  ~ModesVisible();
  ModesVisible(const ModesVisible&) = delete;
  ModesVisible& operator=(const ModesVisible&) = delete;

  static Values run_innermost(const Call& call);
  // Innermost first.
  static void for_each(c10::function_ref<void(Mode&)> visit);

 private:
  ModeScope* previous_;
};

}  // namespace internal
}  // namespace aleator

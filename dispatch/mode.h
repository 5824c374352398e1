// Modes, which see every operator call on their thread, on plain tensors too.
#pragma once

#include "aleator/dispatch/call.h"

namespace aleator {

// The base of a mode. Override `handle`, and switch the mode on with a `ModeScope`.
//
//   struct Count : Mode {
//     Values handle(const Call& call) override {
//       ++calls;
//       return call.run();
//     }
//     int calls = 0;
//   } count;
//   ModeScope scope(count);
//
// Note [Handler order]
//
// A call goes to the innermost mode, then outwards, then to the wrapper types among its arguments,
// then to torch. A mode's handler runs with that mode and those inside it switched off; wrapper
// types and torch run with all modes off. So each mode sees a call once, as the user made it.
class Mode {
 public:
  virtual ~Mode() = default;

  // Returns the results of `call`, usually from `call.run()`. The operator throws if they are not
  // as many as its schema has.
  virtual Values handle(const Call& call) = 0;
};

// Keeps a mode on for this thread, for as long as it lives. Backward passes stay on the thread
// meanwhile, even on a device, so that the mode sees them.
class [[nodiscard]] ModeScope {
 public:
  // Switches on `mode`, which must outlive the scope. The first mode or wrapper of a process throws
  // if another library holds Aleator's dispatch key, or if libtorch is not the version that Aleator
  // was built for.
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

  static Values run_innermost(Call& call);
  // Innermost first.
  static void for_each(c10::function_ref<void(Mode&)> visit);

 private:
  ModeScope* previous_;
};

// Shows a mode the calls that reach torch's kernels, on this thread, while it lives: see
// `Call::decompose`. They then go on to the watches outside it, and last to any `BeneathAutograd`,
// beside which this is defined.
class [[nodiscard]] PartWatch {
 public:
  explicit PartWatch(Mode& mode);
  // Hides the calls from all watches, for work that is no part of a result.
  explicit PartWatch(std::nullptr_t);
  ~PartWatch();
  PartWatch(const PartWatch&) = delete;
  PartWatch& operator=(const PartWatch&) = delete;

  Values show(Call call, c10::DispatchKeySet keys) const;

 private:
  Mode* mode_ = nullptr;
  const PartWatch* outer_;
};

}  // namespace internal

// Hides this thread's calls from all modes, for as long as it lives. A mode's handler uses it for
// work of its own, such as a check of values, which the modes outside it should not see.
class [[nodiscard]] ModesOff {
  internal::ModesVisible none_{nullptr};
  internal::PartWatch no_parts_{nullptr};
};

}  // namespace aleator

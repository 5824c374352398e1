# shellcheck shell=bash
# Cross-compiles for Linux on aarch64, and runs the core C++ tests under QEMU. Sourced by ./dev.

# Prints a folder that has, for aarch64, what the sdk environment has but for libtorch.
arm_sdk() {
  local tools libraries folder gtest=${GOOGLETEST_SOURCE:-/usr/src/googletest} part
  tools=$(environment arm) libraries=$(environment aarch64-libraries)
  folder=$libraries-with-gtest
  if [[ ! -e $folder/lib/libgmock_main.a ]]; then
    [[ -d $gtest/googlemock ]] ||
      fail "GoogleTest's source is needed: apt install googletest, or name it in GOOGLETEST_SOURCE"
    mkdir -p "$folder"/{include,lib}
    ln -sf -t "$folder/include" "$libraries/include/absl" "$tools/include/nlohmann" "$gtest"/google*/include/*
    ln -sf -t "$folder/lib" "$libraries"/lib/*.so*
    for part in googletest/src/gtest-all googlemock/src/gmock-all googlemock/src/gmock_main; do
      "$tools/bin/aarch64-conda-linux-gnu-g++" -std=c++20 -fPIC -I"$folder/include" \
        -I"$gtest/${part%%/*}" -c "$gtest/$part.cc" -o "$folder/part.o" || return
      part=${part##*/}
      "$tools/bin/aarch64-conda-linux-gnu-ar" rcs "$folder/lib/lib${part%-all}.a" "$folder/part.o"
    done
  fi
  echo "$folder"
}

# shellcheck disable=SC2034  # The function `bazel` reads the first three.
test_arm() {
  toolchain=$(environment arm) triple=aarch64-conda-linux-gnu
  sdk_folder=$(arm_sdk)
  ALEATOR_LIBTORCH=$(environment aarch64-torch)/torch
  export ALEATOR_LIBTORCH
  bazel test //tests/dispatch/... //tests/wrapper/... //tests/stochastic:all --platform_suffix=arm \
    --run_under="$toolchain/bin/qemu-execve-aarch64 -L $toolchain/$triple/sysroot -E LD_LIBRARY_PATH=$sdk_folder/lib" \
    --linkopt="-Wl,-rpath-link,$ALEATOR_LIBTORCH/lib" --linkopt="-Wl,-rpath-link,$sdk_folder/lib" \
    --test_env="ALEATOR_CXX=$toolchain/bin/$triple-g++" --test_timeout=1800 "$@"
}

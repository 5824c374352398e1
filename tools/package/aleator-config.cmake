# Defines aleator::aleator, which brings libtorch with it.
include(CMakeFindDependencyMacro)
find_dependency(Torch)
if(NOT Torch_VERSION VERSION_EQUAL "@TORCH_VERSION@")
  set(aleator_FOUND FALSE)
  set(aleator_NOT_FOUND_MESSAGE
      "Aleator was built for libtorch @TORCH_VERSION@, but ${Torch_VERSION} was found; put that version in CMAKE_PREFIX_PATH")
  return()
endif()

if(NOT TARGET aleator::aleator)
  get_filename_component(_aleator_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(aleator::aleator SHARED IMPORTED)
  set_target_properties(
    aleator::aleator
    PROPERTIES IMPORTED_LOCATION "${_aleator_prefix}/lib/libaleator.so"
               INTERFACE_INCLUDE_DIRECTORIES "${_aleator_prefix}/include"
               INTERFACE_COMPILE_FEATURES cxx_std_20
               INTERFACE_LINK_LIBRARIES "${TORCH_LIBRARIES}")
  unset(_aleator_prefix)
endif()

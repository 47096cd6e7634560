# rocsys @VERSION@ as the package @PACKAGE@. Its one component is `user`, and both of its
# targets link librocsys.so.

get_filename_component(@PACKAGE@_ROOT_DIR "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(@PACKAGE@_ROOT_DIR "${@PACKAGE@_ROOT_DIR}/../../.." ABSOLUTE)
set(@PACKAGE@_INCLUDE_DIR "${@PACKAGE@_ROOT_DIR}/include")
set(@PACKAGE@_INCLUDE_DIRS "${@PACKAGE@_INCLUDE_DIR}")
set(@PACKAGE@_LIB_DIR "${@PACKAGE@_ROOT_DIR}/lib")
set(@PACKAGE@_LIBRARIES @PACKAGE@::@PACKAGE@-user-library)
set(@PACKAGE@_user_FOUND TRUE)

foreach(_rocsys_component IN LISTS @PACKAGE@_FIND_COMPONENTS)
  if(@PACKAGE@_FIND_REQUIRED_${_rocsys_component} AND NOT @PACKAGE@_${_rocsys_component}_FOUND)
    set(@PACKAGE@_FOUND FALSE)
    set(@PACKAGE@_NOT_FOUND_MESSAGE "There is no component '${_rocsys_component}'; ask for 'user'.")
    return()
  endif()
endforeach()

foreach(_rocsys_target @PACKAGE@::@PACKAGE@ ${@PACKAGE@_LIBRARIES})
  if(NOT TARGET ${_rocsys_target})
    add_library(${_rocsys_target} SHARED IMPORTED)
    set_target_properties(${_rocsys_target} PROPERTIES
      IMPORTED_LOCATION "${@PACKAGE@_LIB_DIR}/librocsys.so"
      IMPORTED_SONAME librocsys.so
      INTERFACE_INCLUDE_DIRECTORIES "${@PACKAGE@_INCLUDE_DIR}")
  endif()
endforeach()

set(PACKAGE_VERSION @VERSION@)
set(_rocsys_package "@PACKAGE@")

# Under upstream's names, rocsys stands in for whichever of its releases is asked for.
if(NOT _rocsys_package MATCHES "^rocsys$" OR NOT PACKAGE_FIND_VERSION VERSION_GREATER PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()

# `cmake --install`: the command, and the library for find_package(unseen).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/unseen)
set_target_properties(unseen_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON INSTALL_RPATH ${UNSEEN_TORCH_DIR}/lib)
install(TARGETS unseen_cli)
install(TARGETS unseen EXPORT unseenTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY src/unseen TYPE INCLUDE FILES_MATCHING PATTERN *.h PATTERN kernels EXCLUDE PATTERN assets EXCLUDE)
install(EXPORT unseenTargets NAMESPACE unseen:: DESTINATION ${package_dir})

file(CONFIGURE OUTPUT unseenConfig.cmake @ONLY CONTENT [[
if(NOT TARGET unseen::unseen)
  set(UNSEEN_TORCH_DIR "@UNSEEN_TORCH_DIR@" CACHE PATH "The torch package that unseen was built against")
  set(UNSEEN_HDF5 @UNSEEN_HDF5@)
  include(${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake)
  include(${CMAKE_CURRENT_LIST_DIR}/unseenTargets.cmake)
endif()
]])
write_basic_package_version_file(unseenConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/Dependencies.cmake ${PROJECT_BINARY_DIR}/unseenConfig.cmake
  ${PROJECT_BINARY_DIR}/unseenConfigVersion.cmake DESTINATION ${package_dir})

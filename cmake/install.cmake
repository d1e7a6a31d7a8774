# Nothing installed names an absolute path, so the tree can be moved.
include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/Tutti)
install(TARGETS tutti EXPORT Tutti)
install(EXPORT Tutti NAMESPACE Tutti:: FILE TuttiConfig.cmake DESTINATION ${package_directory})
write_basic_package_version_file(TuttiConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/TuttiConfigVersion.cmake DESTINATION ${package_directory})
install(DIRECTORY include/tutti TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tutti)

file(RELATIVE_PATH pkgconfig_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
string(REGEX REPLACE "/$" "" pkgconfig_to_prefix ${pkgconfig_to_prefix})
configure_file(cmake/tutti.pc.in tutti.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tutti.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TUTTI_BUILD_COMMAND)
  set_target_properties(tutti_command PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS tutti_command)
endif()

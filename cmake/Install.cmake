# The component `cpp`: the headers, the library, and the files that find_package(anysize) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/anysize")
configure_package_config_file(cmake/anysizeConfig.cmake.in anysizeConfig.cmake
    INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(anysizeConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS anysize EXPORT anysizeTargets
    ARCHIVE COMPONENT cpp
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/anysize TYPE INCLUDE COMPONENT cpp)
install(EXPORT anysizeTargets NAMESPACE anysize:: DESTINATION "${package_dir}" COMPONENT cpp)
install(FILES
    "${PROJECT_BINARY_DIR}/anysizeConfig.cmake" "${PROJECT_BINARY_DIR}/anysizeConfigVersion.cmake"
    DESTINATION "${package_dir}" COMPONENT cpp)

# What `cmake --install` and the packages hold. The library is in lib on every system, because it
# finds brickctl in ../bin.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)

set_target_properties(brick PROPERTIES EXPORT_NAME library)
set_target_properties(brick_header PROPERTIES EXPORT_NAME header)
install(TARGETS brickctl brick brick_header EXPORT brick RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(FILES inject/include/brick/brick.h DESTINATION include/brick)
install(EXPORT brick NAMESPACE brick:: FILE brickConfig.cmake DESTINATION lib/cmake/brick)
write_basic_package_version_file(${share}/brickConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${share}/brickConfigVersion.cmake DESTINATION lib/cmake/brick)

install(DIRECTORY inject/python/brick DESTINATION lib/python3/dist-packages PATTERN __pycache__ EXCLUDE)
install(DIRECTORY proto DESTINATION share/brick FILES_MATCHING PATTERN *.proto)
install(DIRECTORY docs examples DESTINATION share/doc/brick PATTERN CMakeLists.txt EXCLUDE)
install(FILES README.md LICENSE ${share}/copyright DESTINATION share/doc/brick)
install(FILES ${share}/brickctl.1 DESTINATION share/man/man1)
install(FILES ${share}/brickctl.bash DESTINATION share/bash-completion/completions RENAME brickctl)
install(SCRIPT cmake/register.cmake)

# What the wheel holds beside the Python module. pip puts these into the environment's own bin, lib, include and share,
# so the two files find each other as in any prefix, and no Python starts between the shell and brickctl.
install(TARGETS brickctl RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(TARGETS brick LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib)
install(FILES inject/include/brick/brick.h DESTINATION ${SKBUILD_DATA_DIR}/include/brick)
install(FILES ${share}/brickctl.1 DESTINATION ${SKBUILD_DATA_DIR}/share/man/man1)
install(FILES ${share}/copyright DESTINATION ${SKBUILD_METADATA_DIR}/licenses)

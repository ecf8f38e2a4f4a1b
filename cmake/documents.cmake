# The man page, the completion for bash and the licence notices, in the build's folder `share`.
set(share ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${share})
add_custom_command(OUTPUT ${share}/brickctl.1 ${share}/brickctl.bash DEPENDS brickctl
                   COMMAND brickctl man-page > ${share}/brickctl.1
                   COMMAND brickctl bash-completion > ${share}/brickctl.bash)
set(notices ${PROJECT_SOURCE_DIR}/cmake/notices.cmake)
add_custom_command(OUTPUT ${share}/copyright DEPENDS ${notices} ${BRICK_INCORPORATED} VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${BRICK_INCORPORATED}" "-DCUDA_INCLUDES=${BRICK_CUDA_INCLUDES}"
                           -DSYSROOT=${CMAKE_SYSROOT} -DOUTPUT=${share}/copyright -P ${notices})
add_custom_target(brick_documents ALL DEPENDS ${share}/brickctl.1 ${share}/copyright)

# A file that links brick_old_glibc needs only the glibc in BRICK_GLIBC_ROOT, and not this system's.
# Only the link differs: objects and static libraries name no versions of symbols.
set(BRICK_GLIBC_ROOT "" CACHE PATH "A sysroot with glibc 2.28. Without one, the build needs this system's glibc")

add_library(brick_old_glibc INTERFACE)
if(NOT BRICK_GLIBC_ROOT)
  return()
endif()

add_library(brick_newer_functions OBJECT functions.cc)
target_link_libraries(brick_newer_functions PRIVATE brick_warnings)
set_target_properties(brick_newer_functions PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_sources(brick_old_glibc INTERFACE $<TARGET_OBJECTS:brick_newer_functions>)

# The shared libstdc++ that the simulated GPU and the example link needs newer symbols than they do.
set(root ${BRICK_GLIBC_ROOT})
set(options -B${root}/usr/lib64 -L${root}/usr/lib64 -L${root}/lib64 -Wl,--sysroot=${root} -Wl,--allow-shlib-undefined
            -Wl,--push-state,--no-as-needed,-lpthread,-ldl,--pop-state)
target_link_options(brick_old_glibc INTERFACE ${options})
set(BRICK_OLD_GLIBC_OPTIONS ${options} PARENT_SCOPE)

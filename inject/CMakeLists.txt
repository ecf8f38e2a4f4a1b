add_library(brick_layer_name INTERFACE)
brick_expose_headers(brick_layer_name inject/layers)

brick_layer(brick_ring inject/ring)
set_target_properties(brick_ring PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

# The optional header, also at build/include/brick/brick.h.
add_library(brick_header INTERFACE)
target_include_directories(brick_header INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:include>)
target_link_libraries(brick_header INTERFACE $<INSTALL_INTERFACE:${CMAKE_DL_LIBS}>)
configure_file(include/brick/brick.h ${PROJECT_BINARY_DIR}/include/brick/brick.h COPYONLY)

# libbrick.so needs only glibc, and exports only its entry points. NVTX may dlclose it.
set(folders session cupti nvtx code stacks)
list(TRANSFORM folders PREPEND inject/capture/)
set(BRICK_CAPTURE_FOLDERS ${folders} PARENT_SCOPE)
brick_sources(sources ${folders})
add_library(brick MODULE ${sources})
brick_expose_headers(brick ${folders})
target_link_libraries(brick PRIVATE brick_ring brick_layer_name brick_cuda_headers brick_warnings Threads::Threads
                                    ${CMAKE_DL_LIBS} brick_old_glibc)
target_compile_options(brick PRIVATE -ffunction-sections -fdata-sections)
# Other CPUs have TLS descriptors (session/thread_state.h) and a prefetch for writing by default.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(brick PRIVATE -mtls-dialect=gnu2 -mprfchw)
endif()
# A launch passes through a dozen small functions in several files.
set_target_properties(brick PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON UNITY_BUILD ${BRICK_UNITY})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/capture/exports.map)
target_link_options(brick PRIVATE -static-libstdc++ -static-libgcc -Wl,-soname,libbrick.so
                    -Wl,--version-script=${exports},--gc-sections,--as-needed,-z,nodelete,-z,now,-z,defs)
set_target_properties(brick PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                                       CXX_VISIBILITY_PRESET hidden LINK_DEPENDS ${exports})

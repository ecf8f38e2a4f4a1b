# Makes build/dist: all that scripts/gpu-check needs but the driver, nvcc and Python.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/clients/exports.map)
add_library(gpu_check_cupti OBJECT clients/cupti_forwarding.cc)
target_link_libraries(gpu_check_cupti PUBLIC brick_cuda_headers brick_warnings ${CMAKE_DL_LIBS})
set_target_properties(gpu_check_cupti PROPERTIES POSITION_INDEPENDENT_CODE ON)

function(brick_gpu_client name source)
  add_library(gpu_check_${name} SHARED ${source})
  target_link_libraries(gpu_check_${name} PRIVATE gpu_check_cupti Threads::Threads)
  target_link_options(gpu_check_${name} PRIVATE -static-libstdc++ -static-libgcc
                      -Wl,--version-script=${exports},--gc-sections,-z,nodelete,-z,defs)
  set_target_properties(gpu_check_${name} PROPERTIES OUTPUT_NAME ${name} LINK_DEPENDS ${exports})
endfunction()
brick_gpu_client(observer clients/observer.cc)
brick_gpu_client(null_client ../bench/null_client.cc)

set(dist ${PROJECT_BINARY_DIR}/dist)
set(commands COMMAND ${CMAKE_COMMAND} -E rm -rf ${dist}
             COMMAND ${CMAKE_COMMAND} -E make_directory ${dist}/bin ${dist}/lib)
set(inputs)

macro(brick_ship_binary target path)
  list(APPEND commands COMMAND ${CMAKE_STRIP} -o ${dist}/${path} $<TARGET_FILE:${target}>)
  list(APPEND inputs ${target})
endmacro()
brick_ship_binary(brickctl bin/brickctl)
brick_ship_binary(brick lib/libbrick.so)
brick_ship_binary(gpu_check_observer lib/libobserver.so)
brick_ship_binary(gpu_check_null_client lib/libnull_client.so)
if(TARGET sim_cuda)
  list(APPEND commands COMMAND ${CMAKE_COMMAND} -E make_directory ${dist}/sim)
  foreach(library sim_cuda sim_cudart sim_cupti)
    brick_ship_binary(${library} sim/$<TARGET_SONAME_FILE_NAME:${library}>)
  endforeach()
endif()

# The sources keep their places, so that the script runs from either root.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.py *.cu *.h)
foreach(source ${sources} scripts/gpu-check examples/decode.cu LICENSE)
  list(APPEND commands COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/${source} ${dist}/${source})
  list(APPEND inputs ${PROJECT_SOURCE_DIR}/${source})
endforeach()
# NVTX is only headers, which a toolkit that is just the compiler lacks.
list(GET BRICK_CUDA_INCLUDES 2 nvtx)
list(APPEND commands COMMAND ${CMAKE_COMMAND} -E copy_directory ${nvtx}/nvtx3 ${dist}/include/nvtx3)

add_custom_command(OUTPUT ${dist}/scripts/gpu-check ${commands} DEPENDS ${inputs} VERBATIM
                   COMMENT "Filling ${dist}")
add_custom_target(gpu_check ALL DEPENDS ${dist}/scripts/gpu-check)

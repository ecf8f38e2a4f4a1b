set(callback_names "")
foreach(domain DRIVER RUNTIME)
  string(TOLOWER ${domain} lower)
  file(STRINGS ${BRICK_CUPTI_INCLUDE}/cupti_${lower}_cbid.h lines REGEX "_CBID_(__)?[cv][A-Za-z0-9_]+ *=")
  foreach(line ${lines})
    string(REGEX MATCH "_CBID_([A-Za-z0-9_]+) *= *([0-9]+)" matched "${line}")
    string(APPEND callback_names
           "    {CUPTI_CB_DOMAIN_${domain}_API, ${CMAKE_MATCH_2}, \"${CMAKE_MATCH_1}\"},\n")
  endforeach()
endforeach()
configure_file(callback_names.h.in include/callback_names.h @ONLY)

# Builds the three libraries into build/NAME, as the targets NAME_cuda, NAME_cudart and NAME_cupti.
# Further arguments are compiler flags.
function(brick_simulated_gpu name)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  foreach(part "cuda;driver;1" "cudart;runtime;13" "cupti;cupti;13")
    list(POP_FRONT part library folder version)
    set(target ${name}_${library})
    file(GLOB sources CONFIGURE_DEPENDS ${here}/${folder}/*.cc)
    add_library(${target} SHARED ${sources})
    brick_expose_headers(${target} tests/sim/${folder})
    target_link_libraries(${target} PUBLIC brick_cuda_headers Threads::Threads ${CMAKE_DL_LIBS}
                          PRIVATE brick_warnings)
    target_compile_options(${target} PUBLIC ${ARGN})
    target_link_options(${target} PUBLIC ${ARGN})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${library} SOVERSION ${version}
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${name})
    if(NOT library STREQUAL cuda)
      target_link_libraries(${target} PUBLIC ${name}_cuda)
      target_link_options(${target} PRIVATE -Wl,--version-script=${here}/${folder}/exports.map)
    endif()
  endforeach()
  target_link_libraries(${name}_cuda PRIVATE zstd lz4)
  target_include_directories(${name}_cuda SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/tests/sim/include)
endfunction()

brick_simulated_gpu(sim)
# The example is profiled on these in a root with that glibc.
foreach(library cuda cudart cupti)
  target_link_libraries(sim_${library} PRIVATE brick_old_glibc)
endforeach()

add_library(sim_nvml SHARED nvml/api.cc)
target_link_libraries(sim_nvml PRIVATE brick_warnings)
set_target_properties(sim_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)

# The parts that scripts/with-real links into the libraries of a real program's environment.
set(cubin ${CMAKE_CURRENT_BINARY_DIR}/blas_cubin)
get_filename_component(tools ${BRICK_NVCC} DIRECTORY)
add_custom_command(OUTPUT ${cubin}.c DEPENDS blas/kernels.cu
                   COMMAND ${BRICK_NVCC} ${BRICK_NVCC_HOST} -cubin -arch=sm_90
                           ${CMAKE_CURRENT_SOURCE_DIR}/blas/kernels.cu -o ${cubin}
                   COMMAND ${tools}/bin2c --const --name blas_cubin ${cubin} > ${cubin}.c)
add_library(sim_part_cublasLt STATIC blas/lt_api.cc ${cubin}.c)
add_library(sim_part_cublas STATIC blas/api.cc)
foreach(library cublas cublasLt)
  brick_expose_headers(sim_part_${library} tests/sim/blas)
  target_link_libraries(sim_part_${library} PRIVATE sim_cuda brick_warnings)
endforeach()
add_library(sim_part_cuda STATIC $<TARGET_OBJECTS:sim_cuda>)
add_library(sim_part_cupti STATIC $<TARGET_OBJECTS:sim_cupti>)
add_library(sim_part_cudart STATIC $<FILTER:$<TARGET_OBJECTS:sim_cudart>,EXCLUDE,versioned_api>)
foreach(library cuda cudart cupti cublas cublasLt)
  set_target_properties(sim_part_${library} PROPERTIES OUTPUT_NAME ${library} LINKER_LANGUAGE CXX
                        POSITION_INDEPENDENT_CODE ON ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim/parts)
endforeach()
list(JOIN BRICK_CUDA_INCLUDES "\n" includes)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/sim/parts/includes CONTENT "${includes}\n")

add_executable(replay replay.cc)
target_link_libraries(replay PRIVATE sim_cuda brick_import brick_join brick_warnings)
set_target_properties(replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)

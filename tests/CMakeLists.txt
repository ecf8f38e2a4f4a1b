find_package(GTest REQUIRED)
# The system's, which has the distribution's pytest, protobuf and zstandard.
find_program(BRICK_PYTHON python3 HINTS /usr/bin REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE brick_text brick_server brick_diff brick_import brick_relay brick_warnings
                                         GTest::gmock GTest::gtest_main)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ${BRICK_UNITY} UNITY_BUILD_BATCH_SIZE 7)
target_compile_definitions(unit_tests PRIVATE BRICK_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
add_test(NAME unit COMMAND unit_tests)

# Parts of libbrick.so. They have a program of their own, in which a test can set the clock.
file(GLOB sources CONFIGURE_DEPENDS unit/capture/*.cc)
add_executable(capture_tests ${sources} ${PROJECT_SOURCE_DIR}/inject/capture/cupti/buffer_records.cc)
brick_expose_headers(capture_tests ${BRICK_CAPTURE_FOLDERS})
target_link_libraries(capture_tests PRIVATE brick_ring brick_cuda_headers brick_warnings GTest::gtest_main
                                            ${CMAKE_DL_LIBS})
add_test(NAME capture_unit COMMAND capture_tests)

add_subdirectory(fuzz)

# The host program, beside a simulated GPU built with the same flags.
file(GLOB host_sources CONFIGURE_DEPENDS hosts/*.cc)
function(brick_test_host gpu)
  add_executable(${gpu}_host ${host_sources})
  target_link_libraries(${gpu}_host PRIVATE ${gpu}_cudart brick_ring brick_warnings)
  add_dependencies(${gpu}_host ${gpu}_cupti)
  set_target_properties(${gpu}_host PROPERTIES OUTPUT_NAME host UNITY_BUILD ${BRICK_UNITY}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${gpu})
  add_library(${gpu}_own_profiler MODULE hosts/libraries/own_profiler.cc)
  target_link_libraries(${gpu}_own_profiler PRIVATE ${gpu}_cupti brick_warnings)
  target_link_options(${gpu}_own_profiler PRIVATE -Wl,-z,now,-z,relro)
  set_target_properties(${gpu}_own_profiler PROPERTIES OUTPUT_NAME own_profiler
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${gpu})
  add_dependencies(${gpu}_host ${gpu}_own_profiler)
endfunction()
brick_test_host(sim)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_options(sim_host PRIVATE -mbranch-protection=standard)
  add_library(emulated_clone MODULE hosts/libraries/emulated_clone.cc)
  target_link_libraries(emulated_clone PRIVATE brick_warnings brick_old_glibc)
  target_link_options(emulated_clone PRIVATE -static-libstdc++ -static-libgcc)
endif()

add_library(early_library SHARED hosts/libraries/early_library.cc)
target_link_libraries(early_library PRIVATE sim_cuda brick_warnings)
set_target_properties(early_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)
add_dependencies(sim_host early_library)

# The library, the simulated GPU and the host again under each sanitizer, in build/sim_NAME.
brick_sources(library_sources ${BRICK_CAPTURE_FOLDERS} inject/ring)
foreach(sanitizer address thread)
  set(gpu sim_${sanitizer})
  set(flags -fsanitize=${sanitizer} -O1 -g1)
  brick_simulated_gpu(${gpu} ${flags})
  brick_test_host(${gpu})
  add_library(${gpu}_brick MODULE ${library_sources})
  brick_expose_headers(${gpu}_brick ${BRICK_CAPTURE_FOLDERS} inject/ring)
  target_link_libraries(${gpu}_brick PRIVATE brick_layer_name brick_cuda_headers)
  target_compile_options(${gpu}_brick PRIVATE ${flags})
  target_link_options(${gpu}_brick PRIVATE ${flags} -Wl,-z,nodelete,-z,now)
  set_target_properties(${gpu}_brick PROPERTIES OUTPUT_NAME brick UNITY_BUILD ${BRICK_UNITY}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${gpu})
  # The linter needs each source only once.
  set_target_properties(${gpu}_brick ${gpu}_host ${gpu}_cuda ${gpu}_cudart ${gpu}_cupti ${gpu}_own_profiler
                        PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  list(APPEND sanitized ${gpu}_brick ${gpu}_host)
endforeach()

# A relay is another process, so only here does ThreadSanitizer see both ends of the ring.
brick_sources(ring_sources inject/ring)
add_executable(ring_races unit/ring_test.cc ${ring_sources})
brick_expose_headers(ring_races inject/ring)
target_link_libraries(ring_races PRIVATE GTest::gtest_main)
target_compile_options(ring_races PRIVATE -fsanitize=thread -O1 -g1)
target_link_options(ring_races PRIVATE -fsanitize=thread)
set_target_properties(ring_races PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

file(GLOB suites CONFIGURE_DEPENDS e2e/test_*.py)
foreach(suite ${suites})
  get_filename_component(name ${suite} NAME_WE)
  string(REPLACE test_ "" name ${name})
  add_test(NAME ${name} COMMAND ${BRICK_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${suite})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in "
                       ENVIRONMENT "BRICK_BUILD=${PROJECT_BINARY_DIR};BRICK_REAL_CUPTI=${BRICK_REAL_CUPTI};BRICK_NVCC=${BRICK_NVCC}")
endforeach()

# It compares the times of runs.
set_tests_properties(reruns PROPERTIES RUN_SERIAL ON)

foreach(name explorer firefox handling links)
  add_test(NAME browser_${name} COMMAND node ${CMAKE_CURRENT_SOURCE_DIR}/browser/${name}.test.js)
  set_tests_properties(browser_${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77
                       ENVIRONMENT BRICK_BUILD=${PROJECT_BINARY_DIR})
endforeach()

add_executable(launch_loop bench/launch_loop.cc)
target_link_libraries(launch_loop PRIVATE sim_cudart brick_warnings)
add_executable(load_time bench/load_time.cc)
target_link_libraries(load_time PRIVATE sim_cuda brick_warnings)
add_library(null_client MODULE bench/null_client.cc)
target_link_libraries(null_client PRIVATE sim_cupti brick_warnings)
add_executable(launch_bytes bench/launch_bytes.cc)
target_link_libraries(launch_bytes PRIVATE brick_import brick_names brick_warnings)
add_executable(annotate bench/annotate.cc)
target_link_libraries(annotate PRIVATE brick_header brick_warnings)

add_executable(make_job fleet/make_job.cc fleet/job_model.cc)
brick_expose_headers(make_job tests/fleet)
target_link_libraries(make_job PRIVATE brick_server brick_relay brick_warnings)
set_target_properties(make_job PROPERTIES UNITY_BUILD ${BRICK_UNITY})

add_custom_target(benchmarks DEPENDS make_job annotate launch_loop load_time null_client launch_bytes)
add_custom_target(tests DEPENDS unit_tests capture_tests ring_races sim_host ${sanitized} benchmarks)

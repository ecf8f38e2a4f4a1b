brick_layer(brick_text cli/text USES brick_tree)
brick_layer(brick_top cli/top USES brick_text brick_live brick_client)
# These include headers of ncurses, whose macros take names such as `lines` and `columns`.
set_source_files_properties(top/terminal.cc top/terminfo.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
brick_layer(brick_html cli/html USES brick_text brick_explorer)
brick_layer(brick_install cli/install USES brick_third_party)
brick_layer(brick_doctor cli/doctor USES brick_install brick_top)
brick_layer(brick_commands cli/commands USES brick_summaries brick_html brick_top brick_compare brick_diff brick_ptx brick_import brick_server brick_relay
            brick_doctor)
brick_layer(brick_usage cli/usage USES brick_text brick_install)

# It runs in every build, and touches the file only when the commit has changed.
set(version_source ${PROJECT_BINARY_DIR}/generated/version.cc)
add_custom_target(brick_version BYPRODUCTS ${version_source} VERBATIM
                  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
                          -DOUTPUT=${version_source} -P ${PROJECT_SOURCE_DIR}/cmake/version.cmake)
target_sources(brick_install PRIVATE ${version_source})
add_dependencies(brick_install brick_version)

file(GLOB page CONFIGURE_DEPENDS html/page/*.html html/page/*.css html/page/*.js)
list(JOIN page "," page_list)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
set(page_source ${PROJECT_BINARY_DIR}/generated/page_files.cc)
add_custom_command(OUTPUT ${page_source} DEPENDS ${page} ${embed} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DFILES=${page_list} -DOUTPUT=${page_source} -P ${embed})
target_sources(brick_html PRIVATE ${page_source})

# The Python module goes into brickctl, and to build/python for programs that import it.
set(python ${PROJECT_SOURCE_DIR}/inject/python)
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${python} ${python}/*.py ${python}/py.typed)
list(TRANSFORM python_files PREPEND ${python}/ OUTPUT_VARIABLE python_paths)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed_python.cmake)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/python_files.cc)
add_custom_command(OUTPUT ${embedded} DEPENDS ${embed} ${python_paths} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DROOT=${python} "-DFILES=${python_files}" -DOUTPUT=${embedded}
                           -DCOPY=${PROJECT_BINARY_DIR}/python -P ${embed})
target_sources(brick_commands PRIVATE ${embedded})

add_executable(brickctl main.cc zlib_crc.cc)
target_link_libraries(brickctl PRIVATE brick_commands brick_usage brick_warnings brick_old_glibc)
target_link_options(brickctl PRIVATE -static-libstdc++ -static-libgcc -Wl,--gc-sections -Wl,--wrap=crc32)
set_target_properties(brickctl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

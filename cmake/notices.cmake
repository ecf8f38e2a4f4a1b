# cmake -DFILES=a;b -DCUDA_INCLUDES=c;d -DOUTPUT=copyright -P notices.cmake: gathers the notices of the
# archives and headers in FILES, from the Debian or Ubuntu packages that they came in. With -DSYSROOT=DIR, the files
# in that folder are looked up in its own database of packages.
cmake_minimum_required(VERSION 3.22)

file(WRITE ${OUTPUT}.new [[
brick is licensed under the Apache License, Version 2.0, whose text is in LICENSE.

brickctl and libbrick.so hold code from the packages below, whose notices follow. A notice covers its
whole source package, of which brick holds only the library. `apt-get source NAME=VERSION` fetches the
sources. Nettle, and elfutils' libdw and libelf, are used under the LGPL, version 3 or later. To use
other versions of them, build brick from its source with -DBRICK_ARCHIVE_nettle=FILE,
-DBRICK_ARCHIVE_dw=FILE and -DBRICK_ARCHIVE_elf=FILE.
]])
function(add_notice title text)
  string(REPEAT = 100 rule)
  file(APPEND ${OUTPUT}.new "\n${rule}\n${title}\n${rule}\n\n${text}")
endfunction()
# scripts/package refuses a file that has this title.
function(add_missing what)
  message(STATUS "No licence notice was found for ${what}: add it before you distribute this build")
  add_notice("MISSING NOTICE: ${what}" "")
endfunction()

# Each is the root of its database, a `|` and its name.
set(packages)
foreach(file ${FILES})
  file(REAL_PATH ${file} path)
  set(root /)
  string(FIND ${path} "${SYSROOT}/" position)
  if(SYSROOT AND position EQUAL 0)
    set(root ${SYSROOT})
    string(REPLACE ${SYSROOT} "" path ${path})
  endif()
  string(MD5 key ${root})
  list(APPEND paths_${key} ${path})
endforeach()
foreach(root / ${SYSROOT})
  string(MD5 key ${root})
  execute_process(COMMAND dpkg-query --root ${root} --search ${paths_${key}} OUTPUT_VARIABLE owners ERROR_QUIET)
  foreach(path ${paths_${key}})
    string(REGEX REPLACE "[+.]" "\\\\\\0" pattern ${path})
    if(owners MATCHES "([^\n ]+): ${pattern}\n")
      list(APPEND packages "${root}|${CMAKE_MATCH_1}")
    else()
      add_missing(${path})
    endif()
  endforeach()
endforeach()
list(REMOVE_DUPLICATES packages)

set(sources)
set(licences Apache-2.0 GPL-3 LGPL-3)
foreach(entry ${packages})
  string(REPLACE "|" ";" entry ${entry})
  list(POP_FRONT entry root package)
  execute_process(COMMAND dpkg-query --root ${root} --show "--showformat=\${source:Package}=\${source:Version}"
                          ${package} OUTPUT_VARIABLE source)
  string(REGEX REPLACE ":.*" "" name ${package})
  if(NOT EXISTS ${root}/usr/share/doc/${name}/copyright)
    add_missing(${source})
  elseif(NOT source IN_LIST sources)
    file(READ ${root}/usr/share/doc/${name}/copyright text)
    add_notice(${source} "${text}")
    string(REGEX MATCHALL "common-licenses/[-.A-Za-z0-9]*[A-Za-z0-9]" cited "${text}")
    list(TRANSFORM cited REPLACE ".*/" "")
    list(APPEND licences ${cited})
  endif()
  list(APPEND sources ${source})
endforeach()

foreach(header cuda_occupancy.h cupti.h nvtx3/nvToolsExt.h)
  unset(path)
  find_file(path ${header} PATHS ${CUDA_INCLUDES} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(READ ${path} text LIMIT 8000)
  string(FIND "${text}" "*/" end)
  string(SUBSTRING "${text}" 0 ${end} text)
  add_notice("NVIDIA's ${header}" "${text}*/\n")
endforeach()

# The notices cite these, and the machine that brick is copied to may not have them.
list(REMOVE_DUPLICATES licences)
foreach(name ${licences})
  set(path /usr/share/common-licenses/${name})
  if(EXISTS ${path} AND NOT IS_SYMLINK ${path})
    file(READ ${path} text)
    add_notice(${path} "${text}")
  endif()
endforeach()
file(RENAME ${OUTPUT}.new ${OUTPUT})

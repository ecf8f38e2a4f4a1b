# Writes OUTPUT, the source of PythonFiles(), with the FILES under ROOT. It also copies them to COPY.
set(entries)
foreach(name ${FILES})
  file(READ ${ROOT}/${name} text)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
  configure_file(${ROOT}/${name} ${COPY}/${name} COPYONLY)
endforeach()
file(WRITE ${OUTPUT} "#include \"cli/commands/python_path.h\"

std::vector<brick::cli::PythonFile> brick::cli::PythonFiles() {
  return {\n${entries}  };
}
")

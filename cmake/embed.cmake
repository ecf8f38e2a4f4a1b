# cmake -DFILES=a,b -DOUTPUT=x.cc -P embed.cmake: defines PageFiles() of cli/html/page.h.
string(REPLACE "," ";" files "${FILES}")
set(parts "")
foreach(file ${files})
  file(READ ${file} text)
  get_filename_component(name ${file} NAME)
  string(APPEND parts "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"cli/html/page.h\"

absl::Span<const brick::cli::PagePart> brick::cli::PageFiles() {
  static const PagePart kFiles[] = {
${parts}  };
  return kFiles;
}
")

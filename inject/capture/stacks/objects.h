// The program and the libraries that the host has in memory.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "inject/capture/session/session.h"

namespace brick::capture {

// Until `visit` returns true. It runs under the loader's lock.
template <typename Visitor>
void ForEachObject(Visitor visit) {
  dl_iterate_phdr([](dl_phdr_info* object, size_t /*size*/,
                     void* visitor) { return (*static_cast<Visitor*>(visitor))(*object) ? 1 : 0; },
                  &visit);
}

inline std::span<const ElfW(Phdr)> Segments(const dl_phdr_info& object) {
  return {object.dlpi_phdr, object.dlpi_phnum};
}

bool Holds(const dl_phdr_info& object, const void* address);
// The same pointer for all addresses of one object. Null outside every object.
const void* ObjectOf(const void* address);

// A handle through which dlsym finds `symbol`, or null. It is the program's, or else that of a
// loaded library whose file's name starts with `prefix`. That library then stays loaded.
void* OpenLoaded(const char* symbol, std::string_view prefix);

// Tells the relay of those that are new, so that it can read their files after the host has gone.
// Returns how many have been loaded in all.
uint64_t RecordObjects(Session& session);
// How many had been closed at the last such call. An address means the same while this does.
uint64_t ClosedObjects();

struct FilePlace {
  std::string path;
  uint64_t offset = 0;
  uint64_t bytes_left = 0;  // In its segment.
  ring::BuildId build_id = {};
};

// Nothing unless the address is in a read-only segment, whose bytes are those of its file.
std::optional<FilePlace> FindInFile(const void* address);

// Empty if there is no such file.
std::string RealPath(const char* path);

}  // namespace brick::capture

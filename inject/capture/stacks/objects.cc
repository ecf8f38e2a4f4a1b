#include "inject/capture/stacks/objects.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "inject/capture/session/guest.h"

namespace brick::capture {
namespace {

using Segment = ElfW(Phdr);

constinit std::atomic<uint64_t> closed_objects = 0;

const char* NameOf(const dl_phdr_info& object) {
  const bool is_program = object.dlpi_name == nullptr || *object.dlpi_name == '\0';
  return is_program ? "/proc/self/exe" : object.dlpi_name;
}

std::string_view BuildIdIn(std::string_view notes, size_t alignment) {
  const auto padded = [&](size_t bytes) { return (bytes + alignment - 1) / alignment * alignment; };
  for (ElfW(Nhdr) note{}; notes.size() >= sizeof(note);) {
    std::memcpy(&note, notes.data(), sizeof(note));
    const size_t start = std::min(padded(sizeof(note) + note.n_namesz), notes.size());
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof(note)).starts_with("GNU")) {
      return notes.substr(start, note.n_descsz);
    }
    notes.remove_prefix(std::min(start + padded(note.n_descsz), notes.size()));
  }
  return {};
}

bool IsMapped(const dl_phdr_info& object, const Segment& part) {
  return std::ranges::any_of(Segments(object), [&](const Segment& load) {
    return load.p_type == PT_LOAD && (load.p_flags & PF_R) != 0 && load.p_vaddr <= part.p_vaddr &&
           part.p_vaddr + part.p_filesz <= load.p_vaddr + load.p_filesz;
  });
}

ring::Object Describe(const dl_phdr_info& object) {
  ring::Object record{.start = UINT64_MAX, .bias = object.dlpi_addr, .loads = object.dlpi_adds};
  for (const Segment& segment : Segments(object)) {
    const uint64_t start = object.dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD) {
      record.start = std::min(record.start, start);
      record.end = std::max(record.end, start + segment.p_memsz);
    } else if (segment.p_type == PT_NOTE && IsMapped(object, segment)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      BuildIdIn({reinterpret_cast<const char*>(start), segment.p_filesz},
                segment.p_align == 8 ? 8 : 4)
          .copy(record.build_id.data(), record.build_id.size());
    }
  }
  return record;
}

}  // namespace

std::string RealPath(const char* path) {
  std::string real(PATH_MAX, '\0');
  return realpath(path, real.data()) != nullptr ? real.c_str() : "";
}

bool Holds(const dl_phdr_info& object, const void* address) {
  return std::ranges::any_of(Segments(object), [&](const Segment& segment) {
    return segment.p_type == PT_LOAD &&
           reinterpret_cast<uintptr_t>(address) - object.dlpi_addr - segment.p_vaddr <
               segment.p_memsz;
  });
}

const void* ObjectOf(const void* address) {
  const void* found = nullptr;
  ForEachObject([&](const dl_phdr_info& object) {
    if (Holds(object, address)) found = object.dlpi_phdr;
    return found != nullptr;
  });
  return found;
}

void* OpenLoaded(const char* symbol, std::string_view prefix) {
  if (dlsym(RTLD_DEFAULT, symbol) != nullptr) return dlopen(nullptr, RTLD_LAZY);
  std::vector<std::string> paths;
  ForEachObject([&](const dl_phdr_info& object) {
    const std::string_view path = NameOf(object);
    if (path.substr(path.rfind('/') + 1).starts_with(prefix)) paths.emplace_back(path);
    return false;
  });
  for (const std::string& path : paths) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library != nullptr && dlsym(library, symbol) != nullptr) return library;
  }
  return nullptr;
}

uint64_t ClosedObjects() { return closed_objects.load(std::memory_order_relaxed); }

uint64_t RecordObjects(Session& session) {
  static constinit std::atomic<uint64_t> recorded_loads = 0;
  static constinit std::mutex mutex;
  static auto& recorded = *new std::map<uint64_t, std::string>;  // Names with build ids, by start.

  const Undisturbed undisturbed;
  uint64_t loads = 0;
  std::vector<std::pair<ring::Object, std::string>> objects;
  ForEachObject([&](const dl_phdr_info& object) {
    loads = object.dlpi_adds;
    if (closed_objects.exchange(object.dlpi_subs) != object.dlpi_subs) Session::StartEpoch();
    if (loads == recorded_loads) return true;
    objects.emplace_back(Describe(object), NameOf(object));
    return false;
  });
  if (objects.empty()) return loads;

  const std::lock_guard lock(mutex);
  for (const auto& [object, name] : objects) {
    std::string& known = recorded[object.start];
    const std::string identity = name + std::string(object.build_id.data(), object.build_id.size());
    if (known == identity) continue;
    const std::string path = RealPath(name.c_str());
    if (!session.WriteControl(object, path.empty() ? name : path)) return loads;
    known = identity;
  }
  return recorded_loads = loads;
}

std::optional<FilePlace> FindInFile(const void* address) {
  std::optional<FilePlace> place;
  ForEachObject([&](const dl_phdr_info& object) {
    for (const Segment& segment : Segments(object)) {
      const uint64_t at = reinterpret_cast<uintptr_t>(address) - object.dlpi_addr - segment.p_vaddr;
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0 && at < segment.p_filesz) {
        place = {NameOf(object), segment.p_offset + at, segment.p_filesz - at,
                 Describe(object).build_id};
      }
    }
    return place.has_value();
  });
  if (place) place->path = RealPath(place->path.c_str());
  return place && !place->path.empty() ? place : std::nullopt;
}

}  // namespace brick::capture

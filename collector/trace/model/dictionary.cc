#include "collector/trace/model/dictionary.h"

#include <algorithm>

#include "collector/trace/model/columns.h"
#include "collector/trace/model/compression.h"

namespace brick {
namespace {

constexpr size_t kLargeEntries = 1 << 17;
constexpr size_t kLargeTextBytes = 8 << 20;
// How many thread names are carried into the next dictionary.
constexpr size_t kMaxThreadNames = 4096;

template <typename Visitor>
void ForEachColumn(v1::Scopes& table, Visitor visit) {
  visit(*table.mutable_parent(), &Scope::parent, Coding::kDelta);
  visit(*table.mutable_name(), &Scope::name, Coding::kDelta);
  visit(*table.mutable_domain(), &Scope::domain, Coding::kPlain);
}

template <typename Map>
EntryId NextId(const Map& map) {
  return static_cast<EntryId>(map.size()) + 1;
}

}  // namespace

EntryId DictionaryWriter::StringId(absl::string_view text) {
  const auto [entry, added] = strings_.try_emplace(text, NextId(strings_));
  if (added) {
    pending_.add_strings(text.data(), text.size());
    text_bytes_ += text.size();
  }
  return entry->second;
}

EntryId DictionaryWriter::ScopeId(EntryId parent, absl::string_view name,
                                  absl::string_view domain) {
  const Scope scope{parent, StringId(name), domain.empty() ? 0 : StringId(domain)};
  const auto [entry, added] = scopes_.try_emplace(scope, NextId(scopes_));
  if (added) pending_scopes_.push_back(scope);
  return entry->second;
}

EntryId DictionaryWriter::ShapeId(const v1::Shape& shape) {
  const auto [entry, added] = shapes_.try_emplace(shape.SerializeAsString(), NextId(shapes_));
  if (added) *pending_.add_shapes() = shape;
  return entry->second;
}

EntryId DictionaryWriter::InvocationId(const v1::Invocation& invocation) {
  const auto [entry, added] =
      invocations_.try_emplace(invocation.SerializeAsString(), NextId(invocations_));
  if (added) {
    *pending_.add_invocations() = invocation;
    argument_bytes_ += entry->first.size();
  }
  return entry->second;
}

void DictionaryWriter::NameThread(int64_t thread, absl::string_view name) {
  const auto [entry, added] = thread_names_.try_emplace(thread);
  if (!added && entry->second == name) return;
  entry->second = std::string(name);
  v1::ThreadName& definition = *pending_.add_thread_names();
  definition.set_thread(thread);
  definition.set_name(name.data(), name.size());
  text_bytes_ += sizeof(thread) + name.size();
  if (thread_names_.size() > kMaxThreadNames) thread_names_.erase(thread_names_.begin());
}

std::string DictionaryWriter::TakeDefinitions() {
  if (pending_scopes_.empty() && pending_.ByteSizeLong() == 0) return "";
  pending_.set_first_string(static_cast<uint32_t>(NextId(strings_) - pending_.strings_size()));
  pending_.set_first_shape(static_cast<uint32_t>(NextId(shapes_) - pending_.shapes_size()));
  pending_.set_first_invocation(
      static_cast<uint32_t>(NextId(invocations_) - pending_.invocations_size()));
  pending_.set_first_scope(static_cast<uint32_t>(scopes_.size() + 1 - pending_scopes_.size()));
  ForEachColumn(*pending_.mutable_scopes(), [&](Column& column, auto field, Coding coding) {
    EncodeColumn(pending_scopes_, field, coding, column);
  });
  std::string frame = Compress(pending_);
  pending_ = {};
  pending_scopes_.clear();
  return frame;
}

bool DictionaryWriter::IsLarge() const {
  return strings_.size() + scopes_.size() + shapes_.size() + invocations_.size() > kLargeEntries ||
         text_bytes_ > kLargeTextBytes || argument_bytes_ > kLargeArgumentBytes;
}

void DictionaryWriter::RestartIfLarge() {
  if (!IsLarge()) return;
  DictionaryWriter next;
  next.number_ = number_ + 1;
  for (const auto& [thread, name] : thread_names_) next.NameThread(thread, name);
  *this = std::move(next);
}

absl::Status Dictionary::Extend(const std::string& definitions) {
  v1::Definitions added;
  if (absl::Status status = Decompress(definitions, added); !status.ok()) return status;
  // Every scope has a name, so that column is never left empty.
  std::vector<Scope> scopes(static_cast<size_t>(added.scopes().name_size()));
  bool whole = true;
  ForEachColumn(*added.mutable_scopes(), [&](const Column& column, auto field, Coding coding) {
    whole = whole && DecodeColumn(column, field, coding, scopes);
  });
  if (!whole) return absl::DataLossError("the scope columns differ in length");

  int64_t id = added.first_string();
  for (std::string& text : *added.mutable_strings()) strings_[id++] = std::move(text);
  id = added.first_shape();
  for (v1::Shape& shape : *added.mutable_shapes()) shapes_[id++] = std::move(shape);
  id = added.first_invocation();
  for (v1::Invocation& entry : *added.mutable_invocations()) invocations_[id++] = std::move(entry);
  for (const v1::ThreadName& entry : added.thread_names())
    thread_names_[entry.thread()] = entry.name();
  id = added.first_scope();
  for (Scope scope : scopes) {
    if (scope.parent < 0 || scope.parent >= id) scope.parent = 0;
    scopes_[id++] = scope;
  }
  return absl::OkStatus();
}

absl::string_view Dictionary::string(int64_t id) const {
  if (id == 0) return "";
  const auto entry = strings_.find(id);
  return entry == strings_.end() ? kLostName : entry->second;
}

Scope Dictionary::scope(int64_t id) const { return scopes_.Get(id).value_or(Scope{.name = -1}); }

const v1::Shape* Dictionary::shape(int64_t id) const {
  const auto entry = shapes_.find(id);
  return entry == shapes_.end() ? nullptr : &entry->second;
}

const v1::Invocation* Dictionary::invocation(int64_t id) const {
  const auto entry = invocations_.find(id);
  return entry == invocations_.end() ? nullptr : &entry->second;
}

std::vector<absl::string_view> Dictionary::Path(int64_t scope_id) const {
  std::vector<absl::string_view> path;
  while (scope_id != 0) {
    const Scope entry = scope(scope_id);
    path.push_back(string(entry.name));
    scope_id = entry.parent;
  }
  std::reverse(path.begin(), path.end());
  return path;
}

}  // namespace brick

#include "collector/export/record_maker.h"

#include <vector>

#include "collector/trace/model/compression.h"

namespace brick {

void UsedDetails::UseStack(int64_t id) {
  if (id == 0 || !stacks_.insert(id).second) return;
  std::vector<uint32_t> frames;
  for (const v1::Frame* frame : details_.Stack(id)) {
    frames.push_back(writer_.FrameId(*frame));
    UseSource(frame->file());
  }
  if (!frames.empty()) writer_.AddStack(static_cast<uint32_t>(id), frames);
}

void UsedDetails::UseSource(const std::string& file) {
  const ProcessDetails::Source* source = details_.SourceOf(file);
  if (source == nullptr || !files_.insert(file).second) return;
  v1::SourceLines lines;
  lines.set_file(file);
  lines.set_is_newer(source->is_newer);
  for (const auto& [number, text] : source->lines) {
    lines.add_numbers(number);
    lines.add_lines(text);
  }
  writer_.AddSource(lines);
}

void UsedDetails::UseStacksOf(const v1::Process& process) {
  for (const v1::TensorMemory& memory : process.tensor_memory()) {
    UseStack(memory.failed().stack());
    for (const auto* moment : {&memory.peak(), &memory.at_failure()}) {
      for (const v1::TensorMemory::Owner& owner : moment->owners()) UseStack(owner.stack());
    }
  }
}

void UsedDetails::UseKernel(absl::string_view name) {
  const ProcessDetails::CodeByModule* variants = details_.Kernel(name);
  if (variants == nullptr || !kernels_.emplace(name).second) return;
  for (const auto& [module, kernel] : *variants) {
    writer_.AddKernel(kernel);
    const std::optional<std::string> text = run_.ReadPtx(kernel.ptx_hash());
    if (!text) continue;
    v1::Ptx ptx;
    ptx.set_text(*text);
    v1::Code code;
    code.set_hash(kernel.ptx_hash());
    code.set_content(Compress(ptx));
    writer_.AddCode(std::move(code));
  }
}

std::string RecordMaker::TakeDefinitions() {
  v1::Batch batch;
  batch.set_dictionary(number_);
  batch.set_definitions(copy_.TakeDefinitions());
  details_.writer().MoveTo(batch);
  return BatchRecord(process_, batch);
}

void RecordMaker::Translate(Call& call) {
  call.scope = ScopeId(call.scope);
  call.name = static_cast<EntryId>(StringId(call.name));
  call.invocation = InvocationId(call.invocation);
  details_.UseStack(call.stack);
}

void RecordMaker::Translate(Work& work) {
  work.shape = ShapeId(work.shape);
  work.node_scope = ScopeId(work.node_scope);
  work.node_invocation = InvocationId(work.node_invocation);
  details_.UseStack(work.node_stack);
}

void RecordMaker::Translate(Note& note) {
  note.scope = ScopeId(note.scope);
  note.name = static_cast<EntryId>(StringId(note.name));
  details_.UseStack(note.stack);
}

uint32_t RecordMaker::StringId(int64_t id) {
  return id == 0 ? 0 : static_cast<uint32_t>(copy_.StringId(dictionary_.string(id)));
}

EntryId RecordMaker::ScopeId(int64_t id) {
  std::vector<int64_t> unknown;
  for (; !scopes_.contains(id); id = dictionary_.scope(id).parent) unknown.push_back(id);
  EntryId copied = scopes_[id];
  for (; !unknown.empty(); unknown.pop_back()) {
    const Scope scope = dictionary_.scope(unknown.back());
    copied = scopes_[unknown.back()] =
        copy_.ScopeId(copied, dictionary_.string(scope.name), dictionary_.string(scope.domain));
  }
  return copied;
}

EntryId RecordMaker::ShapeId(int64_t id) {
  const auto [entry, added] = shapes_.try_emplace(id);
  if (const v1::Shape* original = added ? dictionary_.shape(id) : nullptr) {
    v1::Shape shape = *original;
    details_.UseKernel(dictionary_.string(shape.name()));
    shape.set_name(StringId(shape.name()));
    entry->second = copy_.ShapeId(shape);
  }
  return entry->second;
}

EntryId RecordMaker::InvocationId(int64_t id) {
  const auto [entry, added] = invocations_.try_emplace(id);
  if (const v1::Invocation* original = added ? dictionary_.invocation(id) : nullptr) {
    v1::Invocation invocation = *original;
    details_.UseKernel(dictionary_.string(invocation.name()));
    invocation.set_name(StringId(invocation.name()));
    entry->second = copy_.InvocationId(invocation);
  }
  return entry->second;
}

}  // namespace brick

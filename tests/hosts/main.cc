#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "steps.h"

void host::Expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "host: expected %s\n", what);
  std::_Exit(70);
}

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  host::Steps steps = host::CudaSteps();
  steps.merge(host::CodeSteps());
  steps.merge(host::CuptiSteps());
  steps.merge(host::StreamSteps());
  steps.merge(host::FeatureSteps());
  steps.merge(host::GraphSteps());
  steps.merge(host::MemorySteps());
  steps.merge(host::NvtxSteps());
  steps.merge(host::NcclSteps());
  steps.merge(host::ProcessSteps());
  for (int i = 1; i < argc; ++i) {
    std::istringstream text(argv[i]);
    std::string name;
    std::getline(text, name, ':');
    host::Arguments arguments;
    for (std::string word; std::getline(text, word, ':');) arguments.words.push_back(word);
    host::Expect(steps.contains(name), "a known step");
    steps[name](arguments);
  }
  std::puts("done");
  return 0;
}

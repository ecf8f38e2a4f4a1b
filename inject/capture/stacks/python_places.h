// The Python places that one writer has told the relay of.
#pragma once

#include "inject/capture/stacks/python_frames.h"
#include "inject/ring/writer.h"

namespace brick::capture {

class PythonPlaces {
 public:
  explicit PythonPlaces(ring::Writer& writer) : writer_(writer) {}

  // The word that stands for a place in a stack, or 0. `key` is its PlaceKey.
  uint64_t Find(uint64_t key) {
    const uint64_t* word = words_.Find(key);
    return word != nullptr ? *word : 0;
  }
  // Returns 0 if the ring is full.
  uint64_t Add(uint64_t key, const PythonPlace& place) {
    const std::string text = place.function + '\0' + place.file;
    const uint64_t word = Mix(place.line, text) | ring::PythonFrame::kMark;
    if (!writer_.Write(ring::PythonFrame{word, place.line}, text)) return 0;
    words_.Set(key, word);
    return word;
  }

 private:
  ring::Writer& writer_;
  KeyMap<uint64_t> words_;
};

}  // namespace brick::capture

// The model of decode.cu on the CPU, with the same weights, as a reference for `brickctl compare`.
//
//   c++ -O2 -I ../inject/include decode_cpu.cc -o decode_cpu
//   ./decode_cpu [--tokens N] [--layers N] [--half] [--fault swap|sign|nan|drift TENSOR POSITION]
//
// With --half, each logged tensor is rounded to f16. --fault plants a bug in one.
#include <brick/brick.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr size_t kDim = 256;
constexpr size_t kHeadDim = 64;
constexpr size_t kHidden = 768;
constexpr size_t kVocabulary = 2048;

using Vector = std::vector<float>;

struct Options {
  size_t tokens = 128;
  size_t layers = 4;
  bool half = false;
  std::string fault;
  std::string fault_tensor;
  size_t fault_position = 0;
};

void Plant(const std::string& fault, Vector& x) {
  const auto [low, high] = std::minmax_element(x.begin(), x.end());
  if (fault == "swap") std::iter_swap(low, high);
  if (fault == "sign") *high = -*high;
  if (fault == "nan") x.back() = NAN;
  if (fault != "drift") return;
  for (float& value : x) value *= 1.02F;
}

// To 11 significant bits, or to f16's smallest step.
float RoundToHalf(float value) {
  const int exponent = std::max(std::ilogb(value), -14) - 10;
  return std::isfinite(value) ? std::ldexp(std::nearbyint(std::ldexp(value, -exponent)), exponent)
                              : value;
}

Vector Project(brick_id id, const Vector& matrix, const Vector& x) {
  Vector out(matrix.size() / x.size());
  const brick::Brick brick(
      id, {out.size(), 2 * matrix.size(), sizeof(float) * (matrix.size() + x.size() + out.size()),
           BRICK_F32});
  for (size_t row = 0; row < out.size(); ++row)
    out[row] = std::inner_product(x.begin(), x.end(), &matrix[row * x.size()], 0.0F);
  return out;
}

void AddTo(Vector& x, const Vector& more) {
  for (size_t i = 0; i < x.size(); ++i) x[i] += more[i];
}

Vector Normalize(Vector x) {
  const brick::Brick brick(BRICK_RMS_NORM);
  const float squares = std::inner_product(x.begin(), x.end(), x.begin(), 0.0F);
  for (float& value : x) value /= std::sqrt(squares / kDim + 1e-5F);
  return x;
}

// The query and the key lie side by side.
void Rotate(Vector& qkv, size_t position) {
  const brick::Brick brick(BRICK_ROPE);
  for (size_t pair = 0; pair < kDim; ++pair) {
    const float angle =
        static_cast<float>(position) *
        std::pow(10000.0F, -2.0F * static_cast<float>(pair % (kHeadDim / 2)) / kHeadDim);
    const float a = qkv[2 * pair];
    const float b = qkv[2 * pair + 1];
    qkv[2 * pair] = a * std::cos(angle) - b * std::sin(angle);
    qkv[2 * pair + 1] = a * std::sin(angle) + b * std::cos(angle);
  }
}

// `cache` has the query, key and value of each position so far.
Vector Attend(const std::vector<Vector>& cache) {
  const brick::Brick brick("Attention");
  Vector out(kDim);
  for (size_t head = 0; head < kDim; head += kHeadDim) {
    const float* query = &cache.back()[head];
    Vector scores;
    for (const Vector& qkv : cache)
      scores.push_back(std::inner_product(query, query + kHeadDim, &qkv[kDim + head], 0.0F) /
                       std::sqrt(float{kHeadDim}));
    const float highest = *std::max_element(scores.begin(), scores.end());
    float total = 0;
    for (float& score : scores) total += score = std::exp(score - highest);
    for (size_t t = 0; t < cache.size(); ++t) {
      for (size_t i = head; i < head + kHeadDim; ++i)
        out[i] += scores[t] / total * cache[t][2 * kDim + i];
    }
  }
  return out;
}

Vector SwiGlu(Vector gate, const Vector& up) {
  const brick::Brick brick(BRICK_SWIGLU);
  for (size_t i = 0; i < gate.size(); ++i) gate[i] = gate[i] / (1 + std::exp(-gate[i])) * up[i];
  return gate;
}

class Model {
 public:
  explicit Model(const Options& options)
      : options_(options),
        embeddings_(Random(kVocabulary, kDim)),
        head_(Random(kVocabulary, kDim)) {
    for (size_t i = 0; i < options.layers; ++i) {
      layers_.push_back({Random(3 * kDim, kDim),
                         Random(kDim, kDim),
                         Random(kHidden, kDim),
                         Random(kHidden, kDim),
                         Random(kDim, kHidden),
                         {}});
    }
  }

  size_t Step(size_t position, size_t token) {
    const brick::Brick step("step");
    brick_set_position(position_ = position);
    Vector x = Log("embedding", {&embeddings_[token * kDim], &embeddings_[token * kDim] + kDim});
    for (size_t i = 0; i < layers_.size(); ++i) {
      const brick::Layer scope(i);
      Layer& layer = layers_[i];
      const std::string name = "layer_" + std::to_string(i);
      Vector qkv = Project(BRICK_QKV_PROJECTION, layer.qkv, Normalize(x));
      Rotate(qkv, position);
      layer.cache.push_back(Log(name + ".qkv", qkv));
      AddTo(x, Project(BRICK_OUTPUT_PROJECTION, layer.output,
                       Log(name + ".attention", Attend(layer.cache))));
      const Vector normed = Normalize(x);
      const Vector gate = Project(BRICK_GATE_PROJECTION, layer.gate, normed);
      const Vector hidden = SwiGlu(gate, Project(BRICK_UP_PROJECTION, layer.up, normed));
      AddTo(x, Project(BRICK_DOWN_PROJECTION, layer.down, Log(name + ".hidden", hidden)));
      x = Log(name + ".output", x);
    }
    const Vector logits = Log("logits", Project(BRICK_LM_HEAD, head_, Normalize(x)));
    brick_count("tokens", 1);
    return static_cast<size_t>(std::max_element(logits.begin(), logits.end()) - logits.begin());
  }

 private:
  struct Layer {
    Vector qkv, output, gate, up, down;
    std::vector<Vector> cache;
  };

  Vector Random(size_t rows, size_t columns) {
    const float bound = std::sqrt(3.0F / static_cast<float>(columns));
    std::uniform_real_distribution<float> weight(-bound, bound);
    Vector values(rows * columns);
    for (float& value : values) value = weight(random_);
    return values;
  }

  Vector Log(const std::string& name, Vector x) const {
    if (options_.half) std::transform(x.begin(), x.end(), x.begin(), RoundToHalf);
    if (name == options_.fault_tensor && position_ == options_.fault_position)
      Plant(options_.fault, x);
    brick_log_f32(name.c_str(), x.data(), x.size());
    return x;
  }

  Options options_;
  std::minstd_rand random_;
  Vector embeddings_;
  Vector head_;
  std::vector<Layer> layers_;
  size_t position_ = 0;
};

bool Parse(const std::vector<std::string>& words, Options& options) {
  const auto number = [&](size_t at) { return std::strtoul(words[at].c_str(), nullptr, 10); };
  const std::vector<std::string> faults = {"swap", "sign", "nan", "drift"};
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t left = words.size() - i - 1;
    if (words[i] == "--half") {
      options.half = true;
    } else if (words[i] == "--tokens" && left >= 1) {
      options.tokens = number(++i);
    } else if (words[i] == "--layers" && left >= 1) {
      options.layers = number(++i);
    } else if (words[i] == "--fault" && left >= 3 &&
               std::count(faults.begin(), faults.end(), words[i + 1]) == 1) {
      options.fault = words[++i];
      options.fault_tensor = words[++i];
      options.fault_position = number(++i);
    } else {
      return false;
    }
  }
  return options.tokens > 0 && options.layers > 0;
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  if (!Parse({argv + 1, argv + argc}, options)) {
    std::fputs(
        "usage: decode_cpu [--tokens N] [--layers N] [--half] [--fault swap|sign|nan|drift TENSOR "
        "POSITION]\n",
        stderr);
    return 2;
  }
  Model model(options);
  unsigned checksum = 0;
  size_t token = 0;
  for (size_t position = 0; position < options.tokens; ++position) {
    token = model.Step(position, token);
    checksum = checksum * 31 + static_cast<unsigned>(token);
  }
  std::printf("decoded %zu tokens with %zu layers, checksum %08x\n", options.tokens, options.layers,
              checksum);
  return 0;
}

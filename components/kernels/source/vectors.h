// Vectors of the CPU's widest kind, and tensors of float32 or bfloat16 read as such. All arithmetic is in float32.
#pragma once
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>
#ifdef __AVX512F__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Index = int64_t;
typedef float Floats __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
typedef uint32_t Bits __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
typedef uint16_t Halves __attribute__((vector_size(2 * kLanes), aligned(2), may_alias));

#define INLINE inline __attribute__((always_inline))
#define INLINED __attribute__((always_inline))

// With fewer elements than this, waking other threads costs more than it saves.
constexpr Index kParallel = 1 << 14;

INLINE Index smaller(Index a, Index b) { return a < b ? a : b; }
INLINE Index round_up(Index count, Index step) { return (count + step - 1) / step * step; }
INLINE Floats& vector_at(float* place) { return *reinterpret_cast<Floats*>(place); }
INLINE Floats broadcast(float value) { return value - Floats{}; }
INLINE Floats larger(Floats a, Floats b) { return a > b ? a : b; }

INLINE Ints lane_numbers() {
  Ints numbers{};
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

INLINE float sum_of(Floats values) {
#pragma GCC unroll 4
  for (int step = kLanes / 2; step; step /= 2) values += __builtin_shuffle(values, lane_numbers() ^ step);
  return values[0];
}

INLINE float largest_of(Floats values) {
#pragma GCC unroll 4
  for (int step = kLanes / 2; step; step /= 2) values = larger(values, __builtin_shuffle(values, lane_numbers() ^ step));
  return values[0];
}

// e^x = 2^n × e^r, with a Taylor series for the small r. It is 0 below -87, and NaN stays NaN.
INLINE Floats exponential(Floats x) {
  const Floats bounded = x > 88.f ? broadcast(88.f) : x < -87.f ? broadcast(-87.f) : x;
  const float rounder = 12582912.f;  // Adding 1.5 × 2^23 leaves the nearest integer in the lowest bits.
  const Floats shifted = bounded * 1.44269504f + rounder, n = shifted - rounder;
  const Floats r = bounded - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2, in two parts.
  Floats series = r * (1.f / 5040) + 1.f / 720;
#pragma GCC unroll 6
  for (float coefficient : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) series = series * r + coefficient;
  return x < -87.f ? Floats{} : series * Floats((Bits(shifted) + 127) << 23);
}

// A place in a tensor. The lowest bit of the address is set for bfloat16.
struct Array {
  uintptr_t address;

  INLINE explicit operator bool() const { return address; }
  INLINE bool is_half() const { return address & 1; }
  INLINE int item_size() const { return is_half() ? 2 : 4; }
  INLINE void* data() const { return reinterpret_cast<void*>(address & ~uintptr_t{1}); }
  INLINE Array operator+(Index offset) const { return {address + offset * item_size()}; }

  // The lanes from `count` on are zero.
  INLINE Floats load(Index offset, Index count = kLanes) const {
    if (count < kLanes) return (*this + offset).load_part(count);
    if (!is_half()) return vector_at(static_cast<float*>(data()) + offset);
    const Halves halves = *reinterpret_cast<Halves*>(static_cast<uint16_t*>(data()) + offset);
#ifdef __AVX512F__
    return Floats(Bits(_mm512_cvtepu16_epi32(__m256i(halves))) << 16);
#else
    return Floats(__builtin_convertvector(halves, Bits) << 16);
#endif
  }

  INLINE void store(Index offset, Floats values, Index count = kLanes) const {
    if (count < kLanes) return (*this + offset).store_part(values, count);
    if (!is_half()) {
      vector_at(static_cast<float*>(data()) + offset) = values;
      return;
    }
    Halves& halves = *reinterpret_cast<Halves*>(static_cast<uint16_t*>(data()) + offset);
#ifdef __AVX512BF16__
    halves = Halves(_mm512_cvtneps_pbh(values));
#else
    const Bits bits = Bits(values), to_nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    halves = __builtin_convertvector(values == values ? to_nearest_even : Bits{} + 0x7fc0, Halves);
#endif
  }

 private:
  __attribute__((noinline)) Floats load_part(Index count) const {
    float whole[kLanes] = {};
    std::memcpy(whole, data(), count * item_size());
    return Array{reinterpret_cast<uintptr_t>(whole) | is_half()}.load(0);
  }

  __attribute__((noinline)) void store_part(Floats values, Index count) const {
    float whole[kLanes];
    Array{reinterpret_cast<uintptr_t>(whole) | is_half()}.store(0, values);
    std::memcpy(data(), whole, count * item_size());
  }
};

// Calls `body(offset, count)` for each vector of `width` elements. Only the last may have fewer than `kLanes`.
template <class Body>
INLINE void for_each_vector(Index width, Body body) {
  Index offset = 0;
  for (; offset + kLanes <= width; offset += kLanes) body(offset, kLanes);
  if (offset < width) body(offset, width - offset);
}

// `row` needs room for whole vectors.
INLINE void read_row(float* row, Array source, Index width, float scale = 1) {
  for_each_vector(width, [&](Index at, Index count) INLINED { vector_at(row + at) = source.load(at, count) * scale; });
}

INLINE void write_row(Array target, float* row, Index width, float scale = 1) {
  for_each_vector(width, [&](Index at, Index count) INLINED { target.store(at, vector_at(row + at) * scale, count); });
}

// A thread's working memory: zeroed, and aligned so that no vector crosses a cache line.
class Buffer {
 public:
  explicit Buffer(Index size) : memory_(size + 16), size_(size) {}
  operator float*() { return reinterpret_cast<float*>(round_up(reinterpret_cast<Index>(memory_.data()), 64)); }
  void clear() { std::memset(*this, 0, size_ * sizeof(float)); }

 private:
  std::vector<float> memory_;
  Index size_;
};

// Queries, keys or values, as (token, head, width) with any distance between tokens and between heads.
struct Heads {
  Array first;
  Index token_stride, head_stride;

  INLINE Array at(Index token, Index head) const { return first + (token * token_stride + head * head_stride); }
};

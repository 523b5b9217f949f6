// A small matrix product that keeps a tile of its result in registers.
#pragma once
#include "vectors.h"

constexpr int kTileRows = 6, kTileVectors = kLanes == 16 ? 4 : 2;

// result[row][column] = Σ over k < depth of left[row][k] × right[k][column]. Strides count elements.
struct Product {
  const float* left;
  Index left_row_stride, left_step;
  const float* right;
  Index right_stride;
  float* result;
  Index result_stride, depth;
  bool adds = false;  // To what the result holds.
  // Memory that is fetched meanwhile, so many bytes with each k.
  const char* upcoming = nullptr;
  Index upcoming_step = 0;
  // Or else these addresses, evenly over all k. Fetched at once, they would stall the core.
  const std::vector<void*>* scattered = nullptr;
};

// With `kPairs`, each element of both factors holds two bfloat16 values, whose products are added.
template <bool kPairs, int kRows, int kVectors>
void multiply_tile(const Product& p) {
  Floats sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors, column = i % kVectors;
    sums[row][column] = p.adds ? vector_at(p.result + row * p.result_stride + column * kLanes) : Floats{};
  }
  void* const* scattered = p.scattered ? p.scattered->data() : nullptr;
  const Index rate = scattered ? (p.scattered->size() << 16) / p.depth : 0;
  const float *left = p.left, *right = p.right;
  const char* upcoming = p.upcoming ? p.upcoming : reinterpret_cast<const char*>(right);
  for (Index k = 0; k < p.depth; ++k, left += p.left_step, right += p.right_stride, upcoming += p.upcoming_step) {
    if (scattered) {
      __builtin_prefetch(scattered[k * rate >> 16], 0, 2);
    } else {
      __builtin_prefetch(upcoming, 0, 2);
      __builtin_prefetch(upcoming + p.upcoming_step / 2, 0, 2);
    }
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors, column = i % kVectors;
      const Floats factor = reinterpret_cast<const Floats*>(right)[column];
#ifdef __AVX512BF16__
      if constexpr (kPairs) {
        const __m512 pair = _mm512_set1_ps(left[row * p.left_row_stride]);
        sums[row][column] = _mm512_dpbf16_ps(sums[row][column], __m512bh(pair), __m512bh(factor));
        continue;
      }
#endif
      sums[row][column] += left[row * p.left_row_stride] * factor;
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors, column = i % kVectors;
    vector_at(p.result + row * p.result_stride + column * kLanes) = sums[row][column];
  }
}

// Tiles of about equal height, since a low one would wait for its own sums.
template <bool kPairs, int kVectors>
void multiply_columns(Product p, Index rows) {
  using Tile = void (*)(const Product&);
  static constexpr Tile tiles[kTileRows] = {multiply_tile<kPairs, 1, kVectors>, multiply_tile<kPairs, 2, kVectors>,
                                            multiply_tile<kPairs, 3, kVectors>, multiply_tile<kPairs, 4, kVectors>,
                                            multiply_tile<kPairs, 5, kVectors>, multiply_tile<kPairs, 6, kVectors>};
  for (int left = round_up(rows, kTileRows) / kTileRows; left; --left) {
    const int height = int(rows) / left;
    tiles[height - 1](p);
    p.left += height * p.left_row_stride, p.result += height * p.result_stride, rows -= height;
    p.upcoming += p.depth * p.upcoming_step;
  }
}

// In float32. `columns` is a multiple of `kLanes`.
inline void multiply(Product p, Index rows, Index columns) {
  for (Index vectors = columns / kLanes, done; vectors; vectors -= done) {
    done = vectors >= kTileVectors ? kTileVectors : vectors >= 2 ? 2 : 1;
    if (done == kTileVectors) multiply_columns<false, kTileVectors>(p, rows);
    else if (done == 2) multiply_columns<false, 2>(p, rows);
    else multiply_columns<false, 1>(p, rows);
    p.right += done * kLanes, p.result += done * kLanes;
  }
}

// A matrix product in bfloat16 whose right factor and result may be float32, as weights and their gradients are.
// Each panel is rounded as it is packed, and fetched while the one before is multiplied, so no copy goes through memory.
#ifdef __AVX512BF16__
#include <omp.h>

#include "products.h"

namespace {

constexpr Index kRightPanel = kTileVectors * kLanes, kLeftPanel = 8 * kTileRows;

// The rows of a left factor or the columns of a right one, called lines. One of the two strides is 1.
struct Factor {
  Array first;
  Index line_stride, depth_stride, lines, depth;

  // What lies outside the matrix is zero.
  INLINE Floats along_depth(Index line, Index k) const {
    return line < lines && k < depth ? first.load(line * line_stride + k, depth - k) : Floats{};
  }
  INLINE Floats across_lines(Index line, Index k) const {
    return line < lines && k < depth ? first.load(k * depth_stride + line, lines - line) : Floats{};
  }
};

INLINE Ints interleaving() { return (lane_numbers() >> 1) + (lane_numbers() & 1) * kLanes; }
INLINE Floats as_pairs(Floats first, Floats second) { return Floats(_mm512_cvtne2ps_pbh(second, first)); }

// Writes `width` lines from `start` on as (depth / 2, width) pairs of bfloat16 values.
void pack(const Factor& factor, Index start, Index width, float* panel) {
  const Index pairs = (factor.depth + 1) / 2;
  const Ints low = interleaving(), high = low + kLanes / 2;
  if (factor.depth_stride != 1) {
    for (Index pair = 0; pair < pairs; ++pair)
      for (Index line = 0; line < width; line += kLanes) {
        const Floats a = factor.across_lines(start + line, 2 * pair), b = factor.across_lines(start + line, 2 * pair + 1);
        vector_at(panel + pair * width + line) = as_pairs(__builtin_shuffle(a, b, low), __builtin_shuffle(a, b, high));
      }
    return;
  }
  for (Index line = 0; line < width; line += kLanes)
    for (Index pair = 0; pair < pairs; pair += kLanes) {
      Floats rounds[5][kLanes];  // Four rounds of interleaving transpose 16 × 16 elements.
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        const Index own = start + line + i;
        rounds[0][i] = as_pairs(factor.along_depth(own, 2 * pair), factor.along_depth(own, 2 * pair + kLanes));
      }
#pragma GCC unroll 64
      for (int i = 0; i < 4 * kLanes; ++i) {
        const int round = i / kLanes, own = i % kLanes;
        const Floats a = rounds[round][own / 2], b = rounds[round][own / 2 + kLanes / 2];
        rounds[round + 1][own] = __builtin_shuffle(a, b, own % 2 ? high : low);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        if (pair + i < pairs) vector_at(panel + (pair + i) * width + line) = rounds[4][i];
    }
}

INLINE void list_cache_lines(std::vector<void*>& list, Array first, Index count) {
  for (Index at = 0; at < count; at += 64 / first.item_size()) list.push_back((first + at).data());
}

// Lists share `part` of `parts` of the right panel that begins at line `start`.
INLINE void list_panel(std::vector<void*>& list, const Factor& factor, Index start, Index part, Index parts) {
  const bool by_lines = factor.depth_stride == 1;
  const Index runs = by_lines ? kRightPanel : factor.depth, length = by_lines ? factor.depth : kRightPanel;
  for (Index run = runs * part / parts; run < runs * (part + 1) / parts; ++run) {
    const Index offset = by_lines ? (start + run) * factor.line_stride : run * factor.depth_stride + start;
    list_cache_lines(list, factor.first + offset, length);
  }
}

}  // namespace

// result (rows, columns) = left (rows, depth) × right (depth, columns) + `addend`, whose rows lie `addend_stride` apart.
// `addend` may be the result itself, a bias with a stride of 0, or null. Unless `left` is bfloat16 in rows of whole pairs,
// `scratch` has to have room for a copy of it in pairs, with its rows padded to a multiple of 48.
extern "C" void mixed_product(Array left_first, Index left_row_stride, Index left_depth_stride, Array right_first,
                              Index right_depth_stride, Index right_column_stride, Array addend, Index addend_stride,
                              Array result, Index rows, Index columns, Index depth, float* scratch) {
  const Factor left{left_first, left_row_stride, left_depth_stride, rows, depth};
  const Factor right{right_first, right_column_stride, right_depth_stride, columns, depth};
  const Index pairs = (depth + 1) / 2, tiles = round_up(rows, kTileRows) / kTileRows;
  const Index items = tiles * (round_up(columns, kRightPanel) / kRightPanel);
#pragma omp parallel if (columns * depth > kParallel)
  {
    if (scratch) {
#pragma omp for
      for (Index row = 0; row < rows; row += kLeftPanel) pack(left, row, kLeftPanel, scratch + row * pairs);
    }
    std::vector<void*> upcoming;
    Buffer panel(pairs * kRightPanel), sums(kTileRows * kRightPanel);
    const Index threads = omp_get_num_threads(), thread = omp_get_thread_num();
    const Index first = items * thread / threads, end = items * (thread + 1) / threads;
    for (Index item = first; item < end; ++item) {
      const Index tile = item % tiles, row = tile * kTileRows, column = item / tiles * kRightPanel;
      const Index height = smaller(kTileRows, rows - row), width = smaller(kRightPanel, columns - column);
      if (item == first || tile == 0) pack(right, column, kRightPanel, panel);
      upcoming.clear();
      for (Index own = row; own < row + height; ++own) list_cache_lines(upcoming, result + (own * columns + column), width);
      if (column + kRightPanel < columns) list_panel(upcoming, right, column + kRightPanel, tile, tiles);

      Product product{nullptr, 1, kLeftPanel, panel, kRightPanel, sums, kRightPanel, pairs};
      product.scattered = &upcoming;
      if (scratch) {
        product.left = scratch + (row - row % kLeftPanel) * pairs + row % kLeftPanel;
      } else {
        product.left = static_cast<float*>((left.first + row * left_row_stride).data());
        product.left_row_stride = left_row_stride / 2, product.left_step = 1;
      }
      multiply_columns<true, kTileVectors>(product, height);

      for (Index own = 0; own < height; ++own)
        for_each_vector(width, [&](Index at, Index count) INLINED {
          const Floats before = addend ? addend.load((row + own) * addend_stride + column + at, count) : Floats{};
          result.store((row + own) * columns + column + at, before + vector_at(sums + own * kRightPanel + at), count);
        });
    }
  }
}
#endif

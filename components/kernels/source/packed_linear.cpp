// A linear layer for the few rows of a decoding step. Its weights lie in panels, in the order in which they are read,
// and the next panel comes from memory while this one is multiplied.
#include "products.h"

constexpr Index kPanel = kTileVectors * kLanes, kRowsAtOnce = 132;

extern "C" Index panel_width() { return kPanel; }

// Transposes each panel of (outputs, depth) in place. An element is a float32, or two bfloat16 values.
extern "C" void pack_panels(Array weight, Index outputs, Index depth) {
#pragma omp parallel
  {
    std::vector<uint32_t> rows(kPanel * depth);
#pragma omp for
    for (Index first = 0; first < outputs; first += kPanel) {
      uint32_t* panel = static_cast<uint32_t*>(weight.data()) + first * depth;
      std::memcpy(rows.data(), panel, rows.size() * sizeof(uint32_t));
      for (Index k = 0; k < depth; ++k)
#pragma GCC unroll 16
        for (Index row = 0; row < kPanel; ++row) panel[k * kPanel + row] = rows[row * depth + k];
    }
  }
}

// `inputs` is (rows, depth), in the elements of `pack_panels`, and `result` is (rows, outputs).
extern "C" void packed_linear(Array inputs, Array weight, Array bias, Array result, Index rows, Index outputs, Index depth) {
  const Index panel_size = kPanel * depth;
#pragma omp parallel if (outputs * depth > kParallel)
  for (Index start = 0; start < rows; start += kRowsAtOnce) {
    const Index height = smaller(kRowsAtOnce, rows - start), tiles = round_up(height, kTileRows) / kTileRows;
#pragma omp for nowait schedule(static)
    for (Index first = 0; first < outputs; first += kPanel) {
      alignas(64) float sums[kRowsAtOnce * kPanel];
      const float* panel = static_cast<float*>(weight.data()) + first * depth;
      Product product{static_cast<float*>(inputs.data()) + start * depth, depth, 1, panel, kPanel, sums, kPanel, depth};
      product.upcoming = reinterpret_cast<const char*>(panel + panel_size);
      product.upcoming_step = round_up(kPanel * sizeof(float), tiles) / tiles;
      if (weight.is_half()) multiply_columns<true, kTileVectors>(product, height);
      else multiply_columns<false, kTileVectors>(product, height);
      for (Index row = 0; row < height; ++row)
        for_each_vector(smaller(kPanel, outputs - first), [&](Index at, Index count) INLINED {
          const Floats sum = vector_at(sums + row * kPanel + at) + (bias ? bias.load(first + at, count) : Floats{});
          result.store((start + row) * outputs + first + at, sum, count);
        });
    }
  }
}

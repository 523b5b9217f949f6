// The attention of one decoding step, over the paged KV caches of the prompts and of the responses.
#include "products.h"

namespace {

// One layer of a cache, as (key or value, page, head, position, width), and the pages of each slot's sequence in it.
struct Cache {
  Array states;
  Index pages, page_size;
  const Index* table;  // For each slot: the sequence's length, and then its pages.
  Index table_stride;
};

// Leaves in lane i of the first vector the sum of all lanes of vector i.
INLINE void sum_each(Floats (&vectors)[kLanes]) {
  const Ints even = lane_numbers() * 2;
#pragma GCC unroll 4
  for (int count = kLanes / 2; count; count /= 2)
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) {
      const Floats a = vectors[2 * i], b = vectors[2 * i + 1];
      vectors[i] = __builtin_shuffle(a, b, even) + __builtin_shuffle(a, b, even + 1);
    }
}

}  // namespace

// Adds each slot's new key and value at the end of its response, whose length counts it already. `output` is (slot,
// head, width). A `softcap` of 0 is none.
extern "C" void paged_attention(Array query, Index query_slots, Index query_heads, Array key, Index key_slots,
                                Index key_heads_stride, Array value, Index value_slots, Index value_heads,
                                Array prompt_states, Index prompt_pages, Index prompt_page_size,
                                const Index* prompt_table, Index prompt_stride, Array response_states,
                                Index response_pages, Index response_page_size, const Index* response_table,
                                Index response_stride, Index slots, Index heads, Index key_heads, Index width,
                                Index window, double scale, double softcap, const float* sinks, Array output) {
  const Heads queries{query, query_slots, query_heads};
  const Heads added[] = {{key, key_slots, key_heads_stride}, {value, value_slots, value_heads}};
  const Cache caches[] = {{prompt_states, prompt_pages, prompt_page_size, prompt_table, prompt_stride},
                          {response_states, response_pages, response_page_size, response_table, response_stride}};
  const Index group = heads / key_heads, padded = round_up(width, kLanes);
  Index longest = 0;
  for (Index slot = 0; slot < slots; ++slot) {
    const Index length = prompt_table[slot * prompt_stride] + response_table[slot * response_stride];
    longest = length > longest ? length : longest;
  }
  const Index room = round_up(smaller(longest, window), kLanes);
#pragma omp parallel if (slots * heads * width * room > 16 * kParallel)
  {
    Buffer own(group * padded), sums(group * padded), totals(group), scores(group * room), block(kLanes * padded);
    std::vector<Array> rows[2] = {std::vector<Array>(room), std::vector<Array>(room)};
#pragma omp for schedule(dynamic, 2)
    for (Index item = 0; item < slots * key_heads; ++item) {
      const Index slot = item / key_heads, key_head = item % key_heads;
      Index count = 0;  // The rows are listed from the latest token backwards, as far as the window reaches.
      for (const Cache& cache : {caches[1], caches[0]}) {
        const Index *table = cache.table + slot * cache.table_stride, half = cache.pages * key_heads * cache.page_size;
        for (Index page = (table[0] - 1) / cache.page_size; page >= 0; --page) {
          const Index first = (table[1 + page] * key_heads + key_head) * cache.page_size;
          Index offset = smaller(cache.page_size, table[0] - page * cache.page_size);
          for (; offset-- && count < window; ++count)
            for (int part : {0, 1}) rows[part][count] = cache.states + (part * half + first + offset) * width;
        }
      }
      for (int part : {0, 1}) {
        read_row(block, added[part].at(slot, key_head), width);
        write_row(rows[part][0], block, width);
      }
      for (Index head = 0; head < group; ++head)
        read_row(own + head * padded, queries.at(slot, key_head * group + head), width, scale);

      for (Index first = 0; first < count; first += kLanes) {
        const Index taken = smaller(kLanes, count - first);
        for (Index row = 0; row < taken; ++row) {
          read_row(block + row * padded, rows[0][first + row], width);
          for (Index at = 0; at < width; at += 64 / prompt_states.item_size())
            __builtin_prefetch((rows[1][first + row] + at).data(), 0, 2);
        }
        for (Index head = 0; head < group; ++head) {
          Floats products[kLanes] = {};
          for (Index at = 0; at < padded; at += kLanes)
#pragma GCC unroll 16
            for (int row = 0; row < kLanes; ++row)
              products[row] += vector_at(own + head * padded + at) * vector_at(block + row * padded + at);
          sum_each(products);
          Floats score = products[0];
          if (softcap) score = float(softcap) * (1.f - 2.f / (exponential(score * float(2 / softcap)) + 1.f));
          vector_at(scores + head * room + first) = lane_numbers() < int32_t(taken) ? score : broadcast(-INFINITY);
        }
      }

      for (Index head = 0; head < group; ++head) {
        float* weights = scores + head * room;
        Floats tops = broadcast(-FLT_MAX), total{};
        for (Index at = 0; at < count; at += kLanes) tops = larger(tops, vector_at(weights + at));
        const float top = largest_of(tops);
        for (Index at = 0; at < count; at += kLanes)
          total += vector_at(weights + at) = exponential(vector_at(weights + at) - top);
        totals[head] = sum_of(total) + (sinks ? std::exp(sinks[key_head * group + head] - top) : 0);
      }
      for (Index first = 0; first < count; first += kLanes) {
        const Index taken = smaller(kLanes, count - first);
        for (Index row = 0; row < taken; ++row) read_row(block + row * padded, rows[1][first + row], width);
        multiply({scores + first, room, 1, block, padded, sums, padded, taken, first > 0}, group, padded);
      }
      for (Index head = 0; head < group; ++head)
        write_row(output + (item * group + head) * width, sums + head * padded, width, 1 / totals[head]);
    }
  }
}

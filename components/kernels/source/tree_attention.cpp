// Flash attention over a prefix tree, forward and backward.
//
// A tile is a few consecutive tokens, with all the query heads that share one key head. Its queries lie along the
// lanes of the vectors, so the mask and the softmax need no work across lanes. It reads only the keys that it may see.
#include "products.h"

namespace {

constexpr Index kTileQueries = 64, kKeysAtOnce = 48;

struct Problem {
  Heads query, key, value;
  const Index *depth, *last_descendant;
  Index tokens, heads, key_heads, width, window;
  float scale;

  Index group() const { return heads / key_heads; }
  Index tile_tokens() const { return group() < kTileQueries ? kTileQueries / group() : 1; }
  Index tiles() const { return round_up(tokens, tile_tokens()) / tile_tokens(); }
};

class Tile {
 public:
  explicit Tile(const Problem& problem)
      : p(problem),
        lanes(round_up(p.tile_tokens() * p.group(), kLanes)),
        padded(round_up(p.width, kLanes)),
        queries(lanes * padded),
        query_columns(lanes * padded),
        keys(kKeysAtOnce * padded),
        values(kKeysAtOnce * padded),
        weights(kKeysAtOnce * lanes),
        lane_tokens_(lanes),
        lane_depths_(lanes) {}

  void begin(Index number, Index own_key_head) {
    start_ = number * p.tile_tokens(), key_head = own_key_head;
    const Index end = smaller(start_ + p.tile_tokens(), p.tokens);
    count = (end - start_) * p.group();
    Index least_depth = p.depth[start_];
    for (Index lane = 0; lane < lanes; ++lane) lane_tokens_[lane] = -1;  // A lane without a query sees no key.
    for (Index lane = 0; lane < count; ++lane) {
      lane_tokens_[lane] = token(lane), lane_depths_[lane] = p.depth[token(lane)];
      least_depth = smaller(least_depth, lane_depths_[lane]);
      read_row(queries + lane * padded, p.query.at(token(lane), head(lane)), p.width, p.scale);
    }
    transpose(queries, query_columns);
    seen.clear();
    for (Index key = 0; key < end; ++key)
      if (p.last_descendant[key] >= start_ && least_depth - p.depth[key] < p.window) seen.push_back(key);
  }

  // Reads the next keys and values from `seen`, and leaves their masked scores in `weights`. Returns their number.
  Index score(Index first) {
    const Index taken = smaller(kKeysAtOnce, seen.size() - first);
    for (Index row = 0; row < taken; ++row) {
      read_row(keys + row * padded, p.key.at(seen[first + row], key_head), p.width);
      read_row(values + row * padded, p.value.at(seen[first + row], key_head), p.width);
    }
    by_keys(keys, query_columns, weights, taken);
    for (Index row = 0; row < taken; ++row) {
      const int32_t key = seen[first + row], last = p.last_descendant[key], too_deep = p.depth[key] + p.window;
      for (Index lane = 0; lane < lanes; lane += kLanes) {
        const Ints own = *reinterpret_cast<Ints*>(&lane_tokens_[lane]);
        const Ints own_depth = *reinterpret_cast<Ints*>(&lane_depths_[lane]);
        const Ints slack = (own - key) | (last - own) | (too_deep - 1 - own_depth);  // Negative if any part is.
        Floats& scores = vector_at(weights + row * lanes + lane);
        scores = slack >= 0 ? scores : broadcast(-INFINITY);
      }
    }
    return taken;
  }

  // (key, lane) = (key, width) × (width, lane)
  void by_keys(float* rows, float* columns, float* result, Index taken) const {
    multiply({rows, padded, 1, columns, lanes, result, lanes, p.width}, taken, lanes);
  }

  // (lane, width) += (key, lane) transposed × (key, width)
  void add_by_lanes(float* factors, float* rows, float* result, Index taken) const {
    multiply({factors, 1, lanes, rows, padded, result, padded, taken, true}, count, padded);
  }

  void transpose(const float* __restrict rows, float* __restrict columns) const {
    for (Index column = 0; column < p.width; ++column)
#pragma GCC unroll 8
      for (Index lane = 0; lane < count; ++lane) columns[column * lanes + lane] = rows[lane * padded + column];
  }

  Index token(Index lane) const { return start_ + int(lane) / int(p.group()); }
  Index head(Index lane) const { return key_head * p.group() + int(lane) % int(p.group()); }
  Index place(Index lane) const { return token(lane) * p.heads + head(lane); }

  const Problem& p;
  const Index lanes, padded;
  Index key_head = 0, count = 0;
  Buffer queries, query_columns, keys, values, weights;
  std::vector<Index> seen;

 private:
  Index start_ = 0;
  std::vector<int32_t> lane_tokens_, lane_depths_;
};

}  // namespace

// `output` is (token, head, width). `log_totals` (token, head) gets the log of each softmax's denominator.
extern "C" void tree_attention(Array query, Index query_tokens, Index query_heads, Array key, Index key_tokens,
                               Index key_heads_stride, Array value, Index value_tokens, Index value_heads,
                               const Index* depth, const Index* last_descendant, Index tokens, Index heads,
                               Index key_heads, Index width, Index window, double scale, Array output,
                               float* log_totals) {
  const Problem p{{query, query_tokens, query_heads}, {key, key_tokens, key_heads_stride},
                  {value, value_tokens, value_heads}, depth, last_descendant, tokens, heads, key_heads, width, window,
                  float(scale)};
#pragma omp parallel if (tokens * heads * width > kParallel)
  {
    Tile tile(p);
    const Index lanes = tile.lanes, padded = tile.padded;
    Buffer sums(lanes * padded), tops(lanes), totals(lanes), decays(lanes);
#pragma omp for schedule(dynamic)
    for (Index item = 0; item < p.tiles() * key_heads; ++item) {
      tile.begin(item / key_heads, item % key_heads);
      sums.clear(), totals.clear();
      for (Index lane = 0; lane < lanes; ++lane) tops[lane] = -FLT_MAX;
      for (Index first = 0; first < Index(tile.seen.size()); first += kKeysAtOnce) {
        const Index taken = tile.score(first);
        for (Index lane = 0; lane < lanes; lane += kLanes) {
          float* weights = tile.weights + lane;
          Floats top = vector_at(tops + lane), total{};
          for (Index row = 0; row < taken; ++row) top = larger(top, vector_at(weights + row * lanes));
          for (Index row = 0; row < taken; ++row)
            total += vector_at(weights + row * lanes) = exponential(vector_at(weights + row * lanes) - top);
          const Floats decay = vector_at(decays + lane) = exponential(vector_at(tops + lane) - top);
          vector_at(tops + lane) = top, vector_at(totals + lane) = vector_at(totals + lane) * decay + total;
        }
        for (Index lane = 0; first && lane < tile.count; ++lane)
          for (Index at = 0; at < padded; at += kLanes) vector_at(sums + lane * padded + at) *= decays[lane];
        tile.add_by_lanes(tile.weights, tile.values, sums, taken);
      }
      for (Index lane = 0; lane < tile.count; ++lane) {
        write_row(output + tile.place(lane) * width, sums + lane * padded, width, 1 / totals[lane]);
        log_totals[tile.place(lane)] = tops[lane] + std::log(totals[lane]);
      }
    }
  }
}

// Many tiles add to one key's gradient. So that they do it in a fixed order, they are dealt into `parts`, each with
// sums of its own: `grad_states` is (part, key or value, token, key head, width), and starts at zero.
extern "C" void tree_attention_backward(Array query, Index query_tokens, Index query_heads, Array key, Index key_tokens,
                                        Index key_heads_stride, Array value, Index value_tokens, Index value_heads,
                                        const Index* depth, const Index* last_descendant, Index tokens, Index heads,
                                        Index key_heads, Index width, Index window, double scale, Array output,
                                        const float* log_totals, Array grad_output, Array grad_query,
                                        Array grad_states, Index parts) {
  const Problem p{{query, query_tokens, query_heads}, {key, key_tokens, key_heads_stride},
                  {value, value_tokens, value_heads}, depth, last_descendant, tokens, heads, key_heads, width, window,
                  float(scale)};
#pragma omp parallel if (tokens * heads * width > kParallel)
  {
    Tile tile(p);
    const Index lanes = tile.lanes, padded = tile.padded;
    Buffer grads(lanes * padded), grad_columns(lanes * padded), sums(lanes * padded), shifts(lanes), means(lanes);
    Buffer grad_scores(kKeysAtOnce * lanes), by_key(kKeysAtOnce * padded);
#pragma omp for schedule(dynamic)
    for (Index item = 0; item < parts * key_heads; ++item)
      for (Index part = item / key_heads, number = part; number < p.tiles(); number += parts) {
        tile.begin(number, item % key_heads);
        for (Index lane = 0; lane < tile.count; ++lane) {
          const Index place = tile.place(lane);
          read_row(grads + lane * padded, grad_output + place * width, width);
          Floats mean{};
          for_each_vector(width, [&](Index at, Index count) INLINED {
            mean += vector_at(grads + lane * padded + at) * output.load(place * width + at, count);
          });
          means[lane] = sum_of(mean), shifts[lane] = log_totals[place];
        }
        tile.transpose(grads, grad_columns);
        sums.clear();
        for (Index first = 0; first < Index(tile.seen.size()); first += kKeysAtOnce) {
          const Index taken = tile.score(first);
          tile.by_keys(tile.values, grad_columns, grad_scores, taken);
          for (Index row = 0; row < taken; ++row)
            for (Index lane = 0; lane < lanes; lane += kLanes) {
              Floats &weight = vector_at(tile.weights + row * lanes + lane);
              Floats &grad = vector_at(grad_scores + row * lanes + lane);
              weight = exponential(weight - vector_at(shifts + lane));
              grad = weight * (grad - vector_at(means + lane));
            }
          tile.add_by_lanes(grad_scores, tile.keys, sums, taken);
          for (Index of_value : {0, 1}) {
            const float *factors = of_value ? tile.weights : grad_scores, *rows = of_value ? grads : tile.queries;
            multiply({factors, lanes, 1, rows, padded, by_key, padded, tile.count}, taken, padded);
            for (Index row = 0; row < taken; ++row) {
              const Index token = (2 * part + of_value) * tokens + tile.seen[first + row];
              const Array total = grad_states + (token * key_heads + tile.key_head) * width;
              for_each_vector(width, [&](Index at, Index count) INLINED {
                total.store(at, total.load(at, count) + vector_at(by_key + row * padded + at), count);
              });
            }
          }
        }
        for (Index lane = 0; lane < tile.count; ++lane)
          write_row(grad_query + tile.place(lane) * width, sums + lane * padded, width, p.scale);
      }
  }
}

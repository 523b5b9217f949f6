// Norms, gates, rotary embeddings and the softmax over a vocabulary, each in one pass over memory.
#include "vectors.h"

// result = states / their root mean square × (offset + weight). `scales` gets each row's factor, unless it is null.
extern "C" void rms_norm(Array states, Array weight, double offset, double epsilon, Array result, float* scales,
                         Index rows, Index width) {
#pragma omp parallel for if (rows * width > 2 * kParallel)
  for (Index row = 0; row < rows; ++row) {
    const Array own = states + row * width, normed = result + row * width;
    Floats squares{};
    for_each_vector(width, [&](Index at, Index count) INLINED {
      const Floats values = own.load(at, count);
      squares += values * values;
    });
    const float scale = 1 / std::sqrt(sum_of(squares) / width + float(epsilon));
    if (scales) scales[row] = scale;
    for_each_vector(width, [&](Index at, Index count) INLINED {
      normed.store(at, own.load(at, count) * scale * (weight.load(at, count) + float(offset)), count);
    });
  }
}

// The rows are cut into `parts`, so that sums have a fixed order. `grad_weight` is (parts, width), and starts at zero.
extern "C" void rms_norm_backward(Array grad, Array states, Array weight, double offset, const float* scales,
                                  Array grad_states, Array grad_weight, Index parts, Index rows, Index width) {
#pragma omp parallel for if (rows * width > kParallel)
  for (Index part = 0; part < parts; ++part)
    for (Index row = rows * part / parts; row < rows * (part + 1) / parts; ++row) {
      const Array own = states + row * width, upstream = grad + row * width, total = grad_weight + part * width;
      const float scale = scales[row];
      Floats along{};
      for_each_vector(width, [&](Index at, Index count) INLINED {
        const Floats product = upstream.load(at, count) * own.load(at, count) * scale;
        total.store(at, total.load(at, count) + product, count);
        along += product * (weight.load(at, count) + float(offset));
      });
      const float radial = sum_of(along) / width * scale;
      for_each_vector(width, [&](Index at, Index count) INLINED {
        const Floats direct = upstream.load(at, count) * (weight.load(at, count) + float(offset));
        grad_states.store(row * width + at, (direct - own.load(at, count) * radial) * scale, count);
      });
    }
}

// result = silu(gate) × up. Their rows lie `stride` apart.
extern "C" void gated(Array gate, Array up, Index stride, Array result, Index rows, Index width) {
#pragma omp parallel for if (rows * width > kParallel)
  for (Index row = 0; row < rows; ++row)
    for_each_vector(width, [&](Index at, Index count) INLINED {
      const Floats x = gate.load(row * stride + at, count);
      result.store(row * width + at, x / (1.f + exponential(-x)) * up.load(row * stride + at, count), count);
    });
}

extern "C" void gated_backward(Array grad, Array gate, Array up, Index stride, Array grad_gate, Array grad_up,
                               Index rows, Index width) {
#pragma omp parallel for if (rows * width > kParallel)
  for (Index row = 0; row < rows; ++row)
    for_each_vector(width, [&](Index at, Index count) INLINED {
      const Floats x = gate.load(row * stride + at, count), sigmoid = 1.f / (1.f + exponential(-x));
      const Floats scaled = grad.load(row * width + at, count) * sigmoid;
      grad_up.store(row * width + at, scaled * x, count);
      grad_gate.store(row * width + at, scaled * up.load(row * stride + at, count) * (1.f + x * (1.f - sigmoid)), count);
    });
}

// Turns element i of each head with element i + turned / 2, and copies those from `turned` on. `cosines` and `sines`
// are (token, turned), and `result` is (token, head, width). The transposed rotation gives the gradient.
extern "C" void rotate(Array first, Index token_stride, Index head_stride, Array cosines, Array sines, Index transposed,
                       Array result, Index tokens, Index heads, Index width, Index turned) {
  const Heads states{first, token_stride, head_stride};
  const Index half = turned / 2;
#pragma omp parallel for if (tokens * heads * width > 4 * kParallel)
  for (Index token = 0; token < tokens; ++token)
    for (Index head = 0; head < heads; ++head) {
      const Array own = states.at(token, head), target = result + (token * heads + head) * width;
      const Array cos = cosines + token * turned, sin = sines + token * turned;
      for_each_vector(half, [&](Index at, Index count) INLINED {
        const Floats low = own.load(at, count), high = own.load(half + at, count);
        const Floats low_sin = sin.load(at, count), high_sin = sin.load(half + at, count);
        target.store(at, low * cos.load(at, count) + high * (transposed ? high_sin : -low_sin), count);
        target.store(half + at, high * cos.load(half + at, count) + low * (transposed ? -low_sin : high_sin), count);
      });
      for_each_vector(width - turned, [&](Index at, Index count) INLINED {
        target.store(turned + at, own.load(turned + at, count), count);
      });
    }
}

// `result` (rows, spans) gets log Σ exp(logit / the row's temperature) over each `span` of a row's logits.
extern "C" void log_totals(Array logits, const float* temperatures, float* result, Index rows, Index width, Index span) {
  const Index spans = round_up(width, span) / span;
#pragma omp parallel for if (rows * width > kParallel)
  for (Index item = 0; item < rows * spans; ++item) {
    const Index row = item / spans, first = item % spans * span, length = smaller(span, width - first);
    const Array own = logits + (row * width + first);
    const auto read = [&](Index at, Index count) INLINED {
      return count == kLanes ? own.load(at) : lane_numbers() < int32_t(count) ? own.load(at, count) : broadcast(-INFINITY);
    };
    Floats tops = broadcast(-FLT_MAX), total{};
    for_each_vector(length, [&](Index at, Index count) INLINED { tops = larger(tops, read(at, count)); });
    const float top = largest_of(tops), factor = 1 / temperatures[row];
    for_each_vector(length, [&](Index at, Index count) INLINED { total += exponential((read(at, count) - top) * factor); });
    result[item] = top * factor + std::log(sum_of(total));
  }
}

// result = exp(logit / temperature - log total) × factor, with one of each of those for a row.
extern "C" void scaled_softmax(Array logits, const float* temperatures, const float* log_totals, const float* factors,
                               Array result, Index rows, Index width) {
#pragma omp parallel for if (rows * width > kParallel)
  for (Index row = 0; row < rows; ++row) {
    const float inverse = 1 / temperatures[row], shift = log_totals[row], factor = factors[row];
    for_each_vector(width, [&](Index at, Index count) INLINED {
      result.store(row * width + at, exponential(logits.load(row * width + at, count) * inverse - shift) * factor, count);
    });
  }
}

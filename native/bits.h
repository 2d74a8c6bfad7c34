// Bit codes, as rows of 64-bit words: distances, samples of their bits, and plain scans.
#pragma once

#include <type_traits>
#include <vector>

#include "hash.h"

namespace lsh {

struct Codes {
  const uint64_t* data;
  size_t count, words;
  const uint64_t* operator[](size_t row) const { return data + row * words; }

  void prefetch(size_t row) const {
    for (size_t word = 0; word < words; word += 8) __builtin_prefetch((*this)[row] + word);
    __builtin_prefetch((*this)[row] + words - 1);
  }
};

struct Pairs {
  std::vector<int32_t> a, b;
  void add(size_t one, size_t other) { a.push_back(int32_t(one)), b.push_back(int32_t(other)); }
};

// A code of fewer words is counted a word at a time: adding up a vector's lanes would take longer.
constexpr size_t kVectorWords = kVector == 64 ? 8 : 20;

// `words` may be a constant of with_width(), and then the loop unrolls.
template <class Width>
inline int64_t distance(const uint64_t* a, const uint64_t* b, Width words) {
#if defined(__AVX2__)
  if (words >= kVectorWords) {
    const auto parts = partial_distances(a, b, words);
    return parts[0] + parts[1] + parts[2] + parts[3];
  }
#endif
  int64_t total = 0;
  for (size_t i = 0; i < words; ++i) total += count_bits(a[i] ^ b[i]);
  return total;
}

template <class Loop>
inline auto with_width(size_t words, Loop loop) {
  switch (words) {
    case 1:
      return loop(std::integral_constant<size_t, 1>{});
    case 2:
      return loop(std::integral_constant<size_t, 2>{});
    case 4:
      return loop(std::integral_constant<size_t, 4>{});
    case 8:
      return loop(std::integral_constant<size_t, 8>{});
    case 16:
      return loop(std::integral_constant<size_t, 16>{});
    default:
      return loop(words);
  }
}

constexpr size_t kRun = 8;

// A bit for each of the kRun codes at `others` that is within `bound`. It has no branch.
template <class Width>
inline uint32_t run_within(const uint64_t* code, const uint64_t* others, Width words,
                           int64_t bound) {
#if defined(__AVX2__)
  if constexpr (!std::is_integral_v<Width>)
    if constexpr (Width::value <= 4)
      return eight_within<Width::value>(code, others, int32_t(bound));
  auto count = [&](size_t i) { return partial_distances(code, others + i * words, words); };
  return eight_sums_within<4>(count, int32_t(bound));
#else
  uint32_t bits = 0;
  for (size_t i = 0; i < kRun; ++i)
    bits |= uint32_t(distance(code, others + i * words, words) <= bound) << i;
  return bits;
#endif
}

// Lists the rows from `row` to `end` that are within `bound`. `found` has room for all of them.
template <class Width>
inline size_t list_within(const uint64_t* code, const uint64_t* rows, size_t row, size_t end,
                          Width words, int64_t bound, uint32_t* found) {
  // First only the runs that hold one are noted, which takes no branch. They fit in the same room,
  // and are spread out from the last.
  const size_t first = row;
  size_t runs = 0, count = 0;
  for (; row + kRun <= end; row += kRun) {
    const uint32_t bits = run_within(code, rows + row * words, words, bound);
    found[runs] = uint32_t(row - first) << kRun | bits;
    runs += bits != 0, count += count_bits(bits);
  }
  for (size_t place = count; runs--;)
    for (uint32_t note = found[runs], bits = note % (1 << kRun); bits;) {
      const int last = 31 - __builtin_clz(bits);
      found[--place] = uint32_t(first + (note >> kRun) + last);
      bits ^= 1u << last;
    }
  for (; row < end; ++row) {
    found[count] = uint32_t(row);
    count += distance(code, rows + row * words, words) <= bound;
  }
  return count;
}

constexpr size_t kStreams = 4;

// Asks for what a stream will read 2 kB after these words. The CPU alone loses track of long rows.
inline void prefetch_ahead(const uint64_t* data, size_t words) {
  for (size_t word = 0; word < words; word += 8) __builtin_prefetch(data + word + 256);
}

// Bit kRun * s + i tells whether row i of the run at `others + s * gap * words` is within `bound`.
template <class Width>
inline uint32_t runs_within(const uint64_t* code, const uint64_t* others, size_t gap, Width words,
                            int64_t bound) {
  uint32_t bits = 0;
#if defined(__AVX2__)
  if (words > 4) {  // A run of these is so long that the streams must take turns within it.
    __m256i counts[kStreams][kRun];
    for (size_t i = 0; i < kRun; ++i)
      for (size_t s = 0; s < kStreams; ++s) {
        const uint64_t* const other = others + (s * gap + i) * words;
        prefetch_ahead(other, words);
        counts[s][i] = partial_distances(code, other, words);
      }
    for (size_t s = 0; s < kStreams; ++s)
      bits |= eight_sums_within<4>([&](size_t i) { return counts[s][i]; }, int32_t(bound))
              << kRun * s;
    return bits;
  }
#endif
  for (size_t s = 0; s < kStreams; ++s) {
    const uint64_t* const run = others + s * gap * words;
    prefetch_ahead(run, kRun * words);
    bits |= run_within(code, run, words, bound) << kRun * s;
  }
  return bits;
}

// As list_within(), for kStreams stretches of whole runs that start `gap` rows apart. One core gets
// a third more from the memory if it reads in several places at once.
template <class Width>
[[gnu::flatten]] inline size_t list_streams_within(const uint64_t* __restrict code,
                                                   const uint64_t* rows, size_t row, size_t end,
                                                   size_t gap, Width words, int64_t bound,
                                                   uint32_t* found) {
  size_t count = 0;
  for (; row < end; row += kRun)
    for (uint32_t bits = runs_within(code, rows + row * words, gap, words, bound); bits;
         bits &= bits - 1) {
      const size_t bit = __builtin_ctz(bits);
      found[count++] = uint32_t(row + bit / kRun * gap + bit % kRun);
    }
  return count;
}

// The pairs within `bound` of a row from `first` to `last` and a later one, from `split` on.
inline Pairs scan_pairs(Codes codes, size_t first, size_t last, size_t split, int64_t bound) {
  const size_t block_rows =
      std::max<size_t>(2048 / codes.words, 8);  // It stays in the first cache.
  std::vector<uint32_t> found(block_rows);
  Pairs pairs;
  with_width(codes.words, [&](auto words) {
    for (size_t start = std::max(first + 1, split); start < codes.count; start += block_rows)
      for (size_t a = first; a < last; ++a) {
        const size_t count =
            list_within(codes[a], codes.data, std::max(start, a + 1),
                        std::min(start + block_rows, codes.count), words, bound, found.data());
        for (size_t i = 0; i < count; ++i) pairs.add(a, found[i]);
      }
  });
  return pairs;
}

// Bit i of a row of `picked` is bit positions[i] of the code. The rest of the row is zero.
inline void pick_bits(Codes codes, const int32_t* positions, size_t count, uint64_t* picked,
                      size_t picked_words) {
  // Byte i of each of many codes lies in one vector, so that a bit is moved for all at once.
  const size_t size = codes.words * 8, picked_size = picked_words * 8;
  std::vector<uint8_t> from(size * kVector), to(picked_size * kVector);
  for (size_t start = 0; start < codes.count; start += kVector) {
    const size_t rows = std::min(kVector, codes.count - start);
    const auto* in = reinterpret_cast<const uint8_t*>(codes[start]);
    for (size_t row = 0; row < rows; ++row)
      for (size_t i = 0; i < size; ++i) from[i * kVector + row] = in[row * size + i];
    for (size_t i = 0; i < count; i += 8) {
      Bytes bits{};
      for (size_t bit = 0; bit < 8 && i + bit < count; ++bit) {
        const size_t position = positions[i + bit];
        const Bytes set = load<Bytes>(&from[position / 8 * kVector]) & splat(1 << position % 8);
        bits |= choose(set == 0, Bytes{}, splat(1 << bit));
      }
      std::memcpy(&to[i / 8 * kVector], &bits, kVector);
    }
    auto* out = reinterpret_cast<uint8_t*>(picked + start * picked_words);
    for (size_t row = 0; row < rows; ++row)
      for (size_t i = 0; i < picked_size; ++i) out[row * picked_size + i] = to[i * kVector + row];
  }
}

// For each mask, a hash of each code's bits under it: `keys` is [masks, codes].
inline void mask_keys(Codes codes, Codes masks, uint32_t* keys) {
  const size_t block_rows = std::max<size_t>(2048 / codes.words, 8);
  std::vector<uint64_t> factors(codes.words), sums(block_rows);
  for (size_t word = 0; word < codes.words; ++word) factors[word] = random_value(0, word) | 1;
  // A product's top bits hardly depend on a word's own top bits unless those are folded down.
  auto term = [](uint64_t bits, uint64_t factor) { return (bits ^ bits >> 32) * factor; };
  with_width(codes.words, [&](auto words) {
    for (size_t start = 0; start < codes.count; start += block_rows) {
      const size_t rows = std::min(block_rows, codes.count - start);
      const uint64_t* const data = codes[start];
      for (size_t table = 0; table < masks.count; ++table) {
        const uint64_t* const mask = masks[table];
        uint32_t* const out = keys + table * codes.count + start;
        if (words <= 4) {
          for (size_t row = 0; row < rows; ++row) {
            uint64_t sum = 0;
            for (size_t word = 0; word < words; ++word)
              sum += term(data[row * words + word] & mask[word], factors[word]);
            out[row] = uint32_t(sum >> 32);
          }
          continue;
        }
        std::fill_n(sums.begin(), rows, 0);
        for (size_t word = 0; word < words; ++word)
          if (const uint64_t bits = mask[word], factor = factors[word]; bits)
            for (size_t row = 0; row < rows; ++row)
              sums[row] += term(data[row * words + word] & bits, factor);
        for (size_t row = 0; row < rows; ++row) out[row] = uint32_t(sums[row] >> 32);
      }
    }
  });
}

// Each pair's distance; or -1 if that is over `radius`, or if there are masks and the last is not
// the first under which the two agree. So of all the tables that hold a pair, one reports it.
inline void check_pairs(Codes codes, const int32_t* a, const int32_t* b, size_t pairs,
                        int64_t radius, Codes masks, int32_t* distances) {
  constexpr size_t kAhead = 8;
  with_width(codes.words, [&](auto words) {
    for (size_t i = 0; i < pairs; ++i) {
      if (i + kAhead < pairs) codes.prefetch(a[i + kAhead]), codes.prefetch(b[i + kAhead]);
      const uint64_t *const x = codes[a[i]], *const y = codes[b[i]];
      auto agree = [&](size_t table) {
        uint64_t differing = 0;
        for (size_t word = 0; word < words && (words <= 4 || !differing); ++word)
          differing |= (x[word] ^ y[word]) & masks[table][word];
        return !differing;
      };
      const int64_t d = distance(x, y, words);
      bool reported = d <= radius && (!masks.count || agree(masks.count - 1));
      for (size_t table = 0; reported && table + 1 < masks.count; ++table) reported = !agree(table);
      distances[i] = reported ? int32_t(d) : -1;
    }
  });
}

}  // namespace lsh

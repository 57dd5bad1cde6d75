// A copy that goes round the caches, for bytes that another core will read, or that no cache holds.
//
// That other core still has the last step's bytes, and a plain store must first take each line away
// from it. Between the chiplets of one processor, that takes five times as long.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace envserver::core {

// The two ranges may overlap.
inline void copy_uncached(char* into, const char* from, std::size_t size) {
#if defined(__SSE2__)
  constexpr std::size_t kLeastBytes = 4096, kCacheLine = 64;
  const auto address = [](const char* at) { return reinterpret_cast<std::uintptr_t>(at); };
  const bool apart = address(into) + size <= address(from) || address(from) + size <= address(into);
  if (size >= kLeastBytes && apart) {
    const std::size_t start = -address(into) % kCacheLine, end = size - (size - start) % kCacheLine;
    std::memcpy(into, from, start);
    std::memcpy(into + end, from + end, size - end);
    for (std::size_t at = start; at < end; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(into + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
    return _mm_sfence();  // Or the turn could be seen before these bytes.
  }
#endif
  std::memmove(into, from, size);
}

}  // namespace envserver::core

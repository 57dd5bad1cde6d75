// What a server says of spaces and frames, checked before anything relies on it.
// Everything here throws std::invalid_argument for what does not fit.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "agentclient/space.h"
#include "agentclient/vector_env.h"
#include "envserver.pb.h"

namespace agentclient {

namespace pb = envserver::v1;

Space read_space(const pb::Space& message);
Environment read_environment(const pb::Environment& message);

struct Frames {
  std::span<std::byte> actions, results;
};

// Where one array lies in its frame.
struct Slot {
  std::size_t offset = 0, row_size = 0, tag_offset = 0;

  std::span<std::byte> rows(std::span<std::byte> frame, std::size_t first,
                            std::size_t count = 1) const {
    return frame.subspan(offset + first * row_size, count * row_size);
  }
};

struct Layout {
  // Every slot is known to lie within its frame, for each of `rows`.
  Layout(const pb::Layout& message, const Environment& environment, std::size_t rows,
         std::size_t max_frame_size);

  std::size_t action_size, result_size;
  std::vector<std::optional<Slot>> actions, observations;  // Empty for a leaf of variable size.
  Slot rewards, terminated, truncated;
};

}  // namespace agentclient

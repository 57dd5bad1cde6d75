// Coverage-guided fuzzing of the C++ client's decoders. `make fuzz` builds it with -DFUZZ_SIDE, and
// without for the layout reader. A decoder may throw std::invalid_argument, and nothing else.
#include <stdexcept>

#include "layout.h"
#include "packing.h"

namespace agentclient {

constexpr std::size_t kRows = 2, kMostBytes = 4096;

void read_side(std::string_view data) { read_infos(unpack(data), kRows); }

void read_layout(std::string_view data) {
  pb::Reshaped shape;
  if (!shape.ParseFromArray(data.data(), static_cast<int>(data.size()))) return;
  Environment environment;
  environment.observation_space = read_space(shape.observation_space());
  environment.action_space = read_space(shape.action_space());
  const Layout layout(shape.layout(), environment, kRows, kMostBytes);
  std::vector<std::byte> frame(layout.result_size);
  std::vector<std::optional<Slot>> slots = layout.observations;
  slots.insert(slots.end(), {layout.rewards, layout.terminated, layout.truncated});
  for (const auto& slot : slots) {
    if (slot) std::ranges::fill(slot->row(frame, kRows - 1), std::byte{1});
  }
}

}  // namespace agentclient

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const google::protobuf::LogSilencer quiet;
  try {
#ifdef FUZZ_SIDE
    agentclient::read_side({data, size});
#else
    agentclient::read_layout({data, size});
#endif
  } catch (const std::invalid_argument&) {
  }
  return 0;
}

// Coverage-guided fuzzing of the C++ client's decoders. `make fuzz` builds it once for each, which
// FUZZ_TARGET names. A decoder may throw std::invalid_argument, and nothing else.
#include <cstdlib>
#include <stdexcept>

#include "layout.h"
#include "packets.h"
#include "values.h"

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
    if (slot) std::ranges::fill(slot->rows(frame, kRows - 1), std::byte{1});
  }
}

// The result frame and the answers of two workers, if so many bytes arrive at once.
std::string packets_in(std::string_view data, std::size_t at_once) {
  pb::Layout message;
  message.mutable_rewards()->set_dtype("float64");
  message.mutable_terminated()->set_dtype("bool");
  message.mutable_truncated()->set_dtype("bool");
  message.set_result_size(16);
  Environment environment;
  environment.observation_space.kind = environment.action_space.kind = Space::Kind::kTuple;
  std::string frame(16, '\0');
  Packets packets({message, environment, kRows, kMostBytes},
                  {{}, std::as_writable_bytes(std::span(frame))}, {1, 1}, kMostBytes);
  packets.write(core::kReset, false, {"", ""});
  try {
    for (std::size_t at = 0; at < data.size(); at += at_once)
      packets.feed(std::as_bytes(std::span(data.substr(at, at_once))));
  } catch (const std::invalid_argument&) {
  }
  std::string found = frame;
  for (const auto& answer : packets.answers) found += answer ? answer->message : "none";
  return found;
}

// The first byte chooses how the rest is divided.
void read_socket(std::string_view data) {
  if (data.empty()) return;
  const std::size_t at_once = 1 + static_cast<std::uint8_t>(data[0]);
  if (packets_in(data.substr(1), at_once) != packets_in(data.substr(1), 1 << 20)) std::abort();
}

}  // namespace agentclient

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const google::protobuf::LogSilencer quiet;
  try {
    agentclient::FUZZ_TARGET({data, size});
  } catch (const std::invalid_argument&) {
  }
  return 0;
}

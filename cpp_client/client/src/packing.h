// Values as msgpack, as docs/protocol.md defines it. Reading throws std::invalid_argument.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agentclient/value.h"

namespace agentclient {

std::string pack(const Value& value);
Value unpack(std::string_view packed);

// The infos of `count` environments out of a result's side message, in whichever form it has them.
std::vector<Value> read_infos(const Value& side, std::size_t count);

// A peer's text with its control characters escaped, so that it stays text in a log.
std::string printable(std::string_view text, bool keep_line_breaks = false);

}  // namespace agentclient

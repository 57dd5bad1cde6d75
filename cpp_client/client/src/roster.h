// Which servers the user means, and which of them answer. It mirrors agentclient/addresses.py.
#pragma once

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "connection.h"

namespace agentclient {

struct Answer {
  std::string address;
  bool announced = false;  // And so perhaps by a server that is no more.
  std::optional<pb::Server> server;
  std::exception_ptr error;
};

// Reads files and directories anew each time, and so learns of replacements.
std::vector<Answer> read_roster(const std::vector<std::string>& entries, bool may_be_missing);

// Asks all at once. Once `enough` have answered, the rest have only a moment more.
void survey(std::vector<Answer>& answers, const Options& options, std::size_t enough);

// The servers to start with, at least one of which answers. Stale ones are left out.
std::vector<Answer> gather(const std::vector<std::string>& entries, const Options& options);

std::string what(const std::exception_ptr& error);

}  // namespace agentclient

// What several of the tests use.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <msgpack.hpp>
#include <stdexcept>
#include <string>

#include "agentclient/vector_env.h"

namespace agentclient {

// One that tests/cpp/test_client.py sets, such as the address of a server that it has started.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  if (!value) throw std::runtime_error("run these tests with: pytest tests/cpp/test_client.py");
  return value;
}

// Its tests run once over each transport.
class RealServer : public testing::TestWithParam<Transport> {
 protected:
  VectorEnv open(const char* env, int num_envs, int workers) {
    options.env = env;
    options.num_envs = num_envs;
    options.workers = workers;
    options.transport = GetParam();
    return VectorEnv(variable("TEST_SERVER"), options);
  }

  Options options;
};

inline Columns zeros(std::size_t count) { return {Array::of(std::vector<std::int64_t>(count))}; }

// A Puppet obeys its action: 0 is a plain step, 1 is slow, and 2 to 5 fail.
inline Columns orders(const std::vector<std::int64_t>& each) { return {Array::of(each)}; }

// As a relay writes it. Every worker answers with a side message.
inline std::string packet(const std::vector<int>& with_rows, const std::vector<std::string>& sides,
                          const std::string& rows) {
  msgpack::sbuffer head;
  msgpack::pack(head, std::tuple(with_rows, sides));
  const std::uint64_t size = head.size();
  return std::string(reinterpret_cast<const char*>(&size), 8).append(head.data(), size) + rows;
}

template <class Error, class Work>
Error caught(Work work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("nothing was thrown");
}

inline bool says(const std::exception& error, const char* words) {
  return std::strstr(error.what(), words) != nullptr;
}

}  // namespace agentclient

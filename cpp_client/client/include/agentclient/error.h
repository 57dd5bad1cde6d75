// Every failure across the boundary is a RemoteError. The kinds mirror the Python client's.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace agentclient {

class RemoteError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  std::optional<int> step;  // Which step of `step_many` or `rollout` failed, counted from 0.
};

// No server could be reached, or the one in use was lost.
class ServerUnavailableError : public RemoteError {
 public:
  using RemoteError::RemoteError;
};

// The token is missing or wrong.
class AccessDeniedError : public RemoteError {
 public:
  using RemoteError::RemoteError;
};

// The request was malformed, out of order or past a limit. No environment has moved, unless `step`
// is above 0.
class RefusedError : public RemoteError {
 public:
  using RemoteError::RemoteError;
};

// The environment has no attribute of that name.
class NoAttributeError : public RemoteError {
 public:
  using RemoteError::RemoteError;
};

// The server sent something that does not fit. The session has ended.
class ProtocolError : public RemoteError {
 public:
  using RemoteError::RemoteError;
};

// An environment failed.
class EnvError : public RemoteError {
 public:
  enum class Kind { kRaised, kCrashed, kTimedOut };

  EnvError(Kind kind, const std::string& cause, std::optional<int> env_index, std::string traceback)
      : RemoteError(cause), kind(kind), env_index(env_index), traceback(std::move(traceback)) {}

  // A copy that tells it in other words.
  EnvError with_cause(const std::string& cause) const {
    EnvError other(kind, cause, env_index, traceback);
    other.step = step, other.signal = signal, other.recording = recording;
    return other;
  }

  Kind kind;
  std::optional<int> env_index;  // Empty if its worker held several and failed between them.
  std::string traceback;         // Python's, where there is one.
  int signal = 0;                // That killed its process.
  std::string recording;         // The bytes of a file for `agentclient replay`, or empty.
};

}  // namespace agentclient

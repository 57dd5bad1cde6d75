// Reads a run back, and holds its other files to its checkpoint. These mirror
// agentclient/learn/runs/resuming.py, and throw agent::RunError.
#pragma once

#include "run.h"

namespace app {

// The run's config.toml, or the checkpoint's copy if that file is missing or cut short.
Config run_config(const fs::path& run);
// Refuses a change that a run cannot take, whether by `chosen` or by an edit of the file.
Config config_to_resume(const fs::path& run, const Value::Map& chosen);
// Those up to the checkpoint.
std::vector<Episode> episodes_to_resume(const fs::path& run, const agent::Counters& counters,
                                        const std::vector<std::string>& info_keys);
// Likewise, as the text of their rows.
std::string evaluations_to_resume(const fs::path& run, std::int64_t steps,
                                  const std::vector<std::string>& info_keys);
// Whether the learner that saved the checkpoint also wrote all that a finished run has.
bool has_ended(const fs::path& run, const agent::Counters& counters);
// The file that has the run's newest weights.
fs::path newest_policy(const fs::path& run);

}  // namespace app

// The first screen.

import { command } from "./format";
import type { Overview } from "./messages";
import { Empty } from "./notes";

/** Its run lands where this viewer shows it. */
export function trainCommand({ address, environments, nextRun }: Overview): string {
  const env = environments[0]?.name;
  const where = env ? ["--server", address, "--env", env] : ["--env", "CartPole-v1"];
  return command("agentclient", "train", ...where, ...(nextRun ? ["--out", nextRun] : []));
}

export function Home({ overview }: { overview: Overview }) {
  if (overview.error) {
    const [why, start] = overview.error.split(/(?<=Start one with:) /);
    return (
      <Empty title="Waiting for the server" command={start}>
        {why}
      </Empty>
    );
  }
  if (overview.sessions.length) {
    return (
      <Empty title="Choose what to see">
        Watch a session that is running, or play an environment yourself.
      </Empty>
    );
  }
  return (
    <Empty title="No session is open" command={trainCommand(overview)}>
      Choose an environment to play it yourself, or start a training to watch:
    </Empty>
  );
}

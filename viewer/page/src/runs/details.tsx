// The ticked runs' settings, videos and recorded failures.

import { useState } from "preact/hooks";
import { signed } from "../api";
import { command } from "../format";
import type { Overview, Run } from "../messages";
import { Empty } from "../notes";
import { differingKeys, hasSettings, settingKeys, settingOf } from "./sweep";

/** Those in which the runs differ come first, and each of the others is given once. */
export function Settings({ runs }: { runs: Run[] }) {
  const known = runs.filter(hasSettings);
  const first = known[0];
  if (!first) return <Empty title="No settings to show">Tick some runs in the list.</Empty>;
  const isShared = (key: string) =>
    known.every((run) => settingOf(run, key) === settingOf(first, key));
  return (
    <table class="settings">
      <thead>
        <tr>
          <th>Setting</th>
          {known.map(({ name }) => (
            <th key={name}>{name}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {differingKeys(known).map((key) => (
          <tr key={key} class="differs">
            <th>{key}</th>
            {known.map((run) => (
              <td key={run.name}>{settingOf(run, key)}</td>
            ))}
          </tr>
        ))}
        {settingKeys(known)
          .filter(isShared)
          .map((key) => (
            <tr key={key}>
              <th>{key}</th>
              <td colSpan={known.length}>{settingOf(first, key)}</td>
            </tr>
          ))}
      </tbody>
    </table>
  );
}

export function Videos({ runs, overview }: { runs: Run[]; overview: Overview }) {
  const videos = runs.flatMap((run) => Object.entries(run.videos));
  if (!runs[0]) return <Empty title="No videos to show">Tick some runs in the list.</Empty>;
  if (!videos.length) {
    const run = `${overview.runsFolder}/${runs[0].name}`;
    const film = command("agentclient", "eval", run, "--video", `${run}/film.mp4`);
    return (
      <Empty title="The ticked runs have no videos" command={film}>
        This makes one:
      </Empty>
    );
  }
  return (
    <div class="videos">
      {videos.map(([path, version]) => (
        <Video key={`${path}/${version}`} path={path} version={version} />
      ))}
    </div>
  );
}

export function Failures({ runs }: { runs: Run[] }) {
  const links = runs.flatMap(({ env, failures }) =>
    failures.map((recording) => (
      <li key={recording}>
        <a href={`#play/${encodeURIComponent(env)}?${new URLSearchParams({ recording })}`}>
          {recording}
        </a>
      </li>
    )),
  );
  if (links.length) return <ul class="failures">{links}</ul>;
  return (
    <Empty title="The ticked runs have no recorded failures">
      When an environment fails in a training, its recording appears here, to step through.
    </Empty>
  );
}

function Video({ path, version }: { path: string; version: string }) {
  const [failed, setFailed] = useState(false);
  const source = { src: signed("api/video", { path, version }), onError: () => setFailed(true) };
  return (
    <figure>
      {/\.gif$/i.test(path) ? (
        <img {...source} hidden={failed} alt={path} loading="lazy" />
      ) : (
        <video {...source} hidden={failed} controls loop muted playsInline preload="metadata" />
      )}
      <figcaption>{path}</figcaption>
      {failed && <p class="problem">It cannot be played. The file may be cut short or damaged.</p>}
    </figure>
  );
}

// Keeps the sidebar current, and shows the screen that the address names.

import { render } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { usePolled } from "./api";
import { Home } from "./home";
import type { Overview } from "./messages";
import { Banner, Empty } from "./notes";
import { Play } from "./play/play";
import { type Route, useRoute } from "./route";
import { Runs } from "./runs/runs";
import { Sidebar } from "./sidebar";
import { Watch } from "./watch";

const NO_VIEWER = "envviewer does not answer. If it was started again, open its new link.";

function App() {
  const route = useRoute();
  const { value: overview, failed } = usePolled<Overview>("api/server", 1);
  // A new server numbers its sessions afresh, so the link to one may be the present address.
  const [visits, setVisits] = useState(0);
  const subject = { play: route.name, watch: `Session ${route.name}`, runs: "Runs" };
  const title = subject[route.screen as keyof typeof subject];
  useEffect(() => {
    document.title = title ? `${title} · envviewer` : "envviewer";
  }, [title]);
  // The other screens say it in their own place, or need no server.
  const lost = route.screen === "malformed" ? overview?.error : "";
  return (
    <>
      <Sidebar
        route={route}
        overview={overview}
        stale={failed}
        onWatch={() => setVisits(visits + 1)}
      />
      {/* By its key, each screen starts afresh and scrolled to its top. */}
      <main key={`${route.screen}/${route.name}/${visits}`}>
        <Banner text={failed ? NO_VIEWER : lost} />
        <Screen route={route} overview={overview} />
      </main>
    </>
  );
}

function Screen({ route, overview }: { route: Route; overview?: Overview }) {
  const [fault] = useErrorBoundary((error) => reportError(error));
  if (fault) return <Empty title="This screen has failed">Reload the page to try again.</Empty>;
  const recording = route.query.get("recording");
  switch (route.screen) {
    case "home":
      return overview ? <Home overview={overview} /> : null;
    case "play":
      return (
        <Play
          key={recording}
          env={route.name}
          recording={recording}
          hasRuns={overview?.hasRuns ?? false}
        />
      );
    case "watch":
      return <Watch id={route.name} query={route.query} overview={overview} />;
    case "runs":
      return overview ? <Runs query={route.query} overview={overview} /> : null;
    case "malformed":
      return (
        <Empty title="This link leads nowhere">
          The viewer has no screen at {route.name.slice(0, 200)}. Choose one from the menu.
        </Empty>
      );
  }
}

render(<App />, document.body);

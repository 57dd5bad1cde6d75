// Sends the chosen file as a request's whole body, which the workspace need not hold in memory.
const input = document.getElementById("upload");
const state = document.getElementById("upload-state");

async function upload(file) {
  const { url, xsrf, most, limit } = input.dataset;
  if (file.size > Number(most)) throw new Error(`That is past the limit of ${limit}.`);
  const response = await fetch(url, { method: "PUT", body: file, headers: { "X-XSRFToken": xsrf } });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function report({ datasets, left_out }) {
  const lines = Object.entries(left_out).map(([path, why]) => `${path} (${why})`);
  const rest = lines.length ? ["These files were left out:", ...lines] : [];
  return [`Added ${datasets.join(", ")}.`, ...rest].join("\n");
}

input.addEventListener("change", async () => {
  const [file] = input.files;
  if (!file) return;
  state.className = "";
  state.textContent = `Uploading ${file.name}…`;
  try {
    sessionStorage.setItem("upload", report(await upload(file)));
    location.reload();
  } catch (error) {
    state.className = "problem";
    state.textContent = error instanceof TypeError ? "The upload broke off." : error.message;
    input.value = "";
  }
});

// The reload shows the new datasets, and the report must outlive it.
if (sessionStorage.getItem("upload")) {
  state.className = "notice text";
  state.textContent = sessionStorage.getItem("upload");
  sessionStorage.removeItem("upload");
  history.scrollRestoration = "manual";
  state.scrollIntoView({ block: "nearest" });
}

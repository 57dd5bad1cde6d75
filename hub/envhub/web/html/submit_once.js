// The second half of a double click would be refused for what the first half has done.
const submitted = new Set();
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (submitted.has(event.target)) event.preventDefault();
  submitted.add(event.target);
});
addEventListener("pageshow", () => submitted.clear());

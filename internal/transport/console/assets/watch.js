import { sleep } from "./live.js";

const maxRows = 200;
const retryDelayMs = 2000;
const pausePollIntervalMs = 200;

// Prepends the rows streamed from tableBody's data-events URL, while the tab is visible and not paused.
export async function watchMessages(tableBody) {
  const stateBadge = document.getElementById("watch-state");
  const note = document.getElementById("watch-note");
  const pauseButton = document.getElementById("pause");
  let isPaused = false;
  let abortController = new AbortController();
  let skippedCount = 0;
  let hasGap = false;
  let connectionCount = 0;

  const showState = (label, severity) => {
    stateBadge.textContent = label;
    stateBadge.className = `badge ${severity}`;
  };
  const handleEvent = (event) => {
    if (event.error) throw new Error(event.error);
    if (event.notice === "ready") {
      showState("live", "ok");
      connectionCount++;
    }
    hasGap ||= event.notice === "gap" || connectionCount > 1;
    skippedCount += event.skipped ?? 0;
    note.textContent = [
      skippedCount ? `Omitted by the display rate limit: ${skippedCount.toLocaleString("en")}.` : "",
      hasGap ? "The stream was interrupted, so messages may be missing." : "",
    ].join(" ");
    const template = document.createElement("template");
    template.innerHTML = event.rows ?? ""; // escaped by the server's templates
    tableBody.prepend(...[...template.content.children].reverse());
    while (tableBody.children.length > maxRows) tableBody.lastElementChild.remove();
  };

  pauseButton.addEventListener("click", () => {
    isPaused = !isPaused;
    pauseButton.textContent = isPaused ? "Resume" : "Pause";
    showState(isPaused ? "paused" : "connecting", "warning");
    abortController.abort();
  });
  document.addEventListener("visibilitychange", () => abortController.abort());

  for (;;) {
    if (isPaused || document.hidden) {
      await sleep(pausePollIntervalMs);
      continue;
    }
    abortController = new AbortController();
    try {
      await readEvents(tableBody.dataset.events, abortController.signal, handleEvent);
      showState("reconnecting", "warning");
    } catch (error) {
      if (abortController.signal.aborted) continue;
      showState("not connected", "error");
      note.textContent = error.message;
    }
    await sleep(retryDelayMs);
  }
}

// Calls handleEvent with each line of the NDJSON response of url, until the response ends.
async function readEvents(url, signal, handleEvent) {
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error(response.statusText);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (;;) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = (partialLine + value).split("\n");
    partialLine = lines.pop();
    for (const line of lines) handleEvent(JSON.parse(line));
  }
}

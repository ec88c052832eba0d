// Periodically replaces the content of each element that has a data-live attribute with that of the element
// of the same id at the attribute's URL. An empty attribute means the current page.

import { createPlotUpdater } from "./plots.js";

const refreshIntervalMs = 2000;
// The delay after a refresh is at least this multiple of its duration, which bounds the load on the broker.
const refreshDelayFactor = 10;

const rateFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const errorsByUrl = new Map();

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function startLiveRefresh() {
  const updatePlots = createPlotUpdater();
  const elementsByUrl = Map.groupBy(document.querySelectorAll("[data-live]"), (element) => element.dataset.live);
  for (const [url, elements] of elementsByUrl) runRefreshLoop(url, elements, updatePlots);
}

async function runRefreshLoop(url, elements, updatePlots) {
  const updateRates = createRateUpdater();
  if (!url) {
    // The page as loaded is the first sample.
    updateRates(elements);
    elements.forEach(updatePlots);
    await sleep(refreshIntervalMs / 2);
  }
  for (;;) {
    const startTime = performance.now();
    if (!document.hidden) {
      try {
        const page = await fetchPage(url || location.href);
        const newElements = elements.map((element) => page.getElementById(element.id));
        updateRates(newElements);
        newElements.forEach(updatePlots);
        elements.forEach((element, i) => replaceContent(element, newElements[i]));
        errorsByUrl.delete(url);
      } catch (error) {
        errorsByUrl.set(url, error.message);
      }
      const banner = document.getElementById("refresh-error");
      banner.hidden = errorsByUrl.size === 0;
      banner.textContent = `These values are out of date: ${[...errorsByUrl.values()][0]}`;
    }
    await sleep(Math.max(refreshIntervalMs, refreshDelayFactor * (performance.now() - startTime)));
  }
}

async function fetchPage(url) {
  const response = await fetch(url).catch(() => {
    throw new Error("the broker is unreachable");
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(page.getElementById("error-message")?.textContent ?? response.statusText);
  return page;
}

// Skips an element that is unchanged, or that contains the keyboard focus or a text selection.
function replaceContent(element, newElement) {
  const selection = getSelection();
  const hasSelection = !selection.isCollapsed && selection.containsNode(element, true);
  if (hasSelection || element.querySelector(":focus-visible")) return;
  if (element.innerHTML !== newElement.innerHTML) element.replaceChildren(...newElement.childNodes);
}

// Returns a function that sets each data-rate cell to the increase per second of its data-total since the
// previous call.
function createRateUpdater() {
  let previousTotals = new Map();
  let previousTime = 0;
  return (elements) => {
    const now = performance.now();
    const totals = new Map();
    for (const cell of elements.flatMap((element) => [...element.querySelectorAll("[data-rate]")])) {
      const total = Number(cell.dataset.total);
      totals.set(cell.dataset.rate, total);
      const increase = total - previousTotals.get(cell.dataset.rate);
      if (increase >= 0) cell.textContent = rateFormat.format((increase * 1000) / (now - previousTime));
    }
    previousTotals = totals;
    previousTime = now;
  };
}

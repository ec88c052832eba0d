import { startLiveRefresh } from "./live.js";
import { watchMessages } from "./watch.js";

// Wires up the select-all checkbox, and disables the data-requires-selection buttons while no row is selected.
function initSelection(selectAll) {
  const checkboxes = [...document.getElementsByName("selected")];
  const updateButtons = () => {
    const hasSelection = checkboxes.some((checkbox) => checkbox.checked);
    for (const button of document.querySelectorAll("[data-requires-selection]")) button.disabled = !hasSelection;
  };
  selectAll.addEventListener("change", () => {
    for (const checkbox of checkboxes) checkbox.checked = selectAll.checked;
  });
  document.addEventListener("change", updateButtons);
  addEventListener("pageshow", updateButtons);
  updateButtons();
}

startLiveRefresh();

const watchTableBody = document.getElementById("watch");
if (watchTableBody) watchMessages(watchTableBody);

const selectAll = document.getElementById("select-all");
if (selectAll) initSelection(selectAll);

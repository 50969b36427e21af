// Filtering, keys, and opening the row that a link leads to. The page reads whole without this.
"use strict";

const section = document.querySelector("[data-filtered]");
if (section) {
  const filter = section.querySelector(".filter");
  const [search, choice, tally] = filter.children;
  const rows = [...section.querySelectorAll("[data-row]")];
  let texts;

  const apply = () => {
    texts ??= rows.map((row) => row.textContent.toLowerCase());
    const words = search.value.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => {
      const chosen = !choice.value || row.dataset.row.split(",").includes(choice.value);
      row.hidden = !(chosen && words.every((word) => texts[index].includes(word)));
    });
    const shown = rows.filter((row) => !row.hidden).length;
    tally.value = search.value || choice.value ? `${shown} of ${rows.length}` : "";
  };

  const clear = () => {
    search.value = choice.value = "";
    apply();
  };

  const move = (step) => {
    const shown = rows.filter((row) => !row.hidden);
    const at = shown.indexOf(document.activeElement.closest("[data-row]"));
    shown[at < 0 ? 0 : at + step]?.firstElementChild.focus();
  };

  const reveal = (hash) => {
    const row = rows.find((each) => `#${each.id}` === hash);
    if (!row) return;
    if (row.hidden) clear();
    row.open = true;
    row.firstElementChild.focus();
  };

  const keys = { "/": () => search.focus(), j: () => move(1), k: () => move(-1) };
  const filterKeys = { Escape: clear, Enter: () => move(1) };

  filter.hidden = false;
  filter.addEventListener("input", apply);
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target === choice) return;
    const act = (event.target === search ? filterKeys : keys)[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  });
  // After the browser's own jump, which would take the focus away again.
  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link) setTimeout(reveal, 0, link.hash);
  });
  addEventListener("load", () => reveal(location.hash));
}

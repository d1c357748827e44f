"use strict";
(() => {
  const section = document.getElementById("results");
  const rows = JSON.parse(document.getElementById("rows").textContent);
  const headings = [...section.querySelectorAll("th")];
  const menus = [...section.querySelectorAll("select")];
  const search = section.querySelector("input");
  const body = section.querySelector("tbody");
  const previous = document.getElementById("previous");
  const next = document.getElementById("next");
  const pageRows = Number(body.dataset.pageRows);
  const collator = new Intl.Collator(undefined, { numeric: true });

  // So that "cafe" finds "Café", and Korean matches however it was composed.
  const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
  const isNumber = (column) => headings[column].className === "number";
  const entries = rows.map((cells) => ({
    cells,
    words: folded(cells.filter((_, column) => !isNumber(column)).join("\n")),
  }));
  // A menu's own text has its spaces collapsed.
  const squeezed = (text) => text.replace(/\s+/g, " ").trim();
  let matches = entries;
  let start = 0;

  function show() {
    const page = matches.slice(start, start + pageRows);
    body.replaceChildren();
    for (const { cells } of page) {
      const row = body.insertRow();
      cells.forEach((text, column) => {
        const cell = row.insertCell();
        cell.className = headings[column].className;
        cell.textContent = text;
        cell.classList.toggle("short", text.length <= 12); // such as a date, which has hyphens
      });
    }
    const [first, last, all] = [start + 1, start + page.length, matches.length].map((count) =>
      count.toLocaleString("en"),
    );
    section.querySelector("[role=status]").textContent = page.length
      ? `Rows ${first} to ${last} of ${all}`
      : "No row matches";
    previous.hidden = next.hidden = matches.length <= pageRows;
    previous.disabled = start === 0;
    next.disabled = start + pageRows >= matches.length;
  }

  function narrow() {
    const words = folded(search.value).split(/\s+/).filter(Boolean);
    const chosen = menus
      .filter((menu) => menu.selectedIndex > 0)
      .map((menu) => [menu.dataset.column, squeezed(menu.value)]);
    matches = entries.filter(
      (entry) =>
        words.every((word) => entry.words.includes(word)) &&
        chosen.every(([column, value]) => squeezed(entry.cells[column]) === value),
    );
    start = 0;
    show();
  }

  function sort(heading, column) {
    const before = heading.getAttribute("aria-sort");
    const rising = before ? before === "descending" : !isNumber(column);
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
    const texts = entries.map(({ cells }) => cells[column]);
    const numeric = isNumber(column) || texts.every((text) => /^-?\d{1,15}(\.\d+)?$/.test(text));
    entries.forEach((entry, at) => {
      entry.key = numeric ? parseFloat(texts[at].replace(/[,<>]/g, "")) : texts[at];
    });
    const sign = rising ? 1 : -1;
    // A row with no figure comes last in both directions.
    entries.sort((a, b) =>
      numeric
        ? isNaN(a.key) - isNaN(b.key) || sign * (a.key - b.key) || 0
        : sign * collator.compare(a.key, b.key),
    );
    narrow();
  }

  function turn(pages) {
    start += pages * pageRows;
    show();
  }

  headings.forEach((heading, column) => heading.addEventListener("click", () => sort(heading, column)));
  [search, ...menus].forEach((control) => control.addEventListener("input", narrow));
  previous.addEventListener("click", () => turn(-1));
  next.addEventListener("click", () => turn(1));
  section.querySelector(".controls").hidden = false;
  narrow();
})();

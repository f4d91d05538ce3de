// Tables that fold, sort, search, keep their keys in view, and fit a sheet.

const FOLDED_ROWS = {{ folded_rows }};
const SHOWN_ROWS = {{ cells.PAGE_ROWS }};
const ABSENT = {{ cells.ABSENT | tojson }};
const BEST_MARK = "\u00a0" + {{ cells.BEST_MARK | tojson }};
const KEYS_SHARE = 0.6; // of the width, at most, for the columns that name a row

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// Where a table must scroll sideways, the columns that name a row stay, in part of the width.
function pinKeys(box) {
  const table = box.querySelector("table"), keys = +table.dataset.keys, room = box.clientWidth;
  table.classList.remove("scrolls");
  if (table.offsetWidth <= room + 1) return;
  const heads = [...table.tHead.rows[0].cells].slice(0, keys);
  const rows = [...table.tBodies[0].rows], most = KEYS_SHARE * room;
  const needs = heads.map((_, at) => 10 + 7.5 * Math.max(2, ...rows.map((row) => row.cells[at].textContent.length)));
  let widths = heads.map((head) => head.offsetWidth);
  table.classList.toggle("tight", keys > 1 && sum(widths) > most); // headings are turned, and long names wrap
  for (let cap = most; sum(widths) > most; cap *= 0.95) widths = needs.map((need) => Math.min(need, cap));
  table.classList.add("scrolls");
  for (const row of table.querySelectorAll("thead tr, tbody tr")) {
    widths.forEach((width, column) => {
      const cell = row.cells[column];
      cell.classList.add("key");
      cell.classList.toggle("last-key", column === keys - 1);
      cell.style.left = `${sum(widths.slice(0, column))}px`;
      cell.style.setProperty("--key-width", `${width}px`);
    });
  }
}

// Copies of a table for print. One that is too wide is split, and each panel repeats the keys.
function panelsOf(table) {
  const whole = Object.assign(table.cloneNode(true), {className: "printed measured"});
  document.body.append(whole);
  const widths = [...whole.tHead.rows[0].cells].map((head) => head.offsetWidth);
  whole.remove();
  const fits = (columns, room = PRINT_WIDTH) => sum(columns.map((column) => widths[column])) <= room;
  const keys = [...widths.keys()].slice(0, +table.dataset.keys);
  while (!fits(keys, KEYS_SHARE * PRINT_WIDTH)) keys.pop();
  const panels = [[...keys]];
  for (let column = keys.length; column < widths.length; column++) {
    if (!fits([...panels.at(-1), column]) && panels.at(-1).length > keys.length) panels.push([...keys]);
    panels.at(-1).push(column);
  }
  return panels.map((columns) => {
    const panel = Object.assign(whole.cloneNode(true), {className: "printed"});
    for (const row of panel.querySelectorAll("thead tr, tbody tr")) {
      row.replaceChildren(...columns.map((column) => row.cells[column]));
    }
    return panel;
  });
}

// An order of rows by one column. Figures go by their value, and empty cells last either way.
function byColumn(column, isNumber, direction) {
  const value = (text) => parseFloat(text.replace(/[,<]/g, "").replace("inf", "Infinity"));
  const compare = isNumber ? (one, other) => value(one) - value(other) : new Intl.Collator("en", {numeric: true}).compare;
  return ({[column]: one}, {[column]: other}) => (one === ABSENT) - (other === ABSENT) || direction * compare(one, other);
}

// The numbers of the rows that hold every word. First come those whose keys are the words, in their order,
// so "50 150" finds that point of a sweep before 150 50, and both before a cost of 0.150 at 50.
function search(rows, keys, query) {
  const plain = (text) => text.toLowerCase().replace(/(?<=\d),(?=\d{3})/g, "");
  const words = plain(query).split(/,?\s+/), phrase = words.join(" ");
  const found = rows.map((cells, number) => ({number, cells: cells.map(plain)}))
    .filter(({cells}) => words.every((word) => cells.some((cell) => cell.includes(word))));
  for (const row of found) {
    const names = row.cells.slice(0, keys), equals = (cells) => words.filter((word) => cells.includes(word)).length;
    const inOrder = names.some((_, at) => `${names.slice(at).join(" ")} `.startsWith(`${phrase} `));
    row.merit = [names[0] === phrase, inOrder, equals(names), row.cells.includes(phrase), equals(row.cells)];
  }
  const better = (one, other) => other.merit.map((merit, at) => merit - one.merit[at]).find(Boolean) ?? 0;
  return found.sort(better).map(({number}) => number);
}

function setUpTable(box) {
  const table = box.querySelector("table"), body = table.tBodies[0], written = [...body.rows];
  const heads = [...table.tHead.rows[0].cells], keys = +table.dataset.keys;
  const input = box.querySelector("input"), count = box.querySelector(".count");
  const total = (+box.dataset.count).toLocaleString("en");
  let wantsFold = true, loading, order;

  function fold(isFolded) {
    box.classList.toggle("folded", isFolded && written.length > FOLDED_ROWS);
    count.textContent = "";
    if (written.length <= FOLDED_ROWS) return;
    count.textContent = `Showing ${isFolded ? FOLDED_ROWS : written.length} of ${total} rows`;
    const more = written.length < +box.dataset.count ? `Show ${written.length}` : "Show all";
    addButton(count, isFolded ? more : "Show fewer", () => { fold(wantsFold = !isFolded); pinKeys(box); });
  }

  // Every row's cells. Those of a table that was cut are packed in its search box.
  function load() {
    const cellsOf = (row) => [...row.cells].map((cell) => cell.textContent.replace(BEST_MARK, ""));
    return loading ??= input?.dataset.gzip ? parsed(input) : {rows: written.map(cellsOf), best: []};
  }

  function asRow(cells, isBest) {
    const row = make("tr", {className: isBest ? "best" : ""});
    cells.forEach((text, column) => {
      const textContent = isBest && column === keys - 1 ? text + BEST_MARK : text;
      const className = heads[column].matches(".number") ? "number" : text.length > WHOLE_NAME ? "long" : "";
      keepNamesWhole(row.appendChild(make("td", {textContent, className})));
    });
    return row;
  }

  async function show() {
    const {rows, best} = await load(), query = input?.value.trim() ?? "";
    const found = query ? search(rows, keys, query) : [...rows.keys()];
    if (order) found.sort((one, other) => order(rows[one], rows[other]));
    const rowOf = (number) => written[number] ?? asRow(rows[number], best.includes(number));
    body.replaceChildren(...found.slice(0, SHOWN_ROWS).map(rowOf));
    box.classList.toggle("searched", query !== "");
    fold(!query && wantsFold);
    if (query) {
      const cut = found.length > SHOWN_ROWS ? `; showing the first ${SHOWN_ROWS}` : "";
      count.textContent = `Found ${found.length.toLocaleString("en")} of ${total} rows${cut}`;
    }
    pinKeys(box);
  }

  // Up, down, and back to the table's own order.
  function sortBy(head, column) {
    const next = {ascending: "descending", descending: null}[head.ariaSort];
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = next === undefined ? "ascending" : next;
    order = head.ariaSort && byColumn(column, head.matches(".number"), head.ariaSort === "ascending" ? 1 : -1);
    show();
  }

  input?.addEventListener("input", () => { wantsFold = true; show(); });
  if (written.length > 1) {
    heads.forEach((head, column) => Object.assign(head, {
      tabIndex: 0,
      title: "Sort by this column",
      onclick: () => sortBy(head, column),
      onkeydown: (event) => { if (event.key === "Enter") sortBy(head, column); },
    }));
  }
  box.querySelectorAll("tbody td:not(.number)").forEach(keepNamesWhole);
  fold(true);
  pinKeys(box);
  addEventListener("resize", () => pinKeys(box));
  addEventListener("beforeprint", () => table.parentElement.after(...panelsOf(table)));
  addEventListener("afterprint", () => box.querySelectorAll(".printed").forEach((panel) => panel.remove()));
}

document.querySelectorAll(".table").forEach(setUpTable);

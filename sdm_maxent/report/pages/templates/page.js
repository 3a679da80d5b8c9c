// Tables that sort and filter, and the map to explore. A page reads whole without them.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function makeSortable(table) {
  const headings = all("thead th", table), body = table.tBodies[0];
  const words = new Intl.Collator("en", { numeric: true });
  const amount = text => parseFloat(text.replace(/[,>]/g, "").replace("<1", "0.5"));
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach(each => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const text = ({ cells }) => cells[column].dataset.order ?? cells[column].textContent.trim();
      const order = heading.classList.contains("number")
        ? (a, b) => isNaN(amount(a)) - isNaN(amount(b)) || sign * (amount(a) - amount(b))
        : (a, b) => !a - !b || sign * words.compare(a, b);
      body.append(...[...body.rows].sort((a, b) => order(text(a), text(b))));
    });
  });
}

function makeFilter(input) {
  const rows = all("tbody tr", document.getElementById(input.dataset.filters));
  input.addEventListener("input", () => {
    const wanted = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map(cell => cell.textContent).join(" ").toLowerCase();
      row.hidden = !wanted.every(word => text.includes(word));
    }
    const note = input.parentElement.nextElementSibling, shown = rows.filter(row => !row.hidden).length;
    note.textContent = `Filtered by “${input.value.trim()}”: ${shown} of ${rows.length} rows.`;
    note.hidden = shown === rows.length;
  });
}

// The bytes of one of our PNGs: each row is a 0 and then a byte for each cell. A canvas would
// read them more simply, but some browsers falsify what a script reads from one.
async function bytesOf(source) {
  const file = Uint8Array.from(atob(source.split(",")[1]), letter => letter.charCodeAt(0));
  const numbers = new DataView(file.buffer), chunks = [], IDAT = 0x49444154;
  for (let at = 8; at < file.length; at += 12 + numbers.getUint32(at)) {
    if (numbers.getUint32(at + 4) === IDAT) chunks.push(file.subarray(at + 8, at + 8 + numbers.getUint32(at)));
  }
  const inflated = new Blob(chunks).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(inflated).arrayBuffer());
}

function makeExplorable(explorer) {
  const svg = explorer.querySelector("svg"), output = explorer.querySelector("output");
  const about = JSON.parse(explorer.dataset.about), [width, height] = about.cells;
  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  let view, left = 0, top = 0, zoom = 1, held = null;

  function choose(button) {
    all("[data-labels]", explorer).forEach(each => each.setAttribute("aria-pressed", each === button));
    all("[data-view]", explorer).forEach(each => each.toggleAttribute("hidden", each.dataset.view !== button.value));
    const source = svg.querySelector(`#view-${button.value}`).getAttribute("href");
    view = { name: button.textContent, labels: JSON.parse(button.dataset.labels), bytes: bytesOf(source) };
    output.value = "";
  }

  function moveTo(x, y) {
    left = clamp(x, 0, width - width / zoom);
    top = clamp(y, 0, height - height / zoom);
    svg.setAttribute("viewBox", `${left} ${top} ${width / zoom} ${height / zoom}`);
    svg.classList.toggle("zoomed", zoom > 1);
    const km = (about.km / zoom).toLocaleString("en", { maximumSignificantDigits: 2 });
    explorer.querySelector(".across").textContent = about.km ? `The view is about ${km} km wide.` : "";
  }

  // The cell at (x, y) stays where it is on the screen.
  function zoomBy(factor, x = left + width / zoom / 2, y = top + height / zoom / 2) {
    const before = zoom;
    zoom = clamp(zoom * factor, 1, Math.max(width / 12, 4));
    moveTo(x - (x - left) * before / zoom, y - (y - top) * before / zoom);
  }

  function cellUnder(event) {
    const box = svg.getBoundingClientRect();
    return [
      left + (event.clientX - box.left) / box.width * width / zoom,
      top + (event.clientY - box.top) / box.height * height / zoom,
    ];
  }

  // The centre of the GeoTIFF's cell that this cell of the page was taken from.
  function placeOf(column, row) {
    const [west, south, east, north] = about.bounds, within = (Math.floor(about.step / 2) + 0.5) / about.step;
    const across = (east - west) / width, down = (north - south) / height;
    const x = west + (column + within) * across, y = north - (row + within) * down;
    const digits = clamp(Math.ceil(1 - Math.log10(Math.min(across, down) / about.step)), 0, 8);
    const degrees = (value, signs) => `${Math.abs(value).toFixed(digits)}°${signs[+(value < 0)]}`;
    return about.degrees ? `${degrees(y, "NS")} ${degrees((x + 540) % 360 - 180, "EW")}` : `x ${x.toFixed(digits)}, y ${y.toFixed(digits)}`;
  }

  async function point(event) {
    const [x, y] = cellUnder(event), { name, labels, bytes } = view;
    if (held) return moveTo(left + held[0] - x, top + held[1] - y);
    const column = clamp(Math.floor(x), 0, width - 1), row = clamp(Math.floor(y), 0, height - 1);
    output.value = `${name}: ${labels[(await bytes)[row * (width + 1) + 1 + column]]} at ${placeOf(column, row)}`;
  }

  svg.addEventListener("pointermove", point);
  svg.addEventListener("pointerdown", event => {
    point(event);
    held = cellUnder(event);
    svg.setPointerCapture(event.pointerId);
  });
  svg.addEventListener("lostpointercapture", () => { held = null; });
  svg.addEventListener("dblclick", event => zoomBy(2, ...cellUnder(event)));
  svg.addEventListener("wheel", event => {
    if (!event.ctrlKey && !event.metaKey) return;  // the page scrolls. A pinch comes with Ctrl
    event.preventDefault();
    zoomBy(2 ** clamp(-event.deltaY / 250, -1, 1), ...cellUnder(event));
  }, { passive: false });
  svg.addEventListener("keydown", event => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step || zoom === 1) return;
    event.preventDefault();
    moveTo(left + step[0] * width / zoom / 8, top + step[1] * height / zoom / 8);
  });
  all("[data-zoom]", explorer).forEach(each => each.addEventListener("click", () => zoomBy(+each.dataset.zoom)));
  all("[data-labels]", explorer).forEach(each => each.addEventListener("click", () => choose(each)));
  choose(explorer.querySelector("[data-labels]"));
  moveTo(0, 0);
}

all("table.sortable").forEach(makeSortable);
all("[data-filters]").forEach(makeFilter);
all(".explorer").forEach(makeExplorable);
all(".scripted").forEach(each => { each.hidden = false; });
